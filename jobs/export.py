"""`spark-submit jobs/export.py` takes the same arguments as `genreconf export`."""

import sys

from genreconf.cli import main

if __name__ == "__main__":
    sys.exit(main(["export", *sys.argv[1:]], engine="spark"))
