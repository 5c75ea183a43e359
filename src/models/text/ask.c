/* The ask task: prefill a prompt in blocks, then a token in each slice. */
#include "models/text/text.h"
#include "stack/sample.h"
#include "text/chat.h"
#include "text/unicode.h"

#include <string.h>

typedef struct {
    motet_text_model *text;
    motet_ids ids; /* The prompt, then the answer. */
    size_t n_prompt, n_allowed;
    bool is_raw, holds_weights;
    motet_sampling sampling;
    motet_choices replay;

    enum { FEED, FED, CHOOSE } phase;
    motet_sequence *sequence;
    motet_row rows[MOTET_PREFILL_ROWS];
    float *embeddings, *hidden, *logits, *scratch;
    motet_text pending, whole;
} asking;

static motet_status make_prompt(const motet_job *job, asking *a, motet_error *err)
{
    const motet_tokenizer *tokenizer = job->model->tokenizer;
    const char *prompt = motet_params_get(job->params, "prompt"), *system = motet_params_get(job->params, "system");
    const char *history = motet_params_get(job->params, "history");
    if (!a->is_raw) return motet_chat_prompt(tokenizer, a->text->chat_template, system, history, prompt, &a->ids, err);
    if (system || history)
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "%s belongs to the chat format, which raw turns off",
                          system ? "system" : "history");
    int32_t opening = motet_tokenizer_opening(tokenizer);
    if (opening >= 0 && !MOTET_PUSH(a->ids, opening)) return MOTET_OUT_OF_MEMORY(err);
    return motet_tokenize_onto(tokenizer, prompt, strlen(prompt), 0, &a->ids, err);
}

static motet_status new_state(motet_job *job, motet_error *err)
{
    asking *a = job->state = motet_alloc(1, sizeof *a);
    if (!a) return MOTET_OUT_OF_MEMORY(err);
    a->text = job->model->state;
    a->is_raw = motet_param_number(job->params, "raw");
    a->sampling =
        (motet_sampling){motet_param_number(job->params, "temperature"), (int)motet_param_number(job->params, "top-k")};
    size_t width = a->text->backbone.width, vocab = job->model->text_vocab;
    a->embeddings = motet_alloc((MOTET_PREFILL_ROWS + 1) * width + 2 * vocab, sizeof(float));
    if (!a->embeddings) return MOTET_OUT_OF_MEMORY(err);
    a->hidden = a->embeddings + MOTET_PREFILL_ROWS * width;
    a->logits = a->hidden + width;
    a->scratch = a->logits + vocab;
    return MOTET_OK;
}

/* Once the ids hold the prompt. */
static motet_status set_budget(const motet_job *job, asking *a, motet_error *err)
{
    size_t context = a->text->backbone.context;
    a->n_prompt = a->ids.count;
    if (a->n_prompt == 0) return MOTET_FAIL(err, MOTET_BAD_INPUT, "the prompt is empty; give some text to continue");
    if (a->n_prompt > context)
        return MOTET_FAIL(err, MOTET_BAD_INPUT,
                          "the prompt has %zu tokens, and the model's context holds %zu; shorten it", a->n_prompt,
                          context);
    a->n_allowed = MOTET_MIN((size_t)motet_param_number(job->params, "max-tokens"), context - a->n_prompt + 1);
    return MOTET_RESERVE(a->ids, a->n_allowed) ? MOTET_OK : MOTET_OUT_OF_MEMORY(err);
}

static motet_status start(motet_job *job, motet_error *err)
{
    size_t n_samples;
    if (motet_param_array(job->params, "audio", &n_samples) || motet_param_number(job->params, "think"))
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "%s is a text model; audio and think need a speech model",
                          job->model->path);
    MOTET_TRY(new_state(job, err));
    asking *a = job->state;
    MOTET_TRY(make_prompt(job, a, err));
    MOTET_TRY(set_budget(job, a, err));
    MOTET_TRY(motet_replay_read_tokens(job->replay, job->model->text_vocab, &a->replay, err));
    motet_trace_add(job->trace, MOTET_TRACED_PROMPT, a->ids.items, a->ids.count);
    motet_job_emit(job, (motet_event){.kind = MOTET_EVENT_START, .seed = job->seed});
    return MOTET_OK;
}

static motet_status weigh(const motet_job *job, motet_needs *needs, motet_error *err)
{
    const asking *a = job->state;
    size_t n_prompt = a ? a->n_prompt : MOTET_USUAL_PROMPT;
    motet_stack_use use = {.n_sequences = 1,
                           .capacity = n_prompt + (size_t)motet_param_number(job->params, "max-tokens") - 1,
                           .n_rows = (int)MOTET_MIN(n_prompt, MOTET_PREFILL_ROWS)};
    return motet_job_weigh_stack(job, &((const motet_text_model *)job->model->state)->backbone, use, needs, err);
}

static motet_status reserve(motet_job *job, motet_error *err)
{
    asking *a = job->state;
    motet_stack *stack = &a->text->backbone;
    MOTET_TRY(motet_weights_hold(&job->model->weights, stack->stage, err));
    motet_status status = motet_sequence_new(stack, a->n_prompt + a->n_allowed - 1, &a->sequence, err);
    a->holds_weights = status == MOTET_OK;
    if (!a->holds_weights) motet_weights_drop(&job->model->weights, stack->stage);
    return status;
}

static motet_status feed(motet_job *job, asking *a, motet_error *err)
{
    size_t first = motet_sequence_length(a->sequence), n_rows = MOTET_MIN(a->ids.count - first, MOTET_PREFILL_ROWS);
    for (size_t i = 0; i < n_rows; i++) {
        float *embedding = a->embeddings + i * a->text->backbone.width;
        MOTET_TRY(motet_embed(&a->text->embeddings, &a->ids.items[first + i], 1, embedding, err));
        a->rows[i] = (motet_row){.sequence = a->sequence, .embedding = embedding, .position = (int32_t)(first + i)};
    }
    if (first + n_rows == a->ids.count) a->rows[n_rows - 1].hidden = a->hidden;
    job->request =
        (motet_request){.stack = &a->text->backbone, .rows = a->rows, .n_rows = n_rows, .next = {&a->text->head, 1}};
    a->phase = FED;
    return MOTET_OK;
}

static void ask_for_logits(motet_job *job, asking *a)
{
    size_t n_fed = motet_sequence_length(a->sequence);
    if (n_fed <= a->n_prompt) motet_job_progress(job, "prompt", (double)n_fed, (double)a->n_prompt, "rows");
    a->phase = n_fed < a->ids.count ? FEED : CHOOSE;
    if (a->phase == FEED) return;
    a->rows[0] = (motet_row){.embedding = a->hidden, .hidden = a->logits};
    job->request = (motet_request){.head = &a->text->head, .rows = a->rows, .n_rows = 1};
}

static bool ends_answer(const motet_job *job, const asking *a, int32_t id)
{
    return motet_text_is_end(a->text, id) || (!a->is_raw && motet_chat_ends_turn(job->model->tokenizer, id));
}

static bool say(motet_job *job, asking *a, int32_t id, bool is_last)
{
    a->whole.count = 0;
    if (!motet_text_append_token(&a->pending, job->model->tokenizer, id) ||
        !motet_text_take_whole(&a->pending, is_last, &a->whole))
        return false;
    if (a->whole.count) motet_job_emit(job, (motet_event){.kind = MOTET_EVENT_TEXT, .text = a->whole.items});
    return true;
}

static motet_status choose(motet_job *job, asking *a, motet_error *err)
{
    int32_t vocab = job->model->text_vocab;
    size_t n_made = a->ids.count - a->n_prompt;
    MOTET_TRY(motet_check_finite(a->logits, vocab, "the language model's logits", "weights", err));
    motet_draw draw = {.seed = job->seed, .purpose = MOTET_DRAW_TOKEN, .step = (uint32_t)n_made};
    int32_t id = a->replay.values ? ((const int32_t *)a->replay.values)[n_made]
                                  : motet_sample(a->logits, vocab, a->sampling, draw, a->scratch);
    a->ids.items[a->ids.count++] = id;
    n_made++;
    motet_trace_add(job->trace, MOTET_TRACED_TOKENS, &id, 1);
    motet_trace_add(job->trace, MOTET_TRACED_TEXT_LOGITS(vocab), a->logits, vocab);

    bool is_end = ends_answer(job, a, id);
    const char *reason = is_end                               ? "end"
                         : n_made == a->n_allowed             ? "limit"
                         : (int64_t)n_made == a->replay.count ? "replay"
                                                              : NULL;
    if (job->model->tokenizer && !say(job, a, is_end ? -1 : id, reason)) return MOTET_OUT_OF_MEMORY(err);
    motet_job_progress(job, "write", (double)n_made, (double)(reason ? n_made : a->n_allowed), "tokens");
    if (reason) motet_job_emit(job, (motet_event){.kind = MOTET_EVENT_STOP, .reason = reason});
    a->phase = FEED;
    return reason ? MOTET_DONE : MOTET_OK;
}

static motet_status advance(motet_job *job, motet_error *err)
{
    asking *a = job->state;
    if (a->phase == FEED) return feed(job, a, err);
    if (a->phase == CHOOSE) return choose(job, a, err);
    ask_for_logits(job, a);
    return MOTET_OK;
}

static void stop(motet_job *job)
{
    asking *a = job->state;
    motet_sequence_free(a->sequence);
    if (a->holds_weights) motet_weights_drop(&job->model->weights, a->text->backbone.stage);
    void *owned[] = {a->ids.items, a->replay.values, a->embeddings, a->pending.items, a->whole.items, a};
    for (size_t i = 0; i < MOTET_COUNT(owned); i++) motet_free(owned[i]);
}

const motet_task motet_ask_task = {
    .name = "ask", .start = start, .reserve = reserve, .advance = advance, .stop = stop, .weigh = weigh};

/* ---- Benchmarks: the same job, on a prompt of bench_args[0] arbitrary ids ---- */

static motet_status start_benchmark(motet_job *job, motet_error *err)
{
    MOTET_TRY(new_state(job, err));
    asking *a = job->state;
    a->is_raw = true;
    for (int32_t id = 0; id < job->bench_args[0]; id++)
        if (!MOTET_PUSH(a->ids, id)) return MOTET_OUT_OF_MEMORY(err);
    return set_budget(job, a, err);
}

/* Each slice begins the prompt again. */
static motet_status advance_prefill(motet_job *job, motet_error *err)
{
    asking *a = job->state;
    if (a->phase == FEED) {
        motet_sequence_clear(a->sequence);
        a->ids.count = a->n_prompt;
    }
    return advance(job, err);
}

static motet_work count_work(const motet_job *job)
{
    const asking *a = job->state;
    int n_rows = job->bench_args[0];
    motet_work work = {.amount = n_rows};
    motet_work_add_head(&work, &a->text->head, 1);
    motet_work_add_pass(&work, &a->text->backbone, n_rows, 1, (double)motet_sequence_length(a->sequence) / 2);
    motet_work_skip_rows(&work, &a->text->backbone, n_rows - 1);
    return work;
}

static const motet_task PREFILL = {
    .name = "ask", .start = start_benchmark, .reserve = reserve, .advance = advance_prefill, .stop = stop};

static const char LLAMA_3B[] =
    "{\"model_type\": \"llama\", \"hidden_size\": 3072, \"intermediate_size\": 8192, "
    "\"num_hidden_layers\": 28, \"num_attention_heads\": 24, \"num_key_value_heads\": 8, \"head_dim\": 128, "
    "\"vocab_size\": 128256, \"max_position_embeddings\": 8192, \"rms_norm_eps\": 1e-5, \"tie_word_embeddings\": true}";

const motet_bench_case motet_text_benchmarks[] = {
    {"text.step", "tokens/s", &motet_ask_task, start_benchmark, .n_setup_slices = 2, .args = {1}, .count = count_work},
    {"text.prefill", "rows/s", &PREFILL, .n_setup_slices = 1, .args = {MOTET_PREFILL_ROWS}, .count = count_work},
    {"text.step-3b", "tokens/s", &motet_ask_task, start_benchmark, .n_setup_slices = 2, .args = {1},
     .count = count_work, .config = LLAMA_3B},
    {0},
};
