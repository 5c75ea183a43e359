/* Masks as polygons that draw them again exactly.
 *
 * Pixel (x, y) is the square from (x, y) to (x + 1, y + 1), and a polygon runs a tenth of a pixel inside its mask's
 * edge. So it gives the same pixels to a tool that fills by pixels' centres, as pycocotools does, and to one that
 * truncates the corners and paints the outline too, as Pillow does. */
#pragma once

#include "util/util.h"

enum { POLYGON_UNITS = 10 }; /* To a pixel. */

typedef struct {
    int32_t x, y;
} corner;

typedef struct {
    corner *corners;
    size_t n_corners;
} polygon;

typedef struct {
    polygon *pieces;
    size_t n_pieces;
} outline;

/* mask: [height][width], 0 or 1. Pixels that share a side are one piece. A polygon never touches itself or another: it
 * reaches each of its holes through a slit between two columns of pixels. */
outline outline_trace(const uint8_t *mask, int width, int height);
/* Makes the pieces one, for formats that allow no more, by bridges that go there and back and so enclose nothing. */
void outline_join(outline *shape);
void outline_free(outline *shape);
