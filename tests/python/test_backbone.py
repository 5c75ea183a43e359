"""The backbone API: the reference's numbers, and what must hold for any weights."""

import motet
import numpy as np
import pytest
from motet import Rows
from motet._abi import lib
from parity_cases import EQUAL, PARITY, relative_error
from tiny_models import MODELS, PICTURE, assert_equal, expected

STACKS = [(family, "backbone") for family in MODELS] + [("heartmula", "depth"), ("lfm3-audio", "depth")]
TABLES = ["text", "audio", "unconditional", "queries", "depth.mask", "depth.0", "depth.11"]
HEADS = [("text", 0), ("audio", 0), ("audio", 1), ("style", 0), ("depth", 0)]
N_PARTS = {"heartmula": 6, "lfm3-audio": 9, "instructsam": 3, "text": 2}


def assert_as_expected(got, case, tensor):
    ((label, want),) = [item for item in expected(case).items() if item[0].partition("@")[0] == tensor]
    assert relative_error(got[..., :: int(label.partition("@")[2] or 1)], want) < EQUAL


def test_a_text_models_logits_are_the_references(tiny):
    model, want = tiny("text"), expected("text/llama")
    ids = np.concatenate([want["prompt.ids"], want["tokens"][:-1]])
    states = model.stack().sequence(len(ids)).append(model.embed("text", ids), taps=range(-len(want["tokens"]), 0))
    assert_as_expected(model.head("text", states), "text/llama", "text.logits")


def test_a_guided_frame_loop_gives_the_references_codes(tiny):
    model, want = tiny("heartmula"), expected("heartmula/greedy-cap")
    backbone, depth, n_books = model.stack(), model.stack("depth"), model.sizes["codebooks"]
    prompt = model.embed("text", np.maximum(want["prompt.ids"], 0))
    prompt[want["prompt.ids"] == -1] = model.head("style", np.zeros((1, model.sizes["style_width"])))

    def step(stack, branches, *rows):
        return np.concatenate(stack.run(*(Rows(*pair, taps=[-1]) for pair in zip(branches, rows, strict=True))))

    def likeliest(states, book):
        conditional, unconditional = model.head("audio", states, book)
        return np.argmax(unconditional + 1.5 * (conditional - unconditional))

    branches = [backbone.sequence(len(prompt) + 8) for _ in range(2)]
    states = step(backbone, branches, prompt, model.embed("unconditional", [0] * len(prompt)))
    for wanted in want["codes"][:4]:
        inner, frame = [depth.sequence(n_books) for _ in range(2)], [likeliest(states, 0)]
        step(depth, inner, states[:1], states[1:])
        for book in range(1, n_books):
            row = model.embed("audio", [np.where(np.arange(n_books) == book - 1, frame[-1], -1)])
            frame.append(likeliest(step(depth, inner, row, row), book))
        assert frame == wanted.tolist()
        states = step(backbone, branches, *[model.embed("audio", [frame])] * 2)


def test_a_prompt_with_audio_gives_the_references_logits(tiny):
    model, case = tiny("lfm3-audio"), "lfm3-audio/transcribe-greedy"
    rows, want = model.encode_audio(motet.read_audio(PARITY / case / "clip.wav")), expected(case)
    assert_as_expected(rows, case, "audio.rows")
    prompt = model.embed_prompt(np.concatenate([want["prompt.ids"], want["tokens"][:-1]]), rows)
    states = model.stack().sequence(len(prompt)).append(prompt)[-len(want["tokens"]) :]
    assert_as_expected(model.head("text", states), case, "text.logits")
    frames = np.arange(2 * model.sizes["codebooks"]).reshape(2, -1)
    places = model.tokenizer.encode("<|audio_out|>" * 2, markers=True)
    assert_equal(model.embed_prompt(places, frames=frames), model.embed("audio", frames))


def test_an_images_queries_are_the_references(tiny, root):
    model = tiny("instructsam")
    sizes, n_slots = model.sizes, model.sizes["slots"]

    def text(words):
        return model.embed("text", model.tokenizer.encode(words, markers=True))

    def markers(*names):
        return model.embed("text", [sizes[f"{name}_id"] for name in names])

    rows, additions = model.image(motet.read_image(PICTURE)).encode()
    request = text("Please segment 'the red circle' in this image.<|im_end|>\n<|im_start|>assistant\n")
    after = np.concatenate([markers("vision_end"), request, markers("phrase_start"), text("the red circle")])
    prefix = model.stack().sequence(len(rows) + 200)
    before = text("<|im_start|>user\n<|vision_start|>")
    prefix.stack.run(Rows(prefix, before), Rows(prefix, rows, additions=additions), Rows(prefix, after, taps=[]))

    queries, taps = model.embed("queries", range(n_slots)), range(2, 2 + n_slots)
    block = np.concatenate([markers("phrase_end", "mask_start"), queries, markers("mask_end")])
    end = len(prefix) + len(block)
    seeing = {"positions": np.arange(len(prefix), end) + 1, "n_visible": [0, 0] + [end] * (n_slots + 1)}
    states = prefix.fork().append(block, taps=taps, **seeing)
    assert relative_error(states, expected("instructsam/one-phrase")["query.states"][0]) < EQUAL
    assert relative_error(prefix.append(block, taps=taps), np.load(root / "tests/data/causal-query-states.npy")) < EQUAL


@pytest.mark.parametrize(("family", "name"), STACKS)
@pytest.mark.parametrize("seed", range(3))
def test_chunks_forks_and_shared_passes_equal_one_prefill(tiny, family, name, seed):
    model, random = tiny(family), np.random.default_rng(seed)
    stack, count = model.stack(name), min(150, model.sizes[f"{name}.context"])
    rows, other = random.normal(size=(2, count, model.sizes[f"{name}.input_width"]))
    sequence = stack.sequence(count)
    whole = sequence.append(rows)
    assert whole.shape == (count, model.sizes[f"{name}.width"]) and len(sequence) == sequence.capacity == count

    sequence.clear()
    first, second = sorted(random.integers(0, count + 1, 2))
    start = sequence.append(rows[:first])
    fork = sequence.fork()
    parts = Rows(fork, rows[first:second]), Rows(sequence, other[first:]), Rows(fork, np.asfortranarray(rows)[second:])
    middle, diverged, end = stack.run(*parts)
    assert_equal(np.concatenate([start, middle, end]), whole)
    assert_equal(diverged, stack.sequence(count).append(np.concatenate([rows[:first], other[first:]]))[first:])
    taps = random.integers(-count, count, 5)
    assert_equal(stack.sequence(count).append(rows, taps=taps), whole[taps])


@pytest.mark.parametrize("family", MODELS)
def test_every_table_and_head_has_the_width_that_the_library_reads_and_writes(tiny, family):
    """No function gives these widths, so the package knows them itself. Were one short, C would pass an array's end."""
    model, room, n_parts = tiny(family), 1 << 16, 0

    def written_by(function, *arguments):
        out = np.full(room, np.nan, np.float32)
        failed = function(model._pointer, *arguments, 2, out.ctypes.data, None)
        return None if failed else out[~np.isnan(out)]

    ids, inputs = np.zeros(64, np.int32), np.random.default_rng(0).normal(size=room).astype(np.float32)
    for table in TABLES:
        if (want := written_by(lib.motet_model_embed, table.encode(), ids.ctypes.data)) is not None:
            got = model.embed(table, np.zeros((2, model.sizes["codebooks"]) if table == "audio" else 2, int))
            assert np.array_equal(got.ravel(), want)
            n_parts += 1
    for head, index in HEADS:
        if (want := written_by(lib.motet_model_head, head.encode(), index, inputs.ctypes.data)) is not None:
            with pytest.raises(motet.BadInputError, match=r"shape \[rows, \d+\]") as refusal:
                model.head(head, np.zeros((1, 0)), index)
            width = int(str(refusal.value).split("rows, ")[1].split("]")[0])
            assert np.array_equal(model.head(head, inputs[: 2 * width].reshape(2, width), index).ravel(), want)
            n_parts += 1
    assert n_parts == N_PARTS[family]


def test_rows_that_are_refused_change_nothing(tiny):
    model = tiny("heartmula")
    stack, width = model.stack(), model.sizes["backbone.width"]
    sequence, rows = stack.sequence(4), np.ones((2, width))
    for wrong in [
        Rows(sequence, np.ones((3, width))),
        Rows(sequence, np.ones((1, width + 1))),
        Rows(sequence, np.ones(width)),
        Rows(sequence, rows * np.nan),
        Rows(sequence, rows * 1e300),
        Rows(sequence, rows, taps=[2]),
        Rows(sequence, rows, taps=[True, False]),
        Rows(sequence, rows, positions=[0]),
        Rows(sequence, rows, positions=[0, 2**32]),
        Rows(sequence, rows, positions=[0, -1]),
        Rows(sequence, rows, n_visible=[9, 9]),
        Rows(sequence, rows, n_visible=[-1, -1]),
        Rows(sequence, rows, additions=np.ones((2, 1, width - 1))),
        Rows(sequence, rows, additions=np.ones((2, 99, width))),
        Rows(model.stack("depth").sequence(4), rows),
        Rows(tiny("text").stack().sequence(4), rows),
        Rows(stack, rows),
        (sequence, rows),
    ]:
        with pytest.raises(motet.BadInputError):
            stack.run(Rows(sequence, rows), wrong)
        assert len(sequence) == 0
    assert stack.run() == []
