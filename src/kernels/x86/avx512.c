/* The kernels with AVX-512 F, BW, DQ and VL; avx2.c says what each function does. */
#include "kernels/x86/avx512.h"

/* As with AVX2, the signs of x move to Q8_0's weights, so that no pair of products saturates. There is no instruction
 * for that at this width, so where x is negative a weight's bits are flipped instead. That gives -w - 1, and the sum
 * begins with what those ones take away. */
#define FLIPS_WEIGHTS
typedef struct {
    int8_t magnitudes[MOTET_BLOCK], flips[MOTET_BLOCK];
} flipped_block;

INLINE void flip_block(flipped_block *y, const motet_byte_block *x)
{
    __m256i values = _mm256_loadu_si256((const __m256i_u *)x->values);
    __m256i signs = _mm256_cmpgt_epi8(_mm256_setzero_si256(), values);
    _mm256_storeu_si256((__m256i_u *)y->magnitudes, _mm256_abs_epi8(values));
    _mm256_storeu_si256((__m256i_u *)y->flips, signs ^ _mm256_set1_epi8(-128)); /* Also takes off packing's 128. */
}

INLINE ivec weight_words(motet_storage storage, const char *at, bool is_high)
{
    ivec words = _mm512_loadu_si512(at);
    if (storage == MOTET_AS_Q8_0) return words;
    return (is_high ? _mm512_srli_epi32(words, 4) : words) & _mm512_set1_epi8(15);
}

INLINE vec weight_scales(motet_storage storage, const uint16_t *at)
{
    (void)storage;
    return vec_load_16(at, LANES, MOTET_AS_F16);
}

INLINE ivec block_start(motet_storage storage, const motet_byte_block *x)
{
    return _mm512_set1_epi32(storage == MOTET_AS_Q8_0 ? x->flipped_start : 0);
}

INLINE ivec add_unsigned_products(ivec sums, ivec without_sign, ivec with_sign)
{
    ivec fours = _mm512_madd_epi16(_mm512_maddubs_epi16(without_sign, with_sign), _mm512_set1_epi16(1));
    /* Around the intrinsic, GCC 12 copies the sums from register to register. */
    __asm__("vpaddd %1, %0, %0" : "+v"(sums) : "v"(fours));
    return sums;
}

INLINE ivec add_products(motet_storage storage, ivec sums, ivec weights, ivec x)
{
    if (storage == MOTET_AS_Q4_0) return _mm512_add_epi16(sums, _mm512_maddubs_epi16(weights, x));
    return add_unsigned_products(sums, x, weights);
}

INLINE vec scaled(motet_storage storage, ivec sums, const motet_byte_block *x)
{
    if (storage == MOTET_AS_Q4_0) {
        ivec start = _mm512_set1_epi32(MOTET_ORIGIN_BITS + ((x->start - MOTET_ORIGIN_BITS) >> 4));
        sums = _mm512_add_epi32(start, _mm512_madd_epi16(sums, _mm512_set1_epi16(1)));
    }
    return vec_fma((vec)sums, vec_all(x->scale), vec_all(x->bias));
}

#include "kernels/vector/bytes.h"
#include "kernels/vector/rows.h"

void motet_use_avx512(motet_kernels *k)
{
    use_floats(k, 16);
    use_bytes(k);
    use_rows(k);
}
