"""`python -m genreconf`."""

import sys

from genreconf.cli import main

if __name__ == "__main__":
    sys.exit(main())
