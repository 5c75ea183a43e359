/* The codec's part of a song: each take's frames to audio, window by window, while more frames are still being made. */
#pragma once

#include "models/heartmula/heartmula.h"

typedef struct motet_renderer motet_renderer;

/* Reads the codec's parameters from the job. The scores must outlast it. Free it after a failure too. */
motet_status motet_renderer_new(motet_job *job, const motet_score *scores, int n_takes, motet_renderer **renderer,
                                motet_error *err);
/* As a task's `weigh`. */
motet_status motet_renderer_weigh(const motet_job *job, motet_needs *needs, motet_error *err);
/* Takes the codec's weights and work memory, or nothing. */
motet_status motet_renderer_reserve(motet_renderer *renderer, motet_error *err);
/* Whether the frames so far leave it anything to do. */
bool motet_renderer_has_work(const motet_renderer *renderer);
/* One slice of that work. */
motet_status motet_renderer_advance(motet_renderer *renderer, motet_error *err);
void motet_renderer_free(motet_renderer *renderer);

/* Frames in a window of the job's "codec-window" seconds. */
motet_status motet_window_frames(const motet_params *params, int *n_frames, motet_error *err);
