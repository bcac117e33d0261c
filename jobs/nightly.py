"""`spark-submit jobs/nightly.py` takes the same arguments as `genreconf nightly`."""

import sys

from genreconf.cli import main

if __name__ == "__main__":
    sys.exit(main(["nightly", *sys.argv[1:]], engine="spark"))
