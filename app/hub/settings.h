/* The environment variables of Hugging Face's own tools. */
#pragma once

#include "util/util.h"

typedef struct {
    char *cache, *endpoint;
    char *token;                     /* Or NULL. */
    const char *ca_file, *ca_folder; /* NULL for the system's. */
    double stall_seconds;
    bool offline;
} hub_settings;

/* Free the settings even after a failure. */
motet_status hub_settings_read(hub_settings *settings, motet_error *err);
void hub_settings_free(hub_settings *settings);
