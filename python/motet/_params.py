"""Keyword arguments as the library's parameters, from its own table."""

import functools
import itertools
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from ctypes import byref, c_void_p
from dataclasses import dataclass
from numbers import Real
from types import MappingProxyType

import numpy as np

from ._abi import ParamType, lib
from ._errors import BadInputError, call
from ._values import as_floats, as_ints, as_path, as_text, wrong_type


@dataclass(frozen=True)
class Parameter:
    type: str  # flag, integer, number, text, choice, path, ints or floats
    default: str | None  # None if the help says what happens without a value.
    min: float  # Of the value; for text, of its bytes; for an array, of its length.
    max: float
    choices: tuple[str, ...]
    help: str


@functools.cache
def parameters(task: str) -> Mapping[str, Parameter]:
    """The keywords of a task, or of "engine", "model" or "image"."""
    table = {}
    for index in itertools.count():
        if not (found := lib.motet_task_param(as_text("task", task), index)):
            break
        info = found.contents
        table[keyword(info.name.decode())] = Parameter(
            ParamType(info.type).name.lower(),
            None if info.fallback is None else info.fallback.decode(),
            info.min,
            info.max,
            tuple((info.choices or b"").decode().split()),
            info.help.decode(),
        )
    if not table:
        raise BadInputError(f"there is no task {task!r}")
    return MappingProxyType(table)


def keyword(name: str) -> str:
    return name.replace("-", "_")


def take_settings(task: str, values: dict[str, object]) -> dict[str, object]:
    """Removes the values that are for `task`, and returns those that are set."""
    taken = {name: values.pop(name) for name in list(values) if keyword(name) in parameters(task)}
    return {name: value for name, value in taken.items() if value is not None}


def _spell(name: str, kind: str, value: object) -> bytes:
    if kind == "path":
        return as_path(name, value)
    if kind == "flag":
        if not isinstance(value, bool | np.bool_):
            raise wrong_type(name, "True or False", value)
        return b"true" if value else b"false"
    if kind in ("integer", "number"):
        if isinstance(value, bool) or not isinstance(value, Real):
            raise wrong_type(name, "a number", value)
        return str(value).encode()
    if name in ("phrases", "history") and isinstance(value, list | tuple):
        texts = [as_text(f"each of {name}", text).decode() for text in value]
        if name == "phrases" and any("\n" in text for text in texts):
            raise BadInputError("each of phrases must be one line")
        value = "\n".join(texts) if name == "phrases" else json.dumps(texts, ensure_ascii=False)
    return as_text(name, value)


@contextmanager
def params_for(task: str, values: Mapping[str, object], n_codebooks: int | None = None) -> Iterator[c_void_p]:
    """A motet_params. A value of None leaves the default."""
    table, params = parameters(task), c_void_p()
    try:
        call(lib.motet_params_new, task.encode(), byref(params))
        for name, value in values.items():
            if keyword(name) not in table:
                raise BadInputError(f"{task} has no parameter {name!r}; it has: {', '.join(table)}")
            if value is None:
                continue
            kind, spelt = table[keyword(name)].type, name.replace("_", "-").encode()
            if kind in ("ints", "floats"):
                array = (
                    as_ints(name, value, ["frames", n_codebooks or "codebooks"])
                    if kind == "ints"
                    else as_floats(name, value, ["values"])
                )
                call(lib.motet_params_set_array, params, spelt, ParamType[kind.upper()], array.ctypes.data, array.size)
            else:
                call(lib.motet_params_set, params, spelt, _spell(name, kind, value))
        yield params
    finally:
        lib.motet_params_free(params)
