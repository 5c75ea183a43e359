/* The vectors that the files in vector/ are written in, at 256 bits. */
#pragma once

#include "kernels/vector/template.h"

#include <immintrin.h>

typedef __m256 vec;
typedef __m256i ivec;

/* The shapes of the register tiles are what 16 registers hold. */
enum { LANES = 8, TILE_VECTORS = 2, BYTE_TILE_VECTORS = 1, DOT_ROWS = 3, SPIN_SUMS = 12 };

INLINE vec vec_all(float value)
{
    return _mm256_set1_ps(value);
}

INLINE ivec first_lanes(int count)
{
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

/* These touch only the first `count` values, which is above 0 and may be above LANES. The other lanes load as 0. */

INLINE vec vec_load(const float *at, int count)
{
    return count >= LANES ? _mm256_loadu_ps(at) : _mm256_maskload_ps(at, first_lanes(count));
}

INLINE void vec_store(float *at, vec v, int count)
{
    if (count >= LANES) _mm256_storeu_ps(at, v);
    else _mm256_maskstore_ps(at, first_lanes(count), v);
}

INLINE vec vec_load_16(const uint16_t *at, int count, motet_storage storage)
{
    __m128i bits;
    if (count >= LANES) {
        bits = _mm_loadu_si128((const __m128i_u *)at);
    } else {
        bits = _mm_setzero_si128();
        while (count > 0) bits = _mm_insert_epi16(_mm_slli_si128(bits, 2), (int16_t)at[--count], 0);
    }
    return storage == MOTET_AS_F16 ? _mm256_cvtph_ps(bits) : (vec)_mm256_slli_epi32(_mm256_cvtepu16_epi32(bits), 16);
}

/* The first `count` lanes of v, and the others of `rest`. */
INLINE vec vec_first(vec v, int count, vec rest)
{
    return count >= LANES ? v : _mm256_blendv_ps(rest, v, (vec)first_lanes(count));
}

INLINE vec vec_fma(vec a, vec b, vec c)
{
    return _mm256_fmadd_ps(a, b, c);
}

/* Both give b where either is NaN. */

INLINE vec vec_max(vec a, vec b)
{
    return _mm256_max_ps(a, b);
}

INLINE vec vec_min(vec a, vec b)
{
    return _mm256_min_ps(a, b);
}

INLINE vec vec_round(vec v)
{
    return _mm256_round_ps(v, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

/* For whole n from -126 to 127; and 0 for -127. */
INLINE vec vec_power_of_two(vec n)
{
    return (vec)_mm256_slli_epi32(_mm256_cvtps_epi32(n + 127), 23);
}

INLINE float vec_largest(vec v)
{
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return _mm_max_ss(half, _mm_movehdup_ps(half))[0];
}

/* Lane i of the result is the sum of v[i]. */
INLINE __m128 vec_sum_four(const vec v[4])
{
    vec ab = _mm256_unpacklo_ps(v[0], v[1]) + _mm256_unpackhi_ps(v[0], v[1]);
    vec cd = _mm256_unpacklo_ps(v[2], v[3]) + _mm256_unpackhi_ps(v[2], v[3]);
    vec all = _mm256_shuffle_ps(ab, cd, 0x44) + _mm256_shuffle_ps(ab, cd, 0xee);
    return _mm256_castps256_ps128(all) + _mm256_extractf128_ps(all, 1);
}

/* Within each 16 bytes. */
INLINE void vec_transpose_fours(vec v[4])
{
    vec low[] = {_mm256_unpacklo_ps(v[0], v[1]), _mm256_unpacklo_ps(v[2], v[3])};
    vec high[] = {_mm256_unpackhi_ps(v[0], v[1]), _mm256_unpackhi_ps(v[2], v[3])};
    v[0] = _mm256_shuffle_ps(low[0], low[1], 0x44);
    v[1] = _mm256_shuffle_ps(low[0], low[1], 0xee);
    v[2] = _mm256_shuffle_ps(high[0], high[1], 0x44);
    v[3] = _mm256_shuffle_ps(high[0], high[1], 0xee);
}

INLINE void vec_transpose(vec v[LANES])
{
    vec t[LANES];
    EACH (i, LANES) t[i] = v[i];
    EACH (i, LANES / 4) vec_transpose_fours(t + 4 * i);
    EACH (i, 4) {
        v[i] = _mm256_permute2f128_ps(t[i], t[i + 4], 0x20);
        v[i + 4] = _mm256_permute2f128_ps(t[i], t[i + 4], 0x31);
    }
}
