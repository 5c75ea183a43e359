/* Cutting text into the pieces that are merged separately: a tokenizer's pre-tokenizer. */
#pragma once

#include "base/memory.h"

/* What tokenizer.json's ByteLevel step means by use_regex. */
#define MOTET_GPT2_PATTERN "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"
/* And by Digits, which asks Rust and so knows the numbers of Unicode 17. */
#define MOTET_DIGIT_PATTERN "[\\p{N}\U00011DE0-\U00011DE9\U00016FF4-\U00016FF6]"

enum { MOTET_MAX_PATTERNS = 8 };

/* Each pattern cuts the pieces left by the one before into its matches and what lies between. Start from zeros. */
typedef struct {
    struct pcre2_real_code_8 *patterns[MOTET_MAX_PATTERNS];
    size_t n_patterns;
} motet_splitter;

/* Returns false if memory is short. */
typedef bool (*motet_piece_fn)(void *user, const char *piece, size_t n_bytes);

/* The pattern is in Oniguruma's syntax. One that PCRE2 might read differently is refused. */
motet_status motet_splitter_add(motet_splitter *splitter, const char *pattern, motet_error *err);
/* Hands over the pieces of valid UTF-8, in order. */
motet_status motet_splitter_run(const motet_splitter *splitter, const char *text, size_t n_bytes, motet_piece_fn take,
                                void *user, motet_error *err);
void motet_splitter_free(motet_splitter *splitter);
