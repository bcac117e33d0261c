"""What all formats of document share: the file that they are given, and what they make of it."""

import codecs
import unicodedata
from typing import NamedTuple, Protocol

from genreconf.inputs.documents.reading import Reading

MAX_BYTES = 1 << 30  # Of a file that must be unpacked, or held in memory whole.

KINDS = {
    "pdf": "pdf",
    **dict.fromkeys(("png", "jpg", "jpeg", "tif", "tiff", "bmp", "gif", "webp", "avif"), "image"),
    **dict.fromkeys(("jp2", "j2k", "jpx", "pbm", "pgm", "ppm", "pcx", "dcx"), "image"),
    **dict.fromkeys(("doc", "docx", "odt", "rtf", "ppt", "pptx", "odp", "epub", "msg"), "office"),
    **dict.fromkeys(("html", "htm", "xhtml", "md", "markdown", "eml"), "markup"),
    "txt": "text",
    "djvu": "",
}
"""What the usual extensions promise. It is the content that decides how a file is read."""


class File(NamedTuple):
    """A local file, the extension of its own name, and how to read it."""

    path: str
    extension: str
    encoding: str = "utf-8"
    reading: Reading = Reading()
    with_thumbnail: bool = False


class Parsed(NamedTuple):
    """A document's content, or the `reason` why it has none.

    Attributes:
        image: The layout of a page.
        evidence: `text`, `ocr` or `image`.
        caution: Why a person should look at it, whatever a model says.
        cover: The content of a first leaf that was passed over, as JSON.
    """

    text: str | None = None
    image: bytes | None = None
    evidence: str | None = None
    caution: str | None = None
    cover: str | None = None
    thumbnail: bytes | None = None
    reason: str | None = None


class Format(Protocol):
    """A module that reads some kinds of file. `parsing.FORMATS` lists them."""

    def recognises(self, file: File, head: bytes) -> bool:
        """Whether a file that starts with these bytes is of this format."""

    def parse(self, file: File) -> Parsed:
        """Its content."""


def decode(data: bytes, encoding: str, is_whole: bool = True) -> str:
    """Text, or its start. Windows marks what it saves as "Unicode", and that mark decides."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    return codecs.getincrementaldecoder(encoding)().decode(data, is_whole)


def tidy(text: str) -> str:
    """Valid text with plain line ends, or nothing if it is all spaces."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\ufffe", "").lstrip("\ufeff")
    return text.encode(errors="replace").decode() if text.strip() else ""


def opening(text: str, reading: Reading) -> str:
    """As much of a text as is kept. Ligatures are undone here once, and not at each pass."""
    return tidy(unicodedata.normalize("NFKC", text[: reading.characters]))
