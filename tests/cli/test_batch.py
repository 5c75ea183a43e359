"""motet batch, on tiny models with random weights. The single commands say what each item should give."""

import hashlib
import json
import os
import random
import re
import resource
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import segment_files
import song_files
from parity_cases import PARITY
from speech_files import CASES, record, running, sound, wait_until

from tools import random_whisper

SONGS, SPEECH, SEGMENTS = str(song_files.TINY), str(CASES / "model"), str(segment_files.TINY)
TEXT = str(PARITY / "text" / "models" / "llama")
BATCH = ("batch", "--weights", "f32")
CODEC = {"codec_window": 7.44, "codec-steps": 2}
TIMES = ("elapsed_seconds", "first_sound_seconds")


def song(id, seconds=1, **more):
    length = {"min_seconds": seconds, "max_seconds": seconds}
    return {"task": "sing", "id": id, "model": SONGS, "tags": "piano,happy", **CODEC, **length, **more}


def ask(id, **more):
    return {"task": "ask", "id": id, "model": TEXT, "prompt": "Why?", "temperature": 1, "max_tokens": 6, **more}


def speech(task, id, **more):
    return {"task": task, "id": id, "model": SPEECH, "max_tokens": 12, **more}


def segment(id, **more):
    return {"task": "segment", "id": id, "model": SEGMENTS, "image": "a.png", "threshold": 0, **more}


def write(lines, path="jobs.jsonl"):
    Path(path).write_bytes(b"".join((x if isinstance(x, bytes) else json.dumps(x).encode()) + b"\n" for x in lines))
    return path


def printed(output):
    return sorted(map(json.loads, output.splitlines()), key=lambda result: result["line"])


def without(value, *keys):
    if isinstance(value, dict):
        return {key: without(each, *keys) for key, each in value.items() if key not in keys}
    return [without(each, *keys) for each in value] if isinstance(value, list) else value


def tree(folder):
    """Every file's bytes, but for the times in saved results."""
    files = {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
    return files | {name: without(json.loads(files[name]), *TIMES) for name in files if name.endswith("result.json")}


def seed_of(id):
    value = 0xCBF29CE484222325
    for byte in id.encode():
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return value % 2**32


@pytest.fixture
def batch(motet):
    """Runs lines into out/, and gives the run with its results in the file's order."""

    def run(lines, *flags, **options):
        result = motet(*BATCH, write(lines), "-o", "out", *flags, **options)
        result.items = printed(result.raw)
        result.statuses = [item["status"] for item in result.items]
        return result

    return run


@pytest.fixture
def inputs():
    record("a.wav", sound(1.5))
    record("b.wav", sound(0.7, seed=1))
    segment_files.draw("a.png")
    Path("lyrics.txt").write_text("[Verse]\nété")
    np.save("style.npy", np.random.default_rng(0).normal(size=512).astype(np.float32))


# ---- Against the single commands ----

SING = song_files.song()
HEAR = ("-m", SPEECH, "--max-tokens", 12)
LOOK = ("segment", "a.png", "-m", SEGMENTS, "--threshold", 0, "-o", "out/x")
EQUALS = {
    "sing": (song("x", lyrics="[Verse]\nété"), (*SING, "--lyrics", "lyrics.txt", "-o", "out/x/song.flac")),
    "takes": (song("x", takes=2, format="wav"), (*SING, "--takes", 2, "-o", "out/x/song.wav")),
    "codes": (song("x", codes_only=True), (*SING, "--codes-only", "-o", "out/x/song.codes.npy")),
    "say": (
        speech("say", "x", text="Hello.", voice="german_male", format="FLAC"),
        ("say", "Hello.", *HEAR, "--voice", "german_male", "-o", "out/x/speech.flac"),
    ),
    "talk": (
        speech("talk", "x", turns=[{"audio": "a.wav"}, {"text": "And?"}, {"audio": "b.wav"}]),
        ("talk", *HEAR, "--audio", "a.wav", "--text", "And?", "--audio", "b.wav", "-o", "out/x/speech.wav"),
    ),
    "ask": (ask("x"), ("ask", "Why?", "-m", TEXT, "--temperature", 1, "--max-tokens", 6)),
    "ask-audio": (speech("ask", "x", audio="a.wav", think=True), ("ask", *HEAR, "--audio", "a.wav", "--think")),
    "transcribe": (
        speech("transcribe", "x", audio="a.wav"),
        ("transcribe", "a.wav", *HEAR, "-o", "out/x/transcript.txt"),
    ),
    "subtitles": (
        speech("transcribe", "x", audio="a.wav", format="srt"),
        ("transcribe", "a.wav", *HEAR, "-o", "out/x/transcript.srt"),
    ),
    "phrases": (segment("x", phrases=["zebra", "apple"]), (*LOOK, *segment_files.PHRASES)),
    "instruction": (
        segment("x", instruction="Find it.", max_tokens=5, max_image_tokens=4),
        (*LOOK, "Find it.", "--max-tokens", 5, "--max-image-tokens", 4),
    ),
}


def assert_equals_command(motet, batch, line, words):
    Path("out/x").mkdir(parents=True)
    seed = () if line["task"] == "transcribe" else ("--seed", seed_of("x"))
    wanted = without(motet(*words, *seed, "--weights", "f32", "--json").json, *TIMES)
    Path("out").rename("single")

    (done,), (skipped,) = batch([line]).items, batch([line]).items
    assert without(done, *TIMES) == {"id": "x", "line": 1, "status": "done", **wanted}
    assert skipped == done | {"status": "skipped"}
    files = without(tree("out/x"), "result.json", ".motet-files.json")
    assert files == without(tree("single/x"), "result.json", ".motet-files.json")
    saved = segment_files.load("out/x/result.json")
    assert (saved["format"], saved["version"], set(saved["files"])) == ("motet-batch-result", 1, set(files))


@pytest.mark.parametrize("case", EQUALS)
def test_an_item_equals_its_command(motet, batch, inputs, case):
    assert_equals_command(motet, batch, *EQUALS[case])


def test_so_does_a_song_with_a_style(motet, batch, inputs):
    line = song("x", style=np.load("style.npy").tolist())
    assert_equals_command(motet, batch, line, (*SING, "--style", "style.npy", "-o", "out/x/song.flac"))


def test_so_does_a_render_whose_record_names_the_model(motet, batch):
    motet(*SING, "--codes-only", "-o", "a.codes.npy")
    line = {"task": "render", "id": "x", "codes": "a.codes.npy", "codec_guidance": 1}
    assert_equals_command(motet, batch, line, ("render", "a.codes.npy", "--codec-guidance", 1, "-o", "out/x/song.flac"))


def test_so_does_whisper(motet, batch, inputs):
    model = str(random_whisper.write(Path("whisper").resolve()))
    line = speech("transcribe", "x", model=model, audio="a.wav", beams=2, format="json")
    words = ("transcribe", "a.wav", *HEAR, "-m", model, "--beams", 2, "-o", "out/x/transcript.json")
    assert_equals_command(motet, batch, line, words)


def test_so_does_a_turn_that_is_longer_than_the_backlog(motet, batch):
    record("long.wav", sound(50))
    line = speech("talk", "x", turns=[{"audio": "long.wav"}])
    assert_equals_command(motet, batch, line, ("talk", *HEAR, "--audio", "long.wav", "-o", "out/x/speech.wav"))


# ---- Sharing and sharding ----


def test_a_model_is_loaded_once_and_its_items_share_steps(batch, inputs):
    os.symlink(TEXT, "alias")
    lines = [
        ask("a"),
        speech("say", "b", text="Hi."),
        ask("c", model="alias"),
        speech("transcribe", "d", audio="a.wav"),
    ]
    run = batch(lines)
    assert re.findall(r"^Model: (\S+)", run.stderr, re.MULTILINE) == [TEXT, SPEECH]
    assert [item["model"] for item in run.items] == [line["model"] for line in lines]
    assert "Model:" not in batch(lines).stderr

    def effort(lines, *flags):
        shutil.rmtree("out")
        return tuple(map(int, re.search(r"(\d+) steps, up to (\d+) at once", batch(lines, *flags).stderr).groups()))

    eight = [ask(str(number), seed=1) for number in range(8)]
    steps, _ = effort(eight[:1])
    assert effort(eight) == (steps, 8)
    assert effort(eight, "--jobs", 2) == (4 * steps, 2)
    assert effort([song(str(number), 0.2, codes_only=True) for number in range(5)])[1] == 4
    assert effort([segment(str(number), phrases="a") for number in range(3)])[1] == 1


def test_every_way_of_sharding_gives_the_same_files(motet, inputs):
    lines = [song("s1"), song("s2", 0.5, lyrics="la la"), b"", ask("q1"), ask("q2", prompt="And why not, then?")]
    lines += [speech("say", "v1", text="One."), speech("say", "v2", text="Two and three."), ask("q1"), b"{"]
    lines += [speech("transcribe", "t1", audio="a.wav"), speech("transcribe", "t2", audio="b.wav")]
    lines += [speech("talk", "c", turns=[{"audio": "b.wav", "text": "Well?"}]), segment("i1", phrases="zebra")]
    lines += [segment("i2", phrases=["apple", "pear"])]
    write(lines)

    def run(count, *flags):
        shutil.rmtree("out", ignore_errors=True)
        shards = [motet.start(*BATCH, "jobs.jsonl", "-o", "out", f"--shard={i}/{count}", *flags) for i in range(count)]
        outputs = [shard.communicate()[0] for shard in shards]
        sizes = [output.count(b"\n") for output in outputs]
        assert max(sizes) - min(sizes) <= 1
        return without(printed(b"".join(outputs)), *TIMES), tree("out")

    results, files = run(1, "--jobs", 1)
    assert [result["line"] for result in results if result["status"] != "done"] == [8, 9]
    assert len(results) == len(lines) - 1
    for count in (1, 2, 3, 14):
        assert run(count) == (results, files)


# ---- Reruns ----


def test_a_rerun_does_only_what_has_changed(batch, inputs):
    lines = [
        ask("a"),
        speech("transcribe", "b", audio="a.wav"),
        speech("say", "c", text="Hi."),
        segment("d", phrases="x"),
    ]

    def redone(*flags):
        return "".join(item["id"] for item in batch(lines, *flags).items if item["status"] == "done")

    assert redone() == "abcd"
    lines[0] = {key.replace("_", "-"): value for key, value in reversed(lines[0].items())} | {"system": None}
    lines.reverse()
    os.utime("a.wav", (0, 0))
    Path("out/b/transcript.txt").write_text("Corrected.")
    assert redone("--jobs", 2) == ""
    assert Path("out/b/transcript.txt").read_text() == "Corrected."
    lines.reverse()

    lines[0]["prompt"] = "How?"
    before = os.stat("a.wav")
    record("a.wav", sound(1.5, seed=9))
    os.utime("a.wav", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert redone() == "ab"
    os.remove("out/c/speech.wav")
    os.remove("out/d/mask-02.png")
    Path("out/a/result.json").write_text('{"format": "motet-b')
    assert redone() == "acd"
    lines[2]["format"] = "flac"
    assert redone() == "c"
    assert segment_files.files("out/c") == {"speech.flac", "result.json"}
    assert redone("--weights", "f16") == "abcd"


def test_a_model_goes_by_its_weights_and_results_can_be_moved(batch):
    shutil.copytree(SONGS, "model")
    batch([song("a")])
    Path("out").rename("moved")
    (item,) = batch([song("a", model="model")], "-o", "moved").items
    assert (item["status"], item["takes"][0]["audio"]) == ("skipped", "moved/a/song.flac")

    shutil.copytree(TEXT, "llama")
    assert batch([ask("a", model="llama")]).statuses == ["done"]
    data = bytearray(Path("llama/model.safetensors").read_bytes())
    data[8 + int.from_bytes(data[:8], "little")] ^= 1  # The first value after the header.
    Path("llama/model.safetensors").write_bytes(data)
    assert batch([ask("a", model="llama")]).statuses == ["done"]


def test_a_failed_item_is_tried_again_and_loses_no_earlier_work(batch):
    lines = [speech("transcribe", "a", audio="a.wav")]
    (item,) = batch(lines, status=2).items
    assert segment_files.load("out/a/error.json") == {"format": "motet-batch-error", "version": 1, **item}
    record("a.wav", sound(1))
    assert batch(lines).statuses == ["done"]
    os.rename("a.wav", "away.wav")
    batch(lines, status=2)
    os.rename("away.wav", "a.wav")
    assert batch(lines).statuses == ["skipped"]
    assert segment_files.files("out/a") == {"transcript.txt", "result.json"}


def test_codes_are_used_again_only_for_the_same_song(batch):
    batch([song("a")])
    whole = tree("out")
    os.remove("out/a/song.flac")
    assert "going on from the 1.04 s" in batch([song("a")]).stderr
    assert tree("out") == whole
    for change in ({"tags": "harp"}, {"seed": 1}, {"top_k": 3}, {"max_seconds": 0.5, "min_seconds": 0}):
        assert "going on" not in batch([song("a", codes_only=True) | change]).stderr
        assert "going on" not in batch([song("a", codes_only=True)]).stderr
    assert "going on" not in batch([song("a", codes_only=True)], "--weights", "f16").stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_keeps_its_work_and_ends_as_an_unbroken_one(motet, batch, number):
    lines = [ask("first"), song("long", 40, takes=2, codes_only=True), ask("last", model=SPEECH)]
    begun = Path("out/long/song-2.codes.json")
    with running(motet, *BATCH, write(lines), "-o", "out") as process:
        wait_until(begun.exists)
        process.send_signal(number)
        output = process.communicate()[0]
    assert process.returncode == (130 if number == signal.SIGINT else -number)
    assert [item["id"] for item in printed(output)] == ["first"]
    assert [str(path) for path in Path("out").rglob("result.json")] == ["out/first/result.json"]
    assert segment_files.load(begun)["ended"] is None

    run = batch(lines)
    assert run.statuses == ["skipped", "done", "done"]
    assert run.stderr.count("going on from") == 2
    batch(lines, "-o", "unbroken")
    assert tree("out") == tree("unbroken")


# ---- Lines, files and flags ----

BAD = [
    (b'{"task": "ask", ', "not JSON"),
    (b'{"task": "ask", "prompt": "caf\xe9"}', "UTF-8"),
    (b'{"task": "ask"}\0', "UTF-8"),
    (b'{"task": "ask", "task": "say"}', "duplicate"),
    (b"[1]", "not a JSON object"),
    ({"task": "dance"}, '"task" must be'),
    (ask(""), '"id" must be'),
    (ask(1.5), '"id" must be'),
    (ask("x" * 1025), "1024 bytes"),
    (ask("good"), "line 1 has this id"),
    (ask(None, max_token=3), 'did you mean "max-tokens"'),
    (ask(None, **{"max-tokens": 3}), "given twice"),
    (ask(None, max_tokens="3"), "without quotes"),
    (ask(None, max_tokens=0), "max-tokens must be"),
    (ask(None, trace="stolen"), 'no key "trace"'),
    (ask(None, weights="f16"), "as a flag"),
    (ask(None, format="wav"), 'no key "format"'),
    (ask(None, prompt=" "), 'needs a "prompt"'),
    (ask(None, audio=[0.5]), "a file's path"),
    (ask(None, model="./none"), "no such file"),
    (ask(None, model=3), '"model" must be'),
    (song(None, model=TEXT), "cannot sing"),
    (song(None, format="../x"), '"format" must be'),
    (song(None, min_seconds=5), "more than max-seconds"),
    (speech("say", None), 'needs "text"'),
    (speech("transcribe", None, audio="none.wav"), "cannot read none.wav"),
    (speech("transcribe", None, audio="-"), "cannot read ./-"),
    (speech("transcribe", None, audio="pipe"), "not a plain file"),
    (speech("transcribe", None, audio="a.png"), "a.png"),
    (speech("talk", None, turns=[]), 'needs "turns"'),
    (speech("talk", None, turns=[{"text": "a"}, {"txt": "b"}]), "turn 2"),
    (speech("talk", None, turns=[{"text": "a"}, {"audio": "a.png"}]), "a.png"),
    (segment(None), "say what to segment"),
    (segment(None, phrases=["a", "b\nc"]), "phrase 2"),
    (segment(None, phrases="a", image="a.wav"), "a.wav"),
    ({"task": "render", "model": SONGS, "codes": "a.png"}, "a.png"),
]


def test_a_bad_line_says_why_and_stops_nothing(batch, inputs):
    os.mkfifo("pipe")
    run = batch([ask("good"), *(line for line, _ in BAD), speech("say", "last", text="Hi.")], status=2)
    assert run.statuses == ["done", *["failed"] * len(BAD), "done"]
    for item, (_, message) in zip(run.items[1:], BAD, strict=False):
        assert message in item["error"]
    assert f"{len(BAD)} of {len(BAD) + 2} lines failed" in run.stderr
    assert segment_files.files("out/good") == {"result.json"}


def test_a_full_disk_is_no_fault_of_the_line(batch, without_tsan):
    lines = [speech("say", "a", text="Hi.")]
    batch(lines, "-o", "converts-the-model")
    run = batch(lines, status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)))
    assert "free some space" in run.items[0]["error"]
    assert segment_files.files("out") == {"a/error.json"}


def test_files_of_others_are_never_replaced(batch):
    record("a.wav", sound(1))
    for name in ("out/a/speech.wav", "out/b/result.json", "out/c"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(b"{}" if name.endswith("json") else Path("a.wav").read_bytes())
    before = tree("out")
    run = batch([speech("talk", "a", turns=[{"audio": "out/a/speech.wav"}]), ask("b"), ask("c")], status=2)
    assert all("choose another id or -o" in item["error"] for item in run.items)
    assert before.items() <= tree("out").items()


def test_any_id_gets_a_safe_folder_of_its_own(batch):
    rng = random.Random(0)
    ids = {
        "..",
        ".",
        "../up",
        "/root",
        "a",
        "A",
        "a.",
        "-rf",
        "nul",
        "COM1.txt",
        "é",
        "e\u0301",
        "x" * 1024,
        "x" * 1023,
    }
    ids |= {"".join(rng.choices("aA./\\+ _-\n歌\033", k=rng.randint(1, 4))) for _ in range(60)}
    ids = sorted(ids | {"A+" + hashlib.sha256(b"A").hexdigest()[:16]})
    run = batch([ask(id, max_tokens=1) for id in ids])
    assert [(item["id"], item["seed"]) for item in run.items] == [(id, seed_of(id)) for id in ids]
    assert sorted(os.listdir()) == ["jobs.jsonl", "out"]
    names = os.listdir("out")
    assert len({name.casefold() for name in names}) == len(ids)
    assert all(re.fullmatch(r"(?!nul$)\w[\w.+-]{0,63}(?<!\.)", name, re.ASCII) for name in names)
    assert segment_files.load("out/a/result.json")["id"] == "a"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_files_as_editors_save_them(motet, encoding, ending):
    first, second = (json.dumps(line, ensure_ascii=False) for line in (ask("歌\u2028"), ask(None)))
    text = ending.join([first, "", " \t", "\ufeff" + second])
    items = printed(motet(*BATCH, "-", input=text.encode(encoding)).raw)
    assert [(item["id"], item["line"]) for item in items] == [("歌\u2028", 1), ("4", 4)]
    assert Path("stdin-results/4/result.json").exists()


def test_paths_start_from_the_jobs_file_and_a_line_outranks_the_flag(motet):
    record("work/a.wav", sound(1))
    os.symlink(SPEECH, "work/ears")
    write([speech("transcribe", 7, audio="a.wav", model="ears"), ask("b", model=None)], "work/week.1.jsonl")
    heard, asked = printed(motet(*BATCH, "work/week.1.jsonl", "-m", TEXT).raw)
    assert (heard["model"], heard["output"]) == ("work/ears", "work/week.1-results/7/transcript.txt")
    assert asked["model"] == TEXT


def test_a_file_of_100000_lines(batch):
    lines = [ask(f"item-{number}", prompt="Why? " * 20, max_tokens=1) for number in range(99_999)]
    run = batch([*lines, ask("item-0")], "--shard", "49999/50000", status=2)
    assert os.path.getsize("jobs.jsonl") > 16 << 20
    assert [(item["line"], item["status"]) for item in run.items] == [(50_000, "done"), (100_000, "failed")]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("jobs.jsonl --shard 4/4", "--array=0-3"),
        ("jobs.jsonl --shard /4", "takes I/N"),
        ("jobs.jsonl --shard 0/0", "takes I/N"),
        ("jobs.jsonl --shard -1/4", "takes I/N"),
        ("jobs.jsonl --shard 1/4x", "takes I/N"),
        ("jobs.jsonl --jobs 0", "1 to 256"),
        ("jobs.jsonl -o jobs.jsonl", "is a file"),
        ("jobs.jsonl -o -", "names a folder"),
        ("none.jsonl", "cannot read"),
        ("-", "is empty"),
        ("", "needs one file"),
    ],
)
def test_bad_usage_is_explained(motet, words, message):
    write([ask("a")])
    result = motet("batch", *words.split(), status=2)
    assert message in result.stderr
    assert (result.stdout, os.listdir()) == ("", ["jobs.jsonl"])
