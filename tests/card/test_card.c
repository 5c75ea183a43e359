/* Models of the published sizes on an idle mock card: what their jobs take of it, and how often they wait for it. */
#include "../unit/jobs.h"
#include "mock_card.h"

#include "engine/budget.h"

#include <stdlib.h>
#include <string.h>

static const size_t GB = 1000000000;

typedef struct {
    motet_status status;
    size_t n_frames[16], n_samples[16];
    bool had_early_audio; /* Before the last code. */
    char notice[256];
} outcome;

/* Its weights are holes in a file, and read as zeros. */
static motet_model *hollow_model(const motet_family *family, const char **settings)
{
    static motet_family song;
    song = motet_heartmula_family;
    song.published[3].key = "tokenizer.json";
    song.published[3].json = MOTET_BENCH_TOKENIZER("");
    motet_params *params = params_of("model", settings);
    motet_model *made;
    assert_ok(motet_model_invent(engine, family == &motet_heartmula_family ? &song : family,
                                 &(motet_bench_case){.stage = MOTET_STAGES}, params, &made, &test_error));
    motet_stage *stages = made->weights.plan.stages;
    assert_ok(motet_engine_device(engine, NULL, &stages[0].device, &test_error));
    assert_ok(motet_engine_device(engine, motet_params_get(params, "codec-device"), &stages[1].device, &test_error));
    made->family = family;
    made->weights.is_lazy = true;
    motet_params_free(params);
    return made;
}

static void set_up(size_t capacity, const motet_family *family, const char **engine_settings)
{
    mock_card = (mock_card_state){.capacity = capacity, .is_idle = true};
    motet_params *params = params_of("engine", engine_settings);
    assert_ok(motet_params_set(params, "threads", "1", &test_error));
    assert_ok(motet_engine_new(params, &engine, &test_error));
    motet_params_free(params);
    model = hollow_model(family, SETTINGS("pack", "false"));
}

static int tear_down(void **state)
{
    close_engine(state);
    return mock_card.n_taken != 0 || mock_card.n_refusals != 0;
}

#define ON_THE_CARD SETTINGS("device", "card")

static motet_job *start(motet_model *on, const char *task, const char **pairs)
{
    motet_params *params = params_of(task, pairs);
    motet_job *job;
    assert_ok(motet_job_start(on, params, &job, &test_error));
    motet_params_free(params);
    return job;
}

/* As many tokens as a real song's lyrics. */
static const char *long_text(void)
{
    static char text[601];
    return memset(text, 'a', sizeof text - 1);
}

static motet_job *start_song(const char *seconds, const char *takes, const char *codes_only)
{
    return start(model, "sing",
                 SETTINGS("lyrics", long_text(), "min-seconds", seconds, "max-seconds", seconds, "takes", takes,
                          "temperature", "0", "codes-only", codes_only, "codec-steps", "1"));
}

/* False once the job has ended. */
static bool note_events(motet_job *job, outcome *out)
{
    for (const motet_event *event; (event = motet_job_next(job));) {
        if (event->kind == MOTET_EVENT_CODES) out->had_early_audio |= out->n_samples[0] > 0;
        if (event->kind == MOTET_EVENT_CODES) out->n_frames[event->take] += event->n_frames;
        if (event->kind == MOTET_EVENT_AUDIO) out->n_samples[event->take] += event->n_frames;
        if (event->kind == MOTET_EVENT_NOTICE) snprintf(out->notice, sizeof out->notice, "%s", event->text);
        if (event->kind != MOTET_EVENT_DONE) continue;
        out->status = event->status;
        snprintf(test_error.message, sizeof test_error.message, "%s", event->text);
        return false;
    }
    return true;
}

static outcome finish(motet_job *job)
{
    outcome out = {0};
    do motet_engine_step(engine, NULL);
    while (note_events(job, &out));
    motet_job_free(job);
    return out;
}

/* ---- Plans ---- */

static void a_four_minute_song_fits_in_8_gb(void **state)
{
    (void)state;
    set_up(7 * GB, &motet_heartmula_family, ON_THE_CARD); /* The driver and a desktop have the rest. */
    outcome out = finish(start_song("240", "1", "false"));
    assert_ok(out.status);
    assert_int_equal(out.n_samples[0], 3001 * 3840);
    assert_non_null(strstr(out.notice, "One stage is loaded at a time"));
    print_message("It took %zu MB.\n", mock_card.most_taken / 1000000);
}

static void takes_that_do_not_fit_together_go_in_groups(void **state)
{
    (void)state;
    set_up(5 * GB, &motet_heartmula_family, ON_THE_CARD);
    outcome out = finish(start_song("2", "16", "true"));
    assert_ok(out.status);
    for (int take = 0; take < 16; take++) assert_int_equal(out.n_frames[take], 26);
    assert_non_null(strstr(out.notice, "Takes are made 6 at a time"));
}

static void a_job_that_cannot_fit_is_refused_before_it_takes_anything(void **state)
{
    (void)state;
    set_up(4 * GB, &motet_heartmula_family, ON_THE_CARD);
    assert_refused(finish(start_song("240", "1", "false")).status, MOTET_NO_MEMORY, "what is free is 4000 MB");
    assert_int_equal(mock_card.most_taken, 0);
}

static void a_limit_is_kept_on_a_card_with_more(void **state)
{
    (void)state;
    set_up(16 * GB, &motet_heartmula_family, SETTINGS("device", "card", "memory-limit", "5e9"));
    for (int song = 0; song < 2; song++) assert_ok(finish(start_song("1", "1", "false")).status);
    assert_in_range(mock_card.most_taken, 3 * GB, 5 * GB);
}

static void a_codec_on_another_device_is_not_charged_to_the_card(void **state)
{
    (void)state;
    set_up(5 * GB, &motet_heartmula_family, SETTINGS("device", "card", "memory-limit", "5e9"));
    motet_model_close(model);
    model = hollow_model(&motet_heartmula_family, SETTINGS("codec-device", "cpu"));
    motet_job *job = start_song("20", "1", "false");
    bool may_wait;
    assert_ok(motet_budget_fit(job, &may_wait, &test_error));
    assert_false(job->economy.takes_turns);
    motet_job_free(job);
}

/* The first will need the codec's room at its very end. */
static void a_later_job_cannot_take_what_an_earlier_one_was_promised(void **state)
{
    (void)state;
    set_up(6 * GB, &motet_heartmula_family, ON_THE_CARD);
    motet_job *first = start_song("1", "1", "false"), *second = start_song("2", "1", "false");
    motet_engine_step(engine, NULL);
    assert_int_equal(motet_job_need(second), MOTET_NEEDS_MEMORY);
    assert_ok(finish(first).status);
    assert_ok(finish(second).status);
}

static void a_waiting_job_gets_the_room_of_a_stage_that_is_done_with(void **state)
{
    (void)state;
    set_up(13 * GB / 2, &motet_heartmula_family, ON_THE_CARD);
    motet_model *speech = hollow_model(&motet_lfm3_family, SETTINGS("pack", "false"));
    motet_job *song = start_song("20", "6", "false"),
              *words = start(speech, "say", SETTINGS("text", "a sea", "max-tokens", "1"));
    motet_engine_step(engine, NULL);
    assert_int_equal(motet_job_need(words), MOTET_NEEDS_MEMORY);
    assert_ok(finish(words).status);
    assert_int_equal(motet_job_need(song), MOTET_NEEDS_STEP);
    motet_job_free(song);
    motet_model_close(speech);
}

/* Their pool has to grow while it is in use, and is then on the card twice. */
static void takes_join_a_running_song_within_what_was_promised(void **state)
{
    (void)state;
    set_up(27 * GB / 4, &motet_heartmula_family, ON_THE_CARD);
    motet_job *first = start_song("2", "1", "true");
    motet_engine_step(engine, NULL);
    motet_job *second = start_song("2", "16", "true");
    motet_engine_step(engine, NULL);
    assert_int_equal(motet_job_need(second), MOTET_NEEDS_STEP);
    assert_int_equal(second->economy.n_at_once, 0);
    motet_job_free(first);
    motet_job_free(second);
}

static void a_hopeless_job_does_not_wait_for_others(void **state)
{
    (void)state;
    set_up(9 * GB / 2, &motet_heartmula_family, ON_THE_CARD);
    motet_job *first = start_song("2", "1", "true");
    assert_refused(finish(start_song("500", "1", "true")).status, MOTET_NO_MEMORY, "sing needs at least");
    assert_int_equal(motet_job_need(first), MOTET_NEEDS_STEP);
    motet_job_free(first);
}

static void idle_weights_of_another_model_make_way(void **state)
{
    (void)state;
    set_up(5 * GB, &motet_heartmula_family, ON_THE_CARD);
    motet_model *speech = hollow_model(&motet_lfm3_family, SETTINGS("pack", "false"));
    for (int round = 0; round < 2; round++) {
        assert_ok(finish(start(speech, "say", SETTINGS("text", "a sea", "max-tokens", "2"))).status);
        assert_ok(finish(start_song("1", "1", "true")).status);
    }
    motet_model_close(speech);
}

/* ---- Forecasts ---- */

/* With no graphs kept and no allowance, the forecast must cover the job, and not by much. */
static outcome check_forecast(motet_job *job)
{
    motet_engine_step(engine, NULL);
    const motet_stage *stages = job->model->weights.plan.stages;
    size_t forecast = 0, passing = 0;
    for (int i = 0; i < MOTET_STAGES; i++) {
        const motet_footprint *own = &job->needs.stages[i];
        forecast += job->needs.uses[i] * stages[i].n_bytes + own->cache_bytes + own->held_bytes;
        passing = MOTET_MAX(passing, own->passing_bytes);
    }
    forecast += passing;
    stages->device->spare_bytes = 0;
    outcome out = finish(job);
    assert_ok(out.status);
    print_message("Forecast %zu kB, took %zu kB.\n", forecast / 1000, mock_card.most_taken / 1000);
    assert_in_range(mock_card.most_taken, forecast - forecast / 100, forecast + 1000000); /* For alignment. */
    return out;
}

static void a_song_takes_what_was_forecast(void **state)
{
    (void)state;
    set_up(16 * GB, &motet_heartmula_family, ON_THE_CARD);
    assert_true(check_forecast(start_song("31", "1", "false")).had_early_audio);
}

static void a_conversation_takes_what_was_forecast(void **state)
{
    (void)state;
    set_up(16 * GB, &motet_lfm3_family, ON_THE_CARD);
    static const float silence[16000];
    motet_job *job = start(model, "talk", SETTINGS("max-tokens", "30", "context", "1024"));
    assert_ok(motet_job_feed(job, silence, MOTET_COUNT(silence), &test_error));
    assert_ok(motet_job_end_turn(job, long_text(), &test_error));
    motet_job_end_input(job);
    check_forecast(job);
}

static void segmenting_takes_what_was_forecast(void **state)
{
    (void)state;
    set_up(16 * GB, &motet_instructsam_family, ON_THE_CARD);
    static const uint8_t pixels[426][640][3];
    motet_image *image;
    motet_job *job;
    motet_params *params = params_of("segment", SETTINGS("phrases", "a sea", "threshold", "0"));
    assert_ok(motet_image_new(model, **pixels, 640, 426, NULL, &image, &test_error));
    assert_ok(motet_job_start_on(image, params, &job, &test_error));
    check_forecast(job);
    motet_image_free(image);
    motet_params_free(params);
}

/* Weighing asks the device about every op, and leaves out a task that it cannot run. Nothing is allocated. */
static void a_device_takes_every_graph_of_the_published_sizes(void **state)
{
    (void)state;
    static const motet_family *const families[] = {&motet_heartmula_family, &motet_lfm3_family,
                                                   &motet_instructsam_family, &motet_text_family};
    const char *device = getenv("MOTET_TEST_DEVICE");
    set_up(0, &motet_text_family, SETTINGS("device", device ? device : "card"));
    for (size_t i = 0; i < MOTET_COUNT(families); i++) {
        motet_model_close(model);
        model = hollow_model(families[i], SETTINGS("pack", "false"));
        json_t *figures = json_object();
        assert_true(motet_budget_describe(model, figures));
        for (size_t task = 0; task < MOTET_FAMILY_TASKS && families[i]->tasks[task]; task++)
            assert_non_null(json_object_get(json_object_get(figures, "memory"), families[i]->tasks[task]->name));
        char *text = json_dumps(figures, 0);
        print_message("%s: %s\n", families[i]->name, text);
        free(text);
        json_decref(figures);
    }
}

/* ---- Round trips ---- */

/* Of one step, once the job is under way. Each run has one write before it and one read after. */
static size_t count_round_trips(motet_job *job)
{
    for (int i = 0; i < 8; i++) assert_int_equal(step_quietly(job), MOTET_DONE);
    mock_card.n_writes = mock_card.n_runs = mock_card.n_reads = 0;
    assert_int_equal(step_quietly(job), MOTET_DONE);
    motet_job_free(job);
    assert_int_equal(mock_card.n_writes, mock_card.n_runs);
    assert_int_equal(mock_card.n_reads, mock_card.n_runs);
    return mock_card.n_runs;
}

static void a_frame_of_four_takes_is_a_trip_for_each_code_and_one_more(void **state)
{
    (void)state;
    set_up(16 * GB, &motet_heartmula_family, ON_THE_CARD);
    assert_int_equal(count_round_trips(start_song("10", "4", "true")), 8 + 1);
}

static void a_frame_of_speech_is_six_trips(void **state)
{
    (void)state;
    set_up(16 * GB, &motet_lfm3_family, ON_THE_CARD);
    assert_int_equal(count_round_trips(start(model, "say", SETTINGS("text", "a sea", "temperature", "0"))), 1 + 3 + 2);
}

static void a_token_is_one_trip(void **state)
{
    (void)state;
    set_up(16 * GB, &motet_text_family, ON_THE_CARD);
    motet_params *params = params_of("ask", SETTINGS("max-tokens", "20"));
    motet_job *job;
    const motet_bench_case *step = motet_text_family.benchmarks;
    assert_ok(motet_job_new(model, step->task, params, NULL, step, &job, &test_error));
    assert_int_equal(count_round_trips(job), 1);
    motet_params_free(params);
}

int main(void)
{
    ggml_backend_register(ggml_backend_init());
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_four_minute_song_fits_in_8_gb, tear_down),
        cmocka_unit_test_teardown(takes_that_do_not_fit_together_go_in_groups, tear_down),
        cmocka_unit_test_teardown(a_job_that_cannot_fit_is_refused_before_it_takes_anything, tear_down),
        cmocka_unit_test_teardown(a_limit_is_kept_on_a_card_with_more, tear_down),
        cmocka_unit_test_teardown(a_codec_on_another_device_is_not_charged_to_the_card, tear_down),
        cmocka_unit_test_teardown(a_later_job_cannot_take_what_an_earlier_one_was_promised, tear_down),
        cmocka_unit_test_teardown(a_waiting_job_gets_the_room_of_a_stage_that_is_done_with, tear_down),
        cmocka_unit_test_teardown(takes_join_a_running_song_within_what_was_promised, tear_down),
        cmocka_unit_test_teardown(a_hopeless_job_does_not_wait_for_others, tear_down),
        cmocka_unit_test_teardown(idle_weights_of_another_model_make_way, tear_down),
        cmocka_unit_test_teardown(a_song_takes_what_was_forecast, tear_down),
        cmocka_unit_test_teardown(a_conversation_takes_what_was_forecast, tear_down),
        cmocka_unit_test_teardown(segmenting_takes_what_was_forecast, tear_down),
        cmocka_unit_test_teardown(a_device_takes_every_graph_of_the_published_sizes, tear_down),
        cmocka_unit_test_teardown(a_frame_of_four_takes_is_a_trip_for_each_code_and_one_more, tear_down),
        cmocka_unit_test_teardown(a_frame_of_speech_is_six_trips, tear_down),
        cmocka_unit_test_teardown(a_token_is_one_trip, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
