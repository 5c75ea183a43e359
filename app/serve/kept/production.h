/* One song while it is being made: from its request and any codes that are saved, through a job, to its files. */
#pragma once

#include "io/output.h"
#include "serve/engine/runner.h"
#include "serve/kept/store.h"
#include "song/take.h"

#define SONG_CODES_FILE "song.codes.npy"

typedef struct {
    char *id;
    bool goes_alone;
    bool was_refused; /* The request is to blame for its failure. */
    const char *stage;
    double composed_s, playable_s;
    output_file *live; /* The sound so far, as a WAV with no name. NULL before the first. */
    song_take take;

    ticket *job;
    json_t *record;
    saved_codes earlier; /* What was made before the server stopped. */
    audio_writer *live_writer;
    uint64_t n_live_bytes;
    double frame_s;
} production;

/* The "sing" parameters that a request asks for. They are yours, even after a failure. */
motet_status song_params(const json_t *request, motet_params **params, motet_error *err);
/* Close it even after a failure. */
motet_status production_start(production *song, const store *kept, runner *engine, job_order order,
                              const json_t *request, motet_error *err);
/* Deals with one event, and says whether there was any. Returns MOTET_DONE once the song is whole. */
motet_status production_advance(production *song, bool *had_event, motet_error *err);
/* Keeps the codes. */
void production_close(production *song);
