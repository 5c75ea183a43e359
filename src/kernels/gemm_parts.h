/* What the products with float and with quantised weights share. */
#pragma once

#include "kernels/gemm.h"

typedef struct {
    motet_span outputs, rows;
} motet_gemm_share;

/* A thread's part. Its outputs begin at a multiple of `unit`, and its rows on a tile. */
motet_gemm_share motet_gemm_share_of(const motet_gemm *p, int unit, int thread, int n_threads);

/* For the tile at this row and output, which covers some columns of the weights. y holds the sums in between. */
static inline motet_ending motet_gemm_ending(const motet_gemm *p, int row, int output, motet_span columns)
{
    size_t stride = p->weights.n_rows, at = row * stride + output;
    bool is_last = columns.end == p->weights.width;
    return (motet_ending){.y = p->y + at,
                          .start = columns.first ? p->y + at : p->bias ? p->bias + output : NULL,
                          .slope = is_last ? p->slope : NULL,
                          .gain = is_last && p->gain ? p->gain + output : NULL,
                          .residual = is_last && p->residual ? p->residual + at : NULL,
                          .y_stride = stride,
                          .start_stride = columns.first ? stride : 0};
}

size_t motet_float_gemm_scratch_bytes(const motet_float_products *m, const motet_gemm *p);
void motet_float_gemm_run(const motet_float_products *m, const motet_gemm *p, void *scratch, int thread, int n_threads);
size_t motet_byte_gemm_scratch_bytes(const motet_gemm *p);
void motet_byte_gemm_run(const motet_byte_products *m, const motet_gemm *p, void *scratch, int thread, int n_threads);
