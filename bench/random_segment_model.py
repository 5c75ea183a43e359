"""Writes an InstructSAM folder of the published size and layout (10 GB of F32), with random weights.

It is for measuring speed and memory where the published weights cannot be had. Give it its phrases with --phrase.
"""

from collections.abc import Iterator

import numpy as np
from random_weights import Tensor, biased, empty_folder, gain, grown_tokenizer, weight, write_checkpoint, write_json

TEXT_VOCAB, FIRST_MARKER, LM_WIDTH, TOWER_WIDTH, WIDTH, SLOTS = 151936, 151643, 2048, 1024, 256, 10
SAM = "model.grounding_model.model"

# What is left out here has the published value by default.
CONFIG = {
    "model_type": "qwen3_vl",
    "text_config": {
        "num_hidden_layers": 28,
        "hidden_size": LM_WIDTH,
        "intermediate_size": 6144,
        "num_attention_heads": 16,
        "num_key_value_heads": 8,
        "vocab_size": TEXT_VOCAB,
        "rope_theta": 5e6,
        "max_position_embeddings": 262144,
    },
}


def norms(prefix: str, width: int, *names: str) -> Iterator[Tensor]:
    for name in names:
        yield gain(f"{prefix}{name}.weight", width)
        yield Tensor(f"{prefix}{name}.bias", (width,), 0.02)


def mlp(prefix: str, *widths: int, first: int = 1, step: int = 1) -> Iterator[Tensor]:
    for i in range(len(widths) - 1):
        yield from biased(f"{prefix}{first + i * step}", widths[i + 1], widths[i])


def attentions(prefix: str, width: int, *names: str) -> Iterator[Tensor]:
    for name in names:
        for part in "qkvo":
            yield from biased(f"{prefix}{name}.{part}_proj", width, width)


def language_model() -> Iterator[Tensor]:
    yield weight("model.language_model.embed_tokens", TEXT_VOCAB, LM_WIDTH)
    yield gain("model.language_model.norm.weight", LM_WIDTH)
    for index in range(28):
        layer = f"model.language_model.layers.{index}"
        yield from (gain(f"{layer}.{name}_layernorm.weight", LM_WIDTH) for name in ("input", "post_attention"))
        yield from (gain(f"{layer}.self_attn.{name}_norm.weight", 128) for name in "qk")
        yield from (weight(f"{layer}.self_attn.{name}_proj", 2048 if name in "qo" else 1024, 2048) for name in "qkvo")
        yield from (weight(f"{layer}.mlp.{name}_proj", 6144, LM_WIDTH) for name in ("gate", "up"))
        yield weight(f"{layer}.mlp.down_proj", LM_WIDTH, 6144)
    yield Tensor("model.mask_queries", (SLOTS, LM_WIDTH), 0.02)
    for name in "mask", "text":
        yield from mlp(f"model.{name}_hidden_fcs.0.", LM_WIDTH, LM_WIDTH, WIDTH, first=0, step=2)


def vision_tower() -> Iterator[Tensor]:
    yield from biased("model.visual.patch_embed.proj", TOWER_WIDTH, 3, 2, 16, 16)
    yield weight("model.visual.pos_embed", 2304, TOWER_WIDTH)
    for index in range(24):
        layer = f"model.visual.blocks.{index}."
        yield from norms(layer, TOWER_WIDTH, "norm1", "norm2")
        yield from biased(f"{layer}attn.qkv", 3 * TOWER_WIDTH, TOWER_WIDTH)
        yield from biased(f"{layer}attn.proj", TOWER_WIDTH, TOWER_WIDTH)
        yield from mlp(f"{layer}mlp.linear_fc", TOWER_WIDTH, 4096, TOWER_WIDTH)
    for name in "merger", *(f"deepstack_merger_list.{index}" for index in range(3)):
        yield from norms(f"model.visual.{name}.", TOWER_WIDTH if name == "merger" else 4096, "norm")
        yield from mlp(f"model.visual.{name}.linear_fc", 4096, 4096, LM_WIDTH)


def image_encoder() -> Iterator[Tensor]:
    tower = f"{SAM}.vision_encoder.backbone."
    yield weight(f"{tower}embeddings.patch_embeddings.projection", TOWER_WIDTH, 3, 14, 14)
    yield Tensor(f"{tower}embeddings.position_embeddings", (1, 576, TOWER_WIDTH), 0.02)
    yield from norms(tower, TOWER_WIDTH, "layer_norm")
    for index in range(32):
        layer = f"{tower}layers.{index}."
        yield from norms(layer, TOWER_WIDTH, "layer_norm1", "layer_norm2")
        yield from attentions(layer, TOWER_WIDTH, "attention")
        yield from mlp(f"{layer}mlp.fc", TOWER_WIDTH, 4736, TOWER_WIDTH)
    for index in range(3):
        branch, width = f"{SAM}.vision_encoder.neck.fpn_layers.{index}", TOWER_WIDTH
        for doubling in (0, 2)[: 2 - index]:
            yield weight(f"{branch}.scale_layers.{doubling}", width, width // 2, 2, 2)
            width //= 2
            yield Tensor(f"{branch}.scale_layers.{doubling}.bias", (width,), 0.01)
        yield from biased(f"{branch}.proj1", WIDTH, width, 1, 1)
        yield from biased(f"{branch}.proj2", WIDTH, WIDTH, 3, 3)


def detector() -> Iterator[Tensor]:
    queries, scoring = f"{SAM}.detr_decoder.", f"{SAM}.dot_product_scoring."
    for index in range(6):
        layer = f"{SAM}.detr_encoder.layers.{index}."
        yield from attentions(layer, WIDTH, "self_attn", "cross_attn")
        yield from norms(f"{layer}layer_norm", WIDTH, *"123")
        yield from mlp(f"{layer}mlp.fc", WIDTH, 2048, WIDTH)
        layer, names = f"{queries}layers.{index}.", ("self_attn", "text_cross_attn", "vision_cross_attn")
        yield from attentions(layer, WIDTH, *names)
        yield from norms(layer, WIDTH, *(f"{name}_layer_norm" for name in (*names, "mlp")))
        yield from mlp(f"{layer}mlp.fc", WIDTH, 2048, WIDTH)
    yield from norms(queries, WIDTH, "output_layer_norm")
    yield weight(f"{queries}reference_points", SLOTS, 4)
    yield from mlp(f"{queries}box_head.layer", WIDTH, WIDTH, WIDTH, 4)
    yield from mlp(f"{queries}ref_point_head.layer", 2 * WIDTH, WIDTH, WIDTH)
    for axis in "xy":
        yield from mlp(f"{queries}box_rpb_embed_{axis}.layer", 2, WIDTH, 8)
    yield from mlp(f"{scoring}text_mlp.layer", WIDTH, 2048, WIDTH)
    yield from norms(scoring, WIDTH, "text_mlp_out_norm")
    for name in "text", "query":
        yield from biased(f"{scoring}{name}_proj", WIDTH, WIDTH)


def mask_decoder() -> Iterator[Tensor]:
    masks = f"{SAM}.mask_decoder."
    yield from attentions(masks, WIDTH, "prompt_cross_attn")
    yield from norms(masks, WIDTH, "prompt_cross_attn_norm", "pixel_decoder.norms.0", "pixel_decoder.norms.1")
    for index in range(2):
        yield from biased(f"{masks}pixel_decoder.conv_layers.{index}", WIDTH, WIDTH, 3, 3)
    yield from mlp(f"{masks}mask_embedder.layers.", WIDTH, WIDTH, WIDTH, WIDTH, first=0)
    yield from biased(f"{masks}instance_projection", WIDTH, WIDTH, 1, 1)


def main() -> None:
    tensors = [*language_model(), *vision_tower(), *image_encoder(), *detector(), *mask_decoder()]
    folder = empty_folder(__doc__, tensors)
    write_json(folder / "tokenizer.json", grown_tokenizer("instructsam", FIRST_MARKER))
    write_checkpoint(folder, CONFIG, tensors, np.random.default_rng(0))


if __name__ == "__main__":
    main()
