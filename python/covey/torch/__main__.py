"""`python -m covey.torch` compiles the backend ahead of its first use, and prints where it lies."""

import sys

from covey.torch import _build

try:
    print(_build.build())
except RuntimeError as problem:
    sys.exit(str(problem))
