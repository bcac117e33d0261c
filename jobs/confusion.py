"""`spark-submit jobs/confusion.py` takes the same arguments as `genreconf confusion`."""

import sys

from genreconf.cli import main

if __name__ == "__main__":
    sys.exit(main(["confusion", *sys.argv[1:]], engine="spark"))
