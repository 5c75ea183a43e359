/* MP3, by libmpg123 itself. Through libsndfile it would stop at an estimate of the length, and print its complaints. */
#include "media/decoders.h"

#include <mpg123.h>

enum { HEADER_BYTES = 4, LONGEST_FRAME = 1441, FRAMES_IN_A_ROW = 4 };

/* 0 unless a Layer III frame starts here. */
static size_t frame_length(const uint8_t *header)
{
    static const int kbits[2][16] = {{0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160},
                                     {0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320}};
    static const int rates_hz[4][4] = {{11025, 12000, 8000}, {0}, {22050, 24000, 16000}, {44100, 48000, 32000}};
    int version = header[1] >> 3 & 3, is_mpeg1 = version == 3;
    int bitrate = kbits[is_mpeg1][header[2] >> 4], rate_hz = rates_hz[version][header[2] >> 2 & 3];
    if (header[0] != 0xff || (header[1] & 0xe6) != 0xe2 || !bitrate || !rate_hz) return 0;
    return (size_t)(72000 << is_mpeg1) * (size_t)bitrate / (size_t)rate_hz + (header[2] >> 1 & 1);
}

static bool frames_start_at(byte_source *source, size_t start)
{
    for (size_t n_frames = 0, at = start, length; n_frames < FRAMES_IN_A_ROW; n_frames++, at += length) {
        const uint8_t *bytes;
        size_t n_bytes = source_peek(source, at + HEADER_BYTES, &bytes);
        if (n_bytes < at + HEADER_BYTES) return !start && n_frames > 1;
        if (!(length = frame_length(bytes + at)) || bytes[at + 1] != bytes[start + 1]) return false;
    }
    return true;
}

bool seems_mp3(byte_source *source)
{
    for (size_t start = 0; start < LONGEST_FRAME; start++)
        if (frames_start_at(source, start)) return true;
    return false;
}

typedef struct {
    mpg123_handle *handle;
    audio_sink *sink;
    int64_t n_stated, n_decoded; /* Frames of samples. Only a file with a Xing header states them. */
    int64_t frame_end;           /* In bytes; 0 before the first. */
} mp3_stream;

static motet_status change_format(mp3_stream *mp3, motet_error *err)
{
    long rate_hz = 0;
    int n_channels = 0, encoding;
    mpg123_getformat(mp3->handle, &rate_hz, &n_channels, &encoding);
    if (!mp3->sink->begun && rate_hz) {
        mp3->n_stated = mpg123_length(mp3->handle);
        if (mp3->n_stated > 0) mp3->sink->claimed_s = (double)mp3->n_stated / (double)rate_hz;
    }
    return sink_begin(mp3->sink, rate_hz, n_channels, err);
}

static motet_status take_frame(mp3_stream *mp3, const void *samples, size_t n_bytes, motet_error *err)
{
    struct mpg123_frameinfo frame = {0};
    mpg123_info(mp3->handle, &frame);
    int64_t start = mpg123_framepos(mp3->handle);
    if (mp3->frame_end && start > mp3->frame_end)
        sink_note_fault(mp3->sink, "is damaged, or joined from several files");
    mp3->frame_end = start + frame.framesize;
    size_t n_frames = n_bytes / sizeof(float) / (size_t)mp3->sink->n_channels;
    mp3->n_decoded += (int64_t)n_frames;
    return sink_add(mp3->sink, samples, n_frames, err);
}

static motet_status decode_frames(mp3_stream *mp3, byte_source *source, motet_error *err)
{
    int64_t start = source_position(source);
    for (int result = MPG123_NEED_MORE;;) {
        unsigned char input[4096], *samples;
        size_t n_bytes;
        if (result == MPG123_NEED_MORE) {
            if (!(n_bytes = source_read(source, input, sizeof input))) break;
            if (mpg123_feed(mp3->handle, input, n_bytes) != MPG123_OK)
                return FAIL(err, MOTET_NO_MEMORY, "out of memory");
        }
        result = mpg123_decode_frame(mp3->handle, NULL, &samples, &n_bytes);
        if (result == MPG123_NEW_FORMAT) TRY(change_format(mp3, err));
        else if (result == MPG123_OK) TRY(take_frame(mp3, samples, n_bytes, err));
        else if (result != MPG123_NEED_MORE) return REFUSE(err, "its MP3 is damaged: %s", mpg123_strerror(mp3->handle));
    }
    if (!mp3->sink->begun) return REFUSE(err, "its MP3 is cut short before the first sound; get it again");
    uint8_t next; /* After the last whole frame may come a tag, or part of a frame. */
    bool has_part = source_return_to(source, start + mp3->frame_end) && source_read(source, &next, 1) && next == 0xff;
    if (has_part || mp3->n_decoded < mp3->n_stated) sink_note_fault(mp3->sink, FAULT_CUT);
    return MOTET_OK;
}

motet_status decode_mp3(byte_source *source, audio_sink *sink, motet_error *err)
{
    mp3_stream mp3 = {.handle = allocated(mpg123_new(NULL, NULL)), .sink = sink};
    mpg123_param(mp3.handle, MPG123_ADD_FLAGS, MPG123_QUIET | MPG123_GAPLESS | MPG123_FORCE_FLOAT, 0);
    mpg123_param(mp3.handle, MPG123_RESYNC_LIMIT, -1, 0);
    mpg123_open_feed(mp3.handle);
    motet_status status = decode_frames(&mp3, source, err);
    mpg123_delete(mp3.handle);
    return status;
}
