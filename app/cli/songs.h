/* What motet sing and motet render share: saved codes going in, and takes coming out. */
#pragma once

#include "cli/session.h"
#include "song/take.h"

#define SONGS_OUTPUT_HELP "a .wav, .flac, .mp3, .ogg or .opus file, or - to stream a WAV (default: a new .flac file)"
#define SONGS_OTHER_MODEL_WARNING                                                                                      \
    "These codes came from another model, and will sound right only if this one has the same codec."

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
/* Of several takes, song.flac becomes song-2.flac, and song.codes.npy becomes song-2.codes.npy. Yours. */
char *songs_take_name(const char *name, size_t index, size_t n_takes);
/* Opens the takes for -o `output`, or under a new name if that is NULL. */
motet_status songs_open_takes(song_run *songs, const char *output, size_t n_takes, bool audio, bool codes,
                              motet_error *err);
/* Opens the model, describes it in the record, and checks that the source has its shape. */
motet_status songs_open_model(song_run *songs, motet_error *err);
/* The same for a model that is open already. */
motet_status songs_meet_model(song_run *songs, motet_error *err);
bool songs_model_changed(const song_run *songs);
double songs_frame_ms(const song_run *songs);
/* Gives a job the first frames of the source. */
motet_status songs_set_codes(const song_run *songs, size_t n_frames, motet_params *params, motet_error *err);
/* For "render": sets the run's parameters from the source's record and then the flags, and makes its record. */
motet_status songs_plan_render(song_run *songs, motet_error *err);
/* For "sing", when the source's codes are complete: parameters that render them. Yours, even after a failure. */
motet_status songs_plan_finished(song_run *songs, motet_params **params, motet_error *err);
/* Gives the one take the source's codes and ending, which a "render" job does not repeat. */
motet_status songs_pass_on_source(song_run *songs, motet_error *err);

/* Both run a job into the takes, which have been started, and report the outcome. */
motet_status songs_compose(song_run *songs, const motet_params *params, motet_error *err);
/* `params` are for "render". The source is the one take's codes. */
motet_status songs_render(song_run *songs, motet_params *params, motet_error *err);
/* Says how to go on from codes that are saved. */
void songs_advise(song_run *songs, const char *codes_path, size_t n_frames);
void songs_close(song_run *songs);
