"""OpenAI's routes, driven by its own client. Results are held to what the commands give, which parity holds."""

import base64
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import openai
import pytest
import srt
import webvtt
from parity_cases import PARITY
from pycocotools import mask as coco
from segment_files import draw, instances, pixels
from serving import SOURCES, events_of, models, refusal, samples_of, serving, wav
from speech_files import MODEL, record, silence, sound

from tools import random_whisper

TEXT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WORDS = "The ferry leaves at a quarter to eight."
OLD_ROUTE = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")  # So the client calls translations.
SHORT = {"seed": 11, "max_tokens": 12}


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    return random_whisper.write(tmp_path_factory.mktemp("whisper") / "model")


@pytest.fixture(scope="module")
def server(motet, tmp_path_factory, whisper):
    with serving(
        motet, *models("speech", "masks", whisper=whisper), folder=tmp_path_factory.mktemp("serve")
    ) as running:
        yield running


@pytest.fixture
def client(server):
    return server.openai


def test_models_are_listed_with_what_they_do(client):
    listed = {model.id: model for model in client.models.list()}
    assert list(listed) == ["speech", "masks", "whisper"]
    assert listed["whisper"].default_for == ["translate"]
    assert listed["speech"].default_for == ["transcribe", "say", "talk", "ask"]
    assert client.models.retrieve("masks").tasks == ["segment"]
    assert str(PARITY) not in client.models.list().to_json()
    with pytest.raises(openai.NotFoundError):
        client.models.retrieve("other")


# ---- Transcriptions and translations ----


def heard_by_the_command(motet, *flags):
    return motet("transcribe", "a.wav", "--max-tokens", 9, *flags).stdout


def test_a_transcript_in_every_format_is_the_commands(motet, client):
    record("a.wav", sound(20), silence(1), sound(15, seed=1))
    want = json.loads(heard_by_the_command(motet, *MODEL, "--json"))
    assert len(want["segments"]) == 2

    def transcribe(**more):
        return client.audio.transcriptions.create(
            model="whisper-1", file=Path("a.wav"), extra_body={"max_tokens": 9}, **more
        )

    assert transcribe().text == want["text"]
    verbose = transcribe(response_format="verbose_json", timestamp_granularities=["segment"], prompt="x", temperature=0)
    assert verbose.duration == 36
    assert [(s.start, s.end, s.text) for s in verbose.segments] == [
        (s["start"], s["end"], s["text"]) for s in want["segments"]
    ]
    assert "cut at its budget" in verbose.notices[0]
    for format in ("text", "srt", "vtt"):
        assert transcribe(response_format=format) == heard_by_the_command(motet, *MODEL, "--format", format)
    assert (
        len(list(srt.parse(transcribe(response_format="srt"))))
        == len(webvtt.from_string(transcribe(response_format="vtt")))
        == 2
    )

    *deltas, last = transcribe(stream=True)
    assert len(deltas) > 2
    assert {event.type for event in deltas} == {"transcript.text.delta"}
    assert (last.type, last.text) == ("transcript.text.done", "".join(event.delta for event in deltas))
    assert last.text == want["text"]


def test_forms_are_read_as_other_clients_write_them(server):
    def post(disposition, content_type="multipart/form-data; boundary=B", end=b"--"):
        fields = {"max_tokens": "2", "model": "", "language": "auto", "temperature": "", "response_format": "text"}
        parts = [
            f'Content-Disposition: form-data; name="{name}"\r\n\r\n{value}'.encode() for name, value in fields.items()
        ]
        parts.append(
            f"Content-Type: audio/wav\r\ncontent-disposition: form-data; {disposition}\r\n\r\n".encode() + wav(sound(1))
        )
        body = b"".join(b"--B\r\n" + part + b"\r\n" for part in parts) + b"--B" + end
        return server.http.post("/v1/audio/transcriptions", content=body, headers={"Content-Type": content_type})

    want = server.http.post(
        "/v1/audio/transcriptions", files={"file": wav(sound(1))}, data={"max_tokens": 2, "response_format": "text"}
    )
    assert "cut at its budget" in want.headers["x-motet-notice"]
    assert post("name=file; filename=a.wav; filename*=utf-8''a.wav").text == want.text
    assert (
        post('filename="a\\"; name=b"; NAME="file"', 'Multipart/Form-Data; boundary="B"; charset=utf-8').text
        == want.text
    )
    for damaged in (post("name=file", end=b""), post("filename=file"), post("name=file", "multipart/form-data")):
        refusal(damaged, 400, "the form is cut short")


def test_a_browsers_recording_is_heard(motet, client):
    subprocess.run(["ffmpeg", "-v", "error", "-i", record("source.wav", sound(2)), "-f", "webm", "a.wav"], check=True)
    got = client.audio.transcriptions.create(
        model="speech", file=Path("a.wav"), language="de", extra_body={"max_tokens": 9}
    )
    assert got.text == json.loads(heard_by_the_command(motet, *MODEL, "--language", "de", "--json"))["text"]


@OLD_ROUTE
def test_translation_is_whispers_unless_the_language_is_given(motet, client, whisper):
    record("a.wav", sound(2))

    def translate(model, **extra):
        return client.audio.translations.create(
            model=model, file=Path("a.wav"), extra_body={"max_tokens": 9, **extra}
        ).text

    def want(*flags):
        return json.loads(heard_by_the_command(motet, "--json", *flags))["text"]

    assert translate("whisper-1") == want("-m", whisper, "--weights", "f32", "--translate-to", "en")
    assert translate("speech", language="de") == want(*MODEL, "--language", "de", "--translate-to", "en")
    assert translate("speech", language="de", translate_to="fr") == want(
        *MODEL, "--language", "de", "--translate-to", "fr"
    )
    with pytest.raises(openai.BadRequestError, match="add the field language") as raised:
        translate("speech")
    assert raised.value.param == "language"


@OLD_ROUTE
def test_real_weights_translate_real_speech(motet):
    name = json.loads((PARITY / "whisper" / "detected" / "case.json").read_bytes())["args"]
    name = name[name.index("-m") + 1]
    motet("pull", "-m", name)
    want = motet("transcribe", PARITY / "whisper" / "es.flac", "-m", name, "--translate-to", "en", "--json").json
    with serving(motet, "-m", name) as server:
        got = server.openai.audio.translations.create(
            model="whisper-1", file=PARITY / "whisper" / "es.flac", response_format="verbose_json"
        )
    assert (got.text, got.language) == (want["text"], "es")


# ---- Speech ----


def speak(client, format, text=WORDS, voice="alloy", extra=SHORT, **more):
    return client.audio.speech.create(
        model="tts-1", input=text, voice=voice, response_format=format, extra_body=extra, **more
    )


def spoken_by_the_command(motet, *flags):
    motet("say", WORDS, *MODEL, "--seed", 11, "--max-tokens", 12, "-o", "said.wav", *flags)
    return samples_of("said.wav")


def test_speech_is_the_commands_however_it_is_sent(motet, client):
    want = spoken_by_the_command(motet)
    whole = speak(client, "wav")
    assert (whole.response.headers["x-motet-seed"], whole.response.headers["x-motet-ended"]) == ("11", "limit")
    assert int.from_bytes(whole.content[4:8], "little") == len(whole.content) - 8
    assert np.array_equal(samples_of(whole.content), want)
    assert np.array_equal(samples_of(speak(client, "flac").content), want)
    assert np.array_equal(samples_of(speak(client, "wav", stream_format="audio").content), want)
    assert speak(client, "pcm").content == want.tobytes()

    request = {"model": "speech", "input": WORDS, "voice": "alloy", "response_format": "pcm", "extra_body": SHORT}
    with client.audio.speech.with_streaming_response.create(**request, stream_format="sse") as response:
        *deltas, last = events_of(response)
    assert len(deltas) > 5
    assert b"".join(base64.b64decode(event["audio"]) for event in deltas) == want.tobytes()
    assert (last["type"], last["ended"]) == ("speech.audio.done", "limit")


def test_voices_go_by_our_names_and_openais(motet, client, server):
    want = spoken_by_the_command(motet, "--voice", "american_english_male").tobytes()
    for voice in ("onyx", "american_english_male", {"id": "onyx"}):
        assert speak(client, "pcm", voice=voice).content == want
    assert speak(client, "pcm").content != want
    voices = server.http.get("/v1/audio/voices").json()
    names = [voice["id"] for voice in voices["voices"]]
    assert names == motet("say", "--list-voices", "--json").json["voices"]
    for alias, voice in voices["aliases"].items():
        assert voice in names
        assert speak(client, "pcm", voice=alias, extra={"max_tokens": 1}).response.is_success


@pytest.mark.parametrize(
    ("format", "codec"), [("mp3", "mp3"), ("opus", "opus"), ("aac", "aac"), ("ogg", "vorbis"), ("flac", "flac")]
)
def test_ffmpeg_plays_each_streamed_format_to_its_end(client, format, codec):
    Path("speech").write_bytes(speak(client, format, stream_format="audio").content)
    played = subprocess.run(
        ["ffmpeg", "-i", "speech", "-ar", "24000", "-f", "s16le", "-"], capture_output=True, check=True
    )
    assert f"Audio: {codec}" in played.stderr.decode()
    extra_samples = (len(played.stdout) - len(speak(client, "pcm").content)) / 2
    assert -2 <= extra_samples < 2400  # A lossy codec pads to whole frames.


def test_a_reply_with_no_sound_is_still_a_file(client):
    message = {"role": "user", "content": "Hi"}  # Its first slot is text.
    reply = client.chat.completions.create(
        model="speech",
        messages=[message],
        modalities=["audio"],
        audio={"voice": "alloy", "format": "flac"},
        max_tokens=1,
    )
    assert len(samples_of(base64.b64decode(reply.choices[0].message.audio.data))) == 1


@pytest.mark.parametrize("speed", [0.25, 0.8, 2])
def test_speed_changes_the_length(client, speed):
    extra = {"seed": 11, "max_tokens": 25}
    ratio = len(speak(client, "pcm", extra=extra).content) / len(speak(client, "pcm", extra=extra, speed=speed).content)
    assert ratio == pytest.approx(speed, rel=0.05)


def test_eight_at_once_share_passes_and_each_gives_what_it_gives_alone(motet):
    requests = [{"text": f"{WORDS} {'Or nine. ' * i}", "extra": {"seed": i, "max_tokens": 60}} for i in range(8)]
    with serving(motet, *models("speech")) as server, ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda request: speak(server.openai, "wav", **request).content, requests))
        assert server.metric("motet_slices_total") > 1.5 * server.metric("motet_steps_total")
        for request, got in zip(requests, together, strict=True):
            alone = samples_of(speak(server.openai, "wav", **request).content)
            assert np.abs(samples_of(got).astype(int) - alone).max() <= 2


# ---- Chat ----


def heard(samples, *more):
    data = base64.b64encode(wav(samples)).decode()
    return {"role": "user", "content": [{"type": "input_audio", "input_audio": {"data": data, "format": "wav"}}, *more]}


def spoken_chat(client, messages, format="wav", **more):
    return client.chat.completions.create(
        model="gpt-audio",
        messages=messages,
        modalities=["text", "audio"],
        audio={"voice": "alloy", "format": format},
        seed=3,
        max_completion_tokens=25,
        **more,
    )


def test_a_question_about_audio_gets_the_commands_answer(motet, client):
    want = motet(
        "ask",
        "Why?",
        "--audio",
        record("a.wav", sound(2)),
        "--system",
        "Be brief.",
        "--max-tokens",
        10,
        *MODEL,
        "--json",
    ).json
    messages = [{"role": "system", "content": "Be brief."}, heard(sound(2), {"type": "text", "text": "Why?"})]
    got = client.chat.completions.create(model="speech", messages=messages, max_tokens=10)
    assert (got.choices[0].message.content, got.choices[0].finish_reason) == (want["text"], "length")
    assert got.usage.completion_tokens == 10
    assert got.usage.prompt_tokens > 25


def test_a_spoken_reply_is_the_commands_streamed_or_not(motet, client):
    want = motet(
        "talk",
        "--audio",
        record("a.wav", sound(2)),
        "--seed",
        3,
        "--max-tokens",
        25,
        "-o",
        "reply.wav",
        *MODEL,
        "--json",
    ).json
    audio = spoken_chat(client, [heard(sound(2))]).choices[0].message.audio
    assert audio.transcript.strip() == want["replies"][0]["text"].strip()
    assert np.array_equal(samples_of(base64.b64decode(audio.data)), samples_of("reply.wav"))

    *chunks, usage = spoken_chat(
        client, [heard(sound(2))], "pcm16", stream=True, stream_options={"include_usage": True}
    )
    parts = [chunk.choices[0].delta.audio for chunk in chunks[:-1]]
    assert b"".join(base64.b64decode(part.data or "") for part in parts) == samples_of("reply.wav").tobytes()
    assert "".join(part.transcript or "" for part in parts) == audio.transcript
    assert (chunks[0].choices[0].delta.role, chunks[-1].choices[0].finish_reason) == ("assistant", "length")
    assert len({part.id for part in parts}) == 1
    assert parts[-1].expires_at
    assert usage.usage.completion_tokens == 25


def test_a_later_turn_cites_a_reply_across_a_restart_until_it_is_deleted(motet):
    second = {"role": "user", "content": "And then?"}
    with serving(motet, *models("speech")) as server:
        first = spoken_chat(server.openai, [heard(sound(2))])
        audio = first.choices[0].message.audio
    history = [heard(sound(2)), {"role": "assistant", "audio": {"id": audio.id}}, second]
    want = motet(
        "talk",
        "--audio",
        record("a.wav", sound(2)),
        "--text",
        "And then?",
        "--seed",
        3,
        "--max-tokens",
        25,
        "-o",
        "r.wav",
        *MODEL,
        "--json",
    ).json

    with serving(motet, *models("speech")) as server:
        later = spoken_chat(server.openai, history)
        # Draws are counted from a job's start, so only the words before the first frame must be the same.
        words = later.choices[0].message.audio.transcript.strip()
        assert words[:5] == want["replies"][1]["text"].strip()[:5]
        assert later.usage.prompt_tokens > first.usage.total_tokens
        as_text = [history[0], {"role": "assistant", "content": audio.transcript}, second]
        assert spoken_chat(server.openai, as_text).usage.prompt_tokens != later.usage.prompt_tokens

        listed = server.http.get("/v1/chat/conversations").json()["data"]
        assert [conversation["replies"] for conversation in listed] == [1, 2]
        assert server.http.get("/v1/chat/conversations", params={"after": listed[0]["id"]}).json()["data"] == listed[1:]
        assert server.http.delete(f"/v1/chat/conversations/{listed[1]['id']}").json()["deleted"]
        with pytest.raises(openai.BadRequestError, match="expired or been deleted"):
            spoken_chat(server.openai, history)
        refusal(server.http.delete(f"/v1/chat/conversations/{audio.id}"), 404)


def test_a_text_model_remembers_earlier_turns_and_ends_at_a_stop(motet):
    motet("pull", "-m", TEXT_MODEL)
    messages = [
        {"role": "user", "content": "My cat is called Quince."},
        {"role": "assistant", "content": [{"type": "text", "text": "What a fine name."}]},
        {"role": "user", "content": "What is my cat called?"},
    ]
    with serving(motet, "-m", TEXT_MODEL) as server:

        def ask(**more):
            return server.openai.chat.completions.create(model=TEXT_MODEL, messages=messages, max_tokens=12, **more)

        text = ask().choices[0].message.content
        assert "Quince" in text
        assert "".join(chunk.choices[0].delta.content or "" for chunk in ask(stream=True)) == text
        stops = ["Quinces and", "uince"]  # The first only begins to match, and the second spans tokens.
        stopped = ask(stop=stops).choices[0]
        assert (stopped.message.content, stopped.finish_reason) == (text[: text.index("uince")], "stop")
        assert (
            "".join(chunk.choices[0].delta.content or "" for chunk in ask(stop=stops, stream=True))
            == stopped.message.content
        )
        assert "".join(chunk.choices[0].delta.content or "" for chunk in ask(stop=stops[0], stream=True)) == text
        with pytest.raises(openai.BadRequestError, match="cannot hear or speak"):
            ask(modalities=["text", "audio"])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"messages": [{"role": "system", "content": "Be brief."}]}, "nothing to answer"),
        ({"messages": [heard(silence(1))]}, "no sound but silence"),
        ({"messages": [heard(silence(1))], "stream": True}, "no sound but silence"),
        ({"messages": [heard(sound(1)) | {"role": "system"}]}, "only the user's"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "messages[0].content[0]"),
        ({"messages": [{"role": "tool", "content": "1"}]}, "messages[0].role must be one of"),
        ({"tools": [{"type": "function"}]}, "tools is not supported"),
        ({"n": 2}, "n must be at most 1"),
        ({"reset_context": False}, "reset_context"),
        ({"response_format": {"type": "json_object"}}, "response_format.type"),
        ({"stop": "a", "modalities": ["audio"]}, "spoken reply cannot end at a stop"),
        ({"model": "masks"}, "masks cannot answer"),
    ],
    ids=range(12),
)
def test_what_chat_cannot_do_is_refused_and_not_ignored(server, change, words):
    request = {"model": "speech", "messages": [{"role": "user", "content": "Hi"}]} | change
    refusal(server.http.post("/v1/chat/completions", json=request), 400, words)


# ---- Masks ----


def test_masks_are_the_commands_from_a_form_or_from_json(motet, server):
    draw("photo.jpg", orientation=6)
    flags = ["-m", SOURCES["masks"], "--weights", "f32", "--threshold", 0, "--phrase", "zebra", "--phrase", "apple"]
    want = instances(motet("segment", "photo.jpg", *flags, "-o", "out", "--json").json["answers"][0])
    photo, fields = Path("photo.jpg").read_bytes(), {"phrases": ["zebra", "apple"], "threshold": 0}
    by_form = server.http.post("/v1/segment", data=fields, files={"image": photo}).json()
    by_json = server.http.post(
        "/v1/segment", json=fields | {"image": "data:image/jpeg;base64," + base64.encodebytes(photo).decode()}
    ).json()
    assert by_form == by_json
    assert (by_form["width"], by_form["height"], len(want)) == (36, 48, 20)
    for got, saved in zip(instances(by_form["answers"][0]), want, strict=True):
        assert (got["score"], got["box"]) == (saved["score"], saved["box"])
        with pytest.warns(DeprecationWarning, match="copy"):
            assert np.array_equal(255 * coco.decode(got["rle"]), pixels(Path("out", saved["mask"])))

    refusal(server.http.post("/v1/segment", files={"image": photo}), 400, "say what to segment")
    refusal(
        server.http.post("/v1/segment", json={"image": "/etc/a.png", "instruction": "x"}), 400, "opens no path or URL"
    )
    refusal(server.http.post("/v1/segment", data={"instruction": "x"}, files={"image": photo[:200]}), 400, "JPEG")
