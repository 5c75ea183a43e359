"""motet render, and the files of codes that it reads."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from song_files import CODEC, FRAME_SAMPLES, TINY, codes, comment, contents, record, samples, song

BARE = ("-m", TINY, *CODEC)


@pytest.fixture(scope="module")
def made_once(motet, tmp_path_factory):
    folder = tmp_path_factory.mktemp("song")
    motet(*song("--seed", 11, "--codec-guidance", 2, "--fade-seconds", 0.25, "-o", "song.flac"), cwd=folder)
    return folder


@pytest.fixture
def made(made_once):
    """song.flac and its codes are in the test's folder."""
    shutil.copytree(made_once, ".", dirs_exist_ok=True)


@pytest.mark.parametrize("name", ["song.codes.npy", "song.codes.json", "song.flac"])
def test_the_record_gives_the_song_again(motet, made, name):
    before = contents()
    (take,) = motet("render", name, "--json").json["takes"]
    assert contents() == {**before, take["audio"]: before["song.flac"]}
    assert take["audio"] != "song.flac"


def test_a_song_that_ended_by_itself_is_rendered_with_no_fade(motet):
    flags = ("--tags", "fast", "--lyrics", "-", "--seed", 1, *CODEC, "--fade-seconds", 1)
    assert "ended by the model" in motet("sing", "-m", "mini", *flags, "-o", "song.ogg", input="[Verse]\n").stdout
    motet("render", "song.codes.npy", "-o", "again.ogg")
    assert Path("again.ogg").read_bytes() == Path("song.ogg").read_bytes()


def test_flags_override_the_record(motet, made):
    motet("render", "song.codes.npy", "--fade-seconds", 0, "-o", "unfaded.flac")
    faded, unfaded = samples("song.flac"), samples("unfaded.flac")
    assert np.array_equal(faded[:30000], unfaded[:30000])
    assert abs(faded[-100:]).max() < abs(unfaded[-100:]).max() / 10
    motet("render", "song.codes.npy", "--seed", 12, "-o", "other.flac")
    assert comment("other.flac") == {**comment("song.flac"), "seed": "12"}
    assert not np.array_equal(samples("other.flac"), faded)


def test_bare_codes_of_any_integer_type_and_order_sound_the_same(motet):
    values = np.random.default_rng(1).integers(0, 32, (8, 5))
    np.save("plain.npy", values)
    motet("render", "plain.npy", *BARE, "--seed", 0, "-o", "plain.wav")
    assert len(samples("plain.wav")) == 5 * FRAME_SAMPLES
    forms = [values.astype(kind, order) for kind in ("i1", "u1", ">i2", "<u4", ">u8") for order in "CF"]
    for i, form in enumerate([*forms, values[None], np.asfortranarray(values[None])]):
        with open("other.npy", "wb") as file:
            np.lib.format.write_array(file, form, version=(1 + i % 3, 0))
        motet("render", "other.npy", *BARE, "-o", "other.wav")
        assert Path("other.wav").read_bytes() == Path("plain.wav").read_bytes(), form.dtype
    motet("render", "-", *BARE, "-o", "piped.wav", input=Path("plain.npy").read_bytes())
    assert Path("piped.wav").read_bytes() == Path("plain.wav").read_bytes()


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (np.zeros((5, 8), int), "transpose"),
        (np.zeros((7, 5), int), "[7, 5]"),
        (np.zeros(8, int), "one axis"),
        (np.zeros((2, 8, 5), int), "more than two axes"),
        (np.zeros((8, 0), int), "no values"),
        (np.zeros((8, 5)), "floats"),
        (np.zeros((8, 5), bool), "not a plain integer"),
        (np.full((8, 5), None), "not a plain integer"),
        (np.full((8, 5), -1), "holds -1"),
        (np.full((8, 5), 2**32 + 1), "holds 4294967297"),
        (np.full((8, 5), 100000), "100000"),
    ],
)
def test_codes_that_do_not_fit_are_refused(motet, values, words):
    np.save("bad.npy", values)
    assert words in motet("render", "bad.npy", *BARE, "-o", "out.wav", status=2).stderr
    assert list(contents()) == ["bad.npy"]


def test_cut_codes_are_refused(motet, made):
    Path("song.codes.npy").write_bytes(Path("song.codes.npy").read_bytes()[:-1])
    assert "too short" in motet("render", "song.codes.npy", status=2).stderr


@pytest.mark.parametrize("change", [lambda c: c[:, :-1], lambda c: np.hstack([c, c]), lambda c: c[::-1]])
def test_codes_and_a_record_that_do_not_belong_together_are_refused(motet, made, change):
    np.save("song.codes.npy", change(codes("song")))
    assert "does not match" in motet("render", "song.codes.npy", status=2).stderr


def test_codes_saved_again_by_numpy_still_match_their_record(motet, made):
    np.save("song.codes.npy", np.ascontiguousarray(codes("song"), np.int64))
    Path("song.codes.json").write_text(json.dumps(record("song"), sort_keys=True), encoding="utf-16")
    motet("render", "song.codes.npy", "-o", "again.flac")
    assert Path("again.flac").read_bytes() == Path("song.flac").read_bytes()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 2}, "update Motet"),
        ({"format": "other"}, "format"),
        ({"seed": -1}, "seed"),
        ({"seed": None}, "wrong type"),
        ({"ended": "bored"}, "ended"),
        ({"audio": "wav/../../x.wav"}, "audio"),
        ({"settings": {}}, "missing"),
        ({"model": {"name": "/gone/away", "identity": "0"}}, "name the model with -m"),
    ],
)
def test_a_damaged_record_is_refused(motet, made, change, words):
    Path("song.codes.json").write_text(json.dumps(record("song") | change))
    assert words in motet("render", "song.codes.npy", status=2).stderr


@pytest.mark.parametrize("name", ["codec-steps", "guidance", "max-seconds"])
def test_a_setting_that_has_become_null_is_not_taken_for_the_default(motet, made, name):
    saved = record("song")
    saved["settings"][name] = None
    Path("song.codes.json").write_text(json.dumps(saved))
    assert name in motet("render", "song.codes.npy", status=2).stderr


def test_a_record_cannot_choose_files_to_write(motet, made):
    saved = record("song")
    saved["settings"]["trace"] = "planted"
    Path("song.codes.json").write_text(json.dumps(saved))
    motet("render", "song.codes.npy")
    assert not Path("planted").exists()
