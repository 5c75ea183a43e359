/* Each limit is the best of many short trials, since whatever else the machine does can only slow one down. */
#include "compute/limits.h"

#include "base/os.h"
#include "kernels/kernels.h"

#include <stdatomic.h>
#include <string.h>

static const size_t READ_BYTES = (size_t)2 << 30;

enum { MOST_STREAMS = 8, SPIN_TRIALS = 30, SPIN_ROUNDS = 1 << 22 };

typedef struct {
    const motet_kernels *kernels;
    motet_spin_fn spin;
    char *bytes;
    int n_streams;
    bool prefetch;
    _Atomic uint64_t done; /* Bytes or operations, by all the threads. */
} probe;

/* Each thread writes the pages that it will read, so that they are its own memory node's and are not shared zeros. */
static void fill(void *user, int thread, int n_threads)
{
    const probe *p = user;
    size_t share = READ_BYTES / n_threads;
    memset(p->bytes + thread * share, 1, share);
}

static void read_share(void *user, int thread, int n_threads)
{
    probe *p = user;
    size_t share_lines = READ_BYTES / MOTET_LINE_BYTES / n_threads;
    /* Streams a power of two apart would compete for the same sets of the caches. */
    size_t stream_bytes = (share_lines / p->n_streams - 1031) * MOTET_LINE_BYTES;
    p->kernels->read(p->bytes + thread * share_lines * MOTET_LINE_BYTES, stream_bytes, p->n_streams, p->prefetch);
    p->done += stream_bytes * p->n_streams;
}

static void spin(void *user, int thread, int n_threads)
{
    (void)thread, (void)n_threads;
    probe *p = user;
    p->done += (uint64_t)p->spin(SPIN_ROUNDS);
}

static motet_status try_rate(motet_device *cpu, motet_work_fn work, probe *p, double *best, motet_error *err)
{
    p->done = 0;
    double start = motet_os_seconds();
    MOTET_TRY(motet_device_parallel(cpu, work, p, err));
    double rate = (double)p->done / (motet_os_seconds() - start);
    *best = MOTET_MAX(*best, rate);
    return MOTET_OK;
}

static motet_status measure(motet_device *cpu, probe *p, motet_limits *limits, motet_error *err)
{
    MOTET_TRY(motet_device_parallel(cpu, fill, p, err));
    for (int trial = 0; trial < 2 * MOST_STREAMS; trial++) {
        p->n_streams = 1 + trial % MOST_STREAMS;
        p->prefetch = trial >= MOST_STREAMS;
        MOTET_TRY(try_rate(cpu, read_share, p, &limits->read_bytes_s, err));
    }
    for (int trial = 0; trial < SPIN_TRIALS; trial++) {
        p->spin = p->kernels->floats.spin;
        MOTET_TRY(try_rate(cpu, spin, p, &limits->fp32_flop_s, err));
        p->spin = p->kernels->bytes.spin;
        MOTET_TRY(try_rate(cpu, spin, p, &limits->int8_op_s, err));
    }
    return MOTET_OK;
}

motet_status motet_limits_measure(motet_device *cpu, motet_limits *limits, motet_error *err)
{
    const motet_kernels *widest = motet_kernels_best(NULL);
    probe p = {.kernels = widest ? widest : motet_kernels_at(MOTET_LEVEL_PLAIN),
               .bytes = motet_os_pages(READ_BYTES, true)};
    if (!p.bytes) return MOTET_OUT_OF_MEMORY(err);
    *limits = (motet_limits){.instructions = p.kernels->name};
    motet_status status = measure(cpu, &p, limits, err);
    motet_os_unmap(p.bytes, READ_BYTES);
    return status;
}
