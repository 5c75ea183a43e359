#include "stack/layer.h"

static tensor *norm(motet_graph *g, const motet_stack *stack, const motet_norm *weights, tensor *x)
{
    return motet_op_norm(g, stack->norm_kind, stack->epsilon, weights, x);
}

static tensor *norm_if_present(motet_graph *g, const motet_stack *stack, const motet_norm *weights, tensor *x)
{
    return weights->gain ? norm(g, stack, weights, x) : x;
}

/* x: [in, T, B] -> [head_dim, heads, T, B] */
static tensor *heads(motet_graph *g, const motet_stack *stack, const motet_linear *linear, tensor *x)
{
    tensor *y = motet_op_linear(g, linear, x);
    return ggml_reshape_4d(g->ctx, y, stack->head_dim, y->ne[0] / stack->head_dim, x->ne[1], x->ne[2]);
}

static tensor *rotate(motet_graph *g, const motet_stack *stack, const motet_rope *rope, const motet_layer_inputs *in,
                      tensor *x)
{
    if (rope->pairs == MOTET_ROPE_NONE) return x;
    motet_axis axes[] = {{in->positions, stack->axis_factors[0]}, {in->second_positions, stack->axis_factors[1]}};
    if (!in->second_positions) axes[0].factors = rope->is_scaled ? stack->rope_factors : NULL;
    return motet_op_rope(g, rope, axes, x);
}

/* Readers take what this returns: that edge is what orders them after the write. The slots are input data, so one
 * graph serves every position. */
static tensor *remember(motet_graph *g, tensor *plane, tensor *slots, tensor *rows)
{
    tensor *written = ggml_set_rows(g->ctx, plane, rows, slots);
    motet_graph_add(g, written);
    return written;
}

static tensor *self_attend(motet_graph *g, const motet_stack *stack, const motet_layer *layer,
                           const motet_layer_inputs *in, tensor *x)
{
    tensor *v = heads(g, stack, &layer->attention.v, x);
    if (in->query_offsets) x = ggml_add(g->ctx, x, in->query_offsets);
    tensor *k = norm_if_present(g, stack, &layer->k_norm, heads(g, stack, &layer->attention.k, x));
    if (in->pool && in->positions->ne[0] > x->ne[1]) {
        k = ggml_repeat_4d(g->ctx, k, k->ne[0], k->ne[1], in->positions->ne[0], 1);
        v = ggml_repeat(g->ctx, v, k);
    }
    k = rotate(g, stack, &layer->rope, in, k);
    if (in->pool) {
        k = remember(g, in->planes[0], in->pool->slots, ggml_permute(g->ctx, k, 0, 2, 1, 3));
        v = remember(g, in->planes[1], in->pool->slots, ggml_permute(g->ctx, v, 0, 2, 1, 3));
    }
    if (in->cache_only) return NULL;

    tensor *q = norm_if_present(g, stack, &layer->q_norm, heads(g, stack, &layer->attention.q, x));
    q = rotate(g, stack, &layer->rope, in, q);
    tensor *y = in->pool ? motet_op_attend_pool(g, q, k, v, &in->pool->visibility) : motet_op_attend(g, q, k, v);
    return layer->head_gate.weight ? motet_op_gate_heads(g, y, motet_op_linear(g, &layer->head_gate, x)) : y;
}

/* A gated, causal convolution of each channel alone. Rows gather their taps, so any mix of sequences can share it. */
static tensor *convolve(motet_graph *g, const motet_layer *layer, const motet_layer_inputs *in, tensor *x)
{
    struct ggml_context *ctx = g->ctx;
    int64_t width = x->ne[0], n_rows = x->ne[1];
    tensor *all = motet_op_linear(g, &layer->conv_in, x), *third[3];
    for (int i = 0; i < 3; i++) third[i] = ggml_view_2d(ctx, all, width, n_rows, all->nb[1], i * width * sizeof(float));
    tensor *past = remember(g, in->planes[0], in->pool->slots, ggml_mul(ctx, ggml_cont(ctx, third[0]), third[2]));
    if (in->cache_only) return NULL;
    return motet_op_weigh_cells(g, past, in->pool->taps, layer->conv_taps, third[1]);
}

void motet_layer_memorise(motet_graph *g, const motet_stack *stack, const motet_layer *layer, tensor *const *planes,
                          tensor *slots, tensor *memory)
{
    remember(g, planes[0], slots, ggml_permute(g->ctx, heads(g, stack, &layer->cross.k, memory), 0, 2, 1, 3));
    remember(g, planes[1], slots, ggml_permute(g->ctx, heads(g, stack, &layer->cross.v, memory), 0, 2, 1, 3));
}

static tensor *cross_attend(motet_graph *g, const motet_stack *stack, const motet_projections *w,
                            const motet_layer_inputs *in, tensor *x)
{
    tensor *q = heads(g, stack, &w->q, x);
    if (in->memory_pool)
        return motet_op_attend_pool(g, q, in->memory_planes[0], in->memory_planes[1], &in->memory_pool->visibility);
    tensor *k = heads(g, stack, &w->k, in->memory), *v = heads(g, stack, &w->v, in->memory);
    return motet_op_attend(g, q, k, v);
}

/* x + gain * post_norm(linear(y)). Without the norm, the product does it all. */
static tensor *add_branch(motet_graph *g, const motet_stack *stack, tensor *x, tensor *gain,
                          const motet_norm *post_norm, const motet_linear *linear, tensor *y)
{
    if (!post_norm->gain)
        return motet_op_conv(g, &(motet_conv){.linear = *linear, .gain = gain, .n_taps = 1}, NULL, y, x);
    y = norm(g, stack, post_norm, motet_op_linear(g, linear, y));
    return ggml_add(g->ctx, x, gain ? ggml_mul(g->ctx, y, gain) : y);
}

tensor *motet_layer_build(motet_graph *g, const motet_stack *stack, const motet_layer *layer,
                          const motet_layer_inputs *in, tensor *x)
{
    bool attends = layer->mixer == MOTET_MIXER_ATTENTION;
    tensor *y = norm(g, stack, &layer->mixer_norm, x);
    y = attends ? self_attend(g, stack, layer, in, y) : convolve(g, layer, in, y);
    if (in->cache_only) return NULL;
    bool crosses = layer->cross.q.weight; /* What rows see of a memory is given for them all. */
    if (in->wanted && !crosses) {
        x = ggml_get_rows(g->ctx, x, in->wanted);
        y = ggml_get_rows(g->ctx, y, in->wanted);
    }
    x = add_branch(g, stack, x, layer->mixer_gain, &layer->mixer_post_norm,
                   attends ? &layer->attention.out : &layer->conv_out, y);

    if (crosses) {
        y = cross_attend(g, stack, &layer->cross, in, norm(g, stack, &layer->cross_norm, x));
        x = add_branch(g, stack, x, NULL, &(motet_norm){0}, &layer->cross.out, y);
        if (in->wanted) x = ggml_get_rows(g->ctx, x, in->wanted);
    }

    y = norm(g, stack, &layer->ffn_norm, x);
    tensor *gate = layer->gate.weight ? motet_op_linear(g, &layer->gate, y) : NULL;
    y = motet_op_activate(g, stack->activation, gate, motet_op_linear(g, &layer->up, y));
    return add_branch(g, stack, x, layer->ffn_gain, &layer->ffn_post_norm, &layer->down, y);
}
