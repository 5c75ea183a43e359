#include "cli/completions.h"

#include "cli/help.h"

#include <stdlib.h>
#include <string.h>

/* A script is its opening, a line for each command, its middle, each command's flags, and its closing. */
typedef struct {
    const char *name;
    const char *opening, *middle, *closing;
    const char *after_flags;
    void (*list_command)(char **script, const cli_command *command);
    void (*before_flags)(char **script, const cli_command *command);
    void (*add_flag)(char **script, const cli_command *command, const help_flag *flag);
} dialect;

static bool takes_path(const help_flag *flag)
{
    static const char *const kinds[] = {"FILE", "PATH", "DIR", "FOLDER", "MODEL", "CODES", ".npy"};
    for (size_t i = 0; flag->value && i < COUNT(kinds); i++)
        if (strstr(flag->value, kinds[i])) return true;
    return false;
}

/* What to offer as a flag's value, besides any paths. */
static const char *words_for(const help_flag *flag)
{
    if (same_text(flag->name, "model")) return "mini";
    return flag->choices ? flag->choices : "";
}

/* One word of a script. `special` characters get a backslash, for whatever reads the word after the shell has. */
static void add_word(char **script, const char *text, const char *special)
{
    append_text(script, "'");
    for (const char *c = text; *c; c++) {
        if (*c == '\'') append_text(script, "'\\''");
        else append_text(script, "%s%c", strchr(special, *c) ? "\\" : "", *c);
    }
    append_text(script, "'");
}

/* ---- bash ---- */

static void bash_list_command(char **script, const cli_command *command)
{
    append_text(script, " %s", command->name);
}

static void bash_before_flags(char **script, const cli_command *command)
{
    append_text(script, "    %s)\n", command->name);
    if (command->operand) append_text(script, "        paths=yes\n");
}

static void bash_add_flag(char **script, const cli_command *command, const help_flag *flag)
{
    (void)command;
    const char *brief = options_short_form(flag->name);
    append_text(script, "        _motet_flag --%s '%s'", flag->name, brief ? brief : "");
    if (flag->value) append_text(script, " '%s' '%s'", words_for(flag), takes_path(flag) ? "yes" : "");
    append_text(script, "\n");
}

static const dialect BASH = {
    .name = "bash",
    .opening =
        "# NAME SHORT [WORDS PATHS]: a flag, and what its value may be if it takes one.\n"
        "_motet_flag() {\n"
        "    flags+=\" $1\"\n"
        "    if [[ $# -gt 2 && ($previous == \"$1\" || $previous == \"${2:-$1}\") ]]; then words=$3 paths=$4; fi\n"
        "}\n\n"
        "_motet() {\n"
        "    local current=$2 previous=$3 flags= words= paths=\n"
        "    if [[ $previous == = ]]; then previous=${COMP_WORDS[COMP_CWORD - 2]}; fi\n"
        "    local commands='help",
    .middle = "'\n    case $((COMP_CWORD > 1)):${COMP_WORDS[1]} in\n"
              "    0:* | 1:help) words=$commands flags='--help --version --man --completions' ;;\n"
              "    1:--completions) words='bash zsh fish' ;;\n"
              "    esac\n"
              "    ((COMP_CWORD > 1)) && case ${COMP_WORDS[1]} in\n",
    .after_flags = "        ;;\n",
    .closing =
        "    esac\n"
        "    if [[ $current == -* ]]; then words=$flags paths=; fi\n"
        "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$current\")\n"
        "    if [[ $paths ]]; then mapfile -t -O ${#COMPREPLY[@]} COMPREPLY < <(compgen -f -- \"$current\"); fi\n"
        "}\n\n"
        "complete -o filenames -F _motet motet\n",
    .list_command = bash_list_command,
    .before_flags = bash_before_flags,
    .add_flag = bash_add_flag,
};

/* ---- zsh ---- */

static void zsh_list_command(char **script, const cli_command *command)
{
    append_text(script, "    %s:", command->name);
    add_word(script, command->summary, "\\");
    append_text(script, "\n");
}

static void zsh_before_flags(char **script, const cli_command *command)
{
    append_text(script, "%s)\n    _arguments -S%s", command->name, command->operand ? " '*:file:_files'" : "");
}

/* Any flag may be repeated. */
static void zsh_add_flag(char **script, const cli_command *command, const help_flag *flag)
{
    (void)command;
    const char *brief = options_short_form(flag->name), *joint = flag->value ? "=" : "";
    if (brief) append_text(script, " \\\n        '*'{%s,--%s%s}'['", brief, flag->name, joint);
    else append_text(script, " \\\n        '*--%s%s['", flag->name, joint);
    add_word(script, flag->text, "\\[]:");
    append_text(script, "']");
    if (flag->value)
        append_text(script, "%s:value:{_motet_value \"%s\" %s}", flag->value[0] == '[' ? ":" : "", words_for(flag),
                    takes_path(flag) ? "yes" : "");
    append_text(script, "'");
}

static const dialect ZSH = {
    .name = "zsh",
    .opening = "#compdef motet\n\n"
               "# WORDS [PATHS]\n"
               "_motet_value() {\n"
               "    _alternative \"words:value:($1)\" ${2:+files:file:_files}\n"
               "}\n\n"
               "local -a subcommands=(\n",
    .middle = ")\n"
              "if [[ $CURRENT == 2 || $words[2] == help ]]; then\n"
              "    _describe command subcommands\n"
              "    return\n"
              "fi\n"
              "shift words\n"
              "((CURRENT--))\n"
              "case $words[1] in\n",
    .after_flags = "\n    ;;\n",
    .closing = "esac\n",
    .list_command = zsh_list_command,
    .before_flags = zsh_before_flags,
    .add_flag = zsh_add_flag,
};

/* ---- fish ---- */

static void fish_list_command(char **script, const cli_command *command)
{
    append_text(script, "complete -c motet -n '__fish_is_first_arg; or __motet_runs help' -a %s -d ", command->name);
    add_word(script, command->summary, "\\");
    append_text(script, "\n");
}

static void fish_before_flags(char **script, const cli_command *command)
{
    if (command->operand) append_text(script, "complete -c motet -n '__motet_runs %s' -F\n", command->name);
}

static void fish_add_flag(char **script, const cli_command *command, const help_flag *flag)
{
    const char *brief = options_short_form(flag->name);
    append_text(script, "complete -c motet -n '__motet_runs %s' -l %s", command->name, flag->name);
    if (brief) append_text(script, " -s %s", brief + 1);
    if (flag->value) append_text(script, " %s -a '%s'", takes_path(flag) ? "-r -F" : "-x", words_for(flag));
    append_text(script, " -d ");
    add_word(script, flag->text, "\\");
    append_text(script, "\n");
}

static const dialect FISH = {
    .name = "fish",
    .opening = "function __motet_runs\n"
               "    set -l words (commandline -opc)\n"
               "    test \"$words[2]\" = $argv[1]\n"
               "end\n\n"
               "complete -c motet -f\n",
    .middle = "\n",
    .after_flags = "\n",
    .closing = "",
    .list_command = fish_list_command,
    .before_flags = fish_before_flags,
    .add_flag = fish_add_flag,
};

/* ---- Any of them ---- */

static char *script_in(const dialect *shell, const cli_command *const *commands, size_t n_commands)
{
    char *script = format_text("%s", shell->opening);
    for (size_t i = 0; i < n_commands; i++) shell->list_command(&script, commands[i]);
    append_text(&script, "%s", shell->middle);
    for (size_t i = 0; i < n_commands; i++) {
        help_flags flags = help_flags_of(commands[i]);
        shell->before_flags(&script, commands[i]);
        for (size_t f = 0; f < flags.count; f++)
            if (flags.items[f].group != HELP_ALIAS) shell->add_flag(&script, commands[i], &flags.items[f]);
        append_text(&script, "%s", shell->after_flags);
        help_flags_free(&flags);
    }
    append_text(&script, "%s", shell->closing);
    return script;
}

char *completions_for(const char *shell, const cli_command *const *commands, size_t n_commands)
{
    static const dialect *const dialects[] = {&BASH, &ZSH, &FISH};
    for (size_t i = 0; i < COUNT(dialects); i++)
        if (same_text(shell, dialects[i]->name)) return script_in(dialects[i], commands, n_commands);
    return NULL;
}
