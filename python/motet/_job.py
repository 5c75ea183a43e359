"""One request, and its stream of events."""

from collections import deque
from collections.abc import Callable, Iterator
from ctypes import c_void_p
from typing import Generic, TypeVar, cast

from numpy.typing import ArrayLike

from ._abi import EventKind, lib
from ._engine import Engine
from ._errors import BadInputError, Error, call, error_for
from ._resource import Resource, exclusive
from ._results import GATHER, Result, Sizes
from ._values import Floats, as_optional_text, as_samples
from .events import Event, _read

Made = TypeVar("Made", bound=Result, covariant=True)

PIECE_SAMPLES = 1 << 23  # Nine minutes: more than a job needs to go on, and less than the two hours allowed.


class Job(Resource, Generic[Made]):
    """Made by Model.start. Iterate over it for its events, or ask for its result.

    Either steps the engine, so the engine's other jobs advance too, in the same passes.
    """

    def __init__(self, parent: Resource, engine: Engine, task: str, sizes: Sizes) -> None:
        super().__init__(lib.motet_job_free, parent)
        self.task = task
        self.done = False  # The job has ended. Events may be left to read.
        self._engine = engine
        self._sizes = sizes
        self._events: deque[Event] = deque()
        self._has_given_events = False
        self._n_told = 0  # Events that result has passed to an on_event.
        self._error: Error | None = None
        self._unfed: Floats | None = None

    def __iter__(self) -> Iterator[Event]:
        """Until the job ends, or is held or waits to be fed and no other has work. Raises if the job fails."""
        while (event := self._next(steps=True)) is not None:
            yield event

    def poll(self) -> Iterator[Event]:
        """The events so far, for a loop that calls Engine.step itself. Raises if the job has failed."""
        while (event := self._next(steps=False)) is not None:
            yield event

    @exclusive
    def result(self, on_event: Callable[[Event], object] | None = None) -> Made:
        """Ends the job's input and runs it to its end. After Ctrl-C, calling this again goes on from there."""
        if self._has_given_events:
            raise BadInputError("this job's events have been taken; to have both, use result(on_event=...)")
        if not self.done and self._unfed is None:
            self.end_input()
        while True:
            has_work = self.done or self._advance()
            while on_event and self._n_told < len(self._events):
                self._n_told += 1
                on_event(self._events[self._n_told - 1])
            if self._error:
                raise self._error
            if self.done:
                return cast(Made, GATHER[self.task](list(self._events), self._sizes))
            if not has_work:
                raise BadInputError("this job is held, or waits for memory that a held one has; call hold(False)")

    def cancel(self) -> None:
        """The next step ends the job with CancelledError. Callable from any thread."""
        self._request(lib.motet_job_cancel)

    @exclusive
    def hold(self, is_held: bool = True) -> None:
        """While a job is held, steps pass over it."""
        lib.motet_job_hold(self._pointer, bool(is_held))

    @exclusive
    def feed(self, audio: ArrayLike) -> None:
        """Queues mono samples at the model's input_hz, in pieces of any size."""
        samples = as_samples(audio)
        call(lib.motet_job_feed, self._pointer, samples.ctypes.data, samples.size)

    @property
    @exclusive
    def backlog(self) -> int:
        """Samples that are fed and not yet taken up."""
        return int(lib.motet_job_backlog(self._pointer))

    @exclusive
    def end_input(self) -> None:
        """Nothing more will be fed: the job finishes what it has, then ends."""
        lib.motet_job_end_input(self._pointer)

    @exclusive
    def _add_turn(self, text: object, audio: ArrayLike | None) -> None:
        encoded = as_optional_text("text", text)
        if audio is not None:
            self.feed(audio)
        call(lib.motet_job_end_turn, self._pointer, encoded)

    def _request(self, function: Callable[[c_void_p], None]) -> None:
        """Left for the thread that steps: another's call could meet the job being freed."""
        self._engine._requests.append((function, self._handle))

    def _listen_to(self, audio: ArrayLike) -> None:
        """Makes this all of the job's input, however long it is."""
        self._unfed = as_samples(audio).copy()
        self._guard.seal(self._exchange)

    @exclusive
    def _next(self, steps: bool) -> Event | None:
        if self.closed or not self._events:
            self._guard.seal(self._exchange)
        while steps and not self._events and not self.done and self._advance():
            pass
        if self._events:
            self._has_given_events = True
            return self._events.popleft()
        if self._error:
            raise self._error
        return None

    def _advance(self) -> bool:
        """False if nothing can go on."""
        was_fed = self._guard.seal(self._exchange)
        has_work = self._engine.step() if not self.done else False
        return self._guard.seal(self._exchange) or was_fed or has_work

    def _exchange(self) -> bool:
        """Copies out the library's events, and tops up its input. True if it fed any."""
        job = self._pointer
        while found := lib.motet_job_next(job):
            if found.contents.kind == EventKind.DONE:
                status = found.contents.status
                self.done, self._error = True, error_for(status, found.contents.text) if status else None
            elif event := _read(found.contents):
                self._events.append(event)
        if self.done or self._unfed is None or lib.motet_job_backlog(job) >= PIECE_SAMPLES:
            return False
        piece, rest = self._unfed[:PIECE_SAMPLES], self._unfed[PIECE_SAMPLES:]
        call(lib.motet_job_feed, job, piece.ctypes.data, piece.size)
        self._unfed = rest if rest.size else None
        if not rest.size:
            lib.motet_job_end_input(job)
        return True
