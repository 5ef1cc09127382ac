"""Machine instructions that numba has no name for. LLVM finds their like on any CPU."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_DEFINED = ir.IntType(1)(0)  # counting the zeros of 0 gives the width


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]`, or the head of a large one. Any index is safe, since nothing is read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        address = builder.bitcast(_address(context, builder, signature, arguments), pointer)
        size = context.get_abi_sizeof(context.get_data_type(array.dtype))
        for offset in {0, *range(64, size, 64), size - 1} if 8 < size <= 128 else {0}:
            builder.call(function, [builder.gep(address, [word(offset)]), word(1), word(3), word(1)])

    return types.void(array, types.int64), generate


def _load_word(_: Any, array: Any, index: Any) -> Any:
    """The eight bytes from `array[index]` on, as one integer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return types.int64(array, types.int64), generate


def _count_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


def _lanes(
    context: Any, builder: Any, signature: Any, arguments: Any, bits: int, count: int
) -> tuple[Any, Any]:
    """A vector loaded from `array[index]` on, and one filled with the third argument."""
    vector, place = ir.VectorType(ir.IntType(bits), count), ir.IntType(32)
    address = builder.bitcast(_address(context, builder, signature, arguments), vector.as_pointer())
    first = builder.insert_element(vector(None), builder.trunc(arguments[2], vector.element), place(0))
    filled = builder.shuffle_vector(first, first, ir.VectorType(place, count)([0] * count))
    return builder.load(address, align=1), filled


def _find_word(_: Any, array: Any, index: Any, wanted: Any) -> Any:
    """Which of eight words is the first to equal `wanted`; 8 if none does."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        equal = builder.icmp_unsigned("==", *_lanes(context, builder, signature, arguments, bits=32, count=8))
        position = builder.cttz(builder.bitcast(equal, ir.IntType(8)), _DEFINED)
        return builder.zext(position, ir.IntType(64))

    return types.int64(array, types.int64, types.int64), generate


def _match_words(_: Any, array: Any, index: Any, wanted: Any, mask: Any) -> Any:
    """A bit for each of sixteen words that equals `wanted` in the bits of `mask`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words, wanteds = _lanes(context, builder, signature, arguments, bits=32, count=16)
        _, masks = _lanes(context, builder, signature, (*arguments[:2], arguments[3]), bits=32, count=16)
        equal = builder.icmp_unsigned(
            "==", builder.and_(builder.xor(words, wanteds), masks), words.type(None)
        )
        return builder.zext(builder.bitcast(equal, ir.IntType(16)), ir.IntType(64))

    return types.int64(array, types.int64, types.int64, types.int64), generate


def _furthest_behind(_: Any, array: Any, index: Any, now: Any) -> Any:
    """How far the earliest of eight words lies behind `now`, where all wrap at 32 bits."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words, nows = _lanes(context, builder, signature, arguments, bits=32, count=8)
        kind = ir.FunctionType(ir.IntType(32), [words.type])
        largest = cgutils.get_or_insert_function(builder.module, kind, "llvm.vector.reduce.umax.v8i32")
        return builder.zext(builder.call(largest, [builder.sub(nows, words)]), ir.IntType(64))

    return types.int64(array, types.int64, types.int64), generate


def _find_bytes(_: Any, array: Any, index: Any, wanted: Any) -> Any:
    """A bit for each of the 64 bytes from `array[index]` on that equals `wanted`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        loaded = _lanes(context, builder, signature, arguments, bits=8, count=64)
        return builder.bitcast(builder.icmp_unsigned("==", *loaded), ir.IntType(64))

    return types.int64(array, types.int64, types.int64), generate


def _leading_zeros(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.ctlz(arguments[0], _DEFINED)


def _trailing_zeros(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.cttz(arguments[0], _DEFINED)


find_bytes = intrinsic(_find_bytes)
leading_zeros = intrinsic(_leading_zeros)
trailing_zeros = intrinsic(_trailing_zeros)
find_word = intrinsic(_find_word)
match_words = intrinsic(_match_words)
furthest_behind = intrinsic(_furthest_behind)
prefetch = intrinsic(_prefetch)
load_word = intrinsic(_load_word)
count_bits = intrinsic(_count_bits)
