#include "mock_card.h"

#include <ggml-backend-impl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

mock_card_state mock_card = {.capacity = 8000000000};

static struct ggml_backend_reg registry;
static struct ggml_backend_device device;

/* ---- Memory. It can be touched only while the card itself is at work. ---- */

static char *pages;
static size_t n_pages_used;
static const size_t ADDRESS_BYTES = (size_t)1 << 38, PAGE_BYTES = 1 << 16;

static void open_range(const void *start, size_t n_bytes, bool is_open)
{
    size_t before = (size_t)((const char *)start - pages) % PAGE_BYTES;
    mprotect((char *)start - before, before + n_bytes, is_open ? PROT_READ | PROT_WRITE : PROT_NONE);
}

static void free_buffer(ggml_backend_buffer_t buffer)
{
    madvise(buffer->context, buffer->size, MADV_DONTNEED);
    mock_card.n_taken -= buffer->size;
    if (mock_card.n_taken == 0) n_pages_used = 0;
}

static void *base_of(ggml_backend_buffer_t buffer)
{
    return buffer->context;
}

static void write_tensor(ggml_backend_buffer_t buffer, struct ggml_tensor *t, const void *from, size_t at, size_t count)
{
    (void)buffer;
    mock_card.n_writes++;
    if (mock_card.is_idle) return;
    char *to = (char *)t->data + at;
    open_range(to, count, true);
    memcpy(to, from, count);
    open_range(to, count, false);
}

static void read_tensor(ggml_backend_buffer_t buffer, const struct ggml_tensor *t, void *to, size_t at, size_t count)
{
    (void)buffer;
    mock_card.n_reads++;
    if (mock_card.is_idle) {
        memset(to, 0, count);
        return;
    }
    const char *from = (const char *)t->data + at;
    open_range(from, count, true);
    memcpy(to, from, count);
    open_range(from, count, false);
}

static void clear_buffer(ggml_backend_buffer_t buffer, uint8_t value)
{
    if (mock_card.is_idle) return;
    open_range(buffer->context, buffer->size, true);
    memset(buffer->context, value, buffer->size);
    open_range(buffer->context, buffer->size, false);
}

static ggml_backend_buffer_t new_buffer(ggml_backend_buffer_type_t type, size_t n_bytes)
{
    static const struct ggml_backend_buffer_i ways = {.free_buffer = free_buffer,
                                                      .get_base = base_of,
                                                      .set_tensor = write_tensor,
                                                      .get_tensor = read_tensor,
                                                      .clear = clear_buffer};
    if (mock_card.n_taken + n_bytes > mock_card.capacity) {
        mock_card.n_refusals++;
        return NULL;
    }
    if (!pages) pages = mmap(NULL, ADDRESS_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    char *start = pages + n_pages_used * PAGE_BYTES;
    n_pages_used += n_bytes / PAGE_BYTES + 1;
    GGML_ASSERT(pages != MAP_FAILED && n_pages_used * PAGE_BYTES < ADDRESS_BYTES);
    mock_card.n_taken += n_bytes;
    if (mock_card.n_taken > mock_card.most_taken) mock_card.most_taken = mock_card.n_taken;
    ggml_backend_buffer_t buffer = ggml_backend_buffer_init(type, ways, start, n_bytes);
    clear_buffer(buffer, 0xFF); /* NaN: a card's new memory holds anything. */
    return buffer;
}

static const char *name_of_memory(ggml_backend_buffer_type_t type)
{
    (void)type;
    return "card";
}

static size_t alignment_of(ggml_backend_buffer_type_t type)
{
    (void)type;
    return 128;
}

static struct ggml_backend_buffer_type memory = {
    .iface = {.get_name = name_of_memory, .alloc_buffer = new_buffer, .get_alignment = alignment_of},
    .device = &device};

/* ---- Running ---- */

static bool has_flash_attention(const struct ggml_tensor *op)
{
    static const int64_t head_sizes[] = {40, 64, 72, 80, 96, 112, 128, 256};
    bool has_size = false;
    for (size_t i = 0; i < sizeof head_sizes / sizeof *head_sizes; i++) has_size |= op->src[0]->ne[0] == head_sizes[i];
    return has_size && op->src[1]->type == GGML_TYPE_F16 && (!op->src[3] || op->src[3]->ne[2] == 1);
}

static bool has_float_rows(const struct ggml_tensor *t)
{
    return t->type == GGML_TYPE_F32 && ggml_is_contiguous_rows(t);
}

/* Before adding an op, read its conditions in ggml's CUDA, Metal and Vulkan backends. */
static bool supports(ggml_backend_dev_t dev, const struct ggml_tensor *op)
{
    (void)dev;
    const struct ggml_tensor *a = op->src[0], *b = op->src[1];
    switch (op->op) {
    case GGML_OP_NONE:
    case GGML_OP_RESHAPE:
    case GGML_OP_VIEW:
    case GGML_OP_PERMUTE:
    case GGML_OP_TRANSPOSE:
    case GGML_OP_GET_ROWS:
    case GGML_OP_REPEAT: return true;
    case GGML_OP_CONT:
    case GGML_OP_CPY: return op->type == a->type || op->type == GGML_TYPE_F32 || a->type == GGML_TYPE_F32;
    case GGML_OP_MUL_MAT: return b->type == GGML_TYPE_F32 && a->nb[0] == ggml_type_size(a->type);
    case GGML_OP_ADD:
    case GGML_OP_SUB:
    case GGML_OP_MUL:
    case GGML_OP_CONCAT: return has_float_rows(a) && has_float_rows(b);
    case GGML_OP_SET_ROWS:
    case GGML_OP_PAD:
    case GGML_OP_ROPE:
    case GGML_OP_NORM:
    case GGML_OP_RMS_NORM: return has_float_rows(a);
    case GGML_OP_SCALE:
    case GGML_OP_SQR:
    case GGML_OP_UNARY:
    case GGML_OP_GLU:
    case GGML_OP_SUM_ROWS:
    case GGML_OP_SOFT_MAX: return has_float_rows(a) && ggml_is_contiguous(a);
    case GGML_OP_IM2COL: return has_float_rows(b) && ggml_is_contiguous(b);
    case GGML_OP_CONV_2D_DW: return a->type == GGML_TYPE_F32 && b->type == GGML_TYPE_F32;
    case GGML_OP_FLASH_ATTN_EXT: return has_flash_attention(op);
    default: return false;
    }
}

static enum ggml_status run(ggml_backend_t backend, struct ggml_cgraph *graph)
{
    mock_card.n_runs++;
    if (mock_card.is_idle) return GGML_STATUS_SUCCESS;
    open_range(pages, n_pages_used * PAGE_BYTES, true);
    enum ggml_status status = ggml_backend_graph_compute(backend->context, graph);
    open_range(pages, n_pages_used * PAGE_BYTES, false);
    return status;
}

static const char *name_of_backend(ggml_backend_t backend)
{
    (void)backend;
    return "card";
}

static void free_backend(ggml_backend_t backend)
{
    ggml_backend_free(backend->context);
    free(backend);
}

static ggml_backend_t new_backend(ggml_backend_dev_t dev, const char *settings)
{
    static ggml_guid guid = "a mock of a GPU";
    ggml_backend_t cpu = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, settings);
    void *address = ggml_backend_reg_get_proc_address(cpu->device->reg, "ggml_backend_set_n_threads");
    ggml_backend_set_n_threads_t set_threads;
    memcpy(&set_threads, &address, sizeof address);
    set_threads(cpu, 1);
    ggml_backend_t backend = malloc(sizeof *backend);
    GGML_ASSERT(backend);
    *backend = (struct ggml_backend){
        &guid, {.get_name = name_of_backend, .free = free_backend, .graph_compute = run}, dev, cpu};
    return backend;
}

/* ---- The device ---- */

static const char *name_of_device(ggml_backend_dev_t dev)
{
    (void)dev;
    return "a mock card";
}

static void measure_memory(ggml_backend_dev_t dev, size_t *n_free, size_t *n_bytes)
{
    (void)dev;
    *n_bytes = mock_card.capacity;
    *n_free = mock_card.capacity - mock_card.n_taken;
}

static enum ggml_backend_dev_type type_of(ggml_backend_dev_t dev)
{
    (void)dev;
    return GGML_BACKEND_DEVICE_TYPE_GPU;
}

static ggml_backend_buffer_type_t memory_of(ggml_backend_dev_t dev)
{
    (void)dev;
    return &memory;
}

static const char *name_of_registry(ggml_backend_reg_t reg)
{
    (void)reg;
    return "card";
}

static size_t count_devices(ggml_backend_reg_t reg)
{
    (void)reg;
    return 1;
}

static ggml_backend_dev_t device_at(ggml_backend_reg_t reg, size_t index)
{
    (void)reg, (void)index;
    return &device;
}

ggml_backend_reg_t ggml_backend_init(void)
{
    device = (struct ggml_backend_device){.iface = {.get_name = name_of_device,
                                                    .get_description = name_of_device,
                                                    .get_memory = measure_memory,
                                                    .get_type = type_of,
                                                    .init_backend = new_backend,
                                                    .get_buffer_type = memory_of,
                                                    .supports_op = supports},
                                          .reg = &registry};
    registry = (struct ggml_backend_reg){
        .api_version = GGML_BACKEND_API_VERSION,
        .iface = {.get_name = name_of_registry, .get_device_count = count_devices, .get_device = device_at}};
    return &registry;
}
