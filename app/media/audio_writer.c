#include "media/audio_writer.h"

#include "media/containers.h"
#include "media/limiter.h"

#include <endian.h>
#include <math.h>
#include <sndfile.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Encoders get blocks of one size, since their output depends on how the input is cut up. */
enum { BLOCK_FRAMES = 1920 };

/* A lossy decoder's peaks overshoot the encoder's input, so those formats get 3 dB of headroom. */
#define LOSSLESS_CEILING 0.99F
#define LOSSY_CEILING 0.7F

typedef struct {
    const char *extension;
    int container, encoding;
    double compression; /* libsndfile's scale: 0 is the highest bit rate, and 1 the lowest. */
} audio_format;

static const audio_format formats[] = {
    {"wav", SF_FORMAT_WAV, SF_FORMAT_PCM_16, 0},          {"flac", SF_FORMAT_FLAC, SF_FORMAT_PCM_16, 0.625},
    {"mp3", SF_FORMAT_MPEG, SF_FORMAT_MPEG_LAYER_III, 0}, {"ogg", SF_FORMAT_OGG, SF_FORMAT_VORBIS, 0.2},
    {"opus", SF_FORMAT_OGG, SF_FORMAT_OPUS, 0.5},
};

struct audio_writer {
    const audio_format *format;
    output_file *file; /* NULL for standard output or memory. */
    bool replace;
    bool is_plain, has_header; /* Its samples go out as they are, with no encoder. */
    bool is_in_memory, is_drainable;
    buffer memory; /* What follows the bytes that were drained. */
    uint64_t n_drained;
    int n_channels;
    uint32_t serial;
    limiter *limit;
    float *block;     /* [BLOCK_FRAMES][n_channels] */
    int16_t *rounded; /* Likewise. */
    size_t n_waiting;

    SNDFILE *encoder;
    sf_count_t start, position, length; /* The encoder's part of the file. */
    motet_status status;                /* Of its writes, not all of which it checks itself. */
    motet_error error;
};

static const audio_format *find_format(const char *extension)
{
    for (size_t i = 0; extension && i < COUNT(formats); i++)
        if (strcasecmp(extension, formats[i].extension) == 0) return &formats[i];
    return NULL;
}

const char *audio_format_named(const char *extension)
{
    const audio_format *format = find_format(extension);
    return format ? format->extension : NULL;
}

const char *audio_format_of(const char *path)
{
    const char *dot = strrchr(base_name(path), '.');
    return audio_format_named(same_text(path, "-") ? "wav" : dot ? dot + 1 : NULL);
}

static bool is_lossless(const audio_format *format)
{
    return format->encoding == SF_FORMAT_PCM_16;
}

static sf_count_t file_length(void *user)
{
    return ((audio_writer *)user)->length;
}

static sf_count_t file_tell(void *user)
{
    return ((audio_writer *)user)->position;
}

static sf_count_t file_seek(sf_count_t offset, int whence, void *user)
{
    audio_writer *writer = user;
    writer->position = offset + (whence == SEEK_CUR ? writer->position : whence == SEEK_END ? writer->length : 0);
    return writer->position;
}

static motet_status write_at(audio_writer *writer, uint64_t offset, const void *bytes, size_t n_bytes, motet_error *err)
{
    if (writer->file) return output_write(writer->file, offset, bytes, n_bytes, err);
    if (offset < writer->n_drained || !n_bytes) return MOTET_OK; /* Too late: an encoder goes back to state lengths. */
    buffer *memory = &writer->memory;
    size_t at = (size_t)(offset - writer->n_drained),
           n_new = at + n_bytes > memory->n_bytes ? at + n_bytes - memory->n_bytes : 0;
    memset(buffer_extend(memory, n_new), 0, n_new);
    memcpy(memory->bytes + at, bytes, n_bytes);
    return MOTET_OK;
}

static motet_status append(audio_writer *writer, const void *bytes, size_t n_bytes, motet_error *err)
{
    if (!writer->file && !writer->is_in_memory) return output_print(bytes, n_bytes, err);
    writer->start += (sf_count_t)n_bytes;
    return write_at(writer, (uint64_t)writer->start - n_bytes, bytes, n_bytes, err);
}

static sf_count_t file_write(const void *bytes, sf_count_t n_bytes, void *user)
{
    audio_writer *writer = user;
    uint64_t offset = (uint64_t)(writer->start + writer->position);
    if (writer->status == MOTET_OK) writer->status = write_at(writer, offset, bytes, (size_t)n_bytes, &writer->error);
    writer->position += n_bytes;
    if (writer->position > writer->length) writer->length = writer->position;
    return n_bytes;
}

/* The outcome of a call to the encoder. */
static motet_status encoded(const audio_writer *writer, bool ok, motet_error *err)
{
    if (writer->status != MOTET_OK) return FAIL(err, writer->status, "%s", writer->error.message);
    if (ok) return MOTET_OK;
    return FAIL(err, MOTET_IO, "cannot encode %s: %s", writer->file ? writer->file->path : writer->format->extension,
                sf_strerror(writer->encoder));
}

/* A libsndfile may have been built without some formats. */
static bool is_supported(const audio_format *format)
{
    SF_FORMAT_INFO container = {.format = format->container}, encoding = {.format = format->encoding};
    return sf_command(NULL, SFC_GET_FORMAT_INFO, &container, sizeof container) == 0 &&
           sf_command(NULL, SFC_GET_FORMAT_INFO, &encoding, sizeof encoding) == 0;
}

static motet_status check_support(const audio_format *format, motet_error *err)
{
    if (is_supported(format)) return MOTET_OK;
    return REFUSE(err, "%s was built without .%s; choose another format", sf_version_string(), format->extension);
}

motet_status audio_format_check(const char *path, motet_error *err)
{
    const audio_format *format = find_format(audio_format_of(path));
    if (!format)
        return REFUSE(err, "cannot tell a format from \"%s\"; name a file ending in .wav, .flac, .mp3, .ogg or .opus",
                      path);
    return check_support(format, err);
}

motet_status audio_writer_open(const char *path, bool replace, audio_writer **writer, motet_error *err)
{
    output_file *file = NULL;
    *writer = NULL;
    TRY(audio_format_check(path, err));
    if (!same_text(path, "-")) TRY(output_open(path, &file, err));
    else if (isatty(STDOUT_FILENO)) return REFUSE(err, "-o - would write audio to the terminal; pipe it to a player");
    *writer = zeroed(1, sizeof **writer);
    **writer = (audio_writer){.format = find_format(audio_format_of(path)),
                              .file = file,
                              .replace = replace,
                              .is_plain = !file,
                              .has_header = true};
    return MOTET_OK;
}

motet_status audio_writer_open_memory(const char *format, bool streams, audio_writer **writer, motet_error *err)
{
    bool is_bare = same_text(format, "pcm");
    const audio_format *found = find_format(is_bare ? "wav" : format);
    *writer = NULL;
    TRY(found ? check_support(found, err) : REFUSE(err, "there is no audio format called %s", format));
    *writer = zeroed(1, sizeof **writer);
    **writer = (audio_writer){.format = found,
                              .is_plain = is_bare || (streams && found->container == SF_FORMAT_WAV),
                              .has_header = !is_bare,
                              .is_in_memory = true,
                              .is_drainable = streams};
    return MOTET_OK;
}

void audio_writer_drain(audio_writer *writer, buffer *out)
{
    if (!writer->is_drainable) return;
    buffer_add(out, writer->memory.bytes, writer->memory.n_bytes);
    writer->n_drained += writer->memory.n_bytes;
    buffer_cut(&writer->memory, 0);
}

static motet_status write_header(audio_writer *writer, buffer header, motet_error *err)
{
    motet_status status = writer->has_header ? append(writer, header.bytes, header.n_bytes, err) : MOTET_OK;
    buffer_free(&header);
    return status;
}

motet_status audio_writer_start(audio_writer *writer, int n_channels, int rate_hz, const char *comment,
                                motet_error *err)
{
    const audio_format *format = writer->format;
    writer->n_channels = n_channels;
    writer->limit = limiter_new(n_channels, rate_hz, is_lossless(format) ? LOSSLESS_CEILING : LOSSY_CEILING);
    writer->block = zeroed(BLOCK_FRAMES * n_channels, sizeof *writer->block);
    writer->rounded = zeroed(BLOCK_FRAMES * n_channels, sizeof *writer->rounded);
    writer->serial = (uint32_t)checksum(comment, strlen(comment)); /* Ogg files that are joined must differ in it. */
    if (writer->is_plain) return write_header(writer, wav_stream_header(n_channels, rate_hz, comment), err);
    if (format->container == SF_FORMAT_MPEG) TRY(write_header(writer, id3_header(comment), err));

    SF_VIRTUAL_IO io = {.get_filelen = file_length, .seek = file_seek, .write = file_write, .tell = file_tell};
    SF_INFO info = {.samplerate = rate_hz, .channels = n_channels, .format = format->container | format->encoding};
    writer->encoder = sf_open_virtual(&io, SFM_WRITE, &info, writer);
    TRY(encoded(writer, writer->encoder, err));
    int mode = SF_BITRATE_MODE_CONSTANT; /* At 320 kb/s, MP3 overshoots least. */
    if (format->container == SF_FORMAT_MPEG) sf_command(writer->encoder, SFC_SET_BITRATE_MODE, &mode, sizeof mode);
    double compression = format->compression;
    sf_command(writer->encoder, SFC_SET_COMPRESSION_LEVEL, &compression, sizeof compression);
    if (format->container == SF_FORMAT_MPEG) return MOTET_OK;
    return encoded(writer, sf_set_string(writer->encoder, SF_STR_COMMENT, comment) == 0, err);
}

static motet_status write_block(audio_writer *writer, motet_error *err)
{
    sf_count_t n_samples = (sf_count_t)writer->n_waiting * writer->n_channels;
    writer->n_waiting = 0;
    if (!is_lossless(writer->format))
        return encoded(writer, sf_write_float(writer->encoder, writer->block, n_samples) == n_samples, err);

    for (sf_count_t i = 0; i < n_samples; i++) writer->rounded[i] = (int16_t)lrintf(32768 * writer->block[i]);
    if (!writer->is_plain)
        return encoded(writer, sf_write_short(writer->encoder, writer->rounded, n_samples) == n_samples, err);
    for (sf_count_t i = 0; i < n_samples; i++) writer->rounded[i] = (int16_t)htole16((uint16_t)writer->rounded[i]);
    return append(writer, writer->rounded, (size_t)n_samples * sizeof *writer->rounded, err);
}

/* With no samples, empties the limiter. */
static motet_status limit_and_write(audio_writer *writer, const float *samples, size_t n_frames, motet_error *err)
{
    for (size_t i = 0; !samples || i < n_frames; i++) {
        const float *in = samples ? samples + i * writer->n_channels : NULL;
        bool gave = limiter_step(writer->limit, in, writer->block + writer->n_waiting * writer->n_channels);
        if (!gave && !samples) return write_block(writer, err);
        if (gave && ++writer->n_waiting == BLOCK_FRAMES) TRY(write_block(writer, err));
    }
    return MOTET_OK;
}

motet_status audio_writer_add(audio_writer *writer, const float *samples, size_t n_frames, motet_error *err)
{
    if (n_frames) TRY(limit_and_write(writer, samples, n_frames, err));
    return writer->is_plain ? write_block(writer, err) : MOTET_OK; /* A listener does not wait for a block to fill. */
}

const char *audio_writer_mark_partial(audio_writer *writer)
{
    output_mark_partial(writer->file);
    return writer->file->path;
}

motet_status audio_writer_finish(audio_writer *writer, motet_error *err)
{
    if (!writer->limit) return FAIL(err, MOTET_FAILED, "no audio was made");
    TRY(limit_and_write(writer, NULL, 0, err));
    writer->is_drainable = true;
    if (writer->is_plain) return MOTET_OK;
    bool closed = sf_close(writer->encoder) == 0;
    writer->encoder = NULL;
    TRY(encoded(writer, closed, err));
    if (!writer->file) return MOTET_OK;
    if (writer->format->container == SF_FORMAT_OGG) TRY(ogg_set_serial(writer->file, writer->serial, err));
    return output_commit(writer->file, writer->replace, err);
}

void audio_writer_close(audio_writer *writer)
{
    if (!writer) return;
    if (writer->encoder) sf_close(writer->encoder);
    output_close(writer->file);
    buffer_free(&writer->memory);
    limiter_free(writer->limit);
    free(writer->block);
    free(writer->rounded);
    free(writer);
}
