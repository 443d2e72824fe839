"""The logits of a llama or gpt2 GGUF file in float64, from NumPy and the gguf package alone."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from gguf import GGUFReader, dequantize
from numpy.typing import NDArray

Array = NDArray[np.float64]
# Decoding is several times quicker in pieces that stay in the cache.
PIECE_ROWS = 64


def relative_error(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


class Float64Model:
    def __init__(self, path: Path) -> None:
        self.reader = GGUFReader(path)
        self.tensors = {tensor.name: tensor for tensor in self.reader.tensors}
        self.architecture = self.reader.fields["general.architecture"].contents()
        self.is_llama = self.architecture == "llama"
        if self.architecture not in ("llama", "gpt2") or self.setting("rope.scaling.type", "none") != "none":
            raise ValueError(f"{path}: only gpt2, and llama with Llama 3's RoPE scaling or none, are defined here")
        self.heads = self.setting("attention.head_count")
        self.head_size = self.setting("attention.key_length", self.setting("embedding_length") // self.heads)

    def setting(self, key: str, default: Any = None) -> Any:
        field = self.reader.get_field(f"{self.architecture}.{key}")
        return default if field is None else field.contents()

    def weight(self, name: str, rows: slice | Sequence[int] = slice(None)) -> Array:
        tensor = self.tensors[name]
        return np.asarray(dequantize(tensor.data[rows], tensor.tensor_type), np.float64)

    def matrix(self, name: str) -> Array:
        pieces = [slice(row, row + PIECE_ROWS) for row in range(0, len(self.tensors[name].data), PIECE_ROWS)]
        matrix = np.empty(self.tensors[name].shape[::-1])
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda rows: np.copyto(matrix[rows], self.weight(name, rows)), pieces))
        return matrix

    def biased(self, x: Array, name: str) -> Array:
        return x + self.weight(f"{name}.bias") if f"{name}.bias" in self.tensors else x

    def linear(self, x: Array, name: str) -> Array:
        return self.biased(x @ self.matrix(f"{name}.weight").T, name)

    def norm(self, x: Array, name: str) -> Array:
        if not self.is_llama:
            x = x - x.mean(-1, keepdims=True)
        epsilon = self.setting("attention.layer_norm_rms_epsilon", self.setting("attention.layer_norm_epsilon"))
        return self.biased(x / np.sqrt((x**2).mean(-1, keepdims=True) + epsilon) * self.weight(f"{name}.weight"), name)

    def rotate(self, x: Array) -> Array:
        """Turns each adjacent pair of [tokens, heads, size], as one complex number."""
        frequencies = self.setting("rope.freq_base", 1e4) ** (-np.arange(0, self.head_size, 2) / self.head_size)
        if "rope_freqs.weight" in self.tensors:
            frequencies /= self.weight("rope_freqs.weight")
        turns = np.exp(1j * np.outer(np.arange(len(x)), frequencies))
        return np.asarray(x.view(np.complex128) * turns[:, None]).view(np.float64)

    def attention(self, x: Array, prefix: str) -> Array:
        if self.is_llama:
            parts = [self.linear(x, f"{prefix}attn_{letter}") for letter in "qkv"]
        else:
            parts = np.split(self.linear(x, f"{prefix}attn_qkv"), 3, -1)
        query, key, value = (part.reshape(len(x), -1, self.head_size) for part in parts)
        if self.is_llama:
            query, key = self.rotate(query), self.rotate(key)
        query, key, value = (part.repeat(self.heads // part.shape[1], 1).swapaxes(0, 1) for part in (query, key, value))

        distance = np.subtract.outer(np.arange(len(x)), np.arange(len(x)))
        visible = (distance >= 0) & (distance < (self.setting("attention.sliding_window") or len(x)))
        scores = np.where(visible, query @ key.swapaxes(1, 2) / np.sqrt(self.head_size), -np.inf)
        shares = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = shares / shares.sum(-1, keepdims=True) @ value
        return self.linear(mixed.swapaxes(0, 1).reshape(len(x), -1), f"{prefix}attn_output")

    def feed_forward(self, x: Array, prefix: str) -> Array:
        up = self.linear(x, f"{prefix}ffn_up")
        if self.is_llama:
            gate = self.linear(x, f"{prefix}ffn_gate")
            inner = up * gate * (1 + np.tanh(gate / 2)) / 2
        else:
            inner = up * (1 + np.tanh(np.sqrt(2 / np.pi) * (up + 0.044715 * up**3))) / 2
        return self.linear(inner, f"{prefix}ffn_down")

    def logits(self, tokens: Sequence[int]) -> Array:
        x = self.weight("token_embd.weight", list(tokens))
        if not self.is_llama:
            x = x + self.weight("position_embd.weight", slice(len(tokens)))
        for layer in range(self.setting("block_count")):
            prefix = f"blk.{layer}."
            x = x + self.attention(self.norm(x, f"{prefix}attn_norm"), prefix)
            x = x + self.feed_forward(self.norm(x, f"{prefix}ffn_norm"), prefix)
        return self.linear(self.norm(x, "output_norm"), "output" if "output.weight" in self.tensors else "token_embd")
