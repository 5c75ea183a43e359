/* Tiny models, and short jobs on them. */
#include "fuzz.h"

#include "engine/engine.h"
#include "io/files.h"
#include "util/params.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_INVENTED_VALUES = 3 << 20, MOST_INVENTED_TENSORS = 500 };
enum { N_SAMPLES = 6000, IMAGE_WIDTH = 40, IMAGE_HEIGHT = 24 };

motet_params *fuzz_params(const char *task, const json_t *request)
{
    motet_params *params;
    if (OK(motet_params_new(task, &params, &fuzz_error)) && OK(params_from_request(params, task, request, &fuzz_error)))
        return params;
    motet_params_free(params);
    return NULL;
}

motet_engine *fuzz_engine(bool is_stock)
{
    static motet_engine *engines[2];
    if (engines[is_stock]) return engines[is_stock];
    if (is_stock) setenv("MOTET_KERNELS", "stock", true);
    json_t *wanted = json_pack("{ss si}", "device", "cpu", "threads", 1);
    motet_params *settings = fuzz_params("engine", wanted);
    REQUIRE(settings && OK(motet_engine_new(settings, &engines[is_stock], &fuzz_error)));
    unsetenv("MOTET_KERNELS");
    motet_params_free(settings);
    json_decref(wanted);
    return engines[is_stock];
}

/* ---- Random weights, which fit any config ---- */

static struct {
    const motet_family *family;
    const char *folder;
    const json_t *files;
} inventing;

static void plan_with_files(motet_model *model, motet_plan *plan, const motet_params *settings)
{
    const char *name;
    json_t *file;
    json_object_foreach ((json_t *)inventing.files, name, file) {
        char *text = allocated(json_dumps(file, JSON_ENCODE_ANY));
        REQUIRE(OK(motet_source_add_bytes(plan->source, name, name, text, strlen(text), &fuzz_error)));
        free(text);
    }
    static const char *const usual[] = {"config.json", "generation_config.json", "tokenizer.json"};
    for (size_t i = 0; i < COUNT(usual); i++)
        REQUIRE(OK(motet_source_add_side_file(plan->source, usual[i], inventing.folder, usual[i], false, &fuzz_error)));
    model->family = inventing.family;
    model->family->plan(model, plan, settings);

    double n_values = 0;
    for (size_t i = 0; i < plan->recipes.count; i++)
        n_values += (double)plan->recipes.items[i].width * (double)plan->recipes.items[i].n_rows;
    if (n_values > MOST_INVENTED_VALUES || plan->recipes.count > MOST_INVENTED_TENSORS)
        motet_plan_fail(plan, MOTET_NO_MEMORY, "it is too large to be quick");
}

motet_model *fuzz_invent(motet_engine *engine, const char *family, const char *folder, const json_t *files,
                         const motet_params *settings)
{
    const motet_family *const *found = motet_families;
    while (*found && !same_text((*found)->name, family)) found++;
    REQUIRE(*found);
    inventing.family = *found, inventing.folder = folder, inventing.files = files;
    motet_family stand_in = {.state_bytes = (*found)->state_bytes, .plan = plan_with_files, .clear = (*found)->clear};
    motet_model *model;
    OK(motet_model_invent(engine, &stand_in, &(motet_bench_case){.stage = MOTET_BOTH_STAGES}, settings, &model,
                          &fuzz_error));
    return model;
}

motet_model *fuzz_model(const char *family)
{
    static struct {
        const char *family, *folder;
        motet_model *model;
    } models[] = {{"heartmula", PARITY "heartmula/model", NULL},
                  {"lfm3-audio", PARITY "lfm3-audio/model", NULL},
                  {"instructsam", PARITY "instructsam/model", NULL},
                  {"text", PARITY "text/models/llama", NULL},
                  {"whisper", MOTET_TESTS_DIR "/fuzz/whisper", NULL}};
    size_t i = 0;
    while (i < COUNT(models) && !same_text(models[i].family, family)) i++;
    if (i == COUNT(models)) return NULL;
    if (models[i].model) return models[i].model;
    motet_engine *engine = fuzz_engine(false);
    motet_params *settings = fuzz_params("model", NULL);
    if (same_text(family, "whisper")) models[i].model = fuzz_invent(engine, family, models[i].folder, NULL, settings);
    else OK(motet_model_open(engine, models[i].folder, settings, &models[i].model, &fuzz_error));
    motet_params_free(settings);
    REQUIRE(models[i].model);
    return models[i].model;
}

/* ---- Jobs ---- */

static bool start_looking(motet_model *model, const motet_params *params, motet_image **image, motet_job **job)
{
    uint8_t pixels[IMAGE_HEIGHT * IMAGE_WIDTH * 3];
    for (size_t i = 0; i < sizeof pixels; i++) pixels[i] = (uint8_t)(i * i / 97);
    json_t *few = json_pack("{si}", "max_image_tokens", 6);
    motet_params *settings = fuzz_params("image", few);
    bool has_image = OK(motet_image_new(model, pixels, IMAGE_WIDTH, IMAGE_HEIGHT, settings, image, &fuzz_error));
    motet_params_free(settings);
    json_decref(few);
    return has_image && OK(motet_job_start_on(*image, params, job, &fuzz_error));
}

/* A conversation gets a typed turn after the spoken one. */
static bool speak_to(motet_job *job, bool is_conversation)
{
    float samples[N_SAMPLES];
    for (int i = 0; i < N_SAMPLES; i++) samples[i] = 0.3F * sinf((float)i * (0.05F + (float)i * 1e-5F));
    bool is_heard = OK(motet_job_feed(job, samples, N_SAMPLES, &fuzz_error));
    for (int turn = 0; is_heard && is_conversation && turn < 2; turn++)
        is_heard = OK(motet_job_end_turn(job, turn ? "And then?" : NULL, &fuzz_error));
    motet_job_end_input(job);
    return is_heard;
}

/* Reads all that it points to. */
static void check_event(const motet_event *event)
{
    size_t n_values = event->n_frames * (size_t)event->n_channels;
    REQUIRE(!event->text || event->kind == MOTET_EVENT_DONE || is_utf8(event->text, strlen(event->text)));
    for (size_t i = 0; event->samples && i < n_values; i++) REQUIRE(isfinite(event->samples[i]));
    for (size_t i = 0; event->kind == MOTET_EVENT_CODES && i < n_values; i++) REQUIRE(event->codes[i] >= 0);
    for (int i = 0; event->mask && i < event->width * event->height; i++) REQUIRE(event->mask[i] <= 1);
}

static bool step_through(motet_job *job, int n_steps)
{
    while (n_steps--) {
        motet_status stepped = motet_engine_step(job->model->engine, &fuzz_error);
        for (const motet_event *event; (event = motet_job_next(job));) {
            check_event(event);
            if (event->kind == MOTET_EVENT_DONE)
                return OK(event->status == MOTET_OK ? MOTET_OK : FAIL(&fuzz_error, event->status, "%s", event->text));
        }
        REQUIRE(stepped == MOTET_OK); /* It has all its input, so it may not wait. */
    }
    error_write(&fuzz_error, "the job is too long to be quick");
    return false;
}

bool fuzz_job(motet_model *model, const char *task, const motet_params *params, int n_steps)
{
    motet_image *image = NULL;
    motet_job *job = NULL;
    bool is_well = same_text(task, "segment") ? start_looking(model, params, &image, &job)
                                              : OK(motet_job_start(model, params, &job, &fuzz_error));
    if (is_well && (same_text(task, "transcribe") || same_text(task, "talk")))
        is_well = speak_to(job, same_text(task, "talk"));
    is_well = is_well && (!n_steps || step_through(job, n_steps));
    motet_job_free(job);
    motet_image_free(image);
    REQUIRE(motet_engine_memory(model->engine, "cache") == 0);
    return is_well;
}

bool fuzz_use_and_close(motet_model *model)
{
    if (!model) return false;
    static const char *const tasks[] = {"talk", "segment", "sing", "transcribe", "ask"};
    json_t *facts = allocated(json_loads(motet_model_describe(model), 0, NULL));
    size_t i = 0;
    while (i + 1 < COUNT(tasks) && !lists_text(json_object_get(facts, "tasks"), tasks[i])) i++;
    json_t *least = json_pack("{ss ss ss si si sf si sf si}", "prompt", "Hi 12", "lyrics", "la", "phrases", "cat",
                              "seed", 1, "max_tokens", same_text(tasks[i], "talk") ? 8 : 2, "max_seconds", 0.16,
                              "codec_steps", 1, "codec_window", 7.44, "codec_guidance", 1);
    motet_params *params = fuzz_params(tasks[i], least);
    REQUIRE(params);
    bool is_well = fuzz_job(model, tasks[i], params, FUZZ_STEPS);
    motet_params_free(params);
    json_decref(least);
    json_decref(facts);
    motet_model_close(model);
    return is_well;
}
