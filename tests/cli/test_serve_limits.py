"""The server's limits, just past each edge and under a cap on memory and CPU time. test_serve_guards.py tries those
that flags set."""

import json
import math
import select
from contextlib import ExitStack, suppress

import pytest
import websockets
from serving import models, raw_post, refusal, serving, song
from speech_files import wait_until
from websockets.sync.client import connect

MIB = 1 << 20
# Most of this is never touched: each connection's thread has a stack.
CAP, CROWDED_CAP = 1 << 30, 4 << 30
HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"


@pytest.fixture(scope="module")
def server(motet, tmp_path_factory):
    with serving(motet, *models("speech"), folder=tmp_path_factory.mktemp("limits"), cap=CAP) as running:
        yield running


@pytest.fixture(scope="module")
def api(server):
    return server.http.get("/openapi.json").json()


@pytest.fixture
def session(server):
    with connect(server.url.replace("http", "ws") + "/v1/realtime", proxy=None, max_size=None) as socket:
        yield socket


def next_error(session):
    return next(event["error"] for event in map(json.loads, session) if event["type"] == "error")


def status_of(socket):
    """None if the server has hung up."""
    with suppress(ConnectionResetError):
        return int(socket.recv(1 << 16)[9:12] or 0) or None


# ---- Every bound in the OpenAPI file ----


def resolved(api, schema):
    return api["components"]["schemas"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema


def least(api, schema):
    """A small value that fits."""
    schema = resolved(api, schema)
    if "anyOf" in schema or "enum" in schema:
        return schema["enum"][0] if "enum" in schema else least(api, schema["anyOf"][0])
    if "properties" in schema:
        return {key: least(api, schema["properties"][key]) for key in schema.get("required", [])}
    if "items" in schema:
        return [least(api, schema["items"])] * schema.get("minItems", 0)
    return "a" if "string" in schema.get("type", "") else schema.get("minimum", 0)


def excesses(api, schema, path=""):
    """Values that are just past one bound: each with the path that is at fault, and the bound."""
    schema = resolved(api, schema)
    for keyword, step in ("minimum", -1), ("maximum", 1):
        if (bound := schema.get(keyword)) is not None:
            yield bound + step if "integer" in schema["type"] else math.nextafter(bound, step * math.inf), path, bound
    for keyword, step in ("minLength", -1), ("maxLength", 1), ("minItems", -1), ("maxItems", 1):
        if (bound := schema.get(keyword)) is not None and bound + step >= 0:
            one = "a" if "Length" in keyword else [least(api, schema.get("items", {}))]
            yield one * (bound + step), path, bound or "not supported"
    for option in schema.get("anyOf", []):
        yield from excesses(api, option, path)
    for value, *fault in excesses(api, schema["items"], f"{path}[0]") if "items" in schema else []:
        yield [value], *fault
    for key, member in schema.get("properties", {}).items():
        for value, *fault in excesses(api, member, f"{path}.{key}".removeprefix(".")):
            yield least(api, schema) | {key: value}, *fault


def test_every_bound_on_a_request(server, api):
    n_tried = 0
    for route, method, operation in ((r, m, o) for r in api["paths"] for m, o in api["paths"][r].items()):
        query = {each["name"]: each["schema"] for each in operation.get("parameters", []) if each["in"] == "query"}
        bodies = operation.get("requestBody", {}).get("content", {})
        for kind, content in (bodies | {"query": {"schema": {"properties": query}}}).items():
            for value, path, bound in excesses(api, content["schema"]):
                way = {"query": {"params": value}, "application/json": {"json": value}}
                how = way.get(kind, {"data": value, "files": {"unused": b""}})
                assert refusal(server.http.request(method, route, **how), 400, path, f" {bound}")["param"] == path
                n_tried += 1
    assert n_tried >= 100


def test_every_bound_on_a_realtime_event(api, session):
    events = [schema for name, schema in api["components"]["schemas"].items() if name.startswith("Realtime")]
    cases = [case for schema in events if "event_id" in schema.get("properties", {}) for case in excesses(api, schema)]
    assert len(cases) > 20
    for event, path, bound in cases:
        session.send(json.dumps(event))
        error = next_error(session)
        assert error["param"] == path and f" {bound}" in error["message"]


# ---- Requests ----


def test_the_values_in_json_and_the_fields_in_a_form(server):
    for n_more, status in (0, 400), (1, 413):
        values = server.http.post("/v1/audio/speech", json=[0] * (100_000 + n_more))
        refusal(values, status, "over 100000 values; send fewer" if n_more else "of the type")
        fields = server.http.post("/v1/segment", data={"unused": [""] * (999 + n_more)}, files={"other": b""})
        refusal(fields, status, "over 1000 fields; send fewer" if n_more else "image is missing")


def test_the_headers(server):
    for n_bytes, status in (15_000, 200), (32 << 10, 431):
        with server.connect() as socket:
            socket.sendall(HEALTH[:-2] + b"Filler: " + b"a" * n_bytes + b"\r\n\r\n")
            assert status_of(socket) == status


def test_a_forms_headers(server):
    def post(n_bytes):
        headers = b'\r\nContent-Disposition: form-data; name="other"\r\nFiller: '.ljust(n_bytes - 4, b"a")
        form = b"--mark" + headers + b"\r\n\r\n\r\n--mark--\r\n"
        kind = {"Content-Type": "multipart/form-data; boundary=mark"}
        return server.http.post("/v1/segment", content=form, headers=kind)

    refusal(post(16 << 10), 400, "image is missing")
    refusal(post((16 << 10) + 1), 400, "headers over 16 KiB")


def test_all_uploads_together(motet):
    """Each of these is one byte short of its end, so the server must hold it."""
    n_bytes = 64 * MIB
    start = f"POST /v1/audio/speech HTTP/1.1\r\nHost: localhost\r\nContent-Length: {n_bytes + 1}\r\n\r\n".encode()
    flags = ("--max-audio-seconds", 60, "--max-pixels", "1M")
    with serving(motet, *models("speech"), *flags, cap=CROWDED_CAP) as server:
        with ExitStack() as stack:
            for _ in range(16):
                stack.enter_context(server.connect()).sendall(start + bytes(n_bytes))
            wait_until(lambda: server.metric("motet_upload_bytes") == 1 << 30)
            refusal(server.http.post("/v1/audio/speech", content=b"7"), 429, "uploads fill")
        server.wait_until_idle()
        refusal(server.http.post("/v1/audio/speech", content=b"7"), 400, "of the type")


def add_item(session, role, text):
    part = {"type": "input_text" if role == "user" else "output_text", "text": text}
    item = {"type": "message", "role": role, "content": [part]}
    session.send(json.dumps({"type": "conversation.item.create", "item": item}))


def test_a_turns_text(session):
    add_item(session, "user", "a" * (MIB + 1))
    assert "1048576 bytes; shorten it" in next_error(session)["message"]
    add_item(session, "user", "a" * MIB)
    assert json.loads(session.recv())["type"] == "conversation.item.added"


def test_a_sessions_earlier_turns(session):
    add_item(session, "user", "a" * MIB)
    add_item(session, "assistant", "a" * (3 * MIB + 1))
    assert "4194304 bytes; leave out" in next_error(session)["message"]


def test_a_sockets_message(session):
    session.send(b" " * 16 * MIB)
    assert "not JSON" in next_error(session)["message"]
    with pytest.raises(websockets.ConnectionClosedError, match="1009"):
        session.send(b" " * (16 * MIB + 1))
        list(session)


# ---- Connections ----


def test_watchers_and_connections(motet):
    with serving(motet, *models("songs"), "--max-queue", 1, cap=CROWDED_CAP) as server, ExitStack() as stack:

        def ask(request):
            socket = stack.enter_context(server.connect())
            socket.sendall(request)
            return status_of(socket)

        id = server.submit(song(600, codec_steps=200))  # Its connection stays open.
        watch = HEALTH.replace(b"/health", f"/v1/songs/{id}/events".encode())
        assert [ask(watch) for _ in range(128)] == [200] * 128
        refusal(server.http.get(f"/v1/songs/{id}/events"), 503, "128 clients", "poll")
        assert [ask(HEALTH) for _ in range(129)] == [200] * 128 + [None]


def test_a_request_that_trickles_is_dropped_but_not_one_that_has_earned_its_time(motet):
    post = b"POST /v1/audio/speech HTTP/1.1\r\nHost: localhost\r\n"
    beginnings = {
        "first line": b"GET /",
        "headers": post + b"Filler: ",
        "a second request": HEALTH + post + b"Filler: ",
        "body": post + b"Content-Length: 5000\r\n\r\n",
        "a chunk's extension": post + b"Transfer-Encoding: chunked\r\n\r\n1;",
        "a trailer": post + b"Transfer-Encoding: chunked\r\n\r\n0\r\nFiller: ",
    }
    rest = raw_post("/v1/audio/speech", {"input": "Hi", "max_tokens": 1, "unused": "a" * 200_000})
    with serving(motet, *models("speech"), "--idle-seconds", 2, cap=CAP) as server, ExitStack() as stack:
        steady = stack.enter_context(server.connect())
        steady.sendall(rest[:-1000])
        trickling = {stack.enter_context(server.connect()): name for name in beginnings}
        for socket, name in trickling.items():
            socket.sendall(beginnings[name])
        for at in range(-1000, -700):
            steady.sendall(rest[at : at + 1])
            for socket in select.select(trickling, [], [], 0.1)[0]:
                if status_of(socket) is None:
                    del trickling[socket]
            if not trickling:
                break
            for socket in trickling:
                with suppress(ConnectionError):
                    socket.sendall(b"a")
        assert list(trickling.values()) == []
        steady.sendall(rest[at + 1 :])
        assert status_of(steady) == 200
