"""Whisper's arithmetic, its fall back on temperature, and its folders. Most of this runs on a small random checkpoint.

test_parity.py runs the real whisper-tiny's greedy cases, and test_whisper_words.py judges its words."""

import json
import os
import zlib
from pathlib import Path

import numpy as np
import pytest
from model_files import edit_json, resave
from parity_cases import PARITY, check_case
from safetensors.numpy import load_file
from speech_files import record, sound
from tokenizers import Tokenizer

from tools import random_whisper

CASES = PARITY / "whisper"
CONFIG, GENERATION = "config.json", "generation_config.json"


def cases_in(folder):
    return [f"whisper/{folder}/{name}" for name in sorted(os.listdir(CASES / folder))]


@pytest.fixture
def model():
    return random_whisper.write(Path("model").resolve())


@pytest.fixture
def transcribe(motet, model):
    """Runs the random checkpoint on two seconds of noise."""
    record("a.wav", sound(2))
    return lambda *flags, **run: motet("transcribe", "a.wav", "-m", model, "--timestamps=never", *flags, **run)


@pytest.mark.parametrize("case", cases_in("search"))
def test_real_weights_choose_the_tokens_that_transformers_did(motet, case):
    check_case(motet, case)


@pytest.mark.parametrize("kernels", [None, "stock"], ids=["ours", "stock"])
@pytest.mark.parametrize("case", cases_in("random"))
def test_another_shape_computes_what_transformers_did(motet, model, case, kernels):
    check_case(motet, case, "-m", model, env={"MOTET_KERNELS": kernels})


def test_the_text_is_what_the_tokens_spell_however_the_tokenizer_is_stored(transcribe, model):
    text = transcribe("--trace", "trace").stdout
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    words = [token for token in load_file("trace")["tokens"].tolist() if token < random_whisper.END]
    assert len(set(words)) > 5 and text == tokenizer.decode(words).strip() + "\n"
    tokenizer.model.save(str(model))
    (model / "tokenizer.json").unlink()
    assert transcribe().stdout == text


def test_max_length_leaves_out_the_prompt_and_what_is_not_followed_is_named(transcribe, model):
    edit_json(model / GENERATION, max_length=5, repetition_penalty=1.2)
    assert "repetition_penalty" in transcribe("--trace", "trace").stderr
    assert len(load_file("trace")["tokens"]) == 5


def compression_of(tokens):
    """As transformers measures it, for a vocabulary that needs two bytes."""
    data = np.array(tokens, "<u2").tobytes()
    return len(data) / len(zlib.compress(data))


def test_a_text_that_loops_is_written_again_hotter(transcribe, model):
    def tokens(*flags, **generation):
        edit_json(model / GENERATION, **generation)
        transcribe("--trace", "trace", *flags)
        return load_file("trace")["tokens"].tolist()

    resave(model, lambda tensors: tensors.update({"model.decoder.embed_positions.weight": np.zeros((64, 96), "f4")}))
    greedy = tokens(logprob_threshold=-1000)
    assert compression_of(greedy) > 2

    hotter = tokens(temperature=[0, 3])
    assert len(hotter) > 10 and compression_of(hotter) <= 1.35
    assert tokens(temperature=[0, 3, 0]) == hotter, "the first text that passes is kept"
    assert tokens("--seed", 1) != hotter
    assert tokens(temperature=None) != greedy, "the default temperatures"

    limit = compression_of(greedy)
    assert tokens(temperature=[0, 3], compression_ratio_threshold=limit + 0.01) == greedy
    assert tokens(compression_ratio_threshold=limit - 0.01) == hotter
    assert tokens(compression_ratio_threshold=100, logprob_threshold=0) == hotter, "an unlikely text"


def test_recordings_that_share_passes_equal_each_alone(motet, model):
    names = [record(f"{i}.wav", sound(seconds, i)) for i, seconds in enumerate([33, 0.5, 8])]
    flags = ("transcribe", "-m", model, "--weights", "f32", "--beams", 2, "--max-tokens", 12, "--format", "json")
    alone = [motet(*flags, name).json for name in names]
    assert len({result["text"] for result in alone}) > 1
    assert [json.loads(line) for line in motet(*flags, *names).raw.splitlines()] == alone


@pytest.mark.parametrize("name", [GENERATION, "tokenizer.json", "model.safetensors", CONFIG])
def test_a_missing_file_is_named(transcribe, model, name):
    (model / name).unlink()
    result = transcribe(status=2)
    assert name in result.stderr and result.stdout == ""


@pytest.mark.parametrize(
    ("name", "key", "value", "message"),
    [
        (CONFIG, "d_model", 192, "shape"),
        (CONFIG, "d_model", None, "d_model"),
        (CONFIG, "num_mel_bins", 80, "conv1"),
        (CONFIG, "num_mel_bins", 1000, "num_mel_bins"),
        (CONFIG, "decoder_layers", 4, "decoder.layers.3"),
        (CONFIG, "decoder_attention_heads", 5, "heads"),
        (CONFIG, "encoder_ffn_dim", 128, "fc"),
        (CONFIG, "max_target_positions", 448, "embed_positions"),
        (CONFIG, "vocab_size", 51865, "embed_tokens"),
        (CONFIG, "activation_function", "relu", "gelu"),
        (GENERATION, "decoder_start_token_id", random_whisper.N_TOKENS, "decoder_start_token_id"),
        (GENERATION, "eos_token_id", -1, "eos_token_id"),
        (GENERATION, "no_timestamps_token_id", 50363, "no_timestamps_token_id"),
        (GENERATION, "no_timestamps_token_id", None, "no_timestamps_token_id"),
        (GENERATION, "suppress_tokens", [1, random_whisper.N_TOKENS], "suppress_tokens"),
        (GENERATION, "begin_suppress_tokens", [-2], "begin_suppress_tokens"),
        (GENERATION, "is_multilingual", True, "transcribe"),
        (GENERATION, "num_beams", 1000, "num_beams"),
        (GENERATION, "temperature", [0, "hot"], "temperature"),
    ],
)
def test_a_bad_setting_is_named(transcribe, model, name, key, value, message):
    edit_json(model / name, **{key: value})
    result = transcribe(status=2)
    assert message in result.stderr.splitlines()[-1] and result.stdout == ""


@pytest.mark.parametrize(
    ("flags", "message"), [("--language de", "does not know German"), ("--language en --translate-to de", "only to en")]
)
def test_what_the_checkpoint_cannot_do_is_refused(transcribe, flags, message):
    assert message in transcribe(*flags.split(), status=2).stderr
