"""What each task comes to, gathered from its events. `ended` is a Stop event's reason."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

import numpy as np

from . import events as ev
from ._values import Floats, Ints

Events: TypeAlias = Sequence[ev.Event]
Sizes: TypeAlias = Mapping[str, int]
Kind = TypeVar("Kind", bound=ev.Event)


@dataclass(frozen=True, eq=False)
class Result:
    notices: tuple[str, ...] = field(kw_only=True)  # Sentences that the user should see.


@dataclass(frozen=True, eq=False)
class Take:
    audio: Floats  # [frames, 2]. Not clipped: songs often pass 1.
    codes: Ints  # [frames, codebooks]. A render's has no frames.
    seed: int
    ended: str | None  # None for a render.


@dataclass(frozen=True, eq=False)
class Song(Result):
    """Its audio, codes and seed are its first take's."""

    takes: tuple[Take, ...]
    rate_hz: int

    @property
    def audio(self) -> Floats:
        return self.takes[0].audio

    @property
    def codes(self) -> Ints:
        return self.takes[0].codes

    @property
    def seed(self) -> int:
        return self.takes[0].seed


@dataclass(frozen=True, eq=False)
class Transcript(Result):
    text: str
    segments: tuple[ev.Segment, ...]
    language: str | None
    ended: str | None


@dataclass(frozen=True, eq=False)
class Speech(Result):
    audio: Floats  # [samples]
    rate_hz: int
    seed: int
    ended: str | None


@dataclass(frozen=True, eq=False)
class Answer(Result):
    text: str
    thought: str
    tokens: int
    seed: int
    ended: str | None


@dataclass(frozen=True, eq=False)
class Found:
    text: str
    instances: tuple[ev.Mask, ...]
    full: bool  # Every slot is over the threshold, so more instances may exist.


@dataclass(frozen=True, eq=False)
class Segmentation(Result):
    text: str
    phrases: tuple[Found, ...]
    ended: str | None


@dataclass(frozen=True, eq=False)
class Reply(Result):
    text: str
    audio: Floats  # [samples]
    rate_hz: int
    record: Ints | None  # None for a turn with nothing to answer.
    ended: str | None


@dataclass(frozen=True, eq=False)
class Dialogue(Result):
    replies: tuple[Reply, ...]
    seed: int


def _all(events: Events, kind: type[Kind]) -> tuple[Kind, ...]:
    return tuple(event for event in events if isinstance(event, kind))


def _text(events: Events) -> str:
    return "".join(event.text for event in _all(events, ev.Text))


def _notices(events: Events) -> tuple[str, ...]:
    return tuple(event.text for event in _all(events, ev.Notice))


def _seed(events: Events) -> int:
    return _all(events, ev.Start)[0].seed


def _ended(events: Events) -> str | None:
    stops = _all(events, ev.Stop)
    return stops[0].reason if stops else None


def _audio(events: Events, n_channels: int) -> Floats:
    return np.concatenate([np.empty((0, n_channels), np.float32), *(e.samples for e in _all(events, ev.Audio))])


def _take(events: Events, sizes: Sizes) -> Take:
    codes = [np.empty((0, sizes["codebooks"]), np.int32), *(event.codes for event in _all(events, ev.Codes))]
    return Take(_audio(events, 2), np.concatenate(codes), _seed(events), _ended(events))


def _song(events: Events, sizes: Sizes) -> Song:
    takes = ([e for e in events if getattr(e, "take", None) == start.take] for start in _all(events, ev.Start))
    return Song(tuple(_take(take, sizes) for take in takes), sizes["rate_hz"], notices=_notices(events))


def _transcript(events: Events, sizes: Sizes) -> Transcript:
    segments = _all(events, ev.Segment)
    language = segments[0].language if segments else None
    return Transcript(_text(events).lstrip(" "), segments, language, _ended(events), notices=_notices(events))


def _speech(events: Events, sizes: Sizes) -> Speech:
    return Speech(_audio(events, 1).ravel(), sizes["rate_hz"], _seed(events), _ended(events), notices=_notices(events))


def _answer(events: Events, sizes: Sizes) -> Answer:
    thought = "".join(event.text for event in _all(events, ev.Thought))
    tokens = max((int(event.done) for event in _all(events, ev.Progress) if event.stage == "write"), default=0)
    return Answer(_text(events), thought, tokens, _seed(events), _ended(events), notices=_notices(events))


def _segmentation(events: Events, sizes: Sizes) -> Segmentation:
    phrases = []
    for phrase in _all(events, ev.Phrase):
        masks = tuple(mask for mask in _all(events, ev.Mask) if mask.phrase == phrase.phrase)
        phrases.append(Found(phrase.text, masks, len(masks) >= sizes["slots"]))
    return Segmentation(_text(events), tuple(phrases), _ended(events), notices=_notices(events))


def reply_from(events: Events, sizes: Sizes) -> Reply:
    record = next((event.record for event in _all(events, ev.Record)), None)
    audio = _audio(events, 1).ravel()
    return Reply(_text(events), audio, sizes["rate_hz"], record, _ended(events), notices=_notices(events))


def _dialogue(events: Events, sizes: Sizes) -> Dialogue:
    ends = [index + 1 for index, event in enumerate(events) if isinstance(event, ev.Stop)]
    replies = tuple(reply_from(events[start:end], sizes) for start, end in zip([0, *ends], ends, strict=False))
    return Dialogue(replies, _seed(events), notices=_notices(events))


GATHER: dict[str, Callable[[Events, Sizes], Result]] = {
    "sing": _song,
    "render": _song,
    "transcribe": _transcript,
    "say": _speech,
    "talk": _dialogue,
    "ask": _answer,
    "segment": _segmentation,
}
