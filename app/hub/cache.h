/* Hugging Face's cache. Each repository has a folder, models--OWNER--NAME, that holds
 *   blobs/HASH             a file's bytes, in HASH.incomplete until they are checked
 *   snapshots/COMMIT/FILE  a link to its blob
 *   refs/REVISION          a commit
 *   .no_exist/COMMIT/FILE  empty: the repository is known to lack that file
 * Whoever writes a blob holds a flock on .locks/models--OWNER--NAME/HASH.lock. */
#pragma once

#include "hub/repo.h"

/* Each path is yours. With a NULL file name, the snapshot's folder. */
char *hub_cache_repo(const char *cache, const hub_repo *repo);
char *hub_cache_snapshot(const char *cache, const hub_repo *repo, const char *file_name);
char *hub_cache_blob(const char *cache, const hub_repo *repo, const hub_file *file, const char *suffix);
char *hub_cache_lock(const char *cache, const hub_repo *repo, const hub_file *file);

/* Whether all that is needed is there; if so, fills in the commit and the family. */
bool hub_cache_find(const char *cache, hub_repo *repo);
/* Fills in what the snapshot of the repository's commit says about which files are the model's. */
void hub_cache_recall(const char *cache, hub_repo *repo);
/* Puts a whole blob into the snapshot. */
motet_status hub_cache_link(const char *cache, const hub_repo *repo, const hub_file *file, motet_error *err);
/* Once all the files are linked: records what the revision means. */
motet_status hub_cache_finish(const char *cache, const hub_repo *repo, motet_error *err);

/* -1 if it is not a file. */
int64_t hub_size_of(const char *path);
motet_status hub_make_parents(const char *path, motet_error *err);
/* From errno. */
motet_status hub_cannot_write(const char *path, motet_error *err);
