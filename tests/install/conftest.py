"""The slow checks of installing, which docs/installing.md lists. The command's fixtures are borrowed."""

from tests.cli.conftest import _in_an_empty_folder, motet, root  # noqa: F401
