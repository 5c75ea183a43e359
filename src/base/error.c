#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void motet_error_write(motet_error *err, const char *format, ...)
{
    if (!err) return;
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
}

void motet_error_prefix(motet_error *err, const char *format, ...)
{
    if (!err) return;
    motet_error context, cause = *err;
    va_list args;
    va_start(args, format);
    vsnprintf(context.message, sizeof context.message, format, args);
    va_end(args);
    motet_error_write(err, "%s: %s", context.message, cause.message);
}
