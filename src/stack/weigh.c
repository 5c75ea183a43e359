#include "stack/weigh.h"

#include "stack/pass_graph.h"
#include "stack/sequence.h"

/* `sketch` has no pools yet. It gets those that the use needs, with no memory behind them. */
static motet_status weigh_sketch(motet_stack *sketch, motet_stack_use use, motet_footprint *footprint, motet_error *err)
{
    int32_t capacity = (int32_t)MOTET_MIN(use.capacity, (size_t)sketch->context);
    int32_t n_rows = MOTET_MIN(use.n_rows, use.n_sequences * capacity);
    motet_pass_shape shape = {.n_rows = n_rows, .n_slots = n_rows, .n_additions = use.n_additions, .n_wanted = n_rows};
    motet_graph *g;
    motet_pools_for_layers(sketch);
    if (use.memory_length) motet_pool_index(sketch, MOTET_MIXER_CROSS, 0);
    for (int i = 0; i < sketch->n_pools; i++) {
        motet_pool *pool = &sketch->pools[i];
        bool is_memory = pool->mixer == MOTET_MIXER_CROSS;
        int n_pages = is_memory ? (int)motet_ceil_div(use.memory_length, MOTET_PAGE_CELLS)
                                : use.n_sequences * motet_pages_to_reserve(pool, capacity);
        MOTET_TRY(motet_pool_declare(sketch, pool, n_pages, err));
        footprint->cache_bytes += motet_buffer_bytes(&pool->buffer, sketch->stage->device);
        if (motet_pool_needs_mask(sketch, pool))
            shape.spans[i] = (int32_t)motet_round_up((int64_t)n_pages * MOTET_PAGE_CELLS, MOTET_SPAN_CELLS);
        if (!is_memory) continue;
        MOTET_TRY(motet_memory_graph(sketch, pool, use.memory_length, &g, err));
        MOTET_TRY(motet_graph_weigh(g, MOTET_PASSING, footprint, err));
    }
    MOTET_TRY(motet_pass_graph(sketch, &shape, &g, err));
    return motet_graph_weigh(g, MOTET_PASSING, footprint, err);
}

motet_status motet_stack_weigh(const motet_stack *stack, motet_stack_use use, motet_footprint *footprint,
                               motet_error *err)
{
    motet_stack sketch = *stack; /* Its own pools may be in use. */
    sketch.n_pools = 0;
    motet_status status = weigh_sketch(&sketch, use, footprint, err);
    for (int i = 0; i < sketch.n_pools; i++) motet_pool_free_storage(&sketch, &sketch.pools[i]);
    return status;
}
