#include "hub/hub.h"

#include "cli/console.h"
#include "hub/cache.h"
#include "hub/download.h"
#include "hub/kept.h"
#include "hub/listing.h"
#include "hub/space.h"
#include "io/files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MODEL, CODEC, TOKENIZER, N_ROLES };

/* The repositories that make up one model. One that is not needed has no id, and one that is cached has no files. */
typedef struct {
    hub_client client;
    const char *name;
    const motet_params *settings;
    hub_repo repos[N_ROLES];
    kept_model kept; /* Empty unless it serves in their place. */
} plan;

static int64_t size_of_repo(const hub_repo *repo)
{
    int64_t n_bytes = 0;
    for (size_t i = 0; i < repo->n_files; i++) n_bytes += repo->files[i].n_bytes;
    return n_bytes;
}

/* ---- Finding out what is needed ---- */

static motet_status look_up(hub_client *client, hub_repo *repo, bool may_be_path, motet_error *err)
{
    bool cached = hub_cache_find(client->settings.cache, repo);
    if (cached && (!client->options->refresh || client->settings.offline)) return MOTET_OK;
    if (client->options->cached_only) return FAIL(err, MOTET_IO, "%s has not been downloaded", repo->id);
    motet_status status = hub_list(client, repo, err);
    if (status == MOTET_OK || status == MOTET_CANCELLED) return status;
    if (may_be_path && !cached && status != MOTET_BAD_MODEL)
        error_prefix(err, "no such file or folder, and as a hub name");
    error_prefix(err, "%s%s%s", repo->id, repo->gguf ? "/" : "", repo->gguf ? repo->gguf : "");
    return status;
}

static motet_status add_companion(plan *p, int role, const char *id, hub_part part, motet_error *err)
{
    hub_repo_parse(id, &p->repos[role]);
    p->repos[role].parts = part;
    return look_up(&p->client, &p->repos[role], false, err);
}

/* A kept model serves unless it is not what was asked for, or its name has come to mean another commit. Only a pull
 * downloads its source again. */
static motet_status look_up_model(plan *p, bool may_be_path, motet_error *err)
{
    hub_client *client = &p->client;
    hub_repo *model = &p->repos[MODEL];
    TRY(kept_find(model, &p->kept, err));
    if (!p->kept.record) return look_up(client, model, may_be_path, err);
    bool tokenizer_only = client->options->tokenizer_only;
    bool has_source = client->options->refresh && !client->settings.offline;
    if (has_source) TRY(look_up(client, model, false, err));
    else has_source = !tokenizer_only && hub_cache_find(client->settings.cache, model);
    motet_status status = kept_check(&p->kept, p->name, tokenizer_only ? NULL : p->settings, err);
    if (!has_source) return status;
    if (status != MOTET_OK || !same_text(model->commit, kept_commit(&p->kept))) kept_free(&p->kept);
    return MOTET_OK;
}

static motet_status survey(plan *p, bool may_be_path, motet_error *err)
{
    hub_repo *model = &p->repos[MODEL];
    bool tokenizer_only = p->client.options->tokenizer_only, has_codec = motet_params_get(p->settings, "codec");
    if (has_codec) model->parts &= ~(unsigned)HUB_CODEC;
    if (tokenizer_only) model->parts = HUB_TOKENIZER;
    TRY(look_up_model(p, may_be_path, err));
    if (p->kept.record || !model->makes_songs) return MOTET_OK;
    if (!tokenizer_only && !has_codec) TRY(add_companion(p, CODEC, HUB_SONG_CODEC, HUB_WEIGHTS, err));
    if (motet_params_get(p->settings, "tokenizer")) return MOTET_OK;
    return add_companion(p, TOKENIZER, HUB_SONG_TOKENIZER, HUB_TOKENIZER, err);
}

static void begin(hub_client *client, const char *activity, int64_t n_total)
{
    client->activity = activity;
    client->n_done = 0;
    client->n_total = n_total;
}

/* Only a refresh reads what is stored. */
static motet_status count_missing(plan *p, int64_t *n_missing, motet_error *err)
{
    hub_client *client = &p->client;
    begin(client, "checking", 0);
    for (hub_repo *repo = p->repos; repo < p->repos + N_ROLES; repo++) {
        for (size_t i = 0; i < repo->n_files; i++) {
            repo->files[i].stored = hub_seems_stored(client, repo, &repo->files[i]);
            if (repo->files[i].stored) client->n_total += repo->files[i].n_bytes;
        }
    }
    for (hub_repo *repo = p->repos; repo < p->repos + N_ROLES; repo++) {
        for (size_t i = 0; i < repo->n_files; i++) {
            hub_file *file = &repo->files[i];
            if (file->stored && client->options->refresh) TRY(hub_check_stored(client, repo, file, err));
            *n_missing += hub_bytes_missing(client, repo, file);
        }
    }
    return MOTET_OK;
}

/* ---- Fetching it ---- */

static void announce(const plan *p)
{
    for (const hub_repo *repo = p->repos; repo < p->repos + N_ROLES; repo++)
        if (repo->n_files)
            console_note("%s (revision %.7s): %s, licence %s", repo->id, repo->commit,
                         in_words(size_of_repo(repo)).text, repo->licence);
}

/* 0 if no weights are new, as the model may then have been converted already. */
static int64_t converted_bytes(const plan *p)
{
    bool is_new = false, is_written = p->client.options->destination;
    for (const hub_repo *repo = p->repos; repo < p->repos + N_ROLES; repo++)
        for (size_t i = 0; i < repo->n_files; i++)
            is_new |= !repo->files[i].stored && hub_is_weights(repo->files[i].name);
    const char *codec_type = motet_params_get(p->settings, "codec-weights");
    return !is_new ? 0
                   : hub_converted_bytes(&p->repos[MODEL], motet_params_get(p->settings, "weights"), is_written) +
                         hub_converted_bytes(&p->repos[CODEC], codec_type ? codec_type : "f16", is_written);
}

static motet_status fetch_repo(hub_client *client, hub_repo *repo, motet_error *err)
{
    for (size_t i = 0; i < repo->n_files; i++) {
        motet_status status = hub_download(client, repo, &repo->files[i], err);
        if (status != MOTET_OK && status != MOTET_CANCELLED) error_prefix(err, "%s/%s", repo->id, repo->files[i].name);
        TRY(status);
    }
    return hub_cache_finish(client->settings.cache, repo, err);
}

static motet_status fetch_all(plan *p, motet_error *err)
{
    hub_client *client = &p->client;
    if (!client->options->quiet) announce(p);
    int64_t n_missing = 0;
    TRY(count_missing(p, &n_missing, err));
    if (n_missing) {
        TRY(hub_check_space(client->settings.cache, n_missing, converted_bytes(p), client->options, err));
        if (!client->options->quiet)
            console_note("Downloading %s into %s", in_words(n_missing).text, client->settings.cache);
    }
    begin(client, "downloading", n_missing);
    for (hub_repo *repo = p->repos; repo < p->repos + N_ROLES; repo++)
        if (repo->n_files) TRY(fetch_repo(client, repo, err));
    client->n_done = client->n_total;
    return n_missing ? hub_client_report(client, err) : MOTET_OK;
}

/* ---- Names ---- */

/* models/typo reads as a hub name too. Where `models` is a folder it is taken for a path, and never sent to the hub. */
static bool starts_in_a_folder(const char *model)
{
    char *first = allocated(strndup(model, strcspn(model, "/")));
    bool is_so = is_folder(first);
    free(first);
    return is_so;
}

static char *path_of(const plan *p, int role)
{
    const hub_repo *repo = &p->repos[role];
    return repo->id ? hub_cache_snapshot(p->client.settings.cache, repo, repo->gguf) : NULL;
}

static bool could_be_path(const char *model, const hub_repo *repo)
{
    return !repo->pinned && !strchr(model, '@');
}

motet_status hub_parse_name(const char *model, hub_repo *repo, motet_error *err)
{
    if (!hub_repo_parse(model, repo))
        return REFUSE(err,
                      "%s: no such file or folder. A model is a folder, a GGUF file, mini, or a hub name such as "
                      "owner/name, of up to %d bytes",
                      model, HUB_MAX_PATH_BYTES);
    if (could_be_path(model, repo) && starts_in_a_folder(model))
        return REFUSE(err, "%s: no such file or folder. For the hub's model of that name, add @main", model);
    return MOTET_OK;
}

static hub_location location_of(const plan *p)
{
    if (p->kept.record)
        return (hub_location){.path = format_text("%s", p->kept.path),
                              .sources = json_incref(json_object_get(p->kept.record, "sources")),
                              .is_kept = true};
    json_t *sources = allocated(json_array());
    for (const hub_repo *repo = p->repos; repo < p->repos + N_ROLES; repo++)
        if (repo->id) json_array_append_new(sources, hub_repo_to_json(repo));
    bool elsewhere = p->client.options->tokenizer_only && p->repos[TOKENIZER].id;
    return (hub_location){path_of(p, elsewhere ? TOKENIZER : MODEL), path_of(p, CODEC), path_of(p, TOKENIZER), sources,
                          false};
}

static motet_status locate(plan *p, hub_location *location, motet_error *err)
{
    TRY(hub_parse_name(p->name, &p->repos[MODEL], err));
    TRY(hub_settings_read(&p->client.settings, err));

    motet_status status = survey(p, could_be_path(p->name, &p->repos[MODEL]), err);
    if (status == MOTET_OK && !p->kept.record) status = fetch_all(p, err);
    if (status != MOTET_OK) {
        if (err && status != MOTET_CANCELLED && p->repos[MODEL].makes_songs && !p->kept.record) {
            motet_error cause = *err;
            error_write(err, "%s. To try songs with no download, use -m mini", cause.message);
        }
        return status;
    }
    *location = location_of(p);
    return MOTET_OK;
}

bool hub_is_local(const char *model)
{
    struct stat about;
    /* Opening a path that is out of reach says why. */
    return same_text(model, "mini") || stat(model, &about) == 0 || (errno == EACCES && strchr("/.", *model));
}

motet_status hub_locate_for(const char *model, hub_options options, motet_params *settings, hub_location *location,
                            motet_error *err)
{
    *location = (hub_location){0};
    if (hub_is_local(model)) {
        location->path = allocated(strdup(model));
        return MOTET_OK;
    }
    plan p = {.client = {.options = &options, .activity = "asking the hub"}, .name = model, .settings = settings};
    motet_status status = locate(&p, location, err);
    for (int role = 0; role < N_ROLES; role++) hub_repo_free(&p.repos[role]);
    kept_free(&p.kept);
    hub_client_free(&p.client);
    TRY(status);
    if (location->codec) TRY(motet_params_set(settings, "codec", location->codec, err));
    return location->tokenizer ? motet_params_set(settings, "tokenizer", location->tokenizer, err) : MOTET_OK;
}

void hub_location_free(hub_location *location)
{
    free(location->path);
    free(location->codec);
    free(location->tokenizer);
    json_decref(location->sources);
    *location = (hub_location){0};
}
