#include "compute/device.h"

#include "base/os.h"
#include "compute/graph.h"
#include "kernels/kernels.h"

#include <ctype.h>
#include <ggml-cpu.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static void drop_log(enum ggml_log_level level, const char *text, void *user)
{
    (void)level, (void)text, (void)user;
}

/* Never ggml_backend_load_all: it would run libraries found in the current directory. */
static void load_backends(void)
{
    if (!motet_os_env("MOTET_GGML_LOG")) ggml_log_set(drop_log, NULL);
    if (ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU)) return; /* Linked in, or the host loaded them. */
    char beside_ggml[MOTET_PATH_BYTES];
    if (motet_os_folder_of(ggml_type_name(GGML_TYPE_F32), beside_ggml)) ggml_backend_load_all_from_path(beside_ggml);
#ifdef MOTET_GGML_BACKEND_DIR
    if (!ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU))
        ggml_backend_load_all_from_path(MOTET_GGML_BACKEND_DIR);
#endif
}

/* "cpu", or the backend's name and the device's place in it: "cuda:0". */
static void name_device(ggml_backend_dev_t dev, char *name, size_t size)
{
    ggml_backend_reg_t backend = ggml_backend_dev_backend_reg(dev);
    size_t index = 0;
    while (index + 1 < ggml_backend_reg_dev_count(backend) && ggml_backend_reg_dev_get(backend, index) != dev) index++;
    const char *kind = ggml_backend_reg_name(backend);
    if (ggml_backend_dev_type(dev) == GGML_BACKEND_DEVICE_TYPE_CPU) snprintf(name, size, "cpu");
    else snprintf(name, size, "%s:%zu", strcmp(kind, "MTL") == 0 ? "metal" : kind, index);
    for (char *c = name; *c; c++) *c = (char)tolower((unsigned char)*c);
}

/* "cuda" means "cuda:0", and "cpu:0" means "cpu". */
static bool names_match(const char *wanted, const char *name)
{
    size_t n = strcspn(name, ":");
    if (strncasecmp(wanted, name, n) != 0) return false;
    return strcmp(wanted[n] ? wanted + n : ":0", name[n] ? name + n : ":0") == 0;
}

/* A card before a GPU that shares the host's memory, and that before the CPU. Accelerators run too few ops. */
static int rank_of(ggml_backend_dev_t dev)
{
    switch (ggml_backend_dev_type(dev)) {
    case GGML_BACKEND_DEVICE_TYPE_GPU: return 3;
    case GGML_BACKEND_DEVICE_TYPE_IGPU: return 2;
    case GGML_BACKEND_DEVICE_TYPE_CPU: return 1;
    default: return 0;
    }
}

static motet_status choose(const char *wanted, ggml_backend_dev_t *chosen, motet_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_backends);
    if (!ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU))
        return MOTET_FAIL(err, MOTET_FAILED,
                          "ggml's CPU backend is missing or was built for another processor; build Motet again here");
    char name[48], present[512] = "";
    *chosen = NULL;
    for (size_t i = 0; i < ggml_backend_dev_count(); i++) {
        ggml_backend_dev_t dev = ggml_backend_dev_get(i);
        name_device(dev, name, sizeof name);
        size_t used = strlen(present);
        snprintf(present + used, sizeof present - used, "%s%s", used ? ", " : "", name);
        bool is_better = strcmp(wanted, "auto") == 0 && rank_of(dev) > (*chosen ? rank_of(*chosen) : 0);
        if (is_better || names_match(wanted, name)) *chosen = dev;
    }
    if (*chosen) return MOTET_OK;
    return MOTET_FAIL(err, MOTET_BAD_INPUT, "there is no device \"%s\"; this build finds: %s", wanted, present);
}

/* With loadable backends, the CPU's own functions can only be asked for by name. */
static void find_function(const motet_device *device, const char *name, void *function)
{
    ggml_backend_reg_t backend = ggml_backend_dev_backend_reg(ggml_backend_get_device(device->backend));
    void *address = ggml_backend_reg_get_proc_address(backend, name);
    memcpy(function, &address, sizeof address);
}

/* Without a pool of its own, ggml would create and join threads for every graph. */
static bool start_threads(motet_device *device)
{
    ggml_backend_set_n_threads_t set_count;
    struct ggml_threadpool *(*new_pool)(struct ggml_threadpool_params *);
    void (*set_pool)(ggml_backend_t, struct ggml_threadpool *);
    find_function(device, "ggml_backend_set_n_threads", &set_count);
    find_function(device, "ggml_threadpool_new", &new_pool);
    find_function(device, "ggml_backend_cpu_set_threadpool", &set_pool);
    if (!set_count || !new_pool || !set_pool) return false;
    struct ggml_threadpool_params params = ggml_threadpool_params_default(device->n_threads);
    params.poll = 2; /* Spin across the gaps between passes, but soon sleep when the work is elsewhere. */
    device->threads = new_pool(&params);
    if (!device->threads) return false;
    set_count(device->backend, device->n_threads);
    set_pool(device->backend, device->threads);
    return true;
}

motet_status motet_device_open(const char *name, int n_threads, motet_device **device, motet_error *err)
{
    *device = NULL;
    ggml_backend_dev_t dev;
    MOTET_TRY(choose(name, &dev, err));
    const char *cap = motet_os_env("MOTET_KERNELS");
    if (cap && motet_level_named(cap) == MOTET_N_LEVELS)
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "MOTET_KERNELS must be %s, or unset", motet_level_choices);
    motet_device *d = motet_alloc(1, sizeof *d);
    if (!d) return MOTET_OUT_OF_MEMORY(err);
    name_device(dev, d->name, sizeof d->name);
    d->is_cpu = ggml_backend_dev_type(dev) == GGML_BACKEND_DEVICE_TYPE_CPU;
    d->has_tf32 = strcmp(ggml_backend_reg_name(ggml_backend_dev_backend_reg(dev)), "CUDA") == 0;
    d->n_threads = n_threads ? n_threads : MOTET_MIN(motet_os_n_cores(), GGML_MAX_N_THREADS);
    d->spare_bytes = SIZE_MAX;
    d->memory = ggml_backend_dev_buffer_type(dev);
    d->backend = ggml_backend_dev_init(dev, NULL);
    if (d->is_cpu) d->kernels = motet_kernels_best(cap);
    if (d->is_cpu && !motet_os_has_room_for_threads(d->n_threads - 1)) { /* ggml would abort. */
        motet_error_write(err, "the process's limits leave no room for %d threads; lower --threads", d->n_threads);
        motet_device_close(d);
        return MOTET_NO_MEMORY;
    }
    if (!d->backend || (d->is_cpu && !start_threads(d))) {
        motet_error_write(err, "the device %s did not start; try another with --device", d->name);
        motet_device_close(d);
        return MOTET_FAILED;
    }
    *device = d;
    return MOTET_OK;
}

void motet_device_close(motet_device *device)
{
    if (!device) return;
    motet_graph_forget(device, NULL);
    void (*free_pool)(struct ggml_threadpool *) = NULL;
    if (device->threads) find_function(device, "ggml_threadpool_free", &free_pool);
    ggml_backend_free(device->backend);
    if (free_pool) free_pool(device->threads);
    motet_free(device);
}

const char *motet_device_description(const motet_device *device)
{
    return ggml_backend_dev_description(ggml_backend_get_device(device->backend));
}

size_t motet_device_total_bytes(const motet_device *device)
{
    size_t n_free, n_bytes;
    ggml_backend_dev_memory(ggml_backend_get_device(device->backend), &n_free, &n_bytes);
    double granted = device->is_cpu ? motet_os_memory_limit("") : 0;
    return granted > 0 && granted < (double)n_bytes ? (size_t)granted : n_bytes;
}

/* The CPU's weights are a mapped file, which its system already counts as available. */
size_t motet_device_usable_bytes(const motet_device *device)
{
    size_t n_free, n_bytes, most = motet_device_total_bytes(device);
    ggml_backend_dev_memory(ggml_backend_get_device(device->backend), &n_free, &n_bytes);
    size_t room = device->is_cpu ? motet_os_available_bytes("") : n_free + device->weight_bytes + device->cache_bytes;
    return room < most ? MOTET_MIN(room + device->work_bytes, most) : most;
}

motet_status motet_device_full(const motet_device *device, const char *what, size_t n_bytes, motet_error *err)
{
    return MOTET_FAIL(err, MOTET_NO_MEMORY,
                      "%s has no room for %s (%.0f MB more); try a lower --memory-limit, a smaller --weights type "
                      "or a shorter length",
                      device->name, what, 1e-6 * (double)n_bytes);
}

typedef struct {
    motet_work_fn work;
    void *user;
} parallel_ports;

static void run_work(tensor *node, int thread, int n_threads, void *ports)
{
    (void)node;
    const parallel_ports *call = ports;
    call->work(call->user, thread, n_threads);
}

motet_status motet_device_parallel(motet_device *cpu, motet_work_fn work, void *user, motet_error *err)
{
    motet_graph_key key = {.owner = cpu};
    motet_graph *g = motet_graph_find(cpu, &key);
    if (!g) {
        MOTET_TRY(motet_graph_new(cpu, 1, sizeof(parallel_ports), true, &g, err));
        motet_graph_output(
            g, ggml_custom_4d(g->ctx, GGML_TYPE_F32, 1, 1, 1, 1, NULL, 0, run_work, GGML_N_TASKS_MAX, g->ports));
        MOTET_TRY(motet_graph_keep(g, &key, err));
    }
    *(parallel_ports *)g->ports = (parallel_ports){.work = work, .user = user};
    return motet_graph_run(g, err);
}
