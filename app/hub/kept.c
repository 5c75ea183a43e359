#include "hub/kept.h"

#include "hub/cache.h"
#include "io/files.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HEX8 "[0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f]"

enum { VERSION = 1 };
static const char FORMAT[] = "motet-kept-model", RECORD[] = "record.json";

/* ---- Places ---- */

char *kept_root(void)
{
    static const char *const places[][2] = {
        {"MOTET_DATA", "models"}, {"XDG_DATA_HOME", "motet/models"}, {"HOME", ".local/share/motet/models"}};
    for (size_t i = 0; i < COUNT(places); i++) {
        const char *folder = getenv(places[i][0]);
        if (folder && *folder) return path_join(folder, places[i][1]);
    }
    return NULL;
}

char *kept_folder(const hub_repo *repo)
{
    char *folder = kept_root();
    if (!folder) return NULL;
    /* What stood in for a missing pin must not answer to that pin by name. */
    char *key = format_text("%s/%s@%s%s", repo->id, repo->gguf ? repo->gguf : "", repo->revision,
                            repo->pinned ? " (pinned)" : "");
    int n_owner = (int)strcspn(repo->id, "/");
    append_text(&folder, "/%.*s--%s-%016" PRIx64, n_owner, repo->id, repo->id + n_owner + 1,
                checksum(key, strlen(key)));
    free(key);
    return folder;
}

/* A model, or what is left of a write that was killed. */
static bool is_own_file(const char *name)
{
    return !fnmatch("model-" HEX8 ".gguf", name, 0) || !fnmatch("model-" HEX8 ".gguf." HEX8 ".part", name, 0) ||
           !fnmatch(".motet-" HEX8 HEX8 ".part", name, 0);
}

json_t *kept_list(void)
{
    char *root = kept_root();
    json_t *folders = allocated(json_array());
    char **names = root ? folder_names(root) : NULL;
    for (char **name = names; name && *name; name++) {
        char *folder = path_join(root, *name);
        if (!fnmatch("*--*-" HEX8 HEX8, *name, 0) && is_folder(folder))
            json_array_append_new(folders, json_string_nocheck(folder));
        free(folder);
    }
    folder_names_free(names);
    free(root);
    return folders;
}

/* ---- Reading ---- */

static bool is_sound(const json_t *record)
{
    const json_t *sources = json_object_get(record, "sources");
    const char *file = member_text(record, "file");
    bool sound = file && is_own_file(file) && member_text(record, "name") && member_text(record, "weights") &&
                 json_array_size(sources);
    for (size_t i = 0; sound && i < json_array_size(sources); i++) {
        hub_repo repo;
        sound = hub_repo_from_json(json_array_get(sources, i), &repo);
        hub_repo_free(&repo);
    }
    return sound;
}

kept_model kept_read(char *folder)
{
    kept_model kept = {.folder = folder};
    char *path = path_join(folder, RECORD);
    json_t *record = hub_size_of(path) >= 0 ? json_load_file(path, 0, NULL) : NULL;
    free(path);
    if (same_text(member_text(record, "format"), FORMAT))
        kept.version = (int)json_integer_value(json_object_get(record, "version"));
    if (kept.version != VERSION || !is_sound(record)) {
        json_decref(record);
        return kept;
    }
    kept.record = record;
    path = path_join(folder, member_text(record, "file"));
    if ((double)hub_size_of(path) == member_number(record, "bytes")) kept.path = path;
    else free(path);
    return kept;
}

void kept_free(kept_model *kept)
{
    json_decref(kept->record);
    free(kept->path);
    free(kept->folder);
    *kept = (kept_model){0};
}

static const json_t *own_source(const kept_model *kept)
{
    return json_array_get(json_object_get(kept->record, "sources"), 0);
}

const char *kept_commit(const kept_model *kept)
{
    return member_text(own_source(kept), "commit");
}

static bool is_named_by_commit(const kept_model *kept, const hub_repo *repo)
{
    return kept->record && same_text(member_text(own_source(kept), "repository"), repo->id) &&
           same_text(member_text(own_source(kept), "file"), repo->gguf) &&
           hub_names_commit(repo->revision, kept_commit(kept));
}

motet_status kept_find(const hub_repo *repo, kept_model *kept, motet_error *err)
{
    char *folder = kept_folder(repo);
    *kept = folder ? kept_read(folder) : (kept_model){0};
    if (kept->version > VERSION)
        return FAIL(err, MOTET_BAD_MODEL,
                    "%s is in version %d of Motet's format, and this Motet reads up to %d; update it", kept->folder,
                    kept->version, VERSION);
    json_t *folders = kept->record ? NULL : kept_list();
    for (size_t i = 0; i < json_array_size(folders); i++) {
        kept_model other = kept_read(format_text("%s", json_string_value(json_array_get(folders, i))));
        if (is_named_by_commit(&other, repo)) {
            kept_free(kept);
            *kept = other;
            break;
        }
        kept_free(&other);
    }
    json_decref(folders);
    return MOTET_OK;
}

motet_status kept_check(const kept_model *kept, const char *name, const motet_params *settings, motet_error *err)
{
    static const char *const flags[] = {"weights", "codec-weights", "codec", "tokenizer"};
    if (!kept->path)
        return FAIL(err, MOTET_BAD_MODEL,
                    "the model in %s is missing or cut short; make it again: motet pull --discard-source -m %s",
                    kept->folder, name);
    for (size_t i = 0; settings && i < COUNT(flags); i++) {
        const char *wanted = motet_params_get(settings, flags[i]), *held = member_text(kept->record, flags[i]);
        if (!wanted || same_text(wanted, held) || (!held && same_text(flags[i], "codec-weights"))) continue;
        char *quoted = shell_quoted(wanted);
        error_write(err,
                    "%s is kept only as it was converted, with %s %s; leave out --%s, or download its source again: "
                    "motet pull -m %s --%s %s",
                    name, held ? held : "its own", flags[i], flags[i], name, flags[i], quoted);
        free(quoted);
        return MOTET_BAD_INPUT;
    }
    return MOTET_OK;
}

int64_t kept_bytes(const kept_model *kept)
{
    int64_t n_bytes = 0;
    char **names = folder_names(kept->folder);
    for (char **name = names; *name; name++) {
        char *path = path_join(kept->folder, *name);
        if (is_own_file(*name) && hub_size_of(path) > 0) n_bytes += hub_size_of(path);
        free(path);
    }
    folder_names_free(names);
    return n_bytes;
}

/* ---- Changing ---- */

static motet_status cannot_change(const char *path, motet_error *err)
{
    return FAIL(err, MOTET_IO, "cannot write %s: %s; MOTET_DATA chooses where converted models are kept", path,
                strerror(errno));
}

motet_status kept_lock(const char *folder, int *lock, motet_error *err)
{
    char *path = format_text("%s.lock", folder);
    motet_status status = make_parents(path) && file_try_lock(path, lock) ? MOTET_OK : cannot_change(path, err);
    free(path);
    return status;
}

void kept_unlock(const char *folder, int lock)
{
    char *path = format_text("%s.lock", folder);
    rmdir(folder);
    unlink(path);
    close(lock);
    free(path);
}

char *kept_new_path(const char *folder)
{
    return format_text("%s/model-%08" PRIx32 ".gguf", folder, (uint32_t)random_bits());
}

/* The names in a folder reach the disk apart from its files. */
static motet_status sync_folder(const char *folder, const char *way, motet_error *err)
{
    char *path = path_join(folder, way);
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool is_synced = descriptor >= 0 && (fsync(descriptor) == 0 || errno == EINVAL);
    motet_status status = is_synced ? MOTET_OK : cannot_change(folder, err);
    if (descriptor >= 0) close(descriptor);
    free(path);
    return status;
}

motet_status kept_adopt(const char *folder, const char *path, json_t *facts, motet_error *err)
{
    json_t *record = allocated(json_pack("{ss si ss sI}", "format", FORMAT, "version", VERSION, "file", base_name(path),
                                         "bytes", (json_int_t)hub_size_of(path)));
    json_object_update_new(record, facts);
    char *record_path = path_join(folder, RECORD);
    motet_status status = file_save_json(record_path, record, JSON_INDENT(2), err);
    free(record_path);
    json_decref(record);
    TRY(status);
    TRY(sync_folder(folder, ".", err));
    TRY(sync_folder(folder, "..", err));
    return kept_remove(folder, false, err);
}

static motet_status remove_file(const char *folder, const char *name, motet_error *err)
{
    char *path = path_join(folder, name);
    motet_status status = file_remove(path, err);
    free(path);
    return status;
}

motet_status kept_remove(const char *folder, bool all, motet_error *err)
{
    if (all) TRY(remove_file(folder, RECORD, err));
    kept_model kept = kept_read(format_text("%s", folder));
    char **names = folder_names(folder);
    motet_status status = MOTET_OK;
    for (char **name = names; status == MOTET_OK && *name; name++)
        if (is_own_file(*name) && !same_text(*name, member_text(kept.record, "file")))
            status = remove_file(folder, *name, err);
    folder_names_free(names);
    kept_free(&kept);
    return status;
}
