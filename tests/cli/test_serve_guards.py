"""Running a server: who may use it, its limits, its models, and how it stops."""

import base64
import json
import signal
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx2
import pytest
from segment_files import draw
from serving import SOURCES, events_of, models, raw_post, refusal, serving, song, wav
from speech_files import running, silence, sound, wait_until

# With no end in sight: each sentence is spoken by itself.
ENDLESS = {"input": "Go on and on. " * 4600, "response_format": "pcm"}
SHORT = {"input": "Hello.", "response_format": "pcm", "max_tokens": 3, "seed": 11}
LIMITS = ["--max-body", "200K", "--max-audio-seconds", 2, "--max-pixels", 48 * 36]


@pytest.fixture(scope="module")
def server(motet, tmp_path_factory):
    flags = [*models("speech", "masks"), *LIMITS, "--allow-host", "music.example", "--allow-host", "other.example:8443"]
    with serving(motet, *flags, key="s3cret", folder=tmp_path_factory.mktemp("guards"), cap=1 << 30) as running:
        yield running


def status_line(socket):
    with socket.makefile("rb") as answer:
        return answer.readline().decode()


# ---- Who may use it ----


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1", "Origin": "http://[::1]:1"}, 200),
        ({"Host": "MUSIC.example", "Origin": "https://music.example", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": "https://other.example:8443"}, 200),  # A proxy that rewrites Host.
        ({"Origin": "https://other.example"}, 403),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "rebound.example", "Origin": "http://rebound.example"}, 403),
        ({"Host": "localhost.rebound.example"}, 403),
        ({"Host": "localhost:80@rebound.example"}, 403),
        ({"Host": "192.0.2.1"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Origin": "https://music.example.rebound.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
def test_a_page_elsewhere_cannot_drive_it(server, headers, status):
    assert server.http.get("/v1/models", headers=headers).status_code == status
    assert server.http.post("/v1/audio/speech", json=SHORT, headers=headers).status_code == status


def test_all_but_the_page_and_the_probes_need_the_key(server):
    paths = server.http.get("/openapi.json").json()["paths"]
    with httpx2.Client(base_url=server.url, trust_env=False) as stranger:
        statuses = {path: stranger.request(method, path).status_code for path in paths for method in paths[path]}
        assert {path for path, status in statuses.items() if status != 401} == {
            "/",
            "/assets/{name}",
            "/health",
            "/ready",
            "/openapi.json",
        }
        for wrong in ("Bearer s3cre", "Bearer s3cret2", "s3cret", "Basic s3cret"):
            assert (
                refusal(stranger.get("/v1/models", headers={"Authorization": wrong}), 401)["code"] == "invalid_api_key"
            )
        assert stranger.get("/v1/models", headers={"xi-api-key": "s3cret"}).is_success
        assert stranger.get("/", headers={"Sec-Fetch-Site": "cross-site"}).is_success  # A link.
    assert "s3cret" not in server.log.read_text()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--host 0.0.0.0", "needs a key"),
        ("--api-key=", "not empty"),
        ("--allow-host https://a.example", "one NAME"),
        ("--port 65536", "whole number from 0 to 65535"),
        ("--max-body 1X", "a size"),
        ("--keep-days nan", "a number"),
        ("-m ./typo", "no such file"),
        ("-m mini -m mini", "name them apart"),
        ("-m =mini", "NAME=MODEL"),
        ("--state /dev/null/state", "can be written"),
    ],
)
def test_bad_flags_are_refused_before_it_serves(motet, flags, words):
    result = motet("serve", "--port", 0, "--state", "state", *flags.split(), status=2, env={"MOTET_API_KEY": None})
    assert words in result.stderr
    assert not result.stdout


def test_a_request_names_no_path_and_nothing_to_download(server):
    for name in (str(SOURCES["speech"]), "mini", "../model", "HuggingFaceTB/SmolLM2-135M-Instruct"):
        assert (
            refusal(server.http.post("/v1/audio/speech", json=SHORT | {"model": name}), 404)["code"]
            == "model_not_found"
        )
    plain = server.http.post("/v1/audio/speech", json=SHORT).content
    for key in ("trace", "replay", "codec", "text"):
        assert server.http.post("/v1/audio/speech", json=SHORT | {key: str(Path("file").resolve())}).content == plain
    assert not Path("file").exists()
    refusal(server.http.get("/assets/..%2f..%2fetc%2fpasswd"), 404)


# ---- Limits ----


def test_the_limit_on_a_body_is_exact_however_it_is_sent(server):
    fits = json.dumps(SHORT).encode().ljust(200_000)
    assert server.http.post("/v1/audio/speech", content=fits).is_success
    assert server.http.post("/v1/audio/speech", content=iter([fits])).is_success
    for body in (fits + b" ", iter([fits, b" "]), bytes(30_000_000)):
        refusal(server.http.post("/v1/audio/speech", content=body), 413, "200000 bytes", "--max-body")
    with server.connect() as socket:  # At once, with nothing sent.
        socket.sendall(b"POST /v1/audio/speech HTTP/1.1\r\nHost: localhost\r\nX-Api-Key: s3cret\r\n")
        socket.sendall(b"Content-Length: 99999999999\r\n\r\n")
        assert "413" in status_line(socket)
    refusal(server.http.post("/v1/audio/speech", content=b"[" + b"," * 100_001), 413, "values")


def test_the_limit_on_audio_goes_by_what_it_holds(server):
    def transcribe(file):
        return server.http.post("/v1/audio/transcriptions", files={"file": file}, data={"max_tokens": 1})

    assert transcribe(wav(sound(2))).is_success
    refusal(transcribe(wav(sound(2.001))), 413, "limit of 2 s")
    refusal(transcribe(wav(silence(3000), format="FLAC")), 413, "limit of 2 s")
    clip = {"type": "input_audio", "input_audio": {"data": base64.b64encode(wav(sound(1.1))).decode()}}
    refusal(server.http.post("/v1/chat/completions", json={"messages": [{"role": "user", "content": [clip]}] * 2}), 413)
    refusal(transcribe(b"Not audio."), 400, "not audio")
    assert "cut short" in transcribe(wav(sound(1))[:-9000]).json()["notices"][0]


def test_the_limit_on_pixels_comes_before_decoding(server):
    def segment(image):
        return server.http.post("/v1/segment", files={"image": image}, data={"phrases": "a"})

    fits = Path(draw("a.png", size=(48, 36))).read_bytes()
    assert segment(fits).is_success
    refusal(segment(Path(draw("b.jpg", size=(49, 36))).read_bytes()), 413, "49 x 36")
    header = b"IHDR" + struct.pack(">II", 60000, 60000) + fits[24:29]
    refusal(segment(fits[:12] + header + struct.pack(">I", zlib.crc32(header)) + fits[33:]), 413, "60000 x 60000")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"", "not JSON"),
        (b'{"input": "a",}', "line 1"),
        (b'{"input": "\xff"}', "UTF-8"),
        (b'{"input": "a\\u0000"}', "NUL"),
        (b"[" * 5000, "not JSON"),
        (b"[]", 'of the type "object"'),
        (b"{}", "input is missing"),
        (b'{"input": " "}', "nothing to say"),
        (b'{"input": "a", "speed": 5}', "speed must be at most 4"),
        (b'{"input": "a", "seed": 1.5}', "seed must be of the type"),
        (b'{"input": "a", "voice": "bob"}', "voice must be one of"),
    ],
    ids=range(11),
)
def test_a_bad_body_is_told_what_is_wrong(server, body, words):
    refusal(server.http.post("/v1/audio/speech", content=body), 400, words)


def test_a_full_queue_gets_429_and_a_client_that_leaves_frees_its_place(motet):
    with serving(motet, *models("speech", "songs"), "--max-queue", 3) as server:
        with ExitStack() as stack:
            for format in ("pcm", "wav", "mp3"):  # Streamed and not.
                stack.enter_context(server.connect()).sendall(
                    raw_post("/v1/audio/speech", ENDLESS | {"response_format": format})
                )
            wait_until(lambda: server.metric("motet_jobs", state="running") == 3)
            response = server.http.post("/v1/audio/speech", json=SHORT)
            assert (refusal(response, 429, "limit of 3")["type"], response.headers["retry-after"]) == (
                "rate_limit_error",
                "2",
            )
            refusal(server.http.get("/ready"), 503, "queue is full")
            assert server.http.get("/health").is_success
        server.wait_until_idle()
        assert server.http.get("/ready").is_success
        assert server.metric("motet_requests_total", status="499") == 3
        wait_until(lambda: server.metric("motet_memory_bytes", kind="cache") == 0)

        for _ in range(3):
            server.submit(song(600))
        refusal(server.http.post("/v1/songs", json=song(1)), 429, "3 songs are waiting")


def test_a_client_that_is_idle_is_dropped_but_not_one_that_waits_for_us(motet):
    with serving(motet, *models("speech"), "--idle-seconds", 1, "--jobs", 1, "--wait-seconds", 2.5) as server:
        with server.connect() as silent, server.connect() as halting, server.connect() as busy:
            halting.sendall(raw_post("/v1/audio/speech", SHORT)[:-5])
            busy.sendall(raw_post("/v1/audio/speech", ENDLESS | {"response_format": "wav"}))
            wait_until(lambda: server.metric("motet_jobs", state="running") == 1)
            refusal(
                server.http.post("/v1/audio/speech", json=SHORT | {"response_format": "wav"}),
                503,
                "waited 2.5 s for its turn",
            )
            assert silent.recv(1) == halting.recv(1) == b""
        server.wait_until_idle()


# ---- Models ----


def test_with_no_configuration_it_serves_the_miniature_and_says_how_to_get_the_rest(motet, tmp_path):
    env = dict.fromkeys(("XDG_STATE_HOME", "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "MOTET_API_KEY")) | {
        "HOME": tmp_path
    }
    with ExitStack() as stack:
        for number in (1, 2):
            process = stack.enter_context(running(motet, "serve", "--port", 0, "--json", env=env))
            url = json.loads(process.stdout.readline())["url"]
            assert Path(f".local/state/motet/server-{number}/motet.db").exists()
        assert url.startswith("http://127.0.0.1:")
        http = stack.enter_context(httpx2.Client(base_url=url, trust_env=False, timeout=120))
        assert [model["id"] for model in http.get("/v1/models").json()["data"] if model["status"] != "missing"] == [
            "mini"
        ]
        refusal(
            http.post("/v1/audio/speech", json=SHORT | {"model": "tts-1"}),
            404,
            "motet pull -m LiquidAI/LFM3-Audio-2B-GGUF",
        )
        refusal(http.post("/v1/audio/translations", files={"file": b""}), 404, "motet pull -m openai/whisper-small")
        refusal(http.post("/v1/songs", json={}), 404, "motet pull -m HeartMuLa/")
        assert http.post("/v1/sound-generation", json={"model_id": "mini", "params": song(0.2)}).content.startswith(
            b"RIFF"
        )
    assert not Path(".cache/huggingface").exists()


def test_a_listed_model_is_served_once_it_has_been_pulled(motet, tmp_path):
    name, env = "openai/whisper-tiny", {"HF_HUB_CACHE": tmp_path / "hub"}
    pulled = Path(motet("pull", "-m", name, "--json").json["path"]).parents[1]
    with serving(motet, "-m", name, env=env) as server:
        upload = {"files": {"file": wav(silence(1))}, "data": {"model": name}}
        refusal(server.http.post("/v1/audio/transcriptions", **upload), 404, f"motet pull -m {name}")
        refusal(server.http.post("/v1/audio/speech", json=SHORT), 404, "no model here can speak", "motet pull")
        Path("hub").mkdir()
        Path("hub", pulled.name).symlink_to(pulled)
        assert server.http.post("/v1/audio/transcriptions", **upload).json()["text"] == ""
        assert server.openai.models.retrieve(name).status == "loaded"

    other = Path("hub", "models--openai--whisper-small")  # With no list, it stands in for the usual model.
    other.symlink_to(pulled)
    with serving(motet, env=env) as server:
        assert server.openai.models.retrieve("openai/whisper-small").default_for == ["transcribe", "translate"]


def test_models_come_and_go_within_the_budget(motet):
    def loaded():
        return {name for name in ("a", "b", "c") if server.metric("motet_model_loaded", model=name)}

    three = models(a=SOURCES["speech"], b=SOURCES["speech"], c=SOURCES["speech"])
    size = motet("inspect", "-m", SOURCES["speech"], "--weights", "f32", "--json").json["resident_bytes"]
    with serving(motet, *three, "--memory-limit", 2 * size) as server, ThreadPoolExecutor() as pool:
        assert loaded() == set()
        for name, want in (("a", "a"), ("b", "ab"), ("a", "ab"), ("c", "ac")):
            server.http.post("/v1/audio/speech", json=SHORT | {"model": name}).raise_for_status()
            server.wait_until_idle()
            assert loaded() == set(want)
        assert server.metric("motet_memory_bytes", kind="weights") == 2 * size

        with server.connect() as first, server.connect() as second:
            first.sendall(raw_post("/v1/audio/speech", ENDLESS | {"model": "a"}))
            second.sendall(raw_post("/v1/audio/speech", ENDLESS | {"model": "c"}))
            wait_until(lambda: server.metric("motet_jobs", state="running") == 2)
            third = pool.submit(server.http.post, "/v1/audio/speech", json=SHORT | {"model": "b"})
            wait_until(lambda: server.metric("motet_jobs", state="waiting") == 1)
            assert loaded() == {"a", "c"}
            second.close()
            assert third.result().is_success
            assert loaded() == {"a", "b"}
    with serving(motet, *three, "--memory-limit", size - 1) as server:
        refusal(server.http.post("/v1/audio/speech", json=SHORT), 503, "--memory-limit")


def test_songs_that_overlap_do_not_keep_speech_out_of_memory(motet):
    sizes = [
        motet("inspect", "-m", SOURCES[name], "--weights", "f32", "--json").json["resident_bytes"]
        for name in ("songs", "speech")
    ]
    with (
        serving(motet, *models("speech", "songs"), "--memory-limit", max(sizes)) as server,
        ThreadPoolExecutor() as pool,
    ):
        ids = [server.submit(song(600, codec_steps=200)) for _ in range(4)]
        wait_until(lambda: server.metric("motet_jobs", state="running") == 2)
        spoken = pool.submit(server.http.post, "/v1/audio/speech", json=SHORT)
        wait_until(lambda: server.logged("model.waiting"))
        for n_waiting, id in enumerate(ids[:2], 2):
            server.http.delete(f"/v1/songs/{id}")
            wait_until(lambda: spoken.done() or server.metric("motet_jobs", state="waiting") == n_waiting)  # noqa: B023
        assert spoken.result().is_success
        wait_until(lambda: server.metric("motet_jobs", state="running") == 2)


def test_a_stream_keeps_its_seat_unless_its_client_stops_reading(motet):
    with (
        serving(motet, *models("speech"), "--jobs", 1) as server,
        server.connect() as first,
        server.connect() as second,
    ):
        first.sendall(raw_post("/v1/audio/speech", ENDLESS))
        with first.makefile("rb") as stream:
            stream.read(100)
            second.sendall(raw_post("/v1/audio/speech", SHORT))
            stream.read(20 * 48000)  # Far ahead of any listener.
            assert (server.metric("motet_jobs", state="running"), server.metric("motet_jobs", state="waiting")) == (
                1,
                1,
            )
            assert "200" in status_line(second)


def test_speech_is_made_while_a_song_is(motet):
    with serving(motet, *models("speech", "songs")) as server:
        id = server.submit(song(600, codec_steps=200))
        wait_until(lambda: server.song(id)["stage"] == "render")
        assert server.http.post("/v1/audio/speech", json=SHORT).content
        assert (server.song(id)["status"], server.song(id)["playable_seconds"]) == ("running", 0)


# ---- Watching it, and stopping it ----


def test_each_request_is_logged_and_counted_without_its_words(motet):
    with serving(motet, *models("speech")) as server:
        response = server.http.post("/v1/audio/speech", json=SHORT)
        server.http.get('/a"b%0A%ff')
        wait_until(lambda: len(server.logged("request")) == 2)
        spoken, odd = server.logged("request")
        assert (spoken["id"], spoken["path"], spoken["status"]) == (
            response.headers["x-request-id"],
            "/v1/audio/speech",
            200,
        )
        assert (odd["path"], odd["status"]) == ('/a"b\n?', 404)
        assert "Hello" not in server.log.read_text()
        assert server.metric("motet_requests_total", route="/v1/audio/speech", status="200") == 1
        assert server.metric("motet_request_seconds_count", route="other") == 1
        assert server.http.put("/v1/songs").headers["allow"] == "POST, GET, HEAD"


def test_a_log_that_nobody_reads_does_not_stop_it(motet):
    with running(motet, "serve", "--port", 0, "--state", "state", "-m", "mini", env={"MOTET_API_KEY": None}) as process:
        with httpx2.Client(base_url=process.stdout.readline().decode().strip(), trust_env=False) as http:
            assert {http.get("/" + "x" * 900).status_code for _ in range(150)} == {404}
            assert "motet_log_lines_dropped_total 0\n" not in http.get("/metrics").text
        process.terminate()
        assert process.wait(120) == 0


def test_after_sigterm_short_work_ends_well_and_endless_work_is_told(motet):
    with serving(motet, *models("speech")) as server, server.connect() as late:
        server.http.post("/v1/audio/speech", json=SHORT).raise_for_status()
        request = raw_post("/v1/audio/speech", SHORT)
        late.sendall(request[:-5])
        with server.http.stream("POST", "/v1/audio/speech", json=ENDLESS | {"stream_format": "sse"}) as endless:
            wait_until(lambda: server.metric("motet_requests_under_way") == 2)
            server.process.send_signal(signal.SIGTERM)
            wait_until(lambda: server.http.get("/ready").status_code == 503)
            assert server.http.get("/health").is_success
            refusal(server.http.post("/v1/audio/speech", json=SHORT), 503, "stopping")
            late.sendall(request[-5:])
            assert "200" in status_line(late)
            *_, last = events_of(endless)
        assert "stopping" in last["error"]["message"]
        assert server.process.wait(120) == 0
        assert server.logged("stopped")  # By itself, and not by the last resort.
