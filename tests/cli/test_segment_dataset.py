"""motet segment on folders. Masks are read back by pycocotools, and by Pillow as LabelMe draws them."""

import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image, ImageDraw, ImageOps
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from segment_files import PHRASES, TINY, draw, files, instances, load, pixels, segment

# pycocotools predates NumPy 2's __array__.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")

NAMES = ["a.jpg", "a.png", "sub/images/turned.jpg"]


@pytest.fixture(scope="module")
def segmented(motet, tmp_path_factory):
    """A folder with "in" and "out", and each image's classes and masks from a run on it alone."""
    folder, masks = tmp_path_factory.mktemp("segmented"), {}
    for seed, name in enumerate(NAMES):
        image = draw(folder / "in" / name, seed, orientation=6 if "turned" in name else 1)
        (answer,) = motet(*segment(image, *PHRASES, "--json", output=folder / "alone")).json["answers"]
        masks[name] = [
            (index, pixels(folder / "alone" / item["mask"]) > 0)
            for index, phrase in enumerate(answer["phrases"])
            for item in phrase["instances"]
        ]
    motet(*segment("in", *PHRASES), cwd=folder)
    return folder, masks


@pytest.fixture
def masks(segmented):
    """Copies "in" and "out" here, and gives the masks that are not empty."""
    for name in ("in", "out"):
        shutil.copytree(segmented[0] / name, name)
    return {name: [pair for pair in pairs if pair[1].any()] for name, pairs in segmented[1].items()}


def assert_same(got, want):
    assert want and [label for label, _ in got] == [label for label, _ in want]
    assert all(np.array_equal(a, b) for (_, a), (_, b) in zip(got, want, strict=True))


def rerun(motet, *flags, status=0, **settings):
    return motet(*segment("in", *PHRASES, "--json", *flags, **settings), status=status).json


def test_pycocotools_reads_back_the_masks(segmented, masks):
    coco = COCO("out/annotations.json")
    assert {key: category["name"] for key, category in coco.cats.items()} == {1: "zebra", 2: "apple"}
    assert [image["file_name"] for image in coco.imgs.values()] == NAMES
    assert any(len(note["segmentation"]) > 1 for note in coco.anns.values())
    for key, image in coco.imgs.items():
        name, notes = image["file_name"], coco.imgToAnns[key]
        assert_same([(note["category_id"] - 1, coco.annToMask(note)) for note in notes], masks[name])
        for note in notes:
            runs = coco.annToRLE(note)
            assert (note["area"], note["bbox"]) == (coco_masks.area(runs), list(coco_masks.toBbox(runs)))
        saved = instances(load(f"out/results/{name}.json")["answers"][0])
        for item, (_, mask) in zip(saved, segmented[1][name], strict=True):
            runs = coco_masks.encode(np.asfortranarray(mask, np.uint8))
            assert item["rle"] == {"size": runs["size"], "counts": runs["counts"].decode()}


def test_yolo_has_upright_images_and_a_polygon_for_each_mask(motet, masks):
    assert rerun(motet, "--format", "yolo")["segmented"] == 0
    data = yaml.safe_load(Path("out/data.yaml").read_bytes())
    assert data == {"train": "images", "val": "images", "names": {0: "zebra", 1: "apple"}}
    placed = sorted(Path("out/images").rglob("*.??g"))
    for name, path in zip(NAMES, placed, strict=True):
        with Image.open(f"in/{name}") as original:
            assert np.array_equal(pixels(path), ImageOps.exif_transpose(original))
        height, width, _ = pixels(path).shape
        drawn = []
        for row in Path("/labels/".join(str(path).rsplit("/images/", 1))).with_suffix(".txt").read_text().splitlines():
            label, *numbers = row.split()
            corners = np.array(numbers, np.float32).reshape(-1, 2) * (width, height)
            (runs,) = coco_masks.frPyObjects([corners.ravel().tolist()], height, width)
            drawn.append((int(label), coco_masks.decode(runs)))
        assert_same(drawn, masks[name])

    os.remove("in/a.png")
    rerun(motet, "--format", "yolo")
    assert files("out/labels") == {"a.jpg.txt"} and not Path("out/images/a.png.png").exists()
    assert Path("out/images/a.jpg.jpg").exists() and Path("out/annotations.json").exists()


def test_labelme_shapes_draw_the_masks_and_corrections_are_kept(motet, masks):
    rerun(motet, "--format", "labelme")
    for name in NAMES:
        path, groups = Path(f"out/labelme/{name}.json"), {}
        labels = load(path)
        assert (path.parent / labels["imagePath"]).samefile(f"in/{name}") and labels["imageData"] is None
        for shape in labels["shapes"]:
            blank = Image.new("L", (labels["imageWidth"], labels["imageHeight"]))
            canvas = groups.setdefault((["zebra", "apple"].index(shape["label"]), shape["group_id"]), blank)
            ImageDraw.Draw(canvas).polygon([tuple(point) for point in shape["points"]], outline=1, fill=1)
        assert_same([(label, np.asarray(canvas)) for (label, _), canvas in groups.items()], masks[name])

    Path("out/labelme/a.jpg.json").write_text("corrected")
    for _ in range(2):
        assert rerun(motet, "--format", "labelme", threshold=1)["kept"] == ["labelme/a.jpg.json"]
    assert Path("out/labelme/a.jpg.json").read_text() == "corrected"
    assert load("out/labelme/a.png.json")["shapes"] == []


def test_a_higher_threshold_needs_no_model_and_a_lower_one_does(motet, masks):
    before = Path("out/annotations.json").read_bytes()
    middle = np.median([note["score"] for note in load("out/annotations.json")["annotations"]]) + 1e-6
    shutil.copytree(TINY, "model")
    fresh = rerun(motet, "-m", "model", output="fresh", threshold=middle)
    higher = rerun(motet, threshold=middle)
    assert higher["segmented"] == 0 and "device" not in higher and higher["full"] == fresh["full"] != NAMES
    assert before != Path("out/annotations.json").read_bytes() == Path("fresh/annotations.json").read_bytes()
    assert rerun(motet)["full"] == NAMES and Path("out/annotations.json").read_bytes() == before

    assert rerun(motet, "-m", "model", output="fresh")["segmented"] == 3
    shutil.rmtree("model")
    assert rerun(motet, "-m", "model", "--format", "yolo", output="fresh")["images"] == 3


def test_a_changed_image_or_a_damaged_result_is_done_again(motet, masks):
    draw("in/a.png", seed=9)
    result = Path("out/results/a.jpg.json")
    whole = result.read_text()
    result.write_text(whole.replace('"counts":"', '"counts":"9', 1))
    assert rerun(motet)["segmented"] == 2
    assert result.read_text() == whole


@pytest.mark.parametrize(
    "change", ["Look.", "--phrase=pear", "--max-tokens=9", "--max-image-tokens=9", "--weights=f16", "--model=mini"]
)
def test_a_changed_setting_needs_the_model(motet, masks, change):
    errors = motet(*segment("in", *PHRASES, change, "--device", "absent"), status=2).stderr
    assert "made again" in errors and "absent" in errors


def test_a_folder_as_people_have_it(motet):
    draw("in/sub/no-extension", format="PNG"), draw("elsewhere/b.png"), draw("beside.png"), draw("in/.cache/c.png")
    Path("in/broken.jpg").write_bytes(Path(draw("whole.jpg")).read_bytes()[:200])
    Path("in/notes.txt").write_text("text")
    os.mkfifo("in/pipe.png")
    for link, target in {"sub/loop": "..", "up": "..", "again": "sub", "far": "../elsewhere", "lost.png": "x"}.items():
        os.symlink(target, f"in/{link}")
    phrase = 'no: "x" #\\ \033\u2028\x85 caf\u00e9 \U0001f642'
    for output, n_segmented in [("in/out", 2), ("in/out", 0), ("other", 2)]:
        done = motet(*segment("in", "--phrase", phrase, "--format", "yolo", "--json", output=output), status=2)
        assert files(f"{output}/labels") == {"far/b.png.txt", "sub/no-extension.txt"}
        assert {failure["image"] for failure in done.json["failed"]} == {"broken.jpg", "lost.png"}
        assert done.json["segmented"] == n_segmented and "broken.jpg" in done.stderr
        assert "far/b.png: a phrase fills all its slots" in done.stderr
    assert yaml.safe_load(Path("other/data.yaml").read_bytes())["names"] == {0: phrase}


def test_blanks_around_a_phrase_change_neither_its_class_nor_its_masks(motet, masks):
    flags = "--phrase", " zebra\u3000", "--phrase", "apple\t", "--format", "yolo", "--json"
    assert len(motet(*segment("in", *flags, output="padded")).json["classes"]) == 2
    motet(*segment("in", *PHRASES, "--format", "yolo"))
    assert Path("padded/labels/a.png.txt").read_text() == Path("out/labels/a.png.txt").read_text() != ""


def test_the_models_own_phrases_are_sorted_and_one_image_is_always_run(motet):
    case = TINY.parent / "three-phrases-exif"
    flags = ["Segment.", "--replay", case / "replay.safetensors", "--format", "coco", "--json"]
    for _ in range(2):
        summary = motet(*segment(case / "image.jpg", *flags, threshold=1)).json
        assert summary["segmented"] == 1
    named = [phrase["text"] for phrase in load("out/results/image.jpg.json")["answers"][0]["phrases"]]
    assert summary["classes"] == sorted(named) != named


def test_an_interrupt_keeps_the_finished_images(motet):
    for seed in range(200):
        draw(f"in/{seed:03}.png", seed)
    with motet.start(*segment("in", *PHRASES)) as process:
        assert any(b"to go" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert b"To go on" in process.communicate()[1] and process.returncode == 130
    n_saved = len(files("out/results"))
    for path in sorted(Path("in").iterdir())[n_saved + 1 :]:
        path.unlink()
    summary = rerun(motet)
    assert (summary["images"], summary["segmented"]) == (n_saved + 1, 1) and n_saved
