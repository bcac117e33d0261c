"""Parse one document, in the first format that recognises it.

This runs in a process of its own, since no `try` survives a crash or a hang in a native library.
It imports little, so that such a process starts quickly.
"""

import resource
import sys
import warnings
from contextlib import suppress
from multiprocessing.connection import Connection

from genreconf.inputs.documents.base import HEAD_BYTES, KINDS, File, Format, Parsed
from genreconf.inputs.documents.formats import images, markup, office, pdf, plain

FORMATS: tuple[Format, ...] = (pdf, images, office, markup, plain)

MAX_MEMORY = 4 << 30


def parse(file: File) -> Parsed:
    """A file's content, or the reason why it cannot be had."""
    try:
        with open(file.path, "rb") as opened:
            head = opened.read(HEAD_BYTES)
    except OSError:
        return Parsed(reason="unreadable_file")
    if not head:
        return Parsed(reason="empty_file")
    try:
        for candidate in FORMATS:
            if candidate.recognises(file, head):
                return candidate.parse(file)
    except MemoryError:
        return Parsed(reason="too_large")
    except UnicodeError:
        return Parsed(reason="wrong_encoding")
    except (OSError, ValueError, SyntaxError, EOFError):
        return Parsed(reason="damaged_file")
    except RecursionError:
        return Parsed(reason="too_deep")
    return Parsed(reason="wrong_format" if _is_misnamed(file, head) else "unsupported_format")


def _is_misnamed(file: File, head: bytes) -> bool:
    """Many old word processors named their binary files `.doc`, so those are not misnamed."""
    return bool(KINDS.get(file.extension)) and not (file.extension == "doc" and b"\0" in head)


def serve(connection: Connection) -> None:
    """Answer requests to `parse` until the other end is closed."""
    with suppress(ValueError):  # The limit is lower already.
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
    warnings.simplefilter("ignore")
    connection.send("ready")
    with suppress(EOFError, ConnectionError):
        while True:
            connection.send(parse(connection.recv()))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
