/* The operations that models are made of. Each is our kernel where the graph has kernels and they suit the types, and
 * stock ggml ops elsewhere. Shapes are in ggml's order. Activations are contiguous F32, channels first. They were
 * checked at load, so nothing here fails. */
#pragma once

#include "compute/graph.h"
#include "kernels/attention.h"

typedef struct {
    tensor *weight; /* [in, out], of any type */
    tensor *bias;   /* [out], or NULL */
} motet_linear;

/* A motet_storage, or -1 for a type that the kernels do not read. */
int motet_storage_of(enum ggml_type type);

/* A weight in the kernels' own order, which only products and convolutions can read, and only in a graph with kernels.
 */
static inline bool motet_is_packed(const tensor *weight)
{
    return weight->op_params[0] && weight->op == GGML_OP_NONE;
}

static inline void motet_mark_packed(tensor *weight)
{
    weight->op_params[0] = true;
}

/* x: [in, ...] -> [out, ...] */
tensor *motet_op_linear(motet_graph *g, const motet_linear *linear, tensor *x);
/* How our kernels would multiply so many rows by these maps; MOTET_BY_COUNT if there is only one way. */
motet_method motet_op_method(const motet_device *device, const motet_linear *linears, size_t count, size_t n_rows);

typedef struct {
    tensor *gain, *bias; /* [width]; either may be NULL */
} motet_norm;

typedef enum { MOTET_NORM_RMS, MOTET_NORM_LAYER } motet_norm_kind;

/* Over the first axis. */
tensor *motet_op_norm(motet_graph *g, motet_norm_kind kind, float epsilon, const motet_norm *norm, tensor *x);

/* activation(x); or, with a gate, activation(gate) * x. */
tensor *motet_op_activate(motet_graph *g, motet_activation activation, tensor *gate, tensor *x);

typedef enum { MOTET_ROPE_NONE, MOTET_ROPE_NEIGHBOURS, MOTET_ROPE_HALVES } motet_rope_pairs;

typedef struct {
    motet_rope_pairs pairs;
    float base;
    bool is_scaled; /* By its stack's rope_factors. */
    float slowing;  /* Divides the positions, unless it is 0. */
} motet_rope;

typedef struct {
    tensor *positions; /* I32 [T or more]; NULL for an axis that is not there */
    tensor *factors;   /* [head_dim / 2]: divides each frequency; or NULL */
} motet_axis;

/* Turns each pair by the sum of its angles on both axes. x: [head_dim, heads, T, B] */
tensor *motet_op_rope(motet_graph *g, const motet_rope *rope, const motet_axis axes[2], tensor *x);

typedef struct {
    motet_linear linear; /* weight: [n_taps * in, out], the earliest tap first; F32 or F16 if there are several */
    tensor *slope;       /* [1]: a PReLU after the bias; or NULL */
    tensor *gain;        /* [out]: scales the result of that; or NULL */
    int n_taps, dilation;
    int n_skipped; /* Rows left out after each one that is made: the stride, less 1. */
} motet_conv;

/* A convolution over time. x: [in, T, B] -> [out, T / stride, B], plus `residual` (after the gain) if that is not
 * NULL. With `history`, [in, (n_taps - 1) * dilation, B], it is causal and those rows come before x. Without, it is
 * centred on zeros, and n_taps is odd. */
tensor *motet_op_conv(motet_graph *g, const motet_conv *conv, tensor *history, tensor *x, tensor *residual);

/* Each head of x times the sigmoid of its logit. x: [head_dim * heads, T, B]; logits: [heads, T, B] */
tensor *motet_op_gate_heads(motet_graph *g, tensor *x, tensor *logits);
/* For each row and channel, gate times the weighted sum of some cells.
 * plane: [width, n_cells]; cells: I32 [n_taps * n_rows]; weights: [n_taps, width]; gate: [width, n_rows], with any gaps
 */
tensor *motet_op_weigh_cells(motet_graph *g, tensor *plane, tensor *cells, tensor *weights, tensor *gate);

/* Makes `history` the last rows of history followed by x, for the next run. T may be less than its length. It joins the
 * graph at once, after `reader`, the node that needs the old rows. */
void motet_op_carry(motet_graph *g, tensor *history, tensor *x, tensor *reader);

/* Every query sees every key of its batch, at scale 1/sqrt(head_dim).
 * q: [head_dim, heads, T, B]; k, v: [head_dim, kv_heads, S, B] -> [head_dim * heads, T, B] */
tensor *motet_op_attend(motet_graph *g, tensor *q, tensor *k, tensor *v);
/* Likewise, with `bias`, [S, T, heads], added to the scaled scores. It suits few queries. */
tensor *motet_op_attend_biased(motet_graph *g, tensor *q, tensor *k, tensor *v, tensor *bias);

/* Which cells each row may see. A graph with kernels has reaches and pages; any other has the mask. */
typedef struct {
    tensor *reaches; /* I32 [3, n_rows]: a motet_reach for each row */
    tensor *pages;   /* I32 */
    tensor *mask;    /* F16 [span, n_rows]: 0 or -inf for each of the pool's first cells; span is a multiple of 256 */
} motet_visibility;

/* Attention over a pool, at scale 1/sqrt(head_dim). head_dim is even.
 * q: [head_dim, heads, n_rows]; k, v: [head_dim, cells, kv_heads], F16 or F32 -> [head_dim * heads, n_rows] */
tensor *motet_op_attend_pool(motet_graph *g, tensor *q, tensor *k, tensor *v, const motet_visibility *visibility);
