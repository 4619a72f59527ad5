"""`python -m actors`: the command line."""

import sys

from actors._cli.main import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
