"""Each call that writes fails in turn, in a tiny run of each command. `make test-writes` tries every one."""

import itertools
import json
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from disk_faults import IS_THOROUGH, places_to_fail
from hub_files import NAME, contents_of
from mock_hub import blob_name
from model_files import ASK, LLAMA, SEGMENT, SEGMENT_MODEL, SING, SONG_MODEL, SPEECH_MODEL, TALK
from parity_cases import PARITY

CLIP = PARITY / "lfm3-audio/transcribe-greedy/clip.wav"
SONG, SPEECH = (*SING, "-m", SONG_MODEL, "--min-seconds", 0.1), ("-m", SPEECH_MODEL, "--max-tokens", 3, "--seed", 1)
MASKS = (*SEGMENT, "-m", SEGMENT_MODEL, "--threshold", 0)
DATA_SET = ("segment", "../images", *MASKS[2:], "--format")

# For `make test`. Between them, these use each of the ways in which Motet writes a file.
QUICK = [("cache", "once"), ("discard", "once"), ("new name", "no links")]
RUNS = {
    "ask": (*ASK, "-m", LLAMA, "--trace", "trace"),
    "convert": ("convert", "-m", LLAMA, "-o", "out.gguf"),
    "cache": (*ASK, "-m", LLAMA),
    "pull": ("pull", "-m", NAME),
    "discard": ("pull", "-m", NAME, "--discard-source"),
    "new name": ("say", "Hello.", *SPEECH),
    "codes": (*SONG, "--codes-only"),
    **{f"sing {kind}": (*SONG, "-o", f"song.{kind}") for kind in ("wav", "flac", "mp3", "ogg")},
    "render": ("render", "../given.codes.npy", "-o", "song.opus"),
    "say": ("say", "Hello.", *SPEECH, "-o", "said.wav"),
    "talk": (*TALK, "-m", SPEECH_MODEL),
    "transcribe": ("transcribe", CLIP, *SPEECH, "-o", "words.srt"),
    "segment": MASKS,
    **{f"segment {kind}": (*DATA_SET, kind) for kind in ("coco", "yolo", "labelme")},
    "batch": ("batch", "../jobs.jsonl", "-o", "out"),
}
DISKS = {
    "once": {},
    "full": {"stays_full": True},
    "no nameless files": {"needs_names": True},
    "no links": {"needs_names": True, "lacks_links": True},
    "killed": {"kills": True},
}


def prepare(motet, hub, name):
    if name in ("pull", "discard"):
        hub.publish(NAME, contents_of(LLAMA))
    if name == "render":
        motet(*SONG, "--codes-only", "-o", "given.wav")
    Path("images").mkdir()
    shutil.copy(SEGMENT[1], "images")
    jobs = [
        {"task": "ask", "id": "a", "model": str(LLAMA), "prompt": "Why?", "max_tokens": 3},
        {"task": "say", "id": "b", "model": str(SPEECH_MODEL), "text": "Hello.", "max_tokens": 3},
    ]
    Path("jobs.jsonl").write_text("\n".join(map(json.dumps, jobs)))


def without_times(value):
    if isinstance(value, dict):
        return {key: without_times(each) for key, each in value.items() if not re.search("_seconds$|^file$", key)}
    return value


def outcome():
    """What each file holds, but for what differs from run to run: times, random names and stamps."""
    found = {}
    for name, data in contents_of(".").items():
        if name.endswith(".json") and not name.startswith("hf/"):
            data = without_times(json.loads(data))
        elif name.endswith(".gguf"):
            data = re.sub(rb"(?s)(motet\.source_stamp.{4}).{8}", rb"\1", data)
        found[re.sub(r"-(\w{8}(?=\.gguf$)|\d{8}-\d{6}-\w{4})", "", name)] = data
    return found


def check_leftovers(whole, downloaded, was_killed):
    for name, data in outcome().items():
        if ".partial." in name or name.endswith((".incomplete", ".lock")):
            continue  # These say that they are not whole.
        if was_killed and name.endswith((".part", ".link")):
            continue
        if name.endswith(".codes.npy"):  # Codes are saved as they come, and are at all times the start of the song.
            codes, wanted = np.load(name), np.load(f"../whole/{name}")
            assert codes.size and np.array_equal(codes, wanted[:, : codes.shape[1]])
        elif name.endswith(".codes.json"):
            assert 0 < data["frames"] <= np.load(name.replace(".json", ".npy")).shape[1]
        elif "/blobs/" in name:  # Named by its hash.
            assert Path(name).name in (blob_name(kind, data) for kind in ("large.gguf", "small"))
        elif name.endswith(".motet-files.json"):  # A list of the files made so far.
            assert data["files"].keys() <= whole[name]["files"].keys()
        elif name.endswith("/error.json"):
            assert "No space left on device" in json.dumps(data)
        else:
            assert data == (downloaded | whole).get(name), f"{name} is not whole"


@pytest.mark.parametrize(("name", "disk"), list(itertools.product(RUNS, DISKS)) if IS_THOROUGH else QUICK)
def test_a_failed_write_is_reported_and_leaves_nothing_half_written(motet, hub, faulty_disk, monkeypatch, name, disk):
    top, args = Path.cwd(), RUNS[name]
    prepare(motet, hub, name)
    places = {"HF_HOME": "hf", "MOTET_DATA": "data"} | ({"MOTET_CACHE": "cache"} if name == "cache" else {})

    def run(*args, folder="run", **settings):
        shutil.rmtree(top / folder, ignore_errors=True)
        (top / folder).mkdir()
        monkeypatch.chdir(top / folder)
        result = motet(*args, env=places | faulty_disk(log=top / "calls", **DISKS[disk], **settings), status=None)
        calls = (top / "calls").read_text().split()
        assert "unclosed" not in calls and "Sanitizer" not in result.stderr, result.stderr
        return result, calls

    downloaded = {}
    if name == "discard":
        run(*RUNS["pull"])
        downloaded = outcome()
    if "MOTET_CACHE" not in places and name not in ("pull", "discard"):
        run(*args)  # It fills the shared cache.
    expected, calls = run(*args, folder="whole")
    whole = outcome()
    assert expected.status == 0 and {"pwrite", "fsync"} <= set(calls), expected.stderr

    for n in places_to_fail(calls):
        result, reached = run(*args, fails_at=n)
        print(f"call {n}, {reached[n - 1 : n]}: {result.stderr}")
        if len(reached) < n:  # A download comes in pieces of any size.
            assert result.status == 0 and name in ("pull", "discard")
        elif disk == "killed":
            assert result.status == -signal.SIGKILL
        elif name == "cache" and result.status == 0:  # A small model is converted in memory instead.
            assert result.raw == expected.raw and not outcome()
        else:
            assert result.status == 1 and "No space left on device" in result.stderr + result.stdout
        check_leftovers(whole, downloaded, disk == "killed")
        if name in ("pull", "discard", "cache"):
            motet(*args, env=places | faulty_disk(**DISKS[disk]))
            if name == "cache":
                motet("cache", "--remove-stale", env=places)
            mended = {file: data for file, data in outcome().items() if not file.endswith((".part", ".link"))}
            assert mended == whole
