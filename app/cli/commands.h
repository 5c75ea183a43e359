/* The commands. To add one, declare it here and list it in main.c. */
#pragma once

#include "cli/session.h"

extern const cli_command sing_command, render_command, ask_command, tokenize_command;
extern const cli_command transcribe_command, say_command, talk_command, segment_command;
extern const cli_command batch_command, serve_command;
extern const cli_command pull_command, cache_command, convert_command, inspect_command, bench_command;
