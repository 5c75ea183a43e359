/* The images under a folder. */
#pragma once

#include "util/util.h"

typedef struct {
    char **names; /* Relative to the folder, in the order of their bytes. That of an unreadable folder is among them. */
    size_t n_names;
} image_list;

/* Takes each file that has a picture's extension or first bytes. Leaves out hidden files and folders, `excluded`, and
 * any other folder of Motet's results. Follows links, but enters no folder twice, nor one that holds `folder`. Free the
 * list even after a failure. */
motet_status image_list_scan(const char *folder, const char *excluded, image_list *list, motet_error *err);
void image_list_add(image_list *list, const char *name);
void image_list_free(image_list *list);

/* For qsort, on an array of strings. */
int compare_names(const void *a, const void *b);
