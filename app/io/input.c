#include "io/input.h"

#include "util/interrupt.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utf8proc.h>

const char *input_name(const char *path)
{
    return same_text(path, "-") ? "standard input" : path;
}

static motet_status cannot_read(const char *path, motet_error *err)
{
    if (errno == EISDIR) return REFUSE(err, "%s is a folder; name a file", input_name(path));
    return REFUSE(err, "cannot read %s: %s; check the path", input_name(path), strerror(errno));
}

bool input_is_over(int descriptor, size_t max_bytes)
{
    struct stat about;
    return fstat(descriptor, &about) == 0 && S_ISREG(about.st_mode) &&
           about.st_size - lseek(descriptor, 0, SEEK_CUR) > (off_t)max_bytes;
}

static motet_status read_to_end(int descriptor, const char *path, size_t max_bytes, char **bytes, size_t *n_bytes,
                                motet_error *err)
{
    enum { BLOCK = 1 << 16 };
    for (bool is_over = input_is_over(descriptor, max_bytes); !is_over; is_over = *n_bytes > max_bytes) {
        *bytes = allocated(realloc(*bytes, *n_bytes + BLOCK + 1));
        (*bytes)[*n_bytes] = '\0';
        if (interrupted()) return CANCELLED(err);
        ssize_t n = read(descriptor, *bytes + *n_bytes, BLOCK);
        if (n == 0) return MOTET_OK;
        if (n > 0) *n_bytes += (size_t)n;
        else if (errno != EINTR) return cannot_read(path, err);
    }
    return REFUSE(err, "%s is over the limit of %zu MB; is it the right file?", input_name(path), max_bytes >> 20);
}

motet_status input_open(const char *path, int *descriptor, motet_error *err)
{
    static bool stdin_spent;
    bool is_stdin = same_text(path, "-");
    if (is_stdin && stdin_spent) return REFUSE(err, "only one input can be \"-\"; give the other as a file");
    stdin_spent |= is_stdin;

    *descriptor = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (*descriptor < 0) return interrupted() ? CANCELLED(err) : cannot_read(path, err);
    return MOTET_OK;
}

motet_status input_read_up_to(const char *path, size_t max_bytes, char **bytes, size_t *n_bytes, motet_error *err)
{
    *bytes = NULL, *n_bytes = 0;
    int descriptor;
    TRY(input_open(path, &descriptor, err));
    motet_status status = read_to_end(descriptor, path, max_bytes, bytes, n_bytes, err);
    close(descriptor);
    if (status != MOTET_OK) {
        free(*bytes);
        *bytes = NULL;
    }
    return status;
}

motet_status input_read(const char *path, char **bytes, size_t *n_bytes, motet_error *err)
{
    return input_read_up_to(path, INPUT_MAX_BYTES, bytes, n_bytes, err);
}

motet_status input_read_text(const char *path, char **text, motet_error *err)
{
    char *bytes;
    size_t n_bytes;
    *text = NULL;
    TRY(input_read(path, &bytes, &n_bytes, err));
    motet_status status = input_decode(bytes, n_bytes, text, err);
    if (status != MOTET_OK) error_prefix(err, "%s", input_name(path));
    free(bytes);
    return status;
}

typedef enum { NOT_UTF16, UTF16_LITTLE, UTF16_BIG } utf16_order;

static int32_t unit_at(const char *bytes, size_t index, utf16_order order)
{
    const uint8_t *pair = (const uint8_t *)bytes + 2 * index;
    return order == UTF16_BIG ? pair[0] << 8 | pair[1] : pair[1] << 8 | pair[0];
}

static bool is_blank(int32_t code)
{
    return code == ' ' || (code >= '\t' && code <= '\r');
}

/* With no BOM, UTF-16 shows by bytes that text in UTF-8 lacks. Most alphabets lie under U+2000, so that every other
 * byte is small. Chinese, Japanese and Korean do not, but they break UTF-8's rules and still have spaces and lines. */
static utf16_order find_utf16(const char *bytes, size_t n_bytes)
{
    size_t n_units = n_bytes / 2, n_controls = 0, n_blank_bytes = 0, n_alphabetic[3] = {0}, n_blanks[3] = {0};
    for (size_t i = 0; i < n_bytes; i++) {
        if (is_blank(bytes[i])) n_blank_bytes++;
        else n_controls += (uint8_t)bytes[i] < ' ';
    }
    for (utf16_order order = UTF16_LITTLE; order <= UTF16_BIG; order++) {
        if (n_units && unit_at(bytes, 0, order) == 0xfeff) return order;
        for (size_t i = 0; i < n_units; i++) {
            int32_t unit = unit_at(bytes, i, order);
            n_alphabetic[order] += unit < 0x2000;
            n_blanks[order] += is_blank(unit);
        }
    }
    if (!n_controls || n_bytes % 2) return NOT_UTF16;
    const size_t *evidence = n_blanks[UTF16_LITTLE] != n_blanks[UTF16_BIG] ? n_blanks : n_alphabetic;
    utf16_order order = evidence[UTF16_BIG] > evidence[UTF16_LITTLE] ? UTF16_BIG : UTF16_LITTLE;
    bool east_asian = 2 * n_blanks[order] > n_blank_bytes && !is_utf8(bytes, n_bytes);
    return 2 * n_alphabetic[order] > n_units || east_asian ? order : NOT_UTF16;
}

/* `text` has room for three bytes a unit. Half a surrogate pair comes out as bytes that are not UTF-8. */
static size_t from_utf16(const char *bytes, size_t n_units, utf16_order order, char *text)
{
    size_t length = 0;
    for (size_t i = 0; i < n_units; i++) {
        int32_t code = unit_at(bytes, i, order);
        if (code >> 10 == 0xd800 >> 10 && i + 1 < n_units && unit_at(bytes, i + 1, order) >> 10 == 0xdc00 >> 10)
            code = 0x10000 + ((code & 0x3ff) << 10 | (unit_at(bytes, ++i, order) & 0x3ff));
        length += (size_t)utf8proc_encode_char(code, (uint8_t *)text + length);
    }
    return length;
}

static char *to_utf8(const char *bytes, size_t n_bytes, utf16_order order, size_t *length)
{
    char *text = zeroed(2 * n_bytes + 1, 1);
    if (order == NOT_UTF16) memcpy(text, bytes, n_bytes);
    *length = order == NOT_UTF16 ? n_bytes : from_utf16(bytes, n_bytes / 2, order, text);
    if (order != NOT_UTF16) *length += n_bytes % 2; /* Half a unit is a NUL. */
    return text;
}

char *input_decode_unchecked(const char *bytes, size_t n_bytes, size_t *length)
{
    return to_utf8(bytes, n_bytes, find_utf16(bytes, n_bytes), length);
}

/* From 1; 0 if every line is sound. ISO-2022 is all ASCII, but switches alphabets by ESC $. */
static size_t first_foreign_line(const char *text)
{
    for (size_t line = 1; *text; line++) {
        size_t length = strcspn(text, "\n");
        if (!is_utf8(text, length) || memmem(text, length, "\033$", 2)) return line;
        text += length + (text[length] == '\n');
    }
    return 0;
}

motet_status input_decode(const char *bytes, size_t n_bytes, char **text, motet_error *err)
{
    static const char bom[] = "\xef\xbb\xbf", remedy[] = "save it as plain text in UTF-8";
    utf16_order order = find_utf16(bytes, n_bytes);
    size_t length, line;
    char *decoded = to_utf8(bytes, n_bytes, order, &length);

    motet_status status = MOTET_OK;
    if (order != NOT_UTF16 && n_bytes % 2) status = REFUSE(err, "its UTF-16 ends in mid-character; %s", remedy);
    else if (strlen(decoded) < length)
        status = REFUSE(err, "it holds NUL bytes, so it is not text in the UTF-8 or UTF-16 encoding; %s", remedy);
    else if ((line = first_foreign_line(decoded)))
        status = REFUSE(err, "line %zu is not in the UTF-8 or UTF-16 encoding; %s", line, remedy);

    size_t n_skipped = strncmp(decoded, bom, strlen(bom)) == 0 ? strlen(bom) : 0;
    *text = status == MOTET_OK ? format_text("%s", decoded + n_skipped) : NULL;
    free(decoded);
    return status;
}
