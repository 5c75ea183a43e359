"""Writes an LFM3-Audio folder of the published size and layout (8 GB of F32), with random weights.

It is for measuring speed and memory where the published weights cannot be had. Its replies run to their budgets.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from random_weights import Tensor, biased, empty_folder, gain, grown_tokenizer, weight, write_checkpoint, write_json

TEXT_VOCAB, FIRST_MARKER, CODEBOOKS, CODES = 128000, 124893, 12, 2017
LAYER_TYPES = {"c": "conv", "a": "full_attention", "w": "sliding_attention"}


class Stack(NamedTuple):
    prefix: str
    layers: str
    width: int
    ffn_width: int
    n_heads: int
    n_kv_heads: int
    head_dim: int
    n_taps: int
    has_sandwich: bool


BACKBONE = Stack("lfm.model", "ccacwcacwcacwcacwcacwcac", 2048, 7680, 16, 4, 128, 7, True)
ENCODER = Stack("encoder.lfm.lfm", "ccaccaccaccaccaaa", 768, 1792, 8, 4, 96, 3, False)
DEPTH = Stack("depthformer.model", "aaa", 1024, 2816, 32, 8, 32, 7, False)
CODEC = Stack("decoder.lfm", "ccwcwcwc", 512, 2304, 8, 2, 64, 7, True)


def stack_config(stack: Stack) -> dict[str, Any]:
    return {
        "num_hidden_layers": len(stack.layers),
        "layer_types": [LAYER_TYPES[kind] for kind in stack.layers],
        "use_sandwich_norm": stack.has_sandwich,
    }


# What is left out here has the published value by default.
CONFIG = {
    "model_type": "lfm3_audio",
    "lfm": stack_config(BACKBONE),
    "encoder": {"lfm": stack_config(ENCODER)},
    "depthformer": stack_config(DEPTH),
}


def attention(layer: str, s: Stack) -> Iterator[Tensor]:
    norm, out = ("layernorm", "out_proj") if s is ENCODER else ("norm", "o_proj")
    for name, n_heads in ("q", s.n_heads), ("k", s.n_kv_heads), ("v", s.n_kv_heads):
        yield weight(f"{layer}.{name}_proj", n_heads * s.head_dim, s.width)
    yield from (gain(f"{layer}.{name}_{norm}.weight", s.head_dim) for name in "qk")
    yield weight(f"{layer}.{out}", s.width, s.n_heads * s.head_dim)
    if s is not ENCODER:
        yield weight(f"{layer}.gate_proj", s.n_heads, s.width)


def layers(s: Stack) -> Iterator[Tensor]:
    for index, kind in enumerate(s.layers):
        layer = f"{s.prefix}.layers.{index}"
        for name in ("operator", "ffn", "post_operator", "post_ffn")[: 4 if s.has_sandwich else 2]:
            yield gain(f"{layer}.{name}_norm.weight", s.width)
        yield from (weight(f"{layer}.feed_forward.{name}", s.ffn_width, s.width) for name in ("w1", "w3"))
        yield weight(f"{layer}.feed_forward.w2", s.width, s.ffn_width)
        if kind != "c":
            yield from attention(f"{layer}.self_attn", s)
            continue
        yield weight(f"{layer}.conv.in_proj", 3 * s.width, s.width)
        yield weight(f"{layer}.conv.conv", s.width, 1, s.n_taps)
        yield weight(f"{layer}.conv.out_proj", s.width, s.width)
    yield gain(f"{s.prefix}.embedding_norm.weight", s.width)


def hearing() -> Iterator[Tensor]:
    for name in "in", "mid", "end":
        yield from biased(f"encoder.downsample.conv_{name}", 256, 1, 3, 3, scale=2)
    for name in "mid", "end":
        yield from biased(f"encoder.downsample.lin_{name}", 256, 256, 1, 1)
    yield from biased("encoder.downsample.lin_out", ENCODER.width, 4096, 1)
    yield from layers(ENCODER)
    yield gain("mlp.model.0.weight", ENCODER.width)
    yield Tensor("mlp.model.0.bias", (ENCODER.width,), 0.02)
    yield from biased("mlp.model.1", BACKBONE.width, ENCODER.width)
    yield from biased("mlp.model.3", BACKBONE.width, BACKBONE.width)


def model() -> Iterator[Tensor]:
    yield weight("lfm.model.embed_tokens", TEXT_VOCAB, BACKBONE.width)
    yield from layers(BACKBONE)
    yield from hearing()
    yield weight("codebook_embedding", CODEBOOKS * CODES, BACKBONE.width)
    yield from biased("depth_linear", CODEBOOKS * DEPTH.width, BACKBONE.width)
    yield Tensor("mask_embedding", (DEPTH.width,), 0.02)
    yield from layers(DEPTH)
    for book in range(CODEBOOKS):
        rows = weight(f"depth_embeddings.{book}.embedding", CODES, DEPTH.width)
        yield rows._replace(code_axis=0, n_codes=CODES - 1)
        yield gain(f"depth_embeddings.{book}.embedding_norm.weight", DEPTH.width)


def codec() -> Iterator[Tensor]:
    yield from biased("quantizer.project_out", 256, 4 * CODEBOOKS)
    yield from biased("from_quantizer", CODEC.width, 256)
    yield from layers(CODEC)
    yield from biased("decoder.lin", 1282, CODEC.width)


def main() -> None:
    folder = empty_folder(__doc__, [*model(), *codec()])
    rng = np.random.default_rng(0)
    write_json(folder / "tokenizer.json", grown_tokenizer("lfm3-audio", FIRST_MARKER))
    write_checkpoint(folder, CONFIG, model(), rng)
    write_checkpoint(folder / "audio_tokenizer", {"model_type": "liquid_codec"}, codec(), rng)


if __name__ == "__main__":
    main()
