/* The decoders behind audio_reader. Each runs from the source's position to its end, on the reader's thread. */
#pragma once

#include "media/audio_reader.h"
#include "media/audio_sink.h"
#include "media/byte_source.h"
#include "util/threads.h"

#include <sndfile.h>

motet_status decode_raw(byte_source *source, const audio_raw *raw, audio_sink *sink, motet_error *err);
motet_status decode_wav(byte_source *source, audio_sink *sink, motet_error *err);
motet_status decode_flac(byte_source *source, audio_sink *sink, motet_error *err);
/* Vorbis and Opus. */
motet_status decode_ogg(byte_source *source, audio_sink *sink, motet_error *err);
motet_status decode_mp3(byte_source *source, audio_sink *sink, motet_error *err);
/* Whatever else libsndfile reads, from the source's start. */
motet_status decode_sndfile(byte_source *source, audio_sink *sink, motet_error *err);

typedef struct {
    const char *name;    /* For messages. */
    const char *demuxer; /* ffmpeg's name for it. */
    bool needs_file;     /* Its index may come last. */
} ffmpeg_format;

motet_status decode_by_ffmpeg(byte_source *source, const ffmpeg_format *format, audio_sink *sink, motet_error *err);

/* MP3 has no signature, and a broadcast starts anywhere, so this looks for frames that follow each other. */
bool seems_mp3(byte_source *source);
/* Passes on all of a file that libsndfile has just opened, and closes it. If that is NULL, says why. */
motet_status sndfile_pour(SNDFILE *file, const SF_INFO *info, audio_sink *sink, motet_error *err);
