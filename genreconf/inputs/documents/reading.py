"""How documents are read. Models and featurised files record it, so that it stays the same."""

import re
from dataclasses import dataclass
from typing import Self

from genreconf.errors import UserError

VERSION = 3  # Raise it when a readable file would give other text or another layout.


@dataclass(frozen=True, order=True)
class Reading:
    """A version of the readers, and whether they use OCR.

    Version 1 takes pages as they come. Version 2 looks past stamps, borders and covers. Version 3
    reads all the words of HTML, also in mail, and what a Word file imports or holds as a picture,
    and samples leaves through a long file.
    """

    version: int = VERSION
    ocr: bool = True

    def __post_init__(self) -> None:
        if self.version > VERSION:
            raise UserError("These documents were read by a newer genreconf. Upgrade it.")

    def __str__(self) -> str:
        return f"{self.version}+ocr" if self.ocr else str(self.version)

    @property
    def pages(self) -> int:
        """Text is taken from this many pages, or until the limit on `characters` is reached."""
        return 10 if self.version == 1 else 6

    @property
    def characters(self) -> int:
        """The most text that is kept of a document. More tells no more of its genre."""
        return 20_000 if self.version == 1 else 10_000

    @property
    def samples_leaves(self) -> bool:
        """Whether pages from all through a file are kept, to find files of mixed genres."""
        return self.version > 2

    def can_replace(self, trained: "Reading") -> bool:
        """Whether it finds all that a model's reading does, and sees pages in the same way."""
        return self.version == trained.version or self.version > trained.version > 1

    @classmethod
    def named(cls, name: str) -> Self:
        """The reading with this name: the inverse of `str`."""
        if not (match := re.fullmatch(r"(\d{1,6})(\+ocr)?", name)):
            raise UserError(
                f"The model or featurised table is damaged: it gives {name[:40]!r} as the version "
                "that read its documents. Restore it from a copy, or make it again."
            )
        return cls(int(match[1]), bool(match[2]))

    @classmethod
    def of(cls, recorded: dict[str, str]) -> Self:
        """The reading that a model has recorded. The earliest models recorded none."""
        return cls.named(recorded.get("documents", "1"))

    def recorded(self) -> dict[str, str]:
        """The reading in the form that a model stores."""
        return {"documents": str(self)}
