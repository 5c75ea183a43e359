"""Each call that writes fails in turn, while the server starts and makes a song. `make test-writes` tries every one."""

import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from disk_faults import IS_THOROUGH, places_to_fail
from serving import models, refusal, serving, song
from speech_files import wait_until

SONGS, REQUEST = models("songs"), song(0.1, seed=1)
BLAMES = ("No space left on device", "check the disk")
DISKS = {"full": {"stays_full": True}} | ({"once": {}} if IS_THOROUGH else {})


def calls():
    return Path("calls").read_text().split()


def files_of(server, id):
    return {what: server.http.get(f"/v1/songs/{id}/{what}") for what in ("audio", "stream", "codes")}


def check_song(server, whole):
    """A new song is whole, or its failure is told and no part of it passes for the whole. Returns its id and status."""
    answer = server.http.post("/v1/songs", json=REQUEST)
    if answer.status_code != 202:
        refusal(answer, 500, "check the disk")
        return None, None
    ended = server.finish(answer.json()["id"])
    files = files_of(server, ended["id"])
    if ended["status"] == "done":
        assert {what: file.content for what, file in files.items()} == whole
    else:
        assert ended["status"] == "failed" and any(words in ended["error"] for words in BLAMES), ended
        assert str(server.state) not in ended["error"]
        refusal(files["audio"], 409, ended["error"])
        refusal(files["stream"], 409, ended["error"])
        if files["codes"].status_code != 409:  # They are at all times the start of the song.
            codes, wanted = (np.load(io.BytesIO(data)) for data in (files["codes"].content, whole["codes"]))
            assert codes.size and np.array_equal(codes, wanted[:, : codes.shape[1]])
    for path in server.state.glob("songs/*/*"):
        assert path.name in ("song.codes.npy", "song.codes.json") or path.read_bytes() == whole["audio"], path
    return ended["id"], ended["status"]


@pytest.fixture
def unfailed(motet, faulty_disk):
    """A song's files, how many writes starting takes, and the writes that follow for the song."""
    with serving(motet, *SONGS) as server:  # It fills the cache of converted models.
        files = files_of(server, server.finish(server.submit(REQUEST))["id"])
    shutil.rmtree("state")
    with serving(motet, *SONGS, env=faulty_disk(log="calls")) as server:
        n_starting = len(calls())
        server.finish(server.submit(REQUEST))
        return {what: file.raise_for_status().content for what, file in files.items()}, n_starting, calls()[n_starting:]


@pytest.mark.parametrize("disk", DISKS)
def test_a_song_whose_write_fails_says_so_and_the_server_goes_on(motet, faulty_disk, unfailed, disk):
    whole, n_starting, song_calls = unfailed
    assert {"pwrite", "fdatasync", "rename"} <= set(song_calls)
    statuses = set()
    for n in places_to_fail(song_calls):
        print(f"call {n}, {song_calls[n - 1]}")
        shutil.rmtree("state")
        Path("freed").unlink(missing_ok=True)
        env = faulty_disk(log="calls", fails_at=n_starting + n, freed_by="freed", **DISKS[disk])
        with serving(motet, *SONGS, env=env) as server:
            id, status = check_song(server, whole)
            assert len(calls()) >= n_starting + n
            statuses.add(status)
            Path("freed").touch()
            assert check_song(server, whole)[1] == "done"
            wait_until(lambda: server.metric("motet_songs", status="running") == 0)
        assert "unclosed" not in calls()
        if id:
            with serving(motet, *SONGS) as server:
                assert server.song(id)["status"] == status
    assert "failed" in statuses


@pytest.mark.parametrize("is_done", [True, False])
def test_a_song_that_fills_the_disk_can_be_deleted(motet, faulty_disk, is_done):
    with serving(motet, *SONGS, env=faulty_disk(fails_at=1, stays_full=True, filled_by="link")) as server:
        id = server.submit(REQUEST if is_done else song(0.1, codec_steps=200, codec_window=29.76))
        wait_until(lambda: server.song(id)["finished_at" if is_done else "seconds"])
        Path("link").symlink_to(server.state / "songs" / id)
        refusal(server.http.post("/v1/songs", json=REQUEST), 500, "check the disk")
        server.http.delete(f"/v1/songs/{id}").raise_for_status()
        refusal(server.http.get(f"/v1/songs/{id}"), 404)
        assert server.finish(server.submit(REQUEST))["status"] == "done"


@pytest.mark.skipif(not IS_THOROUGH, reason="only in make test-writes")
@pytest.mark.parametrize("disk", DISKS)
def test_a_start_whose_write_fails_leaves_a_folder_that_the_next_can_use(motet, faulty_disk, unfailed, disk):
    whole, n_starting, _ = unfailed
    for n in range(1, n_starting):  # The last prints its address, which the log has too.
        shutil.rmtree("state")
        env = faulty_disk(fails_at=n, **DISKS[disk])
        with motet.start("serve", "--port", 0, "--state", "state", *SONGS, env=env) as process:
            process.stdout.readline()
            process.terminate()
            errors = process.stderr.read().decode()
        print(f"call {n}: {process.returncode} {errors}")
        assert process.returncode == 0 or (process.returncode == 1 and any(words in errors for words in BLAMES))
        with serving(motet, *SONGS) as server:
            assert check_song(server, whole)[1] == "done"
