"""Songs as jobs: their life, and what becomes of them when the server stops or dies."""

import io
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import soundfile
from serving import SOURCES, events_of, models, raw_post, refusal, samples_of, serving, song
from speech_files import wait_until

SONGS = models("songs")
ENDLESS = song(600, codec_steps=200)  # Its first window takes far longer than any test.
SPOKEN = {"messages": [{"role": "user", "content": "Hi"}], "modalities": ["audio"], "max_tokens": 20}


@pytest.fixture(scope="module")
def server(motet, tmp_path_factory):
    with serving(motet, *SONGS, folder=tmp_path_factory.mktemp("songs")) as running:
        yield running


def sung_by_the_command(motet, request, output="want.flac"):
    Path("lyrics.txt").write_text(request["lyrics"])
    flags = [
        word for key, value in request.items() if key != "lyrics" for word in (f"--{key.replace('_', '-')}", value)
    ]
    motet("sing", "-m", SOURCES["songs"], "--weights", "f32", "--lyrics", "lyrics.txt", *flags, "-o", output)
    return Path(output).read_bytes()


def download(server, id, what="audio"):
    return server.http.get(f"/v1/songs/{id}/{what}").raise_for_status().content


def assert_equal_within_rounding(got, want):
    assert np.abs(samples_of(got).astype(int) - samples_of(want)).max() <= 2


def test_a_song_is_watched_heard_as_it_is_made_and_downloaded(motet, server):
    request = song(16, seed=7)
    want = sung_by_the_command(motet, request)
    blockers = [server.submit(ENDLESS) for _ in range(2)]  # So that both clients are there from its start.
    id = server.submit(request | {"title": "<b>Ode</b>"})
    with server.http.stream("GET", f"/v1/songs/{id}/events") as response, ThreadPoolExecutor() as pool:
        events = events_of(response)
        assert next(events)["status"] == "queued"
        refusal(server.http.get(f"/v1/songs/{id}/audio"), 409, "queued")
        live = pool.submit(server.http.get, f"/v1/songs/{id}/stream")
        for blocker in blockers:
            server.http.delete(f"/v1/songs/{blocker}").raise_for_status()
        *progress, last = events
    assert {event["status"] for event in progress} == {"running"}
    assert [event["seconds"] for event in progress] == sorted(event["seconds"] for event in progress)
    assert (last["status"], last["ended"], last["seconds"], last["playable_seconds"]) == ("done", "limit", 16.08, 16.08)
    assert (last["request"]["title"], last["request"]["seed"]) == ("<b>Ode</b>", 7)

    assert download(server, id) == want
    assert download(server, id, "stream") == live.result().content
    for asked, part in (
        ("0-9", want[:10]),
        ("100-", want[100:]),
        ("5-99999999", want[5:]),
        ("9-5", want),
        ("99999999-", want),
    ):
        assert server.http.get(f"/v1/songs/{id}/audio", headers={"Range": f"bytes={asked}"}).content == part
    assert live.result().headers["content-type"] == "audio/wav"
    assert np.array_equal(samples_of(live.result().content), samples_of(want))
    assert np.array_equal(np.load(io.BytesIO(download(server, id, "codes"))), np.load("want.codes.npy"))


def test_takes_are_listed_newest_first_with_seeds_that_make_them_again(motet):
    with serving(motet, *SONGS) as server:
        ids = [server.submit(song(0.5, format=format)) for format in ("mp3", "opus", "wav")]
        takes = [server.finish(id) for id in ids]
        assert len({take["request"]["seed"] for take in takes}) == 3
        assert [soundfile.info(io.BytesIO(download(server, id))).format for id in ids] == ["MP3", "OGG", "WAV"]
        for id in ids:
            assert 0 <= len(samples_of(download(server, id, "stream"))) - 7 * 3840 < 2400  # A lossy codec may pad.
        assert_equal_within_rounding(
            download(server, ids[2]), sung_by_the_command(motet, song(0.5, seed=takes[2]["request"]["seed"]))
        )
        first = server.http.get("/v1/songs", params={"limit": 2}).json()
        rest = server.http.get("/v1/songs", params={"after": first["data"][-1]["id"]}).json()
        assert (first["data"] + rest["data"], first["has_more"], rest["has_more"]) == (takes[::-1], True, False)


def test_cancelling_keeps_the_codes_and_deleting_keeps_nothing(server):
    id = server.submit(ENDLESS | {"lyrics": "A secret of mine"})
    wait_until(lambda: server.song(id)["seconds"] > 1)
    cancelled = server.http.post(f"/v1/songs/{id}/cancel").json()
    assert cancelled["status"] == "cancelled"
    assert np.load(io.BytesIO(download(server, id, "codes"))).shape == (8, round(cancelled["seconds"] / 0.08))
    refusal(server.http.get(f"/v1/songs/{id}/stream"), 409, "cancelled")
    server.wait_until_idle()
    assert server.http.delete(f"/v1/songs/{id}").json()["deleted"]
    refusal(server.http.get(f"/v1/songs/{id}"), 404)
    assert not (server.state / "songs" / id).exists()
    assert not any(b"A secret of mine" in path.read_bytes() for path in server.state.glob("motet.db*"))


def test_a_bad_song_is_refused_with_the_reason(server):
    for change, words in (
        ({"min_seconds": 9}, "more than max_seconds"),
        ({"tempo": 1}, "tempo is no field"),
        ({"trace": "x"}, "trace is no field"),
        ({"top_k": "5"}, "top_k"),
    ):
        refusal(server.http.post("/v1/songs", json=song(1) | change), 400, words)
    failed = server.finish(server.submit(song(3600)))
    assert (failed["status"], failed["ended"]) == ("failed", "refused")
    assert "too long for the model's context" in failed["error"]
    refusal(server.http.post("/v1/sound-generation", json={"duration_seconds": 3600}), 400, "context")


def test_localais_route_waits_for_the_song_and_keeps_nothing(motet):
    request = song(1, seed=2, temperature=0.5)
    theirs = {
        "model_id": "songs",
        "text": request["tags"],
        "lyrics": request["lyrics"],
        "duration_seconds": 1,
        "prompt_influence": 0.5,
        "bpm": 90,
    }
    params = {key: str(value) for key, value in request.items() if key.startswith(("codec", "min", "seed"))}
    params["shift"] = "3"  # For another model.
    with serving(motet, *SONGS) as server:
        response = server.http.post("/v1/sound-generation", json=theirs | {"params": params})
        assert (response.headers["content-type"], response.content) == (
            "audio/wav",
            sung_by_the_command(motet, request, "want.wav"),
        )
        refusal(server.http.post("/v1/sound-generation", json={"params": {"seed": "x"}}), 400, "params: seed")
        with server.connect() as socket:
            socket.sendall(raw_post("/v1/sound-generation", {"params": ENDLESS}))
            wait_until(lambda: server.metric("motet_jobs", state="running") == 1)
        server.wait_until_idle()
        assert server.metric("motet_songs") == 0
        assert not list((server.state / "songs").iterdir())


@pytest.mark.parametrize("how", ["kill", "stop"])
def test_a_restarted_server_goes_on_from_the_codes(motet, how):
    request = song(16, seed=7, codec_steps=4)
    with serving(motet, *SONGS, "--songs", 1) as server:
        id, waiting = server.submit(request), server.submit(song(0.5))
        wait_until(lambda: server.song(id)["seconds"] > 3)
        getattr(server, how)()
    codes = server.state / "songs" / id / "song.codes.npy"
    assert np.load(codes).shape[1] >= 37
    with serving(motet, *models("speech")) as server:  # A server with no song model leaves them be.
        wait_until(lambda: server.song(id)["error"])
        assert (server.song(id)["status"], server.song(id)["seconds"] > 0) == ("queued", how == "stop")
    with serving(motet, *SONGS) as server:
        done = server.finish(id)
        assert (done["status"], done["error"], done["crashes"]) == ("done", None, how == "kill")
        assert_equal_within_rounding(download(server, id), sung_by_the_command(motet, request))
        assert (server.finish(waiting)["status"], server.song(waiting)["crashes"]) == ("done", 0)


def test_codes_that_are_whole_are_only_rendered_and_damaged_ones_are_made_again(motet):
    request = song(1, seed=7)
    with serving(motet, *SONGS) as server:
        ids = [server.submit(request) for _ in range(2)]
        assert [server.finish(id)["status"] for id in ids] == ["done", "done"]
    whole, damaged = (server.state / "songs" / id / "song.codes.npy" for id in ids)
    with closing(sqlite3.connect(server.state / "motet.db")) as db, db:
        db.execute("UPDATE songs SET status = 'running', finished = NULL, seconds = 0, ended = NULL")
    damaged.write_bytes(damaged.read_bytes()[:-9])
    before, orphan = whole.stat(), server.state / "songs" / "song_whose_row_is_gone"
    orphan.mkdir()
    (orphan / "song.flac").touch()
    for codes in (whole, damaged):
        codes.with_name("song.flac").unlink()
    with serving(motet, *SONGS) as server:
        for id in ids:
            assert (server.finish(id)["ended"], server.song(id)["seconds"]) == ("limit", 1.04)
            assert download(server, id) == sung_by_the_command(motet, request)
    assert whole.stat().st_mtime_ns == before.st_mtime_ns
    assert not orphan.exists()


def test_a_song_that_was_running_at_three_crashes_fails_and_its_neighbour_does_not(motet):
    for crashes in range(3):
        with serving(motet, *SONGS) as server:
            if not crashes:
                id, neighbour = server.submit(ENDLESS), server.submit(ENDLESS)
                wait_until(lambda: server.metric("motet_songs", status="running") == 2)
            wait_until(lambda: server.song(id)["status"] == "running")  # noqa: B023
            assert server.song(id)["crashes"] == crashes
            server.kill()
    with serving(motet, *SONGS) as server:
        assert server.song(id)["status"] == "failed"
        assert "died three times" in server.song(id)["error"]
        wait_until(lambda: server.song(neighbour)["status"] == "running")
        assert server.song(neighbour)["crashes"] == 1


def test_a_waiting_client_is_told_where_its_song_goes_on(motet):
    with serving(motet, *SONGS) as server, ThreadPoolExecutor() as pool:
        waiting = pool.submit(server.http.post, "/v1/sound-generation", json={"params": ENDLESS})
        wait_until(lambda: server.metric("motet_jobs", state="running") == 1)
        server.stop()
        path = refusal(waiting.result(), 503, "the song goes on as")["message"].split()[-1]
    with serving(motet, *SONGS) as server:
        assert [f"/v1/songs/{song['id']}" for song in server.http.get("/v1/songs").json()["data"]] == [path]


def kept(server):
    return [
        item["id"] for path in ("/v1/songs", "/v1/chat/conversations") for item in server.http.get(path).json()["data"]
    ]


def test_what_has_ended_expires_by_age(motet):
    with serving(motet, *models("songs", "speech"), "--keep-days", 0.1 / 86400 + 1e-6) as server:
        unfinished = server.submit(ENDLESS)
        server.submit(song(0.1))
        server.http.post("/v1/chat/completions", json=SPOKEN).raise_for_status()
        wait_until(lambda: kept(server) == [unfinished])
        wait_until(lambda: [path.name for path in (server.state / "songs").iterdir()] == [unfinished])


def test_the_oldest_go_when_all_together_pass_the_size(motet):
    with serving(motet, *models("songs", "speech"), "--keep-size", "500K") as server:
        server.http.post("/v1/chat/completions", json=SPOKEN).raise_for_status()
        ids = [server.finish(server.submit(song(1, format="wav")))["id"] for _ in range(4)]  # 200 kB each.
        wait_until(lambda: kept(server) == [ids[3], ids[2]])
        large = server.finish(server.submit(song(3, format="wav")))["id"]
        wait_until(lambda: kept(server) == [large])
        assert len(download(server, large)) > 500_000


def test_a_failure_of_the_disk_fails_the_song_and_names_no_folder(motet):
    with serving(motet, *SONGS, "--songs", 1) as server:
        blocker, id = server.submit(ENDLESS), server.submit(song(0.1))
        (server.state / "songs" / id / "song.flac").mkdir(parents=True)
        server.http.delete(f"/v1/songs/{blocker}")
        assert server.finish(id)["error"].startswith('cannot write "song.flac"')


def test_a_folder_serves_one_server_and_no_later_format(motet):
    Path("state").mkdir(0o755)
    with serving(motet, *SONGS) as server:
        assert "another server is using" in motet("serve", "--port", 0, "--state", "state", status=1).stderr
        assert {path.stat().st_mode & 0o077 for path in server.state.iterdir()} == {0}
    with closing(sqlite3.connect("state/motet.db")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)
        db.execute("PRAGMA user_version = 2")
    assert "update Motet" in motet("serve", "--port", 0, "--state", "state", status=2).stderr
    Path("state/motet.db").write_text("Not a database. " * 99)
    assert "not a database" in motet("serve", "--port", 0, "--state", "state", status=1).stderr
