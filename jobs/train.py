"""`spark-submit jobs/train.py` takes the same arguments as `genreconf train`."""

import sys

from genreconf.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]], engine="spark"))
