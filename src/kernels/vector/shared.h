/* What the float and the quantised products have in common. */
#pragma once

/* The rows of weights that `dots` reads at once: memory serves several streams faster than one. */
enum { STREAMS = 4 };

INLINE float vec_sum(vec v)
{
    return vec_sum_four((vec[]){v, v, v, v})[0];
}

/* LANES rows from `first`. Those past the last repeat it, and their sums are dropped. */
INLINE void find_rows(const char *rows[LANES], const motet_matrix *weights, int first)
{
    EACH (r, LANES) rows[r] = motet_matrix_at(weights, MOTET_MIN(first + r, weights->n_rows - 1), 0);
}

/* The rows that a tile will add to its sums, which are far away by now. */
INLINE void prefetch_ends(const motet_tile *t)
{
    for (int r = 0; r < t->n_rows; r++)
        for (int i = 0; i < t->n_columns; i += MOTET_LINE_BYTES / sizeof(float)) {
            prefetch(t->y + r * t->y_stride + i, 0);
            if (t->residual) prefetch(t->residual + r * t->y_stride + i, 0);
        }
}

INLINE void finish_tile(const motet_tile *tile, vec sums[][TILE_VECTORS], int n_vectors)
{
    const float *start = tile->start, *slope = tile->slope, *residual = tile->residual;
    float *y = tile->y;
    size_t y_stride = tile->y_stride, start_stride = tile->start_stride;
    int n_rows = tile->n_rows, n_columns = tile->n_columns;
    EACH (r, MOTET_TILE_ROWS) {
        if (r >= n_rows) return;
        EACH (v, n_vectors) {
            int column = v * LANES, count = v + 1 < n_vectors ? LANES : n_columns - column;
            vec sum = sums[r][v];
            if (start) sum += vec_load(start + r * start_stride + column, count);
            if (slope) sum = vec_fma(vec_min(vec_all(0), sum), vec_all(*slope), vec_max(vec_all(0), sum));
            if (residual) sum += vec_load(residual + r * y_stride + column, count);
            vec_store(y + r * y_stride + column, sum, count);
        }
    }
}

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
