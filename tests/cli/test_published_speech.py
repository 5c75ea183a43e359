"""Transcripts from LFM3-Audio's published weights. The first run downloads them.

The expected words are those in transformers' tests of the model, which ran it in bf16."""

import huggingface_hub
import pytest
from pyarrow import parquet

MODEL = "LiquidAI/LFM3-Audio-2B-GGUF"
CLIPS = {
    "repo_id": "hf-internal-testing/librispeech_asr_dummy",
    "repo_type": "dataset",
    "revision": "5be91486e11a2d616f4ec5db8d3fd248585ac07a",
    "filename": "clean/validation-00000-of-00001.parquet",
}


def skip_if_refused(**file):
    """Asks through the hub's own client, so that a fault in Motet's cannot pass for a refusal."""
    try:
        huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(**file), timeout=10)
    except Exception as refusal:  # Its HTTP library's errors share no other base.
        pytest.skip(f"the hub does not serve {file['repo_id']} here: {type(refusal).__name__}")


@pytest.fixture(scope="module")
def first_clip():
    """A FLAC file's bytes, from LibriSpeech (Panayotov and others, CC BY 4.0)."""
    skip_if_refused(repo_id=MODEL, filename="LFM3-Audio-2B-Q8_0.gguf")
    skip_if_refused(**CLIPS)
    return parquet.read_table(huggingface_hub.hf_hub_download(**CLIPS))["audio"][0].as_py()["bytes"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--language en", "Mr. Quilter is the apostle of the middle classes, and we are glad to welcome his gospel."),
        ("--live", "Mr. Quilter is the apostle of the middle classes, and we're glad to welcome his gospel."),
    ],
)
def test_the_published_weights_give_the_published_transcript(motet, first_clip, flags, words):
    result = motet("transcribe", "-", "-m", MODEL, *flags.split(), input=first_clip, threads=None, timeout=3600)
    assert result.stdout == f"{words}\n"
