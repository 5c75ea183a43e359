/* What was found in one image, as JSON. docs/segment.md lists the keys. */
#pragma once

#include "util/util.h"

/* With no answers yet. `facts` are motet_image_describe's. */
json_t *result_new(const char *image_name, const json_t *facts, int n_slots, double threshold);
/* The events of a job then go to result_add_event. `instruction` may be NULL. */
void result_add_answer(json_t *result, const char *instruction);
void result_add_event(json_t *result, const motet_event *event);
/* NULL unless the file holds a whole result, with its masks, in this version of the format. Yours. */
json_t *result_load(const char *path);
/* Drops the instances that do not score above it. */
void result_raise_threshold(json_t *result, double threshold);

/* Lists that share their members with the result, which may be an answer instead. Yours. */
json_t *result_phrases(const json_t *result);
/* Each instance is a pair: its phrase's text, and itself. */
json_t *result_instances(const json_t *result);
/* Whether a phrase has filled its slots, and whether an answer was cut. */
bool result_is_full(const json_t *result);
bool result_is_cut(const json_t *result);

int result_width(const json_t *result);
int result_height(const json_t *result);
/* [height][width], 0 or 1. Yours. */
uint8_t *result_mask(const json_t *result, const json_t *instance);
