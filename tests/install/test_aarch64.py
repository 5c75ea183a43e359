"""The library, cross-compiled and installed, under qemu with no environment and a read-only file system."""

import subprocess
from pathlib import Path

import pytest
import soundfile
from installed_files import ROOT, run
from parity_cases import PARITY, check_case

CASES = sorted(f"lfm3-audio/{path.parent.name}" for path in PARITY.glob("lfm3-audio/*/case.json"))
LIBRARIES = ROOT / "build/deps/arm64/usr/lib/aarch64-linux-gnu"
READ_ONLY = ["bwrap", "--ro-bind", "/", "/", "--clearenv"]
# The first has dot products, and gets our kernels; the second gets ggml's.
CPUS = ["neoverse-n1", "cortex-a72"]
OPERANDS = {"ask": "prompt", "say": "text", "transcribe": "audio"}


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("aarch64")
    run("cmake", "--install", ROOT / "build/aarch64", "--prefix", prefix)
    linking = [
        f"-L{prefix}/lib",
        "-lmotet",
        f"-Wl,-rpath,{prefix}/lib",
        f"-Wl,-rpath-link,{LIBRARIES}:{prefix}/lib/motet",
    ]
    source = Path(__file__).with_name("speech_probe.c")
    run("aarch64-linux-gnu-gcc", source, f"-I{prefix}/include", *linking, "-o", prefix / "probe")
    return prefix / "probe"


def request_of(args, folder):
    """A command line of a case, as the probe takes it."""
    task, *rest = map(str, args)
    settings, words = {}, iter(rest)
    for word in words:
        if not word.startswith("-"):
            settings[OPERANDS[task]] = word
        else:
            settings["turn" if word == "--text" else word.lstrip("-")] = "true" if word == "--live" else next(words)
    if "audio" in settings:
        soundfile.read(folder / settings["audio"], dtype="float32")[0].tofile("audio.f32")
        settings["audio"] = Path("audio.f32").resolve()
    model = settings.pop("m")
    return [model, task], {name: value for name, value in settings.items() if name not in ("o", "weights")}


def test_there_is_nowhere_to_write():
    assert len(CASES) >= 10
    for folder in (Path.cwd(), "/tmp", "/dev/shm", Path.home()):
        assert (
            "Read-only" in subprocess.run([*READ_ONLY, "touch", f"{folder}/a"], capture_output=True, text=True).stderr
        )
    assert "HOME" not in run(*READ_ONLY, "env").stdout


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("case", CASES)
def test_speech_parity(probe, case, cpu):
    """A trace is a file, so the run that is judged has one folder for that. One with none must give the same bytes."""
    qemu = ["qemu-aarch64", "-cpu", cpu, "-L", "/usr/aarch64-linux-gnu", "-E", f"LD_LIBRARY_PATH={LIBRARIES}"]

    def output(mounts, job, settings, folder):
        pairs = [word for pair in settings.items() for word in pair]
        return run(*READ_ONLY, *mounts, *qemu, probe, *job, *pairs, cwd=folder, text=False).stdout

    def as_the_command(*args, cwd):
        job, settings = request_of(args, cwd)
        traced = output(["--bind", Path.cwd(), Path.cwd()], job, settings, cwd)
        del settings["trace"]
        assert traced and output([], job, settings, cwd) == traced

    check_case(as_the_command, case)
    assert {path.name for path in Path().iterdir()} <= {"audio.f32", "trace.safetensors"}
