#include "text/chat.h"

#include "base/json.h"
#include "text/unicode.h"

#include <string.h>
#include <utf8proc.h>

/* A prompt being written. Text gathers until the next marker, since a role and its message are split as one. */
typedef struct {
    const motet_tokenizer *tokenizer;
    const char *template;
    json_t *history; /* Questions and answers in turn; or NULL. */
    motet_text text;
    motet_ids *ids;
    motet_status status; /* The first failure, after which nothing is written. */
    motet_error *err;
} prompt;

static bool mentions(const char *template, const char *words)
{
    return strstr(template, words);
}

static void put_bytes(prompt *p, const char *bytes, size_t n_bytes)
{
    if (p->status == MOTET_OK && !motet_text_append(&p->text, bytes, n_bytes)) p->status = MOTET_OUT_OF_MEMORY(p->err);
}

static void put(prompt *p, const char *text)
{
    put_bytes(p, text, strlen(text));
}

static void end_text(prompt *p)
{
    if (p->status == MOTET_OK)
        p->status = motet_tokenize_onto(p->tokenizer, p->text.items, p->text.count, 0, p->ids, p->err);
    p->text.count = 0;
}

static void put_id(prompt *p, int32_t id)
{
    end_text(p);
    if (p->status == MOTET_OK && !MOTET_PUSH(*p->ids, id)) p->status = MOTET_OUT_OF_MEMORY(p->err);
}

static void put_marker(prompt *p, const char *name)
{
    int32_t id = motet_token_named(p->tokenizer, name);
    if (id >= 0) put_id(p, id);
    else if (p->status == MOTET_OK)
        p->status = MOTET_FAIL(p->err, MOTET_BAD_MODEL,
                               "the chat template needs %s, which the tokenizer lacks; use --raw", name);
}

/* As Python's str.isspace. */
static bool is_space(int32_t c)
{
    return (c >= '\t' && c <= '\r') || (c >= 0x1C && c <= ' ') || c == 0x85 || c == 0x2028 || c == 0x2029 ||
           (c > 0 && utf8proc_category(c) == UTF8PROC_CATEGORY_ZS);
}

static void put_trimmed(prompt *p, const char *message)
{
    size_t n_bytes = strlen(message), start = 0, end = 0;
    for (size_t at = 0; at < n_bytes;) {
        if (!is_space(motet_utf8_next(message, n_bytes, &at))) end = at;
        else if (!end) start = at;
    }
    if (end) put_bytes(p, message + start, end - start);
}

static const char *role_at(size_t turn)
{
    return turn % 2 ? "assistant" : "user";
}

/* The turns are the history's, then the user's. NULL after that. */
static const char *text_at(const prompt *p, size_t turn, const char *user)
{
    return turn == json_array_size(p->history) ? user : json_string_value(json_array_get(p->history, turn));
}

/* What follows `text`, if that is next; else NULL. */
static const char *past(const char *at, const char *text)
{
    return at && !strncmp(at, text, strlen(text)) ? at + strlen(text) : NULL;
}

/* A template writes a newline as itself or as \n. */
static const char *past_newline(const char *at)
{
    return past(at, "\n") ? past(at, "\n") : past(at, "\\n");
}

/* ---- ChatML: SmolLM2, Qwen, LFM ---- */

/* The message of a system turn that the template holds whole, in one string; else NULL. */
static const char *find_default_system(const char *template, const char **end)
{
    static const char opening[] = "<|im_start|>system";
    for (const char *at = template; (at = strstr(at, opening)); at++) {
        const char *start = past_newline(past(at, opening));
        if (!start || at == template || !strchr("'\"", at[-1])) continue;
        for (*end = start; **end && **end != at[-1]; *end += 1 + (**end == '\\' && (*end)[1]))
            if (past(*end, "<|im_end|>")) return start;
    }
    return NULL;
}

static void put_unescaped(prompt *p, const char *start, const char *end)
{
    for (const char *at = start; at < end; at++) {
        bool escaped = *at == '\\';
        at += escaped;
        put_bytes(p, escaped && *at == 'n' ? "\n" : at, 1);
    }
}

static bool is_chatml(const char *template)
{
    /* These build a system turn of their own, or open the answer with more than its role. */
    static const char *const variants[] = {"strftime_now", "function calling AI", "<|im_sep|>", "<|im_middle|>"};
    for (size_t i = 0; i < MOTET_COUNT(variants); i++)
        if (mentions(template, variants[i])) return false;

    const char *ending = NULL;
    for (const char *at = template; (at = strstr(at, "add_generation_prompt")); at++) ending = at;
    const char *answer = ending ? past_newline(past(strstr(ending, "<|im_start|>"), "<|im_start|>assistant")) : NULL;
    if (!answer || !(past(answer, "'") || past(answer, "\"")) || mentions(answer, "else")) return false;
    /* Qwen3 adds an empty thought only if it is told not to think. */
    return !mentions(answer, "think>") || mentions(answer, "enable_thinking is defined and enable_thinking is false");
}

static void open_chatml_turn(prompt *p, const char *role)
{
    put_marker(p, "<|im_start|>");
    put(p, role);
    put(p, "\n");
}

static void close_chatml_turn(prompt *p)
{
    put_marker(p, "<|im_end|>");
    put(p, "\n");
}

/* Qwen3's template leaves the reasoning out of earlier answers. */
static const char *without_thought(const prompt *p, const char *answer)
{
    if (!mentions(p->template, "split('</think>')")) return answer;
    for (const char *end; (end = past(strstr(answer, "</think>"), "</think>"));) answer = end + strspn(end, "\n");
    return answer;
}

static void write_chatml(prompt *p, const char *system, const char *user)
{
    if (mentions(p->template, "bos_token")) {
        int32_t opening = motet_tokenizer_opening(p->tokenizer);
        if (opening >= 0) put_id(p, opening);
        else put_marker(p, "<|startoftext|>"); /* LFM's, which its tokenizer leaves to the template. */
    }
    const char *end = NULL, *fallback = find_default_system(p->template, &end);
    if (system || fallback) {
        open_chatml_turn(p, "system");
        if (system) put(p, system);
        else put_unescaped(p, fallback, end);
        close_chatml_turn(p);
    }
    const char *text;
    for (size_t turn = 0; (text = text_at(p, turn, user)); turn++) {
        open_chatml_turn(p, role_at(turn));
        put(p, turn % 2 ? without_thought(p, text) : text);
        close_chatml_turn(p);
    }
    open_chatml_turn(p, "assistant");
}

/* ---- Llama 3 ---- */

/* From 3.1 on there is always a system turn, which starts with two dates. */
static bool is_dated(const char *template)
{
    return mentions(template, "Cutting Knowledge Date: December 2023") && mentions(template, "Today Date: ");
}

static bool is_llama3(const char *template)
{
    /* Tunes for calling functions build a system turn of their own. */
    if (!is_dated(template) && mentions(template, "function")) return false;
    return mentions(template, "<|start_header_id|>assistant<|end_header_id|>") && mentions(template, "<|eot_id|>");
}

static void open_llama3_turn(prompt *p, const char *role)
{
    put_marker(p, "<|start_header_id|>");
    put(p, role);
    put_marker(p, "<|end_header_id|>");
    put(p, "\n\n");
}

static void write_llama3(prompt *p, const char *system, const char *user)
{
    bool dated = is_dated(p->template);
    put_marker(p, "<|begin_of_text|>");
    if (system || dated) {
        open_llama3_turn(p, "system");
        /* The date that the templates fall back on, so that a command gives the same answer on any day. */
        if (dated) put(p, "Cutting Knowledge Date: December 2023\nToday Date: 26 Jul 2024\n\n");
        if (system) put_trimmed(p, system);
        put_marker(p, "<|eot_id|>");
    }
    const char *text;
    for (size_t turn = 0; (text = text_at(p, turn, user)); turn++) {
        open_llama3_turn(p, role_at(turn));
        put_trimmed(p, text);
        put_marker(p, "<|eot_id|>");
    }
    open_llama3_turn(p, "assistant");
}

/* ---- Either ---- */

static motet_status read_history(const char *text, json_t **history, motet_error *err)
{
    MOTET_TRY(motet_json_read(text, strlen(text), 0, history, NULL, err));
    bool is_sound = json_is_array(*history) && json_array_size(*history) % 2 == 0;
    for (size_t i = 0; i < json_array_size(*history); i++) is_sound &= json_is_string(json_array_get(*history, i));
    if (is_sound) return MOTET_OK;
    return MOTET_FAIL(err, MOTET_BAD_INPUT, "history must be a JSON list of texts: each question, then its answer");
}

motet_status motet_chat_prompt(const motet_tokenizer *tokenizer, const char *chat_template, const char *system,
                               const char *history, const char *user, motet_ids *ids, motet_error *err)
{
    if (!chat_template)
        return MOTET_FAIL(err, MOTET_BAD_INPUT,
                          "the model has no chat template; use --raw to continue the prompt as it is");
    prompt p = {.tokenizer = tokenizer, .template = chat_template, .ids = ids, .err = err};
    if (history) p.status = read_history(history, &p.history, err);
    if (is_llama3(chat_template)) write_llama3(&p, system, user);
    else if (is_chatml(chat_template)) write_chatml(&p, system, user);
    else
        p.status = MOTET_FAIL(
            err, MOTET_BAD_INPUT,
            "the model's chat template is not plain ChatML or Llama 3; use --raw to continue the prompt as it is");
    end_text(&p);
    json_decref(p.history);
    motet_free(p.text.items);
    return p.status;
}

bool motet_chat_ends_turn(const motet_tokenizer *tokenizer, int32_t id)
{
    static const char *const names[] = {"<|im_end|>", "<|eot_id|>", "<|eom_id|>"};
    for (size_t i = 0; i < MOTET_COUNT(names); i++)
        if (id >= 0 && id == motet_token_named(tokenizer, names[i])) return true;
    return false;
}
