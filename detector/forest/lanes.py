"""512-bit values for kernels: one bit for each row of a block.

These are LLVM's portable vector operations. It maps each to one AVX-512 instruction, two of AVX2, or four of
SSE2 or NEON, so no code here names a CPU.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from detector.compiled import inlined

LANE_BYTES = 64
FAN_OUT = 16
"""How many keys `count_at_most` compares at once."""

_WORD = ir.IntType(64)
_VECTOR = ir.VectorType(_WORD, LANE_BYTES // 8)


class _LanesType(types.Type):  # type: ignore[misc]
    """numba's name for a 512-bit value. It supports `&`, `|` and `^`, and `<<` and `>>` within each word."""


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _operation(definition: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(definition))


def _splat(builder: Any, value: Any, count: int) -> Any:
    vector = ir.VectorType(value.type, count)(None)
    vector = builder.insert_element(vector, value, cgutils.int32_t(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(cgutils.int32_t, count)(None))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, points_to: Any) -> Any:
    """Where `array[index]` lies, for a call whose first two arguments are those."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(array.data, [index]), points_to.as_pointer())


def _define(symbol: Callable[..., Any], instruction: str, right_type: Any) -> None:
    def typer(left: Any, right: Any) -> Any:
        return _LANES if left == _LANES and isinstance(right, right_type) else None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = arguments
        if right.type != _VECTOR:
            right = _splat(builder, right, _VECTOR.count)
        return getattr(builder, instruction)(left, right)

    type_callable(symbol)(lambda context: typer)
    lower_builtin(symbol, _LanesType, right_type)(generate)


_define(operator.and_, "and_", _LanesType)
_define(operator.or_, "or_", _LanesType)
_define(operator.xor, "xor", _LanesType)
_define(operator.lshift, "shl", types.Integer)
_define(operator.rshift, "lshr", types.Integer)


@_operation
def repeat(typing: Any, byte: Any) -> Any:
    """The byte, 64 times over."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = context.cast(builder, arguments[0], signature.args[0], types.uint8)
        return builder.bitcast(_splat(builder, value, LANE_BYTES), _VECTOR)

    return _LANES(byte), generate


@_operation
def load(typing: Any, array: Any, index: Any) -> Any:
    """The 64 bytes that start at `array[index]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, _VECTOR), align=1)

    return _LANES(array, index), generate


@_operation
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Overwrite the 64 bytes that start at `array[index]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, _VECTOR), align=1)

    return types.void(array, index, lanes), generate


@_operation
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Ask for `array[index]` to be brought into the second-level cache. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, cgutils.int8_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, second_level, as_data = (cgutils.int32_t(flag) for flag in (0, 2, 1))
        builder.call(function, [address, for_reading, second_level, as_data])

    return types.void(array, index), generate


@_operation
def count_at_most(typing: Any, keys: Any, index: Any, value: Any) -> Any:
    """How many of the 16 keys from `keys[index]` on are at most the value. NaN never counts."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = _splat(builder, arguments[2], FAN_OUT)
        group = builder.load(_address(context, builder, signature, arguments, values.type), align=1)
        bits = builder.bitcast(builder.fcmp_ordered("<=", group, values), ir.IntType(FAN_OUT))
        return builder.ctpop(builder.zext(bits, _WORD))

    return types.int64(keys, index, keys.dtype), generate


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
