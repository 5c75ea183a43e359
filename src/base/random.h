/* Random numbers with no state: a draw depends only on the seed and on what it is drawn for. Saved codes resume and
 * render through these, so they must not change. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef enum { MOTET_DRAW_TOKEN, MOTET_DRAW_CODE, MOTET_DRAW_NOISE, MOTET_DRAW_ORDER } motet_draw_purpose;

typedef struct {
    uint64_t seed;
    motet_draw_purpose purpose;
    uint32_t step, part; /* Such as a frame and a codebook. */
} motet_draw;

/* Philox4x32-10 (Salmon et al., 2011), in place. */
void motet_philox(uint32_t counter[4], uint64_t key);
/* Value `index` of a draw, in (0, 1). */
double motet_random_uniform(motet_draw draw, uint32_t index);
void motet_random_normals(motet_draw draw, float *values, size_t count);
