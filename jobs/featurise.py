"""`spark-submit jobs/featurise.py` takes the same arguments as `genreconf featurise`."""

import sys

from genreconf.cli import main

if __name__ == "__main__":
    sys.exit(main(["featurise", *sys.argv[1:]], engine="spark"))
