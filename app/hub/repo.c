#include "hub/repo.h"

#include "hub/hub.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

enum { SHORTEST_COMMIT = 7 };

static const struct {
    const char *id, *commit;
} pins[] = {
    {HUB_DEFAULT_SONG_MODEL, "41f6fc68490e11dc43fdabaa6b5767946408c903"},
    {HUB_SONG_CODEC, "f889dab0532cfa4bf459f2a3367eb6d346b8eeda"},
    {HUB_SONG_TOKENIZER, "9906b2bcd4598772a32cad4aec0760170fe0d177"},
    {HUB_DEFAULT_TEXT_MODEL, "12fd25f77366fa6b3b4b768ec3050bf629380bac"},
    {HUB_DEFAULT_SPEECH_MODEL, "fcfae9027c00a6f3f872c48a841cfeb77e2b5a1c"},
    {"LiquidAI/LFM3-Audio-2B", "9d49701c372d6011d900f6abb40c6b296fb706dd"},
    {HUB_DEFAULT_SEGMENT_MODEL, "238da6833641dbc63264db46a03899be3e7c9465"},
};

static const char default_speech_file[] = "LFM3-Audio-2B-Q8_0.gguf";
static const char *const speech_files[] = {"audio_tokenizer/config.json", "audio_tokenizer/model.safetensors"};

static const struct {
    const char *pattern;
    unsigned parts;
} wanted[] = {
    {"config.json", HUB_TOKENIZER | HUB_WEIGHTS}, {"tokenizer.json", HUB_TOKENIZER},
    {"tokenizer_config.json", HUB_TOKENIZER},     {"special_tokens_map.json", HUB_TOKENIZER},
    {"chat_template.jinja", HUB_TOKENIZER},       {"gen_config.json", HUB_TOKENIZER},
    {"generation_config.json", HUB_WEIGHTS},      {"model.safetensors.index.json", HUB_WEIGHTS},
    {"model.safetensors", HUB_WEIGHTS},           {"model-*.safetensors", HUB_WEIGHTS},
    {"processor_config.json", HUB_WEIGHTS},       {"preprocessor_config.json", HUB_WEIGHTS},
};
/* Motet writes InstructSAM's and Whisper's prompts itself. */
static const char *const chat_files[] = {"tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"};
/* Whisper's features are fixed by its config.json. */
static const char *const processor_files[] = {"processor_config.json", "preprocessor_config.json"};

bool hub_is_plain_path(const char *path)
{
    size_t length = strspn(path, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-./");
    return length && length <= HUB_MAX_PATH_BYTES && !path[length] && !strchr("./", path[0]) &&
           path[length - 1] != '/' && !strstr(path, "/.") && !strstr(path, "//");
}

bool hub_is_hex(const char *text, size_t least_digits, size_t most_digits)
{
    size_t length = text ? strspn(text, "0123456789abcdef") : 0;
    return text && !text[length] && length >= least_digits && length <= most_digits;
}

bool hub_names_commit(const char *revision, const char *commit)
{
    return hub_is_hex(revision, SHORTEST_COMMIT, HUB_COMMIT_DIGITS) && !strncmp(revision, commit, strlen(revision));
}

bool hub_is_weights(const char *file_name)
{
    return ends_with(file_name, ".safetensors") || ends_with(file_name, ".gguf");
}

bool hub_is_song_companion(const char *path)
{
    bool found = false;
    for (size_t i = 0; path && i < COUNT(pins); i++) {
        if (!same_text(pins[i].id, HUB_SONG_CODEC) && !same_text(pins[i].id, HUB_SONG_TOKENIZER)) continue;
        char *ending = format_text("--%s/snapshots/%s", base_name(pins[i].id), pins[i].commit);
        found |= ends_with(path, ending);
        free(ending);
    }
    return found;
}

bool hub_repo_parse(const char *text, hub_repo *repo)
{
    const char *at = strchr(text, '@'), *revision = at ? at + 1 : "main";
    *repo = (hub_repo){.id = allocated(strndup(text, strcspn(text, "@"))),
                       .parts = HUB_TOKENIZER | HUB_WEIGHTS | HUB_CODEC};
    char *name = strchr(repo->id, '/');
    if (!name || !hub_is_plain_path(repo->id) || !hub_is_plain_path(revision)) return false;

    char *file = strchr(name + 1, '/');
    if (file) {
        if (!ends_with(file, ".gguf")) return false;
        repo->gguf = allocated(strdup(file + 1));
        *file = '\0';
    } else if (hub_is_weights(name) || ends_with(name, ".json")) {
        return false; /* A file in a folder. */
    }

    for (size_t i = 0; i < COUNT(pins) && !at; i++) {
        if (!same_text(repo->id, pins[i].id)) continue;
        revision = pins[i].commit;
        repo->pinned = true;
    }
    repo->revision = allocated(strdup(revision));
    repo->makes_songs = !file && !fnmatch("HeartMuLa/HeartMuLa-*", repo->id, 0);
    repo->segments = !file && same_text(repo->id, HUB_DEFAULT_SEGMENT_MODEL);
    if (!file && same_text(repo->id, HUB_DEFAULT_SPEECH_MODEL)) repo->gguf = allocated(strdup(default_speech_file));
    const char *own_name = base_name(repo->gguf ? repo->gguf : repo->id);
    repo->speaks = !fnmatch("LFM3-Audio-*", own_name, FNM_CASEFOLD);
    if (repo->speaks && repo->gguf)
        repo->mmproj = format_text("%.*smmproj-%s", (int)(own_name - repo->gguf), repo->gguf, own_name);
    return true;
}

void hub_repo_free(hub_repo *repo)
{
    for (size_t i = 0; i < repo->n_files; i++) free(repo->files[i].name);
    free(repo->files);
    free(repo->licence);
    free(repo->mmproj);
    free(repo->gguf);
    free(repo->revision);
    free(repo->id);
}

json_t *hub_repo_to_json(const hub_repo *repo)
{
    return allocated(json_pack("{ss ss* ss si}", "repository", repo->id, "file", repo->gguf, "commit", repo->commit,
                               "parts", (int)repo->parts));
}

bool hub_repo_from_json(const json_t *json, hub_repo *repo)
{
    const char *id = member_text(json, "repository"), *file = member_text(json, "file");
    const char *commit = member_text(json, "commit");
    *repo = (hub_repo){0};
    if (!id || !hub_is_hex(commit, HUB_COMMIT_DIGITS, HUB_COMMIT_DIGITS)) return false;
    char *name = format_text("%s%s%s@%s", id, file ? "/" : "", file ? file : "", commit);
    bool is_name = hub_repo_parse(name, repo);
    free(name);
    memcpy(repo->commit, commit, sizeof repo->commit);
    repo->parts = (unsigned)json_integer_value(json_object_get(json, "parts"));
    return is_name;
}

void hub_repo_configure(hub_repo *repo, const json_t *config)
{
    const char *type = repo->gguf ? NULL : member_text(config, "model_type");
    repo->makes_songs |= same_text(type, "heartmula");
    repo->speaks |= same_text(type, "lfm3_audio");
    repo->is_whisper |= same_text(type, "whisper");
    const char *class = json_string_value(json_array_get(json_object_get(config, "architectures"), 0));
    repo->segments |= !repo->gguf && same_text(class, "InstructSAMForConditionalGeneration");
}

const char *hub_repo_speech_file(const hub_repo *repo, size_t index)
{
    if (!repo->speaks || !(repo->parts & HUB_CODEC)) return NULL;
    if (repo->gguf) return index ? NULL : repo->mmproj;
    return index < COUNT(speech_files) ? speech_files[index] : NULL;
}

void hub_repo_fall_back(hub_repo *repo)
{
    char *type = repo->mmproj ? strrchr(repo->mmproj, '-') : NULL;
    if (!type || !strpbrk(type, "Qq")) return;
    *type = '\0';
    append_text(&repo->mmproj, "-Q8_0.gguf");
}

bool hub_repo_wants(const hub_repo *repo, const char *file_name)
{
    for (size_t i = 0; hub_repo_speech_file(repo, i); i++)
        if (same_text(file_name, hub_repo_speech_file(repo, i))) return true;
    if (repo->gguf) return same_text(file_name, repo->gguf);
    if (!hub_is_plain_path(file_name)) return false;
    for (size_t i = 0; (repo->segments || repo->is_whisper) && i < COUNT(chat_files); i++)
        if (same_text(file_name, chat_files[i])) return false;
    for (size_t i = 0; repo->is_whisper && i < COUNT(processor_files); i++)
        if (same_text(file_name, processor_files[i])) return false;
    if (repo->has_split_tokenizer && (same_text(file_name, "vocab.json") || same_text(file_name, "merges.txt")))
        return repo->parts & HUB_TOKENIZER;
    /* Only a checkpoint whose SAM 3 is not of the published shape has this. */
    if (repo->segments && same_text(file_name, "sam3/config.json")) return repo->parts & HUB_WEIGHTS;
    for (size_t i = 0; i < COUNT(wanted); i++)
        if (!fnmatch(wanted[i].pattern, file_name, FNM_PATHNAME)) return repo->parts & wanted[i].parts;
    return false;
}
