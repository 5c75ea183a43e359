/* The kernels with AVX2, FMA and F16C. */
#include "kernels/x86/avx2.h"

#include <string.h>

/* ---- What vector/bytes.h needs. `n_blocks` is how many of a vector's blocks exist: here always the one. ---- */

/* The weights of some blocks, in the form that add_products takes. */
INLINE ivec weight_bytes(motet_storage storage, const void *blocks, int n_blocks)
{
    (void)n_blocks;
    const motet_q8_block *q8 = blocks;
    const motet_q4_block *q4 = blocks;
    if (storage == MOTET_AS_Q8_0) return _mm256_loadu_si256((const __m256i_u *)q8->values);
    ivec twice = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i_u *)q4->nibbles));
    ivec nibbles = _mm256_srlv_epi64(twice, _mm256_setr_epi64x(0, 0, 4, 4)) & _mm256_set1_epi8(15);
    return _mm256_sub_epi8(nibbles, _mm256_set1_epi8(8));
}

/* Each block's scale, in all of its lanes. */
INLINE vec weight_scales(motet_storage storage, const void *blocks, int n_blocks)
{
    (void)storage, (void)n_blocks;
    return _mm256_cvtph_ps(_mm_set1_epi16(*(const int16_t *)blocks));
}

typedef struct {
    ivec values, start; /* The sums of products begin at `start`. */
    vec scales;
} activations;

INLINE activations load_activations(const motet_byte_block *x, int n_blocks)
{
    (void)n_blocks;
    return (activations){_mm256_loadu_si256((const __m256i_u *)x->values), _mm256_setzero_si256(), vec_all(x->scale)};
}

/* Where the sum begins in a lane that takes a whole block. */
INLINE ivec block_start(const motet_byte_block *x)
{
    (void)x;
    return _mm256_setzero_si256();
}

INLINE ivec all_fours(const int8_t *values)
{
    int32_t four;
    memcpy(&four, values, sizeof four);
    return _mm256_set1_epi32(four);
}

INLINE ivec add_unsigned_products(ivec sums, ivec without_sign, ivec with_sign)
{
    ivec pairs = _mm256_maddubs_epi16(without_sign, with_sign);
    return _mm256_add_epi32(sums, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
}

/* The weights' signs move to x. Since x is never -128, it can take them, and no pair of products saturates. */
INLINE ivec add_products(ivec sums, ivec weights, ivec x)
{
    return add_unsigned_products(sums, _mm256_abs_epi8(weights), _mm256_sign_epi8(x, weights));
}

INLINE vec to_floats(ivec v)
{
    return _mm256_cvtepi32_ps(v);
}

#include "kernels/vector/bytes.h"
#include "kernels/vector/rows.h"

static void quantise(motet_byte_block *y, const float *x, int n_blocks)
{
    for (; n_blocks > 0; n_blocks--, y++, x += MOTET_BLOCK) {
        vec values[4], peaks = vec_all(0), poison = vec_all(0), total = vec_all(0);
        EACH (v, 4) {
            values[v] = vec_load(x + v * LANES, LANES);
            peaks = vec_max(peaks, _mm256_andnot_ps(vec_all(-0.0f), values[v]));
            poison = vec_fma(values[v], vec_all(0), poison); /* 0, or NaN after a value that is not finite. */
        }
        float peak = vec_largest(peaks) + vec_sum(poison), factor = peak > MOTET_LEAST_PEAK ? 127 / peak : 0;
        ivec whole[4];
        EACH (v, 4) {
            whole[v] = _mm256_cvtps_epi32(values[v] * factor);
            total += to_floats(whole[v]);
        }
        ivec bytes = _mm256_packs_epi16(_mm256_packs_epi32(whole[0], whole[1]), _mm256_packs_epi32(whole[2], whole[3]));
        bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
        _mm256_storeu_si256((__m256i_u *)y->values, bytes);
        y->scale = peak / 127;
        y->offset = factor > 0 ? -128 * (int32_t)vec_sum(total) : 0;
    }
}

void motet_use_avx2(motet_kernels *k)
{
    use_floats(k, 12);
    use_bytes(k);
    use_rows(k);
    k->quantise = quantise;
}
