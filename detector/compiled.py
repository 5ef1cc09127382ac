"""How every hot loop is compiled: once, cached on disk, and free of the GIL."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function over plain arrays. Indexes are unchecked and division by zero does not raise."""
    return _compile(function)


def inlined(function: Function) -> Function:
    """Compile a small helper into each kernel that calls it."""
    return _compile(function, forceinline=True)


def _compile(function: Function, **options: bool) -> Function:
    # numba's cache misses an edit to a callee in another file, so such callees go into the cached name.
    imported = sorted(
        f"{callee.py_func.__qualname__}{_checksum(callee.py_func.__code__.co_filename)}"
        for callee in function.__globals__.values()
        if is_jitted(callee) and callee.py_func.__module__ != function.__module__
    )
    if imported:
        function.__qualname__ += f"_{zlib.crc32(''.join(imported).encode()):08x}"
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function))


@cache
def _checksum(path: str) -> int:
    return zlib.crc32(Path(path).read_bytes())
