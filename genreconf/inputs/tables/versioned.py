"""Delta, Iceberg and Hudi tables, whose files also hold the rows that were deleted or replaced."""

from collections.abc import Iterable
from contextlib import suppress

from genreconf.errors import UserError
from genreconf.locations import Location


def refuse_versioned_tables(files: Iterable[Location]) -> None:
    """Refuse the Parquet files of such a table, however they were named."""
    folders = set()
    for place in files:
        while place.parent.name and place.parent not in folders:
            place = place.parent
            folders.add(place)
    for folder in sorted(folders):
        # A store may forbid listing the folders above the user's.
        with suppress(OSError):
            if "=" not in folder.name and (kind := _format(folder, folder / "data" in folders)):
                raise UserError(
                    f"{folder} is {kind} table, whose files still hold deleted and replaced rows. "
                    "Read it through Spark's catalogue, as table:db.name."
                )


def _format(folder: Location, has_data: bool) -> str | None:
    if (folder / "_delta_log").is_folder():
        return "a Delta"
    if (folder / ".hoodie").is_folder():
        return "a Hudi"
    metadata = (folder / "metadata").listing() if has_data else []
    return "an Iceberg" if any(".metadata.json" in file.name for file, _ in metadata) else None
