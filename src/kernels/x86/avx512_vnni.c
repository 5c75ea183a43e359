/* The quantised products with AVX-512 VNNI; avx2.c says what each function does. A vector holds two blocks, or one and
 * then zeros for its scale. VNNI multiplies unsigned bytes by signed ones, so the weights have 128 added, and the sums
 * begin at the activations' offset. */
#include "kernels/x86/avx512.h"

#include <string.h>

static const __mmask16 SECOND_BLOCK = 0xff00;

INLINE ivec load_halves(const void *low, const void *high)
{
    return _mm512_inserti64x4(_mm512_castsi256_si512(_mm256_loadu_si256(low)), _mm256_loadu_si256(high), 1);
}

INLINE ivec weight_bytes(motet_storage storage, const void *blocks, int n_blocks)
{
    const motet_q8_block *q8 = blocks;
    const motet_q4_block *q4 = blocks;
    if (storage == MOTET_AS_Q8_0) return load_halves(q8->values, q8[n_blocks - 1].values) ^ _mm512_set1_epi8(-128);
    ivec twice =
        _mm512_mask_broadcast_i32x4(_mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i_u *)q4->nibbles)),
                                    SECOND_BLOCK, _mm_loadu_si128((const __m128i_u *)q4[n_blocks - 1].nibbles));
    ivec nibbles = _mm512_srlv_epi64(twice, _mm512_setr_epi64(0, 0, 4, 4, 0, 0, 4, 4)) & _mm512_set1_epi8(15);
    return _mm512_add_epi8(nibbles, _mm512_set1_epi8(128 - 8));
}

INLINE vec weight_scales(motet_storage storage, const void *blocks, int n_blocks)
{
    const int16_t *scale = blocks;
    int16_t second = (int16_t)(n_blocks > 1 ? scale[motet_stored_bytes(storage, MOTET_BLOCK) / sizeof *scale] : 0);
    return _mm512_cvtph_ps(_mm256_blend_epi32(_mm256_set1_epi16(*scale), _mm256_set1_epi16(second), 0xf0));
}

typedef struct {
    ivec values, start;
    vec scales;
} activations;

INLINE activations load_activations(const motet_byte_block *x, int n_blocks)
{
    const motet_byte_block *last = x + n_blocks - 1;
    ivec offsets = _mm512_mask_blend_epi32(SECOND_BLOCK, _mm512_set1_epi32(x->offset), _mm512_set1_epi32(last->offset));
    return (activations){.values = load_halves(x->values, last->values),
                         .start = _mm512_srai_epi32(offsets, 3), /* An eighth in each of a block's lanes. */
                         .scales = _mm512_mask_blend_ps(SECOND_BLOCK, vec_all(x->scale), vec_all(last->scale))};
}

INLINE ivec block_start(const motet_byte_block *x)
{
    return _mm512_set1_epi32(x->offset);
}

INLINE ivec all_fours(const int8_t *values)
{
    int32_t four;
    memcpy(&four, values, sizeof four);
    return _mm512_set1_epi32(four);
}

INLINE ivec add_unsigned_products(ivec sums, ivec without_sign, ivec with_sign)
{
    /* Around the intrinsic, GCC 12 copies the sums to another register and back. */
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(without_sign), "v"(with_sign));
    return sums;
}

INLINE ivec add_products(ivec sums, ivec weights, ivec x)
{
    return add_unsigned_products(sums, weights, x);
}

INLINE vec to_floats(ivec v)
{
    return _mm512_cvtepi32_ps(v);
}

#include "kernels/vector/bytes.h"

void motet_use_avx512_vnni(motet_kernels *k)
{
    use_bytes(k);
}
