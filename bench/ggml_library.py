"""ggml's own decoders and quantizers, called from its shared library."""

import ctypes
from collections.abc import Callable
from ctypes import c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from gguf import GGML_QUANT_SIZES
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Blocks = NDArray[np.uint8]
Quantizer = Callable[[str, Floats, Floats | None], Blocks]

# Each format's number, and the weights and bytes of a block. Q2_0 is newer than the gguf package.
FORMATS = {
    kind.name: (kind.value, *sizes)
    for kind, sizes in GGML_QUANT_SIZES.items()
    if sizes[0] > 1 and kind.name not in ("Q8_1", "Q8_K")
} | {"Q2_0": (42, 64, 18)}


def quantizer(function: Any) -> Quantizer:
    """Wraps a C function that takes what ggml_quantize_chunk takes."""
    function.argtypes = [c_int, c_void_p, c_void_p, c_int64, c_int64, c_int64, c_void_p]
    function.restype = c_size_t

    def quantize(name: str, matrix: Floats, importance: Floats | None) -> Blocks:
        number, block_size, block_bytes = FORMATS[name]
        blocks = np.empty(matrix.size // block_size * block_bytes, np.uint8)
        address = None if importance is None else importance.ctypes.data
        if function(number, matrix.ctypes.data, blocks.ctypes.data, 0, *matrix.shape, address) != blocks.size:
            raise ValueError(f"{function.__name__} refused a matrix for {name}")
        return blocks

    return quantize


class Ggml:
    def __init__(self, path: Path) -> None:
        """`path` is that of libggml-base."""
        self.library = ctypes.CDLL(str(path))
        self.library.ggml_quantize_requires_imatrix.restype = ctypes.c_bool
        self.quantize = quantizer(self.library.ggml_quantize_chunk)

    @staticmethod
    def decoder_name(name: str) -> str:
        return "dequantize_row_" + name.lower().replace("_k", "_K")

    def knows(self, name: str) -> bool:
        return hasattr(self.library, self.decoder_name(name))

    def needs_importance(self, name: str) -> bool:
        return bool(self.library.ggml_quantize_requires_imatrix(FORMATS[name][0]))

    def decode(self, name: str, blocks: Blocks) -> Floats:
        _, block_size, block_bytes = FORMATS[name]
        values = np.empty(blocks.size // block_bytes * block_size, np.float32)
        decoder = getattr(self.library, self.decoder_name(name))
        decoder(c_void_p(blocks.ctypes.data), c_void_p(values.ctypes.data), c_int64(values.size))
        return values
