"""Writes a HeartMuLa folder of the published size and layout (22 GB of F32), with random weights.

It is for measuring speed and memory where the published weights cannot be had. Its songs are noise, and run to the cap.
"""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from random_weights import Tensor, biased, empty_folder, gain, grow_vocabulary, weight, write_checkpoint, write_json

WIDTH, TEXT_VOCAB, AUDIO_VOCAB, CODEBOOKS, CODEBOOK_SIZE = 3072, 128256, 8197, 8, 8192
STRIDES = (5, 4, 4, 4, 3)

GENERATION_CONFIG = {"text_bos_id": 128000, "text_eos_id": 128001, "audio_eos_id": 8193, "empty_id": 0}
LM_CONFIG = {
    "architectures": ["HeartMuLa"],
    "model_type": "heartmula",
    "backbone_flavor": "llama-3B",
    "decoder_flavor": "llama-300M",
    "text_vocab_size": TEXT_VOCAB,
    "audio_vocab_size": AUDIO_VOCAB,
    "audio_num_codebooks": CODEBOOKS,
    "muq_dim": 512,
    "motet_note": "random weights at the published size, which make only noise",
}
CODEC_CONFIG = {
    "architectures": ["HeartCodec"],
    "model_type": "heartcodec",
    "sample_rate": 48000,
    "dim": 512,
    "codebook_size": CODEBOOK_SIZE,
    "codebook_dim": 32,
    "num_quantizers": CODEBOOKS,
    "use_cosine_sim": False,
    "in_channels": 1024,
    "out_channels": 256,
    "num_attention_heads": 24,
    "attention_head_dim": 64,
    "num_layers": 24,
    "num_layers_2": 6,
    "norm_type": "ada_norm_single",
    "num_bands": 1,
    "causal": True,
    "num_samples": 2,
    "latent_hidden_dim": 128,
    "init_channel": 64,
    "default_kernel_size": 7,
    "delay_kernel_size": 5,
    "res_kernel_size": 7,
    "upsample_factors": STRIDES,
    "upsample_kernel_sizes": [2 * stride for stride in STRIDES],
    "downsample_factors": STRIDES[::-1],
    "downsample_kernel_sizes": [2 * stride for stride in STRIDES[::-1]],
}


def llama(stack: str, n_layers: int, kv_width: int) -> Iterator[Tensor]:
    for i in range(n_layers):
        at = f"{stack}.layers.{i}"
        for name, n_out in ("q_proj", WIDTH), ("k_proj", kv_width), ("v_proj", kv_width), ("output_proj", WIDTH):
            yield weight(f"{at}.attn.{name}", n_out, WIDTH)
        yield weight(f"{at}.mlp.w1", 8192, WIDTH)
        yield weight(f"{at}.mlp.w2", WIDTH, 8192)
        yield weight(f"{at}.mlp.w3", 8192, WIDTH)
        yield gain(f"{at}.sa_norm.scale", WIDTH)
        yield gain(f"{at}.mlp_norm.scale", WIDTH)
    yield gain(f"{stack}.norm.scale", WIDTH)


def language_model() -> Iterator[Tensor]:
    yield Tensor("audio_head", (CODEBOOKS - 1, WIDTH, AUDIO_VOCAB), WIDTH**-0.5, code_axis=2, n_codes=CODEBOOK_SIZE)
    yield from llama("backbone", 28, 1024)
    yield from llama("decoder", 3, 1536)
    yield Tensor("text_embeddings.weight", (TEXT_VOCAB, WIDTH), 1.0)
    yield Tensor("audio_embeddings.weight", (CODEBOOKS * AUDIO_VOCAB, WIDTH), 1.0)
    yield Tensor("unconditional_text_embedding.weight", (1, WIDTH), 1.0)
    yield weight("projection", WIDTH, WIDTH)
    yield weight("codebook0_head", AUDIO_VOCAB, WIDTH)._replace(code_axis=0, n_codes=CODEBOOK_SIZE)
    yield from biased("muq_linear", WIDTH, 512)


def estimator_stage(suffix: str, n_blocks: int, width: int, ffn_width: int) -> Iterator[Tensor]:
    yield Tensor(f"scale_shift_table{suffix}", (2, width), 0.1)
    for i in range(n_blocks):
        at = f"transformer_blocks{suffix}.{i}"
        yield Tensor(f"{at}.scale_shift_table", (6, width), 0.1)
        yield from (gain(f"{at}.{name}_norm.weight", width) for name in ("attn", "mlp"))
        yield from (weight(f"{at}.attn.{name}_proj", width, width) for name in "qkvo")
        yield from (weight(f"{at}.mlp.{name}", ffn_width, width) for name in ("gate", "up"))
        yield weight(f"{at}.mlp.down", width, ffn_width)
    yield from biased(f"adaln_single{suffix}.emb.timestep_embedder.linear_1", width, 512)
    yield from biased(f"adaln_single{suffix}.emb.timestep_embedder.linear_2", width, width)
    yield from biased(f"adaln_single{suffix}.linear", 6 * width, width, scale=0.3)


def estimator() -> Iterator[Tensor]:
    for name, n_in, n_out in ("proj_in", 1024, 1536), ("connection_proj", 2560, 3072), ("proj_out", 3072, 256):
        yield from biased(f"{name}.ffn_1", n_out, n_in, 3)
        yield from biased(f"{name}.ffn_2", n_out, n_out)
    yield from estimator_stage("", 24, 1536, 4096)
    yield from estimator_stage("_2", 6, 3072, 8192)


def conditioning() -> Iterator[Tensor]:
    yield Tensor("zero_cond_embedding1", (512,), 1.0)
    yield from biased("vq_embed.project_in", 32, 512)
    yield from biased("vq_embed.project_out", 512, 32)
    for book in range(CODEBOOKS):
        at = f"vq_embed.layers.{book}._codebook"
        yield Tensor(f"{at}.initted", (1,), 0.0, 1.0)
        yield gain(f"{at}.cluster_size", 1, CODEBOOK_SIZE)
        yield from (Tensor(f"{at}.{name}", (1, CODEBOOK_SIZE, 32), CODEBOOKS**-0.5) for name in ("embed_avg", "embed"))
    yield from biased("cond_feature_emb", 512, 512)


def normed_conv(layer: str, *shape: int, scale: float = 1.0, n_out: int | None = None) -> Iterator[Tensor]:
    yield Tensor(f"{layer}.bias", (n_out or shape[0],), 0.01)
    yield gain(f"{layer}.parametrizations.weight.original0", shape[0], 1, 1, mean=scale)
    yield Tensor(f"{layer}.parametrizations.weight.original1", shape, 0.02)


def slope(layer: str) -> Tensor:
    return gain(f"{layer}.weight", 1, mean=0.25)


def units(block: str, n_channels: int) -> Iterator[Tensor]:
    for unit in range(5):
        at = f"{block}.convs.{unit}"
        yield from normed_conv(f"{at}.conv1", n_channels, n_channels, 7)
        yield from normed_conv(f"{at}.conv2", n_channels, n_channels, 1, scale=0.2)
        yield from (slope(f"{at}.activation{n}") for n in (1, 2))


def scalar_model() -> Iterator[Tensor]:
    yield from normed_conv("encoder.0", 64, 1, 7)
    yield from (*biased("encoder.1.conv", 64, 64, 7), slope("encoder.1.activation"))
    for i, stride in enumerate(STRIDES[::-1]):
        yield from units(f"encoder.{i + 2}", 64 << i)
        yield from normed_conv(f"encoder.{i + 2}.down_conv.layer", 128 << i, 64 << i, 2 * stride)
        yield slope(f"encoder.{i + 2}.down_conv.activation")
    yield from normed_conv("encoder.7", 128, 2048, 7)

    yield from normed_conv("decoder.0", 2048, 128, 5)
    for i, stride in enumerate(STRIDES):
        n_out, at = 1024 >> i, f"decoder.{i + 1}"
        even = math.sqrt(stride / 2)  # The norm is per input channel, and an output sees two taps of each.
        yield from normed_conv(f"{at}.up_conv.layer", 2 * n_out, n_out, 2 * stride, scale=even, n_out=n_out)
        yield from units(at, n_out)
    yield from (*biased("decoder.6.conv", 64, 64, 7), slope("decoder.6.activation"))
    yield from normed_conv("decoder.7", 1, 64, 7, scale=0.07)


def codec() -> Iterator[Tensor]:
    parts = {"flow_matching": conditioning(), "flow_matching.estimator": estimator(), "scalar_model": scalar_model()}
    for prefix, tensors in parts.items():
        yield from (tensor._replace(name=f"{prefix}.{tensor.name}") for tensor in tensors)


def tokenizer() -> dict[str, Any]:
    """The miniature's tokenizer, which has Llama 3's form, grown to Llama 3's size and special ids."""
    contents = json.loads((Path(__file__).resolve().parents[1] / "models/mini/tokenizer.json").read_bytes())
    first_special = GENERATION_CONFIG["text_bos_id"]
    grow_vocabulary(contents, first_special)
    names = ["<|begin_of_text|>", "<|end_of_text|>", *(f"<|reserved_special_token_{n}|>" for n in range(254))]
    like = contents["added_tokens"][0]
    contents["added_tokens"] = [like | {"id": first_special + n, "content": name} for n, name in enumerate(names)]
    contents["post_processor"]["processors"][1]["special_tokens"][names[0]]["ids"] = [first_special]
    return contents


def main() -> None:
    folder = empty_folder(__doc__, [*language_model(), *codec()])
    rng = np.random.default_rng(0)
    write_json(folder / "tokenizer.json", tokenizer())
    write_json(folder / "gen_config.json", GENERATION_CONFIG)
    write_checkpoint(folder / "HeartMuLa-oss-3B", LM_CONFIG, language_model(), rng)
    write_checkpoint(folder / "HeartCodec-oss", CODEC_CONFIG, codec(), rng)


if __name__ == "__main__":
    main()
