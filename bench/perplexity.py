"""Measures a text model's perplexity in Motet and in llama.cpp at each weight type, and prints a Markdown table.

Both get the same tokens, in passages of 512 that each begin a new context, and all but a passage's first are scored.
llama.cpp's weights come from its own converter and quantiser, with the embeddings in Q8_0 as Motet has them.
"""

import argparse
import ctypes
import math
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from ctypes import byref, c_int32, c_size_t, c_void_p
from functools import partial
from pathlib import Path

import llama_peer
import numpy as np
from drift import log_softmax
from harness import N_CORES, ROOT, SMOLLM2, count, print_table
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

PASSAGE = 512
TYPES = ("f32", *llama_peer.QUANTISED)
Predictor = Callable[[Sequence[int]], NDArray[np.float32]]  # From ids to the logits after each.


class Row(ctypes.Structure):
    """motet_row."""

    _fields_ = (
        *(("sequence", c_void_p), ("embedding", c_void_p), ("hidden", c_void_p), ("position", c_int32)),
        *(("n_visible", c_int32), ("additions", c_void_p), ("n_additions", c_int32)),
    )


@contextmanager
def open_motet(library: ctypes.CDLL, folder: Path, weights: str, n_threads: int) -> Iterator[Predictor]:
    """Through <motet/backbone.h>, which gives every position's logits from one pass."""
    library.motet_model_size.restype = ctypes.c_int64

    def call(function: str, *arguments: object) -> None:
        message = ctypes.create_string_buffer(1024)
        if library[function](*arguments, message):
            raise SystemExit(message.value.decode(errors="replace"))

    def make(function: str, free: str | None, *arguments: object) -> c_void_p:
        call(function, *arguments, byref(handle := c_void_p()))
        if free:
            owned.callback(library[free], handle)
        return handle

    def settings(kind: bytes, **values: object) -> c_void_p:
        params = make("motet_params_new", "motet_params_free", kind)
        for name, value in values.items():
            call("motet_params_set", params, name.encode(), str(value).encode())
        return params

    def predict(ids: Sequence[int]) -> NDArray[np.float32]:
        n_rows = c_size_t(len(ids))
        embeddings, states, logits = (
            np.empty((len(ids), library.motet_model_size(model, size)), np.float32)
            for size in (b"backbone.input_width", b"backbone.width", b"text_vocab")
        )
        call("motet_model_embed", model, b"text", np.array(ids, np.int32).ctypes, n_rows, embeddings.ctypes)
        library.motet_sequence_clear(sequence)
        rows = [Row(sequence, embeddings[i].ctypes.data, states[i].ctypes.data, i) for i in range(len(ids))]
        call("motet_stack_run", stack, (Row * len(rows))(*rows), n_rows, c_size_t(ctypes.sizeof(Row)))
        call("motet_model_head", model, b"text", 0, states.ctypes, n_rows, logits.ctypes)
        return logits

    with ExitStack() as owned:
        engine = make("motet_engine_new", "motet_engine_free", settings(b"engine", device="cpu", threads=n_threads))
        model = make(
            "motet_model_open", "motet_model_close", engine, bytes(folder), settings(b"model", weights=weights)
        )
        stack = make("motet_model_stack", None, model, b"backbone")
        sequence = make("motet_sequence_new", "motet_sequence_free", stack, c_size_t(PASSAGE))
        yield predict


def surprises(predict: Predictor, passages: list[list[int]]) -> NDArray[np.float64]:
    """Each scored token's negative log probability."""
    scores = [log_softmax(predict(ids)[:-1])[np.arange(len(ids) - 1), ids[1:]] for ids in passages]
    return -np.concatenate(scores, dtype=np.float64)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", required=True, help="for the converter: with torch, transformers and sentencepiece")
    parser.add_argument("--library", default=str(ROOT / "build/libmotet.so"))
    parser.add_argument("--text", type=Path, default=Path("/usr/share/common-licenses/GFDL-1.3"))
    parser.add_argument("--passages", type=count, default=4)
    parser.add_argument("--weights", nargs="+", choices=TYPES, default=TYPES)
    parser.add_argument("--threads", type=count, default=N_CORES)
    options = parser.parse_args()
    try:
        library, words = ctypes.CDLL(options.library), options.text.read_text(encoding="utf-8").split()
    except (OSError, UnicodeError) as error:
        parser.error(f"{error}; check --library and --text")

    folder = Path(snapshot_download(SMOLLM2, allow_patterns=["model.safetensors", "config.json", "tokenizer*.json"]))
    ids = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(" ".join(words)).ids
    if len(ids) < options.passages * PASSAGE:
        parser.error(f"{options.text} has only {len(ids)} tokens; give a longer text or fewer passages")
    passages = [ids[i * PASSAGE : (i + 1) * PASSAGE] for i in range(options.passages)]
    llama_peer.build(options.threads)

    def row_of(weights: str) -> list[str]:
        with open_motet(library, folder, weights, options.threads) as predict:
            ours = surprises(predict, passages)
        model = llama_peer.converted_model(folder, weights, options.python, options.threads)
        theirs = surprises(partial(llama_peer.logits, model, options.threads), passages)
        gaps = ours - theirs
        difference = f"{math.expm1(gaps.mean()):+.2%} ± {gaps.std() / math.sqrt(gaps.size):.2%}"
        return [f"`{weights}`", f"{math.exp(ours.mean()):.3f}", f"{math.exp(theirs.mean()):.3f}", difference]

    print(f"{SMOLLM2}, the first {options.passages * PASSAGE} tokens of {options.text.name}\n")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["MOTET_CACHE"] = cache
        print_table(["Weights", "Motet", "llama.cpp", "Difference ± standard error"], map(row_of, options.weights))


if __name__ == "__main__":
    main()
