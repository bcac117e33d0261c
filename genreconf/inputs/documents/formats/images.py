"""Page images, in any format that Pillow decodes by itself."""

from dataclasses import dataclass
from functools import cache
from typing import BinaryIO

from PIL import Image, ImageOps, UnidentifiedImageError

from genreconf.inputs.documents.base import KINDS, File, Parsed
from genreconf.inputs.documents.page_parsing import parse_pages

MAX_PIXELS = 200_000_000

# Pillow would run Ghostscript on the first, and can only name the others.
_NOT_DECODED = {"EPS", "WMF", "MPEG", "BUFR", "GRIB", "HDF5"}
_PAGED = ("TIFF", "DCX")  # The frames of other formats are an animation, or previews.
_SUBFILE_TYPE, _IS_PREVIEW = 254, 1  # A TIFF tag, and its bit.

Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # Pillow refuses at twice its limit.


def recognises(file: File, head: bytes) -> bool:
    """A text can begin as an image does, with `BM` or `P1`, but has no zero bytes."""
    if b"\0" not in head and KINDS.get(file.extension) != "image":
        return False
    with open(file.path, "rb") as opened:
        try:
            _open(opened)
        except UnidentifiedImageError:
            return False
        except Image.DecompressionBombError:
            return True
    return True


def parse(file: File) -> Parsed:
    """What its pages show."""
    # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles it if it is turned.
    with open(file.path, "rb") as opened:
        try:
            stored = _open(opened)
            numbers = _page_numbers(stored)
            frames = [_Frame(stored, number) for number in numbers]
            opening_count = sum(number < file.reading.pages for number in numbers)
            format = "jpeg" if stored.format == "MPO" else str(stored.format).lower()
            parsed = parse_pages(frames, opening_count, file)
            return parsed._replace(format=format, pages=len(numbers))
        except Image.DecompressionBombError:
            return Parsed(reason="too_large")
        except (TypeError, KeyError):  # As Pillow meets a TIFF whose later pages are cut off.
            return Parsed(reason="damaged_file")


@cache
def _formats() -> list[str]:
    Image.init()
    return [name for name in Image.ID if name not in _NOT_DECODED]


def _open(opened: BinaryIO) -> Image.Image:
    return Image.open(opened, formats=_formats())


def _page_numbers(stored: Image.Image) -> list[int]:
    numbers = [0]
    if stored.format in _PAGED:
        for number in range(1, getattr(stored, "n_frames", 1)):
            stored.seek(number)
            if not stored.getexif().get(_SUBFILE_TYPE, 0) & _IS_PREVIEW:
                numbers.append(number)
    return numbers


@dataclass(frozen=True)
class _Frame:
    """One page of an image file."""

    stored: Image.Image
    number: int

    text, aspect = "", None
    is_picture = is_text_hidden = True

    def render(self, side: int, bare: bool = False) -> Image.Image:
        page = self.stored
        if page.format in _PAGED:
            page.seek(self.number)
        page.draft("L", (side, side) if bare else (2 * side, 2 * side))
        # Faxes have pixels that are twice as high as they are wide.
        across, down = (float(dots) or 1.0 for dots in page.info.get("dpi", (1, 1)))
        if page.mode.startswith(("I", "F")):
            page = page.convert("F")
            brightest = max(float(page.getextrema()[1]), 1e-9)  # type: ignore[arg-type]
            page = page.point(lambda value: value * 255 / brightest)
        elif page.has_transparency_data:
            paper = Image.new("RGBA", page.size, "white")
            page = Image.alpha_composite(paper, page.convert("RGBA"))
        page = page.getchannel("L") if page.mode == "LAB" else page.convert("L")
        if 1.2 < max(across / down, down / across) < 4:
            page = page.resize((page.width, round(page.height * across / down)))
        return ImageOps.exif_transpose(page)
