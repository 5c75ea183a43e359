"""What the measuring scripts share: running programs, writing files and printing tables."""

import os
import shlex
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MOTET = ROOT / "build/motet"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
N_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run(*command: object, **environment: str) -> bytes:
    """The standard output. A failure ends the script with the program's last words."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, env=os.environ | environment, capture_output=True)
    except OSError as error:
        raise SystemExit(f"cannot run {words[0]}: {error.strerror}") from None
    if done.returncode:
        last_lines = (done.stderr or done.stdout).decode(errors="replace").splitlines()[-20:]
        raise SystemExit("\n".join([f"{shlex.join(words)[:300]} failed:", *last_lines]))
    return done.stdout


def count(text: str) -> int:
    """A flag's value that must be 1 or more."""
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def print_table(heads: list[str], rows: Iterable[list[str]]) -> None:
    """In Markdown, each row as it comes."""
    print(f"| {' | '.join(heads)} |\n|{'---|' * len(heads)}")
    for cells in rows:
        print(f"| {' | '.join(cells)} |", flush=True)
