/* A song's record: the JSON beside its codes, which says how they were made. docs/songs.md gives the format. */
#pragma once

#include "util/util.h"

/* For the parameters of a "sing" or "render" task and the "model" settings. `style` may be NULL. Yours. */
json_t *record_new(const char *task, const motet_params *params, json_t *style, const char *model_name,
                   const motet_params *model_settings);
/* Adds what motet_model_describe said. */
void record_describe_model(json_t *record, const json_t *description);

/* Whether some JSON claims to be a record, of any version. */
bool record_recognised(const json_t *json);
/* The calls below need a record that was made here or has passed this. */
motet_status record_check(const json_t *record, motet_error *err);

const char *record_model(const json_t *record, const char *key);
json_t *record_setting(const json_t *record, const char *name);
/* Sets what makes the song again: for "sing" or "render", all but the seed and the codes; for "model", the weight types
 * and, if `same_model`, where its parts are. */
motet_status record_apply(const json_t *record, const char *table, bool same_model, motet_params *params,
                          motet_error *err);
motet_status record_apply_seed(const json_t *record, const char *task, motet_params *params, motet_error *err);
/* The first parameter by which two records would make different codes, length aside; or NULL. */
const char *record_difference(const json_t *a, const json_t *b);
/* For the audio file's tags. Yours. */
char *record_comment(const json_t *record);
