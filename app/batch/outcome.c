#include "batch/outcome.h"

#include "song/codes.h"
#include "util/params.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RESULT_NAME "result.json"
#define ERROR_NAME "error.json"
#define RESULT_FORMAT "motet-batch-result"
#define ERROR_FORMAT "motet-batch-error"
enum { VERSION = 1, PLAIN_MAX_BYTES = 64, HINT_MAX_BYTES = 40 };

/* ---- Names ---- */

/* Windows and its shared disks keep these for devices, whatever extension follows. */
static bool is_device_name(const char *id)
{
    static const char *const patterns[] = {"con", "prn", "aux", "nul", "com[0-9]", "lpt[0-9]"};
    char *stem = allocated(strndup(id, strcspn(id, ".")));
    bool found = false;
    for (size_t i = 0; i < COUNT(patterns); i++) found |= fnmatch(patterns[i], stem, 0) == 0;
    free(stem);
    return found;
}

static bool is_plain(const char *id)
{
    size_t length = strspn(id, "abcdefghijklmnopqrstuvwxyz0123456789_-.");
    return !id[length] && length <= PLAIN_MAX_BYTES && !strchr(".-", id[0]) && id[length - 1] != '.' &&
           !is_device_name(id);
}

/* An id that is not plain gives a hint of itself and its digest, after a sign that no plain id has. */
char *outcome_folder(const char *output, const char *id)
{
    if (is_plain(id)) return path_join(output, id);
    digest sum;
    text_digest(id, &sum, NULL); /* If OpenSSL fails here, it fails for the fingerprint too, before any work. */
    char *hint = allocated(strndup(id, HINT_MAX_BYTES));
    for (char *at = hint; *at; at++)
        if (!isascii(*at) || !(isalnum(*at) || (*at == '-' && at > hint))) *at = '_';
    char *folder = path_join(output, hint);
    append_text(&folder, "+%.16s", sum.text);
    free(hint);
    return folder;
}

/* ---- Saved results ---- */

motet_status outcome_fingerprint(const batch_request *request, json_t *model, digest *sum, motet_error *err)
{
    json_t *inputs = allocated(json_array());
    json_t *all = allocated(json_pack("{sO so sO}", "line", request->values, "inputs", inputs, "model", model));
    motet_status status = MOTET_OK;
    for (size_t i = 0; status == MOTET_OK && i < request->n_inputs; i++) {
        status = file_digest(request->inputs[i], sum, err);
        json_array_append_new(inputs, json_string(sum->text));
    }
    char *text = allocated(json_dumps(all, JSON_COMPACT | JSON_SORT_KEYS | JSON_REAL_PRECISION(JSON_DIGITS)));
    if (status == MOTET_OK) status = text_digest(text, sum, err);
    free(text);
    json_decref(all);
    return status;
}

static bool is_there(const char *folder, const char *name)
{
    char *path = path_join(folder, name);
    bool found = access(path, F_OK) == 0;
    free(path);
    return found;
}

static void remove_file(const char *folder, const char *name)
{
    char *path = path_join(folder, name);
    unlink(path);
    free(path);
}

static json_t *load(const char *folder, const char *name)
{
    char *path = path_join(folder, name);
    json_t *saved = json_load_file(path, 0, NULL);
    free(path);
    return saved;
}

static motet_status save(const char *folder, const char *name, const json_t *json, motet_error *err)
{
    char *path = path_join(folder, name);
    make_parents(path); /* Writing the file says what is wrong. */
    motet_status status = file_save_json(path, json, JSON_INDENT(2), err);
    free(path);
    return status;
}

/* The objects that name an item's files: the result and its takes. Yours. */
static json_t *path_holders(const json_t *result)
{
    json_t *holders = allocated(json_pack("[O]", result));
    json_array_extend(holders, json_object_get(result, "takes"));
    return holders;
}

static const char *const path_keys[] = {"audio", "codes", "output"};

/* A saved result has bare names, and "." for the folder itself, so that the folder can be moved. */
static void move_paths(json_t *result, const char *folder, bool to_bare_names)
{
    json_t *holders = path_holders(result), *holder, *whole = text_to_json(folder);
    size_t i;
    json_array_foreach (holders, i, holder) {
        for (const char *const *key = path_keys; key < path_keys + COUNT(path_keys); key++) {
            const char *path = member_text(holder, *key);
            if (!path) continue;
            char *moved = to_bare_names
                              ? format_text("%s", same_text(path, json_string_value(whole)) ? "." : base_name(path))
                          : same_text(path, ".") ? format_text("%s", folder)
                                                 : path_join(folder, path);
            json_object_set_new(holder, *key, text_to_json(moved));
            free(moved);
        }
    }
    json_decref(whole);
    json_decref(holders);
}

json_t *outcome_find(const char *folder, const digest *fingerprint)
{
    json_t *saved = load(folder, RESULT_NAME), *names = json_object_get(saved, "files"), *name;
    json_t *result = json_object_get(saved, "result");
    bool holds = same_text(member_text(saved, "format"), RESULT_FORMAT) && member_number(saved, "version") == VERSION &&
                 same_text(member_text(saved, "fingerprint"), fingerprint->text) && json_is_object(result) &&
                 json_is_array(names);
    size_t i;
    json_array_foreach (names, i, name)
        holds = holds && json_is_string(name) && is_there(folder, json_string_value(name));
    result = holds ? json_incref(result) : NULL;
    json_decref(saved);
    if (result) move_paths(result, folder, false);
    return result;
}

/* ---- Saving ---- */

/* Whether a file is JSON that Motet did not write. What is not JSON at all is taken to be ours, damaged. */
static bool is_foreign(const char *folder, const char *name, const char *format)
{
    json_t *saved = load(folder, name);
    bool foreign =
        saved && (!same_text(member_text(saved, "format"), format) || member_number(saved, "version") > VERSION);
    json_decref(saved);
    return foreign;
}

static bool lies_in(const char *folder, const char *path)
{
    char *real = realpath(path, NULL);
    if (real) real[base_name(real) - real] = '\0';
    bool is_inside = is_same_file(real, folder);
    free(real);
    return is_inside;
}

motet_status outcome_begin(const char *folder, const batch_request *request, ledger *files, motet_error *err)
{
    for (size_t i = 0; i < request->n_inputs; i++)
        if (lies_in(folder, request->inputs[i]))
            return REFUSE(err, "%s lies among this id's results, which could replace it; choose another id or -o",
                          request->inputs[i]);
    if (is_foreign(folder, RESULT_NAME, RESULT_FORMAT))
        return REFUSE(err, "%s/" RESULT_NAME " is another program's or a later Motet's; choose another id or -o",
                      folder);
    if (access(folder, F_OK) == 0 && !is_folder(folder))
        return REFUSE(err, "%s is a file, and this id's results need it as a folder; choose another id or -o", folder);
    TRY(ledger_open(files, folder, "batch", err));
    remove_file(folder, RESULT_NAME);
    return MOTET_OK;
}

static motet_status list_file(ledger *files, const char *name, bool is_codes, motet_error *err)
{
    if (!name || same_text(name, ".")) return MOTET_OK;
    TRY(ledger_add(files, name, NULL, err));
    if (!is_codes) return MOTET_OK;
    char *record = codes_record_path(name);
    motet_status status = ledger_add(files, record, NULL, err);
    free(record);
    return status;
}

static motet_status list_files(ledger *files, const json_t *result, motet_error *err)
{
    json_t *holders = path_holders(result), *holder;
    motet_status status = MOTET_OK;
    size_t i;
    json_array_foreach (holders, i, holder)
        for (const char *const *key = path_keys; status == MOTET_OK && key < path_keys + COUNT(path_keys); key++)
            status = list_file(files, member_text(holder, *key), same_text(*key, "codes"), err);
    json_decref(holders);
    return status;
}

motet_status outcome_finish(ledger *files, const char *id, const digest *fingerprint, const json_t *result,
                            motet_error *err)
{
    json_t *bare = allocated(json_deep_copy(result)), *names = allocated(json_array()), *unused;
    json_t *saved = allocated(json_pack("{ss si ss ss so so}", "format", RESULT_FORMAT, "version", VERSION, "id", id,
                                        "fingerprint", fingerprint->text, "files", names, "result", bare));
    move_paths(bare, files->folder, true);
    motet_status status = list_files(files, bare, err);
    const char *name;
    json_object_foreach (files->current, name, unused) json_array_append_new(names, json_string(name));
    if (status == MOTET_OK) ledger_sweep(files);
    if (status == MOTET_OK && json_object_size(files->files)) status = ledger_save(files, err);
    if (status == MOTET_OK) status = save(files->folder, RESULT_NAME, saved, err);
    json_decref(saved);
    return status;
}

void outcome_note_failure(const char *folder, const json_t *report)
{
    if (is_foreign(folder, ERROR_NAME, ERROR_FORMAT)) return;
    if (!report) {
        remove_file(folder, ERROR_NAME);
        return;
    }
    json_t *saved = allocated(json_pack("{ss si}", "format", ERROR_FORMAT, "version", VERSION));
    json_object_update(saved, (json_t *)report);
    save(folder, ERROR_NAME, saved, NULL); /* The error is on standard output in any case. */
    json_decref(saved);
}
