/* Asking the hub what a repository holds. */
#pragma once

#include "hub/client.h"

/* Fills in the commit, the licence, and the wanted files with their sizes and hashes, the weights last. */
motet_status hub_list(hub_client *client, hub_repo *repo, motet_error *err);
