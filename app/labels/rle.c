/* Runs go down the columns, and start with one of zeros. From the fourth on, a run is stored as its difference from the
 * last but one. A number is signed, and takes five bits a character, the lowest first. */
#include "labels/rle.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DIGIT_BITS = 5, DIGIT = 0x1f, SIGN = 0x10, MORE = 0x20, FIRST_CHARACTER = '0', MAX_BITS = 35 };

typedef struct {
    int64_t latest[2]; /* Of zeros, and of ones. */
    size_t count;
} run_history;

static int64_t expected_run(const run_history *runs)
{
    return runs->count > 2 ? runs->latest[runs->count % 2] : 0;
}

static void write_run(FILE *text, run_history *runs, int64_t length)
{
    int64_t rest = length - expected_run(runs);
    for (bool more = true; more;) {
        int digit = (int)(rest & DIGIT);
        rest = (rest - digit) / (DIGIT + 1);
        more = rest != (digit & SIGN ? -1 : 0);
        fputc(FIRST_CHARACTER + digit + (more ? MORE : 0), text);
    }
    runs->latest[runs->count++ % 2] = length;
}

char *rle_encode(const uint8_t *mask, int width, int height)
{
    char *counts;
    size_t n_bytes;
    FILE *text = allocated(open_memstream(&counts, &n_bytes));
    run_history runs = {0};
    int64_t length = 0;
    for (int x = 0; x < width; x++) {
        for (int y = 0; y < height; y++, length++) {
            if (mask[(size_t)y * width + x] == runs.count % 2) continue;
            write_run(text, &runs, length);
            length = 0;
        }
    }
    write_run(text, &runs, length);
    return allocated(fclose(text) == 0 ? counts : NULL);
}

static bool read_number(const char **at, int64_t *number)
{
    *number = 0;
    for (int shift = 0; shift < MAX_BITS; shift += DIGIT_BITS) {
        int code = *(*at)++ - FIRST_CHARACTER;
        if (code < 0 || code > (MORE | DIGIT)) return false;
        *number += (int64_t)(code & DIGIT) << shift;
        if (code & MORE) continue;
        if (code & SIGN) *number -= (int64_t)1 << (shift + DIGIT_BITS);
        return true;
    }
    return false;
}

bool rle_decode(const char *counts, int width, int height, uint8_t *mask)
{
    int64_t done = 0, n_pixels = (int64_t)width * height, length;
    if (mask) memset(mask, 0, (size_t)n_pixels);
    for (run_history runs = {0}; *counts; done += length) {
        if (!read_number(&counts, &length)) return false;
        length += expected_run(&runs);
        if (length < 0 || length > n_pixels - done) return false;
        for (int i = (int)done; mask && runs.count % 2 && i < done + length; i++)
            mask[(size_t)(i % height) * width + i / height] = 1;
        runs.latest[runs.count++ % 2] = length;
    }
    return done == n_pixels;
}
