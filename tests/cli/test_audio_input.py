"""Audio as people have it. The `mel` tensor of a trace shows what `motet transcribe` heard, and it is compared with
what soundfile or ffmpeg, then python-soxr, make of the same bytes."""

import io
import os
import select
import shutil
import signal
import struct
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from safetensors.numpy import load_file
from speech_files import HZ, MODEL, read_until

TRANSCRIBE = ("transcribe", *MODEL, "--max-tokens", 1, "--quiet")
needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")


def sound(rate=HZ, channels=1, seconds=0.4):
    """A sweep in noise, another in each channel."""
    t = np.arange(int(rate * seconds) + 7)[:, None] / rate
    sweeps = np.sin(2 * np.pi * (200 + 310 * np.arange(channels)) * t * (1 + t))
    return (0.3 * sweeps + 0.05 * np.random.default_rng(rate).standard_normal(sweeps.shape)).astype(np.float32)


def encode(samples, rate=HZ, container="WAV", encoding="PCM_16"):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, encoding, format=container)
    return file.getvalue()


def as_the_reference_hears(samples, rate):
    mono = samples.mean(axis=1)
    resampled = mono if rate == HZ else soxr.resample(mono, rate, HZ, "HQ")
    return np.pad(resampled, (0, -(-len(mono) * HZ // rate) - len(resampled)))


def decode(data):
    return as_the_reference_hears(*soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True))


def ffmpeg(*args, input=b""):
    return subprocess.run(["ffmpeg", "-v", "error", *args], input=input, stdout=subprocess.PIPE, check=True).stdout


def mel_power(samples):
    """[frames, 128], on Slaney's scale."""
    n_frames = 1 + -(-max(len(samples) - 400, 0) // 160)
    padded = np.pad(samples.astype(float), (0, 400 + 160 * (n_frames - 1) - len(samples)))
    frames = np.lib.stride_tricks.sliding_window_view(padded, 400)[::160]
    power = np.abs(np.fft.rfft(frames * np.hanning(401)[:400])) ** 2
    mels = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), 130)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    filters = [
        np.interp(40 * np.arange(201), edges[m : m + 3], [0, 2 / (edges[m + 2] - edges[m]), 0]) for m in range(128)
    ]
    return power @ np.transpose(filters)


@pytest.fixture
def transcribe(motet):
    """Takes the bytes of a recording, and the name to give them: "-" pipes them."""

    def run(data, name, *more, **how):
        if name != "-" and data is not None:
            Path(name).write_bytes(data)
        return motet(*TRANSCRIBE, *more, "--", name, input=data if name == "-" else b"", **how)

    return run


@pytest.fixture
def check(transcribe):
    """Asserts what is heard, and that nothing but `warning` is said of it."""

    def run(data, name, want, *more, warning=""):
        said = transcribe(data, name, "--trace", "trace.safetensors", *more).stderr.splitlines()
        assert [warning in line for line in said if "budget" not in line] == [True] * bool(warning), said
        got, want = (
            np.sqrt(10 ** (4 * load_file("trace.safetensors")["mel"].astype(float) - 4)),
            np.sqrt(mel_power(want)),
        )
        assert got.shape == want.shape
        assert np.linalg.norm(got - want) < 1e-5 * np.linalg.norm(want)

    return run


# ---- Formats ----

COMPRESSED = [
    ("FLAC", "PCM_24", 44100, 2),
    ("OGG", "VORBIS", 32000, 2),
    ("OGG", "OPUS", 48000, 2),
    ("MP3", "MPEG_LAYER_III", 44100, 2),
]


@pytest.mark.parametrize(
    ("container", "encoding", "rate", "channels"),
    [
        *[
            ("WAV", "PCM_U8", 8000, 1),
            ("WAV", "PCM_16", HZ, 1),
            ("WAV", "PCM_24", 44100, 2),
            ("WAV", "PCM_32", 22050, 3),
        ],
        *[
            ("WAV", "FLOAT", 192000, 1),
            ("WAV", "DOUBLE", 11025, 2),
            ("WAVEX", "PCM_24", 48000, 6),
            ("RF64", "FLOAT", 16001, 2),
        ],
        *[("WAV", "ULAW", 8000, 1), ("WAV", "ALAW", 8000, 1), ("WAV", "IMA_ADPCM", 22050, 1)],
        *[("AIFF", "PCM_16", 44100, 2), ("CAF", "PCM_24", 48000, 1), ("MP3", "MPEG_LAYER_III", 8000, 1), *COMPRESSED],
    ],
)
def test_formats_are_found_from_the_bytes(check, container, encoding, rate, channels):
    data = encode(sound(rate, channels), rate, container, encoding)
    for name in ("wrong.m4a", "-"):
        check(data, name, decode(data))


@needs_ffmpeg
@pytest.mark.parametrize(("made", "names"), [("a.m4a", ["concat:a|b", "-"]), ("a.webm", ["-i", "-"]), ("a.aac", ["-"])])
def test_formats_that_need_ffmpeg(check, transcribe, made, names):
    ffmpeg("-i", "-", made, input=encode(sound(48000, 2), 48000))
    want = as_the_reference_hears(np.frombuffer(ffmpeg("-i", made, "-f", "f32le", "-"), "<f4").reshape(-1, 2), 48000)
    data = Path(made).read_bytes()
    for name in names:
        check(data, name, want)
    assert "install ffmpeg" in transcribe(data, made, env={"PATH": os.getcwd()}, status=2).stderr


@pytest.mark.parametrize("container", ["FLAC", "MP3"])
def test_tags_are_not_sound(check, container):
    data = encode(sound(), HZ, container, None)
    check(b"ID3\3\0\0\0\6\0\0" + bytes(6 << 14) + data + b"TAG" + bytes(125), "-", decode(data))


@needs_ffmpeg
def test_an_mp3_that_states_no_length_is_read_to_its_end(check):
    """At a variable bit rate, the first frame suggests a fraction of the length."""
    wav = encode(np.concatenate([sound(), np.zeros((HZ, 1)), sound()]))
    data = ffmpeg("-i", "-", "-q:a", "2", "-f", "mp3", "-", input=wav)
    check(data, "a.mp3", np.frombuffer(ffmpeg("-i", "-", "-f", "f32le", "-", input=data), "<f4"))


def test_every_link_of_an_ogg_chain_is_read(check):
    links = encode(sound(44100, 2), 44100, "OGG", "VORBIS"), encode(sound(48000), 48000, "OGG", "OPUS")
    check(b"".join(links), "chain.ogg", np.concatenate([decode(link) for link in links]))


@pytest.mark.parametrize(
    ("stated", "rate", "channels", "dtype"), [("16000", HZ, 1, "<i2"), ("44100:2:f32le", 44100, 2, "<f4")]
)
def test_raw_samples(check, transcribe, stated, rate, channels, dtype):
    scale = 32768 if dtype == "<i2" else 1
    stored = (sound(rate, channels) * scale).astype(dtype)
    check(stored.tobytes(), "-", as_the_reference_hears(stored.astype(np.float32) / scale, rate), "--rate", stated)
    assert "--rate" in transcribe(stored.tobytes(), "a.raw", status=2).stderr
    assert "leave out --rate" in transcribe(encode(sound()), "a.wav", "--rate", stated, status=2).stderr


# ---- WAV headers ----


def with_lengths(data, riff, samples):
    """For a header of 44 bytes."""
    return data[:4] + struct.pack("<I", riff) + data[8:40] + struct.pack("<I", samples) + data[44:]


@pytest.mark.parametrize(
    ("riff", "samples"),
    [
        (0, 0),
        (36, 0),
        (0x7FFFFFFF, 0x7FFFFFFF),
        (0xFFFFFFFF, 0xFFFFFFFF),
        (0x7FFFF024, 0x7FFFF000),
        (0x80000024, 0x80000000),
    ],
    ids=["zeros", "never closed", "2 GiB", "ffmpeg", "sox", "arecord"],
)
def test_a_placeholder_length_means_to_the_end(check, riff, samples):
    data = encode(sound())
    for name in ("-", "saved.wav"):
        check(with_lengths(data, riff, samples), name, decode(data))


def test_other_chunks_are_not_sound(check):
    data, odd = encode(sound()), b"LIST" + struct.pack("<I", 70001) + b"x" * 70001 + b"\0"
    check(data[:36] + odd + data[36:] + odd, "-", decode(data))


@pytest.mark.parametrize("tail", [b"", b"LIST" + struct.pack("<I", 8000) + b"x" * 8000], ids=["alone", "with tags"])
def test_a_header_with_no_samples_is_an_empty_recording(transcribe, tail):
    result = transcribe(with_lengths(encode(sound(seconds=0))[:44], 36 + len(tail), 0) + tail, "-")
    assert (result.stdout.strip(), result.stderr) == ("", "")


# ---- Faults ----


def test_a_wav_of_the_wrong_length_is_read_with_a_warning(check):
    data = encode(sound())
    check(data[: 44 + 6400], "cut.wav", decode(data)[:3200], warning="cut.wav is cut short; 0.2 s")
    check(with_lengths(data, 36 + 6400, 6400), "-", decode(data)[:3200], warning="goes on past")


@pytest.mark.parametrize(("container", "encoding", "rate", "channels"), COMPRESSED)
def test_a_cut_or_a_hole_is_reported(transcribe, container, encoding, rate, channels):
    data = encode(sound(rate, channels, 2.5), rate, container, encoding)
    at = len(data) * 2 // 3
    assert "standard input is cut short" in transcribe(data[:at], "-").stderr
    assert "damaged" in transcribe(data[:at] + bytes(1500) + data[at + 1500 :], "hole").stderr


@needs_ffmpeg
def test_what_ffmpeg_cannot_read_is_reported(transcribe):
    silent_film = [
        "-f",
        "lavfi",
        "-i",
        "color=s=16x16:d=0.1",
        "-map",
        "0",
        "a.m4a",
        "-map",
        "0",
        "a.webm",
        "-map",
        "1",
        "a.mp4",
    ]
    ffmpeg("-i", "-", *silent_film, input=encode(sound(48000, 1, 1), 48000))
    m4a, webm = Path("a.m4a").read_bytes(), Path("a.webm").read_bytes()
    assert "ffmpeg cannot read it" in transcribe(m4a[: len(m4a) // 2], "-", status=2).stderr
    assert "cut short" in transcribe(webm[: len(webm) // 2], "-").stderr
    assert "no sound track" in transcribe(None, "a.mp4", status=2).stderr


def test_a_playlist_is_not_followed(transcribe):
    Path("other.wav").write_bytes(encode(sound()))
    for playlist in (b"ffconcat version 1.0\nfile other.wav\n", b"#EXTM3U\n#EXTINF:1,\nother.wav\n#EXT-X-ENDLIST\n"):
        assert "not audio" in transcribe(playlist, "a.m4a", status=2).stderr


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300, 3e38, -1e30])
def test_a_sample_that_would_not_stay_finite_is_refused(transcribe, value):
    samples = sound(48000, 2).astype(float)
    samples[12000, 1] = value
    message = transcribe(encode(samples, 48000, "WAV", "DOUBLE"), "a.wav", status=2).stderr
    assert "a.wav: the sample at 0.250 s is not finite" in message


def test_what_is_not_audio_is_named(transcribe):
    wav = encode(sound())
    no_rate = wav[:24] + bytes(4) + wav[28:]
    for data, words in ((b"", "empty"), (b"Dear Sir" * 999, "not audio"), (wav[:30], "header"), (no_rate, "0 Hz")):
        message = transcribe(data, "a.wav", status=2).stderr
        assert "a.wav: " in message and words in message
    assert "folder" in transcribe(None, ".", status=2).stderr


# ---- Pipes and devices ----


def test_a_named_pipe(check):
    data = encode(sound(), HZ, "FLAC")
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=(data,), daemon=True).start()
    check(None, "pipe", decode(data))


def wait_until(condition, process):
    deadline = time.monotonic() + 60
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def running(motet, *args, **how):
    with motet.start(*args, **how) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("start", [b"RIFF", pytest.param(b"\x1a\x45\xdf\xa3" + bytes(9), marks=needs_ffmpeg)])
def test_ctrl_c_ends_the_wait_for_a_header(motet, start):
    near, far = os.pipe()
    with open(near, "rb") as source, open(far, "wb", buffering=0) as pipe:
        pipe.write(start)
        with running(motet, *TRANSCRIBE, "-", stdin=source) as process:
            wait_until(lambda: not select.select([source], [], [], 0)[0], process)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130


@pytest.mark.usefixtures("no_sound_card")
def test_with_no_microphone_there_is_one_line_of_advice(motet):
    (line,) = motet(*TRANSCRIBE, "--live", status=1).stderr.splitlines()
    assert "arecord" in line


def test_a_turn_and_its_reply_pass_through_the_real_portaudio(motet, sound_card):
    if b"libportaudio.so" not in motet.binary.read_bytes():
        pytest.skip("Motet was built without PortAudio")
    sound_card.speed, sound_card.echo = 4, 1
    keyboard, terminal = os.openpty()
    talk = ["talk", *MODEL, "--seed", 1, "--max-tokens", 30, "--trace", "trace"]
    with (
        open(keyboard, "wb", buffering=0) as keys,
        open(terminal) as stdin,
        running(motet, *talk, stdin=stdin) as process,
    ):
        read_until(process.stderr, b"(listening)")
        sound_card.say(np.concatenate([np.zeros(HZ // 2), sound()[:, 0]]))
        read_until(process.stderr, b"(listening)")
        keys.write(b"\x04")
        assert process.wait(60) == 0
        assert b"ALSA" not in process.stderr.read()
    trace, played = load_file("trace"), sound_card.played()
    assert 150 <= len(trace["mel"]) <= 180  # The sound's 0.4 s, with 0.4 s before it and the pause after.
    assert played.any()
    np.testing.assert_array_equal(played[played != 0], trace["audio"][trace["audio"] != 0].clip(-1, 1))
