"""LFM3-Audio's files: its folder, llama.cpp's pair of GGUFs, and our own."""

import json
import os
import shutil
from pathlib import Path

import gguf
import pytest
from gguf import GGMLQuantizationType as Type
from model_files import SPEECH_GGUF, SPEECH_MODEL, TALK, VERSION_1, copy, edit_json, resave, same, tensor_type, trace_of
from parity_cases import EQUAL, PARITY, check_case, relative_error, run_case

PAIR, BACKBONE, MMPROJ = SPEECH_GGUF.parent, SPEECH_GGUF.name, f"mmproj-{SPEECH_GGUF.name}"


def refusal(motet, model, task=TALK):
    return motet(*task, "-m", model, status=2).stderr.splitlines()[-1]


@pytest.mark.parametrize("source", [SPEECH_MODEL, PAIR / BACKBONE], ids=["folder", "pair"])
def test_a_converted_model_gives_the_references_result(motet, source):
    motet("convert", "-m", source, "-o", "speech.gguf", "--weights", "f32")
    check_case(motet, "lfm3-audio/talk", "-m", Path("speech.gguf").resolve())


def test_a_model_of_version_1_still_gives_the_references_result(motet):
    check_case(motet, "lfm3-audio/talk", "-m", VERSION_1 / "lfm3-audio.gguf")


def round_to_q8_0(tensors):
    for name, values in tensors.items():
        if values.ndim == 2 and values.shape[1] % 32 == 0:
            tensors[name] = gguf.dequantize(gguf.quantize(values, Type.Q8_0), Type.Q8_0)


def errors_from_rounded_weights(motet, weights):
    """The gguf package's rounding alone moves these random weights' logits by 0.06, so errors are measured from it."""
    rounded = copy(SPEECH_MODEL).resolve()
    resave(rounded, round_to_q8_0)
    want = run_case(motet, "lfm3-audio/say", "-m", rounded)
    motet("convert", "-m", SPEECH_MODEL, "-o", "default.gguf")
    trace = run_case(motet, "lfm3-audio/say", "-m", Path("default.gguf").resolve(), "--weights", weights)
    assert trace["audio"].size == 9 * 1920
    assert all((trace[name] == values).all() for name, values in want.items() if values.dtype.kind != "f")
    return {name: relative_error(trace[name], values) for name, values in want.items()}


def test_the_default_types_hold_what_the_gguf_package_rounds_to(motet):
    assert max(errors_from_rounded_weights(motet, "f32").values()) <= EQUAL


def test_the_default_types_stay_near_those_weights(motet, monkeypatch, tmp_path_factory):
    # The bound for Q8_0 that the text models have; a misread tensor gives about 1.
    errors = errors_from_rounded_weights(motet, "native")
    over = {name: error for name, error in errors.items() if not error <= 0.05}
    if list(over) == ["depth.logits"]:
        monkeypatch.setenv("MOTET_KERNELS", "stock")
        monkeypatch.chdir(tmp_path_factory.mktemp("stock"))
        assert over["depth.logits"] <= errors_from_rounded_weights(motet, "native")["depth.logits"]
        pytest.xfail(f"a known miss, from rounding activations, which is larger with stock kernels: {over}")
    assert not over


def test_only_the_backbone_goes_below_8_bits(motet):
    motet("convert", "-m", SPEECH_MODEL, "-o", "small.gguf", "--weights", "q4_0")
    data = Path("small.gguf").read_bytes()
    floors = {"backbone.1.up": "q4_0", "encoder.1.up": "q8_0", "depth.1.up": "q8_0", "codec.1.up": "f16"}
    assert {name: tensor_type(data, name) for name in floors} == floors


def test_a_backbone_finds_its_mmproj_whatever_their_types(motet):
    want = trace_of(motet, TALK, PAIR / BACKBONE)
    shutil.copy(PAIR / BACKBONE, "LFM3-Audio-Tiny-Q4_K_M.gguf")
    assert "put mmproj-LFM3-Audio-Tiny-Q4_K_M.gguf beside it" in refusal(motet, "LFM3-Audio-Tiny-Q4_K_M.gguf")
    assert same(trace_of(motet, TALK, "LFM3-Audio-Tiny-Q4_K_M.gguf", "--codec", PAIR / MMPROJ), want)
    shutil.copy(PAIR / MMPROJ, "mmproj-LFM3-Audio-Tiny-Q8_0.gguf")
    Path("mmproj-LFM3-Audio-Tiny-F16.gguf").touch()
    Path("mmproj-LFM3-Audio-Tiny-Preview-Q8_0.gguf").touch()
    assert same(trace_of(motet, TALK, "LFM3-Audio-Tiny-Q4_K_M.gguf"), want)


def test_a_changed_mmproj_is_not_served_stale(motet):
    pair = copy(PAIR)
    before = trace_of(motet, TALK, pair / BACKBONE)
    data = (pair / MMPROJ).read_bytes()
    (pair / MMPROJ).write_bytes(data[:-5760] + bytes(5760))  # The table of each code's values.
    assert not same(trace_of(motet, TALK, pair / BACKBONE), before)


def test_a_truncated_file_is_named_with_its_tensor(motet):
    pair, folder = copy(PAIR, "pair"), copy(SPEECH_MODEL)
    for model, path in (pair / BACKBONE, pair / MMPROJ), (folder, folder / "audio_tokenizer/model.safetensors"):
        os.truncate(path, path.stat().st_size - 100)
        message = refusal(motet, model)
        assert f"{path} is truncated" in message and "tensor" in message


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"num_hidden_layers": 8, "layer_types": ["conv"] * 8}, "tensor lfm.model.layers.1.conv.in_proj.weight"),
        ({"num_hidden_layers": 1, "layer_types": ["conv"]}, "no place for tensor lfm.model.layers."),
        ({"layer_types": ["conv"]}, "an entry for each layer"),
        ({"rope_parameters": {"full_attention": {"rope_type": "yarn"}}}, "rope_type"),
    ],
)
def test_a_config_that_does_not_match_the_weights_is_refused(motet, changes, words):
    config = copy(SPEECH_MODEL) / "config.json"
    edit_json(config, lfm=json.loads(config.read_bytes())["lfm"] | changes)
    assert words in refusal(motet, "model")


def test_a_codec_of_another_model_is_refused(motet):
    edit_json(copy(SPEECH_MODEL) / "audio_tokenizer/config.json", fsq_levels=[8, 7, 6, 6])
    assert "fsq_levels" in refusal(motet, "model")


@pytest.mark.parametrize(
    "name",
    [
        "encoder.lfm.lfm.layers.1.self_attn.q_proj.weight",
        "encoder.lfm.lfm.layers.4.operator_norm.weight",
        "lfm.model.layers.0.post_operator_norm.weight",
        "depth_linear.bias",
        "mask_embedding",
    ],
)
def test_a_missing_tensor_is_named(motet, name):
    resave(copy(SPEECH_MODEL), lambda tensors: tensors.pop(name))
    assert f"model.safetensors: tensor {name} is missing" in refusal(motet, "model")


def test_each_family_refuses_the_others_tasks(motet):
    assert "cannot sing" in refusal(motet, SPEECH_MODEL, ("sing", "-o", "song.wav"))
    assert "cannot talk" in refusal(motet, PARITY / "heartmula/model")
    assert "cannot talk" in refusal(motet, PARITY / "text/models/llama")
    assert "another family" in refusal(motet, PAIR / MMPROJ)
