"""A sound card for tests, behind the real PortAudio: ALSA's `file` plugin on two named pipes, served in real time.

Either fixture keeps the command from the machine's own devices.
"""

import fcntl
import os
import sys
import threading
import time
from contextlib import suppress

import numpy as np
import pytest

MICROPHONE_HZ, SPEAKER_HZ = 16000, 24000
BUFFERS_A_SECOND = 50  # As Motet asks for. ALSA takes one buffer in one read, and would not wait for the rest of it.
CONFIG = """pcm.default {{
    type asym
    capture.pcm {{ type file; slave.pcm {{ type null }}; format raw; file "/dev/null"; infile "{0}/microphone" }}
    playback.pcm {{ type file; slave.pcm {{ type null }}; format raw; file "{0}/speaker" }}
}}
"""


class SoundCard:
    """Mono floats both ways. The room is silent but for what `say` queues."""

    def __init__(self, folder):
        self.speed = 1  # Seconds of sound in a second.
        self.echo = 0  # How loudly the microphone hears the speaker.
        self._unsaid, self._played = np.zeros(0, np.float32), []
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._microphone, self._speaker = (self._pipe(folder / name) for name in ("microphone", "speaker"))
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    @staticmethod
    def _pipe(path):
        os.mkfifo(path)
        descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, 4096)
        return descriptor

    def say(self, samples):
        """Queues samples at 16 kHz. They wait for the microphone to open."""
        with self._lock:
            self._unsaid = np.concatenate([self._unsaid, samples], dtype=np.float32)

    def is_saying(self):
        return len(self._unsaid) > 0

    def played(self):
        """All that has come out of the speaker, with the silence around it."""
        return np.frombuffer(b"".join(self._played), np.float32)

    def _serve(self):
        n = MICROPHONE_HZ // BUFFERS_A_SECOND
        while not self._closing.is_set():
            heard = np.zeros(n, np.float32)
            with suppress(BlockingIOError):
                self._played.append(os.read(self._speaker, 4 * SPEAKER_HZ // BUFFERS_A_SECOND))
                out = np.frombuffer(self._played[-1], np.float32)
                heard += self.echo * out[np.arange(n) * len(out) // n]
            with self._lock, suppress(BlockingIOError):
                heard[: len(self._unsaid)] += self._unsaid[:n]
                os.write(self._microphone, heard.tobytes())
                self._unsaid = self._unsaid[n:]
            time.sleep(1 / BUFFERS_A_SECOND / self.speed)

    def close(self):
        self._closing.set()
        self._thread.join()
        os.close(self._microphone)
        os.close(self._speaker)


def use_config(text, folder, monkeypatch):
    if sys.platform != "linux":
        pytest.skip("the stand-in for a sound card needs ALSA")
    (folder / "alsa.conf").write_text(text)
    monkeypatch.setenv("ALSA_CONFIG_PATH", str(folder / "alsa.conf"))


@pytest.fixture
def no_sound_card(tmp_path_factory, monkeypatch):
    use_config("pcm.default { type asym }\n", tmp_path_factory.mktemp("alsa"), monkeypatch)


@pytest.fixture
def sound_card(motet, tmp_path_factory, monkeypatch):
    if b"libportaudio" not in motet.binary.read_bytes():
        pytest.skip("Motet was built without PortAudio")
    folder = tmp_path_factory.mktemp("alsa")
    use_config(CONFIG.format(folder), folder, monkeypatch)
    card = SoundCard(folder)
    yield card
    card.close()
