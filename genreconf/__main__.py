"""`genreconf` and `python -m genreconf`: the command line, in a process of its own."""

import gc
import sys
from typing import NoReturn

from genreconf.cli import main


class _NoPandas:
    """Hides pandas from Arrow, which would import it just to ask whether a list is a Series."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas" and not {"pyspark", "sklearn"} & sys.modules.keys():
            raise ModuleNotFoundError(name)


def run() -> NoReturn:
    """Run a command and exit. What is saved here is a third of a small job's time."""
    sys.meta_path.insert(0, _NoPandas)
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    run()
