/* What the cache's writer and its list share. */
#pragma once

#include "weights/source.h"

/* Keys that only the cache's files have: the paths of the weights that one was made from, and a stamp of them all. */
#define MOTET_KEY_SOURCE_FILES "motet.source_files"
#define MOTET_KEY_FILES_STAMP "motet.source_files_stamp"
/* Whoever converts into a file holds a lock of the same name with this after it. */
#define MOTET_LOCK_ENDING ".lock"

/* *folder is yours. MOTET_IO if no variable names one. */
motet_status motet_cache_folder(char **folder, motet_error *err);
