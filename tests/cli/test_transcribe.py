"""motet transcribe, on a tiny model with random weights."""

import fcntl
import html
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
import srt
import webvtt
from safetensors.numpy import load_file
from speech_files import (
    CASES,
    HZ,
    MODEL,
    NO_MODEL,
    TOKENIZER,
    read_until,
    record,
    running,
    saying,
    silence,
    sound,
    wait_until,
)

TRANSCRIBE = ("transcribe", *MODEL)
BRIEFLY = (*TRANSCRIBE, "--max-tokens", 6)
LIVE = (*TRANSCRIBE, "--live")


def lines_of_json(result):
    return [json.loads(line) for line in result.raw.splitlines()]


def two_stretches():
    return record("two.wav", sound(20), silence(1), sound(15, 1))


def test_the_transcript_is_the_references(motet):
    case = CASES / "transcribe-greedy"
    expected = TOKENIZER.decode(load_file(case / "expect.safetensors")["tokens"].tolist())
    result = motet(*TRANSCRIBE, case / "clip.wav", "--json").json
    assert (result["text"], result["ended"]) == (expected.strip(), "end")
    assert result["seconds"] == pytest.approx(soundfile.info(case / "clip.wav").duration)


def test_every_format_has_the_same_segments(motet):
    flags = (*TRANSCRIBE, two_stretches(), *saying("Un chœur.", "Zwei Stimmen."))
    assert motet(*flags).stdout == "Un chœur.\nZwei Stimmen.\n"
    assert motet(*flags, "-o", "a.json").stdout == "a.json\n"
    document = json.loads(Path("a.json").read_text())
    assert (document["version"], document["text"], document["seconds"]) == (1, "Un chœur. Zwei Stimmen.", 36)
    first, second = segments = [(s["start"], s["end"], s["text"]) for s in document["segments"]]
    assert first[0] == 0 and 20 <= first[1] <= second[0] <= 21 and second[1] == 36

    cues = srt.parse(motet(*flags, "--format", "srt").stdout)
    assert [(c.start.total_seconds(), c.end.total_seconds(), c.content) for c in cues] == segments
    assert motet(*flags, "-o", "a.VTT", "--json").json["output"] == "a.VTT"
    stamps = [[f"00:00:{time:06.3f}" for time in segment[:2]] + [segment[2]] for segment in segments]
    assert [[c.start, c.end, c.text] for c in webvtt.read("a.VTT")] == stamps


def test_words_never_become_a_cue_or_markup(motet):
    words = "a <i>b</i> &lt; {\\an8}\r\n\r\n2\n00:00:05,000 --> 00:00:06,000\nc"
    flags = (*TRANSCRIBE, record("a.wav", sound(1)), *saying(words))
    (cue,) = srt.parse(motet(*flags, "--format", "srt").stdout)
    assert cue.content.replace("\u2060", "").split() == words.split()
    assert not re.search(r"-->|</?\w|&\w|\{\\|\n", cue.content)
    (cue,) = webvtt.from_string(motet(*flags, "--format", "vtt").stdout)
    assert html.unescape(cue.text).split() == words.split()


@pytest.mark.parametrize("samples", [sound(0.09), sound(2) // 1000, silence(0)], ids=["short", "faint", "none"])
def test_a_clip_with_nothing_to_hear_has_an_empty_transcript(motet, samples):
    assert motet(*TRANSCRIBE, record("a.wav", samples)).stdout == ""
    motet(*TRANSCRIBE, "a.wav", "-o", "a.vtt")
    assert len(webvtt.read("a.vtt")) == 0


def test_a_stretch_that_its_budget_cuts_says_so(motet):
    result = motet(*BRIEFLY, record("a.wav", sound(1)), *saying("la " * 20), "--json", "--quiet")
    assert result.json["ended"] == "limit"
    assert "a.wav" in result.stderr and "max-tokens" in result.stderr


def test_a_recording_is_the_same_however_it_arrives(motet):
    def heard(*words, **run):
        motet(*BRIEFLY, *words, "--trace", "trace", **run)
        return load_file("trace")["mel"].tobytes()

    samples = sound(1.5)
    whole = heard(record("a.wav", samples))
    assert heard("-", input=Path("a.wav").read_bytes()) == whole
    assert heard("-", "--rate", HZ, input=samples.tobytes()) == whole
    assert heard("-", "--rate", f"{HZ}:2:f32le", input=(samples.repeat(2) / np.float32(32768)).tobytes()) == whole


def test_many_recordings_equal_each_alone_and_keep_their_order(motet):
    names = [record(f"{i}.wav", sound(seconds, i)) for i, seconds in enumerate([33, 0.5, 2, 0.05, 1, 3])]
    alone = [motet(*BRIEFLY, name, "--format", "json").json for name in names]
    assert len({result["text"] for result in alone}) > 2
    assert lines_of_json(motet(*BRIEFLY, *names, "--format", "json")) == alone
    assert re.findall(r"^==> (.*) <==$", motet(*BRIEFLY, *names).stdout, re.MULTILINE) == names


def test_recordings_with_like_names_stay_apart(motet):
    names = [record(name, sound(1)) for name in ("a.wav", "a.flac", "more/a.wav", "more/A.wav")]
    written = motet(*BRIEFLY, *names, "--format", "json", "-o", "out").stdout.split()
    assert written == ["out/a.wav.json", "out/a.flac.json", "out/a.wav-2.json", "out/A.wav-3.json"]
    assert [json.loads(Path(path).read_text())["input"] for path in written] == names
    assert motet(*BRIEFLY, "a.wav", "-o", "out").stdout == "out/a.wav.txt\n"


def test_a_bad_recording_is_reported_and_the_rest_go_on(motet):
    Path("text.wav").write_text("This is no recording.")
    soundfile.write("nan.wav", np.array([0.1] * HZ + [np.nan]), HZ, "FLOAT")
    names = ["missing.wav", record("a.wav", sound(1)), "text.wav", "nan.wav", record("b.wav", sound(1))]
    result = motet(*BRIEFLY, *names, "--json", "--quiet", status=2)
    assert [line["input"] for line in lines_of_json(result)] == ["a.wav", "b.wav"]
    assert all(word in result.stderr for word in ("missing.wav", "text.wav", "nan.wav", "finite", "3 of 5"))


def test_named_pipes_may_be_filled_one_after_another(motet):
    os.mkfifo("first")
    os.mkfifo("second")
    with running(motet, *BRIEFLY, "first", "second", "--rate", HZ, "--json") as process:
        for name, seconds in ("first", 50), ("second", 1):
            Path(name).write_bytes(sound(seconds).tobytes())
        assert [json.loads(line)["seconds"] for line in process.stdout] == [50, 1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "needs a recording"),
        ("missing.wav", "cannot read missing.wav"),
        ("a.wav --language xx", "language must be one of"),
        ("a.wav a.wav --live", "one recording"),
        ("a.wav a.wav --trace trace", "one recording"),
        ("a.wav --rate fast", "fast"),
        ("--live --rate 16000", "add -"),
        ("a.wav --format ass", "text, json, srt, vtt or lrc"),
        ("a.wav --format srt --json", "standard output"),
        ("a.wav a.wav --format srt", "-o FOLDER"),
        ("a.wav a.wav -o all.srt", "names a folder"),
        ("a.wav -o missing/a.txt", "make its folder"),
        ("a.wav -o a.wav", "names audio"),
        ("a.wav -o link", "names audio"),
    ],
)
def test_bad_usage_is_explained_before_the_model_is_sought(motet, words, message):
    os.symlink(record("a.wav", sound(0.2)), "link")
    result = motet("transcribe", *NO_MODEL, *words.split(), status=2)
    assert message in result.stderr and result.stdout == ""
    assert sorted(os.listdir()) == ["a.wav", "link"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--language cy", "sv tr"),
        ("--translate-to de", "needs --language"),
        ("--live --language de", "only English"),
        ("--beams 2", "Whisper"),
        ("--song --translate-to de", "only into English"),
    ],
)
def test_what_a_default_model_cannot_do_is_refused_before_it_is_sought(motet, words, message):
    flags = ("transcribe", record("a.wav", sound(0.2)), *words.split())
    assert message in motet(*flags, env={"HF_HUB_OFFLINE": 1, "HF_HUB_CACHE": "empty"}, status=2).stderr
    assert "no-such-model" in motet(*flags, *NO_MODEL, status=2).stderr


def test_an_interrupt_keeps_what_was_transcribed_and_replaces_nothing(motet):
    Path("a.srt").write_text("older")
    flags = (*TRANSCRIBE, "-", "--rate", HZ, *saying(*["Words."] * 9), "-o", "a.srt", "--json")
    with running(motet, *flags, stdin=subprocess.PIPE) as process:
        process.stdin.write(sound(200).tobytes())  # More than Motet will hold, so some is done when this returns.
        process.send_signal(signal.SIGINT)
        result = json.loads(process.stdout.read())
        assert process.wait() == 130
    assert (result["ended"], result["output"]) == ("interrupted", str(Path("a.partial.srt").resolve()))
    assert next(srt.parse(Path("a.partial.srt").read_text())).content == "Words."
    assert Path("a.srt").read_text() == "older"


def test_an_hour_takes_no_more_memory_than_five_minutes(motet):
    """Noise has no pauses, so each stretch gets a length, and graphs, of its own."""
    flags = (*BRIEFLY, "-", "--rate", HZ, "--format", "vtt")
    with running(motet, *flags, stdin=subprocess.PIPE, env={"ASAN_OPTIONS": "quarantine_size_mb=1"}) as process:
        peaks_kb = []
        for seed in range(12):
            process.stdin.write(sound(300, seed).tobytes())
            peaks_kb.append(int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]))
        subtitles, _ = process.communicate()
    assert webvtt.from_string(subtitles.decode())[-1].start > "00:59"
    assert peaks_kb[-1] < peaks_kb[0] * 1.1


def test_live_words_come_before_the_audio_ends_and_an_interrupt_keeps_them(motet):
    flags = (*LIVE, "-", "--rate", HZ, "-o", "a.srt", *saying("One", " two.", " Three", end="<|text_end|>"))
    with running(motet, *flags, stdin=subprocess.PIPE, bufsize=0) as process:
        for words in (b"One", b" two."):
            process.stdin.write(sound(1.1).tobytes())
            assert read_until(process.stdout, words) == words
        process.send_signal(signal.SIGINT)
        assert process.stdout.read() == b" Three\n"
        assert process.wait() == 130
    assert [cue.content for cue in srt.parse(Path("a.srt").read_text())] == ["One two.", "Three"]


def test_a_pipe_that_outruns_live_transcription_waits(motet):
    flags = (*LIVE, "-", "--rate", HZ, "--json", *saying(*[" la"] * 30, end="<|text_end|>"))
    result = motet(*flags, input=sound(20).tobytes())
    assert "backlog" in result.stderr
    assert (result.json["seconds"], result.json["text"].split()) == (20, ["la"] * 21)


def test_a_microphone_that_outruns_live_transcription_drops_audio_and_says_so(motet, sound_card):
    """Motet falls behind because nobody reads its words, of which the first few fill the pipe."""
    sound_card.speed = 100
    flags = (*LIVE, "-o", "a.json", *saying(*[" la"] * 5000, end="<|text_end|>"))
    ours, theirs = os.pipe()
    os.write(theirs, b" " * (fcntl.fcntl(theirs, fcntl.F_SETPIPE_SZ, 4096) - 1))
    with running(motet, *flags, stdout=theirs) as process, open(ours, "rb", buffering=0) as words:
        os.close(theirs)
        read_until(process.stderr, b"Listening")
        sound_card.say(sound(50) / 32768)
        wait_until(lambda: not sound_card.is_saying())
        sound_card.speed = 1
        words.read(1 << 16)
        read_until(process.stderr, b" s were dropped")
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
    result = json.loads(Path("a.json").read_text())
    assert result["seconds"] >= 30 and result["text"].split()[:30] == ["la"] * 30


def test_a_live_transcript_is_kept_when_its_reader_leaves(motet):
    flags = (*LIVE, "-", "--rate", HZ, "-o", "a.txt", *saying("I", " see", end="<|text_end|>"))
    with running(motet, *flags, stdin=subprocess.PIPE, bufsize=0) as process:
        process.stdout.close()
        process.stdin.write(sound(1.1).tobytes())
        assert process.wait() == 0
    assert Path("a.partial.txt").read_text() == "I\n"


def test_with_no_microphone_a_pipe_is_suggested(motet, no_sound_card):
    assert "| motet transcribe --live -" in motet("transcribe", "--live", *NO_MODEL, status=1).stderr
