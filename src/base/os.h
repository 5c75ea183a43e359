/* Every system call that the library makes. */
#pragma once

#include "base/memory.h"

/* The system takes no longer path. */
enum { MOTET_PATH_BYTES = 4096 };

/* ---- The machine ---- */

double motet_os_seconds(void);
void motet_os_sleep(double seconds);
uint64_t motet_os_entropy(void);
/* NULL if the variable is unset or empty. */
const char *motet_os_env(const char *name);
/* Whether this many more threads could run at once. It finds out by starting them. */
bool motet_os_has_room_for_threads(int n_threads);
/* The cores that the process may use, within its affinity and its cgroup's quota. */
int motet_os_n_cores(void);
/* The least quota, in cores, of the process's cgroup and those above it; 0 if none. `root` is "" but in tests. */
double motet_os_cpu_quota(const char *root);
/* Likewise for memory, in bytes. */
double motet_os_memory_limit(const char *root);
/* What could be had without swapping, with the files that are cached; SIZE_MAX if the system does not say. */
size_t motet_os_available_bytes(const char *root);
/* The peak of resident memory, mapped files included. */
size_t motet_os_peak_bytes(void);
void motet_os_reset_peak(void);
/* Gives the system the pages of blocks that have been freed. */
void motet_os_trim_heap(void);
/* The folder of the program or library that holds an address. False if it is unknown. */
bool motet_os_folder_of(const void *address, char folder[MOTET_PATH_BYTES]);

/* Zeroed pages that cost nothing until they are touched; NULL if there is no room. */
void *motet_os_pages(size_t n_bytes, bool huge);
/* Gives back the whole pages within a range. Those of a file read the same afterwards, and others as zeros. */
void motet_os_release(const void *start, size_t n_bytes);
/* Brings in a mapped range at once, which is quicker than a fault for each page. */
void motet_os_prefetch(const void *start, size_t n_bytes);
void motet_os_unmap(const void *start, size_t n_bytes);

/* ---- Files ---- */

typedef enum { MOTET_PATH_NONE, MOTET_PATH_FILE, MOTET_PATH_FOLDER, MOTET_PATH_OTHER } motet_path_kind;
typedef MOTET_LIST(char *) motet_names;

motet_path_kind motet_path_kind_of(const char *path);
/* Absolute, with links resolved. Yours; NULL if it does not exist. */
char *motet_path_real(const char *path);
/* What comes before the last name. Yours. */
char *motet_path_parent(const char *path);
/* Sorted, without the hidden ones. */
motet_status motet_folder_list(const char *path, motet_names *names, motet_error *err);
void motet_names_free(motet_names *names);
motet_status motet_folder_make(const char *path, motet_error *err);

typedef struct {
    char *path;
    uint64_t n_bytes;
    int descriptor;
    char *temporary; /* The name that a file being written has meanwhile, if it needs one. */
} motet_file;

motet_status motet_file_open(const char *path, motet_file **file, motet_error *err);
motet_status motet_file_read(const motet_file *file, uint64_t offset, void *bytes, size_t n_bytes, motet_error *err);
/* The whole of a file no longer than `limit`, with a NUL after it. *bytes is yours. */
motet_status motet_file_read_all(const motet_file *file, size_t limit, char **bytes, motet_error *err);
/* Read-only. Undo it with motet_os_unmap. */
motet_status motet_file_map(const motet_file *file, const void **bytes, motet_error *err);
/* Changes whenever the file is written or replaced. */
uint64_t motet_file_stamp(const motet_file *file);

/* A file that appears at `path`, whole, only when it is committed. With a NULL path it lives in memory. */
motet_status motet_file_create(const char *path, motet_file **file, motet_error *err);
/* Claims the disk space first, so that a long write fails at once. */
motet_status motet_file_reserve(motet_file *file, uint64_t n_bytes, motet_error *err);
motet_status motet_file_write(motet_file *file, uint64_t offset, const void *bytes, size_t n_bytes, motet_error *err);
motet_status motet_file_commit(motet_file *file, motet_error *err);
void motet_file_close(motet_file *file);
/* Whether this is what the name of a file that is being written has after its final one. */
bool motet_is_unfinished_ending(const char *ending);

/* A lock among threads and processes: a file that is there while it is held. *lock is NULL if another holds it. */
motet_status motet_lock_take(const char *path, motet_file **lock, motet_error *err);
bool motet_lock_is_held(const char *path);
void motet_lock_release(motet_file *lock);
