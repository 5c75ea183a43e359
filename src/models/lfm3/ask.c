/* The ask task, with a recording before the question or without one. */
#include "models/lfm3/dialogue.h"

#include <string.h>

typedef struct {
    motet_dialogue d;
    const float *samples; /* What is still to be heard. */
    size_t n_samples;
    int budget;
} asking;

/* What follows the recording. */
static void finish_prompt(asking *a, const char *question)
{
    motet_dialogue *d = &a->d;
    if (question) motet_script_add_text(d, question);
    motet_script_close(d);
    motet_script_open(d, "assistant", NULL, 0);
    motet_script_add(d, d->markers.think);
    if (!d->is_thinking) motet_script_add(d, d->markers.end_think);
}

static void begin_answer(asking *a)
{
    motet_script_trace(&a->d);
    motet_reply_begin(&a->d, motet_written_reply(&a->d, a->budget));
}

static motet_status start(motet_job *job, motet_error *err)
{
    const motet_params *params = job->params;
    size_t n_samples;
    const float *samples = motet_param_array(params, "audio", &n_samples);
    bool is_raw = motet_param_number(params, "raw"), thinks = motet_param_number(params, "think");
    const char *question = motet_params_get(params, "prompt"), *system = motet_params_get(params, "system");
    if (is_raw && (samples || thinks || system))
        return MOTET_FAIL(err, MOTET_BAD_INPUT,
                          "audio, think and system belong to the chat format, which raw turns off");
    if (motet_params_get(params, "history"))
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "history is for text models; a speech model keeps its turns in talk");
    MOTET_TRY(motet_dialogue_start(job, sizeof(asking), n_samples > 0, false, err));
    asking *a = job->state;
    motet_dialogue *d = &a->d;
    a->samples = samples;
    a->n_samples = n_samples;
    d->is_thinking = thinks;
    d->sampling = (motet_sampling){motet_param_number(params, "temperature"), (int)motet_param_number(params, "top-k")};

    /* The text is written out whole to be counted; with a recording, it is then cut back to where that goes. */
    motet_script_begin(d, system);
    if (is_raw) motet_script_add_text(d, question);
    else motet_script_open(d, "user", question, n_samples ? 0 : strlen(question));
    motet_script_place before_audio = motet_script_end(d);
    if (!is_raw) finish_prompt(a, n_samples ? question : NULL);
    size_t n_rows = d->ids.count + (n_samples ? n_samples / MOTET_ROW_SAMPLES + 1 : 0),
           context = d->model->backbone.context;
    if (n_rows >= context)
        return MOTET_FAIL(err, MOTET_BAD_INPUT,
                          "the recording and the prompt take %zu rows, and the model's context holds %zu; shorten them",
                          n_rows, context);
    a->budget = (int)MOTET_MIN((size_t)motet_param_number(params, "max-tokens"), context - n_rows);
    d->capacity = n_rows + a->budget;
    if (n_samples) motet_script_cut(d, before_audio, motet_script_end(d));
    else begin_answer(a);
    return MOTET_OK;
}

static motet_status hear(asking *a, motet_error *err)
{
    motet_dialogue *d = &a->d;
    motet_chunk chunk;
    MOTET_TRY(motet_listener_hear(d->listener, a->samples, a->n_samples, MOTET_LISTEN_ROWS, &chunk, err));
    motet_script_add_rows(d, &chunk);
    a->samples += chunk.n_used;
    a->n_samples -= chunk.n_used;
    size_t n_all;
    motet_param_array(d->job->params, "audio", &n_all);
    motet_job_progress(d->job, "listen", (double)(n_all - a->n_samples) / MOTET_MEL_HZ, (double)n_all / MOTET_MEL_HZ,
                       "s");
    if (!chunk.is_last) return MOTET_OK;
    finish_prompt(a, motet_params_get(d->job->params, "prompt"));
    begin_answer(a);
    return MOTET_OK;
}

static motet_status advance(motet_job *job, motet_error *err)
{
    asking *a = job->state;
    motet_dialogue *d = &a->d;
    if (!d->is_replying) return hear(a, err);
    motet_status status = motet_dialogue_advance(d, err);
    if (job->request.n_rows || (status != MOTET_OK && status != MOTET_DONE)) return status;
    if (d->n_made == 0) motet_job_progress(job, "prompt", (double)d->fed.n_ids, (double)d->ids.count, "rows");
    else motet_job_progress(job, "write", d->n_made, d->is_replying ? a->budget : d->n_made, "tokens");
    if (d->is_replying) return MOTET_OK;
    motet_reply_flush_text(d);
    motet_job_emit(job, (motet_event){.kind = MOTET_EVENT_STOP, .reason = d->reason});
    return MOTET_DONE;
}

const motet_task motet_ask_speech_task = {.name = "ask",
                                          .start = start,
                                          .reserve = motet_dialogue_reserve,
                                          .advance = advance,
                                          .stop = motet_dialogue_stop,
                                          .weigh = motet_dialogue_weigh};
