#include "labels/scan.h"

#include "image/picture.h"
#include "io/files.h"
#include "io/ledger.h"
#include "util/interrupt.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    const char *root;
    image_list *images;
    image_list folders, links; /* Links wait, so that a folder goes by its own name if it has one. */
    json_t *entered;           /* Its keys are devices and inodes. */
} scanner;

int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void image_list_add(image_list *list, const char *name)
{
    list->names = array_with_room(list->names, list->n_names, sizeof *list->names);
    list->names[list->n_names++] = format_text("%s", name);
}

void image_list_free(image_list *list)
{
    for (size_t i = 0; i < list->n_names; i++) free(list->names[i]);
    free(list->names);
    *list = (image_list){0};
}

/* False if it has been entered before, or is missing. */
static bool enter(scanner *scan, const char *path)
{
    struct stat info;
    if (stat(path, &info) != 0) return false;
    char *key = format_text("%jx:%jx", (uintmax_t)info.st_dev, (uintmax_t)info.st_ino);
    bool is_new = !json_object_get(scan->entered, key);
    json_object_set_new(scan->entered, key, json_true());
    free(key);
    return is_new;
}

/* Such a file is reported if it turns out to be no picture, where any other is passed over. */
static bool is_named_as_picture(const char *name)
{
    static const char *const extensions[] = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".heic", ".heif", ".avif"};
    for (size_t i = 0; i < COUNT(extensions); i++)
        if (ends_with(name, extensions[i])) return true;
    return false;
}

static void sort_out(scanner *scan, const char *name)
{
    char *path = path_join(scan->root, name);
    struct stat info;
    bool is_reached = stat(path, &info) == 0, is_file = is_reached && S_ISREG(info.st_mode);
    if (is_reached && S_ISDIR(info.st_mode))
        image_list_add(lstat(path, &info) == 0 && S_ISLNK(info.st_mode) ? &scan->links : &scan->folders, name);
    else if ((is_file || !is_reached) && (is_named_as_picture(name) || picture_file_has_magic(path)))
        image_list_add(scan->images, name);
    free(path);
}

/* If it cannot, errno says why. */
static bool list_folder(scanner *scan, const char *path, const char *name)
{
    struct dirent **entries;
    int n_entries = scandir(path, &entries, NULL, alphasort);
    if (n_entries < 0) return false;
    for (int i = 0; i < n_entries; i++) {
        char *inner = path_join(name, entries[i]->d_name);
        if (entries[i]->d_name[0] != '.' && !interrupted()) sort_out(scan, inner);
        free(inner);
        free(entries[i]);
    }
    free(entries);
    return true;
}

static void visit(scanner *scan, const char *name)
{
    char *path = path_join(scan->root, name), *mark = path_join(path, LEDGER_NAME);
    if (access(mark, F_OK) != 0 && enter(scan, path) && !list_folder(scan, path, name))
        image_list_add(scan->images, name);
    free(mark);
    free(path);
}

motet_status image_list_scan(const char *folder, const char *excluded, image_list *list, motet_error *err)
{
    *list = (image_list){0};
    scanner scan = {.root = folder, .images = list, .entered = allocated(json_object())};
    char *above = format_text("%s", folder);
    while (enter(&scan, above)) append_text(&above, "/..");
    free(above);
    enter(&scan, excluded);

    motet_status status = MOTET_OK;
    if (!list_folder(&scan, folder, ""))
        status = REFUSE(err, "cannot read %s: %s; check the path", folder, strerror(errno));
    for (size_t n_folders = 0, n_links = 0; n_folders < scan.folders.n_names || n_links < scan.links.n_names;)
        visit(&scan, n_folders < scan.folders.n_names ? scan.folders.names[n_folders++] : scan.links.names[n_links++]);
    if (list->n_names) qsort(list->names, list->n_names, sizeof *list->names, compare_names);
    image_list_free(&scan.folders);
    image_list_free(&scan.links);
    json_decref(scan.entered);
    return interrupted() ? CANCELLED(err) : status;
}
