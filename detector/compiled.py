"""How every hot loop is compiled: once, cached on disk, and free of the GIL.

numba freezes the constants and callees that a kernel names, but its cache watches only the kernel's own file.
So each kernel is cached under a digest of all that it reaches, and an edit recompiles those that it affects.
"""

import hashlib
import inspect
from collections.abc import Callable, Iterator
from enum import EnumType
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function over plain arrays. Indexes are unchecked and division by zero does not raise."""
    return _compile(function)


def inlined(function: Function) -> Function:
    """Compile a small helper into each kernel that calls it."""
    return _compile(function, forceinline=True)


def borrowing(function: Function) -> Function:
    """Like `inlined`, for a helper that neither makes nor returns an array.

    It counts no references to the arrays that it is lent. numba cannot always see that those atomic counts
    are needless, and they then cost more than the helper does.
    """
    return _compile(function, forceinline=True, _nrt=False)


def _compile(function: Function, **options: bool) -> Function:
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    if not is_jitted(dispatcher):  # NUMBA_DISABLE_JIT
        return function
    name, compile_for = function.__qualname__, dispatcher.compile

    # Not before the first call, since a kernel may name what is defined further down its file.
    @cache
    def open_cache() -> None:
        reached = _Reach(function.__module__.partition(".")[0]).describe(dispatcher)
        digest = hashlib.sha256(f"{numba.config.BOUNDSCHECK} {reached}".encode()).hexdigest()
        function.__qualname__ = f"{name}_{digest[:16]}"
        dispatcher.enable_caching()

    def compile_cached(signature: Any) -> Any:
        open_cache()
        return compile_for(signature)

    dispatcher.compile = compile_cached
    return cast(Function, dispatcher)


class _Reach:
    """Text that changes when a value does, or anything that it names, and is the same in every process."""

    def __init__(self, package: str) -> None:
        self._package = package
        self._visited: set[object] = set()

    def describe(self, value: Any, attributes: tuple[str, ...] = ()) -> str:
        """Of a module or a class, only the `attributes` count."""
        if is_jitted(value):
            return f"{sorted(value.targetoptions.items())} {self._function(value.py_func)}"
        if isinstance(value, ModuleType):
            return self._members(value, attributes)
        if isinstance(value, EnumType):
            return repr(value.__members__)
        if isinstance(value, np.ndarray):
            return f"{value.dtype!r} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
        if isinstance(value, tuple | list | frozenset):
            items = sorted(value, key=repr) if isinstance(value, frozenset) else value
            return f"{getattr(value, '_fields', '')}({', '.join(map(self.describe, items))})"
        if isinstance(value, CodeType):
            return f"{value.co_code.hex()} {value.co_names} {self.describe(value.co_consts)}"
        definition = inspect.unwrap(value) if callable(value) else value
        if isinstance(definition, FunctionType | type):
            return self._definition(definition, attributes)
        return repr(value)

    def _definition(self, value: FunctionType | type, attributes: tuple[str, ...]) -> str:
        if value.__module__.partition(".")[0] != self._package:
            return f"{value.__module__}.{value.__qualname__}"
        # An intrinsic or a type also rests on what its file registers with numba, which no name leads to.
        source = _checksum(inspect.getfile(value))
        named = self._members(value, attributes) if isinstance(value, type) else self._function(value)
        return f"{value.__qualname__} {source} {named}"

    def _members(self, owner: ModuleType | type, attributes: tuple[str, ...]) -> str:
        if (owner, attributes) in self._visited:
            return owner.__name__
        self._visited.add((owner, attributes))
        return owner.__name__ + self._named(vars(owner), attributes)

    def _function(self, function: Any) -> str:
        name = f"{function.__module__}.{function.__name__}"
        if function in self._visited:
            return name
        self._visited.add(function)
        enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
        own = self.describe((function.__code__, function.__defaults__, enclosed))
        return name + own + self._named(function.__globals__, tuple(_names_in(function.__code__)))

    def _named(self, namespace: Any, names: tuple[str, ...]) -> str:
        found = (f"{name}={self.describe(namespace[name], names)}" for name in names if name in namespace)
        return f"({', '.join(found)})"


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


@cache
def _checksum(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()
