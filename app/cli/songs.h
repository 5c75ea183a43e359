/* What motet sing and motet render share: saved codes going in, and takes coming out. */
#pragma once

#include "cli/session.h"
#include "song/take.h"

#define SONGS_OUTPUT_HELP "a .wav, .flac, .mp3, .ogg or .opus file, or - to stream a WAV (default: a new .flac file)"

typedef struct {
    session *run;
    saved_codes source; /* Its path is NULL if the song is new. */
    json_t *record;     /* Of this run. Each take has a copy. */
    song_take *takes;
    size_t n_takes;
    size_t n_composing; /* Takes that have started and not stopped. */
} song_run;

/* Loads the source. If it has a record, that chooses the model wherever the flags do not. */
motet_status songs_load_source(song_run *songs, const char *name, motet_error *err);
/* Opens the takes for -o `output`, or under a new name if that is NULL. */
motet_status songs_open_takes(song_run *songs, const char *output, size_t n_takes, bool audio, bool codes,
                              motet_error *err);
/* Opens the model, describes it in the record, and checks that the source has its shape. */
motet_status songs_open_model(song_run *songs, motet_error *err);
bool songs_model_changed(const song_run *songs);
double songs_frame_ms(const song_run *songs);
/* Gives a job the first frames of the source. */
motet_status songs_set_codes(const song_run *songs, size_t n_frames, motet_params *params, motet_error *err);

/* Both run a job into the takes, which have been started, and report the outcome. */
motet_status songs_compose(song_run *songs, const motet_params *params, motet_error *err);
/* `params` are for "render". The source is the one take's codes. */
motet_status songs_render(song_run *songs, motet_params *params, motet_error *err);
/* Says how to go on from codes that are saved. */
void songs_advise(song_run *songs, const char *codes_path, size_t n_frames);
void songs_close(song_run *songs);
