/* The tasks that answer in text: transcribe and ask. */
#include "batch/item.h"
#include "cli/asking.h"
#include "cli/transcription.h"

#include <math.h>

/* ---- Transcribe ---- */

static motet_status start_transcribing(batch_item *item, motet_error *err)
{
    transcription *work = item->state;
    *work = (transcription){.run = &item->run,
                            .path = item->request.inputs[0],
                            .output = item_path(item, "transcript"),
                            .live = request_is_on(&item->request, "live"),
                            .shown_as = TRANSCRIPT_JSON,
                            .saved_as = transcript_format_named(item->request.format)};
    TRY(transcription_open(work, err));
    work->path = member_text(item->request.values, "audio"); /* The transcript is then the same from any folder. */
    return transcription_start(work, err);
}

static motet_status tend_transcribing(batch_item *item, bool idle, bool *ended, motet_error *err)
{
    transcription *work = item->state;
    TRY(transcription_collect(work, ended, err));
    if (work->claimed_s > 0) item->share = fmin(work->heard_s / work->claimed_s, 1);
    return *ended ? MOTET_OK : transcription_feed(work, idle, err);
}

static motet_status finish_transcribing(batch_item *item, json_t **result, motet_error *err)
{
    transcription *work = item->state;
    TRY(transcription_finish(work, MOTET_OK, err));
    *result = allocated(json_loads(work->shown.ready, 0, NULL));
    return MOTET_OK;
}

static void close_transcribing(batch_item *item)
{
    transcription_free(item->state);
}

const batch_task transcribe_task = {
    .command = &transcribe_command,
    .input = "audio",
    .format = "text",
    .state_bytes = sizeof(transcription),
    .start = start_transcribing,
    .tend = tend_transcribing,
    .finish = finish_transcribing,
    .close = close_transcribing,
};

/* ---- Ask ---- */

static motet_status start_asking(batch_item *item, motet_error *err)
{
    asking_start(item->state, item->run.params);
    if (item->request.n_inputs) TRY(asking_set_audio(&item->run, item->request.inputs[0], err));
    return motet_job_start(item->run.model, item->run.params, &item->job, err);
}

static motet_status on_answer_event(void *answer, const motet_event *event, motet_error *err)
{
    (void)err;
    asking_handle(answer, event);
    return MOTET_OK;
}

static motet_status tend_asking(batch_item *item, bool idle, bool *ended, motet_error *err)
{
    (void)idle;
    return item_read_events(item, item->job, on_answer_event, item->state, ended, err);
}

static motet_status finish_asking(batch_item *item, json_t **result, motet_error *err)
{
    (void)err;
    *result = asking_result(item->state, item->run.job_seconds);
    return MOTET_OK;
}

static void close_asking(batch_item *item)
{
    asking_free(item->state);
}

const batch_task ask_task = {
    .command = &ask_command,
    .input = "audio",
    .state_bytes = sizeof(asking),
    .start = start_asking,
    .tend = tend_asking,
    .finish = finish_asking,
    .close = close_asking,
};
