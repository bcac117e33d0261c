"""From the pages of a PDF or an image file to its text and its layout."""

import io
from collections.abc import Sequence
from typing import Protocol

from PIL import Image

from genreconf.features import layout
from genreconf.inputs.documents.base import File, Parsed, opening
from genreconf.inputs.documents.reading import Reading

THUMBNAIL_SIDE = 240  # Pixels.


class Page(Protocol):
    """A page of any format."""

    @property
    def text(self) -> str:
        """Its text layer."""

    @property
    def aspect(self) -> float | None:
        """Its width over its height, if its format states a size of paper."""

    @property
    def is_picture(self) -> bool:
        """Whether it is mostly an image, as a scan is."""

    @property
    def is_text_hidden(self) -> bool:
        """Whether it draws no visible text, like a scan that was made searchable."""

    def render(self, side: int, bare: bool = False) -> Image.Image:
        """In grey, about `side` pixels long or longer. A `bare` picture has no text laid on it."""


def parse_directly(pages: Sequence[Page], file: File) -> Parsed:
    """The text layer, and the layout of the first page that is not blank."""
    text = text_of(pages, file.reading)
    for page in pages[: len(text_layers(pages, file.reading))]:
        picture = page.render(layout.SIDE)
        if image := layout.describe(picture):
            evidence = "text" if text else "image"
            return Parsed(text, image, evidence, thumbnail=thumbnail(picture, file))
    return Parsed(text, evidence="text" if text else "image")


def text_of(pages: Sequence[Page], reading: Reading) -> str:
    """The start of the text layer."""
    return opening("".join(text + "\n" for text in text_layers(pages, reading)), reading)


def thumbnail(picture: Image.Image, file: File) -> bytes | None:
    """A small JPEG, if one is wanted."""
    if not file.with_thumbnail:
        return None
    small, stored = picture.copy(), io.BytesIO()
    small.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    small.save(stored, "JPEG", quality=60)
    return stored.getvalue()


def text_layers(pages: Sequence[Page], reading: Reading) -> list[str]:
    """The text layers of as many pages as are needed."""
    texts, size = [], 0
    for page in pages:
        texts.append(page.text)
        size += len(page.text) + 1
        if size >= reading.characters:
            break
    return texts
