/* The vectors of x86/avx2.h, which says what each function does, at NEON's 128 bits. */
#pragma once

#include "kernels/vector/template.h"

#include <arm_neon.h>

typedef float32x4_t vec;
typedef int32x4_t ivec;

/* The shapes of the register tiles are what 32 registers hold. */
enum { LANES = 4, TILE_VECTORS = 4, BYTE_TILE_VECTORS = 4, DOT_ROWS = 6, SPIN_SUMS = 20 };

INLINE vec vec_all(float value)
{
    return vdupq_n_f32(value);
}

/* There are no masked loads or stores. */

INLINE vec vec_load(const float *at, int count)
{
    if (count >= LANES) return vld1q_f32(at);
    return (vec){at[0], count > 1 ? at[1] : 0, count > 2 ? at[2] : 0, 0};
}

INLINE void vec_store(float *at, vec v, int count)
{
    if (count >= LANES) {
        vst1q_f32(at, v);
        return;
    }
    at[0] = v[0];
    if (count > 1) at[1] = v[1];
    if (count > 2) at[2] = v[2];
}

INLINE vec vec_load_16(const uint16_t *at, int count, motet_storage storage)
{
    uint16x4_t bits =
        count >= LANES ? vld1_u16(at) : (uint16x4_t){at[0], count > 1 ? at[1] : 0, count > 2 ? at[2] : 0, 0};
    return storage == MOTET_AS_F16 ? vcvt_f32_f16(vreinterpret_f16_u16(bits)) : (vec)vshll_n_u16(bits, 16);
}

INLINE vec vec_first(vec v, int count, vec rest)
{
    return count >= LANES ? v : vbslq_f32(vcltq_s32((ivec){0, 1, 2, 3}, vdupq_n_s32(count)), v, rest);
}

INLINE vec vec_fma(vec a, vec b, vec c)
{
    return vfmaq_f32(c, a, b);
}

/* Both give NaN where either is NaN. The templates count on that only for b. */

INLINE vec vec_max(vec a, vec b)
{
    return vmaxq_f32(a, b);
}

INLINE vec vec_min(vec a, vec b)
{
    return vminq_f32(a, b);
}

INLINE vec vec_round(vec v)
{
    return vrndnq_f32(v);
}

INLINE vec vec_power_of_two(vec n)
{
    return (vec)vshlq_n_s32(vcvtq_s32_f32(n + 127), 23);
}

INLINE float vec_largest(vec v)
{
    return vmaxvq_f32(v);
}

INLINE vec vec_sum_four(const vec v[4])
{
    return vpaddq_f32(vpaddq_f32(v[0], v[1]), vpaddq_f32(v[2], v[3]));
}

INLINE void vec_transpose_fours(vec v[4])
{
    vec low[] = {vzip1q_f32(v[0], v[2]), vzip1q_f32(v[1], v[3])};
    vec high[] = {vzip2q_f32(v[0], v[2]), vzip2q_f32(v[1], v[3])};
    v[0] = vzip1q_f32(low[0], low[1]);
    v[1] = vzip2q_f32(low[0], low[1]);
    v[2] = vzip1q_f32(high[0], high[1]);
    v[3] = vzip2q_f32(high[0], high[1]);
}

INLINE void vec_transpose(vec v[LANES])
{
    vec_transpose_fours(v);
}
