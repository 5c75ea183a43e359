/* Which tokens may follow which: generation_config.json, and transformers' grammar of times. */
#include "models/whisper/whisper.h"
#include "stack/sample.h"

#include <stdio.h>
#include <string.h>

static void read_effort(const motet_config *config, motet_whisper_effort *effort)
{
    /* For Whisper alone, transformers does not count the prompt in this. */
    int max_length = motet_config_int(config, "max_length", MOTET_MAX_CONTEXT, 1, MOTET_MAX_CONTEXT);
    *effort = (motet_whisper_effort){
        .n_beams = motet_config_int(config, "num_beams", 1, 1, MOTET_MOST_BEAMS),
        .most_tokens = motet_config_int(config, "max_new_tokens", max_length, 1, MOTET_MAX_CONTEXT),
        .n_temperatures = 6,
        .temperatures = {0, 0.2, 0.4, 0.6, 0.8, 1},
        .most_compression = motet_config_number(config, "compression_ratio_threshold", 1.35, 0, 1e9),
        .least_log_probability = motet_config_number(config, "logprob_threshold", -1, -1e9, 0),
        .most_no_speech = motet_config_number(config, "no_speech_threshold", 0.6, 0, 1)};
    double own[MOTET_WHISPER_TEMPERATURES];
    int n_own = motet_config_numbers(config, "temperature", own, MOTET_COUNT(own), 0, 100);
    /* Some checkpoints save the default of 1, which counts only when they sample. */
    if (n_own == 0 || (n_own == 1 && own[0] && !motet_config_int(config, "do_sample", 0, 0, 1))) return;
    memcpy(effort->temperatures, own, n_own * sizeof *own);
    effort->n_temperatures = n_own;
}

static void read_languages(const motet_config *config, motet_whisper_rules *r)
{
    motet_config languages = motet_config_part(config, "lang_to_id"), tasks = motet_config_part(config, "task_to_id");
    r->is_multilingual = motet_config_int(config, "is_multilingual", languages.json != NULL, 0, 1);
    if (!r->is_multilingual) return;
    r->transcribe = motet_config_int(&tasks, "transcribe", MOTET_NEEDED, 0, r->vocab - 1);
    r->translate = motet_config_int(&tasks, "translate", MOTET_NEEDED, 0, r->vocab - 1);
    /* Older fine-tunings force the language at position 1, and the task at 2. */
    const json_t *list = json_object_get(config->json, "forced_decoder_ids");
    json_int_t forced[3] = {0};
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_int_t at = json_integer_value(json_array_get(json_array_get(list, i), 0));
        if (at == 1 || at == 2) forced[at] = json_integer_value(json_array_get(json_array_get(list, i), 1));
    }
    const char *task = motet_config_text(config, "task", NULL), *named = motet_config_text(config, "language", NULL);
    r->translates = task ? strcmp(task, "translate") == 0 : forced[2] == r->translate;
    r->language = named ? motet_language_named(named) : NULL;
    bool has_any = false;
    for (int i = 0; i < MOTET_N_LANGUAGES; i++) {
        char marker[16];
        snprintf(marker, sizeof marker, "<|%s|>", motet_languages[i].code);
        r->languages[i] = motet_config_int(&languages, marker, -1, -1, r->vocab - 1);
        has_any |= r->languages[i] >= 0;
        if (named ? strcmp(named, marker) == 0 : forced[1] == r->languages[i]) r->language = &motet_languages[i];
    }
    motet_config_require(config, has_any, "lang_to_id must give the languages' tokens");
    motet_config_require(config, !named || r->language, "language must be one of Whisper's");
}

void motet_whisper_read_rules(motet_plan *plan, int vocab, motet_whisper_rules *r)
{
    motet_config config = motet_config_open(plan, "generation_config.json");
    r->vocab = vocab;
    r->start = motet_config_int(&config, "decoder_start_token_id", MOTET_NEEDED, 0, vocab - 1);
    motet_config_require(&config, motet_config_ints(&config, "eos_token_id", &r->end, 1, 1, vocab - 3),
                         "eos_token_id must be given");
    r->no_times = motet_config_int(&config, "no_timestamps_token_id", MOTET_NEEDED, r->end + 1, vocab - 2);
    r->first_time = r->no_times + 1;
    r->last_opening_time = r->first_time + motet_config_int(&config, "max_initial_timestamp_index", vocab, 0, 1 << 22);
    r->n_bans = motet_config_ints(&config, "suppress_tokens", r->bans, MOTET_WHISPER_BANS, 0, vocab - 1);
    r->n_opening_bans =
        motet_config_ints(&config, "begin_suppress_tokens", r->opening_bans, MOTET_WHISPER_BANS, 0, vocab - 1);
    r->curbs_repeats = motet_config_number(&config, "repetition_penalty", 1, 0, 1e9) != 1 ||
                       motet_config_int(&config, "no_repeat_ngram_size", 0, 0, INT32_MAX);
    r->length_penalty = motet_config_number(&config, "length_penalty", 1, -10, 10);
    read_languages(&config, r);
    read_effort(&config, &r->effort);
}

static void ban_range(const motet_whisper_rules *r, int first, int end, float *scores)
{
    for (int id = first; id < MOTET_MIN(end, r->vocab); id++) scores[id] = -INFINITY;
}

/* A segment is a time, text, and a later time. The next may begin where it ended. */
static void ban_by_times(const motet_whisper_rules *r, const int32_t *ids, int n_ids, float *scores)
{
    int first = r->first_time, latest = n_ids - 1;
    while (latest >= 0 && ids[latest] < first) latest--;
    bool follows_time = n_ids && latest == n_ids - 1, has_closed = follows_time && n_ids > 1 && ids[n_ids - 2] < first;
    scores[r->no_times] = -INFINITY;
    if (has_closed) ban_range(r, 0, r->end, scores);
    else if (follows_time) ban_range(r, first, r->vocab, scores);
    if (latest >= 0) ban_range(r, first, ids[latest] + !has_closed, scores);
    if (n_ids == 0) ban_range(r, r->last_opening_time + 1, r->vocab, scores);
    if (n_ids == 0 || motet_log_total(scores + first, r->vocab - first) > motet_largest(scores, first))
        ban_range(r, 0, first, scores);
}

void motet_whisper_ban(const motet_whisper_rules *r, bool is_timed, const int32_t *ids, int n_ids, float *scores)
{
    for (int i = 0; i < r->n_bans; i++) scores[r->bans[i]] = -INFINITY;
    for (int i = 0; i < r->n_opening_bans && n_ids == 0; i++) scores[r->opening_bans[i]] = -INFINITY;
    if (is_timed) ban_by_times(r, ids, n_ids, scores);
}
