"""A rule-based composer of four-part tunes in C: the language model's only training data."""

from random import Random
from typing import NamedTuple

from . import layout
from .layout import Beat, Harmony, Sound, Tone

# Pitch classes of root, third and fifth. Major: I ii iii IV V vi. Minor: i VII III iv V VI.
TRIADS = {
    "major": ((0, 4, 7), (2, 5, 9), (4, 7, 11), (5, 9, 0), (7, 11, 2), (9, 0, 4)),
    "minor": ((0, 3, 7), (10, 2, 5), (3, 7, 10), (5, 8, 0), (7, 11, 2), (8, 0, 3)),
}
NEXT_CHORDS = {
    "major": ((3, 4, 5, 2), (4, 4, 2), (5, 3), (0, 4, 1), (0, 5), (3, 1, 2)),
    "minor": ((3, 5, 1, 4), (2, 2, 0), (5, 3), (0, 4, 1), (0, 5), (3, 1, 2)),
}
SCALES = {"major": (0, 2, 4, 5, 7, 9, 11), "minor": (0, 2, 3, 5, 7, 8, 10)}
TONIC, DOMINANT = 0, 4
LOWEST_BASS, LOWEST_INNER, MELODY_START = 43, 55, 74
PASSING_NOTE_RATE = 0.7

TONE_CODES = [{tone: code for code, tone in enumerate(tones)} for tones in layout.VOICE_TONES]


class Style(NamedTuple):
    """One tag of each group."""

    mode: str
    tempo: str
    timbre: str


def progression(rng: Random, mode: str) -> list[int]:
    """A phrase's chords: a Markov chain from the tonic, then a cadence."""
    chords = [TONIC]
    while len(chords) < layout.CHORDS_PER_PHRASE - 2:
        chords.append(rng.choice(NEXT_CHORDS[mode][chords[-1]]))
    return [*chords, DOMINANT, TONIC]


def accompaniment(triad: tuple[int, int, int]) -> list[int]:
    """Bass, tenor and alto pitches."""
    root, *upper = triad
    inner = sorted(LOWEST_INNER + (pitch_class - LOWEST_INNER) % 12 for pitch_class in upper)
    return [LOWEST_BASS + (root - LOWEST_BASS) % 12, *inner]


def near_chord_tone(rng: Random, triad: tuple[int, int, int], previous: int) -> int:
    tones = [pitch for pitch in layout.VOICE_PITCHES[-1] if pitch % 12 in triad and pitch != previous]
    return rng.choice(sorted(tones, key=lambda pitch: abs(pitch - previous))[:2])


def scale_step(rng: Random, mode: str, triad: tuple[int, int, int], start: int) -> int:
    scale = set(SCALES[mode]) | set(triad)
    if 11 in triad:  # The leading note displaces the minor scale's B flat.
        scale.discard(10)
    pitches = [pitch for pitch in layout.VOICE_PITCHES[-1] if pitch % 12 in scale]
    return rng.choice([pitch for index, pitch in enumerate(pitches) if abs(index - pitches.index(start)) == 1])


def compose(rng: Random, style: Style, phrases: int) -> list[list[int]]:
    """A song's codes, [frames][8], with its closing silence and without the end code."""
    chord_frames = layout.CHORD_FRAMES[style.tempo]
    first_beat = layout.BEATS.index(Beat(style.tempo, 0))
    frames: list[list[int]] = []
    melody = MELODY_START
    for phrases_left in reversed(range(phrases)):
        sound = layout.SOUNDS.index(Sound(style.timbre, rng.choice(layout.LOUDNESSES)))
        for place, chord in enumerate(progression(rng, style.mode)):
            triad = TRIADS[style.mode][chord]
            harmony = layout.HARMONIES.index(Harmony(style.mode, chord))
            held = accompaniment(triad)
            melody, melody_onset = near_chord_tone(rng, triad, melody), 0
            moves = place < layout.CHORDS_PER_PHRASE - 1 and rng.random() < PASSING_NOTE_RATE
            for age in range(chord_frames):
                if moves and age == chord_frames // 2:
                    melody, melody_onset = scale_step(rng, style.mode, triad, melody), age
                tones = [Tone(style.timbre, pitch, age) for pitch in held]
                tones.append(Tone(style.timbre, melody, age - melody_onset))
                voices = [codes[tone] for codes, tone in zip(TONE_CODES, tones, strict=True)]
                frames.append([first_beat + place * chord_frames + age, phrases_left, sound, harmony, *voices])
    silence = frames[-1][1 : layout.FIRST_VOICE_CODEBOOK] + [layout.REST_CODE] * len(TONE_CODES)
    return frames + [[layout.FIRST_CLOSING_CODE + frame, *silence] for frame in range(layout.CLOSING_FRAMES)]
