/* An image, and what the model has made of it so far. Whichever job needs the next part works on it. */
#pragma once

#include "models/instructsam/instructsam.h"

typedef enum {
    MOTET_SEEN_NOTHING,
    MOTET_SEEN_ROWS,   /* Qwen's tower has run. */
    MOTET_SEEN_PREFIX, /* The language model has read the prompt up to the instruction. */
    MOTET_SEEN_MAPS    /* SAM's encoder has run, which only a phrase calls for. */
} motet_seen;

typedef struct {
    motet_model *model;
    motet_seen seen;
    motet_extent extent; /* As Qwen's tower sees it. */
    int n_tokens;
    uint8_t *for_vision, *for_encoder; /* The pixels, resized for each. */
    motet_ids prefix_ids;

    float *rows, *additions;
    motet_sequence *prefix;
    motet_buffer buffer;
    tensor *maps[MOTET_FEATURE_MAPS];

    bool holds[MOTET_STAGES];
    motet_graph *graph; /* The tower that is running. */
    int slice;
} motet_sight;

/* The family's ways with images. */
motet_status motet_sight_new(motet_image *image, const uint8_t *pixels, const motet_params *settings, motet_error *err);
motet_status motet_sight_rows(motet_image *image, const float **rows, const float **additions, size_t *n_rows,
                              motet_error *err);
void motet_sight_free(motet_image *image);

enum { MOTET_USUAL_IMAGE_SIDE = 32, MOTET_USUAL_IMAGE_TOKENS = MOTET_USUAL_IMAGE_SIDE * MOTET_USUAL_IMAGE_SIDE };

/* What the image takes, and detecting in it. With no `sight`, a usual image. */
motet_status motet_sight_weigh(const motet_job *job, const motet_sight *sight, motet_needs *needs, motet_error *err);
/* Takes the weights and the room, which the image then keeps. */
motet_status motet_sight_reserve(motet_sight *sight, motet_error *err);
/* One slice towards the next part. After a failure, that part can be tried again. */
motet_status motet_sight_advance(motet_sight *sight, motet_error *err);
/* Of the next part, from 0 to 1. */
double motet_sight_progress(const motet_sight *sight);
