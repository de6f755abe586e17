"""Where the compiled parts of the package lie."""

from pathlib import Path

import covey


def native_folder() -> Path:
    """The folder that holds lib/libcovey.so.1 and include/covey.h."""
    # An editable install spreads the package over the checkout and site-packages.
    for folder in map(Path, covey.__path__):
        if (folder / "lib" / "libcovey.so.1").is_file():
            return folder
    raise ImportError(
        f"libcovey.so.1 is not under {' or '.join(covey.__path__)}: install Covey with pip"
    )
