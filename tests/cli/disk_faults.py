"""A disk that fails on request: disk_faults.c, preloaded into the command."""

import os
import subprocess
from pathlib import Path

import pytest

IS_THOROUGH = bool(os.environ.get("MOTET_TEST_EVERY_WRITE"))


def places_to_fail(calls):
    """Unless it is thorough, only the last call of each kind."""
    return range(1, len(calls) + 1) if IS_THOROUGH else {call: n for n, call in enumerate(calls, 1)}.values()


@pytest.fixture(scope="session")
def faulty_disk(tmp_path_factory, motet):
    """Gives the variables for a run, from these settings:

    log          a file that gets the name of each call that writes, and "unclosed" for each file left open
    fails_at     which of those calls finds the disk full, from 1
    stays_full   so do all later ones
    freed_by     until this file exists
    filled_by    only while this one does
    kills        the process is killed there instead
    needs_names  there are no nameless files, as on NFS
    lacks_links  nor any links, as on FAT
    free         the bytes of free space that every disk reports
    """
    if b"__tsan_init" in motet.binary.read_bytes():
        pytest.skip("ThreadSanitizer writes a file of its own")
    library = tmp_path_factory.mktemp("faults") / "disk_faults.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_suffix(".c"), "-ldl"], check=True)
    preloaded = {
        "LD_PRELOAD": f"{library} {os.environ.get('MOTET_TEST_PRELOAD', '')}",
        "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
    }

    def variables(**settings):
        spelt = {name: value if isinstance(value, str | Path) else int(value) for name, value in settings.items()}
        return preloaded | {f"DISK_{name.upper()}": value for name, value in spelt.items()}

    return variables
