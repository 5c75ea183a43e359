"""Batches on a Ray cluster of two nodes, both on this machine's loopback.

To catch a worker at work, an item's input is a named pipe: whoever has it open holds that item's group.
"""

import errno
import json
import os
import shutil
import signal
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import motet
import numpy as np
import pytest
from motet._items import Outcome, read_items
from motet._worker import Worker
from speech_files import wait_until
from tiny_models import CLIP, CODEC, MODELS, PICTURE, SETTINGS, SONG, assert_equal, flags

pytestmark = [
    pytest.mark.xdist_group("ray"),  # One cluster, and these in order.
    # Ray leaves its files and processes to the collector.
    pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"),
]

# With a count for each kind, Ray detects no accelerator, and so never asks Google's metadata server about TPUs.
NODE = {"node_ip_address": "127.0.0.1", "num_cpus": 1, "num_gpus": 0, "resources": {"TPU": 0}}
QUICK_TO_MISS_A_NODE = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 300}
CODES = np.random.default_rng(0).integers(0, 16, (13, 8))


@pytest.fixture(scope="module")
def cluster():
    """Ray reads some of these settings on import, so no test imports it sooner."""
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:  # Short, for sockets' names.
        # Even with statistics off, Ray asks three clouds' metadata servers where it is, unless this file tells it.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        patch.setenv("HOME", home)
        patch.setenv("RAY_TMPDIR", home)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_USAGE_STATS_REPORT_URL", "")  # Or it reports that they are off.
        # On Linux too, this keeps it to loopback. Otherwise it finds its address by a route to a public name server.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setenv("no_proxy", "127.0.0.1,localhost")
        patch.delenv("RAY_ADDRESS", raising=False)
        import ray
        from ray.cluster_utils import Cluster

        assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported before its settings were made"
        made = Cluster()
        try:
            made.add_node(**NODE, include_dashboard=False, _system_config=QUICK_TO_MISS_A_NODE)
            made.add_node(**NODE)
            ray.init(address=made.address, _node_ip_address="127.0.0.1", log_to_driver=False)
            assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"] * 2
            yield made
        finally:
            ray.shutdown()
            made.shutdown()


@pytest.fixture
def run(cluster):
    """A batch's outcomes by id, having checked that no id came twice."""
    from motet import ray

    def run(items, model=MODELS["heartmula"], **options):
        outcomes = list(ray.run(items, model, weights="f32", **options))
        assert len({outcome.id for outcome in outcomes}) == len(outcomes)
        assert all((outcome.result is None) != (outcome.error is None) for outcome in outcomes)
        return {outcome.id: outcome for outcome in outcomes}

    return run


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


@contextmanager
def worker_reading(pipe, cluster):
    """Waits for one of the cluster's workers to open the pipe, and gives its process and node. It is stuck there."""
    nodes = {node.all_processes["raylet"][0].process.pid: node for node in cluster.list_all_nodes()}
    writers, found = [], []

    def is_open():
        try:
            writers.append(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK))
        except OSError as error:
            assert error.errno == errno.ENXIO
        return writers

    def is_found():
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                node = nodes.get(parent_of(process.name))
                if node and any(os.readlink(file) == os.path.abspath(pipe) for file in (process / "fd").iterdir()):
                    found.append((int(process.name), node))
        return found

    wait_until(is_open)
    try:
        wait_until(is_found)
        yield found[0]
    finally:
        os.close(writers[0])


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not os.path.exists(f"/proc/{pid}/fd/0"))


def satisfy(pipe):
    """The worker that is reading the pipe gets its codes."""
    np.save("whole.npy", CODES.T)
    Path(pipe).write_bytes(Path("whole.npy").read_bytes())


def mend(pipe):
    """The next worker finds a file there."""
    np.save("whole.npy", CODES.T)
    os.replace("whole.npy", pipe)


@contextmanager
def meanwhile(function):
    with ThreadPoolExecutor() as pool:
        done = pool.submit(function)
        yield
        done.result()


def songs_and_renders(n_songs, pipes):
    """Items, with a render from a pipe at each place in `pipes`."""
    items = [{"task": "sing", "id": f"song {n}", "seed": n, **SONG} for n in range(n_songs)]
    for place, pipe in pipes.items():
        os.mkfifo(pipe)
        items.insert(place, {"task": "render", "id": pipe, "codes": pipe, "seed": 9, **CODEC})
    return items


def assert_all_as_without_ray(outcomes, items, model):
    assert outcomes.keys() == {item["id"] for item in items}
    for item in items:
        want = model.render(CODES, seed=9, **CODEC) if "codes" in item else model.sing(seed=item["seed"], **SONG)
        assert outcomes[item["id"]].error is None
        assert_equal(outcomes[item["id"]].result, want)


def test_a_killed_workers_results_come_exactly_once(run, cluster, tiny):
    items = songs_and_renders(10, {2: "a.npy", 5: "b.npy"})

    def kill_one_of_two():
        with worker_reading("a.npy", cluster) as (pid, node), worker_reading("b.npy", cluster) as (_, its_node):
            assert node is not its_node
            mend("a.npy")
            kill(pid)
            satisfy("b.npy")

    with meanwhile(kill_one_of_two):
        outcomes = run(items, group_size=3)
    assert_all_as_without_ray(outcomes, items, tiny("heartmula"))


def test_only_the_item_that_kills_its_worker_fails(run, cluster, tiny):
    items = songs_and_renders(1, {1: "poison.npy"})

    def kill_every_reader():
        for _ in range(4):  # With its group and then alone, each with one retry.
            with worker_reading("poison.npy", cluster) as (pid, _):
                kill(pid)

    with meanwhile(kill_every_reader):
        outcomes = run(items, actors=1, retries=1)
    assert isinstance(outcomes.pop("poison.npy").error, motet.FailedError)
    assert_all_as_without_ray(outcomes, items[:1], tiny("heartmula"))


def test_a_file_of_jobs_gives_a_result_or_an_error_for_each_line(run, tiny):
    Path("jobs").mkdir()
    shutil.copy(CLIP, "jobs/clip.wav")
    shutil.copy(PICTURE, "jobs/picture.png")
    np.save("jobs/codes.npy", CODES.T)
    speech = {"model": str(MODELS["lfm3-audio"]), "max-tokens": 12}
    lines = [
        {"task": "sing", "id": "a", **SONG},
        {"task": "render", "id": "foobar", "codes": "codes.npy", **CODEC},
        {"task": "transcribe", "audio": "clip.wav", **speech},
        {"task": "say", "text": "Hello.", "seed": 1, **speech},
        {"task": "talk", "turns": [{"audio": "clip.wav"}, {"text": "Go on."}], "seed": 2, **speech},
        {"task": "ask", "prompt": "Who?", "audio": "clip.wav", "seed": 3, **speech},
        {"task": "segment", "image": "picture.png", "phrases": ["a", "b"], "model": str(MODELS["instructsam"])},
    ]
    faults = {
        "no parameter 'colour'": {"task": "sing", "colour": "red"},
        "task must be one of": {"task": "dance"},
        "missing.wav cannot be read": {"task": "transcribe", "audio": "missing.wav", **speech},
        "transcribe needs audio": {"task": "transcribe", **speech},
        "cannot say": {"task": "say", "text": "a"},
        "motet pull": {"task": "sing", "model": "owner/name"},
        "must be a mapping": [],
    }
    Path("jobs/jobs.jsonl").write_text("\n".join([*map(json.dumps, [*lines, *faults.values()]), "", "{"]))
    outcomes = run("jobs/jobs.jsonl")

    speaker, clip = tiny("lfm3-audio"), motet.read_audio(CLIP)
    wanted = {  # The seeds are the low halves of FNV-1a's published values for these two ids.
        "a": tiny("heartmula").sing(seed=0x8601EC8C, **SONG),
        "foobar": tiny("heartmula").render(CODES, seed=0xF73967E8, **CODEC),
        "3": speaker.transcribe(clip, max_tokens=12),
        "4": speaker.say("Hello.", seed=1, max_tokens=12),
        "5": speaker.start("talk", turns=[{"audio": clip}, {"text": "Go on."}], seed=2, max_tokens=12).result(),
        "6": speaker.ask("Who?", audio=clip, seed=3, max_tokens=12),
        "7": tiny("instructsam").segment(motet.read_image(PICTURE), phrases=["a", "b"]),
    }
    for item_id, want in wanted.items():
        assert_equal(outcomes.pop(item_id).result, want)
    for number, message in [*enumerate(faults, 8), (16, "line 16 is not JSON")]:
        assert message in str(outcomes.pop(str(number)).error)
    assert not outcomes


def test_what_is_wrong_with_a_whole_batch_is_raised_before_it_runs(run, tiny):
    assert run([]) == {}
    assert "no model" in str(run([{"task": "sing"}], model=None)["1"].error)
    assert "pickled" in str(run([{"task": "segment", "image": tiny("text")}])["1"].error)
    for message, items, options in [
        ("cannot be read", "missing.jsonl", {}),
        ("no parameter 'wieghts'", [], {"wieghts": "f32"}),
        ("group_size", [], {"group_size": 0}),
        ("no node has 2 CPUs", [], {"threads": 2}),
    ]:
        with pytest.raises(motet.BadInputError, match=message):
            run(items, **options)


def test_a_node_without_the_package_stops_the_batch(run):
    Path("motet.py").write_text("raise ImportError('not on this node')")
    with pytest.raises(motet.FailedError, match="installed on every node"):
        run([{"task": "sing"}], ray_options={"runtime_env": {"env_vars": {"PYTHONPATH": os.getcwd()}}})


def test_a_worker_keeps_its_model_and_runs_a_group_in_shared_passes(monkeypatch):
    steps, step = [], motet.Engine.step
    monkeypatch.setattr(motet.Engine, "step", lambda engine: steps.append(engine) or step(engine))
    worker = Worker({"weights": "f32", "threads": 1})
    group = list(read_items([{"task": "sing", **SONG}] * 4, MODELS["heartmula"]))
    worker.run(group[:1])
    n_for_one = len(steps)
    assert all(outcome.result for outcome in worker.run(group))
    assert len(steps) == 2 * n_for_one and len(set(steps)) == 1


def test_lines_mean_what_they_do_to_the_command(command):
    command("sing", "-m", MODELS["heartmula"], *flags(SONG), "--weights=f32", "-o", "old.flac")
    style = [0] * (motet.Model(MODELS["heartmula"], **SETTINGS).sizes["style_width"] - 1) + [3]
    lines = [
        {"task": "sing", "id": "Chœur\u2028", "format": "wav", "style": style, "top_k": None, **SONG},
        {"task": "render", "id": 7, "codes": "old.codes.npy"},  # Their record has the codec's settings.
        {"task": "sing", "id": "7"},
        {"task": "sing", "top_k": 1, "top-k": 2},
        {"task": "sing", "trace": "file"},
        {"task": "sing", "takes": "2"},
    ]
    Path("jobs.jsonl").write_text("\r".join(json.dumps(line, ensure_ascii=False) for line in lines), "utf-16")
    printed = command("batch", "jobs.jsonl", "-m", MODELS["heartmula"], "--weights=f32", status=2).raw.splitlines()
    theirs, worker = {line["line"]: line for line in map(json.loads, printed)}, Worker(SETTINGS)
    items = read_items("jobs.jsonl", MODELS["heartmula"])
    ours = [item if isinstance(item, Outcome) else worker.run([item])[0] for item in items]
    failed = {number: (line["id"], "error" in line) for number, line in theirs.items()}
    assert {outcome.line: (outcome.id, bool(outcome.error)) for outcome in ours} == failed
    song, render = (outcome.result for outcome in ours[:2])
    assert [song.seed, render.seed] == [theirs[line]["takes"][0]["seed"] for line in (1, 2)]
    assert np.array_equal(song.codes, motet.read_codes(theirs[1]["takes"][0]["codes"]))
    want = worker._model.render(motet.read_codes("old.codes.npy"), seed=render.seed, fade_seconds=0.5, **CODEC)
    assert_equal(render, want)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16-le"])
def test_lines_are_taken_and_refused_as_by_the_command(command, encoding):
    Path("jobs").mkdir()
    Path("jobs/beside").symlink_to(MODELS["text"])
    start = '{"task": "ask", "model": "beside", "prompt": "Who?", "max_tokens": 1, '
    ends = ['"id": "sound"}', '"seed": 1, "seed": 2}', '"id": ""}', f'"id": "{"é" * 513}"}}']
    Path("jobs/all.jsonl").write_text("".join(f"\n{start}{end}" for end in ends), encoding)
    printed = map(json.loads, command("batch", "jobs/all.jsonl", status=2).raw.splitlines())
    items = list(read_items("jobs/all.jsonl", None))
    ours = {(item.line, item.id, isinstance(item, Outcome)) for item in items}
    assert ours == {(line["line"], line["id"], "error" in line) for line in printed}
    assert items[0].model == str(Path("jobs/beside").absolute())


def test_a_lost_nodes_work_moves_to_the_other(run, cluster, tiny):
    """Last, since it leaves one node. That has no room until its own actor is done."""
    items = songs_and_renders(4, {0: "a.npy", 3: "b.npy"})
    items.append({"task": "render", "id": "array", "codes": CODES, "seed": 9, **CODEC})

    def lose_the_second_node():
        with worker_reading("a.npy", cluster) as first, worker_reading("b.npy", cluster) as second:
            assert first[1] is not second[1]
            for pipe, (pid, node) in {"a.npy": first, "b.npy": second}.items():
                if node is cluster.head_node:
                    satisfy(pipe)
                    continue
                mend(pipe)
                cluster.remove_node(node, allow_graceful=False)
                with suppress(ProcessLookupError):
                    kill(pid)

    with meanwhile(lose_the_second_node):
        outcomes = run(items, group_size=2)
    assert_all_as_without_ray(outcomes, items, tiny("heartmula"))
