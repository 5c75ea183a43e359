"""What the tests of speech share. The model is tiny and random, so a replay puts chosen words in its mouth."""

import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
from safetensors.numpy import save_file
from tokenizers import Tokenizer

CASES = Path(__file__).resolve().parents[1] / "parity" / "lfm3-audio"
MODEL = ("-m", CASES / "model", "--weights", "f32")
NO_MODEL = ("-m", "./no-such-model")  # A fault that is reported instead of this one was found before any download.
TOKENIZER = Tokenizer.from_file(str(CASES / "model" / "tokenizer.json"))
HZ = 16000


def sound(seconds, seed=0):
    """Noise as loud as speech, in 16 bits."""
    return np.random.default_rng(seed).normal(0, 3000, round(seconds * HZ)).astype(np.int16)


def silence(seconds):
    return np.zeros(round(seconds * HZ), np.int16)


def record(path, *parts):
    Path(path).parent.mkdir(exist_ok=True)
    soundfile.write(path, np.concatenate(parts), HZ)
    return path


def saying(*texts, end="<|im_end|>"):
    """Flags that make the model write each text in turn."""
    ids = TOKENIZER.encode("".join(text + end for text in texts), add_special_tokens=False).ids
    save_file({"tokens": np.array(ids, np.int32)}, "replay")
    return ("--replay", "replay")


@contextmanager
def running(motet, *flags, **popen):
    """A process that a failing test does not wait for."""
    with motet.start(*flags, **popen) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(is_so):
    deadline = time.monotonic() + 120
    while not is_so():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def read_until(stream, wanted):
    """What a pipe gives, up to and including the bytes that are wanted."""
    got = b""
    while not got.endswith(wanted):
        byte = stream.read(1)
        assert byte, f"the stream ended before {wanted!r}: {got!r}"
        got += byte
    return got
