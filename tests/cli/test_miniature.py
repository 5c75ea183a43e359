"""The miniature makes music that can be checked: its audio plays its codes, and its codes follow its prompt.

Every run uses the default weight types and sampling. `pytest -s` prints the figures of docs/miniature.md.
"""

import itertools
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import miniature_analysis as analysis
import numpy as np
import pytest
from conftest import Motet

from tools.miniature import composer, layout

MIN_SHARE_HEARD = 0.95
MIN_SNR_DB = 25
MIN_SHARE_OBEYING = 0.9
MAX_PEAK = 0.85
# The frames that the codec's first two windows share.
OVERLAP = slice(320 * analysis.FRAME_SAMPLES, 372 * analysis.FRAME_SAMPLES)
TAKES = 5
SECTION = "[Verse]\nCarry the morning, carry it slow\n\n"


@dataclass
class Recording:
    notes: list[analysis.Note]
    audio: analysis.Audio
    oscillators: analysis.Audio

    def snr_db(self, span: slice = slice(None)) -> float:
        return analysis.snr_db(self.audio[:, span], self.oscillators[:, span])

    def worst_second_db(self) -> float:
        second = analysis.SAMPLE_RATE
        starts = range(0, self.audio.shape[1] - second, second // 2)
        return min(self.snr_db(slice(start, start + second)) for start in starts)


@dataclass
class Song:
    tags: tuple[str, ...]
    sections: int
    codes: analysis.Codes
    ended: str


def listen(codes_path: Path, audio_path: Path) -> Recording:
    codes = np.load(codes_path)
    notes = analysis.notes_of(codes)
    return Recording(notes, analysis.read_wav(audio_path), analysis.play(notes, codes.shape[1]))


def sing(motet: Motet, folder: Path, tags: tuple[str, ...], lyrics: str, *flags: object) -> list[dict[str, Any]]:
    lyrics_path = folder / "lyrics.txt"
    lyrics_path.write_text(lyrics, encoding="utf-8")
    prompt = ("--lyrics", lyrics_path, "--tags", ",".join(tags))
    return motet("sing", "-m", "mini", *prompt, *flags, "-o", folder / "song.wav", "--json").json["takes"]


def sing_codes(motet: Motet, folder: Path, tags: tuple[str, ...], lyrics: str, seed: int) -> list[Song]:
    takes = sing(motet, folder, tags, lyrics, "--seed", seed, "--takes", TAKES, "--codes-only")
    assert len(takes) == TAKES
    return [Song(tags, lyrics.count("["), np.load(take["codes"]), take["ended"]) for take in takes]


def follows_its_tags(song: Song) -> bool:
    known = {tag for group in layout.TAG_GROUPS for tag in group}
    return known.intersection(song.tags) <= analysis.tags_of(song.codes)


@pytest.fixture(scope="module", params=[("major", "slow", "organ"), ("minor", "fast", "bells")], ids=",".join)
def recording(request: pytest.FixtureRequest, motet: Motet, tmp_path_factory: pytest.TempPathFactory) -> Recording:
    """A song of two codec windows."""
    (take,) = sing(motet, tmp_path_factory.mktemp("song"), request.param, SECTION * layout.MAX_PHRASES, "--seed", 1)
    return listen(Path(take["codes"]), Path(take["audio"]))


@pytest.fixture(scope="module")
def songs(motet: Motet, tmp_path_factory: pytest.TempPathFactory) -> list[Song]:
    """Takes of every style, with its three tags in any order and one to three sections."""
    rng = Random(0)
    made = []
    for index, style in enumerate(itertools.product(*layout.TAG_GROUPS)):
        tags, lyrics = tuple(rng.sample(style, len(style))), SECTION * (1 + index % 3)
        made += sing_codes(motet, tmp_path_factory.mktemp("codes"), tags, lyrics, seed=100 * index)
    return made


def test_the_notes_of_the_codes_are_heard(recording: Recording) -> None:
    heard = analysis.share_heard(recording.notes, recording.audio)
    heard_off_pitch = analysis.share_heard(recording.notes, recording.audio, transpose=1)
    print(f"{heard:.1%} of {len(recording.notes)} notes heard; {heard_off_pitch:.1%} a semitone higher")
    assert heard >= MIN_SHARE_HEARD
    assert heard_off_pitch < 0.1


def test_audio_matches_plain_oscillators(recording: Recording) -> None:
    print(f"SNR {recording.snr_db():.1f} dB; worst second {recording.worst_second_db():.1f} dB")
    assert recording.snr_db() >= MIN_SNR_DB
    assert recording.worst_second_db() >= MIN_SNR_DB


def test_audio_matches_where_windows_join(recording: Recording) -> None:
    assert recording.audio.shape[1] > OVERLAP.stop
    print(f"SNR in the overlap {recording.snr_db(OVERLAP):.1f} dB")
    assert recording.snr_db(OVERLAP) >= MIN_SNR_DB


def test_audio_stays_below_the_limiter(recording: Recording) -> None:
    peak = np.abs(recording.audio).max()
    print(f"peak {peak:.2f}")
    assert peak < MAX_PEAK


def test_rendered_codes_match_across_many_short_windows(motet: Motet) -> None:
    frames = composer.compose(Random(0), composer.Style("minor", "slow", "organ"), phrases=3)
    np.save("tune.npy", np.array(frames).T)
    motet("render", "tune.npy", "-m", "mini", "--codec-window", 7.44, "--seed", 1, "-o", "tune.wav")
    worst = listen(Path("tune.npy"), Path("tune.wav")).worst_second_db()
    print(f"worst second {worst:.1f} dB")
    assert worst >= MIN_SNR_DB


def test_songs_follow_their_tags(songs: list[Song]) -> None:
    obeying = sum(map(follows_its_tags, songs))
    print(f"{obeying} of {len(songs)} songs follow all three tags")
    assert obeying >= MIN_SHARE_OBEYING * len(songs)


def test_songs_end_by_themselves_with_a_phrase_for_each_section(songs: list[Song]) -> None:
    assert {song.ended for song in songs} == {"end"}
    right_length = sum(analysis.phrase_count(song.codes) == song.sections for song in songs)
    print(f"{right_length} of {len(songs)} songs have a phrase for each section")
    assert right_length >= MIN_SHARE_OBEYING * len(songs)


def test_unknown_tags_are_ignored(motet: Motet, root: Path, tmp_path_factory: pytest.TempPathFactory) -> None:
    lyrics = (root / "examples" / "song.txt").read_text(encoding="utf-8")
    alone = sing_codes(motet, tmp_path_factory.mktemp("alone"), ("piano", "happy"), lyrics, seed=1)
    mixed = sing_codes(motet, tmp_path_factory.mktemp("mixed"), ("piano", "fast", "happy", "bells"), SECTION, seed=100)
    mixed += sing_codes(motet, tmp_path_factory.mktemp("mixed"), ("minor", "wedding", "organ"), SECTION, seed=200)
    for song in alone + mixed:
        assert song.ended == "end"
        assert len(analysis.notes_of(song.codes)) >= layout.CHORDS_PER_PHRASE * len(layout.VOICE_TONES)
    assert sum(map(follows_its_tags, mixed)) >= MIN_SHARE_OBEYING * len(mixed)
