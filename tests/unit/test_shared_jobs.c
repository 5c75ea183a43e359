/* Jobs that share passes give the bytes that they give alone: in their events, and in the logits of their traces. */
#include "jobs.h"

#include "engine/engine.h"
#include "models/lfm3/lfm3.h"
#include "text/unicode.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SPEECH_MODEL MOTET_TESTS_DIR "/parity/lfm3-audio/model"
#define SAY(text, n_frames) .task = "say", SETTINGS("text", text, "max-tokens", n_frames)
#define SING(lyrics, takes)                                                                                            \
    .task = "sing",                                                                                                    \
    SETTINGS("lyrics", lyrics, "takes", takes, "min-seconds", "0.5", "max-seconds", "0.5", "codes-only", "true")
#define ASK(prompt) .task = "ask", SETTINGS("prompt", prompt, "temperature", "1", "max-tokens", "8")
#define FERRY "The ferry leaves the harbour at a quarter to eight, and calls at each of the islands in turn. "

enum { HZ = 16000, N_SAMPLES = 3 * HZ, MOST_JOBS = 24, SEED = 7 };

static char folder[] = "/tmp/motet-test-XXXXXX";
static float *noise;

typedef struct {
    const char *task, **pairs;
    int first_step, n_steps; /* It is cancelled after so many, unless that is 0. */
    size_t n_samples;
} order;

typedef struct {
    motet_job *job;
    char *trace_path;
    motet_text output; /* Text, codes and samples as they came; then the trace. */
    bool is_done;
} outcome;

static int set_up(void **state)
{
    (void)state;
    uint64_t seed = 1;
    noise = test_values(&seed, N_SAMPLES, 0.2F);
    return mkdtemp(folder) ? open_engine_with(SPEECH_MODEL) : -1;
}

static int tear_down(void **state)
{
    free(noise);
    return rmdir(folder) | close_engine(state);
}

static outcome start(motet_model *m, const order *o, size_t index)
{
    outcome made = {.trace_path = motet_format("%s/%zu", folder, index)};
    char *seed = motet_format("%zu", SEED + index);
    motet_params *params = params_of(o->task, o->pairs);
    assert_ok(motet_params_set(params, "seed", seed, &test_error));
    assert_ok(motet_params_set(params, "trace", made.trace_path, &test_error));
    assert_ok(motet_job_start(m, params, &made.job, &test_error));
    if (o->n_samples) assert_ok(motet_job_feed(made.job, noise, o->n_samples, &test_error));
    motet_job_end_input(made.job);
    motet_params_free(params);
    motet_free(seed);
    return made;
}

static void keep(outcome *o, const void *bytes, size_t n_bytes)
{
    assert_true(motet_text_append(&o->output, bytes, n_bytes));
}

static void keep_trace(outcome *o)
{
    FILE *file = fopen(o->trace_path, "rb");
    assert_non_null(file);
    char piece[4096];
    for (size_t n = sizeof piece; n == sizeof piece;) keep(o, piece, n = fread(piece, 1, sizeof piece, file));
    assert_int_equal(fclose(file) | unlink(o->trace_path), 0);
}

static void hear(outcome *o, motet_status expected)
{
    for (const motet_event *e; !o->is_done && (e = motet_job_next(o->job));) {
        if (e->kind == MOTET_EVENT_TEXT) keep(o, e->text, strlen(e->text));
        if (e->kind == MOTET_EVENT_CODES) keep(o, e->codes, e->n_frames * e->n_channels * sizeof *e->codes);
        if (e->kind == MOTET_EVENT_AUDIO) keep(o, e->samples, e->n_frames * e->n_channels * sizeof *e->samples);
        if (e->kind != MOTET_EVENT_DONE) continue;
        assert_int_equal(e->status, expected);
        if (expected == MOTET_OK) keep_trace(o);
        o->is_done = true;
    }
}

static void discard(outcome *o)
{
    motet_job_free(o->job);
    motet_free(o->trace_path);
    motet_free(o->output.items);
}

static void run_together(motet_model *m, const order *orders, size_t count, outcome *outcomes)
{
    for (size_t step = 0, n_done = 0; n_done < count; step++) {
        for (size_t i = 0; i < count; i++) {
            int age = (int)step - orders[i].first_step;
            if (age == 0) outcomes[i] = start(m, &orders[i], i);
            if (age > 0 && age == orders[i].n_steps) motet_job_cancel(outcomes[i].job);
        }
        motet_engine_step(engine, NULL);
        n_done = 0;
        for (size_t i = 0; i < count; i++) {
            if (outcomes[i].job) hear(&outcomes[i], orders[i].n_steps ? MOTET_CANCELLED : MOTET_OK);
            n_done += outcomes[i].is_done;
        }
    }
}

/* A job that is cancelled gives the start of what it would have. */
static void check_against_each_alone(const char *path, const order *orders, size_t count)
{
    static const char *const types[] = {"f32", "f16", "bf16", "q8_0", "q4_0"};
    if (!engine->cpu->kernels) skip(); /* Stock ggml promises no such thing. */
    for (size_t type = 0; type < MOTET_COUNT(types); type++) {
        motet_model *m = open_model(path, SETTINGS("weights", types[type]));
        outcome together[MOST_JOBS] = {0};
        run_together(m, orders, count, together);
        for (size_t i = 0; i < count; i++) {
            outcome alone = start(m, &orders[i], i);
            for (; !alone.is_done; hear(&alone, MOTET_OK)) motet_engine_step(engine, NULL);
            size_t n_bytes = together[i].output.count;
            assert_in_range(n_bytes, orders[i].n_steps ? 1 : alone.output.count, alone.output.count);
            assert_memory_equal(together[i].output.items, alone.output.items, n_bytes);
            discard(&alone);
            discard(&together[i]);
        }
        motet_model_close(m);
    }
}

static void speech_jobs_come_and_go(void **state)
{
    (void)state;
    const order orders[] = {
        {SAY("Hi.", "14")},
        {SAY(FERRY, "9")},
        {SAY(("Mind the gap. " FERRY FERRY FERRY FERRY FERRY), "20"), .n_steps = 5},
        {SAY((FERRY FERRY FERRY), "4"), .first_step = 1},
        {SAY("No.", "1"), .first_step = 2},
        {SAY("Is it raining?", "16"), .first_step = 2},
        {SAY(("Eight, nine, ten. " FERRY FERRY FERRY), "12"), .first_step = 3, .n_steps = 3},
        {SAY("Good night.", "7"), .first_step = 6},
        {"talk", SETTINGS("max-tokens", "20"), .n_samples = HZ + 77},
        {"talk", SETTINGS("max-tokens", "11"), .first_step = 3, .n_samples = HZ / 2},
        {"transcribe", SETTINGS("max-tokens", "8"), .first_step = 1, .n_samples = N_SAMPLES},
        {"transcribe", SETTINGS("max-tokens", "3", "live", "true"), .n_samples = N_SAMPLES},
        {ASK("Why?"), .first_step = 4},
    };
    check_against_each_alone(SPEECH_MODEL, orders, MOTET_COUNT(orders));
}

static void songs_come_and_go(void **state)
{
    (void)state;
    const order orders[] = {{SING("la la", "1")},
                            {SING(FERRY, "8")},
                            {SING("oh", "3"), .first_step = 2},
                            {SING("sail away", "5"), .first_step = 1, .n_steps = 5}};
    check_against_each_alone(MOTET_TESTS_DIR "/parity/heartmula/model", orders, MOTET_COUNT(orders));
}

/* More steps than count as few, and more rows of prompts than one pass holds. */
static void a_crowd_asks_at_once(void **state)
{
    (void)state;
    const order kinds[] = {{ASK(FERRY)}, {ASK("Why?")}, {ASK("Which of the islands is the last?")}};
    order orders[MOST_JOBS];
    for (size_t i = 0; i < MOST_JOBS; i++) orders[i] = kinds[i % MOTET_COUNT(kinds)];
    check_against_each_alone(MOTET_TESTS_DIR "/parity/text/models/qwen3", orders, MOST_JOBS);
    check_against_each_alone(SPEECH_MODEL, orders, MOST_JOBS);
}

/* Over all the graphs that the engine has kept for it, each of which ran at least once. */
static void count_rows(const void *stack_or_head, int *least, int *most)
{
    *least = INT32_MAX, *most = 0;
    for (size_t i = 0; i < MOTET_KEPT_GRAPHS && engine->cpu->kept[i]; i++) {
        const motet_graph_key *key = &engine->cpu->kept[i]->key;
        if (key->owner != stack_or_head) continue;
        *least = MOTET_MIN(*least, key->shape[0]);
        *most = MOTET_MAX(*most, key->shape[0]);
    }
}

static void assert_ran_only_with(const void *stack_or_head, int n_rows)
{
    int least, most;
    count_rows(stack_or_head, &least, &most);
    assert_int_equal(least, n_rows);
    assert_int_equal(most, n_rows);
}

static void every_pass_of_a_frame_is_shared(void **state)
{
    (void)state;
    enum { N_JOBS = 8 };
    const motet_lfm3 *m = model->state;
    outcome jobs[N_JOBS];
    for (size_t i = 0; i < N_JOBS; i++) jobs[i] = start(model, &(order){SAY("Hi.", "9")}, i);
    motet_engine_trim(engine);
    motet_engine_step(engine, NULL);
    assert_ran_only_with(&m->depth_input, N_JOBS);
    assert_ran_only_with(&m->depth, N_JOBS * m->n_codebooks);
    assert_ran_only_with(&m->codec_input, N_JOBS);
    assert_ran_only_with(&m->codec, N_JOBS * m->steps_per_frame);
    assert_ran_only_with(&m->spectrum, N_JOBS * m->steps_per_frame);
    for (int book = 0, least, most; book < m->n_codebooks; book++) {
        count_rows(&m->code_heads[book], &least, &most);
        assert_true(most * m->n_passes >= N_JOBS); /* Each job wants it after one of the passes. */
    }
    for (size_t i = 0; i < N_JOBS; i++) discard(&jobs[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(speech_jobs_come_and_go),
        cmocka_unit_test(songs_come_and_go),
        cmocka_unit_test(a_crowd_asks_at_once),
        cmocka_unit_test(every_pass_of_a_frame_is_shared),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
