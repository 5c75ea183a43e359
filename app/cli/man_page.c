#include "cli/man_page.h"

#include "cli/help.h"

#include <stdlib.h>

static const char OPENING[] =
    ".SH NAME\n"
    "motet \\- songs, speech, masks and text from open models\n"
    ".SH SYNOPSIS\n"
    ".nf\n"
    "\\fBmotet\\fR \\fICOMMAND\\fR [\\fIFLAG\\fR...]\n"
    "\\fBmotet \\-\\-help\\fR | \\fB\\-\\-version\\fR | \\fB\\-\\-man\\fR\n"
    "\\fBmotet \\-\\-completions\\fR bash|zsh|fish\n"
    ".fi\n"
    ".SH DESCRIPTION\n"
    "Results go to standard output, and progress and notes to standard error.\n"
    "Without \\fB\\-m\\fR, a command downloads its default model from Hugging Face.\n"
    "The miniature, \\fB\\-m mini\\fR, is installed with Motet: it plays, but does not sing.\n";

static const char CLOSING[] =
    ".SH ENVIRONMENT\n"
    ".TP\n.B MOTET_CACHE\nWhere converted models go.\n"
    ".TP\n.B MOTET_API_KEY\nThe key that the server's clients must send.\n"
    ".TP\n.B MOTET_KERNELS\nLimits Motet's own CPU kernels; \\fBstock\\fR turns them off.\n"
    ".TP\n.B MOTET_GGML_LOG\nIf set, ggml's log goes to standard error.\n"
    ".TP\n.B HF_*\nAs for Hugging Face's tools.\n"
    ".SH EXIT STATUS\n"
    ".TP\n.B 0\nDone.\n"
    ".TP\n.B 1\nThe disk, memory, the network or the device failed.\n"
    ".TP\n.B 2\nBad usage, input, model or output path.\n"
    ".TP\n.B 130\nInterrupted.\n"
    ".SH EXAMPLES\n"
    "motet sing \\-m mini \\-\\-tags major,organ \\-o first.flac\n"
    ".SH SEE ALSO\n"
    "The whole manual is in \\fIshare/doc/motet\\fR, under the folder that Motet is installed in.\n";

/* Text that roff is to print as it is. */
static void add_text(char **page, const char *text)
{
    for (const char *c = text; *c; c++) {
        bool starts_line = c == text || c[-1] == '\n';
        if (*c == '\\') append_text(page, "\\e");
        else if (*c == '-') append_text(page, "\\-");
        else if (*c == '\'') append_text(page, "\\(aq");
        else append_text(page, "%s%c", *c == '.' && starts_line ? "\\&" : "", *c);
    }
}

static void add_flag(char **page, const help_flag *flag)
{
    const char *brief = options_short_form(flag->name);
    append_text(page, ".TP\n\\fB");
    if (brief) append_text(page, "\\%s\\fR, \\fB", brief);
    append_text(page, "\\-\\-");
    add_text(page, flag->name);
    if (flag->value) {
        append_text(page, " \\fI");
        add_text(page, flag->value);
    }
    append_text(page, "\\fR\n");
    add_text(page, flag->text);
    append_text(page, "\n");
}

static void add_group(char **page, const cli_command *command, help_group group)
{
    help_flags flags = help_flags_of(command);
    for (size_t i = 0; i < flags.count; i++) {
        const help_flag *flag = &flags.items[i];
        if (flag->group != group) continue;
        if (group == HELP_ALIAS && flag[-1].group != group) append_text(page, ".PP\n%s:\n", help_heading(group));
        add_flag(page, flag);
    }
    help_flags_free(&flags);
}

static void add_command(char **page, const cli_command *command)
{
    char *about = help_about(command);
    append_text(page, ".SS motet %s\n\\fBmotet %s\\fR ", command->name, command->name);
    add_text(page, command->usage);
    append_text(page, "\n.PP\n");
    add_text(page, about);
    add_group(page, command, HELP_OWN);
    add_group(page, command, HELP_ALIAS);
    free(about);
}

char *man_page(const cli_command *const *commands, size_t n_commands)
{
    char *page =
        format_text(".TH MOTET 1 \"\" \"Motet %s\" \"User Commands\"\n.nh\n.ad l\n%s", motet_version(), OPENING);
    append_text(&page, ".SH COMMANDS\n");
    for (size_t i = 0; i < n_commands; i++) add_command(&page, commands[i]);
    append_text(&page, ".SH COMMON FLAGS\nEvery command accepts these, even where they have no effect.\n");
    add_group(&page, &(cli_command){0}, HELP_COMMON);
    append_text(&page, "%s", CLOSING);
    return page;
}
