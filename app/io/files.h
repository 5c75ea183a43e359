/* Whole files, and the folders that they lie in. */
#pragma once

#include "util/util.h"

/* SHA-256, in hexadecimal. */
typedef struct {
    char text[65];
} digest;

bool is_folder(const char *path);
/* False if either is missing, or `a` is NULL. */
bool is_same_file(const char *a, const char *b);
/* With one slash between them; an empty folder adds nothing. Yours. */
char *path_join(const char *folder, const char *name);
/* The way from one folder to another, such as ../photos/, with links followed. NULL if either is missing. Yours. */
char *path_between(const char *from, const char *to);
/* Makes the folders before the last slash. If it cannot, errno says why. */
bool make_parents(const char *path);
/* What a folder holds, sorted, up to a NULL; nothing if it cannot be read. */
char **folder_names(const char *folder) __attribute__((returns_nonnull));
void folder_names_free(char **names);

motet_status file_digest(const char *path, digest *sum, motet_error *err);
motet_status text_digest(const char *text, digest *sum, motet_error *err);

/* These replace what is at `path`, in one step. */
motet_status file_save_text(const char *path, const char *text, motet_error *err);
motet_status file_save_json(const char *path, const json_t *json, size_t flags, motet_error *err);
motet_status file_copy(const char *source, const char *path, motet_error *err);
/* One that is not there is no failure. */
motet_status file_remove(const char *path, motet_error *err);

/* Makes the file, and locks it until *lock is closed; that is -1 if another holds it. Its holder may delete it. On a
 * file system with no locks, it is always had. If the file cannot be made, errno says why. */
bool file_try_lock(const char *path, int *lock);
