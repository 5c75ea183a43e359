"""Songs that were cut short, and going on from saved codes."""

import json
import resource
import shlex
import signal
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from song_files import CODEC, FRAME_S, FRAME_SAMPLES, TINY, codes, contents, length, record, samples, song


@contextmanager
def long_run(motet, stem, *flags):
    """A song that is far from its end, once it has saved 20 frames. Meanwhile its codes must always load."""
    with motet.start(*song("--seed", 8, *length(400), f"--output={stem}.flac", *flags)) as process:
        try:
            while not Path(f"{stem}.codes.npy").exists() or codes(stem).shape[1] < 20:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.002)
            yield process
        finally:
            process.kill()


def assert_goes_on_to_the_unbroken_song(motet, stem, *flags):
    begun = codes(stem)
    assert record(stem)["ended"] is None
    motet("render", f"./{stem}.codes.npy", "-o", "part.wav")
    assert len(samples("part.wav")) == begun.shape[1] * FRAME_SAMPLES

    rest = length(round(begun.shape[1] * FRAME_S + 1))
    motet("sing", "--resume", f"./{stem}.codes.npy", *rest)
    motet(*song("--seed", 8, *rest, "-o", "unbroken.flac", *flags))
    assert np.array_equal(codes(stem), codes("unbroken"))
    assert record(stem) == record("unbroken")
    assert Path(f"{stem}.flac").read_bytes() == Path("unbroken.flac").read_bytes()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_saves_the_codes_and_says_how_to_go_on(motet, number):
    stem = "-it's $a song"
    with long_run(motet, stem, "--quiet") as process:
        process.send_signal(number)
        advice = process.communicate()[1].decode()
    assert process.returncode == 130
    assert sorted(contents()) == [f"{stem}.codes.json", f"{stem}.codes.npy"]
    assert [shlex.split(line)[1:] for line in advice.splitlines()[-2:]] == [
        ["sing", "--resume", f"./{stem}.codes.npy"],
        ["render", f"./{stem}.codes.npy"],
    ]
    assert_goes_on_to_the_unbroken_song(motet, stem)


def test_a_killed_song_goes_on_with_all_its_settings(motet):
    np.save("style.npy", np.random.default_rng(0).normal(size=512).astype(np.float32))
    Path("lyrics.txt").write_text("[Verse]\r\nété\r\n", encoding="utf-16")
    flags = ("--style", "style.npy", "--lyrics", "lyrics.txt", "--top-k", 30, "--temperature", 0.9, "--guidance", 2.1)
    with long_run(motet, "song", *flags) as process:
        process.kill()
    assert np.array_equal(np.float32(record("song")["settings"]["style"]), np.load("style.npy"))
    assert not Path("song.flac").exists()
    assert_goes_on_to_the_unbroken_song(motet, "song", *flags)


def with_room_for(n_bytes):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, n_bytes))}


@pytest.mark.parametrize(("room", "full"), [(100_000, "song.flac"), (2001, "song.codes.npy")])
def test_a_full_disk_keeps_the_codes_and_the_earlier_audio(motet, room, full):
    motet(*song("-o", "song.flac"))
    earlier = Path("song.flac").read_bytes()
    result = motet(*song("--seed", 8, *length(400), "-o", "song.flac"), status=1, **with_room_for(room))
    assert f"cannot write {full}" in result.stderr and "--resume song.codes.npy" in result.stderr
    assert Path("song.flac").read_bytes() == earlier
    assert_goes_on_to_the_unbroken_song(motet, "song")


@pytest.mark.parametrize("room", [0, 300])
@pytest.mark.usefixtures("without_tsan")
def test_a_disk_with_no_room_for_the_first_frame_keeps_the_earlier_song(motet, room):
    motet(*song("-o", "song.flac"))
    before = contents()
    motet(*song("-o", "song.flac"), status=1, **with_room_for(room))
    assert contents() == before


def test_a_full_standard_output_is_a_failure(motet):
    with open("/dev/full", "wb") as full:
        assert "No space" in motet(*song("-o", "-"), stdout=full, status=1).stderr


def test_two_runs_cannot_share_a_name(motet):
    with long_run(motet, "song") as process:
        process.send_signal(signal.SIGSTOP)
        assert "another run" in motet(*song("-o", "song.flac"), status=2).stderr


@pytest.mark.usefixtures("without_tsan")
def test_a_second_interrupt_kills_at_once(motet):
    with long_run(motet, "song") as process:
        for number in (signal.SIGSTOP, signal.SIGINT, signal.SIGTERM, signal.SIGCONT):
            process.send_signal(number)
        assert process.wait() in (-signal.SIGINT, -signal.SIGTERM)
    assert codes("song").shape[1] >= 20


def test_an_interrupt_ends_a_wait_for_a_slow_reader(motet):
    with motet.start(*song(*length(400), "-o", "-")) as process:
        process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130


@pytest.mark.parametrize(
    "how",
    [
        ("sing", "--resume", "song.codes.json"),
        ("sing", "--resume", "song.mp3"),
        ("sing", "--resume", "-o", "song.mp3"),
        song("--seed", 8, "-o", "song.mp3", "--resume"),
    ],
)
def test_resuming_a_finished_song_renders_it(motet, how):
    motet(*song("--seed", 8, "-o", "song.mp3"))
    before = contents()
    Path("song.mp3").unlink()
    assert "already complete" in motet(*how).stderr
    assert contents() == before


def test_a_song_killed_just_after_its_last_frame_is_finished(motet):
    motet(*song("-o", "song.wav"))
    before = contents()
    Path("song.codes.json").write_text(json.dumps(record("song") | {"ended": None}))
    motet("sing", "--resume", "song.wav")
    assert contents() == before


def test_raising_the_limit_lets_a_cut_song_go_on(motet):
    motet(*song("--seed", 8, "--codes-only", "-o", "song.npy"))
    motet("sing", "--resume", "song.npy", *length(2))
    motet(*song("--seed", 8, "--codes-only", "-o", "long.npy", *length(2)))
    assert sorted(contents()) == ["long.json", "long.npy", "song.json", "song.npy"]
    assert np.array_equal(np.load("song.npy"), np.load("long.npy"))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--seed", 9), "--seed is not what the song was begun with"),
        (("--tags", "sad"), "--tags is not"),
        (("--guidance", 3), "--guidance is not"),
        (("--takes", 2), "one by one"),
        (("-m", "mini"), "--from and --keep 1.04"),
        (("--from", "song.wav", "--keep", 1), "only one"),
    ],
)
def test_resuming_refuses_to_become_another_song(motet, flags, words):
    motet(*song("--seed", 8, "-o", "song.wav"))
    before = contents()
    assert words in motet("sing", "--resume", "song.wav", *flags, status=2).stderr
    assert contents() == before


def test_from_keeps_the_beginning_and_its_source(motet):
    motet(*song("--seed", 8, "--lyrics", "-", "--top-k", 40, *length(2), "-o", "song.wav"), input="la la")
    before = contents()
    (take,) = motet("sing", "--from", "song.codes.npy", "--keep", 0.85, "--tags", "sad", "--json").json["takes"]
    assert contents().items() > before.items()
    stem = take["audio"].removesuffix(".flac")
    assert np.array_equal(codes(stem)[:, :10], codes("song")[:, :10])
    assert not np.array_equal(codes(stem)[:, 10], codes("song")[:, 10])
    assert (record(stem)["lyrics"], record(stem)["tags"]) == ("la la", "sad")
    assert record(stem)["settings"] == record("song")["settings"]
    assert record(stem)["seed"] != 8


@pytest.mark.parametrize("keep", [0, 0.5, 1.04])
def test_from_with_nothing_changed_gives_the_same_song(motet, keep):
    motet(*song("--seed", 8, "-o", "song.wav"))
    before = contents()
    motet("sing", "--from", "song.wav", "--keep", keep, "--seed", 8, "-o", "song.wav")
    assert contents() == before


def test_a_lower_limit_lowers_the_records_least_length(motet):
    motet(*song("--codes-only", "-o", "song.wav"))
    motet("sing", "--from", "song.wav", "--keep", 0.1, "--max-seconds", 0.5, "-o", "short.wav")
    assert codes("short").shape == (8, 7)


def test_from_takes_bare_codes_and_makes_several_endings(motet):
    begun = np.random.default_rng(2).integers(0, 32, (8, 5))
    np.save("bare.npy", begun)
    motet("sing", "-m", TINY, *CODEC, *length(1), "--from", "bare.npy", "--keep", 0.4, "--takes", 2, "-o", "end.wav")
    assert all(np.array_equal(codes(f"end-{i}")[:, :5], begun) for i in (1, 2))
    assert not np.array_equal(codes("end-1"), codes("end-2"))

    before = contents()
    assert "holds 0.40 s" in motet(*song("--from", "bare.npy", "--keep", 0.5), status=2).stderr
    assert "no .json record" in motet("sing", "--resume", "bare.npy", status=2).stderr
    again = motet("sing", "--from", "end-2.wav", "--keep", 0.5, "--takes", 2, "-o", "end.wav", status=2)
    assert "take 2 would replace end-2.codes.npy" in again.stderr
    assert contents() == before
