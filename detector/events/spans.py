"""A Polars text column as a kernel can read it, where it lies, through Arrow's C data interface.

Joining the values into one buffer instead would copy them three times, mostly under the GIL.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import CFUNCTYPE, POINTER, c_int, c_int64, c_void_p

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.compiled import kernel

Spans = tuple[NDArray[np.uint8], NDArray[np.int64], NDArray[np.int64]]
"""A buffer, and the start and length of each value in it."""

_VIEW_BYTES = 16
_LONGEST_INLINE = 12


class _ArrowArray(ctypes.Structure):
    _fields_ = (
        *((name, c_int64) for name in ("length", "null_count", "offset", "n_buffers", "n_children")),
        ("buffers", POINTER(ctypes.c_ssize_t)),
        ("children", c_void_p),
        ("dictionary", c_void_p),
        ("release", CFUNCTYPE(None, c_void_p)),
        ("private_data", c_void_p),
    )


class _ArrowArrayStream(ctypes.Structure):
    _fields_ = (("get_schema", c_void_p), ("get_next", CFUNCTYPE(c_int, c_void_p, c_void_p)))


_stream_address = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Memory:
    """Lends numpy a range of addresses."""

    def __init__(self, start: int, size: int, dtype: str) -> None:
        self.__array_interface__ = {"data": (start, True), "shape": (size,), "typestr": dtype, "version": 3}


@contextmanager
def text_spans(column: pl.Series) -> Iterator[Spans]:
    """A null has length 0. Read nothing but the spans, and only inside the block: the rest is not ours."""
    assert column.dtype == pl.String
    if not len(column):
        yield np.frombuffer(b"", np.uint8), np.empty(0, np.int64), np.empty(0, np.int64)
        return
    capsule, array = column.rechunk().__arrow_c_stream__(), _ArrowArray()
    stream = _stream_address(capsule, b"arrow_array_stream")
    if _ArrowArrayStream.from_address(stream).get_next(stream, ctypes.byref(array)):
        raise RuntimeError("Polars could not export a column")
    try:
        # The layout is Utf8View: validity bits, views, any number of data buffers, and their sizes.
        validity, views, *data, sizes = array.buffers[: array.n_buffers]
        views += array.offset * _VIEW_BYTES
        parts = [(views, array.length * _VIEW_BYTES)]
        parts += zip(data, (c_int64 * len(data)).from_address(sizes)[:] if data else (), strict=True)
        low = min(start for start, size in parts if size)
        high = max(start + size for start, size in parts if size)
        starts, lengths = np.empty(array.length, np.int64), np.empty(array.length, np.int64)
        bits = (array.offset + array.length + 7) // 8 if validity and array.null_count else 0
        _locate(
            np.asarray(_Memory(views, array.length * 4, "=u4")),
            np.asarray(_Memory(validity or views, bits, "u1")),
            array.offset,
            np.array([start - low for start, _ in parts], np.int64),
            starts,
            lengths,
        )
        yield np.asarray(_Memory(low, high - low, "u1")), starts, lengths
    finally:
        array.release(ctypes.byref(array))


@kernel
def _locate(
    views: NDArray[np.uint32],
    validity: NDArray[np.uint8],
    first_bit: int,
    parts: NDArray[np.int64],
    starts: NDArray[np.int64],
    lengths: NDArray[np.int64],
) -> None:
    """A view is a length, then the value if it is short, or else its prefix, buffer and offset there."""
    for row in range(len(starts)):
        bit = first_bit + row
        null = len(validity) > 0 and (validity[bit >> 3] >> (bit & 7)) & 1 == 0
        lengths[row] = 0 if null else views[4 * row]
        if lengths[row] <= _LONGEST_INLINE:
            starts[row] = parts[0] + row * _VIEW_BYTES + 4
        else:
            starts[row] = parts[1 + views[4 * row + 2]] + views[4 * row + 3]
