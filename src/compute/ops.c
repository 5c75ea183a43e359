/* Each op goes to our kernels if it can. The rest is its stock form, in what the CPU, CUDA, Vulkan and Metal all run.
 */
#include "compute/ops_custom.h"
#include "compute/tf32.h"

#include <math.h>

static tensor *widened(motet_graph *g, tensor *t)
{
    return t->type == GGML_TYPE_F32 ? t : ggml_cast(g->ctx, t, GGML_TYPE_F32);
}

/* ggml rounds `b` to the type of `a`. Its sums are asked to be F32, since some activations overflow F16. */
static tensor *product(motet_graph *g, tensor *a, tensor *b)
{
    bool is_exact = g->exact && !ggml_is_quantized(a->type);
    if (is_exact && g->device->has_tf32) return motet_product_despite_tf32(g->ctx, widened(g, a), b);
    if (is_exact && !g->device->is_cpu) { /* Vulkan would copy a strided factor to F16. */
        if (!ggml_is_contiguous(a)) a = ggml_cont(g->ctx, a);
        if (!ggml_is_contiguous(b)) b = ggml_cont(g->ctx, b);
    }
    tensor *y = ggml_mul_mat(g->ctx, is_exact ? widened(g, a) : a, b);
    ggml_prec_set_acc(y, GGML_PREC_F32);
    return y;
}

tensor *motet_op_linear(motet_graph *g, const motet_linear *linear, tensor *x)
{
    motet_conv one_tap = {.linear = *linear, .n_taps = 1};
    if (g->kernels && motet_custom_multiplies(&one_tap)) return motet_custom_conv(g, &one_tap, NULL, x, NULL);
    /* As one matrix, so that the weights are read once for all batches. */
    bool is_batched = !ggml_is_matrix(x) && ggml_is_contiguous(x);
    tensor *y = product(g, linear->weight, is_batched ? ggml_reshape_2d(g->ctx, x, x->ne[0], ggml_nrows(x)) : x);
    if (linear->bias) y = ggml_add(g->ctx, y, linear->bias);
    return is_batched ? ggml_reshape_4d(g->ctx, y, y->ne[0], x->ne[1], x->ne[2], x->ne[3]) : y;
}

motet_method motet_op_method(const motet_device *device, const motet_linear *linears, size_t count, size_t n_rows)
{
    for (size_t i = 0; device->kernels && i < count; i++)
        if (linears[i].weight && !ggml_is_quantized(linears[i].weight->type))
            return n_rows <= (size_t)device->kernels->floats.few_rows ? MOTET_AS_FOR_FEW : MOTET_AS_FOR_MANY;
    return MOTET_BY_COUNT;
}

tensor *motet_op_norm(motet_graph *g, motet_norm_kind kind, float epsilon, const motet_norm *norm, tensor *x)
{
    if (g->kernels) return motet_custom_norm(g, kind, epsilon, norm, x);
    x = kind == MOTET_NORM_RMS ? ggml_rms_norm(g->ctx, x, epsilon) : ggml_norm(g->ctx, x, epsilon);
    if (norm->gain) x = ggml_mul(g->ctx, x, norm->gain);
    return norm->bias ? ggml_add(g->ctx, x, norm->bias) : x;
}

tensor *motet_op_activate(motet_graph *g, motet_activation activation, tensor *gate, tensor *x)
{
    static const struct {
        enum ggml_unary_op plain;
        enum ggml_glu_op gated;
    } forms[] = {[MOTET_SILU] = {GGML_UNARY_OP_SILU, GGML_GLU_OP_SWIGLU},
                 [MOTET_GELU] = {GGML_UNARY_OP_GELU_ERF, GGML_GLU_OP_GEGLU_ERF},
                 [MOTET_GELU_TANH] = {GGML_UNARY_OP_GELU, GGML_GLU_OP_GEGLU},
                 [MOTET_RELU] = {GGML_UNARY_OP_RELU, GGML_GLU_OP_REGLU}};
    if (activation == MOTET_NO_ACTIVATION) return gate ? ggml_mul(g->ctx, gate, x) : x;
    if (g->kernels) return motet_custom_activate(g, activation, gate ? gate : x, gate ? x : NULL);
    if (activation != MOTET_GELU_TANH || !g->exact)
        return gate ? ggml_glu_split(g->ctx, gate, x, forms[activation].gated)
                    : ggml_unary(g->ctx, x, forms[activation].plain);
    tensor *v = gate ? gate : x; /* On the CPU, ggml's own is a table of 16-bit values. */
    tensor *slope = ggml_scale_bias(g->ctx, ggml_sqr(g->ctx, v), MOTET_GELU_SLOPE * MOTET_GELU_CUBIC, MOTET_GELU_SLOPE);
    v = ggml_mul(g->ctx, v, ggml_sigmoid(g->ctx, ggml_mul(g->ctx, v, slope)));
    return gate ? ggml_mul(g->ctx, v, x) : v;
}

tensor *motet_op_rope(motet_graph *g, const motet_rope *rope, const motet_axis axes[2], tensor *x)
{
    if (g->kernels) return motet_custom_rope(g, rope, axes, x);
    int mode = rope->pairs == MOTET_ROPE_HALVES ? GGML_ROPE_TYPE_NEOX : GGML_ROPE_TYPE_NORMAL;
    float scale = rope->slowing ? 1 / rope->slowing : 1;
    for (int i = 0; i < 2 && axes[i].positions; i++) {
        tensor *positions = axes[i].positions;
        if (positions->ne[0] > x->ne[2]) positions = ggml_view_1d(g->ctx, positions, x->ne[2], 0);
        x = ggml_rope_ext(g->ctx, x, positions, axes[i].factors, (int)x->ne[0], mode, 0, rope->base, scale, 0, 1, 0, 0);
    }
    return x;
}

/* What each output row reads: [in, T, B] -> [n_taps * in, T / stride, B]. */
static tensor *gather_taps(motet_graph *g, const motet_conv *conv, tensor *history, tensor *x)
{
    int reach = (conv->n_taps - 1) * conv->dilation, stride = conv->n_skipped + 1;
    if (reach == 0 && stride == 1) return x;
    tensor *rows =
        history ? ggml_concat(g->ctx, history, x, 1) : ggml_pad_ext(g->ctx, x, 0, 0, reach / 2, reach / 2, 0, 0, 0, 0);
    size_t row_bytes = rows->nb[1];
    tensor *taps = ggml_view_4d(g->ctx, rows, x->ne[0], 1, x->ne[1] / stride, x->ne[2], conv->dilation * row_bytes,
                                stride * row_bytes, rows->nb[2], 0);
    taps->ne[1] = conv->n_taps; /* ggml_view_4d refuses rows that overlap, though every backend copies them. */
    return ggml_reshape_3d(g->ctx, ggml_cont(g->ctx, taps), conv->n_taps * x->ne[0], taps->ne[2], x->ne[2]);
}

tensor *motet_op_conv(motet_graph *g, const motet_conv *conv, tensor *history, tensor *x, tensor *residual)
{
    if (g->kernels && motet_custom_multiplies(conv)) return motet_custom_conv(g, conv, history, x, residual);
    tensor *y = motet_op_linear(g, &conv->linear, gather_taps(g, conv, history, x));
    if (conv->slope) {
        tensor *positive = ggml_relu(g->ctx, y);
        y = ggml_add(g->ctx, positive, ggml_mul(g->ctx, ggml_sub(g->ctx, y, positive), conv->slope));
    }
    if (conv->gain) y = ggml_mul(g->ctx, y, conv->gain);
    return residual ? ggml_add(g->ctx, y, residual) : y;
}

tensor *motet_op_gate_heads(motet_graph *g, tensor *x, tensor *logits)
{
    if (g->kernels) return motet_custom_gate_heads(g, x, logits);
    const int64_t *ne = logits->ne;
    tensor *gates = ggml_reshape_4d(g->ctx, ggml_sigmoid(g->ctx, logits), 1, ne[0], ne[1], ne[2]);
    tensor *heads = ggml_reshape_4d(g->ctx, x, x->ne[0] / ne[0], ne[0], ne[1], ne[2]);
    return ggml_reshape(g->ctx, ggml_mul(g->ctx, heads, gates), x);
}

tensor *motet_op_weigh_cells(motet_graph *g, tensor *plane, tensor *cells, tensor *weights, tensor *gate)
{
    if (g->kernels) return motet_custom_weigh_cells(g, plane, cells, weights, gate);
    struct ggml_context *ctx = g->ctx;
    int64_t width = gate->ne[0], n_rows = gate->ne[1];
    tensor *taps = ggml_reshape_3d(ctx, ggml_get_rows(ctx, plane, cells), width, weights->ne[0], n_rows);
    taps = ggml_cont(ctx, ggml_transpose(ctx, taps)); /* [n_taps, width, n_rows] */
    tensor *sums = ggml_sum_rows(ctx, ggml_mul(ctx, taps, weights));
    return ggml_mul(ctx, ggml_reshape_2d(ctx, sums, width, n_rows), gate);
}

void motet_op_carry(motet_graph *g, tensor *history, tensor *x, tensor *reader)
{
    motet_graph_add(g, reader);
    int64_t n_kept = history->ne[1];
    tensor *rows = x->ne[1] < n_kept ? ggml_concat(g->ctx, history, x, 1) : x;
    tensor *last = ggml_view_3d(g->ctx, rows, rows->ne[0], n_kept, rows->ne[2], rows->nb[1], rows->nb[2],
                                (rows->ne[1] - n_kept) * rows->nb[1]);
    motet_graph_add(g, ggml_cpy(g->ctx, last, history));
}

static tensor *swap_middle_axes(motet_graph *g, tensor *t)
{
    return ggml_permute(g->ctx, t, 0, 2, 1, 3);
}

/* NULL where the device has no flash attention for these shapes. */
static tensor *flash_attention(motet_graph *g, tensor *q, tensor *k, tensor *v, tensor *mask, float scale)
{
    enum { CPU_TILE_ROWS = 64 }; /* With fewer queries, the CPU sums in the type of V. */
    if (g->device->is_cpu && q->ne[1] < CPU_TILE_ROWS) v = widened(g, v);
    if (!g->device->is_cpu && k->type == GGML_TYPE_F32) {
        k = ggml_cast(g->ctx, k, GGML_TYPE_F16);
        v = ggml_cast(g->ctx, v, GGML_TYPE_F16);
    }
    tensor *y = ggml_flash_attn_ext(g->ctx, q, k, v, mask, scale, 0, 0);
    ggml_prec_set_acc(y, GGML_PREC_F32);
    return ggml_backend_supports_op(g->device->backend, y) ? y : NULL;
}

/* CUDA has none for heads of 32. Zeros change no score, and cost far less than keeping every score. */
static tensor *padded_flash_attention(motet_graph *g, tensor *q, tensor *k, tensor *v, tensor *mask, float scale)
{
    enum { USUAL_HEAD = 64 };
    int n_zeros = USUAL_HEAD - (int)q->ne[0];
    if (n_zeros <= 0 || k->type != GGML_TYPE_F32) return NULL;
    tensor *padded[] = {q, k, v};
    for (int i = 0; i < 3; i++) padded[i] = ggml_pad(g->ctx, ggml_cont(g->ctx, padded[i]), n_zeros, 0, 0, 0);
    tensor *y = flash_attention(g, padded[0], padded[1], padded[2], mask, scale);
    if (!y) return NULL;
    return ggml_cont(g->ctx,
                     ggml_view_4d(g->ctx, y, q->ne[0], y->ne[1], y->ne[2], y->ne[3], y->nb[1], y->nb[2], y->nb[3], 0));
}

/* q: [head_dim, heads, T, B]; k, v: [head_dim, S, kv_heads, B] -> [head_dim * heads, T, B] */
static tensor *attention(motet_graph *g, tensor *q, tensor *k, tensor *v, tensor *mask)
{
    float scale = 1 / sqrtf((float)q->ne[0]);
    tensor *by_head = swap_middle_axes(g, q);
    bool is_bias = mask && mask->type == GGML_TYPE_F32; /* Flash attention takes only F16. */
    bool may_flash = !g->exact && !is_bias;
    tensor *y = may_flash ? flash_attention(g, by_head, k, v, mask, scale) : NULL;
    if (!y && may_flash) y = padded_flash_attention(g, by_head, k, v, mask, scale);
    if (!y) {
        tensor *weights = ggml_soft_max_ext(g->ctx, product(g, k, by_head), mask, scale, 0);
        y = product(g, ggml_cont(g->ctx, ggml_transpose(g->ctx, v)), weights);
        y = ggml_cont(g->ctx, swap_middle_axes(g, y));
    }
    return ggml_reshape_3d(g->ctx, y, q->ne[0] * q->ne[1], q->ne[2], q->ne[3]);
}

tensor *motet_op_attend(motet_graph *g, tensor *q, tensor *k, tensor *v)
{
    k = swap_middle_axes(g, k);
    v = swap_middle_axes(g, v);
    return g->kernels ? motet_custom_attend(g, q, k, v, NULL) : attention(g, q, k, v, NULL);
}

tensor *motet_op_attend_biased(motet_graph *g, tensor *q, tensor *k, tensor *v, tensor *bias)
{
    return attention(g, q, swap_middle_axes(g, k), swap_middle_axes(g, v), bias);
}

static tensor *first_cells(motet_graph *g, tensor *pool, int64_t n_cells)
{
    return ggml_view_3d(g->ctx, pool, pool->ne[0], n_cells, pool->ne[2], pool->nb[1], pool->nb[2], 0);
}

tensor *motet_op_attend_pool(motet_graph *g, tensor *q, tensor *k, tensor *v, const motet_visibility *visibility)
{
    if (g->kernels) return motet_custom_attend(g, q, k, v, visibility);
    int64_t span = visibility->mask->ne[0];
    return attention(g, q, first_cells(g, k, span), first_cells(g, v, span), visibility->mask);
}
