/* libpng's errors and warnings, which it would otherwise print. */
#pragma once

#include "util/util.h"

#include <png.h>

/* The error pointer that goes with this is a motet_error. */
static inline void png_trap_error(png_structp png, const char *why)
{
    error_write(png_get_error_ptr(png), "%s", why);
    png_longjmp(png, 1);
}

static inline void png_trap_warning(png_structp png, const char *why)
{
    (void)png, (void)why;
}
