/* The files that are built into the program: the web page's, and the OpenAPI file. cmake/embed.cmake writes them. */
#pragma once

#include <stddef.h>

typedef struct {
    const char *name, *bytes;
    size_t n_bytes;
} asset;

/* By its file's name, with no folder; or NULL. */
const asset *asset_named(const char *name);
