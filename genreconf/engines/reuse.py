"""Make the next task cheap for a Python worker that Spark reuses.

Between two tasks PySpark looks for garbage among all objects, and reads the table of contents of
its ZIP files again for each package that was imported from them. Each takes about 0.1 s.
"""

import gc
import sys
import zipimport
from functools import cache


def prepare_for_next_task() -> None:
    """Call this on a worker at the end of a task."""
    for path, finder in list(sys.path_importer_cache.items()):
        if isinstance(finder, zipimport.zipimporter):
            del sys.path_importer_cache[path]  # Python makes it again if an import needs it.
    _freeze_objects(len(sys.modules))


@cache
def _freeze_objects(_module_count: int) -> None:
    """Exempt the live objects from the search for garbage, but only after new imports."""
    gc.collect()
    gc.freeze()
