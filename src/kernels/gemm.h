/* Matrix products and convolutions over time, in units of work. A result does not depend on how they are shared. */
#pragma once

#include "kernels/kernels.h"

/* y = gain * PReLU(bias + weights . x) + residual, where output row t reads rows t - lead + i * dilation of x, for each
 * tap i. A plain product has one tap, and so must one with quantised weights. Nothing has gaps between its rows but the
 * weights. */
typedef struct {
    motet_matrix weights; /* A row for each output, the earliest tap first. */
    const void *x;        /* [in, n_rows, n_batches]: floats, or motet_byte_block for quantised weights. */
    const void *history;  /* [in, lead, n_batches]: the rows before x; or NULL for zeros, as after it. */
    int n_rows, n_batches, n_taps, dilation, lead;
    const float *bias, *slope, *gain, *residual; /* Each may be NULL. */
    float *y;
    motet_method method;
} motet_gemm;

int motet_gemm_count_units(const motet_kernels *k, const motet_gemm *p);
/* What each thread needs; it depends only on the shapes and the storage. */
size_t motet_gemm_scratch_bytes(const motet_kernels *k, const motet_gemm *p);
/* `scratch` is this thread's own, and starts on a cache line. */
void motet_gemm_run(const motet_kernels *k, const motet_gemm *p, void *scratch, motet_span units);
