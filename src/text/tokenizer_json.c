/* Reading the tokenizer.json that the `tokenizers` package writes. */
#include "base/json.h"
#include "text/tokenizer_parts.h"

#include <string.h>

#define UNSUPPORTED(err, format, ...)                                                                                  \
    MOTET_FAIL(err, MOTET_BAD_MODEL,                                                                                   \
               format " is not supported; Motet reads the byte-level BPE of Llama 3, Qwen and "                        \
                      "their like",                                                                                    \
               __VA_ARGS__)

/* "" if it is missing or not a string. */
static const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static bool has_type(const json_t *object, const char *type)
{
    return !strcmp(text_of(object, "type"), type);
}

static bool is_absent(const json_t *value)
{
    return !value || json_is_null(value);
}

/* Whether an option has a value that asks for something. */
static bool is_on(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    if (json_is_string(value)) return json_string_length(value);
    if (json_is_number(value)) return json_number_value(value) != 0;
    return !is_absent(value) && !json_is_false(value);
}

static motet_status refuse_options(const json_t *object, const char *const *keys, const char *owner, motet_error *err)
{
    for (; *keys; keys++)
        if (is_on(object, *keys)) return UNSUPPORTED(err, "%s in %s", *keys, owner);
    return MOTET_OK;
}

static int64_t id_of(const json_t *value)
{
    return json_is_integer(value) ? json_integer_value(value) : -1;
}

/* ---- The steps around the model ---- */

typedef struct {
    motet_tokenizer *tokenizer;
    bool reached_bytes; /* The ByteLevel step has been read. */
} reading;

typedef motet_status (*step_reader)(reading *r, const json_t *step, motet_error *err);

/* A stage is nothing, one step, or a Sequence of stages under `list_key`. */
static motet_status read_steps(reading *r, const json_t *stage, const char *list_key, step_reader read,
                               motet_error *err)
{
    if (is_absent(stage)) return MOTET_OK;
    if (!has_type(stage, "Sequence")) return read(r, stage, err);
    const json_t *list = json_object_get(stage, list_key);
    if (!json_is_array(list)) return MOTET_FAIL(err, MOTET_BAD_MODEL, "a Sequence has no list of %s", list_key);
    for (size_t i = 0; i < json_array_size(list); i++)
        MOTET_TRY(read_steps(r, json_array_get(list, i), list_key, read, err));
    return MOTET_OK;
}

static motet_status read_normalizer(reading *r, const json_t *step, motet_error *err)
{
    if (!has_type(step, "NFC")) return UNSUPPORTED(err, "the normalizer \"%.40s\"", text_of(step, "type"));
    r->tokenizer->nfc = true;
    return MOTET_OK;
}

static motet_status read_pre_tokenizer(reading *r, const json_t *step, motet_error *err)
{
    motet_splitter *splitter = &r->tokenizer->splitter;
    if (r->reached_bytes) return UNSUPPORTED(err, "\"%.40s\" after ByteLevel", text_of(step, "type"));
    if (has_type(step, "ByteLevel")) {
        if (is_on(step, "add_prefix_space")) return UNSUPPORTED(err, "%s in ByteLevel", "add_prefix_space");
        r->reached_bytes = true;
        if (json_is_false(json_object_get(step, "use_regex"))) return MOTET_OK;
        return motet_splitter_add(splitter, MOTET_GPT2_PATTERN, err);
    }
    if (has_type(step, "Digits"))
        return motet_splitter_add(
            splitter, is_on(step, "individual_digits") ? MOTET_DIGIT_PATTERN : MOTET_DIGIT_PATTERN "+", err);
    if (!has_type(step, "Split")) return UNSUPPORTED(err, "the pre-tokenizer \"%.40s\"", text_of(step, "type"));

    const char *pattern = text_of(json_object_get(step, "pattern"), "Regex"), *behavior = text_of(step, "behavior");
    if (!*pattern) return UNSUPPORTED(err, "a Split with no %s", "Regex");
    if (strcmp(behavior, "Isolated") != 0) return UNSUPPORTED(err, "the Split behavior \"%.40s\"", behavior);
    return motet_splitter_add(splitter, pattern, err); /* Inverting changes nothing when both sides are kept. */
}

static motet_status read_post_processor(reading *r, const json_t *step, motet_error *err)
{
    if (has_type(step, "ByteLevel")) return MOTET_OK; /* It only moves offsets. */
    if (!has_type(step, "TemplateProcessing"))
        return UNSUPPORTED(err, "the post-processor \"%.40s\"", text_of(step, "type"));

    const json_t *single = json_object_get(step, "single");
    const json_t *first = json_object_get(json_array_get(single, 0), "SpecialToken");
    if (!first || !strcmp(text_of(first, "id"), "<|startoftranscript|>")) return MOTET_OK; /* Whisper makes its own. */
    const json_t *token = json_object_get(json_object_get(step, "special_tokens"), text_of(first, "id"));
    const json_t *ids = json_object_get(token, "ids");
    if (json_array_size(ids) > 1 || json_object_get(json_array_get(single, 1), "SpecialToken"))
        return UNSUPPORTED(err, "more than one opening token in %s", "TemplateProcessing");
    return motet_tokenizer_set_opening(r->tokenizer, id_of(json_array_get(ids, 0)), err);
}

/* ---- Tokens ---- */

static motet_status read_merge(motet_vocabulary *vocabulary, const json_t *merge, motet_error *err)
{
    const char *left = json_string_value(json_array_get(merge, 0)),
               *right = json_string_value(json_array_get(merge, 1));
    if (json_array_size(merge) == 2 && left && right) return motet_vocabulary_add_merge(vocabulary, left, right, err);
    return motet_vocabulary_add_merge_line(vocabulary, json_is_string(merge) ? json_string_value(merge) : "", err);
}

static motet_status read_model(motet_vocabulary *vocabulary, const json_t *model, motet_error *err)
{
    static const char *const refused[] = {"byte_fallback", "dropout", "continuing_subword_prefix", "end_of_word_suffix",
                                          NULL};
    /* Early files, such as GPT-2's, give no type. */
    if (is_on(model, "type") && !has_type(model, "BPE"))
        return UNSUPPORTED(err, "the model \"%.40s\"", text_of(model, "type"));
    MOTET_TRY(refuse_options(model, refused, "the model", err));
    json_t *tokens = json_object_get(model, "vocab"), *merges = json_object_get(model, "merges");
    if (!json_is_object(tokens) || !json_is_array(merges))
        return MOTET_FAIL(err, MOTET_BAD_MODEL, "it has no model.vocab and model.merges; is it a tokenizer.json?");

    MOTET_TRY(motet_vocabulary_init(vocabulary, json_object_size(tokens), json_array_size(merges), err));
    vocabulary->whole_pieces = is_on(model, "ignore_merges");
    for (void *at = json_object_iter(tokens); at; at = json_object_iter_next(tokens, at))
        MOTET_TRY(motet_vocabulary_add(vocabulary, id_of(json_object_iter_value(at)), json_object_iter_key(at), err));
    for (size_t i = 0; i < json_array_size(merges); i++)
        MOTET_TRY(read_merge(vocabulary, json_array_get(merges, i), err));

    /* The unknown token comes into play only for a byte with no token. */
    for (int byte = 0; byte < 256 && is_on(model, "unk_token"); byte++)
        if (motet_vocabulary_find(vocabulary, &(char){(char)byte}, 1) < 0)
            return UNSUPPORTED(err, "unk_token, for bytes such as 0x%02X,", byte);
    return MOTET_OK;
}

static motet_status read_added_tokens(motet_tokenizer *tokenizer, const json_t *list, motet_error *err)
{
    static const char *const refused[] = {"single_word", "lstrip", "rstrip", NULL};
    if (!is_absent(list) && !json_is_array(list)) return MOTET_FAIL(err, MOTET_BAD_MODEL, "added_tokens is not a list");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *token = json_array_get(list, i);
        MOTET_TRY(refuse_options(token, refused, "an added token", err));
        MOTET_TRY(motet_tokenizer_add_token(
            tokenizer, id_of(json_object_get(token, "id")), text_of(token, "content"), is_on(token, "special"),
            is_on(token, "normalized") ? MOTET_MATCH_NORMALISED : MOTET_MATCH_RAW, err));
    }
    return MOTET_OK;
}

/* "truncation" and "padding" are a caller's settings, which transformers overrides too. */
static motet_status read_root(motet_tokenizer *tokenizer, const json_t *root, motet_error *err)
{
    reading r = {.tokenizer = tokenizer};
    MOTET_TRY(read_model(&tokenizer->vocabulary, json_object_get(root, "model"), err));
    MOTET_TRY(read_steps(&r, json_object_get(root, "normalizer"), "normalizers", read_normalizer, err));
    MOTET_TRY(read_steps(&r, json_object_get(root, "pre_tokenizer"), "pretokenizers", read_pre_tokenizer, err));
    if (!r.reached_bytes) return UNSUPPORTED(err, "a pre-tokenizer without %s", "ByteLevel");
    MOTET_TRY(read_added_tokens(tokenizer, json_object_get(root, "added_tokens"), err));
    return read_steps(&r, json_object_get(root, "post_processor"), "processors", read_post_processor, err);
}

typedef struct {
    const char *json;
    size_t n_bytes;
    const char *merges; /* If it is set, the JSON is only the vocabulary. */
} document;

/* Takes over `vocab`. NULL if memory is short. */
static json_t *join_parts(json_t *vocab, const char *lines)
{
    json_t *merges = json_array();
    for (const char *line = motet_skip_byte_order_mark(lines); *line; line += strspn(line, "\r\n")) {
        size_t n_bytes = strcspn(line, "\r\n");
        if (n_bytes && strncmp(line, "#version", strlen("#version")) != 0 &&
            json_array_append_new(merges, json_stringn(line, n_bytes)) != 0) {
            json_decref(merges);
            merges = NULL;
        }
        line += n_bytes;
    }
    return json_pack("{s:{s:o, s:o}, s:{s:s}}", "model", "vocab", vocab, "merges", merges, "pre_tokenizer", "type",
                     "ByteLevel");
}

static motet_status read_document(motet_tokenizer *tokenizer, const void *source, motet_error *err)
{
    const document *d = source;
    json_error_t why;
    json_t *root;
    if (d->merges && motet_utf8_valid_length(d->merges, strlen(d->merges)) != strlen(d->merges))
        return MOTET_FAIL(err, MOTET_BAD_MODEL, "the merges.txt beside it is not UTF-8; download it again");
    MOTET_TRY(motet_json_read(d->json, d->n_bytes, 0, &root, &why, err));
    if (!root)
        return MOTET_FAIL(err, MOTET_BAD_MODEL, "it is not valid JSON (line %d: %s); download it again", why.line,
                          why.text);
    if (d->merges && !(root = join_parts(root, d->merges))) return MOTET_OUT_OF_MEMORY(err);
    motet_status status = read_root(tokenizer, root, err);
    json_decref(root);
    return status;
}

motet_status motet_tokenizer_from_json(const char *json, size_t n_bytes, const char *origin,
                                       motet_tokenizer **tokenizer, motet_error *err)
{
    return motet_tokenizer_build(read_document, &(document){json, n_bytes, NULL}, origin, tokenizer, err);
}

motet_status motet_tokenizer_from_parts(const char *vocab, const char *merges, const char *origin,
                                        motet_tokenizer **tokenizer, motet_error *err)
{
    return motet_tokenizer_build(read_document, &(document){vocab, strlen(vocab), merges}, origin, tokenizer, err);
}
