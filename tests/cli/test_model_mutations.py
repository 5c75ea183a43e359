"""Damaged headers and configs never crash the command. MOTET_TEST_MUTATIONS=2000 makes a long run."""

import json
import os
import random
import re

import pytest
from model_files import (
    ASK,
    LLAMA,
    SEGMENT,
    SEGMENT_MODEL,
    SING,
    SONG_GGUF,
    SONG_MODEL,
    SPEECH_GGUF,
    SPEECH_MODEL,
    TALK,
    TEXT_MODELS,
    VERSION_1,
    copy,
)

N_MUTATIONS = int(os.environ.get("MOTET_TEST_MUTATIONS", 12))
ODD_VALUES = [
    None,
    True,
    "",
    "llama3",
    [],
    [0],
    {},
    -1,
    0,
    1,
    2,
    3,
    7,
    0.5,
    255,
    1 << 16,
    1 << 24,
    1 << 31,
    1 << 62,
    1e300,
]


def mutate_json(data, rng):
    root = json.loads(data)
    holder, key = root, rng.choice(list(root))
    while isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.8:
        holder = holder[key]
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
    old = holder[key]
    is_scaled = isinstance(old, int) and rng.random() < 0.4
    holder[key] = rng.choice([old + 1, old - 1, old * 2, old // 2] if is_scaled else ODD_VALUES)
    return json.dumps(root).encode()


def mutate_safetensors(data, rng):
    end = 8 + int.from_bytes(data[:8], "little")
    header = mutate_json(data[8:end], rng)
    return len(header).to_bytes(8, "little") + header + data[end:]


def mutate_gguf(data, rng):
    """A byte near the start or the end of a key's or a tensor's name, where the lengths, types and sizes are."""
    names = [*re.finditer(rb"[\x04-\x3f]\0{7}[a-z_][\w./]{3,}(?=[\0-\x0c]\0\0\0)", data[:200_000])]
    keys = [name for name in names if re.match(rb"general|llama|qwen3|tokenizer|motet|audiocpp|lfm3|clip", name[0][8:])]
    name = rng.choice(rng.choice([keys, names]))
    at = rng.choice(
        [name.start() + rng.choice([0, 7, 8, 9]), name.end() + 4 * rng.randrange(8) + rng.choice([0, 0, 0, 3])]
    )
    return data[:at] + bytes([rng.choice([0, 1, 2, 8, 9, 255, data[at] ^ 1, rng.randrange(256)])]) + data[at + 1 :]


@pytest.mark.parametrize(
    ("task", "source", "pattern", "mutate"),
    [
        (ASK, LLAMA, "*config.json", mutate_json),
        (ASK, TEXT_MODELS / "qwen3", "config.json", mutate_json),
        (ASK, LLAMA, "*.safetensors", mutate_safetensors),
        (ASK, TEXT_MODELS / "llama-q8_0.gguf", None, mutate_gguf),
        (ASK, VERSION_1 / "text-from-gguf.gguf", None, mutate_gguf),
        (SING, SONG_MODEL, "*config.json", mutate_json),
        (SING, SONG_GGUF, None, mutate_gguf),
        (SING, VERSION_1 / "heartmula.gguf", None, mutate_gguf),
        (TALK, SPEECH_MODEL, "*config.json", mutate_json),
        (TALK, SPEECH_MODEL, "*.safetensors", mutate_safetensors),
        (TALK, SPEECH_GGUF.parent, "*.gguf", mutate_gguf),
        (SEGMENT, SEGMENT_MODEL, "config.json", mutate_json),
        (SEGMENT, SEGMENT_MODEL, "*.safetensors", mutate_safetensors),
    ],
)
def test_a_mutated_model_runs_or_is_refused_but_never_crashes(motet, task, source, pattern, mutate):
    model = copy(source)
    paths = sorted(model.rglob(pattern)) if pattern else [model]
    if source == SPEECH_GGUF.parent:
        model /= SPEECH_GGUF.name
    n_refused = 0
    for seed in range(N_MUTATIONS):
        rng = random.Random(seed)
        path = rng.choice(paths)
        whole = path.read_bytes()
        path.write_bytes(mutate(whole, rng))
        result = motet(*task, "-m", model, "--weights", rng.choice(["native", "q8_0"]), status=None)
        path.write_bytes(whole)
        is_clean = result.status == 0 or (
            result.status in (1, 2) and result.stderr.splitlines()[-1].startswith("motet: ")
        )
        assert is_clean, f"seed {seed}: {result.stderr}"
        assert "runtime error" not in result.stderr, f"seed {seed}"
        n_refused += result.status == 2
    assert n_refused
