"""motet segment on one image."""

import hashlib
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from parity_cases import PARITY
from safetensors.numpy import load_file, save_file
from segment_files import PHRASES, TINY, draw, files, instances, load, pixels, segment


def test_the_files_and_the_table_hold_the_models_masks(motet):
    case = PARITY / "instructsam" / "three-phrases-exif"
    instruction = load(case / "case.json")["args"][2]
    flags = ["--replay", case / "replay.safetensors", "--trace", "trace"]
    table = motet(*segment(case / "image.jpg", instruction, *flags, threshold=0.3)).stdout
    result, trace = load("out/result.json"), load_file("trace")
    (answer,) = result["answers"]
    found = instances(answer)
    assert (result["format"], result["version"], len(answer["phrases"])) == ("motet-segments", 1, 3)
    assert [item["score"] for item in found] == pytest.approx(trace["scores"][trace["scores"] > 0.3])
    assert found and files("out") == {"result.json", "overlay.png", *(item["mask"] for item in found)}
    for item, mask in zip(found, trace["masks"], strict=True):
        assert np.array_equal(pixels(f"out/{item['mask']}"), mask * 255)
        rows, columns = np.nonzero(mask)
        box = [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1] if mask.any() else [0] * 4
        assert (item["box"], item["area"]) == (box, mask.sum())
        cells = [f"{item['score']:.3f}", *box, item["area"], item["mask"]]
        assert re.search(" +".join(map(str, cells)), table)
    assert pixels("out/overlay.png").shape == (result["height"], result["width"], 3) == (*mask.shape, 3)


def test_a_phrase_runs_from_its_first_marker_and_a_stray_end_makes_none(motet):
    start, end, g, h = 559, 560, 70, 71
    save_file({"tokens": np.array([end, start, g, start, h, end, start, end], np.int32)}, "replay")
    flags = "--replay", "replay", "--trace", "trace", "--json"
    (answer,) = motet(*segment(draw("a.png"), "Segment.", *flags, threshold=1)).json["answers"]
    assert [phrase["text"] for phrase in answer["phrases"]] == ["gh", "object"]
    assert load_file("trace")["masks"].shape == (0, 36, 48)


def test_a_second_instruction_equals_a_fresh_run(motet):
    both = motet(*segment(draw("a.png"), "Find the fruit.", "What is striped?", *PHRASES, "--json")).json
    (fresh,) = motet(*segment("a.png", "What is striped?", *PHRASES, "--json", output="fresh")).json["answers"]
    first, second = both["answers"]
    assert [item["score"] for item in instances(first)] != [item["score"] for item in instances(fresh)]
    for got, want in zip(instances(second), instances(fresh), strict=True):
        assert got["score"] == pytest.approx(want["score"], abs=1e-6)
        assert np.array_equal(pixels(f"out/{got['mask']}"), pixels(f"fresh/{want['mask']}"))
    assert np.array_equal(pixels("out/overlay-2.png"), pixels("fresh/overlay.png"))


def test_a_rerun_removes_only_its_own_stale_files(motet):
    assert "fills all 10 slots" in motet(*segment(draw("a.png"), "One.", "Two.", *PHRASES)).stderr
    for name in ("out/notes.txt", "out/mask-99.png", "out/mask-02.png", "outside.txt"):
        Path(name).write_text("mine")
    os.symlink("..", "out/up")
    ledger = load("out/.motet-files.json")
    for name in ("../outside.txt", "up/outside.txt"):
        ledger["files"][name] = {"kind": "masks", "sha256": hashlib.sha256(b"mine").hexdigest()}
    Path("out/.motet-files.json").write_text(json.dumps(ledger))

    assert "no match" in motet(*segment("a.png", *PHRASES, threshold=1)).stdout
    assert instances(load("out/result.json")["answers"][0]) == []
    assert files("out") == {"result.json", "overlay.png", "notes.txt", "mask-99.png", "mask-02.png"}
    assert Path("outside.txt").exists()


def test_phrases_stay_text_and_a_run_without_a_folder_gets_a_new_one(motet):
    phrases = ["../../x", "<b>%s\033[2J", "<|object_ref_end|>"]
    flags = [f"--phrase={phrase}" for phrase in phrases]
    table = motet("segment", "-", "-m", TINY, "--threshold", 0, *flags, input=Path(draw("a.png")).read_bytes()).stdout
    (folder,) = Path().glob("segment-*")
    assert [phrase["text"] for phrase in load(folder / "result.json")["answers"][0]["phrases"]] == phrases
    assert all(re.fullmatch(r"mask-\d+\.png|overlay\.png|result\.json", name) for name in files(folder))
    assert "\033" not in table and str(folder) in table


def test_the_limits_say_when_they_applied(motet):
    image = draw("a.png", size=(160, 120))
    done = motet(*segment(image, "What is here?", "--max-tokens", 2, "--max-image-tokens", 4, "--json"))
    assert done.json["capped"] and "--max-image-tokens applied" in done.stderr
    assert done.json["answers"][0]["ended"] == "limit" and "cut by --max-tokens" in done.stderr
    assert "--max-" not in motet(*segment(image, *PHRASES, threshold=1)).stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "needs an image"),
        ("in/a.png", "--phrase TEXT"),
        ("none.png cat", "none.png"),
        ("notes.txt cat", "notes.txt"),
        ("in/a.png in/a.png cat", "name their folder"),
        ("in/a.png --phrase=", "empty"),
        ("in/a.png --phrase a\nb", "one line"),
        ("in/a.png --phrase caf\udce9", "UTF-8"),
        ("in/a.png --phrase a --phrase a", "twice"),
        ("in/a.png --phrases a", "did you mean --phrase?"),
        ("in/a.png cat --threshold 2", "threshold"),
        ("in/a.png cat --max-image-tokens 1", "max-image-tokens"),
        ("in/a.png cat dog --trace t", "one instruction"),
        ("in/a.png cat -o notes.txt", "names a folder"),
        ("in/a.png cat -o notes.txt/out", "notes.txt/out"),
        ("in/a.png cat -o -", "--json"),
        ("images/overlay.png cat -o images", "would replace"),
        ("in cat --format voc", "coco, yolo or labelme"),
        ("in cat --trace t", "one image"),
        ("in cat -o in/.", "own folder"),
        ("images cat -o . --format yolo", "among the images"),
        ("empty cat", "no images"),
        ("bad cat", "1 of 1"),
        ("- cat --format coco", "standard input"),
    ],
)
def test_bad_usage_is_refused_before_the_model_is_sought(motet, words, message):
    draw("in/a.png"), draw("images/overlay.png"), os.mkdir("empty"), os.mkdir("bad")
    Path("notes.txt").write_text("text"), Path("bad/a.jpg").write_text("text")
    before = set(Path().rglob("*"))
    errors = motet("segment", "-m", "./absent", *filter(None, words.split(" ")), status=2).stderr
    assert message in errors and "absent" not in errors
    assert set(Path().rglob("*")) == before
