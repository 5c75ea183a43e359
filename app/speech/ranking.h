/* Recordings in the order of their scores. */
#pragma once

#include "speech/score.h"

typedef struct {
    size_t errors[SCORE_N_UNITS], arrival;
    char *line;
} ranked;

typedef struct {
    bool as_json;
    ranked *entries;
    size_t n_entries;
} ranking;

/* Adds `words` and `characters` to a JSON transcript, each with `expected`, `errors` and `error_rate`. */
void ranking_describe(const score *tally, json_t *transcript);
/* `json` is the recording's line of JSON, and counts only `as_json`. With no score, a recording comes last there, and
 * is left out of a table. */
void ranking_add(ranking *list, const score *tally, const char *name, const char *json);
/* Fewest word errors first; then fewest character errors; then as they were added. Yours. */
char *ranking_text(ranking *list);
void ranking_free(ranking *list);
