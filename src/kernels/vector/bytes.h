/* Products with Q8_0 or Q4_0 weights. A lane holds a row of a panel, and sums four products of bytes at a time.
 * Besides its floats, the instruction set supplies the functions that x86/avx2.c describes. */
#pragma once

#include "kernels/vector/shared.h"

#include <string.h>

typedef uint8_t byte_vec __attribute__((vector_size(sizeof(vec))));

enum {
    BLOCK_WORDS = MOTET_BLOCK / 4,
    PANEL_VECTORS = MOTET_PANEL_ROWS / LANES,
    ROW_VECTORS = MOTET_TILE_PANELS * PANEL_VECTORS
};

/* One block of LANES rows. */
INLINE void pack_block(motet_storage storage, char *panel, int lane, const char **rows, size_t block)
{
    size_t at = block * motet_stored_bytes(storage, MOTET_BLOCK);
    char *scales = panel + motet_scales_at(storage, block) + 2 * lane;
    char *words = panel + motet_words_at(storage, block) + 4 * lane;
    EACH (r, LANES) memcpy(scales + 2 * r, rows[r] + at, 2);
    int n_halves = storage == MOTET_AS_Q8_0 ? 2 : 1;
    EACH (half, n_halves) {
        vec four[4];
        EACH (r, 4) four[r] = load_quarters(rows + r, at + 2 + 16 * half);
        vec_transpose_fours(four);
        EACH (i, 4) {
            byte_vec bytes = (byte_vec)four[i] ^ (uint8_t)(storage == MOTET_AS_Q8_0 ? 128 : 0);
            memcpy(words + (4 * half + i) * MOTET_WORDS_BYTES, &bytes, sizeof bytes);
        }
    }
}

INLINE void pack_bytes_as(motet_storage storage, char *panel, const motet_matrix *weights, ptrdiff_t ahead)
{
    const char *rows[MOTET_PANEL_ROWS];
    EACH (v, PANEL_VECTORS) find_rows(rows + v * LANES, weights, v * LANES);
    for (size_t b = 0, n_blocks = weights->width / MOTET_BLOCK; b < n_blocks; b++) {
        size_t at = b * motet_stored_bytes(storage, MOTET_BLOCK);
        if (ahead && at % MOTET_LINE_BYTES < motet_stored_bytes(storage, MOTET_BLOCK))
            EACH (r, MOTET_PANEL_ROWS) prefetch(rows[r] + at, ahead);
        EACH (v, PANEL_VECTORS) pack_block(storage, panel, v * LANES, rows + v * LANES, b);
    }
}

static void pack_bytes(void *panel, const motet_matrix *weights, ptrdiff_t ahead)
{
    if (weights->storage == MOTET_AS_Q8_0) pack_bytes_as(MOTET_AS_Q8_0, panel, weights, ahead);
    else pack_bytes_as(MOTET_AS_Q4_0, panel, weights, ahead);
}

typedef ivec whole_sums[MOTET_TILE_ROWS][BYTE_TILE_VECTORS];

INLINE void add_words(motet_storage storage, whole_sums whole, const char *const *w, const motet_byte_block *const *x,
                      int n_rows)
{
    EACH (i, BLOCK_WORDS) {
        ivec words[BYTE_TILE_VECTORS];
        EACH (v, BYTE_TILE_VECTORS) {
            const char *at = w[v] + (storage == MOTET_AS_Q8_0 ? i : i % 4) * MOTET_WORDS_BYTES;
            if (storage == MOTET_AS_Q4_0 && i >= 4) OPAQUE_POINTER(at); /* Loading again saves a register. */
            words[v] = weight_words(storage, at, i >= 4);
        }
        EACH (r, n_rows) {
            ivec four = all_fours(x[r]->values + 4 * i);
            EACH (v, BYTE_TILE_VECTORS) {
                whole[r][v] = add_products(storage, whole[r][v], words[v], four);
                OPAQUE(whole[r][v]); /* Or the compiler reorders the sums, and runs out of registers. */
            }
        }
    }
}

#ifdef FLIPS_WEIGHTS
#define is_flipped(storage) ((storage) == MOTET_AS_Q8_0)

/* Q8_0 as x86/avx512.c multiplies it. Unrolled, it would not fit the cache of decoded instructions. It does its own
 * prefetching, a little with each word. */
INLINE void add_flipped_words(whole_sums whole, const char *const *w, const motet_byte_block *const *x,
                              const motet_byte_tile *t, size_t b, int n_rows)
{
    flipped_block flipped[MOTET_TILE_ROWS];
    EACH (r, n_rows) flip_block(&flipped[r], x[r]);
    ptrdiff_t due = b * t->ahead_bytes, step = t->ahead_bytes / BLOCK_WORDS;
#pragma GCC unroll 1
    for (size_t i = 0; i < BLOCK_WORDS; i++, due += step) {
        ivec words[BYTE_TILE_VECTORS];
        EACH (v, BYTE_TILE_VECTORS) words[v] = weight_words(MOTET_AS_Q8_0, w[v] + i * MOTET_WORDS_BYTES, false);
        EACH (p, MOTET_TILE_PANELS) prefetch(t->panels[p].ahead, due);
        EACH (r, n_rows) {
            ivec four = all_fours(flipped[r].magnitudes + 4 * i), flips = all_fours(flipped[r].flips + 4 * i);
            EACH (v, BYTE_TILE_VECTORS) {
                whole[r][v] = add_products(MOTET_AS_Q8_0, whole[r][v], words[v] ^ flips, four);
                OPAQUE(whole[r][v]);
            }
        }
    }
}
#else
#define is_flipped(storage) false
#define add_flipped_words(...) ((void)t)
#endif

/* One block, for BYTE_TILE_VECTORS vectors from `first`. The whole sums fill the registers, so the scaled ones wait in
 * memory. */
INLINE void add_block(motet_storage storage, vec sums[][ROW_VECTORS], int first, const char *const *panels,
                      const motet_byte_block *const *x, const motet_byte_tile *t, size_t b, int n_rows)
{
    const char *w[BYTE_TILE_VECTORS];
    whole_sums whole;
    EACH (v, BYTE_TILE_VECTORS)
        w[v] = panels[(first + v) / PANEL_VECTORS] + motet_words_at(storage, b) +
               (first + v) % PANEL_VECTORS * sizeof(vec);
    EACH (r, n_rows)
        EACH (v, BYTE_TILE_VECTORS) whole[r][v] = block_start(storage, x[r]);
    if (is_flipped(storage)) add_flipped_words(whole, w, x, t, b, n_rows);
    else add_words(storage, whole, w, x, n_rows);
    EACH (v, BYTE_TILE_VECTORS) {
        const uint16_t *at = (const void *)(panels[(first + v) / PANEL_VECTORS] + motet_scales_at(storage, b));
        vec scales = weight_scales(storage, at + (first + v) % PANEL_VECTORS * LANES);
        EACH (r, n_rows) sums[r][first + v] = vec_fma(scaled(storage, whole[r][v], x[r]), scales, sums[r][first + v]);
    }
}

INLINE void add_blocks(motet_storage storage, vec sums[][ROW_VECTORS], const motet_byte_tile *t, int n_rows)
{
    const char *panels[MOTET_TILE_PANELS];
    const motet_byte_block *x[MOTET_TILE_ROWS];
    EACH (p, MOTET_TILE_PANELS) panels[p] = t->panels[p].blocks;
    EACH (r, n_rows) x[r] = t->x + r * t->x_stride;
    ptrdiff_t next_rows = (ptrdiff_t)(n_rows * t->x_stride * sizeof *t->x), fetched = 0, due = 0;
    for (size_t b = 0; b < (size_t)t->n_blocks; b++) {
        for (due += t->ahead_bytes; fetched < due && !is_flipped(storage); fetched += MOTET_LINE_BYTES)
            EACH (p, MOTET_TILE_PANELS) prefetch(t->panels[p].ahead, fetched);
        for (int first = 0; first < ROW_VECTORS; first += BYTE_TILE_VECTORS)
            add_block(storage, sums, first, panels, x, t, b, n_rows);
        EACH (r, n_rows) {
            if (n_rows == MOTET_TILE_ROWS) prefetch(x[r], next_rows);
            x[r]++;
            OPAQUE_POINTER(x[r]); /* Or the compiler works each out afresh. */
        }
    }
}

/* `sum` already holds the start. */
INLINE void finish(motet_ending to, int row, int column, int count, vec sum)
{
    if (to.slope) sum = prelu(sum, *to.slope);
    if (to.gain) sum *= vec_load(to.gain + column, count);
    if (to.residual) sum += vec_load(to.residual + row * to.y_stride + column, count);
    vec_store(to.y + row * to.y_stride + column, sum, count);
}

static void tile_bytes(const motet_byte_tile *t)
{
    vec sums[MOTET_TILE_ROWS][ROW_VECTORS];
    int columns[ROW_VECTORS], counts[ROW_VECTORS];
    motet_ending to = t->to;
    EACH (v, ROW_VECTORS) {
        columns[v] = t->panels[v / PANEL_VECTORS].column + v % PANEL_VECTORS * LANES;
        counts[v] = t->panels[v / PANEL_VECTORS].n_columns - v % PANEL_VECTORS * LANES;
        if (v % PANEL_VECTORS == 0) prefetch_ending(&to, t->n_rows, columns[v]);
        for (int r = 0; r < t->n_rows; r++)
            sums[r][v] = to.start && counts[v] > 0 ? vec_load(to.start + r * to.start_stride + columns[v], counts[v])
                                                   : vec_all(0);
    }
    if (t->storage == MOTET_AS_Q8_0) FOR_CONSTANT(t->n_rows, MOTET_TILE_ROWS, add_blocks, MOTET_AS_Q8_0, sums, t);
    else FOR_CONSTANT(t->n_rows, MOTET_TILE_ROWS, add_blocks, MOTET_AS_Q4_0, sums, t);
    for (int r = 0; r < t->n_rows; r++)
        for (int v = 0; v < ROW_VECTORS; v++)
            if (counts[v] > 0) finish(to, r, columns[v], counts[v], sums[r][v]);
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
    k->bytes = (motet_byte_products){pack_bytes, tile_bytes, spin_bytes};
}
