/* Every kernel in plain C: what the tuned forms are tested against, and the probes of any other CPU. */
#include "kernels/levels.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PANEL_ROWS = 4 };

static float from_f16(uint16_t bits)
{
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = exponent ? ldexpf((float)(1024 + fraction), exponent - 25) : ldexpf((float)fraction, -24);
    if (exponent == 31) size = fraction ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}

static float value_at(const motet_matrix *m, int row, int column)
{
    const void *at = motet_matrix_at(m, row, column);
    if (m->storage == MOTET_AS_F32) return *(const float *)at;
    if (m->storage == MOTET_AS_F16) return from_f16(*(const uint16_t *)at);
    uint32_t bits = (uint32_t)(*(const uint16_t *)at) << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static void widen(float *y, const motet_matrix *x)
{
    for (int row = 0; row < x->n_rows; row++)
        for (int i = 0; i < x->width; i++) *y++ = value_at(x, row, i);
}

static void finish(const motet_ending *to, int row, int column, float sum)
{
    if (to->slope && sum < 0) sum *= *to->slope;
    if (to->gain) sum *= to->gain[column];
    if (to->residual) sum += to->residual[row * to->y_stride + column];
    to->y[row * to->y_stride + column] = sum;
}

static float start_of(const motet_ending *to, int row, int column)
{
    return to->start ? to->start[row * to->start_stride + column] : 0;
}

/* A plain panel of floats is its rows, one after the other. */
static void tile_floats(const motet_tile *t)
{
    for (int row = 0; row < t->n_rows; row++) {
        const float *weight = t->panel;
        for (int column = 0; column < t->n_columns; column++) {
            float sum = 0;
            for (int tap = 0; tap < t->n_taps; tap++)
                for (int i = 0; i < t->depth; i++) sum += *weight++ * t->x[tap][row][i];
            finish(&t->to, row, column, start_of(&t->to, row, column) + sum);
        }
    }
}

/* Where byte `i` of a row's block is in its panel. The first two are its scale. */
static size_t packed_at(motet_storage storage, size_t lane, size_t block, size_t i)
{
    if (i < 2) return motet_scales_at(storage, block) + 2 * lane + i;
    return motet_words_at(storage, block) + (i - 2) / 4 * MOTET_WORDS_BYTES + 4 * lane + (i - 2) % 4;
}

static uint8_t flipped(motet_storage storage, size_t i, uint8_t byte)
{
    return storage == MOTET_AS_Q8_0 && i >= 2 ? byte ^ 128 : byte;
}

static void pack_bytes(void *panel, const motet_matrix *weights, ptrdiff_t ahead)
{
    (void)ahead;
    motet_storage storage = weights->storage;
    for (int lane = 0; lane < MOTET_PANEL_ROWS; lane++) {
        const char *from = motet_matrix_at(weights, lane < weights->n_rows ? lane : weights->n_rows - 1, 0);
        for (int b = 0; b < weights->width / MOTET_BLOCK; b++)
            for (size_t i = 0; i < motet_stored_bytes(storage, MOTET_BLOCK); i++)
                ((uint8_t *)panel)[packed_at(storage, lane, b, i)] = flipped(storage, i, *from++);
    }
}

static uint8_t *unpack_block(uint8_t *to, const uint8_t *panel, int lane, motet_storage storage, int block)
{
    for (size_t i = 0; i < motet_stored_bytes(storage, MOTET_BLOCK); i++)
        *to++ = flipped(storage, i, panel[packed_at(storage, lane, block, i)]);
    return to;
}

void motet_unpack_row(void *row, const void *panel, int lane, motet_storage storage, int n_blocks)
{
    for (int b = 0; b < n_blocks; b++) row = unpack_block(row, panel, lane, storage, b);
}

static float block_product(motet_storage storage, const void *panel, int lane, int block, const motet_byte_block *x)
{
    union {
        motet_q8_block q8;
        motet_q4_block q4;
    } w = {{0}};
    unpack_block((uint8_t *)&w, panel, lane, storage, block);
    int sum = 0;
    for (int i = 0; i < MOTET_BLOCK; i++)
        sum += x->values[i] *
               (storage == MOTET_AS_Q8_0 ? w.q8.values[i] : (w.q4.nibbles[i % 16] >> (i / 16 * 4) & 15) - 8);
    return (float)sum * x->scale * from_f16(w.q8.scale);
}

static void tile_bytes(const motet_byte_tile *t)
{
    for (int row = 0; row < t->n_rows; row++)
        for (int p = 0; p < MOTET_TILE_PANELS; p++)
            for (int lane = 0; lane < t->panels[p].n_columns; lane++) {
                float sum = start_of(&t->to, row, t->panels[p].column + lane);
                for (int b = 0; b < t->n_blocks; b++)
                    sum += block_product(t->storage, t->panels[p].blocks, lane, b, t->x + row * t->x_stride + b);
                finish(&t->to, row, t->panels[p].column + lane, sum);
            }
}

static void dots_floats(const motet_dots *d)
{
    for (int row = 0; row < d->n_rows; row++)
        for (int out = 0; out < d->weights.n_rows; out++) {
            double sum = 0;
            for (int i = 0; i < d->weights.width; i++) sum += value_at(&d->weights, out, i) * d->x[row][i];
            d->y[row * d->y_stride + out] = (float)sum;
        }
}

static void quantise(motet_byte_block *y, const float *x, int n_blocks)
{
    for (; n_blocks > 0; n_blocks--, y++, x += MOTET_BLOCK) {
        float peak = 0;
        for (int i = 0; i < MOTET_BLOCK; i++) peak = isfinite(x[i]) && !isnan(peak) ? fmaxf(peak, fabsf(x[i])) : NAN;
        int32_t total = 0, magnitude = 0;
        for (int i = 0; i < MOTET_BLOCK; i++) {
            y->values[i] = (int8_t)(peak > MOTET_LEAST_PEAK ? rintf(x[i] * (127 / peak)) : 0);
            total += y->values[i];
            magnitude += abs(y->values[i]);
        }
        motet_describe_block(y, peak, total, magnitude);
    }
}

static void mix(const motet_mix *m)
{
    for (int row = 0; row < m->n_rows; row++)
        for (int i = 0; i < m->values.width; i++) {
            float sum = 0;
            for (int j = 0; j < m->values.n_rows; j++)
                sum += m->shares[row * m->share_stride + j] * value_at(&m->values, j, i);
            m->y[row][i] = m->kept[row] * m->y[row][i] + sum;
        }
}

static float soften(motet_softmax *softmax, float *scores, int count, float scale)
{
    float peak = softmax->peak, total = 0;
    for (int i = 0; i < count; i++) peak = fmaxf(peak, scores[i]);
    for (int i = 0; i < count; i++) total += scores[i] = expf(scale * (scores[i] - peak));
    float kept = expf(scale * (softmax->peak - peak));
    *softmax = (motet_softmax){peak, kept * softmax->total + total};
    return kept;
}

static void norm(float *y, const float *x, int width, bool is_centred, float epsilon, const float *gain,
                 const float *bias)
{
    double mean = 0, power = 0;
    for (int i = 0; i < width && is_centred; i++) mean += (double)x[i] / width;
    for (int i = 0; i < width; i++) power += (x[i] - mean) * (x[i] - mean) / width;
    for (int i = 0; i < width; i++)
        y[i] = (float)((x[i] - mean) / sqrt(power + epsilon)) * (gain ? gain[i] : 1) + (bias ? bias[i] : 0);
}

static float activated(float x, motet_activation activation)
{
    if (activation == MOTET_RELU) return x < 0 ? 0 : x;
    if (activation == MOTET_GELU) return x * erfcf(-x * (float)M_SQRT1_2) / 2;
    return x / (1 + expf(activation == MOTET_SILU ? -x : -MOTET_GELU_SLOPE * x * (1 + MOTET_GELU_CUBIC * x * x)));
}

static void activate(float *y, const float *x, const float *factor, int width, motet_activation activation)
{
    for (int i = 0; i < width; i++) y[i] = activated(x[i], activation) * (factor ? factor[i] : 1);
}

/* The probes are shaped for the compiler to vectorise, with enough sums apart to fill four 128-bit pipes. */

static double spin_floats(int n_rounds)
{
    enum { N_SUMS = 96 };
    volatile float unknown = 0.5f;
    float sums[N_SUMS], factor = unknown;
    for (int i = 0; i < N_SUMS; i++) sums[i] = (float)i;
    for (int round = 0; round < n_rounds; round++)
        for (int i = 0; i < N_SUMS; i++) {
#ifdef FP_FAST_FMAF
            sums[i] = fmaf(factor, factor, sums[i]);
#else
            sums[i] = sums[i] * factor + factor;
#endif
        }
    for (int i = 0; i < N_SUMS; i++) unknown += sums[i];
    return 2.0 * N_SUMS * n_rounds;
}

static double spin_bytes(int n_rounds)
{
    enum { N_SUMS = 8, DEPTH = 256 };
    volatile int unknown = 3;
    int8_t a[N_SUMS][DEPTH], b[DEPTH];
    memset(a, unknown, sizeof a);
    memset(b, unknown, sizeof b);
    n_rounds = n_rounds / 16 + 1;
    for (int round = 0; round < n_rounds; round++) {
        int sums[N_SUMS] = {0};
        for (int i = 0; i < DEPTH; i++)
            for (int s = 0; s < N_SUMS; s++) sums[s] += a[s][i] * b[i];
        for (int s = 0; s < N_SUMS; s++) a[s][round % DEPTH] = (int8_t)(sums[s] & 127);
    }
    for (int s = 0; s < N_SUMS; s++) unknown += a[s][0];
    return 2.0 * N_SUMS * DEPTH * n_rounds;
}

static uint32_t read_streams(const void *data, size_t stream_bytes, int n_streams, bool prefetch)
{
    enum { N_WORDS = MOTET_LINE_BYTES / sizeof(uint32_t), AHEAD = 16 * N_WORDS };
    uint32_t sums[N_WORDS] = {0}, sum = 0;
    for (size_t at = 0; at < stream_bytes; at += MOTET_LINE_BYTES)
        for (int s = 0; s < n_streams; s++) {
            const uint32_t *line = (const uint32_t *)((const char *)data + s * stream_bytes + at);
            if (prefetch) __builtin_prefetch(line + AHEAD);
            for (int i = 0; i < N_WORDS; i++) sums[i] ^= line[i];
        }
    for (int i = 0; i < N_WORDS; i++) sum ^= sums[i];
    return sum;
}

void motet_use_plain(motet_kernels *k)
{
    k->floats = (motet_float_products){PANEL_ROWS, 4, 256 << 10, widen, tile_floats, dots_floats, spin_floats};
    k->bytes = (motet_byte_products){pack_bytes, tile_bytes, spin_bytes};
    k->quantise = quantise;
    k->widen = widen;
    k->mix = mix;
    k->soften = soften;
    k->norm = norm;
    k->activate = activate;
    k->read = read_streams;
}
