"""Machine instructions that numba has no name for. LLVM finds their like on any CPU."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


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


def _eight_words(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any]:
    """The eight 32-bit words from `array[index]` on, and the third argument eight times over."""
    vector, word = ir.VectorType(ir.IntType(32), 8), ir.IntType(32)
    address = builder.bitcast(_address(context, builder, signature, arguments), vector.as_pointer())
    first = builder.insert_element(vector(None), builder.trunc(arguments[2], word), word(0))
    return builder.load(address, align=4), builder.shuffle_vector(first, first, vector([0] * 8))


def _find_word(_: Any, array: Any, index: Any, wanted: Any) -> Any:
    """Which of eight words is the first to equal `wanted`; 8 if none does."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        equal = builder.icmp_unsigned("==", *_eight_words(context, builder, signature, arguments))
        position = builder.cttz(builder.bitcast(equal, ir.IntType(8)), ir.IntType(1)(0))
        return builder.zext(position, ir.IntType(64))

    return types.int64(array, types.int64, types.int64), generate


def _furthest_behind(_: Any, array: Any, index: Any, now: Any) -> Any:
    """How far the earliest of eight words lies behind `now`, where all wrap at 32 bits."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words, nows = _eight_words(context, builder, signature, arguments)
        kind = ir.FunctionType(ir.IntType(32), [words.type])
        largest = cgutils.get_or_insert_function(builder.module, kind, "llvm.vector.reduce.umax.v8i32")
        return builder.zext(builder.call(largest, [builder.sub(nows, words)]), ir.IntType(64))

    return types.int64(array, types.int64, types.int64), generate


find_word = intrinsic(_find_word)
furthest_behind = intrinsic(_furthest_behind)
prefetch = intrinsic(_prefetch)
load_word = intrinsic(_load_word)
count_bits = intrinsic(_count_bits)
