/* Every op against plain loops in double precision, in stock ggml and with each set of kernels that this CPU runs.
 * MOTET_TEST_DEVICE names another device. */
#include "check.h"

#include "base/memory.h"
#include "compute/ops.h"
#include "kernels/kernels.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { N_CASES = 24, MOST_TENSORS = 16 };

static const double F32_ERROR = 2e-6, F16_ERROR = 1e-3, BF16_ERROR = 8e-3, INT8_ERROR = 1e-2;

/* A graph, and the tensors outside it that it reads. */
typedef struct {
    motet_graph *g;
    ggml_backend_buffer_t buffers[MOST_TENSORS];
    void *values[MOST_TENSORS];
    int n_tensors;
} trial;

static motet_device *device;
static uint64_t seed;

static int between(int least, int most)
{
    return test_between(&seed, least, most);
}

static trial begin(bool exact)
{
    trial t = {0};
    assert_ok(motet_graph_new(device, 128, 0, exact, &t.g, &test_error));
    return t;
}

/* Its `extra` is zeroed room on the host, with four bytes for each value. */
static tensor *stored(trial *t, enum ggml_type type, int64_t ne0, int64_t ne1, int64_t ne2, int64_t ne3)
{
    tensor *made = ggml_new_tensor_4d(t->g->ctx, type, ne0, ne1, ne2, ne3);
    ggml_backend_buffer_t buffer =
        ggml_backend_buft_alloc_buffer(device->memory, ggml_backend_buft_get_alloc_size(device->memory, made));
    ggml_backend_tensor_alloc(buffer, made, ggml_backend_buffer_get_base(buffer));
    made->extra = t->values[t->n_tensors] = calloc(ggml_nelements(made), sizeof(float));
    t->buffers[t->n_tensors++] = buffer;
    return made;
}

/* Its `extra` is its values as floats, after rounding to its type. */
static tensor *drawn(trial *t, enum ggml_type type, int64_t ne0, int64_t ne1, int64_t ne2, int64_t ne3)
{
    tensor *made = stored(t, type, ne0, ne1, ne2, ne3);
    float *values = test_values(&seed, ggml_nelements(made), 2);
    ggml_quantize_chunk(type, values, made->extra, 0, ggml_nrows(made), ne0, NULL);
    motet_graph_set(made, made->extra);
    if (type != GGML_TYPE_F32) ggml_get_type_traits(type)->to_float(made->extra, values, ggml_nelements(made));
    memcpy(made->extra, values, ggml_nelements(made) * sizeof *values);
    free(values);
    return made;
}

/* Yours to free. */
static float *fetched(const tensor *t)
{
    float *values = malloc(ggml_nbytes(t));
    ggml_backend_tensor_get(t, values, 0, ggml_nbytes(t));
    return values;
}

static tensor *perhaps(trial *t, int64_t ne0, int64_t ne1, int64_t ne2)
{
    return between(0, 1) ? drawn(t, GGML_TYPE_F32, ne0, ne1, ne2, 1) : NULL;
}

static double at(const tensor *t, int64_t i0, int64_t i1, int64_t i2, int64_t i3)
{
    return ((const float *)t->extra)[i0 + t->ne[0] * (i1 + t->ne[1] * (i2 + t->ne[2] * i3))];
}

static double at_or(const tensor *vector, int64_t i, double otherwise)
{
    return vector ? at(vector, i, 0, 0, 0) : otherwise;
}

/* Runs the graph, and gives room for the values that `y` should have. */
static float *run(trial *t, tensor *y, int64_t ne0, int64_t ne1, int64_t ne2)
{
    assert_true(y->ne[0] == ne0 && y->ne[1] == ne1 && y->ne[2] == ne2 && y->ne[3] == 1 && ggml_is_contiguous(y));
    motet_graph_output(t->g, y);
    assert_ok(motet_graph_finish(t->g, &test_error));
    assert_ok(motet_graph_run(t->g, &test_error));
    return t->values[MOST_TENSORS - 1] = test_values(&seed, ggml_nelements(y), 0);
}

/* Returns the error. */
static double end(trial *t, const tensor *y, double tolerance)
{
    float *got = fetched(y);
    double error = test_relative_error(got, t->values[MOST_TENSORS - 1], ggml_nelements(y));
    assert_close(got, t->values[MOST_TENSORS - 1], ggml_nelements(y), tolerance);
    free(got);
    motet_graph_free(t->g);
    for (int i = 0; i < MOST_TENSORS; i++) {
        ggml_backend_buffer_free(t->buffers[i]);
        free(t->values[i]);
    }
    return error;
}

/* Unless the graph is exact, stock ggml rounds activations to the weights' type, and a GPU keeps only as many bits of
 * an F32 as an F16 has. Our float kernels never round. */
static double tolerance_of(const trial *t, enum ggml_type type)
{
    if (ggml_is_quantized(type)) return INT8_ERROR;
    if ((type == GGML_TYPE_F32 && device->is_cpu) || t->g->exact || device->kernels) return F32_ERROR;
    return type == GGML_TYPE_BF16 ? BF16_ERROR : F16_ERROR;
}

static double check_linear(enum ggml_type type, int n_in, int n_out, int n_rows, int n_batches)
{
    trial t = begin(between(0, 1));
    motet_linear linear = {.weight = drawn(&t, type, n_in, n_out, 1, 1)};
    linear.bias = perhaps(&t, n_out, 1, 1);
    tensor *x = drawn(&t, GGML_TYPE_F32, n_in, n_rows, n_batches, 1), *y = motet_op_linear(t.g, &linear, x);
    float *want = run(&t, y, n_out, n_rows, n_batches);
    for (int row = 0; row < n_rows * n_batches; row++)
        for (int o = 0; o < n_out; o++) {
            double sum = at_or(linear.bias, o, 0);
            for (int i = 0; i < n_in; i++) sum += at(linear.weight, i, o, 0, 0) * at(x, i, row, 0, 0);
            *want++ = (float)sum;
        }
    return end(&t, y, tolerance_of(&t, type));
}

static void linear_is_a_product_plus_a_bias(void **state)
{
    (void)state;
    const enum ggml_type types[] = {GGML_TYPE_F32,  GGML_TYPE_F16,  GGML_TYPE_BF16,
                                    GGML_TYPE_Q8_0, GGML_TYPE_Q4_0, GGML_TYPE_Q6_K};
    for (int i = 0; i < 2 * N_CASES; i++) {
        enum ggml_type type = types[i % MOTET_COUNT(types)];
        int n_in = (int)motet_round_up(between(1, 600), ggml_blck_size(type)), n_out = between(8, 150);
        check_linear(type, n_in, n_out, i < N_CASES ? between(1, 8) : between(9, 70), 1 + i / 6 % 2);
    }
}

/* Under `exact` stock ggml widens the weights, and both are left with only the rounding of F32 sums. */
static void kernels_are_as_accurate_as_stock(void **state)
{
    (void)state;
    const enum ggml_type types[] = {GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0};
    const motet_kernels *kernels = device->kernels;
    for (int i = 0; i < 12; i++) {
        double errors[2];
        for (int is_ours = 0; is_ours < 2; is_ours++) {
            seed = i;
            device->kernels = is_ours ? kernels : NULL;
            errors[is_ours] = check_linear(types[i % 4], 2048, 64, (int[]){2, 8, 20}[i / 4], 1);
        }
        assert_true(errors[1] <= fmax(1.02 * errors[0], F32_ERROR / 2));
    }
}

static void norms_scale_each_row(void **state)
{
    (void)state;
    for (int i = 0; i < N_CASES; i++) {
        trial t = begin(false);
        int width = between(2, 200), n_rows = between(1, 9);
        motet_norm_kind kind = i % 2 ? MOTET_NORM_RMS : MOTET_NORM_LAYER;
        motet_norm norm = {.gain = perhaps(&t, width, 1, 1)};
        norm.bias = perhaps(&t, width, 1, 1);
        tensor *x = drawn(&t, GGML_TYPE_F32, width, n_rows, 2, 1), *y = motet_op_norm(t.g, kind, 0.25f, &norm, x);
        float *want = run(&t, y, width, n_rows, 2);
        for (int row = 0; row < 2 * n_rows; row++) {
            double mean = 0, power = 0;
            for (int c = 0; c < width && kind == MOTET_NORM_LAYER; c++) mean += at(x, c, row, 0, 0) / width;
            for (int c = 0; c < width; c++) power += pow(at(x, c, row, 0, 0) - mean, 2) / width;
            for (int c = 0; c < width; c++)
                *want++ = (float)((at(x, c, row, 0, 0) - mean) / sqrt(power + 0.25) * at_or(norm.gain, c, 1) +
                                  at_or(norm.bias, c, 0));
        }
        end(&t, y, F32_ERROR);
    }
}

static double activated(motet_activation activation, double v)
{
    if (activation == MOTET_SILU) return v / (1 + exp(-v));
    if (activation == MOTET_GELU) return v / 2 * (1 + erf(v * M_SQRT1_2));
    if (activation == MOTET_GELU_TANH) return v / 2 * (1 + tanh(sqrt(2 / M_PI) * (v + 0.044715 * v * v * v)));
    return activation == MOTET_RELU ? fmax(v, 0) : v;
}

static void activations_hold_over_their_whole_range(void **state)
{
    (void)state;
    for (int i = 0; i < N_CASES; i++) {
        trial t = begin(true);
        int width = between(20, 200), n_rows = between(1, 9), spread = 1 << i / 5 % 6;
        tensor *x = drawn(&t, GGML_TYPE_F32, width, n_rows, 1, 1), *factor = perhaps(&t, width, n_rows, 1);
        tensor *wide = ggml_scale(t.g->ctx, x, (float)spread);
        tensor *y = motet_op_activate(t.g, i % 5, factor ? wide : NULL, factor ? factor : wide);
        float *want = run(&t, y, width, n_rows, 1);
        for (int c = 0; c < width * n_rows; c++)
            want[c] = (float)(activated(i % 5, spread * at(x, c, 0, 0, 0)) * at_or(factor, c, 1));
        end(&t, y, F32_ERROR);
    }
}

/* Our kernels join a norm or an activation to the quantising after it, whether or not its floats are read too. */
static void joined_steps_give_what_they_give_apart(void **state)
{
    (void)state;
    for (int i = 0; i < N_CASES; i++) {
        trial t = begin(false);
        int width = 32 * between(1, 5), n_rows = between(1, 9);
        motet_linear linear = {.weight = drawn(&t, GGML_TYPE_Q8_0, width, width, 1, 1)};
        motet_norm norm = {perhaps(&t, width, 1, 1), perhaps(&t, width, 1, 1)};
        tensor *x = drawn(&t, GGML_TYPE_F32, width, n_rows, 2, 1), *gate = perhaps(&t, width, n_rows, 2), *y[2];
        for (int is_apart = 0; is_apart < 2; is_apart++) {
            tensor *rows =
                i % 2 ? motet_op_activate(t.g, MOTET_SILU, gate, x) : motet_op_norm(t.g, i / 2 % 2, 1e-5F, &norm, x);
            y[is_apart] = motet_op_linear(t.g, &linear, is_apart ? ggml_cont(t.g->ctx, rows) : rows);
            if (i % 3 == 0) y[is_apart] = ggml_add(t.g->ctx, y[is_apart], rows);
        }
        motet_graph_output(t.g, y[1]);
        float *want = run(&t, y[0], width, n_rows, 2);
        ggml_backend_tensor_get(y[1], want, 0, ggml_nbytes(y[1]));
        end(&t, y[0], F32_ERROR);
    }
}

static void a_product_adds_a_gated_branch(void **state)
{
    (void)state;
    for (int i = 0; i < N_CASES; i++) {
        trial t = begin(true);
        int width = between(1, 200), n_rows = between(1, 19);
        motet_conv conv = {.linear.weight = drawn(&t, GGML_TYPE_F32, 1, width, 1, 1), .n_taps = 1};
        conv.gain = perhaps(&t, width, 1, 1);
        tensor *x = drawn(&t, GGML_TYPE_F32, width, n_rows, 2, 1), *branch = drawn(&t, GGML_TYPE_F32, 1, n_rows, 2, 1);
        tensor *y = motet_op_conv(t.g, &conv, NULL, branch, x);
        float *want = run(&t, y, width, n_rows, 2);
        for (int row = 0; row < 2 * n_rows; row++)
            for (int c = 0; c < width; c++)
                *want++ = (float)(at(x, c, row, 0, 0) + at_or(conv.gain, c, 1) * at(conv.linear.weight, 0, c, 0, 0) *
                                                            at(branch, 0, row, 0, 0));
        end(&t, y, F32_ERROR);
    }
}

/* Row `row` of x, which is continued backwards by the history, and by zeros where there is none. */
static double signal_at(const tensor *history, const tensor *x, int channel, int row, int batch)
{
    if (row < 0 && history) return at(history, channel, history->ne[1] + row, batch, 0);
    return row < 0 || row >= x->ne[1] ? 0 : at(x, channel, row, batch, 0);
}

static void conv_reads_its_taps_and_carries_its_history(void **state)
{
    (void)state;
    for (int i = 0; i < 3 * N_CASES; i++) {
        trial t = begin(between(0, 1));
        bool is_causal = i % 3;
        enum ggml_type type = i % 2 ? GGML_TYPE_F32 : GGML_TYPE_F16;
        int n_in = between(1, i % 4 ? 70 : 4), n_out = i % 5 ? between(2, 80) : 1;
        int n_rows = between(4, i % 7 ? 90 : 6), n_batches = between(1, 2);
        motet_conv conv = {.n_taps = is_causal ? between(2, 7) : 2 * between(0, 2) + 1};
        conv.dilation = between(1, 9);
        conv.linear.weight = drawn(&t, type, conv.n_taps * n_in, n_out, 1, 1);
        conv.linear.bias = perhaps(&t, n_out, 1, 1);
        conv.slope = perhaps(&t, 1, 1, 1);
        int reach = (conv.n_taps - 1) * conv.dilation, lead = is_causal ? reach : reach / 2;
        tensor *history = is_causal ? drawn(&t, GGML_TYPE_F32, n_in, reach, n_batches, 1) : NULL;
        tensor *x = drawn(&t, GGML_TYPE_F32, n_in, n_rows, n_batches, 1);
        tensor *residual = perhaps(&t, n_out, n_rows, n_batches), *y = motet_op_conv(t.g, &conv, history, x, residual);
        if (history) motet_op_carry(t.g, history, x, y);
        float *want = run(&t, y, n_out, n_rows, n_batches);
        for (int b = 0; b < n_batches; b++)
            for (int row = 0; row < n_rows; row++)
                for (int o = 0; o < n_out; o++) {
                    double sum = at_or(conv.linear.bias, o, 0);
                    for (int tap = 0; tap < conv.n_taps; tap++)
                        for (int c = 0; c < n_in; c++)
                            sum += at(conv.linear.weight, tap * n_in + c, o, 0, 0) *
                                   signal_at(history, x, c, row - lead + tap * conv.dilation, b);
                    if (sum < 0) sum *= at_or(conv.slope, 0, 1);
                    *want++ = (float)(sum + (residual ? at(residual, o, row, b, 0) : 0));
                }
        float *kept = history ? fetched(history) : NULL;
        for (int b = 0, n = 0; b < n_batches && kept; b++)
            for (int row = n_rows - reach; row < n_rows; row++)
                for (int c = 0; c < n_in; c++) assert_true(kept[n++] == signal_at(history, x, c, row, b));
        free(kept);
        end(&t, y, tolerance_of(&t, type));
    }
}

/* One head of one query, over the keys and values at these offsets. */
static void attend_plainly(float *y, const float *q, const tensor *k, const tensor *v, const int64_t *offsets,
                           int n_keys)
{
    int64_t head_dim = k->ne[0];
    double total = 0, sums[384] = {0};
    for (int j = 0; j < n_keys; j++) {
        double score = 0;
        for (int c = 0; c < head_dim; c++) score += q[c] * at(k, offsets[j] + c, 0, 0, 0);
        double weight = exp(score / sqrt((double)head_dim));
        total += weight;
        for (int c = 0; c < head_dim; c++) sums[c] += weight * at(v, offsets[j] + c, 0, 0, 0);
    }
    for (int c = 0; c < head_dim; c++) y[c] = (float)(sums[c] / total);
}

static const int HEAD_DIMS[] = {2, 6, 16, 24, 64, 70, 128, 384};

static void attend_sees_every_key_of_its_batch(void **state)
{
    (void)state;
    for (int i = 0; i < N_CASES; i++) {
        trial t = begin(between(0, 1));
        int head_dim = HEAD_DIMS[i % MOTET_COUNT(HEAD_DIMS)], kv_heads = between(1, 2), group = between(1, 2);
        int heads = kv_heads * group, n_rows = between(1, 80), n_keys = between(1, 150), n_batches = between(1, 2);
        tensor *q = drawn(&t, GGML_TYPE_F32, head_dim, heads, n_rows, n_batches);
        tensor *k = drawn(&t, GGML_TYPE_F32, head_dim, kv_heads, n_keys, n_batches);
        tensor *v = drawn(&t, GGML_TYPE_F32, head_dim, kv_heads, n_keys, n_batches), *y = motet_op_attend(t.g, q, k, v);
        float *want = run(&t, y, head_dim * heads, n_rows, n_batches);
        for (int64_t query = 0, offsets[150] = {0}; query < ggml_nrows(q); query++) {
            int64_t batch = query / heads / n_rows, kv_head = query % heads / group;
            for (int j = 0; j < n_keys; j++) offsets[j] = ((batch * n_keys + j) * kv_heads + kv_head) * head_dim;
            attend_plainly(want + query * head_dim, (float *)q->extra + query * head_dim, k, v, offsets, n_keys);
        }
        end(&t, y, tolerance_of(&t, GGML_TYPE_F32));
    }
}

enum { POOL_CELLS = 768, SPAN = 512, N_PAGES = SPAN / MOTET_PAGE_CELLS };

static int cell_of(const motet_visibility *visibility, int row, int entry)
{
    const motet_reach *reach = (motet_reach *)visibility->reaches->extra + row;
    const int32_t *pages = visibility->pages->extra;
    return pages[reach->page_offset + entry / MOTET_PAGE_CELLS] * MOTET_PAGE_CELLS + entry % MOTET_PAGE_CELLS;
}

/* Runs of rows that each follow one sequence, some with a window, over scattered pages. */
static motet_visibility drawn_visibility(trial *t, int n_rows, int longest_run)
{
    motet_visibility visibility = {.reaches = stored(t, GGML_TYPE_I32, 3, n_rows, 1, 1)};
    visibility.pages = stored(t, GGML_TYPE_I32, N_PAGES, 1, 1, 1);
    visibility.mask = stored(t, GGML_TYPE_F16, SPAN, n_rows, 1, 1);
    for (int i = 0; i < N_PAGES; i++) ((int32_t *)visibility.pages->extra)[i] = (5 * i + 3) % N_PAGES;
    motet_reach *reaches = visibility.reaches->extra;
    for (int row = 0; row < n_rows;) {
        int page_offset = between(-2, 3), oldest = MOTET_MAX(0, -page_offset) * MOTET_PAGE_CELLS;
        int end = oldest + between(1, between(0, 1) ? 8 : 200), window = between(0, 1) ? SPAN : between(1, 100);
        for (int n = between(1, longest_run); n > 0 && row < n_rows; n--, end++)
            reaches[row++] = (motet_reach){MOTET_MAX(oldest, end - window), end, page_offset};
    }
    ggml_fp16_t *mask = visibility.mask->extra;
    for (int i = 0; i < SPAN * n_rows; i++) mask[i] = ggml_fp32_to_fp16(-INFINITY);
    for (int row = 0; row < n_rows; row++)
        for (int j = reaches[row].first; j < reaches[row].end; j++) mask[row * SPAN + cell_of(&visibility, row, j)] = 0;
    motet_graph_set(visibility.reaches, reaches);
    motet_graph_set(visibility.pages, visibility.pages->extra);
    motet_graph_set(visibility.mask, mask);
    return visibility;
}

static void attend_pool_sees_only_its_reach(void **state)
{
    (void)state;
    for (int i = 0; i < N_CASES; i++) {
        trial t = begin(between(0, 1));
        enum ggml_type type = between(0, 2) ? GGML_TYPE_F16 : GGML_TYPE_F32;
        int head_dim = HEAD_DIMS[i % MOTET_COUNT(HEAD_DIMS)], kv_heads = between(1, 2), group = between(1, 5);
        int heads = kv_heads * group, n_rows = i % 3 ? between(1, 8) : between(9, 70);
        tensor *q = drawn(&t, GGML_TYPE_F32, head_dim, heads, n_rows, 1);
        tensor *k = drawn(&t, type, head_dim, POOL_CELLS, kv_heads, 1);
        tensor *v = drawn(&t, type, head_dim, POOL_CELLS, kv_heads, 1);
        motet_visibility visibility = drawn_visibility(&t, n_rows, i % 3 ? 2 : 70);
        tensor *y = motet_op_attend_pool(t.g, q, k, v, &visibility);
        float *want = run(&t, y, head_dim * heads, n_rows, 1);
        for (int64_t query = 0, offsets[SPAN] = {0}; query < ggml_nrows(q); query++) {
            int row = (int)(query / heads), kv_head = (int)(query % heads / group);
            motet_reach reach = ((motet_reach *)visibility.reaches->extra)[row];
            for (int j = reach.first; j < reach.end; j++)
                offsets[j - reach.first] = (kv_head * POOL_CELLS + cell_of(&visibility, row, j)) * head_dim;
            attend_plainly(want + query * head_dim, (float *)q->extra + query * head_dim, k, v, offsets,
                           reach.end - reach.first);
        }
        end(&t, y, tolerance_of(&t, type));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(linear_is_a_product_plus_a_bias),
        cmocka_unit_test(norms_scale_each_row),
        cmocka_unit_test(activations_hold_over_their_whole_range),
        cmocka_unit_test(joined_steps_give_what_they_give_apart),
        cmocka_unit_test(a_product_adds_a_gated_branch),
        cmocka_unit_test(conv_reads_its_taps_and_carries_its_history),
        cmocka_unit_test(attend_sees_every_key_of_its_batch),
        cmocka_unit_test(attend_pool_sees_only_its_reach),
    };
    const struct CMUnitTest comparisons[] = {cmocka_unit_test(kernels_are_as_accurate_as_stock)};
    if (motet_device_open(test_device_name(), 1, &device, &test_error) != MOTET_OK) {
        print_error("%s\n", test_error.message);
        return 1;
    }
    device->kernels = NULL;
    int n_failed = cmocka_run_group_tests_name("stock", tests, NULL, NULL);
    device->has_tf32 = true;
    if (device->is_cpu) n_failed += cmocka_run_group_tests_name("stock, as on CUDA", tests, NULL, NULL);
    for (motet_level level = 0; device->is_cpu && motet_kernels_at(level); level++) {
        device->kernels = motet_kernels_at(level);
        n_failed += cmocka_run_group_tests_name(device->kernels->name, tests, NULL, NULL);
        n_failed += cmocka_run_group_tests_name(device->kernels->name, comparisons, NULL, NULL);
    }
    motet_device_close(device);
    if (motet_device_open("cpu", 3, &device, NULL) != MOTET_OK) return 1;
    n_failed += cmocka_run_group_tests_name("three threads", tests, NULL, NULL);
    motet_device_close(device);
    return n_failed;
}
