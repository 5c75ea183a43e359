/* The library's parameters as JSON. `table` is a task's name, "engine" or "model". */
#pragma once

#include "util/util.h"

/* NULL if the table has no such parameter, or is NULL. */
const motet_param_info *param_find(const char *table, const char *name);
bool param_is_array(const motet_param_info *info);
/* 0 if it has no value. */
double param_number(const motet_params *params, const char *name);
bool param_is_on(const motet_params *params, const char *flag);
/* Null if it has no value, as arrays never do. Yours. */
json_t *param_to_json(const motet_params *params, const motet_param_info *info);
/* Null sets nothing, and is refused for a parameter that always has a value. Arrays are of floats. */
motet_status param_from_json(motet_params *params, const motet_param_info *info, const json_t *value, motet_error *err);
/* All but arrays. The copy is yours, even after a failure. */
motet_status params_copy(const char *table, const motet_params *params, motet_params **copy, motet_error *err);

/* A request's key for a parameter: top_k for top-k. Yours. */
char *param_key(const motet_param_info *info);
/* The parameter that a key stands for, spelt with _ or -. NULL for one that opens a file, which a request may not. */
const motet_param_info *param_for_key(const char *table, const char *key);
/* Sets a parameter for each key of a request that names one. Null leaves the default, and numbers and flags must be
 * JSON's own. */
motet_status params_from_request(motet_params *params, const char *table, const json_t *request, motet_error *err);
/* Makes a request's list of "phrases" what the library takes: a line for each. */
motet_status request_join_phrases(json_t *request, motet_error *err);

/* Rounded to so many significant digits, so that it equals what is read back from a file that has as many. */
json_t *number_to_json(double value, int n_digits);

enum { JSON_DIGITS = 15, FLOAT_DIGITS = 9 };
