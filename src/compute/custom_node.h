/* What our ops' nodes have in common. Each op is a pair: one function makes the node, and ggml calls the other on every
 * thread to compute it. */
#pragma once

#include "compute/ops_custom.h"

/* An F32 node. Sources may be NULL. `settings` is copied into the graph's arena, as the node's `extra`, and given to
 * `compute`. */
tensor *motet_custom_node(motet_graph *g, ggml_custom_op_t compute, const void *settings, size_t settings_bytes,
                          const int64_t ne[4], tensor **sources, int n_sources);
/* Room for each thread, as a source; NULL for none. */
tensor *motet_custom_scratch(motet_graph *g, size_t n_bytes);
/* A thread's own part, which starts on a cache line. */
void *motet_scratch_of(const tensor *scratch, int thread);
/* Rows of motet_byte_block, in a tensor that calls them floats. */
tensor *motet_custom_quantised(motet_graph *g, tensor *x);

static inline void *motet_data_of(const tensor *t)
{
    return t ? t->data : NULL;
}

static inline tensor *motet_contiguous(motet_graph *g, tensor *t)
{
    return ggml_is_contiguous(t) ? t : ggml_cont(g->ctx, t);
}
