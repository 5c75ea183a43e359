/* Decoders wait for their bytes, so each input is decoded on a thread of its own, a few seconds ahead of its reader. */
#include "media/audio_reader.h"

#include "io/input.h"
#include "media/decoders.h"
#include "util/interrupt.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct audio_reader {
    char *name;
    bool is_stream, takes_flags;
    audio_raw raw; /* All zero if the input has a header. */
    byte_source *source;
    audio_sink *sink;
    pthread_t thread;

    atomic_bool finished; /* The thread has set what follows. */
    motet_status status;
    motet_error error;
    char *warning;
};

static bool parse_count(const char *text, int least, int most, int *count)
{
    long value = *text && !text[strspn(text, "0123456789")] ? strtol(text, NULL, 10) : 0;
    if (value < least || value > most) return false;
    *count = (int)value;
    return true;
}

motet_status audio_raw_parse(const char *text, audio_raw *raw, motet_error *err)
{
    *raw = (audio_raw){.n_channels = 1};
    char *copy = format_text("%s", text), *rest = copy;
    bool has_rate = parse_count(strsep(&rest, ":"), AUDIO_MIN_HZ, AUDIO_MAX_HZ, &raw->rate_hz);
    const char *word = strsep(&rest, ":");
    if (word && parse_count(word, 1, AUDIO_MAX_CHANNELS, &raw->n_channels)) word = strsep(&rest, ":");
    raw->is_float = same_text(word, "f32le");
    bool is_sound = has_rate && !rest && (!word || raw->is_float || same_text(word, "s16le"));
    free(copy);
    if (is_sound) return MOTET_OK;
    return REFUSE(err,
                  "\"%s\" is not RATE[:CHANNELS][:s16le|f32le], such as 16000 or 48000:2:f32le, with a rate from %d to "
                  "%d and at most %d channels",
                  text, AUDIO_MIN_HZ, AUDIO_MAX_HZ, AUDIO_MAX_CHANNELS);
}

/* ---- Finding the format ---- */

static bool has_at(byte_source *source, size_t offset, const char *signature)
{
    const uint8_t *bytes;
    size_t length = strlen(signature);
    return source_peek(source, offset + length, &bytes) >= offset + length &&
           !memcmp(bytes + offset, signature, length);
}

static bool is_wav(byte_source *source)
{
    return (has_at(source, 0, "RIFF") || has_at(source, 0, "RF64") || has_at(source, 0, "BW64")) &&
           has_at(source, 8, "WAVE");
}

/* ID3 tags are put before MP3, but also before FLAC and AAC. */
static void skip_tags(byte_source *source)
{
    enum { TAG_HEAD = 10, HAS_FOOTER = 0x10 };
    const uint8_t *head;
    while (has_at(source, 0, "ID3") && source_peek(source, TAG_HEAD, &head) >= TAG_HEAD) {
        uint64_t n_bytes = 0;
        for (int i = 6; i < TAG_HEAD; i++) n_bytes = n_bytes << 7 | (head[i] & 0x7f);
        source_skip(source, n_bytes + (head[5] & HAS_FOOTER ? 2 * TAG_HEAD : TAG_HEAD));
        while (source_peek(source, 1, &head) && !*head) source_skip(source, 1);
    }
}

/* Two frames in a row, since twelve set bits begin many a raw recording too. */
static bool is_adts(byte_source *source)
{
    enum { FRAME_HEAD = 7 };
    const uint8_t *head;
    if (source_peek(source, FRAME_HEAD, &head) < FRAME_HEAD || head[0] != 0xff || (head[1] & 0xf6) != 0xf0)
        return false;
    size_t length = (size_t)((head[3] & 3) << 11 | head[4] << 3 | head[5] >> 5);
    return length > FRAME_HEAD && has_at(source, length, (char[]){(char)head[0], (char)head[1], '\0'});
}

static motet_status decode_any(byte_source *source, audio_sink *sink, bool takes_flags, motet_error *err)
{
    enum { FIRST_OGG_PACKET = 28 };
    static const char *const sndfile_signatures[] = {"FORM", "caff", ".snd", "riff", "RIFX", "NIST"};
    static const struct {
        size_t offset;
        const char *signature;
        ffmpeg_format format;
    } foreign[] = {
        {4, "ftyp", {"M4A or MP4", "mov", true}},
        {0, "\x1a\x45\xdf\xa3", {"WebM or Matroska", "matroska", false}},
        {0, "OggS", {"Ogg, but neither Vorbis nor Opus", "ogg", false}},
    };
    const uint8_t *head;
    if (!source_peek(source, 1, &head)) return REFUSE(err, "it is empty, with not even a header");
    skip_tags(source);
    source_peek(source, 12, &head); /* libsndfile takes this much in one read. */

    if (is_wav(source)) return decode_wav(source, sink, err);
    if (has_at(source, 0, "fLaC")) return decode_flac(source, sink, err);
    if (has_at(source, 0, "OggS") &&
        (has_at(source, FIRST_OGG_PACKET, "\1vorbis") || has_at(source, FIRST_OGG_PACKET, "OpusHead")))
        return decode_ogg(source, sink, err);
    for (size_t i = 0; i < COUNT(sndfile_signatures); i++)
        if (has_at(source, 0, sndfile_signatures[i])) return decode_sndfile(source, sink, err);
    for (size_t i = 0; i < COUNT(foreign); i++)
        if (has_at(source, foreign[i].offset, foreign[i].signature))
            return decode_by_ffmpeg(source, &foreign[i].format, sink, err);
    if (is_adts(source)) return decode_by_ffmpeg(source, &(ffmpeg_format){"AAC", "aac", false}, sink, err);
    if (seems_mp3(source)) return decode_mp3(source, sink, err);
    return REFUSE(err, "it is not audio in a format that Motet reads: WAV, FLAC, MP3, Ogg, Opus, M4A or WebM. %s",
                  takes_flags ? "For samples with no header, state their rate with --rate" : "Convert it to one");
}

/* ---- The decoder's thread ---- */

static motet_status decode(audio_reader *reader, motet_error *err)
{
    byte_source *source = reader->source;
    audio_sink *sink = reader->sink;
    motet_status status;
    if (!reader->raw.rate_hz) status = decode_any(source, sink, reader->takes_flags, err);
    else if (is_wav(source) || has_at(source, 0, "fLaC") || has_at(source, 0, "OggS") || has_at(source, 4, "ftyp"))
        status = REFUSE(err, "it has a header that gives its format; leave out --rate");
    else status = decode_raw(source, &reader->raw, sink, err);

    if (source->failure == EISDIR) return REFUSE(err, "it is a folder; name a file");
    if (source->failure) return FAIL(err, MOTET_IO, "cannot read it: %s", strerror(source->failure));
    TRY(status);
    TRY(sink_finish(sink, err));
    if (!sink->fault) return MOTET_DONE;
    if (!sink->n_queued) return REFUSE(err, "it %s; no sound could be read", sink->fault);
    reader->warning =
        format_text("%s %s; %.1f s could be read.", reader->name, sink->fault, (double)sink->n_queued / sink->rate_hz);
    return MOTET_DONE;
}

static void *run_decoder(void *user)
{
    audio_reader *reader = user;
    reader->status = decode(reader, &reader->error);
    reader->finished = true;
    return NULL;
}

/* ---- The reader's ---- */

static motet_status outcome(const audio_reader *reader, motet_error *err)
{
    if (reader->status == MOTET_DONE) return MOTET_DONE;
    return FAIL(err, reader->status, "%s: %s", reader->name, reader->error.message);
}

static motet_status await_header(const audio_reader *reader, motet_error *err)
{
    while (!reader->sink->begun && !reader->finished && !interrupted()) ring_pause();
    if (interrupted()) return CANCELLED(err);
    return reader->sink->begun ? MOTET_OK : outcome(reader, err);
}

/* Takes the descriptor. */
static motet_status start(const char *name, int descriptor, audio_raw raw, bool takes_flags, int rate_hz,
                          audio_reader **reader, motet_error *err)
{
    audio_reader *opened = zeroed(1, sizeof *opened);
    opened->name = format_text("%s", name);
    opened->raw = raw;
    opened->takes_flags = takes_flags;
    opened->sink = sink_new(rate_hz);
    opened->source = source_new(descriptor, &opened->sink->stop);
    opened->is_stream = opened->source->size < 0;
    opened->thread = thread_start(run_decoder, opened);

    motet_status status = await_header(opened, err);
    if (status == MOTET_OK) *reader = opened;
    else audio_reader_close(opened);
    return status;
}

motet_status audio_reader_open(const char *path, const audio_raw *raw, int rate_hz, audio_reader **reader,
                               motet_error *err)
{
    *reader = NULL;
    int descriptor;
    TRY(input_open(path, &descriptor, err));
    if (!isatty(descriptor))
        return start(input_name(path), descriptor, raw ? *raw : (audio_raw){0}, true, rate_hz, reader, err);
    close(descriptor);
    return REFUSE(err, "%s is a terminal; pipe audio into it, or name a file", input_name(path));
}

motet_status audio_reader_open_bytes(const char *name, const void *bytes, size_t n_bytes, int rate_hz,
                                     audio_reader **reader, motet_error *err)
{
    *reader = NULL;
    int descriptor;
    TRY(temporary_holding(bytes, n_bytes, &descriptor, err));
    return start(name, descriptor, (audio_raw){0}, false, rate_hz, reader, err);
}

motet_status audio_reader_read(audio_reader *reader, float *samples, size_t capacity, bool wait, size_t *n_samples,
                               motet_error *err)
{
    for (*n_samples = 0; !interrupted(); ring_pause()) {
        bool finished = reader->finished;
        *n_samples = ring_take(reader->sink->ring, samples, capacity);
        if (*n_samples || !capacity) return MOTET_OK;
        if (finished) return outcome(reader, err);
        if (!wait && reader->is_stream) return MOTET_OK; /* All of a file has arrived. */
    }
    return CANCELLED(err);
}

double audio_reader_seconds(const audio_reader *reader)
{
    return reader->sink->claimed_s;
}

bool audio_reader_is_stream(const audio_reader *reader)
{
    return reader->is_stream;
}

const char *audio_reader_warning(const audio_reader *reader)
{
    return reader->finished ? reader->warning : NULL;
}

void audio_reader_close(audio_reader *reader)
{
    if (!reader) return;
    reader->sink->stop = true;
    pthread_join(reader->thread, NULL);
    source_free(reader->source);
    sink_free(reader->sink);
    free(reader->warning);
    free(reader->name);
    free(reader);
}
