"""`cmake --install` of this build. tests/install has the slow checks, which build from a clone."""

import json
import re
from pathlib import Path

import pytest
from installed_files import build_with_pkg_config, check_command, run
from interface import flags_in, read_help


@pytest.fixture(scope="module")
def prefix(plain_build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    # Naming the component leaves alone the install_manifest.txt of a real install.
    run("cmake", "--install", plain_build, "--component", "Unspecified", "--prefix", folder / "a first place")
    return (folder / "a first place").rename(folder / "a second place")


@pytest.fixture(scope="module")
def flags(prefix):
    """Each command's, without the reference script's."""
    texts = read_help(prefix / "bin/motet")
    del texts["motet"]
    return {
        name: {flag for _, flag, _ in flags_in(text) if "_" not in flag} - {"--topk"} for name, text in texts.items()
    }


def test_the_command_keeps_to_its_own_files(prefix, tmp_path):
    for name in ("libggml.so.0", "libggml-base.so.0", "libggml-cpu.so"):
        Path(name).write_text("Another program's")
    check_command(prefix, {"LD_LIBRARY_PATH": str(tmp_path)})
    Path("linked").symlink_to(prefix / "bin/motet")
    assert json.loads(run("./linked", "inspect", "-m", "mini", "--json").stdout)["family"] == "heartmula"
    assert not any(path.is_symlink() for path in (prefix / "share").rglob("*"))


def test_a_program_built_with_pkg_config_finds_the_library(prefix):
    loaded = run("ldd", build_with_pkg_config(prefix)).stdout
    assert f"libmotet.so.0 => {prefix}/" in loaded and f"libggml.so.0 => {prefix}/" in loaded


def test_nothing_can_clash_with_another_ggml(prefix):
    assert {path.parent.name for path in prefix.rglob("*gg[mu][lf]*")} == {"motet"}
    (library,) = prefix.rglob("libmotet.so.0")
    symbols = run("nm", "-D", "--defined-only", "--format=just-symbols", library).stdout.split()
    assert symbols and all(symbol.startswith("motet_") for symbol in symbols)


def test_no_binary_looks_for_libraries_in_the_current_folder(plain_build, prefix):
    for folder in (plain_build, prefix / "bin", *prefix.glob("lib*"), *prefix.glob("lib*/motet")):
        for binary in filter(Path.is_file, [folder / "motet", *folder.glob("*.so")]):
            for path in re.findall(r"R(?:UN)?PATH +(.*)", run("objdump", "--private-headers", binary).stdout):
                assert all(entry.startswith(("/", "$ORIGIN")) for entry in path.split(":")), binary


def test_the_man_page_has_every_flag(prefix, flags):
    page = (prefix / "share/man/man1/motet.1").read_text().replace("\\-", "-")
    sections = dict(re.findall(r"^\.S[SH] (.*)\n((?:(?!\.S[SH] ).*\n)*)", page, re.MULTILINE))
    for command, own in flags.items():
        assert own <= set(re.findall(r"\\fB(--[\w-]+)", sections[f"motet {command}"] + sections["COMMON FLAGS"]))


def test_bash_completes_commands_flags_and_values(prefix, flags):
    def offers(*words):
        ask = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _motet motet "${@: -1}" "${@: -2:1}"'
        script = prefix / "share/bash-completion/completions/motet.bash"
        return set(
            run("bash", "-c", ask + '; printf "%s\\n" "${COMPREPLY[@]}"', script, "motet", *words).stdout.split("\n")
        ) - {""}

    Path("my song.txt").touch()
    assert offers("") == {"help", *flags}
    assert {command: offers(command, "--") for command in flags} == flags
    assert offers("sing", "--weights", "q4") == offers("sing", "--weights", "=", "q4") == {"q4_0", "q4_k"}
    assert offers("sing", "--lyrics", "m") == offers("transcribe", "m") == {"my song.txt"}
    assert offers("sing", "-m", "m") == {"mini", "my song.txt"}
    assert offers("sing", "--seed", "") == set()


def test_completions_name_the_shells_that_there_are(motet):
    assert "bash, zsh or fish" in motet("--completions", "csh", status=2).stderr
