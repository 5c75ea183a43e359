#include "jobs.h"

motet_engine *engine;
motet_model *model;
size_t n_allocations;
static size_t failing_allocation;

motet_params *params_of(const char *task, const char **pairs)
{
    motet_params *params;
    assert_ok(motet_params_new(task, &params, &test_error));
    for (; *pairs; pairs += 2) assert_ok(motet_params_set(params, pairs[0], pairs[1], &test_error));
    return params;
}

motet_model *open_model(const char *path, const char **pairs)
{
    motet_params *settings = params_of("model", pairs);
    motet_model *opened;
    assert_ok(motet_model_open(engine, path, settings, &opened, &test_error));
    motet_params_free(settings);
    return opened;
}

int open_engine_with(const char *path)
{
    motet_params *settings = params_of("engine", SETTINGS("device", "cpu", "threads", test_threads()));
    assert_ok(motet_engine_new(settings, &engine, &test_error));
    motet_params_free(settings);
    model = open_model(path, SETTINGS("weights", "f32"));
    return 0;
}

int close_engine(void **state)
{
    (void)state;
    motet_model_close(model);
    motet_engine_free(engine);
    return 0;
}

static bool count_allocation(size_t n_bytes)
{
    (void)n_bytes;
    return ++n_allocations != failing_allocation;
}

void watch_allocations(size_t failing)
{
    n_allocations = 0;
    failing_allocation = failing;
    motet_allocation_hook = count_allocation;
}

motet_status step_quietly(motet_job *job)
{
    motet_engine_step(engine, NULL);
    for (const motet_event *event; (event = motet_job_next(job));)
        if (event->kind == MOTET_EVENT_DONE) return event->status;
    return MOTET_DONE;
}
