/* Reading pictures as people have them. The pixels are those of Pillow's exif_transpose and convert("RGB"). */
#pragma once

#include "util/util.h"

typedef struct {
    uint8_t *pixels;    /* [height][width][3], 8-bit RGB. */
    int width, height;  /* As it is displayed. */
    int orientation;    /* EXIF's, 1 to 8. The pixels have been turned by it already. */
    const char *format; /* "JPEG", "PNG", "WebP", "BMP", "HEIC" or "AVIF". */
    int64_t max_pixels; /* picture_decode's limit, or 0. */
} picture;

/* "-" is standard input. A failure names the file and its format, and leaves the picture empty. */
motet_status picture_read(const char *path, picture *image, motet_error *err);
/* The same, from memory. A failure names only the format. One of over `max_pixels`, unless that is 0, is refused before
 * it is decoded, with MOTET_NO_MEMORY. */
motet_status picture_decode(const uint8_t *bytes, size_t n_bytes, int64_t max_pixels, picture *image, motet_error *err);
motet_status picture_copy(const picture *image, picture *copy, motet_error *err);
void picture_free(picture *image);

/* Whether a plain file is a picture, even of a kind such as GIF that picture_read refuses. False if unreadable. */
bool picture_file_has_magic(const char *path);
