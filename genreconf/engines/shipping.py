"""Send functions that hold large arrays, such as models, to Spark's workers.

A large function travels once, as a file named by its content, and workers map its arrays into
memory. That is faster than a broadcast, is shared by a machine's workers, and works on Connect.
Pickle is only the wire format between a job's own processes, as it is throughout PySpark.
"""

import hashlib
import mmap
import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from genreconf.errors import UserError

INLINE_BYTES = 1 << 19

_ALIGNMENT = 64


@dataclass(frozen=True)
class ShippedValue:
    """A pickle, or the name of a shipped file and the spans of its pickle and buffers."""

    inline: bytes = b""
    name: str = ""
    spans: tuple[tuple[int, int], ...] = ()

    @classmethod
    def of(cls, value: object, folder: str, add_file: Callable[[str], None]) -> "ShippedValue":
        """Ship a value. A large one is written in `folder`, and given to Spark's `add_file`."""
        buffers: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        pieces = [memoryview(pickled), *(buffer.raw() for buffer in buffers)]
        if sum(map(len, pieces)) < INLINE_BYTES:
            return cls(pickle.dumps(value))
        spans, digest = [], hashlib.sha256(folder.encode())
        with open(os.path.join(folder, "unnamed"), "wb") as file:
            for piece in pieces:
                file.write(bytes(-file.tell() % _ALIGNMENT))
                spans.append((file.tell(), file.tell() + file.write(piece)))
                digest.update(piece)
        path = os.path.join(folder, f"genreconf-{digest.hexdigest()[:24]}.bin")
        if not os.path.exists(path):
            os.replace(file.name, path)
            add_file(path)
        return cls(name=os.path.basename(path), spans=tuple(spans))

    def open(self) -> Any:
        """The value, on a worker."""
        return _open(self.name, self.spans) if self.name else pickle.loads(self.inline)


@contextmanager
def needing_shipped_libraries() -> Iterator[None]:
    """For code that runs from an archive, which may be the light one."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(
            f"The job needs {error.name}, which a machine of the cluster lacks. For documents and "
            "encoders, ship genreconf-env.tar.gz in place of genreconf-light.tar.gz."
        ) from None


@lru_cache(maxsize=1)
def _open(name: str, spans: tuple[tuple[int, int], ...]) -> Any:
    from pyspark import SparkFiles

    with open(SparkFiles.get(name), "rb") as file:
        mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    pickled, *buffers = (mapped[start:end] for start, end in spans)
    return pickle.loads(pickled, buffers=buffers)
