"""Real speech through whisper-tiny's real weights, at the default weight type. The first run downloads them.

transformers, in float32, makes 2 errors in the clips' 71 words, or 5 when it writes times too, and 14 in the 284 of the
joined recording."""

import itertools
import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from speech_files import HZ, record, silence, sound

from bench.word_error import N_ROUNDS, edits, join, read_clips, words_of

TINY = ("transcribe", "-m", "openai/whisper-tiny@169d4a4341b33bc18d8881c4b69c2e104e1cc0af")
ENGLISH = (*TINY, "--language", "en")
# Where each clip's words begin and end, in seconds, by PocketSphinx 5.1.1's forced alignment.
SPOKEN = [(0.2, 6.79), (0.21, 2.74), (0.27, 5.09), (0.22, 5.83), (0.21, 3.02)]


@pytest.fixture(scope="module")
def clips():
    return read_clips()


@pytest.fixture
def unsanitized(motet):
    if re.search(rb"__[at]san_init", motet.binary.read_bytes()):
        pytest.skip("it judges words, not memory, and takes minutes under sanitizers")


def words_heard(motet, *arguments):
    lines = motet(*ENGLISH, *arguments, "--json").raw.splitlines()
    return [word for line in lines for word in words_of(json.loads(line)["text"])]


def test_the_scorer_finds_each_kind_of_error():
    assert words_of("Mr. Dashwood's ill-disposed, no?") == ["mister", "dashwood's", "ill", "disposed", "no"]
    found = edits(list("abcdefg"), list("xabdeyg"))
    assert found == [(0, None, "x"), (3, "c", None), (5, "f", "y")]
    assert len(edits(list("kitten"), list("sitting"))) == 3


@pytest.mark.parametrize(
    ("flags", "in_transformers"), [([], 2), (["--timestamps=always"], 5)], ids=["default", "timed"]
)
def test_the_clips_have_at_most_one_error_more_than_in_transformers(motet, clips, unsanitized, flags, in_transformers):
    said = [word for clip in clips for word in clip.words]
    errors = edits(said, words_heard(motet, *(clip.path for clip in clips), *flags))
    assert len(said) == 71 and len(errors) <= in_transformers + 1, errors


def test_the_joined_recording_has_no_more_errors_than_in_transformers(motet, clips, unsanitized):
    joined = join(clips * N_ROUNDS, Path("joined.wav"))
    errors = edits(joined.words, words_heard(motet, joined.path))
    assert len(joined.words) == 284 and len(errors) <= 14, errors


def encoded(paths, suffix, *flags):
    names = [f"{Path(path).stem}-copy.{suffix}" for path in paths]
    for path, name in zip(paths, names, strict=True):
        subprocess.run(["ffmpeg", "-v", "error", "-y", "-i", path, *flags, name], check=True)
    return names


def test_other_formats_give_the_same_words(motet, clips, unsanitized):
    paths = [clip.path for clip in clips]
    words = words_heard(motet, *paths)
    assert len(words) > 60
    for form in ["mp3", "-b:a", "128k"], ["webm"], ["wav", "-ar", "44100", "-ac", "2"]:
        errors = edits(words, words_heard(motet, *encoded(paths, *form)))
        assert len(errors) <= 1, (form, errors)


def test_a_coarse_mp3_gives_the_words_of_its_samples(motet, clips, unsanitized):
    """At 24 kbit/s, which is ffmpeg's choice for these clips, the model itself hears a few words differently."""
    coarse = encoded([join(clips, Path("whole.wav")).path], "mp3")
    words = words_heard(motet, *coarse)
    assert len(words) > 60 and len(edits(words, words_heard(motet, *encoded(coarse, "wav")))) <= 1


def test_segments_begin_and_end_with_their_sentences(motet, clips):
    first, second = clips[1].samples, clips[4].samples
    recording = record("a.wav", first, silence(1.5), second)
    segments = motet(*ENGLISH, recording, "--timestamps=always", "--json").json["segments"]
    assert [words_of(segment["text"])[-1] for segment in segments] == [clips[1].words[-1], clips[4].words[-1]]
    pause = len(first) / HZ
    assert pause - 0.5 <= segments[0]["end"] <= segments[1]["start"] <= pause + 2
    assert segments[1]["end"] == pytest.approx(pause + 1.5 + len(second) / HZ, abs=0.5)


def texts_of(motet, **sounds):
    names = [record(f"{name}.wav", samples.astype(np.int16)) for name, samples in sounds.items()]
    return [json.loads(line)["text"] for line in motet(*ENGLISH, *names, "--json").raw.splitlines()]


def test_silence_and_white_noise_give_no_words(motet):
    assert texts_of(motet, silence=silence(40), hiss=sound(10) // 50, noise=sound(30)) == ["", "", ""]


def test_steady_tones_give_no_words(motet, unsanitized):
    hum, tone = (3000 * np.sin(2 * np.pi * hz * np.arange(10 * HZ) / HZ) for hz in (50, 440))
    assert texts_of(motet, hum=hum, tone=tone) == ["", ""]


def test_a_lone_word_is_heard(motet, clips, unsanitized):
    word = clips[0].samples[round(0.62 * HZ) : round(0.98 * HZ)]
    assert words_heard(motet, record("a.wav", silence(0.5), word, silence(0.5))) == ["john"]


def test_live_transcription_gives_nearly_the_same_words(motet, clips, unsanitized):
    whole = join(clips, Path("whole.wav"))
    result = motet(*ENGLISH, "--live", "-", "--rate", HZ, "--json", input=whole.samples.tobytes()).json
    errors = edits(whole.words, words_of(result["text"]))
    assert len(result["segments"]) >= len(clips) and len(errors) <= 7, errors


def test_live_segments_leave_out_the_silence_around_them(motet, clips, unsanitized):
    first, second = clips[1].samples, clips[4].samples
    samples = np.concatenate([first, silence(1.5), second, silence(1.5)])
    segments = motet(*ENGLISH, "--live", "-", "--rate", HZ, "--json", input=samples.tobytes()).json["segments"]
    want = [*SPOKEN[1], *(len(first) / HZ + 1.5 + seconds for seconds in SPOKEN[4])]
    assert [segment[edge] for segment in segments for edge in ("start", "end")] == pytest.approx(want, abs=0.3)


def ten_minutes(clips, seed, pauses=(0.05, 0.1, 0.15, 0.2, 0.4, 1)):
    """The bare sentences, shuffled each round, over a noise floor that changes each half minute.

    Gives the samples, the words, and the seconds at which each pause begins and ends."""
    random, samples, said, gaps = np.random.default_rng(seed), silence(0), [], []
    while len(samples) < 600 * HZ:
        for i in random.permutation(len(clips)):
            start, end = (round(seconds * HZ) for seconds in SPOKEN[i])
            pause = random.choice(pauses)
            samples = np.concatenate([samples, clips[i].samples[start:end], silence(pause)])
            said += clips[i].words
            gaps.append((len(samples) / HZ - pause, len(samples) / HZ))
    floors = random.choice([0, 30, 100, 200], 30).repeat(30 * HZ)[: len(samples)]
    return (samples + floors * random.standard_normal(len(samples))).clip(-32768, 32767).astype(np.int16), said, gaps


def test_no_word_is_lost_or_doubled_at_a_cut(motet, clips, unsanitized):
    samples, said, gaps = ten_minutes(clips, 1)
    segments = motet(*ENGLISH, record("long.wav", samples), "--timestamps=never", "--json").json["segments"]
    stretches = [words_of(segment["text"]) for segment in segments]
    errors = edits(said, [word for stretch in stretches for word in stretch])
    assert len(segments) > 20 and len(errors) < len(said) / 10
    places = itertools.accumulate(map(len, stretches))
    for (segment, after), place in zip(itertools.pairwise(segments), places, strict=False):
        assert any(start - 0.02 <= after["start"] and segment["end"] <= end + 0.02 for start, end in gaps), segment
        near = [error for error in errors if place - 2 <= error.place <= place + 1]
        # The model mishears "ill disposed" as one word or three, wherever it stands.
        assert not near or any(error.said and error.heard for error in near), (segment, near)
