"""Measures how far each weight type moves a text model's logits from those at f32, and prints a Markdown table.

The f32 run writes the answers; the others replay them, so every position is compared on the same context.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

TYPES = ("f16", "bf16", "q8_0", "q6_k", "q5_k", "q4_k", "q4_0")
KERNELS = {"ours": "", "stock": "stock"}
PROMPTS = (
    "Explain what a motet is, and how it differs from a madrigal.",
    "Write a Python function that merges two sorted lists, and explain it.",
    "Tell a story about a lighthouse keeper who cannot sleep.",
    "A train goes 150 km in 2 hours. How long does it take for 400 km? Show each step.",
)
Logits = NDArray[np.float64]


class Drift(NamedTuple):
    relative_error: float
    top_1_agreement: float
    mean_kl: float


def log_softmax(logits: Logits) -> Logits:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def compare(exact: Logits, got: Logits) -> Drift:
    log_p, log_q = log_softmax(exact), log_softmax(got)
    return Drift(
        float(np.linalg.norm(got - exact) / np.linalg.norm(exact)),
        float(np.mean(got.argmax(axis=1) == exact.argmax(axis=1))),
        float((np.exp(log_p) * (log_p - log_q)).sum(axis=1).mean()),
    )


def answer_all(ask: list[str], weights: str, kernels: str, folder: Path) -> Logits:
    """The logits of every answer, end to end."""
    logits = []
    for i, prompt in enumerate(PROMPTS):
        trace, record = folder / f"{weights}-{i}.safetensors", folder / f"f32-{i}.safetensors"
        replay = [] if trace == record else ["--replay", str(record)]
        done = subprocess.run(
            [*ask, prompt, "--weights", weights, "--trace", str(trace), *replay],
            env=os.environ | {"MOTET_KERNELS": kernels, "MOTET_CACHE": str(folder / "cache")},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise SystemExit(done.stderr)
        logits.append(load_file(trace)["text.logits"])
    return np.concatenate(logits, dtype=np.float64)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags, such as --threads, go to motet ask.")
    parser.add_argument("--motet", default=str(Path(__file__).resolve().parents[1] / "build/motet"))
    parser.add_argument("-m", "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--max-tokens", default="128", help="for each of the four answers")
    options, flags = parser.parse_known_args()
    ask = [options.motet, "ask", "-m", options.model, "--max-tokens", options.max_tokens, *flags]
    with tempfile.TemporaryDirectory() as folder:
        exact = answer_all(ask, "f32", KERNELS["ours"], Path(folder))
        print(f"{options.model}, {len(exact)} tokens\n")
        print("| Weights | Kernels | Relative error | Same top token | Mean KL |\n|---|---|---|---|---|")
        for weights in TYPES:
            for name, kernels in KERNELS.items():
                error, agreement, kl = compare(exact, answer_all(ask, weights, kernels, Path(folder)))
                print(f"| `{weights}` | {name} | {error:.2%} | {agreement:.1%} | {kl:.2g} |", flush=True)


if __name__ == "__main__":
    main()
