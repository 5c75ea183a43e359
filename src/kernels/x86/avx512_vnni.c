/* The quantised products with AVX-512 VNNI; avx2.c says what each function does. VNNI multiplies unsigned bytes by
 * signed ones, which is why packed weights have 128 added. A nibble in a byte's high half is such a weight too, sixteen
 * times over. */
#include "kernels/x86/avx512.h"

INLINE ivec weight_words(motet_storage storage, const char *at, bool is_high)
{
    ivec words = _mm512_loadu_si512(at);
    if (storage == MOTET_AS_Q8_0) return words;
    return (is_high ? words : _mm512_slli_epi32(words, 4)) & _mm512_set1_epi8(-16);
}

INLINE vec weight_scales(motet_storage storage, const uint16_t *at)
{
    vec scales = vec_load_16(at, LANES, MOTET_AS_F16);
    return scales * (storage == MOTET_AS_Q8_0 ? 1 : 0x1p-4f);
}

INLINE ivec block_start(motet_storage storage, const motet_byte_block *x)
{
    (void)storage;
    return _mm512_set1_epi32(x->start);
}

INLINE ivec add_unsigned_products(ivec sums, ivec without_sign, ivec with_sign)
{
    /* Around the intrinsic, GCC 12 copies the sums to another register and back. */
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(without_sign), "v"(with_sign));
    return sums;
}

INLINE ivec add_products(motet_storage storage, ivec sums, ivec weights, ivec x)
{
    (void)storage;
    return add_unsigned_products(sums, weights, x);
}

INLINE vec scaled(motet_storage storage, ivec sums, const motet_byte_block *x)
{
    (void)storage;
    return vec_fma((vec)sums, vec_all(x->scale), vec_all(x->bias));
}

#include "kernels/vector/bytes.h"

void motet_use_avx512_vnni(motet_kernels *k)
{
    use_bytes(k);
}
