/* The vectors of avx2.h, which says what each function does, at 512 bits. */
#pragma once

#include "kernels/vector/template.h"

#include <immintrin.h>
#include <string.h>

typedef __m512 vec;
typedef __m512i ivec;

/* The shapes of the register tiles are what 32 registers hold. */
enum { LANES = 16, TILE_VECTORS = 4, BYTE_TILE_VECTORS = 4, DOT_ROWS = 6, SPIN_SUMS = 16 };

INLINE vec vec_all(float value)
{
    return _mm512_set1_ps(value);
}

INLINE __mmask16 first_lanes(int count)
{
    return (__mmask16)((1u << count) - 1);
}

INLINE vec vec_load(const float *at, int count)
{
    return count >= LANES ? _mm512_loadu_ps(at) : _mm512_maskz_loadu_ps(first_lanes(count), at);
}

INLINE void vec_store(float *at, vec v, int count)
{
    if (count >= LANES) _mm512_storeu_ps(at, v);
    else _mm512_mask_storeu_ps(at, first_lanes(count), v);
}

INLINE vec vec_load_16(const uint16_t *at, int count, motet_storage storage)
{
    __m256i bits =
        count >= LANES ? _mm256_loadu_si256((const __m256i_u *)at) : _mm256_maskz_loadu_epi16(first_lanes(count), at);
    return storage == MOTET_AS_F16 ? _mm512_cvtph_ps(bits) : (vec)_mm512_slli_epi32(_mm512_cvtepu16_epi32(bits), 16);
}

INLINE vec vec_first(vec v, int count, vec rest)
{
    return count >= LANES ? v : _mm512_mask_mov_ps(rest, first_lanes(count), v);
}

INLINE vec vec_fma(vec a, vec b, vec c)
{
    return _mm512_fmadd_ps(a, b, c);
}

INLINE vec vec_max(vec a, vec b)
{
    return _mm512_max_ps(a, b);
}

INLINE vec vec_min(vec a, vec b)
{
    return _mm512_min_ps(a, b);
}

INLINE vec vec_round(vec v)
{
    return _mm512_roundscale_ps(v, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

INLINE vec vec_power_of_two(vec n)
{
    return (vec)_mm512_slli_epi32(_mm512_cvtps_epi32(n + 127), 23);
}

INLINE float vec_largest(vec v)
{
    return _mm512_reduce_max_ps(v);
}

INLINE __m128 vec_sum_four(const vec v[4])
{
    vec ab = _mm512_unpacklo_ps(v[0], v[1]) + _mm512_unpackhi_ps(v[0], v[1]);
    vec cd = _mm512_unpacklo_ps(v[2], v[3]) + _mm512_unpackhi_ps(v[2], v[3]);
    vec all = _mm512_shuffle_ps(ab, cd, 0x44) + _mm512_shuffle_ps(ab, cd, 0xee);
    __m256 half = _mm512_castps512_ps256(all) + _mm512_extractf32x8_ps(all, 1);
    return _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1);
}

INLINE void vec_transpose_fours(vec v[4])
{
    vec low[] = {_mm512_unpacklo_ps(v[0], v[1]), _mm512_unpacklo_ps(v[2], v[3])};
    vec high[] = {_mm512_unpackhi_ps(v[0], v[1]), _mm512_unpackhi_ps(v[2], v[3])};
    v[0] = _mm512_shuffle_ps(low[0], low[1], 0x44);
    v[1] = _mm512_shuffle_ps(low[0], low[1], 0xee);
    v[2] = _mm512_shuffle_ps(high[0], high[1], 0x44);
    v[3] = _mm512_shuffle_ps(high[0], high[1], 0xee);
}

INLINE void vec_transpose(vec v[LANES])
{
    vec t[LANES];
    EACH (i, LANES) t[i] = v[i];
    EACH (i, LANES / 4) vec_transpose_fours(t + 4 * i);
    EACH (i, 4) {
        vec even_low = _mm512_shuffle_f32x4(t[i], t[i + 4], 0x88), odd_low = _mm512_shuffle_f32x4(t[i], t[i + 4], 0xdd);
        vec even_high = _mm512_shuffle_f32x4(t[i + 8], t[i + 12], 0x88);
        vec odd_high = _mm512_shuffle_f32x4(t[i + 8], t[i + 12], 0xdd);
        v[i] = _mm512_shuffle_f32x4(even_low, even_high, 0x88);
        v[i + 4] = _mm512_shuffle_f32x4(odd_low, odd_high, 0x88);
        v[i + 8] = _mm512_shuffle_f32x4(even_low, even_high, 0xdd);
        v[i + 12] = _mm512_shuffle_f32x4(odd_low, odd_high, 0xdd);
    }
}

/* ---- What vector/bytes.h needs, with VNNI or without; see avx2.c ---- */

INLINE vec load_quarters(const char **rows, size_t at)
{
    ivec all = _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i_u *)(rows[0] + at)));
    EACH (i, 3)
        all =
            _mm512_mask_broadcast_i32x4(all, 0xf0 << 4 * i, _mm_loadu_si128((const __m128i_u *)(rows[4 + 4 * i] + at)));
    return (vec)all;
}

INLINE ivec all_fours(const int8_t *values)
{
    int32_t four;
    memcpy(&four, values, sizeof four);
    return _mm512_set1_epi32(four);
}
