/* Audio in, as it arrives and in bounded memory: mono floats at one rate, from a file, a named pipe or standard input
 * ("-"). The format is found from the bytes. Every message names the input. */
#pragma once

#include "util/util.h"

/* Samples with no header, little-endian. */
typedef struct {
    int rate_hz, n_channels;
    bool is_float; /* f32le, not s16le. */
} audio_raw;

/* Takes RATE[:CHANNELS][:s16le|f32le], such as "16000" or "48000:2:f32le". */
motet_status audio_raw_parse(const char *text, audio_raw *raw, motet_error *err);

typedef struct audio_reader audio_reader;

/* `raw` is NULL unless the user said that the input has no header. On a pipe, waits for the header. */
motet_status audio_reader_open(const char *path, const audio_raw *raw, int rate_hz, audio_reader **reader,
                               motet_error *err);
/* The same for a file's bytes, which are not kept. `name` is for messages. */
motet_status audio_reader_open_bytes(const char *name, const void *bytes, size_t n_bytes, int rate_hz,
                                     audio_reader **reader, motet_error *err);
/* Gives what has arrived, up to `capacity` samples. If nothing has, gives none or, with `wait`, waits for some.
 * Returns MOTET_DONE, with no samples, at the end, and MOTET_CANCELLED after Ctrl-C. */
motet_status audio_reader_read(audio_reader *reader, float *samples, size_t capacity, bool wait, size_t *n_samples,
                               motet_error *err);
/* The length that the input claims, for showing progress; 0 if it is unknown. */
double audio_reader_seconds(const audio_reader *reader);
/* Whether the input is a pipe or the like, whose writer sets the pace. */
bool audio_reader_is_stream(const audio_reader *reader);
/* After MOTET_DONE: NULL, or a sentence that the user must see, because the input was cut short or damaged. Borrowed.
 */
const char *audio_reader_warning(const audio_reader *reader);
void audio_reader_close(audio_reader *reader);
