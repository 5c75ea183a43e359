/* Tensors that a file holds in the order of the CPU's kernels, read back in GGUF's own. */
#pragma once

#include "weights/source.h"

/* Ends a packed tensor's name in its file, so that nothing misreads it. It has the packing's version. */
#define MOTET_PACKED_ENDING ".p1"

/* If a tensor is named as a packed one, marks it so and drops that ending. */
void motet_packed_recognise(motet_stored *stored);
/* As motet_stored_read: into floats, or else into the type's own blocks. */
motet_status motet_packed_read(const motet_stored *stored, int64_t first, int64_t count, bool as_floats, void *into,
                               motet_error *err);
