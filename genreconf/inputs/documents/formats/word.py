"""Word's `.docx` packages. Kreuzberg reads only the text that stands in `word/document.xml`."""

import io
import posixpath
import re
import tempfile
import zipfile
from collections.abc import Iterator
from urllib.parse import unquote
from xml.etree import ElementTree

from genreconf.inputs.documents.base import HEAD_BYTES, File, Parsed, decode, opening
from genreconf.inputs.documents.formats import images, markup
from genreconf.inputs.documents.formats.extraction import extract
from genreconf.inputs.file_names import extension_of

_MIME_TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
_USUAL_BODY = "word/document.xml"
_REFERENCE = re.compile(rb"""\s\w+:(?:id|embed)=["']([^"']+)["']""")


def body_of(package: zipfile.ZipFile) -> str | None:
    """The name of the part that holds the body, if the package is a Word document."""
    if _USUAL_BODY in package.namelist():
        return _USUAL_BODY
    bodies = _related_parts(package, "", "officeDocument").values()
    return next((name for name in bodies if name.startswith("word/")), None)


def parse(data: bytes, package: zipfile.ZipFile, body: str, file: File) -> Parsed:
    """The body's text, and that of the files imported into it. Failing both, its first picture."""
    parsed = extract(data if body == _USUAL_BODY else _repacked(package, body), _MIME_TYPE, file)
    if parsed.reason or file.reading.version < 3:
        return parsed
    texts = [parsed.text or ""]
    for name in _parts_used(package, body, "aFChunk"):
        if sum(map(len, texts)) < file.reading.characters:
            imported = _parse_imported(
                package.read(name), file._replace(extension=extension_of(name))
            )
            if imported.reason and not parsed.text:
                return Parsed(reason="unsupported_format")
            texts.append(imported.text or "")
    if text := opening("\n".join(filter(None, texts)), file.reading):
        return parsed._replace(text=text)
    picture = next(_parts_used(package, body, "image"), None)
    if picture is None:
        return parsed
    return _parse_picture(package.read(picture), file)._replace(pages=parsed.pages)


def _repacked(package: zipfile.ZipFile, body: str) -> bytes:
    """The package without its pictures, and with the body under its usual name."""
    stored = io.BytesIO()
    with zipfile.ZipFile(stored, "w") as repacked:
        for name in dict.fromkeys(package.namelist()):
            if name.endswith((".xml", ".rels")):
                repacked.writestr(_USUAL_BODY if name == body else name, package.read(name))
    return stored.getvalue()


def _parse_imported(data: bytes, file: File) -> Parsed:
    """An `altChunk`: a file that Word converts when it opens the document."""
    if data.startswith((b"PK", b"{\\rtf")):
        return extract(data, _MIME_TYPE if data.startswith(b"PK") else "application/rtf", file)
    if file.extension == "txt":
        return Parsed(decode(data, file.encoding, errors="replace"))
    return markup.parse_bytes(data, file)


def _parse_picture(data: bytes, file: File) -> Parsed:
    with tempfile.NamedTemporaryFile() as copy:
        copy.write(data)
        copy.flush()
        picture = file._replace(path=copy.name)
        if images.recognises(picture, data[:HEAD_BYTES]):
            return images.parse(picture)
    return Parsed(reason="unsupported_format")


def _parts_used(package: zipfile.ZipFile, body: str, relation: str) -> Iterator[str]:
    """The parts of one kind that the body refers to, in its order."""
    if parts := _related_parts(package, body, relation):
        references = (match[1].decode() for match in _REFERENCE.finditer(package.read(body)))
        yield from (parts[reference] for reference in references if reference in parts)


def _related_parts(package: zipfile.ZipFile, source: str, relation: str) -> dict[str, str]:
    """The names of the parts to which a part, or the package, has a relationship, by its id."""
    folder, name = posixpath.split(source)
    listing, present = posixpath.join(folder, "_rels", f"{name}.rels"), set(package.namelist())
    if listing not in present:
        return {}
    parts = {}
    for link in ElementTree.fromstring(package.read(listing)):
        target = posixpath.normpath(posixpath.join("/", folder, unquote(link.get("Target", ""))))
        if link.get("Type", "").endswith(f"/{relation}") and target[1:] in present:
            parts[link.get("Id", "")] = target[1:]
    return parts
