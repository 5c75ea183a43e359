#include "util/spelling.h"

#include "util/util.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Levenshtein's, blind to case and to the difference between - and _. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t n_b = strlen(b), *row = zeroed(n_b + 1, sizeof *row);
    for (size_t j = 0; j <= n_b; j++) row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= n_b; j++) {
            size_t replaced = diagonal + ((*a == '_' ? '-' : tolower((unsigned char)*a)) != b[j - 1]);
            size_t added = 1 + (row[j] < row[j - 1] ? row[j] : row[j - 1]);
            diagonal = row[j];
            row[j] = replaced < added ? replaced : added;
        }
    }
    size_t distance = row[n_b];
    free(row);
    return distance;
}

void spelling_offer(spelling *guess, const char *candidate)
{
    size_t length = strlen(guess->typed), distance = edit_distance(guess->typed, candidate);
    if (distance > 1 && length >= 3 && strstr(candidate, guess->typed)) distance = 1;
    if (distance > 2 + length / 8 || distance >= length || (guess->best && distance >= guess->distance)) return;
    guess->best = candidate;
    guess->distance = distance;
}
