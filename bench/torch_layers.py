"""Prints the seconds that PyTorch takes for a stage of motet bench, in float32 on random weights.

One layer of each kind is warmed up, timed once and multiplied by its count. The layers are written here from PyTorch's
fused functions at the published shapes; they are not the model authors' code. This file needs only torch.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


class Layer(NamedTuple):
    n_uses: int
    module: nn.Module
    input_shape: tuple[int, ...]


class Attention(nn.Module):
    """Unmasked, with RoPE."""

    def __init__(self, n_rows: int, width: int, n_heads: int, bias: bool) -> None:
        super().__init__()
        self.n_heads = n_heads
        self.qkv, self.out = nn.Linear(width, 3 * width, bias), nn.Linear(width, width, bias)
        angles = torch.rand(n_rows, width // n_heads // 2)
        self.turns = torch.polar(torch.ones_like(angles), angles)

    def turn(self, x: Tensor) -> Tensor:
        return torch.view_as_real(torch.view_as_complex(x.unflatten(-1, (-1, 2))) * self.turns).flatten(-2)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).unflatten(-1, (3, self.n_heads, -1)).permute(2, 0, 3, 1, 4)
        return self.out(
            functional.scaled_dot_product_attention(self.turn(q), self.turn(k), v).transpose(1, 2).flatten(2)
        )


class FlowBlock(nn.Module):
    def __init__(self, n_rows: int, width: int, ffn_width: int) -> None:
        super().__init__()
        self.attention = Attention(n_rows, width, 24, bias=False)
        self.gate_up, self.down = nn.Linear(width, 2 * ffn_width, False), nn.Linear(ffn_width, width, False)
        self.norm, self.modulation = nn.RMSNorm(width, 1e-6), torch.randn(6, width)

    def forward(self, x: Tensor) -> Tensor:
        shift_1, scale_1, gate_1, shift_2, scale_2, gate_2 = self.modulation
        x = x.addcmul(gate_1, self.attention(shift_1.addcmul(self.norm(x), scale_1)))
        gate, up = self.gate_up(shift_2.addcmul(self.norm(x), scale_2)).chunk(2, -1)
        return x.addcmul(gate_2, self.down(functional.silu(gate) * up))


class VisionBlock(nn.Module):
    def __init__(self, n_rows: int, ffn_width: int, gelu: str) -> None:
        super().__init__()
        self.attend = nn.Sequential(nn.LayerNorm(1024), Attention(n_rows, 1024, 16, bias=True))
        self.feed = perceptron(1024, ffn_width, 1024, gelu)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attend(x)
        return x + self.feed(x)


def perceptron(width: int, inner: int, outer: int, gelu: str) -> nn.Module:
    return nn.Sequential(nn.LayerNorm(width), nn.Linear(width, inner), nn.GELU(gelu), nn.Linear(inner, outer))


def solver() -> Iterator[Layer]:
    """A guided step: two branches of 744 latents."""
    yield Layer(24, FlowBlock(744, 1536, 4096), (2, 744, 1536))
    yield Layer(6, FlowBlock(744, 3072, 8192), (2, 744, 3072))
    for inputs, outputs in ((1024, 1536), (2560, 3072), (3072, 256)):
        projection = nn.Sequential(nn.Conv1d(inputs, outputs, 3, padding=1), nn.Conv1d(outputs, outputs, 1))
        yield Layer(1, projection, (2, inputs, 744))


def vision() -> Iterator[Layer]:
    """Qwen's tower on 1,040 patches, and its four mergers."""
    yield Layer(1, nn.Linear(768, 1024), (1040, 768))
    yield Layer(24, VisionBlock(1040, 4096, "tanh"), (1, 1040, 1024))
    yield Layer(4, perceptron(4096, 4096, 2048, "none"), (260, 4096))


def encoder() -> Iterator[Layer]:
    """SAM's encoder on 72 x 72 patches, in nine windows or whole, and the three branches of its neck."""
    yield Layer(1, nn.Conv2d(3, 1024, 14, 14), (1, 3, 1008, 1008))
    yield Layer(28, VisionBlock(576, 4736, "none"), (9, 576, 1024))
    yield Layer(4, VisionBlock(5184, 4736, "none"), (1, 5184, 1024))
    doublings = [nn.ConvTranspose2d(1024, 512, 2, 2), nn.GELU(), nn.ConvTranspose2d(512, 256, 2, 2)]
    for before, width in ((doublings, 256), (doublings[:1], 512), ([], 1024)):
        branch = nn.Sequential(*before, nn.Conv2d(width, 256, 1), nn.Conv2d(256, 256, 3, padding=1))
        yield Layer(1, branch, (1, 1024, 72, 72))


STAGES: dict[str, Callable[[], Iterator[Layer]]] = {
    "song.solver": solver,
    "segment.vision": vision,
    "segment.encoder": encoder,
}


def seconds(layer: Layer) -> float:
    x = torch.randn(layer.input_shape)
    layer.module(x)
    start = time.perf_counter()
    layer.module(x)
    return layer.n_uses * (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage", choices=STAGES)
    parser.add_argument("threads", type=int)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    with torch.inference_mode():
        print(sum(map(seconds, STAGES[options.stage]())))


if __name__ == "__main__":
    main()
