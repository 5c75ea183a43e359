#include "base/hash.h"
#include "base/os.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

static motet_status fail_with_errno(const char *verb, const char *path, motet_error *err)
{
    const char *remedy = errno == ENOSPC || errno == EDQUOT ? "; free some space or choose another disk" : "";
    if (errno == ENOMEM) return MOTET_OUT_OF_MEMORY(err);
    return MOTET_FAIL(err, MOTET_IO, "cannot %s %s: %s%s", verb, path, strerror(errno), remedy);
}

motet_path_kind motet_path_kind_of(const char *path)
{
    struct stat info;
    if (stat(path, &info) != 0) return MOTET_PATH_NONE;
    return S_ISREG(info.st_mode) ? MOTET_PATH_FILE : S_ISDIR(info.st_mode) ? MOTET_PATH_FOLDER : MOTET_PATH_OTHER;
}

char *motet_path_real(const char *path)
{
    return realpath(path, NULL);
}

char *motet_path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? motet_copy(path, slash == path ? 1 : (size_t)(slash - path)) : motet_format(".");
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

motet_status motet_folder_list(const char *path, motet_names *names, motet_error *err)
{
    DIR *folder = opendir(path);
    if (!folder) return fail_with_errno("list", path, err);
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(folder));) {
        if (entry->d_name[0] == '.') continue;
        char *name = motet_format("%s", entry->d_name);
        ok = name && MOTET_PUSH(*names, name);
        if (!ok) motet_free(name);
    }
    closedir(folder);
    if (names->count) qsort(names->items, names->count, sizeof *names->items, compare_names);
    return ok ? MOTET_OK : MOTET_OUT_OF_MEMORY(err);
}

void motet_names_free(motet_names *names)
{
    for (size_t i = 0; i < names->count; i++) motet_free(names->items[i]);
    motet_free(names->items);
    *names = (motet_names){0};
}

motet_status motet_folder_make(const char *path, motet_error *err)
{
    char *partial = motet_format("%s/", path);
    if (!partial) return MOTET_OUT_OF_MEMORY(err);
    motet_status status = MOTET_OK;
    for (char *slash = partial; status == MOTET_OK && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(partial, 0777) != 0 && errno != EEXIST) status = fail_with_errno("make the folder", partial, err);
        *slash = '/';
    }
    motet_free(partial);
    return status;
}

static motet_file *new_file(const char *path)
{
    motet_file *file = motet_alloc(1, sizeof *file);
    if (!file) return NULL;
    *file = (motet_file){.path = motet_format("%s", path), .descriptor = -1};
    if (file->path) return file;
    motet_free(file);
    return NULL;
}

static motet_status keep_if_ok(motet_status status, motet_file **file)
{
    if (status == MOTET_OK) return status;
    motet_file_close(*file);
    *file = NULL;
    return status;
}

motet_status motet_file_open(const char *path, motet_file **file, motet_error *err)
{
    motet_file *f = *file = new_file(path);
    if (!f) return MOTET_OUT_OF_MEMORY(err);
    struct stat info;
    f->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* A named pipe would otherwise block. */
    if (f->descriptor < 0 || fstat(f->descriptor, &info) != 0)
        return keep_if_ok(fail_with_errno("read", path, err), file);
    if (!S_ISREG(info.st_mode)) return keep_if_ok(MOTET_FAIL(err, MOTET_IO, "%s is not a plain file", path), file);
    f->n_bytes = (uint64_t)info.st_size;
    return MOTET_OK;
}

motet_status motet_file_read(const motet_file *file, uint64_t offset, void *bytes, size_t n_bytes, motet_error *err)
{
    for (size_t done = 0; done < n_bytes;) {
        ssize_t n = pread(file->descriptor, (char *)bytes + done, n_bytes - done, (off_t)(offset + done));
        if (n == 0) return MOTET_FAIL(err, MOTET_IO, "%s ends too soon; was it changed while in use?", file->path);
        if (n < 0 && errno != EINTR) return fail_with_errno("read", file->path, err);
        if (n > 0) done += (size_t)n;
    }
    return MOTET_OK;
}

motet_status motet_file_read_all(const motet_file *file, size_t limit, char **bytes, motet_error *err)
{
    *bytes = NULL;
    if (file->n_bytes > limit)
        return MOTET_FAIL(err, MOTET_BAD_MODEL, "%s is over the limit of %zu MB; is it the right file?", file->path,
                          limit >> 20);
    char *all = motet_alloc(file->n_bytes + 1, 1);
    motet_status status = all ? motet_file_read(file, 0, all, file->n_bytes, err) : MOTET_OUT_OF_MEMORY(err);
    if (status == MOTET_OK) *bytes = all;
    else motet_free(all);
    return status;
}

motet_status motet_file_map(const motet_file *file, const void **bytes, motet_error *err)
{
    void *mapped = mmap(NULL, file->n_bytes, PROT_READ, MAP_SHARED, file->descriptor, 0);
    *bytes = mapped == MAP_FAILED ? NULL : mapped;
#ifdef MADV_HUGEPAGE
    if (*bytes) madvise(mapped, file->n_bytes, MADV_HUGEPAGE); /* Where the file system can, it maps much sooner. */
#endif
    return *bytes ? MOTET_OK : fail_with_errno("map", file->path, err);
}

uint64_t motet_file_stamp(const motet_file *file)
{
    struct stat info;
    if (fstat(file->descriptor, &info) != 0) return motet_os_entropy();
    /* The change time catches tools that rewrite a file and put its modification time back. */
    int64_t facts[] = {(int64_t)info.st_ino, info.st_size,        info.st_mtim.tv_sec,
                       info.st_mtim.tv_nsec, info.st_ctim.tv_sec, info.st_ctim.tv_nsec};
    return motet_hash(0, facts, sizeof facts);
}

static bool name_temporary(motet_file *file)
{
    file->temporary = motet_format("%s.%08" PRIx32 ".part", file->path, (uint32_t)motet_os_entropy());
    if (!file->temporary) errno = ENOMEM;
    return file->temporary;
}

bool motet_is_unfinished_ending(const char *ending)
{
    return *ending == '.' && strspn(ending + 1, "0123456789abcdef") == 8 && strcmp(ending + 9, ".part") == 0;
}

/* Nameless where the system allows, so that even a kill leaves nothing behind. */
static int open_unfinished(motet_file *file)
{
#ifdef O_TMPFILE
    char *folder = motet_path_parent(file->path);
    int nameless =
        folder && access("/proc/self/fd", X_OK) == 0 ? open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666) : -1;
    motet_free(folder);
    if (nameless >= 0) return nameless;
#endif
    return name_temporary(file) ? open(file->temporary, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666) : -1;
}

motet_status motet_file_create(const char *path, motet_file **file, motet_error *err)
{
    motet_file *f = *file = new_file(path ? path : "a file in memory");
    if (!f) return MOTET_OUT_OF_MEMORY(err);
    motet_path_kind kind = path ? motet_path_kind_of(path) : MOTET_PATH_NONE;
    if (kind == MOTET_PATH_FOLDER || kind == MOTET_PATH_OTHER)
        return keep_if_ok(MOTET_FAIL(err, MOTET_IO, "cannot write %s: it is not a plain file; name one", path), file);
    f->descriptor = path ? open_unfinished(f) : memfd_create("motet", MFD_CLOEXEC);
    return keep_if_ok(f->descriptor < 0 ? fail_with_errno("write", f->path, err) : MOTET_OK, file);
}

motet_status motet_file_reserve(motet_file *file, uint64_t n_bytes, motet_error *err)
{
    /* Not every file system can claim space, and some report no sizes. */
    struct statvfs disk;
    if (fstatvfs(file->descriptor, &disk) == 0 && disk.f_blocks && n_bytes > (uint64_t)disk.f_bavail * disk.f_frsize) {
        bool is_large = n_bytes >= 1000000000;
        double unit = is_large ? 1e9 : 1e6;
        return MOTET_FAIL(err, MOTET_IO,
                          "%s needs %.2f %s, and its disk has only %.2f %s of free space; make room, choose another "
                          "disk, or choose smaller --weights",
                          file->path, (double)n_bytes / unit, is_large ? "GB" : "MB",
                          (double)disk.f_bavail * (double)disk.f_frsize / unit, is_large ? "GB" : "MB");
    }
    if (fallocate(file->descriptor, 0, 0, (off_t)n_bytes) != 0 && (errno == ENOSPC || errno == EDQUOT))
        return fail_with_errno("find room for", file->path, err);
    if (ftruncate(file->descriptor, (off_t)n_bytes) != 0) return fail_with_errno("write", file->path, err);
    file->n_bytes = n_bytes;
    return MOTET_OK;
}

motet_status motet_file_write(motet_file *file, uint64_t offset, const void *bytes, size_t n_bytes, motet_error *err)
{
    for (size_t done = 0; done < n_bytes;) {
        ssize_t n = pwrite(file->descriptor, (const char *)bytes + done, n_bytes - done, (off_t)(offset + done));
        if (n < 0 && errno != EINTR) return fail_with_errno("write", file->path, err);
        if (n > 0) done += (size_t)n;
    }
    file->n_bytes = MOTET_MAX(file->n_bytes, offset + n_bytes);
    return MOTET_OK;
}

motet_status motet_file_commit(motet_file *file, motet_error *err)
{
    char self[32];
    snprintf(self, sizeof self, "/proc/self/fd/%d", file->descriptor);
    bool ok = fsync(file->descriptor) == 0;
    /* A link cannot replace a file, so a nameless one takes a name first. */
    if (ok && !file->temporary)
        ok = name_temporary(file) && linkat(AT_FDCWD, self, AT_FDCWD, file->temporary, AT_SYMLINK_FOLLOW) == 0;
    if (!ok || rename(file->temporary, file->path) != 0) return fail_with_errno("write", file->path, err);
    motet_free(file->temporary);
    file->temporary = NULL;
    return MOTET_OK;
}

void motet_file_close(motet_file *file)
{
    if (!file) return;
    if (file->descriptor >= 0) close(file->descriptor);
    if (file->temporary) unlink(file->temporary);
    motet_free(file->temporary);
    motet_free(file->path);
    motet_free(file);
}

motet_status motet_lock_take(const char *path, motet_file **lock, motet_error *err)
{
    motet_file *f = *lock = new_file(path);
    if (!f) return MOTET_OUT_OF_MEMORY(err);
    struct stat info;
    f->descriptor = open(path, O_CREAT | O_RDWR | O_CLOEXEC | O_NOFOLLOW, 0666);
    bool is_taken = f->descriptor >= 0 && flock(f->descriptor, LOCK_EX | LOCK_NB) == 0;
    if (!is_taken && errno != EWOULDBLOCK) return keep_if_ok(fail_with_errno("lock", path, err), lock);
    /* Its last holder may have removed it since it was opened. */
    if (is_taken && fstat(f->descriptor, &info) == 0 && info.st_nlink) return MOTET_OK;
    motet_file_close(f);
    *lock = NULL;
    return MOTET_OK;
}

bool motet_lock_is_held(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return false;
    bool is_held = flock(descriptor, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    close(descriptor);
    return is_held;
}

void motet_lock_release(motet_file *lock)
{
    if (!lock) return;
    unlink(lock->path);
    flock(lock->descriptor, LOCK_UN); /* Closing would not do, if the process has forked. */
    motet_file_close(lock);
}
