/* A ggml backend, with its threads and the graphs kept for it. */
#pragma once

#include "base/error.h"

#include <ggml-backend.h>

typedef struct motet_graph motet_graph;
typedef struct motet_kernels motet_kernels;

enum { MOTET_KEPT_GRAPHS = 128 }; /* Eight speech jobs may ask each of twelve heads for one to eight rows. */

typedef struct {
    ggml_backend_t backend;
    ggml_backend_buffer_type_t memory;
    struct ggml_threadpool *threads; /* Only on the CPU. */
    const motet_kernels *kernels;    /* NULL off the CPU, on a CPU with no tuned ones, and for MOTET_KERNELS=stock. */
    char name[48];                   /* As --device takes it: "cpu", "cuda:0". */
    int n_threads;
    bool is_cpu;
    bool has_tf32;                        /* Its F32 products may round their factors to 11 bits. */
    motet_graph *kept[MOTET_KEPT_GRAPHS]; /* The most recently used first. */
    size_t weight_bytes, cache_bytes, work_bytes;
    size_t spare_bytes; /* Promised to no job, so kept graphs and roomy pools may have it. */
} motet_device;

/* `name` is "auto", or a backend with an optional ":INDEX". 0 threads means all that the process is granted. */
motet_status motet_device_open(const char *name, int n_threads, motet_device **device, motet_error *err);
void motet_device_close(motet_device *device);
const char *motet_device_description(const motet_device *device);
/* All the memory that it has, or 0 if it does not say; for the CPU, within what the process is granted. */
size_t motet_device_total_bytes(const motet_device *device);
/* What Motet could have of that: what is free, and what it has already. */
size_t motet_device_usable_bytes(const motet_device *device);

/* Fails for lack of the device's memory, with the figures and a remedy. */
motet_status motet_device_full(const motet_device *device, const char *what, size_t n_bytes, motet_error *err);

/* Calls `work` once on each of the CPU device's threads, and waits. */
typedef void (*motet_work_fn)(void *user, int thread, int n_threads);
motet_status motet_device_parallel(motet_device *cpu, motet_work_fn work, void *user, motet_error *err);
