/* From a hub name to a converted model that answers to it, with nothing left of its source. */
#include "cli/console.h"
#include "hub/discard.h"
#include "hub/hub.h"
#include "hub/kept.h"
#include "hub/settings.h"
#include "io/files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    const char *name;
    hub_options options;
    motet_engine *engine;
    motet_params *settings;
    char *folder;
    bool is_gguf;
} keeping;

static motet_status wait_for_turn(const keeping *k, int *lock, motet_error *err)
{
    for (bool told = false;; told = true) {
        TRY(kept_lock(k->folder, lock, err));
        if (*lock >= 0) return MOTET_OK;
        if (!told) console_note("Waiting for another program that is pulling %s", k->name);
        if (k->options.report && !k->options.report(k->options.user, "waiting", 0, 0)) return CANCELLED(err);
        usleep(100000);
    }
}

/* Reads every tensor back, and opens the file as a run would. *facts is yours. */
static motet_status verify(const keeping *k, const char *path, json_t **facts, motet_error *err)
{
    char *text;
    motet_model *model;
    TRY(motet_model_inspect(k->engine, path, NULL, &text, err));
    motet_free(text);
    TRY(motet_model_open(k->engine, path, NULL, &model, err));
    *facts = allocated(json_loads(motet_model_describe(model), 0, NULL));
    motet_model_close(model);
    return MOTET_OK;
}

/* The value of a flag that a later run may give and get this same model. NULL for a part that the model lacks. */
static const char *kept_as(const keeping *k, const json_t *facts, const char *flag)
{
    const char *asked = motet_params_get(k->settings, flag), *got = member_text(facts, flag);
    return !got ? NULL : asked ? asked : k->is_gguf ? "native" : got;
}

static motet_status convert(const keeping *k, hub_location *location, motet_error *err)
{
    char *path = kept_new_path(k->folder);
    json_t *facts = NULL;
    motet_status status = make_parents(path) ? motet_params_set(k->settings, "pack", "true", err)
                                             : FAIL(err, MOTET_IO, "cannot make %s: %s", k->folder, strerror(errno));
    if (status == MOTET_OK) status = motet_model_convert(k->engine, location->path, k->settings, path, err);
    if (status == MOTET_OK) status = verify(k, path, &facts, err);
    if (status == MOTET_OK)
        status = kept_adopt(
            k->folder, path,
            allocated(json_pack("{ss ss ss* sO}", "name", k->name, "weights", kept_as(k, facts, "weights"),
                                "codec-weights", kept_as(k, facts, "codec-weights"), "sources", location->sources)),
            err);
    json_decref(facts);
    if (status != MOTET_OK) {
        kept_model now = kept_read(format_text("%s", k->folder));
        if (!same_text(now.path, path)) unlink(path);
        kept_free(&now);
        free(path);
        if (status != MOTET_CANCELLED) error_prefix(err, "%s stays as it was downloaded", k->name);
        return status;
    }
    json_t *sources = json_incref(location->sources);
    hub_location_free(location);
    *location = (hub_location){.path = path, .sources = sources, .is_kept = true};
    return MOTET_OK;
}

/* It may have been damaged since, and its source downloaded again. */
static motet_status verify_again(const keeping *k, const char *path, motet_error *err)
{
    json_t *facts = NULL;
    motet_status status = verify(k, path, &facts, err);
    json_decref(facts);
    if (status == MOTET_BAD_MODEL) error_prefix(err, "remove it with motet cache --remove %s, and pull again", k->name);
    return status;
}

/* Whether a file of the cache was made from this model's own weights. */
static bool came_from(const json_t *file, const json_t *source)
{
    const char *first = json_string_value(json_array_get(json_object_get(file, "sources"), 0));
    char *snapshot = format_text("/snapshots/%s/", member_text(source, "commit"));
    bool came = first && strstr(first, snapshot);
    free(snapshot);
    return came;
}

/* What earlier runs converted is of no use without the source. */
static void remove_conversions(const json_t *source, int64_t *n_freed)
{
    char *folder, *text;
    if (motet_cache_list(&folder, &text, NULL) != MOTET_OK) return;
    json_t *files = allocated(json_loads(text, 0, NULL));
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *file = json_array_get(files, i);
        char *path = path_join(folder, member_text(file, "name"));
        if (same_text(member_text(file, "state"), "stale") && came_from(file, source) && unlink(path) == 0)
            *n_freed += (int64_t)member_number(file, "bytes");
        free(path);
    }
    json_decref(files);
    motet_free(text);
    motet_free(folder);
}

static motet_status keep(const keeping *k, hub_location *location, int64_t *n_freed, motet_error *err)
{
    TRY(hub_locate_for(k->name, k->options, k->settings, location, err));
    console_progress_end();
    TRY(location->is_kept ? verify_again(k, location->path, err) : convert(k, location, err));
    hub_settings places;
    motet_status status = hub_settings_read(&places, err);
    if (status == MOTET_OK) status = hub_discard(places.cache, location->sources, n_freed, err);
    hub_settings_free(&places);
    if (status == MOTET_OK) remove_conversions(json_array_get(location->sources, 0), n_freed);
    return status;
}

motet_status hub_keep(const char *model, hub_options options, motet_engine *engine, motet_params *settings,
                      hub_location *location, int64_t *n_freed, motet_error *err)
{
    if (hub_is_local(model))
        return REFUSE(err, "%s is not from the hub, and Motet deletes only what it downloads; use motet convert",
                      model);
    if (motet_params_get(settings, "codec") || motet_params_get(settings, "tokenizer"))
        return REFUSE(err, "what is kept stands for the hub's model, so it takes no --codec or --tokenizer; use motet "
                           "convert");
    hub_repo repo;
    motet_status status = hub_parse_name(model, &repo, err);
    keeping k = {model, options, engine, settings, status == MOTET_OK ? kept_folder(&repo) : NULL, repo.gguf};
    hub_repo_free(&repo);
    TRY(status);
    if (!k.folder) return REFUSE(err, "there is no home folder to keep the model in; set MOTET_DATA");
    k.options.refresh = true;
    k.options.destination = k.folder;
    k.options.mover = "MOTET_DATA";
    int lock;
    status = wait_for_turn(&k, &lock, err);
    if (status == MOTET_OK) {
        status = keep(&k, location, n_freed, err);
        kept_unlock(k.folder, lock);
    }
    free(k.folder);
    return status;
}
