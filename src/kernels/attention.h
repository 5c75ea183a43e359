/* Softmax attention at scale 1/sqrt(head_dim), in units of work. A result does not depend on how they are shared. */
#pragma once

#include "kernels/kernels.h"

enum { MOTET_PAGE_CELLS = 64 };

/* A row sees entries first to end - 1 of its sequence, at least one. Entry i is in cell
 * pages[page_offset + i / MOTET_PAGE_CELLS] * MOTET_PAGE_CELLS + i % MOTET_PAGE_CELLS. The offset may be negative. */
typedef struct {
    int32_t first, end, page_offset;
} motet_reach;

/* Vectors of head_dim values, by row (or cell), head and batch. */
typedef struct {
    const void *data;
    size_t row_bytes, head_bytes, batch_bytes;
    motet_storage storage; /* F32; or, for keys and values, F16. */
} motet_heads;

typedef struct {
    motet_heads q, k, v;
    int head_dim, n_heads, n_kv_heads, n_rows, n_batches;
    int n_keys;                 /* What every row sees, if there are no reaches. */
    const motet_reach *reaches; /* For each row, or NULL. */
    const int32_t *pages;
    float *y; /* [head_dim, n_heads, n_rows, n_batches] */
} motet_attention;

/* Units are equal shares of the cost, so there may be any number. This is enough to keep threads level. */
enum { MOTET_ATTENTION_UNITS_A_THREAD = 8 };

/* What each thread needs; it depends only on the shapes. */
size_t motet_attention_scratch_bytes(const motet_attention *a);
/* `scratch` is this thread's own, and starts on a cache line. */
void motet_attention_run(const motet_kernels *k, const motet_attention *a, void *scratch, motet_span units,
                         int n_units);
