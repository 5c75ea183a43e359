/* The files of this folder are compiled once for each instruction set, after a header that defines its vectors. An
 * INLINE function is a template: called with constants, its loops unroll and its arrays become registers. */
#pragma once

#include "base/memory.h"
#include "kernels/levels.h"

#define INLINE static inline __attribute__((always_inline))

/* A loop whose count is a small constant by the time it is compiled. */
#define EACH(i, count) _Pragma("GCC unroll 20") for (int(i) = 0; (i) < (count); (i)++)

/* Calls a template with `count`, which is from 1 to `most` (at most 6), as a constant last argument. */
#define FOR_CONSTANT(count, most, template, ...)                                                                       \
    do {                                                                                                               \
        if ((count) == (most)) template(__VA_ARGS__, most);                                                            \
        else if ((count) == 1) template(__VA_ARGS__, 1);                                                               \
        else if ((most) > 2 && (count) == 2) template(__VA_ARGS__, 2);                                                 \
        else if ((most) > 3 && (count) == 3) template(__VA_ARGS__, 3);                                                 \
        else if ((most) > 4 && (count) == 4) template(__VA_ARGS__, 4);                                                 \
        else if ((most) > 5) template(__VA_ARGS__, 5);                                                                 \
    } while (0)

#ifdef __aarch64__
#define VECTOR_REGISTER "w"
#else
#define VECTOR_REGISTER "v"
#endif

/* The compiler must hold the vector in a register; and, after OPAQUE, knows nothing of its value. */
#define USED(vector) __asm__ volatile("" : : VECTOR_REGISTER(vector))
#define OPAQUE(vector) __asm__ volatile("" : "+" VECTOR_REGISTER(vector))
#define OPAQUE_POINTER(pointer) __asm__ volatile("" : "+r"(pointer))

/* Into the second-level cache. The address need not be valid. */
INLINE void prefetch(const void *at, ptrdiff_t ahead)
{
    __builtin_prefetch((const void *)((uintptr_t)at + ahead), 0, 2); // NOLINT(performance-no-int-to-ptr): see above
}
