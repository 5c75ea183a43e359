#include "models/heartmula/prompt.h"

#include "text/unicode.h"

#include <string.h>

/* Tags are separated by bare commas, and a line break separates them too. The wrapping is ordinary text. */
static bool tidy_tags(const char *tags, motet_text *tidy)
{
    static const char blank[] = " \t", separators[] = ",\r\n", opening[] = "<tag>", closing[] = "</tag>";
    bool ok = motet_text_append(tidy, "", 0), is_first = true;
    for (const char *at = motet_skip_byte_order_mark(tags), *end; ok && *at; at = end + (*end != '\0')) {
        at += strspn(at, blank);
        end = at + strcspn(at, separators);
        size_t n = (size_t)(end - at);
        while (n && strchr(blank, at[n - 1])) n--;
        if (n == 0) continue;
        const char *before = !is_first ? "," : strncmp(at, opening, strlen(opening)) == 0 ? "" : opening;
        ok = motet_text_append_string(tidy, before) && motet_text_append(tidy, at, n);
        is_first = false;
    }
    if (is_first) ok = ok && motet_text_append_string(tidy, opening);
    bool is_closed =
        ok && tidy->count >= strlen(closing) && strcmp(tidy->items + tidy->count - strlen(closing), closing) == 0;
    return is_closed || (ok && motet_text_append_string(tidy, closing));
}

static motet_status add_text(const motet_tokenizer *tokenizer, const motet_song_lm *lm, const motet_text *text,
                             motet_ids *ids, motet_error *err)
{
    if (!MOTET_PUSH(*ids, lm->text_opening)) return MOTET_OUT_OF_MEMORY(err);
    MOTET_TRY(motet_tokenize_onto(tokenizer, text->items, text->count, 0, ids, err));
    return MOTET_PUSH(*ids, lm->text_closing) ? MOTET_OK : MOTET_OUT_OF_MEMORY(err);
}

motet_status motet_song_prompt(const motet_tokenizer *tokenizer, const motet_song_lm *lm, const char *tags,
                               const char *lyrics, motet_ids *ids, motet_error *err)
{
    /* Lower case comes first: whether a sigma is final depends on what is beside it. */
    motet_text lower[2] = {{0}}, tidy[2] = {{0}};
    bool ok = motet_text_append(&lower[0], "", 0) && motet_text_append_lowercase(&lower[0], tags, strlen(tags)) &&
              motet_text_append(&lower[1], "", 0) && motet_text_append_lowercase(&lower[1], lyrics, strlen(lyrics)) &&
              tidy_tags(lower[0].items, &tidy[0]) &&
              motet_text_append_lines(&tidy[1], lower[1].items); /* Not trimmed: the model reads the layout. */
    motet_status status = ok ? add_text(tokenizer, lm, &tidy[0], ids, err) : MOTET_OUT_OF_MEMORY(err);
    if (status == MOTET_OK && !MOTET_PUSH(*ids, MOTET_STYLE_ROW)) status = MOTET_OUT_OF_MEMORY(err);
    if (status == MOTET_OK) status = add_text(tokenizer, lm, &tidy[1], ids, err);
    for (int i = 0; i < 2; i++) {
        motet_free(lower[i].items);
        motet_free(tidy[i].items);
    }
    return status;
}
