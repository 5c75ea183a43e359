/* The kernels with NEON and its dot products; x86/avx2.c says what each function does. SDOT multiplies signed bytes, so
 * Q8_0's weights lose their 128 as they are loaded. Nibbles are small enough to keep their 8. */
#include "kernels/arm/neon.h"

#include <string.h>

INLINE vec load_quarters(const char **rows, size_t at)
{
    return (vec)vld1q_u8((const uint8_t *)rows[0] + at);
}

INLINE ivec weight_words(motet_storage storage, const char *at, bool is_high)
{
    uint8x16_t bytes = vld1q_u8((const uint8_t *)at);
    if (storage == MOTET_AS_Q8_0) return (ivec)(bytes ^ 128);
    return (ivec)(is_high ? bytes >> 4 : bytes & 15);
}

INLINE vec weight_scales(motet_storage storage, const uint16_t *at)
{
    (void)storage;
    return vec_load_16(at, LANES, MOTET_AS_F16);
}

INLINE ivec block_start(motet_storage storage, const motet_byte_block *x)
{
    return vdupq_n_s32(storage == MOTET_AS_Q8_0 ? 0 : (x->start - MOTET_ORIGIN_BITS) >> 4);
}

/* Only the first lane is set, by a plain load: add_products multiplies by that lane. */
INLINE ivec all_fours(const int8_t *values)
{
    /* Volatile, or GCC loads a whole block early and copies it to the stack. */
    typedef const volatile float __attribute__((may_alias)) four_bytes;
    ivec first;
    __asm__("" : "=w"(first) : "0"(*(four_bytes *)values));
    return first;
}

/* Only the probe calls it, and signs make no difference to speed. */
INLINE ivec add_unsigned_products(ivec sums, ivec without_sign, ivec with_sign)
{
    return vdotq_s32(sums, (int8x16_t)without_sign, (int8x16_t)with_sign);
}

INLINE ivec add_products(motet_storage storage, ivec sums, ivec weights, ivec x)
{
    (void)storage;
    /* Around the intrinsic, GCC 12 copies the sums from register to register. */
    __asm__("sdot %0.4s, %1.16b, %2.4b[0]" : "+w"(sums) : "w"(weights), "w"(x));
    return sums;
}

/* Converting is no dearer than copying the bias, which FMLA would overwrite. */
INLINE vec scaled(motet_storage storage, ivec sums, const motet_byte_block *x)
{
    (void)storage;
    return vcvtq_f32_s32(sums) * x->scale;
}

#include "kernels/vector/bytes.h"
#include "kernels/vector/rows.h"

static void quantise(motet_byte_block *y, const float *x, int n_blocks)
{
    for (; n_blocks > 0; n_blocks--, y++, x += MOTET_BLOCK) {
        vec values[MOTET_BLOCK / LANES], peaks = vec_all(0);
        EACH (v, MOTET_BLOCK / LANES) {
            values[v] = vec_load(x + v * LANES, LANES);
            peaks = vec_max(peaks, vabsq_f32(values[v]));
        }
        float peak = vec_largest(peaks);
        peak += 0 * peak; /* Infinity becomes NaN. */
        float factor = peak > MOTET_LEAST_PEAK ? 127 / peak : 0;
        int32_t total = 0, magnitude = 0;
        EACH (half, 2) {
            int16x8_t whole[4];
            EACH (v, 4) whole[v] = (int16x8_t)vcvtnq_s32_f32(values[4 * half + v] * factor);
            int8x16_t bytes =
                vuzp1q_s8((int8x16_t)vuzp1q_s16(whole[0], whole[1]), (int8x16_t)vuzp1q_s16(whole[2], whole[3]));
            vst1q_s8(y->values + half * sizeof bytes, bytes);
            total += vaddlvq_s8(bytes);
            magnitude += vaddlvq_s8(vabsq_s8(bytes));
        }
        motet_describe_block(y, peak, total, magnitude);
    }
}

void motet_use_neon(motet_kernels *k)
{
    use_floats(k, 2 * DOT_ROWS);
    use_bytes(k);
    use_rows(k);
    k->quantise = quantise;
}
