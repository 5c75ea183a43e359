/* Errors, memory and strings for the whole program. */
#pragma once

#include <motet/motet.h>

#include <jansson.h>
#include <stdarg.h>

#define APP_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

void error_write(motet_error *err, const char *format, ...) APP_PRINTF(2);
/* Puts "<context>: " before the message that is already there. */
void error_prefix(motet_error *err, const char *format, ...) APP_PRINTF(2);
/* Wherever it stands in the message. */
void error_replace(motet_error *err, const char *words, const char *with);

/* Macros, so that analysers see which status comes back. */
#define FAIL(err, status, ...) (error_write(err, __VA_ARGS__), (status))
#define REFUSE(err, ...) FAIL(err, MOTET_BAD_INPUT, __VA_ARGS__)
#define CANCELLED(err) FAIL(err, MOTET_CANCELLED, "interrupted")
/* Returns a failure to the caller. Only where nothing needs cleaning up. */
#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        motet_status tried = (call);                                                                                   \
        if (tried != MOTET_OK) return tried;                                                                           \
    } while (0)

/* The program's own allocations are small, and its work is saved as it goes, so it exits if one fails.
 * What these functions return is yours to free. */
void *allocated(void *memory) __attribute__((returns_nonnull));
void *zeroed(size_t count, size_t size) __attribute__((returns_nonnull));
/* The array, with room for one more. It must start as NULL and grow only by this. */
void *array_with_room(void *array, size_t count, size_t size) __attribute__((returns_nonnull));
char *format_text(const char *format, ...) APP_PRINTF(1) __attribute__((returns_nonnull));
char *format_text_list(const char *format, va_list args) __attribute__((format(printf, 1, 0), returns_nonnull));
/* Adds to the end of *text, which may be NULL. */
void append_text(char **text, const char *format, ...) APP_PRINTF(2);

/* On a clock that never goes back. */
double clock_seconds(void);
uint64_t random_bits(void);
/* 64-bit FNV-1a. It is stored in files. */
uint64_t checksum(const void *bytes, size_t n_bytes);

/* It may end in K, M, G or T, each a thousand times the last, or 1024 times with an i; and then in B. Else NaN. */
double size_from_text(const char *text);

bool same_text(const char *a, const char *b);         /* NULL equals only NULL. */
bool ends_with(const char *text, const char *ending); /* In either case. */
/* What follows the last slash. Borrowed. */
const char *base_name(const char *path);
bool is_utf8(const char *bytes, size_t n_bytes);
/* Whether it has nothing but spaces, line breaks and characters that are never seen. */
bool is_blank_text(const char *text);
/* Makes text safe for a terminal, in place: drops control characters but newline and tab, and broken ones. */
void drop_controls(char *text);
/* Drops a terminal's colour codes, in place. */
void drop_colours(char *text);
/* One word for a POSIX shell. Yours. */
char *shell_quoted(const char *word);

/* JSON's null for NULL. File names need not be UTF-8, so what is not becomes '?'. */
json_t *text_to_json(const char *text);
/* A member's text, or NULL. */
const char *member_text(const json_t *object, const char *key);
double member_number(const json_t *object, const char *key);
/* Whether a JSON list has this text. */
bool lists_text(const json_t *list, const char *text);
