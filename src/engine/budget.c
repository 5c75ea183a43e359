#include "engine/budget.h"

#include <math.h>
#include <stdio.h>

/* What no task weighs: graphs kept between steps, a backend's scratch, and a job's arrays on the host. All grow with
 * the model, so the allowance is a share of its weights. On the CPU the program itself comes on top. */
static const size_t LEAST_ALLOWANCE = 4000000, MOST_ALLOWANCE = 384000000, PROGRAM_BYTES = 48000000;
enum { WEIGHTS_PER_ALLOWANCE = 12 };

typedef struct {
    size_t weights, cache, work;
} tally;

static size_t sum_of(tally t)
{
    return t.weights + t.cache + t.work;
}

static tally plus(tally a, tally b)
{
    return (tally){a.weights + b.weights, a.cache + b.cache, a.work + b.work};
}

static size_t allowance(tally t)
{
    return MOTET_MIN(LEAST_ALLOWANCE + t.weights / WEIGHTS_PER_ALLOWANCE, MOST_ALLOWANCE);
}

static tally with_allowance(tally t, const motet_device *device)
{
    if (t.weights) t.work += allowance(t) + (device->is_cpu ? PROGRAM_BYTES : 0);
    return t;
}

/* ---- Adding up ---- */

/* Until the job ends, unless its stages take turns: then the larger. */
static tally job_peak(const motet_job *job, const motet_device *device)
{
    tally all = {0}, largest = {0};
    size_t passing = 0;
    for (int i = 0; i < MOTET_STAGES; i++) {
        const motet_stage *stage = &job->model->weights.plan.stages[i];
        const motet_footprint *own = &job->needs.stages[i];
        if (stage->device != device || !job->needs.uses[i]) continue;
        tally held = {stage->n_bytes, own->cache_bytes, own->held_bytes};
        tally alone = plus(held, (tally){.work = own->passing_bytes});
        if (sum_of(alone) > sum_of(largest)) largest = alone;
        all = plus(all, held);
        passing = MOTET_MAX(passing, own->passing_bytes);
    }
    return job->economy.takes_turns ? largest : plus(all, (tally){.work = passing});
}

static bool counts(const motet_job *job, const motet_job *newcomer)
{
    return job == newcomer || job->phase == MOTET_JOB_RUNNING;
}

static bool is_wanted(const motet_model *model, int stage, const motet_job *newcomer)
{
    bool wanted = model->weights.plan.stages[stage].n_users > 0;
    for (const motet_job *job = model->engine->jobs; job; job = job->next)
        wanted |= job->model == model && counts(job, newcomer) && job->needs.uses[stage];
    return wanted;
}

/* Jobs share their weights. Two whose stages take turns may be in different ones, so then both count. */
static tally model_peak(const motet_model *model, const motet_device *device, const motet_job *newcomer)
{
    tally t = {0};
    size_t n_jobs = 0, n_resident = 0, shared = 0, running_cache = 0;
    for (const motet_job *job = model->engine->jobs; job; job = job->next) {
        if (job->model != model || !counts(job, newcomer)) continue;
        tally own = job_peak(job, device);
        t = plus(t, own);
        n_jobs++;
        if (job != newcomer) running_cache += own.cache;
    }
    bool is_lone_job = n_jobs == 1;
    for (int i = 0; i < MOTET_STAGES; i++) {
        const motet_stage *stage = &model->weights.plan.stages[i];
        if (stage->device == device && is_wanted(model, i, newcomer)) shared += stage->n_bytes;
        n_resident += stage->device == device && stage->buffer;
        is_lone_job &= !model->is_held[i];
    }
    if (newcomer->model != model && n_resident == MOTET_STAGES) is_lone_job = false; /* Another job left one behind. */
    if (!is_lone_job) t.weights = shared;
    if (newcomer->model == model && !device->is_cpu) t.work += running_cache; /* A pool that grows is copied. */
    return t;
}

static tally engine_peak(const motet_device *device, const motet_job *newcomer)
{
    tally t = {0};
    for (const motet_model *model = newcomer->model->engine->models; model; model = model->next)
        t = plus(t, model_peak(model, device, newcomer));
    return with_allowance(t, device);
}

/* ---- Choosing ---- */

/* Of what is free now, or else of all that the device has. A limit replaces both on the CPU, whose system can page. */
typedef enum { FREE_NOW, IN_ALL } measure;

static size_t room_on(const motet_engine *engine, const motet_device *device, measure by)
{
    size_t limit = engine->memory_limit, total = motet_device_total_bytes(device);
    if (limit && device->is_cpu) return limit;
    size_t room = total == 0 ? SIZE_MAX : by == IN_ALL ? total : motet_device_usable_bytes(device);
    return limit ? MOTET_MIN(limit, room) : room;
}

/* The CPU maps its weights, and takes a cache's pages only as they fill. So unless it has a limit, a job may be slow
 * there if it passes what is free, but is stopped only by what cannot fit at all. */
static bool is_forgiving(const motet_engine *engine, const motet_device *device)
{
    return device->is_cpu && !engine->memory_limit;
}

typedef enum { WITH_EASE, AT_A_PINCH, ON_AN_EMPTY_DEVICE } standard;

/* The first device that is too small, or NULL. */
static const motet_device *first_too_small(const motet_job *job, standard by)
{
    const motet_engine *engine = job->model->engine;
    for (int i = 0; i < MOTET_STAGES; i++) {
        const motet_device *device = job->model->weights.plan.stages[i].device;
        if (!job->needs.uses[i]) continue;
        tally t = by == ON_AN_EMPTY_DEVICE ? with_allowance(job_peak(job, device), device) : engine_peak(device, job);
        bool forgives = by != WITH_EASE && is_forgiving(engine, device);
        if (forgives) t.cache = 0;
        if (sum_of(t) > room_on(engine, device, forgives || by == ON_AN_EMPTY_DEVICE ? IN_ALL : FREE_NOW))
            return device;
    }
    return NULL;
}

static motet_status weigh(motet_job *job, motet_error *err)
{
    job->needs = (motet_needs){0};
    return job->task->weigh(job, &job->needs, err);
}

static motet_status weigh_first(motet_job *job, motet_error *err)
{
    job->economy = (motet_economy){.takes_turns = job->task->economise && job->model->weights.low_memory};
    return weigh(job, err);
}

static double megabytes(size_t n_bytes)
{
    return (double)n_bytes / 1e6;
}

static motet_status refuse(const motet_job *job, const motet_device *device, motet_error *err)
{
    const motet_engine *engine = job->model->engine;
    tally t = with_allowance(job_peak(job, device), device);
    size_t room = room_on(engine, device, device->is_cpu ? IN_ALL : FREE_NOW);
    bool is_limited = room == engine->memory_limit;
    const char *bound = is_limited ? "the limit is" : device->is_cpu ? "all that it has is" : "what is free is";
    const char *remedy = is_limited       ? "raise --memory-limit"
                         : device->is_cpu ? "let it page with a larger --memory-limit"
                                          : "use --device cpu";
    return MOTET_FAIL(err, MOTET_NO_MEMORY,
                      "%s needs at least %.0f MB of memory on %s (%.0f for weights, %.0f for keys and values, %.0f to "
                      "work in), and %s %.0f MB; try a smaller --weights type or a shorter length, or %s",
                      job->task->name, ceil(megabytes(sum_of(t))), device->name, megabytes(t.weights),
                      megabytes(t.cache), megabytes(t.work), bound, floor(megabytes(room)), remedy);
}

static void tell_economy(motet_job *job, const motet_device *device, size_t n_wanted)
{
    char groups[64] = "";
    if (job->economy.n_at_once)
        snprintf(groups, sizeof groups, " Takes are made %d at a time.", job->economy.n_at_once);
    motet_job_notice(job, "This could take %.0f MB on %s, which has room for %.0f.%s%s", ceil(megabytes(n_wanted)),
                     device->name, floor(megabytes(room_on(job->model->engine, device, FREE_NOW))),
                     job->economy.takes_turns ? " One stage is loaded at a time, so audio follows the last code." : "",
                     groups);
}

/* Idle weights and kept graphs may stay in what the jobs leave over. */
static void clear_the_way(const motet_job *job, motet_device *device)
{
    const motet_engine *engine = job->model->engine;
    tally t = engine_peak(device, job);
    size_t room = room_on(engine, device, FREE_NOW), left = room - MOTET_MIN(room, sum_of(t));
    for (motet_model *model = engine->models; model; model = model->next) {
        for (int i = 0; i < MOTET_STAGES; i++) {
            motet_stage *stage = &model->weights.plan.stages[i];
            if (stage->device != device || !stage->buffer || is_wanted(model, i, job)) continue;
            if (stage->n_bytes <= left) left -= stage->n_bytes;
            else motet_weights_shed(&model->weights, stage);
        }
    }
    device->spare_bytes = left + allowance(t) / 3;
}

motet_status motet_budget_fit(motet_job *job, bool *may_wait, motet_error *err)
{
    *may_wait = true;
    if (job->bench_args) return MOTET_OK;
    MOTET_TRY(weigh_first(job, err));
    const motet_device *crowded = first_too_small(job, WITH_EASE), *too_small = crowded;
    size_t n_wanted = crowded ? sum_of(engine_peak(crowded, job)) : 0;
    while (too_small && job->task->economise && job->task->economise(job)) {
        MOTET_TRY(weigh(job, err));
        too_small = first_too_small(job, WITH_EASE);
    }
    if (too_small && (too_small = first_too_small(job, AT_A_PINCH))) {
        *may_wait = !first_too_small(job, ON_AN_EMPTY_DEVICE);
        return refuse(job, too_small, err);
    }
    if (crowded) tell_economy(job, crowded, n_wanted);
    for (int i = 0; i < MOTET_STAGES; i++)
        if (job->needs.uses[i]) clear_the_way(job, job->model->weights.plan.stages[i].device);
    return MOTET_OK;
}

/* ---- For a model's description ---- */

/* Under each device's name. False if memory is short. */
static bool add_figures(json_t *devices, const char *key, const motet_job *job, size_t *most)
{
    for (int i = 0; i < MOTET_STAGES; i++) {
        const motet_device *device = job->model->weights.plan.stages[i].device;
        if (!job->needs.uses[i]) continue;
        size_t n_bytes = sum_of(with_allowance(job_peak(job, device), device));
        *most = MOTET_MAX(*most, n_bytes);
        if (!json_object_get(devices, device->name) && json_object_set_new(devices, device->name, json_object()) != 0)
            return false;
        if (json_object_set_new(json_object_get(devices, device->name), key, json_integer((json_int_t)n_bytes)) != 0)
            return false;
    }
    return true;
}

static motet_status describe_task(motet_job *job, json_t *tasks, size_t *most)
{
    MOTET_TRY(motet_params_new(job->task->name, &job->params, NULL));
    MOTET_TRY(weigh_first(job, NULL));
    json_t *devices = json_object();
    if (json_object_set_new(tasks, job->task->name, devices) != 0 || !add_figures(devices, "peak_bytes", job, most))
        return MOTET_NO_MEMORY;
    while (job->task->economise && job->task->economise(job)) MOTET_TRY(weigh(job, NULL));
    return add_figures(devices, "least_bytes", job, most) ? MOTET_OK : MOTET_NO_MEMORY;
}

bool motet_budget_describe(motet_model *model, json_t *description)
{
    json_t *tasks = json_object();
    size_t most = 0;
    bool is_whole = json_object_set_new(description, "memory", tasks) == 0;
    for (size_t i = 0; is_whole && i < MOTET_FAMILY_TASKS && model->family->tasks[i]; i++) {
        motet_job usual = {.model = model, .task = model->family->tasks[i]};
        is_whole = describe_task(&usual, tasks, &most) != MOTET_NO_MEMORY; /* One that cannot run is left out. */
        motet_params_free(usual.params);
    }
    return is_whole && json_object_set_new(description, "peak_bytes", json_integer((json_int_t)most)) == 0;
}
