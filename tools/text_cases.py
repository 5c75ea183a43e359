"""Remakes tests/parity/text: tiny random Llama and Qwen3 checkpoints, and what transformers computes from them.

Needs torch, transformers, sentencepiece and llama.cpp's source, whose own converter writes the GGUF files.
"""

import argparse
import importlib
import json
import runpy
import shutil
import sys
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import torch
from safetensors.numpy import save_file

transformers: Any = importlib.import_module("transformers")  # Its constructors are untyped.

ROOT = Path(__file__).resolve().parents[1]
CASES = ROOT / "tests/parity/text"
N_TOKENS = 12
LEAST_LEAD = 0.02  # Of each chosen token over the next, so that rounding cannot change a choice.
QUESTION = "Who will sing in 2026, when the night is over?"
VERSE = "the morning light will find the road, and we will sing of home again; naïve 1234 times. " * 4

LLAMA_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}"
    "{{ '<|start_header_id|>' + m.role + '<|end_header_id|>\n\n' + m.content | trim + '<|eot_id|>' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|start_header_id|>assistant<|end_header_id|>\n\n' }}{% endif %}"
)
QWEN_TEMPLATE = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)
SIZES = {"vocab_size": 512, "num_hidden_layers": 2, "num_attention_heads": 4, "max_position_embeddings": 512}
# With heads of 16, this original context leaves one pair as it is, blends one, and slows six.
LLAMA3_ROPE = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 32}


class Variant(NamedTuple):
    model_type: str
    settings: dict[str, Any]
    gguf_types: tuple[str, ...]


VARIANTS = {
    "llama": Variant(
        "llama",
        {
            "hidden_size": 64,
            "intermediate_size": 96,
            "num_key_value_heads": 2,
            "rms_norm_eps": 1e-5,
            "tie_word_embeddings": False,
            "rope_parameters": {"rope_type": "llama3", "rope_theta": 5000.0, **LLAMA3_ROPE},
        },
        ("f16", "q8_0"),
    ),
    "llama-biases": Variant(
        "llama",
        {
            "hidden_size": 48,
            "intermediate_size": 40,
            "num_key_value_heads": 1,
            "attention_bias": True,
            "mlp_bias": True,
            "tie_word_embeddings": True,
            "rope_parameters": {"rope_type": "linear", "rope_theta": 10000.0, "factor": 2.0},
        },
        ("f16",),
    ),
    "qwen3": Variant(
        "qwen3",
        {
            "hidden_size": 32,
            "intermediate_size": 256,
            "num_key_value_heads": 2,
            "head_dim": 32,
            "tie_word_embeddings": True,
            "rope_parameters": {"rope_type": "default", "rope_theta": 1e6},
        },
        ("bf16",),
    ),
}


def make_tokenizer(model_type: str, folder: Path) -> Any:
    """The miniature's vocabulary, with the family's split pattern and markers."""
    contents = json.loads((ROOT / "models/mini/tokenizer.json").read_bytes())
    if model_type == "llama":
        markers = ["<|begin_of_text|>", "<|end_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]
        roles = {"bos_token": markers[0], "chat_template": LLAMA_TEMPLATE}
    else:
        markers = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
        roles = {"chat_template": QWEN_TEMPLATE}
        pattern = contents["pre_tokenizer"]["pretokenizers"][0]["pattern"]
        pattern["Regex"] = pattern["Regex"].replace("{1,3}", "")
        contents |= {"normalizer": {"type": "NFC"}, "post_processor": None}
        contents["model"]["ignore_merges"] = False
    contents["added_tokens"] = [t | {"content": m} for t, m in zip(contents["added_tokens"], markers, strict=False)]
    path = folder / "tokenizer.json"
    path.write_text(json.dumps(contents))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(path), eos_token=markers[-1], **roles)
    tokenizer.save_pretrained(folder)
    return tokenizer


def make_model(variant: Variant, tokenizer: Any, seed: int) -> Any:
    ids = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    config = transformers.AutoConfig.for_model(variant.model_type, **SIZES, **ids, **variant.settings)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
    torch.manual_seed(seed)
    for name, values in model.named_parameters():
        if "norm" in name:
            values.normal_(1, 0.2)
        elif "bias" in name:
            values.normal_(0, 0.1)
        else:
            values.normal_(0, values.shape[-1] ** -0.5)
        values.copy_(values.bfloat16().half())  # Both 16-bit types then hold every value.
    return model


def convert(llama_cpp: Path, folder: Path, model_type: str, gguf_type: str) -> Path:
    """The converter knows a tokenizer by a hash of its output, so it has to be told which ours is like."""
    path = folder.with_name(f"{folder.name}-{gguf_type}.gguf")
    text_model = importlib.import_module("conversion.base").TextModel
    like = {"llama": "llama-bpe", "qwen3": "qwen2"}[model_type]
    with (
        mock.patch.object(text_model, "get_vocab_base_pre", return_value=like),
        mock.patch.object(sys, "argv", ["convert", str(folder), "--outtype", gguf_type, "--outfile", str(path)]),
    ):
        runpy.run_path(str(llama_cpp / "convert_hf_to_gguf.py"), run_name="__main__")
    return path


def round_to_q8_0(model: Any) -> None:
    gguf = importlib.import_module("gguf")
    q8_0 = gguf.GGMLQuantizationType.Q8_0
    for values in model.parameters():
        if values.ndim == 2:
            values.copy_(torch.from_numpy(gguf.dequantize(gguf.quantize(values.numpy(), q8_0), q8_0)))


def write_case(name: str, source: Path, model: Any, tokenizer: Any, raw: bool) -> None:
    chat = tokenizer.apply_chat_template([{"role": "user", "content": QUESTION}], add_generation_prompt=True)
    prompt = (tokenizer(VERSE) if raw else chat)["input_ids"]
    made = model.generate(
        torch.tensor([prompt]),
        do_sample=False,
        max_new_tokens=N_TOKENS,
        output_logits=True,
        return_dict_in_generate=True,
    )
    logits = torch.cat(made.logits)
    best = logits.topk(2).values
    if (best[:, 0] - best[:, 1]).min() < LEAST_LEAD:
        raise ArithmeticError(f"{name} has a near tie")
    folder = CASES / name
    folder.mkdir(exist_ok=True)
    words = [VERSE, "--raw"] if raw else [QUESTION]
    args = ["ask", *words, "-m", f"../models/{source.name}", "--max-tokens", str(N_TOKENS)]
    (folder / "case.json").write_text(json.dumps({"args": args}, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    tensors = {
        "prompt.ids": np.array(prompt, np.int32),
        "tokens": made.sequences[0, len(prompt) :].int().numpy(),
        "text.logits@3": logits[:, ::3].contiguous().numpy(),
    }
    save_file(tensors, folder / "expect.safetensors")


def write_variant(llama_cpp: Path, name: str, seed: int) -> None:
    variant, folder = VARIANTS[name], CASES / "models" / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    tokenizer = make_tokenizer(variant.model_type, folder)
    make_model(variant, tokenizer, seed).bfloat16().save_pretrained(folder)
    model = make_model(variant, tokenizer, seed)  # Anew, since the cast also rounded RoPE's frequencies.
    write_case(name, folder, model, tokenizer, raw=True)
    for gguf_type in variant.gguf_types:
        path = convert(llama_cpp, folder, variant.model_type, gguf_type)
        if gguf_type == "q8_0":
            round_to_q8_0(model)
        write_case(f"{name}-gguf-{gguf_type}", path, model, tokenizer, raw=gguf_type == "q8_0")


def find_llama_cpp(description: str) -> Path:
    """The folder that the command line names, whose modules can then be imported."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("llama_cpp", type=Path, help="llama.cpp's source folder")
    llama_cpp: Path = parser.parse_args().llama_cpp
    sys.path[:0] = [str(llama_cpp), str(llama_cpp / "gguf-py")]
    return llama_cpp


def main() -> None:
    llama_cpp = find_llama_cpp(__doc__)
    torch.set_grad_enabled(False)
    for name in VARIANTS:
        for seed in range(100):
            try:
                write_variant(llama_cpp, name, seed)
                break
            except ArithmeticError as error:
                print(f"seed {seed}: {error}")
        else:
            sys.exit(f"no seed gives {name} clear choices")


if __name__ == "__main__":
    main()
