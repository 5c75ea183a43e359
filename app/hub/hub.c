#include "hub/hub.h"

#include "cli/console.h"
#include "hub/cache.h"
#include "hub/download.h"
#include "hub/listing.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

enum { MODEL, CODEC, TOKENIZER, N_ROLES };

/* The repositories that make up one model. One that is not needed has no id, and one that is cached has no files. */
typedef struct {
    hub_client client;
    hub_repo repos[N_ROLES];
} plan;

typedef struct {
    char text[24];
} size_words;

static size_words in_words(int64_t n_bytes)
{
    size_words words;
    double n = (double)n_bytes;
    if (n >= 1e9) snprintf(words.text, sizeof words.text, "%.2f GB", n / 1e9);
    else if (n >= 1e6) snprintf(words.text, sizeof words.text, "%.1f MB", n / 1e6);
    else snprintf(words.text, sizeof words.text, "%.1f kB", n / 1e3);
    return words;
}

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

static motet_status survey(plan *p, bool may_be_path, motet_error *err)
{
    hub_repo *model = &p->repos[MODEL];
    bool tokenizer_only = p->client.options->tokenizer_only;
    if (p->client.options->has_codec) model->parts &= ~(unsigned)HUB_CODEC;
    if (tokenizer_only) model->parts = HUB_TOKENIZER;
    TRY(look_up(&p->client, model, may_be_path, err));
    if (!model->makes_songs) return MOTET_OK;
    if (!tokenizer_only && !p->client.options->has_codec)
        TRY(add_companion(p, CODEC, HUB_SONG_CODEC, HUB_WEIGHTS, err));
    if (p->client.options->has_tokenizer) return MOTET_OK;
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

static motet_status check_space(const char *cache, int64_t n_needed, motet_error *err)
{
    char *inside = format_text("%s/", cache);
    motet_status status = hub_make_parents(inside, err);
    free(inside);
    struct statvfs disk;
    /* Some network file systems report no sizes at all. */
    if (status != MOTET_OK || statvfs(cache, &disk) != 0 || !disk.f_blocks) return status;
    uint64_t n_free = (uint64_t)disk.f_bavail * disk.f_frsize;
    if ((uint64_t)n_needed <= n_free) return MOTET_OK;
    return FAIL(err, MOTET_IO,
                "the download needs %s, and %s has only %s of free space; make room, or set HF_HOME to another disk",
                in_words(n_needed).text, cache, in_words((int64_t)n_free).text);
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
        TRY(check_space(client->settings.cache, n_missing, err));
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
    struct stat about;
    bool is_folder = stat(first, &about) == 0 && S_ISDIR(about.st_mode);
    free(first);
    return is_folder;
}

static char *path_of(const plan *p, int role)
{
    const hub_repo *repo = &p->repos[role];
    return repo->id ? hub_cache_snapshot(p->client.settings.cache, repo, repo->gguf) : NULL;
}

static motet_status locate(plan *p, const char *model, hub_location *location, motet_error *err)
{
    if (!hub_repo_parse(model, &p->repos[MODEL]))
        return REFUSE(
            err, "%s: no such file or folder. A model is a folder, a GGUF file, mini, or a hub name such as owner/name",
            model);
    bool may_be_path = !p->repos[MODEL].pinned && !strchr(model, '@');
    if (may_be_path && starts_in_a_folder(model))
        return REFUSE(err, "%s: no such file or folder. For the hub's model of that name, add @main", model);
    TRY(hub_settings_read(&p->client.settings, err));

    motet_status status = survey(p, may_be_path, err);
    if (status == MOTET_OK) status = fetch_all(p, err);
    if (status != MOTET_OK) {
        if (err && status != MOTET_CANCELLED && p->repos[MODEL].makes_songs) {
            motet_error cause = *err;
            error_write(err, "%s. To try songs with no download, use -m mini", cause.message);
        }
        return status;
    }
    bool elsewhere = p->client.options->tokenizer_only && p->repos[TOKENIZER].id;
    *location = (hub_location){path_of(p, elsewhere ? TOKENIZER : MODEL), path_of(p, CODEC), path_of(p, TOKENIZER)};
    return MOTET_OK;
}

motet_status hub_locate(const char *model, const hub_options *options, hub_location *location, motet_error *err)
{
    *location = (hub_location){0};
    struct stat about;
    /* Opening a path that is out of reach says why. */
    if (same_text(model, "mini") || stat(model, &about) == 0 || (errno == EACCES && strchr("/.", *model))) {
        location->path = allocated(strdup(model));
        return MOTET_OK;
    }
    plan p = {.client = {.options = options, .activity = "asking the hub"}};
    motet_status status = locate(&p, model, location, err);
    for (int role = 0; role < N_ROLES; role++) hub_repo_free(&p.repos[role]);
    hub_client_free(&p.client);
    return status;
}

motet_status hub_locate_for(const char *model, hub_options options, motet_params *settings, hub_location *location,
                            motet_error *err)
{
    options.has_codec = motet_params_get(settings, "codec");
    options.has_tokenizer = motet_params_get(settings, "tokenizer");
    TRY(hub_locate(model, &options, location, err));
    if (location->codec && !options.has_codec) TRY(motet_params_set(settings, "codec", location->codec, err));
    if (!location->tokenizer || options.has_tokenizer) return MOTET_OK;
    return motet_params_set(settings, "tokenizer", location->tokenizer, err);
}

void hub_location_free(hub_location *location)
{
    free(location->path);
    free(location->codec);
    free(location->tokenizer);
    *location = (hub_location){0};
}
