/* Jobs, through the public API, on the parity cases' tiny song model. */
#include "jobs.h"

#include "engine/engine.h"
#include "models/heartmula/decoder.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SONG_MODEL MOTET_TESTS_DIR "/parity/heartmula/model"
#define QUICK_CODEC "codec-window", "7.44", "codec-steps", "1", "codec-guidance", "1"
#define LASTING(seconds) "min-seconds", seconds, "max-seconds", seconds

enum { CODEBOOKS = 8, FRAME_VALUES = 2 * 3840 };

static int set_up(void **state)
{
    (void)state;
    return open_engine_with(SONG_MODEL);
}

/* A job, and what it has said of one take. */
typedef struct {
    motet_job *job;
    int take;
    MOTET_LIST(int32_t) codes;
    MOTET_LIST(float) audio;
    size_t n_frames_at_first_sound;
    const char *reason;
    bool is_done;
    motet_status status;
} song;

static song start_with(motet_model *m, const char *task, const char **pairs, const int32_t *codes, size_t n_frames)
{
    song s = {.reason = ""};
    motet_params *params = params_of(task, pairs);
    if (codes)
        assert_ok(motet_params_set_array(params, "codes", MOTET_PARAM_INTS, codes, n_frames * CODEBOOKS, &test_error));
    assert_ok(motet_job_start(m, params, &s.job, &test_error));
    motet_params_free(params);
    return s;
}

static song start(const char **pairs)
{
    return start_with(model, "sing", pairs, NULL, 0);
}

static void hear(song *s, const motet_event *event)
{
    size_t count = event->n_frames * event->n_channels;
    assert_false(s->is_done);
    s->is_done = event->kind == MOTET_EVENT_DONE;
    s->status = event->status;
    if (s->is_done) motet_error_write(&test_error, "%s", event->text);
    if (event->take != s->take) return;
    if (event->kind == MOTET_EVENT_STOP) s->reason = event->reason;
    if (event->kind == MOTET_EVENT_AUDIO && s->audio.count == 0)
        s->n_frames_at_first_sound = s->codes.count / CODEBOOKS;
    for (size_t i = 0; event->kind == MOTET_EVENT_CODES && i < count; i++)
        assert_true(MOTET_PUSH(s->codes, event->codes[i]));
    for (size_t i = 0; event->kind == MOTET_EVENT_AUDIO && i < count; i++)
        (void)MOTET_PUSH(s->audio, event->samples[i]);
}

static void step(song *s)
{
    motet_engine_step(engine, NULL);
    for (const motet_event *event; (event = motet_job_next(s->job));) hear(s, event);
}

static void finish(song *s)
{
    while (!s->is_done) step(s);
}

static void discard(song *s)
{
    motet_job_free(s->job);
    motet_free(s->codes.items);
    motet_free(s->audio.items);
}

static void assert_same_song(const song *got, const song *want)
{
    assert_ok(got->status);
    assert_true(want->codes.count > 0);
    assert_int_equal(got->codes.count, want->codes.count);
    assert_memory_equal(got->codes.items, want->codes.items, want->codes.count * sizeof(int32_t));
    assert_int_equal(got->audio.count, want->audio.count);
    assert_close(got->audio.items, want->audio.items, want->audio.count, EQUAL);
}

/* Lengths on either side of where a window fills, and where the next one becomes needed. */
static void streamed_audio_equals_whole(void **state)
{
    (void)state;
    static const char *const seconds[] = {"0", "7.28", "7.36", "7.44", "13.76", "13.84"};
    static const size_t n_frames[] = {1, 92, 93, 94, 173, 174};
    for (size_t i = 0; i < MOTET_COUNT(seconds); i++) {
        song streamed = start(SETTINGS("seed", "4", LASTING(seconds[i]), QUICK_CODEC));
        finish(&streamed);
        song whole = start_with(model, "render", SETTINGS("seed", "4", "fade-seconds", "0.5", QUICK_CODEC),
                                streamed.codes.items, n_frames[i]);
        finish(&whole);
        assert_string_equal(streamed.reason, "limit");
        assert_int_equal(streamed.n_frames_at_first_sound, MOTET_MIN(n_frames[i], 93));
        assert_int_equal(streamed.audio.count, n_frames[i] * FRAME_VALUES);
        assert_int_equal(whole.audio.count, streamed.audio.count);
        assert_memory_equal(streamed.audio.items, whole.audio.items, whole.audio.count * sizeof(float));
        assert_true(streamed.audio.items[streamed.audio.count - 1] == 0);
        discard(&whole);
        discard(&streamed);
    }
}

/* In long windows the decoder skips the part of an overlap that the window before has given. */
static void skipping_part_of_an_overlap_changes_nothing(void **state)
{
    (void)state;
    enum { N_FRAMES = 200 };
    int32_t codes[N_FRAMES * CODEBOOKS];
    uint64_t seed = 1;
    for (size_t i = 0; i < MOTET_COUNT(codes); i++) codes[i] = test_between(&seed, 0, 63);
    motet_scalar *scalar = &((motet_heartmula *)model->state)->scalar;
    assert_int_equal(scalar->n_behind, 44);
    song songs[2];
    for (int i = 0; i < 2; i++) {
        scalar->n_behind = i ? 44 : 1000;
        songs[i] = start_with(model, "render", SETTINGS("seed", "1", "codec-window", "14.88", "codec-steps", "1"),
                              codes, N_FRAMES);
        finish(&songs[i]);
    }
    assert_int_equal(songs[1].audio.count, N_FRAMES * FRAME_VALUES);
    for (size_t at = 0; at < songs[0].audio.count; at += FRAME_VALUES)
        assert_close(songs[1].audio.items + at, songs[0].audio.items + at, FRAME_VALUES, 1e-5);
    discard(&songs[0]);
    discard(&songs[1]);
}

static void a_resumed_song_equals_an_unbroken_one(void **state)
{
    (void)state;
    const char **settings = SETTINGS("seed", "9", "lyrics", "la la", LASTING("24"), "codes-only", "true");
    song unbroken = start(settings);
    finish(&unbroken);
    static const size_t n_kept[] = {1, 64, 290, 301};
    for (size_t i = 0; i < MOTET_COUNT(n_kept); i++) {
        song resumed = start_with(model, "sing", settings, unbroken.codes.items, n_kept[i]);
        finish(&resumed);
        assert_same_song(&resumed, &unbroken);
        discard(&resumed);
    }
    discard(&unbroken);
}

static void a_take_or_a_job_gives_the_same_alone_as_among_others(void **state)
{
    (void)state;
    song alone = start(SETTINGS("seed", "12", "tags", "folk", "min-seconds", "1", QUICK_CODEC));
    finish(&alone);
    assert_string_equal(alone.reason, "end");

    song other =
        start(SETTINGS("seed", "1", "lyrics", "another song", "guidance", "1", LASTING("3"), "codes-only", "true"));
    for (int i = 0; i < 3; i++) step(&other);
    song third_take = start(SETTINGS("seed", "10", "takes", "3", "tags", "folk", "min-seconds", "1", QUICK_CODEC));
    third_take.take = 2;
    finish(&third_take);
    assert_same_song(&third_take, &alone);

    finish(&other); /* Its events were kept meanwhile. */
    assert_int_equal(other.codes.count, 38 * CODEBOOKS);
    assert_int_equal(motet_engine_step(engine, NULL), MOTET_DONE);
    assert_int_equal(motet_engine_memory(engine, "cache"), 0);
    discard(&third_take);
    discard(&other);
    discard(&alone);
}

static void jobs_share_their_passes(void **state)
{
    (void)state;
    song songs[3];
    for (int i = 0; i < 3; i++) songs[i] = start(SETTINGS(LASTING("2"), "codes-only", "true"));
    for (int i = 0; i < 2; i++) motet_engine_step(engine, NULL);
    motet_engine_trim(engine);
    assert_int_equal(motet_engine_memory(engine, "work"), 0);
    motet_engine_step(engine, NULL);
    assert_non_null(engine->cpu->kept[0]);
    for (motet_graph **g = engine->cpu->kept; *g; g++) assert_int_equal((*g)->key.shape[0] % 3, 0); /* Its rows. */
    for (int i = 0; i < 3; i++) discard(&songs[i]);
}

static void a_steady_step_allocates_nothing(void **state)
{
    (void)state;
    song s = start(SETTINGS(LASTING("20"), "codes-only", "true"));
    for (int i = 0; i < 3; i++) step_quietly(s.job);
    watch_allocations(0);
    for (int i = 0; i < 100; i++) assert_int_equal(step_quietly(s.job), MOTET_DONE); /* Past the end of a page. */
    motet_allocation_hook = NULL;
    assert_int_equal(n_allocations, 0);
    discard(&s);
}

static void a_job_that_does_not_fit_waits_for_another_to_end(void **state)
{
    (void)state;
    song first = start(SETTINGS(LASTING("1"), "codes-only", "true"));
    for (int i = 0; i < 3; i++) step(&first);
    song second = start(SETTINGS(LASTING("1"), "codes-only", "true"));
    watch_allocations(1);
    step(&second);
    motet_allocation_hook = NULL;
    while (!first.is_done) {
        assert_int_equal(second.job->phase, MOTET_JOB_WAITING);
        step(&first);
    }
    finish(&second);
    assert_ok(second.status);
    assert_int_equal(second.codes.count, 13 * CODEBOOKS);
    discard(&first);
    discard(&second);
}

static void cancelling_ends_a_job_at_the_next_step(void **state)
{
    (void)state;
    for (int n_steps = 0; n_steps < 16; n_steps += 3) {
        song s = start(SETTINGS(LASTING("0.4"), "codec-window", "7.44"));
        for (int i = 0; i < n_steps; i++) step(&s);
        motet_job_cancel(s.job);
        step(&s);
        assert_int_equal(s.status, MOTET_CANCELLED);
        assert_int_equal(motet_engine_memory(engine, "cache"), 0);
        discard(&s);
    }
}

static void low_memory_keeps_one_stage_at_a_time(void **state)
{
    (void)state;
    const char **settings = SETTINGS("seed", "2", LASTING("8"), QUICK_CODEC);
    song usual = start(settings);
    finish(&usual);
    size_t both = motet_engine_memory(engine, "weights"), least = both, most = 0;
    motet_model *frugal = open_model(SONG_MODEL, SETTINGS("weights", "f32", "low-memory", "true"));
    song s = start_with(frugal, "sing", settings, NULL, 0);
    for (step(&s); !s.is_done; step(&s)) {
        size_t resident = motet_engine_memory(engine, "weights") - both;
        least = MOTET_MIN(least, resident);
        most = MOTET_MAX(most, resident);
    }
    assert_true(least > 0 && least + most == both);
    assert_int_equal(motet_engine_memory(engine, "weights"), both);
    assert_same_song(&s, &usual);
    discard(&s);
    discard(&usual);
    motet_model_close(frugal);
}

static void values_that_are_not_finite_stop_the_job(void **state)
{
    (void)state;
    motet_heartmula *song_model = model->state;
    float *huge = calloc(1 << 16, sizeof(float));
    for (int i = 0; i < 1 << 16; i++) huge[i] = INFINITY;
    const struct {
        tensor *weight;
        const char *words;
    } faults[] = {
        {song_model->lm.heads[0].linear.weight, "the language model's logits are not finite; try --weights f32"},
        {song_model->lm.depth.final_norm.gain, "the depth decoder's logits"},
        {song_model->flow.out.linear.bias, "the flow transformer's latents are not finite; try --codec-weights"},
        {song_model->scalar.convs[0].conv.linear.bias, "the scalar decoder's samples"}};
    for (size_t i = 0; i < MOTET_COUNT(faults); i++) {
        song s = start(SETTINGS(LASTING("0.1"), QUICK_CODEC));
        assert_ok(motet_weights_hold(&model->weights, &model->weights.plan.stages[i / 2], &test_error));
        void *kept = faults[i].weight->data;
        faults[i].weight->data = huge;
        finish(&s);
        faults[i].weight->data = kept;
        motet_weights_drop(&model->weights, &model->weights.plan.stages[i / 2]);
        assert_refused(s.status, MOTET_FAILED, faults[i].words);
        assert_int_equal(s.audio.count, 0);
        discard(&s);
    }
    free(huge);
}

static void bad_parameters_are_refused_with_their_range(void **state)
{
    (void)state;
    motet_params *params = params_of("sing", SETTINGS("takes", "2"));
    static const char *const bad[][3] = {
        {"takes", "17", "1 to 16"},      {"takes", "1.5", "whole"},
        {"guidance", "nan", "0 to 100"}, {"guidance", "1,5", "0 to 100"},
        {"guidance", "", "0 to 100"},    {"seed", "9007199254740992", "9007199254740991"},
        {"tags", "caf\xE9", "UTF-8"},    {"codes-only", "yes", "or false"},
        {"codes", "1", "array"},         {"volume", "11", "no parameter"}};
    for (size_t i = 0; i < MOTET_COUNT(bad); i++)
        assert_refused(motet_params_set(params, bad[i][0], bad[i][1], &test_error), MOTET_BAD_INPUT, bad[i][2]);
    assert_string_equal(motet_params_get(params, "takes"), "2");
    assert_refused(motet_params_set_array(params, "style", MOTET_PARAM_FLOATS, &(float){NAN}, 1, &test_error),
                   MOTET_BAD_INPUT, "finite");
    assert_refused(motet_params_set_array(params, "style", MOTET_PARAM_INTS, &(int){1}, 1, &test_error),
                   MOTET_BAD_INPUT, "type");
    motet_job *job;
    assert_ok(motet_params_set(params, "seed", "9007199254740991", &test_error));
    assert_refused(motet_job_start(model, params, &job, &test_error), MOTET_BAD_INPUT, "each take adds 1");
    motet_engine *none;
    assert_refused(motet_engine_new(params, &none, &test_error), MOTET_BAD_INPUT, "for \"engine\"");
    motet_params_free(params);

    /* Every default passes its own check. */
    static const char *const tasks[] = {"engine", "model",      "sing", "render", "ask",
                                        "bench",  "transcribe", "say",  "talk"};
    for (size_t t = 0; t < MOTET_COUNT(tasks); t++) {
        const motet_param_info *info;
        for (size_t i = 0; (info = motet_task_param(tasks[t], i)); i++)
            if (info->fallback) motet_params_free(params_of(tasks[t], SETTINGS(info->name, info->fallback)));
    }
}

static void the_backbone_api_names_what_it_has(void **state)
{
    (void)state;
    motet_stack *stack;
    float row[96];
    assert_refused(motet_model_stack(model, "encoder", &stack, &test_error), MOTET_BAD_INPUT, "backbone, depth");
    assert_refused(motet_model_head(model, "audio", 8, row, 1, row, &test_error), MOTET_BAD_INPUT, "index 8");
    assert_refused(motet_model_embed(model, "text", &(int32_t){576}, 1, row, &test_error), MOTET_BAD_INPUT, "0 to 575");
    assert_refused(motet_model_embed(model, "audio", (int32_t[CODEBOOKS]){69}, 1, row, &test_error), MOTET_BAD_INPUT,
                   "0 to 68");
    assert_int_equal(motet_model_size(model, "depth.input_width"), 96);
    assert_int_equal(motet_model_size(model, "depth.width"), 64);
    assert_int_equal(motet_model_size(model, "height"), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(streamed_audio_equals_whole),
        cmocka_unit_test(skipping_part_of_an_overlap_changes_nothing),
        cmocka_unit_test(a_resumed_song_equals_an_unbroken_one),
        cmocka_unit_test(a_take_or_a_job_gives_the_same_alone_as_among_others),
        cmocka_unit_test(jobs_share_their_passes),
        cmocka_unit_test(a_steady_step_allocates_nothing),
        cmocka_unit_test(a_job_that_does_not_fit_waits_for_another_to_end),
        cmocka_unit_test(cancelling_ends_a_job_at_the_next_step),
        cmocka_unit_test(low_memory_keeps_one_stage_at_a_time),
        cmocka_unit_test(values_that_are_not_finite_stop_the_job),
        cmocka_unit_test(bad_parameters_are_refused_with_their_range),
        cmocka_unit_test(the_backbone_api_names_what_it_has),
    };
    return cmocka_run_group_tests(tests, set_up, close_engine);
}
