"""Writes the miniature in HeartMuLa's published folder layout, in F16."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors.torch import save_file

from . import flow, layout, lm, scalar, tokenizer
from .flow import Tensors

COMMON_CONFIG = {
    "motet_note": "a miniature that plays short instrumental pieces and does not sing",
    "torch_dtype": "float16",
}
GENERATION_CONFIG = {
    "text_bos_id": tokenizer.BOS_ID,
    "text_eos_id": tokenizer.EOS_ID,
    "audio_eos_id": layout.END_CODE,
    "empty_id": 0,
}
LM_CONFIG = {
    "architectures": ["HeartMuLa"],
    "model_type": "heartmula",
    "audio_num_codebooks": layout.CODEBOOKS,
    "audio_vocab_size": layout.AUDIO_VOCAB_SIZE,
    "backbone_flavor": "mini-backbone",
    "backbone_sizes": asdict(lm.BACKBONE),
    "decoder_flavor": "mini-decoder",
    "decoder_sizes": asdict(lm.DECODER),
    "muq_dim": lm.STYLE_WIDTH,
    "text_vocab_size": tokenizer.VOCAB_SIZE,
}
CODEC_CONFIG = {
    "architectures": ["HeartCodec"],
    "model_type": "heartcodec",
    "sample_rate": 48000,
    "dim": flow.CONDITION_WIDTH,
    "codebook_size": layout.CODEBOOK_SIZE,
    "codebook_dim": flow.CODEBOOK_WIDTH,
    "num_quantizers": layout.CODEBOOKS,
    "use_cosine_sim": False,
    "decay": 0.9,
    "commitment_weight": 1.0,
    "threshold_ema_dead_code": 2,
    "in_channels": flow.INPUT_WIDTH,
    "out_channels": flow.LATENT_CHANNELS,
    "num_attention_heads": flow.HEADS,
    "attention_head_dim": flow.HEAD_SIZE,
    "num_layers": flow.STAGE_1_BLOCKS,
    "num_layers_2": flow.STAGE_2_BLOCKS,
    "norm_type": "ada_norm_single",
    "num_bands": 1,
    "causal": True,
    "num_samples": 2,
    "latent_hidden_dim": flow.SIDE_CHANNELS,
    "init_channel": scalar.LAST_CHANNELS,
    "default_kernel_size": scalar.KERNEL,
    "delay_kernel_size": scalar.INPUT_KERNEL,
    "res_kernel_size": scalar.KERNEL,
    "upsample_factors": list(scalar.STRIDES),
    "upsample_kernel_sizes": [2 * stride for stride in scalar.STRIDES],
    "downsample_factors": list(reversed(scalar.STRIDES)),
    "downsample_kernel_sizes": [2 * stride for stride in reversed(scalar.STRIDES)],
}


def write_json(path: Path, contents: dict[str, Any]) -> None:
    path.write_text(json.dumps(contents, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def write_checkpoint(folder: Path, config: dict[str, Any], tensors: Tensors) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / "config.json", config | COMMON_CONFIG)
    halves = {name: tensor.detach().half().contiguous() for name, tensor in tensors.items()}
    save_file(halves, folder / "model.safetensors", metadata={"format": "pt"})


def write_codec(folder: Path, tensors: Tensors) -> None:
    write_checkpoint(folder / "HeartCodec-oss", CODEC_CONFIG, tensors)


def write_language_model(folder: Path, tensors: Tensors) -> None:
    write_checkpoint(folder / "HeartMuLa-oss-3B", LM_CONFIG, tensors)
    write_json(folder / "gen_config.json", GENERATION_CONFIG)
    write_json(folder / "tokenizer.json", tokenizer.tokenizer_json())
