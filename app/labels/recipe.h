/* All that a saved result depends on, but for its image and its threshold, so that a rerun can tell whether it still
 * holds. Nothing here opens or downloads the model. */
#pragma once

#include "util/util.h"

/* The parameters are for "segment", "image" and "model". Yours. */
json_t *recipe_new(const char *model_name, json_t *instructions, json_t *phrases, const motet_params *task,
                   const motet_params *image, const motet_params *model);
/* The name of a setting in which they differ, or NULL. */
const char *recipe_difference(const json_t *wanted, const json_t *saved);
