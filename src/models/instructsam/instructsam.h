/* InstructSAM: an image and an instruction in; phrases, and masks for each, out. The image is seen twice:
 *
 *   Qwen3-VL's VISION tower -> rows for the language model, which names phrases and gives ten query states for each
 *   SAM 3's ENCODER and neck -> feature maps, in which the detector finds each query's mask */
#pragma once

#include "image/resample.h"
#include "models/text/text.h"
#include "weights/config.h"

enum { MOTET_MAX_DEEPSTACK = 8, MOTET_MAX_SLOTS = 32, MOTET_FEATURE_MAPS = 3, MOTET_PHRASE_IDS = 32 };

/* A vision transformer: square patches in, with a table of positions added and RoPE on both axes. */
typedef struct {
    motet_stack stack;
    int patch_side;
    motet_linear patch;    /* Over a patch's rows, columns and channels, in that order. */
    motet_table positions; /* A square, row by row. */
    int positions_side;
} motet_tower;

/* Joins each 2 x 2 block of patches into one of the language model's rows. */
typedef struct {
    motet_norm norm;
    motet_linear up, down;
} motet_merger;

typedef struct {
    motet_tower tower;
    motet_merger merger, deepstack[MOTET_MAX_DEEPSTACK];
    int deepstack_layers[MOTET_MAX_DEEPSTACK], n_deepstack;
    int least_pixels, most_pixels;
} motet_qwen_vision;

/* A 3 x 3 convolution, as three rows of three taps. The first has the bias. */
typedef struct {
    motet_conv rows[3];
} motet_conv_3x3;

typedef struct {
    motet_linear doublings[2]; /* Each makes a 2 x 2 block of every pixel. The finest map has two, the coarsest none. */
    motet_linear narrow;
    motet_conv_3x3 smooth;
} motet_neck_branch;

typedef struct {
    motet_tower tower;
    int side, window; /* In patches. */
    bool is_global[MOTET_MAX_LAYERS];
    motet_norm first_norm;
    motet_neck_branch neck[MOTET_FEATURE_MAPS]; /* The finest first. */
} motet_sam_encoder;

/* Linear maps with a ReLU between each two. */
typedef struct {
    motet_linear layers[3];
} motet_mlp;

typedef struct {
    motet_projections among_queries, to_phrase, to_image;
    motet_norm norms[4]; /* After each of those, and after the MLP. */
    motet_mlp mlp;
} motet_query_layer;

typedef struct {
    int width, side, n_slots;
    motet_head from_queries, from_phrase;
    motet_stack fusion; /* Lets the coarsest map attend to itself and to the phrase. */
    tensor *places;     /* [width, side * side]: each pixel's sine code */

    motet_query_layer *query_layers;
    int n_query_layers, n_query_heads;
    motet_table first_boxes;
    motet_mlp box_code, box_bias[2], box_change; /* The bias is along x, then y. */
    motet_norm query_norm;
    motet_head phrase_mlp, phrase_score, query_score;

    int n_mask_heads;
    motet_norm mask_norm, group_norms[2];
    motet_projections mask_attention;
    motet_conv_3x3 mask_convs[2];
    motet_mlp mask_embedder;
    motet_linear instance_weights, instance_bias; /* The last 1 x 1 convolution, turned to act on the queries. */
} motet_detector;

typedef struct {
    motet_text_model lm;
    motet_table queries;
    motet_qwen_vision vision;
    motet_sam_encoder encoder;
    motet_detector detector;
    int32_t turn_start, turn_end, vision_start, vision_end, image_row, phrase_start, phrase_end, mask_start, mask_end;
} motet_instructsam;

#define MOTET_SAM_CONFIG "sam3/config.json"
#define MOTET_SAM_TENSORS "model.grounding_model.model."

/* `sam` is SAM 3's detector config; every default is the published value. */
void motet_qwen_vision_plan(motet_qwen_vision *vision, const motet_config *top, int lm_width);
void motet_sam_encoder_plan(motet_sam_encoder *encoder, const motet_config *sam, int map_width);
void motet_detector_plan(motet_detector *detector, const motet_config *sam, int lm_width);

/* Writes `count` values: the sine and cosine of 2 pi u over each of a range of periods. */
void motet_sine_code(double u, int count, float *code);

extern const motet_task motet_segment_task;
extern const motet_bench_case motet_segment_benchmarks[];
