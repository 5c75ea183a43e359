/* Benchmarks: each is a job on random weights, timed slice by slice and set against this machine's limits. */
#include "compute/limits.h"
#include "engine/engine.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_CASES = 32, MAX_TIMINGS = 200, USUAL_TIMINGS = 25 };
static const double USUAL_SECONDS = 3;

typedef struct {
    const motet_family *family;
    const motet_bench_case *what;
    motet_work work;
    double seconds;
    size_t peak_bytes, work_bytes;
} measurement;

/* All the cases for a NULL name. */
static void add_cases(const char *name, size_t length, measurement *list, size_t *count)
{
    for (const motet_family *const *family = motet_families; *family; family++)
        for (const motet_bench_case *c = (*family)->benchmarks; c && c->name && *count < MAX_CASES; c++)
            if (!name || (strlen(c->name) == length && strncmp(c->name, name, length) == 0))
                list[(*count)++] = (measurement){.family = *family, .what = c};
}

static motet_status choose_cases(const char *names, measurement *list, size_t *count, motet_error *err)
{
    for (size_t n; names && *(names += strspn(names, " ")) && *count < MAX_CASES; names += n) {
        size_t before = *count;
        n = strcspn(names, " ");
        add_cases(names, n, list, count);
        if (*count > before) continue;
        char known[512] = "";
        *count = 0;
        add_cases(NULL, 0, list, count);
        for (size_t i = 0; i < *count; i++)
            snprintf(known + strlen(known), sizeof known - strlen(known), " %s", list[i].what->name);
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "there is no benchmark \"%.*s\"; there are:%s", (int)n, names, known);
    }
    if (*count == 0) add_cases(NULL, 0, list, count);
    return MOTET_OK;
}

/* One slice, or else all that are left. */
static motet_status run(motet_job *const *jobs, const motet_bench_case *what, bool to_the_end, motet_error *err)
{
    int reached = what->milestone ? what->milestone(*jobs) : 0;
    size_t n_running = 1 + what->n_more_jobs;
    do {
        motet_engine_step((*jobs)->model->engine, err);
        for (size_t i = 0; i <= what->n_more_jobs; i++)
            for (const motet_event *event; (event = motet_job_next(jobs[i]));) {
                if (event->kind != MOTET_EVENT_DONE) continue;
                if (event->status || !to_the_end)
                    return MOTET_FAIL(err, event->status ? event->status : MOTET_FAILED, "%s", event->text);
                n_running--;
            }
    } while (to_the_end ? n_running > 0 : what->milestone && what->milestone(*jobs) == reached);
    return MOTET_OK;
}

/* A whole job is made anew for each timing. */
static motet_status time_once(motet_model *model, const motet_params *params, const motet_bench_case *what,
                              motet_job **jobs, double *seconds, motet_error *err)
{
    if (what->job_units || !*jobs) {
        for (size_t i = 0; i <= what->n_more_jobs; i++) {
            motet_job_free(jobs[i]);
            MOTET_TRY(motet_job_new(model, what->task, params, NULL, what, &jobs[i], err));
            jobs[i]->seed = (*jobs)->seed + i;
        }
        for (int i = 0; i < what->n_setup_slices; i++) MOTET_TRY(run(jobs, what, false, err));
    }
    double start = motet_os_seconds();
    MOTET_TRY(run(jobs, what, what->job_units && !what->milestone, err));
    *seconds = motet_os_seconds() - start;
    return MOTET_OK;
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static motet_status time_job(motet_model *model, const motet_params *params, motet_job **jobs, int n_repeats,
                             measurement *m, motet_error *err)
{
    motet_engine *engine = model->engine;
    double timings[MAX_TIMINGS], total = 0;
    int count = 0;
    for (double done = 0; done < 1;) {
        if (engine->report && !engine->report(engine->user, m->what->name, done, 1))
            return MOTET_FAIL(err, MOTET_CANCELLED, "cancelled");
        MOTET_TRY(time_once(model, params, m->what, jobs, &timings[count], err));
        total += timings[count++];
        done = n_repeats ? (double)count / n_repeats : fmax(total / USUAL_SECONDS, (double)count / USUAL_TIMINGS);
    }
    if (engine->report) engine->report(engine->user, m->what->name, 1, 1);
    qsort(timings, count, sizeof *timings, compare_doubles);
    m->seconds = (timings[(count - 1) / 2] + timings[count / 2]) / 2;
    m->work = m->what->count(*jobs);
    if (m->what->is_against_fp32)
        m->work = (motet_work){.n_float_ops = m->work.n_float_ops + m->work.n_int8_ops, .amount = m->work.amount};
    m->work_bytes = motet_engine_memory(engine, "work");
    return MOTET_OK;
}

static motet_status measure(motet_engine *engine, const motet_params *params, measurement *m, motet_error *err)
{
    const char *weights = motet_params_get(params, "weights"), *codec = motet_params_get(params, "codec-weights");
    motet_params *settings = NULL, *defaults = NULL;
    motet_model *model = NULL;
    motet_job *jobs[MOTET_BENCH_JOBS] = {0};
    motet_progress_fn report = engine->report;
    motet_os_reset_peak();
    motet_status status = motet_params_new("model", &settings, err);
    if (status == MOTET_OK && weights) status = motet_params_set(settings, "weights", weights, err);
    if (status == MOTET_OK && codec) status = motet_params_set(settings, "codec-weights", codec, err);
    engine->report = NULL; /* Making up the weights is no conversion. */
    if (status == MOTET_OK) status = motet_model_invent(engine, m->family, m->what, settings, &model, err);
    engine->report = report;
    if (status == MOTET_OK) status = motet_params_new(m->what->task->name, &defaults, err);
    if (status == MOTET_OK)
        status = time_job(model, defaults, jobs, (int)motet_param_number(params, "repeats"), m, err);
    m->peak_bytes = motet_os_peak_bytes();
    for (int i = 0; i < MOTET_BENCH_JOBS; i++) motet_job_free(jobs[i]);
    motet_model_close(model);
    motet_params_free(defaults);
    motet_params_free(settings);
    return status;
}

/* The machine's speed drifts, so the limits are the best of a probe before the work and one after. */
static motet_status probe(motet_engine *engine, motet_limits *best, motet_error *err)
{
    motet_limits now;
    if (!engine->devices.items[0]->is_cpu) return MOTET_OK;
    MOTET_TRY(motet_limits_measure(engine->cpu, &now, err));
    *best = (motet_limits){.read_bytes_s = fmax(best->read_bytes_s, now.read_bytes_s),
                           .fp32_flop_s = fmax(best->fp32_flop_s, now.fp32_flop_s),
                           .int8_op_s = fmax(best->int8_op_s, now.int8_op_s),
                           .instructions = now.instructions};
    return MOTET_OK;
}

static json_t *result_json(const measurement *m, const motet_limits *limits)
{
    json_t *share = json_null(), *arithmetic_share = json_null(), *bound = json_null();
    if (limits->instructions) {
        double reading = m->work.n_bytes / limits->read_bytes_s, floats = m->work.n_float_ops / limits->fp32_flop_s;
        double integers = m->work.n_int8_ops / limits->int8_op_s;
        share = json_real(fmax(reading, floats + integers) / m->seconds);
        arithmetic_share = json_real((floats + integers) / m->seconds);
        bound = json_string(reading > floats + integers ? "read" : integers > floats ? "int8" : "fp32");
    }
    return json_pack("{s:f, s:f, s:f, s:f, s:s, s:o, s:o, s:o}", "seconds",
                     m->seconds / MOTET_MAX(m->what->job_units, 1), "peak_mb", 1e-6 * (double)m->peak_bytes, "work_mb",
                     1e-6 * (double)m->work_bytes, "rate", m->work.amount / m->seconds, "rate_unit", m->what->rate_unit,
                     "share", share, "bound", bound, "arithmetic_share", arithmetic_share);
}

static char *report_json(const measurement *list, size_t count, const motet_limits *limits)
{
    json_t *results = json_object(), *probed = json_null();
    bool is_whole = true;
    for (size_t i = 0; i < count; i++)
        is_whole &= json_object_set_new(results, list[i].what->name, result_json(&list[i], limits)) == 0;
    if (limits->instructions)
        probed = json_pack("{s:f, s:f, s:f, s:s}", "read_gb_s", 1e-9 * limits->read_bytes_s, "fp32_gflop_s",
                           1e-9 * limits->fp32_flop_s, "int8_gop_s", 1e-9 * limits->int8_op_s, "instructions",
                           limits->instructions);
    json_t *json = json_pack("{s:o, s:o}", "limits", probed, "results", results);
    char *text = is_whole ? motet_json_text(json, JSON_REAL_PRECISION(5)) : NULL;
    json_decref(json);
    return text;
}

motet_status motet_bench(motet_engine *engine, const motet_params *params, char **json, motet_error *err)
{
    *json = NULL;
    if (engine->jobs) return MOTET_FAIL(err, MOTET_BAD_INPUT, "a benchmark needs an engine with no jobs");
    measurement list[MAX_CASES];
    size_t count = 0;
    motet_limits limits = {0};
    motet_params *filled;
    motet_status status = motet_params_for("bench", params, &filled, err);
    if (status == MOTET_OK) status = choose_cases(motet_params_get(filled, "names"), list, &count, err);
    if (status == MOTET_OK) status = probe(engine, &limits, err);
    for (size_t i = 0; i < count && status == MOTET_OK; i++) status = measure(engine, filled, &list[i], err);
    if (status == MOTET_OK) status = probe(engine, &limits, err);
    motet_params_free(filled);
    if (status == MOTET_OK && !(*json = report_json(list, count, &limits))) status = MOTET_OUT_OF_MEMORY(err);
    return status;
}
