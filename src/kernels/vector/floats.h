/* Products with F32, F16 or BF16 weights. A panel is [PANEL_ROWS, depth] floats: the weights widened and transposed. */
#pragma once

#include "kernels/vector/shared.h"

enum { PANEL_ROWS = TILE_VECTORS * LANES, LINE_FLOATS = MOTET_LINE_BYTES / sizeof(float) };

INLINE vec load_as(motet_storage storage, const void *row, int column, int count)
{
    if (storage == MOTET_AS_F32) return vec_load((const float *)row + column, count);
    return vec_load_16((const uint16_t *)row + column, count, storage);
}

INLINE void pack_floats_as(motet_storage storage, float *panel, const motet_matrix *weights)
{
    int width = weights->width;
    for (int first = 0; first < weights->n_rows; first += LANES, panel += LANES) {
        const char *rows[LANES];
        find_rows(rows, weights, first);
        ptrdiff_t ahead = LANES * (ptrdiff_t)weights->row_bytes;
        int i = 0;
        for (; i + LANES <= width; i += LANES) {
            vec square[LANES];
            EACH (r, LANES) square[r] = load_as(storage, rows[r], i, LANES);
            if (motet_stored_bytes(storage, i) % MOTET_LINE_BYTES == 0)
                EACH (r, LANES) prefetch(rows[r] + motet_stored_bytes(storage, i), ahead);
            vec_transpose(square);
            EACH (c, LANES) vec_store(panel + (i + c) * PANEL_ROWS, square[c], LANES);
        }
        for (; i < width; i++)
            for (int r = 0; r < LANES; r++) panel[i * PANEL_ROWS + r] = load_as(storage, rows[r], i, 1)[0];
    }
}

static void pack_floats(float *panel, const motet_matrix *weights)
{
    if (weights->storage == MOTET_AS_F32) pack_floats_as(MOTET_AS_F32, panel, weights);
    else if (weights->storage == MOTET_AS_F16) pack_floats_as(MOTET_AS_F16, panel, weights);
    else pack_floats_as(MOTET_AS_BF16, panel, weights);
}

INLINE void tile_step(vec sums[][TILE_VECTORS], int n_vectors, const float *panel, const float **x, size_t i)
{
    vec weights[TILE_VECTORS];
    EACH (v, n_vectors) weights[v] = vec_load(panel + v * LANES, LANES);
    EACH (r, MOTET_TILE_ROWS) {
        vec value = vec_all(x[r][i]);
        EACH (v, n_vectors) sums[r][v] = vec_fma(value, weights[v], sums[r][v]);
    }
}

/* Each step is for all the sums, so that a whole tile asks once whether it is wanted. */
#define EACH_SUM(r, v)                                                                                                 \
    EACH (r, MOTET_TILE_ROWS)                                                                                          \
        EACH (v, n_vectors)                                                                                            \
            if ((r) < n_rows)

INLINE void finish_tile(const motet_ending *to, int n_rows, int n_columns, vec sums[][TILE_VECTORS], int n_vectors)
{
    const float *start = to->start, *gain = to->gain, *residual = to->residual;
    float *y = to->y;
    size_t stride = to->y_stride;
    int counts[TILE_VECTORS];
    EACH (v, n_vectors) counts[v] = v + 1 < n_vectors ? LANES : n_columns - v * LANES;
    if (start) EACH_SUM(r, v) sums[r][v] += vec_load(start + r * to->start_stride + v * LANES, counts[v]);
    if (to->slope) EACH_SUM(r, v) sums[r][v] = prelu(sums[r][v], *to->slope);
    if (gain) EACH_SUM(r, v) sums[r][v] *= vec_load(gain + v * LANES, counts[v]);
    if (residual) EACH_SUM(r, v) sums[r][v] += vec_load(residual + r * stride + v * LANES, counts[v]);
    EACH_SUM(r, v) vec_store(y + r * stride + v * LANES, sums[r][v], counts[v]);
}

INLINE void tile_floats_of(const motet_tile *t, int n_vectors)
{
    vec sums[MOTET_TILE_ROWS][TILE_VECTORS];
    EACH (r, MOTET_TILE_ROWS)
        EACH (v, n_vectors) sums[r][v] = vec_all(0);
    for (int i = 0; i < t->n_columns && !t->is_y_near; i += LINE_FLOATS) prefetch_ending(&t->to, t->n_rows, i);
    const float *panel = t->panel;
    size_t depth = t->depth;
    for (int tap = 0; tap < t->n_taps; tap++) {
        const float *x[MOTET_TILE_ROWS];
        EACH (r, MOTET_TILE_ROWS) x[r] = t->x[tap][r];
        size_t i = 0;
        while (i + LINE_FLOATS <= depth) {
            EACH (r, MOTET_TILE_ROWS) prefetch(x[r] + i, t->ahead);
            for (size_t end = i + LINE_FLOATS; i < end; i += 4)
                EACH (step, 4) tile_step(sums, n_vectors, panel + (i + step) * PANEL_ROWS, x, i + step);
        }
        for (; i < depth; i++) tile_step(sums, n_vectors, panel + i * PANEL_ROWS, x, i);
        panel += depth * PANEL_ROWS;
    }
    bool is_whole = t->n_rows == MOTET_TILE_ROWS && t->n_columns == PANEL_ROWS && n_vectors == TILE_VECTORS;
    if (is_whole) finish_tile(&t->to, MOTET_TILE_ROWS, PANEL_ROWS, sums, n_vectors);
    else finish_tile(&t->to, t->n_rows, t->n_columns, sums, n_vectors);
}

static void tile_floats(const motet_tile *t)
{
    FOR_CONSTANT((t->n_columns + LANES - 1) / LANES, TILE_VECTORS, tile_floats_of, t);
}

/* ---- Few rows: the weights are multiplied as they lie ---- */

enum { STREAMS = 4 }; /* Rows of weights read at once: memory serves several streams faster than one. */

/* One pass over STREAMS rows of weights, for some of the rows of x. */
typedef struct {
    const char *weights[STREAMS];
    int outputs[STREAMS], first_row;
    ptrdiff_t ahead;
    int pace; /* The prefetch moves 2^-pace as fast as the reading, since the other passes do the rest of it. */
} dot_pass;

INLINE void prefetch_pass(const dot_pass *p, size_t at)
{
    EACH (s, STREAMS) prefetch(p->weights[s], p->ahead + (ptrdiff_t)(at >> p->pace));
}

INLINE void finish_pass(const motet_dots *d, const dot_pass *p, vec sums[][STREAMS], int n_rows)
{
    EACH (r, n_rows) {
        float *y = d->y + (p->first_row + r) * d->y_stride;
        __typeof__(vec_sum_four(sums[r])) four = vec_sum_four(sums[r]);
        EACH (s, STREAMS) y[p->outputs[s]] = four[s];
    }
}

/* Each stream runs through its own part of the weights. Where the parts are uneven, the last row is done again. */
INLINE void run_passes(const motet_dots *d, int pass_rows, void (*run)(const motet_dots *, const dot_pass *, int))
{
    int n_outputs = d->weights.n_rows, length = (n_outputs + STREAMS - 1) / STREAMS;
    dot_pass p = {0};
    while (pass_rows << (p.pace + 1) < d->n_rows + pass_rows) p.pace++;
    for (int i = 0; i < length; i++) {
        EACH (s, STREAMS) {
            p.outputs[s] = MOTET_MIN(s * length + i, n_outputs - 1);
            p.weights[s] = motet_matrix_at(&d->weights, p.outputs[s], 0);
        }
        p.ahead = d->ahead;
        for (p.first_row = 0; p.first_row < d->n_rows; p.first_row += pass_rows) {
            run(d, &p, MOTET_MIN(pass_rows, d->n_rows - p.first_row));
            p.ahead += (ptrdiff_t)(d->weights.row_bytes >> p.pace);
        }
    }
}

INLINE void dot_step(motet_storage storage, vec sums[][STREAMS], int n_rows, const motet_dots *d, const dot_pass *p,
                     int column, int count)
{
    vec x[DOT_ROWS];
    EACH (r, n_rows) x[r] = vec_load(d->x[p->first_row + r] + column, count);
    EACH (s, STREAMS) {
        vec weights = load_as(storage, p->weights[s], column, count);
        EACH (r, n_rows) sums[r][s] = vec_fma(weights, x[r], sums[r][s]);
    }
}

INLINE void dot_floats_as(motet_storage storage, const motet_dots *d, const dot_pass *p, int n_rows)
{
    vec sums[DOT_ROWS][STREAMS];
    EACH (r, n_rows)
        EACH (s, STREAMS) sums[r][s] = vec_all(0);
    int width = d->weights.width, i = 0;
    for (; i + LINE_FLOATS <= width; i += LINE_FLOATS) {
        prefetch_pass(p, motet_stored_bytes(storage, i));
        EACH (v, LINE_FLOATS / LANES) dot_step(storage, sums, n_rows, d, p, i + v * LANES, LANES);
    }
    for (; i < width; i += LANES) dot_step(storage, sums, n_rows, d, p, i, width - i);
    finish_pass(d, p, sums, n_rows);
}

INLINE void dot_floats_of(const motet_dots *d, const dot_pass *p, int n_rows)
{
    if (d->weights.storage == MOTET_AS_F32) dot_floats_as(MOTET_AS_F32, d, p, n_rows);
    else if (d->weights.storage == MOTET_AS_F16) dot_floats_as(MOTET_AS_F16, d, p, n_rows);
    else dot_floats_as(MOTET_AS_BF16, d, p, n_rows);
}

static void dot_floats(const motet_dots *d, const dot_pass *p, int n_rows)
{
    FOR_CONSTANT(n_rows, DOT_ROWS, dot_floats_of, d, p);
}

static void dots_floats(const motet_dots *d)
{
    run_passes(d, DOT_ROWS, dot_floats);
}

static double spin_floats(int n_rounds)
{
    vec sums[SPIN_SUMS], factor = vec_all(0.5f);
    EACH (s, SPIN_SUMS) sums[s] = vec_all((float)s);
    OPAQUE(factor);
    for (int round = 0; round < n_rounds; round++)
        EACH (s, SPIN_SUMS) sums[s] = vec_fma(factor, factor, sums[s]);
    EACH (s, SPIN_SUMS) USED(sums[s]);
    return 2.0 * LANES * SPIN_SUMS * n_rounds;
}

static void use_floats(motet_kernels *k, int few_rows)
{
    k->floats = (motet_float_products){PANEL_ROWS,  few_rows,   (LANES > 8 ? 512 : 256) << 10, pack_floats, tile_floats,
                                       dots_floats, spin_floats};
}
