"""Each way to get Motet from its repository. They clone the last commit, so they do not see uncommitted changes."""

import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
from installed_files import (
    ROOT,
    build_with_cmake,
    build_with_find_package,
    build_with_pkg_config,
    check_command,
    check_example,
    check_song,
    run,
)

URL = ROOT.as_uri()
BUILDS_GGML = {"MOTET_GGML_PREFIX": ""}
BORROWS_GGML = {"MOTET_GGML_PREFIX": os.environ["LENT_GGML"]}  # To save time.


def install_and_leave(build):
    """The prefix, once it has been moved and the checkout is gone."""
    run("cmake", "--install", Path("checkout") / build, "--prefix", Path("a first place").resolve())
    shutil.rmtree("checkout")
    return Path("a first place").rename("a second place").resolve()


def test_an_install_after_make_song_outlives_the_checkout():
    run("git", "clone", URL, "checkout")
    run("make", "song", cwd="checkout", env=BUILDS_GGML)
    prefix = install_and_leave("build")
    check_command(prefix)
    assert {path.parent.name for path in prefix.rglob("*gg[mu][lf]*")} == {"motet"}


def test_the_library_alone_serves_find_package_and_pkg_config():
    run("git", "clone", URL, "checkout")
    # With only these to be found, asking for any other fails.
    for name in ("jansson", "libpcre2-8", "libutf8proc", "zlib", "kissfft-float"):
        shutil.copy(f"{run('pkg-config', '--variable=pcfiledir', name).stdout.strip()}/{name}.pc", ".")
    run("cmake", "--preset", "library", cwd="checkout", env=BORROWS_GGML | {"PKG_CONFIG_LIBDIR": os.getcwd()})
    run("cmake", "--build", "checkout/build/library")
    prefix = install_and_leave("build/library")

    assert not (prefix / "bin").exists()
    linked = set(re.findall(r"^\s*lib([a-z0-9]+)", run("ldd", *prefix.rglob("libmotet.so")).stdout, re.MULTILINE))
    assert linked <= {"ggml", "jansson", "pcre2", "utf8proc", "z", "kissfft", "stdc", "gcc", "m", "c"}
    check_example(build_with_find_package(prefix), prefix)
    check_example(build_with_pkg_config(prefix), prefix)


def test_fetch_content_as_the_manual_has_it(monkeypatch):
    monkeypatch.setenv("MOTET_GGML_PREFIX", "")
    manual = (ROOT / "docs/installing.md").read_text()
    lines = re.search(r"include\(FetchContent\).*?MakeAvailable\(motet\)", manual, re.DOTALL)[0]
    commit = run("git", "-C", ROOT, "rev-parse", "HEAD").stdout.strip()
    lines = lines.replace("file:///path/to/motet", URL).replace("GIT_TAG main", f"GIT_TAG {commit}")
    check_example(build_with_cmake(lines, "-DCMAKE_BUILD_TYPE=Release"))


def test_pip():
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/python", "-m", "pip", "install", f"git+{URL}", env=BORROWS_GGML)
    sing = (
        "import motet; motet.Model('mini', threads=1).sing('', tags='fast', seed=5, max_seconds=1).audio.tofile('song')"
    )
    run("venv/bin/python", "-c", sing)
    check_song(np.fromfile("song", np.float32).reshape(-1, 2))
