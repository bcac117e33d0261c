"""What a night was made from, so that a repeat with the same inputs can be recognised."""

import hashlib
import json
from contextlib import suppress
from typing import Any

from genreconf.errors import UserError
from genreconf.home.folder import Json
from genreconf.inputs.checksums import sha256_of
from genreconf.inputs.files import expand, visible_files
from genreconf.locations import Location, table_named
from genreconf.settings import Settings


def checksums(location: str, role: str) -> list[Json]:
    """The path, size and SHA-256 of each file of an input. A Spark table has none."""
    if table_named(location):
        return []
    try:
        matches = expand(location)
    except UserError as error:
        raise UserError(f"The {role} is missing. {error}") from None
    files = [file for match in matches for file in visible_files(match)]
    sums = sha256_of([place for place, _ in files])
    return [
        {"role": role, "path": str(place), "bytes": info.size, "sha256": sha256}
        for (place, info), sha256 in zip(files, sums, strict=True)
    ]


def dated(place: str, date: str) -> str:
    """A place with its `{date}` filled in. A table's name cannot hold hyphens."""
    return place.replace("{date}", date.replace("-", "_") if table_named(place) else date)


def inputs_of(settings: Settings) -> list[Json]:
    """The files of the inbox, the code book, the rules and the crosswalk."""
    roles = {role: getattr(settings, role) for role in ("codebook", "rules", "crosswalk")}
    named = {"inbox": settings.inputs[0]} | roles
    return [file for role, path in named.items() if path for file in checksums(path, role)]


def training_sources(settings: Settings) -> str | None:
    """A digest of the content that models are trained from, or None while some is missing."""
    crosswalk = [settings.crosswalk] if settings.crosswalk else []
    roles = settings.night.training, settings.index, crosswalk
    with suppress(UserError):  # Only a night that trains needs these, and it says what is wrong.
        content = [sorted(map(_content, locations)) for locations in roles]
        editions = [*settings.old_edition, "", *settings.new_edition]
        return digest([*content, editions] if any(editions) else content)
    return None


def returned_sheets(corrections: str) -> dict[str, str]:
    """The checksum of each file in the folder, by its name there. File times play no part."""
    if not corrections:
        return {}
    folder = Location.of(corrections)
    root = folder.path if folder.is_folder() else folder.parent.path
    named = {place.path.removeprefix(root + "/"): place for place, _ in visible_files(folder)}
    files = {name: place for name, place in named.items() if "/." not in f"/{name}"}
    return dict(zip(files, map(digest, sha256_of(list(files.values()))), strict=True))


def digest(value: Any) -> str:
    """A short hash of plain values."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def _content(location: str) -> list[str]:
    """A Spark table is known by its name, and a document also by its folder, which is its label."""
    if table_named(location):
        return [location]
    root = str(Location.of(location))
    files = checksums(location, "training set")
    return [file["path"].removeprefix(root) + file["sha256"] for file in files]
