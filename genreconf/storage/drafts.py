"""Hidden drafts of unfinished files, and the turns that runs take to put them in place.

Each draft has a lease beside it. A run that makes a draft first clears those of dead runs.
"""

import errno
import logging
import os
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from itertools import count
from pathlib import Path

from genreconf.errors import UserError
from genreconf.locations import Location
from genreconf.storage import leases

log = logging.getLogger(__name__)

PREFIX = ".genreconf-draft-"

# How long a run may be silent before it counts as dead, where no lock can tell.
DRAFT_TIMEOUT = 24 * 3600.0
TURN_TIMEOUT = 300.0

_LEASE, _TURN = ".lease", ".turn"

_held_turns: ContextVar[tuple[Location, ...]] = ContextVar("held_turns", default=())


@contextmanager
def draft_folder(folder: Location) -> Iterator[Path]:
    """An empty local folder for files that will move into `folder`, and on its disk if local."""
    parent = Location(tempfile.gettempdir()) if folder.root else _nearest_existing(folder)
    if not folder.root:
        with suppress(OSError):  # An earlier run may have made its draft before `folder` existed.
            clear_stale(parent.parent)
    with reserved(parent) as draft:
        os.mkdir(draft.path, 0o700)
        (draft / "files").make_folder()
        yield Path(draft.path, "files")


@contextmanager
def shared_folder(folder: Location) -> Iterator[Location]:
    """An empty folder on the file system of `folder`, in which other machines can write too.

    It is beside `folder` if it could become that by a rename or a swap.
    """
    exists = folder.exists()
    if not folder.can_rename:  # A role may have rights on this prefix alone.
        parent = folder
    elif not exists and not folder.root:
        parent = _nearest_existing(folder)
    else:
        parent = folder if exists and not _can_move_in_from_parent(folder) else folder.parent
    for other in {folder, folder.parent} - {parent}:
        with suppress(OSError):  # We may have no rights in the parent.
            clear_stale(other)
    with reserved(parent) as draft:
        draft.make_folder()
        if exists and not folder.root:  # Drafts are as private as the result, and of its group.
            copy_permissions(folder, draft)
        yield draft


@contextmanager
def reserved(parent: Location) -> Iterator[Location]:
    """An unused hidden name in a folder. Whatever has that name is deleted when the block ends."""
    draft = parent / f"{PREFIX}{uuid.uuid4().hex}"
    with _unwinding_on_sigterm(), ExitStack() as stack:
        with suppress(OSError):
            clear_stale(parent)
        try:
            parent.make_folder()
            stack.enter_context(leases.holding(parent / f"{draft.name}{_LEASE}"))
        except OSError as error:
            if error.errno in (None, errno.ENOSPC, errno.EDQUOT):
                raise
            message = f"Cannot write in {parent}: {error.strerror}. Choose another path."
            raise UserError(message) from None
        try:
            yield draft
        finally:
            with suppress(OSError):
                draft.delete()


@contextmanager
def turn(folder: Location, beside: bool = False) -> Iterator[Location]:
    """Wait until no other run is changing a folder, and yield the lease for this run's turn.

    The lease is in the folder, or `beside` it if the folder itself is to move. A run writes its
    lease and then lists the others. Of two runs that do so at once, at least one sees the other and
    steps back. This needs only a consistent listing, which S3 has.
    """
    parent = folder.parent if beside else folder
    ending = f".{zlib.crc32(os.fsencode(folder.name)):08x}{_TURN}" if beside else f".in{_TURN}"
    for lease in _held_turns.get():
        if lease.parent == parent and lease.name.endswith(ending):
            yield lease
            return
    for attempt in count():
        parent.make_folder()
        lease = parent / f"{PREFIX}{uuid.uuid4().hex}{ending}"
        with leases.holding(lease):
            rivals = [parent / name for name in parent.names() if name.endswith(ending)]
            if [rival for rival in rivals if not _clear_turn(rival)] == [lease]:
                token = _held_turns.set((*_held_turns.get(), lease))
                try:
                    yield lease
                finally:
                    _held_turns.reset(token)
                return
        if attempt == 10:
            log.info("Waiting for another run, which is writing in %s", folder)
        time.sleep(random.SystemRandom().uniform(0, min(0.02 * (attempt + 1), 2)))


def clear_stale(parent: Location) -> None:
    """Remove the drafts that dead runs have left in a folder, and never those of a live run."""
    names = {name for name in parent.names() if name.startswith(PREFIX)}
    for name in names:
        with suppress(OSError):  # It is another user's, or its writer has just removed it.
            if name.endswith(_TURN):
                _clear_turn(parent / name)
            elif name.endswith(_LEASE):
                draft = parent / name.removesuffix(_LEASE)
                leases.clear_if_abandoned(parent / name, DRAFT_TIMEOUT, draft.delete)
            elif name + _LEASE not in names and _is_old(parent / name):
                (parent / name).delete()


def copy_permissions(source: Location, target: Location) -> None:
    """Give a local file or folder the owner, group, mode and access lists of another, if we may."""
    with suppress(OSError):
        status = os.stat(source.path)
        with suppress(OSError):
            shutil.chown(target.path, group=status.st_gid)
            shutil.chown(target.path, user=status.st_uid)
        shutil.copystat(source.path, target.path)
        os.utime(target.path)


def _clear_turn(lease: Location) -> bool:
    return leases.clear_if_abandoned(lease, TURN_TIMEOUT, lambda: None)


def _is_old(draft: Location) -> bool:
    """Whether a draft without a lease, as earlier releases made them, is old enough to clear."""
    infos = [draft.info(), *(info for _, info in draft.listing(recursive=True))]
    times = [info.mtime.timestamp() for info in infos if info.mtime]
    return bool(times) and time.time() - max(times) > DRAFT_TIMEOUT


def _nearest_existing(folder: Location) -> Location:
    return folder if folder.exists() else _nearest_existing(folder.parent)


def _can_move_in_from_parent(folder: Location) -> bool:
    """Whether a folder is local, is no mount point, and can be written, as can its parent."""
    if folder.root or os.path.ismount(folder.path):
        return False
    if not os.access(folder.path, os.W_OK) or not os.access(folder.parent.path, os.W_OK):
        return False
    absent = f"{PREFIX}absent"
    try:  # `ismount` misses a bind mount. A rename reports that before it looks for the file.
        os.rename((folder.parent / absent).path, (folder / absent).path)
    except OSError as error:
        return error.errno == errno.ENOENT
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
