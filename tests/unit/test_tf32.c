/* Exact graphs keep float32 where products round as CUDA's do. The CPU stands in, with that rounding added. */
#include "check.h"

#include "compute/ops.h"

#include <stdlib.h>

static void keep_11_bits(tensor *to, const tensor *from, int thread, int n_threads, void *user)
{
    (void)thread, (void)n_threads, (void)user;
    for (int64_t i = 0; i < ggml_nelements(from); i++)
        ((uint32_t *)to->data)[i] = ((const uint32_t *)from->data)[i] & 0xffffe000;
}

/* All but the products that ggml gives to its vector kernel (ggml_cuda_should_use_mmvf). */
static void round_as_tensor_cores(struct ggml_context *ctx)
{
    for (tensor *t = ggml_get_first_tensor(ctx); t; t = ggml_get_next_tensor(ctx, t)) {
        if (t->op != GGML_OP_MUL_MAT || (t->ne[1] <= 3 && t->src[0]->ne[0] % 2 == 0)) continue;
        for (int i = 0; i < 2; i++) t->src[i] = ggml_map_custom1(ctx, t->src[i], keep_11_bits, 1, NULL);
    }
}

static double error_of_linear(motet_device *device, int n_in, int n_rows)
{
    enum { N_OUT = 32 };
    uint64_t seed = n_rows;
    motet_graph *g;
    assert_ok(motet_graph_new(device, 32, 0, true, &g, &test_error));
    motet_linear linear = {.weight = motet_graph_input(g, GGML_TYPE_F32, n_in, N_OUT, 1)};
    tensor *x = motet_graph_input(g, GGML_TYPE_F32, n_in, n_rows, 1), *y = motet_op_linear(g, &linear, x);
    round_as_tensor_cores(g->ctx);
    motet_graph_output(g, y);
    assert_ok(motet_graph_finish(g, &test_error));

    float *weight = test_values(&seed, ggml_nelements(linear.weight), 1);
    float *rows = test_values(&seed, ggml_nelements(x), 1), *want = test_values(&seed, ggml_nelements(y), 0);
    motet_graph_set(linear.weight, weight);
    motet_graph_set(x, rows);
    assert_ok(motet_graph_run(g, &test_error));
    for (int at = 0; at < n_rows * N_OUT; at++) {
        double sum = 0;
        for (int i = 0; i < n_in; i++) sum += (double)weight[at % N_OUT * n_in + i] * rows[at / N_OUT * n_in + i];
        want[at] = (float)sum;
    }
    double error = test_relative_error(y->data, want, ggml_nelements(y));
    free(weight);
    free(rows);
    free(want);
    motet_graph_free(g);
    return error;
}

static void any_number_of_rows_keeps_float32(void **state)
{
    (void)state;
    motet_device *device;
    assert_ok(motet_device_open("cpu", 1, &device, &test_error));
    device->kernels = NULL;
    assert_true(error_of_linear(device, 256, 4) > 2e-4); /* Left alone, that rounding would break parity. */
    device->has_tf32 = true;
    for (int n_in = 255; n_in <= 256; n_in++)
        for (int n_rows = 1; n_rows <= 20; n_rows++) assert_true(error_of_linear(device, n_in, n_rows) < 2e-6);
    motet_device_close(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_number_of_rows_keeps_float32)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
