/* From a plan to our own GGUF. */
#pragma once

#include "weights/plan.h"

typedef struct {
    motet_device *cpu;
    const char *family;
    motet_progress_fn report; /* May be NULL. */
    void *user;
    motet_names source_files; /* Recorded in the cache's files, and in none that may be given away. */
} motet_converter;

enum { MOTET_IDENTITY_BYTES = 17 };

/* Sixteen hex digits that tell one model's weights from another's, and survive conversion. */
motet_status motet_plan_identity(const motet_plan *plan, char identity[MOTET_IDENTITY_BYTES], motet_error *err);
/* Reads every input of the plan, and fails if a value is not finite. */
motet_status motet_plan_check(const motet_plan *plan, const motet_converter *converter, motet_error *err);
/* Streams the converted model into a new file. An invented plan gets random values, for the stages with a device. */
motet_status motet_plan_write(const motet_plan *plan, const motet_converter *converter, motet_file *file,
                              motet_error *err);
/* Makes the plan one that is in place: by converting into the user's cache, unless that was done before. */
motet_status motet_plan_settle(motet_plan *plan, const motet_converter *converter, motet_error *err);
