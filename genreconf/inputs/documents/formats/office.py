"""Word processors' files, presentations, workbooks, e-books and Outlook's mail, by Kreuzberg."""

import io
import os
import zipfile
import zlib
from pathlib import Path

from genreconf.inputs.documents.base import KINDS, MAX_BYTES, File, Parsed
from genreconf.inputs.documents.formats import word
from genreconf.inputs.documents.formats.extraction import extract

_ZIP, _COMPOUND, _RTF = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf"
_SLIDES = b"application/vnd.oasis.opendocument.presentation"
_LOCKED = "EncryptedPackage".encode("utf-16-le")  # The part of a compound file that hides a DOCX.
_OUTLOOK = "__substg1.0_".encode("utf-16-le")
_BINARY_FORMATS = {
    "application/msword": "doc",
    "application/vnd.ms-excel": "xls",
    "application/vnd.ms-powerpoint": "ppt",
}
# No library of ours reads these: WordPerfect, and Word 1 and 2 for Windows.
_UNREAD = {b"\xffWPC": "wpd", b"\x9b\xa5\x21\x00": "doc", b"\xdb\xa5\x2d\x00": "doc"}


def recognises(file: File, head: bytes) -> bool:
    """An office document is a ZIP package, a compound file or RTF, or is of an older format."""
    return head.startswith((_ZIP, _COMPOUND, _RTF, *_UNREAD))


def parse(file: File) -> Parsed:
    """The text, in the format that the content shows."""
    if os.path.getsize(file.path) > MAX_BYTES:
        return Parsed(reason="too_large")
    data = Path(file.path).read_bytes()
    if data[:4] in _UNREAD:
        return Parsed(reason="unsupported_format", format=_UNREAD[data[:4]])
    if data.startswith(_ZIP):
        try:
            return _parse_package(data, file)
        except (zipfile.BadZipFile, zlib.error, KeyError):
            return Parsed(reason="damaged_file")
    if _LOCKED in data:
        return Parsed(reason="locked_file")
    if _OUTLOOK in data:
        return extract(data, "application/vnd.ms-outlook", file)._replace(format="msg")
    return _parse_as_detected(data, file)


def _parse_package(data: bytes, file: File) -> Parsed:
    with zipfile.ZipFile(io.BytesIO(data)) as package:
        if sum(part.file_size for part in package.infolist()) > MAX_BYTES:
            return Parsed(reason="too_large")
        if _SLIDES in data[:128]:  # Kreuzberg has no reader of these, but their text is all there.
            return extract(package.read("content.xml"), "text/html", file)._replace(format="odp")
        if body := word.body_of(package):
            return word.parse(data, package, body, file)._replace(format="docx")
    return _parse_as_detected(data, file)


def _parse_as_detected(data: bytes, file: File) -> Parsed:
    import kreuzberg

    try:
        mime_type = kreuzberg.detect_mime_type(data)
        if mime_type == "application/zip" or "iwork" in mime_type:  # Another program's package.
            is_misnamed = KINDS.get(file.extension)
            return Parsed(reason="wrong_format" if is_misnamed else "unsupported_format")
        format = _BINARY_FORMATS.get(mime_type) or min(kreuzberg.get_extensions_for_mime(mime_type))
    except (RuntimeError, ValueError, kreuzberg.KreuzbergError):
        return Parsed(reason="unsupported_format")
    return extract(data, mime_type, file)._replace(format=format)
