/* The text of --help, from the same tables that the flags are checked by. It is yours. */
#pragma once

#include "cli/options.h"

char *help_for_program(const cli_command *const *commands, size_t n_commands);
char *help_for_command(const cli_command *command);
