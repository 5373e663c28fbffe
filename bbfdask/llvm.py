"""What Numba intrinsics share: LLVM's types, and a few instructions."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic

intrinsic: Any = _intrinsic  # callers pass no typing context, which its own annotation does not know
I8, I16, I32, I64, F32 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()


def broadcast(builder: Any, value: Any, n: int) -> Any:
    """Return a vector with `value` in each of its `n` lanes."""
    first = builder.insert_element(ir.VectorType(value.type, n)(ir.Undefined), value, I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(I32, n)(None))


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Call the LLVM function `name`, which returns the type `result`."""
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def unpack(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """Return the arguments with arrays as pointers to their data, and integers as 64 bits."""
    values = []
    for kind, value in zip(signature.args, args, strict=True):
        if isinstance(kind, types.Array):
            value = context.make_array(kind)(context, builder, value).data
        elif isinstance(kind, types.Integer):
            value = context.cast(builder, value, kind, types.int64)
        values.append(value)
    return values
