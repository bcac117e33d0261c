"""Processes that parse documents, so that one bad file costs only itself."""

import atexit
import os
import subprocess
import sys
from importlib.util import find_spec
from multiprocessing import Pipe
from queue import Empty, SimpleQueue

from genreconf.errors import UserError
from genreconf.inputs.documents.base import File, Parsed

TIME_LIMIT = 60.0  # Seconds for one file.

# Unless glibc keeps freed bitmaps, a fifth of a parser's time goes to page faults.
_TUNING = {
    "OMP_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    "MALLOC_MMAP_THRESHOLD_": str(16 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}


class _Parser:
    def __init__(self) -> None:
        if not find_spec("pypdfium2"):
            raise UserError(
                "The libraries that read documents are missing. On a cluster, ship "
                "genreconf-env.tar.gz in place of genreconf-light.tar.gz."
            )
        self.connection, child_end = Pipe()
        # Its path is this process's, which under Spark includes the shipped archives.
        environment = os.environ | _TUNING | {"PYTHONPATH": os.pathsep.join(sys.path)}
        self.process = subprocess.Popen(
            [sys.executable, "-m", "genreconf.inputs.documents.parsing", str(child_end.fileno())],
            pass_fds=[child_end.fileno()],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        child_end.close()
        try:
            self.connection.recv()
        except EOFError:  # No file is to blame for this.
            raise OSError(
                f"The document parser does not start. Try: {self.process.args!r}"
            ) from None

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.connection.close()


_IDLE: SimpleQueue[_Parser] = SimpleQueue()


def parse(file: File) -> Parsed:
    """Parse a local file in an idle process, or in a new one."""
    try:
        parser = _IDLE.get_nowait()
    except Empty:
        parser = _Parser()
    if parser.process.poll() is not None:
        parser.stop()
        parser = _Parser()
    reason = "timed_out"
    try:
        parser.connection.send(file)
        if parser.connection.poll(TIME_LIMIT):
            parsed: Parsed = parser.connection.recv()
            _IDLE.put(parser)
            return parsed
    except (EOFError, ConnectionError):
        reason = "parser_crashed"
    parser.stop()
    return Parsed(reason=reason)


@atexit.register
def stop_idle() -> None:
    """End the processes that are waiting for work."""
    while not _IDLE.empty():
        _IDLE.get().stop()
