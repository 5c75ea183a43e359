"""`motet pull` and hub names in -m, against a mock hub and with the huggingface_hub package."""

import fcntl
import json
import os
import re
import resource
import shutil
import signal
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
from hub_files import (
    CODEC,
    NAME,
    PAIRS,
    PINS,
    SEGMENT,
    SEGMENT_PIN,
    SONG,
    SPEECH,
    SPEECH_GGUF,
    SPEECH_PINS,
    TOKENIZER,
    UNWANTED,
    WEIGHTS,
    contents_of,
    folder,
    stored,
)
from mock_hub import MockHub, blob_name, is_large
from speech_files import read_until, running


def partial(files):
    path = folder() / "blobs" / f"{blob_name(WEIGHTS, files[WEIGHTS])}.incomplete"
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def ranges(hub):
    return [request.headers.get("Range") for request in hub.downloads(WEIGHTS)]


def huggingface_hub(expression):
    """In a process of its own, since the package reads the environment once."""
    script = f"import json; from huggingface_hub import *; print(json.dumps({expression}))"
    return json.loads(subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, check=True).stdout)


# ---- What is fetched, and where it goes ----


@pytest.mark.parametrize("listing", ["full", "names", "tree"])
def test_pull_brings_only_what_is_needed(motet, hub, files, listing):
    hub.listing = listing
    result = motet("pull", "-m", NAME)
    assert stored() == files
    assert set(os.listdir(folder() / "blobs")) == {blob_name(*file) for file in files.items()}
    assert f"{sum(map(len, files.values())) / 1000:.1f} kB, licence mit" in result.stderr


def test_quiet_says_nothing(motet, files):
    assert motet("pull", "-m", NAME, "--quiet").stderr == ""


def test_tokenize_leaves_the_weights_and_then_needs_no_network(motet, hub, files, parity):
    want = motet("tokenize", "-m", parity / "heartmula/model/tokenizer.json", input="the song").json
    assert motet("tokenize", "-m", NAME, input="the song").json == want
    assert WEIGHTS not in stored()
    hub.requests.clear()
    assert motet("tokenize", "-m", NAME, input="the song").json == want
    assert "HF_HUB_OFFLINE" in motet("pull", "-m", NAME, env={"HF_HUB_OFFLINE": "yes"}, status=1).stderr
    assert not hub.requests


def test_only_pull_follows_a_branch_and_it_keeps_what_is_unchanged(motet, hub, files):
    motet("pull", "-m", NAME)
    newer = files | {"tokenizer_config.json": b'{"new": true}'}
    hub.publish(NAME, newer)
    hub.requests.clear()
    motet("tokenize", "-m", NAME)
    assert not hub.requests
    motet("pull", "-m", NAME)
    assert stored() == newer
    assert len(hub.downloads()) == 1


def test_revisions(motet, hub, files):
    other = files | {WEIGHTS: b"other"}
    commit, main = hub.publish(NAME, other, ref="refs/pr/1"), hub.repos[NAME].refs["main"]
    motet("pull", "-m", f"{NAME}@{commit}")
    assert contents_of(folder() / "snapshots" / commit) == other
    motet("pull", "-m", f"{NAME}@refs/pr/1")
    assert stored(ref="refs/pr/1") == other
    assert not (folder() / "refs/main").exists()
    motet("pull", "-m", f"{NAME}@{main[:7]}")  # The mock takes no abbreviations.
    assert stored(ref=main[:7]) == files
    assert "HTTP 404" in motet("pull", "-m", f"{NAME}@{'0' * 40}", status=2).stderr


def test_one_gguf_of_many(motet, hub):
    hub.publish(NAME, {"small/a-Q4.gguf": b"four", "a-Q8.gguf": b"eight", "config.json": b"{}"})
    assert f"{NAME}/small/a-Q4.gguf" in motet("pull", "-m", NAME, status=None).stderr
    assert "no b.gguf" in motet("pull", "-m", f"{NAME}/b.gguf", status=None).stderr
    assert not hub.downloads(".gguf")
    motet("pull", "-m", f"{NAME}/small/a-Q4.gguf")
    assert stored() == {"small/a-Q4.gguf": b"four"}


def test_a_snapshot_that_lacks_a_shard_is_not_whole(motet, hub, files):
    shards = {f"model-0000{i}-of-00002.safetensors": bytes([i]) for i in (1, 2)}
    index = json.dumps({"weight_map": dict(zip("ab", shards, strict=True))}).encode()
    sharded = {"config.json": b"{}", "tokenizer.json": b"{}", "model.safetensors.index.json": index, **shards}
    commit = hub.publish(NAME, sharded)
    motet("pull", "-m", NAME)
    assert stored() == sharded
    motet("pull", "-m", NAME, env={"HF_HUB_OFFLINE": 1})
    (folder() / "snapshots" / commit / max(shards)).unlink()
    motet("pull", "-m", NAME, env={"HF_HUB_OFFLINE": 1}, status=1)


@pytest.mark.parametrize(
    ("variables", "cache"),
    [
        ({"HF_HUB_CACHE": "a", "HUGGINGFACE_HUB_CACHE": "b"}, "a"),
        ({"HUGGINGFACE_HUB_CACHE": "b"}, "b"),
        ({"HF_HOME": "~/c", "XDG_CACHE_HOME": "d"}, "home/c/hub"),
        ({"HF_HOME": None, "XDG_CACHE_HOME": "d"}, "d/huggingface/hub"),
        ({"HF_HOME": None, "XDG_CACHE_HOME": None}, "home/.cache/huggingface/hub"),
    ],
)
def test_where_the_cache_is(motet, files, tmp_path, variables, cache):
    motet("pull", "-m", NAME, env={"HOME": tmp_path / "home", **variables})
    assert stored(cache=cache) == files


# ---- Sharing the cache ----


def test_huggingface_hub_reads_what_motet_wrote(motet, hub, files):
    motet("pull", "-m", NAME)
    hub.requests.clear()
    offline, problems, online = huggingface_hub(
        f"[snapshot_download('{NAME}', local_files_only=True), list(map(str, scan_cache_dir().warnings)),"
        f" snapshot_download('{NAME}', allow_patterns={list(files)})]"
    )
    assert (contents_of(offline), problems, online) == (files, [], offline)
    assert not hub.downloads()


def test_motet_reads_what_huggingface_hub_wrote(motet, hub, files):
    huggingface_hub(f"snapshot_download('{NAME}')")
    hub.requests.clear()
    motet("pull", "-m", NAME, env={"HF_HUB_OFFLINE": 1})
    assert motet("tokenize", "-m", NAME, input="the").json
    assert not hub.requests
    motet("pull", "-m", NAME)
    assert not hub.downloads()


def test_a_locked_blob_is_waited_for_and_not_fetched_twice(motet, hub, files):
    blob = partial(files).with_suffix("")
    lock = folder(cache="hf/hub/.locks") / f"{blob.name}.lock"
    lock.parent.mkdir(parents=True)
    with lock.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        with motet.start("pull", "-m", NAME) as process:
            assert any(b"Waiting for another program" in line for line in process.stderr)
            blob.write_bytes(files[WEIGHTS])
            fcntl.flock(held, fcntl.LOCK_UN)
            process.communicate()
    assert (process.returncode, stored(), ranges(hub)) == (0, files, [])


def test_two_pulls_at_once_fetch_each_file_once(motet, hub, files):
    hub.faults[WEIGHTS] = ["stall"]
    with running(motet, "pull", "-m", NAME) as first:
        assert hub.stalled.wait(60)
        with running(motet, "pull", "-m", NAME) as second:
            read_until(second.stderr, b"Waiting for another program")
            hub.released.set()
            assert first.communicate()[0] == second.communicate()[0]
    assert (first.returncode, second.returncode, stored()) == (0, 0, files)
    assert ranges(hub) == [None, "bytes=150000-"]
    assert len(hub.downloads()) == len(files) + 1


# ---- The song model ----


def test_the_song_model_spans_three_pinned_repositories(motet, hub, songs, parity):
    for name in PINS:
        hub.publish(name, {"config.json": b"{}"})  # The branches move on.
    motet("pull", "-m", SONG)
    for name, commit in PINS.items():
        assert contents_of(folder(name) / "snapshots" / commit) == songs[name]
    hub.requests.clear()
    local = motet("inspect", "-m", parity / "heartmula/model", "--json").json
    assert motet("inspect", "-m", SONG, "--json").json["tensors"] == local["tensors"]
    assert not hub.requests


def test_every_size_and_licence_is_shown_before_the_first_byte(motet, hub, songs):
    hub.faults["config.json"] = [403]
    shown = motet("pull", "-m", SONG, status=1).stderr.splitlines()
    assert len(hub.downloads()) == 1
    for index, name in enumerate(PINS):
        assert any(name in line and line.endswith(f"B, licence licence-{index}") for line in shown)


@pytest.mark.parametrize("listing", ["full", "names"])
def test_any_song_model_brings_the_codec_and_tokenizer(motet, hub, songs, listing):
    hub.listing = listing
    hub.publish(NAME, songs[SONG])
    assert motet("tokenize", "-m", NAME, input="the").json
    assert not hub.downloads(".safetensors")
    motet("pull", "-m", NAME)
    assert [stored(name) for name in (NAME, CODEC, TOKENIZER)] == list(songs.values())


def test_a_missing_pin_gives_way_to_the_newest_with_a_warning(motet, hub, songs):
    del hub.repos[CODEC]
    hub.publish(CODEC, songs[CODEC])
    assert "lacks revision f889dab" in motet("pull", "-m", SONG, "--quiet").stderr
    assert stored(CODEC) == songs[CODEC]
    motet("pull", "-m", SONG, env={"HF_HUB_OFFLINE": 1})
    assert "HTTP 404" in motet("pull", "-m", f"{CODEC}@{PINS[CODEC]}", status=2).stderr


def test_a_refused_companion_stops_everything_first(motet, hub, songs):
    del hub.repos[TOKENIZER]
    assert TOKENIZER in motet("pull", "-m", SONG, status=2).stderr
    assert not hub.downloads()


@pytest.mark.parametrize(
    ("flag", "spared", "own"), [("--codec", CODEC, "HeartCodec-oss"), ("--tokenizer", TOKENIZER, ".")]
)
def test_a_part_of_ones_own_is_not_downloaded(motet, hub, songs, parity, flag, spared, own):
    del hub.repos[spared]
    assert motet("inspect", "-m", SONG, flag, parity / "heartmula/model" / own, "--json").json["tensors"]
    assert not any(spared in request.path for request in hub.requests)


# ---- The speech model ----


def gguf_pair(backbone, mmproj):
    names = f"LFM3-Audio-2B-{backbone}.gguf", f"mmproj-LFM3-Audio-2B-{mmproj}.gguf"
    return {name: name.encode() for name in names}


@pytest.fixture
def speech(hub, parity):
    """Both repositories at their pinned revisions, with branches that have moved on. Gives what the folder needs."""
    pairs = {name: data for types in PAIRS for name, data in gguf_pair(*types).items()}
    model = contents_of(parity / "lfm3-audio/model")
    for name, files in ((SPEECH_GGUF, pairs), (SPEECH, model | {"modeling_lfm3_audio.py": b"#"})):
        hub.publish(name, files | UNWANTED, SPEECH_PINS[name], licence="other")
        hub.publish(name, {"config.json": b"{}"})
    return model


def pinned(name):
    return folder(name) / "snapshots" / SPEECH_PINS[name]


@pytest.mark.parametrize(
    ("file", "types"), [("", ("Q8_0", "Q8_0")), *((f"/LFM3-Audio-2B-{types[0]}.gguf", types) for types in PAIRS)]
)
def test_a_backbone_brings_its_mmproj(motet, hub, speech, file, types):
    backbone, mmproj = pair = gguf_pair(*types)
    assert Path(motet("pull", "-m", SPEECH_GGUF + file).stdout.strip()).name == backbone
    assert contents_of(pinned(SPEECH_GGUF)) == pair
    motet("pull", "-m", SPEECH_GGUF + file, env={"HF_HUB_OFFLINE": 1})
    (pinned(SPEECH_GGUF) / mmproj).unlink()
    motet("pull", "-m", SPEECH_GGUF + file, env={"HF_HUB_OFFLINE": 1}, status=1)


def test_the_library_opens_what_came_and_ones_own_codec_is_spared(motet, hub, speech, parity):
    backbone, mmproj = sorted((parity / "lfm3-audio/gguf").iterdir())
    pair = dict(zip(gguf_pair("Q8_0", "Q8_0"), (backbone.read_bytes(), mmproj.read_bytes()), strict=True))
    hub.publish(SPEECH_GGUF, pair, SPEECH_PINS[SPEECH_GGUF])
    for name, own in ((SPEECH_GGUF, mmproj), (SPEECH, parity / "lfm3-audio/model/audio_tokenizer")):
        hub.requests.clear()
        want = motet("inspect", "-m", name, "--codec", own, "--json").json["tensors"]
        assert not any("mmproj" in request.path or "audio_tokenizer" in request.path for request in hub.requests)
        assert motet("inspect", "-m", name, "--json").json["tensors"] == want


def test_a_backbone_with_no_mmproj_is_refused_first(motet, hub):
    hub.publish(NAME, {"LFM3-Audio-2B-Q4_0.gguf": b"four"})
    assert "no mmproj-LFM3-Audio-2B-Q8_0" in motet("pull", "-m", f"{NAME}/LFM3-Audio-2B-Q4_0.gguf", status=None).stderr
    assert not hub.downloads()


def test_the_speech_folder_brings_its_codec_and_no_python(motet, hub, speech):
    motet("pull", "-m", SPEECH)
    assert contents_of(pinned(SPEECH)) == speech
    (pinned(SPEECH) / "audio_tokenizer" / WEIGHTS).unlink()
    motet("pull", "-m", SPEECH, env={"HF_HUB_OFFLINE": 1}, status=1)


@pytest.mark.parametrize("listing", ["full", "names"])
def test_any_speech_model_brings_its_codec(motet, hub, speech, listing):
    hub.listing = listing
    hub.publish(NAME, speech)
    motet("pull", "-m", NAME)
    assert stored() == speech


@pytest.mark.parametrize("name", SPEECH_PINS)
def test_the_revenue_limit_is_shown_before_the_first_byte(motet, hub, speech, name):
    hub.faults = {file: [403] for file in hub.repos[name].commits[SPEECH_PINS[name]]}
    message = motet("pull", "-m", name, status=1).stderr
    assert "LFM Open License" in message and "USD 10 million" in message
    assert "HTTP 403" in message and "mini" not in message.replace(os.getcwd(), "")


# ---- The segmentation model ----


@pytest.mark.parametrize("processor", ["processor_config.json", "preprocessor_config.json"])
def test_instructsam_is_pinned_and_brings_only_what_is_needed(motet, hub, processor):
    needed = dict.fromkeys(["config.json", "generation_config.json", processor, "tokenizer.json", WEIGHTS], b"{}")
    unused = {"tokenizer_config.json": b"{}", "chat_template.jinja": b"{{}}", "training_args.bin": b"args"}
    hub.publish(SEGMENT, needed | unused | UNWANTED, SEGMENT_PIN, licence=None)
    hub.publish(SEGMENT, {"config.json": b"{}"})
    motet("pull", "-m", SEGMENT)
    assert contents_of(folder(SEGMENT) / "snapshots" / SEGMENT_PIN) == needed
    motet("pull", "-m", SEGMENT, env={"HF_HUB_OFFLINE": 1})


@pytest.mark.parametrize("listing", ["full", "names"])
def test_any_instructsam_brings_its_own_sam3_config(motet, hub, parity, listing):
    hub.listing = listing
    hub.publish(NAME, contents_of(parity / "instructsam/model"))
    assert "SAM License" in motet("pull", "-m", NAME).stderr
    assert "sam3/config.json" in stored()
    motet("pull", "-m", NAME, env={"HF_HUB_OFFLINE": 1})


def test_the_sam_licence_is_shown_before_the_first_byte(motet, hub):
    hub.publish(SEGMENT, {"config.json": b"{}", WEIGHTS: b"weights"}, SEGMENT_PIN, licence=None)
    hub.faults = {"config.json": [403]}
    message = motet("pull", "-m", SEGMENT, status=1).stderr
    assert "licence none declared" in message and "SAM 3's weights" in message and "SAM License" in message
    assert "HTTP 403" in message and "mini" not in message.replace(os.getcwd(), "")


WHISPER = {"config.json": b'{"model_type": "whisper"}', "generation_config.json": b"{}", WEIGHTS: b"weights"}
SPLIT_TOKENIZER = {"vocab.json": b"{}", "merges.txt": b"a b"}


@pytest.mark.parametrize("listing", ["full", "names"])
@pytest.mark.parametrize("tokenizer", [{"tokenizer.json": b"{}"}, SPLIT_TOKENIZER], ids=["whole", "split"])
def test_a_whisper_brings_one_tokenizer_and_one_copy_of_its_weights(motet, hub, tokenizer, listing):
    copies = ["pytorch_model.bin", "tf_model.h5", "flax_model.msgpack", "model.fp32-00001-of-00002.safetensors"]
    unused = ["normalizer.json", "preprocessor_config.json", "tokenizer_config.json", "added_tokens.json"]
    hub.listing = listing
    hub.publish(NAME, WHISPER | SPLIT_TOKENIZER | tokenizer | dict.fromkeys(copies + unused, b"{}"))
    motet("pull", "-m", NAME)
    assert stored() == WHISPER | tokenizer
    motet("pull", "-m", NAME, env={"HF_HUB_OFFLINE": 1})


@pytest.mark.parametrize(("lost", "named"), [("generation_config.json",) * 2, ("merges.txt", "tokenizer.json")])
def test_a_whisper_that_lacks_a_file_is_not_taken_for_whole(motet, hub, lost, named):
    commit = hub.publish(NAME, WHISPER | SPLIT_TOKENIZER)
    motet("pull", "-m", NAME)
    (folder() / "snapshots" / commit / lost).unlink()
    motet("pull", "-m", NAME, env={"HF_HUB_OFFLINE": 1}, status=1)
    hub.publish(NAME, {name: data for name, data in (WHISPER | SPLIT_TOKENIZER).items() if name != lost})
    assert f"has no {named}" in motet("pull", "-m", NAME, status=2).stderr


def test_song_takes_hearttranscriptor_unless_a_model_is_named(motet, hub, root, parity):
    script = "import pathlib, random_whisper; random_whisper.write(pathlib.Path('whisper'))"
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": str(root / "tools")}, check=True)
    hub.publish("HeartMuLa/HeartTranscriptor-oss", contents_of("whisper"), licence="apache-2.0")
    flags = ("transcribe", parity / "lfm3-audio/transcribe-greedy/clip.wav", "--song", "--max-tokens", 4, "--json")
    named = motet(*flags, "-m", "whisper").json
    assert not hub.requests
    result = motet(*flags)
    assert result.json["model"] == "HeartMuLa/HeartTranscriptor-oss" and "apache-2.0" in result.stderr
    assert result.json["text"] == named["text"] != ""


# ---- Faults ----


@pytest.mark.parametrize(
    ("faults", "honours_range", "want"),
    [
        (["cut", "cut"], True, [None, "bytes=150000-", "bytes=225000-"]),
        (["end early"], True, [None, "bytes=150000-"]),
        (["cut"], False, [None, "bytes=150000-"]),
        (["cut", 416], True, [None, "bytes=150000-", None]),
        ([503, 429], True, [None] * 3),
        (["stall"], True, [None, "bytes=150000-"]),
        (["flip"], True, [None] * 2),
        (["pad"], True, [None] * 2),
    ],
)
def test_passing_faults_are_survived(motet, hub, files, faults, honours_range, want):
    hub.faults[WEIGHTS], hub.honours_range = list(faults), honours_range
    motet("pull", "-m", NAME, env={"HF_HUB_DOWNLOAD_TIMEOUT": 1 if "stall" in faults else None})
    assert (stored(), ranges(hub)) == (files, want)


@pytest.mark.parametrize(
    ("spoil", "want"),
    [
        (lambda data: data[:1000], ["bytes=1000-"]),
        (lambda data: data, []),
        (lambda data: bytes(1000), ["bytes=1000-", None]),
        (lambda data: data[::-1], [None]),
        (lambda data: data + b"x", [None]),
    ],
    ids=["sound", "whole", "damaged", "whole but damaged", "too long"],
)
def test_a_partial_file_is_resumed_or_replaced(motet, hub, files, spoil, want):
    partial(files).write_bytes(spoil(files[WEIGHTS]))
    motet("pull", "-m", NAME)
    assert (stored(), ranges(hub)) == (files, want)


@pytest.mark.parametrize("name", [WEIGHTS, "tokenizer.json"])
def test_a_wrong_checksum_is_never_kept(motet, hub, files, name):
    hub.faults[name] = ["flip"] * 2
    message = motet("pull", "-m", NAME, status=1).stderr
    assert name in message and "checksum" in message
    assert not list(folder().glob(f"blobs/{blob_name(name, files[name])}*"))
    motet("pull", "-m", NAME, env={"HF_HUB_OFFLINE": 1}, status=1)


def test_pull_mends_a_damaged_cache(motet, hub, files):
    motet("pull", "-m", NAME)
    partial(files).with_suffix("").write_bytes(files[WEIGHTS][::-1])
    motet("pull", "-m", NAME)
    assert stored() == files


def test_an_interrupted_download_goes_on_later(motet, hub, files):
    hub.faults[WEIGHTS] = ["cut", "stall"]
    with motet.start("pull", "-m", NAME) as process:
        assert hub.stalled.wait(60)
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == 130
    kept = partial(files).stat().st_size
    motet("pull", "-m", NAME)
    assert kept >= 150_000
    assert (stored(), ranges(hub)[-1]) == (files, f"bytes={kept}-")


def test_a_failed_write_keeps_what_has_come(motet, hub, files):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert "cannot write" in motet("pull", "-m", NAME, preexec_fn=limit, status=1).stderr
    motet("pull", "-m", NAME)
    assert (stored(), ranges(hub)) == (files, [None, "bytes=100000-"])


@pytest.mark.parametrize(("status", "exit_status"), [(401, 1), (403, 1), (404, 2)])
def test_a_file_that_is_refused_is_named_and_the_model_is_not_taken_for_whole(motet, hub, files, status, exit_status):
    hub.faults[WEIGHTS] = [status]
    message = motet("pull", "-m", NAME, status=exit_status).stderr
    assert f"{NAME}/{WEIGHTS}" in message and f"HTTP {status}" in message
    motet("pull", "-m", NAME, env={"HF_HUB_OFFLINE": 1}, status=1)
    motet("pull", "-m", NAME)
    assert stored() == files


def test_the_conversion_that_follows_is_counted_too(motet, hub, songs, faulty_disk):
    """At the published sizes: 22.39 GB to download, and a conversion that was measured at 7.86 GB."""
    for name, n_bytes in (SONG, 15_750_000_000), (CODEC, 6_640_000_000):
        shards = list(filter(is_large, songs[name]))
        hub.claimed_sizes |= dict.fromkeys(shards, n_bytes // len(shards))

    def attempt(*args, free):
        hub.requests.clear()
        hub.faults["config.json"] = [403]
        message = motet(*args, "-m", SONG, env=faulty_disk(free=free), status=1).stderr
        return message, bool(hub.downloads())

    for args, mover in (
        (["sing", "--tags", "x"], "MOTET_CACHE"),
        (["convert", "-o", "x.gguf"], "-o"),
        (["pull", "--discard-source"], "MOTET_DATA"),
    ):
        message, began = attempt(*args, free=29e9)
        assert not began
        assert re.search(rf"22\.39 GB and its conversion about 7\.\d\d GB.* 29\.00 GB of free.* {mover} ", message)
        assert attempt(*args, free=30.25e9)[1]
    assert attempt("sing", "--tags", "x", "--weights", "q4_0", free=29e9)[1]
    for command, warns in ("pull", True), ("inspect", False):
        message, began = attempt(command, free=23e9)
        assert began and ("its conversion" in message) == warns


def test_free_space_is_checked_first(motet, hub, files):
    hub.claimed_sizes[WEIGHTS] = 2 * shutil.disk_usage(".").free
    assert "free space" in motet("pull", "-m", NAME, status=1).stderr
    assert not hub.downloads()


@pytest.mark.parametrize(
    ("refusal", "words"),
    [(401, "HF_TOKEN"), (403, "refused access (HTTP 403)"), (429, "refused"), (500, "HTTP 500"), (200, "not JSON")],
)
def test_a_refusal_says_so_and_points_to_the_miniature(motet, hub, refusal, words):
    hub.refusal = refusal
    message = motet("pull", "-m", SONG, status=1).stderr
    assert SONG in message and words in message and "-m mini" in message


# ---- Names and secrets ----


@pytest.mark.parametrize(
    "path",
    [
        *["typo", "./a/b", "/no/such", "../a/b", "a/b.gguf", "a/tokenizer.json", "a/b/c", "a/b/", "models/typo"],
        *["a b/c", f"{NAME}@../../x", f"{NAME}/../../x.gguf", f"{NAME}@"],
    ],
)
def test_a_mistyped_path_never_reaches_the_hub(motet, hub, path):
    Path("models").mkdir()
    assert f"{path}: no such file or folder" in motet("inspect", "-m", path, status=2).stderr
    assert not hub.requests


def test_a_name_that_is_neither_path_nor_model_says_both(motet, hub):
    message = motet("inspect", "-m", "modles/llama", status=2).stderr
    assert "no such file or folder" in message and "the hub has no such model" in message


def test_what_the_hub_says_stays_in_the_cache_and_off_the_terminal(motet, hub, files):
    strays = ["../../../../../model-1.safetensors", "model-/../../x.safetensors", "model-\x1b[2J.safetensors"]
    hub.publish("owner/odd", files | dict.fromkeys(strays, b"stray"), licence="mit\x1b[2J")
    assert "\x1b" not in motet("pull", "-m", "owner/odd").stderr
    assert b"stray" not in contents_of(".").values()
    hub.publish(NAME, files, commit="../" * 13 + "x")
    assert "names no commit" in motet("pull", "-m", NAME, status=1).stderr


@pytest.mark.parametrize("from_file", [False, True])
def test_the_token_goes_to_the_hub_and_not_to_its_storage(motet, hub, files, from_file):
    hub.token = "hf_example"
    motet("pull", "-m", NAME, status=1)
    if from_file:
        Path("hf").mkdir(exist_ok=True)
        Path("hf/token").write_text(hub.token + "\r\n")
    motet("pull", "-m", NAME, env={"HF_TOKEN": None if from_file else hub.token})
    assert ["Authorization" in request.headers for request in hub.requests if request.to_storage] == [False]


def test_a_proxy_is_used(motet, hub, files):
    proxy = MockHub()  # Asked for whole addresses, it answers for their paths.
    proxy.repos = hub.repos
    try:
        motet("tokenize", "-m", NAME, env={"http_proxy": proxy.url})
    finally:
        proxy.close()
    assert proxy.requests and not hub.requests


def test_a_certificate_must_be_trusted(motet, hub, files):
    make = "openssl req -x509 -newkey ed25519 -nodes -keyout key -out ca -subj /CN=mock -addext"
    subprocess.run([*make.split(), "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("ca", "key")
    secure = MockHub(context)
    secure.repos = hub.repos
    variables = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"]
    env = dict.fromkeys(variables) | {"HF_ENDPOINT": secure.url}
    try:
        assert "certificate" in motet("pull", "-m", NAME, env=env, status=1).stderr
        for variable in variables:
            motet("pull", "-m", NAME, env=env | {variable: "ca"})
    finally:
        secure.close()
    assert stored() == files
