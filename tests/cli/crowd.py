"""Clients for test_serve_load.py. Each function that takes a Client is one visit, and checks what it is given."""

import base64
import http.client
import itertools
import json
import random
import re
import socket
import struct
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import httpx2
from serving import Server, picture, samples_of, song, wav
from speech_files import sound
from websockets.sync.client import connect

MAX_BODY = 200_000
AUDIO = wav(sound(0.3))
PCM = base64.b64encode(sound(0.3).tobytes()).decode()
FRAME = 1920  # Samples of speech.
FORMATS = ["wav", "flac", "mp3", "opus", "ogg"]
HANDSHAKE = (
    b"GET /v1/realtime HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)
EVENTS = [
    {"type": "input_audio_buffer.append", "audio": PCM},
    {"type": "input_audio_buffer.append", "audio": "AA=="},
    {"type": "input_audio_buffer.append", "audio": "?"},
    {"type": "input_audio_buffer.commit"},
    {"type": "input_audio_buffer.clear"},
    {"type": "response.create"},
    {"type": "response.create", "response": {"instructions": "Go on."}},
    {"type": "response.cancel"},
    {"type": "session.update", "session": {"type": "transcription"}},
    {"type": "session.update", "session": {"instructions": "Be brief.", "modalities": ["text"]}},
    {"type": "session.update", "session": {"turn_detection": {"type": "server_vad", "silence_duration_ms": 20}}},
    {"type": "session.update", "session": {"input_audio_transcription": {}, "turn_detection": None}},
    {"type": "session.update", "session": {"audio": {"input": {"format": {"rate": 8000}}, "output": {"speed": 2}}}},
    *(
        {"type": "conversation.item.create", "item": {"type": "message", "role": role, "content": [part]}}
        for role in ("user", "assistant", "system")
        for part in ({"type": "text", "text": "Hi"}, {"type": "input_audio", "audio": PCM})
    ),
    {"type": "no.such.event"},
    [],
]


class Stopping(Exception):
    """The server said that it is."""


def on_the_wire(method, path, **body):
    request = httpx2.Request(method, f"http://localhost{path}", **body)
    headers = b"".join(b"%s: %s\r\n" % header for header in request.headers.raw)
    return f"{method} {path} HTTP/1.1\r\n".encode() + headers + b"\r\n" + request.read()


def frame(event):
    """A client's WebSocket frame. Its mask is zero."""
    text = json.dumps(event).encode()
    length = bytes([0x80 | len(text)]) if len(text) < 126 else struct.pack("!BH", 0xFE, len(text))
    return b"\x81" + length + bytes(4) + text


@dataclass
class Client:
    server: Server
    rng: random.Random
    songs: dict = field(default_factory=dict)  # The statuses that each accepted song may end with, by id.

    @contextmanager
    def connection(self):
        """It ends with a close or a reset."""
        with self.server.connect() as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", self.rng.randrange(2), 0))
            yield connection

    def exchange(self, request, statuses=(200,), n_pauses=0):
        """The answer's body. Both ways, the bytes go in pieces with pauses between them."""
        with self.connection() as connection:
            cuts = [0, *sorted(self.rng.sample(range(len(request)), n_pauses)), len(request)]
            for start, end in itertools.pairwise(cuts):
                time.sleep(0.01 if start else 0)
                connection.sendall(request[start:end])
            with http.client.HTTPResponse(connection) as response:
                response.begin()
                body = b"".join(time.sleep(0.01) or response.read(7) for _ in range(n_pauses)) + response.read()
        if b"the server is stopping" in body:
            raise Stopping
        assert response.status in statuses, (request[:200], response.status, body[:500])
        return body

    def ask(self, method, path, statuses=(200,), **body):
        return self.exchange(on_the_wire(method, path, **body), statuses)

    def submit(self, seconds, *endings):
        request = song(seconds, format=self.rng.choice(FORMATS))
        id = json.loads(self.ask("POST", "/v1/songs", [202], json=request))["id"]
        self.songs[id] = endings
        return f"/v1/songs/{id}"


# ---- Jobs: a request that makes about so many tokens or frames, and a check of its answer ----


def is_json_with(key):
    return lambda body: key in json.loads(body)


def is_a_whole_stream(body):
    return body.endswith(b"data: [DONE]\n\n") and b'"error"' not in body


def speech(rng, length):
    format, delivery = rng.choice([*FORMATS, "pcm"]), rng.choice([None, "audio", "sse"])
    fields = {"input": "Hello.", "max_tokens": length, "response_format": format, "stream_format": delivery}
    fields["seed"] = rng.randrange(4)  # With some others, the tiny model says nothing.

    def is_sound(body):
        return len(body) % (2 * FRAME) == 0 < len(body) if format == "pcm" else len(body) > 100

    return on_the_wire("POST", "/v1/audio/speech", json=fields), is_a_whole_stream if delivery == "sse" else is_sound


def transcript(rng, length):
    path, streams = rng.choice(["/v1/audio/transcriptions", "/v1/audio/translations"]), rng.random() < 0.5
    fields = {"max_tokens": length, "language": "de", "stream": streams}
    request = on_the_wire("POST", path, data=fields, files={"file": AUDIO})
    return request, is_a_whole_stream if streams else is_json_with("text")


def chat(rng, length):
    heard = [{"type": "input_audio", "input_audio": {"data": base64.b64encode(AUDIO).decode()}}]
    fields = {"messages": [{"role": "user", "content": rng.choice(["Hi", heard])}], "max_tokens": length}
    fields |= {"stream": rng.random() < 0.5, "modalities": rng.choice([["text"], ["audio"], ["text", "audio"]])}
    request = on_the_wire("POST", "/v1/chat/completions", json=fields)
    return request, is_a_whole_stream if fields["stream"] else is_json_with("choices")


def masks(rng, length):
    fields = {"instruction": "the sky", "max_tokens": length} | rng.choice([{}, {"phrases": ["sky"], "threshold": 0}])
    return on_the_wire("POST", "/v1/segment", data=fields, files={"image": picture()}), is_json_with("answers")


def awaited_song(rng, length):
    seconds = min(0.08 * length, 60)
    request = on_the_wire("POST", "/v1/sound-generation", json={"params": song(seconds)})
    return request, lambda body: len(samples_of(body)) > 0


JOBS = [speech, speech, transcript, transcript, chat, chat, masks, awaited_song]
ENDLESS = 16000


# ---- Clients that see it through ----


def does_a_job(client, job=None, length=3, n_pauses=0):
    request, is_right = (job or client.rng.choice(JOBS))(client.rng, length)
    body = client.exchange(request, n_pauses=n_pauses)
    assert is_right(body), (request[:200], body[-500:])


def dawdles(client):
    does_a_job(client, n_pauses=12)


def looks_around(client):
    for path in ("/health", "/ready", "/metrics", "/openapi.json", "/v1/models", "/v1/models/speech", "/v1/songs"):
        client.ask("GET", path)
    for path in ("/", "/assets/openapi.json", "/v1/audio/voices"):
        client.ask("GET", path)
    client.ask("POST", "/v1/songs", [400], json=client.rng.choice([{"format": "?"}, {"seed": -1}, {"seed": "?"}]))
    for conversation in json.loads(client.ask("GET", "/v1/chat/conversations?limit=1"))["data"]:
        client.ask("DELETE", f"/v1/chat/conversations/{conversation['id']}", [200, 404])  # Another may be quicker.


def watches_a_song(client):
    path = client.submit(0.2, "done")
    assert b'"status":"done"' in client.ask("GET", f"{path}/events")
    assert client.ask("GET", f"{path}/codes").startswith(b"\x93NUMPY")
    assert len(samples_of(client.ask("GET", f"{path}/audio")))


def listens_to_a_song(client):
    assert len(samples_of(client.ask("GET", f"{client.submit(0.4, 'done')}/stream")))


def withdraws_a_song(client):
    """While others watch it and listen to it."""
    path, deletes = client.submit(600, "queued", "cancelled", None), client.rng.random() < 0.5
    with client.connection() as watcher, client.connection() as listener:
        watcher.sendall(on_the_wire("GET", f"{path}/events"))
        listener.sendall(on_the_wire("GET", f"{path}/stream"))
        time.sleep(client.rng.choice([0, 0.02, 0.2]))
        client.ask("DELETE", path) if deletes else client.ask("POST", f"{path}/cancel")
        client.songs[path.rpartition("/")[2]] = [None if deletes else "cancelled"]
        for connection in (watcher, listener):
            with http.client.HTTPResponse(connection) as response, suppress(http.client.IncompleteRead):
                response.begin()
                response.read()


def converses(client, length=3):
    with connect("ws://localhost/v1/realtime", sock=client.server.connect(), open_timeout=120) as session:
        settings = {"type": "session.update", "session": {"max_output_tokens": length}}
        for event in (settings, {"type": "input_audio_buffer.append", "audio": PCM}, {"type": "response.create"}):
            session.send(json.dumps(event))
        while (event := json.loads(session.recv(120)))["type"] != "response.done":
            if "the server is stopping" in str(event):
                raise Stopping
            assert event["type"] != "error", event
        assert event["response"]["status"] in ("completed", "incomplete")


# ---- Clients that do not ----


def leaves_while_sending(client):
    request = client.rng.choice([HANDSHAKE, *(job(client.rng, 3)[0] for job in JOBS)])
    with client.connection() as connection:
        connection.sendall(request[: client.rng.choice([0, 10, request.index(b"\r\n\r\n") + 3, len(request) - 1])])


def leaves_while_waiting(client):
    """Its job would last minutes. It is still queued, or its model is loading, or it has begun."""
    with client.connection() as connection:
        connection.sendall(client.rng.choice(JOBS)(client.rng, ENDLESS)[0])
        time.sleep(client.rng.choice([0, 0.005, 0.1]))


def leaves_while_reading(client):
    fields = {"input": "Hello.", "max_tokens": ENDLESS, "response_format": client.rng.choice(["pcm", "mp3"])}
    with client.connection() as connection:
        connection.sendall(on_the_wire("POST", "/v1/audio/speech", json=fields))
        connection.recv(client.rng.choice([1, 1000]), socket.MSG_WAITALL)


def leaves_a_song(client):
    path = client.submit(0.2, "done")
    with client.connection() as connection:
        connection.sendall(on_the_wire("GET", f"{path}/{client.rng.choice(['events', 'stream'])}"))
        time.sleep(client.rng.choice([0, 0.05]))


def babbles_and_leaves(client):
    """Events in no order, and then perhaps what is no frame, or half of one."""
    rng = client.rng
    ending = rng.choice(
        [b"", rng.randbytes(50), frame(EVENTS[0])[:99], b"\x88\x80" + bytes(4), b"\x81\xff" + b"\x7f" * 12]
    )
    with client.connection() as connection, suppress(ConnectionError):
        connection.sendall(HANDSHAKE)
        if rng.random() < 0.8:
            connection.recv(1)
        for event in rng.choices(EVENTS, k=12):
            connection.sendall(frame(event))
            time.sleep(rng.choice([0, 0, 0.02]))
        connection.sendall(ending)
        time.sleep(rng.choice([0, 0.05]))


def sends_a_bad_body(client):
    """Whole as HTTP has it, but cut short, noise, or too large."""
    rng = client.rng
    head, _, body = rng.choice(JOBS)(rng, 3)[0].partition(b"\r\n\r\n")
    body = rng.choice([body[: rng.randrange(len(body) * 3 // 4)], rng.randbytes(300), b"[" * 5000, bytes(MAX_BODY + 1)])
    framing, framed = b"Content-Length: %d" % len(body), body
    if body and rng.random() < 0.5:
        framing, framed = b"Transfer-Encoding: chunked", b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
    request = re.sub(rb"Content-Length: \d+", framing, head) + b"\r\n\r\n" + framed
    assert json.loads(client.exchange(request, [413 if len(body) > MAX_BODY else 400]))["error"]["message"]


def sends_what_is_not_http(client):
    head = b"POST /v1/songs HTTP/1.1\r\nHost: localhost\r\n"
    faults = [
        b"Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\nzz\r\n",
        b"Content-Length: -1\r\n\r\n",
        b"X: " + b"x" * 70_000,
    ]
    with client.connection() as connection, suppress(ConnectionError):
        connection.sendall(client.rng.choice([b"\x16\x03\x01\r\n\r\n", *(head + fault for fault in faults)]))
        assert not connection.recv(10).startswith(b"HTTP/1.1 2")


VISITS = [
    *[does_a_job] * 3,
    *[dawdles, looks_around, watches_a_song, listens_to_a_song, withdraws_a_song, converses],
    *[leaves_while_sending, leaves_while_waiting, leaves_while_waiting, leaves_while_reading, leaves_a_song],
    *[babbles_and_leaves, babbles_and_leaves, sends_a_bad_body, sends_a_bad_body, sends_what_is_not_http],
]
