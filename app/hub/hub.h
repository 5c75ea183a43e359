/* Models by their Hugging Face name, kept in the cache that the hub's own tools use. */
#pragma once

#include "hub/repo.h"

#define HUB_DEFAULT_SONG_MODEL "HeartMuLa/HeartMuLa-oss-3B-happy-new-year"
#define HUB_DEFAULT_TEXT_MODEL "HuggingFaceTB/SmolLM2-135M-Instruct"
#define HUB_DEFAULT_SPEECH_MODEL "LiquidAI/LFM3-Audio-2B-GGUF"
#define HUB_DEFAULT_LYRICS_MODEL "HeartMuLa/HeartTranscriptor-oss"
#define HUB_DEFAULT_TRANSLATION_MODEL "openai/whisper-small"
#define HUB_DEFAULT_SEGMENT_MODEL "CircleRadon/InstructSAM-2B"
/* What every HeartMuLa language model brings with it. */
#define HUB_SONG_CODEC "HeartMuLa/HeartCodec-oss-20260123"
#define HUB_SONG_TOKENIZER "HeartMuLa/HeartMuLaGen"

/* Folders or a file, for motet_model_open's path and its "codec" and "tokenizer" settings. The last two may be NULL. */
typedef struct {
    char *path, *codec, *tokenizer;
    json_t *sources; /* The repositories that it came from, its own first; NULL for a local model. */
    bool is_kept;    /* It is the conversion that was kept in their place. */
} hub_location;

/* What follows a download, and so needs room too. */
typedef enum { HUB_CONVERTS_NOW, HUB_CONVERTS_LATER, HUB_CONVERTS_NEVER } hub_conversion;

typedef struct {
    bool quiet;
    bool refresh;        /* ask the hub even if the model is in the cache */
    bool cached_only;    /* never ask it: a model that is not in the cache is MOTET_IO */
    bool tokenizer_only; /* leave the weights where they are */
    hub_conversion conversion;
    const char *destination;  /* of the conversion; NULL for Motet's cache */
    const char *mover;        /* the flag or variable that chooses that */
    motet_progress_fn report; /* counts bytes; false cancels. May be NULL */
    void *user;
} hub_options;

/* Whether it is "mini" or a path that exists. */
bool hub_is_local(const char *model);
/* A hub name is owner/name[/path/file.gguf][@revision]. Free the repository even after a failure. */
motet_status hub_parse_name(const char *model, hub_repo *repo, motet_error *err);

/* A local model comes back as it is. A hub name is found among the kept models or in the cache, or is downloaded. A
 * codec or tokenizer in its `settings` is not looked for, and those that it brings are put there. */
motet_status hub_locate_for(const char *model, hub_options options, motet_params *settings, hub_location *location,
                            motet_error *err);
/* Downloads a model, converts it as `settings` say, keeps that under its name, and only then deletes its source. Adds
 * to *n_freed. */
motet_status hub_keep(const char *model, hub_options options, motet_engine *engine, motet_params *settings,
                      hub_location *location, int64_t *n_freed, motet_error *err);
void hub_location_free(hub_location *location);
