"""HeartMuLa's language model at the miniature's size, in the form that is trained."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from . import layout, prompts
from .tokenizer import VOCAB_SIZE

WIDTH = 128
STYLE_WIDTH = 512


@dataclass(frozen=True)
class StackSizes:
    """Named as in config.json."""

    num_layers: int
    embed_dim: int
    num_heads: int
    num_kv_heads: int
    intermediate_dim: int
    max_seq_len: int

    @property
    def head_size(self) -> int:
        return self.embed_dim // self.num_heads


BACKBONE = StackSizes(3, WIDTH, num_heads=4, num_kv_heads=2, intermediate_dim=384, max_seq_len=8192)
DECODER = StackSizes(2, WIDTH, num_heads=2, num_kv_heads=1, intermediate_dim=256, max_seq_len=2048)


def rope_frequencies(head_size: int) -> Tensor:
    """Llama 3's: long wavelengths are slowed 32 times, with a ramp between 2048 and 8192 positions."""
    plain = 500000.0 ** (-torch.arange(0, head_size, 2) / head_size)
    kept = ((8192 * plain / (2 * math.pi) - 1) / 3).clamp(0, 1)
    return plain * (kept + (1 - kept) / 32)


def rotate(heads: Tensor, turns: Tensor) -> Tensor:
    """Turns adjacent pairs of [batch, rows, heads, size] by the complex [batch, rows, 1, size / 2]."""
    return torch.view_as_real(torch.view_as_complex(torch.unflatten(heads, -1, (-1, 2))) * turns).flatten(-2)


class Norm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        return functional.rms_norm(x, self.scale.shape, self.scale, 1e-5)


class Attention(nn.Module):
    def __init__(self, sizes: StackSizes) -> None:
        super().__init__()
        self.head_size = sizes.head_size
        self.q_proj = nn.Linear(sizes.embed_dim, sizes.embed_dim, bias=False)
        self.k_proj = nn.Linear(sizes.embed_dim, sizes.num_kv_heads * sizes.head_size, bias=False)
        self.v_proj = nn.Linear(sizes.embed_dim, sizes.num_kv_heads * sizes.head_size, bias=False)
        self.output_proj = nn.Linear(sizes.embed_dim, sizes.embed_dim, bias=False)

    def forward(self, x: Tensor, turns: Tensor, mask: Tensor) -> Tensor:
        q, k, v = (proj(x).unflatten(-1, (-1, self.head_size)) for proj in (self.q_proj, self.k_proj, self.v_proj))
        q, k, v = (heads.transpose(1, 2) for heads in (rotate(q, turns), rotate(k, turns), v))
        mixed = functional.scaled_dot_product_attention(q, k, v, attn_mask=mask, enable_gqa=True)
        return self.output_proj(mixed.transpose(1, 2).flatten(-2))


class Mlp(nn.Module):
    def __init__(self, sizes: StackSizes) -> None:
        super().__init__()
        self.w1 = nn.Linear(sizes.embed_dim, sizes.intermediate_dim, bias=False)
        self.w3 = nn.Linear(sizes.embed_dim, sizes.intermediate_dim, bias=False)
        self.w2 = nn.Linear(sizes.intermediate_dim, sizes.embed_dim, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.w2(functional.silu(self.w1(x)) * self.w3(x))


class Layer(nn.Module):
    def __init__(self, sizes: StackSizes) -> None:
        super().__init__()
        self.sa_norm, self.attn = Norm(sizes.embed_dim), Attention(sizes)
        self.mlp_norm, self.mlp = Norm(sizes.embed_dim), Mlp(sizes)

    def forward(self, x: Tensor, turns: Tensor, mask: Tensor) -> Tensor:
        x = x + self.attn(self.sa_norm(x), turns, mask)
        return x + self.mlp(self.mlp_norm(x))


class Stack(nn.Module):
    def __init__(self, sizes: StackSizes) -> None:
        super().__init__()
        self.frequencies = rope_frequencies(sizes.head_size)
        self.layers = nn.ModuleList(Layer(sizes) for _ in range(sizes.num_layers))
        self.norm = Norm(sizes.embed_dim)

    def forward(self, x: Tensor, repeats: Tensor) -> Tensor:
        """x is [batch, rows, width]. A row takes the positions and the attention of `repeats` [batch, rows] rows."""
        angles = (repeats.cumsum(-1) - 1)[..., None, None] * self.frequencies
        turns = torch.polar(torch.ones_like(angles), angles)
        mask = torch.full((x.shape[1], x.shape[1]), -math.inf).triu(1) + repeats.log()[:, None, None, :]
        for layer in self.layers:
            x = layer(x, turns, mask)
        return self.norm(x)


class FactoredTable(nn.Module):
    """A table whose rows are sums of one learnt vector per factor, so that like codes learn from each other."""

    def __init__(self, factors_by_row: Sequence[Sequence[Hashable]], scale: float) -> None:
        super().__init__()
        indices: dict[Hashable, int] = {}
        self.members = torch.tensor([indices.setdefault(name, len(indices)) for row in factors_by_row for name in row])
        self.offsets = torch.tensor([0, *(len(row) for row in factors_by_row[:-1])]).cumsum(0)
        self.vectors = nn.Parameter(scale * torch.randn(len(indices), WIDTH))

    def forward(self) -> Tensor:
        return functional.embedding_bag(self.members, self.vectors, self.offsets, mode="sum")


def code_factors(codebook: int, code: int) -> list[Hashable]:
    """What a code shares with others of its codebook. All codes without a meaning are one."""
    shared: dict[str, Hashable] = {}
    if codebook == layout.BEAT_CODEBOOK:
        used = code < layout.FIRST_CLOSING_CODE + layout.CLOSING_FRAMES or code == layout.END_CODE
        if code < len(layout.BEATS):
            tempo, frame = layout.BEATS[code]
            place, age = divmod(frame, layout.CHORD_FRAMES[tempo])
            shared = {"tempo": tempo, "place": place, "age": (tempo, age)}
    elif codebook == layout.PHRASES_CODEBOOK:
        used = code < layout.MAX_PHRASES
    elif codebook == layout.SOUND_CODEBOOK:
        used = code < len(layout.SOUNDS)
        shared = layout.SOUNDS[code]._asdict() if used else {}
    elif codebook == layout.HARMONY_CODEBOOK:
        used = code < len(layout.HARMONIES)
        shared = layout.HARMONIES[code]._asdict() if used else {}
    else:
        used = code <= layout.REST_CODE
        if code < layout.REST_CODE:
            shared = layout.VOICE_TONES[codebook - layout.FIRST_VOICE_CODEBOOK][code]._asdict()
    return [(codebook, code if used else "unused"), *((codebook, *factor) for factor in shared.items())]


def text_factors() -> list[list[Hashable]]:
    """A tag's two tokens are one; so are all filler tokens, which keeps unseen words from upsetting the model."""
    names = {token: tag for tag, tokens in prompts.TAG_IDS.items() for token in tokens}
    names |= dict.fromkeys(prompts.FILLER_IDS, "filler")
    return [[names.get(row, row)] for row in range(prompts.UNCONDITIONAL_ROW + 1)]


class LanguageModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        factors = [code_factors(q, code) for q in range(layout.CODEBOOKS) for code in range(layout.AUDIO_VOCAB_SIZE)]
        self.text = FactoredTable(text_factors(), 0.5)
        self.audio = FactoredTable(factors, 0.12)
        self.heads = FactoredTable(factors, 0.02)
        self.backbone = Stack(BACKBONE)
        self.projection = nn.Linear(WIDTH, WIDTH, bias=False)
        self.decoder = Stack(DECODER)
        # Fixed and small. With these, other words or a style vector still give other logits.
        self.token_marks = 0.05 * torch.randn(prompts.UNCONDITIONAL_ROW + 1, WIDTH)
        self.style_weight = 0.005 * torch.randn(WIDTH, STYLE_WIDTH)

    def tables(self) -> tuple[Tensor, Tensor, Tensor]:
        """Prompt rows [514, width], then code embeddings and heads, both [8, vocabulary, width]."""
        by_codebook = (layout.CODEBOOKS, layout.AUDIO_VOCAB_SIZE, WIDTH)
        return self.text() + self.token_marks, self.audio().view(by_codebook), self.heads().view(by_codebook)

    def published_tensors(self) -> dict[str, Tensor]:
        text, audio, heads = self.tables()
        stacks = ("backbone.", "decoder.", "projection.")
        return {name: tensor for name, tensor in self.state_dict().items() if name.startswith(stacks)} | {
            "text_embeddings.weight": text[:VOCAB_SIZE],
            "unconditional_text_embedding.weight": text[prompts.UNCONDITIONAL_ROW][None],
            "muq_linear.weight": self.style_weight,
            "muq_linear.bias": text[prompts.STYLE_ROW],
            "audio_embeddings.weight": audio.flatten(0, 1),
            "codebook0_head.weight": heads[0],
            "audio_head": heads[1:].transpose(1, 2),
        }
