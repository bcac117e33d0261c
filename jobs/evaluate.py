"""`spark-submit jobs/evaluate.py` takes the same arguments as `genreconf evaluate`."""

import sys

from genreconf.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]], engine="spark"))
