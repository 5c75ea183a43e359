/* The list of targets, their promises, and their scratch folder. */
#include "fuzz.h"

#include "io/files.h"
#include "io/input.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const fuzz_target fuzz_targets[] = {
    {"safetensors", fuzz_safetensors},
    {"gguf", fuzz_gguf},
    {"config", fuzz_config},
    {"tokenizer", fuzz_tokenizer},
    {"npy", fuzz_npy},
    {"replay", fuzz_replay},
    {"batch", fuzz_batch},
    {"request", fuzz_request},
    {"media", fuzz_media},
    {0},
};

/* ---- Promises ---- */

motet_error fuzz_error;

void fuzz_fail(const char *promise, const char *file, int line)
{
    fprintf(stderr, "%s:%d: not so: %s\nThe last error: %s\n", file, line, promise, fuzz_error.message);
    abort();
}

bool fuzz_succeeded(motet_status status)
{
    REQUIRE(status == MOTET_OK || fuzz_error.message[0]);
    return status == MOTET_OK;
}

/* ---- Inputs ---- */

json_t *fuzz_next_json(const char **bytes, size_t *n_bytes)
{
    json_error_t end;
    json_t *json = *n_bytes && **bytes == '{' ? json_loadb(*bytes, *n_bytes, JSON_DISABLE_EOF_CHECK, &end) : NULL;
    size_t n_used = json ? (size_t)end.position : 0;
    n_used += json && n_used < *n_bytes && (*bytes)[n_used] == '\n';
    *bytes += n_used;
    *n_bytes -= n_used;
    return json;
}

bool fuzz_leads_outside(json_t *json)
{
    const char *text = json_string_value(json), *key;
    bool does = text && (text[0] == '/' || strstr(text, ".."));
    json_t *part;
    size_t i;
    json_array_foreach (json, i, part) does |= fuzz_leads_outside(part);
    json_object_foreach (json, key, part) does |= fuzz_leads_outside(part);
    return does;
}

/* ---- The scratch folder ---- */

static char *scratch;

static int remove_one(const char *path, const struct stat *about, int kind, struct FTW *where)
{
    (void)about, (void)kind, (void)where;
    return remove(path);
}

static void remove_scratch(void)
{
    nftw(scratch, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

void fuzz_begin(void)
{
    char *pattern = path_join(getenv("TMPDIR") ? getenv("TMPDIR") : P_tmpdir, "motet-fuzz-XXXXXX");
    REQUIRE(mkdtemp(pattern) && (scratch = realpath(pattern, NULL)) && chdir(scratch) == 0);
    free(pattern);
    atexit(remove_scratch);
    /* With no cache, models are converted in memory. */
    static const char *const unset[] = {"MOTET_CACHE", "XDG_CACHE_HOME", "HOME"};
    for (size_t i = 0; i < COUNT(unset); i++) unsetenv(unset[i]);
    setenv("HF_HUB_OFFLINE", "1", true);
    setenv("PATH", scratch, true);
    setenv("TMPDIR", scratch, true);
}

void fuzz_write(const char *path, const void *bytes, size_t n_bytes, size_t length)
{
    unlink(path);
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    REQUIRE(file >= 0 && write(file, bytes, n_bytes) == (ssize_t)n_bytes);
    REQUIRE(length <= n_bytes || ftruncate(file, (off_t)length) == 0);
    close(file);
}

void fuzz_write_safetensors(const char *path, const json_t *header, const void *bytes, size_t n_bytes, size_t length)
{
    buffer file = {0};
    char *table = allocated(json_dumps(header, JSON_COMPACT));
    uint64_t n_table = strlen(table);
    buffer_add(&file, &n_table, sizeof n_table);
    buffer_add(&file, table, n_table);
    buffer_add(&file, bytes, n_bytes);
    fuzz_write(path, file.bytes, file.n_bytes, sizeof n_table + n_table + length);
    buffer_free(&file);
    free(table);
}

buffer fuzz_read(const char *path)
{
    buffer file = {0};
    REQUIRE(OK(input_read(path, &file.bytes, &file.n_bytes, &fuzz_error)));
    return file;
}

void fuzz_link(const char *target, const char *path)
{
    unlink(path);
    REQUIRE(make_parents(path) && symlink(target, path) == 0);
}
