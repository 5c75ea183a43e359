#include "fault_scenarios.h"

#include "faults.h"
#include "jobs.h"

#include "base/hash.h"
#include "engine/budget.h"

#include <stdio.h>
#include <stdlib.h>

enum { HZ = 16000, CODEBOOKS = 8, WIDTH = 40, HEIGHT = 30, WIDEST = 512 };

/* For samples, pixels and embeddings alike. */
static const float *noise(void)
{
    static float *values;
    if (!values) values = test_values(&(uint64_t){1}, HZ, 0.2F);
    return values;
}

/* A new one for each run: an engine and its models keep what they allocate in their first job. */
static void start_engine(const trial *t)
{
    motet_params *settings = params_of("engine", SETTINGS("device", "cpu", "threads", "1"));
    assert_ok(motet_engine_new(settings, &engine, &test_error));
    motet_params_free(settings);
    if (!t->is_on_gpu) return;
    /* ggml's CPU backend stands in: Motet then takes buffers, copies weights and grows caches as it does on a GPU. */
    engine->cpu->is_cpu = false;
    engine->cpu->kernels = NULL;
}

static void stop_engine(void)
{
    motet_engine_trim(engine);
    assert_int_equal(motet_engine_memory(engine, "weights"), 0);
    assert_int_equal(motet_engine_memory(engine, "cache"), 0);
    assert_int_equal(motet_engine_memory(engine, "work"), 0);
    motet_engine_free(engine);
}

static motet_params *persist_with_params(const char *task, const char **pairs)
{
    motet_params *params;
    PERSIST(motet_params_new(task, &params, &test_error));
    for (; pairs && *pairs; pairs += 2) PERSIST(motet_params_set(params, pairs[0], pairs[1], &test_error));
    return params;
}

static void note_and_free(char *text)
{
    note_text(text);
    motet_free(text);
}

/* ---- Engines, models and tokenizers ---- */

void make_engine(const void *what)
{
    (void)what;
    begin_faults();
    motet_params *settings = persist_with_params("engine", SETTINGS("device", "cpu", "threads", "1"));
    PERSIST(motet_engine_new(settings, &engine, &test_error));
    note_text(motet_engine_describe(engine));
    motet_params_free(settings);
    stop_engine();
}

void read_model(const void *what)
{
    const trial *t = what;
    start_engine(t);
    setenv("MOTET_CACHE", OUTPUTS, true);
    begin_faults();
    motet_params *settings = persist_with_params("model", t->settings);
    char *json;
    if (strcmp(t->task, "open") == 0) {
        PERSIST(motet_model_open(engine, t->path, settings, &model, &test_error));
        note_text(motet_model_describe(model));
        motet_model_close(model);
    } else if (strcmp(t->task, "convert") == 0) {
        PERSIST(motet_model_convert(engine, t->path, settings, OUTPUTS "/model.gguf", &test_error));
    } else {
        bool is_quick = strcmp(t->task, "examine") == 0;
        PERSIST((is_quick ? motet_model_examine : motet_model_inspect)(engine, t->path, settings, &json, &test_error));
        note_and_free(json);
    }
    motet_params_free(settings);
    setenv("MOTET_CACHE", "cache", true);
    stop_engine();
}

void list_cache(const void *what)
{
    const trial *t = what;
    start_engine(t);
    motet_model_close(open_model(t->path, SETTINGS("weights", "f16")));
    begin_faults();
    char *place, *json;
    PERSIST(motet_cache_list(&place, &json, &test_error));
    assert_non_null(strstr(json, t->path));
    note_and_free(place);
    note_and_free(json);
    stop_engine();
}

void tokenize(const void *what)
{
    const trial *t = what;
    static const char text[] = "A cab, the SONG's e\u0323\u0301 2026 歌\n";
    motet_tokenizer *tokenizer;
    int32_t *ids;
    size_t n_ids;
    begin_faults();
    PERSIST(motet_tokenizer_open(t->path, &tokenizer, &test_error));
    PERSIST(motet_tokenize(tokenizer, text, strlen(text), MOTET_TOKENIZE_LOWERCASE, &ids, &n_ids, &test_error));
    note_result(ids, n_ids * sizeof *ids);
    motet_free(ids);
    motet_tokenizer_close(tokenizer);
}

void copy_json(const void *what)
{
    (void)what;
    begin_faults();
    for (int i = 0; i < 2 * 70; i++) {
        char text[128];
        json_t *json;
        snprintf(text, sizeof text, i % 2 ? "{\"%0*d\": []}" : "[0.%0*d]", i / 2, 1);
        PERSIST(motet_json_read(text, strlen(text), 0, &json, NULL, &test_error));
        char *copy;
        PERSIST((copy = motet_json_text(json, 0)) ? MOTET_OK : MOTET_OUT_OF_MEMORY(&test_error));
        note_and_free(copy);
        json_decref(json);
    }
}

/* ---- Jobs ---- */

/* Whether a job would do without grouping its takes, within this limit. */
static bool fits_whole(const motet_params *params, size_t limit)
{
    motet_job *job;
    bool may_wait;
    engine->memory_limit = limit;
    assert_ok(motet_job_start(model, params, &job, &test_error));
    bool fits = motet_budget_fit(job, &may_wait, NULL) == MOTET_OK && !job->economy.n_at_once;
    motet_job_free(job);
    return fits;
}

/* The largest that is too small for that. */
static size_t cramping_limit(const trial *t)
{
    static size_t limit;
    if (limit) return limit;
    motet_params *params = params_of(t->task, t->pairs);
    for (size_t step = (size_t)1 << 30; step; step /= 2)
        if (!fits_whole(params, limit + step)) limit += step;
    motet_params_free(params);
    return limit;
}

static void begin_with_model(const trial *t)
{
    start_engine(t);
    model = open_model(t->path, t->settings ? t->settings : (const char *[]){NULL});
    if (t->is_cramped) engine->memory_limit = cramping_limit(t);
    begin_faults();
}

static void end_with_model(void)
{
    assert_int_equal(motet_engine_memory(engine, "cache"), 0);
    motet_model_close(model);
    stop_engine();
}

static motet_image *make_image(void)
{
    motet_image *image;
    PERSIST(motet_image_new(model, (const uint8_t *)noise(), WIDTH, HEIGHT, NULL, &image, &test_error));
    note_text(motet_image_describe(image));
    return image;
}

static void feed(motet_job *job)
{
    if (job->inbox.takes_turns) PERSIST(motet_job_recall_turn(job, "Hi", "Yes?", NULL, 0, &test_error));
    if (job->inbox.takes_samples) PERSIST(motet_job_feed(job, noise(), HZ / 2, &test_error));
    if (job->inbox.takes_turns) PERSIST(motet_job_end_turn(job, "No.", &test_error));
    motet_job_end_input(job);
}

static uint64_t hash_event(uint64_t hash, const motet_event *e)
{
    if (e->kind == MOTET_EVENT_PROGRESS) return hash; /* An image keeps the work that a failed job did on it. */
    const double numbers[] = {e->kind, e->take, e->start_s, e->end_s, e->phrase, e->slot, e->score};
    size_t n_values = e->n_frames * e->n_channels;
    hash = motet_hash(hash, numbers, sizeof numbers);
    hash = motet_hash_text(motet_hash_text(hash, e->text ? e->text : ""), e->reason ? e->reason : "");
    hash = motet_hash(hash, e->codes, e->codes ? n_values * sizeof *e->codes : 0);
    hash = motet_hash(hash, e->samples, e->samples ? n_values * sizeof *e->samples : 0);
    return motet_hash(hash, e->mask, e->mask ? (size_t)e->width * e->height : 0);
}

/* From start to end. Its events are noted only if it succeeds. */
static motet_status run_job(motet_image *image, const motet_params *params)
{
    motet_job *job;
    MOTET_TRY(image ? motet_job_start_on(image, params, &job, &test_error)
                    : motet_job_start(model, params, &job, &test_error));
    feed(job);
    uint64_t hash = 0;
    const motet_event *event = NULL;
    while (!event) {
        assert_ok(motet_engine_step(engine, &test_error));
        while ((event = motet_job_next(job)) && event->kind != MOTET_EVENT_DONE) hash = hash_event(hash, event);
    }
    motet_status status = MOTET_FAIL(&test_error, event->status, "%s", event->text);
    if (status == MOTET_OK) note_result(&hash, sizeof hash);
    motet_job_free(job);
    return status;
}

void do_task(const void *what)
{
    const trial *t = what;
    static const int32_t codes[2 * CODEBOOKS] = {1, 2, 3};
    begin_with_model(t);
    motet_params *params = persist_with_params(t->task, t->pairs);
    if (strcmp(t->task, "render") == 0)
        PERSIST(motet_params_set_array(params, "codes", MOTET_PARAM_INTS, codes, MOTET_COUNT(codes), &test_error));
    if (strcmp(t->task, "ask") == 0 && model->family->encode_audio)
        PERSIST(motet_params_set_array(params, "audio", MOTET_PARAM_FLOATS, noise(), HZ / 4, &test_error));
    motet_image *image = strcmp(t->task, "segment") == 0 ? make_image() : NULL;
    PERSIST(run_job(image, params));
    motet_image_free(image);
    motet_params_free(params);
    end_with_model();
}

/* ---- The backbone ---- */

/* Appends rows, going on after a failure from those that the sequence has. Gives the last one's state. */
static motet_status append(motet_stack *stack, motet_sequence *sequence, size_t length, float *hidden)
{
    motet_row rows[MOTET_PASS_ROWS + 1];
    size_t n_rows = 0;
    for (size_t at = motet_sequence_length(sequence); at < length; at++)
        rows[n_rows++] = (motet_row){sequence, noise() + at, at + 1 == length ? hidden : NULL, .position = (int32_t)at};
    return motet_stack_run(stack, rows, n_rows, sizeof *rows, &test_error);
}

/* The second sequence is made when the first is empty, and the fork when it is not. */
void use_stack(const void *what)
{
    const trial *t = what;
    begin_with_model(t);
    motet_stack *stack;
    motet_sequence *first, *second, *fork;
    float hidden[3][WIDEST] = {0};
    PERSIST(motet_model_stack(model, t->task, &stack, &test_error));
    size_t capacity = MOTET_MIN(stack->context, MOTET_PASS_ROWS + 4);
    PERSIST(motet_sequence_new(stack, capacity, &first, &test_error));
    PERSIST(motet_sequence_new(stack, capacity, &second, &test_error));
    PERSIST(append(stack, first, 3, hidden[0]));
    PERSIST(motet_sequence_fork(first, capacity, &fork, &test_error));
    PERSIST(append(stack, fork, capacity, hidden[1]));
    PERSIST(append(stack, first, 4, hidden[2]));
    note_result(hidden, sizeof hidden);
    motet_sequence_free(first);
    motet_sequence_free(second);
    motet_sequence_free(fork);
    end_with_model();
}

void use_encoder_and_head(const void *what)
{
    begin_with_model(what);
    size_t n_rows, width = motet_model_size(model, "backbone.input_width");
    float *logits = calloc(motet_model_size(model, "text_vocab"), sizeof *logits), row[WIDEST];
    if (model->family->encode_audio) {
        float *rows;
        PERSIST(motet_model_encode_audio(model, noise(), HZ / 4, &rows, &n_rows, &test_error));
        note_result(rows, n_rows * width * sizeof *rows);
        motet_free(rows);
    } else {
        motet_image *image = make_image();
        const float *rows, *additions;
        PERSIST(motet_image_encode(image, &rows, &additions, &n_rows, &test_error));
        note_result(rows, n_rows * width * sizeof *rows);
        note_result(additions, n_rows * motet_model_size(model, "image_additions") * width * sizeof *rows);
        motet_image_free(image);
    }
    PERSIST(motet_model_embed_prompt(model, &(int32_t){40}, 1, NULL, 0, NULL, 0, row, &test_error));
    PERSIST(motet_model_head(model, "text", 0, row, 1, logits, &test_error));
    note_result(logits, motet_model_size(model, "text_vocab") * sizeof *logits);
    free(logits);
    end_with_model();
}
