"""Files as arrays. The library reads none but a model's, so audio and pictures need the `files` extra."""

import importlib
import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from ._errors import BadInputError
from ._params import keyword
from ._values import Floats, Ints, Path, as_count, as_ints, as_path


def _extra(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"reading this file needs {module}; install Motet with its extra: '.[files]'") from error


@contextmanager
def reading(path: Path, what: str) -> Iterator[BinaryIO]:
    name = as_path("the file", path)
    try:
        with open(name, "rb") as file:
            yield file if file.seekable() else io.BytesIO(file.read())  # The decoders seek, and a pipe cannot.
    except MemoryError:
        raise
    except Exception as error:  # Each decoder has its own.
        cause = getattr(error, "strerror", None) or getattr(error, "error_string", None) or error
        raise BadInputError(f"{os.fspath(path)} cannot be read as {what}: {cause}") from error


def read_audio(path: Path, rate_hz: int = 16000) -> Floats:
    """A recording in one of libsndfile's formats, as mono samples at `rate_hz`."""
    soundfile, soxr, rate_hz = _extra("soundfile"), _extra("soxr"), as_count("rate_hz", rate_hz, least=1)
    with reading(path, "audio") as file:
        frames, own_hz = soundfile.read(file, dtype="float32", always_2d=True)
    mono = frames.mean(axis=1)
    return mono if own_hz == rate_hz else soxr.resample(mono, own_hz, rate_hz)


def read_image(path: Path) -> NDArray[np.uint8]:
    """A picture in one of Pillow's formats, as RGB, turned as its EXIF orientation says."""
    pictures, operations = _extra("PIL.Image"), _extra("PIL.ImageOps")
    with reading(path, "a picture") as file:
        picture = operations.exif_transpose(pictures.open(file))
        if picture.mode.startswith("I;16"):  # Pillow would clip it to 255.
            picture = pictures.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
        return np.asarray(picture.convert("RGB"))


def read_codes(path: Path) -> Ints:
    """The command's .npy of a song's codes, as [frames, codebooks]. The file has them the other way round."""
    with reading(path, "a song's codes") as file:
        return as_ints("codes", np.lib.format.read_array(file, allow_pickle=False), ["codebooks", "frames"]).T


def read_codec_settings(codes: str) -> dict[str, Any]:
    """What the record beside a song's codes says of rendering them; nothing if they have none."""
    path = os.path.splitext(codes)[0] + ".json"
    if not os.path.isfile(path):
        return {}
    with reading(path, "the record of a song's codes") as file:
        record = json.load(file)
        if not isinstance(record, dict) or record.get("format") != "motet-song-codes":
            return {}
        if record["version"] != 1:
            raise ValueError(f"it is in version {record['version']} of the format; update Motet")
        names = ["codec-steps", "codec-guidance", "codec-window"] + ["fade-seconds"] * (record["ended"] == "limit")
        return {keyword(name): record["settings"].get(name) for name in names}
