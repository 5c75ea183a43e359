"""Peak memory, the plans that fit a limit, and refusals. tests/card has the same at the published sizes."""

import re
from pathlib import Path

import numpy as np
import pytest
from parity_cases import PARITY, check_case
from song_files import TINY, codes, contents, length, song

FAILED = 1
MB = 1_000_000
CASES = ["heartmula/song-defaults", "lfm3-audio/talk", "whisper/detected", "instructsam/one-phrase", "text/llama"]


def needed_mb(refusal):
    assert refusal.status == FAILED, refusal.stderr
    return int(re.search(r"needs at least (\d+) MB of memory on cpu \(\d+ for weights", refusal.stderr)[1])


@pytest.mark.parametrize("case", CASES)
def test_a_refusal_names_the_least_limit_that_will_do(motet, case):
    with pytest.raises(AssertionError, match="the limit is 1 MB; try a smaller --weights") as refusal:
        check_case(motet, case, "--device", "cpu", "--memory-limit", "1M")
    assert not contents()
    least = int(re.search(r"at least (\d+) MB", str(refusal.value))[1])
    check_case(motet, case, "--device", "cpu", "--memory-limit", f"{least}MB")
    with pytest.raises(AssertionError, match=f"at least {least} MB"):
        check_case(motet, case, "--device", "cpu", "--memory-limit", f"{least - 1}MB")


@pytest.mark.parametrize("family", ["heartmula", "lfm3-audio", "instructsam"])
def test_inspect_gives_the_peak_of_every_task_without_converting(motet, cache, family):
    arguments = ("inspect", "-m", PARITY / family / "model", "--device", "cpu")
    facts, text = motet(*arguments, "--json").json, motet(*arguments).stdout
    assert list(facts["memory"]) == facts["tasks"]
    figures = {task: devices["cpu"] for task, devices in facts["memory"].items()}
    assert facts["peak_bytes"] == max(own["peak_bytes"] for own in figures.values()) > facts["resident_bytes"]
    for task, own in figures.items():
        assert (own["least_bytes"] < own["peak_bytes"]) == (task == "sing")
        assert re.search(rf"^  {task} +{-(-own['peak_bytes'] // MB)} MB on cpu", text, re.MULTILINE)
    assert not cache.exists()


def test_the_figures_of_inspect_are_those_that_a_song_is_held_to(motet):
    mini = ("-m", "mini", "--device", "cpu")
    figures = motet("inspect", *mini, "--json").json["memory"]["sing"]["cpu"]
    sing = ("sing", *mini, "--lyrics", "-", "--codec-steps", 1, "--seed", 1, "--memory-limit")
    assert "at a time" not in motet(*sing, figures["peak_bytes"], input="[Intro]\n").stderr
    assert "One stage is loaded at a time" in motet(*sing, figures["least_bytes"], input="[Intro]\n").stderr


@pytest.mark.parametrize("from_a_beginning", [False, True])
def test_every_plan_gives_the_same_files(motet, monkeypatch, from_a_beginning):
    """Long lyrics make the cache the largest part."""
    Path("lyrics.txt").write_text("la " * 1000)
    flags = ["--lyrics", Path("lyrics.txt").resolve(), "--weights", "q8_0", "--device", "cpu", "--seed", 5]
    if from_a_beginning:
        motet(*song(*flags, "--codes-only", "-o", "old.npy"))
        flags += ["--from", Path("old.npy").resolve(), "--keep", 0.4]
    takes = song(*flags, "--takes", 7, "--codec-steps", 1, "-o", "song.wav")
    least = needed_mb(motet(*takes, "--memory-limit", "1K", status=None))
    files, notices = [], []
    for limit in (least, 1000):
        Path(f"{limit}").mkdir()
        notices.append(motet(*takes, "--memory-limit", f"{limit}M", cwd=f"{limit}").stderr)
        files.append(contents(f"{limit}"))
    assert re.search(r"One stage is loaded at a time.* Takes are made [1-4] at a time", notices[0])
    assert "at a time" not in notices[1]
    assert len(files[0]) == 3 * 7 and files[0] == files[1]


@pytest.mark.parametrize("limit", ["0", "-1G", "lots", "8X", "1e16", "nan", ""])
def test_a_limit_that_is_no_size_is_refused(motet, limit):
    assert "memory-limit must be" in motet(*song(f"--memory-limit={limit}"), status=2).stderr


@pytest.mark.parametrize("devices", [("card", "cpu"), ("cpu", "card")])
def test_the_language_model_and_the_codec_may_sit_on_different_devices(motet, mock_card, devices):
    flags = ("--device", devices[0], "--codec-device", devices[1])
    check_case(motet, "heartmula/song-defaults", *flags, env=mock_card)
    memory = motet("inspect", "-m", TINY, *flags, "--json", env=mock_card).json["memory"]
    assert {name.split(":")[0] for name in memory["sing"]} == set(devices)
    assert [name.split(":")[0] for name in memory["render"]] == [devices[1]]


def test_takes_on_a_card_are_those_of_the_cpu(motet, mock_card):
    for device in ("cpu", "card"):
        flags = ("--takes", 3, "--seed", 2, "--codes-only", "--device", device, "-o", f"{device}.codes.npy")
        motet(*song(*length(2), *flags), env=mock_card)
    assert all(np.array_equal(codes(f"cpu-{take}"), codes(f"card-{take}")) for take in (1, 2, 3))
