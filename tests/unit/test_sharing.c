/* How the work is shared among more threads than this machine has. In place of the kernels, these count it. */
#include "check.h"

#include "base/memory.h"
#include "kernels/attention.h"
#include "kernels/gemm.h"
#include "kernels/parts.h"

#include <stdlib.h>

enum { MOST_THREADS = 64, FLOATS = 1 << 23 };

static const int THREAD_COUNTS[] = {2, 3, 7, 8, 12, 32};
static float values[FLOATS];
static double work;

static void skip_packing(float *panel, const motet_matrix *weights)
{
    (void)panel, (void)weights;
}

static void count_floats(const motet_tile *tile)
{
    work += (double)tile->n_rows * tile->n_columns * tile->n_taps * tile->depth;
}

static void count_bytes(const motet_byte_tile *tile)
{
    for (int i = 0; i < MOTET_TILE_PANELS; i++)
        work += (double)tile->n_rows * tile->panels[i].n_columns * tile->n_blocks * MOTET_BLOCK;
}

/* The share of the threads' time that is work, if all wait for the last. Odd threads take `slowness` times as long.
 * One of p and a is NULL. */
static double evenness(const motet_gemm *p, const motet_attention *a, int n_threads, double slowness)
{
    motet_kernels k = *motet_kernels_at(MOTET_LEVEL_PLAIN);
    k.floats =
        (motet_float_products){.panel_rows = 64, .block_bytes = 512 << 10, .pack = skip_packing, .tile = count_floats};
    k.bytes.tile = count_bytes;
    void *scratch = malloc(1 + (p ? motet_gemm_scratch_bytes(&k, p) : motet_attention_scratch_bytes(a)));
    int n_units = p ? motet_gemm_count_units(&k, p) : MOTET_ATTENTION_UNITS_A_THREAD * n_threads;
    double clocks[MOST_THREADS] = {0}, total = 0, end = 0;
    for (int part = 0; part < motet_count_parts(n_units, n_threads); part++) {
        int thread = part < n_threads ? part : 0;
        for (int other = 0; part >= n_threads && other < n_threads; other++)
            if (clocks[other] < clocks[thread]) thread = other;
        work = 0;
        if (p) motet_gemm_run(&k, p, scratch, motet_part_of(n_units, n_threads, part));
        else motet_attention_run(&k, a, scratch, motet_part_of(n_units, n_threads, part), n_units);
        work *= thread % 2 ? slowness : 1;
        total += work;
        clocks[thread] += work;
        end = MOTET_MAX(end, clocks[thread]);
    }
    free(scratch);
    return total / (end * n_threads);
}

static motet_gemm product(motet_storage storage, int n_in, int n_out, int n_rows)
{
    motet_matrix weights = {values,  motet_stored_bytes(storage, n_in), n_out, n_in,
                            storage, motet_is_quantised(storage)};
    return (motet_gemm){weights, values, .n_rows = n_rows, .n_batches = 1, .n_taps = 1, .y = values};
}

/* Steps, a prompt, the flow transformer, and the decoder's last convolutions. */
static void products_are_shared_evenly(void **state)
{
    (void)state;
    const motet_gemm products[] = {product(MOTET_AS_Q8_0, 2048, 1024, 1), product(MOTET_AS_Q8_0, 3072, 8192, 2),
                                   product(MOTET_AS_Q8_0, 2048, 2048, 256), product(MOTET_AS_F16, 1536, 1536, 1488),
                                   product(MOTET_AS_F16, 64, 64, 92160)};
    for (size_t i = 0; i < MOTET_COUNT(THREAD_COUNTS); i++)
        for (size_t j = 0; j < MOTET_COUNT(products); j++)
            assert_true(evenness(&products[j], NULL, THREAD_COUNTS[i], 1) > (j < 3 ? 0.85 : 0.9));
}

static void slow_cores_take_less(void **state)
{
    (void)state;
    motet_gemm flow = product(MOTET_AS_F16, 1536, 1536, 1488), step = product(MOTET_AS_Q8_0, 3072, 8192, 2);
    for (size_t i = 0; i < MOTET_COUNT(THREAD_COUNTS); i++) {
        assert_true(evenness(&flow, NULL, THREAD_COUNTS[i], 1.8) > 0.85); /* Equal shares would give 0.78. */
        assert_true(evenness(&step, NULL, THREAD_COUNTS[i], 1.8) > 0.85);
    }
}

static void attention_is_shared_evenly(void **state)
{
    (void)state;
    motet_attention a = {.head_dim = 1, .n_heads = 24, .n_kv_heads = 24, .n_rows = 744, .n_batches = 2, .n_keys = 1};
    a.q = a.k = a.v = (motet_heads){.data = a.y = values};
    for (size_t i = 0; i < MOTET_COUNT(THREAD_COUNTS); i++) assert_true(evenness(NULL, &a, THREAD_COUNTS[i], 1) > 0.85);
}

/* In any order of threads. A graph is run again with the count as it was left. */
static void every_unit_is_taken_once(void **state)
{
    (void)state;
    uint64_t seed = 0;
    atomic_int n_taken = 0;
    for (int trial = 0; trial < 400; trial++) {
        int n_units = test_between(&seed, 1, 999), n_threads = test_between(&seed, 1, MOST_THREADS);
        int n_parts = motet_count_parts(n_units, n_threads), parts[MOST_THREADS], n_times[999] = {0};
        for (int thread = 0; thread < n_threads; thread++) parts[thread] = thread;
        for (int n_busy = n_threads; n_busy > 0;) {
            int *part = &parts[test_between(&seed, 0, n_busy - 1)];
            motet_span span = motet_part_of(n_units, n_threads, *part);
            for (int unit = span.first; unit < span.end; unit++) n_times[unit]++;
            *part = motet_next_part(&n_taken, n_parts, n_threads);
            if (*part >= n_parts) *part = parts[--n_busy];
        }
        for (int unit = 0; unit < 999; unit++) assert_int_equal(n_times[unit], unit < n_units);
        assert_int_equal(n_taken, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_are_shared_evenly),
        cmocka_unit_test(slow_cores_take_less),
        cmocka_unit_test(attention_is_shared_evenly),
        cmocka_unit_test(every_unit_is_taken_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
