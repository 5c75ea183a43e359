"""Each task's results, against the command's and the parity cases'."""

import json
import pickle
from pathlib import Path

import motet
import numpy as np
import pytest
import soundfile
from motet import events
from parity_cases import EQUAL, PARITY, errors_of, relative_error
from PIL import Image
from safetensors.numpy import load_file
from speech_files import TOKENIZER, record, saying, sound
from tiny_models import CLIP, CODEC, MODELS, PICTURE, SETTINGS, SONG, assert_equal, expected, flags

from tools import random_whisper

CASES = sorted(
    str(path.parent.relative_to(PARITY)) for family in MODELS for path in PARITY.glob(f"{family}/*/case.json")
)
INPUTS = {"render": ["codes"], "transcribe": ["audio"], "say": ["text"], "ask": ["prompt"]}
INPUTS["segment"] = ["image", "instruction"]
READ = {"audio": motet.read_audio, "image": motet.read_image, "codes": motet.read_codes, "style": np.load}
READ["lyrics"] = lambda path: path.read_bytes().decode()


def request_of(case):
    """A case's command line as a task, a model and keywords."""
    folder = PARITY / case
    task, *words = json.loads((folder / "case.json").read_bytes())["args"]
    words, unnamed, params = iter(words), iter(INPUTS.get(task, [])), {}
    for word in words:
        name = word.lstrip("-").replace("-", "_") if word.startswith("-") else next(unnamed)
        kind = getattr(motet.parameters(task).get(name), "type", None)
        value = True if kind == "flag" else next(words) if word.startswith("-") else word
        value = READ[name](folder / value) if name in READ else float(value) if kind in ("integer", "number") else value
        if task == "talk" and name in ("audio", "text"):
            params.setdefault("turns", []).append({name: value})
        else:
            params[name] = value
    if (folder / "replay.safetensors").exists():
        params["replay"] = folder / "replay.safetensors"
    return task, folder / params.pop("m"), params


@pytest.mark.parametrize("case", CASES)
def test_a_job_computes_what_the_reference_did(case):
    task, path, params = request_of(case)
    with motet.Model(path, **SETTINGS) as model:
        result = model.start(task, trace="trace", **params).result()
    trace, own = load_file("trace"), json.loads((PARITY / case / "case.json").read_bytes()).get("tolerance", {})
    if task == "sing":
        trace["codes"] = result.codes
    if task == "say":
        trace["audio"] = result.audio.reshape(trace["audio"].shape)
    for tensor, error in errors_of(case, trace).items():
        assert error <= own.get(tensor, EQUAL if trace[tensor].dtype.kind == "f" else 0), tensor


@pytest.fixture
def run(command):
    """The command's JSON for a family's model."""
    return lambda family, *args: command(*args, "-m", MODELS[family], "--weights=f32", "--json").json


def assert_sounds_like(samples, rate_hz, path):
    """A file holds 16 bits or more, and has been through the limiter wherever it was loud."""
    written, written_hz = soundfile.read(path)
    assert written_hz == rate_hz and 0.01 < np.abs(samples).max() < 0.85
    np.testing.assert_allclose(samples, written, atol=2**-14)


def test_takes_are_the_commands_and_their_codes_render_to_them(command):
    params = {"tags": "fast", "max_seconds": 2, "takes": 2, "seed": 5, **CODEC}
    printed = command("sing", "-m", "mini", *flags(params), "--lyrics=-", "-o", "a.flac", "--json", input="[Verse]")
    with motet.Model("mini", threads=1) as model:
        song = model.sing("[Verse]", **params)
        again = model.render(song.codes, seed=song.seed, fade_seconds=0.5, **CODEC)
    for take, theirs in zip(song.takes, printed.json["takes"], strict=True):
        assert (take.seed, take.ended) == (theirs["seed"], theirs["ended"])
        assert np.array_equal(take.codes, motet.read_codes(theirs["codes"]))
        assert_sounds_like(take.audio, song.rate_hz, theirs["audio"])
    assert_equal(again.audio, song.audio)


def test_an_answer_is_the_commands(tiny, run):
    for family, params, theirs in [
        ("text", {}, []),
        ("lfm3-audio", {"audio": motet.read_audio(CLIP), "think": True}, ["--audio", CLIP, "--think"]),
    ]:
        sampling = {"max_tokens": 20, "temperature": 1, "seed": 2**32 + 3}
        answer = tiny(family).ask("Où? 🙂", **sampling, **params)
        printed = {"thought": ""} | run(family, "ask", "Où? 🙂", *flags(sampling), *theirs)
        assert answer.text or answer.thought
        assert vars(answer) == {key: printed[key] for key in vars(answer) if key != "notices"} | {"notices": ()}


def test_a_history_may_be_a_list(tiny):
    turns = ['Who "sings"?', "We\ndo."]
    tiny("text").ask("When?", history=turns, max_tokens=1, trace="trace")
    prompt = tiny("text").tokenizer.decode(load_file("trace")["prompt.ids"])
    assert prompt.index(turns[0]) < prompt.index(turns[1]) < prompt.index("When?")


def test_speech_is_the_commands(tiny, run):
    speech = tiny("lfm3-audio").say("Good morning.", max_tokens=6, seed=3, voice="german_male")
    theirs = ["--max-tokens=6", "--seed=3", "--voice=german_male", "--trace=trace", "-o", "a.wav"]
    printed = run("lfm3-audio", "say", "Good morning.", *theirs)
    assert (speech.seed, speech.ended, speech.rate_hz) == (3, printed["ended"], soundfile.info("a.wav").samplerate)
    assert speech.audio.size and np.array_equal(speech.audio, load_file("trace")["audio"].ravel())


def test_a_transcript_is_the_commands_however_it_is_fed(command):
    whisper = random_whisper.write(Path("whisper").resolve())
    soundfile.write("a.flac", np.stack([sound(5, 1), sound(5, 2)], axis=1), 44100)
    audio = motet.read_audio("a.flac")
    for path in (whisper, MODELS["lfm3-audio"]):
        printed = command("transcribe", "a.flac", "-m", path, "--weights=f32", "--max-tokens=9", "--json").json
        with motet.Model(path, **SETTINGS) as model:
            whole = model.transcribe(audio, max_tokens=9)
            job, heard = model.start("transcribe", max_tokens=9), []
            for piece in np.array_split(audio, 7):
                job.feed(piece)
                heard += job
            assert not job.done
            job.end_input()
            assert tuple(event for event in [*heard, *job] if isinstance(event, events.Segment)) == whole.segments
        assert whole.text and (whole.text, whole.language) == (printed["text"], printed.get("language"))
        times = [
            (s["text"], *(pytest.approx(s[key], abs=1e-3) for key in ("start", "end"))) for s in printed["segments"]
        ]
        assert [(s.text, s.start_s, s.end_s) for s in whole.segments] == times


def test_a_long_recording_has_several_segments_and_silence_has_none(tiny, monkeypatch):
    monkeypatch.setattr("motet._job.PIECE_SAMPLES", 31 * 16000)  # So that it is fed in pieces, as hours are.
    audio = motet.read_audio(record("a.wav", sound(35)))
    transcript = tiny("lfm3-audio").transcribe(audio, replay=saying("One.", "Two.")[1])
    assert transcript.text == "One. Two." and [s.text for s in transcript.segments] == ["One.", "Two."]
    assert transcript.segments[-1].end_s == 35
    assert tiny("lfm3-audio").transcribe(np.zeros(0)).segments == ()


def test_masks_are_the_commands(tiny, run):
    model, picture = tiny("instructsam"), PARITY / "instructsam" / "three-phrases-exif" / "image.jpg"
    printed = run("instructsam", "segment", picture, "--phrase=zebra", "--phrase=apple", "--threshold=0", "-o", "out")
    found = model.segment(motet.read_image(picture), phrases=["zebra", "apple"], threshold=0)
    for phrase, theirs in zip(found.phrases, printed["answers"][0]["phrases"], strict=True):
        assert (phrase.text, phrase.full) == (theirs["text"], True)
        for mask, instance in zip(phrase.instances, theirs["instances"], strict=True):
            assert (mask.slot, list(mask.box), mask.area) == (instance["slot"], instance["box"], instance["area"])
            assert mask.score == pytest.approx(instance["score"])
            with Image.open(Path("out", instance["mask"])) as image:
                assert np.array_equal(mask.mask, np.asarray(image) > 0)
    with model.image(np.asfortranarray(motet.read_image(picture))) as image:
        assert (image.info["width"], image.info["height"]) == (printed["width"], printed["height"])
        for _ in range(2):
            assert_equal(model.segment(image, phrases="zebra\napple", threshold=0), found)
    assert_equal(pickle.loads(pickle.dumps(found)), found)


def test_sixteen_bits_of_grey_keep_their_high_byte():
    Image.fromarray(np.array([[0x1234, 0xFF00]], np.uint16)).save("grey.png")
    assert motet.read_image("grey.png").tolist() == [[[0x12] * 3, [0xFF] * 3]]
    assert motet.read_image(PICTURE).dtype == np.uint8


def test_a_conversation_is_the_commands(tiny, run):
    model, clip, params = tiny("lfm3-audio"), motet.read_audio(CLIP), {"max_tokens": 24, "seed": 4}
    theirs = ["--audio", CLIP, "--text=Go on.", *flags(params), "--trace=trace", "-o", "a.wav"]
    printed = run("lfm3-audio", "talk", *theirs)["replies"]
    with model.talk(**params) as talk:
        talk.feed(clip[::-1])
        talk.drop_turn()
        assert talk.reply().ended == "empty"
        for piece in np.array_split(clip, 9):
            talk.feed(piece)
        replies = talk.reply(), talk.reply("Go on.")
    assert [(reply.text, reply.ended) for reply in replies] == [(reply["text"], reply["ended"]) for reply in printed]
    assert_equal(np.concatenate([reply.audio for reply in replies]), load_file("trace")["audio"].ravel())
    assert_equal(model.start("talk", turns=[{"audio": clip}, {"text": "Go on."}], **params).result().replies, replies)


def test_a_conversation_is_taken_up_again(tiny):
    def talk():
        return tiny("lfm3-audio").talk(max_tokens=12, written=True)  # Greedy, so the past alone decides a reply.

    clip, held, recalled, misremembered = motet.read_audio(CLIP), talk(), talk(), talk()
    recalled.recall("Who?", clip, reply=held.reply("Who?", clip))
    misremembered.recall("Who?", clip, reply="Something else.")
    want = held.reply("Go on.")
    assert_equal(recalled.reply("Go on."), want)
    assert misremembered.reply("Go on.").text != want.text


def test_a_reply_is_cut_by_an_interruption_or_by_the_next_turn(tiny):
    def second_reply(cut):
        with tiny("lfm3-audio").talk(max_tokens=40, seed=1) as talk:
            first = talk.stream(audio=motet.read_audio(CLIP))
            next(event for event in first if isinstance(event, events.Audio))
            cut(talk, first)
            second = talk.reply("Go on.")
            assert list(first) == []
            return second

    def interrupt(talk, first):
        talk.interrupt()
        assert list(first)[-1].reason == "interrupted"

    interrupted = second_reply(interrupt)
    assert interrupted.ended in ("end", "limit")
    assert_equal(second_reply(lambda talk, first: None), interrupted)
    with tiny("lfm3-audio").talk(max_tokens=40, seed=1) as talk:
        talk.stream("Never read.")
        assert talk.reply("Go on.").ended in ("end", "limit") and talk.reply().ended == "empty"


def test_jobs_advance_together_and_give_what_they_give_alone(tiny):
    model = tiny("heartmula")
    alone = [model.sing(seed=seed, **SONG) for seed in range(3)]
    first, second, held = (model.start("sing", seed=seed, **SONG) for seed in range(3))
    held.hold()
    seen = []
    assert_equal(first.result(on_event=seen.append), alone[0])
    assert_equal(np.concatenate([event.samples for event in seen if isinstance(event, events.Audio)]), alone[0].audio)
    assert_equal(np.concatenate([e.codes for e in second.poll() if isinstance(e, events.Codes)]), alone[1].codes)
    with pytest.raises(motet.BadInputError, match="held"):
        held.result()
    with pytest.raises(motet.BadInputError, match="events have been taken"):
        second.result()
    held.hold(False)
    while model.engine.step():
        pass
    assert_equal(held.result(), alone[2])


def test_an_engine_converts_and_inspects_as_the_command_does(command):
    reports = []
    with motet.Engine(threads=1, on_progress=lambda *report: reports.append(report)) as engine:
        engine.convert(MODELS["text"], "model.gguf", weights="f32")
        printed = command("inspect", "-m", "model.gguf", "--json").json
        for quick in (False, True):
            assert engine.inspect("model.gguf", quick=quick).items() <= printed.items()
        assert reports and all(0 <= done <= total for _, done, total in reports)
        with motet.Model("model.gguf", engine) as model:
            model.ask(request_of("text/llama")[2]["prompt"], raw=True, max_tokens=12, trace="trace")
            assert relative_error(load_file("trace")["tokens"], expected("text/llama")["tokens"]) == 0
            assert engine.memory("weights") > 0 and engine.memory("work") > 0
            engine.trim()
            assert engine.memory("work") == 0
        assert engine.memory("weights") == 0 and engine.info["threads"] == 1
        with pytest.raises(motet.BadInputError, match="nothing"):
            engine.bench(names="nothing")


def test_the_tokenizer_is_hugging_faces(tiny):
    text = "Où est\0le café? 🙂<|im_end|>"
    for tokenizer in (tiny("lfm3-audio").tokenizer, motet.Tokenizer(MODELS["lfm3-audio"] / "tokenizer.json")):
        ids = tokenizer.encode(text, markers=True)
        assert ids.tolist() == TOKENIZER.encode(text, add_special_tokens=False).ids
        assert ids[-1] not in tokenizer.encode(text) and tokenizer.decode(tokenizer.encode(text)) == text
        assert tokenizer.decode(tokenizer.encode("CHŒUR", lowercase=True)) == "chœur"
        assert tokenizer.pieces([-1, 2**31 - 1]) == [b"", b""] and tokenizer.encode("").size == 0
