/* A unit is a strip of outputs by a band of rows. Units are counted down each strip in turn, so that neighbours share
 * their weights. */
#include "base/memory.h"
#include "kernels/gemm_parts.h"

enum { BAND_ROWS = 8 * MOTET_TILE_ROWS };

static int strip_outputs(const motet_kernels *k, const motet_gemm *p)
{
    return motet_is_quantised(p->weights.storage) ? motet_byte_gemm_strip(p) : motet_float_gemm_strip(&k->floats, p);
}

static int count_bands(const motet_gemm *p)
{
    return (int)motet_ceil_div(p->n_rows * p->n_batches, BAND_ROWS);
}

int motet_gemm_count_units(const motet_kernels *k, const motet_gemm *p)
{
    return (int)motet_ceil_div(p->weights.n_rows, strip_outputs(k, p)) * count_bands(p);
}

size_t motet_gemm_scratch_bytes(const motet_kernels *k, const motet_gemm *p)
{
    return motet_is_quantised(p->weights.storage) ? motet_byte_gemm_scratch_bytes(p)
                                                  : motet_float_gemm_scratch_bytes(&k->floats, p);
}

/* The end of one strip, then whole strips, then the start of another. */
void motet_gemm_run(const motet_kernels *k, const motet_gemm *p, void *scratch, motet_span units)
{
    int n_bands = count_bands(p), strip = strip_outputs(k, p);
    for (int unit = units.first, count; unit < units.end; unit += count) {
        int band = unit % n_bands, first_output = unit / n_bands * strip, n_left = units.end - unit;
        int n_strips = band ? 0 : n_left / n_bands;
        count = n_strips ? n_strips * n_bands : MOTET_MIN(n_bands - band, n_left);
        motet_gemm_share share = {
            motet_span_from(first_output, MOTET_MAX(n_strips, 1) * strip, p->weights.n_rows),
            motet_span_from(band * BAND_ROWS, MOTET_MIN(count, n_bands) * BAND_ROWS, p->n_rows * p->n_batches)};
        if (motet_is_quantised(p->weights.storage)) motet_byte_gemm_run(&k->bytes, p, scratch, share);
        else motet_float_gemm_run(&k->floats, p, scratch, share);
    }
}
