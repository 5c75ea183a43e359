"""An exception for each of the library's statuses."""

from collections.abc import Callable
from ctypes import byref

from ._abi import Message, Status


class Error(Exception):
    """The base of every exception that Motet raises."""


class CancelledError(Error):
    """The job was cancelled."""


class BadInputError(Error, ValueError):
    """The request is wrong."""


class BadModelError(Error):
    """The model's files are damaged, incomplete or of another family."""


class NoMemoryError(Error, MemoryError):
    """The host or the device has no room."""


class FileError(Error, OSError):
    """A file could not be read or written."""


class FailedError(Error, RuntimeError):
    """The device failed, or computed values that are not finite."""


class ClosedError(Error, ValueError):
    """The object is closed, or what it belongs to is."""


class BusyError(Error, RuntimeError):
    """Another thread or process has the engine."""


_BY_STATUS: dict[int, type[Error]] = {
    Status.CANCELLED: CancelledError,
    Status.BAD_INPUT: BadInputError,
    Status.BAD_MODEL: BadModelError,
    Status.NO_MEMORY: NoMemoryError,
    Status.IO: FileError,
}


def error_for(status: int, message: bytes) -> Error:
    return _BY_STATUS.get(status, FailedError)(message.decode(errors="replace"))


def call(function: Callable[..., int], *arguments: object) -> int:
    """Calls a function whose last argument is a motet_error, and raises what it reports."""
    error = Message()
    status = function(*arguments, byref(error))
    if status not in (Status.OK, Status.DONE):
        raise error_for(status, error.message)
    return status
