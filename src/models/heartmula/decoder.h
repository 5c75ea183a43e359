/* The scalar decoder: latents to samples, a tile at a time, so that its memory does not depend on the window. */
#pragma once

#include "models/heartmula/heartmula.h"

typedef struct motet_decoder motet_decoder;

motet_status motet_decoder_weigh(const motet_scalar *scalar, motet_stage *stage, motet_footprint *footprint,
                                 motet_error *err);
/* The codec's weights must be held. Free it after a failure too. */
motet_status motet_decoder_new(const motet_scalar *scalar, motet_stage *stage, motet_decoder **decoder,
                               motet_error *err);
/* The most latents that one run takes. */
int motet_decoder_tile(const motet_decoder *decoder);
/* Decodes `count` of a window's latents, [n_latents][256], going on from the run before. *samples is borrowed until
 * the next run: [count * 1920][2]. */
motet_status motet_decoder_run(motet_decoder *decoder, const float *latents, int n_latents, int first, int count,
                               float **samples, motet_error *err);

/* The state is the rows that each convolution still has to look back on. A NULL one is silence. */
size_t motet_decoder_state_bytes(const motet_decoder *decoder);
void motet_decoder_save(const motet_decoder *decoder, void *state);
void motet_decoder_restore(motet_decoder *decoder, const void *state);
void motet_decoder_free(motet_decoder *decoder);
