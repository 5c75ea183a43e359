"""A small English-only Whisper with random weights, unlike whisper-tiny in every size. It needs no PyTorch."""

import itertools
import json
import string
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

WORDS = ["Ġ" + a + b for a, b in itertools.product(string.ascii_lowercase, "aeiou")]
PIECES = [*sorted(pre_tokenizers.ByteLevel.alphabet()), *WORDS]
MARKERS = ["endoftext", "startoftranscript", "en", "translate", "transcribe", "startoflm", "startofprev", "nospeech"]
MARKERS += ["notimestamps"]
END, START, NO_TIMES, FIRST_TIME = len(PIECES), len(PIECES) + 1, len(PIECES) + 8, len(PIECES) + 9
WIDTH, N_BANDS, N_POSITIONS, N_TOKENS = 96, 128, 64, FIRST_TIME + 1501
STACKS = {"encoder": (1, 3, 160), "decoder": (3, 2, 224)}  # Layers, heads, and the feed-forward width.
IDS = {"bos_token_id": END, "eos_token_id": END, "pad_token_id": END, "decoder_start_token_id": START}


def shapes() -> dict[str, tuple[int, ...]]:
    biased: dict[str, tuple[int, ...]] = {"encoder.conv1": (WIDTH, N_BANDS, 3), "encoder.conv2": (WIDTH, WIDTH, 3)}
    plain: dict[str, tuple[int, ...]] = {
        "encoder.embed_positions": (1500, WIDTH),
        "decoder.embed_positions": (N_POSITIONS, WIDTH),
        "decoder.embed_tokens": (N_TOKENS, WIDTH),
    }
    for stack, (n_layers, _, inner) in STACKS.items():
        biased[f"{stack}.layer_norm"] = (WIDTH,)
        for layer in (f"{stack}.layers.{i}" for i in range(n_layers)):
            biased |= {f"{layer}.fc1": (inner, WIDTH), f"{layer}.fc2": (WIDTH, inner)}
            biased[f"{layer}.final_layer_norm"] = (WIDTH,)
            for attention in ["self_attn", "encoder_attn"] if stack == "decoder" else ["self_attn"]:
                biased |= {f"{layer}.{attention}.{part}_proj": (WIDTH, WIDTH) for part in ("q", "v", "out")}
                biased[f"{layer}.{attention}_layer_norm"] = (WIDTH,)
                plain[f"{layer}.{attention}.k_proj"] = (WIDTH, WIDTH)
    weights = {f"model.{name}.weight": shape for name, shape in (biased | plain).items()}
    return weights | {f"model.{name}.bias": shape[:1] for name, shape in biased.items()}


def write_weights(path: Path) -> None:
    random = np.random.RandomState(1)  # The one generator whose stream NumPy promises to keep.
    tensors = {}
    for name, shape in shapes().items():
        values = random.standard_normal(shape)
        if name.endswith("bias"):
            values *= 0.1
        elif "norm" in name:
            values = 1 + 0.2 * values
        elif "decoder.embed_positions" in name:  # Loud, or every step would choose the same word.
            values *= 2
        elif "embed" in name:
            values *= 0.3
        else:  # Sharp attention, or every step would hear the same average of the audio.
            values *= (4 if "encoder_attn.q" in name else 1) / np.sqrt(values[0].size)
        tensors[name] = values
    table = tensors["model.decoder.embed_tokens.weight"]
    table[FIRST_TIME:] *= 0.7  # Together the times would outweigh every word.
    table[END] *= 2  # So that some beams end before others.
    bf16 = {name: (v.astype(np.float32).view(np.uint32) & 0xFFFF0000).view(np.float32) for name, v in tensors.items()}
    save_file(bf16, path, {"format": "pt"})


def write(folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    write_weights(folder / "model.safetensors")
    tokenizer = Tokenizer(models.BPE({piece: i for i, piece in enumerate(PIECES)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.add_special_tokens([f"<|{marker}|>" for marker in MARKERS])
    tokenizer.add_tokens([f"<|{step / 50:.2f}|>" for step in range(1501)])
    tokenizer.save(str(folder / "tokenizer.json"))

    config = {
        "model_type": "whisper",
        "architectures": ["WhisperForConditionalGeneration"],
        "activation_function": "gelu",
        "d_model": WIDTH,
        "num_mel_bins": N_BANDS,
        "vocab_size": N_TOKENS,
        "max_source_positions": 1500,
        "max_target_positions": N_POSITIONS,
    }
    for stack, sizes in STACKS.items():
        config |= {f"{stack}_{key}": n for key, n in zip(("layers", "attention_heads", "ffn_dim"), sizes, strict=True)}
    generation = {
        "is_multilingual": False,
        "no_timestamps_token_id": NO_TIMES,
        "max_initial_timestamp_index": 50,
        "max_length": N_POSITIONS,
        "suppress_tokens": [*range(256), *range(START, FIRST_TIME)],  # Leaves whole words.
        "begin_suppress_tokens": [END],
        "temperature": 0.0,  # Random words would always fall back.
    }
    (folder / "config.json").write_text(json.dumps(config | IDS))
    (folder / "generation_config.json").write_text(json.dumps(generation | IDS))
    return folder
