"""What a job reports as it runs. Later releases may add kinds: skip those that you do not know."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from . import _abi
from ._abi import EventKind
from ._values import Floats, Ints, copied


class Event:
    """The base of them all. An event owns its arrays."""


@dataclass(frozen=True)
class Start(Event):
    take: int
    seed: int


@dataclass(frozen=True)
class Progress(Event):
    stage: str
    done: float
    total: float  # The most that it may come to; 0 if that is unknown.
    unit: str


@dataclass(frozen=True)
class Text(Event):
    text: str


@dataclass(frozen=True)
class Thought(Event):
    """The model's reasoning, which is no part of its answer."""

    text: str


@dataclass(frozen=True)
class Notice(Event):
    """A sentence that the user should see, such as that old turns were dropped."""

    text: str


@dataclass(frozen=True, eq=False)
class Codes(Event):
    take: int
    codes: Ints  # [frames, codebooks]


@dataclass(frozen=True, eq=False)
class Audio(Event):
    take: int
    samples: Floats  # [frames, channels]. Not clipped: songs often pass 1.
    rate_hz: int


@dataclass(frozen=True)
class Stop(Event):
    """A take or a reply has made its last code or token. A song's audio may follow."""

    take: int
    reason: str  # end, limit, replay, interrupted or empty


@dataclass(frozen=True)
class Segment(Event):
    """A stretch of a transcript, whose Text events came before."""

    text: str
    start_s: float
    end_s: float
    language: str | None


@dataclass(frozen=True)
class Phrase(Event):
    """Something to segment. Its masks follow; there may be none."""

    phrase: int
    text: str


@dataclass(frozen=True, eq=False)
class Mask(Event):
    phrase: int
    slot: int
    score: float
    mask: NDArray[np.bool_]  # [height, width]
    box: tuple[int, int, int, int]  # Left, top, width and height.
    area: int


@dataclass(frozen=True, eq=False)
class Record(Event):
    """A reply as the model remembers it, for taking up the conversation later."""

    record: Ints


def _read(e: _abi.Event) -> Event | None:
    text = (e.text or b"").decode(errors="replace")
    match e.kind:
        case EventKind.START:
            return Start(e.take, e.seed)
        case EventKind.PROGRESS:
            return Progress(e.stage.decode(), e.done, e.total, e.unit.decode())
        case EventKind.TEXT:
            return Text(text)
        case EventKind.THOUGHT:
            return Thought(text)
        case EventKind.NOTICE:
            return Notice(text)
        case EventKind.CODES:
            return Codes(e.take, copied(e.codes, np.int32, e.n_frames, e.n_channels))
        case EventKind.AUDIO:
            return Audio(e.take, copied(e.samples, np.float32, e.n_frames, e.n_channels), e.rate_hz)
        case EventKind.STOP:
            return Stop(e.take, e.reason.decode())
        case EventKind.SEGMENT:
            return Segment(text, e.start_s, e.end_s, e.language.decode() if e.language else None)
        case EventKind.PHRASE:
            return Phrase(e.phrase, text)
        case EventKind.MASK:
            return Mask(e.phrase, e.slot, e.score, copied(e.mask, np.bool_, e.height, e.width), tuple(e.box), e.area)
        case EventKind.RECORD:
            return Record(copied(e.codes, np.int32, e.n_frames, e.n_channels))
    return None
