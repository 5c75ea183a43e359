"""Keeps C's two rules whatever Python does: an engine has one thread at a time, and parts are freed before wholes."""

import functools
import os
import signal
import threading
import weakref
from collections import deque
from collections.abc import Callable
from ctypes import c_void_p
from typing import Concatenate, NoReturn, ParamSpec, Self, TypeVar

from ._errors import BusyError, ClosedError

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")
Owner = TypeVar("Owner", bound="Resource")


class Handle:
    """A pointer and those that depend on it. It outlives its Resource, so the order of collection does not matter."""

    def __init__(self, free: Callable[[c_void_p], None] | None, parent: "Handle | None") -> None:
        self.pointer = c_void_p()
        self.free = free
        self.parent = parent
        self.children: set[Handle] = set()
        if parent:
            parent.children.add(self)

    def release(self) -> None:
        for child in list(self.children):
            child.release()
        pointer, self.pointer = self.pointer, c_void_p()
        if pointer and self.free:
            self.free(pointer)
        if self.parent:
            self.parent.children.discard(self)


class Guard:
    """Admits one thread at a time to an engine and all that belongs to it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._process = os.getpid()
        self._thread: int | None = None
        self._is_sealed = False
        self._unwanted: deque[Handle] = deque()
        self._deferred: deque[Callable[[], object]] = deque()

    def run(self, work: Callable[[], Returned]) -> Returned:
        """It takes a function since Ctrl-C can come between a context manager's __enter__ and its block."""
        if os.getpid() != self._process:
            raise BusyError("an engine's threads do not survive a fork; open another in this process")
        thread = threading.get_ident()
        if self._thread not in (None, thread):
            raise BusyError("another thread is using this engine; take turns, or give each thread its own")
        with self._lock:
            if self._is_sealed:
                raise BusyError("the engine is in the middle of a call; use it once that has returned")
            outer = self._thread
            try:
                self._thread = thread
                return work()
            finally:
                self._thread = outer
                self._sweep()

    def seal(self, work: Callable[[], Returned]) -> Returned:
        """Within run, for work that must not be torn: Ctrl-C waits for its end, and nothing else may enter."""
        handler = signal.getsignal(signal.SIGINT) if threading.current_thread() is threading.main_thread() else None
        try:
            if callable(handler):
                signal.signal(signal.SIGINT, lambda *args: self._deferred.append(functools.partial(handler, *args)))
            self._is_sealed = True
            return work()
        finally:
            self._is_sealed = False
            if callable(handler):
                signal.signal(signal.SIGINT, handler)
            self.handle_signals()

    def handle_signals(self) -> None:
        """Raises the KeyboardInterrupt that seal has put off, if there is one."""
        while self._deferred:
            handle = self._deferred.popleft()
            try:
                handle()
            except BaseException:
                self._deferred.clear()
                raise

    def dispose(self, handle: Handle) -> None:
        """Frees now, or when the call under way ends. The collector calls this from anywhere, so it never waits."""
        self._unwanted.append(handle)
        if os.getpid() == self._process and self._lock.acquire(blocking=False):
            try:
                self._sweep()
            finally:
                self._lock.release()

    def _sweep(self) -> None:
        if self._thread is None and self._unwanted and not self._is_sealed:
            self.seal(self._release_unwanted)

    def _release_unwanted(self) -> None:
        while self._unwanted:
            self._unwanted.popleft().release()


def exclusive(
    method: Callable[Concatenate[Owner, Arguments], Returned],
) -> Callable[Concatenate[Owner, Arguments], Returned]:
    """For every method that touches a pointer. Nothing is freed until the outermost of them returns."""

    @functools.wraps(method)
    def guarded(self: Owner, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        return self._guard.run(lambda: method(self, *args, **kwargs))

    return guarded


class Resource:
    """Something of the library's. It keeps what it belongs to alive, and closing that closes it."""

    def __init__(self, free: Callable[[c_void_p], None] | None, parent: "Resource | None" = None) -> None:
        """The library then writes straight into the handle, so no exception can lose what it made."""
        self._parent = parent
        self._guard: Guard = parent._guard if parent else Guard()
        self._handle: Handle = Handle(free, parent._handle if parent else None)
        self._closes_parent = False
        weakref.finalize(self, self._guard.dispose, self._handle)

    @property
    def _pointer(self) -> c_void_p:
        if self.closed:
            raise ClosedError(f"this {type(self).__name__} is closed, or what it belongs to is; make another")
        return self._handle.pointer

    @property
    def closed(self) -> bool:
        return not self._handle.pointer

    @exclusive
    def close(self) -> None:
        """Frees it, and all that was made from it. Closing twice is allowed."""
        self._guard.dispose(self._parent._handle if self._parent and self._closes_parent else self._handle)

    def __bool__(self) -> bool:
        return True  # Even if it has a length.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} cannot be copied or pickled; make another where it is needed")
