#include "cli/transcription.h"

#include "cli/console.h"
#include "io/input.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* The most audio that waits in a job. Past that it waits in its file, pipe or microphone. */
enum { BACKLOG_S = 45, LIVE_BACKLOG_S = 5 };

static const char *name_of(const transcription *item)
{
    return item->path ? input_name(item->path) : "the microphone";
}

/* ---- Going in ---- */

bool transcription_is_piped(const transcription *item)
{
    struct stat info;
    if (!item->path || same_text(item->path, "-")) return true;
    return stat(item->path, &info) == 0 && !S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode);
}

motet_status transcription_open(transcription *item, motet_error *err)
{
    if (item->reader || item->mic) return MOTET_OK;
    if (!item->path) return microphone_open(RECORDING_HZ, &item->mic, err);
    TRY(recording_open(item->run, item->path, &item->reader, err));
    item->claimed_s = audio_reader_seconds(item->reader);
    return MOTET_OK;
}

void transcription_close_source(transcription *item)
{
    audio_reader_close(item->reader);
    microphone_close(item->mic);
    item->reader = NULL;
    item->mic = NULL;
}

motet_status transcription_start(transcription *item, motet_error *err)
{
    if (item->output) TRY(output_open(item->output, &item->file, err));
    TRY(motet_job_start(item->run->model, item->run->params, &item->job, err));
    item->started_at = clock_seconds();
    transcript_start(&item->shown, item->shown_as, item->live);
    transcript_start(&item->saved, item->saved_as, item->live);
    if (item->expected) score_start(&item->tally, item->expected);
    if (item->named && item->shown_as == TRANSCRIPT_TEXT)
        append_text(&item->shown.ready, "==> %s <==\n", name_of(item));
    if (!item->mic) return MOTET_OK;
    microphone_discard(item->mic); /* It has been on since before the model was loaded. */
    console_note("Listening. Ctrl-C ends the transcript.");
    return MOTET_OK;
}

static void end_input(transcription *item)
{
    motet_job_end_input(item->job);
    item->all_fed = true;
}

static motet_status feed_block(transcription *item, bool wait, size_t *n_samples, motet_error *err)
{
    float samples[RECORDING_HZ / 2];
    motet_status status = item->mic ? microphone_read(item->mic, samples, COUNT(samples), wait, n_samples, err)
                                    : audio_reader_read(item->reader, samples, COUNT(samples), wait, n_samples, err);
    if (status == MOTET_DONE) {
        if (audio_reader_warning(item->reader)) console_warn("%s", audio_reader_warning(item->reader));
        end_input(item);
        return MOTET_OK;
    }
    if (status != MOTET_OK || !*n_samples) return status;
    item->n_fed += *n_samples;
    status = motet_job_feed(item->job, samples, *n_samples, err);
    if (status != MOTET_OK) error_prefix(err, "%s", name_of(item));
    return status;
}

/* Says so once, until it has caught up. */
static void report_backlog(transcription *item)
{
    double backlog_s = (double)motet_job_backlog(item->job) / RECORDING_HZ;
    double dropped_s = item->mic ? microphone_take_dropped(item->mic) : 0;
    if (dropped_s > 0) console_warn("This device is too slow for live speech, so %.1f s were dropped.", dropped_s);
    if (backlog_s < LIVE_BACKLOG_S / 2.0) item->is_behind = false;
    if (backlog_s < LIVE_BACKLOG_S || item->is_behind) return;
    item->is_behind = true;
    if (item->mic)
        console_warn("The backlog has reached %d s; audio will be dropped if it grows by %d s more.", LIVE_BACKLOG_S,
                     MICROPHONE_HELD_SECONDS);
    else console_warn("The backlog has reached %d s, so %s waits; nothing is dropped.", LIVE_BACKLOG_S, name_of(item));
}

motet_status transcription_feed(transcription *item, bool starved, motet_error *err)
{
    size_t limit = (size_t)(item->live ? LIVE_BACKLOG_S : BACKLOG_S) * RECORDING_HZ, n_samples = 1;
    for (; n_samples && !item->all_fed && (starved || motet_job_backlog(item->job) < limit); starved = false)
        TRY(feed_block(item, starved, &n_samples, err));
    if (item->live && !item->all_fed && (item->mic || audio_reader_is_stream(item->reader))) report_backlog(item);
    return MOTET_OK;
}

motet_status transcription_stop_listening(transcription *item, motet_error *err)
{
    if (item->all_fed) return MOTET_OK;
    for (size_t n_samples = 1; item->mic && n_samples;) TRY(feed_block(item, false, &n_samples, err));
    if (!item->mic) item->ended = format_text("interrupted");
    end_input(item);
    transcription_close_source(item);
    return MOTET_OK;
}

/* ---- Coming out ---- */

static void announce_language(transcription *item, const char *language)
{
    if (!language || same_text(language, item->language) || session_flag(item->run, "language")) return;
    free(item->language);
    item->language = format_text("%s", language);
    console_note("Language of %s: %s", name_of(item), language);
}

static motet_status on_event(void *user, const motet_event *event, motet_error *err)
{
    (void)err;
    transcription *item = user;
    if (event->kind == MOTET_EVENT_PROGRESS && same_text(event->stage, "listen")) {
        item->heard_s = event->done;
        /* Each stretch has a length of its own, so the graphs of its last rows would pile up and never be used. */
        if (!item->live) motet_engine_trim(item->run->engine);
    }
    if (event->kind == MOTET_EVENT_STOP && !item->ended) item->ended = format_text("%s", event->reason);
    if (event->kind == MOTET_EVENT_STOP && same_text(event->reason, "limit") && !item->live && !item->run->advice)
        item->run->advice = format_text("--max-tokens sets the budget, up to the model's own.");
    if (event->kind == MOTET_EVENT_NOTICE) console_warn("%s: %s", name_of(item), event->text);
    if (event->kind == MOTET_EVENT_SEGMENT) announce_language(item, event->language);
    if (event->kind == MOTET_EVENT_SEGMENT && item->expected) score_hear(&item->tally, event->text);
    transcript_handle(&item->shown, event);
    transcript_handle(&item->saved, event);
    return MOTET_OK;
}

static motet_status save(transcription *item, motet_error *err)
{
    size_t n_bytes = strlen(item->saved.ready);
    if (n_bytes) TRY(output_write(item->file, item->n_saved_bytes, item->saved.ready, n_bytes, err));
    item->n_saved_bytes += n_bytes;
    *item->saved.ready = '\0';
    return MOTET_OK;
}

motet_status transcription_collect(transcription *item, bool *done, motet_error *err)
{
    motet_status status = session_read_events(item->job, on_event, item, done, err);
    if (status != MOTET_OK) error_prefix(err, "%s", name_of(item));
    return status == MOTET_OK ? save(item, err) : status;
}

static motet_status commit(transcription *item, bool whole, motet_error *err)
{
    if (!whole) output_mark_partial(item->file);
    TRY(save(item, err));
    TRY(output_commit(item->file, true, err));
    if (!whole) console_warn("What was transcribed of %s is in %s", name_of(item), item->file->path);
    else if (item->shown_as == TRANSCRIPT_NONE && !item->expected)
        append_text(&item->shown.ready, "%s\n", item->output);
    return MOTET_OK;
}

motet_status transcription_finish(transcription *item, motet_status status, motet_error *err)
{
    bool cut_short = status != MOTET_OK, has_words = item->shown.end_s > 0 || *item->shown.loose;
    bool is_kept = !cut_short || has_words;
    /* A live source has no end but the one it was given. */
    bool whole = !cut_short && (!same_text(item->ended, "interrupted") || transcription_is_piped(item));
    const char *ended = !cut_short ? item->ended : status == MOTET_CANCELLED ? "interrupted" : "failed";
    if (!cut_short) item->heard_s = (double)item->n_fed / RECORDING_HZ;
    motet_job_free(item->job);
    item->job = NULL;
    transcription_close_source(item);

    json_t *about = allocated(
        json_pack("{so sf ss?}", "input", text_to_json(item->path), "seconds", item->heard_s, "ended", ended));
    if (!whole) score_free(&item->tally);
    if (item->tally.expected) ranking_describe(&item->tally, about);
    transcript_finish(&item->saved, cut_short, item->heard_s, about);
    status = item->file && is_kept ? commit(item, whole, err) : MOTET_OK;
    if (session_flag(item->run, "json")) {
        json_object_set_new(about, "output", text_to_json(item->file && status == MOTET_OK ? item->file->path : NULL));
        json_object_set_new(about, "elapsed_seconds", json_real(clock_seconds() - item->started_at));
        session_add_facts(item->run, about);
    }
    if (is_kept) transcript_finish(&item->shown, cut_short, item->heard_s, about);
    else *item->shown.ready = '\0';
    json_decref(about);
    output_close(item->file);
    item->file = NULL;
    return status;
}

motet_status transcription_print(transcription *item, motet_error *err)
{
    if (!item->shown.ready || !*item->shown.ready) return MOTET_OK;
    TRY(console_print(item->shown.ready, err));
    *item->shown.ready = '\0';
    return MOTET_OK;
}

void transcription_rank(const transcription *item, ranking *list)
{
    if (item->shown.ready)
        ranking_add(list, item->tally.expected ? &item->tally : NULL, name_of(item), item->shown.ready);
}

void transcription_free(transcription *item)
{
    motet_job_free(item->job);
    transcription_close_source(item);
    output_close(item->file);
    transcript_free(&item->shown);
    transcript_free(&item->saved);
    score_free(&item->tally);
    free(item->language);
    free(item->ended);
    free(item->output);
    *item = (transcription){0};
}
