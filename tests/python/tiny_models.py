"""The parity cases' random models, and small requests for them."""

import dataclasses

import numpy as np
from parity_cases import EQUAL, PARITY, relative_error
from safetensors.numpy import load_file

MODELS = {
    "heartmula": PARITY / "heartmula" / "model",
    "lfm3-audio": PARITY / "lfm3-audio" / "model",
    "instructsam": PARITY / "instructsam" / "model",
    "text": PARITY / "text" / "models" / "llama",
}
SETTINGS = {"weights": "f32", "threads": 1}
CODEC = {"codec_window": 7.44, "codec_steps": 2}
SONG = {"tags": "piano,happy", "min_seconds": 1, "max_seconds": 1, **CODEC}
ENDLESS = {"min_seconds": 60, "max_seconds": 60, "takes": 16}
CLIP = PARITY / "lfm3-audio" / "talk" / "clip.wav"
PICTURE = PARITY / "instructsam" / "one-phrase" / "image.png"


def expected(case):
    return load_file(PARITY / case / "expect.safetensors")


def flags(params):
    return [f"--{name.replace('_', '-')}={value}" for name, value in params.items()]


def assert_equal(got, want):
    """Results or arrays: floats as closely as two runs with other passes must agree, and all else exactly."""
    assert type(got) is type(want)
    if dataclasses.is_dataclass(want):
        assert_equal(tuple(vars(got).values()), tuple(vars(want).values()))
    elif isinstance(want, tuple | list):
        for pair in zip(got, want, strict=True):
            assert_equal(*pair)
    elif isinstance(want, np.ndarray):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        assert relative_error(got, want) <= (EQUAL if want.dtype.kind == "f" else 0)
    elif isinstance(want, float):
        assert abs(got - want) <= EQUAL * abs(want)
    else:
        assert got == want
