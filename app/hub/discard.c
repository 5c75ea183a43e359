#include "hub/discard.h"

#include "cli/console.h"
#include "hub/cache.h"
#include "io/files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DEEPEST = 100 }; /* A name in a repository has no more folders than this. */

/* ---- What is there ---- */

/* Adds the path of all that lies below a folder, each folder after its files. No link is followed. */
static void gather(const char *folder, int depth, json_t *paths)
{
    char **names = folder_names(folder);
    for (char **name = names; *name; name++) {
        char *path = path_join(folder, *name);
        struct stat about;
        if (lstat(path, &about) == 0 && S_ISDIR(about.st_mode) && depth < DEEPEST) gather(path, depth + 1, paths);
        json_array_append_new(paths, json_string_nocheck(path));
        free(path);
    }
    folder_names_free(names);
}

/* Yours. */
static json_t *all_below(const char *root, const char *part)
{
    json_t *paths = allocated(json_array());
    char *folder = path_join(root, part);
    gather(folder, 0, paths);
    free(folder);
    return paths;
}

static const char *path_at(const json_t *paths, size_t index)
{
    return json_string_value(json_array_get(paths, index));
}

static bool starts_with(const char *text, const char *start)
{
    return text && strncmp(text, start, strlen(start)) == 0;
}

/* ---- What others need ---- */

static bool holds_song_weights(const char *snapshot)
{
    char *path = path_join(snapshot, "config.json");
    json_t *config = hub_size_of(path) >= 0 ? json_load_file(path, JSON_DECODE_INT_AS_REAL, NULL) : NULL;
    char **names = same_text(member_text(config, "model_type"), "heartmula") ? folder_names(snapshot) : NULL;
    bool holds = false;
    for (char **name = names; name && *name; name++) holds |= strstr(*name, ".safetensors") != NULL;
    folder_names_free(names);
    json_decref(config);
    free(path);
    return holds;
}

/* The folder of a song model, even one that is still arriving, other than `own`. Yours; NULL if there is none. */
static char *other_song_model(const char *cache, const hub_repo *own)
{
    char *found = NULL, *own_snapshot = hub_cache_snapshot(cache, own, NULL), **repos = folder_names(cache);
    for (char **repo = repos; !found && *repo; repo++) {
        char *snapshots = format_text("%s/%s/snapshots", cache, *repo), **commits = folder_names(snapshots);
        for (char **commit = commits; !found && *commit; commit++) {
            char *snapshot = path_join(snapshots, *commit);
            if (!same_text(snapshot, own_snapshot) && holds_song_weights(snapshot)) found = format_text("%s", *repo);
            free(snapshot);
        }
        folder_names_free(commits);
        free(snapshots);
    }
    folder_names_free(repos);
    free(own_snapshot);
    return found;
}

/* Quantised backbones share an mmproj. */
static bool has_other_user(const char *snapshot, const json_t *paths, const hub_repo *own)
{
    bool is_used = false;
    for (size_t i = 0; !is_used && i < json_array_size(paths); i++) {
        char *name = format_text("%s/%s", own->id, path_at(paths, i) + strlen(snapshot) + 1);
        hub_repo other;
        if (hub_repo_parse(name, &other) && other.mmproj && !same_text(other.gguf, own->gguf)) {
            char *partner = path_join(snapshot, other.mmproj);
            if (hub_size_of(partner) < 0) hub_repo_fall_back(&other);
            is_used = same_text(other.mmproj, own->mmproj);
            free(partner);
        }
        hub_repo_free(&other);
        free(name);
    }
    return is_used;
}

static bool is_linked(const char *root, const char *blob, const char *except)
{
    json_t *paths = all_below(root, "snapshots");
    bool linked = false;
    for (size_t i = 0; !linked && i < json_array_size(paths); i++)
        linked = !same_text(path_at(paths, i), except) && is_same_file(path_at(paths, i), blob);
    json_decref(paths);
    return linked;
}

/* ---- Removing ---- */

static motet_status remove_counted(const char *path, int64_t *n_freed, motet_error *err)
{
    struct stat about;
    if (lstat(path, &about) != 0 || S_ISDIR(about.st_mode)) return MOTET_OK;
    TRY(file_remove(path, err));
    if (S_ISREG(about.st_mode) && about.st_nlink == 1) *n_freed += about.st_size;
    return MOTET_OK;
}

/* A link that leads anywhere but to this repository's blobs is the user's, and so is what it leads to. The blob goes
 * first, so that a kill in between leaves no bytes that nothing names. */
static motet_status remove_entry(const char *root, const char *path, int64_t *n_freed, motet_error *err)
{
    char *real = realpath(path, NULL), *blobs = path_join(root, "blobs/");
    motet_status status = MOTET_OK;
    if (starts_with(real, blobs) && !is_linked(root, real, path)) status = remove_counted(real, n_freed, err);
    if (status == MOTET_OK && (!real || starts_with(real, blobs) || same_text(real, path)))
        status = remove_counted(path, n_freed, err);
    free(blobs);
    free(real);
    return status;
}

static bool holds_text(const char *path, const char *text)
{
    char held[HUB_COMMIT_DIGITS + 1] = "";
    FILE *file = hub_size_of(path) >= 0 ? fopen(path, "re") : NULL;
    bool holds = file && fgets(held, sizeof held, file) && same_text(held, text);
    if (file) fclose(file);
    return holds;
}

/* Once a snapshot has gone, the hub's tools would take its refs for damage. Only empty folders can be removed. */
static void tidy(const char *root, const char *commit)
{
    char *snapshot = format_text("%s/snapshots/%s", root, commit), *refs = path_join(root, "refs/");
    char *absences = format_text("%s/.no_exist/%s/", root, commit);
    json_t *paths = all_below(snapshot, "");
    for (size_t i = 0; i < json_array_size(paths); i++) rmdir(path_at(paths, i));
    json_decref(paths);
    rmdir(snapshot);
    paths = is_folder(snapshot) ? NULL : all_below(root, "");
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = path_at(paths, i);
        if (starts_with(path, absences) || (starts_with(path, refs) && holds_text(path, commit))) unlink(path);
    }
    json_decref(paths);
    paths = all_below(root, "");
    bool is_bare = true;
    for (size_t i = 0; i < json_array_size(paths); i++) is_bare &= is_folder(path_at(paths, i));
    for (size_t i = 0; is_bare && i < json_array_size(paths); i++) rmdir(path_at(paths, i));
    rmdir(root);
    json_decref(paths);
    free(absences);
    free(refs);
    free(snapshot);
}

/* The config, or the GGUF, says which of the others are the model's. So it goes last, and without it none do. */
static motet_status remove_files(const char *root, const char *snapshot, const hub_repo *repo, int64_t *n_freed,
                                 motet_error *err)
{
    const char *last = repo->gguf ? repo->gguf : "config.json";
    char *last_path = path_join(snapshot, last);
    bool is_known = hub_size_of(last_path) >= 0 || !(repo->parts & HUB_WEIGHTS);
    free(last_path);
    if (!is_known) return MOTET_OK;
    json_t *paths = all_below(snapshot, "");
    const char *shared = repo->mmproj && has_other_user(snapshot, paths, repo) ? repo->mmproj : NULL;
    motet_status status = MOTET_OK;
    for (int is_last = 0; is_last < 2; is_last++) {
        for (size_t i = 0; status == MOTET_OK && i < json_array_size(paths); i++) {
            const char *name = path_at(paths, i) + strlen(snapshot) + 1;
            if (same_text(name, last) == is_last && hub_repo_wants(repo, name) && !same_text(name, shared))
                status = remove_entry(root, path_at(paths, i), n_freed, err);
        }
    }
    json_decref(paths);
    return status;
}

static motet_status discard_repo(const char *cache, hub_repo *repo, int64_t *n_freed, motet_error *err)
{
    hub_cache_recall(cache, repo);
    char *named = hub_cache_repo(cache, repo), *root = realpath(named, NULL);
    char *snapshot = root ? format_text("%s/snapshots/%s", root, repo->commit) : NULL;
    char *real = snapshot ? realpath(snapshot, NULL) : NULL;
    motet_status status = MOTET_OK;
    if (real && same_text(real, snapshot)) { /* A snapshot that is a link is somebody's own folder. */
        status = remove_files(root, snapshot, repo, n_freed, err);
        if (status == MOTET_OK) tidy(root, repo->commit);
    }
    free(real);
    free(snapshot);
    free(root);
    free(named);
    return status;
}

motet_status hub_discard(const char *cache, const json_t *sources, int64_t *n_freed, motet_error *err)
{
    char *sharer = NULL;
    motet_status status = MOTET_OK;
    for (size_t i = 0; status == MOTET_OK && !sharer && i < json_array_size(sources); i++) {
        hub_repo repo;
        if (hub_repo_from_json(json_array_get(sources, i), &repo)) status = discard_repo(cache, &repo, n_freed, err);
        if (i == 0 && json_array_size(sources) > 1) sharer = other_song_model(cache, &repo);
        hub_repo_free(&repo);
    }
    if (sharer) console_note("The codec and the tokenizer stay in %s, since %s needs them.", cache, sharer);
    free(sharer);
    return status;
}
