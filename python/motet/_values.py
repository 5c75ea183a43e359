"""Python's values as C's, and back. ctypes would cut text at a NUL and wrap a large number without a word."""

import os
from collections.abc import Sequence
from ctypes import memmove
from numbers import Integral
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import BadInputError

Floats: TypeAlias = NDArray[np.float32]
Ints: TypeAlias = NDArray[np.int32]
Path: TypeAlias = str | os.PathLike[str]
Shape: TypeAlias = Sequence[int | str]  # A name stands for any length.
Scalar = TypeVar("Scalar", bound=np.generic)

INT32 = np.iinfo(np.int32)


def wrong_type(name: str, wanted: str, value: object) -> BadInputError:
    return BadInputError(f"{name} must be {wanted}, not {type(value).__name__}")


def as_utf8(name: str, value: object) -> bytes:
    if not isinstance(value, str):
        raise wrong_type(name, "a str", value)
    try:
        return value.encode()
    except UnicodeEncodeError as error:
        raise BadInputError(f"{name} has half of a surrogate pair at {error.start}; decode it again") from None


def _without_nul(name: str, encoded: bytes) -> bytes:
    if b"\0" in encoded:
        raise BadInputError(f"{name} has a NUL at byte {encoded.index(0)}; remove it")
    return encoded


def as_text(name: str, value: object) -> bytes:
    return _without_nul(name, as_utf8(name, value))


def as_optional_text(name: str, value: object) -> bytes | None:
    return None if value is None else as_text(name, value)


def as_path(name: str, value: object) -> bytes:
    if not isinstance(value, str | os.PathLike):
        raise wrong_type(name, "a path", value)
    try:
        return _without_nul(name, os.fsencode(value))
    except UnicodeEncodeError:
        raise BadInputError(f"{name} has a character that no file's name can have") from None


def as_count(name: str, value: object, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= INT32.max:
        raise BadInputError(f"{name} must be a whole number from {least} to {INT32.max}, not {value!r}")
    return int(value)


def _shaped(name: str, value: object, shape: Shape) -> NDArray[Any]:
    wanted = f"[{', '.join(map(str, shape))}]"
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise BadInputError(f"{name} must be an array of shape {wanted}: {error}") from None
    if array.ndim == 0:
        raise wrong_type(name, f"an array of shape {wanted}", value)
    fits = (isinstance(want, str) or want == got for want, got in zip(shape, array.shape, strict=True))
    if array.ndim != len(shape) or not all(fits):
        raise BadInputError(f"{name} must have the shape {wanted}, not {list(array.shape)}")
    return array


def as_floats(name: str, value: object, shape: Shape) -> Floats:
    """Whole numbers are refused: 16-bit samples would be read as 32768 times too loud."""
    array = _shaped(name, value, shape)
    if array.dtype.kind != "f":
        raise BadInputError(f"{name} must be of floats, not {array.dtype}; convert it, with samples from -1 to 1")
    with np.errstate(over="ignore"):
        array = np.require(array, np.float32, ["C", "A"])
    if not np.isfinite(array).all():
        raise BadInputError(f"{name} has values that are not finite")
    return array


def as_ints(name: str, value: object, shape: Shape) -> Ints:
    array = _shaped(name, value, shape)
    if array.size and (array.dtype.kind not in "iu" or array.min() < INT32.min or array.max() > INT32.max):
        raise BadInputError(f"{name} must be of whole numbers that fit int32; these {array.dtype} do not")
    return np.require(array, np.int32, ["C", "A"])


def as_samples(value: object) -> Floats:
    return as_floats("audio", value, ["mono samples"])


def as_pixels(value: ArrayLike) -> NDArray[np.uint8]:
    array = _shaped("image", value, ["height", "width", 3])
    if array.dtype != np.uint8:
        raise BadInputError(f"image must be of uint8, not {array.dtype}; convert it to RGB from 0 to 255")
    for side in array.shape:
        as_count("image's side", side)
    return np.ascontiguousarray(array)


def copied(address: int | None, dtype: type[Scalar], *shape: int) -> NDArray[Scalar]:
    """An array of its own, from memory that is the library's."""
    array = np.empty(shape, dtype)
    if array.size:
        assert address
        memmove(array.ctypes.data, address, array.nbytes)
    return array
