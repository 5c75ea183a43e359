/* The graph of a pass. It depends on the pass's shape alone: cells, positions and masks are its inputs. */
#pragma once

#include "stack/head.h"
#include "stack/layer.h"

typedef struct {
    int32_t n_rows, n_slots; /* They differ only for copies of one row. */
    int32_t n_additions, n_wanted;
    motet_method method;
    int32_t spans[MOTET_POOLS]; /* The cells that each pool's mask covers; 0 where there is none. */
    motet_head_range next;      /* Each wanted row's results from these follow its state. */
} motet_pass_shape;

typedef struct {
    tensor *embeddings, *positions, *additions, *wanted, *hidden;
    motet_pool_inputs pools[MOTET_POOLS];
} motet_pass_ports;

/* Our kernels follow lists of pages. ggml's attention needs a mask. */
static inline bool motet_pool_needs_mask(const motet_stack *stack, const motet_pool *pool)
{
    return !stack->stage->device->kernels && pool->mixer != MOTET_MIXER_CONVOLUTION;
}

/* Built, but not finished. */
motet_status motet_pass_graph(motet_stack *stack, const motet_pass_shape *shape, motet_graph **g, motet_error *err);
