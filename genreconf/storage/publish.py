"""Put files in place whole, and never over something that is not ours.

Files are written to a local draft first. A local file is then renamed into place, and a remote
one uploaded, which an object store does atomically. No folder is ever renamed.
"""

import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pyarrow import fs

from genreconf.errors import UserError
from genreconf.locations import Location

LEDGER = ".genreconf"  # Lists the files in a folder that this program wrote.

_CONTENT_NAMED = re.compile(r"(arrays|shard)-[0-9a-f]{16}\.(bin|json)")


@contextmanager
def new_file(place: Location) -> Iterator[Path]:
    """A draft path, whose file replaces `place` if the block ends well."""
    with _drafts(place.parent) as folder:
        yield folder / place.name
        _put(folder / place.name, place)


def check_folder(folder: Location, names: Iterable[str]) -> None:
    """Refuse a folder in which these files would replace something that is not ours."""
    if folder.exists() and not folder.is_folder():
        raise UserError(f"{folder} is a file, but a folder is needed. Choose another path.")
    ours = _ledger(folder)
    for name in names:
        if name not in ours and not _CONTENT_NAMED.fullmatch(name) and (folder / name).exists():
            raise UserError(
                f"{folder / name} was not written by genreconf, so it is not overwritten. "
                "Move it, or choose another folder."
            )


@contextmanager
def new_folder(folder: Location, last: str, keep: Iterable[str] = ()) -> Iterator[Path]:
    """A draft folder, whose files replace our earlier ones in `folder` if the block ends well.

    The file named `last` says that the others are there, so it is put in place after them.
    `keep` names files that are in place already and belong to the new result.
    """
    with _drafts(folder) as draft:
        yield draft
        files = (path for path in draft.rglob("*") if path.is_file())
        names = sorted((path.relative_to(draft).as_posix() for path in files), key=last.__eq__)
        check_folder(folder, names)
        earlier, kept = _ledger(folder), {*names, *keep}
        _write_ledger(folder, earlier | kept)
        if any(name in earlier and not _CONTENT_NAMED.fullmatch(name) for name in names[:-1]):
            _delete(folder / last)  # Or it would vouch for a mixture of old and new files.
        for name in names:
            _put(draft / name, folder / name)
        left = {place.name for place, _ in folder.listing() if _CONTENT_NAMED.fullmatch(place.name)}
        for name in (earlier | left) - kept:
            _delete(folder / name)
        _write_ledger(folder, kept)


def _ledger(folder: Location) -> set[str]:
    lines = (folder / LEDGER).read().decode().splitlines() if (folder / LEDGER).exists() else []
    return {name for name in lines if (folder / name).path.startswith(folder.path + "/")}


def _write_ledger(folder: Location, names: set[str]) -> None:
    with new_file(folder / LEDGER) as draft:
        draft.write_text("".join(f"{name}\n" for name in sorted(names)), "utf-8")


def _delete(place: Location) -> None:
    with suppress(FileNotFoundError):
        place.files.delete_file(place.path)


@contextmanager
def _drafts(destination: Location) -> Iterator[Path]:
    """A hidden folder on the destination's own disk, in the nearest folder that exists."""
    near = None
    if not destination.root:
        near = next(
            path
            for path in [Path(destination.path), *Path(destination.path).parents]
            if path.exists()
        )
    try:
        folder = tempfile.mkdtemp(prefix=".genreconf-draft-", dir=near)
    except OSError as error:
        raise UserError(f"Cannot write in {near}: {error.strerror}. Choose another path.") from None
    try:
        yield Path(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _put(draft: Path, place: Location) -> None:
    if not place.root:
        with open(draft, "rb+") as file:
            os.fsync(file.fileno())
        os.makedirs(place.parent.path, exist_ok=True)
        os.replace(draft, place.path)
    elif place.files.type_name == "hdfs":  # It shows a file while it is being written.
        hidden = place.parent / f".genreconf-draft-{uuid.uuid4().hex}"
        fs.copy_files(str(draft), hidden.path, destination_filesystem=place.files)
        _delete(place)
        place.files.move(hidden.path, place.path)
    else:
        fs.copy_files(str(draft), place.path, destination_filesystem=place.files)
