"""The parts of a mail, and the messages of a mailbox. The standard library parses each message."""

import datetime
import email
import email.policy
import email.utils
import re
import threading
from collections.abc import Iterator
from email.message import Message
from typing import IO

from genreconf.inputs.documents.base import BLOCK_BYTES, KINDS, Entry, known_encoding
from genreconf.inputs.file_names import extension_of, made_distinct, readable

_HEADERS = re.compile(rb"([\w-]+:.*\n([ \t].*\n)*)*?(Message-ID|MIME-Version|Received):", re.I)
# Not every program escapes a "From " in a message's text, so a header must follow the line.
_FROM_LINE = rb"From [^\n]{0,998}\n(?=[!-9;-~]{1,99}:)"
# A memo may start with "From" too, so the first such line needs a year, or just one word.
_FIRST_SEPARATOR = re.compile(rb"(\xef\xbb\xbf)?\s*(?=From (.*\d{4}|\S*\s*\n))" + _FROM_LINE)
_SEPARATOR = re.compile(rb"\n" + _FROM_LINE)
_LONGEST_SEPARATOR = 2048
_FORWARDED = "message/rfc822"


class _RawHeaders(email.policy.Compat32):
    """Leaves headers as they are. The default policy is slow, and fails on malformed addresses."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        return value


_POLICY = _RawHeaders(max_line_length=None, mangle_from_=False)


def is_mail(head: bytes) -> bool:
    """Whether a file that starts with these bytes has the headers of a mail."""
    return bool(_HEADERS.match(head))


def is_mailbox(head: bytes) -> bool:
    """Whether a file that starts with these bytes is an mbox."""
    return bool(_FIRST_SEPARATOR.match(head))


def parse_message(data: bytes) -> Message:
    """A mail as a tree of parts."""
    return email.message_from_bytes(data.removeprefix(b"\xef\xbb\xbf"), policy=_POLICY)


def header_text(value: str) -> str:
    """A header's value on one line, with its encoded words decoded."""
    unfolded = " ".join(readable(value).split())
    return str(email.policy.default.header_factory("subject", unfolded))


def body_parts(message: Message, content_type: str) -> list[Message]:
    """The parts of one type that make up a mail's own text."""
    parts = (part for part, is_attachment in _leaf_parts(message) if not is_attachment)
    return [part for part in parts if part.get_content_type() == content_type]


def content_of(part: Message) -> bytes:
    """A part's bytes, without their transfer encoding."""
    if part.is_multipart():  # The parser has taken a forwarded mail apart too.
        return b"".join(inner.as_bytes() for inner in _children(part))
    content = part.get_payload(decode=True)
    return content if isinstance(content, bytes) else b""


class Mail:
    """A mail as the container of its attachments."""

    def __init__(self, file: IO[bytes]) -> None:
        message = parse_message(file.read())
        parts = [part for part, is_attachment in _leaf_parts(message) if is_attachment]
        self._sent = _sent_at(message)
        self._attachments = {
            name: (content_of(part), known_encoding(part.get_content_charset()))
            for name, part in zip(made_distinct(map(_name_of, parts)), parts, strict=True)
        }

    def entries(self) -> Iterator[Entry]:
        """The attachments."""
        for name, (content, encoding) in self._attachments.items():
            yield Entry(name, name, len(content), encoding=encoding)

    def blocks(self, key: str) -> Iterator[bytes]:
        """An attachment's bytes."""
        yield self._attachments[key][0]

    def modified(self, key: str) -> float | None:
        """When the mail was sent."""
        return self._sent


class Mailbox:
    """An mbox. A message's key is its range of bytes, so no worker has to search for it again.

    The standard library's `mailbox` cannot do that, and opens only local files.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._lock = file, threading.Lock()
        self._size = file.seek(0, 2)

    def entries(self) -> Iterator[Entry]:
        """The messages, numbered from 1."""
        for number, (start, end) in enumerate(self._spans(), start=1):
            tail = self._read(max(end - 3, start), end)
            end -= 2 if tail == b"\n\r\n" else tail.endswith(b"\n\n")  # The mbox's blank line.
            yield Entry(f"{start}-{end}.eml", str(number), end - start)

    def blocks(self, key: str) -> Iterator[bytes]:
        """A message's bytes."""
        start, end = map(int, key.removesuffix(".eml").split("-"))
        for position in range(start, end, BLOCK_BYTES):
            yield self._read(position, min(position + BLOCK_BYTES, end))

    def modified(self, key: str) -> float | None:
        """When a message was sent."""
        headers = re.split(rb"\n\r?\n", next(self.blocks(key), b""), maxsplit=1)[0]
        return _sent_at(parse_message(headers))

    def _spans(self) -> Iterator[tuple[int, int]]:
        first = _FIRST_SEPARATOR.match(self._read(0, BLOCK_BYTES))
        start = first.end() if first else 0
        for position in range(start, self._size, BLOCK_BYTES):
            block = self._read(position, position + BLOCK_BYTES + _LONGEST_SEPARATOR)
            for separator in _SEPARATOR.finditer(block):
                if separator.start() < BLOCK_BYTES:
                    yield start, position + separator.start() + 1
                    start = position + separator.end()
        yield start, self._size

    def _read(self, start: int, end: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(end - start)


def _leaf_parts(part: Message, is_in_page: bool = False) -> Iterator[tuple[Message, bool]]:
    """Each part that has content, and whether it is an attachment. Signatures are left out."""
    if part.get_content_maintype() != "multipart":
        yield part, _is_attachment(part, is_in_page)
    elif not part.is_multipart():  # Its boundary is missing, so all of it is taken as text.
        part.set_type("text/plain")
        yield part, False
    else:
        subtype = part.get_content_subtype()
        for child in _children(part)[: 1 if subtype == "signed" else None]:
            yield from _leaf_parts(child, is_in_page=subtype == "related")


def _children(part: Message) -> list[Message]:
    return [child for child in part.get_payload() if isinstance(child, Message)]


def _is_attachment(part: Message, is_in_page: bool) -> bool:
    """The pictures and style sheets of an HTML page, such as a logo, belong to the page."""
    kind, is_named = part.get_content_maintype(), bool(part.get_filename())
    if part.get_content_disposition() == "attachment" or part.get_content_type() == _FORWARDED:
        return True
    if is_in_page:
        return is_named and kind not in ("text", "image")
    return is_named or kind not in ("text", "message")


def _name_of(part: Message) -> str:
    name = re.sub(r"[/\\]", "_", header_text(part.get_filename() or ""))
    if part.get_content_type() == _FORWARDED and extension_of(name) != "eml":
        return f"{name or 'message'}.eml"
    subtype = part.get_content_subtype()
    return name or (f"attachment.{subtype}" if subtype in KINDS else "attachment")


def _sent_at(message: Message) -> float | None:
    try:
        sent = email.utils.parsedate_to_datetime(message.get("Date", ""))
        return sent.replace(tzinfo=sent.tzinfo or datetime.UTC).timestamp()
    except (ValueError, OverflowError):
        return None
