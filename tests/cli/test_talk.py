"""motet talk, and motet ask about a recording, on a tiny model with random weights."""

import json
import os
import pty
import signal
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import soundfile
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

TALK = ("talk", *MODEL, "--seed", 1, "--max-tokens", 12)
TWO_TURNS = CASES / "talk-two-turns"
CTRL_D = b"\x04"


@contextmanager
def at_a_terminal(motet, *flags, **popen):
    """Gives the process and its keyboard."""
    ours, theirs = pty.openpty()
    with running(motet, *flags, stdin=theirs, **popen) as process, open(ours, "wb", buffering=0) as keyboard:
        os.close(theirs)
        yield process, keyboard


def result_of(process):
    out, errors = process.communicate(timeout=60)
    assert process.returncode == 0, errors
    return json.loads(out)


def test_replies_are_the_references_and_their_sound_lies_end_to_end(motet):
    flags = ("talk", *MODEL, "--audio", TWO_TURNS / "first.wav", "--text", "And where do bicycles go?")
    flags += ("--replay", TWO_TURNS / "replay.safetensors", "--seed", 1)
    tokens = load_file(TWO_TURNS / "replay.safetensors")["tokens"].tolist()
    cut = tokens.index(TOKENIZER.token_to_id("<|im_end|>"))
    expected = [TOKENIZER.decode(tokens[:cut]), TOKENIZER.decode(tokens[cut:])]

    result = motet(*flags, "-o", "a.wav", "--json").json
    first, second = result["replies"]
    assert [first["text"], second["text"]] == expected
    assert 0 == first["start"] < first["end"] == second["start"] < second["end"] == soundfile.info("a.wav").duration
    assert motet(*flags, "-o", "b.wav").stdout == "".join(f"{text}\n" for text in expected)
    assert Path("a.wav").read_bytes() == Path("b.wav").read_bytes()
    streamed = motet(*flags, "-o", "-")
    assert streamed.raw.endswith(soundfile.read("a.wav", dtype="int16")[0].tobytes())
    assert expected[0] in streamed.stderr


def test_turns_are_taken_in_the_order_given(motet):
    record("a.wav", sound(0.5))
    motet(*TALK, "--text", "alpha", "--audio", "a.wav", "--text", "omega", "--trace", "trace")
    prompt = TOKENIZER.decode(load_file("trace")["prompt.ids"].tolist(), skip_special_tokens=False)
    assert prompt.index("alpha") < prompt.index("<|audio|>") < prompt.index("omega")
    assert len(list(Path().glob("speech-*.wav"))) == 1


def test_piped_lines_are_turns(motet, no_sound_card):
    given = motet(*TALK, "--text", "Un chœur?", "--text", "Oui.", "-o", "given.wav")
    piped = motet(*TALK, "-o", "piped.wav", input="\ufeffUn chœur?\r\n\r\n  \nOui.")
    assert piped.raw == given.raw
    assert Path("piped.wav").read_bytes() == Path("given.wav").read_bytes()
    assert "UTF-8" in motet(*TALK, input=b"caf\xe9\n", status=2).stderr


def test_a_cut_reply_a_silent_turn_and_a_full_context_each_say_so(motet):
    turns = ("--audio", record("a.wav", silence(1)), *["--text", "And then?"] * 4)
    result = motet(*TALK, *turns, "--context", 128, "-o", "a.flac", "--json", "--quiet")
    assert [reply["ended"] for reply in result.json["replies"]][:2] == ["empty", "limit"]
    assert all(words in result.stderr for words in ("Turn 1 was silent", "Reply 2 was cut", "oldest"))


@pytest.mark.parametrize("extension", ["wav", "flac", "mp3", "ogg", "opus"])
def test_a_conversation_with_no_sound_still_gives_a_file_that_plays(motet, extension):
    motet(*TALK, "--text", "Hi", "--max-tokens", 1, "-o", f"a.{extension}")
    assert not soundfile.read(f"a.{extension}", dtype="int16")[0].any()


def test_a_pause_ends_a_spoken_turn_and_motet_does_not_hear_itself(motet, sound_card):
    sound_card.speed, sound_card.echo = 5, 1
    with at_a_terminal(motet, *TALK, "--json", "--trace", "trace") as (process, keyboard):
        for samples in sound(1), sound(1, 1), silence(2):  # An echo would be answered during the silence.
            read_until(process.stderr, b"(listening)")
            sound_card.say(np.concatenate([silence(0.5), samples]) / 32768)
        wait_until(lambda: not sound_card.is_saying())
        keyboard.write(CTRL_D)
        assert len(result_of(process)["replies"]) == 2
    trace = load_file("trace")
    assert 200 <= len(trace["mel"]) < 500
    assert np.count_nonzero(sound_card.played()) == np.count_nonzero(trace["audio"]) > 0


@pytest.mark.usefixtures("without_tsan")
def test_motet_does_not_listen_while_a_player_would_be_playing_its_stream(motet, sound_card):
    sound_card.speed = 10
    flags = (*TALK, "-o", "-", "--max-tokens", 400, *saying(" la" * 4000))
    with open("stream", "wb") as stream, at_a_terminal(motet, *flags, stdout=stream) as (process, keyboard):
        read_until(process.stderr, b"(listening)")
        keyboard.write(b"Hello\n")
        read_until(process.stderr, b"was cut")
        sound_card.say(np.concatenate([silence(3), sound(1), silence(3)]) / 32768)
        wait_until(lambda: not sound_card.is_saying())
        keyboard.write(CTRL_D)
        assert b"Made 1 reply" in process.stderr.read()


@pytest.mark.usefixtures("without_tsan")
def test_enter_silences_a_reply(motet, sound_card):
    flags = (*TALK, "--typed", "--json", "--max-tokens", 400, *saying(" la" * 4000))
    with at_a_terminal(motet, *flags) as (process, keyboard):
        read_until(process.stderr, b"(your turn)")
        keyboard.write(b"Hello\n")
        read_until(process.stderr, b"was cut")
        keyboard.write(b"\n")
        read_until(process.stderr, b"(your turn)")
        keyboard.write(CTRL_D)
        assert np.count_nonzero(sound_card.played()) < result_of(process)["seconds"] * 24000 / 2


def test_a_typed_line_interrupts_a_reply_and_ctrl_c_saves_the_conversation(motet, no_sound_card):
    flags = (*TALK, "--max-tokens", 9000, *saying(" la" * 4000), "-o", "a.wav", "--json")
    with at_a_terminal(motet, *flags) as (process, keyboard):
        assert b"no microphone" in read_until(process.stderr, b"(your turn)")
        keyboard.write(b"Hello\nStop\n\n")
        read_until(process.stderr, b"(your turn)")
        process.send_signal(signal.SIGINT)
        assert [reply["ended"] for reply in result_of(process)["replies"]] == ["interrupted"] * 2
    assert soundfile.info("a.wav").samplerate == 24000


def test_reasoning_is_kept_apart_from_the_answer(motet):
    flags = ("ask", *MODEL, "--audio", record("a.wav", sound(1)), "--think", *saying("Gulls.</think>A harbour."))
    result = motet(*flags)
    assert result.stdout == "A harbour.\n" and "Gulls.\n" in result.stderr
    result = motet(*flags, "Where?", "--json").json
    assert (result["thought"], result["text"]) == ("Gulls.", "A harbour.")


def test_a_question_may_be_about_raw_samples_from_a_pipe(motet):
    flags = ("ask", *MODEL, "What?", "--max-tokens", 1)
    motet(*flags, "--audio", record("a.wav", sound(61)), "--trace", "file")
    motet(*flags, "--audio", "-", "--rate", HZ, "--trace", "pipe", input=sound(61).tobytes())
    assert len(load_file("file")["mel"]) > 6000
    np.testing.assert_array_equal(load_file("pipe")["mel"], load_file("file")["mel"])


@pytest.mark.parametrize(
    "words", ["ask --audio a.wav", "ask Why? --think", "talk --text Hi", "say Hi", "transcribe a.wav"]
)
def test_the_default_is_the_speech_model(motet, words):
    record("a.wav", sound(0.2))
    result = motet(*words.split(), env={"HF_HUB_OFFLINE": 1, "HF_HUB_CACHE": "hub"}, status=None)
    assert result.status and "LiquidAI/LFM3-Audio-2B-GGUF" in result.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("talk", "--text", "Hi", "--audio", "missing.wav"), "cannot read missing.wav"),
        (("talk", "--text", "Hi", "--text", " "), "turn 2 is empty"),
        (("talk", "--text", b"caf\xe9"), "UTF-8"),
        (("talk", "--text", "Hi", "-o", "a.txt"), ".flac"),
        (("talk", "--text", "Hi", "--typed"), "cannot go with"),
        (("talk", "--rate", HZ), "give both"),
        (("ask", "--audio", "missing.wav"), "cannot read missing.wav"),
        (("ask", "--audio", "empty.wav"), "no audio"),
        (("ask", "-", "--audio", "-"), "only one input"),
        (("ask", "Why?", "--rate", HZ), "give both"),
    ],
)
def test_bad_usage_is_explained_before_the_model_is_sought(motet, words, message):
    record("empty.wav", silence(0))
    assert message in motet(*words, *NO_MODEL, status=2).stderr
    assert os.listdir() == ["empty.wav"]
