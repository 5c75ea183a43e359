#include "engine/work.h"

#include <math.h>

void motet_work_add_product(motet_work *work, const motet_linear *linear, int n_rows)
{
    const tensor *weight = linear->weight;
    if (!weight) return;
    if (n_rows > 0) work->n_bytes += (double)ggml_nbytes(weight);
    *(ggml_is_quantized(weight->type) ? &work->n_int8_ops : &work->n_float_ops) +=
        2.0 * n_rows * (double)ggml_nelements(weight);
}

static void add_products(motet_work *work, const motet_linear *linears, size_t count, int n_rows)
{
    for (size_t i = 0; i < count; i++) motet_work_add_product(work, &linears[i], n_rows);
}

void motet_work_add_head(motet_work *work, const motet_head *head, int n_rows)
{
    add_products(work, (motet_linear[]){head->linear, head->second}, 2, n_rows);
}

/* What follows a layer's mixing. */
static void add_second_half(motet_work *work, const motet_layer *l, int n_rows)
{
    add_products(work, (motet_linear[]){l->attention.out, l->conv_out, l->gate, l->up, l->down}, 5, n_rows);
}

void motet_work_add_pass(motet_work *work, const motet_stack *stack, int n_rows, int n_sequences, double n_positions)
{
    for (const motet_layer *l = stack->layers; l < stack->layers + stack->n_layers; l++) {
        add_products(work, (motet_linear[]){l->attention.q, l->attention.k, l->attention.v, l->head_gate, l->conv_in},
                     5, n_rows);
        add_second_half(work, l, n_rows);
        if (l->mixer != MOTET_MIXER_ATTENTION) continue;
        double per_head =
            2.0 * stack->head_dim * (l->window ? fmin(l->window, n_positions) : n_positions); /* K and V */
        work->n_bytes += n_sequences * per_head * stack->n_kv_heads * (stack->stage->exact ? 4 : 2);
        work->n_float_ops += 2 * n_rows * per_head * stack->n_heads;
    }
}

void motet_work_skip_rows(motet_work *work, const motet_stack *stack, int n_rows)
{
    add_second_half(work, &stack->layers[stack->n_layers - 1], -n_rows);
}
