/* Transcribing, saying and talking, on the parity cases' tiny model. */
#include "jobs.h"

#include "models/lfm3/dialogue.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { HZ = 16000, WIDTH = 96, CODEBOOKS = 12, N_SAMPLES = 70 * HZ };

static float *noise;

static int set_up(void **state)
{
    (void)state;
    uint64_t seed = 1;
    noise = test_values(&seed, N_SAMPLES, 0.2F);
    return open_engine_with(MOTET_TESTS_DIR "/parity/lfm3-audio/model");
}

static int tear_down(void **state)
{
    free(noise);
    return close_engine(state);
}

/* A job, and all that it has said. */
typedef struct {
    motet_job *job;
    motet_text text, audio, reasons, record;
    double segments[16][2];
    int n_segments, n_notices;
    bool is_done;
    motet_status status;
} speech;

static speech start(const char *task, const char **pairs)
{
    speech s = {0};
    motet_params *params = params_of(task, pairs);
    assert_ok(motet_job_start(model, params, &s.job, &test_error));
    motet_params_free(params);
    assert_true(motet_text_append(&s.text, "", 0) && motet_text_append(&s.reasons, "", 0));
    return s;
}

static void hear(speech *s, const motet_event *e)
{
    if (e->text) assert_int_equal(motet_utf8_valid_length(e->text, strlen(e->text)), strlen(e->text));
    if (e->kind == MOTET_EVENT_TEXT && e->text) motet_text_append(&s->text, e->text, strlen(e->text));
    if (e->kind == MOTET_EVENT_AUDIO)
        motet_text_append(&s->audio, (const char *)e->samples, e->n_frames * sizeof(float));
    if (e->kind == MOTET_EVENT_RECORD) {
        s->record.count = 0;
        motet_text_append(&s->record, (const char *)e->codes, e->n_frames * e->n_channels * sizeof *e->codes);
    }
    if (e->kind == MOTET_EVENT_STOP) motet_text_append(&s->reasons, e->reason, 1); /* Their initials. */
    if (e->kind == MOTET_EVENT_SEGMENT && s->n_segments < 16)
        memcpy(s->segments[s->n_segments++], (double[]){e->start_s, e->end_s}, sizeof *s->segments);
    s->n_notices += e->kind == MOTET_EVENT_NOTICE;
    if (e->kind != MOTET_EVENT_DONE) return;
    s->is_done = true;
    s->status = e->status;
    motet_error_write(&test_error, "%s", e->text);
}

/* False once the job has ended, or waits to be fed. */
static bool step(speech *s)
{
    motet_status status = motet_engine_step(engine, NULL);
    for (const motet_event *event; (event = motet_job_next(s->job));) hear(s, event);
    return status == MOTET_OK;
}

static void run(speech *s)
{
    while (step(s)) {
    }
}

static void feed(speech *s, const float *samples, size_t n_samples, size_t at_a_time)
{
    for (size_t at = 0; at < n_samples; at += at_a_time) {
        assert_ok(motet_job_feed(s->job, samples + at, MOTET_MIN(at_a_time, n_samples - at), &test_error));
        run(s);
    }
}

static void finish(speech *s)
{
    motet_job_end_input(s->job);
    run(s);
    assert_true(s->is_done);
    assert_ok(s->status);
}

static void discard(speech *s)
{
    motet_job_free(s->job);
    motet_free(s->text.items);
    motet_free(s->audio.items);
    motet_free(s->reasons.items);
    motet_free(s->record.items);
}

static void assert_same_bytes(const speech *got, const speech *want)
{
    assert_true(want->text.count + want->audio.count > 0);
    assert_string_equal(got->text.items, want->text.items);
    assert_int_equal(got->audio.count, want->audio.count);
    assert_memory_equal(got->audio.items, want->audio.items, want->audio.count);
    assert_memory_equal(got->segments, want->segments, sizeof want->segments);
}

static speech listen_to(const char *task, const char **pairs, const float *samples, size_t n_samples, size_t at_a_time)
{
    speech s = start(task, pairs);
    feed(&s, samples, n_samples, at_a_time);
    finish(&s);
    return s;
}

static void any_feed_size_gives_the_same_bytes(void **state)
{
    (void)state;
    const struct {
        const char *task, **pairs;
        size_t n_samples;
    } jobs[] = {{"transcribe", SETTINGS("max-tokens", "6"), 33 * HZ + 77},
                {"transcribe", SETTINGS("max-tokens", "2", "live", "true"), 33 * HZ + 77},
                {"talk", SETTINGS("max-tokens", "20", "seed", "3"), 3 * HZ + 77}};
    for (size_t i = 0; i < MOTET_COUNT(jobs); i++) {
        speech whole = listen_to(jobs[i].task, jobs[i].pairs, noise, jobs[i].n_samples, N_SAMPLES);
        for (size_t size = 1; size < HZ; size *= 313) {
            speech fed = listen_to(jobs[i].task, jobs[i].pairs, noise, jobs[i].n_samples, size);
            assert_same_bytes(&fed, &whole);
            discard(&fed);
        }
        discard(&whole);
    }
}

static speech say(const char *seed)
{
    speech s = start("say", SETTINGS("text", "The ferry is late.", "seed", seed, "max-tokens", "12"));
    finish(&s);
    return s;
}

static void a_request_gives_the_same_bytes_first_or_after_any_other(void **state)
{
    (void)state;
    motet_model_close(model);
    model = open_model(MOTET_TESTS_DIR "/parity/lfm3-audio/model", SETTINGS("weights", "q8_0"));
    const char **talk = SETTINGS("max-tokens", "25", "seed", "8"), **transcribe = SETTINGS("max-tokens", "9");
    speech runs[2][4];
    for (int round = 0; round < 2; round++) {
        runs[round][0] = say("1");
        runs[round][1] = listen_to("talk", talk, noise, HZ, HZ);
        runs[round][2] = listen_to("transcribe", transcribe, noise, HZ, HZ);
        runs[round][3] = say("2");
        speech abandoned = start("talk", talk);
        assert_ok(motet_job_end_turn(abandoned.job, "Hello?", &test_error));
        for (int i = 0; i < 10; i++) step(&abandoned);
        discard(&abandoned);
    }
    assert_memory_not_equal(runs[0][0].audio.items, runs[0][3].audio.items, 1440 * sizeof(float));
    for (int i = 0; i < 4; i++) {
        assert_same_bytes(&runs[1][i], &runs[0][i]);
        discard(&runs[0][i]);
        discard(&runs[1][i]);
    }
    motet_model_close(model);
    model = open_model(MOTET_TESTS_DIR "/parity/lfm3-audio/model", SETTINGS("weights", "f32"));
}

/* Runs to a reply's first slot, whose state must be what one fresh pass over the whole history gives. */
static void check_against_history(speech *s)
{
    const motet_dialogue *d = s->job->state;
    while (!d->is_replying || d->n_made == 0) assert_true(step(s));
    size_t n_ids = d->fed.n_ids;
    float *embeddings = calloc(n_ids, WIDTH * sizeof(float)), want[WIDTH];
    motet_row *rows = calloc(n_ids, sizeof *rows);
    motet_stack *stack;
    motet_sequence *fresh;
    assert_ok(motet_model_embed_prompt(model, d->ids.items, n_ids, d->values.items, d->values.count / WIDTH,
                                       d->codes.items, d->codes.count / CODEBOOKS, embeddings, &test_error));
    assert_ok(motet_model_stack(model, "backbone", &stack, &test_error));
    assert_ok(motet_sequence_new(stack, n_ids, &fresh, &test_error));
    for (size_t i = 0; i < n_ids; i++)
        rows[i] = (motet_row){fresh, embeddings + i * WIDTH, i + 1 == n_ids ? want : NULL, .position = (int32_t)i};
    assert_ok(motet_stack_run(stack, rows, n_ids, sizeof *rows, &test_error));
    assert_close(d->state, want, WIDTH, EQUAL);
    motet_sequence_free(fresh);
    free(rows);
    free(embeddings);
}

static void a_kept_cache_equals_a_replayed_history(void **state)
{
    (void)state;
    speech s = start("talk", SETTINGS("seed", "1", "max-tokens", "22", "context", "300"));
    const motet_dialogue *d = s.job->state;
    for (int turn = 0; turn < 12; turn++) {
        int n_notices = s.n_notices;
        size_t n_kept = d->fed.n_ids;
        if (turn % 3 != 1) assert_ok(motet_job_feed(s.job, noise + turn * HZ, HZ + 999 * turn, &test_error));
        assert_ok(motet_job_end_turn(s.job, turn % 3 ? "And then?" : NULL, &test_error));
        step(&s);
        if (s.n_notices == n_notices) assert_true(d->fed.n_ids >= n_kept); /* Nothing is fed twice. */
        check_against_history(&s);
        for (int i = 0; i < 8 && turn % 4 == 2; i++) step(&s);
        if (turn % 4 == 2) motet_job_interrupt(s.job);
        run(&s);
        assert_int_equal(s.reasons.count, turn + 1);
        assert_in_range(d->ids.count, 1, 300);
    }
    assert_non_null(strchr(s.reasons.items, 'i'));
    assert_in_range(s.n_notices, 2, 8); /* Old turns went, some at a time. */
    finish(&s);
    discard(&s);
}

static void assert_same_script(const speech *got, const speech *want)
{
    const motet_dialogue *a = got->job->state, *b = want->job->state;
    assert_int_equal(a->ids.count, b->ids.count);
    assert_memory_equal(a->ids.items, b->ids.items, b->ids.count * sizeof(int32_t));
    assert_int_equal(a->codes.count, b->codes.count);
    assert_memory_equal(a->codes.items, b->codes.items, b->codes.count * sizeof(int32_t));
    assert_int_equal(a->values.count, b->values.count);
    assert_memory_equal(a->values.items, b->values.items, b->values.count * sizeof(float));
}

static void a_recalled_conversation_equals_the_one_that_was_held(void **state)
{
    (void)state;
    const char **settings = SETTINGS("seed", "4", "max-tokens", "25", "system", "Be brief.");
    speech held = start("talk", settings), recalled = start("talk", settings);
    for (int turn = 0; turn < 3; turn++) {
        const char *text = turn ? "And then?" : NULL;
        size_t n_samples = turn == 1 ? 0 : 2 * HZ + 55;
        assert_ok(motet_job_feed(held.job, noise + turn * HZ, n_samples, &test_error));
        assert_ok(motet_job_end_turn(held.job, text, &test_error));
        run(&held);
        feed(&recalled, noise, 3 * HZ / 2, HZ);
        assert_ok(motet_job_drop_turn(recalled.job, &test_error));
        assert_ok(motet_job_feed(recalled.job, noise + turn * HZ, n_samples, &test_error));
        assert_ok(motet_job_recall_turn(recalled.job, text, NULL, (const int32_t *)held.record.items,
                                        held.record.count / sizeof(int32_t), &test_error));
        run(&recalled);
        assert_int_equal(motet_job_need(recalled.job), MOTET_NEEDS_INPUT);
        assert_same_script(&recalled, &held);
    }
    assert_true(held.audio.count > 0);
    assert_int_equal(recalled.audio.count + recalled.text.count + recalled.reasons.count, 0);
    discard(&held);
    discard(&recalled);

    const int32_t foreign[][1 + CODEBOOKS] = {{-1}, {INT32_MAX}, {5, -1}, {5, 1 << 20}, {5}};
    for (size_t i = 0; i < MOTET_COUNT(foreign); i++) {
        speech s = start("talk", settings);
        size_t n_values = i + 1 < MOTET_COUNT(foreign) ? 1 + CODEBOOKS : CODEBOOKS;
        assert_ok(motet_job_recall_turn(s.job, "Hi", NULL, foreign[i], n_values, &test_error));
        run(&s);
        assert_refused(s.status, MOTET_BAD_INPUT, "not this model's");
        discard(&s);
    }
}

static void a_written_first_reply_is_what_ask_gives(void **state)
{
    (void)state;
    speech asked = start("ask", SETTINGS("prompt", "Why?", "system", "Be brief.", "max-tokens", "12"));
    run(&asked);
    speech s = start("talk", SETTINGS("written", "true", "system", "Be brief.", "max-tokens", "12"));
    assert_ok(motet_job_end_turn(s.job, "Why?", &test_error));
    finish(&s);
    assert_same_bytes(&s, &asked);
    discard(&s);
    discard(&asked);
}

static void a_held_job_waits_and_loses_nothing(void **state)
{
    (void)state;
    const char **settings = SETTINGS("text", "Hello.", "max-tokens", "9", "seed", "1");
    speech unheld = start("say", settings);
    run(&unheld);
    speech s = start("say", settings);
    while (!s.is_done) {
        size_t n_before = s.audio.count;
        motet_job_hold(s.job, true);
        assert_false(step(&s));
        assert_int_equal(s.audio.count, n_before);
        motet_job_hold(s.job, false);
        assert_int_equal(motet_job_need(s.job), MOTET_NEEDS_STEP);
        assert_true(step(&s));
    }
    assert_int_equal(motet_job_need(s.job), MOTET_NEEDS_NOTHING);
    assert_same_bytes(&s, &unheld);
    discard(&s);
    discard(&unheld);

    s = start("say", settings);
    motet_job_hold(s.job, true);
    motet_job_cancel(s.job);
    step(&s);
    assert_int_equal(s.status, MOTET_CANCELLED);
    discard(&s);
}

static void a_turn_that_fills_the_context_is_refused(void **state)
{
    (void)state;
    speech s = start("talk", SETTINGS("context", "100"));
    assert_ok(motet_job_feed(s.job, noise, 20 * (size_t)HZ, &test_error));
    run(&s);
    assert_refused(s.status, MOTET_BAD_INPUT, "raise context");
    discard(&s);
}

static void silence_and_scraps_give_no_words(void **state)
{
    (void)state;
    float *faint = calloc(N_SAMPLES, sizeof *faint);
    for (int i = 0; i < N_SAMPLES; i++) faint[i] = noise[i] / 201;
    const struct {
        const float *samples;
        size_t count;
    } clips[] = {{noise, 0}, {noise, HZ / 10 - 1}, {faint, 3 * (size_t)HZ}};
    for (size_t i = 0; i < 3 * MOTET_COUNT(clips); i++) {
        const char *task = i % 3 == 2 ? "talk" : "transcribe";
        speech s = listen_to(task, SETTINGS("max-tokens", "3", i % 3 == 1 ? "live" : NULL, "true"),
                             clips[i / 3].samples, clips[i / 3].count, HZ);
        assert_int_equal(s.text.count + s.audio.count + s.n_segments + s.n_notices, 0);
        discard(&s);
    }
    speech least = listen_to("transcribe", SETTINGS("max-tokens", "3"), noise, HZ / 10, HZ);
    assert_true(least.text.count > 0);
    discard(&least);
    free(faint);
}

static void stretches_meet_at_pauses_and_cover_the_recording(void **state)
{
    (void)state;
    float *talk = calloc(N_SAMPLES, sizeof *talk);
    for (int i = 0; i < N_SAMPLES; i++) talk[i] = i % (7 * HZ) < 6.6 * HZ ? noise[i] : 0;
    speech s = listen_to("transcribe", SETTINGS("max-tokens", "4"), talk, N_SAMPLES - 2 * HZ, HZ);
    assert_int_equal(s.n_segments, 3);
    for (int i = 0; i < 3; i++) assert_true(s.segments[i][0] == (i ? s.segments[i - 1][1] : 0));
    for (int i = 0; i < 2; i++) assert_true(fmod(s.segments[i][1], 7) > 6.7 && fmod(s.segments[i][1], 7) < 6.9);
    assert_true(s.segments[2][1] == 68);
    discard(&s);

    s = listen_to("transcribe", SETTINGS("max-tokens", "4"), talk, 30 * (size_t)HZ, HZ);
    assert_int_equal(s.n_segments, 1);
    discard(&s);
    free(talk);
}

static void bad_input_is_refused_and_the_job_goes_on(void **state)
{
    (void)state;
    speech s = start("transcribe", SETTINGS("max-tokens", "3")), saying = start("say", SETTINGS("text", "Hi"));
    assert_refused(motet_job_feed(saying.job, noise, 1, &test_error), MOTET_BAD_INPUT, "takes no samples");
    discard(&saying);
    assert_refused(motet_job_feed(s.job, (float[]){0, NAN}, 2, &test_error), MOTET_BAD_INPUT, "not finite");
    assert_refused(motet_job_end_turn(s.job, NULL, &test_error), MOTET_BAD_INPUT, "takes no turns");
    assert_int_equal(motet_job_backlog(s.job), 0);
    feed(&s, noise, HZ, HZ);
    assert_int_equal(motet_job_backlog(s.job), HZ);
    finish(&s);
    assert_refused(motet_job_feed(s.job, noise, 1, &test_error), MOTET_BAD_INPUT, "has ended");
    discard(&s);

    s = start("talk", SETTINGS("seed", "1"));
    run(&s);
    motet_job_cancel(s.job); /* While it waits to be fed. */
    run(&s);
    assert_int_equal(s.status, MOTET_CANCELLED);
    discard(&s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_feed_size_gives_the_same_bytes),
        cmocka_unit_test(a_request_gives_the_same_bytes_first_or_after_any_other),
        cmocka_unit_test(a_kept_cache_equals_a_replayed_history),
        cmocka_unit_test(a_recalled_conversation_equals_the_one_that_was_held),
        cmocka_unit_test(a_written_first_reply_is_what_ask_gives),
        cmocka_unit_test(a_held_job_waits_and_loses_nothing),
        cmocka_unit_test(a_turn_that_fills_the_context_is_refused),
        cmocka_unit_test(silence_and_scraps_give_no_words),
        cmocka_unit_test(stretches_meet_at_pauses_and_cover_the_recording),
        cmocka_unit_test(bad_input_is_refused_and_the_job_goes_on),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
