"""Reads the notes that the miniature's codes hold, plays them on plain oscillators, and listens for them in audio."""

import wave
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tools.miniature import layout

Codes = NDArray[np.integer]  # [8, frames]
Audio = NDArray[np.float64]  # [2, samples]

SAMPLE_RATE = 48000
FRAME_SAMPLES = 3840
# A note swells and dies away over one latent, and the decoder's last filters delay it a little.
RAMP_SAMPLES = FRAME_SAMPLES // layout.LATENTS_PER_FRAME
DELAY_SAMPLES = 6.5

FFT_SIZE = 1 << 16
PEAK_TOLERANCE_CENTS = 25
PEAK_FLOOR_DB = -20


@dataclass(frozen=True)
class Note:
    voice: int
    tone: layout.Tone  # Of its first frame.
    loudness: float
    start: int
    frames: int


def voice_notes(codes: Codes, voice: int) -> Iterator[Note]:
    note = None
    for frame, code in enumerate(codes[layout.FIRST_VOICE_CODEBOOK + voice]):
        tone = layout.VOICE_TONES[voice][code] if code < layout.REST_CODE else None
        if note and tone == note.tone._replace(age=note.tone.age + note.frames):
            note = replace(note, frames=note.frames + 1)
            continue
        if note:
            yield note
        loudness = layout.SOUNDS[codes[layout.SOUND_CODEBOOK, frame]].loudness
        note = Note(voice, tone, loudness, frame, 1) if tone else None
    if note:
        yield note


def notes_of(codes: Codes) -> list[Note]:
    return [note for voice in range(len(layout.VOICE_TONES)) for note in voice_notes(codes, voice)]


def tags_of(codes: Codes) -> set[str]:
    """The tags that hold in every sounding frame."""
    frames = codes.T[codes[layout.BEAT_CODEBOOK] < layout.FIRST_CLOSING_CODE]
    tempos = {layout.BEATS[code].tempo for code in frames[:, layout.BEAT_CODEBOOK]}
    modes = {layout.HARMONIES[code].mode for code in frames[:, layout.HARMONY_CODEBOOK]}
    timbres = {layout.SOUNDS[code].timbre for code in frames[:, layout.SOUND_CODEBOOK]}
    return {tag for found in (tempos, modes, timbres) if len(found) == 1 for tag in found}


def phrase_count(codes: Codes) -> int:
    beats = [layout.BEATS[code] for code in codes[layout.BEAT_CODEBOOK] if code < layout.FIRST_CLOSING_CODE]
    return sum(beat.frame == 0 for beat in beats)


def play(notes: list[Note], frames: int) -> Audio:
    """One sine oscillator for each partial of each note."""
    audio = np.zeros((2, frames * FRAME_SAMPLES + RAMP_SAMPLES))
    for note in notes:
        start, held = note.start * FRAME_SAMPLES, note.frames * FRAME_SAMPLES
        elapsed = np.arange(held + RAMP_SAMPLES) - DELAY_SAMPLES
        since_onset = elapsed + note.tone.age * FRAME_SAMPLES
        ramp = np.clip(np.minimum(elapsed, held + RAMP_SAMPLES - elapsed) / RAMP_SAMPLES, 0, 1)
        latents_of_decay = np.clip(elapsed / RAMP_SAMPLES - 1, 0, held / RAMP_SAMPLES - 1)
        latents_of_decay += note.tone.age * layout.LATENTS_PER_FRAME
        envelope = np.sin(np.pi / 2 * ramp) ** 2 * layout.DECAY_PER_LATENT[note.tone.timbre] ** latents_of_decay
        envelope *= layout.NOTE_AMPLITUDE * layout.VOICE_GAINS[note.voice] * note.loudness
        for interval, gain in layout.PARTIALS[note.tone.timbre].items():
            if (pitch := note.tone.pitch + interval) in layout.BANK:
                partial = gain * envelope * np.sin(2 * np.pi * layout.frequency(pitch) * since_onset / SAMPLE_RATE)
                audio[:, start : start + len(partial)] += np.outer(layout.pan(pitch), partial)
    return audio[:, : frames * FRAME_SAMPLES]


def is_heard(note: Note, audio: Audio, transpose: int = 0) -> bool:
    """Whether the spectrum of the note's span has a peak at its pitch that is not far below the strongest."""
    span = audio[:, note.start * FRAME_SAMPLES : (note.start + note.frames) * FRAME_SAMPLES].sum(axis=0)
    spectrum = np.abs(np.fft.rfft(span * np.hanning(len(span)), FFT_SIZE))
    inner = spectrum[1:-1]
    is_peak = (inner > spectrum[:-2]) & (inner >= spectrum[2:]) & (inner > spectrum.max() * 10 ** (PEAK_FLOOR_DB / 20))
    peak_frequencies = (np.flatnonzero(is_peak) + 1) * SAMPLE_RATE / FFT_SIZE
    cents = 1200 * np.log2(peak_frequencies / layout.frequency(note.tone.pitch + transpose))
    return bool(np.any(np.abs(cents) <= PEAK_TOLERANCE_CENTS))


def share_heard(notes: list[Note], audio: Audio, transpose: int = 0) -> float:
    return sum(is_heard(note, audio, transpose) for note in notes) / len(notes)


def snr_db(audio: Audio, reference: Audio) -> float:
    return float(10 * np.log10(np.sum(reference**2) / np.sum((audio - reference) ** 2)))


def read_wav(path: Path) -> Audio:
    with wave.open(str(path)) as file:
        assert (file.getnchannels(), file.getsampwidth(), file.getframerate()) == (2, 2, SAMPLE_RATE)
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
    return samples.reshape(-1, 2).T / 32768.0
