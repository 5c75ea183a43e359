"""The .deb and the tarball of `make package`, unpacked outside the checkout."""

import re
from pathlib import Path

import pytest
from installed_files import ROOT, build_with_find_package, check_command, check_example, run
from parity_cases import check_case

PACKAGES = ROOT / "build" / "package"


@pytest.fixture(scope="module")
def deb():
    (path,) = PACKAGES.glob("motet_*.deb")
    return path


@pytest.fixture(scope="module")
def from_tarball(tmp_path_factory):
    (path,) = PACKAGES.glob("motet-*.tar.gz")
    folder = tmp_path_factory.mktemp("tarball")
    run("tar", "-xf", path, "-C", folder)
    (prefix,) = folder.iterdir()
    return prefix


def test_the_deb_makes_a_song_and_a_program(deb):
    run("dpkg-deb", "--extract", deb, "root")
    prefix = Path("root/usr").resolve()
    check_command(prefix)
    check_example(build_with_find_package(prefix), prefix)
    assert (prefix / "share/man/man1/motet.1.gz").exists() and (prefix / "share/zsh/vendor-completions/_motet").exists()


def test_the_deb_depends_on_the_package_of_each_library_that_it_links(deb):
    run("dpkg-deb", "--extract", deb, "root")
    binaries = [Path("root/usr/bin/motet"), *Path("root/usr/lib").rglob("*.so*")]
    needed = set(re.findall(r"NEEDED +(\S+)", run("objdump", "--private-headers", *binaries).stdout))
    needed -= {path.name for path in binaries}
    owners = run("dpkg", "--search", *(f"*/x86_64-linux-gnu/{name}" for name in needed)).stdout
    depends = {entry.split()[0] for entry in run("dpkg-deb", "--field", deb, "Depends").stdout.split(",")}
    assert depends == {line.split(":")[0] for line in owners.splitlines()} | {"ca-certificates"}


def test_the_tarball_makes_a_song(from_tarball):
    check_command(from_tarball)


@pytest.mark.parametrize(("cpu", "variant"), [("qemu64", "x64"), ("Nehalem", "sse42"), ("Haswell", "haswell")])
def test_an_older_processor_gets_its_own_kernels(from_tarball, cpu, variant):
    """The miniature's codec takes minutes to emulate, so the song is a parity case's, on a smaller model."""

    def emulated(*args, cwd):
        command = ["qemu-x86_64", "-cpu", cpu, from_tarball / "bin/motet", *args, "--threads", "1"]
        log = run(*command, env={"MOTET_GGML_LOG": "1"}, cwd=cwd).stderr
        assert re.findall(r"loaded CPU backend from .*-cpu-(\w+)\.so", log) == [variant]

    assert check_case(emulated, "heartmula/gguf")["audio"].any()
