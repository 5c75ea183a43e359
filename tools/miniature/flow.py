"""Constructs the codec's tables and flow transformer, which turn codes into the latents of a bank of sines.

A latent holds, for each side and each bank pitch, a cosine and a sine amplitude: 96 of a side's 128 channels.
The codebooks hold a frame's first latent. Stage 1 scales it by the loudness and, in the frame's second latent, moves
it on by 40 ms. Stage 2 gives the velocity of the straight path from x to that target. Norms are kept linear by large
constant channels, which fix the divisor. Attention and stage 2's block are random and gated almost shut.
"""

import math

import torch
from torch import Tensor

from . import layout

AMPLITUDES = 2 * len(layout.BANK)
SIDE_CHANNELS = 128
LATENT_CHANNELS = 2 * SIDE_CHANNELS
# Latent units per unit of signal. Large, so that rounding latents to ninths costs little.
LATENT_SCALE = 64.0
GUIDANCE = 1.25

CODEBOOK_WIDTH = 104
CONDITION_WIDTH = 128
HEADS, HEAD_SIZE = 4, 32
STAGE_1_BLOCKS, STAGE_2_BLOCKS = 2, 1
STAGE_1_WIDTH = HEADS * HEAD_SIZE
STAGE_2_WIDTH = 2 * STAGE_1_WIDTH
TIME_WIDTH = 512
CONDITION_START = 2 * LATENT_CHANNELS  # The estimator's input is x, context, condition.
INPUT_WIDTH = CONDITION_START + CONDITION_WIDTH

# Columns of a codebook row after the amplitudes; stage 1's stream has the same, then those that follow.
# There EVEN and ODD are summed over this latent and the one before, so one of them is 2 in a frame's second latent.
EVEN, ODD, BELLS, LOUDNESS, FLAGS_END = range(AMPLITUDES, AMPLITUDES + 5)
SECOND_LATENT = {"organ": FLAGS_END, "bells": FLAGS_END + 1}
STAGE_1_CONSTANTS = slice(104, STAGE_1_WIDTH)
STAGE_2_CONSTANTS = slice(2 * AMPLITUDES, STAGE_2_WIDTH)
STAGE_1_CONSTANT, STAGE_2_CONSTANT = 64.0, 32.0
# SiLU(k g) / k is max(g, 0), to within 1e-5, for the gates used here: 0, or at least 0.5 from it.
GATE_SHARPNESS = 24.0
IDLE_GATE = 0.002
LAST_FITTED_TIME = 0.96

Tensors = dict[str, Tensor]


def prefixed(prefix: str, tensors: Tensors) -> Tensors:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def orthonormal_columns(rows: int, columns: int) -> Tensor:
    return torch.linalg.qr(torch.randn(rows, columns)).Q


def random_matrix(outputs: int, inputs: int) -> Tensor:
    return torch.randn(outputs, inputs) / math.sqrt(inputs)


def constants(width: int, channels: slice, size: float) -> Tensor:
    """A vector that alternates between +size and -size on these channels."""
    vector = torch.zeros(width)
    vector[channels] = size * (-1.0) ** torch.arange(channels.stop - channels.start)
    return vector


def root_mean_square(vector: Tensor) -> float:
    return vector.square().mean().sqrt().item()


def tone_amplitudes(tone: layout.Tone, voice: int) -> Tensor:
    """The first latent of a note's frame, in mono and at full loudness."""
    amplitudes = torch.zeros(len(layout.BANK), 2)
    latents = layout.LATENTS_PER_FRAME * tone.age
    level = layout.NOTE_AMPLITUDE * layout.VOICE_GAINS[voice] * layout.DECAY_PER_LATENT[tone.timbre] ** latents
    for interval, gain in layout.PARTIALS[tone.timbre].items():
        if (pitch := tone.pitch + interval) in layout.BANK:
            phase = 2 * math.pi * layout.frequency(pitch) * latents / layout.LATENTS_PER_SECOND
            amplitudes[layout.BANK.index(pitch)] = level * gain * torch.tensor([math.sin(phase), math.cos(phase)])
    return LATENT_SCALE * amplitudes.flatten()


def latent_step(timbre: str) -> Tensor:
    """The matrix that takes one latent's amplitudes to the next one's."""
    step = torch.zeros(AMPLITUDES, AMPLITUDES)
    for index, pitch in enumerate(layout.BANK):
        angle = 2 * math.pi * layout.frequency(pitch) / layout.LATENTS_PER_SECOND
        pair = slice(2 * index, 2 * index + 2)
        step[pair, pair] = torch.tensor([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    return layout.DECAY_PER_LATENT[timbre] * step


def conditioning() -> Tensors:
    books = torch.zeros(layout.CODEBOOKS, layout.CODEBOOK_SIZE, CODEBOOK_WIDTH)
    books[layout.BEAT_CODEBOOK, 0::2, EVEN] = 1
    books[layout.BEAT_CODEBOOK, 1::2, ODD] = 1
    for code, sound in enumerate(layout.SOUNDS):
        books[layout.SOUND_CODEBOOK, code, BELLS] = float(sound.timbre == "bells")
        books[layout.SOUND_CODEBOOK, code, LOUDNESS] = sound.loudness
    for voice, tones in enumerate(layout.VOICE_TONES):
        for code, tone in enumerate(tones):
            books[layout.FIRST_VOICE_CODEBOOK + voice, code, :AMPLITUDES] = tone_amplitudes(tone, voice)
    mixing = orthonormal_columns(CONDITION_WIDTH, CONDITION_WIDTH)
    return {f"vq_embed.layers.{q}._codebook.embed": book[None] for q, book in enumerate(books)} | {
        "vq_embed.project_out.weight": mixing[:, :CODEBOOK_WIDTH],
        "vq_embed.project_out.bias": torch.zeros(CONDITION_WIDTH),
        "cond_feature_emb.weight": mixing.T,
        "cond_feature_emb.bias": torch.zeros(CONDITION_WIDTH),
    }


def projection(current: Tensor, bias: Tensor, previous: Tensor | None = None) -> Tensors:
    """The two layers of a projection that gives current·a[t] + previous·a[t - 1] + bias."""
    taps = torch.zeros(*current.shape, 3)
    taps[..., 1] = current
    if previous is not None:
        taps[..., 0] = previous
    return {
        "ffn_1.weight": taps,
        "ffn_1.bias": torch.zeros_like(bias),
        "ffn_2.weight": math.sqrt(3) * torch.eye(len(bias)),
        "ffn_2.bias": bias,
    }


def mlp_width(width: int) -> int:
    return 256 * math.ceil(8 * width // 3 / 256)


def block(mlp: Tensors, mlp_gate: float, mlp_norm: Tensor) -> Tensors:
    width = len(mlp_norm)
    modulation = torch.zeros(6, width)  # Shift, scale and gate of the attention, then of the MLP.
    modulation[2], modulation[5] = IDLE_GATE, mlp_gate
    return (
        {f"attn.{name}_proj.weight": random_matrix(width, width) for name in "qkvo"}
        | prefixed("mlp.", mlp)
        | {
            "scale_shift_table": modulation,
            "attn_norm.weight": torch.ones(width),
            "mlp_norm.weight": mlp_norm,
        }
    )


def product_mlp(units: list[tuple[Tensor, Tensor, Tensor]]) -> Tensors:
    """Each unit (gate, up, down) adds down * max(gate·x, 0) * (up·x) to stage 1's stream x."""
    weights = torch.zeros(3, mlp_width(STAGE_1_WIDTH), STAGE_1_WIDTH)
    weights[:, : len(units)] = torch.stack([torch.stack(unit) for unit in units], dim=1)
    gate, up, down = weights
    return {"gate.weight": GATE_SHARPNESS * gate, "up.weight": up, "down.weight": down.T / GATE_SHARPNESS}


def time_layers(first: Tensor, first_bias: Tensor, second: Tensor, second_bias: Tensor) -> Tensors:
    """A stage's time embedder. Its blocks are not modulated by time."""
    width = len(first)
    return {
        "emb.timestep_embedder.linear_1.weight": first,
        "emb.timestep_embedder.linear_1.bias": first_bias,
        "emb.timestep_embedder.linear_2.weight": second,
        "emb.timestep_embedder.linear_2.bias": second_bias,
        "linear.weight": torch.zeros(6 * width, width),
        "linear.bias": torch.zeros(6 * width),
    }


def stage_1() -> Tensors:
    width = STAGE_1_WIDTH
    channel = torch.eye(width)
    bias = constants(width, STAGE_1_CONSTANTS, STAGE_1_CONSTANT)
    stream_rms = root_mean_square(bias)
    # The MLPs see the stream at its own scale, but the constants as ±1, which quantised activations can hold too.
    mlp_norm = torch.full((width,), stream_rms)
    mlp_norm[STAGE_1_CONSTANTS] /= STAGE_1_CONSTANT
    one = channel[STAGE_1_CONSTANTS.start]

    current, previous = torch.zeros(2, width, INPUT_WIDTH)
    current[:FLAGS_END, CONDITION_START : CONDITION_START + FLAGS_END] = torch.eye(FLAGS_END)
    previous[EVEN, CONDITION_START + EVEN] = previous[ODD, CONDITION_START + ODD] = 1

    # Block 1: apply the loudness, and set SECOND_LATENT[timbre] to 1 where it holds.
    first_units = [(one, channel[a], -channel[a]) for a in range(AMPLITUDES)]
    first_units += [(channel[LOUDNESS], channel[a], channel[a]) for a in range(AMPLITUDES)]
    for timbre, has_timbre in (("organ", one - channel[BELLS]), ("bells", channel[BELLS])):
        for parity in (EVEN, ODD):
            first_units.append((channel[parity] + has_timbre - 2.5 * one, one, 2 * channel[SECOND_LATENT[timbre]]))

    # Block 2: move second latents on.
    second_units = []
    for timbre, flag in SECOND_LATENT.items():
        change = (latent_step(timbre) - torch.eye(AMPLITUDES)) @ channel[:AMPLITUDES]
        second_units += [(2 * channel[flag] - one, change[a], channel[a]) for a in range(AMPLITUDES)]

    no_time = time_layers(torch.zeros(width, TIME_WIDTH), torch.zeros(width), 0 * channel, torch.zeros(width))
    return (
        prefixed("proj_in.", projection(current, bias, previous))
        | prefixed("adaln_single.", no_time)
        | prefixed("transformer_blocks.0.", block(product_mlp(first_units), 1.0, mlp_norm))
        | prefixed("transformer_blocks.1.", block(product_mlp(second_units), 1.0, mlp_norm))
        | {"scale_shift_table": torch.stack([torch.zeros(width), torch.full((width,), stream_rms - 1)])}
    )


def remaining_time_gain() -> Tensors:
    """Stage 2's time embedder: a ridge fit of e = 1 / (1 - t) - 1, on every channel, over random smooth features."""
    width = STAGE_2_WIDTH
    rates = 1000 * 10000.0 ** (-torch.arange(TIME_WIDTH // 2) / (TIME_WIDTH // 2))  # Radians per unit of t.
    slow = (rates < 40).repeat(2)
    # The fit sees the first layer as it will be stored.
    first = (3 * random_matrix(width, TIME_WIDTH) * slow).half().float()
    first_bias = torch.randn(width).half().float()
    times = torch.linspace(0, LAST_FITTED_TIME, 961)
    angles = times[:, None] * rates
    features = torch.nn.functional.silu(torch.cat([angles.cos(), angles.sin()], dim=1) @ first.T + first_bias).double()
    gains = (times / (1 - times)).double()
    fit = torch.linalg.solve(features.T @ features + 0.01 * torch.eye(width), features.T @ gains).float()
    return time_layers(first, first_bias, fit.expand(width, width), torch.zeros(width))


def stage_2() -> Tensors:
    width = STAGE_2_WIDTH
    bias = constants(width, STAGE_2_CONSTANTS, STAGE_2_CONSTANT)

    def centred(count: int, channels: slice) -> Tensor:
        """Reads the first channels less the constants' mean, which undoes any shift that LayerNorm gave to all."""
        reader = torch.eye(count, channels.stop)
        reader[:, channels] = -1 / (channels.stop - channels.start)
        return reader

    pans = torch.tensor([layout.pan(pitch) for pitch in layout.BANK]).repeat_interleave(2, dim=0).T
    stereo = torch.cat([torch.diag(gains) for gains in pans]) @ centred(AMPLITUDES, STAGE_1_CONSTANTS)
    sounding = [side * SIDE_CHANNELS + a for side in range(2) for a in range(AMPLITUDES)]

    # The stream holds target - x. With no condition the target is 0, so guidance only multiplies it.
    connection = torch.zeros(width, INPUT_WIDTH + STAGE_1_WIDTH)
    connection[: len(sounding), INPUT_WIDTH:] = stereo / GUIDANCE
    connection[range(len(sounding)), sounding] = -1
    velocity = torch.zeros(LATENT_CHANNELS, width)
    velocity[sounding] = root_mean_square(bias) * centred(len(sounding), STAGE_2_CONSTANTS)

    hidden = mlp_width(width)
    shapes = {"gate.weight": (hidden, width), "up.weight": (hidden, width), "down.weight": (width, hidden)}
    idle_mlp = {name: random_matrix(*shape) for name, shape in shapes.items()}
    return (
        prefixed("connection_proj.", projection(connection, bias))
        | prefixed("adaln_single_2.", remaining_time_gain())
        | prefixed("transformer_blocks_2.0.", block(idle_mlp, IDLE_GATE, torch.ones(width)))
        | {"scale_shift_table_2": torch.zeros(2, width)}
        | prefixed("proj_out.", projection(velocity, torch.zeros(LATENT_CHANNELS)))
    )


def construct(seed: int) -> Tensors:
    """The tensors under `flow_matching.` that decoding reads, by their published names."""
    torch.manual_seed(seed)
    return prefixed("flow_matching.", conditioning() | prefixed("estimator.", stage_1() | stage_2()))
