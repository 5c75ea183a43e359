#include "faults.h"

#include "base/hash.h"
#include "base/os.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <ggml-backend.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_ALLOCATIONS = 1 << 16, PLACE_FRAMES = 9 };

typedef struct {
    uint64_t results, files;
    size_t n_descriptors, mapped_bytes;
} outcome;

static struct {
    size_t failing; /* From 1. The run with 0 fails nothing, and chooses what the others fail. */
    bool lasts;     /* Later allocations fail too, until a call reports it. */
    bool is_watched;
    size_t n_allocations, n_refused;
    uint64_t results;
} run;

static struct {
    bool thins;
    uint64_t number;
    struct {
        uint64_t hash;
        size_t count;
    } places[MOST_ALLOCATIONS];
    size_t chosen[MOST_ALLOCATIONS], n_chosen;
} survey;

static outcome unfailed;
static size_t mapped_bytes;

/* ---- Allocators ---- */

/* How many allocations have had this one's call stack, with it: in this scenario, or for Jansson's in all so far. */
static size_t count_place(bool is_json)
{
    void *frames[PLACE_FRAMES] = {0};
    backtrace(frames, PLACE_FRAMES);
    uint64_t hash = motet_hash(is_json ? 0 : survey.number, frames, sizeof frames), slot = hash % MOST_ALLOCATIONS;
    while (survey.places[slot].count && survey.places[slot].hash != hash) slot = (slot + 1) % MOST_ALLOCATIONS;
    survey.places[slot].hash = hash;
    return ++survey.places[slot].count;
}

static void consider(size_t allocation, bool is_json)
{
    assert_true(allocation < MOST_ALLOCATIONS);
    size_t count = survey.thins ? count_place(is_json) : 1;
    if (count == 1 || count == 10 || count == 100) survey.chosen[survey.n_chosen++] = allocation;
}

static bool decide(bool is_json)
{
    if (!run.is_watched) return true;
    size_t n = ++run.n_allocations;
    if (!run.failing) consider(n, is_json);
    if (!run.failing || n < run.failing || (n > run.failing && !run.lasts)) return true;
    run.n_refused++;
    errno = ENOMEM;
    return false;
}

static bool grant(size_t n_bytes)
{
    (void)n_bytes;
    return decide(false);
}

static void *allocate_json(size_t n_bytes)
{
    return decide(true) ? malloc(n_bytes) : NULL;
}

/* Takes the place of ggml's own, so that its allocators meet the failure that a full device gives them. */
MOTET_API ggml_backend_buffer_t ggml_backend_buft_alloc_buffer(ggml_backend_buffer_type_t buft, size_t size)
{
    static ggml_backend_buffer_t (*real)(ggml_backend_buffer_type_t, size_t);
    if (!real) *(void **)&real = dlsym(RTLD_NEXT, __func__);
    return grant(size) ? real(buft, size) : NULL;
}

/* The linker sends the library's calls here. NOLINTBEGIN(bugprone-reserved-identifier) */
__typeof__(mmap) __real_mmap, __wrap_mmap;
__typeof__(munmap) __real_munmap, __wrap_munmap;

void *__wrap_mmap(void *start, size_t n_bytes, int access, int flags, int descriptor, off_t offset)
{
    if (descriptor >= 0 && !grant(n_bytes)) return MAP_FAILED; /* Other pages have been asked for already. */
    void *mapped = __real_mmap(start, n_bytes, access, flags, descriptor, offset);
    if (mapped != MAP_FAILED) mapped_bytes += n_bytes;
    return mapped;
}

int __wrap_munmap(void *start, size_t n_bytes)
{
    mapped_bytes -= n_bytes;
    return __real_munmap(start, n_bytes);
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* ---- Checks ---- */

static void require(bool condition, const char *what, const char *otherwise)
{
    if (condition) return;
    print_error("with allocation %zu failing%s\n", run.failing, run.lasts ? ", and those after it" : "");
    run.is_watched = false;
    test_stop(what, otherwise, __FILE__, __LINE__);
}

/* The names and contents of what is in OUTPUTS; 0 if nothing is. */
static uint64_t hash_files(bool removes)
{
    motet_names names = {0};
    uint64_t hash = 0;
    assert_ok(motet_folder_list(OUTPUTS, &names, &test_error));
    for (size_t i = 0; i < names.count; i++) {
        char *path = motet_format(OUTPUTS "/%s", names.items[i]), *bytes;
        motet_file *file;
        assert_ok(motet_file_open(path, &file, &test_error));
        assert_ok(motet_file_read_all(file, SIZE_MAX, &bytes, &test_error));
        hash = motet_hash(motet_hash_text(hash, path), bytes, file->n_bytes);
        if (removes) unlink(path);
        motet_file_close(file);
        motet_free(bytes);
        motet_free(path);
    }
    motet_names_free(&names);
    return hash;
}

static size_t count_descriptors(void)
{
    motet_names names = {0};
    assert_ok(motet_folder_list("/proc/self/fd", &names, &test_error));
    size_t count = names.count;
    motet_names_free(&names);
    return count;
}

void begin_faults(void)
{
    run.is_watched = true;
}

void note_result(const void *bytes, size_t n_bytes)
{
    run.results = motet_hash(run.results, bytes, n_bytes);
}

void note_text(const char *text)
{
    run.results = motet_hash_text(run.results, text);
}

bool ran_short(motet_status status, const char *call)
{
    const char *message = test_error.message;
    if (status != MOTET_OK) {
        require(status == MOTET_NO_MEMORY && run.is_watched && run.n_refused, call, message);
        require(strstr(message, "out of memory") || strstr(message, "has no room"), call, message);
        run.is_watched = false;
        uint64_t files = hash_files(false);
        require(files == 0 || files == unfailed.files, call, "it left a file that is not whole");
    }
    test_error.message[0] = '\0';
    return status != MOTET_OK;
}

/* ---- Runs ---- */

static outcome run_once(void (*scenario)(const void *what), const void *what, size_t failing, bool lasts)
{
    run = (__typeof__(run)){.failing = failing, .lasts = lasts};
    scenario(what);
    run.is_watched = false;
    return (outcome){run.results, hash_files(true), count_descriptors(), mapped_bytes};
}

static void compare(outcome got)
{
    require(run.n_refused, "the scenario", "it made fewer allocations this time");
    require(got.results == unfailed.results, "the results", "they differ");
    require(got.files == unfailed.files, "the files", "they differ");
    require(got.n_descriptors == unfailed.n_descriptors, "a descriptor", "it leaked");
    require(got.mapped_bytes == unfailed.mapped_bytes, "a mapping", "it leaked");
}

void fail_allocations(void (*scenario)(const void *what), const void *what, size_t n_quick, bool is_long)
{
    const char *extent = motet_os_env("MOTET_TEST_ALLOCATIONS");
    bool is_thorough = extent;
    if (!is_thorough && !n_quick) skip();
    motet_allocation_hook = grant;
    json_set_alloc_funcs(allocate_json, free);
    hash_files(true);
    survey.number++;
    survey.n_chosen = 0;
    survey.thins = is_long && !(extent && strcmp(extent, "all") == 0);
    unfailed = run_once(scenario, what, 0, false);
    size_t n_allocations = run.n_allocations;
    size_t n_tried = is_thorough ? survey.n_chosen : MOTET_MIN(n_quick, survey.n_chosen);
    assert_true(n_tried > 0 && (unfailed.results || unfailed.files));
    for (size_t i = 0; i < n_tried; i++) {
        size_t failing = survey.chosen[(2 * i + 1) * survey.n_chosen / (2 * n_tried)];
        compare(run_once(scenario, what, failing, true));
        /* If the library went on after the first, it may go another way when that one fails alone. */
        if (run.n_refused > 1) compare(run_once(scenario, what, failing, false));
    }
    print_message("tried %zu of %zu allocations\n", n_tried, n_allocations);
}
