"""A "talk" job, a turn at a time."""

from collections.abc import Iterator

from numpy.typing import ArrayLike

from ._abi import lib
from ._errors import call
from ._job import Job
from ._resource import Resource, exclusive
from ._results import Dialogue, Reply, reply_from
from ._values import as_ints, as_optional_text
from .events import Event, Stop


class Conversation(Resource):
    """Made by Model.talk. A turn is what was fed since the last one, then `audio`, then `text`."""

    def __init__(self, job: Job[Dialogue]) -> None:
        super().__init__(None, job)
        self._handle.pointer = job._pointer
        self._closes_parent = True
        self._job = job
        self._turn: object | None = None  # Stands for the turn whose reply has not been read to its end.

    @exclusive
    def reply(self, text: str | None = None, audio: ArrayLike | None = None) -> Reply:
        return reply_from(list(self.stream(text, audio)), self._job._sizes)

    @exclusive
    def stream(self, text: str | None = None, audio: ArrayLike | None = None) -> Iterator[Event]:
        """The reply's events, up to its Stop. If they are left unread, the next turn cuts the reply short."""
        self._drop_reply()
        self._job._add_turn(text, audio)
        self._turn = object()
        return self._read_reply(self._turn)

    @exclusive
    def feed(self, audio: ArrayLike) -> None:
        """A piece of the user's turn. The model begins to hear it now, so that its reply comes sooner."""
        self._drop_reply()
        self._job.feed(audio)
        before = self._job.backlog
        while self._job._advance() and self._job.backlog < before:  # Not until the engine is idle: it has other jobs.
            before = self._job.backlog

    @exclusive
    def drop_turn(self) -> None:
        """Forgets what was fed since the last turn."""
        call(lib.motet_job_drop_turn, self._pointer)

    def interrupt(self) -> None:
        """Cuts the reply that is under way; the conversation goes on from there. Callable from any thread."""
        self._job._request(lib.motet_job_interrupt)

    @exclusive
    def recall(self, text: str | None = None, audio: ArrayLike | None = None, *, reply: Reply | str) -> None:
        """Adds a turn that was answered before: by this model, or else in the words given."""
        record, words = (reply.record, reply.text) if isinstance(reply, Reply) else (None, reply)
        texts = as_optional_text("text", text), as_optional_text("reply", words)
        values = None if record is None else as_ints("the reply's record", record, ["slots", "values"])
        self._drop_reply()
        if audio is not None:
            self._job.feed(audio)
        address, count = (None, 0) if values is None else (values.ctypes.data, values.size)
        call(lib.motet_job_recall_turn, self._pointer, *texts, address, count)

    def _read_reply(self, turn: object) -> Iterator[Event]:
        while self._turn is turn and (event := self._job._next(steps=True)) is not None:
            if isinstance(event, Stop):
                self._turn = None
            yield event

    def _drop_reply(self) -> None:
        while self._turn is not None:
            self.interrupt()  # At every step, since it has no effect until the reply has begun.
            has_work = self._job._advance()
            if any(isinstance(event, Stop) for event in self._job.poll()) or not has_work:
                self._turn = None
