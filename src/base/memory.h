/* Allocation and sizes. All that the library allocates itself goes through one hook, and is freed with motet_free. */
#pragma once

#include "base/error.h"

#define MOTET_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MOTET_MIN(a, b) ((a) < (b) ? (a) : (b))
#define MOTET_MAX(a, b) ((a) > (b) ? (a) : (b))

static inline int64_t motet_ceil_div(int64_t n, int64_t unit)
{
    return (n + unit - 1) / unit;
}

static inline int64_t motet_round_up(int64_t n, int64_t unit)
{
    return motet_ceil_div(n, unit) * unit;
}

/* False if the product overflows. */
static inline bool motet_multiply(size_t a, size_t b, size_t *product)
{
    return !__builtin_mul_overflow(a, b, product);
}

/* If set, asked before each allocation; false fails it. For tests, which count allocations and make them fail. */
extern bool (*motet_allocation_hook)(size_t n_bytes);
/* Asks the hook. Call it for memory that comes from elsewhere: a backend's buffer, or pages. */
bool motet_may_allocate(size_t n_bytes);

/* Zeroed. NULL if memory is short or the size overflows; never for a count of 0. */
void *motet_alloc(size_t count, size_t size);
/* Makes room for `needed` items in the array whose pointer is at `array`. New room is not zeroed. */
bool motet_grow(void *array, size_t *capacity, size_t needed, size_t size);
/* A copy with a NUL after it. */
void *motet_copy(const void *bytes, size_t n_bytes);
char *motet_format(const char *format, ...) MOTET_PRINTF(1);

/* A growing list, such as MOTET_LIST(int32_t) ids = {0}. Free its items. */
#define MOTET_LIST(type)                                                                                               \
    struct {                                                                                                           \
        type *items;                                                                                                   \
        size_t count, capacity;                                                                                        \
    }
/* Makes room for `extra` more items. False if memory is short. */
#define MOTET_RESERVE(list, extra)                                                                                     \
    motet_grow(&(list).items, &(list).capacity, (list).count + (extra), sizeof(__typeof__(*(list).items)))
#define MOTET_PUSH(list, item) (MOTET_RESERVE(list, 1) && ((list).items[(list).count++] = (item), true))
/* Takes out the items from `first` up to `end`. */
#define MOTET_REMOVE(list, first, end)                                                                                 \
    motet_remove((list).items, &(list).count, first, end, sizeof(__typeof__(*(list).items)))
void motet_remove(void *items, size_t *count, size_t first, size_t end, size_t size);
