"""64-bit keys for text. They key saved state, so they must never change. 0 means "missing"."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.compiled import inlined, kernel
from detector.features.machine import load_word

Keys = NDArray[np.int64]
Bytes = NDArray[np.uint8]

_PADDING = pl.Series([" " * 8])  # lets the last value be read a word at a time


@inlined
def mix(key: int, word: int) -> int:
    key = (key ^ word) * 0x2545F4914F6CDD1D
    return key ^ ((key >> 29) & 0x7FFFFFFFF)


@inlined
def pair_key(first: int, second: int) -> int:
    return mix(mix(mix(0x51ED270B, first), second), 0x632BE5AB) | 1


@inlined
def chance(number: int) -> float:
    """A value in [0, 1) that looks random and depends only on `number`."""
    return (pair_key(number, 1) >> 11 & 0xFFFFFFFF) / 2.0**32


@inlined
def word_at(text: Bytes, start: int, end: int) -> int:
    """Up to eight bytes from `start`, without those from `end` on."""
    word: int = load_word(text, start)
    return word if end - start >= 8 else word & ((1 << 8 * (end - start)) - 1)


@kernel
def hash_texts(text: Bytes, offsets: NDArray[np.int64], keys: Keys) -> None:
    for i in range(len(keys)):
        start, end = offsets[i], offsets[i + 1]
        key = mix(0x3C6EF372, end - start)
        for at in range(start, end, 8):
            key = mix(key, word_at(text, at, end))
        keys[i] = mix(key, 0x632BE5AB) | 1 if end > start else 0


def pack_texts(columns: list[pl.Series]) -> tuple[Bytes, NDArray[np.int64], Keys]:
    """The columns' values end to end, where each starts, and each one's key."""
    values = pl.concat([*columns, _PADDING], rechunk=False)
    offsets = np.zeros(len(values), np.int64)
    np.cumsum(values.str.len_bytes().fill_null(0).to_numpy()[:-1], dtype=np.int64, out=offsets[1:])
    text = np.frombuffer(values.str.join("").cast(pl.Binary).item(), np.uint8)
    keys = np.empty(len(values) - 1, np.int64)
    hash_texts(text, offsets, keys)
    return text, offsets, keys


def keys_of(texts: list[str]) -> Keys:
    return pack_texts([pl.Series(texts, dtype=pl.String)])[2]
