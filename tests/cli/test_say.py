"""motet say, on a tiny model with random weights."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest
import soundfile
from safetensors.numpy import load_file
from speech_files import MODEL, NO_MODEL, TOKENIZER, running, wait_until

SAY = ("say", *MODEL, "--max-tokens", 6, "--seed", 1)
LONG_TEXT = "The lighthouse stands above the river. " * 4000


def samples_of_stream(wav):
    return np.frombuffer(wav[wav.index(b"data") + 8 :], "<i2")


def test_the_voices_are_listed_with_no_model(motet):
    voices = motet("say", "--list-voices", *NO_MODEL).stdout.split()
    assert len(set(voices)) == 38 and {"american_english_female", "german_male"} < set(voices)
    assert motet("say", "--list-voices", *NO_MODEL, "--json").json["voices"] == voices


def test_the_same_request_and_seed_give_the_same_bytes(motet):
    def made(*flags):
        motet(*SAY, "Hello.", "-o", "a.wav", *flags)
        return Path("a.wav").read_bytes()

    first = made()
    assert made() == first
    assert samples_of_stream(made("--seed", 2)).tobytes() != samples_of_stream(first).tobytes()


@pytest.mark.parametrize("extension", ["wav", "flac", "mp3", "ogg", "opus"])
def test_every_format_has_the_speech_and_its_seed(motet, extension):
    result = motet(*SAY, "Hello.", "--seed", 77, "-o", f"a.{extension}", "--trace", "trace", "--json").json
    n_samples = load_file("trace")["audio"].shape[1]
    assert (result["seconds"], result["seed"]) == (n_samples / 24000, 77)
    assert 0 < result["first_sound_seconds"] <= result["elapsed_seconds"]
    samples, rate = soundfile.read(result["audio"])
    assert (samples.shape, rate) == ((n_samples,), 24000)
    assert 0.01 < np.abs(samples).max() < 1
    assert b"seed: 77\nvoice: american_english_female" in Path(result["audio"]).read_bytes()


def test_a_stream_has_the_samples_of_a_file_with_a_new_name(motet):
    result = motet(*SAY, "Hello.", "-o", "-")
    assert "first sound" in result.stderr and os.listdir() == []
    name = motet(*SAY, "Hello.").stdout.partition(":")[0]
    assert os.listdir() == [name]
    np.testing.assert_array_equal(samples_of_stream(result.raw), soundfile.read(name, dtype="int16")[0])


def test_playing_gives_the_speakers_all_of_it_and_writes_no_file(motet, sound_card):
    motet(*SAY, "Hello.", "--play", "--trace", "trace")
    made = load_file("trace")["audio"][0]
    wait_until(lambda: np.count_nonzero(sound_card.played()) >= np.count_nonzero(made))
    played = sound_card.played()
    np.testing.assert_array_equal(played[played != 0], made[made != 0].clip(-1, 1))
    assert os.listdir() == ["trace"]


def test_text_is_the_same_however_it_is_given(motet):
    def prompt(*words, **run):
        motet(*SAY, "-o", "a.wav", "--trace", "trace", *words, **run)
        return TOKENIZER.decode(load_file("trace")["prompt.ids"].tolist())

    Path("a.txt").write_bytes("Un chœur.\r\n".encode("utf-16"))
    whole = prompt("Un chœur.")
    assert "Un chœur." in whole
    assert prompt("-", input="\033[1;31mUn\033[m\xa0cafe\u0301 \t\r\nnoir") == prompt("Un café\nnoir")
    assert prompt("Un", "chœur.") == prompt("-", input="Un chœur.\n") == prompt("--file", "a.txt") == whole


def test_speech_that_its_budget_cuts_says_so(motet):
    result = motet(*SAY, "Hello.", "--max-tokens", 1, "-o", "a.wav", "--quiet")
    assert "cut" in result.stdout and "budget" in result.stderr


def test_sound_streams_until_the_reader_leaves(motet):
    Path("long.txt").write_text(LONG_TEXT)
    with running(motet, *SAY, "--file", "long.txt", "-o", "-") as process:
        assert samples_of_stream(process.stdout.read(4000)).any()
        process.stdout.close()
        assert process.wait() == 0


def test_an_interrupt_keeps_the_sound_so_far_and_replaces_nothing(motet, sound_card):
    Path("long.txt").write_text(LONG_TEXT)
    Path("a.flac").write_text("older")
    with running(motet, *SAY, "--file", "long.txt", "-o", "a.flac", "--play") as process:
        wait_until(lambda: sound_card.played().any())
        process.send_signal(signal.SIGINT)
        assert b"a.partial.flac" in process.stderr.read()
        assert process.wait() == 130
    assert soundfile.read("a.partial.flac")[0].any()
    assert Path("a.flac").read_text() == "older"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "needs text"),
        ((" \n\u3000",), "nothing to say"),
        (("-",), "nothing to say"),
        ((b"caf\xe9",), "UTF-8"),
        (("a.txt",), "put --file before it"),
        (("Hi", "--file", "a.txt"), "not both"),
        (("--file", "missing.txt"), "cannot read missing.txt"),
        (("Hi", "--voice", "bob"), "german_male"),
        (("Hi", "-o", "a.aiff"), ".flac"),
        (("Hi", "-o", "missing/a.wav"), "make its folder"),
        (("Hi", "-o", "-", "--json"), "standard output"),
    ],
)
def test_bad_usage_is_explained_before_the_model_is_sought(motet, words, message):
    Path("a.txt").write_text("Hello.")
    assert message in motet("say", *NO_MODEL, *words, status=2).stderr
    assert os.listdir() == ["a.txt"]


def test_with_no_speakers_a_file_or_a_pipe_is_suggested(motet, no_sound_card):
    assert "-o" in motet("say", "Hi", "--play", *NO_MODEL, status=1).stderr
