"""motet convert, our own GGUF, and the cache of converted models."""

import contextlib
import os
import re
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from model_files import (
    ASK,
    CODEC,
    LLAMA,
    LLAMA_GGUF,
    LM,
    SING,
    SONG_GGUF,
    SONG_MODEL,
    TEXT_MODELS,
    VERSION_1,
    copy,
    edit_json,
    read_tensors,
    resave,
    rewrite_gguf,
    same,
    tensor_entry,
    tensor_type,
    trace_of,
    wide_llama,
    write_safetensors,
)
from parity_cases import PARITY, check_case
from speech_files import read_until, running

# Bounds on the logits' relative error. A model this narrow feels rounding keenly; a misread tensor gives about 1.
BOUNDS = {"f32": 2e-4, "f16": 0.005, "bf16": 0.03, "q8_0": 0.05, "q6_k": 0.07, "q5_k": 0.1, "q4_k": 0.2, "q4_0": 0.4}


def listing(folder):
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.glob("*")}


def convert(motet, source, *flags):
    motet("convert", "-m", source, "-o", "converted.gguf", *flags)
    return Path("converted.gguf").resolve()


# ---- motet convert ----


@pytest.mark.parametrize("weights", BOUNDS)
def test_a_converted_model_stands_alone_and_is_near_the_reference(motet, cache, weights):
    source = copy(TEXT_MODELS / "qwen3")
    model = convert(motet, source, "--weights", weights)
    shutil.rmtree(source)
    assert tensor_type(model.read_bytes(), "layer.1.down") == weights
    expected = PARITY / "text/qwen3/expect.safetensors"
    check_case(motet, "text/qwen3", "-m", model, "--weights", "native", replay=expected, tolerance=BOUNDS[weights])
    assert not cache.exists()


@pytest.mark.parametrize(
    ("task", "source", "flags"),
    [
        (SING, SONG_MODEL, ()),
        (SING, SONG_MODEL, ("--weights", "bf16", "--codec-weights", "bf16")),
        (SING, SONG_MODEL, ("--weights", "q4_0", "--codec-weights", "q8_0")),
        (SING, SONG_MODEL, ("--weights", "native")),
        (SING, SONG_GGUF, ()),
        (ASK, LLAMA_GGUF, ("--weights", "q4_0")),
        (ASK, TEXT_MODELS / "llama-biases-f16.gguf", ()),
        (ASK, VERSION_1 / "text-from-gguf.gguf", ("--weights", "f32")),
    ],
)
def test_a_converted_model_equals_its_source_run_with_the_same_flags(motet, cache, task, source, flags):
    model = convert(motet, copy(source), *flags)
    Path("model").rename("moved")
    trace = trace_of(motet, task, model)
    assert not cache.exists()
    assert same(trace, trace_of(motet, task, source, *flags))
    assert len({motet("inspect", "--json", "-m", each).json["identity"] for each in (model, source)}) == 1


def test_sensitive_tensors_keep_their_precision(motet):
    data = convert(motet, "mini", "--weights", "q4_k", "--codec-weights", "q8_0").read_bytes()
    floors = {
        "q4_k": "depth.0.down",
        "q8_0": "text head.0 head.7 depth.input backbone.0.q flow.0.0.up",
        "f16": "audio depth.inputs.0 style flow.condition flow.0.from_x flow.1.out flow.0.time.in scalar.1.weight",
        "f32": "unconditional backbone.norm style.bias flow.codebook.0.rows flow.0.0.offsets scalar.2.slope",
    }
    for floor, names in floors.items():
        assert {name: tensor_type(data, name) for name in names.split()} == dict.fromkeys(names.split(), floor)
    data = convert(motet, LLAMA, "--weights", "q4_0").read_bytes()
    assert [tensor_type(data, name) for name in ("layer.0.q", "embeddings", "head")] == ["q4_0", "q8_0", "q8_0"]
    assert tensor_type(convert(motet, TEXT_MODELS / "llama-biases").read_bytes(), "layer.0.q") == "f16"


def test_the_default_types(motet):
    report = motet("inspect", "--json", "-m", convert(motet, SONG_MODEL)).json
    assert (report["format"], report["weights"], report["codec-weights"]) == ("Motet GGUF", "q8_0", "f16")


def test_a_value_too_large_for_16_bits_is_not_made_infinite(motet):
    model = copy(LLAMA)
    resave(model, lambda tensors: tensors["model.layers.1.mlp.up_proj.weight"][3].fill(1e5))
    message = motet("convert", "-m", model, "--weights", "f16", "-o", "out.gguf", status=2).stderr
    assert "model.layers.1.mlp.up_proj.weight" in message
    assert "--weights f32" in message
    assert os.listdir() == ["model"]
    convert(motet, model, "--weights", "f32")


# ---- Versions of the format ----


def test_a_newer_version_is_refused(motet):
    model = rewrite_gguf(VERSION_1 / "text-from-gguf.gguf", "future.gguf", {"motet.version": 1000})
    assert "future.gguf is in version 1000" in motet(*ASK, "-m", model, status=2).stderr


@pytest.mark.parametrize(
    ("name", "case"), [("text-from-folder", "text/qwen3"), ("text-from-gguf", "text/llama-gguf-q8_0")]
)
def test_text_models_of_version_1_still_give_the_references_result(motet, name, case):
    check_case(motet, case, "-m", VERSION_1 / f"{name}.gguf")


def test_a_song_model_of_version_1_still_gives_the_references_result(motet):
    # The tensors that conversion computes were rounded to F16.
    check_case(motet, "heartmula/gguf", "-m", VERSION_1 / "heartmula.gguf", tolerance=BOUNDS["f16"])


# ---- The cache ----


def test_a_model_is_converted_once_however_its_path_is_typed(motet, cache):
    model = copy(SONG_MODEL)
    Path("link").symlink_to(model)
    motet(*SING, "-m", model, "--codes-only")
    first = listing(cache)
    assert len(first) == 1
    for path in model.resolve(), "link/", f"./model/{LM}":
        motet(*SING, "-m", path, "--codes-only")
    assert listing(cache) == first
    motet(*SING, "-m", model, "--codes-only", "--weights", "f16")
    assert listing(cache).items() > first.items()


@pytest.mark.parametrize(("variable", "place"), [("XDG_CACHE_HOME", "motet"), ("HOME", ".cache/motet")])
def test_where_the_cache_is(motet, variable, place):
    motet(*ASK, "-m", LLAMA, env={"MOTET_CACHE": None, "XDG_CACHE_HOME": None, variable: Path.cwd()})
    assert len(listing(Path(place))) == 1


def change_a_weight_unseen(model):
    """The file keeps its inode, its size and its modification time."""
    path, before = model / "model.safetensors", (model / "model.safetensors").stat()
    tensors = read_tensors(model)
    tensors["model.layers.1.mlp.down_proj.weight"][-1] += 1
    write_safetensors(path, tensors)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (path.stat().st_ino, path.stat().st_size) == (before.st_ino, before.st_size)


def change_the_rope_factor(model):
    """The converted file holds a tensor that is computed from it."""
    path = model / "config.json"
    path.write_text(path.read_text().replace('"factor": 8.0', '"factor": 2.0'))


def change_the_tokenizer(model):
    edit_json(model / "tokenizer.json", post_processor=None)


@pytest.mark.parametrize("change", [change_a_weight_unseen, change_the_rope_factor, change_the_tokenizer])
def test_a_changed_source_is_never_served_stale(motet, cache, change):
    model = copy(LLAMA)
    resave(model)
    before = trace_of(motet, ASK, model)
    change(model)
    after = trace_of(motet, ASK, model)
    assert not same(after, before)
    assert same(after, trace_of(motet, ASK, model, env={"MOTET_CACHE": "fresh"}))
    assert len(listing(cache)) == 1


def test_a_changed_codec_is_converted_again(motet, cache):
    model = copy(SONG_MODEL)
    resave(model / CODEC)
    before = trace_of(motet, SING, model)
    resave(model / CODEC, lambda tensors: tensors["scalar_model.decoder.7.bias"].fill(1))
    assert not same(trace_of(motet, SING, model), before)


def test_a_damaged_cache_file_heals(motet, cache):
    trace = trace_of(motet, ASK, LLAMA)
    (path,) = cache.iterdir()
    whole = path.read_bytes()
    at = tensor_entry(whole, "layer.1.ffn_norm")
    cuts = [b"", whole[:100], whole[:-1000]]
    for damaged in *cuts, bytes(len(whole)), whole[: at - 1] + b"?" + whole[at:], LLAMA_GGUF.read_bytes():
        path.write_bytes(damaged)
        assert same(trace_of(motet, ASK, LLAMA), trace)
        assert path.read_bytes() == whole


def test_with_no_usable_cache_a_small_model_runs_and_a_large_one_says_why_not(motet):
    trace = trace_of(motet, ASK, LLAMA)
    Path("file").touch()
    unwritable = {"MOTET_CACHE": "file/cache"}
    assert same(trace_of(motet, ASK, LLAMA, env=unwritable), trace)
    assert same(trace_of(motet, ASK, LLAMA, env=dict.fromkeys(["MOTET_CACHE", "XDG_CACHE_HOME", "HOME"])), trace)
    message = motet(*ASK, "-m", wide_llama(3_000_000), "--weights", "f32", env=unwritable, status=1).stderr
    assert "file/cache" in message
    assert "MOTET_CACHE" in message


@contextlib.contextmanager
def converting(motet, folder, *args):
    """A process that has a file open in the folder."""
    with motet.start(*args) as process:
        descriptors, is_open = Path(f"/proc/{process.pid}/fd"), False
        while not is_open:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.001)
            with contextlib.suppress(FileNotFoundError):
                paths = [link.readlink() for link in descriptors.iterdir()]
                is_open = any(path.parent == folder and path.suffix != ".lock" for path in paths)
        try:
            yield process
        finally:
            process.kill()


WAITING = b"Waiting for another program that is converting"


def test_two_first_runs_at_once_convert_once(motet, cache, faulty_disk):
    args = (*ASK, "-m", wide_llama(100_000))
    with converting(motet, cache, *args) as first:
        first.send_signal(signal.SIGSTOP)
        with running(motet, *args) as impatient:
            read_until(impatient.stderr, WAITING)
            impatient.send_signal(signal.SIGINT)
            assert impatient.wait() == 130
        with running(motet, *args, env=faulty_disk(log="calls")) as second:
            read_until(second.stderr, WAITING)
            first.send_signal(signal.SIGCONT)
            assert first.communicate()[0] == second.communicate()[0]
    assert (first.returncode, second.returncode, len(listing(cache))) == (0, 0, 1)
    assert set(Path("calls").read_text().split()) == {"write"}  # Its answer, and nothing to any file.


def test_a_waiter_takes_over_from_a_conversion_that_is_killed(motet, cache):
    args = (*ASK, "-m", wide_llama(100_000))
    with converting(motet, cache, *args) as first:
        first.send_signal(signal.SIGSTOP)
        with running(motet, *args) as second:
            read_until(second.stderr, WAITING)
            first.kill()
            answer = second.communicate()[0]
    kept = listing(cache)
    assert (second.returncode, len(kept)) == (0, 1)
    assert (motet(*args).raw, listing(cache)) == (answer, kept)


def test_free_space_is_checked_before_converting(motet, cache, faulty_disk):
    model, env = wide_llama(3_000_000), faulty_disk(free=1e8, log="calls")
    for args in ASK, ("convert", "-o", "out.gguf"):
        message = motet(*args, "-m", model, "--weights", "f32", env=env, status=1).stderr
        needed = float(re.search(r"needs ([\d.]+) GB, .* only 0\.10 GB of free space; .*--weights", message)[1])
        assert needed == pytest.approx((model / "model.safetensors").stat().st_size / 1e9, abs=0.01)
    assert (listing(cache), Path("calls").read_text()) == ({}, "")


@pytest.mark.parametrize("command", [ASK, ("convert", "-o", "cache/out.gguf")], ids=["ask", "convert"])
def test_ctrl_c_while_converting_leaves_nothing(motet, cache, command):
    cache.mkdir()
    with converting(motet, cache, *command, "-m", wide_llama(1_000_000)) as process:
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert not listing(cache)


def test_a_source_that_changes_during_conversion_is_not_kept(motet, cache):
    model = wide_llama(200_000)
    cache.mkdir()
    with converting(motet, cache, "convert", "-m", model, "-o", "cache/out.gguf") as process:
        while process.poll() is None:
            os.utime(model / "model.safetensors")
            time.sleep(0.005)
        assert (process.returncode, b"changed while" in process.stderr.read()) == (1, True)
    assert not listing(cache)


@pytest.mark.parametrize("weights", ["q8_0", "q4_0"])
def test_packed_weights_give_the_bytes_of_a_file_that_runs_in_place(motet, cache, weights):
    packed = trace_of(motet, (*ASK, "--weights", weights), LLAMA)
    (path,) = cache.iterdir()
    if b"motet.is_packed" not in path.read_bytes():
        pytest.skip("stock ggml serves on this machine")
    motet("convert", "-m", LLAMA, "--weights", weights, "-o", "plain.gguf")
    assert same(trace_of(motet, ASK, "plain.gguf"), packed)
    assert list(cache.iterdir()) == [path]
    motet("convert", "-m", LLAMA, "--weights", weights, "--pack", "-o", "packed.gguf")
    assert b"motet.is_packed" in Path("packed.gguf").read_bytes()
    assert same(trace_of(motet, ASK, "packed.gguf"), packed)
    assert list(cache.iterdir()) == [path]
    trace_of(motet, (*ASK, "--weights", weights), LLAMA, env={"MOTET_KERNELS": "stock"})
    assert len(list(cache.iterdir())) == 2
    assert same(trace_of(motet, (*ASK, "--pack"), "plain.gguf"), packed)
    assert len(list(cache.iterdir())) == 3


@pytest.mark.parametrize("weights", ["q8_0", "q4_0"])
def test_a_packed_file_unpacks_to_the_plain_one(motet, cache, weights):
    """But for the stamp of the file that each was made from. Some rows are long, and some fill no panel."""
    source, sizes, draw = copy(LLAMA), {"intermediate_size": 4160, "vocab_size": 1001}, np.random.default_rng(1)

    def widen(tensors):
        for name, values in tensors.items():
            size = sizes["intermediate_size"] if ".mlp." in name else sizes["vocab_size"]
            if "down_proj" in name:
                tensors[name] = draw.standard_normal((values.shape[0], size), np.float32)
            elif ".mlp." in name or (".layers." not in name and values.ndim == 2):
                tensors[name] = draw.standard_normal((size, values.shape[1]), np.float32)

    resave(source, widen)
    edit_json(source / "config.json", **sizes)

    def twice(*flags, again=()):
        motet("convert", "-m", source, "--weights", weights, *flags, "-o", "once.gguf")
        data = convert(motet, "once.gguf", *again).read_bytes()
        at = data.index(b"motet.source_stamp") + len("motet.source_stamp") + 4
        return data[:at] + data[at + 8 :]

    for again in (), ("--weights", "f32"):
        assert twice("--pack", again=again) == twice(again=again)


def test_a_file_from_the_cache_names_no_path_once_it_is_converted(motet, cache):
    motet(*ASK, "-m", LLAMA)
    (path,) = cache.iterdir()
    assert bytes(LLAMA) in path.read_bytes()
    assert bytes(LLAMA) not in convert(motet, path).read_bytes()
