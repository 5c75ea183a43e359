/* One take's files, fed by a job's events: its audio, its codes, or both. */
#pragma once

#include "media/audio_writer.h"
#include "song/codes.h"

typedef struct {
    char *audio_path, *codes_path; /* Owned. Either may be NULL. */
    audio_writer *audio;
    codes_writer *codes;
    json_t *record;
    size_t n_frames; /* Of codes. */
    bool audio_started;
} song_take;

/* For a run that was given no name, such as "song-20260314-152653-58f9". Yours. */
char *take_new_stem(void);

/* Checks that the paths, which the caller has set, can be written. Without `replace`, they never replace a file. */
motet_status take_open(song_take *take, bool replace, motet_error *err);
/* Copies the record. For the other arguments, see codes_writer_start. */
void take_start(song_take *take, const json_t *record, size_t n_given, bool resumed);
/* Returns MOTET_DONE if the reader of the audio has closed the pipe. */
motet_status take_handle(song_take *take, const motet_event *event, motet_error *err);
motet_status take_finish(song_take *take, motet_error *err);
/* "audio", "codes", "seed", "ended", "frames" and "seconds". Yours. */
json_t *take_result(const song_take *take, double frame_ms);
/* Keeps the codes, and discards audio that was not finished. */
void take_close(song_take *take);
