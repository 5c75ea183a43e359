"""Training prompts: tags, section markers, and random tokens in place of words."""

from random import Random
from typing import NamedTuple

from . import layout
from .composer import Style
from .tokenizer import BOS_ID, EOS_ID, FRAME_PIECES, MARKER_PIECE, TAG_PIECES, VOCAB_SIZE, VOCABULARY

# Two rows that are no token follow the text table during training.
STYLE_ROW = VOCAB_SIZE
UNCONDITIONAL_ROW = VOCAB_SIZE + 1

MARKER_ID = VOCABULARY[MARKER_PIECE]
TAG_IDS = {tag: [VOCABULARY[piece] for piece in pieces] for tag, pieces in TAG_PIECES.items()}
FILLER_IDS = sorted(set(range(BOS_ID)) - {MARKER_ID} - {token for tokens in TAG_IDS.values() for token in tokens})

UNCONDITIONAL_RATE = 0.12
MISSING_TAG_RATE = 0.15
# Wrong tags leave guidance some work to do: at a scale of 1.5 it turns 97 % obedience into 99.5 %.
WRONG_TAG_RATE = 0.03
MAX_STRETCH = 80


class Row(NamedTuple):
    """A prompt row that stands for `repeats` like it, so that long lyrics cost no more to train on than short."""

    token: int
    repeats: int = 1


def filler(rng: Random, count: int, repeats: int = 1) -> list[Row]:
    return [Row(rng.choice(FILLER_IDS), repeats) for _ in range(count)]


def tag_rows(rng: Random, style: Style) -> list[Row]:
    tags = []
    for tag, group in zip(style, layout.TAG_GROUPS, strict=True):
        if rng.random() >= MISSING_TAG_RATE:
            written = group[1 - group.index(tag)] if rng.random() < WRONG_TAG_RATE else tag
            tags.append([Row(rng.choice(TAG_IDS[written]))])
    tags += [filler(rng, 2, rng.randint(1, 6)) for _ in range(rng.choice((0, 0, 0, 1, 2, 3)))]  # Unknown tags.
    rng.shuffle(tags)
    opening, *closing = (Row(VOCABULARY[piece]) for piece in (*FRAME_PIECES, ">"))
    return [Row(BOS_ID), opening, *(row for tag in tags for row in tag), *closing, Row(EOS_ID)]


def lyrics_rows(rng: Random, markers: int) -> list[Row]:
    stretch = round(MAX_STRETCH ** rng.random()) if rng.random() < 0.75 else 1
    rows = filler(rng, rng.randint(0, 12), stretch) if markers == 0 or rng.random() < 0.1 else []
    for _ in range(markers):
        rows += [Row(MARKER_ID), *filler(rng, 2), *filler(rng, rng.randint(0, 5), stretch)]
    return [Row(BOS_ID), *rows, Row(EOS_ID)]


def draw_prompt(rng: Random) -> tuple[list[Row], Style, int]:
    """A prompt, with the style and the number of phrases of the song that should follow it."""
    style = Style(*(rng.choice(group) for group in layout.TAG_GROUPS))
    markers = rng.choice((0, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, rng.randint(7, 12)))
    rows = [*tag_rows(rng, style), Row(STYLE_ROW), *lyrics_rows(rng, markers)]
    if rng.random() < UNCONDITIONAL_RATE:
        rows = [Row(UNCONDITIONAL_ROW, row.repeats) for row in rows]
    return rows, style, min(max(markers, 1), layout.MAX_PHRASES)
