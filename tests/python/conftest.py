"""Fixtures for tests of the installed package: `make test-python` installs it. The command's own are borrowed."""

import functools
import signal

import motet
import pytest
from tiny_models import MODELS, SETTINGS

from tests.cli.conftest import _in_an_empty_folder, root  # noqa: F401
from tests.cli.conftest import motet as command  # noqa: F401


@pytest.fixture(scope="session", autouse=True)
def _with_an_empty_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOTET_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _as_at_a_terminal():
    """A shell starts a background job with Ctrl-C ignored, and Python then leaves it so."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def tiny():
    """An open model of a family, which tests share: `tiny("text")`."""
    return functools.cache(lambda family: motet.Model(MODELS[family], **SETTINGS))
