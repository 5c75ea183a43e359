/* A conversation in a text model's chat format. Templates are recognised, not run. */
#pragma once

#include "text/tokenizer.h"

/* Appends the ids up to where the assistant's answer begins. `system` may be NULL, for the template's own default.
 * `history` is the "ask" task's, or NULL. Fails, pointing to --raw, if the template is NULL or of no known format.
 * Marker names in the texts stay text. */
motet_status motet_chat_prompt(const motet_tokenizer *tokenizer, const char *chat_template, const char *system,
                               const char *history, const char *user, motet_ids *ids, motet_error *err);
/* Whether a token closes a turn in one of the known formats. */
bool motet_chat_ends_turn(const motet_tokenizer *tokenizer, int32_t id);
