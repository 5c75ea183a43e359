/* Takes a shard's lines through their models: one model after another, and several items at once. */
#pragma once

#include "batch/jobs_file.h"
#include "cli/session.h"

/* Prints a line for each. `n_places` bounds how many run together. Fails at the end if any of them has. */
motet_status batch_run(session *run, const jobs_file *jobs, const char *output, size_t n_places, motet_error *err);
