/* All that the command says: results on standard output, and the rest on standard error. No control character from a
 * user's or a model's text reaches a terminal. */
#pragma once

#include "util/util.h"

void console_set_quiet(bool quiet);

/* Each adds a newline. --quiet silences only notes. */
void console_note(const char *format, ...) APP_PRINTF(1);
void console_warn(const char *format, ...) APP_PRINTF(1);
/* A note that comes in pieces. Whatever is said next starts a new line. */
void console_aside(const char *text);

/* These return MOTET_DONE if the reader has closed the pipe. */
motet_status console_print(const char *text, motet_error *err);
motet_status console_print_json(const json_t *json, motet_error *err);

/* Shows a stage's rate and the time left: in one line on a terminal, and now and then elsewhere. Stages may alternate.
 * `at_most` says that the work may end before the total. */
void console_progress(const char *stage, double done, double total, const char *unit, bool at_most);
/* Removes the line and forgets the stages. */
void console_progress_end(void);
