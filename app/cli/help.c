#include "cli/help.h"

#include "util/params.h"

#include <stdlib.h>
#include <string.h>

enum { INDENT = 28, WIDTH = 100 };

/* ---- What there is to say ---- */

static void add_flag(help_flags *flags, help_flag flag)
{
    flags->items = array_with_room(flags->items, flags->count, sizeof flag);
    flags->items[flags->count++] = flag;
}

static void add_own(help_flags *flags, help_group group, const cli_flag *own)
{
    add_flag(flags, (help_flag){group, own->name, own->value, NULL, format_text("%s", own->help)});
}

static void add_param(help_flags *flags, help_group group, const motet_param_info *info)
{
    static const char *const values[] = {[MOTET_PARAM_INTEGER] = "N",
                                         [MOTET_PARAM_NUMBER] = "X",
                                         [MOTET_PARAM_TEXT] = "TEXT",
                                         [MOTET_PARAM_CHOICE] = "NAME",
                                         [MOTET_PARAM_PATH] = "PATH"};
    const char *choices = info->type == MOTET_PARAM_CHOICE ? info->choices : NULL;
    char *facts = NULL;
    if (choices) append_text(&facts, "%s", choices);
    if (info->type == MOTET_PARAM_INTEGER || info->type == MOTET_PARAM_NUMBER)
        append_text(&facts, "%.16g to %.16g", info->min, info->max);
    if (info->type != MOTET_PARAM_FLAG && info->fallback && *info->fallback)
        append_text(&facts, "%sdefault %s", facts ? "; " : "", info->fallback);
    char *text = facts ? format_text("%s [%s]", info->help, facts) : format_text("%s", info->help);
    add_flag(flags, (help_flag){group, info->name, values[info->type], choices, text});
    free(facts);
}

static void add_table(help_flags *flags, help_group group, const cli_command *command, const char *table)
{
    const motet_param_info *info;
    for (size_t i = 0; table && (info = motet_task_param(table, i)); i++)
        if (options_is_flag(command, info)) add_param(flags, group, info);
}

help_flags help_flags_of(const cli_command *command)
{
    help_flags flags = {0};
    for (const cli_flag *own = command->flags; own && own->name; own++) add_own(&flags, HELP_OWN, own);
    add_table(&flags, HELP_OWN, command, command->task);
    add_table(&flags, HELP_OWN, command, command->input);

    for (const cli_flag *common = cli_common_flags; common->name; common++)
        if (!command->ignores_model || !same_text(common->name, "model")) add_own(&flags, HELP_COMMON, common);
    add_table(&flags, HELP_COMMON, command, "engine");
    if (!command->ignores_model) add_table(&flags, HELP_COMMON, command, "model");

    for (const cli_alias *alias = cli_aliases; same_text(command->task, "sing") && alias->name; alias++) {
        char *text = format_text("--%s%s", alias->ours, ends_with(alias->name, "_ms") ? ", in milliseconds" : "");
        add_flag(&flags, (help_flag){.group = HELP_ALIAS, .name = alias->name, .text = text});
    }
    return flags;
}

void help_flags_free(help_flags *flags)
{
    for (size_t i = 0; i < flags->count; i++) free(flags->items[i].text);
    free(flags->items);
}

char *help_about(const cli_command *command)
{
    char *about = format_text("%s.\n", command->summary);
    if (command->remark) append_text(&about, "%s\n", command->remark);
    if (command->default_model) append_text(&about, "The default model is %s.\n", command->default_model);
    return about;
}

const char *help_heading(help_group group)
{
    static const char *const headings[] = {[HELP_OWN] = "Flags",
                                           [HELP_COMMON] = "Common flags",
                                           [HELP_ALIAS] = "The flags of HeartMuLa's reference script"};
    return headings[group];
}

/* ---- As plain text ---- */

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

char *help_for_command(const cli_command *command)
{
    char *about = help_about(command);
    char *help = format_text("Usage: motet %s %s\n\n%s", command->name, command->usage, about);
    help_flags flags = help_flags_of(command);
    for (size_t i = 0; i < flags.count; i++) {
        const help_flag *flag = &flags.items[i];
        if (!i || flag->group != flag[-1].group) append_text(&help, "\n%s:\n", help_heading(flag->group));
        const char *brief = options_short_form(flag->name);
        char *term = format_text("%s%s--%s %s", brief ? brief : "", brief ? ", " : "", flag->name,
                                 flag->value ? flag->value : "");
        add_entry(&help, term, flag->text);
        free(term);
    }
    help_flags_free(&flags);
    free(about);
    return help;
}

char *help_for_program(const cli_command *const *commands, size_t n_commands)
{
    char *help = format_text("Usage: motet COMMAND [FLAG...]\n\nCommands:\n");
    for (size_t i = 0; i < n_commands; i++) append_text(&help, "  %-12s%s\n", commands[i]->name, commands[i]->summary);
    append_text(&help,
                "\nmotet COMMAND --help lists a command's flags, and motet --version prints the version.\n"
                "motet --man prints the man page, and motet --completions SHELL a script for bash, zsh or fish.\n\n"
                "To hear something with no download, from a miniature that plays but does not sing:\n"
                "  motet sing -m mini --tags major,organ -o first.flac\n");
    return help;
}
