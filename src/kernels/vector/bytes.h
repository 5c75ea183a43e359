/* Products with Q8_0 or Q4_0 weights. A vector holds LANES / 8 blocks, and each lane sums four products of bytes.
 * Besides its floats, the instruction set supplies the functions that x86/avx2.c describes. */
#pragma once

#include "kernels/vector/shared.h"

enum {
    STREAMED_ROWS = 2, /* Up to here the weights are multiplied as they lie. */
    BLOCK_LANES = MOTET_BLOCK / 4,
    VECTOR_BLOCKS = LANES / BLOCK_LANES,
    BYTE_PANEL_ROWS = BYTE_TILE_VECTORS * LANES
};

/* One block of each row of a panel, with a row in each lane. */
typedef struct {
    ivec fours[BLOCK_LANES][BYTE_TILE_VECTORS];
    vec scales[BYTE_TILE_VECTORS];
} panel_block;

/* Some blocks from each of LANES rows of weights, transposed so that a lane holds a row. */
typedef struct {
    vec fours[LANES], scales[VECTOR_BLOCKS];
} byte_square;

INLINE void load_square(motet_storage storage, byte_square *s, const char *rows[LANES], size_t block, int n_blocks)
{
    size_t block_bytes = motet_stored_bytes(storage, MOTET_BLOCK);
    EACH (r, LANES) s->fours[r] = (vec)weight_bytes(storage, rows[r] + block * block_bytes, n_blocks);
    vec_transpose(s->fours);
    EACH (b, n_blocks) {
        uint16_t scales[LANES];
        EACH (r, LANES) scales[r] = *(const uint16_t *)(rows[r] + (block + b) * block_bytes);
        s->scales[b] = vec_load_16(scales, LANES, MOTET_AS_F16);
    }
}

/* ---- Many rows: panels and tiles ---- */

INLINE void pack_square(motet_storage storage, panel_block *panel, int v, const char **rows, size_t block, int n_blocks)
{
    byte_square s;
    load_square(storage, &s, rows, block, n_blocks);
    EACH (b, n_blocks) {
        panel[block + b].scales[v] = s.scales[b];
        EACH (i, BLOCK_LANES) panel[block + b].fours[i][v] = (ivec)s.fours[b * BLOCK_LANES + i];
    }
}

INLINE void pack_bytes_as(motet_storage storage, panel_block *panel, const motet_matrix *weights)
{
    size_t n_blocks = weights->width / MOTET_BLOCK, block_bytes = motet_stored_bytes(storage, MOTET_BLOCK);
    ptrdiff_t ahead = LANES * (ptrdiff_t)weights->row_bytes;
    for (int v = 0; v * LANES < weights->n_rows; v++) {
        const char *rows[LANES];
        find_rows(rows, weights, v * LANES);
        size_t b = 0;
        for (; b + VECTOR_BLOCKS <= n_blocks; b += VECTOR_BLOCKS) {
            EACH (r, LANES) prefetch(rows[r] + b * block_bytes, ahead);
            pack_square(storage, panel, v, rows, b, VECTOR_BLOCKS);
        }
        if (b < n_blocks) pack_square(storage, panel, v, rows, b, 1);
    }
}

static void pack_bytes(void *panel, const motet_matrix *weights)
{
    if (weights->storage == MOTET_AS_Q8_0) pack_bytes_as(MOTET_AS_Q8_0, panel, weights);
    else pack_bytes_as(MOTET_AS_Q4_0, panel, weights);
}

INLINE void tile_block(vec sums[][TILE_VECTORS], int n_vectors, const panel_block *panel, const motet_byte_block **x,
                       size_t b)
{
    ivec whole[MOTET_TILE_ROWS][BYTE_TILE_VECTORS];
    EACH (r, MOTET_TILE_ROWS)
        EACH (v, n_vectors) whole[r][v] = block_start(&x[r][b]);
    EACH (i, BLOCK_LANES)
        EACH (r, MOTET_TILE_ROWS) {
            ivec four = all_fours(x[r][b].values + 4 * i);
            EACH (v, n_vectors) {
                whole[r][v] = add_products(whole[r][v], panel->fours[i][v], four);
                OPAQUE(whole[r][v]); /* Or the compiler reorders the sums, and runs out of registers. */
            }
        }
    EACH (r, MOTET_TILE_ROWS)
        EACH (v, n_vectors) sums[r][v] = vec_fma(to_floats(whole[r][v]), panel->scales[v] * x[r][b].scale, sums[r][v]);
}

INLINE void tile_bytes_of(const motet_tile *t, int n_vectors)
{
    vec sums[MOTET_TILE_ROWS][TILE_VECTORS];
    EACH (r, MOTET_TILE_ROWS)
        EACH (v, n_vectors) sums[r][v] = vec_all(0);
    prefetch_ends(t);
    const panel_block *panel = t->panel;
    const motet_byte_block *x[MOTET_TILE_ROWS];
    EACH (r, MOTET_TILE_ROWS) x[r] = t->x[0][r];
    for (size_t b = 0; b < (size_t)t->depth / MOTET_BLOCK; b++) tile_block(sums, n_vectors, panel + b, x, b);
    finish_tile(t, sums, n_vectors);
}

static void tile_bytes(const motet_tile *t)
{
    if (t->n_columns > LANES) tile_bytes_of(t, BYTE_TILE_VECTORS);
    else tile_bytes_of(t, 1);
}

/* ---- One or two rows: a lane holds a part of a block, and is scaled on its own ---- */

INLINE void stream_blocks(motet_storage storage, vec sums[][STREAMS], int n_rows, const motet_dots *d,
                          const dot_pass *p, size_t b, int n_blocks)
{
    size_t at = b * motet_stored_bytes(storage, MOTET_BLOCK);
    prefetch_pass(p, at);
    activations x[STREAMED_ROWS];
    EACH (r, n_rows) x[r] = load_activations((const motet_byte_block *)d->x[p->first_row + r] + b, n_blocks);
    EACH (s, STREAMS) {
        ivec weights = weight_bytes(storage, p->weights[s] + at, n_blocks);
        vec scales = weight_scales(storage, p->weights[s] + at, n_blocks);
        EACH (r, n_rows) {
            vec products = to_floats(add_products(x[r].start, weights, x[r].values));
            sums[r][s] = vec_fma(products, scales * x[r].scales, sums[r][s]);
        }
    }
}

INLINE void stream_bytes_as(motet_storage storage, const motet_dots *d, const dot_pass *p, int n_rows)
{
    vec sums[STREAMED_ROWS][STREAMS];
    EACH (r, n_rows)
        EACH (s, STREAMS) sums[r][s] = vec_all(0);
    size_t n_blocks = d->weights.width / MOTET_BLOCK, b = 0;
    for (; b + VECTOR_BLOCKS <= n_blocks; b += VECTOR_BLOCKS)
        stream_blocks(storage, sums, n_rows, d, p, b, VECTOR_BLOCKS);
    if (b < n_blocks) stream_blocks(storage, sums, n_rows, d, p, b, 1);
    finish_pass(d, p, sums, n_rows);
}

static void stream_bytes(const motet_dots *d, const dot_pass *p, int n_rows)
{
    if (d->weights.storage == MOTET_AS_Q8_0) FOR_CONSTANT(n_rows, STREAMED_ROWS, stream_bytes_as, MOTET_AS_Q8_0, d, p);
    else FOR_CONSTANT(n_rows, STREAMED_ROWS, stream_bytes_as, MOTET_AS_Q4_0, d, p);
}

/* ---- A few rows: as for many, but a square never leaves the registers ---- */

INLINE void dot_square(motet_storage storage, vec *sums, const motet_dots *d, const char **rows, size_t block,
                       int n_blocks)
{
    byte_square s;
    load_square(storage, &s, rows, block, n_blocks);
    for (int r = 0; r < d->n_rows; r++) {
        vec sum = sums[r];
        EACH (b, n_blocks) {
            const motet_byte_block *x = (const motet_byte_block *)d->x[r] + block + b;
            ivec whole = block_start(x);
            EACH (i, BLOCK_LANES) {
                whole = add_products(whole, (ivec)s.fours[b * BLOCK_LANES + i], all_fours(x->values + 4 * i));
                OPAQUE(whole);
            }
            sum = vec_fma(to_floats(whole), s.scales[b] * x->scale, sum);
        }
        sums[r] = sum;
    }
}

/* While LANES rows are read side by side, the next LANES are prefetched from end to end. */
INLINE void dot_squares_as(motet_storage storage, const motet_dots *d)
{
    const motet_matrix *weights = &d->weights;
    size_t n_blocks = weights->width / MOTET_BLOCK, step = LANES * motet_stored_bytes(storage, MOTET_BLOCK);
    int n_lines = (int)motet_ceil_div((int64_t)step * VECTOR_BLOCKS, MOTET_LINE_BYTES);
    for (int first = 0; first < weights->n_rows; first += LANES) {
        const char *rows[LANES];
        find_rows(rows, weights, first);
        vec sums[MOTET_DOT_ROWS];
        for (int r = 0; r < d->n_rows; r++) sums[r] = vec_all(0);
        size_t b = 0;
        for (; b + VECTOR_BLOCKS <= n_blocks; b += VECTOR_BLOCKS) {
            ptrdiff_t ahead = (ptrdiff_t)(LANES * weights->row_bytes + b * step);
            EACH (i, n_lines) prefetch(rows[0], ahead + i * MOTET_LINE_BYTES);
            dot_square(storage, sums, d, rows, b, VECTOR_BLOCKS);
        }
        if (b < n_blocks) dot_square(storage, sums, d, rows, b, 1);
        for (int r = 0; r < d->n_rows; r++) vec_store(d->y + r * d->y_stride + first, sums[r], weights->n_rows - first);
    }
}

/* Transposing the weights lets LANES blocks share the work of scaling, which pays from the third row. */
static void dots_bytes(const motet_dots *d)
{
    if (d->n_rows <= STREAMED_ROWS) run_passes(d, STREAMED_ROWS, stream_bytes);
    else if (d->weights.storage == MOTET_AS_Q8_0) dot_squares_as(MOTET_AS_Q8_0, d);
    else dot_squares_as(MOTET_AS_Q4_0, d);
}

static double spin_bytes(int n_rounds)
{
    ivec sums[SPIN_SUMS], bytes = {0};
    EACH (s, SPIN_SUMS) sums[s] = bytes;
    for (int round = 0; round < n_rounds; round++)
        EACH (s, SPIN_SUMS) {
            OPAQUE(bytes);
            sums[s] = add_unsigned_products(sums[s], bytes, bytes);
            OPAQUE(sums[s]);
        }
    return 2.0 * sizeof bytes * SPIN_SUMS * n_rounds;
}

static void use_bytes(motet_kernels *k)
{
    k->bytes = (motet_multiplier){BYTE_PANEL_ROWS, MOTET_DOT_ROWS, pack_bytes, tile_bytes, dots_bytes, spin_bytes};
}
