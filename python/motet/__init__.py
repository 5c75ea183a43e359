"""Songs, speech, masks and text from open models. See docs/python.md."""

from . import events
from ._abi import lib as _lib
from ._conversation import Conversation
from ._engine import Engine
from ._errors import (
    BadInputError,
    BadModelError,
    BusyError,
    CancelledError,
    ClosedError,
    Error,
    FailedError,
    FileError,
    NoMemoryError,
)
from ._files import read_audio, read_codes, read_image
from ._image import Image
from ._job import Job
from ._model import Model
from ._params import Parameter, parameters
from ._results import Answer, Dialogue, Found, Reply, Result, Segmentation, Song, Speech, Take, Transcript
from ._stack import Rows, Sequence, Stack
from ._tokenizer import Tokenizer

__version__: str = _lib.motet_version().decode()
__all__ = [
    "Answer",
    "BadInputError",
    "BadModelError",
    "BusyError",
    "CancelledError",
    "ClosedError",
    "Conversation",
    "Dialogue",
    "Engine",
    "Error",
    "FailedError",
    "FileError",
    "Found",
    "Image",
    "Job",
    "Model",
    "NoMemoryError",
    "Parameter",
    "Reply",
    "Result",
    "Rows",
    "Segmentation",
    "Sequence",
    "Song",
    "Speech",
    "Stack",
    "Take",
    "Tokenizer",
    "Transcript",
    "events",
    "parameters",
    "read_audio",
    "read_codes",
    "read_image",
]
