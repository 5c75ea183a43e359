/* What the float and the quantised products have in common. */
#pragma once

INLINE float vec_sum(vec v)
{
    return vec_sum_four((vec[]){v, v, v, v})[0];
}

/* LANES rows from `first`. Those past the last repeat it, and their sums are dropped. */
INLINE void find_rows(const char *rows[LANES], const motet_matrix *weights, int first)
{
    EACH (r, LANES) rows[r] = motet_matrix_at(weights, MOTET_MIN(first + r, weights->n_rows - 1), 0);
}

/* The lines that a tile will end in, which are far away by now. */
INLINE void prefetch_ending(const motet_ending *to, int n_rows, int column)
{
    for (int r = 0; r < n_rows; r++) {
        prefetch(to->y + r * to->y_stride + column, 0);
        if (to->residual) prefetch(to->residual + r * to->y_stride + column, 0);
    }
}

INLINE vec prelu(vec v, float slope)
{
    return vec_fma(vec_min(vec_all(0), v), vec_all(slope), vec_max(vec_all(0), v));
}
