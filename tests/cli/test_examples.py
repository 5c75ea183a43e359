"""The programs in examples/, and the public headers that they are built on."""

import os
import re
import subprocess

import numpy as np
import pytest
import soundfile
from parity_cases import EQUAL, relative_error
from PIL import Image
from safetensors.numpy import load_file


def run_example(motet, name, *args, **run):
    """On one core, as the tests of the command are."""
    one_core = {min(os.sched_getaffinity(0))}
    return subprocess.run(
        [motet.binary.parent / "examples" / name, *args],
        env=motet.environment(),
        preexec_fn=lambda: os.sched_setaffinity(0, one_core),
        stdout=subprocess.PIPE,
        check=True,
        **run,
    ).stdout


@pytest.mark.parametrize(
    ("case", "tags", "max_frames"),
    [("greedy-cap", "slow,folk,drums,cello", "26"), ("greedy-end-late", "happy,choir,drums,folk", "100")],
)
def test_the_backbone_api_alone_gives_the_references_codes(motet, parity, case, tags, max_frames):
    folder = parity / "heartmula" / case
    lyrics = (folder / "lyrics.txt").read_text()
    printed = run_example(motet, "song_codes", folder.parent / "model", tags, lyrics, max_frames, "f32")
    codes = [[int(code) for code in line.split()] for line in printed.splitlines()]
    assert codes == load_file(folder / "expect.safetensors")["codes"].tolist()


def test_the_job_api_streams_the_commands_song(motet):
    streamed = np.frombuffer(run_example(motet, "sing", "mini", "fast", "[Verse]", "5"), np.float32).reshape(-1, 2)
    motet("sing", "-m", "mini", "--tags", "fast", "--lyrics", "-", "--seed", 5, "-o", "song.flac", input="[Verse]")
    written, _ = soundfile.read("song.flac")
    assert np.abs(written).max() > 0.1
    np.testing.assert_allclose(streamed, written, atol=2**-14)


def test_a_reply_is_interrupted_and_the_conversation_goes_on(motet, parity):
    folder = parity / "lfm3-audio"
    question, _ = soundfile.read(folder / "talk" / "clip.wav", dtype="float32")
    with open("log", "w+", errors="replace") as log:
        sound = run_example(motet, "voice", folder / "model", "Go on.", "1", input=question.tobytes(), stderr=log)
        log.seek(0)
        (first, cut_at), (second, seconds) = re.findall(r" \[(\w+) after ([\d.]+) s\]$", log.read(), re.MULTILINE)
    assert first == "interrupted" and 0.25 <= float(cut_at) < 0.5
    assert second in ("end", "limit") and float(seconds) > 0
    assert len(sound) / 4 / 24000 == pytest.approx(float(cut_at) + float(seconds), abs=0.01)


def test_the_backbone_api_gives_the_references_block_and_a_plain_causal_one(motet, root, parity):
    folder = parity / "instructsam/one-phrase"
    image = Image.open(folder / "image.png").convert("RGB")
    request = "Please segment 'the red circle' in this image.", "the red circle", "f32"
    size = map(str, image.size)
    printed = run_example(motet, "query_states", folder.parent / "model", *size, *request, input=image.tobytes())
    as_the_reference, causal = np.split(np.loadtxt(printed.splitlines()), 2)
    assert relative_error(as_the_reference, load_file(folder / "expect.safetensors")["query.states"][0]) < EQUAL
    assert relative_error(causal, np.load(root / "tests/data/causal-query-states.npy")) < EQUAL
    assert relative_error(causal, as_the_reference) > 0.01


@pytest.mark.parametrize("header", ["motet.h", "backbone.h"])
@pytest.mark.parametrize("compiler", [["cc", "-std=c99", "-xc"], ["c++", "-std=c++11", "-xc++"]])
def test_a_public_header_compiles_alone(root, compiler, header):
    flags = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only", "-I", root / "include", "-"]
    assert subprocess.run([*compiler, *flags], input=f"#include <motet/{header}>\n", text=True).returncode == 0


def test_the_library_exports_what_its_headers_declare(motet, root):
    headers = "".join(path.read_text() for path in (root / "include" / "motet").iterdir())
    declared = set(re.findall(r"^MOTET_API [^(]*?(motet_\w+)\(", headers, re.MULTILINE))
    listing = subprocess.check_output(["nm", "-D", "--defined-only", motet.binary.parent / "libmotet.so"], text=True)
    assert {line.split()[2] for line in listing.splitlines() if line.split()[1] == "T"} == declared
