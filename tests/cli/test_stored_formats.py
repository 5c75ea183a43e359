"""What release 0.1 left on people's disks still opens. Its files in tests/data/version-1 are never made again."""

import json
from pathlib import Path

from hub_files import NAME
from model_files import ASK, LLAMA, VERSION_1, copy, trace_of
from parity_cases import relative_error
from serving import samples_of, serving

SONG = "song_65cf477f7601dc68be61260d851b96dc"
SONG_FOLDER = VERSION_1 / "server/songs" / SONG
SPEECH = VERSION_1 / "lfm3-audio.gguf"


def test_a_servers_song_and_conversation(motet):
    copy(VERSION_1 / "server", "state")
    with serving(motet, "-m", f"speech={SPEECH}", "--keep-days", 36500) as server:
        (song,) = server.http.get("/v1/songs").json()["data"]
        want = {"id": SONG, "status": "done", "model": "mini", "seconds": 0.48, "ended": "limit", "error": None}
        assert song.items() >= (want | {"created_at": 1798530124, "finished_at": 1798530130}).items()
        asked = {"tags": "major,organ", "lyrics": "[Verse]\nla la", "seed": 1, "max_seconds": 0.4, "format": "flac"}
        assert server.song(SONG)["request"].items() >= asked.items()
        for route, name in {"audio": "song.flac", "codes": "song.codes.npy"}.items():
            assert server.http.get(f"/v1/songs/{SONG}/{route}").content == (SONG_FOLDER / name).read_bytes()

        (conversation,) = server.http.get("/v1/chat/conversations").json()["data"]
        assert (conversation["id"], conversation["replies"]) == ("conv_4d61ff4eb785f4005bf244d2b5b1531b", 1)
        reply = {"role": "assistant", "audio": {"id": "audio_2e4215bb0973138ec20e68174b3c5ff4"}}
        messages = [{"role": "user", "content": "Who sings?"}, reply, {"role": "user", "content": "Why?"}]
        spoken = {"modalities": ["text", "audio"], "audio": {"voice": "alloy", "format": "wav"}, "max_tokens": 1}
        later = server.openai.chat.completions.create(model="speech", messages=messages, **spoken)
        assert later.usage.prompt_tokens > 47 + 12  # The first turn, and its reply.
        assert server.http.get("/v1/chat/conversations").json()["data"][0]["replies"] == 2


def test_a_songs_codes_and_their_record(motet):
    quick = ("--codec-steps", 1, "--codec-window", 7.44, "--codec-guidance", 1)
    result = motet("render", SONG_FOLDER / "song.codes.npy", "-o", "again.wav", *quick, "--json").json
    assert (result["model"], result["takes"][0]["seed"]) == ("mini", 1)
    assert samples_of("again.wav").shape == samples_of(SONG_FOLDER / "song.flac").shape


def test_a_batchs_result(motet):
    copy(VERSION_1 / "batch", "batch")
    (folder,) = Path("batch/jobs-results").iterdir()
    saved = json.loads((folder / "result.json").read_bytes())["result"]
    printed = motet("batch", "batch/jobs.jsonl", "-m", SPEECH, "--weights=f32").json
    assert printed == saved | {"id": "My Speech", "line": 1, "status": "skipped", "audio": f"{folder}/speech.wav"}

    Path("batch/jobs.jsonl").write_text('{"task": "ask", "id": "My Speech", "prompt": "Who?", "max_tokens": 1}')
    motet("batch", "batch/jobs.jsonl", "-m", VERSION_1 / "text-from-gguf.gguf")
    assert not (folder / "speech.wav").exists()  # Motet still knows it for its own.


def test_a_kept_model_and_its_packing(motet, cache, hub):
    copy(VERSION_1 / "kept", "cache-data")
    (listed,) = motet("cache", "--json").json["files"]
    source = f"{NAME}@4c469cf7deace4078c5fce2090e383cbedf6fd51"
    assert listed.items() >= {"name": NAME, "state": "kept", "weights": "q8_0", "sources": [source]}.items()
    got, want = (trace_of(motet, ASK, model)["text.logits"][0] for model in (NAME, LLAMA))
    assert relative_error(got, want) < 0.02  # A later release may round the source otherwise.
    assert not hub.requests
