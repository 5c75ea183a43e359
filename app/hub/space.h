/* Whether the disks have room for a download, and for the conversion that follows it. */
#pragma once

#include "hub/hub.h"
#include "hub/repo.h"

typedef struct {
    char text[24];
} size_words;

/* Such as "6.64 GB". */
size_words in_words(int64_t n_bytes);

/* A low estimate of what a listed repository's weights take once they are converted to `type`, which may be NULL.
 * A GGUF counts only if it cannot run in place, or `always`. */
int64_t hub_converted_bytes(const hub_repo *repo, const char *type, bool always);
/* `cache` is the hub's. A conversion that would not fit is a failure if it is about to be made, and else a warning. */
motet_status hub_check_space(const char *cache, int64_t n_downloaded, int64_t n_converted, const hub_options *options,
                             motet_error *err);
