#include "media/byte_source.h"

#include "io/output.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { STOP_CHECK_MS = 50 };

byte_source *source_new(int descriptor, const atomic_bool *stop)
{
    byte_source *source = zeroed(1, sizeof *source);
    struct stat about;
    bool is_file = fstat(descriptor, &about) == 0 && S_ISREG(about.st_mode) && lseek(descriptor, 0, SEEK_CUR) == 0;
    source->descriptor = descriptor;
    source->stop = stop;
    source->size = is_file ? about.st_size : -1;
    return source;
}

static void receive(byte_source *source)
{
    struct pollfd waiting = {.fd = source->descriptor, .events = POLLIN};
    if (poll(&waiting, 1, STOP_CHECK_MS) <= 0) return;
    ssize_t n = read(source->descriptor, source->held + source->n_held, sizeof source->held - source->n_held);
    if (n < 0 && (errno == EINTR || errno == EAGAIN)) return;
    if (n < 0) source->failure = errno;
    if (n > 0) source->n_held += (size_t)n;
    else source->ended = true;
}

size_t source_peek(byte_source *source, size_t n_wanted, const uint8_t **bytes)
{
    if (source->next + n_wanted > sizeof source->held) {
        size_t n_dropped = source->next - SOURCE_BEHIND_BYTES;
        source->n_held -= n_dropped;
        memmove(source->held, source->held + n_dropped, source->n_held);
        source->held_from += (int64_t)n_dropped;
        source->next -= n_dropped;
    }
    while (source->n_held - source->next < n_wanted && !source->ended && !*source->stop) receive(source);
    *bytes = source->held + source->next;
    return source->n_held - source->next;
}

size_t source_read(byte_source *source, void *bytes, size_t capacity)
{
    const uint8_t *held;
    size_t n = source_peek(source, 1, &held);
    if (n > capacity) n = capacity;
    memcpy(bytes, held, n);
    source->next += n;
    return n;
}

bool source_skip(byte_source *source, uint64_t n_bytes)
{
    const uint8_t *held;
    for (size_t n; n_bytes && (n = source_peek(source, 1, &held)); n_bytes -= n) {
        if (n > n_bytes) n = (size_t)n_bytes;
        source->next += n;
    }
    return !n_bytes;
}

int64_t source_position(const byte_source *source)
{
    return source->held_from + (int64_t)source->next;
}

bool source_return_to(byte_source *source, int64_t position)
{
    if (position < source->held_from || position > source_position(source)) return false;
    source->next = (size_t)(position - source->held_from);
    return true;
}

bool source_copy_to(byte_source *source, int descriptor)
{
    const uint8_t *held;
    for (size_t n; (n = source_peek(source, 1, &held));) {
        ssize_t n_written = write(descriptor, held, n);
        if (n_written >= 0) source->next += (size_t)n_written;
        else if (errno != EINTR) return false;
    }
    return true;
}

static motet_status no_temporary(motet_error *err)
{
    return FAIL(err, MOTET_IO, "cannot write a temporary file: %s; TMPDIR chooses the folder", strerror(errno));
}

motet_status temporary_open(int *descriptor, motet_error *err)
{
    const char *folder = getenv("TMPDIR");
    char *path = format_text("%s/motet-XXXXXX", folder && *folder ? folder : "/tmp");
    *descriptor = mkostemp(path, O_CLOEXEC);
    motet_status status = *descriptor < 0 ? no_temporary(err) : MOTET_OK;
    if (status == MOTET_OK) unlink(path);
    free(path);
    return status;
}

motet_status temporary_holding(const void *bytes, size_t n_bytes, int *descriptor, motet_error *err)
{
    TRY(temporary_open(descriptor, err));
    if (write_all_at(*descriptor, 0, bytes, n_bytes)) return MOTET_OK;
    motet_status status = no_temporary(err);
    close(*descriptor);
    *descriptor = -1;
    return status;
}

motet_status source_make_file(byte_source *source, motet_error *err)
{
    if (source->size < 0) {
        if (!source_return_to(source, 0)) return REFUSE(err, "its header is too long for a pipe; give it as a file");
        int copy;
        TRY(temporary_open(&copy, err));
        motet_status status = source_copy_to(source, copy) ? MOTET_OK : no_temporary(err);
        close(source->descriptor);
        source->descriptor = copy;
        source->size = source_position(source);
        TRY(*source->stop ? CANCELLED(err) : status);
    }
    lseek(source->descriptor, 0, SEEK_SET);
    return MOTET_OK;
}

void source_free(byte_source *source)
{
    if (source) close(source->descriptor);
    free(source);
}
