/* Which files in the cache are Motet's own, where each came from, and whether a run could still use it. */
#include "base/hash.h"
#include "text/unicode.h"
#include "weights/cache.h"
#include "weights/gguf_keys.h"

#include <string.h>

enum { KEY_DIGITS = 16 };

/* What follows FAMILY-TYPE-KEY.gguf; NULL if the name does not start so. */
static const char *ending_of(const char *name)
{
    const char *extension = strstr(name, ".gguf");
    if (!extension || extension - name <= KEY_DIGITS) return NULL;
    const char *key = extension - KEY_DIGITS;
    bool is_keyed = key[-1] == '-' && strspn(key, "0123456789abcdef") == KEY_DIGITS;
    bool is_plain = name + strspn(name, "abcdefghijklmnopqrstuvwxyzK0123456789_-") == extension;
    return is_keyed && is_plain && strchr(name, '-') < key - 1 ? extension + strlen(".gguf") : NULL;
}

/* A path that is not UTF-8 has its other bytes replaced. Takes the text. */
static json_t *path_to_json(char *path)
{
    if (!path) return NULL;
    bool is_text = motet_utf8_valid_length(path, strlen(path)) == strlen(path);
    for (char *c = path; !is_text && *c; c++)
        if (*c & 0x80) *c = '?';
    json_t *json = json_string(path);
    motet_free(path);
    return json;
}

/* Fills in `sources`, if the file names them. */
static motet_status judge_sources(const struct gguf_context *gguf, json_t *sources, const char **state,
                                  motet_error *err)
{
    int64_t list, recorded;
    size_t count;
    *state = "ready";
    if (!motet_gguf_strings(gguf, MOTET_KEY_SOURCE_FILES, &list, &count) ||
        !motet_gguf_integer(gguf, MOTET_KEY_FILES_STAMP, &recorded))
        return MOTET_OK;
    uint64_t stamp = 0;
    for (size_t i = 0; i < count; i++) {
        const char *path = gguf_get_arr_str(gguf, list, i);
        motet_file *file;
        if (json_array_append_new(sources, path_to_json(motet_format("%s", path))) != 0 ||
            motet_file_open(path, &file, NULL) == MOTET_NO_MEMORY)
            return MOTET_OUT_OF_MEMORY(err);
        uint64_t of_file = file ? motet_file_stamp(file) : 0;
        stamp = motet_hash(stamp, &of_file, sizeof of_file);
        motet_file_close(file);
    }
    if (stamp != (uint64_t)recorded) *state = "stale";
    return MOTET_OK;
}

/* Takes over the file. *state is NULL if it is another program's. */
static motet_status judge_model(motet_file *file, json_t *sources, const char **state, motet_error *err)
{
    motet_source *model;
    motet_status status = motet_source_new(file->path, &model, err);
    if (status == MOTET_OK) status = motet_source_add_gguf(model, file, err);
    else motet_file_close(file);
    *state = status == MOTET_OK ? NULL : "stale";
    if (status == MOTET_OK && model->format == MOTET_FORMAT_MOTET)
        status = judge_sources(model->gguf, sources, state, err);
    motet_source_free(model);
    return status == MOTET_NO_MEMORY ? status : MOTET_OK;
}

static motet_status add_file(json_t *files, const char *folder, const char *name, motet_error *err)
{
    const char *ending = ending_of(name), *state = NULL;
    if (!ending || (*ending && strcmp(ending, MOTET_LOCK_ENDING) != 0 && !motet_is_unfinished_ending(ending)))
        return MOTET_OK;
    char *path = motet_format("%s/%s", folder, name);
    char *lock = motet_format("%s/%.*s" MOTET_LOCK_ENDING, folder, (int)(ending - name), name);
    json_t *sources = json_array();
    motet_file *file = NULL;
    motet_status status = path && lock && sources ? motet_file_open(path, &file, err) : MOTET_OUT_OF_MEMORY(err);
    json_int_t n_bytes = file ? (json_int_t)file->n_bytes : 0;
    if (file && !*ending) status = judge_model(file, sources, &state, err);
    else motet_file_close(file);
    if (file && *ending) state = "stale"; /* Left by a conversion that was killed, unless it is still going. */
    if (state && motet_lock_is_held(lock)) state = "converting";
    if (status == MOTET_OK && state &&
        json_array_append_new(
            files, json_pack("{ss sI ss sO}", "name", name, "bytes", n_bytes, "state", state, "sources", sources)) != 0)
        status = MOTET_OUT_OF_MEMORY(err);
    json_decref(sources);
    motet_free(lock);
    motet_free(path);
    return status == MOTET_IO ? MOTET_OK : status; /* It has just gone, or is not this user's to read. */
}

motet_status motet_cache_list(char **folder, char **json, motet_error *err)
{
    if (json) *json = NULL;
    MOTET_TRY(motet_cache_folder(folder, err));
    if (!json) return MOTET_OK;
    motet_names names = {0};
    json_t *files = json_array();
    motet_status status = MOTET_OK;
    if (motet_path_kind_of(*folder) == MOTET_PATH_FOLDER) status = motet_folder_list(*folder, &names, err);
    for (size_t i = 0; status == MOTET_OK && i < names.count; i++)
        status = add_file(files, *folder, names.items[i], err);
    if (status == MOTET_OK && !(*json = motet_json_text(files, 0))) status = MOTET_OUT_OF_MEMORY(err);
    motet_names_free(&names);
    json_decref(files);
    if (status == MOTET_OK) return status;
    motet_free(*folder);
    *folder = NULL;
    return status;
}
