/* A job's life, and its queue of events. */
#include "engine/engine.h"

#include <string.h>

static motet_status begin(motet_job *job, const motet_params *params, motet_error *err)
{
    MOTET_TRY(motet_params_for(motet_params_task(params), params, &job->params, err));
    bool has_seed = motet_params_get(params, "seed");
    job->seed = has_seed ? (uint64_t)motet_param_number(params, "seed") : (uint32_t)motet_os_entropy();
    MOTET_TRY(motet_replay_open(motet_params_get(params, "replay"), &job->replay, err));
    MOTET_TRY(motet_trace_new(motet_params_get(params, "trace"), &job->trace, err));
    return job->task->start(job, err);
}

motet_status motet_job_new(motet_model *model, const motet_task *task, const motet_params *params,
                           const int *bench_args, motet_job **job, motet_error *err)
{
    motet_job *made = *job = motet_alloc(1, sizeof *made);
    if (!made) return MOTET_OUT_OF_MEMORY(err);
    made->model = model;
    made->task = task;
    made->bench_args = bench_args;
    motet_job **end = &model->engine->jobs;
    while (*end) end = &(*end)->next;
    *end = made;
    motet_status status = begin(made, params, err);
    if (status == MOTET_OK) return status;
    motet_job_free(made);
    *job = NULL;
    return status;
}

motet_status motet_job_start(motet_model *model, const motet_params *params, motet_job **job, motet_error *err)
{
    *job = NULL;
    const motet_task *task;
    MOTET_TRY(motet_family_task(model->family, motet_params_task(params), model->path, &task, err));
    return motet_job_new(model, task, params, NULL, job, err);
}

void motet_job_end(motet_job *job, motet_status status)
{
    if (job->state) job->task->stop(job);
    if (status == MOTET_OK) status = motet_trace_commit(job->trace, &job->error);
    motet_trace_free(job->trace);
    motet_source_free(job->replay);
    job->state = job->trace = NULL;
    job->replay = NULL;
    job->request = (motet_request){0};
    job->phase = MOTET_JOB_ENDED;
    job->is_in_slice = false;
    job->last = (motet_event){.kind = MOTET_EVENT_DONE, .status = status, .text = status ? job->error.message : ""};
    for (motet_job *other = job->model->engine->jobs; other; other = other->next) other->is_blocked = false;
}

void motet_job_cancel(motet_job *job)
{
    job->is_cancelled = true;
}

void motet_job_free(motet_job *job)
{
    if (!job) return;
    if (job->phase < MOTET_JOB_ENDED) motet_job_end(job, MOTET_CANCELLED);
    motet_job **link = &job->model->engine->jobs;
    while (*link != job) link = &(*link)->next;
    *link = job->next;
    motet_params_free(job->params);
    motet_free(job->events.items);
    motet_free(job->payloads.items);
    motet_free(job);
}

void motet_job_emit(motet_job *job, motet_event event)
{
    const void *payload = event.text    ? (const void *)event.text
                          : event.codes ? (const void *)event.codes
                                        : event.samples;
    size_t n_bytes = event.text ? strlen(event.text) + 1 : event.n_frames * event.n_channels * sizeof(float);
    size_t padded = GGML_PAD(n_bytes, sizeof(float));
    motet_queued_event queued = {event, job->payloads.count};
    if (!MOTET_RESERVE(job->payloads, padded) || !MOTET_PUSH(job->events, queued)) {
        job->lost_an_event = true;
        return;
    }
    if (payload && n_bytes) memcpy(job->payloads.items + job->payloads.count, payload, n_bytes);
    job->payloads.count += padded;
}

void motet_job_progress(motet_job *job, const char *stage, double done, double total, const char *unit)
{
    motet_job_emit(
        job, (motet_event){.kind = MOTET_EVENT_PROGRESS, .stage = stage, .done = done, .total = total, .unit = unit});
}

const motet_event *motet_job_next(motet_job *job)
{
    if (job->n_read == job->events.count) {
        if (job->phase != MOTET_JOB_ENDED) return NULL;
        job->phase = MOTET_JOB_READ;
        return &job->last;
    }
    motet_queued_event *queued = &job->events.items[job->n_read++];
    motet_event *event = &queued->event;
    if (event->text) event->text = job->payloads.items + queued->payload_at;
    if (event->codes) event->codes = (const int32_t *)(job->payloads.items + queued->payload_at);
    if (event->samples) event->samples = (const float *)(job->payloads.items + queued->payload_at);
    return event;
}

void motet_job_recycle(motet_job *job)
{
    if (job->n_read == 0) return;
    size_t n_left = job->events.count - job->n_read;
    size_t n_freed = n_left ? job->events.items[job->n_read].payload_at : job->payloads.count;
    for (size_t i = 0; i < n_left; i++) {
        job->events.items[i] = job->events.items[job->n_read + i];
        job->events.items[i].payload_at -= n_freed;
    }
    job->payloads.count -= n_freed;
    if (job->payloads.count) memmove(job->payloads.items, job->payloads.items + n_freed, job->payloads.count);
    job->events.count = n_left;
    job->n_read = 0;
}

motet_status motet_check_finite(const float *values, size_t count, const char *what, const char *setting,
                                motet_error *err)
{
    if (motet_all_finite(values, count)) return MOTET_OK;
    return MOTET_FAIL(err, MOTET_FAILED,
                      "%s are not finite; try --%s f32 or --device cpu, and check the model with `motet inspect`", what,
                      setting);
}
