#include "cli/help.h"

#include "util/params.h"

#include <stdlib.h>
#include <string.h>

enum { INDENT = 28, WIDTH = 100 };

/* Two columns, the second wrapped. */
static void add_entry(char **help, const char *term, const char *text)
{
    int column = INDENT;
    append_text(help, "  %-*s", INDENT - 2, term);
    while (*text) {
        int length = (int)strcspn(text, " ");
        if (column > INDENT && column + 1 + length > WIDTH) append_text(help, "\n%*s", column = INDENT, "");
        append_text(help, " %.*s", length, text);
        column += 1 + length;
        text += length + strspn(text + length, " ");
    }
    append_text(help, "\n");
}

static void add_flag(char **help, const char *name, const char *value, const char *text)
{
    const char *brief = options_short_form(name);
    char *term = format_text("%s%s--%s %s", brief ? brief : "", brief ? ", " : "", name, value ? value : "");
    add_entry(help, term, text);
    free(term);
}

static void add_param(char **help, const motet_param_info *info)
{
    static const char *const values[] = {[MOTET_PARAM_INTEGER] = "N",
                                         [MOTET_PARAM_NUMBER] = "X",
                                         [MOTET_PARAM_TEXT] = "TEXT",
                                         [MOTET_PARAM_CHOICE] = "NAME",
                                         [MOTET_PARAM_PATH] = "PATH"};
    char *facts = NULL;
    if (info->type == MOTET_PARAM_CHOICE) append_text(&facts, "%s", info->choices);
    if (info->type == MOTET_PARAM_INTEGER || info->type == MOTET_PARAM_NUMBER)
        append_text(&facts, "%.16g to %.16g", info->min, info->max);
    if (info->type != MOTET_PARAM_FLAG && info->fallback && *info->fallback)
        append_text(&facts, "%sdefault %s", facts ? "; " : "", info->fallback);
    char *text = facts ? format_text("%s [%s]", info->help, facts) : format_text("%s", info->help);
    add_flag(help, info->name, values[info->type], text);
    free(text);
    free(facts);
}

static void add_table(char **help, const cli_command *command, const char *table)
{
    const motet_param_info *info;
    for (size_t i = 0; table && (info = motet_task_param(table, i)); i++)
        if (options_is_flag(command, info)) add_param(help, info);
}

static void add_aliases(char **help)
{
    append_text(help, "\nThe flags of HeartMuLa's reference script:\n");
    for (const cli_alias *alias = cli_aliases; alias->name; alias++) {
        char *text = format_text("--%s%s", alias->ours, ends_with(alias->name, "_ms") ? ", in milliseconds" : "");
        add_flag(help, alias->name, NULL, text);
        free(text);
    }
}

char *help_for_command(const cli_command *command)
{
    char *help = format_text("Usage: motet %s %s\n\n%s.\n", command->name, command->usage, command->summary);
    if (command->remark) append_text(&help, "%s\n", command->remark);
    if (command->default_model) append_text(&help, "The default model is %s.\n", command->default_model);
    if (command->flags || command->task) append_text(&help, "\nFlags:\n");
    for (const cli_flag *flag = command->flags; flag && flag->name; flag++)
        add_flag(&help, flag->name, flag->value, flag->help);
    add_table(&help, command, command->task);
    add_table(&help, command, command->input);

    append_text(&help, "\nCommon flags:\n");
    for (const cli_flag *flag = cli_common_flags; flag->name; flag++)
        if (!command->ignores_model || !same_text(flag->name, "model"))
            add_flag(&help, flag->name, flag->value, flag->help);
    add_table(&help, command, "engine");
    if (!command->ignores_model) add_table(&help, command, "model");
    if (same_text(command->task, "sing")) add_aliases(&help);
    return help;
}

char *help_for_program(const cli_command *const *commands, size_t n_commands)
{
    char *help = format_text("Usage: motet COMMAND [FLAG...]\n\nCommands:\n");
    for (size_t i = 0; i < n_commands; i++) append_text(&help, "  %-12s%s\n", commands[i]->name, commands[i]->summary);
    append_text(&help, "\nmotet COMMAND --help lists a command's flags, and motet --version prints the version.\n\n"
                       "To hear something with no download, from a miniature that plays but does not sing:\n"
                       "  motet sing -m mini --tags major,organ -o first.flac\n");
    return help;
}
