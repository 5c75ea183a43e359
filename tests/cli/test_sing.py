"""motet sing: its inputs, its files and its takes."""

import io
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
from safetensors.numpy import load_file
from song_files import FRAME_SAMPLES, TINY, codes, comment, contents, length, record, samples, song

LYRICS = "[Verse]\nLe chœur chante 🎵\n\n[Chorus]\nЛа ла ла\n"
# Opening this would fail, so any other error shows that its check came first.
NO_MODEL = ("-m", "./no-such-model")


def test_a_song_comes_with_its_codes_and_their_record(motet):
    Path("lyrics.txt").write_text(LYRICS)
    result = motet(*song("--lyrics", "lyrics.txt", "--seed", 7, "--top-k", 9, "-o", "song.flac"))
    assert sorted(contents()) == ["lyrics.txt", "song.codes.json", "song.codes.npy", "song.flac"]
    assert result.stdout == "song.flac: 1.04 s, seed 7, cut at the length limit (--max-seconds)\n"
    assert f"{motet.command('sing')[-1]} thread" in result.stderr and "Device: " in result.stderr
    assert codes("song").shape == (8, 13)
    assert samples("song.flac").shape == (13 * FRAME_SAMPLES, 2)

    saved = record("song")
    wanted = {"version": 1, "lyrics": LYRICS, "tags": "piano,happy", "seed": 7, "ended": "limit", "frames": 13}
    assert saved.items() >= wanted.items()
    assert saved["settings"].items() >= {"top-k": 9, "weights": "f32", "codec-window": 7.44}.items()
    assert saved["model"]["name"] == str(TINY)
    assert saved["model"]["identity"] == motet("inspect", "-m", TINY, "--json").json["identity"]


def test_the_miniature_ends_by_itself_and_says_everywhere_that_it_does_not_sing(motet):
    result = motet("sing", "-m", "mini", "--tags", "fast", "--lyrics", "-", "--seed", 1, "--json", input="[Verse]\n")
    (take,) = result.json["takes"]
    assert take["ended"] == "end"
    assert len(samples(take["audio"])) == take["frames"] * FRAME_SAMPLES == round(take["seconds"] * 48000)
    assert "not sing" in result.json["note"]
    assert result.json["note"] in result.stderr
    assert comment(take["audio"])["note"] == result.json["note"]


@pytest.mark.parametrize("extension", ["wav", "flac", "mp3", "ogg", "opus"])
def test_each_format_is_tagged_unclipped_and_the_same_every_time(motet, extension):
    first, second = f"first.{extension}", f"second.{extension}"
    flags = ("--seed", 2**53 - 1, "--tags", "chœur, 合唱\n", "--fade-seconds", 0)
    motet(*song(*flags, "-o", first, "--trace", "trace"))
    motet(*song(*flags, "-o", second))
    assert Path(first).read_bytes() == Path(second).read_bytes()
    assert soundfile.info(first).format == {"opus": "OGG"}.get(extension, extension.upper())
    assert (soundfile.info(first).subtype == "OPUS") == (extension == "opus")
    assert comment(first) == {"seed": str(2**53 - 1), "tags": "chœur,合唱", "model": TINY.name}

    made, heard = load_file("trace")["audio"].T, samples(first)
    assert heard.shape == made.shape
    assert abs(heard).max() < 0.995 < abs(made).max()
    assert np.corrcoef(made.ravel(), heard.ravel())[0, 1] > 0.8


def test_streamed_audio_equals_the_file(motet):
    flags = song("--seed", 3, *length(9))  # Two windows.
    streamed = motet(*flags, "-o", "-")
    (kept,) = Path().glob("song-*.codes.npy")
    assert kept.name in streamed.stderr
    motet(*flags, "-o", "whole.wav")
    assert np.array_equal(samples(io.BytesIO(streamed.raw)), samples("whole.wav"))
    assert comment(io.BytesIO(streamed.raw)) == comment("whole.wav")
    assert np.array_equal(np.load(kept), codes("whole"))


def test_audio_streams_before_the_song_is_composed_and_a_closed_pipe_ends_it(motet):
    with motet.start(*song(*length(200), "-o", "-")) as process:
        assert process.stdout.read(100_000).startswith(b"RIFF")
        process.stdout.close()
        assert b"closed the pipe" in process.stderr.read()
    assert process.returncode == 0
    (kept,) = Path().glob("song-*.codes.npy")
    assert 0 < np.load(kept).shape[1] < 2500


def test_streaming_goes_on_where_the_codes_cannot_be_saved(motet):
    result = motet(*song("-o", "-"), cwd="/proc")
    assert "will not be saved" in result.stderr
    assert len(samples(io.BytesIO(result.raw))) == 13 * FRAME_SAMPLES


def test_takes_equal_runs_alone(motet):
    takes = motet(*song("--seed", 40, "--takes", 3, "-o", "song.wav", "--json")).json["takes"]
    assert [(take["audio"], take["seed"]) for take in takes] == [(f"song-{i}.wav", 39 + i) for i in (1, 2, 3)]
    assert not np.array_equal(codes("song-1"), codes("song-2"))
    for i in (1, 2, 3):
        motet(*song("--seed", 39 + i, "-o", "alone.wav"))
        assert record(f"song-{i}") == record("alone")
        assert np.array_equal(codes(f"song-{i}"), codes("alone"))
        assert Path(f"song-{i}.wav").read_bytes() == Path("alone.wav").read_bytes()


def test_a_random_seed_is_reported_and_makes_the_song_again(motet):
    seeds = [motet(*song("-o", f"{stem}.wav", "--json")).json["takes"][0]["seed"] for stem in "ab"]
    assert seeds[0] != seeds[1]
    motet(*song("--seed", comment("a.wav")["seed"], "-o", "again.wav"))
    assert Path("again.wav").read_bytes() == Path("a.wav").read_bytes()


def test_runs_with_no_name_never_replace_each_other(motet):
    runs = [motet.start(*song("--seed", 1), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for _ in range(4)]
    assert [run.wait() for run in runs] == [0] * 4
    assert len(list(Path().glob("song-*.flac"))) == 4
    assert len(contents()) == 12


def test_a_named_output_is_replaced_through_its_link_and_keeps_its_mode(motet):
    Path("real.wav").write_text("old")
    Path("real.wav").chmod(0o600)
    Path("song.wav").symlink_to("real.wav")
    motet(*song("-o", "song.wav"))
    assert Path("song.wav").is_symlink()
    assert len(samples("real.wav")) == 13 * FRAME_SAMPLES
    assert Path("real.wav").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("output", "files"),
    [("x.npy", ["x.json", "x.npy"]), ("x.wav", ["x.codes.json", "x.codes.npy"])],
)
def test_codes_only_writes_no_audio(motet, output, files):
    (take,) = motet(*song("--codes-only", "-o", output, "--json")).json["takes"]
    assert sorted(contents()) == files
    assert (take["audio"], take["codes"]) == (None, files[1])


def test_somebody_elses_json_is_neither_replaced_nor_read(motet):
    for text in ("// Not even JSON.", '{"mine": 1}'):
        Path("x.json").write_text(text)
        assert "x.json" in motet(*song("--codes-only", "-o", "x.npy"), status=2).stderr
    np.save("x.npy", np.zeros((8, 2), int))
    assert "no record" in motet("render", "x.npy", "-m", TINY, "--codec-window", 7.44, "--codec-steps", 1).stderr
    assert Path("x.json").read_text() == '{"mine": 1}'


def prompt_ids(motet, *flags, **run):
    motet(*song("--codes-only", "-o", "x.npy", "--trace", "trace", *length(0.1), *flags), **run)
    return load_file("trace")["prompt.ids"].tolist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_files_from_any_editor_give_the_same_prompt(motet, encoding, newline):
    Path("lyrics.txt").write_text(LYRICS, encoding=encoding, newline=newline)
    Path("tags.txt").write_text("piano, happy\n", encoding=encoding, newline=newline)
    clean = prompt_ids(motet, "--lyrics", "-", input=LYRICS)
    assert prompt_ids(motet, "--lyrics", "lyrics.txt", "--tags", "tags.txt") == clean


def test_lyrics_may_be_empty_and_are_not_trimmed(motet):
    Path("empty.txt").touch()
    assert prompt_ids(motet, "--lyrics", "empty.txt") == prompt_ids(motet)
    assert prompt_ids(motet, "--lyrics", "-", input=" la\n") != prompt_ids(motet, "--lyrics", "-", input="la")


def test_a_tag_stays_a_tag_beside_a_folder_of_its_name(motet):
    before = prompt_ids(motet, "--tags", "jazz")
    Path("jazz").mkdir()
    assert prompt_ids(motet, "--tags", "jazz") == before


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--lyrics", "la la la"), "cannot read la la la"),
        (("--lyrics", "folder"), "folder is a folder"),
        (("--lyrics", "latin1.txt"), "line 2 is not in the UTF-8 or UTF-16 encoding"),
        (("--lyrics", "nul.txt"), "NUL"),
        (("--lyrics", "/dev/zero"), "over the limit"),
        (("--lyrics", "-", "--tags", "-"), "only one input"),
        (("--tags", "missing.txt"), "cannot read missing.txt"),
        (("--tags", "./folder"), "is a folder"),
        (("--tags", b"caf\xe9"), "UTF-8"),
        (("--style", "latin1.txt"), "not a .npy file"),
        (("--style", "nan.npy"), "finite floats"),
        (("-o", "song.aac"), ".wav, .flac, .mp3, .ogg or .opus"),
        (("-o", "song"), ".wav, .flac, .mp3, .ogg or .opus"),
        (("-o", "song.npy"), "--codes-only"),
        (("-o", "missing/song.wav"), "make its folder"),
        (("-o", "folder.wav"), "a folder"),
        (("-o", "pipe.wav"), "not a plain file"),
        (("-o", "/proc/song.wav"), "cannot write"),
        (("-o", "x" * 250 + ".wav"), "too long"),
        (("-o", "-", "--takes", 2), "one song"),
        (("-o", "-", "--json"), "standard output"),
        (("-o", "-", "--codes-only"), "name a .npy file"),
        (("--trace", "missing/trace"), "cannot write missing/trace"),
        (("--replay", "missing"), "cannot read missing"),
        (("--resume",), "needs the song's codes"),
        (("--resume", "-o", "song.wav"), "cannot read song.codes.npy"),
        (("--from", "nan.npy"), "--keep"),
        (("--from", "nan.npy", "--keep", "1:30"), "takes seconds"),
        (("--seed", 2**53 - 2, "--takes", 3), f"at most {2**53 - 3}"),
        (("--min-seconds", 2), "more than --max-seconds"),
        (("--device", "abacus"), "abacus"),
    ],
)
def test_bad_requests_are_refused_before_the_model_is_opened(motet, flags, words):
    Path("folder").mkdir()
    Path("folder.wav").mkdir()
    os.mkfifo("pipe.wav")
    Path("latin1.txt").write_text("la\ncafé au lait\n", encoding="latin-1")
    Path("nul.txt").write_text("la la la\n\0")
    np.save("nan.npy", np.full(512, np.nan, np.float32))
    before = contents()
    result = motet(*song(*NO_MODEL, *flags), status=2)
    assert words in result.stderr
    assert result.stdout == ""
    assert contents() == before


@pytest.mark.parametrize(
    ("flags", "words"),
    [(("--lyrics", "-"), "context"), (NO_MODEL, "no-such-model"), (("--style", "short.npy"), "style")],
)
def test_a_refused_run_leaves_the_earlier_song_alone(motet, flags, words):
    np.save("short.npy", np.ones(3, np.float32))
    motet(*song("-o", "song.flac"))
    before = contents()
    assert words in motet(*song("-o", "song.flac", *flags), input="la 1 " * 9000, status=2).stderr
    assert contents() == before


def test_the_reference_scripts_flags_are_other_names_for_ours(motet):
    Path("model").symlink_to(TINY)
    common = ("sing", "--tags", "piano", "--seed", 5, "--min-seconds", 1, "--codec-window=7.44", "--codec-steps=2")
    theirs = (
        "--model_path=model --version 3B --save_path theirs.mp3 --max_audio_length_ms 1200 --topk 7 --cfg_scale=2.5 "
        "--mula_device cpu --codec_device cpu --mula_dtype bfloat16 --codec_dtype fp32 --lazy_load True"
    )
    ours = (
        "-m model --version 3B -o ours.mp3 --max-seconds 1.2 --top-k 7 --guidance 2.5 "
        "--device cpu --codec-device cpu --weights bf16 --codec-weights f32 --low-memory"
    )
    motet(*common, *theirs.split())
    motet(*common, *ours.split())
    assert record("theirs") == record("ours")
    assert Path("theirs.mp3").read_bytes() == Path("ours.mp3").read_bytes()
