"""motet ask, on a one-layer Llama with random weights. A replay puts chosen words in its mouth."""

import json
import os
import pty
import shutil
import signal

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from song_files import TINY
from tokenizers import Tokenizer

TOKENIZER = Tokenizer.from_file(str(TINY / "tokenizer.json"))
END = TOKENIZER.get_vocab_size() - 1


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    """The first arguments of a run."""
    folder, width = tmp_path_factory.mktemp("llama"), 64
    matrices = [f"self_attn.{x}_proj" for x in "qkvo"] + [f"mlp.{x}_proj" for x in ("gate", "up", "down")]
    shapes = {"embed_tokens": (END + 1, width), "norm": (width,)}
    shapes |= {f"layers.0.{name}": (width, width) for name in matrices}
    shapes |= {f"layers.0.{name}_layernorm": (width,) for name in ("input", "post_attention")}
    rng = np.random.default_rng(0)
    tensors = {f"model.{name}.weight": rng.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes.items()}
    save_file(tensors, folder / "model.safetensors")
    config = {
        "model_type": "llama",
        "hidden_size": width,
        "intermediate_size": width,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "num_key_value_heads": 1,
        "vocab_size": END + 1,
        "max_position_embeddings": 1 << 16,
        "rms_norm_eps": 1e-5,
        "rope_theta": 10000.0,
        "tie_word_embeddings": True,
        "eos_token_id": END,
    }
    (folder / "config.json").write_text(json.dumps(config))
    shutil.copy(TINY / "tokenizer.json", folder)
    return ("ask", "-m", folder, "--raw")


def saying(text):
    ids = TOKENIZER.encode(text, add_special_tokens=False).ids
    save_file({"tokens": np.array([*ids, END], np.int32)}, "replay")
    return ("--replay", "replay", "--max-tokens", len(ids) + 9)


def test_the_reply_alone_goes_to_standard_output(motet, ask):
    result = motet(*ask, "hello", *saying("Un chœur 🎵"))
    assert result.stdout == "Un chœur 🎵\n"
    assert "tokens/s" in result.stderr and "cut" not in result.stderr
    assert motet(*ask, "hello", *saying("Un chœur\n"), "--quiet").stdout == "Un chœur\n"


def test_a_reply_that_its_budget_cuts_says_so(motet, ask):
    result = motet(*ask, "hello", "--max-tokens", 5, "--json", "--quiet")
    assert (result.json["ended"], result.json["tokens"]) == ("limit", 5)
    assert "cut" in result.stderr and "--max-tokens" in result.stderr
    assert motet(*ask, "hello", "--max-tokens", 5).stdout.rstrip("\n") == result.json["text"].rstrip("\n")


def test_a_prompt_is_the_same_however_it_is_given(motet, ask):
    def ids(*words, **run):
        motet(*ask, "--max-tokens", 1, "--trace", "trace", *words, **run)
        return load_file("trace")["prompt.ids"].tolist()

    whole = ids("--", "--la été")
    assert ids("--", "--la", "été") == whole
    assert ids("-", input="--la été") == whole
    assert ids("-", input="--la été".encode("utf-16")) == whole
    assert "needs a prompt" in motet(*ask, status=2).stderr


def test_control_characters_reach_a_pipe_but_not_a_terminal(motet, ask):
    flags = (*ask, "hello", *saying("a\033]0;title\007\r\x9b2Jb\tc"))
    assert motet(*flags).stdout == "a\033]0;title\007\r\x9b2Jb\tc\n"
    ours, theirs = pty.openpty()
    motet(*flags, stdout=theirs)
    shown = b""
    while not shown.endswith(b"\n"):
        shown += os.read(ours, 100)
    os.close(ours)
    os.close(theirs)
    assert shown == b"a]0;title2Jb\tc\r\n"


@pytest.mark.parametrize(
    ("stop", "status"), [(lambda p: p.stdout.close(), 0), (lambda p: p.send_signal(signal.SIGINT), 130)]
)
def test_text_streams_until_it_is_stopped(motet, ask, stop, status):
    with motet.start(*ask, "hello", *saying(" la" * 8000)) as process:
        assert process.stdout.read(3) == b" la"
        stop(process)
        assert process.wait() == status


def test_a_model_of_the_wrong_kind_is_refused(motet, ask):
    assert "cannot sing" in motet("sing", *ask[1:3], status=2).stderr
    assert "ask" in motet("ask", "hello", "-m", TINY, status=2).stderr
