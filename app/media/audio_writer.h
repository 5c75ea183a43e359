/* Audio out, as it arrives: to a file in the format that its name gives, or as a WAV to standard output ("-").
 * Nothing clips, and the same samples and comment always give the same bytes. */
#pragma once

#include "util/buffer.h"

enum { AUDIO_MAX_COMMENT_BYTES = 2000 }; /* libsndfile reads no longer one from a WAV. */

typedef struct audio_writer audio_writer;

/* The format that an extension stands for, such as "flac" for "FLAC", or NULL. Never freed. */
const char *audio_format_named(const char *extension);
/* The same for a path. "-" is "wav". */
const char *audio_format_of(const char *path);
motet_status audio_format_check(const char *path, motet_error *err);

/* Checks the path and the format. Nothing shows there until audio_writer_finish. */
motet_status audio_writer_open(const char *path, bool replace, audio_writer **writer, motet_error *err);
/* Into memory, in a format that audio_format_named gives, or "pcm": 16-bit samples with no header. If it `streams`,
 * its header states no length. */
motet_status audio_writer_open_memory(const char *format, bool streams, audio_writer **writer, motet_error *err);
/* Moves the bytes that are final from a writer's memory to the end of `out`. */
void audio_writer_drain(audio_writer *writer, buffer *out);
/* Call it once, before the first samples. */
motet_status audio_writer_start(audio_writer *writer, int n_channels, int rate_hz, const char *comment,
                                motet_error *err);
/* samples: [n_frames][n_channels], of any size. Returns MOTET_DONE if the reader has closed the pipe. */
motet_status audio_writer_add(audio_writer *writer, const float *samples, size_t n_frames, motet_error *err);
/* As output_mark_partial, for a writer that has a file. Returns the new name, borrowed. */
const char *audio_writer_mark_partial(audio_writer *writer);
motet_status audio_writer_finish(audio_writer *writer, motet_error *err);
/* Discards a file that was not finished. */
void audio_writer_close(audio_writer *writer);
