/* The one transformer: a table of layers, with the pools that hold what its sequences remember. */
#pragma once

#include "compute/buffer.h"
#include "compute/ops.h"
#include "weights/plan.h"

#include <motet/backbone.h>

enum {
    MOTET_PASS_ROWS = 512,  /* The most rows in one graph; a longer pass is cut. */
    MOTET_SPAN_CELLS = 256, /* A mask covers a multiple of this, so that a graph serves many steps. */
    MOTET_POOLS = 4
};

/* The last is no layer's own: it names the pool that cross-attention reads. */
typedef enum { MOTET_MIXER_ATTENTION, MOTET_MIXER_CONVOLUTION, MOTET_MIXER_CROSS } motet_mixer;

typedef struct {
    motet_linear q, k, v, out;
} motet_projections;

/* A part is present if its tensor is, apart from the two norms that every layer has. */
typedef struct {
    motet_mixer mixer;
    int window; /* How many rows it sees, its own included; 0 for all. A convolution's number of taps. */
    motet_rope rope;

    motet_norm mixer_norm, mixer_post_norm;
    tensor *mixer_gain; /* [width]: scales what the mixer adds */
    motet_projections attention;
    motet_norm q_norm, k_norm; /* [head_dim] */
    motet_linear head_gate;    /* [width, heads]: scales each head by a sigmoid */
    motet_linear conv_in, conv_out;
    tensor *conv_taps; /* [window, width], the earliest tap first */

    motet_norm cross_norm;
    motet_projections cross;

    motet_norm ffn_norm, ffn_post_norm;
    tensor *ffn_gain;
    motet_linear gate, up, down;
} motet_layer;

/* What maps each row alone, on a stage's device: to logits, or to another width. Only `linear` has to be there. */
typedef struct {
    motet_stage *stage;
    motet_norm norm;
    motet_norm_kind norm_kind;
    float epsilon;
    motet_linear linear;
    motet_activation activation;
    motet_linear second;
} motet_head;

/* Pages of 64 cells for the layers of one mixer and window. A cell holds one row's keys and values, or its input to a
 * convolution: that way a convolution's state forks like any other. */
typedef struct {
    motet_mixer mixer;
    int window;
    motet_buffer buffer;
    tensor **planes; /* [2 * n_layers]: each layer's K and V, [head_dim, cells, kv_heads], or its [width, cells] */
    int32_t *n_holders;
    int n_pages, n_reserved, n_held;
    bool is_spoilt; /* A pass gave NaN, which no mask cancels: from then on, pages are zeroed as they come free. */
} motet_pool;

struct motet_stack {
    const char *name;
    motet_stage *stage;
    int width, ffn_width, n_heads, n_kv_heads, head_dim, n_layers, context;
    motet_norm_kind norm_kind;
    float epsilon;
    motet_activation activation;
    motet_precision precision; /* The lowest for its matrices. */
    bool has_biases;           /* Every matrix and norm of its layers must have one; */
    bool lacks_key_biases;     /* but for those that make keys. */
    motet_layer *layers;
    tensor *rope_factors;    /* [head_dim / 2]: divides each frequency */
    tensor *axis_factors[2]; /* Likewise, for an image's two positions in turn. */
    motet_norm final_norm;
    motet_head input; /* If it has a weight, the public API applies it to each embedding first. */

    motet_pool pools[MOTET_POOLS];
    int n_pools;
    struct motet_pass_scratch *scratch;
};

/* A source's names for the tensors of a layer, less ".weight" on matrices and on norms with biases. NULL for the parts
 * that it lacks. */
typedef struct {
    const char *mixer_norm, *mixer_post_norm, *q, *k, *v, *out, *q_norm, *k_norm, *head_gate;
    const char *conv_in, *conv_taps, *conv_out;
    const char *cross_norm, *cross_q, *cross_k, *cross_v, *cross_out;
    const char *ffn_norm, *ffn_post_norm, *gate, *up, *down;
} motet_layer_names;

/* Gives a stack whose sizes are set its layers, each a copy of `like`. False if the plan has failed. */
bool motet_stack_plan(motet_stack *stack, motet_plan *plan, const motet_layer *like);
/* Declares a layer's tensors in the plan's scope. Biases are taken where the source has them. */
void motet_layer_plan(const motet_stack *stack, motet_layer *layer, motet_plan *plan, const motet_layer_names *names);
/* NAME and THEIRS.weight; NAME.bias and THEIRS.bias if the source has it. */
void motet_linear_plan(motet_linear *linear, motet_plan *plan, const char *name, const char *theirs, int n_in,
                       int n_out, motet_precision precision);
/* Likewise, with a bias that must be there. */
void motet_affine_plan(motet_linear *linear, motet_plan *plan, const char *name, const char *theirs, int n_in,
                       int n_out, motet_precision precision);
void motet_layer_norm_plan(motet_norm *norm, motet_plan *plan, const char *name, const char *theirs, int width);
/* Likewise, for PyTorch's Conv1d, with the taps that `conv` already has. */
void motet_conv_plan(motet_conv *conv, motet_plan *plan, const char *name, const char *theirs, int n_in, int n_out);
/* NAME.bias and THEIRS.bias alone. */
void motet_bias_plan(tensor **bias, motet_plan *plan, const char *name, const char *theirs, int width);

/* Slows RoPE's low frequencies as Llama 3 does. With both bands infinite, it slows them all alike. */
typedef struct {
    double factor, low_band, high_band, trained_context;
} motet_rope_scaling;

/* Declares the stack's rope_factors in the plan's scope. */
void motet_rope_plan(motet_stack *stack, motet_plan *plan, double base, motet_rope_scaling scaling);

/* Free its sequences first. */
void motet_stack_clear(motet_stack *stack);
