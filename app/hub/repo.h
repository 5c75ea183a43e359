/* One repository on the hub, and the files that Motet wants from it. */
#pragma once

#include "util/util.h"

enum { HUB_COMMIT_DIGITS = 40, HUB_MAX_PATH_BYTES = 200, HUB_SHA256_DIGITS = 64 };

typedef struct {
    char *name;
    char hash[HUB_SHA256_DIGITS + 1]; /* SHA-256 for a large file, else git's SHA-1. It names the file's blob. */
    int64_t n_bytes;
    bool stored; /* The cache has it whole. */
} hub_file;

/* What a repository is wanted for. The codec is a speech model's mmproj or audio_tokenizer/. */
typedef enum { HUB_TOKENIZER = 1, HUB_WEIGHTS = 2, HUB_CODEC = 4 } hub_part;

typedef struct {
    char *id;       /* owner/name */
    char *revision; /* A branch, a tag, or a commit that may be abbreviated. */
    char *gguf;     /* The file wanted, or NULL for the parts. */
    char *mmproj;   /* The rest of a speech model's weights, wanted with that file; or NULL. */
    unsigned parts;
    bool pinned; /* The revision is Motet's choice, not the user's. */

    /* From the cache or the hub. */
    char commit[HUB_COMMIT_DIGITS + 1];
    bool makes_songs; /* A HeartMuLa language model, which needs a codec and a tokenizer. */
    bool speaks;      /* LFM3-Audio, whose codec is in its own repository. */
    bool segments;    /* InstructSAM, whose weights include SAM 3's. */
    bool is_whisper;

    /* From the hub, if the cache was not enough. */
    bool is_main;             /* The commit is the newest. */
    bool has_split_tokenizer; /* A Whisper with vocab.json and merges.txt in place of tokenizer.json. */
    char *licence;
    double n_values; /* In its safetensors; 0 if the hub does not say. */
    hub_file *files;
    size_t n_files;
} hub_repo;

/* False if the text cannot be a hub name. Free the repository either way. */
bool hub_repo_parse(const char *text, hub_repo *repo);
void hub_repo_free(hub_repo *repo);
/* Which files of which commit: "repository", "commit", "parts" and perhaps "file". Yours. */
json_t *hub_repo_to_json(const hub_repo *repo);
/* False if that is not what it holds. Free the repository either way. */
bool hub_repo_from_json(const json_t *json, hub_repo *repo);
/* Takes what matters from a config.json. */
void hub_repo_configure(hub_repo *repo, const json_t *config);
/* The files that a speech model cannot do without, beside those that any model has. NULL past the last. */
const char *hub_repo_speech_file(const hub_repo *repo, size_t index);
/* A quantised backbone may have no mmproj of its own type. This turns to the Q8_0 one. */
void hub_repo_fall_back(hub_repo *repo);
bool hub_repo_wants(const hub_repo *repo, const char *file_name);
bool hub_is_weights(const char *file_name);

/* Whether a relative path stays below its folder, and means the same in a URL and on a terminal. */
bool hub_is_plain_path(const char *path);
bool hub_is_hex(const char *text, size_t least_digits, size_t most_digits);
/* Whether a path, which may be NULL, is where the cache has the pinned codec or tokenizer of every song model. */
bool hub_is_song_companion(const char *path);
/* Whether a revision is a commit's hash or the start of it. */
bool hub_names_commit(const char *revision, const char *commit);
