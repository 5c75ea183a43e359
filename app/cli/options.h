/* The command line. A command's flags are its own few, and the parameters of its task, the model and the engine. */
#pragma once

#include "util/util.h"

typedef struct session session;

/* A flag that the command handles itself. It hides the library's parameter of the same name. */
typedef struct {
    const char *name;
    const char *value; /* What --help calls it. NULL if it takes none; in brackets if it may be left out. */
    const char *help;
} cli_flag;

typedef struct {
    const char *name, *summary;
    const char *remark; /* More for its own --help, or NULL. */
    const char *usage;  /* What follows the name. */
    const char *task;   /* Or NULL. */
    const char *input;  /* The table of settings for what the task works on, such as "image"; or NULL. */
    const char *default_model;
    const char *operand; /* The task's parameter that words with no flag stand for, or NULL if it takes none. */
    bool ignores_model;
    bool chooses_models;   /* It may use several, so it needs no -m and sets up each one itself. */
    const cli_flag *flags; /* Up to one with no name; or NULL. */
    motet_status (*run)(session *run, motet_error *err);
} cli_command;

typedef struct {
    const char *name;
    char *value;       /* "true" for a flag that takes none; "" for one that was left out. */
    const char *table; /* Whose parameter it is; NULL for the command's own. */
} cli_setting;

typedef struct {
    const cli_command *command;
    cli_setting *settings;
    size_t n_settings;
    char *operands;            /* Joined by spaces; NULL if there are none. */
    const char **operand_list; /* The same, one by one. */
    size_t n_operands;
} cli_options;

/* Checks every value against its table. Free the options even after a failure. */
motet_status options_parse(const cli_command *command, char *const *words, size_t n_words, cli_options *options,
                           motet_error *err);
/* The last value given for a flag, or NULL. */
const char *options_get(const cli_options *options, const char *name);
/* Sets those of a table's parameters that were given as flags. */
motet_status options_apply(const cli_options *options, const char *table, motet_params *params, motet_error *err);
void options_free(cli_options *options);

/* ---- For --help ---- */

extern const cli_flag cli_common_flags[];

/* The reference script's name for one of our flags. */
typedef struct {
    const char *name, *ours;
} cli_alias;
extern const cli_alias cli_aliases[];

bool options_is_flag(const cli_command *command, const motet_param_info *info);
/* "-o" for "output"; NULL if the flag has no short form. */
const char *options_short_form(const char *name);
