"""Machine instructions that numba has no name for. LLVM finds their like on any CPU."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_DEFINED = ir.IntType(1)(0)  # counting the zeros of 0 gives the width


def operation(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Make a definition callable from kernels. It is given types, and returns a signature and its code."""
    return cast(Callable[..., Any], intrinsic(definition))


def item_address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, points_to: Any) -> Any:
    """Where `array[index]` lies, as a pointer to `points_to`."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), points_to.as_pointer())


def address(context: Any, builder: Any, signature: Any, arguments: Any, points_to: Any) -> Any:
    """The same for a call whose first two arguments are the array and the index."""
    return item_address(context, builder, signature.args[0], arguments[0], arguments[1], points_to)


def splat(builder: Any, value: Any, count: int) -> Any:
    """A vector that holds the value `count` times."""
    vector = builder.insert_element(ir.VectorType(value.type, count)(None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(cgutils.int32_t, count)(None))


def _prefetching(array: Any, for_writing: bool) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start, word = address(context, builder, signature, arguments, cgutils.int8_t), cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [start.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        size = context.get_abi_sizeof(context.get_data_type(array.dtype))
        every_level, as_data = word(3), word(1)
        for offset in {0, *range(64, size, 64), size - 1} if 8 < size <= 128 else {0}:
            line = builder.gep(start, [word(offset)])
            builder.call(function, [line, word(int(for_writing)), every_level, as_data])

    return types.void(array, types.int64), generate


@operation
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]`, or the head of a large one. Any index is safe, since nothing is read."""
    return _prefetching(array, for_writing=True)


@operation
def prefetch_shared(_: Any, array: Any, index: Any) -> Any:
    """The same for what is only read, so that other threads may keep it in their caches."""
    return _prefetching(array, for_writing=False)


@operation
def load_word(_: Any, array: Any, index: Any) -> Any:
    """The eight bytes from `array[index]` on, as one integer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(address(context, builder, signature, arguments, ir.IntType(64)), align=1)

    return types.int64(array, types.int64), generate


@operation
def count_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


def _lanes(
    context: Any, builder: Any, signature: Any, arguments: Any, bits: int, count: int
) -> tuple[Any, Any]:
    """A vector loaded from `array[index]` on, and one filled with the third argument."""
    filled = splat(builder, builder.trunc(arguments[2], ir.IntType(bits)), count)
    return builder.load(address(context, builder, signature, arguments, filled.type), align=1), filled


@operation
def find_word(_: Any, array: Any, index: Any, wanted: Any) -> Any:
    """Which of eight words is the first to equal `wanted`; 8 if none does."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        equal = builder.icmp_unsigned("==", *_lanes(context, builder, signature, arguments, bits=32, count=8))
        position = builder.cttz(builder.bitcast(equal, ir.IntType(8)), _DEFINED)
        return builder.zext(position, ir.IntType(64))

    return types.int64(array, types.int64, types.int64), generate


@operation
def match_words(_: Any, array: Any, index: Any, wanted: Any, mask: Any) -> Any:
    """A bit for each of sixteen words that equals `wanted` in the bits of `mask`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words, wanteds = _lanes(context, builder, signature, arguments, bits=32, count=16)
        _, masks = _lanes(context, builder, signature, (*arguments[:2], arguments[3]), bits=32, count=16)
        equal = builder.icmp_unsigned(
            "==", builder.and_(builder.xor(words, wanteds), masks), words.type(None)
        )
        return builder.zext(builder.bitcast(equal, ir.IntType(16)), ir.IntType(64))

    return types.int64(array, types.int64, types.int64, types.int64), generate


@operation
def furthest_behind(_: Any, array: Any, index: Any, now: Any) -> Any:
    """How far the earliest of eight words lies behind `now`, where all wrap at 32 bits."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words, nows = _lanes(context, builder, signature, arguments, bits=32, count=8)
        kind = ir.FunctionType(ir.IntType(32), [words.type])
        largest = cgutils.get_or_insert_function(builder.module, kind, "llvm.vector.reduce.umax.v8i32")
        return builder.zext(builder.call(largest, [builder.sub(nows, words)]), ir.IntType(64))

    return types.int64(array, types.int64, types.int64), generate


@operation
def find_bytes(_: Any, array: Any, index: Any, wanted: Any) -> Any:
    """A bit for each of the 64 bytes from `array[index]` on that equals `wanted`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        loaded = _lanes(context, builder, signature, arguments, bits=8, count=64)
        return builder.bitcast(builder.icmp_unsigned("==", *loaded), ir.IntType(64))

    return types.int64(array, types.int64, types.int64), generate


@operation
def leading_zeros(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.ctlz(arguments[0], _DEFINED)


@operation
def trailing_zeros(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.cttz(arguments[0], _DEFINED)
