"""Word processors' files, presentations, workbooks, e-books and Outlook's mail, by Kreuzberg."""

import io
import os
import zipfile
from pathlib import Path
from typing import Any

from genreconf.inputs.documents.base import MAX_BYTES, File, Parsed, opening

_ZIP, _COMPOUND, _RTF = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf"
_SLIDES = b"application/vnd.oasis.opendocument.presentation"
_LOCKED = "EncryptedPackage".encode("utf-16-le")  # The part of a compound file that hides a DOCX.
_OUTLOOK = "__substg1.0_".encode("utf-16-le")
_OPTIONS: dict[str, Any] = {
    "use_cache": False,
    "enable_quality_processing": False,
    "disable_ocr": True,
    "html_options": {"strip_tags": ["a", "b", "strong", "i", "em", "img", "svg"]},  # No Markdown.
}


def recognises(file: File, head: bytes) -> bool:
    """All of these come in one of three containers."""
    return head.startswith((_ZIP, _COMPOUND, _RTF))


def parse(file: File) -> Parsed:
    """The text, in the format that the content shows."""
    import kreuzberg

    if os.path.getsize(file.path) > MAX_BYTES:
        return Parsed(reason="too_large")
    data = Path(file.path).read_bytes()
    if data.startswith(_ZIP):
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as package:
                if sum(part.file_size for part in package.infolist()) > MAX_BYTES:
                    return Parsed(reason="too_large")
                if _SLIDES in data[:128]:  # It has no reader of these, but their text is all there.
                    return extract(package.read("content.xml"), "text/html", file)
        except (zipfile.BadZipFile, KeyError):
            return Parsed(reason="damaged_file")
    elif _LOCKED in data:
        return Parsed(reason="locked_file")
    elif _OUTLOOK in data:
        return extract(data, "application/vnd.ms-outlook", file)
    try:
        kind = kreuzberg.detect_mime_type(data)
    except RuntimeError:
        return Parsed(reason="unsupported_format")
    if kind == "application/zip":
        return Parsed(reason="wrong_format")
    return extract(data, kind, file)


def extract(data: bytes, kind: str, file: File) -> Parsed:
    """The text of a document of some MIME type."""
    import kreuzberg

    config = kreuzberg.ExtractionConfig(**_OPTIONS)
    try:
        text = kreuzberg.extract_bytes_sync(data, kind, config).content
    except kreuzberg.ValidationError:
        return Parsed(reason="unsupported_format")
    except (kreuzberg.KreuzbergError, RuntimeError):
        return Parsed(reason="damaged_file")
    return Parsed(opening(text, file.reading), evidence="text")
