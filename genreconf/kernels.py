"""What our Numba kernels are compiled with.

Compiling delays the first run after installing, so keep kernels to loops over numbers. Array
expressions, sorts and reductions such as `max` each add tenths of a second, and assigning a tuple
or an array to a slice adds more than a second. Do those in NumPy, before or after the kernel.
"""

import inspect
import logging
import os
import tempfile
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding, ir
from numba.core import caching, cgutils, event
from numba.extending import intrinsic, is_jitted, register_jitable

log = logging.getLogger(__name__)

SHIPPED = Path(__file__).with_name("kernels-are-shipped")  # Only Spark's archives have this file.

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_X86_64_V3 = "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe"
_NOT_CACHED = "To keep the result, set NUMBA_CACHE_DIR to a writable folder"
_declared: set[Callable[..., Any]] = set()  # The Python functions of all kernels and helpers.


def kernel(function: F) -> F:
    """Compile a hot loop. It releases the GIL, and keeps strict floating-point order."""
    source = _declare(function)
    if source.exists():  # Code in a zip file is compiled once per process.
        try:
            _use_shipped_kernels(source)
            return cast(F, numba.njit(function, cache=True, **_OPTIONS))
        except (RuntimeError, OSError):  # There is nowhere to write.
            pass
    return cast(F, numba.njit(function, **_OPTIONS))


def helper(function: F) -> F:
    """Mark a function that only kernels call. It compiles faster, since Python needs no way in."""
    _declare(function)
    return cast(F, register_jitable(**_OPTIONS)(function))


def _declare(function: Callable[..., Any]) -> Path:
    """Add a checksum to the function's name, and return its file.

    A compiled kernel holds copies of the functions that it calls, but Numba's cache watches only
    its own file. So the name under which it is cached must change with those that it imports.
    """
    source = Path(function.__code__.co_filename)
    if source.exists():
        visible = (one.py_func if is_jitted(one) else one for one in function.__globals__.values())
        imported = sorted(
            one.__qualname__
            for one in filter(inspect.isfunction, visible)
            if one in _declared and one.__module__ != function.__module__
        )
        function.__qualname__ += f"_{zlib.crc32(repr(imported).encode(), _checksum(source)):08x}"
    _declared.add(function)
    return source


class _CompileNotice(event.Listener):
    """Says why a run is slow, when it first needs a kernel that is not in the cache."""

    is_given = False

    def on_start(self, started: Any) -> None:
        dispatcher = started.data["dispatcher"]
        if not self.is_given and dispatcher.py_func in _declared:
            self.is_given = True
            advice = "Later runs reuse the result" if dispatcher.stats.cache_path else _NOT_CACHED
            log.info("Compiling for this processor, which takes up to half a minute. %s.", advice)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())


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


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: object, array: object, place: object) -> tuple[object, object]:
    """In a kernel, `prefetch(array, place)` asks for `array.flat[place]` without waiting for it.

    Any place is harmless.
    """

    def emit(context: Any, builder: ir.IRBuilder, _: object, values: list[ir.Value]) -> None:
        first = cgutils.create_struct_proxy(array)(context, builder, values[0]).data
        address = builder.gep(first, [values[1]])
        pointer = builder.bitcast(address, ir.IntType(8).as_pointer())
        to_read, to_keep, as_data = (ir.IntType(32)(flag) for flag in (0, 3, 1))
        arguments = [pointer, to_read, to_keep, as_data]
        kind = ir.FunctionType(ir.VoidType(), [one.type for one in arguments])
        call = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], kind)
        builder.call(call, arguments)

    return numba.void(array, numba.int64), emit
