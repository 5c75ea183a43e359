/* The server's log: a line of JSON on standard error for each event. It holds nothing that users wrote or said. */
#pragma once

#include "util/util.h"

/* Leaves out the level "info". Call it before any thread starts. */
void log_set_quiet(bool is_quiet);
/* `level` is "info", "warning" or "error". Takes the details, an object, which may be NULL. */
void log_event(const char *level, const char *event, json_t *details);
/* The lines that were dropped because nobody was reading them. */
size_t log_n_dropped(void);
