#include "base/memory.h"
#include "kernels/gemm_parts.h"

/* Fetching or packing weights takes about as long as multiplying them by this many rows. */
enum { FETCHING_IN_ROWS = 24 };

/* The threads form a grid over outputs and rows. Of the grids whose slowest thread ends soonest, this is the widest. */
static int threads_across(int n_units, int n_rows, int n_threads)
{
    int best = 1;
    int64_t least = INT64_MAX;
    for (int across = 1; across <= MOTET_MIN(n_threads, n_units); across++) {
        int64_t n_tiles = motet_ceil_div(motet_ceil_div(n_rows, MOTET_TILE_ROWS), n_threads / across);
        int64_t cost = motet_ceil_div(n_units, across) * (n_tiles * MOTET_TILE_ROWS + FETCHING_IN_ROWS);
        if (cost <= least) least = cost, best = across;
    }
    return best;
}

motet_gemm_share motet_gemm_share_of(const motet_gemm *p, int unit, int thread, int n_threads)
{
    int n_rows = p->n_rows * p->n_batches;
    int across = threads_across((int)motet_ceil_div(p->weights.n_rows, unit), n_rows, n_threads);
    return (motet_gemm_share){motet_span_in_units(p->weights.n_rows, unit, thread % across, across),
                              motet_span_in_units(n_rows, MOTET_TILE_ROWS, thread / across, n_threads / across)};
}

size_t motet_gemm_scratch_bytes(const motet_kernels *k, const motet_gemm *p)
{
    return motet_is_quantised(p->weights.storage) ? motet_byte_gemm_scratch_bytes(p)
                                                  : motet_float_gemm_scratch_bytes(&k->floats, p);
}

void motet_gemm_run(const motet_kernels *k, const motet_gemm *p, void *scratch, int thread, int n_threads)
{
    if (motet_is_quantised(p->weights.storage)) motet_byte_gemm_run(&k->bytes, p, scratch, thread, n_threads);
    else motet_float_gemm_run(&k->floats, p, scratch, thread, n_threads);
}
