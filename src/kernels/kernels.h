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
/* The bits of the float 1.5 * 2^23. A sum of integers that begins there is a float too, with no conversion. */
enum { MOTET_ORIGIN_BITS = 0x4b400000 };
typedef struct {
    float scale, bias;          /* That float times `scale`, plus `bias`, is the sum times `scale`. */
    int32_t start;              /* MOTET_ORIGIN_BITS, less what the weights' 128 will add. */
    int32_t flipped_start;      /* MOTET_ORIGIN_BITS, less the negative values. x86/avx512.c says why. */
    int8_t values[MOTET_BLOCK]; /* Never -128. */
} motet_byte_block;

/* `total` is the sum of its values, and `magnitude` of their absolute values. */
static inline void motet_describe_block(motet_byte_block *block, float peak, int32_t total, int32_t magnitude)
{
    union {
        float value;
        uint32_t bits;
    } scale = {peak / 127};
    scale.bits &= ~3U; /* So that the bias is exact. */
    block->scale = scale.value;
    block->bias = -0x1.8p23f * scale.value;
    block->start = MOTET_ORIGIN_BITS - 128 * total;
    block->flipped_start = MOTET_ORIGIN_BITS + (magnitude - total) / 2;
}

typedef struct {
    const void *data;
    size_t row_bytes; /* From one row to the next. */
    int n_rows, width;
    motet_storage storage;
    bool is_packed; /* Then its rows have no gaps. */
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
    return (motet_matrix){motet_matrix_at(m, row, column), m->row_bytes, n_rows, width, m->storage, false};
}

/* Packed weights are the same bytes in an order that suits every instruction set. Each 16 rows are a panel; a last few
 * that fill none stay as they were. For each block, a panel has 16 scales, and words[8 or 4][16]: each four bytes of
 * Q8_0's values + 128, or of Q4_0's nibbles. Only in odd blocks do the scales come first, which keeps words on lines.
 */
enum { MOTET_PANEL_ROWS = 16, MOTET_WORDS_BYTES = 4 * MOTET_PANEL_ROWS, MOTET_SCALES_BYTES = 2 * MOTET_PANEL_ROWS };

static inline size_t motet_panel_bytes(motet_storage storage, size_t n_blocks)
{
    return n_blocks * MOTET_PANEL_ROWS * motet_stored_bytes(storage, MOTET_BLOCK);
}

static inline size_t motet_words_at(motet_storage storage, size_t block)
{
    return motet_panel_bytes(storage, block) + block % 2 * MOTET_SCALES_BYTES;
}

static inline size_t motet_scales_at(motet_storage storage, size_t block)
{
    return block % 2 ? motet_panel_bytes(storage, block) : motet_panel_bytes(storage, block + 1) - MOTET_SCALES_BYTES;
}

/* Gives one row of a panel back as GGUF holds it. */
void motet_unpack_row(void *row, const void *panel, int lane, motet_storage storage, int n_blocks);

/* ---- Calls ---- */

enum { MOTET_TILE_ROWS = 6, MOTET_TILE_TAPS = 8, MOTET_TILE_PANELS = 4, MOTET_DOT_ROWS = 48 };

/* Float weights are multiplied in one of two ways, which round differently. Each gives a row the same bits whatever the
 * other rows are. */
typedef enum { MOTET_BY_COUNT, MOTET_AS_FOR_FEW, MOTET_AS_FOR_MANY } motet_method;

/* Where a tile's sums go: y = gain * PReLU(start + sums) + residual. */
typedef struct {
    float *y;
    const float *start, *slope, *gain, *residual; /* Each may be NULL. */
    size_t y_stride, start_stride;                /* The residual's is y's. */
} motet_ending;

/* A few rows times one panel of float weights. */
typedef struct {
    const float *panel;                               /* n_taps * depth values of each of its rows of weights. */
    const float *x[MOTET_TILE_TAPS][MOTET_TILE_ROWS]; /* `depth` values each; those past n_rows are read too. */
    int n_taps, depth, n_rows, n_columns;
    ptrdiff_t ahead; /* From x to the bytes worth prefetching. */
    bool is_y_near;  /* So it is not worth prefetching. */
    motet_ending to;
} motet_tile;

/* A few rows times four panels of quantised weights, which lie apart: memory serves several streams faster than one.
 * Each block is added to the sums in turn, so cutting the depth into several tiles changes no bit. */
typedef struct {
    struct {
        const char *blocks; /* From an even one. */
        const char *ahead;  /* Worth prefetching: `ahead_bytes` for each block. It need not be valid. */
        int column, n_columns;
    } panels[MOTET_TILE_PANELS]; /* Those with no columns are read too. */
    motet_storage storage;
    const motet_byte_block *x;
    size_t x_stride;
    int n_rows, n_blocks, ahead_bytes;
    motet_ending to;
} motet_byte_tile;

/* A few rows times float weights as they are stored: y[r * y_stride + i] = x[r] . weights[i]. */
typedef struct {
    motet_matrix weights;
    const float *x[MOTET_DOT_ROWS];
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

typedef enum { MOTET_SILU, MOTET_GELU, MOTET_GELU_TANH, MOTET_RELU, MOTET_NO_ACTIVATION } motet_activation;

/* A softmax that meets its scores a block at a time. It starts as {-INFINITY, 0}. */
typedef struct {
    float peak, total;
} motet_softmax;

/* Multiplies and adds in registers, as fast as can be, and returns how many operations that was. */
typedef double (*motet_spin_fn)(int n_rounds);

typedef struct {
    int panel_rows;  /* The rows of weights in a panel, and so the most columns of a tile. */
    int few_rows;    /* Up to here `dots` beats packing. */
    int block_bytes; /* Of weights packed at once: half of the least second-level cache that such CPUs usually have. */
    /* A panel takes the room of panel_rows rows of floats, whatever the rows given. */
    void (*pack)(float *panel, const motet_matrix *weights);
    void (*tile)(const motet_tile *tile);
    void (*dots)(const motet_dots *dots);
    motet_spin_fn spin;
} motet_float_products;

typedef struct {
    /* Up to 16 rows; the last fills the panel. `ahead`, unless it is 0, is from each to the bytes worth prefetching. */
    void (*pack)(void *panel, const motet_matrix *weights, ptrdiff_t ahead);
    void (*tile)(const motet_byte_tile *tile);
    motet_spin_fn spin;
} motet_byte_products;

typedef struct motet_kernels {
    const char *name;
    motet_float_products floats;
    motet_byte_products bytes;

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
    /* y = activation(x) * factor, which may be NULL. There is an activation. */
    void (*activate)(float *y, const float *x, const float *factor, int width, motet_activation activation);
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
#if defined(__x86_64__)
    MOTET_LEVEL_AVX2,
    MOTET_LEVEL_AVX512,
    MOTET_LEVEL_AVX512_VNNI,
#elif defined(__aarch64__)
    MOTET_LEVEL_NEON,
#endif
    MOTET_N_LEVELS
} motet_level;

/* The names that motet_level_named knows, as a phrase. */
extern const char motet_level_choices[];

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

/* Likewise, in whole units but for the last. */
static inline motet_span motet_span_in_units(int count, int unit, int thread, int n_threads)
{
    motet_span units = motet_span_of((count + unit - 1) / unit, thread, n_threads);
    return (motet_span){units.first * unit < count ? units.first * unit : count,
                        units.end * unit < count ? units.end * unit : count};
}
