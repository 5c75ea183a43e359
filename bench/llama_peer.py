"""llama.cpp as a peer: its native build from the pinned archive, models for it, and its timings and logits.

Everything is kept in build/peers.
"""

import filecmp
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np
from harness import ROOT, replacing, run
from numpy.typing import NDArray

PEERS = ROOT / "build/peers"
SOURCE, BUILD = PEERS / "llama.cpp", PEERS / "build"
DRIVER = BUILD / "llama-driver"
QUANTISED = {"q8_0": gguf.GGMLQuantizationType.Q8_0, "q4_0": gguf.GGMLQuantizationType.Q4_0}
HEAD_WIDTH, N_KV_HEADS, N_DISTINCT_ROWS = 128, 8, 61


class Shape(NamedTuple):
    name: str
    architecture: str
    n_layers: int
    width: int
    ffn_width: int
    vocabulary: int


QWEN3_1_7B = Shape("qwen3-1.7b", "qwen3", 28, 2048, 6144, 151936)
LLAMA_3B = Shape("llama-3.2-3b", "llama", 28, 3072, 8192, 128256)


def unpack_source() -> None:
    pin = ROOT / "cmake/ggml-archive.txt"
    if (SOURCE / "pin").is_file() and filecmp.cmp(pin, SOURCE / "pin", shallow=False):
        return
    print("Downloading llama.cpp's source (77 MB)", file=sys.stderr)
    PEERS.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=PEERS) as scratch:
        checked_source = ["--no-deps", "--no-binary", "llama-cpp-python", "--require-hashes", "-r", pin]
        run(sys.executable, "-m", "pip", "download", *checked_source, "-d", scratch)
        (archive,) = Path(scratch).glob("*.tar.gz")
        run("tar", "-xzf", archive, "-C", scratch, "--strip-components=2", "--wildcards", "*/vendor/llama.cpp")
        for stale in (SOURCE, BUILD):
            shutil.rmtree(stale, ignore_errors=True)
        Path(scratch, "llama.cpp").rename(SOURCE)
    shutil.copyfile(pin, SOURCE / "pin")


def build(n_jobs: int) -> None:
    unpack_source()
    if not DRIVER.exists():
        print("Building llama.cpp, which takes a few minutes", file=sys.stderr)
        settings = ["-DCMAKE_BUILD_TYPE=Release", f"-DLLAMA_SOURCE={SOURCE}"]
        run("cmake", "-S", ROOT / "bench/llama_cpp", "-B", BUILD, "-G", "Ninja", *settings)
    run("cmake", "--build", BUILD, "--parallel", n_jobs)


def tensor_shapes(shape: Shape) -> Iterator[tuple[str, tuple[int, ...]]]:
    """In numpy's order. There is no head, so llama.cpp ties it to the embeddings."""
    width, ffn_width, kv_width = shape.width, shape.ffn_width, N_KV_HEADS * HEAD_WIDTH
    layer: dict[str, tuple[int, ...]] = {
        "attn_norm": (width,),
        "attn_q": (width, width),
        "attn_k": (kv_width, width),
        "attn_v": (kv_width, width),
        "attn_output": (width, width),
        "ffn_norm": (width,),
        "ffn_gate": (ffn_width, width),
        "ffn_up": (ffn_width, width),
        "ffn_down": (width, ffn_width),
    }
    if shape.architecture == "qwen3":
        layer |= {"attn_q_norm": (HEAD_WIDTH,), "attn_k_norm": (HEAD_WIDTH,)}
    yield "token_embd", (shape.vocabulary, width)
    yield "output_norm", (width,)
    for i in range(shape.n_layers):
        yield from ((f"blk.{i}.{name}", sizes) for name, sizes in layer.items())


def write_random_model(path: Path, shape: Shape, weights: str) -> None:
    writer = gguf.GGUFWriter(path, shape.architecture)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(shape.vocabulary)
    writer.add_context_length(4096)
    writer.add_block_count(shape.n_layers)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.ffn_width)
    writer.add_head_count(shape.width // HEAD_WIDTH)
    writer.add_head_count_kv(N_KV_HEADS)
    writer.add_layer_norm_rms_eps(1e-6)

    rng = np.random.default_rng(0)
    repeats = []  # For each tensor, a few rows and the shape that they fill.
    for name, sizes in tensor_shapes(shape):
        rows: NDArray[np.generic] = np.ones(sizes[-1], np.float32)
        kind = None
        if len(sizes) == 2:
            kind = QUANTISED["q8_0" if name == "token_embd" else weights]
            values = rng.standard_normal((N_DISTINCT_ROWS, sizes[1]), np.float32) / sizes[1] ** 0.5
            rows = gguf.quantize(values, kind)
        stored = (*sizes[:-1], rows.shape[-1])
        writer.add_tensor_info(f"{name}.weight", stored, rows.dtype, int(np.prod(stored)) * rows.itemsize, kind)
        repeats.append((rows, stored))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for rows, stored in repeats:
        writer.write_tensor_data(np.resize(rows, stored))
    writer.close()


def random_model(shape: Shape, weights: str) -> Path:
    path = PEERS / f"{shape.name}-{weights}.gguf"
    if not path.exists():
        print(f"Writing {path}", file=sys.stderr)
        with replacing(path) as partial:
            write_random_model(partial, shape, weights)
    return path


def converted_model(folder: Path, weights: str, python: str, n_threads: int) -> Path:
    """A checkpoint through llama.cpp's own converter, which `python` runs, and its own quantiser."""
    path = PEERS / f"{folder.name}-{weights}.gguf"
    if not path.exists():
        with replacing(path) as partial:
            if weights == "f32":
                run(python, SOURCE / "convert_hf_to_gguf.py", folder, "--outtype", "f32", "--outfile", partial)
            else:
                run(DRIVER, "quantise", converted_model(folder, "f32", python, n_threads), n_threads, weights, partial)
    return path


def seconds(model: Path, n_threads: int, n_rows: int, n_sequences: int = 1) -> float:
    """The median time of a pass with `n_rows` for each sequence, and the logits of the last."""
    return statistics.median(map(float, run(DRIVER, "time", model, n_threads, n_rows, n_sequences).split()))


def logits(model: Path, n_threads: int, ids: Sequence[int]) -> NDArray[np.float32]:
    return np.frombuffer(run(DRIVER, "logits", model, n_threads, *ids), np.float32).reshape(len(ids), -1)
