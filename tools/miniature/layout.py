"""What the miniature's codes mean and what its two instruments sound like. Standard library only.

codebook 0    tempo and frame in the phrase, or a frame of the closing silence
codebook 1    phrases left after this one
codebook 2    timbre and loudness
codebook 3    mode and chord
codebook 4-7  bass, tenor, alto, melody: timbre, pitch and frames since the onset, or a rest
"""

from typing import NamedTuple

CODEBOOKS = 8
BEAT_CODEBOOK, PHRASES_CODEBOOK, SOUND_CODEBOOK, HARMONY_CODEBOOK, FIRST_VOICE_CODEBOOK = range(5)
CODEBOOK_SIZE = 384
END_CODE = CODEBOOK_SIZE + 1
AUDIO_VOCAB_SIZE = CODEBOOK_SIZE + 5
LATENTS_PER_SECOND = 25
LATENTS_PER_FRAME = 2

MODES = ("major", "minor")
TEMPOS = ("slow", "fast")
TIMBRES = ("organ", "bells")
TAG_GROUPS = (MODES, TEMPOS, TIMBRES)

CHORDS_PER_MODE = 6
CHORDS_PER_PHRASE = 8
CHORD_FRAMES = {"slow": 12, "fast": 8}
MAX_PHRASES = 6
CLOSING_FRAMES = 4

# Every sound is a sum of sines at these 48 MIDI pitches. C major and minor need neither C sharp nor F sharp.
BANK = tuple(pitch for pitch in range(43, 100) if pitch % 12 not in (1, 6))
PITCHES_PER_VOICE = 15
VOICE_PITCHES = tuple(BANK[BANK.index(lowest) :][:PITCHES_PER_VOICE] for lowest in (43, 52, 55, 67))
MAX_NOTE_FRAMES = 12
REST_CODE = len(TIMBRES) * PITCHES_PER_VOICE * MAX_NOTE_FRAMES

# The loudest chord's amplitudes add up to less than 0.8 of full scale on either side.
NOTE_AMPLITUDE = 0.09
LOUDNESSES = (0.6, 0.8, 1.0)
VOICE_GAINS = (1.0, 0.7, 0.7, 1.2)
# Semitones above the note -> gain. Partials that are not in the bank are left out.
PARTIALS = {"organ": {0: 1.0, 12: 0.5, 19: 0.35, 24: 0.2}, "bells": {0: 1.3, 12: 0.3}}
DECAY_PER_LATENT = {"organ": 1.0, "bells": 0.92}


class Beat(NamedTuple):
    """Codebook 0: a frame's place in its phrase."""

    tempo: str
    frame: int


class Sound(NamedTuple):
    """Codebook 2."""

    timbre: str
    loudness: float


class Harmony(NamedTuple):
    """Codebook 3."""

    mode: str
    chord: int


class Tone(NamedTuple):
    """Codebooks 4-7: one frame of a note, `age` frames after its onset."""

    timbre: str
    pitch: int
    age: int


# In each table a code is the index of its meaning.
BEATS = tuple(Beat(tempo, frame) for tempo in TEMPOS for frame in range(CHORDS_PER_PHRASE * CHORD_FRAMES[tempo]))
SOUNDS = tuple(Sound(timbre, loudness) for timbre in TIMBRES for loudness in LOUDNESSES)
HARMONIES = tuple(Harmony(mode, chord) for mode in MODES for chord in range(CHORDS_PER_MODE))
VOICE_TONES = tuple(
    tuple(Tone(timbre, pitch, age) for timbre in TIMBRES for pitch in pitches for age in range(MAX_NOTE_FRAMES))
    for pitches in VOICE_PITCHES
)
# Phrases have even lengths, so a code of codebook 0 is even exactly when its frame is. The codec relies on it.
FIRST_CLOSING_CODE = len(BEATS)


def frequency(pitch: int) -> float:
    """Hertz of a MIDI pitch."""
    return 440.0 * 2.0 ** ((pitch - 69) / 12)


def pan(pitch: int) -> tuple[float, float]:
    """Left and right gains of a partial: low ones lean left and high ones right."""
    lean = 0.2 * (2 * (pitch - BANK[0]) / (BANK[-1] - BANK[0]) - 1)
    return 1 - lean, 1 + lean
