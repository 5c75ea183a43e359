/* A line of text as pixels, in the system's fonts. */
#pragma once

#include "util/util.h"

typedef struct lettering lettering;

typedef struct {
    uint8_t *ink; /* [height][width], from 0 to 255. Yours. */
    int width, height;
} text_strip;

/* `em` is the size of the letters, and `height` that of every strip, in pixels. */
lettering *lettering_new(int em, int height);
/* Text that is wider than `max_width` ends in an ellipsis. The strip is empty if nothing fits, or if the fonts lack
 * most of its characters. Digits, '.' and '#' need no font. */
text_strip lettering_draw(lettering *pen, const char *text, int max_width);
void lettering_free(lettering *pen);
