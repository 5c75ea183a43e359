/* Failing with a sentence for the user. */
#pragma once

#include <motet/motet.h>

#define MOTET_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

void motet_error_write(motet_error *err, const char *format, ...) MOTET_PRINTF(2);
/* Puts "<context>: " before the message that is already there. */
void motet_error_prefix(motet_error *err, const char *format, ...) MOTET_PRINTF(2);

/* Macros, so that analysers see which status comes back. */
#define MOTET_FAIL(err, status, ...) (motet_error_write(err, __VA_ARGS__), (status))
#define MOTET_OUT_OF_MEMORY(err) MOTET_FAIL(err, MOTET_NO_MEMORY, "out of memory; close other programs and try again")

/* Returns a failure to the caller. Only where nothing needs cleaning up. */
#define MOTET_TRY(call)                                                                                                \
    do {                                                                                                               \
        motet_status tried = (call);                                                                                   \
        if (tried != MOTET_OK) return tried;                                                                           \
    } while (0)
