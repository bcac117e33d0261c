"""Put files in place whole, and never over something that is not ours.

Files are written to a local draft first. A local file is then renamed into place, and a remote
one uploaded, which an object store does atomically. No folder is ever renamed.

A ledger lists what was written, with checksums of the files that people may edit. Such a file is
set aside, and not replaced, once it no longer has its checksum.
"""

import logging
import os
import re
import shutil
import time
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pyarrow import fs

from genreconf.errors import UserError
from genreconf.locations import Location
from genreconf.storage import drafts

log = logging.getLogger(__name__)

LEDGER = ".genreconf"  # Lists the files in a folder that this program wrote.

_CONTENT_NAMED = re.compile(r"(arrays|shard)-[0-9a-f]{16}\.(bin|json)")
_EDITABLE = (".csv", ".xlsx")
_SHOW_UNFINISHED_FILES = ("hdfs:", "viewfs:")


@contextmanager
def new_file(place: Location) -> Iterator[Path]:
    """A draft path, whose file replaces `place` if the block ends well."""
    with drafts.draft_folder(place.parent) as folder:
        yield folder / place.name
        _put(folder / place.name, place)


@contextmanager
def new_output(place: Location) -> Iterator[Path]:
    """Like `new_file`, for a file that a user has named, and so may have edited since."""
    with new_file(place) as draft:
        yield draft
        checksum = _checksum(Location(str(draft)))
        if place.exists() and not is_as_written(place):
            _set_aside(place)
    _write_lines(_own_ledger(place), [checksum])


def is_as_written(place: Location) -> bool:
    """Whether a file is the one that `new_output` last put there."""
    recorded = _lines(_own_ledger(place))
    return bool(recorded) and recorded == [_checksum(place)]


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
    with drafts.draft_folder(folder) as draft:
        yield draft
        files = (path for path in draft.rglob("*") if path.is_file())
        names = sorted((path.relative_to(draft).as_posix() for path in files), key=last.__eq__)
        check_folder(folder, names)
        earlier = _ledger(folder)
        for name, checksum in earlier.items():
            if checksum and (folder / name).exists() and _checksum(folder / name) != checksum:
                _set_aside(folder / name)
        for name in names:  # A file with a new name is as private as the result that it joins.
            _copy_mode(folder / last, draft / name)
        written = dict.fromkeys(keep, "") | {
            name: _checksum(Location(str(draft / name))) if name.endswith(_EDITABLE) else ""
            for name in names
        }
        _write_ledger(folder, dict.fromkeys([*earlier, *written], ""))
        if any(name in earlier and not _CONTENT_NAMED.fullmatch(name) for name in names[:-1]):
            _delete(folder / last)  # Or it would vouch for a mixture of old and new files.
        for name in names:
            _put(draft / name, folder / name)
        left = {place.name for place, _ in folder.listing() if _CONTENT_NAMED.fullmatch(place.name)}
        for name in (earlier.keys() | left) - written.keys():
            _delete(folder / name)
        _write_ledger(folder, written)


def _ledger(folder: Location) -> dict[str, str]:
    """Our files in a folder, each with its checksum or else the empty text."""
    entries = (line.partition("\t") for line in _lines(folder / LEDGER))
    inside = folder.path + "/"
    return {name: crc for name, _, crc in entries if (folder / name).path.startswith(inside)}


def _write_ledger(folder: Location, checksums: dict[str, str]) -> None:
    lines = (f"{name}\t{checksums[name]}".rstrip("\t") for name in sorted(checksums))
    _write_lines(folder / LEDGER, lines)


def _own_ledger(place: Location) -> Location:
    """A single file has its own, so that jobs that write in one folder need not take turns."""
    return place.parent / f".{place.name}{LEDGER}"


def _lines(place: Location) -> list[str]:
    return os.fsdecode(place.read()).splitlines() if place.exists() else []


def _write_lines(place: Location, lines: Iterable[str]) -> None:
    with new_file(place) as draft:
        draft.write_bytes(os.fsencode("".join(f"{line}\n" for line in lines)))


def _checksum(place: Location) -> str:
    checksum = 0
    with place.open() as file:
        while block := file.read(4 << 20):
            checksum = zlib.crc32(block, checksum)
    return f"{checksum:08x}"


def _set_aside(place: Location) -> None:
    copy = place.parent / f"{place.name}.{_checksum(place)}.bak"
    if place.root:
        place.files.copy_file(place.path, copy.path)
    else:
        shutil.copy2(place.path, copy.path)
    log.warning("%s may have been edited, so it is kept as %s", place, copy.name)


def _delete(place: Location) -> None:
    if not place.root:
        Path(place.path).unlink(missing_ok=True)
    elif place.exists():  # HDFS has no error of its own for a missing file.
        place.files.delete_file(place.path)


def _copy_mode(source: Location, draft: Path) -> None:
    """Give a draft the permissions and the group of a local file, if there is one."""
    if not source.root:
        with suppress(OSError):
            shutil.copymode(source.path, draft)
            shutil.chown(draft, group=os.stat(source.path).st_gid)


def _put(draft: Path, place: Location) -> None:
    if not place.root:
        with open(draft, "rb") as file:
            os.fsync(file.fileno())
        _copy_mode(place, draft)
        os.makedirs(place.parent.path, exist_ok=True)
        os.replace(draft, place.path)
    elif place.root.startswith(_SHOW_UNFINISHED_FILES):
        _put_by_renaming(draft, place)
    else:
        _upload(draft, place)


def _put_by_renaming(draft: Path, place: Location) -> None:
    for other, info in place.parent.listing():
        is_old = time.time() - info.mtime.timestamp() > drafts.STALE_SECONDS
        if other.name.startswith(drafts.PREFIX) and is_old:
            _delete(other)
    hidden = place.parent / f"{drafts.PREFIX}{uuid.uuid4().hex}"
    try:
        _upload(draft, hidden)
        place.files.move(hidden.path, place.path)  # Arrow replaces a file that is there.
    finally:
        _delete(hidden)


def _upload(draft: Path, place: Location) -> None:
    fs.copy_files(str(draft), place.path, destination_filesystem=place.files)
