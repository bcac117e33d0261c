"""What our Numba kernels are compiled with."""

import os
import tempfile
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import caching
from numba.extending import intrinsic, is_jitted

SHIPPED = Path(__file__).with_name("kernels-are-shipped")  # Only Spark's archives have this file.

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy"}
_X86_64_V3 = "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe"


def kernel(function: F) -> F:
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
            _use_shipped_kernels(source)
            return cast(F, numba.njit(function, cache=True, **_OPTIONS))
        except (RuntimeError, OSError):  # There is nowhere to write.
            pass
    return cast(F, numba.njit(function, **_OPTIONS))


def portable_cpu() -> str:
    """A processor name that this machine shares with most others, for kernels that are shipped."""
    features = binding.get_host_cpu_features()
    return "x86-64-v3" if all(map(features.get, _X86_64_V3)) else "generic"


@cache
def _use_shipped_kernels(source: Path) -> None:
    """Numba reads no cache in a folder that it cannot write. So it gets a folder of links."""
    if SHIPPED.exists():
        subfolder = caching.UserProvidedCacheLocator.get_suitable_cache_subpath(str(source))
        folder = Path(_private_cache().name, subfolder)
        folder.mkdir(exist_ok=True)
        for file in source.absolute().parent.glob(f"__pycache__/{source.stem}.*.nb[ci]"):
            (folder / file.name).symlink_to(file)


@cache
def _private_cache() -> tempfile.TemporaryDirectory[str]:
    """Set Numba up as the archive was built. Spark kills its workers, but clears their folders."""
    scratch = os.getenv("SPARK_LOCAL_DIRS", "").partition(",")[0]
    folder = tempfile.TemporaryDirectory(
        prefix="genreconf-kernels-", dir=scratch if os.access(scratch, os.W_OK) else None
    )
    numba.config.CACHE_DIR = folder.name
    numba.config.CPU_NAME, numba.config.CPU_FEATURES = portable_cpu(), ""
    return folder


@cache
def _checksum(source: Path) -> int:
    return zlib.crc32(source.read_bytes())


@kernel
def prefetch(array: Any, place: int | np.int64) -> None:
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
