/* Numbers as files store them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Unsigned, of up to eight bytes. */
static inline uint64_t number_at(const void *bytes, size_t n_bytes, bool big_endian)
{
    uint64_t number = 0;
    for (size_t i = 0; i < n_bytes; i++)
        number = number << 8 | ((const uint8_t *)bytes)[big_endian ? i : n_bytes - 1 - i];
    return number;
}

static inline uint64_t little_at(const void *bytes, size_t n_bytes)
{
    return number_at(bytes, n_bytes, false);
}

/* The float of four or eight bytes that has these bits. */
static inline double float_from_bits(uint64_t bits, size_t n_bytes)
{
    float narrow;
    double wide;
    memcpy(&narrow, &(uint32_t){(uint32_t)bits}, sizeof narrow);
    memcpy(&wide, &bits, sizeof wide);
    return n_bytes == sizeof narrow ? narrow : wide;
}
