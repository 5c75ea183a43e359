#include "hub/cache.h"

#include "io/files.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A tokenizer is whole only when each of these is there, or is known not to exist. */
static const char *const tokenizer_files[] = {"tokenizer.json", "tokenizer_config.json"};

/* ---- Paths ---- */

static char *repo_folder(const char *cache, const char *below, const hub_repo *repo)
{
    int owner_length = (int)strcspn(repo->id, "/");
    return format_text("%s/%smodels--%.*s--%s", cache, below, owner_length, repo->id, repo->id + owner_length + 1);
}

char *hub_cache_repo(const char *cache, const hub_repo *repo)
{
    return repo_folder(cache, "", repo);
}

static char *commit_path(const char *cache, const hub_repo *repo, const char *kind, const char *file_name)
{
    char *path = repo_folder(cache, "", repo);
    append_text(&path, "/%s/%s", kind, repo->commit);
    if (file_name) append_text(&path, "/%s", file_name);
    return path;
}

char *hub_cache_snapshot(const char *cache, const hub_repo *repo, const char *file_name)
{
    return commit_path(cache, repo, "snapshots", file_name);
}

char *hub_cache_blob(const char *cache, const hub_repo *repo, const hub_file *file, const char *suffix)
{
    char *path = repo_folder(cache, "", repo);
    append_text(&path, "/blobs/%s%s", file->hash, suffix);
    return path;
}

char *hub_cache_lock(const char *cache, const hub_repo *repo, const hub_file *file)
{
    char *path = repo_folder(cache, ".locks/", repo);
    append_text(&path, "/%s.lock", file->hash);
    return path;
}

/* What stands in for a missing pin has a name of its own, so that asking for the pin by name never gives it. */
static char *ref_path(const char *cache, const hub_repo *repo, const char *revision)
{
    char *path = repo_folder(cache, "", repo);
    append_text(&path, "/refs/%s%s", repo->pinned && same_text(revision, repo->revision) ? "in-place-of-" : "",
                revision);
    return path;
}

int64_t hub_size_of(const char *path)
{
    struct stat about;
    return stat(path, &about) == 0 && S_ISREG(about.st_mode) ? about.st_size : -1;
}

/* ---- Finding ---- */

static bool has(const char *cache, const hub_repo *repo, const char *kind, const char *file_name)
{
    char *path = commit_path(cache, repo, kind, file_name);
    bool found = hub_size_of(path) >= 0;
    free(path);
    return found;
}

static json_t *load_json(const char *cache, const hub_repo *repo, const char *file_name)
{
    char *path = hub_cache_snapshot(cache, repo, file_name);
    json_t *json = json_load_file(path, JSON_DECODE_INT_AS_REAL, NULL);
    free(path);
    return json;
}

static bool has_weights(const char *cache, const hub_repo *repo)
{
    if (!has(cache, repo, "snapshots", "config.json")) return false;
    if (repo->is_whisper && !has(cache, repo, "snapshots", "generation_config.json")) return false;
    json_t *index = load_json(cache, repo, "model.safetensors.index.json"), *map = json_object_get(index, "weight_map");
    bool whole = map || has(cache, repo, "snapshots", "model.safetensors");
    const char *checked = NULL;
    for (void *at = json_object_iter(map); whole && at; at = json_object_iter_next(map, at)) {
        const char *shard = json_string_value(json_object_iter_value(at));
        whole = shard && (same_text(shard, checked) || has(cache, repo, "snapshots", shard));
        checked = shard;
    }
    json_decref(index);
    return whole;
}

static bool has_tokenizer(const char *cache, const hub_repo *repo)
{
    if (repo->is_whisper && has(cache, repo, "snapshots", "vocab.json") && has(cache, repo, "snapshots", "merges.txt"))
        return true;
    /* Alone, or for InstructSAM or Whisper, it needs no chat template. */
    if (repo->parts == HUB_TOKENIZER || repo->segments || repo->is_whisper)
        return has(cache, repo, "snapshots", tokenizer_files[0]);
    for (size_t i = 0; i < COUNT(tokenizer_files); i++)
        if (!has(cache, repo, "snapshots", tokenizer_files[i]) && !has(cache, repo, ".no_exist", tokenizer_files[i]))
            return false;
    return true;
}

static bool has_speech_files(const char *cache, const hub_repo *repo)
{
    for (size_t i = 0; hub_repo_speech_file(repo, i); i++)
        if (!has(cache, repo, "snapshots", hub_repo_speech_file(repo, i))) return false;
    return true;
}

static bool has_gguf(const char *cache, const hub_repo *repo)
{
    hub_repo fallen = *repo;
    fallen.mmproj = repo->mmproj ? allocated(strdup(repo->mmproj)) : NULL;
    hub_repo_fall_back(&fallen);
    bool has_rest = has_speech_files(cache, repo) || has_speech_files(cache, &fallen);
    free(fallen.mmproj);
    return has_rest && has(cache, repo, "snapshots", repo->gguf);
}

static void read_config(const char *cache, hub_repo *repo)
{
    json_t *config = load_json(cache, repo, "config.json");
    hub_repo_configure(repo, config);
    json_decref(config);
}

void hub_cache_recall(const char *cache, hub_repo *repo)
{
    read_config(cache, repo);
    if (repo->mmproj && !has(cache, repo, "snapshots", repo->mmproj)) hub_repo_fall_back(repo);
    repo->has_split_tokenizer = repo->is_whisper && !has(cache, repo, "snapshots", "tokenizer.json");
}

/* Other tools fetch single files, so a snapshot is judged by what it holds. */
static bool is_whole(const char *cache, hub_repo *repo, const char *commit)
{
    if (!hub_is_hex(commit, HUB_COMMIT_DIGITS, HUB_COMMIT_DIGITS)) return false;
    memcpy(repo->commit, commit, sizeof repo->commit);
    if (repo->gguf) return has_gguf(cache, repo);
    read_config(cache, repo);
    if (repo->parts & HUB_WEIGHTS && !(has_weights(cache, repo) && has_speech_files(cache, repo))) return false;
    return !(repo->parts & HUB_TOKENIZER) || repo->makes_songs || has_tokenizer(cache, repo);
}

bool hub_cache_find(const char *cache, hub_repo *repo)
{
    if (is_whole(cache, repo, repo->revision)) return true;
    char *path = ref_path(cache, repo, repo->revision), commit[HUB_COMMIT_DIGITS + 1] = "";
    FILE *ref = fopen(path, "re");
    free(path);
    if (!ref) return false;
    bool has_commit = fgets(commit, sizeof commit, ref);
    fclose(ref);
    return has_commit && is_whole(cache, repo, commit);
}

/* ---- Writing ---- */

motet_status hub_cannot_write(const char *path, motet_error *err)
{
    return FAIL(err, MOTET_IO, "cannot write %s: %s; HF_HOME chooses where models are kept", path, strerror(errno));
}

motet_status hub_make_parents(const char *path, motet_error *err)
{
    return make_parents(path) ? MOTET_OK : hub_cannot_write(path, err);
}

motet_status hub_cache_link(const char *cache, const hub_repo *repo, const hub_file *file, motet_error *err)
{
    char *path = hub_cache_snapshot(cache, repo, file->name), *blob = hub_cache_blob(cache, repo, file, "");
    char *fresh = hub_cache_blob(cache, repo, file, ".link"), *target = NULL;
    for (const char *slash = file->name; (slash = strchr(slash + 1, '/'));) append_text(&target, "../");
    append_text(&target, "../../blobs/%s", file->hash);

    /* Renamed into place, so that a reader never finds it missing. Where there are no links, the blob itself moves. */
    motet_status status = hub_make_parents(path, err);
    unlink(fresh);
    bool is_linked = status == MOTET_OK && symlink(target, fresh) == 0;
    bool may_move = is_linked || errno == EPERM || errno == EOPNOTSUPP || errno == ENOSYS;
    if (status == MOTET_OK && (!may_move || rename(is_linked ? fresh : blob, path) != 0))
        status = hub_cannot_write(path, err);
    unlink(fresh);
    free(target);
    free(fresh);
    free(blob);
    free(path);
    return status;
}

/* Frees the path. */
static motet_status write_note(char *path, const char *text, motet_error *err)
{
    motet_status status = hub_make_parents(path, err);
    if (status == MOTET_OK) status = file_save_text(path, text, err);
    free(path);
    return status;
}

motet_status hub_cache_finish(const char *cache, const hub_repo *repo, motet_error *err)
{
    for (size_t i = 0; i < COUNT(tokenizer_files); i++)
        if (hub_repo_wants(repo, tokenizer_files[i]) && !has(cache, repo, "snapshots", tokenizer_files[i]))
            TRY(write_note(commit_path(cache, repo, ".no_exist", tokenizer_files[i]), "", err));
    if (!same_text(repo->revision, repo->commit) && !same_text(repo->revision, "main"))
        TRY(write_note(ref_path(cache, repo, repo->revision), repo->commit, err));
    return repo->is_main ? write_note(ref_path(cache, repo, "main"), repo->commit, err) : MOTET_OK;
}
