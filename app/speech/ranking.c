#include "speech/ranking.h"

#include <stdlib.h>
#include <string.h>

static double error_rate(const score *tally, score_unit unit)
{
    return (double)score_errors(tally, unit) / (double)tally->expected->count[unit];
}

void ranking_describe(const score *tally, json_t *transcript)
{
    for (score_unit unit = 0; unit < SCORE_N_UNITS; unit++)
        json_object_set_new(transcript, unit == SCORE_WORDS ? "words" : "characters",
                            json_pack("{sI sI sf}", "expected", (json_int_t)tally->expected->count[unit], "errors",
                                      (json_int_t)score_errors(tally, unit), "error_rate", error_rate(tally, unit)));
}

static char *table_row(const score *tally, const char *name)
{
    char *row = NULL;
    for (score_unit unit = 0; unit < SCORE_N_UNITS; unit++) {
        char *cell = format_text("%5.1f%% %zu/%zu", 100 * error_rate(tally, unit), score_errors(tally, unit),
                                 tally->expected->count[unit]);
        append_text(&row, "%-19s ", cell);
        free(cell);
    }
    append_text(&row, "%s", name);
    for (char *at = row; (at = strpbrk(at, "\r\n"));) *at = '?'; /* A name cannot pass for a row. */
    append_text(&row, "\n");
    return row;
}

void ranking_add(ranking *list, const score *tally, const char *name, const char *json)
{
    if (!tally && !list->as_json) return;
    ranked entry = {.arrival = list->n_entries,
                    .line = list->as_json ? format_text("%s", json) : table_row(tally, name)};
    for (score_unit unit = 0; unit < SCORE_N_UNITS; unit++)
        entry.errors[unit] = tally ? score_errors(tally, unit) : SIZE_MAX;
    list->entries = array_with_room(list->entries, list->n_entries, sizeof entry);
    list->entries[list->n_entries++] = entry;
}

static int compare_entries(const void *a, const void *b)
{
    const ranked *x = a, *y = b;
    for (score_unit unit = 0; unit < SCORE_N_UNITS; unit++)
        if (x->errors[unit] != y->errors[unit]) return x->errors[unit] < y->errors[unit] ? -1 : 1;
    return (x->arrival > y->arrival) - (x->arrival < y->arrival);
}

char *ranking_text(ranking *list)
{
    char *text = format_text("%s", "");
    if (!list->n_entries) return text;
    if (!list->as_json) append_text(&text, "%-19s %-19s %s\n", "word error", "character error", "recording");
    qsort(list->entries, list->n_entries, sizeof *list->entries, compare_entries);
    for (size_t i = 0; i < list->n_entries; i++) append_text(&text, "%s", list->entries[i].line);
    return text;
}

void ranking_free(ranking *list)
{
    for (size_t i = 0; i < list->n_entries; i++) free(list->entries[i].line);
    free(list->entries);
    *list = (ranking){0};
}
