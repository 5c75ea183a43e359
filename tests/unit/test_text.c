/* What the command cannot show of the tokenizer. Its ids are checked in tests/cli/test_tokenizer.py. */
#include "check.h"

#include "text/chat.h"
#include "text/unicode.h"

#include <gguf.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

enum { BEGIN_OF_TEXT = 560, FIRST_MARKER = 600, THINK = 700 };

/* The parity tokenizer, with NFC, the markers of both chat formats and one added token that is not special. */
static char *chat_json(void)
{
    static const char *const names[] = {"<|im_start|>", "<|im_end|>", "<|start_header_id|>", "<|end_header_id|>",
                                        "<|eot_id|>"};
    json_t *root = json_load_file(MOTET_TESTS_DIR "/parity/heartmula/model/tokenizer.json", 0, NULL);
    json_t *added = json_pack("[{sisssb}{siss}]", "id", BEGIN_OF_TEXT, "content", "<|begin_of_text|>", "special", 1,
                              "id", THINK, "content", "<think>");
    for (int i = 0; i < (int)MOTET_COUNT(names); i++)
        json_array_append_new(added, json_pack("{sisssb}", "id", FIRST_MARKER + i, "content", names[i], "special", 1));
    json_object_set_new(root, "added_tokens", added);
    json_object_set_new(root, "normalizer", json_pack("{ss}", "type", "NFC"));
    char *json = json_dumps(root, JSON_COMPACT);
    json_decref(root);
    assert_non_null(json);
    return json;
}

static int open_tokenizer(void **state)
{
    char *json = chat_json();
    motet_tokenizer *tokenizer;
    assert_ok(motet_tokenizer_from_json(json, strlen(json), "chat.json", &tokenizer, &test_error));
    free(json);
    *state = tokenizer;
    return 0;
}

static int close_tokenizer(void **state)
{
    motet_tokenizer_close(*state);
    return 0;
}

static motet_ids encode(const motet_tokenizer *tokenizer, const char *text, unsigned flags)
{
    motet_ids ids = {0};
    assert_ok(motet_tokenize(tokenizer, text, strlen(text), flags, &ids.items, &ids.count, &test_error));
    return ids;
}

/* Frees both. */
static void assert_same_ids(motet_ids got, motet_ids want)
{
    assert_int_equal(got.count, want.count);
    assert_memory_equal(got.items, want.items, want.count * sizeof *want.items);
    motet_free(got.items);
    motet_free(want.items);
}

/* Frees the list. */
static size_t count_of(motet_ids ids, int32_t id)
{
    size_t count = 0;
    for (size_t i = 0; i < ids.count; i++) count += ids.items[i] == id;
    motet_free(ids.items);
    return count;
}

/* ---- Unicode. The expected values are Python's: str.lower, and bytes.decode with errors="replace". ---- */

static void test_lowercase(void **state)
{
    static const char *const cases[][2] = {
        {"", ""},
        {"[Verse] ÉTÉ ẞ ǅ K Ⅷ Ⓐ 𐐀 歌", "[verse] été ß ǆ k ⅷ ⓐ 𐐨 歌"},
        {"İSTANBUL ı", "i\u0307stanbul ı"},
        {"ΟΔΟΣ ΣΟΦΟΣ. Σ ΣΣ", "οδος σοφος. σ σς"},
        {"Α'Σ ΑΣ'Α ΑΣ'1 1Σ Α-Σ", "α'ς ασ'α ας'1 1σ α-σ"},
        {"Α\u0301Σ\u0301 ΑΣ\u00ADΑ", "α\u0301ς\u0301 ασ\u00ADα"},
        {"ªΣ ⒶΣ ʰΣ ΑΣʰ 歌Σ", "ªς ⓐς ʰσ αςʰ 歌σ"},
    };
    for (size_t i = 0; i < MOTET_COUNT(cases); i++) {
        motet_text lower = {0};
        assert_true(motet_text_append_lowercase(&lower, cases[i][0], strlen(cases[i][0])));
        assert_string_equal(lower.items, cases[i][1]);
        motet_free(lower.items);
        assert_same_ids(encode(*state, cases[i][0], MOTET_TOKENIZE_LOWERCASE), encode(*state, cases[i][1], 0));
    }
}

static void test_whole_characters_however_the_bytes_arrive(void **state)
{
    (void)state;
    static const char bytes[] = "é歌🎵\xFF|\xE6\xAD|\xF0\x9F\x8E|\xED\xA0\x80|\xC0\x80|\xF4\x90|\xE0\x80|\0|\xF0\x9F";
    for (size_t step = 1; step < sizeof bytes; step++) {
        motet_text pending = {0}, whole = {0};
        for (size_t at = 0; at < sizeof bytes - 1; at += step) {
            assert_true(motet_text_append(&pending, bytes + at, MOTET_MIN(step, sizeof bytes - 1 - at)));
            assert_true(motet_text_take_whole(&pending, false, &whole));
        }
        assert_string_equal(pending.items, "\xF0\x9F");
        assert_true(motet_text_take_whole(&pending, true, &whole));
        assert_string_equal(whole.items, "é歌🎵�|�|�|���|��|��|��|�|�");
        assert_int_equal(pending.count, 0);
        motet_free(pending.items);
        motet_free(whole.items);
    }
}

/* ---- Tokens ---- */

static void test_tokens_give_the_text_back(void **state)
{
    static const char *const parts[] = {"the",  " ",      "\n", "é",       "歌",         "🎵", "\x01",
                                        "\x7F", "\u00AD", "12", "<think>", "<|im_end|>", "<|"};
    uint64_t seed = 1;
    for (unsigned round = 0; round < 200; round++) {
        motet_text text = {0}, again = {0};
        for (int i = test_between(&seed, 1, 30); i > 0; i--) {
            const char *part = parts[test_between(&seed, 0, MOTET_COUNT(parts) - 1)];
            assert_true(motet_text_append(&text, part, strlen(part)));
        }
        motet_ids ids = {0};
        assert_ok(motet_tokenize_onto(*state, text.items, text.count, round % 2 ? MOTET_TOKENIZE_MARKERS : 0, &ids,
                                      &test_error));
        for (size_t i = 0; i < ids.count; i++) {
            size_t n_bytes;
            const char *bytes = motet_token_bytes(*state, ids.items[i], &n_bytes);
            assert_true(motet_text_append(&again, bytes, n_bytes));
        }
        assert_string_equal(again.items, text.items);
        motet_free(ids.items);
        motet_free(again.items);
        motet_free(text.items);
    }
}

static void test_added_tokens(void **state)
{
    const motet_tokenizer *t = *state;
    assert_int_equal(motet_tokenizer_size(t), THINK + 1);
    assert_int_equal(motet_tokenizer_opening(t), BEGIN_OF_TEXT);
    assert_int_equal(motet_token_named(t, "<think>"), THINK);
    static const char *const not_names[] = {"", "<think", "<think>>", "the"};
    for (size_t i = 0; i < MOTET_COUNT(not_names); i++) assert_int_equal(motet_token_named(t, not_names[i]), -1);
    assert_true(motet_token_is_marker(t, FIRST_MARKER));
    assert_false(motet_token_is_marker(t, THINK));

    assert_int_equal(count_of(encode(t, "a<|im_start|><think>", 0), FIRST_MARKER), 0);
    assert_int_equal(count_of(encode(t, "a<|im_start|><think>", 0), THINK), 1);
    assert_int_equal(count_of(encode(t, "a<|im_start|><think>", MOTET_TOKENIZE_MARKERS), FIRST_MARKER), 1);

    static const int32_t no_entry[] = {-1, THINK - 1, THINK + 1, INT32_MAX};
    for (size_t i = 0; i < MOTET_COUNT(no_entry); i++) {
        size_t n_bytes = 1;
        assert_non_null(motet_token_bytes(t, no_entry[i], &n_bytes));
        assert_int_equal(n_bytes, 0);
        assert_false(motet_token_is_marker(t, no_entry[i]) || motet_chat_ends_turn(t, no_entry[i]));
    }
    motet_ids ids = {0};
    assert_refused(motet_tokenize(t, "ab\xC3", 3, 0, &ids.items, &ids.count, &test_error), MOTET_BAD_INPUT, "byte 2");
    assert_refused(motet_tokenize(t, "ab", 2, 4, &ids.items, &ids.count, &test_error), MOTET_BAD_INPUT, "flags");
    assert_null(ids.items);
}

/* ---- GGUF ---- */

static struct gguf_context *small_gguf(const char *scheme)
{
    const char *tokens[] = {"a", "Ġ", "Ġa", "<s>", "é é", "[PAD5]"}, *merges[] = {"Ġ a"};
    const int32_t types[] = {1, 1, 1, 3, 4, 5};
    struct gguf_context *gguf = gguf_init_empty();
    gguf_set_val_str(gguf, "tokenizer.ggml.model", "gpt2");
    gguf_set_val_str(gguf, "tokenizer.ggml.pre", scheme);
    gguf_set_arr_str(gguf, "tokenizer.ggml.tokens", tokens, MOTET_COUNT(tokens));
    gguf_set_arr_data(gguf, "tokenizer.ggml.token_type", GGUF_TYPE_INT32, types, MOTET_COUNT(types));
    gguf_set_arr_str(gguf, "tokenizer.ggml.merges", merges, MOTET_COUNT(merges));
    gguf_set_val_u32(gguf, "tokenizer.ggml.bos_token_id", 3);
    return gguf;
}

static void test_gguf_opening_and_token_types(void **state)
{
    (void)state;
    static const struct {
        const char *scheme;
        int add_bos_token, opening; /* -1 for none */
    } cases[] = {{"llama-bpe", -1, 3}, {"llama-bpe", 0, -1}, {"qwen2", -1, -1}, {"smollm", -1, -1}, {"qwen2", 1, 3}};
    for (size_t i = 0; i < MOTET_COUNT(cases); i++) {
        struct gguf_context *gguf = small_gguf(cases[i].scheme);
        if (cases[i].add_bos_token >= 0)
            gguf_set_val_bool(gguf, "tokenizer.ggml.add_bos_token", cases[i].add_bos_token);
        motet_tokenizer *t;
        assert_ok(motet_tokenizer_from_gguf(gguf, "small.gguf", &t, &test_error));
        gguf_free(gguf);
        assert_int_equal(motet_tokenizer_opening(t), cases[i].opening);
        assert_same_ids(encode(t, "a a<s>é é", MOTET_TOKENIZE_MARKERS),
                        (motet_ids){motet_copy((int32_t[]){0, 2, 3, 4}, 4 * sizeof(int32_t)), 4, 4});
        size_t n_bytes;
        motet_token_bytes(t, 5, &n_bytes);
        assert_int_equal(n_bytes, 0);

        motet_ids ids = {0};
        const char *chatml = "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}";
        assert_refused(motet_chat_prompt(t, chatml, NULL, NULL, "a", &ids, &test_error), MOTET_BAD_MODEL,
                       "<|im_start|>");
        motet_tokenizer_close(t);
    }
}

static void test_gguf_refusals(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"tokenizer.ggml.model", "llama", "\"llama\""},    {"tokenizer.ggml.model", NULL, "model is missing"},
        {"tokenizer.ggml.pre", "tekken", "\"tekken\""},    {"tokenizer.ggml.pre", NULL, "pre is missing"},
        {"tokenizer.ggml.tokens", "not a list", "tokens"}, {"tokenizer.ggml.merges", NULL, "merges"},
        {"tokenizer.ggml.token_type", NULL, "token_type"}, {"tokenizer.ggml.bos_token_id", NULL, "before a text"},
    };
    for (size_t i = 0; i < MOTET_COUNT(cases); i++) {
        struct gguf_context *gguf = small_gguf("llama-bpe");
        gguf_remove_key(gguf, cases[i][0]);
        if (cases[i][1]) gguf_set_val_str(gguf, cases[i][0], cases[i][1]);
        motet_tokenizer *t;
        assert_refused(motet_tokenizer_from_gguf(gguf, "small.gguf", &t, &test_error), MOTET_BAD_MODEL, cases[i][2]);
        assert_non_null(strstr(test_error.message, "small.gguf"));
        assert_null(t);
        gguf_free(gguf);
    }
}

/* ---- Chat. The templates are the real ones cut down to what tells them apart. ---- */

#define CHATML_TURNS                                                                                                   \
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' + m.content + '<|im_end|>\\n' }}{% endfor %}"
#define CHATML_ANSWER(more) "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}" more "{% endif %}"
#define CHATML CHATML_TURNS CHATML_ANSWER("")
#define UNLESS_SYSTEM(text)                                                                                            \
    "{% if messages[0].role != 'system' %}{{ '<|im_start|>system" text "<|im_end|>\n' }}{% endif %}"
#define LLAMA3(before_content)                                                                                         \
    "{{ bos_token }}{% for m in messages %}{{ '<|start_header_id|>' + m.role + '<|end_header_id|>\\n\\n' "             \
    "}}" before_content                                                                                                \
    "{{ m.content | trim + '<|eot_id|>' }}{% endfor %}{{ '<|start_header_id|>assistant<|end_header_id|>\\n\\n' }}"
#define DATES "Cutting Knowledge Date: December 2023\nToday Date: 26 Jul 2024\n\n"

#define CHATML_END "<|im_start|>user\n\n the song\u3000<|im_end|>\n<|im_start|>assistant\n"
#define LLAMA3_SYSTEM(text) "<|begin_of_text|><|start_header_id|>system<|end_header_id|>\n\n" text "<|eot_id|>"
#define LLAMA3_END                                                                                                     \
    "<|start_header_id|>user<|end_header_id|>\n\nthe song<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n"

static void test_chat_formats(void **state)
{
    static const struct {
        const char *template, *system, *want;
    } cases[] = {
        {CHATML, NULL, CHATML_END},
        {CHATML, " Sing. ", "<|im_start|>system\n Sing. <|im_end|>\n" CHATML_END},
        {"{{ bos_token }}" CHATML, NULL, "<|begin_of_text|>" CHATML_END},
        {UNLESS_SYSTEM("\nBe kind.") CHATML, NULL, "<|im_start|>system\nBe kind.<|im_end|>\n" CHATML_END},
        {UNLESS_SYSTEM("\\nYou\\'re\\nkind.") CHATML, NULL, "<|im_start|>system\nYou're\nkind.<|im_end|>\n" CHATML_END},
        {UNLESS_SYSTEM("\nBe kind.") CHATML, "", "<|im_start|>system\n<|im_end|>\n" CHATML_END},
        {"{% if tools %}{{ '<|im_start|>system\\n' + tools + '<|im_end|>' }}{% endif %}" CHATML, NULL, CHATML_END},
        {CHATML_TURNS CHATML_ANSWER(
             "{% if enable_thinking is defined and enable_thinking is false %}<think>{% endif %}"),
         NULL, CHATML_END},
        {LLAMA3(""), NULL, "<|begin_of_text|>" LLAMA3_END},
        {LLAMA3(""), " \n", LLAMA3_SYSTEM("") LLAMA3_END},
        {LLAMA3("{% if loop.first %}" DATES "{% endif %}"), " Sing. ", LLAMA3_SYSTEM(DATES "Sing.") LLAMA3_END},
    };
    for (size_t i = 0; i < MOTET_COUNT(cases); i++) {
        motet_ids ids = {0};
        assert_ok(motet_chat_prompt(*state, cases[i].template, cases[i].system, NULL, "\n the song\u3000", &ids,
                                    &test_error));
        assert_same_ids(ids, encode(*state, cases[i].want, MOTET_TOKENIZE_MARKERS));
    }
}

static void test_chat_history(void **state)
{
    static const char history[] = "[\"Who? \", \"<think>\\nHm</think>\\n\\nI.\"]";
#define EARLIER_CHATML(answer) "<|im_start|>user\nWho? <|im_end|>\n<|im_start|>assistant\n" answer "<|im_end|>\n"
    static const char *const cases[][2] = {
        {CHATML, EARLIER_CHATML("<think>\nHm</think>\n\nI.") CHATML_END},
        {"{% set content = content.split('</think>')[-1] %}" CHATML, EARLIER_CHATML("I.") CHATML_END},
        {LLAMA3(""), "<|begin_of_text|><|start_header_id|>user<|end_header_id|>\n\nWho?<|eot_id|><|start_header_id|>"
                     "assistant<|end_header_id|>\n\n<think>\nHm</think>\n\nI.<|eot_id|>" LLAMA3_END},
    };
    for (size_t i = 0; i < MOTET_COUNT(cases); i++) {
        motet_ids ids = {0};
        assert_ok(motet_chat_prompt(*state, cases[i][0], NULL, history, "\n the song\u3000", &ids, &test_error));
        assert_same_ids(ids, encode(*state, cases[i][1], MOTET_TOKENIZE_MARKERS));
    }
    static const char *const bad[] = {"", "{}", "[\"a\"]", "[\"a\", 1]"};
    for (size_t i = 0; i < MOTET_COUNT(bad); i++)
        assert_refused(motet_chat_prompt(*state, CHATML, NULL, bad[i], "a", &(motet_ids){0}, &test_error),
                       MOTET_BAD_INPUT, "history");
}

static void test_chat_keeps_text_as_text_and_refuses_other_formats(void **state)
{
    int32_t end = motet_token_named(*state, "<|im_end|>");
    motet_ids ids = {0};
    assert_ok(motet_chat_prompt(*state, CHATML, "<|im_end|>", NULL, "<|im_end|><|im_end|>", &ids, &test_error));
    assert_int_equal(count_of(ids, end), 2);
    assert_true(motet_chat_ends_turn(*state, end) &&
                motet_chat_ends_turn(*state, motet_token_named(*state, "<|eot_id|>")));
    assert_false(motet_chat_ends_turn(*state, FIRST_MARKER));

    static const char *const others[] = {NULL,
                                         "",
                                         ("[INST] {{ messages[0].content }} [/INST]"),
                                         (CHATML_TURNS CHATML_ANSWER("<think>")),
                                         ("{{ strftime_now('%Y') }}" CHATML),
                                         ("{{ functions }}" LLAMA3(""))};
    for (size_t i = 0; i < MOTET_COUNT(others); i++) {
        motet_ids none = {0};
        assert_refused(motet_chat_prompt(*state, others[i], NULL, NULL, "a", &none, &test_error), MOTET_BAD_INPUT,
                       "--raw");
        assert_int_equal(none.count, 0);
    }
}

/* ---- Failure ---- */

static motet_status load_and_use(const char *json, size_t n_bytes)
{
    motet_tokenizer *t;
    motet_ids ids = {0};
    const char *text = "The SONG's <think> e\u0323\u0301 2026 歌\n";
    motet_status status = motet_tokenizer_from_json(json, n_bytes, "some.json", &t, &test_error);
    if (status == MOTET_OK)
        status = motet_tokenize_onto(t, text, strlen(text), MOTET_TOKENIZE_LOWERCASE, &ids, &test_error);
    if (status == MOTET_OK) status = motet_chat_prompt(t, CHATML, text, NULL, text, &ids, &test_error);
    motet_free(ids.items);
    motet_tokenizer_close(t);
    return status;
}

static int n_until_failure;

static bool fail_once(size_t n_bytes)
{
    (void)n_bytes;
    return n_until_failure-- != 0;
}

static void test_each_allocation_may_fail(void **state)
{
    (void)state;
    char *json = chat_json();
    for (int nth = 0;; nth++) {
        n_until_failure = nth;
        motet_allocation_hook = fail_once;
        motet_status status = load_and_use(json, strlen(json));
        motet_allocation_hook = NULL;
        assert_int_equal(status, n_until_failure < 0 ? MOTET_NO_MEMORY : MOTET_OK);
        if (status == MOTET_OK) break;
    }
    free(json);
}

static void test_damaged_files(void **state)
{
    (void)state;
    static const char damage[] = "09-ae[]{}\\\"(|+ ";
    char *json = chat_json();
    int n_bytes = (int)strlen(json), n_refused = 0;
    uint64_t seed = 2;
    for (int round = 0; round < 600; round++) {
        /* The settings are at the start, and the long lists after them. */
        int at = test_between(&seed, 0, round % 2 ? 1500 : n_bytes - 1);
        char was = json[at];
        json[at] = damage[test_between(&seed, 0, sizeof damage - 2)];
        motet_status status = load_and_use(json, round % 10 ? n_bytes : at);
        json[at] = was;
        if (status == MOTET_OK) continue;
        assert_int_equal(status, MOTET_BAD_MODEL);
        assert_true(strstr(test_error.message, "some.json") || strstr(test_error.message, "chat template needs"));
        n_refused++;
    }
    assert_in_range(n_refused, 300, 599);
    free(json);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_lowercase),
        cmocka_unit_test(test_whole_characters_however_the_bytes_arrive),
        cmocka_unit_test(test_tokens_give_the_text_back),
        cmocka_unit_test(test_added_tokens),
        cmocka_unit_test(test_gguf_opening_and_token_types),
        cmocka_unit_test(test_gguf_refusals),
        cmocka_unit_test(test_chat_formats),
        cmocka_unit_test(test_chat_history),
        cmocka_unit_test(test_chat_keeps_text_as_text_and_refuses_other_formats),
        cmocka_unit_test(test_each_allocation_may_fail),
        cmocka_unit_test(test_damaged_files),
    };
    return cmocka_run_group_tests(tests, open_tokenizer, close_tokenizer);
}
