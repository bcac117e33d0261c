"""What a night was made from, so that a repeat with the same inputs can be recognised."""

import hashlib
import json
from typing import Any

from genreconf.errors import UserError
from genreconf.inputs.collection import SPARK_TABLE
from genreconf.inputs.files import expand, visible_files
from genreconf.locations import Location
from genreconf.nightly.home import Json
from genreconf.settings import Night


def checksums(location: str, role: str) -> list[Json]:
    """The path, size and SHA-256 of each file of the inbox or the code book."""
    if location.startswith(SPARK_TABLE):
        return []
    try:
        matches = expand(location)
    except UserError as error:
        raise UserError(f"The {role} is missing. {error}") from None
    files = [file for match in matches for file in visible_files(match)]
    others = (one for match in matches for one, info in match.listing(True) if info.size)
    if not files and (other := next((one for one in others if one.name[0] not in "._"), None)):
        raise UserError(f"The {role} holds nothing of a known type, only files like {other}.")
    listed = []
    for place, info in files:
        with place.open() as file:
            sha256 = hashlib.sha256()
            while block := file.read(4 << 20):
                sha256.update(block)
        listed.append(
            {"role": role, "path": str(place), "bytes": info.size, "sha256": sha256.hexdigest()}
        )
    return listed


def sheet_stamps(night: Night) -> dict[Location, str]:
    """The returned sheets, oldest first. Size and time stand in for checksums: sheets pile up."""
    files = visible_files(Location.of(night.corrections)) if night.corrections else []
    return {
        place: f"{info.size}:{info.mtime_ns}"
        for place, info in sorted(files, key=lambda one: one[1].mtime_ns)
    }


def digest(value: Any) -> str:
    """A short hash of plain values."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
