#include "audio/mel.h"
#include "audio/pauses.h"
#include "engine/family.h"
#include "text/unicode.h"

#include <string.h>

enum {
    BACKLOG_SAMPLES = 2 * 3600 * MOTET_MEL_HZ,
    WAITING_TURNS = 1 << 16,
    TURN_BYTES = 1 << 20,
    RECORD_VALUES = 1 << 22
};

const float *motet_inbox_samples(const motet_inbox *inbox)
{
    return inbox->samples.items ? inbox->samples.items + inbox->first : NULL;
}

void motet_inbox_take(motet_inbox *inbox, size_t n_samples)
{
    inbox->first += n_samples;
    inbox->n_taken += n_samples;
}

static void free_turn(const motet_turn *turn)
{
    motet_free(turn->text);
    motet_free(turn->reply);
    motet_free(turn->record);
}

void motet_inbox_end_turn(motet_inbox *inbox)
{
    if (inbox->turns.count == 0) return;
    free_turn(inbox->turns.items);
    MOTET_REMOVE(inbox->turns, 0, 1);
}

void motet_inbox_clear(motet_inbox *inbox)
{
    for (size_t i = 0; i < inbox->turns.count; i++) free_turn(&inbox->turns.items[i]);
    motet_free(inbox->turns.items);
    motet_free(inbox->samples.items);
    *inbox = (motet_inbox){.takes_samples = inbox->takes_samples, .takes_turns = inbox->takes_turns, .has_ended = true};
}

size_t motet_job_backlog(const motet_job *job)
{
    return job->inbox.samples.count - job->inbox.first;
}

motet_status motet_job_wait_for_input(motet_job *job)
{
    job->is_idle = true;
    return MOTET_OK;
}

static motet_status check_open(const motet_job *job, bool takes_it, const char *what, motet_error *err)
{
    if (!takes_it) return MOTET_FAIL(err, MOTET_BAD_INPUT, "a %s job takes no %s", job->task->name, what);
    if (job->inbox.has_ended)
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "the job, or its input, has ended; start another");
    return MOTET_OK;
}

motet_status motet_job_feed(motet_job *job, const float *samples, size_t n_samples, motet_error *err)
{
    motet_inbox *inbox = &job->inbox;
    MOTET_TRY(check_open(job, inbox->takes_samples, "samples", err));
    size_t n_waiting = motet_job_backlog(job);
    if (n_samples > BACKLOG_SAMPLES - n_waiting)
        return MOTET_FAIL(err, MOTET_BAD_INPUT,
                          "over two hours of audio would be waiting; step the engine between feeds");
    MOTET_TRY(motet_mel_check(samples, n_samples, inbox->n_taken + n_waiting, err));
    if (inbox->first >= n_waiting) { /* Only then, so that each sample is moved about once. */
        MOTET_REMOVE(inbox->samples, 0, inbox->first);
        inbox->first = 0;
    }
    if (!MOTET_RESERVE(inbox->samples, n_samples)) return MOTET_OUT_OF_MEMORY(err);
    if (n_samples) memcpy(inbox->samples.items + inbox->samples.count, samples, n_samples * sizeof *samples);
    inbox->samples.count += n_samples;
    job->is_idle = false;
    return MOTET_OK;
}

static motet_status copy_text(const char *text, char **copy, motet_error *err)
{
    if (!text) return MOTET_OK;
    size_t n_bytes = strlen(text);
    if (n_bytes > TURN_BYTES || motet_utf8_valid_length(text, n_bytes) != n_bytes)
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "a turn's text must be UTF-8, of at most %d bytes", TURN_BYTES);
    return (*copy = motet_copy(text, n_bytes)) ? MOTET_OK : MOTET_OUT_OF_MEMORY(err);
}

/* Takes the turn's record. */
static motet_status queue_turn(motet_job *job, motet_turn turn, const char *text, const char *reply, motet_error *err)
{
    motet_inbox *inbox = &job->inbox;
    turn.end = inbox->n_taken + motet_job_backlog(job);
    motet_status status = check_open(job, inbox->takes_turns, "turns", err);
    if (status == MOTET_OK && inbox->turns.count == WAITING_TURNS)
        status = MOTET_FAIL(err, MOTET_BAD_INPUT, "%d turns are waiting; step the engine between them", WAITING_TURNS);
    if (status == MOTET_OK) status = copy_text(text, &turn.text, err);
    if (status == MOTET_OK) status = copy_text(reply, &turn.reply, err);
    if (status == MOTET_OK && !MOTET_PUSH(inbox->turns, turn)) status = MOTET_OUT_OF_MEMORY(err);
    if (status == MOTET_OK) job->is_idle = false;
    else free_turn(&turn);
    return status;
}

motet_status motet_job_end_turn(motet_job *job, const char *text, motet_error *err)
{
    return queue_turn(job, (motet_turn){.kind = MOTET_TURN_ASKS}, text, NULL, err);
}

motet_status motet_job_recall_turn(motet_job *job, const char *text, const char *reply, const int32_t *record,
                                   size_t n_values, motet_error *err)
{
    if (record && n_values > RECORD_VALUES)
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "a reply's record has at most %d values", RECORD_VALUES);
    motet_turn turn = {.kind = MOTET_TURN_RECALLS, .n_values = n_values};
    if (record && !(turn.record = motet_copy(record, n_values * sizeof *record))) return MOTET_OUT_OF_MEMORY(err);
    return queue_turn(job, turn, text, reply, err);
}

motet_status motet_job_drop_turn(motet_job *job, motet_error *err)
{
    return queue_turn(job, (motet_turn){.kind = MOTET_TURN_IS_DROPPED}, NULL, NULL, err);
}

void motet_job_end_input(motet_job *job)
{
    job->inbox.has_ended = true;
    job->is_idle = false;
}

void motet_job_interrupt(motet_job *job)
{
    job->is_interrupted = true;
}

motet_status motet_job_next_stretch(motet_job *job, size_t longest, bool is_live, size_t *length)
{
    enum { LONGEST_LIVE = 8 * MOTET_MEL_HZ };
    motet_inbox *inbox = &job->inbox;
    size_t n_waiting = motet_job_backlog(job);
    *length = 0;
    if (n_waiting == 0) return inbox->has_ended ? MOTET_DONE : motet_job_wait_for_input(job);
    const float *samples = motet_inbox_samples(inbox);
    if (is_live) longest = MOTET_MIN(longest, LONGEST_LIVE);
    size_t n = is_live ? motet_find_first_pause(samples, MOTET_MIN(n_waiting, longest)) : 0;
    if (!n && n_waiting <= longest && !inbox->has_ended) return motet_job_wait_for_input(job);
    if (!n) n = n_waiting > longest ? motet_find_pause(samples, longest) : n_waiting;
    if (n >= MOTET_LEAST_SAMPLES && motet_is_audible(samples, n)) *length = n;
    else motet_job_hear(job, n);
    return MOTET_OK;
}

void motet_job_hear(motet_job *job, size_t n_samples)
{
    motet_inbox_take(&job->inbox, n_samples);
    motet_job_progress(job, "listen", motet_speech_seconds(job->inbox.n_taken), 0, "s");
}

void motet_job_notice_cut(motet_job *job, uint64_t end, int budget)
{
    motet_job_notice(job, "The text up to %.1f s was cut at its budget of %d tokens.", motet_speech_seconds(end),
                     budget);
}
