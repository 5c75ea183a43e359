/* The language model's part of a song: from a prompt to each take's codes, a frame in each slice. */
#pragma once

#include "models/heartmula/heartmula.h"
#include "stack/sample.h"

enum { MOTET_MAX_TAKES = 16 };

/* All that it points at must outlast the composer. */
typedef struct {
    const int32_t *prompt; /* NULL, for benchmarks, fills both branches with the unconditional row. */
    int n_prompt;
    const float *style; /* NULL for zeros. */
    double guidance;
    motet_sampling sampling;
    int n_least;         /* Frames before a take may end; at least 1. */
    motet_score *scores; /* They begin alike, with the frames to keep. */
    int n_takes;
} motet_composition;

typedef struct motet_composer motet_composer;

/* Free it after a failure too. */
motet_status motet_composer_new(motet_job *job, motet_composition what, motet_composer **composer, motet_error *err);
/* These three work as a task's do, and follow the job's economy. `n_frames` is the most that a take may have. */
motet_status motet_composer_weigh(const motet_job *job, motet_composition what, int n_frames, motet_needs *needs,
                                  motet_error *err);
motet_status motet_composer_reserve(motet_composer *composer, motet_error *err);
motet_status motet_composer_advance(motet_composer *composer, motet_error *err);
/* Gives up the weights and the cache. */
void motet_composer_release(motet_composer *composer);
bool motet_composer_is_mid_slice(const motet_composer *composer);
void motet_composer_free(motet_composer *composer);
