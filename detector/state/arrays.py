"""All that the engine remembers, as named plain arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Rows = NDArray[Any]
"""An array of records. Kernels read their fields as attributes."""
Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]
Arrays = Mapping[str, NDArray[Any]]

_CACHE_LINE = 64


def record(**fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


class State:
    def __init__(self) -> None:
        self._bytes: dict[str, NDArray[np.uint8]] = {}
        self._unsaved: set[str] = set()
        self._unrestored: set[str] = set()

    def zeros(
        self, name: str, count: int, dtype: DTypeLike, *, saved: bool = True, restored: bool = True
    ) -> Rows:
        """The owner restores an array that is not `restored`, and rebuilds one that is not `saved`."""
        if name in self._bytes:
            raise ValueError(f"two arrays are called {name}")
        if not saved:
            self._unsaved.add(name)
        if not (saved and restored):
            self._unrestored.add(name)
        size = count * np.dtype(dtype).itemsize
        memory = np.zeros(size + _CACHE_LINE, np.uint8)
        start = -memory.ctypes.data % _CACHE_LINE
        self._bytes[name] = memory[start : start + size]
        return self._bytes[name].view(dtype)

    @property
    def size_bytes(self) -> int:
        return sum(map(len, self._bytes.values()))

    def export(self, copy: bool) -> dict[str, NDArray[Any]]:
        saved = (item for item in self._bytes.items() if item[0] not in self._unsaved)
        return {name: memory.copy() if copy else memory for name, memory in saved}

    def restore(self, arrays: Arrays) -> None:
        """An array that was not saved starts empty, and a saved one that no longer exists is passed over."""
        restored = [item for item in self._bytes.items() if item[0] not in self._unrestored]
        for name, memory in restored:
            if name in arrays and arrays[name].shape != memory.shape:
                raise ValueError(f"the saved state does not fit these settings ({name} differs)")
        for name, memory in restored:
            memory[:] = arrays.get(name, 0)
