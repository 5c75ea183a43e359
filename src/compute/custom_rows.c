/* The work on each row alone is one kind of node, with steps that may each be left out: a norm or an activation, then
 * a rotation or quantising. An op on such a node's result makes a copy with one more step, so a row goes to memory
 * once. The first node is computed only if something else reads it. */
#include "compute/custom_node.h"

#include <math.h>
#include <string.h>

enum { X, FACTOR, BIAS, TURNS, SCRATCH, N_SOURCES };

typedef struct {
    const motet_kernels *kernels;
    enum { COPY, NORM, ACTIVATE } first;
    bool is_centred, pairs_halves, quantises;
    float epsilon;
    motet_activation activation;
} steps;

/* turns: the cosines, then the sines. */
static void rotate(float *restrict y, const float *restrict x, const float *restrict turns, int n_pairs, int step,
                   int apart)
{
    for (int i = 0; i < n_pairs; i++) {
        float a = x[i * step], b = x[i * step + apart];
        y[i * step] = a * turns[i] - b * turns[n_pairs + i];
        y[i * step + apart] = a * turns[n_pairs + i] + b * turns[i];
    }
}

static void compute_rows(tensor *node, int thread, int n_threads, void *user)
{
    const steps *s = user;
    tensor *const *src = node->src;
    const float *factor = motet_data_of(src[FACTOR]);
    int width = (int)src[X]->ne[0];
    motet_span rows = motet_span_of(ggml_nrows(node), thread, n_threads);
    for (int64_t row = rows.first; row < rows.end; row++) {
        float *result = (float *)node->data + row * node->ne[0];
        float *y = src[SCRATCH] ? motet_scratch_of(src[SCRATCH], thread) : result;
        const float *x = (const float *)src[X]->data + row * width;
        if (s->first == NORM)
            s->kernels->norm(y, x, width, s->is_centred, s->epsilon, factor, motet_data_of(src[BIAS]));
        if (s->first == ACTIVATE)
            s->kernels->activate(y, x, factor ? factor + row * width : NULL, width, s->activation);
        if (s->first != COPY) x = y;
        if (src[TURNS]) {
            const float *turns = (const float *)src[TURNS]->data + row / node->ne[1] % node->ne[2] * width;
            if (s->pairs_halves) rotate(result, x, turns, width / 2, 1, width / 2);
            else rotate(result, x, turns, width / 2, 2, 1);
        }
        if (s->quantises) s->kernels->quantise((motet_byte_block *)result, x, width / MOTET_BLOCK);
    }
}

typedef struct {
    steps steps;
    tensor *sources[N_SOURCES];
} draft;

static const char OPEN[] = "open to more steps";

static tensor *make(motet_graph *g, draft d)
{
    const tensor *x = d.sources[X];
    int64_t ne[] = {x->ne[0], x->ne[1], x->ne[2], x->ne[3]};
    if (d.steps.quantises) ne[0] = ne[0] / MOTET_BLOCK * (int64_t)(sizeof(motet_byte_block) / sizeof(float));
    bool has_last_step = d.steps.quantises || d.sources[TURNS];
    if (has_last_step && d.steps.first != COPY) d.sources[SCRATCH] = motet_custom_scratch(g, x->nb[1]);
    d.steps.kernels = g->kernels;
    tensor *node = motet_custom_node(g, compute_rows, &d.steps, sizeof d.steps, ne, d.sources, N_SOURCES);
    return has_last_step ? node : ggml_set_name(node, OPEN);
}

/* The steps that made x, if more may follow them and it is not yet in the graph; else a copy of it. */
static draft continuing(motet_graph *g, tensor *x)
{
    if (strcmp(x->name, OPEN) != 0 || x->flags & GGML_TENSOR_FLAG_COMPUTE)
        return (draft){.sources = {motet_contiguous(g, x)}};
    return (draft){*(const steps *)x->extra, {x->src[X], x->src[FACTOR], x->src[BIAS]}};
}

tensor *motet_custom_norm(motet_graph *g, motet_norm_kind kind, float epsilon, const motet_norm *norm, tensor *x)
{
    return make(g, (draft){{.first = NORM, .is_centred = kind == MOTET_NORM_LAYER, .epsilon = epsilon},
                           {motet_contiguous(g, x), norm->gain, norm->bias}});
}

tensor *motet_custom_activate(motet_graph *g, motet_activation activation, tensor *x, tensor *factor)
{
    return make(g, (draft){{.first = ACTIVATE, .activation = activation},
                           {motet_contiguous(g, x), factor ? motet_contiguous(g, factor) : NULL}});
}

tensor *motet_custom_quantised(motet_graph *g, tensor *x)
{
    if (g->prepared.source == x) return g->prepared.result;
    draft d = continuing(g, x);
    d.steps.quantises = true;
    g->prepared.source = x;
    return g->prepared.result = make(g, d);
}

/* ---- Gates ---- */

static void compute_gated_heads(tensor *node, int thread, int n_threads, void *user)
{
    (void)user;
    const float *x = node->src[0]->data, *logits = node->src[1]->data;
    float *y = node->data;
    int64_t head_dim = node->ne[0] / node->src[1]->ne[0];
    motet_span heads = motet_span_of(ggml_nelements(node->src[1]), thread, n_threads);
    for (int64_t head = heads.first; head < heads.end; head++) {
        float gate = 1 / (1 + expf(-logits[head]));
        for (int64_t i = head * head_dim; i < (head + 1) * head_dim; i++) y[i] = x[i] * gate;
    }
}

tensor *motet_custom_gate_heads(motet_graph *g, tensor *x, tensor *logits)
{
    tensor *sources[] = {motet_contiguous(g, x), motet_contiguous(g, logits)};
    return motet_custom_node(g, compute_gated_heads, &(steps){0}, sizeof(steps), x->ne, sources, 2);
}

/* ---- RoPE ---- */

/* The sources are each axis's positions and factors. */
static void compute_turns(tensor *node, int thread, int n_threads, void *user)
{
    const motet_rope *rope = user;
    int n_pairs = (int)node->ne[0] / 2;
    motet_span rows = motet_span_of(node->ne[1], thread, n_threads);
    for (int i = 0; i < n_pairs && rows.first < rows.end; i++) {
        float frequency = 1 / powf(rope->base, (float)i / (float)n_pairs) / (rope->slowing ? rope->slowing : 1);
        for (int row = rows.first; row < rows.end; row++) {
            float angle = 0, *turns = (float *)node->data + row * node->ne[0];
            for (int axis = 0; axis < 2 && node->src[2 * axis]; axis++) {
                const float *factors = motet_data_of(node->src[2 * axis + 1]);
                angle +=
                    (float)((const int32_t *)node->src[2 * axis]->data)[row] * (frequency / (factors ? factors[i] : 1));
            }
            turns[i] = cosf(angle);
            turns[n_pairs + i] = sinf(angle);
        }
    }
}

/* [head_dim, T]: made once, for all the layers that turn alike. */
static tensor *turns_for(motet_graph *g, const motet_rope *rope, const motet_axis axes[2], const tensor *x)
{
    tensor *sources[] = {axes[0].positions, axes[0].factors, axes[1].positions, axes[1].factors};
    int64_t ne[] = {x->ne[0], x->ne[2], 1, 1};
    for (tensor *const *t = g->turns; t < g->turns + MOTET_GRAPH_TURNS && *t; t++) {
        const motet_rope *theirs = (*t)->extra;
        if (theirs->base == rope->base && theirs->slowing == rope->slowing && !memcmp((*t)->ne, ne, sizeof ne) &&
            !memcmp((*t)->src, sources, sizeof sources))
            return *t;
    }
    memmove(g->turns + 1, g->turns, sizeof g->turns - sizeof(tensor *));
    return g->turns[0] = motet_custom_node(g, compute_turns, rope, sizeof *rope, ne, sources, 4);
}

tensor *motet_custom_rope(motet_graph *g, const motet_rope *rope, const motet_axis axes[2], tensor *x)
{
    draft d = continuing(g, x);
    d.steps.pairs_halves = rope->pairs == MOTET_ROPE_HALVES;
    d.sources[TURNS] = turns_for(g, rope, axes, x);
    return make(g, d);
}
