"""include/motet/*.h, for ctypes. A test holds the two equal."""

from ctypes import (
    CDLL,
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char,
    c_char_p,
    c_double,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint,
    c_uint64,
    c_void_p,
)
from enum import IntEnum
from pathlib import Path
from typing import Any

Status = IntEnum("Status", "OK DONE CANCELLED BAD_INPUT BAD_MODEL NO_MEMORY IO FAILED", start=0)
ParamType = IntEnum("ParamType", "FLAG INTEGER NUMBER TEXT CHOICE PATH INTS FLOATS", start=0)
EventKind = IntEnum(
    "EventKind", "START PROGRESS TEXT CODES AUDIO STOP DONE SEGMENT THOUGHT NOTICE PHRASE MASK RECORD", start=0
)
Need = IntEnum("Need", "STEP INPUT MEMORY NOTHING", start=0)
TOKENIZE_MARKERS, TOKENIZE_LOWERCASE = 1, 2


class Message(Structure):
    _fields_ = (("message", c_char * 1024),)


class ParamInfo(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int),
        ("fallback", c_char_p),
        ("min", c_double),
        ("max", c_double),
        ("choices", c_char_p),
        ("help", c_char_p),
    )


class Event(Structure):
    _fields_ = (
        ("kind", c_int),
        ("take", c_int),
        ("seed", c_uint64),
        ("text", c_char_p),
        ("codes", c_void_p),
        ("samples", c_void_p),
        ("n_frames", c_size_t),
        ("n_channels", c_int),
        ("rate_hz", c_int),
        ("stage", c_char_p),
        ("unit", c_char_p),
        ("done", c_double),
        ("total", c_double),
        ("reason", c_char_p),
        ("status", c_int),
        ("start_s", c_double),
        ("end_s", c_double),
        ("phrase", c_int),
        ("slot", c_int),
        ("score", c_double),
        ("mask", c_void_p),
        ("width", c_int),
        ("height", c_int),
        ("box", c_int * 4),
        ("area", c_size_t),
        ("language", c_char_p),
    )


class Row(Structure):
    _fields_ = (
        ("sequence", c_void_p),
        ("embedding", c_void_p),
        ("hidden", c_void_p),
        ("position", c_int32),
        ("n_visible", c_int32),
        ("additions", c_void_p),
        ("n_additions", c_int32),
    )


ProgressFunction = CFUNCTYPE(c_bool, c_void_p, c_char_p, c_double, c_double)
PTR, TEXT, SIZE, ERR = c_void_p, c_char_p, c_size_t, POINTER(Message)

# Each function's result, then its arguments.
FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "motet_version": (TEXT,),
    "motet_free": (None, PTR),
    "motet_task_param": (POINTER(ParamInfo), TEXT, SIZE),
    "motet_params_new": (c_int, TEXT, PTR, ERR),
    "motet_params_set": (c_int, PTR, TEXT, TEXT, ERR),
    "motet_params_set_array": (c_int, PTR, TEXT, c_int, PTR, SIZE, ERR),
    "motet_params_get": (TEXT, PTR, TEXT),
    "motet_params_free": (None, PTR),
    "motet_engine_new": (c_int, PTR, PTR, ERR),
    "motet_engine_describe": (TEXT, PTR),
    "motet_engine_on_progress": (None, PTR, ProgressFunction, PTR),
    "motet_engine_step": (c_int, PTR, ERR),
    "motet_engine_memory": (SIZE, PTR, TEXT),
    "motet_engine_trim": (None, PTR),
    "motet_engine_free": (None, PTR),
    "motet_model_open": (c_int, PTR, TEXT, PTR, PTR, ERR),
    "motet_model_describe": (TEXT, PTR),
    "motet_model_close": (None, PTR),
    "motet_model_convert": (c_int, PTR, TEXT, PTR, TEXT, ERR),
    "motet_model_inspect": (c_int, PTR, TEXT, PTR, PTR, ERR),
    "motet_model_examine": (c_int, PTR, TEXT, PTR, PTR, ERR),
    "motet_cache_list": (c_int, PTR, PTR, ERR),
    "motet_job_start": (c_int, PTR, PTR, PTR, ERR),
    "motet_job_next": (POINTER(Event), PTR),
    "motet_job_cancel": (None, PTR),
    "motet_job_hold": (None, PTR, c_bool),
    "motet_job_need": (c_int, PTR),
    "motet_job_free": (None, PTR),
    "motet_job_feed": (c_int, PTR, PTR, SIZE, ERR),
    "motet_job_backlog": (SIZE, PTR),
    "motet_job_end_turn": (c_int, PTR, TEXT, ERR),
    "motet_job_recall_turn": (c_int, PTR, TEXT, TEXT, PTR, SIZE, ERR),
    "motet_job_drop_turn": (c_int, PTR, ERR),
    "motet_job_end_input": (None, PTR),
    "motet_job_interrupt": (None, PTR),
    "motet_image_new": (c_int, PTR, PTR, c_int, c_int, PTR, PTR, ERR),
    "motet_image_describe": (TEXT, PTR),
    "motet_job_start_on": (c_int, PTR, PTR, PTR, ERR),
    "motet_image_free": (None, PTR),
    "motet_tokenizer_open": (c_int, TEXT, PTR, ERR),
    "motet_tokenize": (c_int, PTR, TEXT, SIZE, c_uint, PTR, PTR, ERR),
    "motet_token_bytes": (PTR, PTR, c_int32, PTR),  # Not TEXT, which would read up to a NUL.
    "motet_tokenizer_close": (None, PTR),
    "motet_bench": (c_int, PTR, PTR, PTR, ERR),
    "motet_model_size": (c_int64, PTR, TEXT),
    "motet_model_tokenizer": (PTR, PTR),
    "motet_model_stack": (c_int, PTR, TEXT, PTR, ERR),
    "motet_model_embed": (c_int, PTR, TEXT, PTR, SIZE, PTR, ERR),
    "motet_model_embed_prompt": (c_int, PTR, PTR, SIZE, PTR, SIZE, PTR, SIZE, PTR, ERR),
    "motet_model_encode_audio": (c_int, PTR, PTR, SIZE, PTR, PTR, ERR),
    "motet_image_encode": (c_int, PTR, PTR, PTR, PTR, ERR),
    "motet_model_head": (c_int, PTR, TEXT, c_int, PTR, SIZE, PTR, ERR),
    "motet_sequence_new": (c_int, PTR, SIZE, PTR, ERR),
    "motet_sequence_fork": (c_int, PTR, SIZE, PTR, ERR),
    "motet_sequence_length": (SIZE, PTR),
    "motet_sequence_capacity": (SIZE, PTR),
    "motet_sequence_clear": (None, PTR),
    "motet_sequence_free": (None, PTR),
    "motet_stack_run": (c_int, PTR, POINTER(Row), SIZE, SIZE, ERR),
}


def _load() -> CDLL:
    try:
        library = CDLL(str(Path(__file__).with_name("lib") / "libmotet.so.0"))
    except OSError as error:
        raise ImportError(
            f"Motet's library did not load: {error}. `pip install .` builds it, and it needs the system's Jansson, "
            "PCRE2, utf8proc, zlib and KISS FFT"
        ) from None
    for name, (result, *arguments) in FUNCTIONS.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


lib = _load()
