"""Constructs the scalar decoder: an overlap-add synthesiser for the bank of sines, 6.5 samples late at 48 kHz.

Each latent amplitude weighs one Hann-windowed sinusoid of 80 ms. An upsampler cuts the waveforms that its inputs
stand for into shorter blocks and gives each block's coefficients in a small basis, until a block is one sample.
"""

import math

import torch
from torch import Tensor

from . import layout
from .flow import AMPLITUDES, LATENT_SCALE, SIDE_CHANNELS, Tensors, orthonormal_columns, prefixed

LAST_CHANNELS = 4
STRIDES = (5, 4, 4, 4, 3)
BASIS_SIZES = (64, 32, 12, 3, 1)
SAMPLES_PER_LATENT = math.prod(STRIDES)  # At 24 kHz, before the last doubling.
INPUT_KERNEL, KERNEL = 5, 7
RESIDUAL_UNITS = 5
RESIDUAL_GAIN = 0.001
PRELU_SLOPE = 0.25
LOW_PASS = torch.tensor([-1, 0, 9, 16, 9, 0, -1]) / 32


def windowed_sinusoids() -> Tensor:
    """[96, two latents of samples]: the cosine and the sine of each bank pitch."""
    latents = torch.arange(2 * SAMPLES_PER_LATENT, dtype=torch.float64) / SAMPLES_PER_LATENT
    frequencies = torch.tensor([layout.frequency(pitch) for pitch in layout.BANK], dtype=torch.float64)
    phases = 2 * math.pi * frequencies[:, None] * latents / layout.LATENTS_PER_SECOND
    waves = torch.stack([phases.cos(), phases.sin()], dim=1).flatten(0, 1)
    return (waves * torch.sin(math.pi * latents / 2) ** 2).float()


def weight_normed(weight: Tensor, outputs: int) -> Tensors:
    lengths = weight.norm(dim=(1, 2), keepdim=True)
    return {
        "parametrizations.weight.original0": lengths,
        "parametrizations.weight.original1": weight / lengths,
        "bias": torch.zeros(outputs),
    }


def residual_unit(channels: int) -> Tensors:
    """Random, and too quiet to hear."""
    wide = torch.randn(channels, channels, KERNEL) / math.sqrt(channels * KERNEL)
    narrow = RESIDUAL_GAIN * torch.randn(channels, channels, 1) / math.sqrt(channels)
    slopes = {f"activation{n}.weight": torch.tensor([PRELU_SLOPE]) for n in (1, 2)}
    return (
        prefixed("conv1.", weight_normed(wide, channels)) | prefixed("conv2.", weight_normed(narrow, channels)) | slopes
    )


def upsampler(waves: Tensor, taps: int, stride: int, basis_size: int, outputs: int) -> tuple[Tensor, Tensor]:
    """From the waveforms [inputs, samples] of its inputs: its weight [inputs, outputs, 2 stride] and its outputs'."""
    blocks = waves.reshape(len(waves), taps, -1)
    basis = torch.linalg.svd(blocks.flatten(0, 1), full_matrices=False).Vh[:basis_size]
    output_waves = orthonormal_columns(outputs, basis_size) @ basis  # Weight norm cannot hold an idle channel.
    weight = torch.zeros(len(waves), outputs, 2 * stride)
    weight[..., :taps] = (blocks @ output_waves.T).transpose(1, 2)
    return weight, output_waves


def smoothing(channel_values: Tensor) -> Tensors:
    """The last two layers. PReLU(x) - PReLU(-x) is linear, so each channel has a negated twin."""
    signs = (-1.0) ** torch.arange(LAST_CHANNELS)
    last = signs[None, :, None] * LOW_PASS / (LAST_CHANNELS // 2 * (1 + PRELU_SLOPE) * LATENT_SCALE)
    return prefixed("7.", weight_normed(last, 1)) | {
        "6.conv.weight": signs[:, None, None] * channel_values[None, :, None] * LOW_PASS,
        "6.conv.bias": torch.zeros(LAST_CHANNELS),
        "6.activation.weight": torch.tensor([PRELU_SLOPE]),
    }


def construct(seed: int) -> Tensors:
    """The tensors under `scalar_model.decoder.`, by their published names."""
    torch.manual_seed(seed)
    channels = LAST_CHANNELS * 2 ** len(STRIDES)
    mixing = orthonormal_columns(channels, AMPLITUDES)
    first = torch.zeros(channels, SIDE_CHANNELS, INPUT_KERNEL)
    first[:, :AMPLITUDES, INPUT_KERNEL // 2] = mixing
    tensors = prefixed("0.", weight_normed(first, channels))
    waves = mixing @ windowed_sinusoids()
    for index, (stride, basis_size) in enumerate(zip(STRIDES, BASIS_SIZES, strict=True), start=1):
        channels //= 2
        taps = 2 * stride if index == 1 else stride  # Only the first one's waveforms overlap.
        weight, waves = upsampler(waves, taps, stride, basis_size, channels)
        tensors |= prefixed(f"{index}.up_conv.layer.", weight_normed(weight, channels))
        for unit in range(RESIDUAL_UNITS):
            tensors |= prefixed(f"{index}.convs.{unit}.", residual_unit(channels))
    return prefixed("scalar_model.decoder.", tensors | smoothing(waves[:, 0]))
