/* motet ask and motet tokenize. */
#include "cli/asking.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/recordings.h"
#include "io/input.h"
#include "util/buffer.h"
#include "util/params.h"

#include <stdlib.h>

typedef struct {
    bool streams;
    asking answer;
} reply;

static motet_status on_reply_event(void *user, const motet_event *event, motet_error *err)
{
    reply *shown = user;
    asking_handle(&shown->answer, event);
    if (event->kind == MOTET_EVENT_NOTICE) console_warn("%s", event->text);
    if (event->kind == MOTET_EVENT_THOUGHT && shown->streams) console_aside(event->text);
    if (event->kind == MOTET_EVENT_PROGRESS) {
        bool writing = same_text(event->stage, "write");
        /* Streamed text is its own progress. */
        if (!writing || !shown->streams)
            console_progress(event->stage, event->done, event->total, event->unit, writing);
    }
    return event->kind == MOTET_EVENT_TEXT && shown->streams ? console_print(event->text, err) : MOTET_OK;
}

static motet_status set_prompt(session *run, motet_error *err)
{
    const char *words = run->options->operands;
    if (!words && session_flag(run, "audio")) return MOTET_OK;
    if (!words) return REFUSE(err, "ask needs a prompt, or - to read one from standard input");
    char *text = NULL;
    if (same_text(words, "-")) TRY(input_read_text(words, &text, err));
    motet_status status = motet_params_set(run->params, "prompt", text ? text : words, err);
    free(text);
    return status;
}

static motet_status set_audio(session *run, motet_error *err)
{
    const char *path = session_flag(run, "audio");
    if (!path) return session_flag(run, "rate") ? REFUSE(err, "--rate describes --audio; give both") : MOTET_OK;
    return asking_set_audio(run, path, err);
}

static motet_status report_reply(const session *run, const asking *answer, motet_error *err)
{
    json_t *result = asking_result(answer, run->job_seconds);
    TRY(session_report(run, result, format_text("%s", ends_with(answer->text, "\n") ? "" : "\n"), err));
    if (same_text(answer->ended, "limit"))
        console_warn("The reply was cut at its budget of %.0f tokens; --max-tokens sets it.", answer->n_tokens);
    console_note("Wrote %.0f tokens in %.1f s (%.1f tokens/s), seed %llu.", answer->n_tokens, run->job_seconds,
                 answer->n_tokens / run->job_seconds, (unsigned long long)answer->seed);
    return MOTET_OK;
}

static motet_status ask(session *run, motet_error *err)
{
    TRY(set_prompt(run, err));
    TRY(set_audio(run, err));
    bool thinks = param_is_on(run->params, "think");
    if ((thinks || session_flag(run, "audio")) && !session_flag(run, "model")) {
        free(run->model_name);
        run->model_name = format_text("%s", HUB_DEFAULT_SPEECH_MODEL);
    }
    TRY(session_open_model(run, err));
    reply shown = {.streams = !session_flag(run, "json")};
    asking_start(&shown.answer, run->params);
    motet_status status = session_run_job(run, run->params, on_reply_event, &shown, err);
    if (status == MOTET_OK) status = report_reply(run, &shown.answer, err);
    else if (status != MOTET_DONE && shown.streams && *shown.answer.text)
        console_warn("%s", ""); /* Ends the reply's line. */
    asking_free(&shown.answer);
    return status;
}

const cli_command ask_command = {
    .name = "ask",
    .summary = "Answer a prompt, or a question about a recording, in text",
    .usage = "PROMPT [FLAG...]",
    .remark = "A prompt of - is read from standard input.\nWith --audio or --think, the default model "
              "is " HUB_DEFAULT_SPEECH_MODEL ".",
    .task = "ask",
    .default_model = HUB_DEFAULT_TEXT_MODEL,
    .operand = "prompt",
    .flags = (const cli_flag[]){{"audio", "FILE", "a recording to ask about, or that asks the question"},
                                {"rate", "HZ", RECORDING_RATE_HELP},
                                {0}},
    .run = ask,
};

static motet_status print_ids(const char *path, const char *text, size_t n_bytes, motet_error *err)
{
    motet_tokenizer *tokenizer;
    int32_t *ids;
    size_t n_ids;
    TRY(motet_tokenizer_open(path, &tokenizer, err));
    motet_status status = motet_tokenize(tokenizer, text, n_bytes, 0, &ids, &n_ids, err);
    motet_tokenizer_close(tokenizer);
    TRY(status);
    buffer list = {0}; /* As Jansson's values, it would take ten times the memory. */
    buffer_print(&list, "[");
    for (size_t i = 0; i < n_ids; i++) buffer_print(&list, "%s%d", i ? ", " : "", ids[i]);
    buffer_print(&list, "]\n");
    motet_free(ids);
    status = console_print(list.bytes, err);
    buffer_free(&list);
    return status;
}

/* The bytes go to the tokenizer as they are, with any BOM. */
static motet_status tokenize(session *run, motet_error *err)
{
    char *text;
    size_t n_bytes;
    TRY(input_read("-", &text, &n_bytes, err));
    motet_status status = session_locate(run, (hub_options){.tokenizer_only = true}, err);
    const char *apart = motet_params_get(run->model_settings, "tokenizer");
    if (status == MOTET_OK) status = print_ids(apart ? apart : run->location.path, text, n_bytes, err);
    free(text);
    return status;
}

const cli_command tokenize_command = {
    .name = "tokenize",
    .summary = "Turn standard input into a JSON list of token ids",
    .usage = "-m MODEL < TEXT",
    .run = tokenize,
};
