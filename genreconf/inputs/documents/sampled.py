"""The leaves that were sampled through a file, and the form in which a record keeps them."""

import base64
import json
from collections.abc import Iterable
from typing import NamedTuple

# The unread pages are divided into this many stretches, and a leaf stands for each. An appendix is
# less than one part in this many, so no single leaf of a long file counts as more than an appendix.
STRETCHES = 6


class Leaf(NamedTuple):
    """One page of a file, as the model will see it.

    Attributes:
        evidence: `text`, `ocr` or `image`.
        page: Its number, from 1.
        share: The share of the file's pages that it stands for.
        file_pages: The number of pages in the file.
        aspect: Its paper's width over its height, if that is known.
    """

    text: str
    image: bytes | None
    evidence: str
    page: int = 1
    share: float = 0
    file_pages: int = 0
    aspect: float | None = None

    @classmethod
    def from_stored(cls, stored: dict[str, object]) -> "Leaf":
        """From a JSON object, in which the image is in Base64."""
        image = base64.b64decode(str(stored["image"])) or None
        return cls(**stored | {"image": image})  # type: ignore[arg-type]

    def stored(self) -> dict[str, object]:
        """The inverse of `from_stored`."""
        return self._asdict() | {"image": base64.b64encode(self.image or b"").decode()}


def to_json(leaves: Iterable[Leaf]) -> str:
    """The value of the column `leaves`."""
    return json.dumps([leaf.stored() for leaf in leaves], ensure_ascii=False)


def from_json(value: str | None) -> list[Leaf]:
    """The leaves in a value of the column `leaves`, which may be empty."""
    return [Leaf.from_stored(stored) for stored in json.loads(value or "[]")]
