/* Fitting jobs into their devices' memory, before any work. */
#pragma once

#include "engine/engine.h"

/* Sets job->economy to the first that fits beside the running jobs, and unloads idle weights that are in its way.
 * After MOTET_NO_MEMORY, *may_wait says whether it would fit with its devices to itself. */
motet_status motet_budget_fit(motet_job *job, bool *may_wait, motet_error *err);

/* Adds "peak_bytes" and "memory" to a description of a model that is planned, and need not be loaded. False if
 * memory is short. */
bool motet_budget_describe(motet_model *model, json_t *description);
