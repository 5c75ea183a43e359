/* Devices, and the scheduler that lets jobs share passes. */
#include "engine/engine.h"

#include "engine/budget.h"

#include <string.h>

const char *motet_version(void)
{
    return MOTET_VERSION;
}

static motet_status open_device(motet_engine *engine, const char *name, int n_threads, motet_device **device,
                                motet_error *err)
{
    if (!MOTET_RESERVE(engine->devices, 1)) return MOTET_OUT_OF_MEMORY(err);
    MOTET_TRY(motet_device_open(name, n_threads, device, err));
    for (size_t i = 0; i < engine->devices.count; i++) {
        if (strcmp(engine->devices.items[i]->name, (*device)->name) != 0) continue;
        motet_device_close(*device); /* Another name for one that is open. */
        *device = engine->devices.items[i];
        return MOTET_OK;
    }
    engine->devices.items[engine->devices.count++] = *device;
    return MOTET_OK;
}

motet_status motet_engine_device(motet_engine *engine, const char *name, motet_device **device, motet_error *err)
{
    *device = engine->devices.items[0];
    if (!name || strcmp(name, (*device)->name) == 0) return MOTET_OK;
    return open_device(engine, name, (*device)->n_threads, device, err);
}

static motet_status start(motet_engine *engine, const motet_params *settings, motet_error *err)
{
    motet_device *device;
    int n_threads = (int)motet_param_number(settings, "threads");
    engine->memory_limit = (size_t)motet_param_number(settings, "memory-limit");
    MOTET_TRY(open_device(engine, motet_params_get(settings, "device"), n_threads, &device, err));
    MOTET_TRY(motet_engine_device(engine, "cpu", &engine->cpu, err));
    json_t *json =
        json_pack("{s:s, s:s, s:i, s:I}", "device", device->name, "description", motet_device_description(device),
                  "threads", device->n_threads, "memory_bytes", (json_int_t)motet_device_total_bytes(device));
    engine->description = motet_json_text(json, 0);
    json_decref(json);
    return engine->description ? MOTET_OK : MOTET_OUT_OF_MEMORY(err);
}

motet_status motet_engine_new(const motet_params *settings, motet_engine **engine, motet_error *err)
{
    motet_params *filled = NULL;
    *engine = motet_alloc(1, sizeof **engine);
    motet_status status = *engine ? motet_params_for("engine", settings, &filled, err) : MOTET_OUT_OF_MEMORY(err);
    if (status == MOTET_OK) status = start(*engine, filled, err);
    motet_params_free(filled);
    if (status == MOTET_OK) return status;
    motet_engine_free(*engine);
    *engine = NULL;
    return status;
}

const char *motet_engine_describe(const motet_engine *engine)
{
    return engine->description;
}

void motet_engine_on_progress(motet_engine *engine, motet_progress_fn report, void *user)
{
    engine->report = report;
    engine->user = user;
}

size_t motet_engine_memory(const motet_engine *engine, const char *kind)
{
    size_t n_bytes = 0;
    for (size_t i = 0; i < engine->devices.count; i++) {
        const motet_device *device = engine->devices.items[i];
        if (strcmp(kind, "weights") == 0) n_bytes += device->weight_bytes;
        if (strcmp(kind, "cache") == 0) n_bytes += device->cache_bytes;
        if (strcmp(kind, "work") == 0) n_bytes += device->work_bytes;
    }
    return n_bytes;
}

void motet_engine_trim(motet_engine *engine)
{
    for (size_t i = 0; i < engine->devices.count; i++) motet_graph_forget(engine->devices.items[i], NULL);
}

void motet_engine_free(motet_engine *engine)
{
    if (!engine) return;
    for (size_t i = 0; i < engine->devices.count; i++) motet_device_close(engine->devices.items[i]);
    motet_free(engine->devices.items);
    motet_free(engine->rows.items);
    motet_free(engine->foresight.rows.items);
    motet_free(engine->description);
    motet_free(engine);
}

static bool any_is_running(const motet_engine *engine)
{
    for (const motet_job *job = engine->jobs; job; job = job->next)
        if (job->phase == MOTET_JOB_RUNNING) return true;
    return false;
}

/* In order of arrival. One that does not fit waits for a running job to end, and those behind it wait too. */
static void admit(motet_engine *engine)
{
    for (motet_job *job = engine->jobs; job; job = job->next) {
        if (job->phase != MOTET_JOB_WAITING || job->is_held) continue;
        if (job->is_blocked) return;
        bool may_wait;
        motet_status status = motet_budget_fit(job, &may_wait, &job->error);
        if (status == MOTET_OK) status = job->task->reserve(job, &job->error);
        job->is_blocked = status == MOTET_NO_MEMORY && may_wait && any_is_running(engine);
        if (job->is_blocked) return;
        if (status == MOTET_OK) job->phase = MOTET_JOB_RUNNING;
        else motet_job_end(job, status);
    }
}

static void advance(motet_job *job)
{
    const motet_request *request = &job->request;
    job->request = (motet_request){0};
    motet_status status = job->task->advance(job, &job->error);
    if (job->is_short_of_memory) status = MOTET_OUT_OF_MEMORY(&job->error);
    if (status != MOTET_OK) motet_job_end(job, status == MOTET_DONE ? MOTET_OK : status);
    job->is_in_slice = request->stack || request->head;
    if (request->n_rows)
        job->method = request->stack ? motet_stack_method(request->stack, request->n_rows)
                                     : motet_head_method(request->head, request->n_rows);
}

static bool asks_the_same(const motet_job *job, const motet_request *request, motet_method method)
{
    return job->request.n_rows && job->request.stack == request->stack && job->request.head == request->head &&
           job->method == method;
}

/* On the engine's rows. */
static motet_status run(motet_engine *engine, const motet_request *request, motet_method method, motet_error *err)
{
    const motet_row *rows = engine->rows.items;
    size_t n_rows = engine->rows.count;
    motet_foresight *foresight = &engine->foresight;
    if (!request->stack)
        return motet_head_recall(foresight, request->head, rows, n_rows)
                   ? MOTET_OK
                   : motet_head_run_by(method, request->head, rows, n_rows, err);
    foresight->heads = request->next;
    foresight->rows.count = 0;
    return motet_pass_by(method, request->stack, rows, n_rows, request->stack->stage->device->is_cpu ? NULL : foresight,
                         err);
}

/* One pass for `first` and the later jobs that ask for the same. So that each gets the bits that it would alone, they
 * must want one method, and the pass must not grow so long that it is cut in the middle of a job's rows. */
static void serve(motet_engine *engine, motet_job *first)
{
    const motet_request request = first->request;
    const motet_method method = first->method;
    const motet_job *end = first;
    motet_error error;
    motet_status status = MOTET_OK;
    engine->rows.count = 0;
    for (; end && status == MOTET_OK; end = end->next) {
        if (!asks_the_same(end, &request, method)) continue;
        if (end != first && engine->rows.count + end->request.n_rows > MOTET_PASS_ROWS) break;
        if (!MOTET_RESERVE(engine->rows, end->request.n_rows)) status = MOTET_OUT_OF_MEMORY(&error);
        for (size_t i = 0; status == MOTET_OK && i < end->request.n_rows; i++)
            engine->rows.items[engine->rows.count++] = end->request.rows[i];
    }
    if (status == MOTET_OK) status = run(engine, &request, method, &error);
    for (motet_job *job = first; job != end; job = job->next) {
        if (!asks_the_same(job, &request, method)) continue;
        job->request = (motet_request){0};
        if (status == MOTET_OK) continue;
        job->error = error;
        motet_job_end(job, status);
    }
}

motet_status motet_engine_step(motet_engine *engine, motet_error *err)
{
    (void)err; /* Every failure so far belongs to a job. */
    bool had_work = false, is_behind_a_blocked_job = false;
    for (motet_job *job = engine->jobs; job; job = job->next) {
        motet_job_recycle(job);
        if (job->phase >= MOTET_JOB_ENDED) continue;
        is_behind_a_blocked_job |= job->is_blocked && !job->is_held;
        bool can_go_on = job->phase == MOTET_JOB_RUNNING ? !job->is_idle : !is_behind_a_blocked_job;
        had_work |= job->is_cancelled || (can_go_on && !job->is_held);
        if (job->is_cancelled) motet_job_end(job, MOTET_FAIL(&job->error, MOTET_CANCELLED, "cancelled"));
    }
    admit(engine);
    for (motet_job *job = engine->jobs; job; job = job->next)
        job->is_in_slice = job->phase == MOTET_JOB_RUNNING && !job->is_idle && !job->is_held;
    for (bool any_asked = true; any_asked;) {
        any_asked = false;
        for (motet_job *job = engine->jobs; job; job = job->next)
            if (job->is_in_slice) advance(job);
        for (motet_job *job = engine->jobs; job; job = job->next) {
            any_asked |= job->is_in_slice;
            if (job->request.n_rows) serve(engine, job);
        }
    }
    engine->foresight.heads.count = 0; /* Their model may be closed before the next step. */
    return had_work ? MOTET_OK : MOTET_DONE;
}
