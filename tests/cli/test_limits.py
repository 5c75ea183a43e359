"""The command's limits, just past each edge and under a cap on memory and CPU time.

conftest.py caps every refusal, so a limit that another file tries is not tried again here."""

import math
import os
import re
import struct
from pathlib import Path

import numpy as np
import pytest
from hub_files import NAME
from interface import read_help
from model_files import ASK, LLAMA, copy, edit_json, read_tensors, write_safetensors
from picture_files import bmp, saved, scene
from segment_files import draw, segment
from song_files import song
from speech_files import MODEL, NO_MODEL, record, sound

MIB, GIB = 1 << 20, 1 << 30
CAP = 256 * MIB
TALK = ("talk", *MODEL, "--context", 64)


@pytest.fixture
def refused(motet):
    """Checks that a command ends with a message that has these words."""

    def check(command, *words, **how):
        message = motet(*command, **{"status": 2, "cap": CAP} | how).stderr.splitlines()[-1]
        assert all(str(word) in message for word in words), message

    return check


@pytest.fixture
def admitted(refused):
    """Checks that a command gets past its input, as far as its model."""
    return lambda command, **how: refused((*command, *NO_MODEL), "no-such-model", **how)


def sparse(name, n_bytes, start=b""):
    Path(name).write_bytes(start)
    os.truncate(name, n_bytes)
    return name


# ---- Flags ----


def ranges_in(text):
    """Of each flag whose help gives one: its name, whether it takes fractions, its least and its most."""
    units = {"": 1, "Mi": MIB, "G": 1e9, "T": 1e12}
    for entry in re.split(r"\n(?=  -)", text):
        name, kind = entry.split()[:2]
        if found := re.search(r"\[([\d.e-]+) to ([\d.]+)(\w*)[;\]]", " ".join(entry.split())):
            yield name, kind == "X", float(found[1]), float(found[2]) * units[found[3]]
        else:
            assert kind not in ("N", "X", "SIZE"), f"the help gives no range for {name}"


def test_each_flag_stops_at_the_range_that_its_help_gives(motet, refused):
    """tests/unit/test_limits.c tries both sides of both edges, for those that are the library's parameters."""
    commands = {flag: command for command, text in read_help(motet.binary).items() for flag in ranges_in(text)}
    assert len(commands) > 30
    for (name, is_real, least, most), command in commands.items():
        past = math.nextafter(most, math.inf) if is_real else int(most) + 1
        operands = ["jobs.jsonl"] if command == "batch" else []
        refused((command, *operands, name, past), name.removeprefix("--"), f"from {least:.16g} to {most:.16g}")


def test_the_servers_flags_take_their_edges(motet, admitted):
    flags = list(ranges_in(motet("serve", "--help").stdout))
    for edge in 0, 1:
        values = [f"{name}={edges[edge]:.16g}" for name, _, *edges in flags if name not in ("--port", "--threads")]
        admitted(("serve", "--port", 0, "--state", "state", *values), env={"MOTET_API_KEY": None})


def test_more_threads_than_there_is_room_for(motet, refused):
    if motet.is_sanitized:
        pytest.skip("a sanitized build has no cap")
    refused(("ask", "-", "-m", LLAMA, "--threads", 512), "512 threads", "lower --threads", input="Hi", status=1)


# ---- Text, and other files that are read whole ----


@pytest.mark.parametrize("command", ["sing --lyrics", "render", "say --file"])
def test_a_file_is_at_most_16_mb(refused, command):
    refused((*command.split(), sparse("big.npy", 16 * MIB + 1), *NO_MODEL), "big.npy", "limit of 16 MB", "right file")


@pytest.mark.parametrize(("command", "limit"), [(("ask", "-", *NO_MODEL), 16), (TALK, 1)])
def test_input_with_no_end_is_given_up(motet, no_sound_card, command, limit):
    with open("/dev/zero") as endless, motet.start(*command, stdin=endless, cap=CAP) as process:
        assert f"over the limit of {limit} MB" in process.communicate()[1].decode()
        assert process.returncode == 2


def test_16_mb_is_read(refused, admitted):
    admitted(("tokenize",), input=bytes(16 * MIB))
    refused(("tokenize", *NO_MODEL), "standard input is over the limit of 16 MB", input=bytes(16 * MIB + 1))


@pytest.mark.parametrize(("name", "limit"), [("lyrics", MIB), ("tags", 1 << 16)])
def test_a_songs_words(refused, admitted, name, limit):
    Path("words.txt").write_text("a" * limit)
    admitted(("sing", f"--{name}", "words.txt"))
    Path("words.txt").write_text("a" * (limit + 1))
    refused(("sing", f"--{name}", "words.txt", *NO_MODEL), f"{name} is too long", limit)


def test_a_typed_turn(motet, refused, no_sound_card):
    """A blank one is read, and passed over."""
    motet(*TALK, input=" " * MIB + "\r\n", cap=CAP)
    refused(TALK, "limit of 1 MB", input=" " * (MIB + 1) + "\n")


@pytest.mark.parametrize("command", ["say --file", "transcribe a.wav --expect"])
def test_a_run_of_accents_is_not_sorted_in_quadratic_time(admitted, command):
    record("a.wav", sound(0.1))
    Path("words.txt").write_text("a " + "\u0301\u0323" * (MIB // 4 - 1))
    admitted((*command.split(), "words.txt"))


def test_a_file_of_jobs(refused):
    refused(("batch", sparse("jobs.jsonl", GIB + 1)), "limit of 1024 MB")


# ---- Contexts ----


def test_a_prompt_may_fill_a_text_models_context(motet, refused):
    """This tokenizer gives each digit and each space a token, and puts one before them."""
    flags = ("--raw", "-m", LLAMA, "--max-tokens", 1 << 24)
    assert motet("ask", "7 " * 255 + "7", *flags, "--json", cap=CAP).json["tokens"] == 1
    refused(("ask", "7 " * 256, *flags), "513 tokens", "holds 512", "shorten")


def test_a_song_must_fit_its_context(refused):
    refused(song("--max-seconds", 8192 * 0.08), "context of 8192 rows", "lower max-seconds")


def test_a_spoken_question_must_fit_its_context(refused):
    refused(("ask", "-", *MODEL), "context", input="7 " * 64_000)


def test_an_instruction_must_fit_its_context(refused):
    refused(segment(draw("a.png"), "7 " * 2048), "context", 4096)


# ---- Audio ----


def wav(n_frames, rate=16000, channels=1):
    """Of 8-bit samples, which take no room on the disk."""
    n_bytes = n_frames * channels
    layout = struct.pack("<IHHIIHH", 16, 1, channels, rate, rate * channels, channels, 8)
    start = b"RIFF" + struct.pack("<I", 36 + n_bytes) + b"WAVEfmt " + layout + b"data" + struct.pack("<I", n_bytes)
    return sparse("a.wav", len(start) + n_bytes, start)


def test_rates_and_channels(refused, admitted):
    for rate, channels in (1000, 1), (768_000, 1024):
        admitted(("ask", "--audio", wav(500, rate, channels)))
    for rate, channels in (999, 1), (768_001, 1), (16000, 1025):
        refused(("ask", "--audio", wav(500, rate, channels), *NO_MODEL), "1 to 1024 channels at 1000 to 768000 Hz")


def test_a_clip_is_at_most_an_hour(refused):
    clip = wav(3600 * 16000 + 1)
    refused(("ask", "--audio", clip, *NO_MODEL), "limit of 60 minutes", "motet transcribe", cap=2 * CAP)


# ---- Images ----


def test_an_images_file(refused):
    refused(segment(sparse("a.png", GIB, b"\x89PNG"), "a"), "PNG file is over the limit of 1024 MB", "scale it down")


@pytest.mark.parametrize("size", [(65537, 1), (1, 65537), (2731, 49147)])
def test_an_images_pixels(refused, size):
    Path("a.bmp").write_bytes(bmp(size, 24, b""))
    refused(segment("a.bmp", "a"), "limit of 134 megapixels or 65536 on a side", "scale it down")


def test_a_jpegs_scans(refused, admitted):
    jpeg = saved(scene(), "JPEG", progressive=True)
    at = jpeg.index(b"\xff\xda")
    scan = bytearray(jpeg[at : jpeg.index(b"\xff\xc4", at)])
    scan[1 + scan[3]] = 0  # It now leaves no bits for a later scan, and so may be repeated.
    Path("a.jpg").write_bytes(jpeg[:at] + scan * 100 + b"\xff\xd9")
    admitted(("segment", "a.jpg", "a"))
    Path("a.jpg").write_bytes(jpeg[:at] + scan * 101 + b"\xff\xd9")
    refused(segment("a.jpg", "a"), "limit of 100 scans", "save it again")


def test_instructions_and_phrases(refused, admitted):
    image = draw("a.png")
    for name, flags in ("instruction", ()), ("phrases", ("--phrase",)):
        admitted(("segment", image, *flags, "a" * 65536))
        refused(("segment", image, *flags, "a" * 65537, *NO_MODEL), f"{name} is too long", 65536)
    phrases = [f"--phrase={n}" for n in range(257)]
    refused(segment(image, *phrases), "over 256 phrases", "fewer")
    refused(segment(image, *phrases[1:]), "context")  # The tiny model's is the next limit.


# ---- Models ----


@pytest.mark.parametrize(
    ("key", "most"),
    [
        ("num_hidden_layers", 512),
        ("hidden_size", 1 << 17),
        ("vocab_size", 1 << 22),
        ("max_position_embeddings", 1 << 24),
    ],
)
def test_a_configs_sizes(refused, key, most):
    edit_json(copy(LLAMA) / "config.json", **{key: most + 1})
    refused((*ASK, "-m", "model"), "config.json", key, f"to {most}")


def test_the_longest_context_costs_nothing_until_it_is_used(motet):
    edit_json(copy(LLAMA) / "config.json", max_position_embeddings=1 << 24)
    assert motet(*ASK, "-m", "model", "--json", cap=CAP).json["tokens"] == 3


def test_a_heads_size(refused):
    edit_json(copy(LLAMA) / "config.json", head_dim=1026)
    refused((*ASK, "-m", "model"), 1024)


def test_a_rows_length(refused):
    shapes = {name: values.shape for name, values in read_tensors(copy(LLAMA)).items()}
    shapes = {name: [65537 if size == 96 else size for size in shape] for name, shape in shapes.items()}
    write_safetensors(Path("model/model.safetensors"), {}, zeros=shapes)
    edit_json(Path("model/config.json"), intermediate_size=65537)
    refused((*ASK, "-m", "model"), "limit of 65536 values")


def test_a_models_files(refused):
    copy(LLAMA)
    sparse("model/model.safetensors", GIB, np.uint64(100_000_001).tobytes())
    refused((*ASK, "-m", "model"), "model.safetensors", "limit of 100 MB")
    for name in "tokenizer.json", "config.json":
        copy(LLAMA / "model.safetensors", "model")
        sparse(f"model/{name}", 256 * MIB + 1)
        refused((*ASK, "-m", "model"), name, "limit of 256 MB")


@pytest.mark.parametrize(
    ("token", "words"),
    [({"id": 1 << 22, "content": "a!"}, "0 to 4194303"), ({"id": 512, "content": "a" * 65537}, "65536 bytes")],
    ids=["id", "length"],
)
def test_a_token(refused, token, words):
    edit_json(copy(LLAMA / "tokenizer.json", "tokenizer.json"), added_tokens=[token])
    refused(("tokenize", "-m", "tokenizer.json"), words)


def test_a_tokenizers_split_patterns(motet, refused):
    path = copy(LLAMA / "tokenizer.json", "tokenizer.json")
    steps = [{"type": "Digits"}] * 8 + [{"type": "ByteLevel"}]
    edit_json(path, pre_tokenizer={"type": "Sequence", "pretokenizers": steps[1:]})
    motet("tokenize", "-m", path, cap=CAP)
    edit_json(path, pre_tokenizer={"type": "Sequence", "pretokenizers": steps})
    refused(("tokenize", "-m", path), "over 8 split patterns")


def test_a_tokenizers_merges(refused):
    path = copy(LLAMA / "tokenizer.json", "tokenizer.json")
    edit_json(path, model={"type": "BPE", "vocab": {"a": 0}, "merges": ["LAST"]})
    path.write_text(path.read_text().replace('"LAST"', "null," * (1 << 24) + "null"))
    refused(("tokenize", "-m", path), "16777217 merges", "0 to 16777216", cap=GIB)


# ---- The hub ----


def test_a_repositorys_files(refused, hub, files):
    hub.publish(NAME, files | {f"model-{n}.safetensors": b"" for n in range(1001 - len(files))})
    refused(("pull", "-m", NAME), "over 1000 files")


def test_a_repositorys_paths(motet, refused, hub):
    longest = ".gguf".rjust(200 - len(f"{NAME}/"), "a")
    model = (LLAMA.parent / "llama-f16.gguf").read_bytes()
    hub.publish(NAME, {longest: model, "a" + longest: model})
    motet("pull", "-m", f"{NAME}/{longest}", cap=CAP)
    refused(("pull", "-m", f"{NAME}/a{longest}"), "200 bytes")


def test_the_hubs_answer(refused, hub, files, monkeypatch):
    monkeypatch.setattr("mock_hub.Handler.route", lambda handler, path: handler.answer(200, bytes(64 * MIB + 1)))
    refused(("pull", "-m", NAME), "limit of 64 MB", "HF_ENDPOINT", status=1)


def test_the_hubs_redirects(refused, hub, monkeypatch):
    again = {"Location": f"{hub.url}/again"}
    monkeypatch.setattr("mock_hub.Handler.route", lambda handler, path: handler.answer(302, headers=again))
    refused(("pull", "-m", NAME), "over 10 times", "HF_ENDPOINT", status=1)
