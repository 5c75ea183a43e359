"""InstructSAM's files: its folder, and our own GGUF."""

import json
from pathlib import Path

import pytest
from model_files import SEGMENT, SEGMENT_MODEL, VERSION_1, copy, edit_json, resave, tensor_type
from parity_cases import PARITY, check_case, errors_of, run_case

CASE = "instructsam/three-phrases-exif"
SAM = "model.grounding_model.model"


def refusal(motet, model, task=SEGMENT):
    return motet(*task, "-m", model, status=2).stderr.splitlines()[-1]


def test_a_converted_model_gives_the_references_result(motet):
    motet("convert", "-m", SEGMENT_MODEL, "-o", "segment.gguf", "--weights", "f32")
    check_case(motet, CASE, "-m", Path("segment.gguf").resolve())


def test_a_model_of_version_1_still_gives_the_references_result(motet):
    check_case(motet, CASE, "-m", VERSION_1 / "instructsam.gguf")


@pytest.mark.parametrize("kernels", [None, "stock"], ids=["ours", "stock"])
def test_the_default_types_stay_near_the_reference(motet, kernels):
    trace = run_case(motet, CASE, "--weights", "q8_0", env={"MOTET_KERNELS": kernels})
    # The bound for Q8_0 that the text models have; a misread tensor gives about 1.
    assert max(error for name, error in errors_of(CASE, trace).items() if name != "masks") < 0.05


def test_only_the_language_model_follows_weights_down(motet):
    motet("convert", "-m", SEGMENT_MODEL, "-o", "small.gguf", "--weights", "q4_0")
    data = Path("small.gguf").read_bytes()
    types = {"layer.1.up": "q4_0", "vision.1.up": "f16", "encoder.1.up": "f16", "fusion.1.up": "f16"}
    assert {name: tensor_type(data, name) for name in types} == types


@pytest.mark.parametrize(
    "name",
    [
        "model.mask_queries",
        "model.visual.blocks.1.attn.qkv.bias",
        "model.visual.blocks.2.norm2.bias",
        f"{SAM}.vision_encoder.backbone.layers.3.mlp.fc1.bias",
        f"{SAM}.mask_decoder.pixel_decoder.conv_layers.1.weight",
    ],
)
def test_a_missing_tensor_is_named(motet, name):
    resave(copy(SEGMENT_MODEL), lambda tensors: tensors.pop(name))
    assert f"model.safetensors: tensor {name} is missing" in refusal(motet, "model")


def test_without_its_own_sam_config_the_published_sizes_are_expected(motet):
    edit_json(copy(SEGMENT_MODEL) / "config.json", mask_decoder_model="facebook/sam3")
    assert "needs [1024, 3, 14, 14]" in refusal(motet, "model")


@pytest.mark.parametrize(("key", "value"), [("image_std", [0.5, 0.27, 0.5]), ("resample", 2), ("rescale_factor", 1)])
def test_another_treatment_of_pixels_is_refused(motet, key, value):
    path = copy(SEGMENT_MODEL) / "processor_config.json"
    edit_json(path, image_processor=json.loads(path.read_bytes())["image_processor"] | {key: value})
    assert key in refusal(motet, "model")


def test_another_activation_in_the_detector_is_refused(motet):
    path = copy(SEGMENT_MODEL) / "sam3/config.json"
    path.write_text(path.read_text().replace('"relu"', '"gelu"'))
    assert "hidden_act must be relu" in refusal(motet, "model")


def test_the_head_is_tied_whatever_text_config_says(motet):
    path = copy(SEGMENT_MODEL) / "config.json"
    edit_json(path, text_config=json.loads(path.read_bytes())["text_config"] | {"tie_word_embeddings": False})
    check_case(motet, "instructsam/greedy", "-m", path.parent.resolve())


def test_each_family_refuses_the_others_tasks(motet):
    assert "cannot sing" in refusal(motet, SEGMENT_MODEL, ("sing", "-o", "song.wav"))
    assert "cannot segment" in refusal(motet, PARITY / "text/models/qwen3vl-bf16.gguf")
