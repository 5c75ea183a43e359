/* A speech job through the library alone, at f32 on one thread. Its text and samples go to standard output.
 *
 *     speech_probe MODEL TASK [NAME VALUE]...
 *
 * A name is one of the task's parameters; or "audio", with a file of raw float32; or "turn", with a typed turn.
 */
#include <motet/motet.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SAMPLES = 120 * 16000 };

static motet_error err;
static float samples[MAX_SAMPLES];

static _Noreturn void fail(const char *why)
{
    fprintf(stderr, "%s\n", why);
    exit(1);
}

static void check(motet_status status)
{
    if (status != MOTET_OK) fail(err.message);
}

static bool same(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

static size_t read_samples(const char *path)
{
    FILE *file = fopen(path, "rb");
    if (!file) fail("cannot open the audio");
    size_t n_samples = fread(samples, sizeof *samples, MAX_SAMPLES, file);
    if (!feof(file)) fail("cannot read all of the audio");
    fclose(file);
    return n_samples;
}

static motet_params *one_setting(const char *table, const char *name, const char *value)
{
    motet_params *params;
    check(motet_params_new(table, &params, &err));
    check(motet_params_set(params, name, value, &err));
    return params;
}

static void run(motet_engine *engine, motet_job *job)
{
    for (;;) {
        check(motet_engine_step(engine, &err));
        for (const motet_event *event; (event = motet_job_next(job));) {
            if (event->kind == MOTET_EVENT_TEXT) fputs(event->text, stdout);
            if (event->kind == MOTET_EVENT_AUDIO) fwrite(event->samples, sizeof(float), event->n_frames, stdout);
            if (event->kind != MOTET_EVENT_DONE) continue;
            if (event->status != MOTET_OK) fail(event->text);
            return;
        }
    }
}

int main(int argc, char **argv)
{
    if (argc < 3 || argc % 2 == 0) fail("usage: speech_probe MODEL TASK [NAME VALUE]...");
    const char *task = argv[2];
    bool talks = same(task, "talk"), is_fed = talks || same(task, "transcribe");
    motet_params *threads = one_setting("engine", "threads", "1"), *weights = one_setting("model", "weights", "f32");
    motet_params *params = one_setting(task, "seed", "0");
    for (char **pair = argv + 3; *pair; pair += 2) {
        if (!same(pair[0], "audio") && !same(pair[0], "turn")) check(motet_params_set(params, pair[0], pair[1], &err));
        else if (!is_fed)
            check(motet_params_set_array(params, "audio", MOTET_PARAM_FLOATS, samples, read_samples(pair[1]), &err));
    }

    motet_engine *engine;
    motet_model *model;
    motet_job *job;
    check(motet_engine_new(threads, &engine, &err));
    check(motet_model_open(engine, argv[1], weights, &model, &err));
    check(motet_job_start(model, params, &job, &err));
    for (char **pair = argv + 3; is_fed && *pair; pair += 2) {
        bool is_spoken = same(pair[0], "audio"), is_typed = same(pair[0], "turn");
        if (is_spoken) check(motet_job_feed(job, samples, read_samples(pair[1]), &err));
        if (talks && (is_spoken || is_typed)) check(motet_job_end_turn(job, is_typed ? pair[1] : NULL, &err));
    }
    if (is_fed) motet_job_end_input(job);
    run(engine, job);

    motet_job_free(job);
    motet_model_close(model);
    motet_engine_free(engine);
    motet_params_free(params);
    motet_params_free(weights);
    motet_params_free(threads);
    return 0;
}
