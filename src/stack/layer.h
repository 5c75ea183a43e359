/* One layer of a stack, as graph nodes: the same for prefill, steps and encoders. */
#pragma once

#include "stack/stack.h"

/* Where a pass's rows go in one pool, and what they see there. */
typedef struct {
    tensor *slots; /* I32 [n_rows] */
    motet_visibility visibility;
    tensor *taps; /* For convolutions, I32 [window * n_rows]: the cells that each row reads */
} motet_pool_inputs;

typedef struct {
    tensor *positions;        /* I32 [T]. With a cache it may be longer: one row then fills that many slots. */
    tensor *second_positions; /* For an image's other axis, or NULL. */
    tensor *query_offsets;    /* [width, T]: added to what queries and keys are made from, or NULL. */
    tensor *memory;           /* [any width, S, B], for layers that cross-attend */

    /* Without these the layer keeps nothing, and every row sees all T of its batch. With them, B is 1. */
    const motet_pool_inputs *pool;
    tensor *const *planes;

    /* In place of `memory`: its keys and values, in a pool. */
    const motet_pool_inputs *memory_pool;
    tensor *const *memory_planes;

    tensor *wanted;  /* I32: only these rows go on after the mixer; NULL for all. */
    bool cache_only; /* No row goes on, and the result is NULL. */
} motet_layer_inputs;

/* Enough graph nodes for any layer. */
enum { MOTET_LAYER_NODES = 320 };

/* Writes the keys and values that the layer cross-attends to. memory: [width, S]; slots: I32 [S] */
void motet_layer_memorise(motet_graph *g, const motet_stack *stack, const motet_layer *layer, tensor *const *planes,
                          tensor *slots, tensor *memory);

/* x: [width, T, B] -> the same shape */
tensor *motet_layer_build(motet_graph *g, const motet_stack *stack, const motet_layer *layer,
                          const motet_layer_inputs *in, tensor *x);
