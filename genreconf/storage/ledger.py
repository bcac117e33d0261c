"""Which files in a folder this program wrote, and whether people have edited them since.

A folder's ledger lists its files, with checksums of those that people may edit. Parquet parts and
a model's arrays are known by their names alone.
"""

import logging
import os
import re
import shutil
import zlib
from collections.abc import Iterable, Mapping

from genreconf.errors import UserError
from genreconf.locations import Location

log = logging.getLogger(__name__)

LEDGER = ".genreconf"
SUCCESS = "_SUCCESS"
UNFINISHED = "0-unfinished.parquet"  # It is listed first, and is no Parquet, so readers fail.

_PART = re.compile(r"part-\d{5,}-[0-9a-f]{8}\.genreconf\.parquet")
_CONTENT_NAMED = re.compile(r"(arrays|shard|sources)-[0-9a-f]{16}\.(bin|json)")
_EDITABLE = (".csv", ".xlsx")


def part_name(number: int, job: str) -> str:
    """The name of a Parquet part."""
    return f"part-{number:05}-{job}.genreconf.parquet"


def is_part(name: str) -> bool:
    """Whether a file name is that of one of our parts."""
    return bool(_PART.fullmatch(name))


def is_content_named(name: str) -> bool:
    """Whether a file is named by a hash, so that writing it again cannot change it."""
    return bool(_CONTENT_NAMED.fullmatch(name))


def is_ours_by_name(name: str) -> bool:
    """Whether a file is ours even if no ledger lists it."""
    return is_part(name) or is_content_named(name) or name in (SUCCESS, UNFINISHED)


def entry_for(name: str) -> str:
    """What a ledger lists for a file: its path, or for a part, the path of the parts' folder."""
    folder, _, base = name.rpartition("/")
    return folder if is_part(base) or base == SUCCESS else name


def read(folder: Location) -> dict[str, str]:
    """The entries of a folder's ledger, each with its checksum or else the empty text."""
    lines = (line.partition("\t") for line in read_lines(folder / LEDGER))
    entries = {entry_for(name): checksum for name, _, checksum in lines}
    inside = folder.path.rstrip("/") + "/"
    return {
        name: checksum
        for name, checksum in entries.items()
        if name and (folder / name).path.startswith(inside)
    }


def entries_for(files: Mapping[str, Location]) -> dict[str, str]:
    """What `read` will give once these files are in a folder under these names."""
    return {
        entry_for(name): checksum_of(file) if name.endswith(_EDITABLE) else ""
        for name, file in files.items()
        if entry_for(name)
    }


def lines_for(entries: Mapping[str, str]) -> list[str]:
    """The lines of a ledger."""
    return [f"{name}\t{entries[name]}".rstrip("\t") for name in sorted(entries)]


def read_lines(place: Location) -> list[str]:
    """The lines of a ledger, or none if there is no such file."""
    return os.fsdecode(place.read()).splitlines() if place.exists() else []


def check_folder(folder: Location, names: Iterable[str]) -> None:
    """Refuse a folder in which files of these names would replace something that is not ours."""
    if folder.exists() and not folder.is_folder():
        raise UserError(f"{folder} is a file, but a folder is needed. Choose another path.")
    # A run lists a file before it writes it, so a file is looked for before the ledger is read.
    present = [name for name in names if not is_ours_by_name(name) and (folder / name).exists()]
    listed = read(folder) if present else {}
    for name in present:
        if name not in listed and (folder / name).exists():
            raise UserError(
                f"{folder / name} was not written by genreconf, so it is not overwritten. "
                "Move it, or choose another folder."
            )


def check_part_folder(folder: Location) -> None:
    """Refuse a folder with other people's files, which a reader would take for parts."""
    check_folder(folder, [name for name in folder.names() if not name.startswith(".")])


def checksum_of(place: Location) -> str:
    """A file's CRC-32."""
    checksum = 0
    with place.open() as file:
        while block := file.read(4 << 20):
            checksum = zlib.crc32(block, checksum)
    return f"{checksum:08x}"


def back_up(place: Location) -> None:
    """Copy a file that a person may have edited, before it is replaced."""
    copy = place.parent / f"{place.name}.{checksum_of(place)}.bak"
    if place.root:
        place.files.copy_file(place.path, copy.path)
    else:
        shutil.copy2(place.path, copy.path)
    log.warning("%s may have been edited, so it is kept as %s", place, copy.name)
