/* Reading parameters that were checked when they were set. A name that the task lacks is our own bug. */
#pragma once

#include "base/error.h"

#define MOTET_LAST_SEED 9007199254740991.0 /* The last whole number that JSON's readers keep exactly. */

const char *motet_params_task(const motet_params *params);
/* A copy of `params`, which must be for this task; or its defaults, for NULL. */
motet_status motet_params_for(const char *task, const motet_params *params, motet_params **copy, motet_error *err);

/* Whether `text` is one of the words of `choices`. */
bool motet_is_choice(const char *choices, const char *text);

/* Of a number, an integer or a flag. */
double motet_param_number(const motet_params *params, const char *name);
/* NULL, and a count of 0, if it was not set. */
const void *motet_param_array(const motet_params *params, const char *name, size_t *count);
