/* Finding the family's files: a folder with its audio_tokenizer, or llama.cpp's pair of GGUFs. */
#include "models/lfm3/listener.h"
#include "models/lfm3/stacks.h"
#include "weights/gguf_keys.h"

#include <string.h>
#include <strings.h>

static bool claims(const motet_source *source, const char *type)
{
    return strcmp(type, source->gguf ? "lfm3" : "lfm3_audio") == 0;
}

/* How well a file suits as the partner of `name`: by the same name; else by the same model's, Q8_0 first, which is
 * what the 4-bit backbones are published with. */
static int suitability(const char *candidate, const char *name)
{
    static const char prefix[] = "mmproj-";
    const char *type = strrchr(name, '-'), *dot = strrchr(candidate, '.');
    if (strncmp(candidate, prefix, strlen(prefix)) != 0 || !dot || strcasecmp(dot, ".gguf") != 0) return 0;
    candidate += strlen(prefix);
    if (strcmp(candidate, name) == 0) return 3;
    size_t stem = type ? (size_t)(type + 1 - name) : 0;
    if (!type || strncmp(candidate, name, stem) != 0 || strchr(candidate + stem, '-')) return 0;
    return strcasecmp(candidate + stem, "Q8_0.gguf") == 0 ? 2 : 1;
}

static motet_status find_partner(const char *path, char **partner, motet_error *err)
{
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path, *best = NULL;
    char *folder = motet_path_parent(path);
    motet_names names = {0};
    motet_status status = folder ? motet_folder_list(folder, &names, err) : MOTET_OUT_OF_MEMORY(err);
    for (size_t i = 0; i < names.count; i++)
        if (suitability(names.items[i], name) > (best ? suitability(best, name) : 0)) best = names.items[i];
    if (status == MOTET_OK && !best)
        status = MOTET_FAIL(err, MOTET_BAD_MODEL,
                            "%s is only the backbone, with no tensor a.conv1d.0.weight; put mmproj-%s beside it, or "
                            "name that file with --codec",
                            path, name);
    if (status == MOTET_OK && !(*partner = motet_format("%s/%s", folder, best))) status = MOTET_OUT_OF_MEMORY(err);
    motet_names_free(&names);
    motet_free(folder);
    return status;
}

static motet_status gather_pair(motet_source *source, const char *named, motet_error *err)
{
    char *found = NULL;
    motet_status status = named ? MOTET_OK : find_partner(source->path, &found, err);
    const char *path = named ? named : found;
    if (status == MOTET_OK) status = motet_source_add_partner(source, path, "clip.", err);
    const char *type = motet_gguf_string(source->gguf, "clip.audio.projector_type");
    if (status == MOTET_OK && (!type || strcmp(type, "lfm3a") != 0))
        status = MOTET_FAIL(
            err, MOTET_BAD_MODEL,
            "%s is not LFM3-Audio's mmproj, with tensor a.gen.code.embd.weight; get the one published with %s", path,
            source->path);
    motet_free(found);
    return status;
}

static motet_status gather_folder(motet_source *source, const char *codec, const char *tokenizer, motet_error *err)
{
    const char *folder = source->path;
    MOTET_TRY(motet_source_add_side_file(source, "config.json", folder, "config.json", true, err));
    MOTET_TRY(
        motet_source_add_side_file(source, "generation_config.json", folder, "generation_config.json", false, err));
    MOTET_TRY(motet_source_add_side_file(source, "tokenizer.json", tokenizer ? tokenizer : folder, "tokenizer.json",
                                         true, err));
    MOTET_TRY(motet_source_add_side_file(source, MOTET_LFM3_CODEC_CONFIG, codec, "config.json", true, err));
    MOTET_TRY(motet_source_add_shards(source, folder, "", err));
    return motet_source_add_shards(source, codec, MOTET_LFM3_CODEC_TENSORS, err);
}

static motet_status gather(motet_source *source, const motet_params *settings, motet_error *err)
{
    const char *codec = motet_params_get(settings, "codec");
    if (source->format == MOTET_FORMAT_MOTET) return MOTET_OK;
    if (source->gguf) return gather_pair(source, codec, err);
    char *inside = motet_format("%s/audio_tokenizer", source->path);
    motet_status status =
        inside ? gather_folder(source, codec ? codec : inside, motet_params_get(settings, "tokenizer"), err)
               : MOTET_OUT_OF_MEMORY(err);
    motet_free(inside);
    return status;
}

static void clear(motet_model *model)
{
    motet_lfm3 *m = model->state;
    motet_stack *stacks[] = {&m->encoder, &m->backbone, &m->depth, &m->codec};
    for (size_t i = 0; i < MOTET_COUNT(stacks); i++) motet_stack_clear(stacks[i]);
}

/* For benchmarks, whose prompts are then a token for each a, e and space: about as many as the real ones have. */
static const char TOKENIZER[] =
    "{\"pre_tokenizer\": {\"type\": \"ByteLevel\", \"add_prefix_space\": false}, "
    "\"model\": {\"type\": \"BPE\", \"vocab\": {\"a\": 0, \"e\": 1, \"\\u0120\": 2}, \"merges\": []}, "
    "\"added_tokens\": ["
    "{\"id\": 3, \"content\": \"<|startoftext|>\", \"special\": true}, "
    "{\"id\": 4, \"content\": \"<|endoftext|>\", \"special\": true}, "
    "{\"id\": 5, \"content\": \"<|im_start|>\", \"special\": true}, "
    "{\"id\": 6, \"content\": \"<|im_end|>\", \"special\": true}, "
    "{\"id\": 7, \"content\": \"<think>\", \"special\": true}, "
    "{\"id\": 8, \"content\": \"</think>\", \"special\": true}, "
    "{\"id\": 9, \"content\": \"<|audio_start|>\", \"special\": true}, "
    "{\"id\": 10, \"content\": \"<|text_end|>\", \"special\": true}, "
    "{\"id\": 11, \"content\": \"<|mixed_start|>\", \"special\": true}, "
    "{\"id\": 12, \"content\": \"<|mixed_end|>\", \"special\": true}, "
    "{\"id\": 13, \"content\": \"<|audio|>\", \"special\": true}, "
    "{\"id\": 14, \"content\": \"<|audio_out|>\", \"special\": true}]}";

const motet_family motet_lfm3_family = {
    .name = "lfm3-audio",
    .state_bytes = sizeof(motet_lfm3),
    .claims = claims,
    .gather = gather,
    .plan = motet_lfm3_plan,
    .clear = clear,
    .tasks = {&motet_transcribe_task, &motet_say_task, &motet_talk_task, &motet_ask_speech_task},
    .mark = "codebook_embedding.weight",
    .encode_audio = motet_listen_to_clip,
    .row_placeholder = "<|audio|>",
    .frame_placeholder = "<|audio_out|>",
    /* Every default is the published value. */
    .published = {{"config.json", "{}"}, {MOTET_LFM3_CODEC_CONFIG, "{}"}, {"tokenizer.json", TOKENIZER}},
    .benchmarks = motet_speech_benchmarks,
};
