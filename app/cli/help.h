/* The text of --help, from the same tables that the flags are checked by. It is yours. */
#pragma once

#include "cli/options.h"

char *help_for_program(const cli_command *const *commands, size_t n_commands);
char *help_for_command(const cli_command *command);

/* ---- For the man page and the completions, which say the same ---- */

typedef enum { HELP_OWN, HELP_COMMON, HELP_ALIAS } help_group;

typedef struct {
    help_group group;
    const char *name;
    const char *value;   /* As in cli_flag. */
    const char *choices; /* Separated by spaces; or NULL. */
    char *text;          /* With its range and default. */
} help_flag;

typedef struct {
    help_flag *items; /* By group. */
    size_t count;
} help_flags;

help_flags help_flags_of(const cli_command *command);
void help_flags_free(help_flags *flags);
/* The sentences between a command's usage and its flags. */
char *help_about(const cli_command *command);
/* Such as "Common flags". */
const char *help_heading(help_group group);
