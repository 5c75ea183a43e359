"""The web page, in headless Chromium. What it shows, plays and saves is held to what the API gives.

To remake the README's picture: MOTET_SCREENSHOT=$PWD/docs/page.png pytest tests/cli/test_page.py -k new_user
"""

import base64
import io
import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
import srt
from browsing import NAME, PHONE, chromium, downloaded, drop, fill, go, press, problem, tls_proxy, visiting
from PIL import Image, ImageOps
from playwright.sync_api import expect
from pycocotools import mask as coco
from segment_files import draw, instances
from serving import SOURCES, models, samples_of, serving, song, wav
from speech_files import HZ, record, silence, sound, wait_until

MARKUP = "<img src=x onerror=alert(1)><b>&amp;\"'"
SPEECH, SONGS, MASKS = (f"<b>{name}<img>" for name in ("speech", "songs", "masks"))
QUICK = {"codec_steps": 1, "codec_window": 7.44, "codec_guidance": 1}
VOICE_HZ = 440


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Its microphone hears a note and a pause, over and over."""
    note = (8000 * np.sin(2 * np.pi * VOICE_HZ * np.arange(HZ * 0.6) / HZ)).astype(np.int16)
    voice = record(tmp_path_factory.mktemp("microphone") / "voice.wav", silence(0.3), note, silence(1.3))
    with chromium(f"--use-file-for-fake-audio-capture={voice}") as running:
        yield running


@pytest.fixture(scope="module")
def shared_server(motet, tmp_path_factory):
    served = models(**{SONGS: "mini", SPEECH: SOURCES["speech"], MASKS: SOURCES["masks"]})
    with serving(motet, *served, "--allow-host", NAME, folder=tmp_path_factory.mktemp("serve")) as running:
        yield running


@pytest.fixture
def server(shared_server):
    yield shared_server
    for kept in songs_of(shared_server):
        shared_server.http.delete(f"/v1/songs/{kept['id']}")


@pytest.fixture
def page(browser, server):
    """At a phone's size. Whatever a test leaves on it must fit, with no element that markup made."""
    with visiting(browser, server.url, viewport=PHONE) as opened:
        yield opened
        assert opened.locator("main b, main img, dialog b, dialog img").count() == 0
        assert opened.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def songs_of(server):
    return server.http.get("/v1/songs").json()["data"][::-1]


def audio_of(server, made):
    return server.http.get(f"/v1/songs/{made['id']}/audio").content


def bytes_of(page, blob):
    return base64.b64decode(page.evaluate(f"async () => new Uint8Array(await {blob}.arrayBuffer()).toBase64()"))


def sounded(page):
    """The left channel of all that Web Audio was given, in 16 bits."""
    each = "sounded.map(({ buffer }) => Int16Array.from(buffer.getChannelData(0), (sample) => sample * 32768))"
    encode = "(samples) => new Uint8Array(samples.buffer).toBase64()"
    return np.frombuffer(b"".join(map(base64.b64decode, page.evaluate(f"{each}.map({encode})"))), np.int16)


def pitch_of(samples, hz):
    return np.abs(np.fft.rfft(samples)).argmax() * hz / len(samples)


def traffic(page):
    """The events that the page's sockets send and receive, as they pass."""
    events = []

    def watch(socket):
        for kind in ("framesent", "framereceived"):
            socket.on(kind, lambda text: events.append(json.loads(text)))

    page.on("websocket", watch)
    return events


def wait_for_traffic(page, is_so):
    """Events reach Python only during a call to the browser."""
    wait_until(lambda: page.title() and is_so())


def of_type(events, type):
    return [event for event in events if event["type"] == type]


def sound_in(events, type, key):
    return np.frombuffer(b"".join(base64.b64decode(event[key]) for event in of_type(events, type)), np.int16)


# ---- Songs ----


def test_a_new_user_is_led_to_a_first_song(motet, browser):
    with serving(motet) as server, visiting(browser, server.url) as page:
        expect(go(page, "Speak").locator("code")).to_have_text(re.compile("^motet pull -m .*LFM3"))
        page.get_by_role("link", name="Songs").click()
        view = page.locator("#songs-view")
        expect(view.locator("[name=model]")).to_have_value("mini")
        expect(view.locator(".model")).to_contain_text("does not sing")
        expect(view.locator("code")).to_contain_text("motet pull -m HeartMuLa/")
        picture = os.environ.get("MOTET_SCREENSHOT")
        if picture:
            fill(view, takes=3, seed=100)
        else:
            fill(go(page, "Songs"), takes=1, max_seconds=1, **QUICK)
        press(view, "Make an example")
        expect(view.get_by_role("button", name="Download take")).to_have_count(3 if picture else 1)
        first = songs_of(server)[0]
        assert (first["status"], first["model"], first["request"]["tags"]) == ("done", "mini", "major, slow, organ")
        if picture:
            pose(page, server, picture)


def pose(page, server, path):
    request = {"model": "mini", "title": "Night bells", "lyrics": "[Intro]", "tags": "minor, fast, bells"}
    for seed in (7, 8):
        server.finish(server.submit(request | {"seed": seed}))
    expect(page.get_by_role("button", name="Download take")).to_have_count(5)
    page.set_viewport_size({"width": 1280, "height": 1030})
    press(page.locator(".song").last, "Play take 2")
    expect(page.locator("#player-time")).to_contain_text("0:06 /")
    page.evaluate("scrollTo(0, 0)")
    page.mouse.move(0, 0)
    page.screenshot(path=path)


def test_takes_are_made_compared_saved_reused_and_deleted(page, server):
    view = go(page, "Songs")
    expect(view.locator("[name=model]")).to_have_text(SONGS)
    fill(view, title=MARKUP, lyrics=MARKUP, tags=MARKUP, seed=41, min_seconds=6, max_seconds=6, **QUICK)
    for chip in ("Chorus", "major", "bells", "minor"):
        press(view, chip)
    press(view, "Make song")
    expect(view.get_by_role("button", name="Download take")).to_have_count(2)
    made = songs_of(server)
    words = {"title": MARKUP, "lyrics": f"{MARKUP}\n\n[Chorus]\n", "tags": f"{MARKUP}, bells, minor"}
    assert [{key: each["request"][key] for key in words} for each in made] == [words, words]
    card = view.locator(".song")
    for selector, text in zip(("h3", "details p", ".song-tags"), words.values(), strict=True):
        assert card.locator(selector).text_content() == text
    expect(card.locator(".seed")).to_have_text(["seed 41", "seed 42"])
    name, data = downloaded(card, "Download take 2")
    assert name.endswith("-42.flac")
    assert data == audio_of(server, made[1]) != audio_of(server, made[0])

    audio = page.locator("#player-audio")
    press(card, "Play take 1")
    wait_until(lambda: audio.evaluate("(audio) => audio.currentTime") > 0)
    press(page, "Pause")
    page.get_by_label("Position").fill("3")
    audio.evaluate("(audio) => { window.began = new Promise((say) => audio.onplaying = () => say(audio.currentTime)) }")
    press(card, "Play take 2")
    assert 3 <= page.evaluate("began") < 6
    assert bytes_of(page, "files.get(document.getElementById('player-audio').src)") == data
    expect(page.locator("#player-title")).to_have_text(MARKUP)
    expect(page.locator("#player-take")).to_have_text(f"Take 2 · seed 42 · {SONGS}")

    fill(view, title="another", seed=7, temperature=3)
    press(card, "Reuse the settings and seed of take 2")
    press(view, "Make song")
    expect(card.get_by_role("button", name="Download take")).to_have_count(3)
    assert songs_of(server)[2]["request"] == made[1]["request"]

    for answer, left in (("Keep it", 3), ("Delete it", 2)):
        press(card, "Delete take 1")
        expect(page.get_by_role("dialog")).to_contain_text(MARKUP)
        press(page, answer)
        expect(card.locator(".take")).to_have_count(left)
    assert [each["request"]["seed"] for each in songs_of(server)] == [42, 42]

    page.route(re.compile("/v1/songs$"), lambda route: route.continue_(url=f"{route.request.url}?limit=1"))
    page.reload()
    expect(view.locator("[name=lyrics]")).to_have_value(words["lyrics"])
    expect(card.locator(".take")).to_have_count(1)
    press(view, "Show older songs")
    expect(card.locator(".take")).to_have_count(2)


def test_a_song_is_heard_while_it_is_made_and_can_be_cancelled(page, server):
    id = server.submit(song(120, title="Long", seed=1))
    page.reload()
    take = page.locator(".take")
    press(take, "Play take 1")
    expect(take.locator(".state")).to_contain_text("to hear")
    assert take.get_by_role("progressbar").evaluate("(bar) => bar.value") > 0
    wait_until(lambda: page.evaluate("sounded.length") > 2)
    with server.http.stream("GET", f"/v1/songs/{id}/stream") as response:
        start = next(response.iter_bytes(1 << 18))
    press(take, "Cancel take 1")
    expect(take.locator(".state")).to_have_text("Cancelled")
    expect(page.get_by_role("status")).to_have_text("Long, take 1: cancelled.")
    assert server.song(id)["status"] == "cancelled"
    page.evaluate("sounded.length = 3")
    heard, want = sounded(page), np.frombuffer(start[start.index(b"data") + 8 :], np.int16)[::2]
    assert heard.any()
    assert np.array_equal(heard[: len(want)], want[: len(heard)])


def test_a_growing_wav_is_read_the_same_however_it_is_cut(page):
    rng = np.random.default_rng(5)
    samples = rng.integers(-32768, 32768, (400, 2), np.int16)
    data = wav(samples, 8000)
    read = """async ([pieces, from]) => {
      const { readGrowingWav } = await import("./assets/wav.js");
      const start = (stream) => (pieces.forEach((piece) => stream.enqueue(Uint8Array.from(piece))), stream.close());
      const sounds = await Array.fromAsync(readGrowingWav(new ReadableStream({ start }), from));
      return sounds.flatMap(({ samples }) => [...samples]);
    }"""
    for skipped in (0, 1, 123, 399, 400):
        cuts = np.sort([*rng.integers(0, 50, 8), *rng.integers(0, len(data), 20)])
        pieces = [piece.tolist() for piece in np.split(np.frombuffer(data, np.uint8), cuts)]
        assert page.evaluate(read, [pieces, skipped / 8000]) == samples[skipped:].ravel().tolist()


def test_a_song_is_made_played_and_deleted_by_keyboard_alone(page, server):
    def tab_to(selector):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.evaluate("(selector) => document.activeElement.matches(selector)", selector):
                assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
                return
        pytest.fail(f"Tab never reaches {selector}")

    expect(page.get_by_role("heading", name="No songs yet")).to_be_visible()
    steps = [("[name=lyrics]", "la"), ("#tags button", " "), ("[name=takes]", "1"), ("summary", "\n")]
    for selector, keys in [*steps, ("[name=max_seconds]", "1"), ("[name=codec_window]", "7.44\n")]:
        tab_to(selector)
        page.keyboard.type(keys)
    expect(page.get_by_role("button", name="Download take 1")).to_be_visible()
    assert [(each["request"]["lyrics"], each["request"]["tags"]) for each in songs_of(server)] == [("la", "major")]
    tab_to("[aria-label='Play take 1']")
    page.keyboard.press("Space")
    wait_until(lambda: page.locator("#player-audio").evaluate("(audio) => audio.played.length"))
    for selector in ("[aria-label='Delete take 1']", "[value=delete]"):
        tab_to(selector)
        page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="History")).to_be_focused()
    assert songs_of(server) == []


# ---- Speech ----


def transcript_of(server, data):
    fields = {"response_format": "verbose_json"}
    return server.http.post("/v1/audio/transcriptions", data=fields, files={"file": data}).json()


def test_dropped_and_recorded_audio_is_transcribed(page, server):
    view, data = go(page, "Transcribe"), wav(sound(0.5))
    drop(view, f"{MARKUP}.wav", data)
    want = transcript_of(server, data)
    assert downloaded(view, "Download text")[1].decode() == want["text"] + "\n"
    assert view.locator("#segments span").all_text_contents() == [want["text"].strip()]
    (cue,) = srt.parse(downloaded(view, "Download subtitles")[1].decode())
    assert cue.end.total_seconds() == want["segments"][0]["end"]
    expect(view.locator("#recording-name")).to_have_text(f"{MARKUP}.wav")

    press(view, "Record")
    expect(view.locator("#record-time")).to_have_text(re.compile("0:0[1-9]"))
    press(view, "Stop and transcribe")
    text = downloaded(view, "Download text")[1].decode()
    recording = bytes_of(page, "uploaded")
    assert pitch_of(*soundfile.read(io.BytesIO(recording))) == pytest.approx(VOICE_HZ, abs=3)
    assert text == transcript_of(server, recording)["text"] + "\n"

    said = {"text": MARKUP, "segments": [{"start": 0, "end": 1, "text": MARKUP}], "notices": [MARKUP]}
    page.route("**/transcriptions", lambda route: route.fulfill(json=said))  # The tiny model cannot be made to say it.
    press(view, "Transcribe")
    expect(view.locator("#segments span")).to_have_text(MARKUP)
    expect(view.locator(".notices")).to_contain_text(MARKUP)
    (cue,) = srt.parse(downloaded(view, "Download subtitles")[1].decode())
    assert cue.content == MARKUP.replace("<", "<\u2060").replace("&", "&\u2060")  # Or a player would obey it.


def test_a_text_is_spoken(page, server):
    view, asked = go(page, "Speak"), {"input": MARKUP, "seed": 11, "max_tokens": 6}
    fill(view, **asked)
    view.get_by_label("Voice").select_option(label="British English, male")
    press(view, "Speak")
    want = server.http.post(
        "/v1/audio/speech", json=asked | {"voice": "british_english_male", "response_format": "wav"}
    )
    assert downloaded(view, "Download") == ("speech-11.wav", want.content)
    assert samples_of(want.content).any()
    expect(view.locator(".reading > p").first).to_have_text(MARKUP)
    wait_until(lambda: view.locator("audio").evaluate("(audio) => audio.played.length"))


def test_a_typed_conversation_is_shown_and_heard(page):
    events, view = traffic(page), go(page, "Talk")
    fill(view, instructions=MARKUP, max_output_tokens=24, seed=11, message=MARKUP)
    press(view, "Send")
    expect(view.locator(".turn[aria-busy=false]:not(.mine)")).to_have_count(1)
    expect(view.locator(".turn").last).to_contain_text("Cut at the longest reply allowed.")
    assert of_type(events, "session.updated")[0]["session"]["instructions"] == MARKUP
    (reply,) = of_type(events, "response.output_text.done")
    assert view.locator(".words").all_text_contents() == [MARKUP, reply["text"]]
    assert sounded(page).any()
    assert np.array_equal(sounded(page), sound_in(events, "response.output_audio.delta", "delta"))

    press(view, "New conversation")
    fill(view, max_output_tokens=16384, message=MARKUP)
    # Pressed from within the page as the reply begins, since nothing says how long a random model will talk.
    view.locator("#interrupt").evaluate(
        "(button) => new MutationObserver(() => button.hidden || button.click()).observe(button, { attributes: true })"
    )
    press(view, "Send")
    expect(view.locator(".turn").last).to_contain_text("Interrupted.")
    expect(view.get_by_role("button", name="Interrupt")).to_be_hidden()


@pytest.mark.parametrize("turns", ["pause", "press"])
def test_a_spoken_turn_is_answered(page, turns):
    events, view = traffic(page), go(page, "Talk")
    fill(view, max_output_tokens=8)
    view.get_by_label("Your turn ends").select_option(turns)
    press(view, "Use the microphone")
    if turns == "press":
        wait_for_traffic(page, lambda: sound_in(events, "input_audio_buffer.append", "audio").size > 48000)
        press(view, "Send what I said")
    transcribed = "conversation.item.input_audio_transcription.completed"
    wait_for_traffic(page, lambda: of_type(events, "response.done") and of_type(events, transcribed))
    hz = of_type(events, "session.updated")[-1]["session"]["audio"]["input"]["format"]["rate"]
    assert pitch_of(sound_in(events, "input_audio_buffer.append", "audio"), hz) == pytest.approx(VOICE_HZ, abs=3)
    assert bool(of_type(events, "input_audio_buffer.speech_stopped")) == (turns == "pause")
    want = [of_type(events, transcribed)[0]["transcript"], of_type(events, "response.output_text.done")[0]["text"]]
    assert view.locator(".words").all_text_contents()[:2] == want
    go(page, "Songs")
    expect(page.locator("#talk-level")).to_have_js_property("hidden", True)


# ---- Masks ----


def overlay_of(view, found):
    """The saved picture, at the middle of each of the original's pixels."""
    with Image.open(io.BytesIO(downloaded(view, "Download picture")[1])) as saved:
        return np.asarray(saved.convert("RGB").resize((found["width"], found["height"]), Image.NEAREST), int)


@pytest.mark.filterwarnings("ignore:.*copy:DeprecationWarning")
def test_masks_lie_on_the_upright_picture(page, server):
    view, photo = go(page, "Masks"), Path(draw("photo.jpg", orientation=6, subsampling=0)).read_bytes()
    drop(view, f"{MARKUP}.jpg", photo)
    asked = {"instruction": MARKUP, "phrases": MARKUP, "threshold": 0}
    fill(view, **asked)
    press(view, "Find masks")
    want = server.http.post("/v1/segment", data=asked, files={"image": photo}).json()
    assert json.loads(downloaded(view, "Download JSON")[1]) == want
    found = instances(want["answers"][0])
    expect(view.locator(".phrase")).to_have_text([MARKUP] * len(found))
    expect(view.locator("#picture-name")).to_have_text(f"{MARKUP}.jpg")

    view.get_by_label("Show numbers").uncheck()
    boxes = view.locator("#legend input")
    boxes.evaluate_all("(boxes) => boxes.forEach((box) => box.click())")
    bare = overlay_of(view, want)
    with Image.open("photo.jpg") as stored:
        assert np.abs(bare - np.asarray(ImageOps.exif_transpose(stored))).max() <= 4
    ragged = [i for i, each in enumerate(found) if 0 < each["area"] < 36 * 48][:2]
    assert ragged
    for i in ragged:
        boxes.nth(i).check()
        assert np.array_equal((overlay_of(view, want) != bare).any(axis=2), coco.decode(found[i]["rle"]))
        boxes.nth(i).uncheck()


def test_masks_fit_pictures_that_the_browser_turns_otherwise_or_cannot_show(page):
    view = go(page, "Masks")
    fill(view, phrases="zebra", threshold=0)
    view.locator("[type=file]").set_input_files(draw("turned.webp", orientation=6))
    expect(view.get_by_role("img", name="turned.webp")).to_be_visible()
    shape = view.locator("canvas").evaluate("(canvas) => canvas.width / canvas.height")
    press(view, "Find masks")
    found = json.loads(downloaded(view, "Download JSON")[1])
    assert found["width"] / found["height"] == shape

    subprocess.run(["heif-enc", draw("photo.png", size=(64, 64)), "-o", "photo.heic"], check=True, capture_output=True)
    view.locator("[type=file]").set_input_files("photo.heic")
    expect(view.locator(".notices")).to_contain_text("This browser cannot show the file")
    press(view, "Find masks")
    expect(view.get_by_role("img", name="photo.heic, with 10 masks")).to_be_visible()


# ---- Errors and keys ----


def test_errors_are_in_plain_words(browser, server):
    with visiting(browser, server.url, ["Failed to load resource"], permissions=[]) as page:
        view = go(page, "Transcribe")
        press(view, "Transcribe")
        expect(problem(view)).to_have_text("There is no audio yet. Choose a file, or record some.")
        press(view, "Record")
        expect(problem(view)).to_contain_text("The microphone was refused.")
        drop(view, "notes.wav", b"not sound at all")
        said = transcript_of(server, b"not sound at all")["error"]["message"]
        expect(problem(view)).to_contain_text(said, ignore_case=True)

        view = go(page, "Speak")
        fill(view, input="Hello.")
        page.route("**/speech", lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"), times=1)
        press(view, "Speak")
        expect(problem(view)).to_have_text("Motet did not answer the proxy in front of it. Try again in a moment.")
        page.context.set_offline(True)
        press(view, "Speak")
        expect(problem(view)).to_contain_text("The server cannot be reached.")

    with visiting(browser, server.url.replace("127.0.0.1", NAME), permissions=[]) as page:
        view = go(page, "Talk")
        press(view, "Use the microphone")
        expect(problem(view)).to_contain_text("only over HTTPS or on localhost")


def test_the_page_works_with_a_key_behind_tls_and_a_prefix(motet, browser):
    key = "s3cret/+=(%41),x"
    with (
        serving(motet, *models("speech", mini="mini"), "--allow-host", NAME, key=key) as server,
        tls_proxy(server.url, "/studio/") as url,
        visiting(browser, url, ["status of 401"], ignore_https_errors=True) as page,
    ):
        dialog = page.get_by_role("dialog")
        fill(dialog, key=MARKUP)
        press(dialog, "Unlock")
        expect(problem(dialog)).to_contain_text("did not accept that key")
        fill(dialog, key=key)
        press(dialog, "Unlock")

        view = go(page, "Songs")
        fill(view, takes=1, max_seconds=1, **QUICK)
        press(view, "Make song")
        assert downloaded(view, "Download take 1")[1] == audio_of(server, songs_of(server)[0])
        page.reload()
        press(view, "Play take 1")
        wait_until(lambda: page.locator("#player-audio").evaluate("(audio) => audio.played.length"))

        view = go(page, "Talk")
        fill(view, max_output_tokens=8)
        press(view, "Use the microphone")
        expect(view.locator(".turn[aria-busy=false]:not(.mine)").first).to_be_visible()
        assert not any("s3cret" in address for address in page.asked)
        press(page, "Forget key")
        expect(dialog).to_be_visible()
