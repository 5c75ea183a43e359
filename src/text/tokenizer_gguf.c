/* Reading the tokenizer in a GGUF, as llama.cpp's converter writes it. */
#include "text/tokenizer_parts.h"
#include "weights/gguf_keys.h"

#include <string.h>

enum { TOKEN_NORMAL = 1, TOKEN_UNKNOWN, TOKEN_CONTROL, TOKEN_USER_DEFINED, TOKEN_UNUSED };

#define WORDS_AND(numbers)                                                                                             \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" numbers                                              \
    "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

/* A GGUF keeps only a name for what tokenizer.json spells out. */
typedef struct {
    const char *name, *patterns[2];
    bool nfc, whole_pieces, opens_by_default;
} scheme;

static const scheme schemes[] = {
    {"llama-bpe", {WORDS_AND("\\p{N}{1,3}")}, .whole_pieces = true, .opens_by_default = true},
    {"lfm2", {WORDS_AND("\\p{N}{1,3}")}, .whole_pieces = true},
    {"qwen2", {WORDS_AND("\\p{N}")}, .nfc = true},
    {"smollm", .patterns = {MOTET_DIGIT_PATTERN, MOTET_GPT2_PATTERN}},
    {"gpt-2", .patterns = {MOTET_GPT2_PATTERN}},
};

static motet_status find_scheme(const struct gguf_context *gguf, const scheme **found, motet_error *err)
{
    const char *model = motet_gguf_string(gguf, "tokenizer.ggml.model");
    const char *name = motet_gguf_string(gguf, "tokenizer.ggml.pre");
    if (!model) return MOTET_FAIL(err, MOTET_BAD_MODEL, "the file has none (tokenizer.ggml.model is missing)");
    if (strcmp(model, "gpt2") != 0)
        return MOTET_FAIL(err, MOTET_BAD_MODEL,
                          "tokenizer.ggml.model \"%.40s\" is not supported; Motet reads byte-level BPE (\"gpt2\")",
                          model);
    if (!name) return MOTET_FAIL(err, MOTET_BAD_MODEL, "tokenizer.ggml.pre is missing; convert the model again");
    for (*found = schemes; *found < schemes + MOTET_COUNT(schemes); ++*found)
        if (!strcmp(name, (*found)->name)) return MOTET_OK;
    return MOTET_FAIL(err, MOTET_BAD_MODEL,
                      "tokenizer.ggml.pre \"%.40s\" is not supported; try the model's safetensors folder", name);
}

static motet_status read_tokens(motet_tokenizer *tokenizer, const struct gguf_context *gguf, motet_error *err)
{
    int64_t tokens, merges;
    size_t n_tokens, n_merges, n_types;
    const int32_t *types = motet_gguf_array(gguf, "tokenizer.ggml.token_type", GGUF_TYPE_INT32, &n_types);
    if (!types || !motet_gguf_strings(gguf, "tokenizer.ggml.tokens", &tokens, &n_tokens) || n_types != n_tokens ||
        !motet_gguf_strings(gguf, "tokenizer.ggml.merges", &merges, &n_merges))
        return MOTET_FAIL(
            err, MOTET_BAD_MODEL,
            "tokenizer.ggml.tokens, token_type and merges are missing or do not agree; convert the model again");

    /* An added token may also be a word that merges make, so all go in. Unused ids only fill up the embedding. */
    motet_vocabulary *vocabulary = &tokenizer->vocabulary;
    MOTET_TRY(motet_vocabulary_init(vocabulary, n_tokens, n_merges, err));
    for (size_t id = 0; id < n_tokens; id++) {
        const char *spelling = types[id] == TOKEN_UNUSED ? "" : gguf_get_arr_str(gguf, tokens, id);
        MOTET_TRY(motet_vocabulary_add(vocabulary, (int64_t)id, spelling, err));
    }
    for (size_t rank = 0; rank < n_merges; rank++)
        MOTET_TRY(motet_vocabulary_add_merge_line(vocabulary, gguf_get_arr_str(gguf, merges, rank), err));
    for (size_t id = 0; id < n_tokens; id++) {
        bool is_marker = types[id] == TOKEN_CONTROL || types[id] == TOKEN_UNKNOWN;
        if (is_marker || types[id] == TOKEN_USER_DEFINED)
            MOTET_TRY(motet_tokenizer_add_token(tokenizer, (int64_t)id, gguf_get_arr_str(gguf, tokens, id), is_marker,
                                                MOTET_MATCH_RAW, err));
    }
    return MOTET_OK;
}

static motet_status read_gguf(motet_tokenizer *tokenizer, const void *source, motet_error *err)
{
    const struct gguf_context *gguf = source;
    const scheme *s;
    MOTET_TRY(find_scheme(gguf, &s, err));
    tokenizer->nfc = s->nfc;
    tokenizer->vocabulary.whole_pieces = s->whole_pieces;
    for (size_t i = 0; i < MOTET_COUNT(s->patterns) && s->patterns[i]; i++)
        MOTET_TRY(motet_splitter_add(&tokenizer->splitter, s->patterns[i], err));
    MOTET_TRY(read_tokens(tokenizer, gguf, err));

    int64_t opens = s->opens_by_default, opening = -1;
    motet_gguf_integer(gguf, "tokenizer.ggml.add_bos_token", &opens);
    motet_gguf_integer(gguf, "tokenizer.ggml.bos_token_id", &opening);
    return opens ? motet_tokenizer_set_opening(tokenizer, opening, err) : MOTET_OK;
}

motet_status motet_tokenizer_from_gguf(const struct gguf_context *gguf, const char *origin, motet_tokenizer **tokenizer,
                                       motet_error *err)
{
    return motet_tokenizer_build(read_gguf, gguf, origin, tokenizer, err);
}
