"""The server against its OpenAPI file. tests/unit/test_openapi.c holds the file to the code."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from serving import models, picture, refusal, serving, song, wav
from speech_files import sound

KEY = "a-key"
N_EXAMPLES = int(os.environ.get("MOTET_TEST_EXAMPLES", 10))
SPOKEN = {"messages": [{"role": "user", "content": "Hi"}], "modalities": ["audio"], "max_tokens": 2}


@pytest.fixture(scope="module")
def server(motet, tmp_path_factory):
    flags = models("songs", "speech", "masks")
    with serving(motet, *flags, folder=tmp_path_factory.mktemp("serve"), key=KEY) as running:
        yield running


def operands_that_exist(server, operations):
    """Each operation gets its own, since some delete theirs."""

    def make(path):
        if path.startswith("/v1/songs"):
            return server.finish(server.submit(song(0.2)))["id"]
        if path.startswith("/v1/chat/conversations"):
            return server.http.post("/v1/chat/completions", json=SPOKEN).json()["choices"][0]["message"]["audio"]["id"]
        return "speech" if path.startswith("/v1/models") else "openapi.json"

    return {f"{method} {path}": make(path) for method, path in operations if "{" in path}


def test_schemathesis_finds_no_fault(server):
    paths = server.http.get("/openapi.json").json()["paths"]
    operations = [(method.upper(), path) for path in paths for method in paths[path]]
    Path("operands").write_text(json.dumps(operands_that_exist(server, operations)))
    Path("audio").write_bytes(wav(sound(0.3)))
    Path("image").write_bytes(picture())
    n_before = len(server.logged("request"))
    flags = [
        "--checks",
        "all",
        "--mode",
        "all",
        "--continue-on-failure",
        "--seed",
        "1",
        "--max-examples",
        str(N_EXAMPLES),
    ]
    flags += ["--header", f"Authorization: Bearer {KEY}", "--request-timeout", "120", "--generation-database", "none"]
    hooks = {"SCHEMATHESIS_HOOKS": "schema_hooks", "PYTHONPATH": str(Path(__file__).parent), "NO_PROXY": "127.0.0.1"}
    run = subprocess.run(
        [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", *flags],
        env=os.environ | hooks,
        capture_output=True,
        text=True,
    )
    print(run.stdout, run.stderr)
    assert run.returncode == 0, "schemathesis's report is in the output"

    requests = server.logged("request")[n_before:]
    for method, path in operations:
        pattern = re.sub("{.*}", "[^/]+", path)
        statuses = [r["status"] for r in requests if r["method"] == method and re.fullmatch(pattern, r["path"])]
        assert any(status < 300 for status in statuses) or path == "/v1/realtime", f"{method} {path} never succeeded"


def test_a_whole_number_may_be_of_any_size(server):
    request = SPOKEN | {"top_p": 10**30}
    assert server.http.post("/v1/chat/completions", json=request).is_success
    refusal(server.http.post("/v1/chat/completions", json=request | {"seed": 10**30}), 400, "seed must be at most")
    form = {"data": {"temperature": 10**30, "max_tokens": 1}, "files": {"file": wav(sound(0.3))}}
    assert server.http.post("/v1/audio/transcriptions", **form).is_success


def test_a_nul_fits_the_file_but_cannot_be_used(server):
    for response in (
        server.http.post("/v1/audio/speech", json={"input": "a\0"}),
        server.http.post("/v1/audio/speech", json={"input": "a", "\0": 1}),
        server.http.post("/v1/segment", data={"instruction": "a\0"}, files={"image": picture()}),
        server.http.get("/v1/songs?after=a%00"),
    ):
        assert refusal(response, 400, "NUL")["code"] == "unusable_input"
