"""The small song that the command's tests make, and readers for what it leaves."""

import json
from pathlib import Path

import numpy as np
import soundfile

# Random weights, so its audio is noise; but it is quick, and it passes full scale as real songs do.
TINY = Path(__file__).resolve().parents[1] / "parity" / "heartmula" / "model"
CODEC = ("--codec-window", 7.44, "--codec-steps", 2)
FRAME_S = 0.08
FRAME_SAMPLES = 3840


def length(seconds):
    return ("--min-seconds", seconds, "--max-seconds", seconds)


def song(*flags):
    """The arguments for a song of 13 frames. Later flags override earlier ones."""
    return ("sing", "-m", TINY, "--weights", "f32", "--tags", "piano,happy", *CODEC, *length(1), *flags)


def codes(stem):
    return np.load(f"{stem}.codes.npy")


def record(stem):
    return json.loads(Path(f"{stem}.codes.json").read_text())


def comment(path):
    with soundfile.SoundFile(path) as file:
        return dict(line.split(": ", 1) for line in file.comment.splitlines())


def samples(file):
    return soundfile.read(file)[0]


def contents(folder="."):
    """Every file's bytes, by name."""
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}
