"""What all formats of document share: the file that they are given, and what they make of it."""

import codecs
import unicodedata
from typing import NamedTuple, Protocol

from genreconf.inputs.documents.reading import Reading

MAX_BYTES = 1 << 30  # Of a file that must be unpacked, or held in memory whole.
BLOCK_BYTES = 1 << 20  # Files are read this much at a time.
HEAD_BYTES = 4096  # This much of its start tells a file's format.

KINDS = {
    "pdf": "pdf",
    **dict.fromkeys(("png", "jpg", "jpeg", "tif", "tiff", "bmp", "gif", "webp", "avif"), "image"),
    **dict.fromkeys(("jp2", "j2k", "jpx", "pbm", "pgm", "ppm", "pcx", "dcx"), "image"),
    **dict.fromkeys(("doc", "docx", "odt", "rtf", "ppt", "pptx", "odp", "epub", "msg"), "office"),
    **dict.fromkeys(("html", "htm", "xhtml", "md", "markdown", "eml"), "markup"),
    **dict.fromkeys(("mht", "mhtml"), "markup"),
    **dict.fromkeys(("mbox", "mbx"), "mailbox"),
    "txt": "text",
    **dict.fromkeys(("djvu", "pages", "wpd"), ""),  # These are documents that nothing here reads.
}
"""What the usual extensions promise. It is the content that decides how a file is read."""


class File(NamedTuple):
    """A local file, the extension of its original name, and how to read it."""

    path: str
    extension: str
    encoding: str = "utf-8"
    reading: Reading = Reading()
    with_thumbnail: bool = False
    with_leaves: bool = True


class Entry(NamedTuple):
    """A file inside a container.

    Attributes:
        key: What the container needs to find it again. It ends with the file's extension.
        name: Its part of a document's id.
        fault: The reason why it cannot be unpacked.
        encoding: The encoding that the container states for it.
    """

    key: str
    name: str
    size: int
    fault: str | None = None
    encoding: str | None = None


class Parsed(NamedTuple):
    """A document's content, or the `reason` why it has none.

    Attributes:
        image: The layout of a page.
        evidence: `text`, `ocr` or `image`.
        caution: Why a person should look at it, whatever a model says.
        cover: The content of a first leaf that was passed over, as JSON.
        leaves: Pages from all through the file, as JSON.
        format: The usual extension of the format that the content shows.
        pages: The number of pages in the whole file.
    """

    text: str | None = None
    image: bytes | None = None
    evidence: str | None = None
    caution: str | None = None
    cover: str | None = None
    leaves: str | None = None
    thumbnail: bytes | None = None
    reason: str | None = None
    format: str | None = None
    pages: int | None = None


class Format(Protocol):
    """A module that reads some kinds of file. `parsing.FORMATS` lists them."""

    def recognises(self, file: File, head: bytes) -> bool:
        """Whether a file that starts with these bytes is of this format."""

    def parse(self, file: File) -> Parsed:
        """Its content."""


def decode(data: bytes, encoding: str, is_whole: bool = True, errors: str = "strict") -> str:
    """Text, or its start. Windows marks what it saves as "Unicode", and that mark decides."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    return codecs.getincrementaldecoder(encoding)(errors).decode(data, is_whole)


def known_encoding(name: str | None) -> str | None:
    """An encoding that a mail states, if Python has it. ASCII is what mail states by default."""
    try:
        "a".encode(name or "ascii")  # This also refuses codecs that are not for text.
    except (LookupError, ValueError):
        return None
    return name if name and codecs.lookup(name).name != "ascii" else None


def tidy(text: str) -> str:
    """Valid text with plain line ends, or nothing if it is all spaces."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\ufffe", "").lstrip("\ufeff")
    return text.encode(errors="replace").decode() if text.strip() else ""


def opening(text: str, reading: Reading) -> str:
    """As much of a text as is kept. Ligatures are undone here once, and not at each pass."""
    return tidy(unicodedata.normalize("NFKC", text[: reading.characters]))
