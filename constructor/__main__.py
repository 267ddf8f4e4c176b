"""``python -m constructor``."""

import sys

from constructor.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
