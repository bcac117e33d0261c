"""Web pages, Markdown and mail: text, of which only a part is meant to be seen."""

import re

from genreconf.inputs.documents.base import KINDS, File, Parsed, decode
from genreconf.inputs.documents.formats.office import extract

MAX_READ = 64 << 20  # Bytes. What follows is pictures and attachments.

_HTML, _MARKDOWN, _MAIL = "text/html", "text/markdown", "message/rfc822"
_NAMED = {"md": _MARKDOWN, "markdown": _MARKDOWN, "eml": _MAIL}

_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<(!doctype html|html)", re.IGNORECASE)
_HEADERS = re.compile(rb"([\w-]+:.*\n([ \t].*\n)*)*?(Message-ID|MIME-Version|Received):", re.I)
_CHARSET = re.compile(rb"""<meta[^>]+charset=["']?([\w-]+)""", re.IGNORECASE)


def recognises(file: File, head: bytes) -> bool:
    """Markup is valid text too, so a `.txt` file stays what it says that it is."""
    return _type_of(file, head) is not None


def parse(file: File) -> Parsed:
    """The text that a reader would see."""
    with open(file.path, "rb") as opened:
        data = opened.read(MAX_READ)
    head = data[:4096]
    kind = str(_type_of(file, head))
    if kind != _MAIL:  # The library takes these as UTF-8, whatever they declare.
        declared = _CHARSET.search(head)
        encoding = declared[1].decode() if declared else file.encoding
        try:
            data = decode(data, encoding, is_whole=len(data) < MAX_READ).encode()
        except LookupError:
            return Parsed(reason="wrong_encoding")
    return extract(data, kind, file)


def _type_of(file: File, head: bytes) -> str | None:
    if KINDS.get(file.extension) == "markup":
        return _NAMED.get(file.extension, _HTML)
    if file.extension in ("txt", "pdf"):  # A web page named as a PDF is a server's error page.
        return None
    if _WEB_PAGE.match(head):
        return _HTML
    return _MAIL if _HEADERS.match(head) else None
