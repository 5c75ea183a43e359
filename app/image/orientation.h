/* Which way up a picture is meant to be seen. */
#pragma once

#include "image/picture.h"

/* Each gives 1 to 8, or 0 if the metadata is silent or unreadable. XMP counts only where EXIF gives 0. */
int orientation_in_exif(const uint8_t *bytes, size_t n_bytes);
int orientation_in_xmp(const void *bytes, size_t n_bytes);

/* Copies stored pixels to `shown`, which has the displayed size, as their orientation says. */
void orientation_apply(const picture *stored, picture *shown);

static inline bool orientation_swaps_sides(int orientation)
{
    return orientation >= 5;
}
