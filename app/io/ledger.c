#include "io/ledger.h"

#include "io/files.h"
#include "io/output.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORMAT "motet-files"
enum { VERSION = 1 };

/* A list that is damaged counts as empty: then nothing is removed. */
static motet_status load(ledger *files, const char *path, motet_error *err)
{
    json_t *saved = json_load_file(path, 0, NULL);
    double version = same_text(member_text(saved, "format"), FORMAT) ? member_number(saved, "version") : 0;
    if (version == VERSION) json_object_update(files->files, json_object_get(saved, "files"));
    json_decref(saved);
    if (version <= VERSION) return MOTET_OK;
    return REFUSE(err, "%s was written by a later Motet; update this one, or choose another folder", files->folder);
}

motet_status ledger_make_folder(const char *folder, motet_error *err)
{
    if (access(folder, F_OK) == 0 && !is_folder(folder)) return REFUSE(err, "%s is a file; -o names a folder", folder);
    char *path = path_join(folder, LEDGER_NAME);
    motet_status status =
        make_parents(path) ? output_check(path, err)
                           : REFUSE(err, "cannot make the folder %s: %s; choose another path", folder, strerror(errno));
    free(path);
    return status;
}

motet_status ledger_open(ledger *files, const char *folder, const char *kind, motet_error *err)
{
    *files = (ledger){.folder = format_text("%s", folder),
                      .kind = kind,
                      .files = allocated(json_object()),
                      .current = allocated(json_object()),
                      .made_folder = access(folder, F_OK) != 0};
    TRY(ledger_make_folder(folder, err));
    char *path = path_join(folder, LEDGER_NAME);
    motet_status status = load(files, path, err);
    free(path);
    return status;
}

char *ledger_prepare(const ledger *files, const char *name)
{
    char *path = path_join(files->folder, name);
    make_parents(path); /* Writing the file says what is wrong. */
    return path;
}

motet_status ledger_add(ledger *files, const char *name, const char *source, motet_error *err)
{
    digest sum;
    char *path = path_join(files->folder, name);
    motet_status status = file_digest(path, &sum, err);
    free(path);
    TRY(status);
    json_object_set_new(files->files, name,
                        json_pack("{ss ss ss*}", "kind", files->kind, "sha256", sum.text, "source", source));
    json_object_set_new(files->current, name, json_true());
    return MOTET_OK;
}

motet_status ledger_write(ledger *files, const char *name, char *text, motet_error *err)
{
    char *path = ledger_prepare(files, name);
    motet_status status = file_save_text(path, text, err);
    free(path);
    free(text);
    return status == MOTET_OK ? ledger_add(files, name, NULL, err) : status;
}

typedef enum { ABSENT, AS_WRITTEN, EDITED } file_state;

static file_state state_of(const ledger *files, const char *name)
{
    const char *listed = member_text(json_object_get(files->files, name), "sha256");
    char *path = path_join(files->folder, name);
    struct stat info;
    digest sum;
    file_state state = ABSENT;
    if (listed && stat(path, &info) == 0 && S_ISREG(info.st_mode))
        state = file_digest(path, &sum, NULL) == MOTET_OK && same_text(sum.text, listed) ? AS_WRITTEN : EDITED;
    free(path);
    return state;
}

bool ledger_reuse(ledger *files, const char *name, const char *source)
{
    if (!same_text(member_text(json_object_get(files->files, name), "source"), source)) return false;
    return state_of(files, name) == AS_WRITTEN && json_object_set_new(files->current, name, json_true()) == 0;
}

bool ledger_is_edited(const ledger *files, const char *name)
{
    return state_of(files, name) == EDITED;
}

/* The list may have come from a stranger, so neither .. nor a link may lead out of the folder. */
static void remove_inside(const ledger *files, const char *name)
{
    char *path = path_join(files->folder, name);
    char *parent = format_text("%.*s", (int)(base_name(path) - path), path), *way = path_between(files->folder, parent);
    if (way && strncmp(way, "../", 3) != 0) unlink(path);
    free(way);
    free(parent);
    free(path);
}

void ledger_sweep(ledger *files)
{
    const char *name;
    json_t *entry;
    void *next;
    json_object_foreach_safe (files->files, next, name, entry) {
        if (!same_text(member_text(entry, "kind"), files->kind) || json_object_get(files->current, name)) continue;
        file_state state = state_of(files, name);
        if (state == AS_WRITTEN) remove_inside(files, name);
        if (state != EDITED) json_object_del(files->files, name);
    }
}

motet_status ledger_save(const ledger *files, motet_error *err)
{
    char *path = path_join(files->folder, LEDGER_NAME);
    json_t *list = allocated(json_pack("{ss si sO}", "format", FORMAT, "version", VERSION, "files", files->files));
    motet_status status = file_save_json(path, list, JSON_COMPACT, err);
    json_decref(list);
    free(path);
    return status;
}

void ledger_close(ledger *files)
{
    if (files->made_folder) rmdir(files->folder);
    json_decref(files->files);
    json_decref(files->current);
    free(files->folder);
    *files = (ledger){0};
}
