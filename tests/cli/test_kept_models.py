"""`motet pull --discard-source` and `motet cache`, against a mock hub that serves tiny random models."""

import fcntl
import json
import os
import shutil
import signal
from pathlib import Path

import hub_files
import pytest
from hub_files import CODEC, NAME, SONG, SPEECH_GGUF, TOKENIZER, UNWANTED, WEIGHTS, contents_of, folder, stored
from model_files import (
    ASK,
    LLAMA,
    LLAMA_GGUF,
    SEGMENT,
    SEGMENT_MODEL,
    SING,
    SONG_MODEL,
    SPEECH_MODEL,
    TALK,
    copy,
    edit_json,
    resave,
    same,
    trace_of,
)
from model_files import SPEECH_GGUF as SPEECH_FILE
from parity_cases import PARITY
from serving import serving
from speech_files import read_until, running

from tools import random_whisper

DISCARD = ("pull", "--discard-source", "-m")
TRANSCRIBE = ("transcribe", PARITY / "lfm3-audio/transcribe-greedy/clip.wav", "--max-tokens", 4)

pytestmark = pytest.mark.usefixtures("cache")


@pytest.fixture
def llama(hub):
    hub.publish(NAME, contents_of(LLAMA))
    return contents_of(LLAMA)


def downloaded():
    return sorted(path.name for path in Path("hf/hub").glob("models--*"))


def kept_files():
    return sorted(Path("cache-data/models").glob("*/*.gguf"))


def states(motet, *flags, key="files"):
    return {file["name"]: file["state"] for file in motet("cache", "--json", *flags).json[key]}


def speech_pair(*backbones):
    mmproj = SPEECH_FILE.with_name(f"mmproj-{SPEECH_FILE.name}")
    pair = {f"LFM3-Audio-2B-{type}.gguf": SPEECH_FILE.read_bytes() for type in backbones}
    return pair | {"mmproj-LFM3-Audio-2B-Q8_0.gguf": mmproj.read_bytes()}


# ---- The name goes on working ----


@pytest.mark.parametrize("family", ["song", "speech", "speech pair", "masks", "whisper", "text gguf"])
def test_every_family_gives_the_same_from_one_file_with_no_network(motet, hub, songs, cache, family):
    task, name, source = {
        "song": (SING, SONG, SONG_MODEL),
        "speech": (TALK, NAME, SPEECH_MODEL),
        "speech pair": (TALK, SPEECH_GGUF, SPEECH_FILE),
        "masks": (SEGMENT, NAME, SEGMENT_MODEL),
        "whisper": (TRANSCRIBE, NAME, Path("whisper")),
        "text gguf": (ASK, f"{NAME}/a/b.gguf", LLAMA_GGUF),
    }[family]
    if family == "whisper":
        random_whisper.write(source)
    hub.publish(SPEECH_GGUF, speech_pair("Q8_0"), hub_files.SPEECH_PINS[SPEECH_GGUF])
    hub.publish(NAME, contents_of(source) if source.is_dir() else {"a/b.gguf": source.read_bytes()})
    before = trace_of(motet, task, name)
    ids = motet("tokenize", "-m", name, input="the song").json
    used = sum(path.stat().st_size for path in [*Path("hf/hub").glob("*/blobs/*"), *cache.glob("*")])

    result = motet(*DISCARD, name, "--json").json
    assert [Path(result["path"])] == [path.resolve() for path in kept_files()]
    assert (result["kept"], result["freed_bytes"], downloaded()) == (True, used, [])
    hub.requests.clear()
    shutil.rmtree("masks", ignore_errors=True)
    assert same(trace_of(motet, task, name), before)
    assert motet("tokenize", "-m", name, input="the song").json == ids
    assert motet("inspect", "-m", name, "--json").json["format"] == "Motet GGUF"
    assert (hub.requests, list(cache.glob("*"))) == ([], [])


def test_a_kept_model_is_packed_as_the_cache_is_and_serves_other_kernels_too(motet, llama, cache):
    stock = trace_of(motet, ASK, LLAMA, env={"MOTET_KERNELS": "stock", "MOTET_CACHE": "other"})
    motet(*ASK, "-m", LLAMA)
    motet(*DISCARD, NAME)
    assert len({path.read_bytes().count(b".p1\x02") for path in [*kept_files(), *cache.iterdir()]}) == 1
    assert same(trace_of(motet, ASK, NAME, env={"MOTET_KERNELS": "stock"}), stock)


def test_batches_the_server_and_earlier_songs_use_it(motet, hub, songs, cache):
    job = {"task": "sing", "id": "a", "tags": "cello", "max_seconds": 0.2, "codes_only": True}
    Path("jobs.jsonl").write_text(json.dumps(job))
    motet("batch", "jobs.jsonl", "-o", "before")
    motet(*DISCARD, SONG)
    hub.requests.clear()
    motet("batch", "jobs.jsonl", "-o", "after")
    (before,), (after,) = (Path(name).rglob("*.codes.npy") for name in ("before", "after"))
    assert before.read_bytes() == after.read_bytes()
    motet("render", before, "-o", "song.wav", "--codec-window", 7.44, "--codec-steps", 1, "--codec-guidance", 1)
    with serving(motet) as server:
        quick = {"tags": "cello", "max_seconds": 0.2, "codec_steps": 1, "codec_window": 7.44, "codec_guidance": 1}
        assert server.finish(server.submit(quick))["status"] == "done"
    assert (hub.requests, list(cache.glob("*"))) == ([], [])


def test_other_weights_need_the_source_and_the_remedy_works(motet, hub, llama):
    commit = hub.repos[NAME].refs["main"]
    motet(*DISCARD, NAME, "--weights", "q4_0")
    hub.requests.clear()
    wanted = trace_of(motet, ASK, LLAMA, "--weights", "q4_0")
    for name, flags in (NAME, ()), (NAME, ("--weights", "q4_0")), (f"{NAME}@{commit[:7]}", ()):
        assert same(trace_of(motet, ASK, name, *flags), wanted)
    assert "leave out --tokenizer" in motet(*ASK, "-m", NAME, "--tokenizer", LLAMA, status=2).stderr
    message = motet(*ASK, "-m", NAME, "--weights", "f32", status=2).stderr
    assert "with q4_0 weights" in message and not hub.requests

    motet(*message.rpartition(": motet ")[2].split())
    exact = trace_of(motet, ASK, LLAMA, "--weights", "f32")
    assert same(trace_of(motet, ASK, NAME, "--weights", "f32"), exact)
    assert same(trace_of(motet, ASK, NAME), wanted)
    motet(*DISCARD, NAME, "--weights", "f32")
    assert same(trace_of(motet, ASK, NAME), exact)
    assert (len(kept_files()), downloaded()) == (1, [])


def test_pull_downloads_again_only_if_the_branch_has_moved(motet, hub, llama):
    path = motet(*DISCARD, NAME).stdout
    hub.requests.clear()
    assert motet("pull", "-m", NAME).stdout == motet(*DISCARD, NAME).stdout == path
    assert motet(*DISCARD, NAME, env={"HF_HUB_OFFLINE": 1}).stdout == path
    assert not hub.downloads()
    newer = copy(LLAMA)
    resave(newer, lambda tensors: tensors["model.norm.weight"].fill(2))
    hub.publish(NAME, contents_of(newer))
    for flags in (), ("--discard-source",):
        motet("pull", "-m", NAME, *flags)
        assert same(trace_of(motet, ASK, NAME), trace_of(motet, ASK, newer))
    assert (len(kept_files()), downloaded()) == (1, [])


def test_the_record_has_a_version_and_damage_has_a_remedy(motet, hub, llama):
    motet(*DISCARD, NAME)
    (model,) = kept_files()
    record = model.with_name("record.json")
    assert json.loads(record.read_text()) == {
        "format": "motet-kept-model",
        "version": 1,
        "file": model.name,
        "bytes": model.stat().st_size,
        "name": NAME,
        "weights": "q8_0",
        "sources": [{"repository": NAME, "commit": hub.repos[NAME].refs["main"], "parts": 7}],
    }
    edit_json(record, version=2)
    for command in (*ASK, "-m"), DISCARD:
        assert "version 2" in motet(*command, NAME, status=2).stderr
    assert states(motet, "--remove-all") == {model.parent.name: "kept"}
    edit_json(record, version=1)
    os.truncate(model, 1000)
    motet(*motet(*ASK, "-m", NAME, status=2).stderr.rpartition(": motet ")[2].split())
    assert same(trace_of(motet, ASK, NAME), trace_of(motet, ASK, LLAMA))


def test_two_at_once_convert_once(motet, hub, llama):
    hub.faults[WEIGHTS] = ["stall"]
    with running(motet, *DISCARD, NAME) as first:
        assert hub.stalled.wait(60)
        with running(motet, *DISCARD, NAME) as second, running(motet, *DISCARD, NAME) as impatient:
            for waiter in second, impatient:
                read_until(waiter.stderr, b"Waiting for another program")
            impatient.send_signal(signal.SIGINT)
            assert impatient.wait() == 130
            hub.released.set()
            assert first.communicate()[0] == second.communicate()[0] == f"{kept_files()[0].resolve()}\n".encode()


# ---- What is never deleted ----


def test_a_model_of_ones_own_is_refused(motet, hub, llama):
    for args in [copy(LLAMA)], ["mini"], [NAME, "--tokenizer", "model"]:
        assert "use motet convert" in motet(*DISCARD, *args, status=2).stderr
    assert (contents_of("model"), hub.requests) == (llama, [])


def test_a_source_that_does_not_convert_stays(motet, hub):
    broken = copy(LLAMA)
    resave(broken, lambda tensors: tensors["model.norm.weight"].fill(float("nan")))
    hub.publish(NAME, contents_of(broken))
    assert "stays as it was downloaded" in motet(*DISCARD, NAME, status=2).stderr
    assert (stored(), os.listdir("cache-data/models")) == (contents_of(broken), [])


def test_other_tools_files_and_other_revisions_stay(motet, hub):
    random_whisper.write(Path("whisper"))
    model = contents_of("whisper")
    other = hub.publish(NAME, model | {"generation_config.json": model["generation_config.json"] + b" "}, ref="other")
    commit = hub.publish(NAME, model)
    motet("pull", "-m", f"{NAME}@other")
    motet("pull", "-m", NAME)
    snapshot, unused = folder() / "snapshots" / commit, UNWANTED | {"tokenizer_config.json": b"{}"}
    for name, data in unused.items():
        (snapshot / name).parent.mkdir(exist_ok=True)
        (snapshot / name).write_bytes(data)
    for _ in range(2):
        assert motet(*DISCARD, NAME, "--json").json["freed_bytes"] in (len(model["generation_config.json"]), 0)
        assert (stored(), stored(ref="other")) == (unused, hub.repos[NAME].commits[other])


@pytest.mark.parametrize("linked", ["", WEIGHTS], ids=["snapshot", "file"])
def test_what_a_link_in_the_cache_leads_to_stays(motet, hub, llama, linked):
    link = Path(motet("pull", "-m", NAME).stdout.strip(), linked)
    link.unlink() if linked else shutil.rmtree(link)
    link.symlink_to(copy(LLAMA).resolve() / linked)
    motet(*DISCARD, NAME, env={"HF_HUB_OFFLINE": 1})
    assert contents_of("model") == llama


def test_the_codec_stays_while_another_song_model_needs_it(motet, hub, songs):
    hub.publish(NAME, songs[SONG])
    motet("pull", "-m", NAME)
    assert "models--owner--model needs them" in motet(*DISCARD, SONG).stderr
    assert [stored(name) for name in (NAME, CODEC, TOKENIZER)] == list(songs.values())
    assert not folder(SONG).exists()
    motet(*DISCARD, NAME, env={"HF_HUB_OFFLINE": 1})
    assert (downloaded(), states(motet)) == ([], {SONG: "kept", NAME: "kept"})


def test_an_mmproj_stays_while_another_backbone_needs_it(motet, hub):
    hub.publish(NAME, speech_pair("Q8_0", "Q4_0"))
    eight, four = (f"{NAME}/LFM3-Audio-2B-{type}.gguf" for type in ("Q8_0", "Q4_0"))
    motet("pull", "-m", four)
    motet(*DISCARD, eight)
    assert stored() == speech_pair("Q4_0")
    motet(*DISCARD, four)
    assert not downloaded()


# ---- motet cache ----


def test_the_list_and_each_way_to_remove(motet, hub, llama, cache):
    assert motet("cache", "--json").json["files"] == [] and not cache.exists()
    names = {}
    for name in "fresh", "named", "changed", "gone", "cut":
        motet(*ASK, "-m", copy(LLAMA, name))
        (names[name],) = set(os.listdir(cache)) - set(names.values())
    motet(*DISCARD, NAME)
    listed = motet("cache", "--json").json
    sources = {names[name]: [str(Path(name, WEIGHTS).resolve())] for name in names}
    sizes = {path.name: path.stat().st_size for path in cache.iterdir()} | {NAME: kept_files()[0].stat().st_size}
    sources[NAME] = [f"{NAME}@{hub.repos[NAME].refs['main']}"]
    assert {file["name"]: (file["bytes"], file["sources"]) for file in listed["files"]} == {
        name: (sizes[name], sources[name]) for name in sizes
    }
    assert listed["bytes"] == sum(sizes.values())
    text = motet("cache").stdout
    assert all(name in text and f"from {sources[name][0]}" in text for name in sizes)

    resave(Path("changed"))
    shutil.rmtree("gone")
    os.truncate(cache / names["cut"], 100)
    left = [f"{names['fresh']}.lock", f"{names['fresh']}.0123abcd.part"]
    foreign = {"notes.txt": b"", "mine.gguf": b"", "text-f16-0123456789abcdef.gguf": LLAMA_GGUF.read_bytes()}
    for name, data in (foreign | dict.fromkeys(left, b"")).items():
        (cache / name).write_bytes(data)
    stale = [names["changed"], names["gone"], names["cut"], *left]
    assert states(motet, "--remove-stale", key="removed") == dict.fromkeys(stale, "stale")
    for name in *foreign, "../fresh/config.json", "cache":
        assert "motet cache lists them" in motet("cache", "--remove", name, status=2).stderr
    assert "--remove NAME" in motet("cache", "--remove-all", "-m", "named", status=2).stderr
    assert states(motet, "--remove", cache / names["named"]) == {names["fresh"]: "ready", NAME: "kept"}
    assert states(motet, "--remove-all") == {NAME: "kept"}
    motet(*ASK, "-m", NAME, env={"HF_HUB_OFFLINE": 1})
    assert states(motet, "--remove", NAME) == {}
    assert (contents_of(cache), os.listdir("cache-data/models")) == (foreign, [])


def test_what_is_being_written_is_not_removed(motet, llama, cache):
    motet(*DISCARD, NAME)
    name = "text-q8_0-0123456789abcdef.gguf"
    cache.mkdir()
    (cache / f"{name}.0123abcd.part").touch()
    with open(cache / f"{name}.lock", "w") as converting, open(f"{kept_files()[0].parent}.lock", "w") as pulling:
        for lock in converting, pulling:
            fcntl.flock(lock, fcntl.LOCK_EX)
        assert sorted(states(motet, "--remove-all").values()) == ["converting", "converting", "kept"]
        for each in NAME, f"{name}.0123abcd.part":
            assert "wait for that" in motet("cache", "--remove", each, status=1).stderr


def test_a_run_outlives_the_removal_of_its_model(motet, llama, cache):
    motet(*DISCARD, NAME)
    with serving(motet, "-m", NAME, "-m", f"cached={LLAMA}") as server:

        def answers():
            asked = {"messages": [{"role": "user", "content": "Why?"}], "max_tokens": 4, "seed": 1}
            replies = [server.openai.chat.completions.create(model=model, **asked) for model in (NAME, "cached")]
            return [reply.choices[0].message.content for reply in replies]

        before = answers()
        assert len(states(motet, "--remove-all", "--remove", NAME, key="removed")) == 2
        assert answers() == before
