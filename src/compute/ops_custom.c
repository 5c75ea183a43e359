/* Each op is a pair: one function makes the node, and ggml calls the other on every thread to compute it. */
#include "compute/ops_custom.h"

#include "base/memory.h"
#include "kernels/gemm.h"

#include <stdio.h>

/* What a node needs besides its tensors. It lives in the graph's arena. */
typedef struct {
    const motet_kernels *kernels;
    int n_taps, dilation;
    motet_norm_kind norm_kind;
    float epsilon;
    bool is_tanh;
} settings;

/* Sources may be NULL. */
static tensor *custom_node(motet_graph *g, ggml_custom_op_t compute, settings given, const int64_t ne[4],
                           tensor **sources, int n_sources)
{
    settings *kept = ggml_new_buffer(g->ctx, sizeof *kept);
    *kept = given;
    kept->kernels = g->kernels;
    return ggml_custom_4d(g->ctx, GGML_TYPE_F32, ne[0], ne[1], ne[2], ne[3], sources, n_sources, compute,
                          GGML_N_TASKS_MAX, kept);
}

static void *data_of(const tensor *t)
{
    return t ? t->data : NULL;
}

static tensor *contiguous(motet_graph *g, tensor *t)
{
    return ggml_is_contiguous(t) ? t : ggml_cont(g->ctx, t);
}

/* Custom ops get no work buffer, so the nodes of a graph share a tensor with a row for each thread. There is one for
 * each power of two that is asked for, and it is found again by its name. */
static tensor *scratch_for(motet_graph *g, size_t n_bytes)
{
    if (n_bytes == 0) return NULL;
    size_t rounded = 16 << 10;
    while (rounded < n_bytes) rounded *= 2;
    char name[GGML_MAX_NAME];
    snprintf(name, sizeof name, "scratch of %zu", rounded);
    tensor *found = ggml_get_tensor(g->ctx, name);
    if (found) return found;
    int64_t row_bytes = (int64_t)rounded + MOTET_LINE_BYTES;
    return ggml_set_name(ggml_new_tensor_2d(g->ctx, GGML_TYPE_I8, row_bytes, g->device->n_threads), name);
}

static void *scratch_of(const tensor *scratch, int thread)
{
    if (!scratch) return NULL;
    char *row = (char *)scratch->data + thread * scratch->nb[1];
    return row + -(uintptr_t)row % MOTET_LINE_BYTES;
}

int motet_storage_of(enum ggml_type type)
{
    switch (type) {
    case GGML_TYPE_F32: return MOTET_AS_F32;
    case GGML_TYPE_F16: return MOTET_AS_F16;
    case GGML_TYPE_BF16: return MOTET_AS_BF16;
    case GGML_TYPE_Q8_0: return MOTET_AS_Q8_0;
    case GGML_TYPE_Q4_0: return MOTET_AS_Q4_0;
    default: return -1;
    }
}

/* ---- Products ---- */

static void compute_quantised(tensor *y, int thread, int n_threads, void *user)
{
    const settings *s = user;
    motet_span blocks = motet_span_of(ggml_nelements(y->src[0]) / MOTET_BLOCK, thread, n_threads);
    s->kernels->quantise((motet_byte_block *)y->data + blocks.first,
                         (const float *)y->src[0]->data + (size_t)blocks.first * MOTET_BLOCK,
                         blocks.end - blocks.first);
}

/* Rows of motet_byte_block, in a tensor that calls them floats. */
static tensor *quantised(motet_graph *g, tensor *x)
{
    if (g->prepared.source == x) return g->prepared.result;
    int64_t width = x->ne[0] / MOTET_BLOCK * (int64_t)(sizeof(motet_byte_block) / sizeof(float));
    int64_t ne[] = {width, x->ne[1], x->ne[2], x->ne[3]};
    g->prepared.source = x;
    return g->prepared.result = custom_node(g, compute_quantised, (settings){0}, ne, (tensor *[]){contiguous(g, x)}, 1);
}

enum { WEIGHT, X, HISTORY, BIAS, SLOPE, RESIDUAL, PRODUCT_SCRATCH, N_PRODUCT_SOURCES };

static motet_gemm product_of(const tensor *y, const settings *s)
{
    tensor *const *src = y->src;
    const tensor *weight = src[WEIGHT];
    int reach = (s->n_taps - 1) * s->dilation;
    return (motet_gemm){
        .weights = {weight->data, weight->nb[1], (int)weight->ne[1], (int)weight->ne[0], motet_storage_of(weight->type), motet_is_packed(weight)},
        .x = src[X]->data,
        .history = data_of(src[HISTORY]),
        .n_rows = (int)y->ne[1],
        .n_batches = (int)(y->ne[2] * y->ne[3]),
        .n_taps = s->n_taps,
        .dilation = s->dilation,
        .lead = src[HISTORY] ? reach : reach / 2,
        .bias = data_of(src[BIAS]),
        .slope = data_of(src[SLOPE]),
        .residual = data_of(src[RESIDUAL]),
        .y = y->data,
    };
}

static void compute_product(tensor *y, int thread, int n_threads, void *user)
{
    const settings *s = user;
    motet_gemm product = product_of(y, s);
    motet_gemm_run(s->kernels, &product, scratch_of(y->src[PRODUCT_SCRATCH], thread), thread, n_threads);
}

bool motet_custom_multiplies(const motet_conv *conv)
{
    const tensor *weight = conv->linear.weight;
    if (conv->n_skipped || (ggml_is_quantized(weight->type) && conv->n_taps > 1)) return false;
    return motet_storage_of(weight->type) >= 0 && ggml_is_matrix(weight) && ggml_is_contiguous_rows(weight);
}

tensor *motet_custom_conv(motet_graph *g, const motet_conv *conv, tensor *history, tensor *x, tensor *residual)
{
    tensor *weight = conv->linear.weight;
    tensor *sources[N_PRODUCT_SOURCES] = {
        [WEIGHT] = weight,
        [X] = ggml_is_quantized(weight->type) ? quantised(g, x) : contiguous(g, x),
        [HISTORY] = history ? contiguous(g, history) : NULL,
        [BIAS] = conv->linear.bias,
        [SLOPE] = conv->slope,
        [RESIDUAL] = residual ? contiguous(g, residual) : NULL,
    };
    settings s = {.n_taps = conv->n_taps, .dilation = conv->dilation};
    int64_t ne[] = {weight->ne[1], x->ne[1], x->ne[2], x->ne[3]};
    tensor *y = custom_node(g, compute_product, s, ne, sources, N_PRODUCT_SOURCES);
    motet_gemm shapes = product_of(y, &s);
    y->src[PRODUCT_SCRATCH] = scratch_for(g, motet_gemm_scratch_bytes(g->kernels, &shapes));
    return y;
}

/* ---- Rows ---- */

static float *row_of(const tensor *t, int row)
{
    return (float *)t->data + row * t->ne[0];
}

static void compute_norm(tensor *y, int thread, int n_threads, void *user)
{
    const settings *s = user;
    motet_span rows = motet_span_of(ggml_nrows(y), thread, n_threads);
    for (int row = rows.first; row < rows.end; row++)
        s->kernels->norm(row_of(y, row), row_of(y->src[0], row), (int)y->ne[0], s->norm_kind == MOTET_NORM_LAYER,
                         s->epsilon, data_of(y->src[1]), data_of(y->src[2]));
}

tensor *motet_custom_norm(motet_graph *g, motet_norm_kind kind, float epsilon, const motet_norm *norm, tensor *x)
{
    tensor *sources[] = {contiguous(g, x), norm->gain, norm->bias};
    return custom_node(g, compute_norm, (settings){.norm_kind = kind, .epsilon = epsilon}, x->ne, sources, 3);
}

static void compute_gelu(tensor *y, int thread, int n_threads, void *user)
{
    const settings *s = user;
    motet_span rows = motet_span_of(ggml_nrows(y), thread, n_threads);
    for (int row = rows.first; row < rows.end; row++)
        s->kernels->gelu(row_of(y, row), row_of(y->src[0], row), (int)y->ne[0], s->is_tanh);
}

tensor *motet_custom_gelu(motet_graph *g, bool is_tanh, tensor *x)
{
    return custom_node(g, compute_gelu, (settings){.is_tanh = is_tanh}, x->ne, (tensor *[]){contiguous(g, x)}, 1);
}

static void compute_gate(tensor *y, int thread, int n_threads, void *user)
{
    const settings *s = user;
    motet_span rows = motet_span_of(ggml_nrows(y), thread, n_threads);
    for (int row = rows.first; row < rows.end; row++)
        s->kernels->gate(row_of(y, row), row_of(y->src[0], row), y->src[1]->data, row_of(y->src[2], row),
                         (int)y->ne[0]);
}

tensor *motet_custom_gate(motet_graph *g, tensor *x, tensor *gain, tensor *y)
{
    tensor *sources[] = {contiguous(g, x), gain, contiguous(g, y)};
    return custom_node(g, compute_gate, (settings){0}, x->ne, sources, 3);
}

/* ---- Attention ---- */

enum { Q, K, V, REACHES, PAGES, ATTENTION_SCRATCH, N_ATTENTION_SOURCES };

static motet_attention attention_of(const tensor *y)
{
    const tensor *q = y->src[Q], *k = y->src[K], *v = y->src[V];
    return (motet_attention){
        .q = {q->data, q->nb[2], q->nb[1], q->nb[3], MOTET_AS_F32},
        .k = {k->data, k->nb[1], k->nb[2], k->nb[3], motet_storage_of(k->type)},
        .v = {v->data, v->nb[1], v->nb[2], v->nb[3], motet_storage_of(v->type)},
        .head_dim = (int)q->ne[0],
        .n_heads = (int)q->ne[1],
        .n_kv_heads = (int)k->ne[2],
        .n_rows = (int)q->ne[2],
        .n_batches = (int)q->ne[3],
        .n_keys = (int)k->ne[1],
        .reaches = data_of(y->src[REACHES]),
        .pages = data_of(y->src[PAGES]),
        .y = y->data,
    };
}

static void compute_attention(tensor *y, int thread, int n_threads, void *user)
{
    const settings *s = user;
    motet_attention attention = attention_of(y);
    motet_attention_run(s->kernels, &attention, scratch_of(y->src[ATTENTION_SCRATCH], thread), thread, n_threads);
}

tensor *motet_custom_attend(motet_graph *g, tensor *q, tensor *k, tensor *v, const motet_visibility *visibility)
{
    tensor *sources[N_ATTENTION_SOURCES] = {[Q] = q, [K] = k, [V] = v};
    if (visibility) {
        sources[REACHES] = visibility->reaches;
        sources[PAGES] = visibility->pages;
    }
    int64_t ne[] = {q->ne[0] * q->ne[1], q->ne[2], q->ne[3], 1};
    tensor *y = custom_node(g, compute_attention, (settings){0}, ne, sources, N_ATTENTION_SOURCES);
    motet_attention shapes = attention_of(y);
    y->src[ATTENTION_SCRATCH] = scratch_for(g, motet_attention_scratch_bytes(&shapes));
    return y;
}
