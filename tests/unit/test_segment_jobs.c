/* Images and the segment task, on the parity model. */
#include "jobs.h"

#include <motet/backbone.h>

#include <stdlib.h>
#include <string.h>

enum { WIDTH = 97, HEIGHT = 61, N_SLOTS = 10, MOST_MASKS = 4 * N_SLOTS };

static uint8_t pixels[WIDTH * HEIGHT * 3];

typedef struct {
    int n_phrases, n_masks, n_looks;
    float scores[MOST_MASKS];
    uint8_t masks[MOST_MASKS][HEIGHT][WIDTH];
    char text[512];
} outcome;

static int set_up(void **state)
{
    (void)state;
    uint64_t seed = 5;
    for (size_t i = 0; i < sizeof pixels; i++)
        pixels[i] = (uint8_t)(i / 3 % WIDTH * (i % 3) + test_between(&seed, 0, 60));
    return open_engine_with(MOTET_TESTS_DIR "/parity/instructsam/model");
}

static motet_image *new_image(void)
{
    motet_image *image;
    assert_ok(motet_image_new(model, pixels, WIDTH, HEIGHT, NULL, &image, &test_error));
    return image;
}

static motet_job *start_on(motet_image *image, const char **pairs)
{
    motet_params *params = params_of("segment", pairs);
    motet_job *job;
    assert_ok(motet_params_set(params, "threshold", "0", &test_error));
    assert_ok(motet_job_start_on(image, params, &job, &test_error));
    motet_params_free(params);
    return job;
}

static void check_box_and_area(const motet_event *e)
{
    int left = WIDTH, top = HEIGHT, right = 0, bottom = 0;
    size_t area = 0;
    for (int i = 0; i < WIDTH * HEIGHT; i++) {
        if (!e->mask[i]) continue;
        area++;
        left = MOTET_MIN(left, i % WIDTH), right = MOTET_MAX(right, i % WIDTH + 1);
        top = MOTET_MIN(top, i / WIDTH), bottom = i / WIDTH + 1;
    }
    assert_int_equal(e->area, area);
    int box[4] = {left, top, right - left, bottom - top};
    if (area) assert_memory_equal(e->box, box, sizeof box);
}

/* Frees the job. The outcome is yours. */
static outcome *finish(motet_job *job)
{
    outcome *o = calloc(1, sizeof *o);
    for (const motet_event *e = NULL; !e || e->kind != MOTET_EVENT_DONE;) {
        if (!(e = motet_job_next(job))) {
            motet_engine_step(engine, NULL);
            continue;
        }
        if (e->kind == MOTET_EVENT_DONE) assert_string_equal(e->text, "");
        if (e->kind == MOTET_EVENT_TEXT) strncat(o->text, e->text, sizeof o->text - strlen(o->text) - 1);
        o->n_looks += e->kind == MOTET_EVENT_PROGRESS && strcmp(e->stage, "look") == 0;
        o->n_phrases += e->kind == MOTET_EVENT_PHRASE;
        if (e->kind != MOTET_EVENT_MASK) continue;
        assert_true(o->n_masks < MOST_MASKS && e->width == WIDTH && e->height == HEIGHT &&
                    e->phrase == o->n_phrases - 1);
        check_box_and_area(e);
        memcpy(o->masks[o->n_masks], e->mask, sizeof *o->masks);
        o->scores[o->n_masks++] = e->score;
    }
    motet_job_free(job);
    return o;
}

/* Frees `got`. */
static void assert_equals_a_fresh_run(outcome *got, const char **pairs)
{
    motet_image *image = new_image();
    outcome *want = finish(start_on(image, pairs));
    assert_true(want->n_looks > 0 && (want->n_masks > 0 || *want->text));
    assert_int_equal(got->n_masks, want->n_masks);
    assert_string_equal(got->text, want->text);
    if (want->n_masks) assert_close(got->scores, want->scores, want->n_masks, EQUAL);
    int n_changed = 0; /* A pixel on the very edge may fall either way. */
    for (size_t i = 0; i < sizeof want->masks; i++)
        n_changed += ((uint8_t *)got->masks)[i] != ((uint8_t *)want->masks)[i];
    assert_true(n_changed <= 2);
    motet_image_free(image);
    free(want);
    free(got);
}

static void a_later_instruction_on_an_image_equals_a_fresh_run(void **state)
{
    (void)state;
    const char **requests[] = {
        SETTINGS("phrases", "the red circle"), SETTINGS("instruction", "What is here?", "max-tokens", "6"),
        SETTINGS("phrases", "a bar\nblue square", "instruction", "Find both."), SETTINGS("phrases", "the red circle")};
    motet_image *image = new_image();
    for (size_t i = 0; i < MOTET_COUNT(requests); i++) {
        outcome *got = finish(start_on(image, requests[i]));
        assert_int_equal(got->n_looks > 0, i == 0);
        assert_equals_a_fresh_run(got, requests[i]);
    }
    motet_image_free(image);
}

static void jobs_share_an_image_and_finish_what_a_dropped_one_began(void **state)
{
    (void)state;
    const char **first = SETTINGS("phrases", "a disc"), **second = SETTINGS("phrases", "the long bar\nsky");
    for (int n_slices = 1; n_slices < 16; n_slices += 2) {
        motet_image *image = new_image();
        motet_job *dropped = start_on(image, second);
        for (int i = 0; i < n_slices; i++) assert_int_equal(step_quietly(dropped), MOTET_DONE);
        motet_job_free(dropped);
        motet_job *a = start_on(image, first), *b = start_on(image, second);
        outcome *of_a = finish(a), *of_b = finish(b);
        assert_equals_a_fresh_run(of_a, first);
        assert_equals_a_fresh_run(of_b, second);
        motet_image_free(image);
    }
}

static void bad_requests_are_refused(void **state)
{
    (void)state;
    motet_image *image;
    motet_job *job;
    assert_refused(motet_image_new(model, pixels, 0, 4, NULL, &image, &test_error), MOTET_BAD_INPUT, "0 x 4");
    assert_refused(motet_image_new(model, pixels, 60000, 60000, NULL, &image, &test_error), MOTET_BAD_INPUT, "resize");
    motet_params *params = params_of("segment", SETTINGS("instruction", " \n"));
    assert_refused(motet_job_start(model, params, &job, &test_error), MOTET_BAD_INPUT, "motet_job_start_on");
    image = new_image();
    assert_refused(motet_job_start_on(image, params, &job, &test_error), MOTET_BAD_INPUT, "nothing to segment");
    motet_image_free(image);
    motet_params_free(params);
}

static void any_shape_of_image_keeps_to_its_token_limit(void **state)
{
    (void)state;
    uint64_t seed = 9;
    for (int round = 0; round < 60; round++) {
        int a = round ? test_between(&seed, 1, round % 2 ? 8 : 70) : 1,
            b = round ? test_between(&seed, 1, WIDTH * HEIGHT / a) : 1;
        motet_params *settings = params_of("image", SETTINGS("max-image-tokens", "16"));
        motet_image *image;
        const float *rows, *additions;
        size_t n_rows;
        assert_ok(motet_image_new(model, pixels, round % 3 ? a : b, round % 3 ? b : a, settings, &image, &test_error));
        assert_ok(motet_image_encode(image, &rows, &additions, &n_rows, &test_error));
        assert_true(n_rows >= 1 && n_rows <= 16);
        motet_image_free(image);
        motet_params_free(settings);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_later_instruction_on_an_image_equals_a_fresh_run),
        cmocka_unit_test(jobs_share_an_image_and_finish_what_a_dropped_one_began),
        cmocka_unit_test(bad_requests_are_refused),
        cmocka_unit_test(any_shape_of_image_keeps_to_its_token_limit),
    };
    return cmocka_run_group_tests(tests, set_up, close_engine);
}
