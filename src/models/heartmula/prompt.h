/* Tags and lyrics as the ids that the language model was trained on. */
#pragma once

#include "models/heartmula/heartmula.h"

/* Stands for the style row among the ids. */
enum { MOTET_STYLE_ROW = -1 };

motet_status motet_song_prompt(const motet_tokenizer *tokenizer, const motet_song_lm *lm, const char *tags,
                               const char *lyrics, motet_ids *ids, motet_error *err);
