"""What the tests of the hub share: a mock, what is published on it, and ways to look at its cache."""

import os
import random
from pathlib import Path

import pytest
from mock_hub import MockHub

NAME = "owner/model"
WEIGHTS = "model.safetensors"
SONG, CODEC = "HeartMuLa/HeartMuLa-oss-3B-happy-new-year", "HeartMuLa/HeartCodec-oss-20260123"
TOKENIZER = "HeartMuLa/HeartMuLaGen"
PINS = {
    SONG: "41f6fc68490e11dc43fdabaa6b5767946408c903",
    CODEC: "f889dab0532cfa4bf459f2a3367eb6d346b8eeda",
    TOKENIZER: "9906b2bcd4598772a32cad4aec0760170fe0d177",
}
SPEECH, SPEECH_GGUF = "LiquidAI/LFM3-Audio-2B", "LiquidAI/LFM3-Audio-2B-GGUF"
SPEECH_PINS = {
    SPEECH: "9d49701c372d6011d900f6abb40c6b296fb706dd",
    SPEECH_GGUF: "fcfae9027c00a6f3f872c48a841cfeb77e2b5a1c",
}
SEGMENT, SEGMENT_PIN = "CircleRadon/InstructSAM-2B", "238da6833641dbc63264db46a03899be3e7c9465"
PAIRS = [("BF16", "BF16"), ("F16", "F16"), ("Q8_0", "Q8_0"), ("Q4_K_M", "Q8_0"), ("Q4_0", "Q8_0")]
UNWANTED = {"README.md": b"#", "onnx/model.onnx": b"onnx", "old/config.json": b"{}", "consolidated.safetensors": b"c"}


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A mock that is the only hub in reach, and an empty cache in ./hf/hub."""
    for name in list(os.environ):
        if name.startswith(("HF_", "HUGGING", "TRANSFORMERS_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    mock = MockHub()
    monkeypatch.setenv("HF_ENDPOINT", mock.url + "/")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    yield mock
    mock.close()


@pytest.fixture
def files(hub, parity):
    """What Motet wants from NAME, which is published with more."""
    wanted = {
        "config.json": b'{"model_type": "llama"}',
        "tokenizer.json": (parity / "heartmula/model/tokenizer.json").read_bytes(),
        "tokenizer_config.json": b"{}",
        WEIGHTS: random.Random(1).randbytes(300_000),
    }
    hub.publish(NAME, wanted | UNWANTED)
    return wanted


@pytest.fixture
def songs(hub, parity):
    """The parity checkpoint, in the three repositories and at the revisions of the published model."""
    model = parity / "heartmula/model"
    folders = {SONG: model / "HeartMuLa-oss-3B", CODEC: model / "HeartCodec-oss", TOKENIZER: model}
    contents = {name: {f.name: f.read_bytes() for f in path.iterdir() if f.is_file()} for name, path in folders.items()}
    for index, (name, commit) in enumerate(PINS.items()):
        hub.publish(name, contents[name], commit, licence=f"licence-{index}")
    return contents


def folder(name=NAME, cache="hf/hub"):
    return Path(cache, "models--" + name.replace("/", "--"))


def contents_of(path):
    return {str(f.relative_to(path)): f.read_bytes() for f in Path(path).rglob("*") if f.is_file()}


def stored(name=NAME, ref="main", cache="hf/hub"):
    commit = (folder(name, cache) / "refs" / ref).read_text()
    return contents_of(folder(name, cache) / "snapshots" / commit)
