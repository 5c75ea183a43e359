/* The kernels with AVX2, FMA and F16C. */
#include "kernels/x86/avx2.h"

#include <string.h>

/* ---- What vector/bytes.h needs ---- */

/* Each 16 bytes of the vector are from another row: rows[0], rows[4], and so on. */
INLINE vec load_quarters(const char **rows, size_t at)
{
    return (vec)_mm256_loadu2_m128i((const __m128i_u *)(rows[4] + at), (const __m128i_u *)(rows[0] + at));
}

/* Four weights in each lane, in the form that add_products takes. `is_high` chooses among nibbles. */
INLINE ivec weight_words(motet_storage storage, const char *at, bool is_high)
{
    ivec words = _mm256_loadu_si256((const __m256i_u *)at);
    if (storage == MOTET_AS_Q8_0) return words ^ _mm256_set1_epi8(-128);
    return (is_high ? _mm256_srli_epi32(words, 4) : words) & _mm256_set1_epi8(15);
}

INLINE vec weight_scales(motet_storage storage, const uint16_t *at)
{
    (void)storage;
    return vec_load_16(at, LANES, MOTET_AS_F16);
}

/* Where the sum of a block's products begins. */
INLINE ivec block_start(motet_storage storage, const motet_byte_block *x)
{
    (void)x;
    return _mm256_set1_epi32(storage == MOTET_AS_Q8_0 ? MOTET_ORIGIN_BITS : 0);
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

/* Bytes' signs move to x: since x is never -128, it can take them, and no pair of products saturates. The products of
 * nibbles are so small that a block's stay in 16 bits. */
INLINE ivec add_products(motet_storage storage, ivec sums, ivec weights, ivec x)
{
    if (storage == MOTET_AS_Q4_0) return _mm256_add_epi16(sums, _mm256_maddubs_epi16(weights, x));
    return add_unsigned_products(sums, _mm256_abs_epi8(weights), _mm256_sign_epi8(x, weights));
}

/* A block's sum, times its activations' scale. */
INLINE vec scaled(motet_storage storage, ivec sums, const motet_byte_block *x)
{
    if (storage == MOTET_AS_Q4_0) { /* A nibble has 8 added, not 128. */
        ivec start = _mm256_set1_epi32(MOTET_ORIGIN_BITS + ((x->start - MOTET_ORIGIN_BITS) >> 4));
        sums = _mm256_add_epi32(start, _mm256_madd_epi16(sums, _mm256_set1_epi16(1)));
    }
    return vec_fma((vec)sums, vec_all(x->scale), vec_all(x->bias));
}

#include "kernels/vector/bytes.h"
#include "kernels/vector/rows.h"

/* Without sign. */
INLINE int32_t sum_of_bytes(ivec bytes)
{
    ivec quarters = _mm256_sad_epu8(bytes, _mm256_setzero_si256());
    __m128i halves = _mm256_castsi256_si128(quarters) + _mm256_extracti128_si256(quarters, 1);
    return _mm_cvtsi128_si32(halves + _mm_unpackhi_epi64(halves, halves));
}

static void quantise(motet_byte_block *y, const float *x, int n_blocks)
{
    for (; n_blocks > 0; n_blocks--, y++, x += MOTET_BLOCK) {
        vec values[4], peaks = vec_all(0), poison = vec_all(0);
        EACH (v, 4) {
            values[v] = vec_load(x + v * LANES, LANES);
            peaks = vec_max(peaks, _mm256_andnot_ps(vec_all(-0.0f), values[v]));
            poison = vec_fma(values[v], vec_all(0), poison); /* 0, or NaN after a value that is not finite. */
        }
        float peak = vec_largest(peaks) + vec_sum(poison), factor = peak > MOTET_LEAST_PEAK ? 127 / peak : 0;
        ivec whole[4];
        EACH (v, 4) whole[v] = _mm256_cvtps_epi32(values[v] * factor);
        ivec bytes = _mm256_packs_epi16(_mm256_packs_epi32(whole[0], whole[1]), _mm256_packs_epi32(whole[2], whole[3]));
        bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
        _mm256_storeu_si256((__m256i_u *)y->values, bytes);
        int32_t total = sum_of_bytes(bytes ^ _mm256_set1_epi8(-128)) - 128 * MOTET_BLOCK;
        motet_describe_block(y, peak, total, sum_of_bytes(_mm256_abs_epi8(bytes)));
    }
}

void motet_use_avx2(motet_kernels *k)
{
    use_floats(k, 12);
    use_bytes(k);
    use_rows(k);
    k->quantise = quantise;
}
