/* Standard input a line at a time, without having to wait for one. */
#pragma once

#include "util/util.h"

enum { LINE_MAX_BYTES = 1 << 20 };

/* Start it zeroed, and free `bytes`. */
typedef struct {
    char *bytes;
    size_t n_bytes;
    bool at_end;
} line_reader;

/* *line is yours: UTF-8 with no line ending, or NULL if none came within `wait_ms`, which may be 0. Returns MOTET_DONE
 * after the last one. A line that is not text is MOTET_BAD_INPUT, and is passed over. */
motet_status line_read(line_reader *reader, int wait_ms, char **line, motet_error *err);
