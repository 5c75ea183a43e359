/* Memories: what a stack cross-attends to, in pages of its own pool. */
#include "stack/layer.h"
#include "stack/sequence.h"

typedef struct {
    tensor *rows, *slots;
} memory_ports;

motet_status motet_memory_new(motet_stack *stack, int32_t length, motet_memory **memory, motet_error *err)
{
    motet_pool *pool = &stack->pools[motet_pool_index(stack, MOTET_MIXER_CROSS, 0)];
    int n_pages = (int)motet_ceil_div(length, MOTET_PAGE_CELLS);
    motet_memory *made = *memory = motet_alloc(1, sizeof *made + (n_pages + (size_t)length) * sizeof(int32_t));
    if (!made) return MOTET_OUT_OF_MEMORY(err);
    *made = (motet_memory){stack, length, pool, {.pages = made->cells + length}};
    MOTET_TRY(motet_pool_reserve(stack, pool, n_pages, err));
    while (made->holding.count < n_pages) made->holding.pages[made->holding.count++] = motet_pool_take(pool);
    for (int32_t row = 0; row < length; row++) made->cells[row] = motet_holding_cell(&made->holding, row);
    return MOTET_OK;
}

motet_status motet_memory_graph(const motet_stack *stack, const motet_pool *pool, int32_t length, motet_graph **g,
                                motet_error *err)
{
    MOTET_TRY(motet_graph_new(stack->stage->device, (size_t)stack->n_layers * MOTET_LAYER_NODES, sizeof(memory_ports),
                              stack->stage->exact, g, err));
    memory_ports *ports = (*g)->ports;
    ports->rows = motet_graph_input(*g, GGML_TYPE_F32, stack->width, length, 1);
    ports->slots = motet_graph_input(*g, GGML_TYPE_I32, length, 1, 1);
    for (int i = 0; i < stack->n_layers; i++)
        if (stack->layers[i].cross.q.weight)
            motet_layer_memorise(*g, stack, &stack->layers[i], pool->planes + 2 * i, ports->slots, ports->rows);
    return MOTET_OK;
}

motet_status motet_memory_fill(motet_memory *memory, const float *rows, motet_error *err)
{
    const motet_stack *stack = memory->stack;
    motet_graph_key key = {.owner = stack, .part = memory->pool, .shape = {memory->length}};
    motet_graph *g = motet_graph_find(stack->stage->device, &key);
    if (!g) {
        MOTET_TRY(motet_memory_graph(stack, memory->pool, memory->length, &g, err));
        MOTET_TRY(motet_graph_keep(g, &key, err));
    }
    const memory_ports *ports = g->ports;
    motet_graph_set(ports->rows, rows);
    motet_graph_set(ports->slots, memory->cells);
    return motet_graph_run(g, err);
}

void motet_memory_free(motet_memory *memory)
{
    if (!memory) return;
    for (int i = 0; i < memory->holding.count; i++)
        motet_pool_give_back(memory->stack, memory->pool, memory->holding.pages[i]);
    motet_pool_unreserve(memory->stack, memory->pool, memory->holding.count);
    motet_free(memory);
}
