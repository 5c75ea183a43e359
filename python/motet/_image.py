"""A picture, and what a model's encoders have made of it."""

import json
from collections.abc import Mapping
from ctypes import byref, c_size_t, c_void_p
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._abi import lib
from ._errors import call
from ._params import params_for
from ._resource import Resource, exclusive
from ._results import Sizes
from ._values import Floats, as_pixels, copied


class Image(Resource):
    """Made by Model.image. The first job on it does the encoders' work, and later ones reuse that."""

    def __init__(self, model: Resource, sizes: Sizes, pixels: ArrayLike, settings: Mapping[str, object]) -> None:
        super().__init__(lib.motet_image_free, model)
        self._sizes = sizes
        rgb = as_pixels(pixels)
        height, width, _ = rgb.shape
        with params_for("image", settings) as params:
            made = byref(self._handle.pointer)
            call(lib.motet_image_new, model._pointer, rgb.ctypes.data, width, height, params, made)
        self.info: dict[str, Any] = json.loads(lib.motet_image_describe(self._pointer))

    @exclusive
    def encode(self) -> tuple[Floats, Floats]:
        """The backbone's rows, [tokens, width], and their additions, [tokens, image_additions, width]."""
        rows, additions, n_rows = c_void_p(), c_void_p(), c_size_t()
        call(lib.motet_image_encode, self._pointer, byref(rows), byref(additions), byref(n_rows))
        width = self._sizes["backbone.width"]
        return (
            copied(rows.value, np.float32, n_rows.value, width),
            copied(additions.value, np.float32, n_rows.value, self._sizes["image_additions"], width),
        )
