"""Hooks for test_serve_schema.py's schemathesis. Random bytes are never audio, and a random length is never short."""

import base64
import copy
import json
import math
import zlib
from pathlib import Path

import schemathesis
from schemathesis.openapi.checks import RejectedPositiveData
from schemathesis.transport.serialization import Binary

# The test leaves these in the current folder. The last says what exists on the server, for each operation.
AUDIO, IMAGE = Path("audio").read_bytes(), Path("image").read_bytes()
KNOWN = json.loads(Path("operands").read_text())
FORM = "multipart/form-data"
FEW_TOKENS = {"max_tokens": 2}
QUICK_SONG = {"max_seconds": 0.2, "min_seconds": 0.1, "codec_steps": 1, "codec_window": 7.44}
# For each route, a model that serves it, its schema, and the most of each field that sets a job's length.
JOBS = {
    "/v1/audio/transcriptions": ("speech", "TranscriptionRequest", FEW_TOKENS),
    "/v1/audio/translations": ("speech", "TranslationRequest", FEW_TOKENS),
    "/v1/audio/speech": ("speech", "SpeechRequest", FEW_TOKENS),
    "/v1/chat/completions": ("speech", "ChatRequest", FEW_TOKENS | {"max_completion_tokens": 2}),
    "/v1/segment": ("masks", "SegmentRequest", FEW_TOKENS),
    "/v1/songs": ("songs", "SongRequest", QUICK_SONG),
    "/v1/sound-generation": ("songs", "SoundRequest", {"duration_seconds": 0.2}),
}
SCHEMAS = {}


def in_base64(data):
    return base64.b64encode(data).decode()


def shorten(fields, schema, limits):
    """A value past the file's own limit stays, since it must be refused."""
    for name, most in limits.items():
        value, allowed = fields.get(name), SCHEMAS[schema]["properties"][name].get("maximum", math.inf)
        if value is None or (type(value) in (int, float) and most < value <= allowed):
            fields[name] = most


def fill(fields, name, value):
    """Only in place of another text, so that a wrong type stays wrong."""
    if isinstance(fields, dict) and isinstance(fields.get(name), str):
        fields[name] = value


def make_usable(case):
    body, is_form = case.body, case.media_type == FORM
    for fields in (body, body.get("params")):
        fill(fields, "model", JOBS[case.path][0])
        fill(fields, "model_id", JOBS[case.path][0])
    fill(body, "file", "<the audio>")
    fill(body, "image", "<the image>" if is_form else in_base64(IMAGE))
    if case.path == "/v1/segment":
        body.setdefault("instruction", "the sky")
    if case.path == "/v1/audio/translations":
        body.setdefault("language", "de")
    if (
        case.path == "/v1/chat/completions"
        and isinstance(body.get("messages"), list)
        and 0 < len(body["messages"]) <= 8
    ):
        heard = {"type": "input_audio", "input_audio": {"data": in_base64(AUDIO)}}
        body["messages"].append({"role": "user", "content": [heard]})


def write_as_sent(form):
    """Schemathesis takes a changed form that holds bytes for invalid, and in a form any phrase is a text."""
    for name, value in form.items():
        if isinstance(value, Binary | bytes):
            form[name] = in_base64(getattr(value, "data", value))
    for name in form.keys() & {"phrases", "timestamp_granularities"}:
        items = form[name] if isinstance(form[name], list) else [form[name]]
        form[name] = [item if isinstance(item, str) else json.dumps(item) for item in items]


def put_in_files(request):
    request.body = request.body.replace(b"<the audio>", AUDIO).replace(b"<the image>", IMAGE)
    request.headers["Content-Length"] = str(len(request.body))
    return request


@schemathesis.hook
def before_load_schema(context, raw_schema):
    """This server has a key, so the check that it is asked for must not take it to be optional."""
    raw_schema["security"].remove({})
    SCHEMAS.update(copy.deepcopy(raw_schema["components"]["schemas"]))


@schemathesis.hook
def before_call(context, case, kwargs):
    """Schemathesis judges a case afresh once it has been changed."""
    is_job = case.path in JOBS and isinstance(case.body, dict)
    lot = zlib.crc32(repr(case.body if is_job else case.path_parameters).encode()) % 4
    is_chosen = lot > 0
    if is_job:
        is_positive = case.meta.generation.mode.is_positive
        case.body = copy.deepcopy(case.body)
        shorten(case.body, *JOBS[case.path][1:])
        if is_positive and case.path == "/v1/chat/completions":
            del case.body["messages"][8:]
        if case.path == "/v1/sound-generation":
            if case.body.get("params") is None:
                case.body["params"] = {}
            if isinstance(case.body["params"], dict):
                shorten(case.body["params"], "SongRequest", QUICK_SONG)
        if case.media_type == FORM:
            write_as_sent(case.body)
            kwargs["auth"] = put_in_files  # The last to see a request before it goes.
        if is_chosen:
            make_usable(case)
        if is_positive and lot < 3 and JOBS[case.path][0] == "songs":
            # Songs are slow, and a 404 for the model still shows that the request passed its schema.
            case.body.get("params", case.body)["model"] = "unserved"
    for name, value in (case.path_parameters or {}).items():
        if is_chosen and not str(value).startswith("song_"):
            case.path_parameters[name] = KNOWN[f"{case.operation.method.upper()} {case.path}"]


@schemathesis.hook
def filter_failure(context, failure, case, response):
    """No schema can say which bytes are audio, and schemathesis cannot open a WebSocket."""
    excuses = ("unusable_input", "upgrade_required")
    return not (isinstance(failure, RejectedPositiveData) and response.json()["error"]["code"] in excuses)
