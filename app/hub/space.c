#include "hub/space.h"

#include "cli/console.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

/* The library converts a model up to this size in memory, if its cache is full. */
static const int64_t IN_MEMORY_BYTES = 1 << 30;

size_words in_words(int64_t n_bytes)
{
    size_words words;
    double n = (double)n_bytes;
    if (n >= 1e9) snprintf(words.text, sizeof words.text, "%.2f GB", n / 1e9);
    else if (n >= 1e6) snprintf(words.text, sizeof words.text, "%.1f MB", n / 1e6);
    else snprintf(words.text, sizeof words.text, "%.1f kB", n / 1e3);
    return words;
}

/* Low, so that what would fit is not refused. The conversion checks again, exactly, and by then the download is safe.
 */
int64_t hub_converted_bytes(const hub_repo *repo, const char *type, bool always)
{
    static const struct {
        const char *type;
        double bits;
    } widths[] = {{"f32", 32},   {"f16", 16},   {"bf16", 16},  {"q8_0", 8.5},
                  {"q6_k", 6.5}, {"q5_k", 5.5}, {"q4_k", 4.5}, {"q4_0", 4.5}};
    int64_t n_stored = 0;
    for (size_t i = 0; i < repo->n_files; i++)
        if (hub_is_weights(repo->files[i].name)) n_stored += repo->files[i].n_bytes;
    /* Unless the hub has counted them, the values are taken to be of 32 bits. */
    bool is_counted = !repo->gguf && repo->n_values > 0 && repo->n_values <= (double)n_stored;
    double n_values = is_counted ? repo->n_values : (double)n_stored / 4;
    if (!type && !repo->gguf) type = "q8_0";
    for (size_t i = 0; i < COUNT(widths); i++)
        if (same_text(type, widths[i].type)) return (int64_t)(n_values * widths[i].bits / 8);
    return !repo->gguf || repo->speaks || always ? n_stored : 0;
}

typedef struct {
    dev_t device;
    int64_t n_free;
} disk;

/* The one that a path is on, or will be. Some network file systems report no sizes, and count as endless. */
static disk disk_of(const char *path)
{
    char *nearest = format_text("%s%s", *path == '/' ? "/" : "./", path);
    struct stat about = {0};
    for (char *slash; stat(nearest, &about) != 0 && (slash = strrchr(nearest + 1, '/'));) *slash = '\0';
    struct statvfs sizes;
    bool is_known = statvfs(nearest, &sizes) == 0 && sizes.f_blocks;
    free(nearest);
    return (disk){about.st_dev, is_known ? (int64_t)(sizes.f_bavail * sizes.f_frsize) : INT64_MAX};
}

static motet_status check_conversion(disk source, int64_t n_downloaded, const char *place, int64_t n_converted,
                                     const char *mover, motet_error *err)
{
    disk target = disk_of(place);
    bool is_shared = target.device == source.device;
    if (n_converted + (is_shared ? n_downloaded : 0) <= target.n_free) return MOTET_OK;
    return FAIL(err, MOTET_IO,
                "the download needs %s and its conversion about %s more, in %s, and %s has only %s of free space; make "
                "room (see motet cache), choose smaller --weights, or point %s%s to another disk",
                in_words(n_downloaded).text, in_words(n_converted).text, place,
                is_shared ? "the disk of both" : "that disk", in_words(target.n_free).text,
                is_shared ? "HF_HOME or " : "", mover);
}

motet_status hub_check_space(const char *cache, int64_t n_downloaded, int64_t n_converted, const hub_options *options,
                             motet_error *err)
{
    disk source = disk_of(cache);
    if (n_downloaded > source.n_free)
        return FAIL(err, MOTET_IO,
                    "the download needs %s, and %s has only %s of free space; make room, or set HF_HOME to another "
                    "disk",
                    in_words(n_downloaded).text, cache, in_words(source.n_free).text);
    if (!n_converted || options->conversion == HUB_CONVERTS_NEVER) return MOTET_OK;
    if (options->destination)
        return check_conversion(source, n_downloaded, options->destination, n_converted, options->mover, err);
    char *folder;
    if (n_converted <= IN_MEMORY_BYTES || motet_cache_list(&folder, NULL, NULL) != MOTET_OK) return MOTET_OK;
    motet_error why;
    motet_status status = check_conversion(source, n_downloaded, folder, n_converted, "MOTET_CACHE", &why);
    motet_free(folder);
    if (status == MOTET_OK) return status;
    if (options->conversion == HUB_CONVERTS_NOW) return FAIL(err, status, "%s", why.message);
    console_warn("Before the model can run: %s.", why.message);
    return MOTET_OK;
}
