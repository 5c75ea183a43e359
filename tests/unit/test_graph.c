/* Which graphs a device keeps. */
#include "check.h"

#include "base/os.h"
#include "compute/graph.h"

#include <stdlib.h>

static motet_device *device;

static int open_device(void **state)
{
    (void)state;
    return motet_device_open(test_device_name(), 1, &device, &test_error) == MOTET_OK ? 0 : -1;
}

static int close_device(void **state)
{
    (void)state;
    motet_device_close(device);
    return 0;
}

/* Until it is run, its memory is not touched. */
static void keep(int32_t id, int64_t n_mib)
{
    motet_graph *g;
    assert_ok(motet_graph_new(device, 4, 0, false, &g, &test_error));
    motet_graph_output(g, ggml_neg_inplace(g->ctx, motet_graph_input(g, GGML_TYPE_F32, 1 << 18, n_mib, 1)));
    assert_ok(motet_graph_keep(g, &(motet_graph_key){.shape = {id}}, &test_error));
}

static bool is_kept(int32_t id)
{
    return motet_graph_find(device, &(motet_graph_key){.shape = {id}});
}

static void small_graphs_outlast_large_ones(void **state)
{
    (void)state;
    static const int64_t sizes[] = {1, 1, 200, 100, 100, 1};
    for (int32_t id = 0; id < 6; id++) keep(id, sizes[id]);
    for (int32_t id = 0; id < 6; id++) assert_int_equal(is_kept(id), id != 2 && id != 3);
}

static void the_least_recently_used_graph_makes_way(void **state)
{
    (void)state;
    for (int32_t id = 0; id < MOTET_KEPT_GRAPHS; id++) keep(id, 1);
    assert_true(is_kept(0));
    keep(MOTET_KEPT_GRAPHS, 1);
    for (int32_t id = 0; id <= MOTET_KEPT_GRAPHS; id++) assert_int_equal(is_kept(id), id != 1);
}

static size_t resident_mib(void)
{
    motet_os_reset_peak();
    return motet_os_peak_bytes() >> 20;
}

static void freed_work_memory_goes_back_to_the_system(void **state)
{
    (void)state;
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    skip(); /* Their allocators hold on to what is freed. */
#endif
    if (!device->is_cpu) skip();
    enum { COUNT = 12, MIB = 8 };
    keep(COUNT, 2 * MIB); /* Once glibc has freed a block, it takes smaller ones from its heap. */
    motet_graph_forget(device, NULL);
    size_t before = resident_mib();
    for (int32_t id = 0; id < COUNT; id++) {
        keep(id, MIB);
        assert_ok(motet_graph_run(device->kept[0], &test_error));
    }
    void *volatile above_them = malloc((size_t)MIB << 20);
    assert_true(resident_mib() > before + COUNT * MIB / 2);
    motet_graph_forget(device, NULL);
    assert_true(resident_mib() < before + 2 * MIB);
    free(above_them);
}

static void an_unknown_level_of_kernels_is_refused(void **state)
{
    (void)state;
    motet_device *other;
    setenv("MOTET_KERNELS", "sse2", true);
    assert_refused(motet_device_open("cpu", 1, &other, &test_error), MOTET_BAD_INPUT, "MOTET_KERNELS must be stock");
    unsetenv("MOTET_KERNELS");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(small_graphs_outlast_large_ones, open_device, close_device),
        cmocka_unit_test_setup_teardown(the_least_recently_used_graph_makes_way, open_device, close_device),
        cmocka_unit_test_setup_teardown(freed_work_memory_goes_back_to_the_system, open_device, close_device),
        cmocka_unit_test(an_unknown_level_of_kernels_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
