"""Parse one document: its text, and the layout of its first page.

This runs in a process of its own, since no `try` survives a crash or a hang in a native library.
It imports little, so that such a process starts quickly.
"""

import codecs
import os
import sys
import unicodedata
import warnings
from contextlib import closing
from multiprocessing.connection import Connection
from typing import NamedTuple

import pypdfium2 as pdfium
from PIL import Image, ImageOps, UnidentifiedImageError

from genreconf.features import layout

MAX_PAGES = 10  # Text is taken from this many pages, or until there are MAX_CHARACTERS.
MAX_CHARACTERS = 20_000
MAX_TEXT_FILE = 1 << 20  # Bytes read from a text file.
MAX_PIXELS = 200_000_000

_IMAGE_FORMATS = ("PNG", "JPEG", "TIFF")
_OTHER_FORMATS = (b"%PDF", b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"PK\x03\x04")


class Parsed(NamedTuple):
    """A document's content, or the reason why it has none."""

    text: str | None = None
    image: bytes | None = None
    reason: str | None = None


def parse(path: str, kind: str, encoding: str) -> Parsed:
    """Parse a local file that is named as a `pdf`, an `image` or a `text`."""
    try:
        if not os.path.getsize(path):
            return Parsed(reason="empty_file")
        if kind == "text":
            return _text(path, encoding)
        return _pdf(path) if kind == "pdf" else _image(path)
    except pdfium.PdfiumError as error:
        locked = error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY)
        return Parsed(reason="locked_file" if locked else "damaged_file")
    except UnidentifiedImageError:
        return Parsed(reason="wrong_format")
    except (Image.DecompressionBombError, Image.DecompressionBombWarning, MemoryError):
        return Parsed(reason="too_large")
    except (FileNotFoundError, PermissionError):
        return Parsed(reason="unreadable_file")
    except UnicodeError:
        return Parsed(reason="wrong_encoding")
    except (OSError, ValueError, SyntaxError, EOFError):
        return Parsed(reason="damaged_file")


def _pdf(path: str) -> Parsed:
    with open(path, "rb") as file:
        if b"%PDF" not in file.read(1024):
            return Parsed(reason="wrong_format")
        file.seek(max(os.path.getsize(path) - (1 << 16), 0))
        if b"%%EOF" not in file.read():  # PDFium would repair it, and return part of it.
            return Parsed(reason="damaged_file")
    text, image = "", None
    with closing(pdfium.PdfDocument(path)) as document:
        for number in range(min(len(document), MAX_PAGES)):
            with closing(document[number]) as page:
                if image is None:  # The first page that is not blank.
                    bitmap = page.render(layout.SIDE / max(*page.get_size(), 1), grayscale=True)
                    image = layout.describe(bitmap.to_pil())
                page.set_rotation(0)  # The order of the text would depend on it.
                text += page.get_textpage().get_text_range() + "\n"
            if len(text) >= MAX_CHARACTERS:
                break
    # Ligatures are undone here once, and not at each pass over the text.
    return Parsed(_tidy(unicodedata.normalize("NFKC", text[:MAX_CHARACTERS])), image)


def _image(path: str) -> Parsed:
    with Image.open(path, formats=_IMAGE_FORMATS) as stored:
        stored.draft("L", (2 * layout.SIDE, 2 * layout.SIDE))
        # Faxes have pixels that are twice as high as they are wide.
        across, down = (float(dots) or 1.0 for dots in stored.info.get("dpi", (1, 1)))
        page: Image.Image = stored
        if page.mode.startswith(("I", "F")):
            page = page.convert("F")
            brightest = max(float(page.getextrema()[1]), 1e-9)  # type: ignore[arg-type]
            page = page.point(lambda value: value * 255 / brightest)
        elif page.has_transparency_data:
            page = Image.alpha_composite(
                Image.new("RGBA", page.size, "white"), page.convert("RGBA")
            )
        page = page.convert("L")
        if 1.2 < max(across / down, down / across) < 4:
            page = page.resize((page.width, round(page.height * across / down)))
        return Parsed("", layout.describe(ImageOps.exif_transpose(page)))


def _text(path: str, encoding: str) -> Parsed:
    with open(path, "rb") as file:
        data = file.read(MAX_TEXT_FILE)
    if data.startswith(_OTHER_FORMATS):
        return Parsed(reason="wrong_format")
    text = codecs.getincrementaldecoder(encoding)().decode(data, len(data) < MAX_TEXT_FILE)
    return Parsed(reason="wrong_format") if "\0" in text else Parsed(_tidy(text))


def _tidy(text: str) -> str:
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\ufffe", "").lstrip("\ufeff")
    return text.encode(errors="replace").decode() if text.strip() else ""


def serve(connection: Connection) -> None:
    """Answer requests to `parse` until the other end is closed."""
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    warnings.simplefilter("ignore")
    warnings.simplefilter("error", Image.DecompressionBombWarning)
    connection.send("ready")
    try:
        while True:
            connection.send(tuple(parse(*connection.recv())))
    except (EOFError, ConnectionError):
        pass


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
