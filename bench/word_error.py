"""Measures a Whisper model's word error and real-time factor at each weight type, and prints a Markdown table.

The speech is the five LibriVox clips of Debian's pocketsphinx-testdata: as five files in one run, and as one recording
that joins them four times over with pauses of 0.7 s. The real-time factor is a whole run's wall time, loading included,
over the audio's length. Motet's conversion of the weights is done beforehand.
"""

import argparse
import json
import re
import shlex
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from numpy.typing import NDArray

LIBRIVOX = Path("/usr/share/pocketsphinx/test/data/librivox")
TYPES = ("f32", "f16", "bf16", "q8_0", "q6_k", "q5_k", "q4_k", "q4_0")
HZ, N_ROUNDS, PAUSE_SECONDS = 16000, 4, 0.7


class Speech(NamedTuple):
    path: Path
    words: list[str]

    @property
    def samples(self) -> NDArray[np.int16]:
        return soundfile.read(self.path, dtype="int16")[0]


class Edit(NamedTuple):
    """A wrong word. `said` is None for one that was added, and `heard` for one that was lost."""

    place: int  # Among the words heard.
    said: str | None
    heard: str | None


def words_of(text: str) -> list[str]:
    """In lower case and without punctuation."""
    return ["mister" if word == "mr" else word for word in re.findall(r"\w+(?:'\w+)*", text.lower())]


def edits(said: Sequence[str], heard: Sequence[str]) -> list[Edit]:
    """The fewest that turn what was said into what was heard."""
    steps, others = np.arange(len(heard) + 1), np.array(heard, str)
    costs = np.tile(steps, (len(said) + 1, 1))
    for i, word in enumerate(said):
        row = np.append(i + 1, np.minimum(costs[i, 1:] + 1, costs[i, :-1] + (others != word)))
        costs[i + 1] = np.minimum.accumulate(row - steps) + steps  # A run of added words costs one each.
    found, i, j = [], len(said), len(heard)
    while i or j:
        if i and j and costs[i, j] == costs[i - 1, j - 1] + (said[i - 1] != heard[j - 1]):
            i, j = i - 1, j - 1
            if said[i] != heard[j]:
                found.append(Edit(j, said[i], heard[j]))
        elif i and costs[i, j] == costs[i - 1, j] + 1:
            i -= 1
            found.append(Edit(j, said[i], None))
        else:
            j -= 1
            found.append(Edit(j, None, heard[j]))
    return found[::-1]


def read_clips() -> list[Speech]:
    if not LIBRIVOX.is_dir():
        raise FileNotFoundError(f"{LIBRIVOX} is missing; install Debian's pocketsphinx-testdata")
    lines = re.findall(r"<s>(.*)</s> \((.*)\)", (LIBRIVOX / "transcription").read_text())
    return [Speech(LIBRIVOX / f"{name}.wav", words_of(text)) for text, name in lines]


def join(clips: list[Speech], path: Path) -> Speech:
    pause = np.zeros(round(PAUSE_SECONDS * HZ), np.int16)
    soundfile.write(path, np.concatenate([part for clip in clips for part in (clip.samples, pause)]), HZ)
    return Speech(path, [word for clip in clips for word in clip.words])


def run(command: list[str], recordings: list[Speech]) -> tuple[str, float]:
    """The standard output and the seconds that it took."""
    start = time.perf_counter()
    done = subprocess.run([*command, *(str(r.path) for r in recordings)], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{shlex.join(command)} failed:\n{done.stderr}")
    return done.stdout, time.perf_counter() - start


def measure(commands: dict[str, list[str]], recordings: list[Speech], repeats: int) -> dict[str, str]:
    """Each program's cells. The programs take turns, so that a busy spell slows them alike."""
    said = [word for recording in recordings for word in recording.words]
    length = sum(len(recording.samples) for recording in recordings) / HZ
    runs = [{name: run(command, recordings) for name, command in commands.items()} for _ in range(repeats)]
    cells = {}
    for name in commands:
        text = runs[0][name][0]
        if name == "Motet":
            text = " ".join(json.loads(line)["text"] for line in text.splitlines())
        text = re.sub(r"\[.*?\]", " ", text)  # Times, and remarks such as [BLANK_AUDIO].
        n_errors, factors = len(edits(said, words_of(text))), [turn[name][1] / length for turn in runs]
        spread = f" ({min(factors):.3f} to {max(factors):.3f})" if repeats > 1 else ""
        cells[name] = f"{n_errors}/{len(said)}, {n_errors / len(said):.1%} | {statistics.median(factors):.3f}{spread}"
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags, such as --threads, go to Motet.")
    parser.add_argument("--motet", default=str(Path(__file__).resolve().parents[1] / "build/motet"))
    parser.add_argument("-m", "--model", default="openai/whisper-small")
    parser.add_argument("--weights", nargs="+", choices=TYPES, default=TYPES)
    parser.add_argument("--repeats", type=int, choices=range(1, 100), default=1, metavar="N", help="gives the median")
    parser.add_argument("--peer", help="a command with {model} in it, which prints the words of the files after it")
    parser.add_argument("--peer-model", help="a path with {weights} in it; the peer skips a type that has no file")
    options, flags = parser.parse_known_args()
    peer_models = {weights: (options.peer_model or "").replace("{weights}", weights) for weights in options.weights}
    peer_models = {weights: path for weights, path in peer_models.items() if Path(path).is_file()}
    if bool(options.peer) != bool(options.peer_model) or (options.peer and not peer_models):
        parser.error("--peer and --peer-model go together, and one of the peer's models must exist")
    motet = [options.motet, "transcribe", "-m", options.model, "--language", "en", "--seed", "1", "--json", *flags]

    with tempfile.TemporaryDirectory() as folder:
        clips, nothing = read_clips(), Speech(Path(folder, "nothing.wav"), [])
        joined = join(clips * N_ROUNDS, Path(folder, "joined.wav"))
        soundfile.write(nothing.path, np.zeros(HZ), HZ)
        print(f"{options.model}\n")
        print("| Weights | Program | Clips: errors | Real-time factor | Joined: errors | Real-time factor |")
        print("|---|---|---|---|---|---|")
        for weights in options.weights:
            commands = {"Motet": [*motet, "--weights", weights]}
            run(commands["Motet"], [nothing])
            if path := peer_models.get(weights):
                peer = [word.replace("{model}", path) for word in shlex.split(options.peer)]
                commands[Path(peer[0]).name] = peer
                Path(path).read_bytes()  # Into the page cache, where Motet's now are.
            columns = [measure(commands, recordings, options.repeats) for recordings in (clips, [joined])]
            for name in commands:
                print(f"| `{weights}` | {name} | {columns[0][name]} | {columns[1][name]} |", flush=True)


if __name__ == "__main__":
    main()
