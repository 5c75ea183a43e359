"""The tiny checkpoints of tests/parity, and ways to store them as other tools do."""

import itertools
import json
import math
import shutil
from pathlib import Path

import gguf
import numpy as np
from parity_cases import PARITY
from safetensors import deserialize
from safetensors.numpy import load_file

SONG_MODEL = PARITY / "heartmula/model"
SONG_GGUF = PARITY / "heartmula/model-audiocpp-f16.gguf"
SPEECH_MODEL = PARITY / "lfm3-audio/model"
SPEECH_GGUF = PARITY / "lfm3-audio/gguf/LFM3-Audio-Tiny-BF16.gguf"
SEGMENT_MODEL = PARITY / "instructsam/model"
TEXT_MODELS = PARITY / "text/models"
LLAMA, LLAMA_GGUF = TEXT_MODELS / "llama", TEXT_MODELS / "llama-f16.gguf"
VERSION_1 = PARITY.parent / "data/version-1"
LM, CODEC, INDEX = "HeartMuLa-oss-3B", "HeartCodec-oss", "model.safetensors.index.json"
SIDE_FILES = ("tokenizer.json", "gen_config.json", f"{LM}/config.json", f"{CODEC}/config.json")
Type = gguf.GGMLQuantizationType

SING = ("sing", "--tags", "cello", "--seed", 1, "-o", "song.wav", "--max-seconds", 0.1)
SING += ("--codec-window", 7.44, "--codec-steps", 1, "--codec-guidance", 1)
TALK = ("talk", "--audio", PARITY / "lfm3-audio/talk/clip.wav", "--max-tokens", 8, "--seed", 1, "-o", "reply.wav")
SEGMENT = ("segment", PARITY / "instructsam/one-phrase/image.png", "--phrase", "a disc", "-o", "masks")
ASK = ("ask", "the road home", "--raw", "--max-tokens", 3)


def trace_of(motet, task, model, *flags, **start):
    motet(*task, "-m", model, "--trace", "trace.safetensors", *flags, **start)
    return load_file("trace.safetensors")


def same(a, b):
    return a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)


def copy(source, to="model"):
    return Path((shutil.copytree if source.is_dir() else shutil.copy)(source, to))


def edit_json(path, **changes):
    """A value of None removes its key."""
    contents = json.loads(path.read_bytes()) | changes
    path.write_text(json.dumps({key: value for key, value in contents.items() if value is not None}))


# ---- safetensors. Its numpy interface lacks BF16. ----


def read_tensors(folder):
    tensors = {}
    for path in sorted(folder.glob("*.safetensors")):
        for name, entry in sorted(deserialize(path.read_bytes())):
            values = gguf.dequantize(np.frombuffer(entry["data"], np.uint8), Type[entry["dtype"]])
            tensors[name] = values.reshape(entry["shape"]).copy()
    return tensors


def write_safetensors(path, tensors, dtype="F32", zeros=None):
    """`zeros` gives the shapes of further tensors, which take no room on the disk."""
    data = {name: gguf.quantize(values.reshape(-1), Type[dtype]).tobytes() for name, values in tensors.items()}
    shapes = {name: values.shape for name, values in tensors.items()} | (zeros or {})
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + math.prod(shape) * gguf.GGML_QUANT_SIZES[Type[dtype]][1]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text + b"".join(data.values()))
        file.truncate(8 + len(text) + end)


def resave(folder, change=lambda tensors: None, dtype="F32", n_shards=1):
    """Stores a checkpoint anew, after `change` has edited its tensors in place."""
    tensors = read_tensors(folder)
    change(tensors)
    for path in folder.glob("model*.safetensors*"):
        path.unlink()
    if n_shards == 1:
        write_safetensors(folder / "model.safetensors", tensors, dtype)
        return
    shards = [f"model-{n + 1:05}-of-{n_shards:05}.safetensors" for n in range(n_shards)]
    homes = dict(zip(tensors, itertools.cycle(shards)))
    for shard in shards:
        write_safetensors(folder / shard, {name: tensors[name] for name in homes if homes[name] == shard}, dtype)
    (folder / INDEX).write_text(json.dumps({"weight_map": homes}))


def wide_llama(vocab_size):
    """A Llama that takes a while to convert."""
    folder = copy(LLAMA)
    tensors = read_tensors(folder)
    tables = {
        name: (vocab_size, tensors.pop(name).shape[1]) for name in ("model.embed_tokens.weight", "lm_head.weight")
    }
    write_safetensors(folder / "model.safetensors", tensors, zeros=tables)
    edit_json(folder / "config.json", vocab_size=vocab_size)
    return folder


# ---- GGUF ----


def audio_cpp_q8_0_type(name, values):
    if "embed" in name or "codebook" in name:
        return Type.F16
    return Type.Q8_0 if values.ndim == 2 and name.endswith(".weight") and values.shape[1] % 32 == 0 else Type.F32


def write_audio_cpp(path, type_of=lambda name, values: Type.F16, side_files="data", shapes=True):
    """The tiny song model. `side_files` is "data", "contents" (the older form) or None."""
    parts = {"mula_weights": LM, "codec_weights": CODEC}
    tensors = {f"{part}/{n}": v for part in parts for n, v in read_tensors(SONG_MODEL / parts[part]).items()}
    writer = gguf.GGUFWriter(path, "audiocpp")

    def add_array(key, values, kind):
        writer.add_key_value(f"audiocpp.{key}", values, gguf.GGUFValueType.ARRAY, gguf.GGUFValueType[kind])

    add_array("tensor_names", list(tensors), "STRING")
    if shapes:
        add_array("tensor_ranks", [values.ndim for values in tensors.values()], "INT32")
        add_array("tensor_shapes", [size for values in tensors.values() for size in values.shape], "INT64")
    contents = [(SONG_MODEL / name).read_bytes() for name in SIDE_FILES]
    if side_files:
        add_array("embedded_files.names", SIDE_FILES, "STRING")
    if side_files == "data":
        add_array("embedded_files.offsets", [0, *itertools.accumulate(map(len, contents))], "UINT64")
        add_array("embedded_files.data", b"".join(contents), "UINT8")
    elif side_files == "contents":
        add_array("embedded_files.contents", contents, "STRING")
    for i, (name, values) in enumerate(tensors.items()):
        kind = type_of(name, values)
        shape = tuple(itertools.dropwhile(lambda size: size == 1, values.shape)) or (1,)
        stored = gguf.quantize(values.reshape(shape), kind)
        writer.add_tensor(name if len(name) < 64 else f"_audiocpp.{i}", stored, raw_dtype=kind)
    finish(writer)


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def rewrite_gguf(source, path, keys):
    """A copy with some keys set to strings, floats or 32-bit unsigned integers, or removed by None."""
    reader = gguf.GGUFReader(source)
    writer = gguf.GGUFWriter(path, keys.get("general.architecture", reader.fields["general.architecture"].contents()))
    for name, field in reader.fields.items():
        if not name.startswith("GGUF.") and name not in {*keys, "general.architecture"}:
            writer.add_key_value(name, field.contents(), *field.types)
    for name, value in keys.items():
        if value is not None and name != "general.architecture":
            {str: writer.add_string, float: writer.add_float32, int: writer.add_uint32}[type(value)](name, value)
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    finish(writer)
    return Path(path)


def tensor_entry(data, name):
    """Where a tensor's rank is in a GGUF's bytes; its sizes, type and offset follow. The gguf package reads slowly."""
    return data.index(len(name).to_bytes(8, "little") + name.encode()) + 8 + len(name)


def tensor_type(data, name):
    at = tensor_entry(data, name)
    return Type(data[at + 4 + 8 * data[at]]).name.lower()
