/* A tokenizer's inside, for the readers of its file formats. */
#pragma once

#include "text/splitter.h"
#include "text/vocabulary.h"

/* A token that is matched by name, before the text is split. */
typedef struct {
    char *name;
    int32_t id;
} motet_added_token;

typedef MOTET_LIST(motet_added_token) motet_added_tokens;

/* When an added token is looked for: in the text as it is given, or once that is normalised. */
typedef enum { MOTET_MATCH_RAW, MOTET_MATCH_NORMALISED } motet_match_stage;

struct motet_tokenizer {
    motet_vocabulary vocabulary;
    motet_splitter splitter;
    motet_added_tokens added[2]; /* By stage, and sorted by name. */
    bool nfc;
    int32_t opening;
};

typedef motet_status (*motet_tokenizer_reader)(motet_tokenizer *tokenizer, const void *source, motet_error *err);

/* Has `read` fill in a new tokenizer, and names `origin` if that fails. */
motet_status motet_tokenizer_build(motet_tokenizer_reader read, const void *source, const char *origin,
                                   motet_tokenizer **tokenizer, motet_error *err);
/* After the merges. */
motet_status motet_tokenizer_add_token(motet_tokenizer *tokenizer, int64_t id, const char *name, bool is_marker,
                                       motet_match_stage stage, motet_error *err);
/* After all the tokens. */
motet_status motet_tokenizer_set_opening(motet_tokenizer *tokenizer, int64_t id, motet_error *err);
