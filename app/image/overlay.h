/* Masks and their labels, painted over a picture one at a time. */
#pragma once

#include "image/picture.h"

typedef struct overlay overlay;

/* Paints on the picture's own pixels, which must outlive the overlay. Use picture_copy to keep them clean. */
overlay *overlay_new(picture *canvas);
/* mask: [height][width] as the canvas, 0 or 1. Neither it nor the phrase is kept, and an empty mask paints nothing.
 * `phrase_index`, from 0, stands in for a phrase that no font can show. */
void overlay_add(overlay *painting, const uint8_t *mask, int phrase_index, const char *phrase, double score);
/* Paints the labels, over all the masks. Call it once, before the canvas is written. */
void overlay_finish(overlay *painting);
void overlay_free(overlay *painting);
