"""The kinds of input that scaling.py tries, on the tiny models. Each function writes one of a given size into the
current folder, and says how to run it. Size 0 is the least that runs: what it costs is start-up."""

import json
import math
import shutil
import wave
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import ROOT
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import save_file

PARITY = ROOT / "tests/parity"
SONGS, SPEECH, MASKS = (PARITY / family / "model" for family in ("heartmula", "lfm3-audio", "instructsam"))
TEXT = PARITY / "text/models/qwen3"
SENTENCE = "The ferry leaves at a quarter to eight, and the tide turns at 9. "
CODEC = ("--codec-window", 7.44, "--codec-steps", 1, "--codec-guidance", 1)
# The power of the size that a job's needs grow by.
CONSTANT, LINEAR, QUADRATIC = 0, 1, 2


class Job(NamedTuple):
    arguments: Sequence[object]
    input: str = ""
    requests: Sequence[tuple[str, object]] = ()  # For a server: routes and JSON, sent in turn.


class Case(NamedTuple):
    name: str
    size: str  # With {} for the number.
    usual: int
    time: int
    memory: int
    make: Callable[[int], Job]


def filled(unit: str, n_bytes: int) -> str:
    return "a " + unit * (n_bytes // len(unit.encode()))


def written(name: str, text: str) -> str:
    Path(name).write_text(text, "utf-8")
    return name


def recording(seconds: float, name: str = "a.wav") -> str:
    with wave.open(name, "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(np.random.default_rng(0).normal(0, 3000, int(16000 * max(seconds, 0.2))).astype("<i2").data)
    return name


def photo(n_pixels: int, name: str = "a.jpg") -> str:
    height = max(math.isqrt(n_pixels * 3 // 4), 36)
    blocks = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
    Image.fromarray(blocks).resize((height * 4 // 3, height)).save(name)
    return name


def tokenize(unit: str) -> Callable[[int], Job]:
    return lambda kb: Job(("tokenize", "-m", TEXT), filled(unit, 1000 * kb))


def expect_accents(kb: int) -> Job:
    lyrics = written("lyrics.txt", filled("\u0301\u0323", 1000 * kb))
    return Job(("transcribe", recording(0), "-m", SPEECH, "--max-tokens", 1, "--expect", lyrics))


def compose(seconds: float, *flags: object) -> Job:
    length = ("--min-seconds", seconds, "--max-seconds", seconds)
    return Job(("sing", "-m", SONGS, "--tags", "piano", *length, "--codes-only", "-o", "song.npy", *flags))


def lyrics(n_bytes: int) -> Job:
    return compose(0, "--lyrics", written("lyrics.txt", filled(SENTENCE, n_bytes)))


def takes(count: int) -> Job:
    return compose(10 if count else 0, "--takes", count or 1)


def render(seconds: int) -> Job:
    np.save("codes.npy", np.random.default_rng(0).integers(0, 64, (8, seconds * 25 // 2 + 1), np.int32))
    return Job(("render", "codes.npy", "-m", SONGS, *CODEC, "-o", "song.wav"))


def say(n_bytes: int) -> Job:
    return Job(("say", "-", "-m", SPEECH, "--max-tokens", 8, "-o", "speech.wav"), filled(SENTENCE, n_bytes))


def transcribe(seconds: int) -> Job:
    return Job(("transcribe", recording(seconds), "-m", SPEECH, "--max-tokens", 16, "--format", "json"))


def recordings(count: int) -> Job:
    names = [recording(5 if count else 0, f"{i}.wav") for i in range(count or 1)]
    return Job(("transcribe", *names, "-m", SPEECH, "--max-tokens", 4, "-o", "out/"))


def ask_audio(seconds: int) -> Job:
    return Job(("ask", "--audio", recording(seconds), "-m", SPEECH, "--max-tokens", 1))


def talk(n_turns: int) -> Job:
    return Job(("talk", "-m", SPEECH, "--max-tokens", 12, "-o", "replies.wav"), "And then?\n" * (n_turns or 1))


def segment(source: str, n_phrases: int = 1) -> Job:
    phrases = [f"--phrase={i}" for i in range(n_phrases or 1)]
    return Job(("segment", source, *phrases, "-m", MASKS, "--threshold", 0, "--max-image-tokens", 64, "-o", "out"))


def folder(n_images: int) -> Job:
    Path("images").mkdir()
    for i in range(n_images or 1):
        photo(0, f"images/{i}.jpg")
    return segment("images")


def batch(n_lines: int) -> Job:
    line = json.dumps({"task": "ask", "prompt": SENTENCE, "raw": True, "max_tokens": 2})
    return Job(("batch", "-", "-m", TEXT), f"{line}\n" * (n_lines or 1))


def tensors(count: int) -> Job:
    """The text model's first layer, again and again. It is converted, opened and run."""
    model = Path(shutil.copytree(TEXT, "model"))
    with safe_open(model / "model.safetensors", "numpy") as file:
        shapes = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
    layer = {name: shape for name, shape in shapes.items() if ".layers.0." in name}
    n_layers = count // len(layer) or 1
    shapes = {name: shape for name, shape in shapes.items() if ".layers." not in name}
    shapes |= {name.replace(".0.", f".{i}."): layer[name] for i in range(n_layers) for name in layer}
    save_file({name: np.full(shape, 0.01, np.float16) for name, shape in shapes.items()}, model / "model.safetensors")
    config = json.loads((model / "config.json").read_text()) | {"num_hidden_layers": n_layers, "layer_types": None}
    written("model/config.json", json.dumps(config))
    return Job(("ask", "a", "--raw", "--max-tokens", 1, "-m", model))


def chat(n_requests: int, n_messages: int) -> Job:
    messages = [{"role": "assistant" if i % 2 else "user", "content": "And then?"} for i in range(n_messages | 1)]
    requests = [("/v1/chat/completions", {"messages": messages, "max_tokens": 2})] * (n_requests or 1)
    return Job(("serve", "--port", 0, "--state", "state", "-m", SPEECH), requests=requests)


CASES = (
    Case("tokenize.prose", "{} kB", 500, LINEAR, LINEAR, tokenize(SENTENCE)),
    Case("tokenize.word", "{} kB with no break", 500, LINEAR, LINEAR, tokenize("the")),
    Case("tokenize.spaces", "{} kB of them", 500, LINEAR, LINEAR, tokenize(" ")),
    Case("tokenize.accents", "{} kB in a row", 500, LINEAR, LINEAR, tokenize("\u0301\u0323")),
    Case("expect.accents", "{} kB in a row", 100, LINEAR, LINEAR, expect_accents),
    Case("sing.lyrics", "{} bytes", 1000, QUADRATIC, LINEAR, lyrics),
    Case("sing.length", "{} s of codes", 24, QUADRATIC, LINEAR, compose),
    Case("sing.takes", "{} of 10 s", 1, LINEAR, LINEAR, takes),
    Case("render", "{} s", 20, LINEAR, CONSTANT, render),
    Case("say", "{} bytes", 2000, LINEAR, CONSTANT, say),
    Case("transcribe.length", "{} s", 120, LINEAR, CONSTANT, transcribe),
    Case("transcribe.files", "{} of 5 s", 20, LINEAR, CONSTANT, recordings),
    Case("ask.audio", "{} s", 60, QUADRATIC, LINEAR, ask_audio),
    Case("talk", "{} turns", 10, QUADRATIC, LINEAR, talk),
    Case("segment.pixels", "{} million", 1, LINEAR, LINEAR, lambda millions: segment(photo(10**6 * millions))),
    Case("segment.phrases", "{}", 10, QUADRATIC, LINEAR, lambda count: segment(photo(0), count)),
    Case("segment.folder", "{} images", 10, LINEAR, CONSTANT, folder),
    Case("batch", "{} lines", 200, LINEAR, LINEAR, batch),
    Case("model", "{} tensors", 560, LINEAR, LINEAR, tensors),
    Case("serve.requests", "{}", 50, LINEAR, CONSTANT, lambda count: chat(count, 1)),
    Case("serve.messages", "{} in a chat", 50, QUADRATIC, LINEAR, lambda count: chat(1, count)),
)
