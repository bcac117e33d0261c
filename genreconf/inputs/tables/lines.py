"""Text files as blocks of whole lines in UTF-8."""

import codecs
from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa

from genreconf.errors import UserError
from genreconf.inputs.tables.base import BATCH_BYTES, MAX_ROW, too_long
from genreconf.inputs.tables.table_file import TableFile

_BOMS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}


class Lines:
    """Iterates over a file's blocks, without its byte order mark."""

    def __init__(self, file: TableFile, encoding: str, block_bytes: int = BATCH_BYTES) -> None:
        self.file = file
        self.offset = 0  # Where the current block starts.
        self._encoding = encoding
        self._block_bytes = block_bytes

    def __iter__(self) -> Iterator[bytes]:
        rest = b""
        for piece in self.pieces():
            # A last CR is held back, because its LF may come with the next piece.
            end = piece.rfind(b"\n") + 1 or piece.rfind(b"\r", 0, -1) + 1
            if len(rest) + (_first_line_length(piece) if end else 0) > MAX_ROW:
                raise too_long(self.file, self.line_at(self.offset))
            if end:
                block, rest = b"".join([rest, memoryview(piece)[:end]]), piece[end:]
                yield block
                self.offset += len(block)
            else:
                rest += piece
        if rest:
            yield rest

    def line_at(self, offset: int) -> int:
        """The number of the line at a byte offset. It reads the file again, so it is for errors."""
        line, ended_in_cr = 1, False
        pieces = self.pieces()
        while offset > 0:
            piece = next(pieces)[:offset]
            line += piece.count(b"\n") + piece.count(b"\r") - piece.count(b"\r\n")
            line -= ended_in_cr and piece.startswith(b"\n")
            offset, ended_in_cr = offset - len(piece), piece.endswith(b"\r")
        return line

    def pieces(self) -> Iterator[bytes]:
        """The file as validated UTF-8, in pieces that may end within a line."""
        offset, encoding = 0, self._encoding
        try:
            with self.file.streamed() as stream:
                raw = stream.read(self._block_bytes)
                encoding = _encoding_of(raw, encoding)
                if b"\0" in raw[:4] and not encoding.startswith(("utf-16", "utf-32")):
                    raise UnicodeError  # UTF-16 or UTF-32 without a byte order mark.
                decoder = codecs.getincrementaldecoder(encoding)()
                while raw:
                    if encoding == "utf-8":
                        raw += _rest_of_character(raw, stream)
                    is_valid_utf8 = encoding == "utf-8" and _is_utf8(raw)
                    piece = raw if is_valid_utf8 else decoder.decode(raw).encode()
                    piece = piece if offset else piece.removeprefix(codecs.BOM_UTF8)
                    offset += len(piece)
                    yield piece
                    raw = stream.read(self._block_bytes)
                decoder.decode(b"", final=True)
        except UnicodeError as error:
            before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            line = self.line_at(offset) + (before.count(b"\n") or before.count(b"\r"))
            raise UserError(
                f"{self.file}, line {line:,}: the bytes there are not {encoding} text. "
                "Save the file as UTF-8, or name its encoding, as in --encoding cp1252."
            ) from None
        except OSError as error:
            raise UserError(f"Cannot read {self.file}: {error}. Copy or export it again.") from None


def _encoding_of(start: bytes, named: str) -> str:
    """A byte order mark overrules the named encoding, unless that is UTF-32, with a longer mark."""
    named = codecs.lookup(named).name.removesuffix("-sig")
    marked = (encoding for mark, encoding in _BOMS.items() if start.startswith(mark))
    return named if named.startswith("utf-32") else next(marked, named)


def _rest_of_character(raw: bytes, stream: IO[bytes]) -> bytes:
    """The bytes that finish a UTF-8 character cut at the end of `raw`."""
    for back, byte in enumerate(reversed(raw[-3:]), start=1):
        if byte >= 0xC0:
            length = 2 if byte < 0xE0 else 3 if byte < 0xF0 else 4
            return bytes(stream.read(max(length - back, 0)))
    return b""


def _is_utf8(raw: bytes) -> bool:
    """Arrow's check, which is several times faster than decoding and frees the GIL."""
    offsets = pa.py_buffer(np.array([0, len(raw)], np.int32))
    text = pa.Array.from_buffers(pa.string(), 1, [None, offsets, pa.py_buffer(raw)])
    try:
        text.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _first_line_length(piece: bytes) -> int:
    return piece.find(b"\n") + 1 or piece.find(b"\r") + 1
