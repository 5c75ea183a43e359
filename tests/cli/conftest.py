"""Fixtures for tests of the whole command. Each test runs in an empty folder of its own."""

import json
import os
import resource
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pytest
from disk_faults import faulty_disk  # noqa: F401
from hub_files import files, hub, songs  # noqa: F401
from sound_card import no_sound_card, sound_card  # noqa: F401

ROOT = Path(__file__).resolve().parents[2]
THREADS = int(os.environ.get("MOTET_TEST_THREADS", 1))
# What a refusal may use. These guard against runaways and time nothing. Threads' stacks count as memory.
REFUSAL_BYTES, CAPPED_CPU_S = 1 << 30, 60


@dataclass
class Result:
    status: int
    raw: bytes  # Standard output, undecoded.
    stderr: str

    @property
    def stdout(self):
        return self.raw.decode()

    @property
    def json(self):
        return json.loads(self.raw)


@dataclass
class Motet:
    binary: Path
    cache: Path

    def command(self, *args, threads=THREADS):
        """The command line. It asks for `threads` unless that is None or the arguments have their own --threads."""
        words = [os.fsdecode(arg) if isinstance(arg, bytes) else str(arg) for arg in args]
        named = any(word.startswith("--threads") for word in words)
        if words and not words[0].startswith("-") and threads is not None and not named:
            words[1:1] = ["--threads", str(threads)]
        return [str(self.binary), *words]

    def environment(self, changes=None):
        """A variable that `changes` maps to None is removed."""
        merged = {**os.environ, "MOTET_CACHE": self.cache, "MOTET_DATA": f"{self.cache}-data", **(changes or {})}
        return {name: str(value) for name, value in merged.items() if value is not None}

    @cached_property
    def is_sanitized(self):
        program = self.binary.read_bytes()
        return b"__asan_init" in program or b"__tsan_init" in program

    def start(self, *args, threads=THREADS, env=None, cap=None, **popen):
        """A running process, by default with pipes for its output and no input. `cap` limits the bytes that it may
        allocate, and then its CPU time is limited too; but not for a sanitizer, which reserves terabytes."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(self.command(*args, threads=threads), env=self.environment(env), **streams | popen)
        if cap and not self.is_sanitized:
            with suppress(ProcessLookupError):
                resource.prlimit(process.pid, resource.RLIMIT_DATA, (cap, cap))
                resource.prlimit(process.pid, resource.RLIMIT_CPU, (CAPPED_CPU_S, CAPPED_CPU_S))
        return process

    def __call__(self, *args, status=0, input=b"", timeout=600, **start):
        """Runs to the end, and checks the exit status unless `status` is None. A refusal is always capped."""
        start.setdefault("cap", REFUSAL_BYTES if status == 2 else None)
        with self.start(*args, stdin=subprocess.PIPE, **start) as process:
            try:
                out, errors = process.communicate(input.encode() if isinstance(input, str) else input, timeout)
            finally:
                process.kill()
        result = Result(process.returncode, out or b"", (errors or b"").decode(errors="replace"))
        assert status in (None, result.status), f"exit status {result.status}, not {status}:\n{result.stderr}"
        return result


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def parity():
    return ROOT / "tests" / "parity"


@pytest.fixture(scope="session")
def motet(tmp_path_factory, pytestconfig):
    """Runs the binary that the MOTET variable names, else build/motet: `motet("inspect", "-m", "mini").stdout`."""
    binary = pytestconfig.invocation_params.dir / os.environ.get("MOTET", ROOT / "build" / "motet")
    if not binary.is_file():
        pytest.fail(f"{binary} is missing; build it, or set MOTET to the binary to test")
    return Motet(binary, tmp_path_factory.mktemp("cache"))


@pytest.fixture
def without_tsan(motet):
    if b"__tsan_init" in motet.binary.read_bytes():
        pytest.skip("ThreadSanitizer writes a file of its own, defers signals, and falls behind a sound card")


@pytest.fixture(scope="session")
def plain_build(motet):
    """The folder that the command was built in."""
    if motet.is_sanitized:
        pytest.skip("only a sanitized program can load a sanitized library")
    return motet.binary.parent


@pytest.fixture(scope="session")
def mock_card(motet):
    """The environment in which there is a device "card": see tests/card."""
    library = motet.binary.parent / "tests" / "libmock_card.so"
    if not library.exists():
        pytest.skip("the mock card is built only with ggml's source at hand")
    return {"GGML_BACKEND_PATH": library}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cache(motet, tmp_path, monkeypatch):
    """A cache of this test's own, not yet made. Its kept models are in ./cache-data."""
    monkeypatch.setattr(motet, "cache", tmp_path / "cache")
    return motet.cache
