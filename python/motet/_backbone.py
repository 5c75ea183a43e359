"""The parts of a model, by name. backbone.h lists each family's, and says in words the shapes that are checked here."""

from ctypes import byref, c_size_t, c_void_p
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._abi import lib
from ._errors import BadInputError, call
from ._resource import Resource, exclusive
from ._results import Sizes
from ._stack import Stack
from ._tokenizer import Tokenizer
from ._values import Floats, as_count, as_floats, as_ints, as_samples, as_text, copied

# The sizes of a head's input and output.
HEADS = {
    "text": ("backbone.width", ["text_vocab"]),
    "audio": ("depth.width", ["audio_vocab"]),
    "style": ("style_width", ["backbone.width"]),
    "depth": ("backbone.width", ["codebooks", "depth.width"]),
}


class Backbone(Resource):
    """The half of Model that is for building new models on it."""

    info: dict[str, Any]
    _sizes: Sizes

    @property
    def sizes(self) -> Sizes:
        """Each stack's NAME.input_width, NAME.width, NAME.layers and NAME.context, and the family's own."""
        return self._sizes

    @property
    @exclusive
    def tokenizer(self) -> Tokenizer:
        return Tokenizer._of(self)

    @exclusive
    def stack(self, name: str = "backbone") -> Stack:
        return Stack(self, self._sizes, name)

    @exclusive
    def embed(self, table: str, ids: ArrayLike) -> Floats:
        """A row for each id. "audio" takes [frames, codebooks] and sums each frame's rows, leaving out codes of -1."""
        name = as_text("table", table)
        call(lib.motet_model_embed, self._pointer, name, None, 0, None)  # Fails if there is no such table.
        found = as_ints("ids", ids, ["frames", self._size("codebooks")] if table == "audio" else ["rows"])
        width = self._size("depth.width" if table.startswith("depth.") else "backbone.input_width")
        rows = np.empty((len(found), width), np.float32)
        call(lib.motet_model_embed, self._pointer, name, found.ctypes.data, len(found), rows.ctypes.data)
        return rows

    @exclusive
    def embed_prompt(self, ids: ArrayLike, rows: ArrayLike | None = None, frames: ArrayLike | None = None) -> Floats:
        """Embeds ids in which "<|audio|>" stands for the next of `rows`, and "<|audio_out|>" for that of `frames`."""
        width = self._size("backbone.input_width")
        arrays = (
            as_ints("ids", ids, ["tokens"]),
            np.empty(0) if rows is None else as_floats("rows", rows, ["rows", width]),
            np.empty(0) if frames is None else as_ints("frames", frames, ["frames", self._size("codebooks")]),
        )
        embedded = np.empty((len(arrays[0]), width), np.float32)
        inputs = (value for array in arrays for value in (array.ctypes.data, len(array)))
        call(lib.motet_model_embed_prompt, self._pointer, *inputs, embedded.ctypes.data)
        return embedded

    @exclusive
    def encode_audio(self, audio: ArrayLike) -> Floats:
        """Mono samples at input_hz as the backbone's rows, one for each 80 ms."""
        samples, rows, n_rows = as_samples(audio), c_void_p(), c_size_t()
        try:
            clip = samples.ctypes.data, samples.size
            call(lib.motet_model_encode_audio, self._pointer, *clip, byref(rows), byref(n_rows))
            return copied(rows.value, np.float32, n_rows.value, self._size("backbone.input_width"))
        finally:
            lib.motet_free(rows)

    @exclusive
    def head(self, name: str, inputs: ArrayLike, index: int = 0) -> Floats:
        """Applies a head to [rows, width]. `index` is the codebook, for "audio"."""
        head = self._pointer, as_text("name", name), as_count("index", index)
        call(lib.motet_model_head, *head, None, 0, None)  # Fails if there is no such head.
        takes, gives = HEADS[name]
        if (self.info["family"], name, index) == ("heartmula", "audio", 0):
            takes = "backbone.width"
        rows = as_floats("inputs", inputs, ["rows", self._size(takes)])
        outputs = np.empty((len(rows), *map(self._size, gives)), np.float32)
        call(lib.motet_model_head, *head, rows.ctypes.data, len(rows), outputs.ctypes.data)
        return outputs

    def _size(self, name: str) -> int:
        if name not in self._sizes:
            raise BadInputError(f"a model of the {self.info['family']} family has no {name}")
        return self._sizes[name]
