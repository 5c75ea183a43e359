"""Writing checkpoints of random F32 weights, quickly and in little memory."""

import argparse
import itertools
import json
import math
import shutil
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

SHARD_BYTES = 5_000_000_000
BLOCK_VALUES = 4_194_301  # A prime, so that no two rows of a tiled tensor start at the same place in the block.


class Tensor(NamedTuple):
    """Normal values. `code_axis` runs over a head's codes: those from `n_codes` on get zeros, and are never likely."""

    name: str
    shape: tuple[int, ...]
    spread: float
    mean: float = 0.0
    code_axis: int | None = None
    n_codes: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def gain(name: str, *shape: int, mean: float = 1.0) -> Tensor:
    return Tensor(name, shape, 0.05 * mean, mean)


def weight(layer: str, *shape: int, scale: float = 1.0) -> Tensor:
    """A linear map or a convolution whose output is `scale` times the size of its input."""
    return Tensor(f"{layer}.weight", shape, scale / math.sqrt(math.prod(shape[1:])))


def biased(layer: str, *shape: int, scale: float = 1.0) -> list[Tensor]:
    return [weight(layer, *shape, scale=scale), Tensor(f"{layer}.bias", shape[:1], 0.01)]


def pieces(tensor: Tensor, block: NDArray[np.float32], rng: np.random.Generator) -> Iterator[NDArray[np.float32]]:
    """The tensor's values in order: the block over and over, from a place of the tensor's own."""
    places = np.arange(min(tensor.size, BLOCK_VALUES)) + rng.integers(BLOCK_VALUES)
    tile = (block.take(places, mode="wrap") * tensor.spread + tensor.mean).astype("<f4")
    for first in range(0, tensor.size, tile.size):
        piece = tile[: tensor.size - first]
        if tensor.code_axis is not None:
            codes = np.arange(first, first + piece.size) // math.prod(tensor.shape[tensor.code_axis + 1 :])
            piece = piece * (codes % tensor.shape[tensor.code_axis] < tensor.n_codes)
        yield piece


def write_shard(path: Path, tensors: list[Tensor], rng: np.random.Generator) -> None:
    header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    offset = 0
    for tensor in tensors:
        end = offset + 4 * tensor.size
        header[tensor.name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": [offset, end]}
        offset = end
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    block = rng.standard_normal(BLOCK_VALUES, dtype=np.float32)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for tensor in tensors:
            file.writelines(piece.data for piece in pieces(tensor, block, rng))


def write_json(path: Path, contents: dict[str, Any]) -> None:
    path.write_text(json.dumps(contents, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def count_bytes(tensors: Iterable[Tensor]) -> int:
    return sum(4 * tensor.size for tensor in tensors)


def write_checkpoint(folder: Path, config: dict[str, Any], tensors: Iterable[Tensor], rng: np.random.Generator) -> None:
    shards: list[list[Tensor]] = [[]]
    for tensor in tensors:
        if count_bytes([*shards[-1], tensor]) > SHARD_BYTES:
            shards.append([])
        shards[-1].append(tensor)
    folder.mkdir(parents=True, exist_ok=True)
    homes: dict[str, str] = {}
    for number, shard in enumerate(shards, 1):
        name = f"model-{number:05}-of-{len(shards):05}.safetensors"
        print(folder / name, flush=True)
        write_shard(folder / name, shard, rng)
        homes |= {tensor.name: name for tensor in shard}
    index = {"metadata": {"total_size": sum(map(count_bytes, shards))}, "weight_map": homes}
    write_json(folder / "model.safetensors.index.json", index)
    write_json(folder / "config.json", config | {"torch_dtype": "float32"})


def grow_vocabulary(contents: dict[str, Any], size: int) -> None:
    """Fills a byte-level tokenizer.json with made-up words."""
    vocabulary = contents["model"]["vocab"]
    as_pairs = isinstance(contents["model"]["merges"][0], list)
    letters = "abcdefghijklmnopqrstuvwxyz"
    # Short words come first, so that texts take about as many tokens as they do with the real vocabulary.
    for word in itertools.chain.from_iterable(itertools.product("Ġ" + letters, *[letters] * n) for n in (1, 2, 3)):
        entry = "".join(word)
        if entry not in vocabulary and len(vocabulary) < size:
            vocabulary[entry] = len(vocabulary)
            contents["model"]["merges"].append([entry[:-1], entry[-1]] if as_pairs else f"{entry[:-1]} {entry[-1]}")


def grown_tokenizer(family: str, first_marker: int) -> dict[str, Any]:
    """The family's parity tokenizer, with words up to the published id of its first marker."""
    path = Path(__file__).resolve().parents[1] / f"tests/parity/{family}/model/tokenizer.json"
    contents: dict[str, Any] = json.loads(path.read_bytes())
    for offset, token in enumerate(contents["added_tokens"]):
        token["id"] = first_marker + offset
        contents["model"]["vocab"].pop(token["content"], None)
    grow_vocabulary(contents, first_marker)
    return contents


def empty_folder(description: str, tensors: Iterable[Tensor]) -> Path:
    """The folder that the command line names, once it is known to have room."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="a new or empty folder")
    folder: Path = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        parser.error(f"{folder} is not empty")
    needed = count_bytes(tensors)
    if shutil.disk_usage(folder).free < needed:
        parser.error(f"{folder} needs {needed / 1e9:.1f} GB free")
    return folder
