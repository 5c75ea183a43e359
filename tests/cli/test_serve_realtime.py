"""/v1/realtime, through OpenAI's client, whose own types check every event."""

import base64
import json
from contextlib import contextmanager

import numpy as np
import pytest
import soundfile
import websockets
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter
from serving import SOURCES, models, refusal, samples_of, serving
from speech_files import MODEL, record, silence, sound, wait_until
from websockets.sync.client import connect

EVENT = TypeAdapter(RealtimeServerEvent)
AT_16_KHZ = {"input": {"format": {"type": "audio/pcm", "rate": 16000}}}
BRIEF = {"type": "realtime", "seed": 3, "max_output_tokens": 25}


@pytest.fixture(scope="module")
def server(motet, tmp_path_factory):
    with serving(
        motet, *models("speech"), "--max-audio-seconds", 30, folder=tmp_path_factory.mktemp("live")
    ) as running:
        yield running


class Session:
    def __init__(self, connection):
        self.connection = connection
        self.send = connection.send

    def until(self, *types):
        """The events up to the first of these types. An error that is not among them fails."""
        events = []
        while not events or events[-1]["type"] not in types:
            events.append(json.loads(self.connection.recv_bytes()))
            assert events[-1]["type"] != "error" or "error" in types, events[-1]
            if "16000" not in json.dumps(events[-1].get("session")):  # OpenAI's types know one rate.
                EVENT.validate_python(events[-1])
        return events

    def append(self, samples, n_bytes=4801):
        data = samples.tobytes()
        for at in range(0, len(data), n_bytes):
            self.connection.input_audio_buffer.append(audio=base64.b64encode(data[at : at + n_bytes]).decode())

    def say(self, text, role="user"):
        part = {"type": "output_text" if role == "assistant" else "input_text", "text": text}
        self.connection.conversation.item.create(item={"type": "message", "role": role, "content": [part]})

    def respond(self, **response):
        self.connection.response.create(response=response)
        return self.until("response.done")

    def refuses(self, event, words):
        self.send(event | {"event_id": "mine"})
        error = self.until("error")[-1]["error"]
        assert words in error["message"]
        assert error["event_id"] == "mine"


@contextmanager
def session(server, settings=None, **query):
    client = server.openai.with_options(websocket_base_url=server.url.replace("http", "ws") + "/v1")
    with client.realtime.connect(
        model="gpt-realtime", extra_query=query, websocket_connection_options={"proxy": None}
    ) as connection:
        opened = Session(connection)
        opened.until("session.created")
        if settings:
            connection.session.update(session=settings)
            opened.until("session.updated")
        yield opened


def joined(events, type):
    return "".join(event["delta"] for event in events if event["type"] == type)


def sound_of(events):
    return b"".join(base64.b64decode(e["delta"]) for e in events if e["type"] == "response.output_audio.delta")


def talk_by_the_command(motet, *turns):
    replies = motet("talk", *turns, "--seed", 3, "--max-tokens", 25, "-o", "replies.wav", *MODEL, "--json").json[
        "replies"
    ]
    return [reply["text"].strip() for reply in replies], samples_of("replies.wav")


def test_a_conversation_at_24_khz_is_the_commands(motet, server):
    soundfile.write("a.wav", sound(3), 24000)
    texts, samples = talk_by_the_command(motet, "--audio", "a.wav", "--text", "And then?")
    with session(server, BRIEF) as live:
        live.append(sound(3))
        live.connection.input_audio_buffer.commit()
        first = live.respond()
        live.say("And then?")
        second = live.respond()
    assert first[0]["type"] == "input_audio_buffer.committed"
    for events, text in zip((first, second), texts, strict=True):
        response = events[-1]["response"]
        assert (response["status"], response["status_details"]["reason"]) == ("incomplete", "max_output_tokens")
        words = response["output"][0]["content"][0]["transcript"]
        assert words.strip() == text
        assert (
            joined(events, "response.output_text.delta")
            == joined(events, "response.output_audio_transcript.delta")
            == words
        )
    got = np.frombuffer(sound_of(first + second), np.int16)
    assert len(got) == len(samples)
    assert np.mean(got == samples) > 0.9  # The limiter starts afresh with each reply.


def test_the_rate_comes_from_the_client_or_a_flag(motet, server):
    _, samples = talk_by_the_command(motet, "--audio", record("a.wav", sound(2)))
    with session(server, BRIEF | {"audio": AT_16_KHZ}) as live:
        live.append(sound(2))
        assert sound_of(live.respond()) == samples.tobytes()
    with serving(motet, *models("speech"), "--realtime-rate", 16000) as other, session(other, BRIEF) as live:
        live.append(sound(2))
        assert sound_of(live.respond()) == samples.tobytes()


def test_clearing_forgets_only_what_was_not_committed(motet, server):
    _, samples = talk_by_the_command(motet, "--audio", record("a.wav", sound(2)))
    with session(server, BRIEF | {"audio": AT_16_KHZ}) as live:
        for step in (sound(3, seed=1), "clear", sound(2), "commit", sound(3, seed=2), "clear"):
            live.send({"type": f"input_audio_buffer.{step}"}) if isinstance(step, str) else live.append(step)
        assert sound_of(live.respond()) == samples.tobytes()


def test_a_written_session_with_earlier_items_is_what_chat_gives(server):
    turns = [
        ("system", "Be brief."),
        ("system", "Be kind."),
        ("user", "Hello."),
        ("assistant", "Good day."),
        ("user", "Why?"),
    ]
    messages = [{"role": role, "content": text} for role, text in turns]
    want = server.openai.chat.completions.create(model="speech", messages=messages, max_tokens=25)
    with session(server, BRIEF | {"output_modalities": ["text"]}) as live:
        for role, text in turns:
            live.say(text, role)
        events = live.respond()
    assert joined(events, "response.output_text.delta") == want.choices[0].message.content
    assert not sound_of(events)


def test_a_reply_can_be_cancelled_and_the_conversation_goes_on(server):
    with session(server, BRIEF | {"max_output_tokens": 16000}) as live:
        live.say("Hello.")
        live.connection.response.create()
        live.connection.response.cancel()
        assert live.until("response.done")[-1]["response"]["status"] == "cancelled"
        live.say("Again.")
        live.connection.response.create()
        live.until("response.output_audio.delta")
    wait_until(lambda: server.metric("motet_jobs") == 0)


def test_one_response_may_have_a_lower_limit(server):
    with session(server, BRIEF) as live:
        live.say("Hello.")
        events = live.respond(max_output_tokens=2)
    assert [event["type"] for event in events].count("response.output_text.delta") == 2
    assert events[-1]["response"]["status_details"] == {"type": "incomplete", "reason": "max_output_tokens"}


def test_a_client_of_the_beta_gets_its_own_names(server):
    url = server.url.replace("http", "ws") + "/v1/realtime"
    with connect(url, proxy=None, additional_headers={"OpenAI-Beta": "realtime=v1"}) as socket:
        socket.send(
            json.dumps(
                {
                    "type": "session.update",
                    "session": {"modalities": ["text", "audio"], "seed": 3, "max_response_output_tokens": 25},
                }
            )
        )
        socket.send(json.dumps({"type": "response.create", "response": {"instructions": "Greet me."}}))
        types = set()
        while "response.done" not in types:
            types.add(json.loads(socket.recv())["type"])
    assert {type for type in types if type.endswith("delta")} == {
        "response.audio.delta",
        "response.audio_transcript.delta",
    }


def test_turns_are_found_answered_and_transcribed(server):
    listening = {
        "turn_detection": {"type": "server_vad", "silence_duration_ms": 400},
        "transcription": {"model": "whisper-1"},
    }
    with session(server, BRIEF | {"audio": {"input": AT_16_KHZ["input"] | listening}}) as live:
        live.append(np.concatenate([silence(1), sound(1), silence(1)]))
        events = live.until("response.done")
        done = "conversation.item.input_audio_transcription.completed"
        by_type = {event["type"]: event for event in events}
        transcript = by_type.get(done) or live.until(done)[-1]
    assert 400 <= by_type["input_audio_buffer.speech_started"]["audio_start_ms"] <= 1000
    assert by_type["input_audio_buffer.speech_stopped"]["audio_end_ms"] == pytest.approx(2400, abs=40)
    assert transcript["item_id"] == by_type["input_audio_buffer.committed"]["item_id"]
    assert transcript["transcript"]
    assert sound_of(events)


def test_live_words_come_before_the_commit_and_are_the_commands(motet, server):
    want = motet("transcribe", record("a.wav", sound(4)), "--live", *MODEL, "--json").json["text"]
    kind = "conversation.item.input_audio_transcription"
    with session(server, {"type": "transcription", "audio": AT_16_KHZ}, intent="transcription") as live:
        for _ in range(2):
            live.append(sound(4))
            events = live.until(f"{kind}.delta")
            live.connection.input_audio_buffer.commit()
            events += live.until(f"{kind}.completed")
            assert joined(events, f"{kind}.delta") == events[-1]["transcript"] == want
        live.refuses({"type": "response.create"}, "only transcribes")
        too_long = base64.b64encode(bytes(31 * 32000)).decode()
        live.refuses({"type": "input_audio_buffer.append", "audio": too_long}, "limit of 30 s")


def test_a_bad_event_gets_an_error_and_the_session_goes_on(server):
    with session(server, BRIEF) as live:
        live.refuses({"type": "dance"}, "no event of that type")
        live.refuses({"type": "input_audio_buffer.commit"}, "buffer is empty")
        live.refuses({"type": "input_audio_buffer.append", "audio": "?"}, "base64")
        live.refuses(
            {"type": "input_audio_buffer.append", "audio": base64.b64encode(bytes(31 * 48000)).decode()},
            "limit of 30 s",
        )
        live.send({"type": "input_audio_buffer.clear"})
        live.refuses({"type": "response.create"}, "nothing to answer")
        live.refuses({"type": "response.cancel"}, "no response")
        live.refuses({"type": "session.update", "session": {"model": "other"}}, "no model of that name")
        live.refuses(
            {"type": "session.update", "session": {"audio": {"input": {"format": {"type": "audio/pcmu"}}}}}, "audio/pcm"
        )
        live.say("Hello.")
        assert sound_of(live.respond())
        live.refuses({"type": "session.update", "session": {"instructions": "Sing."}}, "fixed by the first reply")
        live.send({"type": "session.update", "session": BRIEF | {"audio": {"output": {"speed": 2}}}})
        assert live.until("session.updated")[-1]["session"]["audio"]["output"]["speed"] == 2
    refusal(server.http.get("/v1/realtime"), 426, "WebSocket")


@pytest.mark.parametrize("id", ["a" * 64, "é" * 64, "🎵" * 64], ids=["ascii", "accents", "emoji"])
def test_an_items_own_id_is_given_back_whole(server, id):
    with session(server) as live:
        live.connection.conversation.item.create(item={"type": "message", "role": "user", "content": [], "id": id})
        live.until("conversation.item.done")
        live.say("Hello.")
        assert live.until("conversation.item.done")[-1]["previous_item_id"] == id


def test_items_cannot_pile_up_while_the_model_has_no_room(motet):
    flags = [*models("speech", other=SOURCES["speech"]), "--memory-limit", "5M"]
    with serving(motet, *flags) as server, session(server, {"model": "other"}) as holder, session(server) as live:
        holder.say("Hello.", "assistant")
        wait_until(lambda: server.metric("motet_model_loaded", model="other"))
        part = {"type": "output_text", "text": "a" * 900_000}
        item = {"type": "message", "role": "assistant", "content": [part]}
        for _ in range(4):
            live.connection.conversation.item.create(item=item)
            live.until("conversation.item.done")
        live.refuses({"type": "conversation.item.create", "item": item}, "leave out the oldest")


def test_a_socket_needs_the_key_and_our_origin_and_is_closed_when_idle_or_too_large(motet):
    key = "a/b=c(1)"
    with serving(motet, *models("speech"), "--idle-seconds", 2, "--max-body", 1000, key=key) as server:
        url = server.url.replace("http", "ws") + "/v1/realtime"
        as_a_browser = ["realtime", "openai-insecure-api-key.a%2Fb%3Dc%281%29"]
        for status, how in (
            (401, {}),
            (401, {"subprotocols": ["openai-insecure-api-key.a"]}),
            (403, {"subprotocols": as_a_browser, "origin": "https://elsewhere.example"}),
        ):
            with pytest.raises(websockets.InvalidStatus, match=str(status)), connect(url, proxy=None, **how):
                pass
        with connect(url, proxy=None, subprotocols=as_a_browser, origin=server.url) as socket:
            assert socket.subprotocol == "realtime"
            socket.send("{")
            created, malformed, farewell = map(json.loads, socket)
        assert created["type"] == "session.created"
        assert "not JSON" in malformed["error"]["message"]
        assert "idle for 2 s" in farewell["error"]["message"]
        with (
            connect(url, proxy=None, subprotocols=as_a_browser) as socket,
            pytest.raises(websockets.ConnectionClosedError, match="1009"),
        ):
            socket.send("x" * 1001)
            list(socket)
