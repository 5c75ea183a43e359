"""Times Motet and a peer alternately, on random weights of the same shapes, and prints a Markdown table.

The peer for text is llama.cpp at the same types. The first run builds it for this CPU in build/peers, and writes 6 GB
of models there. The peer for the flow transformer and the vision towers is PyTorch in float32.
"""

import argparse
import json
import os
import platform
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import llama_peer
from harness import MOTET, N_CORES, ROOT, count, print_table, replacing, run
from llama_peer import LLAMA_3B, QWEN3_1_7B
from rounds import Round, summarise

# By benchmark, the model's shape and the rows of a pass.
LLAMA_STAGES = {"text.step": (QWEN3_1_7B, 1), "text.prefill": (QWEN3_1_7B, 256), "text.step-3b": (LLAMA_3B, 1)}
TORCH_STAGES = ["song.solver", "segment.vision", "segment.encoder"]
USUAL_CASES = [*LLAMA_STAGES, "text.step:q4_0"]
CASES = [
    *(stage + weights for weights in ("", ":q4_0") for stage in LLAMA_STAGES),
    *(stage + weights for weights in ("", ":f32") for stage in TORCH_STAGES),
]


class Case(NamedTuple):
    peer: str
    turns: list[Callable[[], Round]]  # Each runs a program, and gives its part of the round.


def time_motet(motet: str, stage: str, weights: str, n_threads: int) -> Round:
    flags = ["--weights", weights, "--threads", n_threads, "--device", "cpu"]
    report = json.loads(run(motet, "bench", "--json", stage, *flags))
    return {"motet": report["results"][stage], "limits": report["limits"]}


def prepare(name: str, options: argparse.Namespace) -> Case:
    stage, _, weights = name.partition(":")
    weights, n_threads = weights or "q8_0", options.threads
    motet = partial(time_motet, options.motet, stage, weights, n_threads)
    if stage in TORCH_STAGES:
        version = run(options.python, "-c", "import torch; print(torch.__version__)").decode().strip()
        command = [options.python, ROOT / "bench/torch_layers.py", stage, n_threads]
        return Case(f"PyTorch {version.partition('+')[0]}", [motet, lambda: {"peer_seconds": float(run(*command))}])
    shape, n_rows = LLAMA_STAGES[stage]
    llama_peer.build(n_threads)
    seconds = partial(llama_peer.seconds, llama_peer.random_model(shape, weights), n_threads, n_rows)
    turns: list[Callable[[], Round]] = [motet, lambda: {"peer_seconds": seconds()}]
    if shape == LLAMA_3B:
        turns.append(lambda: {"pair_seconds": seconds(n_sequences=2)})
    return Case("llama.cpp", turns)


def name_cpu() -> str:
    """With its family and model, since a virtual machine's name says little."""
    path = Path("/proc/cpuinfo")
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", path.read_text(), re.MULTILINE)) if path.exists() else {}
    if "cpu family" not in fields:
        return platform.processor() or platform.machine()
    return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"


def row_of(name: str, case: dict[str, Any]) -> list[str]:
    s, last = summarise(case["rounds"]), case["rounds"][-1]["motet"]
    motet = [f"{s.rate:.3g} {last['rate_unit']}", f"{s.share:.0%} of {last['bound']}"]
    peer = [case["peer"], f"{s.peer_rate:.3g}", f"{s.peer_share:.0%}"]
    return [f"`{name}`", *motet, *peer, f"{s.ratio:.2f} ({s.least_ratio:.2f} to {s.most_ratio:.2f})"]


def print_report(report: dict[str, Any]) -> None:
    cases = report["cases"]
    rounds = next(iter(cases.values()))["rounds"]
    cap = f"; MOTET_KERNELS={report['kernels']}" if report["kernels"] else ""
    print(f"{report['cpu']}, {rounds[0]['limits']['instructions']}; threads: {report['threads']}", end="")
    print(f"; rounds: {len(rounds)}{cap}\n")
    heads = ["Case", "Motet's rate", "Share", "Peer", "Its rate", "Its share", "Ratio (range)"]
    print_table(heads, (row_of(name, case) for name, case in cases.items()))
    for name, case in cases.items():
        if "pair_seconds" in case["rounds"][0]:
            s = summarise(case["rounds"], "pair_seconds")
            print(f"\nWith two sequences in `{name}`, llama.cpp makes {s.peer_rate:.3g} steps/s: {s.peer_share:.0%}.")
    if any(case["peer"] != "llama.cpp" for case in cases.values()):
        print("\nPyTorch's time is that of one layer of each kind, in float32, multiplied by their counts.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}; with no type, q8_0")
    parser.add_argument("--motet", default=str(MOTET))
    parser.add_argument("--python", help="a Python that has torch; it adds PyTorch's cases to the usual ones")
    parser.add_argument("--rounds", type=count, default=4)
    parser.add_argument("--threads", type=count, default=N_CORES)
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "build/compare.json", help="gets every round")
    options = parser.parse_args()
    names = options.cases or USUAL_CASES + (TORCH_STAGES if options.python else [])
    for name in names:
        if name not in CASES:
            parser.error(f"there is no case {name}; there are: {' '.join(CASES)}")
        if name.partition(":")[0] in TORCH_STAGES and not options.python:
            parser.error(f"{name} needs --python, with a Python that has torch")

    cases = {name: prepare(name, options) for name in names}
    os.sync()  # Or the new models would be written out during the timings.
    saved: dict[str, Any] = {name: {"peer": case.peer, "rounds": []} for name, case in cases.items()}
    report = {"cpu": name_cpu(), "threads": options.threads, "kernels": os.getenv("MOTET_KERNELS"), "cases": saved}
    for i in range(options.rounds):
        for name, case in cases.items():
            print(f"Round {i + 1} of {options.rounds}: {name}", file=sys.stderr)
            turns = reversed(case.turns) if i % 2 else case.turns
            saved[name]["rounds"].append({key: value for turn in turns for key, value in turn().items()})
        with replacing(options.output) as path:
            path.write_text(json.dumps(report, indent=1) + "\n")
    print_report(report)


if __name__ == "__main__":
    main()
