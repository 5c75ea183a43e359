"""Reading pictures against Pillow, and writing masks and overlays, through tests/picture_probe.c."""

import io
import json
import os
import random
import resource
import signal
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from picture_files import bmp, exif, layouts, noise, png, saved, scene, turned
from PIL import Image, ImageOps

GREY = 128


@pytest.fixture(scope="module")
def probe(motet):
    def run(*args, status=0, env=None, **options):
        command = [motet.binary.parent / "tests" / "picture_probe", *args]
        done = subprocess.run(command, capture_output=True, env=motet.environment(env), timeout=120, **options)
        assert done.returncode == status, done.stderr.decode(errors="replace")
        return done

    return run


@pytest.fixture(scope="module")
def read(probe):
    """Maps each file's name to what the probe says of it, with its "pixels"."""

    def run(files, **options):
        for name, data in files.items():
            Path(name).write_bytes(data)
        done = probe("read", *files, **options)
        assert not done.stderr
        results = dict(zip(files, map(json.loads, done.stdout.splitlines()), strict=True))
        for name, result in results.items():
            if "size" in result:
                result["pixels"] = np.fromfile(f"{name}.rgb", np.uint8).reshape(*result["size"][::-1], 3)
        return results

    return run


@pytest.fixture
def needs_heif(motet):
    if b"libheif.so" not in motet.binary.with_name("tests").joinpath("picture_probe").read_bytes():
        pytest.skip("Motet was built without libheif")


def pillow(data):
    return np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB"))


def unlike_pillow(files, results):
    return {
        name: result.get("error")
        for name, result in results.items()
        if not np.array_equal(result.get("pixels"), pillow(files[name])) or result["format"] != name.split()[0]
    }


# ---- Reading ----


def test_every_layout_equals_pillow(read):
    files = layouts()
    results = read(files)
    assert not unlike_pillow(files, results)
    assert all(result["magic"] and result["orientation"] == 1 for result in results.values())


@pytest.mark.parametrize("orientation", range(10))
def test_every_orientation_equals_pillow(read, orientation):
    files = turned(orientation)
    results = read(files)
    assert not unlike_pillow(files, results)
    assert {result["orientation"] for result in results.values()} == {orientation if 1 <= orientation <= 8 else 1}


def test_deep_grey_is_scaled_not_clipped(read):
    levels = noise(6, 9, below=65536)
    pixels = read({"deep": saved(Image.fromarray(levels), "PNG")})["deep"]["pixels"]
    assert np.abs(pixels - levels[..., None] / 257).max() < 1


def test_runs_may_skip_pixels(read):
    palette = noise(256, 4)
    file = bmp((4, -3), 8, bytes([1, 5, 0, 2, 1, 1, 2, 6, 0, 1]), 1, palette.tobytes())
    assert np.array_equal(read({"a": file})["a"]["pixels"], palette[[[5, 0, 0, 0], [0, 0, 6, 6], [0] * 4], 2::-1])


def test_standard_input_is_read_past_one_block(probe):
    data = saved(scene(size=(300, 200)), "PNG")
    probe("read", "-", input=data)
    assert Path("-.rgb").read_bytes() == pillow(data).tobytes()
    assert "standard input: it is empty" in probe("read", "-", input=b"").stdout.decode()


def ramps():
    """Smooth, so that codecs keep it, and unlike itself however it is turned."""
    y, x = np.mgrid[:64, :96]
    return np.dstack([40 + 2 * x, 40 + 3 * y, 200 - x - y]).astype(np.uint8)


@pytest.mark.usefixtures("needs_heif")
def test_avif_and_heic_go_through_libheif(read):
    options = {"quality": 100, "subsampling": "4:4:4", "speed": 10, "max_threads": 1}
    files = {
        f"AVIF {turn}": saved(Image.fromarray(ramps()), "AVIF", exif=exif(turn), **options) for turn in range(1, 9)
    }
    want = {name: pillow(data) for name, data in files.items()}
    Image.fromarray(ramps()).convert("RGBA").save("alpha.png")
    Path("deep.png").write_bytes(png((96, 64), 16, 2, ramps().repeat(2, axis=2)))
    for name in ("alpha", "deep"):
        subprocess.run(["heif-enc", "-q", "95", f"{name}.png", "-o", "a.heic"], check=True, capture_output=True)
        files[f"HEIC {name}"], want[f"HEIC {name}"] = Path("a.heic").read_bytes(), ramps()
    for name, result in read(files).items():
        assert (result.get("format"), result.get("error")) == (name[:4], None)
        assert np.abs(result["pixels"] - want[name].astype(int)).mean() < 2, name
    for name, result in read({name: data[:-40] for name, data in files.items()}).items():
        assert f"this {name[:4]} image" in result["error"]


def test_without_libheif_the_format_is_named(read):
    Path("libheif.so.1").touch()
    files = {"a": b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "b": b"\0\0\0\x18ftypmif1\0\0\0\0mif1avif"}
    results = read(files, env={"LD_LIBRARY_PATH": f"{os.getcwd()}:{os.environ.get('LD_LIBRARY_PATH', '')}"})
    assert "HEIC images need libheif" in results["a"]["error"]
    assert "AVIF images need libheif" in results["b"]["error"]


def test_other_files_are_named_and_refused(read, probe):
    kinds = {"GIF": "GIF", "TIFF": "TIFF", "PDF": "PDF", "JPEG 2000": "JPEG2000", "PPM": "PPM", "QOI": "QOI"}
    for name, result in read({name: saved(scene(), kind) for name, kind in kinds.items()}).items():
        assert f"{name}: {name} files are not supported" in result["error"]
        assert result["magic"] == (name != "PDF")
    for result in read({"a.jpg": b"BMW and other makes of car", "b.png": b"RIFF\0\0\0\0WAVEfmt "}).values():
        assert "not an image" in result["error"] and not result["magic"]
    with open("film", "wb") as film:
        film.truncate(1 << 31)
    folder, missing, film = probe("read", ".", "missing", "film").stdout.decode().splitlines()
    assert "directory" in folder and "cannot read missing" in missing and "not an image" in film


def test_a_file_that_is_cut_short_is_an_error(read):
    cuts = {}
    for name, data in layouts().items():
        if name not in ("JPEG pair", "JPEG padded"):  # Their pictures end before the file does.
            cuts |= {f"{name} {n}": data[:n] for n in (20, len(data) // 2, len(data) - 5)}
    for name, result in read(cuts).items():
        assert result.get("error", "").startswith(
            f"{name}: cannot decode this {name.split()[0]} image: it is cut short"
        )


def test_missing_pixels_are_an_error_even_in_a_file_that_ends_well(read):
    jpeg, flipped = saved(scene(), "JPEG"), bytearray(saved(scene(), "PNG"))
    flipped[100] ^= 1
    steps = saved(scene(), "JPEG", progressive=True)
    scan = steps[steps.index(b"\xff\xda") : steps.index(b"\xff\xc4", steps.index(b"\xff\xda"))]
    files = {
        "JPEG hole": jpeg[:-200] + jpeg[-2:],
        "JPEG endless": steps.replace(scan, scan * 200),
        "PNG short": png((3, 6), 8, 2, noise(5, 9)),
        "PNG flipped": flipped,
    }
    for name, result in read(files).items():
        assert f"cannot decode this {name.split()[0]} image" in result.get("error", ""), name


def test_too_many_pixels_are_refused_from_the_header(read):
    jpeg, webp = saved(scene(), "JPEG"), saved(scene(), "WebP")
    at = jpeg.index(b"\xff\xc0") + 5
    files = {
        "JPEG": jpeg[:at] + struct.pack(">HH", 12000, 12000) + jpeg[at + 4 :],
        "WebP": webp[:26] + struct.pack("<HH", 12000, 12000) + webp[30:],
        "PNG": png((12000, 12000), 8, 2, []),
        "PNG wide": png((65537, 1), 8, 2, []),
        "PNG vast": png((2**31 - 1, 2**31 - 1), 8, 2, []),
        "BMP": bmp((12000, -(2**31)), 24, b""),
    }
    for name, result in read(files).items():
        assert f"this {name.split()[0]} image is" in result["error"] and "over the limit" in result["error"]


def test_mutated_files_are_decoded_or_refused(probe):
    chance, mutants = random.Random(5), []
    for data in (layouts() | turned(6)).values():
        for _ in range(30):
            mutant = bytearray(data[: chance.randint(1, 150)] if chance.random() < 0.2 else data)
            for _ in range(chance.randint(1, 3)):
                at = chance.randrange(min(len(mutant), chance.choice([64, 256, len(mutant)])))
                mutant[at] = chance.choice([0, 1, 0x80, 0xFF, chance.randrange(256)])
            mutants.append(struct.pack("=I", len(mutant)) + mutant)
    done = probe("decode", input=b"".join(mutants))
    answers = done.stdout.splitlines()
    assert len(answers) == len(mutants) and not done.stderr
    assert 0.2 < answers.count(b"decoded") / len(answers) < 0.8


# ---- Writing ----


@pytest.fixture(scope="module")
def paint(probe):
    """The overlay of (mask, phrase) pairs on plain grey."""

    def run(instances, name="out.png", **options):
        Image.new("RGB", instances[0][0].shape[::-1], (GREY,) * 3).save("in.bmp")
        words = []
        for i, (mask, phrase) in enumerate(instances):
            mask.astype(np.uint8).tofile(f"mask{i}")
            words += [f"mask{i}", phrase, "0.87"]
        probe("paint", "in.bmp", name, *words, **options)
        return np.asarray(Image.open(name)).astype(int)

    return run


def disc(x, y, radius, size=(400, 300)):
    rows, columns = np.ogrid[: size[1], : size[0]]
    return np.hypot(columns - x, rows - y) <= radius


def white_ink(pixels):
    """Only scores are this pale in every channel."""
    return pixels.min(axis=2) > 235


@pytest.mark.parametrize("size", [(1, 1), (2, 3), (1, 500), (500, 1), (30, 300), (305, 30), (65536, 2), (120, 90)])
def test_masks_and_overlays_of_any_shape(paint, size):
    masks = [noise(*size[::-1], below=2), np.ones(size[::-1]), np.zeros(size[::-1])]
    assert (paint([(mask, "a thing") for mask in masks]) != GREY).any(axis=2).mean() > 0.95
    for i, mask in enumerate(masks):
        written = Image.open(f"mask{i}.png")
        assert written.mode == "L" and np.array_equal(written, mask * 255)


def test_each_instance_has_a_tint_and_an_outline_and_the_rest_is_untouched(paint):
    centres = [(100 + 200 * (i % 5), 100 + 200 * (i // 5)) for i in range(10)]
    pixels = paint([(disc(x, y, 80, (1000, 400)), "cat") for x, y in centres])
    near = np.any([disc(x, y, 86, (1000, 400)) for x, y in centres], axis=0)
    assert (pixels[~near] == GREY).all()
    tints = np.array([pixels[y + 50, x] for x, y in centres] + [[GREY] * 3])
    assert (np.linalg.norm(tints[:, None] - tints, axis=2) + 99 * np.eye(11)).min() > 15
    for (x, y), tint in zip(centres, tints, strict=False):
        edges = pixels[[y - 80, y + 80, y, y], [x, x, x - 80, x + 80]]
        assert (edges == edges[0]).all() and edges[0].sum() > tint.sum() + 30


def test_labels_stay_whole_in_corners_and_in_a_crowd(paint):
    one = white_ink(paint([(disc(200, 150, 9), "cat")])).sum()
    corners = [(disc(x, y, 9), "cat") for x in (0, 399) for y in (0, 299)]
    crowd = [(disc(200, 150, 9), "cat")] * 12
    assert one > 20
    assert white_ink(paint(corners + crowd)).sum() == pytest.approx(16 * one, abs=one / 2)


def test_phrases_are_drawn_shortened_or_numbered(paint):
    def drawn(phrase, **options):
        return paint([(disc(200, 150, 140), phrase)], **options)

    assert (drawn("кошка") != drawn("мышка")).any()
    assert (drawn("a\nb") == drawn(b"a \xffb")).all()
    assert (drawn("long " * 20 + "cat") == drawn("long " * 200 + "dog")).all()
    assert (drawn("\U000f0000\U000f0001") == drawn("#1")).all()
    Path("none.conf").write_text("<fontconfig/>")
    bare = {"env": {"FONTCONFIG_FILE": Path("none.conf").resolve()}}
    assert (drawn("cat", **bare) == drawn("#1", **bare)).all()
    assert white_ink(drawn("cat", **bare)).any()


def test_the_name_chooses_jpeg(paint):
    instances = [(noise(300, 400, below=2), "cat")]
    exact = Image.fromarray(paint(instances).astype(np.uint8))
    assert np.array_equal(paint(instances, "out.JPG"), pillow(saved(exact, "JPEG", quality=92, subsampling=0)))
    assert os.path.getsize("out.JPG") > 1 << 16  # More than one block of output.


@pytest.mark.parametrize("name", ["out.png", "out.jpg"])
def test_a_full_disk_leaves_the_old_file(probe, name):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    scene(size=(400, 300)).save("in.bmp")
    Path(name).write_bytes(b"old")
    assert f"cannot write {name}" in probe("paint", "in.bmp", name, status=1, preexec_fn=limit).stderr.decode()
    assert Path(name).read_bytes() == b"old" and sorted(os.listdir()) == ["in.bmp", name]
