/* Every level of kernels that this CPU has, against the plain forms and against itself on other numbers of threads.
 * Each array ends where a forbidden page begins, so a read or write past it faults, and the sizes give every alignment.
 * The plain forms themselves answer to double precision in test_ops.c.
 *
 * Given the name of a level, it fails unless that is the one chosen for this CPU, and tests no other. It uses nothing
 * but the kernels and the C library, so that tests/neon can build it for another processor. */
#include "check.h"

#include "base/memory.h"
#include "kernels/attention.h"
#include "kernels/gemm.h"
#include "kernels/parts.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { POISON = 0xff, LONGEST_TAIL = 131 }; /* The poison reads as NaN. */

static const double ROUNDING = 2e-6;
static const int THREAD_COUNTS[] = {2, 3, 7, 64};

static const motet_kernels *plain, *tuned;
static uint64_t seed;
static struct {
    unsigned char *pages;
    size_t n_before, n_mapped;
} guards[32];
static size_t n_guards;

static int between(int least, int most)
{
    return test_between(&seed, least, most);
}

static void *guarded(size_t n_bytes)
{
    size_t page = sysconf(_SC_PAGESIZE), usable = (n_bytes / page + 2) * page;
    unsigned char *pages = mmap(NULL, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(pages != MAP_FAILED && mprotect(pages + usable, page, PROT_NONE) == 0);
    guards[n_guards].pages = memset(pages, POISON, usable);
    guards[n_guards].n_before = usable - n_bytes;
    guards[n_guards++].n_mapped = usable + page;
    return pages + usable - n_bytes;
}

/* Also checks that nothing was written before any array. */
static void release_guarded(void)
{
    while (n_guards > 0) {
        unsigned char *pages = guards[--n_guards].pages;
        assert_true(pages[0] == POISON && memcmp(pages, pages + 1, guards[n_guards].n_before - 1) == 0);
        munmap(pages, guards[n_guards].n_mapped);
    }
}

/* Rounds towards 0. */
static uint16_t to_f16(float value)
{
    int exponent = fabsf(value) < 0x1p-14f ? -14 : ilogbf(value);
    return (value < 0) << 15 | (((exponent + 14) << 10) + (int)ldexpf(fabsf(value), 10 - exponent));
}

/* Any bytes, with a scale of either sign that brings the largest near 2. */
static void fill_block(void *block, motet_storage storage, const float *values)
{
    uint16_t scale = to_f16((copysignf(2, values[0]) - values[1] / 16) / (storage == MOTET_AS_Q8_0 ? 128 : 8));
    uint8_t *bytes = memcpy(block, &scale, sizeof scale);
    for (size_t i = sizeof scale; i < motet_stored_bytes(storage, MOTET_BLOCK); i++)
        bytes[i] = (uint8_t)(int)(fabsf(values[i - sizeof scale]) * 0x1p12f);
}

/* From about -2 to 2. */
static void *drawn(motet_storage storage, int count)
{
    char *stored = guarded(motet_stored_bytes(storage, count));
    float *values = test_values(&seed, count, 2);
    for (int i = 0; i < count; i += motet_is_quantised(storage) ? MOTET_BLOCK : 1) {
        void *at = stored + motet_stored_bytes(storage, i);
        uint32_t bits;
        memcpy(&bits, values + i, sizeof bits);
        if (motet_is_quantised(storage)) fill_block(at, storage, values + i);
        else if (storage == MOTET_AS_F32) *(float *)at = values[i];
        else *(uint16_t *)at = storage == MOTET_AS_F16 ? to_f16(values[i]) : bits >> 16;
    }
    free(values);
    return stored;
}

static float *perhaps(int count)
{
    return between(0, 1) ? drawn(MOTET_AS_F32, count) : NULL;
}

static const void *activations_for(motet_storage storage, int count)
{
    float *x = drawn(MOTET_AS_F32, count);
    if (!motet_is_quantised(storage)) return x;
    motet_byte_block *blocks = guarded(count / MOTET_BLOCK * sizeof *blocks);
    plain->quantise(blocks, x, count / MOTET_BLOCK);
    return blocks;
}

static float *multiplied(const motet_kernels *k, motet_gemm p, int n_threads)
{
    p.y = guarded(sizeof(float) * p.weights.n_rows * p.n_rows * p.n_batches);
    void *scratch = guarded(motet_gemm_scratch_bytes(k, &p));
    int n_units = motet_gemm_count_units(k, &p);
    for (int part = motet_count_parts(n_units, n_threads); part-- > 0;)
        motet_gemm_run(k, &p, scratch, motet_part_of(n_units, n_threads, part));
    return p.y;
}

/* Neither packing nor the other rows change a bit. */
static void check_packed(motet_gemm p, const float *want)
{
    const motet_matrix loose = p.weights;
    size_t row_bytes = motet_stored_bytes(loose.storage, loose.width), y_bytes = loose.n_rows * sizeof *want;
    char *packed = guarded(loose.n_rows * row_bytes), *unpacked = guarded(row_bytes);
    for (int row = 0; row < loose.n_rows; row++) {
        int lane = row % MOTET_PANEL_ROWS;
        bool is_in_panel = row - lane + MOTET_PANEL_ROWS <= loose.n_rows;
        motet_matrix rows = motet_matrix_part(&loose, row, MOTET_PANEL_ROWS, 0, loose.width);
        if (!is_in_panel) memcpy(packed + row * row_bytes, rows.data, row_bytes);
        if (!is_in_panel) continue;
        if (lane == 0) plain->bytes.pack(packed + row * row_bytes, &rows, 0);
        motet_unpack_row(unpacked, packed + (row - lane) * row_bytes, lane, loose.storage, loose.width / MOTET_BLOCK);
        assert_memory_equal(unpacked, rows.data, row_bytes);
    }
    p.weights = (motet_matrix){packed, row_bytes, loose.n_rows, loose.width, loose.storage, true};
    assert_memory_equal(multiplied(tuned, p, THREAD_COUNTS[between(0, 3)]), want, y_bytes * p.n_rows * p.n_batches);
    p.n_rows = p.n_batches = 1;
    assert_memory_equal(multiplied(tuned, p, 1), want, y_bytes);
}

static void check_product(motet_storage storage, int n_in, int n_out, int n_rows, int n_taps)
{
    int width = n_taps * n_in, stride = width + between(0, 1) * MOTET_BLOCK;
    motet_gemm p = {.n_rows = n_rows, .n_taps = n_taps, .n_batches = between(1, 2)};
    p.weights = (motet_matrix){drawn(storage, (n_out - 1) * stride + width),
                               motet_stored_bytes(storage, stride),
                               n_out,
                               width,
                               storage,
                               false};
    int count = n_out * n_rows * p.n_batches;
    p.dilation = between(1, 5);
    p.lead = between(0, (n_taps - 1) * p.dilation);
    p.x = activations_for(storage, n_in * n_rows * p.n_batches);
    p.history = between(0, 1) ? activations_for(storage, n_in * p.lead * p.n_batches) : NULL;
    p.bias = perhaps(n_out);
    p.slope = count > 16 ? perhaps(1) : NULL;
    p.gain = perhaps(n_out);
    p.residual = perhaps(count);
    float *alone = multiplied(tuned, p, 1), *want = multiplied(plain, p, 1);
    /* Against the size of a typical sum, since the few sums of a small case may all be near 0. */
    for (int i = 0; i < count; i++)
        assert_true(fabsf(alone[i] - want[i]) <=
                    8 * ROUNDING * sqrt(width) * (p.gain ? 1 + fabsf(p.gain[i % n_out]) : 1));
    assert_memory_equal(multiplied(tuned, p, THREAD_COUNTS[between(0, 3)]), alone, count * sizeof(float));
    if (motet_is_quantised(storage)) check_packed(p, alone);
    release_guarded();
}

static void products_match_at_every_tail(void **state)
{
    (void)state;
    for (motet_storage storage = MOTET_AS_F32; storage <= MOTET_AS_Q4_0; storage++)
        for (int n = 1; n <= LONGEST_TAIL; n++) {
            int n_in = motet_is_quantised(storage) ? (1 + n % 5) * MOTET_BLOCK : n;
            check_product(storage, n_in, 1 + n % 11, 1 + n % 17, 1);
            check_product(storage, motet_is_quantised(storage) ? n_in : 1 + n % 37, n, 1 + n % 23, 1);
        }
}

static void products_match_across_blocks(void **state)
{
    (void)state;
    for (motet_storage storage = MOTET_AS_F32; storage <= MOTET_AS_Q4_0; storage++)
        check_product(storage, motet_is_quantised(storage) ? 103 * MOTET_BLOCK : 1543, 331, 19, 1);
    check_product(MOTET_AS_Q8_0, 19 * MOTET_BLOCK, 150, 2, 1);
    check_product(MOTET_AS_Q4_0, MOTET_BLOCK, 150, 800, 1);
    check_product(MOTET_AS_F16, 512, 300, 110, 1);
}

/* Jobs that share a pass rely on this. */
static void one_method_gives_a_row_the_same_bits_among_any_others(void **state)
{
    (void)state;
    enum { N_ROWS = 110 };
    for (int trial = 0; trial < 12; trial++) {
        motet_storage storage = trial % 3;
        int n_in = trial < 6 ? between(1, 200) : between(1025, 1100), n_out = between(1, 70);
        motet_gemm p = {
            .weights = {drawn(storage, n_in * n_out), motet_stored_bytes(storage, n_in), n_out, n_in, storage, false},
            .x = drawn(MOTET_AS_F32, n_in * N_ROWS),
            .n_rows = N_ROWS,
            .n_batches = 1,
            .n_taps = 1,
            .bias = perhaps(n_out),
            .residual = perhaps(n_out * N_ROWS),
            .method = trial % 2 ? MOTET_AS_FOR_FEW : MOTET_AS_FOR_MANY};
        const float *all = multiplied(tuned, p, THREAD_COUNTS[between(0, 3)]);
        for (int first = 0, count = 1; first + count <= N_ROWS; first += count, count += 1 + count / 3) {
            motet_gemm some = p;
            some.n_rows = count;
            some.x = (const float *)p.x + first * n_in;
            if (p.residual) some.residual += first * n_out;
            assert_memory_equal(multiplied(tuned, some, 1), all + first * n_out, count * n_out * sizeof *all);
        }
        release_guarded();
    }
}

static void convolutions_match(void **state)
{
    (void)state;
    for (int n = 1; n <= LONGEST_TAIL; n++) {
        int n_in = n % 16 ? n : 5 * n, n_out = between(1, 70), n_rows = between(1, 20);
        check_product(n % 2 ? MOTET_AS_F32 : MOTET_AS_F16, n_in, n_out, n_rows, 2 + n % 9);
    }
}

/* The extremes are where 16-bit sums of pairs would saturate, and where -128 has no opposite. */
static void extreme_bytes_multiply_exactly(void **state)
{
    (void)state;
    enum { N_ROWS = 24 };
    motet_q8_block weights[] = {{.scale = to_f16(1)}, {.scale = to_f16(1)}};
    memset(weights[0].values, -128, MOTET_BLOCK);
    memset(weights[1].values, 127, MOTET_BLOCK);
    float x[N_ROWS][MOTET_BLOCK];
    for (int i = 0; i < N_ROWS * MOTET_BLOCK; i++)
        x[i / MOTET_BLOCK][i % MOTET_BLOCK] = i / MOTET_BLOCK % 2 ? 127 : -127;
    motet_byte_block blocks[N_ROWS];
    for (int row = 0; row < N_ROWS; row++) tuned->quantise(blocks + row, x[row], 1);
    motet_gemm p = {
        {weights, sizeof *weights, 2, MOTET_BLOCK, MOTET_AS_Q8_0, false}, blocks, .n_batches = 1, .n_taps = 1};
    for (p.n_rows = 2; p.n_rows <= N_ROWS; p.n_rows += N_ROWS - 2) {
        float *y = multiplied(tuned, p, 1);
        for (int i = 0; i < 2 * p.n_rows; i++)
            assert_true(y[i] == MOTET_BLOCK * x[i / 2][0] * weights[i % 2].values[0]);
    }
    release_guarded();
}

static void quantising_gives_the_same_bytes(void **state)
{
    (void)state;
    enum { N_BLOCKS = 80 };
    float *x = drawn(MOTET_AS_F32, N_BLOCKS * MOTET_BLOCK);
    for (int i = 0; i < N_BLOCKS * MOTET_BLOCK; i++) x[i] = ldexpf(x[i], 3 * (i / MOTET_BLOCK) - 152);
    motet_byte_block *got = guarded(N_BLOCKS * sizeof *got), *want = guarded(N_BLOCKS * sizeof *got);
    tuned->quantise(got, x, N_BLOCKS);
    plain->quantise(want, x, N_BLOCKS);
    assert_memory_equal(got, want, N_BLOCKS * sizeof *got);
    release_guarded();
}

/* Jobs stop on results that are not finite, so no kernel may turn one into a number. */
static void what_is_not_finite_stays_so(void **state)
{
    (void)state;
    for (int i = 0; i < 2 * MOTET_BLOCK; i++) {
        motet_storage storage = i % 2 ? MOTET_AS_F16 : MOTET_AS_Q8_0;
        int n_rows = i % 4 < 2 ? 1 : 24;
        float *x = drawn(MOTET_AS_F32, n_rows * MOTET_BLOCK), slope = 0.25f;
        x[i / 2] = i % 3 ? NAN : INFINITY;
        motet_byte_block blocks[24];
        tuned->quantise(blocks, x, n_rows);
        motet_gemm p = {.weights = {drawn(storage, MOTET_BLOCK), 0, 1, MOTET_BLOCK, storage, false},
                        .x = i % 2 ? (void *)x : blocks,
                        .n_rows = n_rows,
                        .n_batches = 1,
                        .n_taps = 1,
                        .slope = &slope};
        assert_false(isfinite(*multiplied(tuned, p, 1)));
        motet_softmax softmax = {-INFINITY, 0};
        tuned->soften(&softmax, x, MOTET_BLOCK, 1);
        assert_false(isfinite(softmax.total));
        release_guarded();
    }
}

static void rows_match_at_every_tail(void **state)
{
    (void)state;
    for (int n = 1; n <= LONGEST_TAIL; n++) {
        float *x = drawn(MOTET_AS_F32, n), *branch = drawn(MOTET_AS_F32, n), *gain = perhaps(n), *bias = perhaps(n);
        float *got = guarded(n * sizeof *got), *want = guarded(n * sizeof *got);
        for (int is_centred = 0; is_centred < 2; is_centred++) {
            tuned->norm(got, x, n, is_centred, 1e-5f, gain, bias);
            plain->norm(want, x, n, is_centred, 1e-5f, gain, bias);
            assert_close(got, want, n, ROUNDING);
        }
        for (motet_activation activation = 0; activation < MOTET_NO_ACTIVATION; activation++) {
            tuned->activate(got, branch, gain, n, activation);
            plain->activate(want, branch, gain, n, activation);
            for (int i = 0; i < n; i++)
                assert_true(fabsf(got[i] - want[i]) <= 4e-7 * (1 + fabsf(branch[i])) * (gain ? fabsf(gain[i]) : 1));
        }
        release_guarded();
    }
}

static void shares_are_exponentials_over_their_whole_range(void **state)
{
    (void)state;
    enum { COUNT = 2001 };
    float *scores = guarded(COUNT * sizeof *scores);
    for (int i = 0; i < COUNT; i++) scores[i] = 1000 - (float)i / 16;
    motet_softmax softmax = {999, 2};
    assert_true(fabs(tuned->soften(&softmax, scores, COUNT, 1) - exp(-1)) < 1e-7);
    for (int i = 0; i < COUNT; i++) {
        double x = i / 16.0; /* Rounding the exponent costs a relative 1e-7 for each unit of it. */
        assert_true(fabs(scores[i] - exp(-x)) <= (2 + x) * 1e-7 * exp(-x) + 0x1p-64);
    }
    assert_true(softmax.peak == 1000 && fabs(softmax.total - 2 * exp(-1) - 1 / (1 - exp(-1 / 16.0))) < 2e-5);
    release_guarded();
}

static float *attended(const motet_kernels *k, motet_attention a, int n_threads)
{
    a.y = guarded(sizeof(float) * a.head_dim * a.n_heads * a.n_rows * a.n_batches);
    void *scratch = guarded(motet_attention_scratch_bytes(&a));
    int n_units = MOTET_ATTENTION_UNITS_A_THREAD * n_threads;
    for (int part = motet_count_parts(n_units, n_threads); part-- > 0;)
        motet_attention_run(k, &a, scratch, motet_part_of(n_units, n_threads, part), n_units);
    return a.y;
}

static motet_heads drawn_heads(const motet_attention *a, motet_storage storage, int n_rows, int n_heads)
{
    size_t row_bytes = motet_stored_bytes(storage, a->head_dim);
    return (motet_heads){drawn(storage, a->head_dim * n_rows * n_heads * a->n_batches), row_bytes, row_bytes * n_rows,
                         row_bytes * n_rows * n_heads, storage};
}

static void check_attention(motet_attention a, motet_storage storage)
{
    a.q = drawn_heads(&a, MOTET_AS_F32, a.n_rows, a.n_heads);
    a.k = drawn_heads(&a, storage, a.n_keys, a.n_kv_heads);
    a.v = drawn_heads(&a, storage, a.n_keys, a.n_kv_heads);
    size_t count = (size_t)a.head_dim * a.n_heads * a.n_rows * a.n_batches;
    float *alone = attended(tuned, a, 1);
    assert_close(alone, attended(plain, a, 1), count, ROUNDING);
    assert_memory_equal(attended(tuned, a, THREAD_COUNTS[between(0, 3)]), alone, count * sizeof(float));
    release_guarded();
}

static void attention_matches_at_every_tail(void **state)
{
    (void)state;
    for (int n = 1; n <= LONGEST_TAIL; n++) {
        motet_attention a = {.head_dim = n, .n_heads = 2, .n_kv_heads = 1 + n % 2, .n_batches = 1 + n / 2 % 2};
        a.n_rows = between(2, 26);
        a.n_keys = LONGEST_TAIL + 1 - n;
        check_attention(a, n % 3 ? MOTET_AS_F16 : MOTET_AS_F32);
    }
}

/* Long enough for several blocks of keys and several tasks, with windows that begin inside pages and blocks. */
static void long_paged_attention_matches(void **state)
{
    (void)state;
    enum { N_PAGES = 12, N_CELLS = N_PAGES * MOTET_PAGE_CELLS, MOST_ROWS = 300 };
    for (int i = 0; i < 16; i++) {
        int n_rows = i % 2 ? between(1, 6) : i ? between(40, 100) : MOST_ROWS;
        int window = i % 4 < 2 ? N_CELLS : between(1, 300), start = between(0, N_CELLS - n_rows);
        int n_dropped = MOTET_MAX(0, start + 1 - window) / MOTET_PAGE_CELLS;
        int32_t *pages = guarded((N_PAGES - n_dropped) * sizeof *pages);
        for (int page = 0; page < N_PAGES - n_dropped; page++) pages[page] = (5 * page + i) % N_PAGES;
        motet_reach *reaches = guarded(n_rows * sizeof *reaches);
        for (int row = 0, end = start + 1; row < n_rows; row++, end++)
            reaches[row] = (motet_reach){MOTET_MAX(0, end - window), end, -n_dropped};
        motet_attention a = {.head_dim = 8, .n_heads = 3, .n_kv_heads = 1, .n_rows = n_rows, .n_batches = 1};
        a.n_keys = N_CELLS;
        a.reaches = reaches;
        a.pages = pages;
        check_attention(a, MOTET_AS_F16);
    }
}

/* A probe that skipped some bytes would overstate the bandwidth. */
static void the_read_probe_reads_every_word(void **state)
{
    (void)state;
    enum { STREAM_WORDS = 5 * MOTET_LINE_BYTES / sizeof(uint32_t) };
    for (int n_streams = 1; n_streams <= 8; n_streams++) {
        uint32_t *words = drawn(MOTET_AS_F32, n_streams * STREAM_WORDS), want = 0;
        for (int i = 0; i < n_streams * STREAM_WORDS; i++) want ^= words[i];
        assert_int_equal(tuned->read(words, STREAM_WORDS * sizeof *words, n_streams, n_streams % 2), want);
        release_guarded();
    }
}

static void a_cap_chooses_its_level(void **state)
{
    (void)state;
    assert_null(motet_kernels_best("stock"));
    assert_ptr_not_equal(motet_kernels_best(NULL), plain);
    if (tuned != plain) assert_ptr_equal(motet_kernels_best(tuned->name), tuned);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_match_at_every_tail),
        cmocka_unit_test(products_match_across_blocks),
        cmocka_unit_test(one_method_gives_a_row_the_same_bits_among_any_others),
        cmocka_unit_test(convolutions_match),
        cmocka_unit_test(extreme_bytes_multiply_exactly),
        cmocka_unit_test(quantising_gives_the_same_bytes),
        cmocka_unit_test(what_is_not_finite_stays_so),
        cmocka_unit_test(rows_match_at_every_tail),
        cmocka_unit_test(shares_are_exponentials_over_their_whole_range),
        cmocka_unit_test(attention_matches_at_every_tail),
        cmocka_unit_test(long_paged_attention_matches),
        cmocka_unit_test(the_read_probe_reads_every_word),
        cmocka_unit_test(a_cap_chooses_its_level),
    };
    int n_failed = 0;
    plain = motet_kernels_at(MOTET_LEVEL_PLAIN);
    const motet_kernels *best = motet_kernels_best(NULL);
    const char *chosen = best ? best->name : "stock";
    print_message("This CPU gets %s\n", chosen);
    if (argc > 1 && strcmp(argv[1], chosen) != 0) return EXIT_FAILURE;
    for (motet_level level = MOTET_LEVEL_PLAIN; (tuned = motet_kernels_at(level)); level++) {
        if (argc > 1 && tuned != best) continue;
        print_message("The %s kernels\n", tuned->name);
        n_failed += cmocka_run_group_tests_name(tuned->name, tests, NULL, NULL);
    }
    return n_failed;
}
