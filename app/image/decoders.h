/* What picture.c and each format's decoder ask of one another. */
#pragma once

#include "image/picture.h"
#include "util/bytes.h"

/* Fills in the pixels as they are stored, and the orientation if the file gives one. The caller has set the format, and
 * frees the pixels after a failure. */
typedef motet_status picture_decoder(const uint8_t *bytes, size_t n_bytes, picture *image, motet_error *err);
picture_decoder decode_jpeg, decode_png, decode_webp, decode_bmp, decode_heif;

/* Refuses a size that is past the limits. Otherwise the picture has that size, and is black. */
motet_status picture_allocate(picture *image, int64_t width, int64_t height, motet_error *err);

#define CUT_SHORT "it is cut short"
#define UNDECODABLE(err, image, why)                                                                                   \
    REFUSE(err, "cannot decode this %s image: %s; get a sound copy, or save it again", (image)->format, why)
#define NO_ROOM(err, image)                                                                                            \
    FAIL(err, MOTET_NO_MEMORY, "out of memory for this %s image; scale it down", (image)->format)
