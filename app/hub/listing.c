#include "hub/listing.h"

#include "cli/console.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_FILES = 1000 };
#define MAX_FILE_BYTES 1e13

/* On success *info is yours, and the repository has its commit. */
static motet_status ask_revision(hub_client *client, hub_repo *repo, const char *revision, json_t **info,
                                 motet_error *err)
{
    char *route = format_text("api/models/%s/revision/", repo->id);
    for (const char *c = revision; *c; c++) append_text(&route, *c == '/' ? "%%%X" : "%c", *c);
    append_text(&route, "?blobs=true");
    json_t *answer;
    motet_status status = hub_client_get_json(client, route, &answer, err);
    free(route);
    if (status != MOTET_OK) return status;

    const char *commit = member_text(answer, "sha");
    if (!hub_is_hex(commit, HUB_COMMIT_DIGITS, HUB_COMMIT_DIGITS)) {
        json_decref(answer);
        return FAIL(err, MOTET_IO, "the hub's answer names no commit; check HF_ENDPOINT");
    }
    memcpy(repo->commit, commit, sizeof repo->commit);
    repo->is_main = same_text(revision, "main");
    json_decref(*info);
    *info = answer;
    return MOTET_OK;
}

/* A commit is usually the newest. Asking for that first lets the cache say so, and serves mirrors that have nothing
 * else or that take no abbreviations. */
static motet_status resolve(hub_client *client, hub_repo *repo, json_t **info, motet_error *err)
{
    if (hub_is_hex(repo->revision, 1, HUB_COMMIT_DIGITS)) {
        motet_status status = ask_revision(client, repo, "main", info, err);
        if (status == MOTET_OK ? hub_names_commit(repo->revision, repo->commit) : status != MOTET_BAD_INPUT)
            return status;
    }
    motet_status status = ask_revision(client, repo, repo->revision, info, err);
    if (status != MOTET_BAD_INPUT || !repo->pinned || !*info) return status;
    console_warn("The hub lacks revision %.7s of %s, which Motet was made for. Taking its newest, %.7s.",
                 repo->revision, repo->id, repo->commit);
    return MOTET_OK;
}

static char *licence_of(const hub_repo *repo, const json_t *info)
{
    const json_t *card = json_object_get(info, "cardData"), *tags = json_object_get(info, "tags");
    const char *name = member_text(card, "license");
    if (same_text(name, "other") && member_text(card, "license_name")) name = member_text(card, "license_name");
    for (size_t i = 0; !name && i < json_array_size(tags); i++) {
        const char *tag = json_string_value(json_array_get(tags, i));
        if (tag && !strncmp(tag, "license:", 8)) name = tag + 8;
    }
    char *licence = format_text("%.80s", name ? name : repo->segments ? "none declared" : "not stated");
    licence[strcspn(licence, "\t\n")] = '\0';
    if (repo->speaks || same_text(licence, "lfm1.0"))
        append_text(&licence,
                    " (LFM Open License v1.0: no commercial use at a yearly revenue of USD 10 million or more)");
    if (repo->segments)
        append_text(&licence, " (the checkpoint embeds SAM 3's weights, which are under the SAM License)");
    return licence;
}

static bool set_contents(hub_file *file, const char *hash, double n_bytes)
{
    bool is_hash = hub_is_hex(hash, HUB_COMMIT_DIGITS, HUB_COMMIT_DIGITS) ||
                   hub_is_hex(hash, HUB_SHA256_DIGITS, HUB_SHA256_DIGITS);
    if (!is_hash || n_bytes < 0 || n_bytes > MAX_FILE_BYTES) return false;
    snprintf(file->hash, sizeof file->hash, "%s", hash);
    file->n_bytes = (int64_t)n_bytes;
    return true;
}

/* A mirror may list names alone; the headers of the file itself then give the rest. */
static motet_status describe(hub_client *client, const hub_repo *repo, const json_t *entry, hub_file *file,
                             motet_error *err)
{
    const json_t *large = json_object_get(entry, "lfs"), *size = json_object_get(entry, "size");
    const char *hash = json_is_object(large) ? member_text(large, "sha256") : member_text(entry, "blobId");
    if (json_is_number(size) && set_contents(file, hash, json_number_value(size))) return MOTET_OK;

    char *route = hub_file_route(repo, file->name);
    hub_request request = {.route = route};
    motet_status status = hub_client_send(client, &request, err);
    free(route);
    if (status == MOTET_OK && !set_contents(file, request.hash, (double)request.n_bytes))
        return FAIL(err, MOTET_IO, "the hub gives no size and checksum for %s; check HF_ENDPOINT", file->name);
    return status;
}

/* Entries are a revision's "siblings" or a tree's. */
static const char *entry_name(const json_t *entry)
{
    const char *name = member_text(entry, "rfilename");
    if (!name) name = member_text(entry, "path");
    return name ? name : "";
}

static bool has_entry(const json_t *entries, const char *name)
{
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (same_text(entry_name(json_array_get(entries, i)), name)) return true;
    return false;
}

/* Refuses before anything is downloaded, offering a GGUF if there is one. */
static motet_status check_usable(const hub_repo *repo, const json_t *entries, motet_error *err)
{
    const char *lacking = NULL;
    bool has_tokenizer = has_entry(entries, "tokenizer.json") || repo->has_split_tokenizer;
    if (repo->gguf) {
        if (!has_entry(entries, repo->gguf)) lacking = repo->gguf;
    } else if (repo->parts & HUB_WEIGHTS) {
        if (!has_entry(entries, "model.safetensors") && !has_entry(entries, "model.safetensors.index.json"))
            lacking = "model.safetensors";
        else if (!has_entry(entries, "config.json")) lacking = "config.json";
        else if (repo->is_whisper && !has_entry(entries, "generation_config.json")) lacking = "generation_config.json";
        else if (repo->is_whisper && !has_tokenizer && repo->parts & HUB_TOKENIZER) lacking = "tokenizer.json";
    } else if (!repo->makes_songs && !has_tokenizer) {
        lacking = "tokenizer.json";
    }
    for (size_t i = 0; !lacking && hub_repo_speech_file(repo, i); i++)
        if (!has_entry(entries, hub_repo_speech_file(repo, i)))
            return FAIL(err, MOTET_BAD_MODEL, "it has no %s, which speech needs; try %s", hub_repo_speech_file(repo, i),
                        HUB_DEFAULT_SPEECH_MODEL);
    if (!lacking) return MOTET_OK;

    for (size_t i = 0; i < json_array_size(entries); i++) {
        const char *name = entry_name(json_array_get(entries, i));
        if (ends_with(name, ".gguf") && hub_is_plain_path(name) && !strstr(name, "mmproj"))
            return FAIL(err, MOTET_BAD_MODEL, "it has no %s; name one of its GGUF files, such as %s/%s", lacking,
                        repo->id, name);
    }
    return FAIL(err, MOTET_BAD_MODEL, "it has no %s, so it is not a model that Motet can run", lacking);
}

/* With the weights last, a download that is cut short never looks complete. */
static int compare_files(const void *a, const void *b)
{
    const hub_file *x = a, *y = b;
    int order = hub_is_weights(x->name) - hub_is_weights(y->name);
    return order ? order : strcmp(x->name, y->name);
}

static motet_status choose_files(hub_client *client, hub_repo *repo, const json_t *entries, motet_error *err)
{
    if (repo->mmproj && !has_entry(entries, repo->mmproj)) hub_repo_fall_back(repo);
    repo->has_split_tokenizer = repo->is_whisper && !has_entry(entries, "tokenizer.json") &&
                                has_entry(entries, "vocab.json") && has_entry(entries, "merges.txt");
    TRY(check_usable(repo, entries, err));
    repo->files = zeroed(MAX_FILES, sizeof *repo->files);
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        if (!hub_repo_wants(repo, entry_name(entry))) continue;
        if (repo->n_files == MAX_FILES)
            return FAIL(err, MOTET_BAD_MODEL, "it has over %d files of weights; is it the right model?", MAX_FILES);
        hub_file *file = &repo->files[repo->n_files++];
        file->name = allocated(strdup(entry_name(entry)));
        TRY(describe(client, repo, entry, file, err));
    }
    qsort(repo->files, repo->n_files, sizeof *repo->files, compare_files);
    return MOTET_OK;
}

/* The family decides what else is needed, so it must be known before the sizes are shown. */
static motet_status read_family(hub_client *client, hub_repo *repo, const json_t *info, const json_t *entries,
                                motet_error *err)
{
    const json_t *summary = json_object_get(info, "config");
    hub_repo_configure(repo, summary);
    if (repo->gguf || repo->pinned || repo->makes_songs || member_text(summary, "model_type") ||
        !has_entry(entries, "config.json"))
        return MOTET_OK;
    char *route = hub_file_route(repo, "config.json");
    json_t *config;
    motet_status status = hub_client_get_json(client, route, &config, err);
    hub_repo_configure(repo, config);
    json_decref(config);
    free(route);
    return status;
}

motet_status hub_list(hub_client *client, hub_repo *repo, motet_error *err)
{
    json_t *info = NULL;
    motet_status status = resolve(client, repo, &info, err);
    json_t *entries = json_incref(json_object_get(info, "siblings"));
    if (status == MOTET_OK && !json_array_size(entries)) {
        char *route = format_text("api/models/%s/tree/%s?recursive=true", repo->id, repo->commit);
        json_decref(entries);
        status = hub_client_get_json(client, route, &entries, err);
        free(route);
    }
    if (status == MOTET_OK) status = read_family(client, repo, info, entries, err);
    if (status == MOTET_OK) status = choose_files(client, repo, entries, err);
    repo->licence = licence_of(repo, info);
    repo->n_values = member_number(json_object_get(info, "safetensors"), "total");
    json_decref(entries);
    json_decref(info);
    return status;
}
