/* The work on rows of floats: attention's softmax and mixing, norms and gates. */
#pragma once

#include "kernels/vector/floats.h"

#include <math.h>

INLINE void widen_as(motet_storage storage, float *y, const motet_matrix *x)
{
    for (int row = 0, width = x->width; row < x->n_rows; row++, y += width) {
        const char *from = motet_matrix_at(x, row, 0);
        for (int i = 0; i < width; i += LANES) {
            prefetch(from + motet_stored_bytes(storage, i), 8 * (ptrdiff_t)x->row_bytes);
            vec_store(y + i, load_as(storage, from, i, width - i), width - i);
        }
    }
}

static void widen(float *y, const motet_matrix *x)
{
    if (x->storage == MOTET_AS_F32) widen_as(MOTET_AS_F32, y, x);
    else widen_as(MOTET_AS_F16, y, x);
}

/* n_vectors vectors from `column` on, each of `count` values. */
INLINE void mix_columns(motet_storage storage, const motet_mix *m, int n_rows, int column, int n_vectors, int count)
{
    vec sums[MOTET_TILE_ROWS][TILE_VECTORS];
    EACH (r, n_rows)
        EACH (v, n_vectors) sums[r][v] = vec_all(0);
    const char *row = motet_matrix_at(&m->values, 0, column);
    for (int j = 0; j < m->values.n_rows; j++, row += m->values.row_bytes) {
        vec values[TILE_VECTORS];
        EACH (v, n_vectors) {
            size_t at = motet_stored_bytes(storage, v * LANES);
            if (at % MOTET_LINE_BYTES == 0 && storage == MOTET_AS_F16) prefetch(row + at, m->ahead);
            values[v] = load_as(storage, row, v * LANES, count);
        }
        EACH (r, n_rows) {
            vec share = vec_all(m->shares[r * m->share_stride + j]);
            EACH (v, n_vectors) sums[r][v] = vec_fma(share, values[v], sums[r][v]);
        }
    }
    EACH (r, n_rows)
        EACH (v, n_vectors) {
            float *y = m->y[r] + column + v * LANES;
            vec_store(y, vec_fma(vec_load(y, count), vec_all(m->kept[r]), sums[r][v]), count);
        }
}

INLINE void mix_as(motet_storage storage, const motet_mix *m, int n_rows)
{
    int width = m->values.width, i = 0;
    for (; i + PANEL_ROWS <= width; i += PANEL_ROWS) mix_columns(storage, m, n_rows, i, TILE_VECTORS, LANES);
    for (; i < width; i += LANES) mix_columns(storage, m, n_rows, i, 1, width - i);
}

static void mix(const motet_mix *m)
{
    if (m->values.storage == MOTET_AS_F32) FOR_CONSTANT(m->n_rows, MOTET_TILE_ROWS, mix_as, MOTET_AS_F32, m);
    else FOR_CONSTANT(m->n_rows, MOTET_TILE_ROWS, mix_as, MOTET_AS_F16, m);
}

/* 2^x for x <= 0, within 2 ulp: 2^round(x) times the Taylor series of the rest. Below 2^-64 it is 0, which keeps
 * subnormal numbers, slow on some CPUs, out of the sums that follow. */
INLINE vec vec_exp2(vec x)
{
    static const float SERIES[] = {1.5252734e-5f, 1.5403530e-4f, 1.3333558e-3f, 9.6181291e-3f,
                                   5.5504109e-2f, 2.4022651e-1f, 6.9314718e-1f, 1};
    x = vec_max(vec_all(-65), x);
    vec whole = vec_round(x), rest = x - whole, sum = vec_all(SERIES[0]);
    EACH (i, 7) sum = vec_fma(sum, rest, vec_all(SERIES[i + 1]));
    return sum * 0x1p62f * vec_power_of_two(whole - 62);
}

INLINE vec soften_some(float *scores, int count, float peak, float scale)
{
    vec shares = vec_exp2((vec_load(scores, count) - peak) * scale);
    vec_store(scores, shares, count);
    return vec_first(shares, count, vec_all(0));
}

static float soften(motet_softmax *softmax, float *scores, int count, float scale)
{
    int n_whole = count - count % LANES;
    vec peaks = vec_all(softmax->peak), totals = vec_all(0);
    for (int i = 0; i < n_whole; i += LANES) peaks = vec_max(peaks, vec_load(scores + i, LANES));
    if (n_whole < count)
        peaks = vec_max(peaks, vec_first(vec_load(scores + n_whole, count % LANES), count % LANES, peaks));
    float peak = vec_largest(peaks);
    scale *= (float)M_LOG2E;
    for (int i = 0; i < n_whole; i += LANES) totals += soften_some(scores + i, LANES, peak, scale);
    if (n_whole < count) totals += soften_some(scores + n_whole, count % LANES, peak, scale);
    float kept = vec_exp2(vec_all((softmax->peak - peak) * scale))[0];
    *softmax = (motet_softmax){peak, kept * softmax->total + vec_sum(totals)};
    return kept;
}

/* The mean of x - shift, or of its square. Four sums hide the latency of the additions, and round less than one. */
INLINE float moment(const float *x, int width, float shift, bool is_squared)
{
    vec sums[4] = {0};
    for (int first = 0; first < width; first += 4 * LANES)
        EACH (v, 4) {
            int i = first + v * LANES;
            if (i >= width) break;
            vec term = vec_first(vec_load(x + i, width - i) - shift, width - i, vec_all(0));
            sums[v] = vec_fma(term, is_squared ? term : vec_all(1), sums[v]);
        }
    return vec_sum((sums[0] + sums[1]) + (sums[2] + sums[3])) / (float)width;
}

static void norm(float *y, const float *x, int width, bool is_centred, float epsilon, const float *gain,
                 const float *bias)
{
    float mean = is_centred ? moment(x, width, 0, false) : 0, scale = 1 / sqrtf(moment(x, width, mean, true) + epsilon);
    for (int i = 0; i < width; i += LANES) {
        vec value = (vec_load(x + i, width - i) - mean) * scale;
        if (gain) value *= vec_load(gain + i, width - i);
        if (bias) value += vec_load(bias + i, width - i);
        vec_store(y + i, value, width - i);
    }
}

/* The normal distribution's mass above a >= 0, within 1e-7: Abramowitz and Stegun's 7.1.26. */
INLINE vec normal_tail(vec a)
{
    static const float SERIES[] = {1.061405429f, -1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f};
    vec t = 1 / (1 + a * (float)(0.3275911 * M_SQRT1_2)), sum = vec_all(SERIES[0]);
    EACH (i, 4) sum = vec_fma(sum, t, vec_all(SERIES[i + 1]));
    return 0.5f * t * sum * vec_exp2(a * a * (float)(-M_LOG2E / 2));
}

INLINE vec logistic_tail(vec a)
{
    vec odds = vec_exp2(a * (float)-M_LOG2E);
    return odds / (1 + odds);
}

/* Each is a ReLU, less |x| times a tail. */
static void activate(float *y, const float *x, const float *factor, int width, motet_activation activation)
{
    for (int i = 0; i < width; i += LANES) {
        vec value = vec_load(x + i, width - i), a = vec_max(value, -value), tail = vec_all(0);
        if (activation == MOTET_SILU) tail = logistic_tail(a);
        if (activation == MOTET_GELU) tail = normal_tail(a);
        if (activation == MOTET_GELU_TANH) tail = logistic_tail(MOTET_GELU_SLOPE * a * (1 + MOTET_GELU_CUBIC * a * a));
        value = vec_max(value, vec_all(0)) - a * tail;
        if (factor) value *= vec_load(factor + i, width - i);
        vec_store(y + i, value, width - i);
    }
}

static uint32_t read_streams(const void *data, size_t stream_bytes, int n_streams, bool is_prefetched)
{
    typedef uint32_t words __attribute__((vector_size(sizeof(vec))));
    words sums = {0};
    for (size_t at = 0; at < stream_bytes; at += MOTET_LINE_BYTES)
        for (int s = 0; s < n_streams; s++) {
            const float *line = (const float *)((const char *)data + s * stream_bytes + at);
            if (is_prefetched) prefetch(line, 2048);
            EACH (v, LINE_FLOATS / LANES) sums ^= (words)vec_load(line + v * LANES, LANES);
        }
    uint32_t sum = 0;
    for (int i = 0; i < LANES; i++) sum ^= sums[i];
    return sum;
}

static void use_rows(motet_kernels *k)
{
    k->widen = widen;
    k->mix = mix;
    k->soften = soften;
    k->norm = norm;
    k->activate = activate;
    k->read = read_streams;
}
