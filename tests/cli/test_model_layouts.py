"""The same weights give the same result, however they are stored."""

import json
import shutil
from pathlib import Path

import gguf
import pytest
from model_files import (
    ASK,
    CODEC,
    INDEX,
    LLAMA,
    LM,
    SIDE_FILES,
    SING,
    SONG_GGUF,
    SONG_MODEL,
    TEXT_MODELS,
    audio_cpp_q8_0_type,
    copy,
    edit_json,
    resave,
    rewrite_gguf,
    same,
    trace_of,
    write_audio_cpp,
)
from parity_cases import check_case


@pytest.fixture(scope="module")
def sings_the_same(motet):
    """Compares with the reference's folder, which the parity cases check."""
    known = {}

    def check(model, *flags):
        known.update(known or trace_of(motet, SING, SONG_MODEL, "--weights", "f32"))
        return same(trace_of(motet, SING, model, "--weights", "f32", *flags), known)

    return check


def comfy_folder():
    model = copy(SONG_MODEL)
    (model / LM).rename(model / f"{LM}-happy-new-year")
    (model / CODEC).rename(model / f"{CODEC}-20260123")
    (model / "HeartMuLaGen").mkdir()
    for name in "tokenizer.json", "gen_config.json", "config.json":
        (model / name).rename(model / "HeartMuLaGen" / name)
    return model


def test_folders_may_keep_their_repositories_names(motet, sings_the_same):
    model = comfy_folder()
    ids = motet("tokenize", "-m", SONG_MODEL, input="a song").json
    for named in model, model / f"{LM}-happy-new-year":
        assert sings_the_same(named)
        assert motet("tokenize", "-m", named, input="a song").json == ids


@pytest.mark.parametrize("name", [LM, f"{LM}/", CODEC])
def test_a_part_finds_the_rest_beside_it(sings_the_same, name):
    assert sings_the_same(f"{SONG_MODEL}/{name}")


def test_links_are_followed_either_way(sings_the_same):
    Path("link").symlink_to(SONG_MODEL / LM)
    assert sings_the_same("link")
    model = copy(SONG_MODEL)
    Path("disk").mkdir()
    (model / LM).symlink_to((model / LM).rename("disk/weights").resolve())
    assert sings_the_same(f"{model / LM}/")


def test_parts_may_be_anywhere(motet, sings_the_same):
    lm = copy(SONG_MODEL / LM, "ünï code")
    assert "--codec" in motet(*SING, "-m", lm, status=2).stderr
    assert "--tokenizer" in motet(*SING, "-m", lm, "--codec", SONG_MODEL / CODEC, status=2).stderr
    assert sings_the_same(lm, "--codec", SONG_MODEL / CODEC, "--tokenizer", SONG_MODEL)


def test_version_chooses_among_several_language_models(motet, sings_the_same):
    model = comfy_folder()
    other = copy(SONG_MODEL / LM, model / "HeartMuLa-oss-7B")
    resave(other, lambda tensors: tensors["backbone.norm.scale"].fill(1))
    assert "2 others" in motet(*SING, "-m", model, status=2).stderr
    assert "HeartMuLa-oss-9B" in motet(*SING, "-m", model, "--version", "9B", status=2).stderr
    assert sings_the_same(model, "--version", "3B-happy-new-year")
    assert not sings_the_same(model, "--version", "7B")


@pytest.mark.parametrize(("dtype", "n_shards"), [("F32", 1), ("F16", 3), ("BF16", 1)])
def test_any_float_type_in_one_file_or_shards(motet, sings_the_same, dtype, n_shards):
    song, text = copy(SONG_MODEL), copy(LLAMA, "text")
    for folder in song / LM, song / CODEC, text:
        resave(folder, dtype=dtype, n_shards=n_shards)
    assert sings_the_same(song)
    check_case(motet, "text/llama", "-m", text.resolve())


def test_one_whole_file_comes_before_an_old_index(sings_the_same):
    model = copy(SONG_MODEL)
    resave(model / LM)
    shutil.copy(SONG_MODEL / LM / INDEX, model / LM)
    assert sings_the_same(model)


def test_the_codec_may_be_nested_under_decoder(sings_the_same):
    model = copy(SONG_MODEL)
    resave(model / CODEC, lambda tensors: tensors.update({f"decoder.{n}": tensors.pop(n) for n in list(tensors)}))
    assert sings_the_same(model)


def test_configs_saved_on_windows(sings_the_same):
    model = copy(SONG_MODEL)
    for path in model.rglob("*.json"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert sings_the_same(model)


# ---- audio.cpp's GGUF ----


@pytest.mark.parametrize(("side_files", "shapes"), [("contents", True), ("data", False)])
def test_older_audio_cpp_files(sings_the_same, side_files, shapes):
    write_audio_cpp("song.gguf", side_files=side_files, shapes=shapes)
    assert sings_the_same("song.gguf")


def test_side_files_may_lie_beside_a_gguf(motet, sings_the_same):
    write_audio_cpp("song.gguf", side_files=None)
    for name in SIDE_FILES:
        assert f"{name} is missing" in motet(*SING, "-m", "song.gguf", status=2).stderr
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy(SONG_MODEL / name, name)
    assert sings_the_same("song.gguf")
    assert motet("tokenize", "-m", "song.gguf", input="la").json == motet("tokenize", "-m", SONG_GGUF, input="la").json


def test_audio_cpp_q8_0_holds_what_the_gguf_package_reads_from_it(motet):
    def round_as_stored(tensors):
        for name, values in tensors.items():
            kind = audio_cpp_q8_0_type(name, values)
            values[...] = gguf.dequantize(gguf.quantize(values, kind), kind)

    write_audio_cpp("song.gguf", audio_cpp_q8_0_type)
    rounded = copy(SONG_MODEL)
    resave(rounded / LM, round_as_stored)
    resave(rounded / CODEC, round_as_stored)
    assert same(*(trace_of(motet, SING, model, "--weights", "f32") for model in ("song.gguf", rounded)))
    assert "song.gguf (q8_0)" in motet(*SING, "-m", "song.gguf").stderr


# ---- Text models ----


@pytest.mark.parametrize(("name", "type_key"), [("llama", "rope_type"), ("llama-biases", "type"), ("qwen3", None)])
def test_configs_of_transformers_4(motet, name, type_key):
    model = copy(TEXT_MODELS / name)
    rope = json.loads((model / "config.json").read_bytes())["rope_parameters"]
    base, rope[type_key] = rope.pop("rope_theta"), rope.pop("rope_type")
    edit_json(model / "config.json", rope_parameters=None, rope_theta=base, rope_scaling=rope if type_key else None)
    check_case(motet, f"text/{name}", "-m", model.resolve())


@pytest.mark.parametrize("is_listed", [False, True])
def test_a_chat_template_may_be_in_the_tokenizers_config(motet, is_listed):
    model = copy(LLAMA)
    template = (model / "chat_template.jinja").rename("template").read_text()
    listed = [{"name": "tool_use", "template": "other"}, {"name": "default", "template": template}]
    edit_json(model / "tokenizer_config.json", chat_template=listed if is_listed else template)
    check_case(motet, "text/llama-gguf-f16", "-m", model.resolve())


def test_tensors_that_transformers_once_saved_are_passed_over(motet):
    def add_spares(tensors):
        tensors["lm_head.weight"] = 0 * tensors["model.embed_tokens.weight"]
        tensors["model.layers.0.self_attn.rotary_emb.inv_freq"] = tensors["model.norm.weight"][:16]

    model = copy(TEXT_MODELS / "qwen3")
    resave(model, add_spares)
    check_case(motet, "text/qwen3", "-m", model.resolve())


@pytest.mark.parametrize("key", ["scaling.factor", "scale_linear"])
def test_a_rope_factor_with_no_type_is_linear_as_in_llama_cpp(motet, key):
    keys = {"llama.rope.scaling.type": None, "llama.rope.scaling.factor": None} | {f"llama.rope.{key}": 2.0}
    model = rewrite_gguf(TEXT_MODELS / "llama-biases-f16.gguf", "old.gguf", keys)
    check_case(motet, "text/llama-biases-gguf-f16", "-m", model.resolve())


@pytest.mark.parametrize("name", ["llama-f16", "llama-q8_0", "qwen3-bf16"])
def test_a_llama_cpp_file_runs_in_place(motet, name):
    model, kind = name.split("-")
    case = f"text/{model}-gguf-{kind}"
    flags = ("--weights", "native", "--replay", TEXT_MODELS.parent.parent / case / "expect.safetensors")
    check_case(
        motet, case, *flags, tolerance=0.005 if kind == "f16" else 0.05, env={"MOTET_CACHE": Path.cwd() / "cache"}
    )
    assert not Path("cache").exists()


def test_a_text_models_tokenizer_may_be_elsewhere(motet):
    model = copy(LLAMA)
    (model / "tokenizer.json").unlink()
    assert same(trace_of(motet, ASK, model, "--tokenizer", LLAMA), trace_of(motet, ASK, LLAMA))
