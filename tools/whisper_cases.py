"""Remakes tests/parity/whisper: what transformers computes from whisper-tiny and from a random checkpoint.

Needs torch, transformers, espeak-ng and ffmpeg. Run it as `python -m tools.whisper_cases`.
"""

import importlib
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile
import torch
from safetensors.numpy import save_file

from tools import random_whisper

transformers: Any = importlib.import_module("transformers")  # Its constructors are untyped.

CASES = Path(__file__).resolve().parents[1] / "tests/parity/whisper"
TINY, REVISION = "openai/whisper-tiny", "169d4a4341b33bc18d8881c4b69c2e104e1cc0af"
CLIP = "/usr/share/pocketsphinx/test/data/librivox/sense_and_sensibility_01_austen_64kb-{:04}.wav".format
SENTENCES = {"es": "Buenos días. Hoy vamos a cantar una canción en la casa de mi madre."}
LEAST_LEAD = 0.005  # Of each greedy token over the next, so that rounding cannot change a choice.
# Primes that divide no size, so that what is kept comes from every column.
EVERY = {"mel": 23, "audio.rows": 53, "text.logits": 101}


class Case(NamedTuple):
    audio: str
    language: str | None = None
    timed: bool = True
    translated: bool = False
    n_beams: int = 1
    max_tokens: int | None = None

    def flags(self) -> list[str]:
        named = {
            "--language": self.language,
            "--translate-to": "en" if self.translated else None,
            "--beams": self.n_beams if self.n_beams > 1 else None,
            "--max-tokens": self.max_tokens,
        }
        words = [str(word) for flag, value in named.items() if value for word in (flag, value)]
        return [*words, "--timestamps", "always" if self.timed else "never"]


REAL = {
    "timed": Case(CLIP(870), "en"),
    "detected": Case("../es.flac", timed=False),
    "search/translated": Case("../../es.flac", "es", translated=True),
    "search/2-beams": Case(CLIP(890), "en", n_beams=2),
    "search/5-beams": Case("../../es.flac", "es", timed=False, translated=True, n_beams=5),
}
RANDOM = {
    "random/untimed": Case(CLIP(880), timed=False, max_tokens=24),
    "random/timed": Case(CLIP(930), max_tokens=24),
    "random/2-beams": Case(CLIP(880), timed=False, n_beams=2, max_tokens=40),
    "random/3-beams-timed": Case(CLIP(920), n_beams=3, max_tokens=24),
    "random/5-beams": Case(CLIP(870), timed=False, n_beams=5, max_tokens=24),
}


def speak(language: str) -> None:
    wav = subprocess.check_output(["espeak-ng", "-v", language, "-s", "140", "--stdout", SENTENCES[language]])
    encode = ["ffmpeg", "-v", "error", "-y", "-i", "-", "-ar", "16000", "-bitexact", str(CASES / f"{language}.flac")]
    subprocess.run(encode, input=wav, check=True)


def generate(model: Any, features: torch.Tensor, case: Case) -> Any:
    """One window, at a temperature of 0."""
    task = {"language": case.language, "task": "translate" if case.translated else "transcribe"}
    return model.generate(
        features,
        **(task if model.generation_config.is_multilingual else {}),
        return_timestamps=case.timed,
        num_beams=case.n_beams,
        max_new_tokens=case.max_tokens,
        force_unique_generate_call=True,
        return_dict_in_generate=True,
        output_scores=True,
    )


def write_case(name: str, case: Case, model: Any, model_flags: list[str]) -> None:
    folder = CASES / name
    folder.mkdir(parents=True, exist_ok=True)
    samples, hz = soundfile.read(folder / case.audio, dtype="float32")
    extractor = transformers.WhisperFeatureExtractor(feature_size=model.config.num_mel_bins)
    features = extractor(samples, sampling_rate=hz, return_tensors="pt").input_features
    greedy = generate(model, features, case._replace(n_beams=1))
    n_prompt = greedy.sequences.shape[1] - len(greedy.scores)
    ids = (greedy if case.n_beams == 1 else generate(model, features, case)).sequences[0]
    tensors = {"prompt.ids": ids[:n_prompt].int().numpy(), "tokens": ids[n_prompt:].int().numpy()}
    if case.n_beams > 1:
        if ids.tolist() == greedy.sequences[0].tolist():
            raise SystemExit(f"{name} shows nothing: the beams find the greedy tokens")
    else:
        best = torch.cat(greedy.scores).topk(2).values
        if (best[:, 0] - best[:, 1]).min() < LEAST_LEAD:
            raise SystemExit(f"{name} has a near tie")
        whole = model(features, decoder_input_ids=ids[None, :-1])
        floats = {
            "mel": features[0].T,
            "audio.rows": whole.encoder_last_hidden_state,
            "text.logits": whole.logits[0, n_prompt - 1 :],
        }
        tensors |= {f"{key}%{n}": np.ascontiguousarray(floats[key].flatten()[::n]) for key, n in EVERY.items()}
    args = ["transcribe", case.audio, *model_flags, *case.flags()]
    (folder / "case.json").write_text(json.dumps({"args": args}, indent=2) + "\n")
    save_file(tensors, folder / "expect.safetensors")
    print(name, ids.tolist())


def main() -> None:
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    for language in SENTENCES:
        speak(language)
    load = transformers.WhisperForConditionalGeneration.from_pretrained
    with tempfile.TemporaryDirectory() as folder:
        model = load(random_whisper.write(Path(folder)), dtype=torch.float32)
        for name, case in RANDOM.items():
            write_case(name, case, model, [])
    model = load(TINY, revision=REVISION, dtype=torch.float32)
    for name, case in REAL.items():
        write_case(name, case, model, ["-m", f"{TINY}@{REVISION}"])


if __name__ == "__main__":
    main()
