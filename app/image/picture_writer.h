/* Writing pictures and masks. A file appears whole or not at all, and replaces any of its name. */
#pragma once

#include "image/picture.h"

/* JPEG if the name ends in .jpg or .jpeg, else PNG. JPEG is much quicker for a large photo. */
motet_status picture_write(const char *path, const picture *image, motet_error *err);
/* mask: [height][width], 0 or 1. It becomes an 8-bit grey PNG of 0 and 255. */
motet_status picture_write_mask(const char *path, const uint8_t *mask, int width, int height, motet_error *err);
