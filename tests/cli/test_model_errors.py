"""A model that is damaged, mismatched or of another family is refused by name, before anything is converted."""

import json
import math
import os
import re
import struct
from pathlib import Path

import numpy as np
import pytest
from model_files import (
    ASK,
    CODEC,
    INDEX,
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
    resave,
    rewrite_gguf,
    write_safetensors,
)


@pytest.fixture
def refusal(motet):
    """Runs a task, and checks that its error matches each pattern and that nothing was written."""

    def check(task, model, *patterns, flags=()):
        before = set(Path().iterdir())
        message = motet(*task, "-m", model, *flags, status=2, env={"MOTET_CACHE": "cache"}).stderr.splitlines()[-1]
        for pattern in patterns:
            assert re.search(pattern, message)
        assert set(Path().iterdir()) - {Path("cache")} == before - {Path("cache")}
        assert not list(Path().glob("cache/*"))

    return check


# ---- Truncated and missing files ----


@pytest.mark.parametrize("shard", [f"{LM}/model-00002-of-00004", f"{CODEC}/model-00001-of-00002"])
def test_a_bad_shard(refusal, shard):
    path = copy(SONG_MODEL) / f"{shard}.safetensors"
    os.truncate(path, path.stat().st_size - 1)
    refusal(SING, "model", f"{path} is truncated", r"tensor \S+ needs")
    for n_bytes in 100, 3, 0:
        os.truncate(path, n_bytes)
        refusal(SING, "model", f"{path} is truncated", r"tensor \w+")
    path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n")
    refusal(SING, "model", str(path), "git lfs pull")
    path.unlink()
    refusal(SING, "model", f"{path} is missing", r"tensor \w+")


@pytest.mark.parametrize(
    ("task", "source"), [(SING, SONG_GGUF), (ASK, LLAMA_GGUF), (SING, VERSION_1 / "heartmula.gguf")]
)
def test_a_truncated_gguf(refusal, task, source):
    path = copy(source, "cut.gguf")
    os.truncate(path, path.stat().st_size - 100)
    refusal(task, path, "cut.gguf is truncated", r"tensor \S+ needs")
    os.truncate(path, 2000)
    refusal(task, path, "cut.gguf has a truncated")
    os.truncate(path, 0)
    refusal(task, path, "cut.gguf is not a GGUF")


@pytest.mark.parametrize("name", ["tokenizer.json", "gen_config.json", f"{LM}/config.json", f"{CODEC}/{INDEX}"])
def test_a_bad_side_file(refusal, name):
    path = copy(SONG_MODEL) / name
    os.truncate(path, 40)
    refusal(SING, "model", str(path))
    path.unlink()
    refusal(SING, "model", str(path).removesuffix(".index.json") + " is missing")


@pytest.mark.parametrize("weight_map", [None, {}, [], {"a": 1}, {"a": "../model.safetensors"}, {"a": ""}])
def test_an_index_must_name_files_of_its_folder(refusal, weight_map):
    path = copy(SONG_MODEL) / LM / INDEX
    edit_json(path, weight_map=weight_map)
    refusal(SING, "model", str(path))


def test_the_number_of_tensors_is_limited(refusal):
    write_safetensors(copy(LLAMA) / "model.safetensors", {}, zeros={f"t{i}": (1,) for i in range(40_000)})
    refusal(ASK, "model", "model.safetensors", "32768 tensors")


@pytest.mark.parametrize(("n_keys", "reason"), [(4096, "another family"), (4097, "limit of 4096 keys")])
def test_the_number_of_a_ggufs_keys_is_limited(refusal, n_keys, reason):
    keys = b"".join(struct.pack("<Q4sIB", 4, b"%04d" % i, 0, 0) for i in range(n_keys))
    Path("keys.gguf").write_bytes(b"GGUF" + struct.pack("<IQQ", 3, 0, n_keys) + keys)
    refusal(ASK, "keys.gguf", "keys.gguf", reason)


# ---- Mismatches ----


@pytest.mark.parametrize(
    ("part", "changes", "error"),
    [
        (LM, {"audio_vocab_size": 70}, r"audio_embeddings.weight has shape \[552, 96\], .* \[560, 96\]"),
        (LM, {"backbone_sizes": None, "backbone_flavor": "llama-3B"}, r"backbone.layers.0.sa_norm.scale has shape"),
        (CODEC, {"num_layers": 9}, r"transformer_blocks.\d.attn.q_proj.weight is missing"),
        (CODEC, {"num_layers": 1}, r"no place for tensor flow_matching.estimator.transformer_blocks.1"),
        (CODEC, {"res_kernel_size": 5}, r"decoder.1.convs.0.conv1.parametrizations.weight.original1 has shape"),
    ],
)
def test_a_song_config_of_another_model(refusal, part, changes, error):
    edit_json(copy(SONG_MODEL) / part / "config.json", **changes)
    refusal(SING, "model", rf"model/{part}/model-\S+.safetensors: ", error)


@pytest.mark.parametrize(
    ("name", "changes", "error"),
    [
        ("llama", {"num_hidden_layers": 3}, "model.layers.2.input_layernorm.weight is missing"),
        ("llama", {"num_hidden_layers": 1}, "no place for tensor model.layers.1"),
        ("llama", {"num_key_value_heads": 4}, "model.layers.0.self_attn.k_proj.weight has shape"),
        ("llama", {"model_type": "qwen3"}, "q_norm.weight is missing"),
        ("llama", {"attention_bias": True}, "model.layers.0.self_attn.q_proj.bias is missing"),
        ("llama", {"mlp_bias": True}, "model.layers.0.mlp.gate_proj.bias is missing"),
        ("qwen3", {"model_type": "llama"}, "no place for tensor model.layers.0.self_attn.[qk]_norm.weight"),
        ("qwen3", {"tie_word_embeddings": False}, "lm_head.weight is missing"),
    ],
)
def test_a_text_config_of_another_model(refusal, name, changes, error):
    edit_json(copy(TEXT_MODELS / name) / "config.json", **changes)
    refusal(ASK, "model", "model/model.safetensors: ", error)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("hidden_size", None),
        ("hidden_size", "64"),
        ("num_hidden_layers", 1.5),
        ("hidden_act", "gelu"),
        ("hidden_act", 1),
        ("rope_parameters", "llama3"),
        ("rope_parameters", {"rope_type": "yarn", "factor": 4}),
        ("use_sliding_window", True),
        ("partial_rotary_factor", 0.5),
    ],
)
def test_a_setting_that_cannot_be_followed(refusal, key, value):
    edit_json(copy(LLAMA) / "config.json", **{key: value})
    refusal(ASK, "model", "model/config.json: ", f"{key}|RoPE")


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ({"llama.block_count": 1}, "no place for tensor blk.1"),
        ({"llama.feed_forward_length": 128}, "blk.0.ffn_gate.weight has shape"),
        ({"llama.embedding_length": "64"}, "embedding_length"),
        ({"llama.expert_count": 8}, "experts"),
        ({"split.count": 3}, "llama-gguf-split --merge"),
        ({"general.architecture": "gemma3"}, "gemma3.*first tensor: rope_freqs.weight"),
    ],
)
def test_a_gguf_whose_keys_do_not_fit(refusal, keys, error):
    refusal(ASK, rewrite_gguf(LLAMA_GGUF, "odd.gguf", keys), "odd.gguf", error)


def test_a_key_that_ggml_could_not_copy(refusal):
    Path("odd.gguf").write_bytes(LLAMA_GGUF.read_bytes().replace(b"general.name", b"\0eneral.name"))
    refusal(ASK, "odd.gguf", "odd.gguf .* damaged", flags=("--weights", "f32"))


def test_swapped_folders(refusal):
    model = copy(SONG_MODEL)
    for old, new in (LM, "other"), (CODEC, LM), ("other", CODEC):
        (model / old).rename(model / new)
    refusal(SING, model, f"{LM}/config.json", "heartcodec", "audio_embeddings.weight")
    refusal(SING, SONG_MODEL, "llama/config.json", "flow_matching", flags=("--codec", LLAMA))


def test_parts_of_another_song_model(refusal, root):
    mini = root / "models/mini"
    refusal(SING, SONG_MODEL, f"mini/{CODEC}/config.json", "codebook_size", flags=("--codec", mini / CODEC))
    model = copy(mini)
    copy(SONG_MODEL / "tokenizer.json", model / "tokenizer.json")
    refusal(SING, model, "model/tokenizer.json has 576 ids", "embeddings", "512 rows")


@pytest.mark.parametrize(("task", "model"), [(SING, SONG_GGUF), (ASK, LLAMA_GGUF)])
def test_a_gguf_takes_no_other_tokenizer(refusal, task, model):
    refusal(task, model, "holds its own", flags=("--tokenizer", SONG_MODEL))


def test_the_wrong_family(refusal):
    for model in LLAMA, LLAMA_GGUF, VERSION_1 / "text-from-gguf.gguf":
        refusal(SING, model, model.name, "cannot sing", "audio_embeddings.weight")
    for model in SONG_MODEL, SONG_GGUF:
        refusal(ASK, model, model.name, "cannot ask", "model.embed_tokens.weight")
    edit_json(copy(LLAMA) / "config.json", model_type="gemma3")
    refusal(ASK, "model", "gemma3", r"first tensor: \w+\.")
    refusal(ASK, "model/model.safetensors", "name the model's folder")
    refusal(ASK, ".", "no config.json")


# ---- Values ----


@pytest.mark.parametrize(
    ("part", "name", "value"),
    [
        (LM, "backbone.layers.2.mlp.w2.weight", np.nan),
        (LM, "audio_head", -np.inf),
        (CODEC, "flow_matching.estimator.proj_out.ffn_2.weight", np.nan),
        (CODEC, "scalar_model.decoder.0.parametrizations.weight.original0", np.nan),
    ],
)
def test_a_value_that_is_not_finite(refusal, part, name, value):
    resave(copy(SONG_MODEL) / part, lambda tensors: tensors[name].put(-1, value))
    for task in ("inspect",), SING:
        refusal(task, "model", f"{part}/model.safetensors: tensor {name} holds values that are not finite")


def test_inspect_finds_a_nan_in_a_file_that_runs_in_place(refusal):
    data = bytearray((TEXT_MODELS / "llama-q8_0.gguf").read_bytes())
    data[-4:] = np.float32(np.nan).tobytes()
    Path("nan.gguf").write_bytes(data)
    refusal(("inspect",), "nan.gguf", "nan.gguf: tensor output_norm.weight holds")


def test_inspect_counts_what_the_file_holds(motet):
    data = (LLAMA / "model.safetensors").read_bytes()
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    sizes = [math.prod(entry["shape"]) for entry in header.values() if "shape" in entry]
    report = motet("inspect", "--json", "-m", LLAMA).json
    assert (report["family"], report["format"], report["types"]) == ("text", "safetensors", {"bf16": len(sizes)})
    assert (report["parameters"], report["bytes"]) == (sum(sizes), 2 * sum(sizes))
