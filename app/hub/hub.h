/* Models by their Hugging Face name, kept in the cache that the hub's own tools use. */
#pragma once

#include <motet/motet.h>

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
} hub_location;

typedef struct {
    bool quiet;
    bool refresh;                  /* ask the hub even if the model is in the cache */
    bool cached_only;              /* never ask it: a model that is not in the cache is MOTET_IO */
    bool tokenizer_only;           /* leave the weights where they are */
    bool has_codec, has_tokenizer; /* the caller's own, so the model brings none */
    motet_progress_fn report;      /* counts bytes; false cancels. May be NULL */
    void *user;
} hub_options;

/* An existing path or "mini" comes back as it is. A hub name, owner/name[/path/file.gguf][@revision], is found in the
 * cache or downloaded. After a failure the location is empty. */
motet_status hub_locate(const char *model, const hub_options *options, hub_location *location, motet_error *err);
/* The same for a model that is about to be opened: a codec or tokenizer in its `settings` is not looked for, and those
 * that it brings are put there. */
motet_status hub_locate_for(const char *model, hub_options options, motet_params *settings, hub_location *location,
                            motet_error *err);
void hub_location_free(hub_location *location);
