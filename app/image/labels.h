/* Chips that name the instances in an overlay, placed clear of one another. */
#pragma once

#include "image/picture.h"

typedef struct {
    int left, top, width, height;
} pixel_box;

typedef struct {
    char *phrase;
    int phrase_index;
    double score;
    uint8_t colour[3];
    pixel_box bounds; /* Of the mask. */
    int64_t area;
    int heart_x, heart_y; /* A point deep inside it. */
} instance_label;

/* The length that lines and letters are scaled to, in pixels. */
double picture_scale(const picture *canvas);
/* Reorders the labels. One that has no room is cut down to its score, or else left out. */
void labels_paint(picture *canvas, instance_label *labels, size_t n_labels);
