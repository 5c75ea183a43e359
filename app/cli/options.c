#include "cli/options.h"

#include "util/params.h"
#include "util/spelling.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

const cli_flag cli_common_flags[] = {
    {"model", "MODEL", "a folder, a GGUF file, a Hugging Face name, or mini"},
    {"json", NULL, "print the result as JSON"},
    {"quiet", NULL, "print no progress and no notes"},
    {"help", NULL, "print this"},
    {0},
};

const cli_alias cli_aliases[] = {
    {"model_path", "model"},
    {"save_path", "output"},
    {"max_audio_length_ms", "max-seconds"},
    {"topk", "top-k"},
    {"cfg_scale", "guidance"},
    {"mula_device", "device"},
    {"codec_device", "codec-device"},
    {"mula_dtype", "weights"},
    {"codec_dtype", "codec-weights"},
    {"lazy_load", "low-memory"},
    {0},
};

static const char *const short_forms[][2] = {{"-m", "model"}, {"-o", "output"}, {"-h", "help"}};
/* Every command accepts these, so that a script can pass them to any. */
static const char *const accepted_everywhere[] = {"seed", "trace", "replay"};

/* ---- Finding flags ---- */

typedef struct {
    const char *name, *table;
    enum { NO_VALUE, OPTIONAL_VALUE, VALUE } takes;
} flag_kind;

static const cli_flag *find_own(const cli_flag *flags, const char *name)
{
    while (flags && flags->name && !same_text(flags->name, name)) flags++;
    return flags && flags->name ? flags : NULL;
}

bool options_is_flag(const cli_command *command, const motet_param_info *info)
{
    if (same_text(info->name, "task")) return false;    /* The command is the task. */
    if (same_text(info->name, "phrases")) return false; /* They are given one by one. */
    if (same_text(info->name, "written") || same_text(info->name, "history")) return false; /* For chat clients. */
    return !param_is_array(info) && !same_text(info->name, command->operand) && !find_own(command->flags, info->name);
}

const char *options_short_form(const char *name)
{
    for (size_t i = 0; i < COUNT(short_forms); i++)
        if (same_text(name, short_forms[i][1])) return short_forms[i][0];
    return NULL;
}

/* Offers `guess` each flag that is not the one. */
static bool find_flag(const cli_command *command, const char *name, flag_kind *kind, spelling *guess)
{
    const cli_flag *lists[] = {command->flags, cli_common_flags};
    for (size_t i = 0; i < COUNT(lists); i++) {
        for (const cli_flag *own = lists[i]; own && own->name; own++) {
            *kind = (flag_kind){own->name, NULL,
                                !own->value            ? NO_VALUE
                                : own->value[0] == '[' ? OPTIONAL_VALUE
                                                       : VALUE};
            if (same_text(own->name, name)) return true;
            spelling_offer(guess, own->name);
        }
    }
    const char *tables[] = {command->task, command->input, "model", "engine"};
    for (size_t t = 0; t < COUNT(tables); t++) {
        const motet_param_info *info;
        for (size_t i = 0; tables[t] && (info = motet_task_param(tables[t], i)); i++) {
            if (!options_is_flag(command, info)) continue;
            *kind = (flag_kind){info->name, tables[t], info->type == MOTET_PARAM_FLAG ? NO_VALUE : VALUE};
            if (same_text(info->name, name)) return true;
            spelling_offer(guess, info->name);
        }
    }
    for (size_t i = 0; i < COUNT(accepted_everywhere); i++) {
        *kind = (flag_kind){accepted_everywhere[i], "sing", VALUE};
        if (same_text(kind->name, name)) return true;
    }
    return false;
}

/* `spelt` is a flag as it was typed, less any "=value". */
static motet_status identify(const cli_command *command, const char *spelt, flag_kind *kind, motet_error *err)
{
    bool is_long = spelt[1] == '-';
    spelling guess = {.typed = spelt + (is_long ? 2 : 1)};
    const char *name = is_long ? guess.typed : NULL;
    for (size_t i = 0; i < COUNT(short_forms); i++)
        if (same_text(spelt, short_forms[i][0])) name = short_forms[i][1];
    for (const cli_alias *alias = cli_aliases; alias->name; alias++)
        if (same_text(name, alias->name)) name = alias->ours;

    if (find_flag(command, name, kind, &guess)) return MOTET_OK;
    if (guess.best) return REFUSE(err, "%s has no flag %s; did you mean --%s?", command->name, spelt, guess.best);
    return REFUSE(err, "%s has no flag %s; see motet %s --help", command->name, spelt, command->name);
}

/* ---- Values ---- */

/* From the reference script's spelling, or from another unit, to ours. Anything else is left for the table to refuse.
 * Yours. */
static char *translate(const char *spelt, const char *value)
{
    static const char *const types[][2] = {
        {"float32", "f32"}, {"fp32", "f32"}, {"float16", "f16"}, {"fp16", "f16"}, {"bfloat16", "bf16"}};
    static const char *const truths[][2] = {{"true", "true"}, {"yes", "true"},    {"y", "true"},   {"t", "true"},
                                            {"1", "true"},    {"false", "false"}, {"no", "false"}, {"n", "false"},
                                            {"f", "false"},   {"0", "false"}};
    char *end;
    double number = strtod(value, &end);
    if (same_text(spelt, "--max_audio_length_ms") && end > value && !*end) return format_text("%.15g", number / 1000);
    if (same_text(spelt, "--memory-limit") && size_from_text(value) >= 1)
        return format_text("%.0f", size_from_text(value));
    for (size_t i = 0; ends_with(spelt, "_dtype") && i < COUNT(types); i++)
        if (strcasecmp(value, types[i][0]) == 0) return format_text("%s", types[i][1]);
    for (size_t i = 0; same_text(spelt, "--lazy_load") && i < COUNT(truths); i++)
        if (strcasecmp(value, truths[i][0]) == 0) return format_text("%s", truths[i][1]);
    return format_text("%s", value);
}

static motet_status check_setting(const cli_setting *setting, const char *spelt, motet_error *err)
{
    motet_params *scratch;
    TRY(motet_params_new(setting->table, &scratch, err));
    motet_status status = motet_params_set(scratch, setting->name, setting->value, err);
    /* The message starts with our name for the flag, which may not be the one that was typed. */
    if (status != MOTET_OK && !same_text(spelt + 2, setting->name)) error_prefix(err, "%s", spelt);
    motet_params_free(scratch);
    return status;
}

/* Not "-", a negative number, or text such as "- milk". */
static bool looks_like_flag(const char *word)
{
    size_t n_dashes = strspn(word, "-");
    return same_text(word, "--") || ((n_dashes == 1 || n_dashes == 2) && isalpha((unsigned char)word[n_dashes]));
}

/* `next` is the following word, or NULL. */
static motet_status add_setting(cli_options *options, const char *spelt, const char *value, const char *next,
                                bool *took_next, motet_error *err)
{
    flag_kind kind;
    TRY(identify(options->command, spelt, &kind, err));
    if (value && kind.takes == NO_VALUE && !kind.table) return REFUSE(err, "%s takes no value", spelt);
    *took_next =
        !value && next && !looks_like_flag(next) && (kind.takes != NO_VALUE || same_text(spelt, "--lazy_load"));
    if (*took_next) value = next;
    if (!value && kind.takes == VALUE) return REFUSE(err, "%s needs a value", spelt);
    if (!value) value = kind.takes == NO_VALUE ? "true" : "";

    cli_setting *setting = &options->settings[options->n_settings++];
    *setting = (cli_setting){.name = kind.name, .value = translate(spelt, value), .table = kind.table};
    return kind.table ? check_setting(setting, spelt, err) : MOTET_OK;
}

static motet_status add_operand(cli_options *options, const char *word, motet_error *err)
{
    const cli_command *command = options->command;
    if (!command->operand)
        return REFUSE(err, "\"%s\" follows no flag; quote a value that has spaces. Usage: motet %s %s", word,
                      command->name, command->usage);
    options->operand_list[options->n_operands] = word;
    append_text(&options->operands, "%s%s", options->n_operands++ ? " " : "", word);
    return MOTET_OK;
}

motet_status options_parse(const cli_command *command, char *const *words, size_t n_words, cli_options *options,
                           motet_error *err)
{
    *options = (cli_options){.command = command, .settings = zeroed(n_words, sizeof *options->settings)};
    options->operand_list = zeroed(n_words, sizeof *options->operand_list);
    motet_status status = MOTET_OK;
    bool flags_over = false;
    for (size_t i = 0; status == MOTET_OK && i < n_words && !options_get(options, "help"); i++) {
        const char *word = words[i], *equals = strchr(word, '=');
        if (flags_over || !looks_like_flag(word)) {
            status = add_operand(options, word, err);
        } else if (same_text(word, "--")) {
            flags_over = true;
        } else {
            char *spelt = allocated(strndup(word, strcspn(word, "=")));
            bool took_next = false;
            status = add_setting(options, spelt, equals ? equals + 1 : NULL, i + 1 < n_words ? words[i + 1] : NULL,
                                 &took_next, err);
            i += took_next;
            free(spelt);
        }
    }
    return status;
}

const char *options_get(const cli_options *options, const char *name)
{
    for (size_t i = options->n_settings; i--;)
        if (same_text(options->settings[i].name, name)) return options->settings[i].value;
    return NULL;
}

motet_status options_apply(const cli_options *options, const char *table, motet_params *params, motet_error *err)
{
    for (size_t i = 0; i < options->n_settings; i++) {
        const cli_setting *setting = &options->settings[i];
        if (setting->table && param_find(table, setting->name))
            TRY(motet_params_set(params, setting->name, setting->value, err));
    }
    return MOTET_OK;
}

void options_free(cli_options *options)
{
    for (size_t i = 0; i < options->n_settings; i++) free(options->settings[i].value);
    free(options->settings);
    free(options->operands);
    free(options->operand_list);
    *options = (cli_options){0};
}
