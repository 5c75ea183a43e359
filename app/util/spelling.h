/* The likeliest meaning of a mistyped word. */
#pragma once

#include <stddef.h>

/* Set `typed`, offer each candidate, then read `best`, which may be NULL. */
typedef struct {
    const char *typed, *best;
    size_t distance;
} spelling;

void spelling_offer(spelling *guess, const char *candidate);
