#include "cli/worklist.h"

#include "cli/console.h"
#include "util/interrupt.h"
#include "util/params.h"

#include <stdlib.h>

enum { JOBS_AT_ONCE = 4 };

worklist worklist_new(session *run, size_t n_items)
{
    return (worklist){.run = run,
                      .live = param_is_on(run->params, "live"),
                      .items = zeroed(n_items, sizeof(transcription)),
                      .failed = zeroed(n_items, sizeof(bool)),
                      .n_items = n_items};
}

/* One recording's failure does not stop the rest. Ctrl-C does. */
static motet_status note_outcome(worklist *work, size_t index, motet_status status, motet_error *err)
{
    if (status == MOTET_OK || status == MOTET_CANCELLED) return status;
    if (work->n_items > 1 || work->failed[index]) console_warn("motet: %s", err->message);
    if (!work->n_failed) work->failure = status, work->error = *err;
    work->n_failed += !work->failed[index];
    work->failed[index] = true;
    return MOTET_OK;
}

/* Pipes can be opened only once, so all but a first one wait for their turn. */
static motet_status check_items(worklist *work, motet_error *err)
{
    bool lengths_known = true;
    for (size_t i = 0; i < work->n_items; i++) {
        transcription *item = &work->items[i];
        motet_status status = !i || !transcription_is_piped(item) ? transcription_open(item, err) : MOTET_OK;
        if (status == MOTET_OK && item->output) status = output_check(item->output, err);
        if (i || status != MOTET_OK) transcription_close_source(item);
        TRY(note_outcome(work, i, status, err));
        if (status == MOTET_OK) work->total_s += item->claimed_s, lengths_known &= item->claimed_s > 0;
    }
    if (!lengths_known) work->total_s = 0;
    return MOTET_OK;
}

/* A pipe waits for those before it, since its writer may be theirs too. */
static motet_status start_more(worklist *work, motet_error *err)
{
    for (; work->n_started < work->n_items && work->n_running < JOBS_AT_ONCE; work->n_started++) {
        transcription *item = &work->items[work->n_started];
        if (work->failed[work->n_started]) continue;
        if (work->n_printed < work->n_started && transcription_is_piped(item)) break;
        motet_status status = transcription_open(item, err);
        if (status == MOTET_OK) status = transcription_start(item, err);
        if (status == MOTET_OK) work->n_running++;
        else transcription_free(item);
        TRY(note_outcome(work, work->n_started, status, err));
    }
    return MOTET_OK;
}

static motet_status tend(worklist *work, size_t index, bool starved, motet_error *err)
{
    transcription *item = &work->items[index];
    bool done = false;
    motet_status status = transcription_collect(item, &done, err);
    if (status == MOTET_OK && !done) status = transcription_feed(item, starved, err);
    TRY(note_outcome(work, index, status, err));
    if (status == MOTET_OK && !done) return MOTET_OK;
    work->n_running--;
    return note_outcome(work, index, transcription_finish(item, status, err), err);
}

static motet_status print_in_order(worklist *work, motet_error *err)
{
    for (; work->n_printed < work->n_started; work->n_printed++) {
        transcription *item = &work->items[work->n_printed];
        if (!work->ranks.as_json) TRY(transcription_print(item, err));
        if (item->job) break;
        if (item->expected) transcription_rank(item, &work->ranks);
        work->printed_s += item->heard_s;
        transcription_free(item);
    }
    return MOTET_OK;
}

static motet_status print_ranking(worklist *work, motet_error *err)
{
    char *text = ranking_text(&work->ranks);
    motet_status status = *text ? console_print(text, err) : MOTET_OK;
    free(text);
    return status;
}

static motet_status work_through(worklist *work, motet_error *err)
{
    while (work->n_printed < work->n_items) {
        if (interrupted()) return CANCELLED(err);
        bool idle;
        double heard_s = work->printed_s;
        TRY(start_more(work, err));
        TRY(session_step(work->run, &idle, err));
        for (size_t i = work->n_printed; i < work->n_started; i++) {
            if (work->items[i].job) TRY(tend(work, i, idle, err));
            heard_s += work->items[i].heard_s;
        }
        TRY(print_in_order(work, err));
        if (work->live && work->items->shown_as != TRANSCRIPT_JSON) continue; /* Its words are its progress. */
        console_progress("listen", heard_s, heard_s <= work->total_s ? work->total_s : 0, "s", false);
    }
    return MOTET_OK;
}

/* After Ctrl-C, a live job finishes what it has heard. */
static motet_status end_live(worklist *work, motet_error *err)
{
    bool is_usual_end = work->items->mic;
    interrupt_acknowledge();
    TRY(transcription_stop_listening(work->items, err));
    TRY(work_through(work, err));
    return is_usual_end ? MOTET_OK : CANCELLED(err);
}

/* Whatever has stopped the run, the jobs keep what they have written. */
static void salvage(worklist *work)
{
    motet_error why;
    interrupt_acknowledge();
    for (size_t i = work->n_printed; i < work->n_started; i++)
        if (work->items[i].job && transcription_finish(&work->items[i], MOTET_CANCELLED, &why) != MOTET_OK)
            console_warn("motet: %s", why.message);
    print_in_order(work, &why); /* The reader may be what stopped it. */
}

static motet_status run_jobs(worklist *work, motet_error *err)
{
    TRY(session_open_model(work->run, err));
    double start = clock_seconds();
    motet_status status = work_through(work, err);
    if (status == MOTET_CANCELLED && work->live && work->items->job) status = end_live(work, err);
    if (status != MOTET_OK) salvage(work);
    console_progress_end();
    motet_status printed = print_ranking(work, status == MOTET_OK ? err : NULL);
    TRY(status);
    TRY(printed);
    double elapsed = clock_seconds() - start;
    if (work->n_failed < work->n_items)
        console_note("Transcribed %.1f s in %.1f s (%.2f times real time).", work->printed_s, elapsed,
                     work->printed_s / elapsed);
    return MOTET_OK;
}

motet_status worklist_run(worklist *work, motet_error *err)
{
    TRY(check_items(work, err));
    if (work->n_failed < work->n_items) TRY(run_jobs(work, err));
    if (!work->n_failed) return MOTET_OK;
    if (work->n_items == 1) return FAIL(err, work->failure, "%s", work->error.message);
    return FAIL(err, work->failure, "%zu of %zu recordings could not be transcribed", work->n_failed, work->n_items);
}

void worklist_free(worklist *work)
{
    for (size_t i = 0; i < work->n_items; i++) transcription_free(&work->items[i]);
    ranking_free(&work->ranks);
    wording_free(&work->expected);
    free(work->items);
    free(work->failed);
}
