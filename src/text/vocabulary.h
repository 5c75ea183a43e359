/* The tokens and merges of a byte-level BPE, and the merging itself. */
#pragma once

#include "text/tokenizer.h"
#include "text/unicode.h"

enum { MOTET_MAX_TOKENS = 1 << 22, MOTET_MAX_MERGES = 1 << 24, MOTET_MAX_TOKEN_BYTES = 1 << 16 };

typedef struct {
    size_t start; /* In the vocabulary's bytes. */
    uint32_t n_bytes;
    bool is_marker;
} motet_token;

typedef struct {
    int32_t left, right, merged;
} motet_merge;

/* An open-addressed table of indices, never more than half full. An empty slot holds -1. */
typedef struct {
    int32_t *slots;
    size_t mask;
} motet_index;

typedef struct {
    motet_text bytes;
    MOTET_LIST(motet_token) tokens; /* By id. */
    MOTET_LIST(motet_merge) merges; /* By rank. */
    motet_index id_by_bytes, rank_by_pair;
    bool whole_pieces; /* A piece that is itself a token skips the merges: tokenizer.json's ignore_merges. */
} motet_vocabulary;

/* Room for merging, kept from one piece to the next. Start from zeros. */
typedef struct {
    MOTET_LIST(struct motet_symbol) symbols;
    MOTET_LIST(uint64_t) queue;
} motet_merge_work;

/* Add no more tokens and merges than these, and the tokens first. Free the vocabulary even after a failure. */
motet_status motet_vocabulary_init(motet_vocabulary *vocabulary, size_t n_tokens, size_t n_merges, motet_error *err);
void motet_vocabulary_free(motet_vocabulary *vocabulary);

/* A spelling has a printable character for each byte, as in GPT-2's files. */
motet_status motet_vocabulary_add(motet_vocabulary *vocabulary, int64_t id, const char *spelling, motet_error *err);
motet_status motet_vocabulary_add_merge(motet_vocabulary *vocabulary, const char *left, const char *right,
                                        motet_error *err);
/* The two spellings with a space between them. */
motet_status motet_vocabulary_add_merge_line(motet_vocabulary *vocabulary, const char *line, motet_error *err);
/* Says what an id decodes to, without making it a token that merging can give. */
motet_status motet_vocabulary_set_text(motet_vocabulary *vocabulary, int64_t id, const char *text, motet_error *err);

/* -1 if merging cannot give these bytes as one token. */
int32_t motet_vocabulary_find(const motet_vocabulary *vocabulary, const char *bytes, size_t n_bytes);
/* Appends the ids of one piece, of under 2 GB. False if memory is short. */
bool motet_vocabulary_encode(const motet_vocabulary *vocabulary, const char *piece, size_t n_bytes,
                             motet_merge_work *work, motet_ids *ids);
void motet_merge_work_free(motet_merge_work *work);
