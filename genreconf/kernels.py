"""What our Numba kernels are compiled with."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic, is_jitted

_OPTIONS = {"nogil": True, "error_model": "numpy"}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a hot loop. It releases the GIL, and keeps strict floating-point order.

    A compiled kernel holds copies of those that it calls, but Numba's cache watches only its own
    file. So its name, under which it is cached, gets a checksum of the imported kernels too.
    """
    source = Path(function.__code__.co_filename)
    if source.exists():  # Code in a zip file is compiled once per process.
        imported = sorted(
            one.py_func.__qualname__
            for one in function.__globals__.values()
            if is_jitted(one) and one.py_func.__module__ != function.__module__
        )
        function.__qualname__ += f"_{zlib.crc32(repr(imported).encode(), _checksum(source)):08x}"
        try:
            return numba.njit(function, cache=True, **_OPTIONS)
        except RuntimeError:  # There is nowhere to write.
            pass
    return numba.njit(function, **_OPTIONS)


@cache
def _checksum(source: Path) -> int:
    return zlib.crc32(source.read_bytes())


@kernel
def prefetch(array: Any, place: int) -> None:
    """Ask for `array.flat[place]` without waiting for it. Any place is harmless."""
    _prefetch_address(numba.int64(array.ctypes.data) + numba.int64(place) * array.itemsize)


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch_address(_: object, address: object) -> tuple[object, object]:
    def emit(_: object, builder: ir.IRBuilder, __: object, values: list[ir.Value]) -> None:
        pointer = builder.inttoptr(values[0], ir.IntType(8).as_pointer())
        to_read, to_keep, as_data = (ir.IntType(32)(flag) for flag in (0, 3, 1))
        arguments = [pointer, to_read, to_keep, as_data]
        kind = ir.FunctionType(ir.VoidType(), [one.type for one in arguments])
        call = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], kind)
        builder.call(call, arguments)

    return numba.void(numba.int64), emit
