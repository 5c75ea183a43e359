/* Taking a model's files out of the hub's cache, and no others. */
#pragma once

#include "util/util.h"

/* `sources` are the model's repositories, its own first, as hub_repo_to_json gives them. Whatever another revision or
 * another model there needs stays. Adds to *n_freed. It may be done again after a failure. */
motet_status hub_discard(const char *cache, const json_t *sources, int64_t *n_freed, motet_error *err);
