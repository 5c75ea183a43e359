/* Writing files that appear whole or not at all, and writing to standard output. */
#pragma once

#include "util/util.h"

typedef struct {
    char *path;      /* As the user named it. */
    char *target;    /* With links followed. */
    char *temporary; /* The file's name until it is committed, if it needs one. */
    int descriptor;
} output_file;

/* The kind, the time and a random part, such as song-20260102-030405-a1b2. Yours. */
char *output_new_stem(const char *kind);
/* Nothing shows at `path` yet. A path that cannot be written is MOTET_BAD_INPUT. */
motet_status output_open(const char *path, output_file **file, motet_error *err);
/* Whether output_open would succeed. */
motet_status output_check(const char *path, motet_error *err);
motet_status output_write(output_file *file, uint64_t offset, const void *bytes, size_t n_bytes, motet_error *err);
/* Waits for the disk, which is when some file systems first say that they are full. */
motet_status output_sync(output_file *file, motet_error *err);
/* Gives the file its name, in one step. Without `replace`, fails if the name is taken. Writing may go on afterwards. */
motet_status output_commit(output_file *file, bool replace, motet_error *err);
/* Makes NAME.EXT into NAME.partial.EXT, so that work that was cut short can be committed and replace no whole file. */
void output_mark_partial(output_file *file);
/* Discards a file that was not committed. */
void output_close(output_file *file);

/* Unbuffered. Returns MOTET_DONE if the reader has closed the pipe. */
motet_status output_print(const void *bytes, size_t n_bytes, motet_error *err);
/* For a file that is not an output_file. If it cannot, errno says why. */
bool write_all_at(int descriptor, uint64_t offset, const void *bytes, size_t n_bytes);
