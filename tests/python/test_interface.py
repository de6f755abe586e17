"""What the packages show their users."""

import pickle
import traceback
import types

import pytest

import covey


def public_names(package):
    """Its own modules aside, and what only annotates."""
    return sorted(
        name
        for name, value in vars(package).items()
        if not name.startswith("_") and not isinstance(value, types.ModuleType) and name != "Any"
    )


@pytest.mark.parametrize("name", ["covey", "covey.torch"])
def test_a_package_shows_only_what_it_exports(name):
    package = pytest.importorskip(name)
    assert public_names(package) == sorted(package.__all__)


def test_an_error_goes_by_its_public_name():
    with pytest.raises(covey.ArgumentError) as caught:
        covey.Comm.from_env(timeout=0)
    (line,) = traceback.format_exception_only(caught.value)
    assert line.startswith("covey.ArgumentError: timeout is 0")
    assert type(pickle.loads(pickle.dumps(caught.value))) is covey.ArgumentError
