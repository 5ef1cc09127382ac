"""SipHash-1-3, a keyed 64-bit digest: without the key, nobody can make two texts collide."""

import numpy as np

from detector.compiled import inlined, kernel
from detector.state.hashing import Bytes, Keys, word_at

_Lanes = tuple[int, int, int, int]
_INITIAL = tuple(np.frombuffer(b"somepseudorandomlygeneratedbytes", ">i8").tolist())
_FINAL_ROUNDS = 3


@inlined
def _rotated(word: int, bits: int) -> int:
    return word << bits | (word >> 64 - bits) & (1 << bits) - 1


@inlined
def _round(lanes: _Lanes, word: int) -> _Lanes:
    a, b, c, d = lanes
    d ^= word
    a, c = a + b, c + d
    b, d = _rotated(b, 13) ^ a, _rotated(d, 16) ^ c
    a, c = _rotated(a, 32) + d, c + b
    b, d = _rotated(b, 17) ^ c, _rotated(d, 21) ^ a
    return a ^ word, b, _rotated(c, 32), d


@kernel
def digest_texts(key: Keys, text: Bytes, starts: Keys, lengths: Keys, digests: Keys) -> None:
    """`key` has two words."""
    for i in range(len(digests)):
        start, length = starts[i], lengths[i]
        lanes = key[0] ^ _INITIAL[0], key[1] ^ _INITIAL[1], key[0] ^ _INITIAL[2], key[1] ^ _INITIAL[3]
        for at in range(0, length - 7, 8):
            lanes = _round(lanes, word_at(text, start, length, at))
        rest = word_at(text, start, length, length & ~7) if length & 7 else 0
        a, b, c, d = _round(lanes, rest | length << 56)
        lanes = a, b, c ^ 0xFF, d
        for _ in range(_FINAL_ROUNDS):
            lanes = _round(lanes, 0)
        digests[i] = lanes[0] ^ lanes[1] ^ lanes[2] ^ lanes[3]
