"""Plain text."""

from genreconf.inputs.documents.base import KINDS, File, Parsed, decode, tidy

MAX_READ = 1 << 20  # Bytes.


def recognises(file: File, head: bytes) -> bool:
    """Text that is named as a PDF or the like is the trace of a failed download, not a document."""
    if file.extension in KINDS:
        return KINDS[file.extension] == "text"
    return b"\0" not in head or "\0" not in head.decode(file.encoding, "replace")


def parse(file: File) -> Parsed:
    """The start of the text."""
    with open(file.path, "rb") as opened:
        data = opened.read(MAX_READ)
    text = decode(data, file.encoding, is_whole=len(data) < MAX_READ)
    text = text.rstrip("\0")  # Old systems pad files.
    if "\0" in text:
        return Parsed(reason="wrong_format")
    return Parsed(tidy(text), evidence="text", format="txt")
