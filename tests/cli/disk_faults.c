/* Preloaded into the command, to make its disk misbehave. disk_faults.py says what the variables do. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

enum { MAX_DESCRIPTORS = 256 };

static atomic_long n_calls;
static int log_file = -1;

static long setting(const char *name)
{
    const char *text = getenv(name);
    return text ? atol(text) : 0;
}

static void note(const char *word)
{
    char line[32];
    if (log_file >= 0) REAL(write)(log_file, line, (size_t)snprintf(line, sizeof line, "%s\n", word));
}

static bool is_file(int descriptor)
{
    struct stat about;
    return fstat(descriptor, &about) == 0 && S_ISREG(about.st_mode);
}

__attribute__((constructor)) static void begin(void)
{
    const char *path = getenv("DISK_LOG");
    if (path) log_file = open(path, O_CREAT | O_TRUNC | O_WRONLY | O_CLOEXEC, 0666);
}

__attribute__((destructor)) static void end(void)
{
    for (int descriptor = STDERR_FILENO + 1; descriptor < MAX_DESCRIPTORS; descriptor++)
        if (descriptor != log_file && is_file(descriptor)) note("unclosed");
}

static bool fails(const char *call)
{
    long n = ++n_calls, first = setting("DISK_FAILS_AT");
    note(call);
    if (!first || n < first || (n > first && !setting("DISK_STAYS_FULL"))) return false;
    const char *freed_by = getenv("DISK_FREED_BY"), *filled_by = getenv("DISK_FILLED_BY");
    if (filled_by && access(filled_by, F_OK) != 0) return false;
    if (freed_by && access(freed_by, F_OK) == 0) return false;
    if (setting("DISK_KILLS")) raise(SIGKILL);
    errno = ENOSPC;
    return true;
}

ssize_t write(int descriptor, const void *bytes, size_t n_bytes)
{
    bool counts = descriptor == STDOUT_FILENO || (descriptor != STDERR_FILENO && is_file(descriptor));
    return counts && fails("write") ? -1 : REAL(write)(descriptor, bytes, n_bytes);
}

/* A disk that fills takes part of the write first. */
ssize_t pwrite(int descriptor, const void *bytes, size_t n_bytes, off_t offset)
{
    if (!fails("pwrite")) return REAL(pwrite)(descriptor, bytes, n_bytes, offset);
    if (offset) REAL(pwrite)(descriptor, bytes, n_bytes / 2, offset);
    errno = ENOSPC;
    return -1;
}

/* SQLite uses the names that end in 64. */
ssize_t pwrite64(int descriptor, const void *bytes, size_t n_bytes, off64_t offset)
{
    return pwrite(descriptor, bytes, n_bytes, offset);
}

#define FAILING(name, parameters, ...)                                                                                 \
    int name parameters                                                                                                \
    {                                                                                                                  \
        return fails(#name) ? -1 : REAL(name)(__VA_ARGS__);                                                            \
    }

FAILING(fsync, (int descriptor), descriptor)
FAILING(ftruncate, (int descriptor, off_t length), descriptor, length)
FAILING(fdatasync, (int descriptor), descriptor)
FAILING(ftruncate64, (int descriptor, off64_t length), descriptor, length)
FAILING(fallocate, (int descriptor, int mode, off_t offset, off_t length), descriptor, mode, offset, length)
FAILING(rename, (const char *from, const char *to), from, to)

static bool cannot_link(const char *call)
{
    if (!setting("DISK_LACKS_LINKS")) return fails(call);
    errno = EPERM;
    return true;
}

int symlink(const char *from, const char *to)
{
    return cannot_link("symlink") ? -1 : REAL(symlink)(from, to);
}

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags)
{
    return cannot_link("linkat") ? -1 : REAL(linkat)(from_folder, from, to_folder, to, flags);
}

int open(const char *path, int flags, ...)
{
    bool is_nameless = (flags & O_TMPFILE) == O_TMPFILE;
    va_list rest;
    va_start(rest, flags);
    // NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it loses the va_start above.
    mode_t mode = is_nameless || flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    if (!is_nameless || !setting("DISK_NEEDS_NAMES")) return REAL(open)(path, flags, mode);
    errno = EOPNOTSUPP;
    return -1;
}

static int with_free_space(int result, struct statvfs *disk)
{
    if (result == 0 && setting("DISK_FREE")) disk->f_bavail = (fsblkcnt_t)setting("DISK_FREE") / disk->f_frsize;
    return result;
}

int statvfs(const char *path, struct statvfs *disk)
{
    return with_free_space(REAL(statvfs)(path, disk), disk);
}

int fstatvfs(int descriptor, struct statvfs *disk)
{
    return with_free_space(REAL(fstatvfs)(descriptor, disk), disk);
}
