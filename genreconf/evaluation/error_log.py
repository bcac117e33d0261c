"""The misclassified records of an evaluation, which can be more than memory holds."""

import tempfile
from collections.abc import Iterator

import pyarrow as pa

from genreconf.engines.base import from_bytes, to_bytes


class ErrorLog:
    """A list of batches that is kept in a temporary file."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._sizes: list[int] = []

    def append(self, batch: pa.RecordBatch) -> None:
        """Add a batch. All are added before any is read."""
        self._sizes.append(self._file.write(to_bytes(batch)))

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        self._file.seek(0)
        return (from_bytes(self._file.read(size)) for size in self._sizes)

    def close(self) -> None:
        """Delete the file."""
        self._file.close()
