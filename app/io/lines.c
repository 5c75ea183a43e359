#include "io/lines.h"

#include "io/input.h"
#include "util/interrupt.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Reads are small, since what is left of one is moved after each line. */
enum { READ_BYTES = 4096, ROOM = LINE_MAX_BYTES + 1 + READ_BYTES };

static motet_status too_long(motet_error *err)
{
    return REFUSE(err, "a line of standard input is over the limit of %d MB; is it the right file?",
                  LINE_MAX_BYTES >> 20);
}

static const char *line_end(const line_reader *reader)
{
    return reader->n_bytes ? memchr(reader->bytes, '\n', reader->n_bytes) : NULL;
}

static motet_status fill(line_reader *reader, int wait_ms, motet_error *err)
{
    if (!reader->bytes) reader->bytes = zeroed(ROOM, 1);
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    while (!line_end(reader) && !reader->at_end && !interrupted() && poll(&input, 1, wait_ms) > 0) {
        if (reader->n_bytes + READ_BYTES > ROOM) return too_long(err);
        ssize_t n = read(STDIN_FILENO, reader->bytes + reader->n_bytes, READ_BYTES);
        if (n < 0 && errno != EINTR && errno != EAGAIN)
            return FAIL(err, MOTET_IO, "cannot read standard input: %s", strerror(errno));
        reader->at_end = n == 0;
        if (n > 0) reader->n_bytes += (size_t)n;
    }
    return interrupted() ? CANCELLED(err) : MOTET_OK;
}

motet_status line_read(line_reader *reader, int wait_ms, char **line, motet_error *err)
{
    *line = NULL;
    TRY(fill(reader, wait_ms, err));
    const char *end = line_end(reader);
    if (!end && !reader->at_end) return MOTET_OK;
    if (!reader->n_bytes) return MOTET_DONE;

    size_t length = end ? (size_t)(end - reader->bytes) : reader->n_bytes, n_taken = length + (end != NULL);
    if (length && reader->bytes[length - 1] == '\r') length--;
    bool is_text = is_utf8(reader->bytes, length) && !memchr(reader->bytes, '\0', length);
    motet_status status = length > LINE_MAX_BYTES ? too_long(err)
                          : is_text               ? input_decode(reader->bytes, length, line, err)
                                    : REFUSE(err, "a line of standard input is not UTF-8 text; change its encoding");
    reader->n_bytes -= n_taken;
    memmove(reader->bytes, reader->bytes + n_taken, reader->n_bytes);
    return status;
}
