/* What every speech task is made of: a script of tokens, audio rows and frames, the backbone's cache of it, and the
 * loop that extends it with a reply. */
#pragma once

#include "models/lfm3/listener.h"
#include "models/lfm3/speaker.h"
#include "stack/sample.h"
#include "text/unicode.h"

typedef struct {
    int32_t start_of_text, end_of_text, turn_start, turn_end, think, end_think;
    int32_t audio_start, text_end, mixed_start, mixed_end, audio_row, frame;
} motet_markers;

/* A place in a script, counted in each of its lists. */
typedef struct {
    size_t n_ids, n_values, n_codes;
} motet_script_place;

typedef enum { MOTET_WRITING, MOTET_SPEAKING, MOTET_MIXING } motet_reply_mode;

typedef struct {
    int budget;                /* Tokens and frames. */
    int32_t bans[6], n_bans;   /* Beside the two placeholders. */
    int32_t stops[2], n_stops; /* Beside the ends of a turn and of its text. */
    bool ends_with_speech;
} motet_reply_rules;

/* The first member of each task's state. */
typedef struct {
    motet_job *job;
    motet_lfm3 *model;
    motet_markers markers;
    size_t capacity; /* The task sets it before motet_dialogue_reserve. */
    bool listens, speaks, holds[MOTET_STAGES];
    motet_listener *listener;
    motet_speaker *speaker;
    motet_sequence *sequence;

    motet_ids ids, codes; /* A placeholder among the ids takes the next row of values, or the next frame of codes. */
    MOTET_LIST(float) values;
    motet_script_place fed;

    bool is_replying;
    motet_reply_rules rules;
    motet_reply_mode mode;
    int n_made, n_left_in_block;
    bool is_frames_turn, is_text_done;
    const char *reason; /* Why the last reply ended. */
    motet_sampling sampling;
    motet_choices replayed_tokens;
    int64_t n_tokens; /* Over the whole job. */

    motet_text said; /* What TEXT events have given, until the task clears it. */
    motet_text pending, whole;
    int32_t last_character;
    bool is_thinking, is_muted, is_at_a_join;

    enum { MOTET_DIALOGUE_IDLE, MOTET_DIALOGUE_FED, MOTET_DIALOGUE_HAS_LOGITS, MOTET_DIALOGUE_IN_A_FRAME } phase;
    motet_row rows[MOTET_PREFILL_ROWS];
    float *embeddings, *state, *logits, *scratch;
} motet_dialogue;

/* Makes job->state, of `state_bytes`. The other three are a task's own `weigh`, `reserve` and `stop`. */
motet_status motet_dialogue_start(motet_job *job, size_t state_bytes, bool listens, bool speaks, motet_error *err);
motet_status motet_dialogue_weigh(const motet_job *job, motet_needs *needs, motet_error *err);
motet_status motet_dialogue_reserve(motet_job *job, motet_error *err);
void motet_dialogue_stop(motet_job *job);

/* ---- The script. A lack of memory ends the job after this call of `advance`. ---- */

/* Begins it again, with a system turn unless that is NULL. */
void motet_script_begin(motet_dialogue *d, const char *system);
/* Opens a turn; `text` may be NULL. The role and the text are tokenized together, as in one string. */
void motet_script_open(motet_dialogue *d, const char *role, const char *text, size_t n_bytes);
void motet_script_close(motet_dialogue *d);
void motet_script_add(motet_dialogue *d, int32_t id);
void motet_script_add_text(motet_dialogue *d, const char *text);
void motet_script_add_rows(motet_dialogue *d, const motet_chunk *chunk);
void motet_script_add_frame(motet_dialogue *d, const int32_t *frame);
motet_script_place motet_script_end(const motet_dialogue *d);
/* Takes a part out. The cache goes too, since a convolution's state cannot be wound back. */
void motet_script_cut(motet_dialogue *d, motet_script_place from, motet_script_place to);
/* Puts the script into the trace, in place of an earlier one. */
void motet_script_trace(const motet_dialogue *d);

/* ---- Replies ---- */

/* The rules of a reply that is text alone. */
motet_reply_rules motet_written_reply(const motet_dialogue *d, int budget);
/* The script's last id says how the reply begins. */
void motet_reply_begin(motet_dialogue *d, motet_reply_rules rules);
/* Whether there is a reply under way, or some of the script to feed. */
bool motet_dialogue_is_busy(const motet_dialogue *d);
/* Feeds a block of the script, or makes a slot of the reply, as a task's `advance` does. MOTET_DONE when the reply
 * ends: its last slot is then in the script, and not yet fed. */
motet_status motet_dialogue_advance(motet_dialogue *d, motet_error *err);
/* Ends the reply between slices. Returns MOTET_DONE. */
motet_status motet_reply_end(motet_dialogue *d, const char *reason, motet_error *err);
/* Emits the bytes of a character that was left unfinished, as U+FFFD. */
void motet_reply_flush_text(motet_dialogue *d);
