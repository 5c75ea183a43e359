/* motet(1), in roff, from the same tables as --help. */
#pragma once

#include "cli/options.h"

/* Yours. */
char *man_page(const cli_command *const *commands, size_t n_commands);
