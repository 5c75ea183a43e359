/* Products and attention, as nodes. */
#include "compute/custom_node.h"
#include "kernels/gemm.h"
#include "kernels/parts.h"

typedef struct {
    const motet_kernels *kernels;
    int n_taps, dilation;
    motet_method method;
    atomic_int n_parts_taken;
} settings;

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

enum { WEIGHT, X, HISTORY, BIAS, SLOPE, GAIN, RESIDUAL, PRODUCT_SCRATCH, N_PRODUCT_SOURCES };

static motet_gemm product_of(const tensor *y, const settings *s)
{
    tensor *const *src = y->src;
    const tensor *weight = src[WEIGHT];
    int reach = (s->n_taps - 1) * s->dilation;
    return (motet_gemm){
        .weights = {weight->data, weight->nb[1], (int)weight->ne[1], (int)weight->ne[0], motet_storage_of(weight->type),
                    motet_is_packed(weight)},
        .x = src[X]->data,
        .history = motet_data_of(src[HISTORY]),
        .n_rows = (int)y->ne[1],
        .n_batches = (int)(y->ne[2] * y->ne[3]),
        .n_taps = s->n_taps,
        .dilation = s->dilation,
        .lead = src[HISTORY] ? reach : reach / 2,
        .bias = motet_data_of(src[BIAS]),
        .slope = motet_data_of(src[SLOPE]),
        .gain = motet_data_of(src[GAIN]),
        .residual = motet_data_of(src[RESIDUAL]),
        .y = y->data,
        .method = s->method,
    };
}

static void compute_product(tensor *y, int thread, int n_threads, void *user)
{
    settings *s = user;
    motet_gemm product = product_of(y, s);
    void *scratch = motet_scratch_of(y->src[PRODUCT_SCRATCH], thread);
    int n_units = motet_gemm_count_units(s->kernels, &product), n_parts = motet_count_parts(n_units, n_threads);
    for (int part = thread; part < n_parts; part = motet_next_part(&s->n_parts_taken, n_parts, n_threads))
        motet_gemm_run(s->kernels, &product, scratch, motet_part_of(n_units, n_threads, part));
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
        [X] = ggml_is_quantized(weight->type) ? motet_custom_quantised(g, x) : motet_contiguous(g, x),
        [HISTORY] = history ? motet_contiguous(g, history) : NULL,
        [BIAS] = conv->linear.bias,
        [SLOPE] = conv->slope,
        [GAIN] = conv->gain,
        [RESIDUAL] = residual ? motet_contiguous(g, residual) : NULL,
    };
    settings s = {.kernels = g->kernels, .n_taps = conv->n_taps, .dilation = conv->dilation, .method = g->method};
    int64_t ne[] = {weight->ne[1], x->ne[1], x->ne[2], x->ne[3]};
    tensor *y = motet_custom_node(g, compute_product, &s, sizeof s, ne, sources, N_PRODUCT_SOURCES);
    motet_gemm shapes = product_of(y, &s);
    y->src[PRODUCT_SCRATCH] = motet_custom_scratch(g, motet_gemm_scratch_bytes(g->kernels, &shapes));
    return y;
}

/* ---- Convolutions of each channel alone ---- */

static void compute_weighed_cells(tensor *node, int thread, int n_threads, void *user)
{
    (void)user;
    const tensor *plane = node->src[0], *gate = node->src[3];
    const int32_t *cells = node->src[1]->data;
    const float *weights = node->src[2]->data;
    int64_t width = node->ne[0], n_taps = node->src[2]->ne[0];
    motet_span channels = motet_span_in_units((int)width, MOTET_LINE_BYTES / sizeof(float), thread, n_threads);
    for (int64_t row = 0; row < node->ne[1]; row++) {
        float *y = (float *)node->data + row * width;
        const float *gates = (const float *)((const char *)gate->data + row * gate->nb[1]);
        for (int c = channels.first; c < channels.end; c++) y[c] = 0;
        for (int64_t tap = 0; tap < n_taps; tap++) {
            const float *x = (const float *)plane->data + *cells++ * width;
            for (int c = channels.first; c < channels.end; c++) y[c] += x[c] * weights[c * n_taps + tap];
        }
        for (int c = channels.first; c < channels.end; c++) y[c] *= gates[c];
    }
}

tensor *motet_custom_weigh_cells(motet_graph *g, tensor *plane, tensor *cells, tensor *weights, tensor *gate)
{
    tensor *sources[] = {plane, cells, weights, gate};
    return motet_custom_node(g, compute_weighed_cells, &(settings){0}, sizeof(settings), gate->ne, sources, 4);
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
        .reaches = motet_data_of(y->src[REACHES]),
        .pages = motet_data_of(y->src[PAGES]),
        .y = y->data,
    };
}

static void compute_attention(tensor *y, int thread, int n_threads, void *user)
{
    settings *s = user;
    motet_attention attention = attention_of(y);
    void *scratch = motet_scratch_of(y->src[ATTENTION_SCRATCH], thread);
    int n_units = MOTET_ATTENTION_UNITS_A_THREAD * n_threads, n_parts = motet_count_parts(n_units, n_threads);
    for (int part = thread; part < n_parts; part = motet_next_part(&s->n_parts_taken, n_parts, n_threads))
        motet_attention_run(s->kernels, &attention, scratch, motet_part_of(n_units, n_threads, part), n_units);
}

tensor *motet_custom_attend(motet_graph *g, tensor *q, tensor *k, tensor *v, const motet_visibility *visibility)
{
    tensor *sources[N_ATTENTION_SOURCES] = {[Q] = q, [K] = k, [V] = v};
    if (visibility) {
        sources[REACHES] = visibility->reaches;
        sources[PAGES] = visibility->pages;
    }
    int64_t ne[] = {q->ne[0] * q->ne[1], q->ne[2], q->ne[3], 1};
    settings s = {.kernels = g->kernels};
    tensor *y = motet_custom_node(g, compute_attention, &s, sizeof s, ne, sources, N_ATTENTION_SOURCES);
    motet_attention shapes = attention_of(y);
    y->src[ATTENTION_SCRATCH] = motet_custom_scratch(g, motet_attention_scratch_bytes(&shapes));
    return y;
}
