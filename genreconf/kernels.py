"""What our Numba kernels are compiled with."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import FunctionType
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import intrinsic, is_jitted


class _Cache(FunctionCache):
    """Numba's cache, with three changes.

    A hit does not load the compiler, which takes 0.15 s and 50 MB. A folder that cannot be used
    only costs time. And a kernel is compiled again when one that it calls from another file has
    changed, since it holds a copy of that.
    """

    def load_overload(self, signature: object, context: object) -> object:
        rtsys.initialize(context)
        with suppress(OSError):
            return self._load_overload(signature, context)
        return None

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)

    def _index_key(self, signature: object, codegen: object) -> object:
        return super()._index_key(signature, codegen), _sources(self._py_func)


@cache
def _sources(function: FunctionType) -> frozenset[int]:
    """The checksums of a kernel's file, and of the files of all kernels below it."""
    names = function.__globals__
    used = (names[name] for name in function.__code__.co_names if name in names)
    own = zlib.crc32(names["__loader__"].get_data(names["__file__"]))
    return frozenset([own]).union(*(_sources(one.py_func) for one in used if is_jitted(one)))


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a hot loop. It releases the GIL, and keeps strict floating-point order."""
    compiled = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # Nowhere to write: compile once per process.
        compiled._cache = _Cache(function)
    return compiled


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: object, array: Any, place: Any) -> tuple[object, object]:
    """In a kernel, ask for `array.flat[place]` without waiting for it. Any place is harmless."""

    def emit(context: Any, builder: Any, _: object, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        arguments = [address, *map(cgutils.int32_t, (0, 3, 1))]  # To read, to keep, and data.
        kind = ir.FunctionType(ir.VoidType(), [one.type for one in arguments])
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind), arguments
        )

    return numba.void(array, numba.int64), emit
