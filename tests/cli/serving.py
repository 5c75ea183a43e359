"""A server on a free port of loopback, with a tiny model of each family, and ways to look at it."""

import io
import json
import signal
import socket
import ssl
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen

import httpx2
import openai
import soundfile
from parity_cases import PARITY
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families
from speech_files import HZ, wait_until

SOURCES = {
    "songs": PARITY / "heartmula" / "model",
    "speech": PARITY / "lfm3-audio" / "model",
    "masks": PARITY / "instructsam" / "model",
}
# It trusts no certificates: nothing here has one, and loading them takes longer than starting a server.
CLIENT = {"timeout": 120, "trust_env": False, "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}
QUICK_SONG = {"lyrics": "[Verse]\nla la", "tags": "organ", "codec_steps": 1, "codec_window": 7.44, "codec_guidance": 1}


def models(*names, **others):
    """Flags that serve these at f32, where a job gives the same alone as among others."""
    named = {name: SOURCES[name] for name in names} | others
    return ["--weights", "f32", *(word for name, path in named.items() for word in ("-m", f"{name}={path}"))]


def song(seconds, **more):
    """A request for a song of just this length."""
    return QUICK_SONG | {"min_seconds": seconds, "max_seconds": seconds} | more


def wav(samples, hz=HZ, format="WAV"):
    file = io.BytesIO()
    soundfile.write(file, samples, hz, format=format)
    return file.getvalue()


def picture():
    Image.effect_mandelbrot((40, 30), (-2, -1, 1, 1), 20).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def samples_of(data, dtype="int16"):
    return soundfile.read(io.BytesIO(data) if isinstance(data, bytes) else data, dtype=dtype)[0]


def events_of(response):
    """The JSON of each server-sent event."""
    for line in response.iter_lines():
        if line.startswith("data: ") and line != "data: [DONE]":
            yield json.loads(line.removeprefix("data: "))


def raw_post(path, request):
    body = json.dumps(request).encode()
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body


def refusal(response, status, *words):
    """Checks an error's status, shape and words, and returns it."""
    assert response.status_code == status, response.text
    error = response.json()["error"]
    assert set(error) == {"message", "type", "param", "code"}
    assert all(word in error["message"] for word in words), error
    return error


@dataclass
class Server:
    process: Popen
    url: str
    state: Path
    log: Path
    http: httpx2.Client
    openai: openai.OpenAI

    def connect(self):
        """A bare socket, for what no client would send."""
        return socket.create_connection(("127.0.0.1", int(self.url.rpartition(":")[2])), timeout=120)

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        families = text_string_to_metric_families(self.http.get("/metrics").raise_for_status().text)
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def logged(self, event):
        lines = [json.loads(line) for line in self.log.read_text().splitlines()]
        return [line for line in lines if line["event"] == event]

    def wait_until_idle(self):
        gauges = ("motet_jobs", "motet_requests_under_way", "motet_upload_bytes")
        wait_until(lambda: not any(map(self.metric, gauges)))

    def submit(self, request):
        return self.http.post("/v1/songs", json=request).raise_for_status().json()["id"]

    def song(self, id):
        return self.http.get(f"/v1/songs/{id}").raise_for_status().json()

    def finish(self, id):
        """The song, once it has ended."""
        wait_until(lambda: self.song(id)["finished_at"])
        return self.song(id)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """A sanitizer's finding makes the status other than 0."""
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(120) == 0, self.log.read_text()[-5000:]


@contextmanager
def serving(motet, *flags, folder=".", key=None, env=None, cap=None):
    """It must still be running at the end, and then stop cleanly, unless the test has ended it."""
    state, log = Path(folder, "state").resolve(), Path(folder, "server.log").resolve()
    env = {"MOTET_API_KEY": key, **(env or {})}
    with (
        log.open("wb") as errors,
        motet.start("serve", "--port", 0, "--state", state, *flags, stderr=errors, env=env, cap=cap) as process,
    ):
        try:
            url = process.stdout.readline().decode().strip().replace("0.0.0.0", "127.0.0.1")
            assert url, log.read_text()
            headers = {"Authorization": f"Bearer {key}"} if key else {}
            with (
                httpx2.Client(base_url=url, headers=headers, **CLIENT) as http,
                httpx2.Client(**CLIENT) as plain,
            ):
                client = openai.OpenAI(base_url=f"{url}/v1", api_key=key or "none", max_retries=0, http_client=plain)
                server = Server(process, url, state, log, http, client)
                yield server
            if process.returncode is None:
                server.stop()
        finally:
            process.kill()
