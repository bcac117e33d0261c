"""`genreconf` and `python -m genreconf`: the command line, in a process of its own."""

import gc
import os
import sys
from typing import NoReturn

from genreconf.cli import main


def run() -> NoReturn:
    """Run a command and exit."""
    if sys.getfilesystemencoding() == "ascii":
        # In a bare C locale, `Café` could be no argument, no file name and no printed label.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    # Arrow's own allocator cannot reuse what NumPy frees, which adds a sixth to the peak.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Imports and compiling make millions of small objects, and looking for cycles among them takes
    # a tenth of their time. Records are in arrays, which are freed without that search.
    gc.set_threshold(50_000)
    exit_status = main()
    gc.freeze()  # Spares the last search, at exit.
    sys.exit(exit_status)


if __name__ == "__main__":
    run()
