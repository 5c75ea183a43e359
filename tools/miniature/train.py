"""Trains the language model, from random weights, on the composer's songs."""

import time
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from . import layout
from .composer import compose
from .lm import LanguageModel
from .prompts import draw_prompt

SONGS_PER_STEP = 2
# Tags and length are settled in frame 0, so extra prompts are trained on that frame alone.
OPENINGS_PER_STEP = 12
OPENING_WEIGHT = 0.3
TURNING_POINT_WEIGHT = 0.1
DEPTH_FRAMES_PER_SONG = 48
MUON_RATE, ADAM_RATE = 0.003, 0.004
WARM_UP_STEPS = 30
DECAY_SHARE = 0.6


class Example(NamedTuple):
    rows: Tensor  # [prompt rows]
    repeats: Tensor  # [prompt rows]
    codes: Tensor  # [frames, 8]


def draw_example(rng: Random, *, whole: bool) -> Example:
    rows, style, phrases = draw_prompt(rng)
    codes = compose(rng, style, phrases if whole else 1)
    if not whole:
        codes = codes[:1]
        codes[0][layout.PHRASES_CODEBOOK] = phrases - 1
    tokens, repeats = torch.tensor(rows).T
    return Example(tokens, repeats.float(), torch.tensor(codes))


def frame_importance() -> Tensor:
    """By code of codebook 0: how much the depth decoder has to decide in such a frame."""
    importance = torch.full((layout.AUDIO_VOCAB_SIZE,), 4.0)
    for code, (tempo, frame) in enumerate(layout.BEATS):
        chord_frames = layout.CHORD_FRAMES[tempo]
        importance[code] = 37 if frame == 0 else {0: 7, chord_frames // 2: 4}.get(frame % chord_frames, 1)
    return importance


IMPORTANCE = frame_importance()


def embed_frames(audio: Tensor, codes: Tensor) -> Tensor:
    """[frames, 8] codes to [frames, 8, width]."""
    return functional.embedding(codes + layout.AUDIO_VOCAB_SIZE * torch.arange(layout.CODEBOOKS), audio.flatten(0, 1))


def batch_loss(model: LanguageModel, rng: Random) -> Tensor:
    text, audio, heads = model.tables()

    openings = [draw_example(rng, whole=False) for _ in range(OPENINGS_PER_STEP)]
    rows = pad_sequence([opening.rows for opening in openings], batch_first=True)
    repeats = pad_sequence([opening.repeats for opening in openings], batch_first=True, padding_value=1)
    last_rows = [len(opening.rows) - 1 for opening in openings]
    states = [model.backbone(functional.embedding(rows, text), repeats)[range(OPENINGS_PER_STEP), last_rows]]
    frames = [torch.cat([opening.codes for opening in openings])]
    loss = OPENING_WEIGHT * functional.cross_entropy(states[0] @ heads[0].T, frames[0][:, 0])

    for _ in range(SONGS_PER_STEP):
        rows, repeats, codes = draw_example(rng, whole=True)
        inputs = torch.cat([functional.embedding(rows, text), embed_frames(audio, codes).sum(1)])
        hidden = model.backbone(inputs[None], torch.cat([repeats, torch.ones(len(codes))])[None])[0, len(rows) - 1 :]
        beats = torch.cat([codes[:, 0], torch.tensor([layout.END_CODE])])
        losses = functional.cross_entropy(hidden @ heads[0].T, beats, reduction="none")
        turning_points = (beats >= layout.FIRST_CLOSING_CODE) | (IMPORTANCE[beats] == IMPORTANCE.max())
        loss = loss + (losses.mean() + TURNING_POINT_WEIGHT * losses[turning_points].mean()) / SONGS_PER_STEP
        chosen = torch.multinomial(IMPORTANCE[codes[:, 0]], DEPTH_FRAMES_PER_SONG)
        states.append(hidden[chosen])
        frames.append(codes[chosen])

    codes = torch.cat(frames)
    inputs = model.projection(torch.cat([torch.cat(states)[:, None], embed_frames(audio, codes)[:, :-1]], dim=1))
    outputs = model.decoder(inputs, torch.ones(1, layout.CODEBOOKS))[:, 1:]
    logits = torch.einsum("fqw,qvw->qfv", outputs, heads[1:])
    losses = functional.cross_entropy(logits.flatten(0, 1), codes[:, 1:].T.flatten(), reduction="none")
    losses = losses.view(-1, len(codes)).sum(0)
    return loss + OPENING_WEIGHT * losses[:OPENINGS_PER_STEP].mean() + losses[OPENINGS_PER_STEP:].mean()


def train(seed: int, steps: int) -> LanguageModel:
    torch.manual_seed(seed)
    rng = Random(seed)
    model = LanguageModel()
    by_muon = {name: p for name, p in model.named_parameters() if ".layers." in name and p.ndim == 2}
    by_adam = [p for name, p in model.named_parameters() if name not in by_muon]
    optimizers = [
        torch.optim.Muon(by_muon.values(), lr=MUON_RATE, weight_decay=0.02, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(by_adam, lr=ADAM_RATE, betas=(0.9, 0.98), fused=True),
    ]

    def rate_share(step: int) -> float:
        return min(1, (step + 1) / WARM_UP_STEPS, (1 - step / steps) / DECAY_SHARE)

    schedules = [torch.optim.lr_scheduler.LambdaLR(optimizer, rate_share) for optimizer in optimizers]
    losses = []
    for step in range(1, steps + 1):
        loss = batch_loss(model, rng)
        model.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for optimizer, schedule in zip(optimizers, schedules, strict=True):
            optimizer.step()
            schedule.step()
        losses.append(loss.item())
        if step % 100 == 0:
            mean_loss = sum(losses[-100:]) / 100
            print(f"step {step} of {steps}: loss {mean_loss:.3f}, {time.process_time():.0f} CPU s", flush=True)
    return model
