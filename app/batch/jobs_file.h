/* A jobs file: its lines, their ids, and which of them are a shard's. */
#pragma once

#include "util/util.h"

enum { JOBS_MAX_BYTES = 1 << 30, ID_MAX_BYTES = 1024 };

typedef struct {
    size_t index, count;
} batch_shard;

typedef struct {
    size_t number;    /* From 1, counting blank lines. */
    const char *text; /* With no NUL at its end. */
    size_t n_bytes;
    char *id;    /* Its number, if it has no id that can be read. */
    char *fault; /* Why it is not an object with an id of its own, or NULL. */
} batch_line;

typedef struct {
    char *folder; /* That its paths start from. Empty for the current one. */
    char *stem;   /* Its path less the extension, or "stdin". */
    char *text;
    batch_line *lines; /* The shard's. */
    size_t n_lines;
} jobs_file;

/* Takes I/N. */
motet_status shard_parse(const char *text, batch_shard *shard, motet_error *err);
/* Free the file even after a failure. */
motet_status jobs_file_read(const char *path, batch_shard shard, jobs_file *jobs, motet_error *err);
/* *object is yours. */
motet_status line_parse(const batch_line *line, json_t **object, motet_error *err);
void jobs_file_free(jobs_file *jobs);
