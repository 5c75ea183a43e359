/* Bytes from a file or a pipe, with a look ahead. A failure or a call to stop looks like the end of the bytes. */
#pragma once

#include "util/util.h"

#include <stdatomic.h>

enum { SOURCE_HELD_BYTES = 1 << 16, SOURCE_BEHIND_BYTES = 1 << 12 };

typedef struct {
    int descriptor;    /* Closed with the source. */
    int64_t size;      /* -1 for a stream, which cannot be read twice. */
    int failure;       /* The errno that ended it, or 0. */
    atomic_bool ended; /* Another thread may set either of these, to end a wait. */
    const atomic_bool *stop;

    uint8_t held[SOURCE_HELD_BYTES];
    int64_t held_from; /* The position of held[0]. */
    size_t next, n_held;
} byte_source;

byte_source *source_new(int descriptor, const atomic_bool *stop);
/* Waits for n_wanted bytes, at most half of those held. Returns how many are at *bytes: fewer only at the end. */
size_t source_peek(byte_source *source, size_t n_wanted, const uint8_t **bytes);
/* Waits for one byte at least. Returns 0 at the end. */
size_t source_read(byte_source *source, void *bytes, size_t capacity);
/* False if the end came first. */
bool source_skip(byte_source *source, uint64_t n_bytes);
int64_t source_position(const byte_source *source);
/* False unless the position is still held, as SOURCE_BEHIND_BYTES always are. */
bool source_return_to(byte_source *source, int64_t position);
/* Makes the descriptor that of a whole file, at its start. A stream is first copied into a temporary one. */
motet_status source_make_file(byte_source *source, motet_error *err);
void source_free(byte_source *source);

/* A file in TMPDIR that has no name. */
motet_status temporary_open(int *descriptor, motet_error *err);
/* The same with these bytes in it, to be read from its start. */
motet_status temporary_holding(const void *bytes, size_t n_bytes, int *descriptor, motet_error *err);
/* Copies the rest of the source. If it cannot, errno says why. */
bool source_copy_to(byte_source *source, int descriptor);
