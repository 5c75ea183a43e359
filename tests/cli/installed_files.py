"""Checks of an installed Motet, however it got there."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import soundfile

ROOT = Path(__file__).resolve().parents[2]
SING = ["sing", "-m", "mini", "--tags", "fast", "--seed", "5", "--max-seconds", "1", "--threads", "1"]
SING += ["--codec-steps", "1", "--codec-window", "7.44"]


def run(*command, env=None, text=True, **options):
    """The finished process, which must have succeeded. `env` has only the changes."""
    environment = os.environ | {"MOTET_CACHE": os.path.abspath("cache")} | (env or {})
    done = subprocess.run(command, env=environment, capture_output=True, text=text, **options)
    assert done.returncode == 0, f"{shlex.join(map(str, command))}:\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done


def check_song(samples):
    """At least a second at 48 kHz, of notes: silence has no peaks in its spectrum, and nor has noise."""
    assert samples.shape[0] >= 45000 and samples.shape[1] == 2 and 0.05 < np.abs(samples).max() < 2
    power = np.sort(np.abs(np.fft.rfft(samples[:48000, 0])) ** 2)
    assert power[-len(power) // 20 :].sum() > 0.8 * power.sum()


def check_loads(log, prefix):
    """From the log of LD_DEBUG=libs: ggml came from the prefix, and nothing was looked for in the current folder."""
    loaded = [Path(path).resolve() for path in re.findall(r"calling init: (.*/libggml.*)", log)]
    assert any(path.name.startswith("libggml-cpu") for path in loaded)
    assert all(path.parent.name == "motet" and path.is_relative_to(prefix.resolve()) for path in loaded)
    assert not re.search(r"trying file=[^/]", log)


def check_command(prefix, env=None):
    done = run(prefix / "bin/motet", *SING, "-o", "song.flac", env={"LD_DEBUG": "libs"} | (env or {}))
    check_loads(done.stderr, prefix)
    check_song(soundfile.read("song.flac")[0])


def check_example(program, prefix=None):
    """A build of examples/sing.c."""
    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    done = run(*one_core, Path(program).resolve(), "mini", "fast", "[Verse]", "5", env={"LD_DEBUG": "libs"}, text=False)
    check_song(np.frombuffer(done.stdout, np.float32).reshape(-1, 2))
    if prefix:
        check_loads(done.stderr.decode(), prefix)


def build_with_pkg_config(prefix):
    (folder,) = prefix.glob("lib*/**/pkgconfig")
    flags = run("pkg-config", "--cflags", "--libs", "motet", env={"PKG_CONFIG_PATH": str(folder)}).stdout
    run("cc", ROOT / "examples/sing.c", *shlex.split(flags), f"-Wl,-rpath,{folder.parent}", "-o", "sing")
    return "sing"


def build_with_cmake(finding, *options):
    """`finding` is the lines that bring motet::motet."""
    Path("program").mkdir()
    Path("program/CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(program LANGUAGES C)
        {finding}
        add_executable(sing "{ROOT}/examples/sing.c")
        target_link_libraries(sing PRIVATE motet::motet)
    """)
    run("cmake", "-G", "Ninja", "-S", "program", "-B", "program/build", *options)
    run("cmake", "--build", "program/build")
    return "program/build/sing"


def build_with_find_package(prefix):
    return build_with_cmake("find_package(motet 0.1 REQUIRED)", f"-DCMAKE_PREFIX_PATH={prefix}")
