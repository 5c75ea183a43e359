/* Tensors that outlast a run, such as caches, in one zeroed block of a device's memory. */
#pragma once

#include "compute/graph.h"

typedef struct {
    struct ggml_context *ctx; /* Make the tensors in this, and then allocate. */
    ggml_backend_buffer_t memory;
    void *pages; /* On the CPU, where memory is taken only as it is touched. */
} motet_buffer;

void motet_buffer_begin(motet_buffer *buffer, size_t n_tensors);
size_t motet_buffer_bytes(const motet_buffer *buffer, const motet_device *device);
/* `what` is for the message, if there is no room. */
motet_status motet_buffer_allocate(motet_buffer *buffer, motet_device *device, const char *what, motet_error *err);
void motet_buffer_clear(motet_buffer *buffer);
