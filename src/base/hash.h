/* FNV-1a, for telling files and names apart. Stored models and codes hold these values, so it must not change. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Start from 0, and pass each result on to hash more. */
static inline uint64_t motet_hash(uint64_t so_far, const void *bytes, size_t n_bytes)
{
    const uint64_t basis = 0xcbf29ce484222325U;
    uint64_t hash = so_far ^ basis;
    // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): it takes a number's later bytes for garbage.
    for (size_t i = 0; i < n_bytes; i++) hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3U;
    return hash ^ basis;
}

static inline uint64_t motet_hash_text(uint64_t so_far, const char *text)
{
    return motet_hash(so_far, text, strlen(text) + 1);
}
