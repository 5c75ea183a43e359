/* CPU kernels, chosen at run time: the innermost loops of gemm.h and attention.h, and the work on single rows.
 * None allocates or keeps state, and none needs its data aligned beyond its type. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* ---- Data ---- */

typedef enum { MOTET_AS_F32, MOTET_AS_F16, MOTET_AS_BF16, MOTET_AS_Q8_0, MOTET_AS_Q4_0 } motet_storage;

enum { MOTET_BLOCK = 32 }; /* The values that share a scale. */

/* Weights, as GGUF holds them. The scales are F16. */
typedef struct {
    uint16_t scale;
    int8_t values[MOTET_BLOCK];
} motet_q8_block;

typedef struct {
    uint16_t scale;
    uint8_t nibbles[MOTET_BLOCK / 2]; /* Value + 8: the block's first half in the low bits, its second in the high. */
} motet_q4_block;

/* Activations for quantised weights. A block whose values are all below MOTET_LEAST_PEAK is zeros. */
#define MOTET_LEAST_PEAK 1e-30f
typedef struct {
    float scale;
    int32_t offset;             /* -128 times the values' sum, for instructions that need 128 added to the weights. */
    int8_t values[MOTET_BLOCK]; /* Never -128. */
} motet_byte_block;

typedef struct {
    const void *data;
    size_t row_bytes; /* From one row to the next. */
    int n_rows, width;
    motet_storage storage;
} motet_matrix;

static inline bool motet_is_quantised(motet_storage storage)
{
    return storage == MOTET_AS_Q8_0 || storage == MOTET_AS_Q4_0;
}

/* The bytes that `count` values take. Quantised ones come in whole blocks. */
static inline size_t motet_stored_bytes(motet_storage storage, size_t count)
{
    if (!motet_is_quantised(storage)) return count * (storage == MOTET_AS_F32 ? sizeof(float) : sizeof(uint16_t));
    return count / MOTET_BLOCK * (storage == MOTET_AS_Q8_0 ? sizeof(motet_q8_block) : sizeof(motet_q4_block));
}

static inline const char *motet_matrix_at(const motet_matrix *m, int row, int column)
{
    return (const char *)m->data + (size_t)row * m->row_bytes + motet_stored_bytes(m->storage, column);
}

static inline motet_matrix motet_matrix_part(const motet_matrix *m, int row, int n_rows, int column, int width)
{
    return (motet_matrix){motet_matrix_at(m, row, column), m->row_bytes, n_rows, width, m->storage};
}

/* ---- Calls ---- */

enum { MOTET_TILE_ROWS = 6, MOTET_TILE_TAPS = 8, MOTET_DOT_ROWS = 16 };

/* A few rows times one packed panel of weights: y = PReLU(start + x . panel) + residual. */
typedef struct {
    const void *panel;                               /* n_taps * depth values of each of its rows of weights. */
    const void *x[MOTET_TILE_TAPS][MOTET_TILE_ROWS]; /* `depth` values each; those past n_rows are read too. */
    int n_taps, depth, n_rows, n_columns;
    ptrdiff_t ahead; /* From x to the bytes worth prefetching. */
    float *y;
    const float *start, *slope, *residual; /* Each may be NULL. */
    size_t y_stride, start_stride;         /* The residual's is y's. */
} motet_tile;

/* A few rows times weights as they are stored: y[r * y_stride + i] = x[r] . weights[i]. */
typedef struct {
    motet_matrix weights;
    const void *x[MOTET_DOT_ROWS];
    int n_rows;
    ptrdiff_t ahead; /* From the weights to the bytes worth prefetching. */
    float *y;
    size_t y_stride;
} motet_dots;

/* y[r] = kept[r] * y[r] + the sum over j of shares[r * share_stride + j] * values[j]. */
typedef struct {
    motet_matrix values; /* F32 or F16. */
    const float *shares;
    size_t share_stride;
    float *y[MOTET_TILE_ROWS], kept[MOTET_TILE_ROWS];
    int n_rows;
    ptrdiff_t ahead; /* From the values to the bytes worth prefetching. */
} motet_mix;

/* A softmax that meets its scores a block at a time. It starts as {-INFINITY, 0}. */
typedef struct {
    float peak, total;
} motet_softmax;

/* Products with float weights take rows of floats. Those with quantised ones take rows of motet_byte_block, in one tap.
 */
typedef struct {
    int panel_rows; /* The rows of weights in a panel, and so the most columns of a tile. */
    int few_rows;   /* Up to here `dots` beats packing. */
    /* A panel takes as much room as panel_rows rows of activations, whatever the rows given. */
    void (*pack)(void *panel, const motet_matrix *weights);
    void (*tile)(const motet_tile *tile);
    void (*dots)(const motet_dots *dots);
    /* Multiplies and adds in registers, as fast as can be, and returns how many operations that was. */
    double (*spin)(int n_rounds);
} motet_multiplier;

typedef struct motet_kernels {
    const char *name;
    motet_multiplier floats, bytes;

    /* A value that is not finite makes its block's scale NaN. */
    void (*quantise)(motet_byte_block *y, const float *x, int n_blocks);
    /* F32 or F16 rows to floats, with no gaps. */
    void (*widen)(float *y, const motet_matrix *x);
    void (*mix)(const motet_mix *mix);
    /* Turns `count` scores into exp(scale * (score - peak)), adds them to the total, and returns the factor by which
     * the earlier ones shrank. One of the scores is above -INFINITY. */
    float (*soften)(motet_softmax *softmax, float *scores, int count, float scale);
    /* RMS norm, or layer norm if `is_centred`. gain and bias may be NULL. */
    void (*norm)(float *y, const float *x, int width, bool is_centred, float epsilon, const float *gain,
                 const float *bias);
    void (*gelu)(float *y, const float *x, int width, bool is_tanh);
    /* y = x + gain * branch */
    void (*gate)(float *y, const float *x, const float *gain, const float *branch, int width);
    /* The XOR of the 32-bit words of n_streams runs that lie end to end, read side by side. Each is whole lines. */
    uint32_t (*read)(const void *data, size_t stream_bytes, int n_streams, bool prefetch);
} motet_kernels;

/* GELU by tanh is x * sigmoid(SLOPE * (x + CUBIC * x^3)). */
#define MOTET_GELU_SLOPE 1.5957691f
#define MOTET_GELU_CUBIC 0.044715f

enum { MOTET_LINE_BYTES = 64 };

/* ---- Choosing ---- */

typedef enum {
    MOTET_LEVEL_PLAIN,
    MOTET_LEVEL_AVX2,
    MOTET_LEVEL_AVX512,
    MOTET_LEVEL_AVX512_VNNI,
    MOTET_N_LEVELS
} motet_level;

/* NULL if this CPU lacks the level. */
const motet_kernels *motet_kernels_at(motet_level level);
/* "stock" names the plain level. MOTET_N_LEVELS for a name that is unknown. */
motet_level motet_level_named(const char *name);
/* The best for this CPU, up to the level that `cap` names; it may be NULL. NULL where stock ggml should serve: where
 * there are only the plain forms, and for the cap "stock". */
const motet_kernels *motet_kernels_best(const char *cap);

/* A thread's part of `count` things. */
typedef struct {
    int first, end;
} motet_span;

static inline motet_span motet_span_of(int64_t count, int thread, int n_threads)
{
    return (motet_span){(int)(count * thread / n_threads), (int)(count * (thread + 1) / n_threads)};
}
