"""Devices, threads, and the scheduler that lets jobs share passes."""

import json
import os
import re
from collections import deque
from collections.abc import Callable
from ctypes import byref, c_void_p, string_at
from typing import Any, Literal

from ._abi import ProgressFunction, Status, lib
from ._errors import BadInputError, call
from ._params import params_for
from ._resource import Handle, Resource, exclusive
from ._values import Path, as_path, as_text


def model_path(path: Path) -> bytes:
    encoded = as_path("the model", path)
    if re.match(rb"\w[\w.-]*/\w", encoded) and not os.path.exists(encoded.split(b"/")[0]):
        raise BadInputError(
            f"there is no file or folder {os.fspath(path)!r}. Motet's library downloads nothing: for a hub's model, "
            "run `motet pull -m NAME --json` and pass the path, codec and tokenizer that it prints"
        )
    return encoded


class Engine(Resource):
    """Runs models and their jobs. `settings` are `device`, `threads` and `memory_limit` (in bytes).

    `on_progress(what, done, total)` hears of slow work outside jobs, such as converting a model. To cancel that, raise.
    """

    def __init__(self, *, on_progress: Callable[[str, float, float], object] | None = None, **settings: object) -> None:
        super().__init__(lib.motet_engine_free)
        self._on_progress = on_progress
        self._requests: deque[tuple[Callable[[c_void_p], None], Handle]] = deque()
        with params_for("engine", settings) as params:
            call(lib.motet_engine_new, params, byref(self._handle.pointer))
        self.info: dict[str, Any] = json.loads(lib.motet_engine_describe(self._pointer))

    @exclusive
    def step(self) -> bool:
        """Advances every job by one slice. False if none had work."""
        while self._requests:
            request, job = self._requests[0]
            if job.pointer:
                request(job.pointer)
            self._requests.popleft()
        return call(lib.motet_engine_step, self._pointer) == Status.OK

    @exclusive
    def memory(self, kind: Literal["weights", "cache", "work"]) -> int:
        """The bytes now taken."""
        return int(lib.motet_engine_memory(self._pointer, as_text("kind", kind)))

    @exclusive
    def trim(self) -> None:
        """Releases work buffers."""
        lib.motet_engine_trim(self._pointer)

    @exclusive
    def convert(self, /, path: Path, destination: Path, **settings: object) -> None:
        """Writes a model as one self-contained GGUF."""
        with params_for("model", settings) as params:
            self._call_slowly(lib.motet_model_convert, model_path(path), params, as_path("destination", destination))

    @exclusive
    def inspect(self, /, path: Path, *, quick: bool = False, **settings: object) -> dict[str, Any]:
        """Describes a model as it is stored, and checks every tensor: if `quick`, only its name, type and shape."""
        with params_for("model", settings) as params:
            return self._report(lib.motet_model_examine if quick else lib.motet_model_inspect, model_path(path), params)

    @exclusive
    def bench(self, /, **settings: object) -> dict[str, Any]:
        """Times stages on random weights at the published shapes."""
        with params_for("bench", settings) as params:
            return self._report(lib.motet_bench, params)

    def _report(self, function: Callable[..., int], *arguments: object) -> dict[str, Any]:
        text = c_void_p()
        try:
            self._call_slowly(function, *arguments, byref(text))
            return dict(json.loads(string_at(text)))
        finally:
            lib.motet_free(text)

    def _call_slowly(self, function: Callable[..., int], *arguments: object) -> None:
        """For calls that report progress. No exception can cross C, so it cancels the call and is raised after."""
        raised: list[BaseException] = []

        def report(user: int | None, what: bytes, done: float, total: float) -> bool:
            try:
                self._guard.handle_signals()
                if self._on_progress:
                    self._on_progress(what.decode(errors="replace"), done, total)
            except BaseException as error:
                raised.append(error)
            return not raised

        def work() -> None:
            engine, callback = self._pointer, ProgressFunction(report)
            try:
                lib.motet_engine_on_progress(engine, callback, None)
                call(function, engine, *arguments)
            finally:
                lib.motet_engine_on_progress(engine, ProgressFunction(), None)
                if raised:
                    raise raised.pop(0) from None

        self._guard.seal(work)
