"""Text to ids and back."""

from ctypes import byref, c_size_t, c_void_p, string_at

import numpy as np
from numpy.typing import ArrayLike

from ._abi import TOKENIZE_LOWERCASE, TOKENIZE_MARKERS, lib
from ._engine import model_path
from ._errors import call
from ._resource import Resource, exclusive
from ._values import Ints, Path, as_ints, as_utf8, copied


class Tokenizer(Resource):
    """Reads only the tokenizer of a model, a tokenizer.json or a GGUF. An open model has its own: Model.tokenizer."""

    def __init__(self, path: Path) -> None:
        super().__init__(lib.motet_tokenizer_close)
        call(lib.motet_tokenizer_open, model_path(path), byref(self._handle.pointer))

    @classmethod
    def _of(cls, model: Resource) -> "Tokenizer":
        borrowed = cls.__new__(cls)
        Resource.__init__(borrowed, None, model)
        borrowed._handle.pointer.value = lib.motet_model_tokenizer(model._pointer)
        return borrowed

    @exclusive
    def encode(self, text: str, *, markers: bool = False, lowercase: bool = False) -> Ints:
        """Adds no opening or closing token. `markers` matches special tokens' names: never for users' text."""
        encoded, ids, n_ids = as_utf8("text", text), c_void_p(), c_size_t()
        flags = (TOKENIZE_MARKERS if markers else 0) | (TOKENIZE_LOWERCASE if lowercase else 0)
        try:
            call(lib.motet_tokenize, self._pointer, encoded, len(encoded), flags, byref(ids), byref(n_ids))
            return copied(ids.value, np.int32, n_ids.value)
        finally:
            lib.motet_free(ids)

    @exclusive
    def pieces(self, ids: ArrayLike) -> list[bytes]:
        """Each token's bytes, which may be part of a character; none for an id with no entry."""
        tokenizer, n_bytes, pieces = self._pointer, c_size_t(), []
        for token in as_ints("ids", ids, ["tokens"]).tolist():
            address = lib.motet_token_bytes(tokenizer, token, byref(n_bytes))
            pieces.append(string_at(address, n_bytes.value))
        return pieces

    def decode(self, ids: ArrayLike) -> str:
        return b"".join(self.pieces(ids)).decode(errors="replace")
