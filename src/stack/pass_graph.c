#include "stack/pass_graph.h"

#include "stack/pool.h"

static motet_pool_inputs pool_inputs(motet_graph *g, const motet_pool *pool, const motet_pass_shape *shape,
                                     int32_t span)
{
    motet_pool_inputs in = {.slots = motet_graph_input(g, GGML_TYPE_I32, shape->n_slots, 1, 1)};
    if (pool->mixer == MOTET_MIXER_CONVOLUTION) {
        in.taps = motet_graph_input(g, GGML_TYPE_I32, (int64_t)pool->window * shape->n_rows, 1, 1);
    } else if (span) {
        in.visibility.mask = motet_graph_input(g, GGML_TYPE_F16, span, shape->n_rows, 1);
    } else {
        in.visibility.reaches = motet_graph_input(g, GGML_TYPE_I32, 3, shape->n_rows, 1);
        in.visibility.pages = motet_graph_input(g, GGML_TYPE_I32, pool->n_pages, 1, 1);
    }
    return in;
}

static void add_inputs(motet_graph *g, const motet_stack *stack, const motet_pass_shape *shape)
{
    motet_pass_ports *ports = g->ports;
    motet_graph_use_parcel(g);
    ports->embeddings = motet_graph_input(g, GGML_TYPE_F32, stack->width, shape->n_rows, 1);
    ports->positions = motet_graph_input(g, GGML_TYPE_I32, shape->n_slots, 1, 1);
    if (shape->n_additions)
        ports->additions = motet_graph_input(g, GGML_TYPE_F32, stack->width, shape->n_rows, shape->n_additions);
    if (shape->n_wanted && shape->n_wanted < shape->n_rows)
        ports->wanted = motet_graph_input(g, GGML_TYPE_I32, shape->n_wanted, 1, 1);
    for (int i = 0; i < stack->n_pools; i++) ports->pools[i] = pool_inputs(g, &stack->pools[i], shape, shape->spans[i]);
}

/* NULL if no row is wanted. */
static tensor *add_layers(motet_graph *g, motet_stack *stack, const motet_pass_shape *shape)
{
    const motet_pass_ports *ports = g->ports;
    tensor *x = ports->embeddings;
    for (int i = 0; i < stack->n_layers; i++) {
        const motet_layer *layer = &stack->layers[i];
        int pool = motet_pool_index(stack, layer->mixer, layer->window);
        bool is_last = i + 1 == stack->n_layers; /* There, rows that nobody wants need only be remembered. */
        motet_layer_inputs in = {.positions = ports->positions,
                                 .pool = &ports->pools[pool],
                                 .planes = stack->pools[pool].planes + 2 * i,
                                 .wanted = is_last ? ports->wanted : NULL,
                                 .cache_only = is_last && shape->n_wanted == 0};
        if (layer->cross.q.weight) {
            int memories = motet_pool_index(stack, MOTET_MIXER_CROSS, 0);
            in.memory_pool = &ports->pools[memories];
            in.memory_planes = stack->pools[memories].planes + 2 * i;
        }
        x = motet_layer_build(g, stack, layer, &in, x);
        if (!x || i >= shape->n_additions) continue;
        tensor *all = ports->additions,
               *added = ggml_view_2d(g->ctx, all, all->ne[0], all->ne[1], all->nb[1], i * all->nb[2]);
        x = ggml_add(g->ctx, x, in.wanted ? ggml_get_rows(g->ctx, added, in.wanted) : added);
    }
    return x;
}

motet_status motet_pass_graph(motet_stack *stack, const motet_pass_shape *shape, motet_graph **g, motet_error *err)
{
    size_t max_nodes = (size_t)(stack->n_layers + 1) * MOTET_LAYER_NODES + (size_t)shape->next.count * MOTET_HEAD_NODES;
    MOTET_TRY(motet_graph_new(stack->stage->device, max_nodes, sizeof(motet_pass_ports), stack->stage->exact, g, err));
    (*g)->method = shape->method;
    add_inputs(*g, stack, shape);
    tensor *states = add_layers(*g, stack, shape);
    if (!states) return MOTET_OK;
    tensor *all = states = motet_op_norm(*g, stack->norm_kind, stack->epsilon, &stack->final_norm, states);
    for (int i = 0; i < shape->next.count; i++)
        all = ggml_concat((*g)->ctx, all, motet_head_build(*g, &shape->next.first[i], states), 0);
    ((motet_pass_ports *)(*g)->ports)->hidden = motet_graph_output(*g, all);
    return MOTET_OK;
}
