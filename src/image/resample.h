/* Resizing, as PyTorch does it: 8-bit pictures with antialiasing, level for level, and maps of logits without. */
#pragma once

#include "base/error.h"

typedef struct {
    int width, height;
} motet_extent;

typedef enum { MOTET_BILINEAR = 1, MOTET_BICUBIC = 2 } motet_filter; /* Each is its own reach, in pixels. */

/* pixels: [height][width][3]. The result is yours; NULL if memory is short. */
uint8_t *motet_resample(const uint8_t *pixels, motet_extent from, motet_extent to, motet_filter filter);

/* Sets each pixel of `mask` to whether the bilinear blend of a square of logits is above 0 there. `box` gets the left,
 * top, width and height of the ones, and `area` their count. False if memory is short. */
bool motet_mask_from_logits(const float *logits, int side, motet_extent to, uint8_t *mask, int box[4], size_t *area);
