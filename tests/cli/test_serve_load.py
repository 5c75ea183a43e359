"""Many clients at once, of whom many misbehave, and then many tiny jobs. crowd.py has the clients."""

import http.client
import os
import random
import re
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import crowd
import pytest
import websockets
from serving import models, serving
from speech_files import wait_until

SEED = int(os.environ.get("MOTET_TEST_SEED", 0))
N_VISITS = int(os.environ.get("MOTET_TEST_VISITS", 120))
N_JOBS = int(os.environ.get("MOTET_TEST_JOBS", 400))
N_CLIENTS = 8
ALL = models("songs", "speech", "masks")
CRAMPED = [*ALL, "--max-body", crowd.MAX_BODY, "--jobs", 3, "--memory-limit", "8M"]  # Room for any two models.
CUT_OFF = (crowd.Stopping, ConnectionError, http.client.HTTPException, websockets.WebSocketException)


def figure(server, name):
    return int(re.search(rf"{name}:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1])


def descriptors_and_threads(server):
    return len(os.listdir(f"/proc/{server.process.pid}/fd")), figure(server, "Threads")


def at_rest(server):
    """Descriptors and threads, once there is no work and no connection but the one that asks."""

    def n_sockets():
        with suppress(FileNotFoundError):
            return sum("socket" in os.readlink(fd) for fd in Path(f"/proc/{server.process.pid}/fd").iterdir())

    wait_until(
        lambda: not server.metric("motet_songs", status="queued") + server.metric("motet_songs", status="running")
    )
    server.wait_until_idle()
    wait_until(lambda: n_sockets() == 2)
    n_models = server.metric("motet_model_loaded")  # Each has its file open.
    n_descriptors, n_threads = min(time.sleep(0.005) or descriptors_and_threads(server) for _ in range(10))
    return n_descriptors - int(n_models), n_threads


def send(server, visits, seed, songs):
    """Each visit draws from its own seed, so it does the same whatever the order."""
    with ThreadPoolExecutor(N_CLIENTS) as pool:
        clients = [crowd.Client(server, random.Random(f"{seed} {i}"), songs) for i in range(len(visits))]
        list(pool.map(lambda visit, client: visit(client), visits, clients))


def mix(n_visits, seed):
    visits = crowd.VISITS * (n_visits // len(crowd.VISITS))
    return random.Random(seed).sample(visits, len(visits))


def warm_up(server):
    """Some threads and descriptors come with the first use of something, and stay."""
    send(server, [lambda client, job=job: crowd.does_a_job(client, job) for job in crowd.JOBS], 0, {})
    return at_rest(server)


def check_songs(server, songs):
    assert songs
    for id, endings in songs.items():
        response = server.http.get(f"/v1/songs/{id}")
        assert response.json().get("status") in endings, response.text
        assert (server.state / "songs" / id).exists() <= response.is_success


def test_a_rough_crowd_leaves_nothing_behind(motet):
    with serving(motet, *CRAMPED) as server:
        before, songs = warm_up(server), {}
        n_swaps = len(server.logged("model.unloaded"))
        send(server, mix(N_VISITS, SEED), SEED, songs)
        assert at_rest(server) == before
        check_songs(server, songs)
        # Those of /v1/sound-generation are gone, whether or not their clients waited.
        kept = {id for id, endings in songs.items() if None not in endings}
        assert server.metric("motet_songs") == len(kept)
        assert {folder.name for folder in (server.state / "songs").iterdir()} <= kept
        assert server.metric("motet_memory_bytes", kind="weights") <= 8e6
        assert len(server.logged("model.unloaded")) > n_swaps
        assert [line for line in server.logged("request") if line["status"] >= 500] == []
    assert server.logged("stopped")


def test_sigterm_amid_the_crowd_loses_no_song(motet):
    songs, stopping = {}, threading.Event()

    def until_stopped(visit):
        def try_to(client):
            try:
                stopping.is_set() or visit(client)
            except CUT_OFF:
                if not stopping.is_set():
                    raise

        return try_to

    def stop(client):
        stopping.set()
        client.server.stop()

    visits = [until_stopped(visit) for visit in mix(40, SEED + 1)]
    visits.insert(30, stop)
    with serving(motet, *CRAMPED) as server:
        send(server, visits, SEED + 1, songs)
    assert server.logged("stopped")

    with serving(motet, *CRAMPED) as server:
        for id in (id for id, endings in songs.items() if "queued" in endings):  # Its client had no time to.
            server.http.post(f"/v1/songs/{id}/cancel")
        at_rest(server)
        check_songs(server, songs)
        assert not any(song["crashes"] for song in server.http.get("/v1/songs?limit=200").json()["data"])


# ---- The soak ----

KEEP_BYTES = 100_000
MEMORY_MARGIN = 8e6  # What malloc keeps of the threads' heaps wanders by about half of this.
DISK_MARGIN = 250_000  # What is too old goes once a second.
MOST_JOURNAL_BYTES = 1.5e6  # SQLite's grows to 1 MiB, and is then used again.


def tiny(job):
    return lambda client: crowd.does_a_job(client, job, length=1)


def keeps_a_song(client):
    client.submit(0.08)


TINY_JOBS = [
    *[keeps_a_song, keeps_a_song, tiny(crowd.awaited_song), tiny(crowd.masks)],
    *[tiny(crowd.speech), tiny(crowd.transcript), tiny(crowd.chat)] * 13,
    *[lambda client: crowd.converses(client, length=1)] * 7,
]


def disk_bytes(folder):
    n_bytes = 0
    for parent, _, names in os.walk(folder):
        for name in {".", *names} - {"motet.db-wal"}:
            with suppress(FileNotFoundError):
                n_bytes += 512 * os.stat(f"{parent}/{name}").st_blocks
    return n_bytes


def growth(samples):
    """From the second quarter to the last."""
    n = len(samples) // 4
    return statistics.median(samples[-n:]) - statistics.median(samples[n : 2 * n])


def test_many_tiny_jobs_leave_memory_disk_and_descriptors_flat(motet):
    if re.search(b"__[at]san_init", motet.binary.read_bytes()):
        pytest.skip("sanitizers keep memory of their own")
    n_rounds = min(20, N_JOBS // len(TINY_JOBS))
    jobs = TINY_JOBS * (N_JOBS // n_rounds // len(TINY_JOBS))
    with serving(motet, *ALL, "--keep-size", KEEP_BYTES, "--quiet") as server:
        before, memory, disk = warm_up(server), [], []
        for i in range(1, n_rounds + 1):
            send(server, jobs, i, {})
            assert at_rest(server) == before
            assert (server.state / "motet.db-wal").stat().st_size < MOST_JOURNAL_BYTES
            memory.append(1024 * figure(server, "VmRSS"))
            disk.append(disk_bytes(server.state))
            print(f"{i * len(jobs)} jobs: {memory[-1] / 1e6:.1f} MB in memory, {disk[-1] / 1e3:.0f} kB kept, {before}")
    assert server.log.read_text() == ""
    print(f"Growth: {growth(memory) / 1e6:.1f} MB in memory, {growth(disk) / 1e3:.0f} kB kept")
    assert growth(memory) < MEMORY_MARGIN
    assert growth(disk) < DISK_MARGIN
