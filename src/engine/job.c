/* A job's life, and its queue of events. */
#include "engine/engine.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static motet_status begin(motet_job *job, const motet_params *params, motet_error *err)
{
    MOTET_TRY(motet_params_for(motet_params_task(params), params, &job->params, err));
    bool has_seed = motet_params_get(params, "seed");
    job->seed = has_seed ? (uint64_t)motet_param_number(params, "seed") : (uint32_t)motet_os_entropy();
    MOTET_TRY(motet_replay_open(motet_params_get(params, "replay"), &job->replay, err));
    return motet_trace_new(motet_params_get(params, "trace"), &job->trace, err);
}

motet_status motet_job_new(motet_model *model, const motet_task *task, const motet_params *params, motet_image *image,
                           const motet_bench_case *bench, motet_job **job, motet_error *err)
{
    motet_job *made = *job = motet_alloc(1, sizeof *made);
    if (!made) return MOTET_OUT_OF_MEMORY(err);
    made->model = model;
    made->task = task;
    made->image = image;
    made->bench_args = bench ? bench->args : NULL;
    motet_job **end = &model->engine->jobs;
    while (*end) end = &(*end)->next;
    *end = made;
    motet_status status = begin(made, params, err);
    if (status == MOTET_OK) status = (bench && bench->start ? bench->start : task->start)(made, err);
    if (status == MOTET_OK && made->is_short_of_memory) status = MOTET_OUT_OF_MEMORY(err);
    if (status == MOTET_OK) return status;
    motet_job_free(made);
    *job = NULL;
    return status;
}

static motet_status start_task(motet_model *model, motet_image *image, const motet_params *params, motet_job **job,
                               motet_error *err)
{
    *job = NULL;
    const motet_task *task;
    MOTET_TRY(motet_family_task(model->family, motet_params_task(params), model->path, &task, err));
    return motet_job_new(model, task, params, image, NULL, job, err);
}

motet_status motet_job_start(motet_model *model, const motet_params *params, motet_job **job, motet_error *err)
{
    return start_task(model, NULL, params, job, err);
}

motet_status motet_job_start_on(motet_image *image, const motet_params *params, motet_job **job, motet_error *err)
{
    return start_task(image->model, image, params, job, err);
}

static void unblock_jobs(const motet_engine *engine)
{
    for (motet_job *job = engine->jobs; job; job = job->next) job->is_blocked = false;
}

void motet_job_end(motet_job *job, motet_status status)
{
    if (job->state) job->task->stop(job);
    if (status == MOTET_OK) status = motet_trace_commit(job->trace, &job->error);
    motet_trace_free(job->trace);
    motet_source_free(job->replay);
    motet_inbox_clear(&job->inbox);
    job->state = job->trace = NULL;
    job->replay = NULL;
    job->request = (motet_request){0};
    job->phase = MOTET_JOB_ENDED;
    job->is_in_slice = false;
    job->last = (motet_event){.kind = MOTET_EVENT_DONE, .status = status, .text = status ? job->error.message : ""};
    unblock_jobs(job->model->engine);
}

void motet_job_cancel(motet_job *job)
{
    job->is_cancelled = true;
}

void motet_job_hold(motet_job *job, bool is_held)
{
    job->is_held = is_held;
}

motet_need motet_job_need(const motet_job *job)
{
    if (job->phase >= MOTET_JOB_ENDED) return MOTET_NEEDS_NOTHING;
    if (job->is_cancelled) return MOTET_NEEDS_STEP;
    if (job->phase == MOTET_JOB_WAITING) return job->is_blocked ? MOTET_NEEDS_MEMORY : MOTET_NEEDS_STEP;
    return job->is_idle ? MOTET_NEEDS_INPUT : MOTET_NEEDS_STEP;
}

void motet_job_free(motet_job *job)
{
    if (!job) return;
    if (job->phase < MOTET_JOB_ENDED) motet_job_end(job, MOTET_CANCELLED);
    motet_job **link = &job->model->engine->jobs;
    while (*link && *link != job) link = &(*link)->next;
    *link = job->next;
    if (job->bench_args) motet_image_free(job->image);
    motet_params_free(job->params);
    motet_free(job->events.items);
    motet_free(job->payloads.items);
    motet_free(job);
}

motet_footprint *motet_job_claim(const motet_job *job, const motet_stage *stage, motet_needs *needs)
{
    ptrdiff_t index = stage - job->model->weights.plan.stages;
    needs->uses[index] = true;
    return &needs->stages[index];
}

motet_status motet_job_weigh_stack(const motet_job *job, const motet_stack *stack, motet_stack_use use,
                                   motet_needs *needs, motet_error *err)
{
    return motet_stack_weigh(stack, use, motet_job_claim(job, stack->stage, needs), err);
}

void motet_job_give_up(motet_job *job, motet_stage *stage)
{
    job->needs.uses[stage - job->model->weights.plan.stages] = false;
    motet_weights_shed(&job->model->weights, stage);
    unblock_jobs(job->model->engine);
}

static const void *payload_of(const motet_event *event, size_t *n_bytes)
{
    *n_bytes = event->text   ? strlen(event->text) + 1
               : event->mask ? (size_t)event->width * event->height
                             : event->n_frames * event->n_channels * sizeof(float);
    if (event->text) return event->text;
    if (event->mask) return event->mask;
    return event->codes ? (const void *)event->codes : event->samples;
}

void motet_job_emit(motet_job *job, motet_event event)
{
    size_t n_bytes;
    const void *payload = payload_of(&event, &n_bytes);
    size_t padded = GGML_PAD(n_bytes, sizeof(float));
    motet_queued_event queued = {event, job->payloads.count};
    if (!MOTET_RESERVE(job->payloads, padded) || !MOTET_PUSH(job->events, queued)) {
        job->is_short_of_memory = true;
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

void motet_job_notice(motet_job *job, const char *format, ...)
{
    char text[256];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    motet_job_emit(job, (motet_event){.kind = MOTET_EVENT_NOTICE, .text = text});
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
    if (event->mask) event->mask = (const uint8_t *)(job->payloads.items + queued->payload_at);
    if (event->samples) event->samples = (const float *)(job->payloads.items + queued->payload_at);
    return event;
}

void motet_job_recycle(motet_job *job)
{
    if (job->n_read == 0) return;
    size_t n_left = job->events.count - job->n_read;
    size_t n_freed = n_left ? job->events.items[job->n_read].payload_at : job->payloads.count;
    MOTET_REMOVE(job->events, 0, job->n_read);
    MOTET_REMOVE(job->payloads, 0, n_freed);
    for (size_t i = 0; i < n_left; i++) job->events.items[i].payload_at -= n_freed;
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
