/* The ops of ops.h as our kernels, for a graph that has them. Only ops.c calls these. */
#pragma once

#include "compute/ops.h"

/* Whether motet_custom_conv takes these weights. */
bool motet_custom_multiplies(const motet_conv *conv);
/* A plain product is a convolution with one tap, and its x may have any shape. */
tensor *motet_custom_conv(motet_graph *g, const motet_conv *conv, tensor *history, tensor *x, tensor *residual);
tensor *motet_custom_norm(motet_graph *g, motet_norm_kind kind, float epsilon, const motet_norm *norm, tensor *x);
/* activation(x) * factor, which may be NULL. */
tensor *motet_custom_activate(motet_graph *g, motet_activation activation, tensor *x, tensor *factor);
tensor *motet_custom_rope(motet_graph *g, const motet_rope *rope, const motet_axis axes[2], tensor *x);
tensor *motet_custom_gate_heads(motet_graph *g, tensor *x, tensor *logits);
tensor *motet_custom_weigh_cells(motet_graph *g, tensor *plane, tensor *cells, tensor *weights, tensor *gate);
/* k, v: [head_dim, keys or cells, kv_heads, B]. Without `visibility`, every key is seen. */
tensor *motet_custom_attend(motet_graph *g, tensor *q, tensor *k, tensor *v, const motet_visibility *visibility);
