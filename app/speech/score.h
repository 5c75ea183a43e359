/* Word and character error against expected words, counted as a transcript arrives. Both texts are compared in NFKC
 * with their case folded, and without punctuation or anything in square brackets. */
#pragma once

#include "util/util.h"

enum { SCORE_MAX_BYTES = 1 << 20, SCORE_MAX_CHARACTERS = 100000 };

typedef enum { SCORE_WORDS, SCORE_CHARACTERS, SCORE_N_UNITS } score_unit;

/* A word is its checksum, and a character its code point. Spaces are not characters. */
typedef struct {
    uint64_t *symbols[SCORE_N_UNITS];
    size_t count[SCORE_N_UNITS];
} wording;

/* From a text file that has at least one word. Free it even after a failure. */
motet_status wording_read(const char *path, wording *expected, motet_error *err);
void wording_free(wording *words);

/* It keeps none of the transcript, so that may be of any length. */
typedef struct {
    const wording *expected;
    size_t *distances[SCORE_N_UNITS]; /* From what has been heard to each beginning of what is expected. */
} score;

/* `expected` is borrowed until the score is freed. */
void score_start(score *tally, const wording *expected);
/* Whole words, in UTF-8. */
void score_hear(score *tally, const char *text);
/* The fewest substitutions, deletions and insertions. */
size_t score_errors(const score *tally, score_unit unit);
void score_free(score *tally);
