"""Running a case of tests/parity, and judging its trace. The README there describes both."""

import json
import os
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

PARITY = Path(__file__).resolve().parents[1] / "parity"
EQUAL = 2e-4


def relative_error(got, want):
    want = want.astype(np.float64)
    return np.linalg.norm(got - want) / (np.linalg.norm(want) or 1)


def run_case(motet, name, *flags, replay=None, **start):
    """The trace of a run at f32. `flags` override the case's own, and paths among them must be absolute."""
    folder, trace = PARITY / name, Path("trace.safetensors").resolve()
    args = json.loads((folder / "case.json").read_bytes())["args"]
    replay = replay or folder / "replay.safetensors"
    if replay.exists():
        args += ["--replay", replay]
    if args[0] not in ("ask", "transcribe"):
        args += ["-o", Path("masks" if args[0] == "segment" else "song.wav").resolve()]
    if device := os.environ.get("MOTET_TEST_DEVICE"):
        args += ["--device", device]
    trace.unlink(missing_ok=True)
    motet(*args, "--weights", "f32", "--trace", trace, *flags, cwd=folder, **start)
    return load_file(trace)


def errors_of(name, trace):
    """Each expected tensor's relative error, by its name in the trace."""
    errors = {}
    for label, want in load_file(PARITY / name / "expect.safetensors").items():
        tensor, _, every = label.replace("%", "@").partition("@")
        got = (trace[tensor].ravel() if "%" in label else trace[tensor])[..., :: int(every or 1)]
        assert (got.shape, got.dtype) == (want.shape, want.dtype), tensor
        errors[tensor] = relative_error(got, want)
    return errors


def check_case(motet, name, *flags, tolerance=EQUAL, **start):
    trace = run_case(motet, name, *flags, **start)
    own = json.loads((PARITY / name / "case.json").read_bytes()).get("tolerance", {})
    for tensor, error in errors_of(name, trace).items():
        assert error <= own.get(tensor, tolerance if trace[tensor].dtype.kind == "f" else 0), tensor
    return trace
