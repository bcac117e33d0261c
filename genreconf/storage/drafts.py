"""Hidden folders for unfinished files, which outlive no process for long."""

import shutil
import signal
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from genreconf.errors import UserError
from genreconf.locations import Location

PREFIX = ".genreconf-draft-"
STALE_SECONDS = 24 * 3600  # For drafts whose writer cannot be asked through a lock.

_LOCK = "lock"  # Its writer holds a lock on this file, and fills it once it does.


@contextmanager
def draft_folder(destination: Location) -> Iterator[Path]:
    """An empty folder on the destination's own disk, in the nearest folder that exists."""
    near = Path(tempfile.gettempdir())
    if not destination.root:
        near = next(filter(Path.exists, [Path(destination.path), *Path(destination.path).parents]))
        _clear_stale(near.parent)  # The destination may not have existed for an earlier run.
    _clear_stale(near)
    with _unwinding_on_sigterm():
        try:
            folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=near))
        except OSError as error:
            message = f"Cannot write in {near}: {error.strerror}. Choose another path."
            raise UserError(message) from None
        try:
            with open(folder / _LOCK, "wb", buffering=0) as lock:
                if _take(lock):
                    lock.write(b"held")
                (folder / "files").mkdir()
                yield folder / "files"
        finally:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def shared_folder(destination: Location) -> Iterator[Location]:
    """An empty folder in the destination's own file system, in which other machines can write."""
    # A destination that is new must not show yet, and one that exists may be a mount of its own.
    near = destination if destination.exists() else destination.parent
    folder = near / f"{PREFIX}{uuid.uuid4().hex}"
    for parent in {near, destination.parent}:
        with suppress(OSError):  # We may have no rights in the parent.
            clear_stale(parent)
    with _unwinding_on_sigterm():
        try:
            folder.make_folder()
            yield folder
        finally:
            with suppress(OSError):
                folder.delete()


def clear_stale(parent: Location) -> None:
    """Remove the drafts of processes that were killed outright."""
    if not parent.root:
        _clear_stale(Path(parent.path))
        return
    for draft, info in parent.listing():
        if draft.name.startswith(PREFIX):
            inside = [info, *(own for _, own in draft.listing(recursive=True))]
            times = [one.mtime.timestamp() for one in inside if one.mtime]
            if times and time.time() - max(times) > STALE_SECONDS:
                draft.delete()


def _clear_stale(parent: Path) -> None:
    for folder in parent.glob(f"{PREFIX}*"):
        with suppress(OSError):  # It is another user's, or its writer has just removed it.
            if _is_stale(folder):
                shutil.rmtree(folder)


def _is_stale(folder: Path) -> bool:
    if (folder / _LOCK).exists() and (folder / _LOCK).stat().st_size:
        with open(folder / _LOCK, "rb+") as lock:
            return _take(lock)
    changed = max(path.stat().st_mtime for path in [folder, *folder.rglob("*")])
    return time.time() - changed > STALE_SECONDS


def _take(lock: IO[bytes]) -> bool:
    """Lock a file until it is closed, unless it is locked already or its system has no locks."""
    try:
        import fcntl

        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (ImportError, OSError):
        return False
    return True


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """Where SIGTERM would end the process on the spot, let it run `finally` blocks first."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # As shells report it.
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
