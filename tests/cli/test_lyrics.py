"""motet transcribe's LRC, languages and --expect. Mostly a replay puts the words in a tiny model's mouth."""

import json
import os
import random
import re
import signal
import subprocess
import unicodedata
from pathlib import Path

import jiwer
import pytest
from speech_files import HZ, MODEL, NO_MODEL, record, running, saying, silence, sound

TRANSCRIBE = ("transcribe", *MODEL)
EXPECT = ("--expect", "lyrics.txt")


def counted(reference, hypothesis):
    """jiwer's figures for plain words, as the JSON has them."""
    words = jiwer.process_words(reference, hypothesis)
    characters = jiwer.process_characters(reference.replace(" ", ""), hypothesis.replace(" ", ""))
    return {
        unit: {
            "expected": found.hits + found.substitutions + found.deletions,
            "errors": found.substitutions + found.deletions + found.insertions,
            "error_rate": pytest.approx(rate),
        }
        for unit, found, rate in [("words", words, words.wer), ("characters", characters, characters.cer)]
    }


def figures(transcript):
    return {unit: transcript[unit] for unit in ("words", "characters")}


def scored(motet, lyrics, heard):
    Path("lyrics.txt").write_bytes(lyrics.encode() if isinstance(lyrics, str) else lyrics)
    return figures(motet(*TRANSCRIBE, record("a.wav", sound(0.2)), *saying(heard), *EXPECT, "--json").json)


def lrc_lines(text):
    lines = [re.fullmatch(r"\[(\d\d):([0-5]\d\.\d\d)\]([^][]*)", line) for line in text.splitlines()]
    return [(60 * int(line[1]) + float(line[2]), line[3]) for line in lines]


# ---- LRC ----


def test_lrc_has_a_line_for_each_segment_and_ends_it_at_a_pause(motet):
    song = record("a.wav", sound(20), silence(1), sound(15, 1), silence(70), sound(2, 2))
    flags = (*TRANSCRIBE, song, *saying("Un chœur.", "Zwei Stimmen.", "Three."))
    document = motet(*flags, "-o", "a.LRC", "--json").json
    one, two, three = document["segments"]
    assert one["end"] == two["start"] and two["end"] + 1 < three["start"] and "language" not in document | one
    times = [pytest.approx(t, abs=0.0051) for t in (0, two["start"], two["end"], three["start"], 108)]
    written = Path("a.LRC").read_text()
    assert lrc_lines(written) == list(zip(times, ["Un chœur.", "Zwei Stimmen.", "", "Three.", ""], strict=True))
    assert motet(*flags, "--format", "lrc").stdout == written


def test_words_never_become_a_line_or_a_tag_of_lrc(motet):
    words = "[00:09.00]a\r\n[offset:500] b <00:01.00> c]"
    text = motet(*TRANSCRIBE, record("a.wav", sound(1)), *saying(words), "--format", "lrc").stdout
    (_, line), end = lrc_lines(text)
    assert unicodedata.normalize("NFKC", line).replace("\u2060", "").split() == words.split()
    assert not re.search(r"<\d", line) and end == (1, "")


def test_silence_has_an_empty_lrc(motet):
    assert motet(*TRANSCRIBE, record("a.wav", silence(1)), "--format", "lrc").stdout == ""


# ---- Languages ----


def test_the_language_that_whisper_hears_is_named(motet, parity):
    tiny = "openai/whisper-tiny@169d4a4341b33bc18d8881c4b69c2e104e1cc0af"
    result = motet("transcribe", "-m", tiny, parity / "whisper/es.flac", "--max-tokens", 4, "--json")
    assert result.json["language"] == result.json["segments"][0]["language"] == "es"
    assert result.json["text"].startswith("Buenos") and result.stderr.count("es.flac: es\n") == 1


# ---- Scores ----


@pytest.mark.parametrize("seed", range(4))
def test_the_errors_are_jiwers(motet, seed):
    draw = random.Random(seed)
    vocabulary = ["la", "lay", "all", "été", "ночь", "a", "42"]
    lyrics, heard = (" ".join(draw.choices(vocabulary, k=draw.randint(1, 40))) for _ in range(2))
    assert scored(motet, lyrics, heard) == counted(lyrics, heard)


@pytest.mark.parametrize(
    ("lyrics", "heard", "plain_lyrics", "plain_heard"),
    [
        ("[Verse 1]\nOh, hi—there!\n\n[Chorus] (go)", "♪ oh [Music] hi,their", "oh hi there go", "oh hi their"),
        ("Don\u2019t stop rock\u00b4n\u00b4roll", "don't stop rocknroll", "dont stop rocknroll", "dont stop rocknroll"),
        ("STRASSE Cafe\u0301 ΟΔΟΣ İYİ", "straße cafe οδος iyi", "strasse café οδοσ iyi", "strasse cafe οδοσ iyi"),
        ("\uff21\u00a0\ufb01ne \x1b[1;31mme\u00adlody\x1b[0m", "a fine melody", "a fine melody", "a fine melody"),
        (
            "【副歌】\n月亮代表\uff0c我的心 baby",
            "月光代表我心baby。",
            "月 亮 代 表 我 的 心 baby",
            "月 光 代 表 我 心 baby",
        ),
        ("नमस्ते दुनिया।", "नमस्ते दुनया", "नमस्ते दुनिया", "नमस्ते दुनया"),
        ("one [two\rthree] four", "one four", "one two three four", "one four"),
        ("[ar:Someone]\n[00:01.00]one\n[00:02.50]two", "one", "one two", "one"),
        ("\ufeff[Verse]\r\nun été\r\n".encode("utf-16-le"), "Un été.", "un été", "un été"),
    ],
    ids=["markers", "apostrophes", "case", "forms", "chinese", "marks", "unclosed", "lrc", "utf-16"],
)
def test_only_the_words_count(motet, lyrics, heard, plain_lyrics, plain_heard):
    assert scored(motet, lyrics, heard) == counted(plain_lyrics, plain_heard)


def test_a_score_runs_across_segments_and_is_saved_with_them(motet):
    song = record("a.wav", sound(20), silence(1), sound(15, 1))
    flags = (*TRANSCRIBE, song, *saying("One two", "free four"), "--expect", "-", "-o", "a.json")
    _, row = motet(*flags, input="one two three four").stdout.splitlines()
    assert row.split() == ["25.0%", "1/4", "13.3%", "2/15", "a.wav"]
    assert figures(json.loads(Path("a.json").read_text())) == counted("one two three four", "one two free four")


def test_the_best_recording_comes_first_and_ties_keep_their_order(motet):
    flags = (*TRANSCRIBE, "--max-tokens", 12)
    names = [record(f"{i}.wav", silence(1)) for i in (2, 1)] + [record("best.wav", sound(2))]
    Path("lyrics.txt").write_text(motet(*flags, "best.wav").stdout)
    table = motet(*flags, *names, "missing.wav", *EXPECT, status=2).stdout
    rows = [(row[0], row[2], row[4]) for row in map(str.split, table.splitlines()[1:])]
    assert rows == [("0.0%", "0.0%", "best.wav"), ("100.0%", "100.0%", "2.wav"), ("100.0%", "100.0%", "1.wav")]
    lines = motet(*flags, *names, *EXPECT, "--json").stdout.splitlines()
    assert [json.loads(line)["input"] for line in lines] == ["best.wav", "2.wav", "1.wav"]


def test_a_recording_that_is_cut_short_has_no_score(motet):
    Path("lyrics.txt").write_text("Words.")
    flags = (*TRANSCRIBE, "-", "--rate", HZ, *saying(*["Words."] * 9), *EXPECT, "--json")
    with running(motet, *flags, stdin=subprocess.PIPE) as process:
        process.stdin.write(sound(200).tobytes())  # More than Motet will hold, so some is done when this returns.
        process.send_signal(signal.SIGINT)
        result = json.loads(process.stdout.read())
        assert process.wait() == 130
    assert result["text"].startswith("Words.") and "words" not in result


@pytest.mark.parametrize(
    ("lyrics", "words", "message"),
    [
        (b"la", "--expect missing.txt", "cannot read missing.txt"),
        (b"[Intro]\n...\n", "--expect lyrics.txt", "has no words"),
        (b"\xe9t\xe9", "--expect lyrics.txt", "UTF-8"),
        (b"a" * 100_001, "--expect lyrics.txt", "100000 letters"),
        (b"a" + b" " * (1 << 20), "--expect lyrics.txt", "1 MB"),
        (b"la", "--expect a.srt", "plain text or LRC"),
        (b"la", "--expect lyrics.txt -o ./lyrics.txt", "would replace"),
        (b"la", "--expect lyrics.txt --format lrc", "add -o"),
        (b"la", "a.wav --format lrc", "-o FOLDER"),
    ],
    ids=range(9),
)
def test_bad_lyrics_are_explained_before_the_model_is_sought(motet, lyrics, words, message):
    Path("lyrics.txt").write_bytes(lyrics)
    result = motet("transcribe", *NO_MODEL, record("a.wav", sound(0.2)), *words.split(), status=2)
    assert message in result.stderr and result.stdout == ""
    assert sorted(os.listdir()) == ["a.wav", "lyrics.txt"] and Path("lyrics.txt").read_bytes() == lyrics
