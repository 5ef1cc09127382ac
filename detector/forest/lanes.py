"""Vector operations for kernels, which numba lacks. A *lane* is 512 bits: one for each row of a block.

All are LLVM's portable vector instructions. It maps a lane to one AVX-512 register, two of AVX2, or four of
SSE2 or NEON, so no code here names a CPU. Arrays are flat and indexes unchecked.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray

from detector.compiled import inlined
from detector.machine import address, item_address, operation, splat

LANE_BYTES = 64
FAN_OUT = 16
"""How many keys `count_at_most` compares at once."""
TILE = 8
"""The side of the square that `transpose_tile` turns."""

_WORD = ir.IntType(64)
_VECTOR = ir.VectorType(_WORD, LANE_BYTES // 8)


class _LanesType(types.Type):  # type: ignore[misc]
    """numba's name for a 512-bit value. It supports `&`, `|` and `^`, and `<<` and `>>` within each word."""


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _pointers(
    context: Any, builder: Any, kind: Any, array: Any, count: int
) -> tuple[Any, Callable[..., Any]]:
    """The type of a vector of `count` of the array's items, and a function from an index to one's address."""
    vector = ir.VectorType(context.get_data_type(kind.dtype), count)
    return vector, lambda index: item_address(context, builder, kind, array, index, vector)


def _define(symbol: Callable[..., Any], instruction: str, right_type: Any) -> None:
    def typer(left: Any, right: Any) -> Any:
        return _LANES if left == _LANES and isinstance(right, right_type) else None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = arguments
        if right.type != _VECTOR:
            right = splat(builder, right, _VECTOR.count)
        return getattr(builder, instruction)(left, right)

    type_callable(symbol)(lambda context: typer)
    lower_builtin(symbol, _LanesType, right_type)(generate)


_define(operator.and_, "and_", _LanesType)
_define(operator.or_, "or_", _LanesType)
_define(operator.xor, "xor", _LanesType)
_define(operator.lshift, "shl", types.Integer)
_define(operator.rshift, "lshr", types.Integer)


@operation
def repeat(typing: Any, byte: Any) -> Any:
    """The byte, 64 times over."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = context.cast(builder, arguments[0], signature.args[0], types.uint8)
        return builder.bitcast(splat(builder, value, LANE_BYTES), _VECTOR)

    return _LANES(byte), generate


@operation
def load(typing: Any, array: Any, index: Any) -> Any:
    """The 64 bytes that start at `array[index]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(address(context, builder, signature, arguments, _VECTOR), align=1)

    return _LANES(array, types.intp), generate


@operation
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Overwrite the 64 bytes that start at `array[index]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], address(context, builder, signature, arguments, _VECTOR), align=1)

    return types.void(array, types.intp, lanes), generate


@operation
def count_at_most(typing: Any, keys: Any, index: Any, value: Any) -> Any:
    """How many of the 16 keys from `keys[index]` on are at most the value. NaN never counts."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = splat(builder, arguments[2], FAN_OUT)
        group = builder.load(address(context, builder, signature, arguments, values.type), align=1)
        bits = builder.bitcast(builder.fcmp_ordered("<=", group, values), ir.IntType(FAN_OUT))
        return builder.ctpop(builder.zext(bits, _WORD))

    return types.int64(keys, types.intp, keys.dtype), generate


@operation
def count_each_at_most(
    typing: Any, keys: Any, first: Any, last: Any, values: Any, start: Any, out: Any
) -> Any:
    """`out[i]` = how many of `keys[first:last]` are at most `values[i]`, for the 64 i from `start` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        (_, key_at), (_, values_at), (counts_type, counts_at) = (
            _pointers(context, builder, signature.args[i], arguments[i], count)
            for i, count in ((0, 1), (3, LANE_BYTES), (5, LANE_BYTES))
        )
        row = builder.load(values_at(arguments[4]), align=1)
        counts = cgutils.alloca_once_value(builder, counts_type(None))
        with cgutils.for_range_slice(builder, arguments[1], arguments[2], _WORD(1)) as (index, _):
            key = builder.extract_element(builder.load(key_at(index)), _WORD(0))
            reached = builder.fcmp_ordered("<=", splat(builder, key, LANE_BYTES), row)
            builder.store(builder.add(builder.load(counts), builder.zext(reached, counts_type)), counts)
        builder.store(builder.load(counts), counts_at(arguments[4]), align=1)

    return types.void(keys, types.intp, types.intp, values, types.intp, out), generate


@operation
def transpose_tile(typing: Any, source: Any, start: Any, step: Any, out: Any, at: Any, out_step: Any) -> Any:
    """`out[at + j * out_step + i] = source[start + i * step + j]`, for i and j up to 8. Floats may narrow."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def lines(array: int) -> list[Any]:
            _, pointer = _pointers(context, builder, signature.args[array], arguments[array], TILE)
            first, apart = arguments[array + 1 : array + 3]
            return [pointer(builder.add(first, builder.mul(apart, _WORD(i)))) for i in range(TILE)]

        out_type, _ = _pointers(context, builder, signature.args[3], arguments[3], TILE)
        tile = [builder.fptrunc(builder.load(pointer, align=1), out_type) for pointer in lines(0)]
        # Three perfect shuffles of the 64 items swap the two halves of each item's 6-bit index.
        half, order = TILE // 2, ir.VectorType(cgutils.int32_t, TILE)
        weaves = [order([first + i // 2 + i % 2 * TILE for i in range(TILE)]) for first in (0, half)]
        for _ in range(3):
            tile = [builder.shuffle_vector(tile[i], tile[i + half], by) for i in range(half) for by in weaves]
        for line, pointer in zip(tile, lines(3), strict=True):
            builder.store(line, pointer, align=1)

    return types.void(source, types.intp, types.intp, out, types.intp, types.intp), generate


def aligned_empty(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """An array that starts on a cache line, so that no lane straddles two."""
    size = count * np.dtype(dtype).itemsize
    memory = np.empty(size + LANE_BYTES, np.uint8)
    start = -memory.__array_interface__["data"][0] % LANE_BYTES
    return memory[start : start + size].view(dtype)


@inlined
def transpose_bits(array: NDArray[Any], start: int) -> None:
    """In the eight lanes from `array[start]` on, swap bit i of each byte of lane j with bit j of lane i."""
    for step, mask in ((4, 0x0F), (2, 0x33), (1, 0x55)):
        for pair in range(4):
            first = start + (pair + (pair & -step)) * LANE_BYTES
            second = first + step * LANE_BYTES
            upper, lower = load(array, first), load(array, second)
            differing = ((upper >> step) ^ lower) & repeat(mask)
            store(array, first, upper ^ (differing << step))
            store(array, second, lower ^ differing)
