"""Compiles Covey's backend for the installed PyTorch ahead of its first use, as for a container
image, and prints where it lies. CXX names the compiler, and TORCH_EXTENSIONS_DIR the folder."""

import argparse
import sys

from covey.torch import _build

argparse.ArgumentParser(
    prog="python -m covey.torch",
    description=__doc__,
    epilog="example:\n  python -m covey.torch",
    formatter_class=argparse.RawDescriptionHelpFormatter,
    allow_abbrev=False,
).parse_args()

try:
    print(_build.build())
except RuntimeError as problem:
    sys.exit(str(problem))
