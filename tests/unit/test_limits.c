/* The library's limits, at each edge and just past it, under a cap on memory and CPU time. */
#include "jobs.h"

#include <motet/backbone.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum { CAP_BYTES = 256 << 20, CAP_CPU_S = 60, VAST_BYTES = 1 << 30 };

/* VAST_BYTES of zeros, which take no memory. A call that copied them before refusing them would pass the cap. */
static const void *zeros;

/* Yours. */
static char *letters(size_t count)
{
    char *text = calloc(count + 1, 1);
    assert_non_null(text);
    return memset(text, 'a', count);
}

/* ---- Every task's parameters ---- */

static void assert_names(motet_status status, const motet_param_info *info, double bound)
{
    char figure[32];
    snprintf(figure, sizeof figure, "%.16g", bound);
    assert_refused(status, MOTET_BAD_INPUT, figure);
    assert_refused(status, MOTET_BAD_INPUT, info->name);
}

/* `amount` is the value, or the length of a text or an array. */
static motet_status set(motet_params *params, const motet_param_info *info, double amount)
{
    if (info->type == MOTET_PARAM_INTS || info->type == MOTET_PARAM_FLOATS)
        return motet_params_set_array(params, info->name, info->type, zeros, (size_t)amount, &test_error);
    bool is_text = info->type == MOTET_PARAM_TEXT || info->type == MOTET_PARAM_PATH;
    char *text = is_text ? letters((size_t)amount) : NULL, number[32];
    snprintf(number, sizeof number, "%.17g", amount);
    motet_status status = motet_params_set(params, info->name, is_text ? text : number, &test_error);
    free(text);
    return status;
}

static void try_edges(motet_params *params, const motet_param_info *info)
{
    bool is_real = info->type == MOTET_PARAM_NUMBER;
    assert_names(set(params, info, is_real ? nextafter(info->max, INFINITY) : info->max + 1), info, info->max);
    if (is_real || info->type == MOTET_PARAM_INTEGER || info->min > 0)
        assert_names(set(params, info, is_real ? nextafter(info->min, -INFINITY) : info->min - 1), info, info->min);
    assert_ok(set(params, info, info->min));
    bool is_vast = info->type == MOTET_PARAM_FLOATS && info->max * sizeof(float) > CAP_BYTES;
    if (!is_vast) assert_ok(set(params, info, info->max));
}

static void each_parameter_takes_its_range_and_no_more(void **state)
{
    (void)state;
    static const char *const tasks[] = {"engine", "model", "sing",  "render",  "ask",  "transcribe",
                                        "say",    "talk",  "image", "segment", "bench"};
    for (size_t t = 0; t < MOTET_COUNT(tasks); t++) {
        motet_params *params = params_of(tasks[t], SETTINGS(NULL));
        const motet_param_info *info;
        for (size_t i = 0; (info = motet_task_param(tasks[t], i)); i++)
            if (info->type != MOTET_PARAM_FLAG && info->type != MOTET_PARAM_CHOICE) try_edges(params, info);
        motet_params_free(params);
    }
}

/* ---- Calls ---- */

static void a_job_takes_only_so_much_ahead(void **state)
{
    (void)state;
    enum { TWO_HOURS = 2 * 3600 * 16000, TEXT_BYTES = 1 << 20, RECORD_VALUES = 1 << 22, TURNS = 1 << 16 };
    motet_params *params = params_of("talk", SETTINGS(NULL));
    motet_job *job;
    char *text = letters(TEXT_BYTES + 1);
    assert_ok(motet_job_start(model, params, &job, &test_error));
    assert_ok(motet_job_feed(job, zeros, 1, &test_error));
    assert_refused(motet_job_feed(job, zeros, TWO_HOURS, &test_error), MOTET_BAD_INPUT, "two hours");
    assert_refused(motet_job_end_turn(job, text, &test_error), MOTET_BAD_INPUT, "1048576 bytes");
    assert_refused(motet_job_recall_turn(job, "a", text, NULL, 0, &test_error), MOTET_BAD_INPUT, "1048576 bytes");
    assert_refused(motet_job_recall_turn(job, "a", NULL, zeros, RECORD_VALUES + 1, &test_error), MOTET_BAD_INPUT,
                   "4194304 values");
    assert_ok(motet_job_recall_turn(job, text + 1, NULL, zeros, RECORD_VALUES, &test_error));
    for (int i = 1; i < TURNS; i++) assert_ok(motet_job_end_turn(job, NULL, &test_error));
    assert_refused(motet_job_end_turn(job, NULL, &test_error), MOTET_BAD_INPUT, "65536 turns");
    free(text);
    motet_job_free(job);
    motet_params_free(params);
}

static void a_text_to_tokenize_has_a_limit(void **state)
{
    (void)state;
    int32_t *ids;
    size_t n_ids;
    assert_refused(motet_tokenize(motet_model_tokenizer(model), zeros, (256 << 20) + 1, 0, &ids, &n_ids, &test_error),
                   MOTET_BAD_INPUT, "256 MB");
}

static void a_sequence_is_no_longer_than_its_context(void **state)
{
    (void)state;
    motet_stack *stack;
    motet_sequence *sequence;
    assert_ok(motet_model_stack(model, "backbone", &stack, &test_error));
    assert_refused(motet_sequence_new(stack, 128000 + 1, &sequence, &test_error), MOTET_BAD_INPUT, "128000");
}

static void rows_look_only_so_far_ahead(void **state)
{
    (void)state;
    enum { MOST = 512 };
    static motet_row rows[MOST + 1];
    motet_model *text = open_model(MOTET_TESTS_DIR "/parity/text/models/qwen3", SETTINGS("weights", "f32"));
    motet_stack *stack;
    motet_sequence *sequences[2];
    assert_ok(motet_model_stack(text, "backbone", &stack, &test_error));
    for (int i = 0; i < 2; i++) assert_ok(motet_sequence_new(stack, MOST, &sequences[i], &test_error));
    /* One sequence's rows all see each other. The other's only row lies among them, and lengthens the chain. */
    for (int i = 0; i <= MOST; i++)
        rows[i] = (motet_row){.sequence = sequences[0], .embedding = zeros, .n_visible = MOST};
    rows[1] = (motet_row){.sequence = sequences[1], .embedding = zeros};
    assert_refused(motet_stack_run(stack, rows, MOST + 1, sizeof *rows, &test_error), MOTET_BAD_INPUT, "512 rows");
    rows[1] = rows[0];
    assert_ok(motet_stack_run(stack, rows, MOST, sizeof *rows, &test_error));
    for (int i = 0; i < 2; i++) motet_sequence_free(sequences[i]);
    motet_model_close(text);
}

static void an_image_has_limits_on_its_sides_and_its_area(void **state)
{
    (void)state;
    const int side = MOTET_IMAGE_MAX_SIDE;
    const int sizes[][2] = {{side + 1, 1}, {1, side + 1}, {side, MOTET_IMAGE_MAX_PIXELS / side + 1}};
    motet_model *masks = open_model(MOTET_TESTS_DIR "/parity/instructsam/model", SETTINGS("weights", "f32"));
    motet_image *image;
    for (size_t i = 0; i < MOTET_COUNT(sizes); i++)
        assert_refused(motet_image_new(masks, zeros, sizes[i][0], sizes[i][1], NULL, &image, &test_error),
                       MOTET_BAD_INPUT, "65536 pixels and at most 134217728 in all");
    assert_ok(motet_image_new(masks, zeros, side, 1, NULL, &image, &test_error));
    motet_image_free(image);
    motet_model_close(masks);
}

static int open_capped(void **state)
{
    (void)state;
    zeros = mmap(NULL, VAST_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(zeros, MAP_FAILED);
    open_engine_with(MOTET_TESTS_DIR "/parity/lfm3-audio/model");
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) /* They reserve terabytes. */
    assert_int_equal(setrlimit(RLIMIT_DATA, &(struct rlimit){CAP_BYTES, CAP_BYTES}), 0);
#endif
    return setrlimit(RLIMIT_CPU, &(struct rlimit){CAP_CPU_S, CAP_CPU_S});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_parameter_takes_its_range_and_no_more),
        cmocka_unit_test(a_job_takes_only_so_much_ahead),
        cmocka_unit_test(a_text_to_tokenize_has_a_limit),
        cmocka_unit_test(a_sequence_is_no_longer_than_its_context),
        cmocka_unit_test(rows_look_only_so_far_ahead),
        cmocka_unit_test(an_image_has_limits_on_its_sides_and_its_area),
    };
    return cmocka_run_group_tests(tests, open_capped, close_engine);
}
