#include "compute/buffer.h"

#include "base/os.h"

#include <ggml-alloc.h>

void motet_buffer_begin(motet_buffer *buffer, size_t n_tensors)
{
    *buffer =
        (motet_buffer){.ctx = ggml_init((struct ggml_init_params){n_tensors * ggml_tensor_overhead(), NULL, true})};
}

size_t motet_buffer_bytes(const motet_buffer *buffer, const motet_device *device)
{
    return ggml_backend_alloc_ctx_tensors_from_buft_size(buffer->ctx, device->memory);
}

motet_status motet_buffer_allocate(motet_buffer *buffer, motet_device *device, const char *what, motet_error *err)
{
    size_t n_bytes = motet_buffer_bytes(buffer, device);
    if (!device->is_cpu) {
        if (motet_may_allocate(n_bytes))
            buffer->memory = ggml_backend_alloc_ctx_tensors_from_buft(buffer->ctx, device->memory);
        if (buffer->memory) ggml_backend_buffer_clear(buffer->memory, 0);
    } else if ((buffer->pages = motet_os_pages(n_bytes, false))) {
        buffer->memory = ggml_backend_cpu_buffer_from_ptr(buffer->pages, n_bytes);
        struct ggml_tallocr next = ggml_tallocr_new(buffer->memory);
        for (tensor *t = ggml_get_first_tensor(buffer->ctx); t; t = ggml_get_next_tensor(buffer->ctx, t))
            ggml_tallocr_alloc(&next, t);
    }
    return buffer->memory ? MOTET_OK : motet_device_full(device, what, n_bytes, err);
}

void motet_buffer_clear(motet_buffer *buffer)
{
    if (buffer->pages) motet_os_unmap(buffer->pages, ggml_backend_buffer_get_size(buffer->memory));
    ggml_backend_buffer_free(buffer->memory);
    ggml_free(buffer->ctx);
    *buffer = (motet_buffer){0};
}
