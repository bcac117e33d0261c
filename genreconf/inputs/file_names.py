"""The names of files, and of the members of archives."""

import os
from collections import Counter
from collections.abc import Iterable

# A name's bytes that are not UTF-8 arrive as surrogates. Nearly always they are Latin-1.
_LATIN_1 = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}


def readable(name: str) -> str:
    """The same text for a name, whatever the locale."""
    stored = name.encode(errors="surrogateescape")
    return stored.decode(errors="surrogateescape").translate(_LATIN_1)


def extension_of(path: str) -> str:
    """A file's extension in lower case, or an empty string."""
    stem, _, ending = path.rpartition("/")[2].rpartition(".")
    return ending.lower() if stem else ""


def numbered(name: str, number: int) -> str:
    """For example `a (2).pdf`. The number 1 leaves the name as it is."""
    stem, ending = os.path.splitext(name)
    return f"{stem} ({number}){ending}" if number > 1 else name


def made_distinct(names: Iterable[str]) -> list[str]:
    """The names in order, with a number in each that repeats an earlier name."""
    distinct: dict[str, None] = {}
    numbers: Counter[str] = Counter()
    for name in names:
        candidate = name
        while candidate in distinct:
            numbers[name] += 1
            candidate = numbered(name, numbers[name] + 1)
        distinct[candidate] = None
    return list(distinct)
