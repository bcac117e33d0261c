"""Web pages, Markdown and mail: text, of which only a part is meant to be seen."""

import re
from email.message import Message

from genreconf.inputs.documents import mail
from genreconf.inputs.documents.base import (
    HEAD_BYTES,
    KINDS,
    File,
    Parsed,
    decode,
    known_encoding,
    opening,
)
from genreconf.inputs.documents.formats.extraction import extract
from genreconf.inputs.documents.formats.web_page import visible_text

MAX_READ = 64 << 20  # Bytes. What follows is pictures and attachments.

_BY_EXTENSION = {"md": "md", "markdown": "md", "eml": "eml", "mht": "mhtml", "mhtml": "mhtml"}
_SHOWN_HEADERS = ("Subject", "From", "To", "CC", "Date")

_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<(!doctype html|html)", re.IGNORECASE)
_CHARSET = re.compile(rb"""<meta[^>]+charset=["']?([\w-]+)""", re.IGNORECASE)


def recognises(file: File, head: bytes) -> bool:
    """Markup is valid text too, so a `.txt` file stays what it says that it is."""
    return _format_of(file, head) is not None


def parse(file: File) -> Parsed:
    """The text that a reader would see."""
    with open(file.path, "rb") as opened:
        return parse_bytes(opened.read(MAX_READ), file)


def parse_bytes(data: bytes, file: File) -> Parsed:
    """Like `parse`, for markup in memory. Unless it is recognised, it is taken as HTML."""
    format = _format_of(file, data[:HEAD_BYTES]) or "html"
    if format in ("eml", "mhtml"):
        return _parse_mail(data, format, file)
    try:
        text = decode(data, _declared_encoding(data) or file.encoding, len(data) < MAX_READ)
    except LookupError:
        return Parsed(reason="wrong_encoding")
    if format == "md" or file.reading.version < 3:
        mime_type = "text/markdown" if format == "md" else "text/html"
        return extract(text.encode(), mime_type, file)._replace(format=format)
    text = visible_text(text, file.reading.characters)
    return Parsed(opening(text, file.reading), evidence="text", format=format)


def _parse_mail(data: bytes, format: str, file: File) -> Parsed:
    """MHTML, a web page in one file, is a mail that was never sent."""
    message = mail.parse_message(data)
    is_sent = file.extension == "eml" or any(name in message for name in ("To", "Received"))
    if not is_sent and message.get_content_subtype() in ("related", "html"):
        format = "mhtml"
    if file.reading.version < 3:
        return extract(data, "message/rfc822", file)._replace(format=format)
    shown = [name for name in _SHOWN_HEADERS if name in message and format == "eml"]
    headers = "".join(f"{name}: {mail.header_text(message[name])}\n" for name in shown)
    text = f"{headers}\n{_body_text(message, file)}".lstrip()
    return Parsed(opening(text, file.reading), evidence="text", format=format)


def _body_text(message: Message, file: File) -> str:
    plain = "\n".join(_text_of(part, file) for part in mail.body_parts(message, "text/plain"))
    if plain.strip():
        return plain
    pages = (_text_of(part, file) for part in mail.body_parts(message, "text/html"))
    return "\n".join(visible_text(page, file.reading.characters) for page in pages)


def _text_of(part: Message, file: File) -> str:
    """Mail often misstates its encoding, and mail programs show it all the same."""
    content = mail.content_of(part)
    stated = known_encoding(part.get_content_charset() or _declared_encoding(content))
    return decode(content, stated or file.encoding, errors="replace")


def _declared_encoding(page: bytes) -> str | None:
    declared = _CHARSET.search(page[:HEAD_BYTES])
    return declared[1].decode() if declared else None


def _format_of(file: File, head: bytes) -> str | None:
    if KINDS.get(file.extension) == "markup":
        return _BY_EXTENSION.get(file.extension, "html")
    if file.extension in ("txt", "pdf"):  # A web page named as a PDF is a server's error page.
        return None
    if _WEB_PAGE.match(head):
        return "html"
    return "eml" if mail.is_mail(head) else None
