"""Measures how far each weight type and level of kernels moves a model's outputs, and prints Markdown tables.

A run at f32 on stock ggml makes the choices; the others replay them, so every position is compared on the same context.
The codec's decoder is given the recorded latents, so its samples show its own drift and not the solver's.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from harness import MOTET, ROOT, SMOLLM2, print_table, run
from numpy.typing import NDArray
from safetensors.numpy import load_file
from word_error import join, read_clips

TYPES = ("f16", "bf16", "q8_0", "q6_k", "q5_k", "q4_k", "q4_0")
CODEC_TYPES = ("f32", "f16", "bf16", "q8_0")
KERNELS = {"ours": "", "avx2": "avx2", "stock": "stock"}
PROMPTS = (
    "Explain what a motet is, and how it differs from a madrigal.",
    "Write a Python function that merges two sorted lists, and explain it.",
    "Tell a story about a lighthouse keeper who cannot sleep.",
    "A train goes 150 km in 2 hours. How long does it take for 400 km? Show each step.",
)
WHISPER = "openai/whisper-tiny"
SONG = ("sing", "-m", "mini", "--lyrics", ROOT / "examples/song.txt", "--tags", "major,slow,organ", "--seed", 1)
Values = NDArray[np.float64]
Float = TypeVar("Float", np.float32, np.float64)


class Subject(NamedTuple):
    title: str
    commands: Sequence[Sequence[object]]
    tensors: dict[str, str]  # By the head of its column. The first is judged as logits, unless it is a codec's.
    is_codec: bool = False


def text(options: argparse.Namespace, folder: Path) -> Subject:
    ask = ("ask", "-m", options.model, "--max-tokens", options.max_tokens)
    return Subject(options.model, [(*ask, prompt) for prompt in PROMPTS], {"Relative error": "text.logits"})


def whisper(options: argparse.Namespace, folder: Path) -> Subject:
    recording = join(read_clips(), folder / "clips.wav").path
    command = ("transcribe", recording, "-m", WHISPER, "--language", "en", "--timestamps=never")
    return Subject(WHISPER, [command], {"Relative error": "text.logits", "Encoder's error": "audio.rows"})


def song(options: argparse.Namespace, folder: Path) -> Subject:
    command = (*SONG, "--max-seconds", 10, "--codes-only", "-o", folder / "song.npy")
    return Subject("The miniature's language model", [command], {"Relative error": "lm.logits"})


def codec(options: argparse.Namespace, folder: Path) -> Subject:
    command = (*SONG, "--max-seconds", 7, "--codec-window", 7.44, "-o", folder / "song.wav")
    tensors = {"Latents' error": "codec.latents", "Samples' error": "audio"}
    return Subject("The miniature's codec", [command], tensors, is_codec=True)


SUBJECTS: dict[str, Callable[[argparse.Namespace, Path], Subject]] = {
    subject.__name__: subject for subject in (text, whisper, song, codec)
}


def log_softmax(logits: NDArray[Float]) -> NDArray[Float]:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def judge_logits(exact: Values, got: Values) -> list[str]:
    log_p, log_q = log_softmax(exact), log_softmax(got)
    agreement = np.mean(got.argmax(axis=1) == exact.argmax(axis=1))
    return [f"{agreement:.1%}", f"{(np.exp(log_p) * (log_p - log_q)).sum(axis=1).mean():.2g}"]


def trace(subject: Subject, motet: list[str], weights: str, kernels: str, folder: Path, replays: bool) -> list[Values]:
    """Each of the subject's tensors, as the rows of all its commands end to end."""
    types = ["--weights", "f32", "--codec-weights", weights] if subject.is_codec else ["--weights", weights]
    environment = {"MOTET_KERNELS": kernels, "MOTET_CACHE": str(folder / "cache")}
    traces = []
    for i, command in enumerate(subject.commands):
        record = folder / f"record-{i}.safetensors"
        path, replay = (folder / "replayed.safetensors", ["--replay", record]) if replays else (record, [])
        run(motet[0], *command, *motet[1:], *types, "--trace", path, *replay, **environment)
        traces.append(load_file(path))
    return [
        np.concatenate([t[name].reshape(-1, t[name].shape[-1]) for t in traces], dtype=np.float64)
        for name in subject.tensors.values()
    ]


def report(subject: Subject, motet: list[str], options: argparse.Namespace, folder: Path) -> None:
    exact = trace(subject, motet, "f32", KERNELS["stock"], folder, replays=False)

    def rows() -> Iterator[list[str]]:
        for weights in options.weights:
            for kernels in options.kernels:
                if (subject.is_codec and weights not in CODEC_TYPES) or (weights, kernels) == ("f32", "stock"):
                    continue
                got = trace(subject, motet, weights, KERNELS[kernels], folder, replays=True)
                errors = [np.linalg.norm(g - e) / np.linalg.norm(e) for e, g in zip(exact, got, strict=True)]
                choices = [] if subject.is_codec else judge_logits(exact[0], got[0])
                yield [f"`{weights}`", kernels, *(f"{100 * error:.3g}%" for error in errors), *choices]

    print(f"{subject.title}, {len(exact[0])} {'latents' if subject.is_codec else 'tokens'}\n")
    choice_heads = [] if subject.is_codec else ["Same top token", "Mean KL"]
    print_table(["Weights", "Kernels", *subject.tensors, *choice_heads], rows())
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags, such as --threads, go to Motet.")
    parser.add_argument("--motet", default=str(MOTET))
    parser.add_argument("--subjects", nargs="+", choices=SUBJECTS, default=["text"])
    parser.add_argument("--weights", nargs="+", choices=("f32", *TYPES), default=TYPES)
    parser.add_argument("--kernels", nargs="+", choices=KERNELS, default=list(KERNELS))
    parser.add_argument("-m", "--model", default=SMOLLM2, help="for text")
    parser.add_argument("--max-tokens", default="128", help="for each of the text's four answers")
    options, flags = parser.parse_known_args()
    for name in options.subjects:
        with tempfile.TemporaryDirectory() as folder:
            report(SUBJECTS[name](options, Path(folder)), [options.motet, *flags], options, Path(folder))


if __name__ == "__main__":
    main()
