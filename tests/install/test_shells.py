"""The man page and the completions, in the programs that read them. tests/cli/test_install.py has bash."""

import re
from pathlib import Path

import pytest
from installed_files import run
from interface import flags_in, read_help

# zsh completes only at a terminal, so zpty gives it one. There Tab inserts every match, and the line is then printed.
ZSH = r"""
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell 'fpath=($PWD $fpath); autoload compinit; compinit -u -d $PWD/dump; bindkey -e'
zpty -w shell 'all() { _main_complete; compstate[insert]=all; compstate[list]= }; zle -C all complete-word all'
zpty -w shell 'bindkey ^I all'
zpty -w shell "$1"$'\t\C-a''print -l -- >line '
zpty -w shell 'echo END$((1 + 1))'
zpty -r shell screen '*END2*'
cat line
"""


def zsh_offers(line):
    words = run("zsh", "-f", "-c", ZSH, "zsh", line, timeout=300).stdout.split()
    return {word.rstrip("=") for word in words} - set(line.split())


def fish_offers(line):
    printed = run("fish", "--no-config", "-c", "source motet.fish; complete -C $argv[1]", line).stdout
    return {offer.split("\t")[0] for offer in printed.splitlines()}


@pytest.mark.parametrize(
    ("shell", "file", "offers"), [("zsh", "_motet", zsh_offers), ("fish", "motet.fish", fish_offers)]
)
def test_a_shell_completes_commands_flags_and_values(motet, monkeypatch, shell, file, offers):
    monkeypatch.setenv("PATH", str(motet.binary.parent), prepend=":")
    Path(file).write_text(motet("--completions", shell).stdout)
    Path("song.txt").touch()
    texts = read_help(motet.binary)
    del texts["motet"]
    assert offers("motet ") == set(texts)
    for command, text in texts.items():
        assert offers(f"motet {command} --") == {flag for _, flag, _ in flags_in(text.split("reference script:")[0])}
    assert offers("motet sing --weights q4") == {"q4_0", "q4_k"}
    assert offers("motet sing --lyrics so") == offers("motet transcribe so") == {"song.txt"}
    assert "mini" in offers("motet sing -m mi")
    assert offers("motet sing --seed so") == set()


def test_the_man_page_is_sound_and_says_what_help_does(motet):
    Path("motet.1").write_text(motet("--man").stdout)
    assert run("mandoc", "-Tlint", "-Werror", "motet.1").stdout == ""
    shown = " ".join(re.sub(".\b", "", run("mandoc", "-Tascii", "-Owidth=1000", "motet.1").stdout).split())
    for command, text in read_help(motet.binary).items():
        for entry in re.findall(r"^  (-.*(?:\n {20}.*)*)", text, re.MULTILINE):
            assert " ".join(entry.split()) in shown, command
