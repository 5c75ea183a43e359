"""The lines of `motet batch`, from a file or as mappings. docs/batch.md has the format."""

import codecs
import json
import os
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ._errors import BadInputError, Error
from ._files import read_audio, read_codec_settings, read_codes, read_image, reading
from ._params import keyword, parameters
from ._results import GATHER, Result
from ._values import Path, as_path, as_text, wrong_type

Items: TypeAlias = Path | Iterable[Mapping[str, object]]

READERS: dict[str, Callable[[Path], object]] = {"audio": read_audio, "image": read_image, "codes": read_codes}
NEEDS = {"render": "codes", "transcribe": "audio", "talk": "turns", "segment": "image"}
NOT_PARAMETERS = ("id", "task", "model", "format")  # Results are arrays, whatever format a file would have had.
ID_MAX_BYTES = 1024


@dataclass(frozen=True, eq=False)
class Outcome:
    """An item's result, or else its error."""

    id: str
    line: int  # The item's place, from 1.
    result: Result | None = None
    error: Error | None = None


@dataclass(frozen=True, eq=False)
class Item:
    id: str
    line: int
    task: str
    model: str
    params: dict[str, Any]  # Inputs are arrays or absolute paths.

    def loaded(self) -> dict[str, Any]:
        """Keywords for Model.start, with the input files read."""
        has_record = self.task == "render" and isinstance(self.params["codes"], str)
        defaults = read_codec_settings(self.params["codes"]) if has_record else {}
        return defaults | _with_paths(self.params, lambda name, path: READERS[name](path))


def read_items(items: Items, model: Path | None) -> Iterator[Item | Outcome]:
    """Each item, or its failure if it is plainly wrong."""
    default = None if model is None else _model_path(model)
    if isinstance(items, str | os.PathLike):
        folder, numbered = os.path.dirname(os.path.abspath(items)), _lines_of(items)
    else:
        folder, numbered = os.getcwd(), enumerate(items, 1)
    first_lines: dict[str, int] = {}
    for line, fields in numbered:
        item_id = str(line)
        try:
            if not isinstance(fields, Mapping):
                raise fields if isinstance(fields, Error) else wrong_type("an item", "a mapping", fields)
            if fields.get("id") is not None:
                item_id = _id_from(fields["id"])
            if first_lines.setdefault(item_id, line) != line:
                raise BadInputError(f"line {first_lines[item_id]} has the id {item_id!r} too; give each its own")
            yield _item(item_id, line, fields, folder, default)
        except Error as error:
            yield Outcome(item_id, line, error=error)


def _lines_of(path: Path) -> Iterator[tuple[int, object]]:
    with reading(path, "a file of jobs") as file:
        content = file.read()
        if (encoding := json.detect_encoding(content)).startswith("utf-16"):
            content = content.decode(encoding).encode()
    for number, line in enumerate(content.splitlines(), 1):
        try:
            if line.removeprefix(codecs.BOM_UTF8).strip():  # Files that were joined have a BOM in the middle.
                yield number, json.loads(line, object_pairs_hook=_without_repeats)
        except (ValueError, RecursionError) as error:
            yield number, BadInputError(f"line {number} is not JSON: {error}")


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    fields: dict[str, object] = {}
    for key, value in pairs:
        if key in fields:
            raise ValueError(f"it has the key {key!r} twice")
        fields[key] = value
    return fields


def _id_from(given: object) -> str:
    if type(given) is int:
        return str(given)
    text = as_text("id", given)
    if not 1 <= len(text) <= ID_MAX_BYTES:
        raise BadInputError(f"id must be a whole number, or text of 1 to {ID_MAX_BYTES} bytes")
    return text.decode()


def _model_path(model: object, folder: str = "") -> str:
    """Looks in the folder first. A name that is no file here is left for the worker, which may have it."""
    name = os.fsdecode(as_path("model", model))
    found = [path for path in (os.path.join(folder, name), name) if os.path.exists(path)]
    return os.path.abspath(found[0]) if name and name != "mini" and found else name


def _item(item_id: str, line: int, fields: Mapping[object, object], folder: str, model: str | None) -> Item:
    task = fields.get("task")
    if not isinstance(task, str) or task not in GATHER:
        raise BadInputError(f"task must be one of: {', '.join(GATHER)}; not {task!r}")
    if fields.get("model") is not None:
        model = _model_path(fields["model"], folder)
    if model is None:
        raise BadInputError("no model is named, by the item or for the batch")
    params = _params_of(task, fields)
    if task != "transcribe":
        params.setdefault("seed", _seed_for(item_id))
    return Item(item_id, line, task, model, _with_paths(params, lambda _, path: os.path.join(folder, path)))


def _params_of(task: str, fields: Mapping[object, object]) -> dict[str, Any]:
    params: dict[str, Any] = {}
    for key, value in fields.items():
        name = keyword(str(key))
        if value is None or name in NOT_PARAMETERS:
            continue
        if name in params:
            raise BadInputError(f"{name} is given twice, with _ and with -")
        if name in parameters(task) and parameters(task)[name].type == "path":
            raise BadInputError(f"{name} is not for an item of a batch")
        params[name] = value
    if task in NEEDS and NEEDS[task] not in params:
        raise BadInputError(f"{task} needs {NEEDS[task]}")
    try:
        if isinstance(params.get("style"), list):
            params["style"] = np.array(params["style"]) * 1.0  # JSON may write 0.0 as 0.
        pickle.dumps(params, protocol=5, buffer_callback=lambda _: None)  # It must travel. Arrays are not copied.
    except Exception as error:
        raise BadInputError(f"an item holds text, numbers, paths and arrays: {error}") from None
    return params


def _seed_for(item_id: str) -> int:
    """The low half of the id's 64-bit FNV-1a."""
    value = 0xCBF29CE484222325
    for byte in item_id.encode():
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return value % 2**32


def _with_paths(params: Mapping[str, Any], change: Callable[[str, Path], object]) -> dict[str, Any]:
    """A copy with its inputs changed where they are paths, in a conversation's turns too."""
    changed = dict(params)
    for name in READERS:
        if isinstance(params.get(name), str | os.PathLike):
            changed[name] = change(name, params[name])
    if isinstance(turns := params.get("turns"), list | tuple):
        changed["turns"] = [_with_paths(turn, change) if isinstance(turn, Mapping) else turn for turn in turns]
    return changed
