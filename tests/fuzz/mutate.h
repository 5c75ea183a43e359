/* Mutations that keep an input's structure, which those of bytes seldom do. Each returns the new size. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* libFuzzer's own. */
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t n_bytes, size_t capacity);

/* For JSON objects, one after another, and then any bytes. */
size_t mutate_json(uint8_t *bytes, size_t n_bytes, size_t capacity);
size_t mutate_gguf(uint8_t *bytes, size_t n_bytes, size_t capacity);

/* From 0 up to `limit`, by the seed that libFuzzer gave. */
size_t mutate_below(size_t limit);
/* A number near the old one, or at some edge. */
int64_t mutate_number(int64_t old);
