"""Runs the command line as ``python -m fastml``."""

import sys

from ._cli import main

sys.exit(main())
