#include "io/output.h"

#include "util/interrupt.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static motet_status cannot_write(const char *path, motet_error *err)
{
    bool full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
    const char *remedy = full              ? "free some space or choose another disk"
                         : errno == ENOENT ? "make its folder first"
                                           : "choose another path";
    return FAIL(err, MOTET_IO, "cannot write %s: %s; %s", path, strerror(errno), remedy);
}

/* In the target's folder, so that renaming it is one step. */
static char *name_beside(const output_file *file, const char *name)
{
    return format_text("%.*s%s", (int)(base_name(file->target) - file->target), file->target, name);
}

static void name_temporary(output_file *file)
{
    char name[32];
    snprintf(name, sizeof name, ".motet-%016" PRIx64 ".part", random_bits());
    file->temporary = name_beside(file, name);
}

/* Nameless where the system allows, so that even a kill leaves nothing behind. */
static int open_unfinished(output_file *file)
{
#ifdef O_TMPFILE
    char *folder = name_beside(file, ".");
    int nameless = access("/proc/self/fd", X_OK) == 0 ? open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666) : -1;
    free(folder);
    if (nameless >= 0) return nameless;
#endif
    name_temporary(file);
    return open(file->temporary, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
}

char *output_new_stem(const char *kind)
{
    char now[32];
    struct tm local;
    strftime(now, sizeof now, "%Y%m%d-%H%M%S", localtime_r(&(time_t){time(NULL)}, &local));
    return format_text("%s-%s-%04x", kind, now, (unsigned)(random_bits() & 0xffff));
}

motet_status output_open(const char *path, output_file **file, motet_error *err)
{
    *file = NULL;
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (!exists && errno != ENOENT) return cannot_write(path, err), MOTET_BAD_INPUT;
    if (exists ? !S_ISREG(old.st_mode) : !*base_name(path))
        return REFUSE(err, "cannot write \"%s\": it is %s; name a file", path,
                      exists && S_ISDIR(old.st_mode) ? "a folder" : "not a plain file");

    output_file *opened = zeroed(1, sizeof *opened);
    char *real = realpath(path, NULL);
    *opened = (output_file){.path = format_text("%s", path), .target = real ? real : format_text("%s", path)};
    opened->descriptor = open_unfinished(opened);
    if (opened->descriptor < 0) {
        cannot_write(path, err);
        output_close(opened);
        return MOTET_BAD_INPUT;
    }
    if (exists) fchmod(opened->descriptor, old.st_mode & 0777); /* A private file stays private. */
    *file = opened;
    return MOTET_OK;
}

motet_status output_check(const char *path, motet_error *err)
{
    output_file *file;
    TRY(output_open(path, &file, err));
    output_close(file);
    return MOTET_OK;
}

bool write_all_at(int descriptor, uint64_t offset, const void *bytes, size_t n_bytes)
{
    for (size_t done = 0; done < n_bytes;) {
        ssize_t n = pwrite(descriptor, (const char *)bytes + done, n_bytes - done, (off_t)(offset + done));
        if (n < 0 && errno != EINTR) return false;
        if (n > 0) done += (size_t)n;
    }
    return true;
}

motet_status output_write(output_file *file, uint64_t offset, const void *bytes, size_t n_bytes, motet_error *err)
{
    return write_all_at(file->descriptor, offset, bytes, n_bytes) ? MOTET_OK : cannot_write(file->path, err);
}

motet_status output_sync(output_file *file, motet_error *err)
{
    return fsync(file->descriptor) == 0 || errno == EINVAL ? MOTET_OK : cannot_write(file->path, err);
}

static bool link_nameless(const output_file *file, const char *name)
{
    char self[32];
    snprintf(self, sizeof self, "/proc/self/fd/%d", file->descriptor);
    return linkat(AT_FDCWD, self, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
}

/* Fails if the name is taken. A file system that has no links shows an empty file under it for a moment. */
static bool take_free_name(const output_file *file)
{
    if (linkat(AT_FDCWD, file->temporary, AT_FDCWD, file->target, 0) == 0) return unlink(file->temporary), true;
    if (errno != EPERM && errno != EOPNOTSUPP && errno != ENOSYS) return false;
    int claim = open(file->target, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
    if (claim < 0) return false;
    close(claim);
    if (rename(file->temporary, file->target) == 0) return true;
    int failure = errno;
    unlink(file->target);
    errno = failure;
    return false;
}

static bool take_name(output_file *file, bool replace)
{
    if (!replace) return file->temporary ? take_free_name(file) : link_nameless(file, file->target);
    if (!file->temporary) { /* A link cannot replace a file, so it takes another name first. */
        name_temporary(file);
        if (!link_nameless(file, file->temporary)) return false;
    }
    return rename(file->temporary, file->target) == 0;
}

motet_status output_commit(output_file *file, bool replace, motet_error *err)
{
    TRY(output_sync(file, err));
    if (!take_name(file, replace)) return cannot_write(file->path, err);
    free(file->temporary);
    file->temporary = NULL;
    return MOTET_OK;
}

void output_mark_partial(output_file *file)
{
    const char *name = base_name(file->target), *dot = strrchr(name, '.');
    const char *extension = dot && dot > name ? dot : "";
    free(file->path);
    file->path =
        format_text("%.*s.partial%s", (int)(strlen(file->target) - strlen(extension)), file->target, extension);
    free(file->target);
    file->target = format_text("%s", file->path);
}

void output_close(output_file *file)
{
    if (!file) return;
    if (file->descriptor >= 0) close(file->descriptor);
    if (file->descriptor >= 0 && file->temporary) unlink(file->temporary);
    free(file->temporary);
    free(file->target);
    free(file->path);
    free(file);
}

motet_status output_print(const void *bytes, size_t n_bytes, motet_error *err)
{
    for (size_t done = 0; done < n_bytes;) {
        if (interrupted()) return CANCELLED(err);
        ssize_t n = write(STDOUT_FILENO, (const char *)bytes + done, n_bytes - done);
        if (n >= 0) done += (size_t)n;
        else if (errno == EPIPE) return MOTET_DONE;
        else if (errno == EAGAIN) poll(&(struct pollfd){.fd = STDOUT_FILENO, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR) return cannot_write("to standard output", err);
    }
    return MOTET_OK;
}
