/* Byte-level BPE. motet_tokenize, motet_token_bytes and motet_tokenizer_close are in the public header. */
#pragma once

#include "base/memory.h"
#include "text/unicode.h"

struct gguf_context;

typedef MOTET_LIST(int32_t) motet_ids;

/* These copy what they need. `origin` names the file in messages. */
motet_status motet_tokenizer_from_json(const char *json, size_t n_bytes, const char *origin,
                                       motet_tokenizer **tokenizer, motet_error *err);
/* From the texts of GPT-2's vocab.json and merges.txt. It has no markers. */
motet_status motet_tokenizer_from_parts(const char *vocab, const char *merges, const char *origin,
                                        motet_tokenizer **tokenizer, motet_error *err);
motet_status motet_tokenizer_from_gguf(const struct gguf_context *gguf, const char *origin, motet_tokenizer **tokenizer,
                                       motet_error *err);

/* motet_tokenize, appending to a list. */
motet_status motet_tokenize_onto(const motet_tokenizer *tokenizer, const char *text, size_t n_bytes, unsigned flags,
                                 motet_ids *ids, motet_error *err);

/* One more than the highest id. */
int32_t motet_tokenizer_size(const motet_tokenizer *tokenizer);
/* The id of an added token, special or not, or -1. */
int32_t motet_token_named(const motet_tokenizer *tokenizer, const char *name);
bool motet_token_is_marker(const motet_tokenizer *tokenizer, int32_t id);
/* Markers, and an id of -1, add nothing. False if memory is short. */
bool motet_text_append_token(motet_text *text, const motet_tokenizer *tokenizer, int32_t id);
/* The token that the tokenizer itself would put before a text, or -1. */
int32_t motet_tokenizer_opening(const motet_tokenizer *tokenizer);
