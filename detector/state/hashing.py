"""64-bit keys for text. They key saved state, so they must never change. 0 means "missing"."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.compiled import inlined, kernel
from detector.events.spans import text_spans
from detector.machine import load_word, prefetch

Keys = NDArray[np.int64]
Bytes = NDArray[np.uint8]


@inlined
def mix(key: int, word: int) -> int:
    key = (key ^ word) * 0x2545F4914F6CDD1D
    return key ^ ((key >> 29) & 0x7FFFFFFFF)


@inlined
def pair_key(first: int, second: int) -> int:
    return mix(mix(mix(0x51ED270B, first), second), 0x632BE5AB) | 1


@kernel
def pair_keys(firsts: Keys, seconds: Keys, keys: Keys) -> None:
    for i in range(len(keys)):
        keys[i] = pair_key(firsts[i], seconds[i]) if firsts[i] != 0 else 0


@inlined
def slot_of(key: Any, slots: int) -> Any:
    """For a power of two of slots. A key's lowest bit is always set, so its low byte is passed over."""
    return key >> 8 & slots - 1


@inlined
def chance(number: int) -> float:
    """A value in [0, 1) that looks random and depends only on `number`."""
    return (pair_key(number, 1) >> 11 & 0xFFFFFFFF) / 2.0**32


@inlined
def word_at(text: Bytes, start: int, length: int, at: int) -> int:
    """Up to eight bytes of a value in `text_spans`, from its `at`th on, without reading past its storage."""
    left = length - at
    if left >= 8:
        return int(load_word(text, start + at))
    # A value under eight bytes lies in a view with room for twelve.
    word: int = (
        load_word(text, start) if length < 8 else load_word(text, start + length - 8) >> 8 * (8 - left)
    )
    return word & ((1 << 8 * left) - 1)


@kernel
def hash_texts(text: Bytes, starts: Keys, lengths: Keys, keys: Keys) -> None:
    for i in range(len(keys)):
        prefetch(text, starts[min(i + 8, len(keys) - 1)])
        key = mix(0x3C6EF372, lengths[i])
        for at in range(0, lengths[i], 8):
            key = mix(key, word_at(text, starts[i], lengths[i], at))
        keys[i] = mix(key, 0x632BE5AB) | 1 if lengths[i] else 0


def keys_of(texts: list[str] | pl.Series) -> Keys:
    keys = np.empty(len(texts), np.int64)
    with text_spans(pl.Series(texts, dtype=pl.String)) as spans:
        hash_texts(*spans, keys)
    return keys


def changed(keys: Keys, previous: Keys) -> NDArray[np.bool_]:
    """Both are known, and differ."""
    differ: NDArray[np.bool_] = (keys != previous) & (keys != 0) & (previous != 0)
    return differ
