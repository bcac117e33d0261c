"""Lease files, by which one run tells whether another run is alive.

The holder of a lease locks a local file, and the operating system frees that lock when the process
ends, however it ends. A lease on a remote store has its lock file in the temporary folder, which
only runs on the same machine see. For all other runs, the holder renews the lease at intervals.
"""

import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

from genreconf.errors import StoreError
from genreconf.locations import Location

RENEWAL_SECONDS = 10.0


@contextmanager
def holding(lease: Location) -> Iterator[None]:
    """Keep a new lease file, in a folder that exists, for as long as the block runs."""
    with _locked(_lock_path(lease)) as has_lock:
        if lease.root or not has_lock:
            with _renewed(lease):
                yield
        else:
            yield


def clear_if_abandoned(lease: Location, timeout: float, clear: Callable[[], object]) -> bool:
    """If the holder is gone, call `clear` for what it left, remove the lease, and return true.

    Where no lock can be asked, a holder is gone if it has not renewed for `timeout` seconds.
    """
    with ExitStack() as stack:  # The lock is kept to the end, so a new holder cannot slip in.
        try:
            is_abandoned = _lock(stack.enter_context(open(_lock_path(lease), "rb")), shared=True)
        except (OSError, ImportError):
            renewed = lease.info().mtime
            is_abandoned = renewed is not None and time.time() - renewed.timestamp() > timeout
        if is_abandoned:
            clear()
            with suppress(OSError):  # It may be another user's.
                lease.delete()
                os.remove(_lock_path(lease))
    return is_abandoned


def _lock_path(lease: Location) -> str:
    if lease.root:  # Under another name, so that no run clears it before the lease itself.
        return os.path.join(tempfile.gettempdir(), lease.name.lstrip("."))
    return lease.path


@contextmanager
def _locked(path: str) -> Iterator[bool]:
    """Create and lock a file. Yields false if its file system has no locks."""
    try:
        while True:
            with open(path, "wb") as file:
                try:
                    is_locked = _lock(file, shared=False)
                except (OSError, ImportError):
                    is_locked = None
                # Another run may have cleared the file in the instant before it was locked.
                if is_locked is not False and os.path.exists(path):
                    yield bool(is_locked)
                    return
    finally:
        with suppress(OSError):
            os.remove(path)


def _lock(file: IO[bytes], shared: bool) -> bool:
    """Lock a file until it is closed, unless another holder is in the way."""
    import fcntl

    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def _renewed(lease: Location) -> Iterator[None]:
    stopped = threading.Event()

    def renew() -> None:
        while not stopped.wait(RENEWAL_SECONDS):
            with suppress(OSError, StoreError):
                if lease.exists():  # A lease that another run has removed stays lost.
                    lease.create().close()

    lease.create().close()
    thread = threading.Thread(target=renew, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
        with suppress(OSError):
            lease.delete()
