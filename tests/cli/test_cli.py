"""What all commands share: flags, help, streams and exit statuses."""

import os
import pty
import re
import signal
import subprocess
from pathlib import Path

import pytest
from song_files import TINY, length, song

COMMANDS = ["sing", "render", "transcribe", "say", "talk", "segment", "ask", "tokenize"]
COMMANDS += ["batch", "serve", "pull", "cache", "convert", "inspect", "bench"]


def test_version_and_help(motet):
    assert re.fullmatch(r"motet \d+\.\d+\.\d+\n", motet("--version").stdout)
    assert re.findall(r"^  (\w+)  ", motet("--help").stdout, re.MULTILINE) == COMMANDS
    assert motet("help", "sing", threads=None).stdout == motet("sing", "-h").stdout
    assert "Usage" in motet(status=2).stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_the_manual_has_every_flag_and_every_command_takes_the_common_ones(motet, root, command):
    common = "-m mini --weights f32 --device cpu --threads 1 --seed 1 --json --quiet --trace a --replay b"
    text = motet(command, *common.split(), "--help").stdout
    assert text.startswith(f"Usage: motet {command} ")
    flags = set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.MULTILINE))
    assert "--threads" in flags
    assert flags <= set(re.findall(r"--[\w-]+", (root / "docs" / "commands.md").read_text()))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("snig", "did you mean sing?"),
        ("xylophone", "see motet --help"),
        ("--json sing", "a command comes before --json"),
        ("sing --lyric x", "did you mean --lyrics?"),
        ("sing --max_seconds 3", "did you mean --max-seconds?"),
        ("sing --temp 1", "did you mean --temperature?"),
        ("sing -tags x", "did you mean --tags?"),
        ("sing --xylophone", "see motet sing --help"),
        ("render x --takes 2", "render has no flag --takes"),
        ("sing --seed", "--seed needs a value"),
        ("sing --tags -o x.wav", "--tags needs a value"),
        ("sing --takes 17", "16"),
        ("sing --takes two", "two"),
        ("sing --seed -1", "seed must be"),
        ("sing --max_audio_length_ms long", "--max_audio_length_ms"),
        ("sing --mula_dtype int3", "q8_0"),
        ("sing --lazy_load maybe", "maybe"),
        ("sing --json=no", "takes no value"),
        ("sing --tags piano, happy", '"happy" follows no flag'),
        ("render", "needs one file"),
        ("inspect", "needs a model"),
        ("convert -m mini", "-o NAME.gguf"),
        ("convert -m ./none -o missing/x.gguf", "make its folder"),
        ("bench song.nothing", "song.frame"),
    ],
)
def test_bad_usage_is_explained(motet, words, message):
    result = motet(*words.split(), status=2, threads=None, env={"HF_HUB_OFFLINE": 1})
    assert message in result.stderr
    assert result.stdout == ""


def test_a_name_in_a_message_cannot_drive_the_terminal(motet):
    assert "\033" not in motet(*song("--lyrics", "a\033[2Jb"), status=2).stderr


def test_quiet_leaves_only_the_result(motet):
    result = motet(*song("--quiet", "--json", "-o", b"caf\xe9.wav"), threads=1)
    assert result.stderr == ""
    assert result.json["threads"] == 1 and result.json["device"]
    assert Path(os.fsdecode(b"caf\xe9.wav")).exists()


def test_progress_in_a_log_is_a_few_plain_lines(motet):
    log = motet(*song(*length(20), "--codes-only")).stderr
    assert re.search(r"^compose: [\d.]+ of 20 s, [\d.]+ s/s, up to \d+:\d\d left$", log, re.MULTILINE)
    assert "\r" not in log and "\033" not in log and log.count("\n") < 20


def test_progress_on_a_terminal_is_one_line_that_is_erased(motet):
    ours, theirs = pty.openpty()
    assert "terminal" in motet(*song("-o", "-"), stdout=theirs, status=2).stderr
    motet(*song(), stderr=theirs, env={"TERM": "xterm"})
    shown = b""
    while b"real time" not in shown:
        shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert re.search(rb"\rcompose: \[[# ]{16}\] [^\n]*\r\033\[KMade ", shown)


def test_closed_streams_do_no_harm(motet):
    motet(*song("--seed", 1, "-o", "open.wav"))
    command = motet.command(*song("--seed", 1, "-o", "closed.wav"))
    subprocess.run(["sh", "-c", '"$@" <&- >&- 2>&-', "sh", *command], env=motet.environment(), check=True)
    assert Path("closed.wav").read_bytes() == Path("open.wav").read_bytes()


def test_an_interrupt_ends_a_wait_for_input(motet):
    os.mkfifo("lyrics")
    with motet.start(*song("--lyrics", "lyrics")) as process, open("lyrics", "wb"):
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130


def test_inspect_prints_a_table_of_what_its_json_holds(motet):
    facts, table = motet("inspect", "-m", TINY, "--json").json, motet("inspect", "-m", TINY).stdout
    rows = dict(re.findall(r"^ *(\S+) +(.+)$", table, re.MULTILINE))
    assert rows["family"] == facts["family"]
    assert rows["tasks"] == ", ".join(facts["tasks"])
    assert int(rows["parameters"]) == facts["parameters"]
    assert int(rows["codebooks"]) == 8


def test_a_song_resumes_on_a_conversion_of_its_model(motet):
    motet(*song("-o", "song.wav"))
    before = Path("song.wav").read_bytes()
    assert motet("convert", "-m", TINY, "--weights", "f32", "-o", "model").stdout == "model\n"
    motet("sing", "--resume", "song.wav", "-m", "model")
    assert Path("song.wav").read_bytes() == before
