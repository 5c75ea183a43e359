#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool (*motet_allocation_hook)(size_t n_bytes);

bool motet_may_allocate(size_t n_bytes)
{
    return !motet_allocation_hook || motet_allocation_hook(n_bytes);
}

static bool may_allocate(size_t count, size_t size, size_t *n_bytes)
{
    if (!motet_multiply(count, size, n_bytes) || *n_bytes > PTRDIFF_MAX) return false;
    *n_bytes = MOTET_MAX(*n_bytes, 1);
    return motet_may_allocate(*n_bytes);
}

void *motet_alloc(size_t count, size_t size)
{
    size_t n_bytes;
    return may_allocate(count, size, &n_bytes) ? calloc(1, n_bytes) : NULL;
}

void motet_free(void *memory)
{
    free(memory);
}

bool motet_grow(void *array, size_t *capacity, size_t needed, size_t size)
{
    if (needed <= *capacity) return true;
    size_t wanted = MOTET_MAX(needed, MOTET_MAX(2 * *capacity, 8)), n_bytes;
    if (!may_allocate(wanted, size, &n_bytes)) return false;
    void *items;
    memcpy(&items, array, sizeof items);
    items = realloc(items, n_bytes);
    if (!items) return false;
    memcpy(array, &items, sizeof items);
    *capacity = wanted;
    return true;
}

void motet_remove(void *items, size_t *count, size_t first, size_t end, size_t size)
{
    if (first < end) memmove((char *)items + first * size, (char *)items + end * size, (*count - end) * size);
    *count -= end - first;
}

void *motet_copy(const void *bytes, size_t n_bytes)
{
    char *copy = n_bytes < SIZE_MAX ? motet_alloc(n_bytes + 1, 1) : NULL;
    if (copy && n_bytes) memcpy(copy, bytes, n_bytes);
    return copy;
}

char *motet_format(const char *format, ...)
{
    va_list args, again;
    va_start(args, format);
    va_copy(again, args);
    int length = vsnprintf(NULL, 0, format, args);
    char *text = length < 0 ? NULL : motet_alloc((size_t)length + 1, 1);
    if (text) vsnprintf(text, (size_t)length + 1, format, again);
    va_end(again);
    va_end(args);
    return text;
}
