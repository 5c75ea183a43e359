/* Scripts that complete commands, flags and their choices, from the same tables as --help. */
#pragma once

#include "cli/options.h"

/* Yours. NULL unless `shell` is "bash", "zsh" or "fish". */
char *completions_for(const char *shell, const cli_command *const *commands, size_t n_commands);
