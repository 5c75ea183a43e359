/* libjpeg's errors, which would otherwise print and exit. */
#pragma once

#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

typedef struct {
    struct jpeg_error_mgr manager;
    jmp_buf escape;
    char why[JMSG_LENGTH_MAX];
} jpeg_trap;

/* For a codec's `err`. An error, or a warning that pixels are missing, fills in `why` and jumps to `escape`. */
struct jpeg_error_mgr *jpeg_trap_set(jpeg_trap *trap);
_Noreturn void jpeg_trap_spring(j_common_ptr codec, const char *why);
