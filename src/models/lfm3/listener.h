/* From samples to the backbone's rows, one for each 80 ms. Chunks give what the whole clip would. */
#pragma once

#include "models/lfm3/lfm3.h"

/* The most rows in a chunk. */
enum { MOTET_LISTEN_ROWS = 64 };

typedef struct motet_listener motet_listener;

motet_status motet_listener_weigh(const motet_lfm3 *model, motet_footprint *footprint, motet_error *err);
/* The weights must be held. `trace` may be NULL. Free it after a failure too. */
motet_status motet_listener_new(motet_lfm3 *model, motet_trace *trace, motet_listener **listener, motet_error *err);

typedef struct {
    const float *rows; /* [n_rows][backbone width]; borrowed until the next chunk */
    int n_rows;
    size_t n_used; /* The next chunk begins after this many samples. */
    bool is_last;  /* The clip is done, and the next chunk begins another. */
} motet_chunk;

/* The samples that a chunk of so many rows needs, unless the clip ends first. */
size_t motet_chunk_samples(int n_rows);
/* `n_rows` rows if there are samples enough; if not, these samples are the end of the clip. */
motet_status motet_listener_hear(motet_listener *listener, const float *samples, size_t n_samples, int n_rows,
                                 motet_chunk *chunk, motet_error *err);
void motet_listener_free(motet_listener *listener);

/* motet_model_encode_audio, once the weights are held. */
motet_status motet_listen_to_clip(motet_model *model, const float *samples, size_t n_samples, float **rows,
                                  size_t *n_rows, motet_error *err);
