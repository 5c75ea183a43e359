/* COCO's compressed run lengths, which is how masks are stored. A mask is [height][width], 0 or 1. */
#pragma once

#include "util/util.h"

/* Yours. */
char *rle_encode(const uint8_t *mask, int width, int height);
/* False unless the runs fill the mask exactly. With no mask, it only checks that. */
bool rle_decode(const char *counts, int width, int height, uint8_t *mask);
