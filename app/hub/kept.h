/* Models that are kept converted, in place of their sources. They are data, and no part of any cache. Each has a
 * folder, OWNER--NAME-KEY, with two files. model-RANDOM.gguf is what motet convert --pack writes. record.json has its
 * name, file, size, types and sources, so that replacing the record replaces the model in one step. Whoever changes a
 * folder holds a flock on OWNER--NAME-KEY.lock beside it. */
#pragma once

#include "hub/repo.h"

typedef struct {
    char *folder;
    json_t *record; /* NULL if there is none that this Motet can read. */
    char *path;     /* NULL unless the model's file is there, at its size. */
    int version;    /* Of the record; 0 if there is none. */
} kept_model;

/* The folder of them all. Yours; NULL if there is no home. */
char *kept_root(void);
/* The folder for a hub name. Yours; NULL likewise. */
char *kept_folder(const hub_repo *repo);

/* What is kept under that name, or for the commit that it names; perhaps nothing. Free it even after a failure. */
motet_status kept_find(const hub_repo *repo, kept_model *kept, motet_error *err);
/* Whether it is whole, and what these settings for a "model" ask for. `name` is for the message. */
motet_status kept_check(const kept_model *kept, const char *name, const motet_params *settings, motet_error *err);
/* The commit of the model's own repository. Borrowed. */
const char *kept_commit(const kept_model *kept);
/* Reads whatever is in a folder, and takes that. */
kept_model kept_read(char *folder);
void kept_free(kept_model *kept);
/* The path of each folder, in order. Yours. */
json_t *kept_list(void);
/* Of Motet's own files in it. */
int64_t kept_bytes(const kept_model *kept);

/* *lock is -1 if another holds it. */
motet_status kept_lock(const char *folder, int *lock, motet_error *err);
/* Removes the folder too, if it is empty. */
void kept_unlock(const char *folder, int lock);

/* Under the lock: a path for a new model. Yours. */
char *kept_new_path(const char *folder);
/* Makes the file at `path` the folder's model, for good, and removes the one before. Takes `facts`, which has "name",
 * "weights", "codec-weights" and "sources". */
motet_status kept_adopt(const char *folder, const char *path, json_t *facts, motet_error *err);
/* Under the lock: removes the files but the record's own, or all. */
motet_status kept_remove(const char *folder, bool all, motet_error *err);
