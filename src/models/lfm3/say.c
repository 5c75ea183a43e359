/* The say task: a text in pieces of whole sentences, each with a prompt of its own. */
#include "models/lfm3/dialogue.h"
#include "text/sentences.h"

#include <stdio.h>
#include <string.h>

/* A piece has at most twice the usual characters, of at most four bytes and so four tokens each. */
enum { PROMPT_ROWS = 256 + 2 * MOTET_PIECE_CHARACTERS * 4 };

typedef struct {
    motet_dialogue d;
    char system[128];
    motet_text text;
    const char *next;
    size_t n_characters, n_done;
    motet_piece piece;
    bool was_cut;
} saying;

/* "american_english_female" asks for American English and a female voice. */
static void write_system(saying *s, const char *voice)
{
    char locale[64];
    const char *speaker = strrchr(voice, '_');
    snprintf(locale, sizeof locale, "%.*s", (int)(speaker - voice), voice);
    for (char *c = locale; *c; c++) {
        if (*c == '_') *c = ' ';
        else if (c == locale || c[-1] == ' ') *c = (char)(*c - 'a' + 'A');
    }
    snprintf(s->system, sizeof s->system, "Perform TTS in %s using a %s voice.", locale, speaker + 1);
}

static motet_status start(motet_job *job, motet_error *err)
{
    MOTET_TRY(motet_dialogue_start(job, sizeof(saying), false, true, err));
    saying *s = job->state;
    if (!motet_text_append_lines(&s->text, motet_params_get(job->params, "text"))) return MOTET_OUT_OF_MEMORY(err);
    s->next = s->text.items;
    s->piece = motet_next_piece(&s->next, true);
    if (s->piece.n_bytes == 0) return MOTET_FAIL(err, MOTET_BAD_INPUT, "the text is empty; give something to say");
    s->n_characters = motet_count_characters(s->text.items, s->text.count);
    write_system(s, motet_params_get(job->params, "voice"));
    s->d.capacity = PROMPT_ROWS + (size_t)motet_param_number(job->params, "max-tokens");
    return MOTET_OK;
}

static void begin_piece(saying *s)
{
    motet_dialogue *d = &s->d;
    motet_script_begin(d, s->system);
    motet_script_open(d, "user", s->piece.text, s->piece.n_bytes);
    motet_script_close(d);
    motet_script_open(d, "assistant", NULL, 0);
    motet_script_add(d, d->markers.audio_start);
    motet_script_trace(d);
    motet_reply_begin(d, (motet_reply_rules){.budget = (int)motet_param_number(d->job->params, "max-tokens"),
                                             .ends_with_speech = true});
    motet_job_progress(d->job, "speak", (double)s->n_done, (double)s->n_characters, "characters");
}

static motet_status advance(motet_job *job, motet_error *err)
{
    saying *s = job->state;
    if (!s->d.is_replying) begin_piece(s);
    if (job->is_short_of_memory) return MOTET_OK;
    motet_status status = motet_dialogue_advance(&s->d, err);
    if (status != MOTET_DONE) return status;

    const char *reason = s->d.reason, *spoken = s->piece.text;
    if (strcmp(reason, "limit") == 0) {
        s->was_cut = true;
        motet_job_notice(job, "The speech for the text from character %zu was cut at its budget of %d frames.",
                         s->n_done + 1, s->d.rules.budget);
    }
    s->piece = motet_next_piece(&s->next, false);
    s->n_done += motet_count_characters(spoken, (size_t)(s->piece.text - spoken));
    if (s->piece.n_bytes && strcmp(reason, "replay") != 0) return MOTET_OK;
    motet_job_progress(job, "speak", (double)s->n_characters, (double)s->n_characters, "characters");
    motet_job_emit(job, (motet_event){.kind = MOTET_EVENT_STOP, .reason = s->was_cut ? "limit" : reason});
    return MOTET_DONE;
}

static void stop(motet_job *job)
{
    motet_free(((saying *)job->state)->text.items);
    motet_dialogue_stop(job);
}

const motet_task motet_say_task = {.name = "say",
                                   .start = start,
                                   .reserve = motet_dialogue_reserve,
                                   .advance = advance,
                                   .stop = stop,
                                   .weigh = motet_dialogue_weigh};
