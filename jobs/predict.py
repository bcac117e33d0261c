"""`spark-submit jobs/predict.py` takes the same arguments as `genreconf predict`."""

import sys

from genreconf.cli import main

if __name__ == "__main__":
    sys.exit(main(["predict", *sys.argv[1:]], engine="spark"))
