/* What the products with float and with quantised weights share. */
#pragma once

#include "kernels/gemm.h"

typedef struct {
    motet_span outputs, rows;
} motet_gemm_share;

static inline motet_span motet_span_from(int first, int count, int limit)
{
    return (motet_span){first, count < limit - first ? first + count : limit};
}

/* For the tile at this row and output, which covers some columns of the weights. y holds the sums in between. */
static inline motet_ending motet_gemm_ending(const motet_gemm *p, int row, int output, motet_span columns)
{
    size_t stride = p->weights.n_rows, at = row * stride + output;
    bool is_last = columns.end == p->weights.width;
    return (motet_ending){.y = p->y + at,
                          .start = columns.first ? p->y + at
                                   : p->bias     ? p->bias + output
                                                 : NULL,
                          .slope = is_last ? p->slope : NULL,
                          .gain = is_last && p->gain ? p->gain + output : NULL,
                          .residual = is_last && p->residual ? p->residual + at : NULL,
                          .y_stride = stride,
                          .start_stride = columns.first ? stride : 0};
}

/* A strip is the fewest outputs that are worth making together. */
int motet_float_gemm_strip(const motet_float_products *m, const motet_gemm *p);
size_t motet_float_gemm_scratch_bytes(const motet_float_products *m, const motet_gemm *p);
void motet_float_gemm_run(const motet_float_products *m, const motet_gemm *p, void *scratch, motet_gemm_share share);

int motet_byte_gemm_strip(const motet_gemm *p);
size_t motet_byte_gemm_scratch_bytes(const motet_gemm *p);
void motet_byte_gemm_run(const motet_byte_products *m, const motet_gemm *p, void *scratch, motet_gemm_share share);
