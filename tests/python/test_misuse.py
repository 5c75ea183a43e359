"""Mistakes, and Python's freedoms that C does not have. Each gives an exception or works; none may crash."""

import copy
import gc
import os
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import motet
import numpy as np
import pytest
from motet import BadInputError, BadModelError, BusyError, ClosedError
from tiny_models import ENDLESS, MODELS, SETTINGS, SONG, assert_equal

PIXELS = np.zeros((40, 40, 3), np.uint8)
MISTAKES = {
    "heartmula": [
        ("no parameter 'tag'; it has: lyrics, tags", lambda m: m.sing(tag="x")),
        ("lyrics has a NUL at byte 1", lambda m: m.sing("a\0b")),
        ("surrogate", lambda m: m.sing("\ud800")),
        ("lyrics must be a str, not bytes", lambda m: m.sing(b"a")),
        ("trace has a NUL", lambda m: m.sing(trace="a\0b")),
        ("takes must be a whole number from 1 to 16", lambda m: m.sing(takes=1.5)),
        ("seed must be a whole number", lambda m: m.sing(seed=2**64)),
        ("guidance must be a number", lambda m: m.sing(guidance=float("nan"))),
        ("takes must be a number, not bool", lambda m: m.sing(takes=True)),
        ("codes_only must be True or False", lambda m: m.sing(codes_only="no")),
        (r"shape \[frames, 8\], not \[8, 16\]", lambda m: m.render(np.zeros((8, 16), int))),
        ("whole numbers", lambda m: m.render(np.zeros((2, 8)))),
        ("fit int32", lambda m: m.render(np.full((2, 8), 2**32))),
        ("array of shape", lambda m: m.render([[1], [1, 2]])),
        ("this codec's are 0 to", lambda m: m.render(np.full((2, 8), -1))),
        ("no task 'bench'", lambda m: m.start("bench")),
        ("takes no samples", lambda m: m.start("sing").feed(np.zeros(9))),
        ("no stack", lambda m: m.stack("none")),
        ("no table", lambda m: m.embed("depth.0", [0])),
        ("no head", lambda m: m.head("text", np.zeros((1, 1)))),
        ("outside the table", lambda m: m.embed("text", [10**6])),
        ("index must be a whole number", lambda m: m.head("audio", np.zeros((1, 1)), 2**32)),
        ("capacity must be a whole number", lambda m: m.stack().sequence(2**64 + 1)),
        ("does not listen", lambda m: m.encode_audio(np.zeros(999))),
        ("does not look", lambda m: m.image(PIXELS)),
    ],
    "lfm3-audio": [
        ("floats, not int16", lambda m: m.transcribe(np.zeros(9, np.int16))),
        ("floats, not int16", lambda m: m.ask("?", audio=np.zeros(9, np.int16))),
        ("mono", lambda m: m.transcribe(np.zeros((9, 2)))),
        ("not finite", lambda m: m.transcribe([0, np.inf])),
        ("not str", lambda m: m.transcribe("speech.wav")),
        ("not NoneType", lambda m: m.transcribe(None)),
        ("NUL", lambda m: m.talk().reply("a\0")),
        ("NUL", lambda m: m.talk().recall("a", reply="\0")),
        ("a trace is written", lambda m: m.talk(trace="trace")),
        ("turns must be", lambda m: m.start("talk", turns=[{"words": "a"}])),
        ("placeholders", lambda m: m.embed_prompt([1], rows=m.embed("text", [1]))),
    ],
    "instructsam": [
        ("uint8", lambda m: m.segment(PIXELS / 255, "a")),
        (r"\[height, width, 3\]", lambda m: m.segment(PIXELS[..., 0], "a")),
        ("sides of 1 to", lambda m: m.segment(PIXELS[:0], "a")),
        ("needs an image", lambda m: m.start("segment", instruction="a")),
        ("one line", lambda m: m.segment(PIXELS, phrases=["a\nb"])),
        ("pass it to image", lambda m: m.segment(m.image(PIXELS), "a", max_image_tokens=9)),
        ("another model's", lambda m: m.segment(motet.Model(MODELS["instructsam"], **SETTINGS).image(PIXELS), "a")),
    ],
}


@pytest.mark.parametrize("family", MISTAKES)
def test_a_mistake_is_named_and_leaves_no_job_behind(tiny, family):
    for message, mistake in MISTAKES[family]:
        with pytest.raises(BadInputError, match=message):
            mistake(tiny(family))
    gc.collect()
    assert not tiny(family).engine.step()


def test_each_status_has_its_exception(tiny):
    Path("broken.gguf").write_bytes(b"GGUF" + bytes(9))
    for kind, message, mistake in [
        (BadModelError, "broken.gguf", lambda: motet.Model("broken.gguf")),
        (BadModelError, "cannot sing", lambda: tiny("text").sing()),
        (BadInputError, "motet pull", lambda: motet.Model("HeartMuLa/HeartMuLa-oss-3B")),
        (BadInputError, 'no file or folder "./nothing"', lambda: motet.Tokenizer("./nothing")),
        (BadInputError, "no device", lambda: motet.Engine(device="abacus")),
        (BadInputError, "no parameter 'threads'", lambda: motet.Model("mini", tiny("text").engine, threads=1)),
        (BadInputError, "cannot be read as audio", lambda: motet.read_audio("broken.gguf")),
        (BadInputError, "No such file", lambda: motet.read_image("nothing.png")),
        (motet.FileError, "nowhere", lambda: tiny("text").engine.convert(MODELS["text"], "nowhere/model.gguf")),
        (TypeError, "cannot be copied", lambda: copy.copy(tiny("text"))),
    ]:
        with pytest.raises(kind, match=message):
            mistake()


def test_a_job_is_cancelled_from_another_thread(tiny):
    job = tiny("heartmula").start("sing", **ENDLESS)
    with ThreadPoolExecutor() as pool, pytest.raises(motet.CancelledError):
        job.result(on_event=lambda _: pool.submit(job.cancel).result())
    with pytest.raises(motet.CancelledError):
        list(job)
    job.close()
    job.cancel()
    assert not tiny("heartmula").engine.step()


PARENTS = {"engine": None, "model": "engine", "image": "model", "job": "image", "tokenizer": "model"}
PARENTS |= {"stack": "model", "sequence": "stack", "fork": "stack"}
USES = {
    "engine": lambda engine: engine.step(),
    "model": lambda model: model.embed("text", [1]),
    "image": lambda image: image.encode(),
    "job": lambda job: list(job.poll()),
    "tokenizer": lambda tokenizer: tokenizer.encode("a"),
    "stack": lambda stack: stack.sequence(1),
    "sequence": lambda sequence: sequence.fork(),
    "fork": len,
}


@pytest.mark.parametrize("seed", range(20))
def test_things_are_closed_and_collected_in_any_order(seed):
    things = {"engine": motet.Engine(threads=1)}
    things["model"] = motet.Model(MODELS["instructsam"], things["engine"], weights="f32")
    things |= {"image": things["model"].image(PIXELS), "stack": things["model"].stack()}
    things |= {"tokenizer": things["model"].tokenizer, "sequence": things["stack"].sequence(99)}
    things["sequence"].append(things["model"].embed("text", range(70)))
    things |= {
        "fork": things["sequence"].fork(),
        "job": things["model"].start("segment", image=things["image"], phrases="a"),
    }
    chance, closed, root = random.Random(seed), set(), things["engine"]._handle

    def is_closed(name):
        return name is not None and (name in closed or is_closed(PARENTS[name]))

    for name in chance.sample(sorted(things), len(things)):
        if chance.random() < 0.3:
            things[name].close()
            things[name].close()
            closed.add(name)
        else:
            things[name].cycle = things[name]  # So that the collector chooses the order.
            del things[name]
            gc.collect(1)
        for other in things:
            assert things[other].closed == is_closed(other)
            if is_closed(other):
                with pytest.raises(ClosedError):
                    USES[other](things[other])
            else:
                USES[other](things[other])
    things.clear()
    gc.collect()
    assert not root.pointer and not root.children


def test_closing_a_model_closes_its_own_engine_and_its_conversations():
    with motet.Model(MODELS["lfm3-audio"], **SETTINGS) as model:
        talk = model.talk()
        stream = talk.stream("Hello.")
        next(stream)
    assert model.engine.closed
    for use in (lambda: next(stream), talk.drop_turn, lambda: talk.reply("a"), lambda: model.say("a")):
        with pytest.raises(ClosedError):
            use()


def test_a_job_that_is_dropped_gives_its_memory_back(tiny):
    model = tiny("heartmula")
    gc.collect()
    before = model.engine.memory("cache")
    for event in model.start("sing", **ENDLESS):
        if isinstance(event, motet.events.Codes):
            assert model.engine.memory("cache") > before
            break
    assert not model.engine.step() and model.engine.memory("cache") == before


def test_a_second_thread_is_refused_and_may_drop_things_meanwhile(tiny):
    model, want = tiny("heartmula"), tiny("heartmula").sing(seed=1, **SONG)
    spare = [model.stack().sequence(9)]
    handle = spare[0]._handle

    def intrude():
        for use in (model.sing, model.engine.step, model.close, model.stack, spare[0].clear):
            with pytest.raises(BusyError):
                use()

    def meanwhile(event):
        if spare:
            pool.submit(intrude).result()
            pool.submit(lambda: (spare.clear(), gc.collect())).result()
        assert handle.pointer

    with ThreadPoolExecutor() as pool:
        assert_equal(model.start("sing", seed=1, **SONG).result(meanwhile), want)
        assert not handle.pointer
        assert_equal(pool.submit(model.sing, seed=1, **SONG).result(), want)  # Taking turns is allowed.


def test_threads_that_race_get_the_answer_or_an_error(tiny):
    want, start = tiny("text").ask("Who?", max_tokens=8, seed=0), threading.Barrier(4)

    def race(_):
        start.wait()
        n_answers = 0
        while n_answers < 5:
            try:
                assert_equal(tiny("text").ask("Who?", max_tokens=8, seed=0), want)
                n_answers += 1
            except BusyError:
                pass

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(race, range(4)))


def test_a_progress_function_cancels_by_raising_and_cannot_use_the_engine():
    with motet.Engine(threads=1, on_progress=lambda *_: engine.close()) as engine:
        with pytest.raises(BusyError):
            engine.convert(MODELS["text"], "model.gguf")
        assert not engine.closed and os.listdir() == []


def test_ctrl_c_stops_a_conversion():
    reports, handler = [], signal.getsignal(signal.SIGINT)

    def report(*_):
        signal.raise_signal(signal.SIGINT)
        reports.append(1)  # It is put off until the next report, as one that comes while C runs is.

    with motet.Engine(threads=1, on_progress=report) as engine, pytest.raises(KeyboardInterrupt):
        engine.convert(MODELS["text"], "model.gguf")
    assert reports == [1] and os.listdir() == [] and signal.getsignal(signal.SIGINT) is handler


def run_script(script):
    head = f"import os, signal, threading, motet\nmodel = motet.Model({str(MODELS['heartmula'])!r}, threads=2)\n"
    run = subprocess.run([sys.executable, "-c", head + script], capture_output=True, text=True, timeout=300)
    assert (run.returncode, run.stderr) == (0, "")
    return run.stdout


def test_a_job_loses_nothing_wherever_ctrl_c_finds_it(tiny):
    """A signal at the start of each call in turn, which is where Python looks for one."""
    model = tiny("text")
    want, n_interrupted = model.ask("Who?", max_tokens=3, seed=0), 0
    for n_calls in range(1, 10**4):

        def count(*_):
            nonlocal n_calls
            n_calls -= 1
            if n_calls == 0:
                signal.raise_signal(signal.SIGINT)

        with model.start("ask", prompt="Who?", max_tokens=3, seed=0) as job:
            try:
                sys.settrace(count)
                job.result()
            except KeyboardInterrupt:
                n_interrupted += 1
            finally:
                sys.settrace(None)
            assert_equal(job.result(), want)
            assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if n_calls > 0:
            break
    assert n_interrupted > 50
    with ThreadPoolExecutor() as pool:
        assert not pool.submit(model.engine.step).result()


def test_events_are_not_told_again_after_ctrl_c(tiny):
    want, told = [], []

    def interrupt_once(event):
        told.append(event)
        if len(told) == 2:
            raise KeyboardInterrupt

    with tiny("text").start("ask", prompt="Who?", max_tokens=3, seed=0) as job:
        job.result(want.append)
    with tiny("text").start("ask", prompt="Who?", max_tokens=3, seed=0) as job:
        with pytest.raises(KeyboardInterrupt):
            job.result(interrupt_once)
        job.result(interrupt_once)
    assert list(map(type, told)) == list(map(type, want))


def test_ctrl_c_stops_a_song_and_leaves_the_model_usable():
    script = f"""
try:
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    while True:
        model.sing(**{ENDLESS})
except KeyboardInterrupt:
    print(model.engine.step(), len(model.sing(**{SONG}).codes))
"""
    assert run_script(script) == "False 13\n"


def test_a_fork_is_refused_and_an_exit_waits_for_nothing():
    script = f"""
job = model.start("sing", **{ENDLESS})
if os.fork() == 0:
    try:
        model.sing()
    except motet.BusyError as error:
        print(error)
    raise SystemExit
os.wait()
running = threading.Event()
threading.Thread(target=job.result, args=[lambda _: running.set()], daemon=True).start()
running.wait()
"""
    assert "do not survive a fork" in run_script(script)
