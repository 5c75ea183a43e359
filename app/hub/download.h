/* Bringing one file into the cache: locked, resumed and checked. */
#pragma once

#include "hub/client.h"

/* Whether the cache has the file, by its size. */
bool hub_seems_stored(const hub_client *client, const hub_repo *repo, const hub_file *file);
/* Reads a stored file, and deletes it if its hash is wrong. Advances the client's progress. */
motet_status hub_check_stored(hub_client *client, const hub_repo *repo, hub_file *file, motet_error *err);
/* The bytes that must still arrive. */
int64_t hub_bytes_missing(const hub_client *client, const hub_repo *repo, const hub_file *file);
/* Downloads the file unless it is stored, and links it into the snapshot. Advances the client's progress. */
motet_status hub_download(hub_client *client, const hub_repo *repo, const hub_file *file, motet_error *err);
