/* A model's settings, from a JSON object or from a GGUF's keys. A bad one fails the plan, and reads as a harmless
 * value meanwhile. */
#pragma once

#include "weights/plan.h"

#include <math.h>

typedef struct {
    motet_plan *plan;
    const char *origin;
    const json_t *json;
    const char *gguf_prefix; /* If set, keys are PREFIX.KEY in the source's GGUF. */
} motet_config;

/* The fallback of a key that must be there. */
#define MOTET_NEEDED NAN

/* Limits on what a config may ask for, far above real models. */
enum { MOTET_MAX_LAYERS = 512, MOTET_MAX_WIDTH = 1 << 17, MOTET_MAX_VOCAB = 1 << 22, MOTET_MAX_CONTEXT = 1 << 24 };

motet_config motet_config_open(motet_plan *plan, const char *side_file);
/* An inner object; its json is NULL if there is none. */
motet_config motet_config_part(const motet_config *config, const char *key);
double motet_config_number(const motet_config *config, const char *key, double fallback, double min, double max);
int motet_config_int(const motet_config *config, const char *key, double fallback, int min, int max);
/* One whole number, or a list of up to `limit`. Returns how many; 0 if the key is absent. */
int motet_config_ints(const motet_config *config, const char *key, int *values, int limit, int min, int max);
int motet_config_numbers(const motet_config *config, const char *key, double *values, int limit, double min,
                         double max);
const char *motet_config_text(const motet_config *config, const char *key, const char *fallback);
/* Fails the plan with "ORIGIN: <rule>" unless the condition holds. */
void motet_config_require(const motet_config *config, bool condition, const char *rule);
