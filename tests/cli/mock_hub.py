"""A stand-in for the Hugging Face hub on 127.0.0.1, with its storage on a second port and faults on request."""

import hashlib
import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


def is_large(name):
    return name.endswith((".safetensors", ".gguf", ".onnx"))


def git_hash(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def blob_name(name, data):
    return hashlib.sha256(data).hexdigest() if is_large(name) else git_hash(data)


@dataclass
class Repo:
    licence: str
    commits: dict = field(default_factory=dict)  # Each maps file names to their bytes.
    refs: dict = field(default_factory=dict)


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    to_storage: bool


class MockHub:
    def __init__(self, tls=None):
        self.repos = {}
        self.requests = []
        # "full" is the hub's own answer. A mirror may list only "names", or offer only the "tree" route.
        self.listing = "full"
        self.token = None  # Needed, if set.
        self.refusal = None  # A status for every request.
        self.honours_range = True
        self.claimed_sizes = {}
        # By file name, what happens to its next downloads: a status, "cut", "end early", "stall", "flip" or "pad".
        self.faults = {}
        self.stalled, self.released = threading.Event(), threading.Event()
        self.servers = [self._serve(tls), self._serve(tls)]
        self.url, self.storage_url = (f"http{'s' if tls else ''}://127.0.0.1:{s.server_port}" for s in self.servers)

    def _serve(self, tls):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.hub = self
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server

    def close(self):
        self.released.set()
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def publish(self, name, files, commit=None, ref="main", licence="mit"):
        commit = commit or git_hash(repr(files).encode())
        repo = self.repos.setdefault(name, Repo(licence))
        repo.commits[commit] = files
        repo.refs[ref] = commit
        return commit

    def downloads(self, ending=""):
        """The requests that the bytes of a file answered."""
        sent = [r for r in self.requests if r.method == "GET" and "/resolve/" in r.path and r.path.endswith(ending)]
        return [r for r in sent if r.to_storage == is_large(r.path)]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        self.hub = hub = self.server.hub
        self.is_storage = self.server is hub.servers[1]
        path = urlsplit(self.path).path
        hub.requests.append(Request(self.command, path, dict(self.headers), self.is_storage))
        with suppress(ConnectionError):
            self.route(path)

    def route(self, path):
        hub = self.hub
        if hub.refusal:
            return self.answer(hub.refusal, b"<html>Sign in to this network</html>")
        if hub.token and not self.is_storage and self.headers["Authorization"] != f"Bearer {hub.token}":
            return self.answer(401)
        api = re.fullmatch(r"/api/models/([^/]+/[^/]+)(?:/(revision|tree)/([^/]+))?", path)
        found = api or re.fullmatch(r"/([^/]+/[^/]+)/(resolve)/([^/]+)/(.+)", path)
        repo = found and hub.repos.get(found[1])
        if not repo:
            return self.answer(404)
        revision = unquote(found[3] or "main")
        commit = repo.refs.get(revision, revision)
        if commit not in repo.commits:
            return self.answer(404)
        if not api:
            return self.file(commit, unquote(found[4]), repo.commits[commit].get(unquote(found[4])))
        body = self.tree(repo.commits[commit]) if found[2] == "tree" else self.revision(found[1], repo, commit)
        return self.answer(200, json.dumps(body).encode())

    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def describe(self, name, data, id_key, sha_key):
        size = self.hub.claimed_sizes.get(name, len(data))
        if not is_large(name):
            return {"size": size, id_key: git_hash(data)}
        large = {sha_key: blob_name(name, data), "size": size, "pointerSize": 134}
        return {"size": size, id_key: git_hash(b"pointer"), "lfs": large}

    def tree(self, files):
        return [{"type": "file", "path": name, **self.describe(name, files[name], "oid", "oid")} for name in files]

    def revision(self, name, repo, commit):
        files = repo.commits[commit]
        info = {"id": name, "sha": commit, "tags": [f"license:{repo.licence}"] if repo.licence else []}
        if self.hub.listing != "tree":
            info["siblings"] = [{"rfilename": name} for name in files]
        if self.hub.listing == "full":
            info |= {"cardData": {"license": repo.licence}, "config": json.loads(files.get("config.json", "{}"))}
            for entry in info["siblings"]:
                entry |= self.describe(entry["rfilename"], files[entry["rfilename"]], "blobId", "sha256")
        return info

    def file(self, commit, name, data):
        if data is None:
            return self.answer(404, headers={"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        etag = f'"{blob_name(name, data)}"'
        if is_large(name) and not self.is_storage:
            linked = {"X-Repo-Commit": commit, "X-Linked-Etag": etag, "X-Linked-Size": len(data)}
            return self.answer(302, b"Found", {**linked, "Location": self.hub.storage_url + urlsplit(self.path).path})
        headers = {"ETag": '"the storage has its own"'} if self.is_storage else {"ETag": etag, "X-Repo-Commit": commit}

        faults = self.hub.faults.get(name)
        fault = faults.pop(0) if faults and self.command == "GET" else None
        if isinstance(fault, int):
            return self.answer(fault)
        status = 200
        if self.headers["Range"] and self.hub.honours_range:
            start = int(re.fullmatch(r"bytes=(\d+)-", self.headers["Range"])[1])
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
            status, data = 206, data[start:]
        if fault == "flip":
            data = data[:-1] + bytes([data[-1] ^ 1])
        if fault == "end early":
            data = data[: len(data) // 2]
        if fault == "pad":
            data += b"more"
        headers["Content-Length"] = len(data)
        self.answer(status, data[: len(data) // 2] if fault in ("cut", "stall") else data, headers)
        if fault == "stall":
            self.hub.stalled.set()
            self.hub.released.wait()
