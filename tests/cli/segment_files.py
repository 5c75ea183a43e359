"""Pictures for the tiny InstructSAM, and the masks that come back. Its weights are random, so its masks are ragged."""

import json
from pathlib import Path

import numpy as np
from parity_cases import PARITY
from PIL import Image

TINY = PARITY / "instructsam" / "model"
PHRASES = ["--phrase", "zebra", "--phrase", "apple"]


def segment(source, *flags, output="out", threshold=0):
    return ["segment", source, "-m", TINY, "--weights", "f32", "--threshold", threshold, "-o", output, *flags]


def draw(path, seed=0, size=(48, 36), orientation=1, **save):
    blocks = np.random.default_rng(seed).integers(0, 256, (6, 6, 3), np.uint8)
    exif = Image.Exif()
    exif[0x0112] = orientation
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(blocks).resize(size).save(path, exif=exif, **save)
    return path


def load(path):
    return json.loads(Path(path).read_bytes())


def pixels(path):
    with Image.open(path) as image:
        return np.asarray(image)


def instances(answer):
    return [instance for phrase in answer["phrases"] for instance in phrase["instances"]]


def files(folder):
    return {str(path.relative_to(folder)) for path in Path(folder).rglob("[!.]*") if path.is_file()}
