/* The models that requests may name. Nothing is ever downloaded. Any thread may call these. */
#pragma once

#include "serve/problem.h"
#include "serve/settings.h"

#include <stdatomic.h>

typedef enum {
    NEED_SONG,
    NEED_TRANSCRIPT,
    NEED_TRANSLATION,
    NEED_SPEECH,
    NEED_TALK,
    NEED_ANSWER,
    NEED_MASKS,
    N_NEEDS
} model_need;

/* Once catalog_find has returned one, only `is_loaded` changes. */
typedef struct {
    char *name;   /* What requests call it. */
    char *source; /* What -m called it. */
    char *path;
    motet_params *settings;
    json_t *facts; /* motet_model_examine's. NULL until its files have been found. */
    atomic_bool is_loaded;
} served_model;

typedef struct catalog catalog;

/* Examines the models that were listed: one that is damaged or is no model fails, and one that is not downloaded yet is
 * only logged. Close the catalog even after a failure. */
motet_status catalog_open(const serve_settings *settings, catalog **models, motet_error *err);
/* NULL, "default" and the names of OpenAI's models stand for the first that meets the need. */
motet_status catalog_find(catalog *models, const char *name, model_need need, served_model **model, problem *p);
/* In OpenAI's shape, with those that are not downloaded too. Yours. */
json_t *catalog_list(catalog *models);
/* Whether each is in memory, as 0 or 1, by name. Yours. */
json_t *catalog_residents(const catalog *models);
void catalog_close(catalog *models);

bool model_can(const served_model *model, const char *task);
bool model_is_whisper(const served_model *model);
double model_size(const served_model *model, const char *name);
/* Puts the model's name in place of its path, which is not for clients to know. */
void model_hide_path(const served_model *model, motet_error *err);
