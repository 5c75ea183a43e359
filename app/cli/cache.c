/* motet cache. */
#include "cli/commands.h"
#include "cli/console.h"
#include "hub/kept.h"
#include "hub/space.h"
#include "io/files.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    char *cache;   /* NULL if there is no home. */
    json_t *files; /* Each with "name", "path", "bytes", "state" and "sources". */
} inventory;

/* ---- Listing ---- */

static motet_status add_cached(inventory *all, motet_error *err)
{
    char *text;
    if (motet_cache_list(&all->cache, NULL, NULL) != MOTET_OK) return MOTET_OK;
    motet_free(all->cache);
    TRY(motet_cache_list(&all->cache, &text, err));
    json_t *files = allocated(json_loads(text, 0, NULL));
    for (size_t i = 0; i < json_array_size(files); i++) {
        json_t *file = json_array_get(files, i);
        char *path = path_join(all->cache, member_text(file, "name"));
        json_object_set_new(file, "path", json_string_nocheck(path));
        json_array_append(all->files, file);
        free(path);
    }
    json_decref(files);
    motet_free(text);
    return MOTET_OK;
}

static json_t *name_sources(const json_t *sources)
{
    json_t *names = allocated(json_array());
    for (size_t i = 0; i < json_array_size(sources); i++) {
        const json_t *source = json_array_get(sources, i);
        const char *file = member_text(source, "file");
        json_array_append_new(names, json_sprintf("%s%s%s@%s", member_text(source, "repository"), file ? "/" : "",
                                                  file ? file : "", member_text(source, "commit")));
    }
    return names;
}

static void add_kept(inventory *all)
{
    json_t *folders = kept_list();
    for (size_t i = 0; i < json_array_size(folders); i++) {
        kept_model kept = kept_read(format_text("%s", json_string_value(json_array_get(folders, i))));
        json_array_append_new(
            all->files,
            allocated(json_pack("{ss sI ss so sO ss*}", "name",
                                kept.record ? member_text(kept.record, "name") : base_name(kept.folder), "bytes",
                                (json_int_t)kept_bytes(&kept), "state", "kept", "sources",
                                name_sources(json_object_get(kept.record, "sources")), "path",
                                json_array_get(folders, i), "weights", member_text(kept.record, "weights"))));
        kept_free(&kept);
    }
    json_decref(folders);
}

/* Returns the sum of the sizes. Of the files of one folder, only the first is shown. */
static int64_t add_rows(char **text, const json_t *files)
{
    int64_t n_bytes = 0;
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *file = json_array_get(files, i), *sources = json_object_get(file, "sources");
        const char *weights = member_text(file, "weights"), *last = "";
        n_bytes += (int64_t)member_number(file, "bytes");
        append_text(text, "%10s  %-10s  %s%s%s\n", in_words((int64_t)member_number(file, "bytes")).text,
                    member_text(file, "state"), member_text(file, "name"), weights ? ", " : "", weights ? weights : "");
        for (size_t s = 0; s < json_array_size(sources); s++) {
            const char *source = json_string_value(json_array_get(sources, s));
            size_t n_folder = (size_t)(base_name(source) - source);
            bool is_beside = !weights && base_name(last) == last + n_folder && !strncmp(source, last, n_folder);
            if (!is_beside) append_text(text, "%24sfrom %s\n", "", source);
            last = source;
        }
    }
    return n_bytes;
}

/* ---- Removing ---- */

static bool is_in_state(const json_t *file, const char *state)
{
    return same_text(member_text(file, "state"), state);
}

static bool is_named(const json_t *file, const char *name)
{
    return name && (same_text(name, member_text(file, "name")) || is_same_file(name, member_text(file, "path")));
}

static motet_status remove_kept(const json_t *file, motet_error *err)
{
    int lock;
    TRY(kept_lock(member_text(file, "path"), &lock, err));
    if (lock < 0)
        return FAIL(err, MOTET_IO, "%s is being pulled; wait for that, or stop it", member_text(file, "name"));
    motet_status status = kept_remove(member_text(file, "path"), true, err);
    kept_unlock(member_text(file, "path"), lock);
    return status;
}

/* A run that has a file open goes on with it, since the system frees it only when it is closed. */
static motet_status remove_chosen(const session *run, inventory *all, json_t *removed, motet_error *err)
{
    const char *name = session_flag(run, "remove");
    bool is_found = !name;
    for (size_t i = 0; i < json_array_size(all->files); i++) {
        const json_t *file = json_array_get(all->files, i);
        if (is_named(file, name) && is_in_state(file, "converting"))
            return FAIL(err, MOTET_IO, "%s is being converted; wait for that, or stop it", name);
        is_found |= is_named(file, name);
    }
    if (!is_found) return REFUSE(err, "--remove: Motet has no file or kept model \"%s\"; motet cache lists them", name);
    for (size_t i = 0; i < json_array_size(all->files);) {
        json_t *file = json_array_get(all->files, i);
        bool is_chosen =
            is_named(file, name) || (session_flag(run, "remove-all") && is_in_state(file, "ready")) ||
            ((session_flag(run, "remove-all") || session_flag(run, "remove-stale")) && is_in_state(file, "stale"));
        if (!is_chosen) {
            i++;
            continue;
        }
        TRY(is_in_state(file, "kept") ? remove_kept(file, err) : file_remove(member_text(file, "path"), err));
        json_array_append(removed, file);
        json_array_remove(all->files, i);
    }
    return MOTET_OK;
}

/* ---- The command ---- */

/* Until now they were as the system has them, which need not be UTF-8. */
static json_t *with_paths_as_text(json_t *files)
{
    for (size_t i = 0; i < json_array_size(files); i++) {
        json_t *file = json_array_get(files, i);
        json_object_set_new(file, "path", text_to_json(member_text(file, "path")));
    }
    return files;
}

static motet_status report(const session *run, const inventory *all, json_t *removed, motet_error *err)
{
    char *root = kept_root(), *text = NULL;
    if (json_array_size(removed)) {
        int64_t n_freed = add_rows(&text, removed);
        append_text(&text, "Removed %s.\n\n", in_words(n_freed).text);
    }
    int64_t n_bytes = add_rows(&text, all->files);
    append_text(&text, "%s in all.\n", in_words(n_bytes).text);
    if (all->cache) append_text(&text, "The cache is %s\n", all->cache);
    if (root) append_text(&text, "Kept models are in %s; only --remove NAME removes one.\n", root);
    json_t *result =
        json_pack("{so so sI sO sO}", "cache", text_to_json(all->cache), "kept", text_to_json(root), "bytes",
                  (json_int_t)n_bytes, "files", with_paths_as_text(all->files), "removed", with_paths_as_text(removed));
    free(root);
    return session_report(run, result, text, err);
}

static motet_status cache(session *run, motet_error *err)
{
    if (session_flag(run, "model")) return REFUSE(err, "cache takes no -m; to remove one model, use --remove NAME");
    inventory all = {.files = allocated(json_array())};
    json_t *removed = allocated(json_array());
    motet_status status = add_cached(&all, err);
    add_kept(&all);
    if (status == MOTET_OK) status = remove_chosen(run, &all, removed, err);
    if (status == MOTET_OK) status = report(run, &all, removed, err);
    json_decref(removed);
    json_decref(all.files);
    motet_free(all.cache);
    return status;
}

const cli_command cache_command = {
    .name = "cache",
    .summary = "List Motet's converted models, or remove them",
    .remark = "Downloads are in Hugging Face's cache, which it leaves alone: see motet pull --discard-source.",
    .usage = "[--remove NAME | --remove-stale | --remove-all]",
    .flags = (const cli_flag[]){{"remove", "NAME", "remove this file of the cache, or this kept model"},
                                {"remove-stale", NULL, "remove the cache's files whose sources have changed or gone"},
                                {"remove-all", NULL, "remove all the cache's files; kept models stay"},
                                {0}},
    .ignores_model = true,
    .run = cache,
};
