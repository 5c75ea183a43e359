/* The transformer against its plain definition, on random tables of layers. However rows are stepped, cut into blocks,
 * forked or mixed with other sequences' rows, they must give what one plain run of the whole sequence gives. */
#include "check.h"
#include "plain_stack.h"

#include "stack/layer.h"
#include "stack/pass.h"
#include "stack/sequence.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 24, N_LAYERS = 4, N_TABLES = 8, N_ROWS = 600 };
static const double EQUAL = 2e-4;

typedef struct {
    uint64_t seed;
    motet_stage stage;
    motet_buffer weights;
    motet_stack stack;
} rig;

static bool toss(rig *r)
{
    return test_between(&r->seed, 0, 1);
}

static tensor *weight(rig *r, int width, int n_rows)
{
    return ggml_new_tensor_2d(r->weights.ctx, GGML_TYPE_F32, width, n_rows);
}

static motet_linear random_linear(rig *r, int n_in, int n_out)
{
    tensor *matrix = weight(r, n_in, n_out);
    return (motet_linear){matrix, toss(r) ? weight(r, n_out, 1) : NULL};
}

static motet_norm random_norm(rig *r, int width, bool is_present)
{
    tensor *gain = is_present ? weight(r, width, 1) : NULL;
    return (motet_norm){gain, gain && r->stack.norm_kind == MOTET_NORM_LAYER ? weight(r, width, 1) : NULL};
}

static motet_projections random_projections(rig *r)
{
    int all = r->stack.n_heads * r->stack.head_dim, kv = r->stack.n_kv_heads * r->stack.head_dim;
    motet_projections p;
    p.q = random_linear(r, WIDTH, all);
    p.k = random_linear(r, WIDTH, kv);
    p.v = random_linear(r, WIDTH, kv);
    p.out = random_linear(r, all, WIDTH);
    return p;
}

static void random_layer(rig *r, motet_layer *l, motet_mixer mixer, int window)
{
    const motet_stack *s = &r->stack;
    *l = (motet_layer){.mixer = mixer, .window = window, .rope.pairs = test_between(&r->seed, 0, 2)};
    l->rope.base = toss(r) ? 1e4F : 1e6F;
    l->rope.is_scaled = toss(r);
    l->mixer_norm = random_norm(r, WIDTH, true);
    l->ffn_norm = random_norm(r, WIDTH, true);
    l->mixer_post_norm = random_norm(r, WIDTH, toss(r));
    l->ffn_post_norm = random_norm(r, WIDTH, toss(r));
    l->mixer_gain = toss(r) ? weight(r, WIDTH, 1) : NULL;
    l->ffn_gain = toss(r) ? weight(r, WIDTH, 1) : NULL;
    l->attention = random_projections(r);
    l->q_norm = random_norm(r, s->head_dim, toss(r));
    l->k_norm = random_norm(r, s->head_dim, toss(r));
    if (toss(r)) l->head_gate = random_linear(r, WIDTH, s->n_heads);
    l->conv_in = random_linear(r, WIDTH, 3 * WIDTH);
    l->conv_out = random_linear(r, WIDTH, WIDTH);
    l->conv_taps = weight(r, MOTET_MAX(window, 1), WIDTH);
    if (toss(r)) l->gate = random_linear(r, WIDTH, s->ffn_width);
    l->up = random_linear(r, WIDTH, s->ffn_width);
    l->down = random_linear(r, s->ffn_width, WIDTH);
}

typedef enum { EVERY_MIXER, FULL_ATTENTION, CROSS_ATTENTION } table_kind;

/* Odd tables run on stock ggml, and some of those as they would on CUDA. Free it with close_rig. */
static rig *open_rig(int table, table_kind kind)
{
    rig *r = calloc(1, sizeof *r);
    motet_stack *s = &r->stack;
    r->seed = 1000 * (uint64_t)table;
    r->stage.exact = true;
    assert_ok(motet_device_open(test_device_name(), 1, &r->stage.device, &test_error));
    if (table % 2) r->stage.device->kernels = NULL;
    if (table % 4 == 3) r->stage.device->has_tf32 = true;
    static const motet_activation activations[] = {MOTET_SILU, MOTET_GELU, MOTET_RELU};
    *s = (motet_stack){.name = "test",
                       .stage = &r->stage,
                       .width = WIDTH,
                       .ffn_width = 40,
                       .n_heads = 4,
                       .n_kv_heads = 1 << table % 3,
                       .head_dim = table % 4 < 2 ? 8 : 18,
                       .n_layers = N_LAYERS,
                       .context = 1 << 20,
                       .epsilon = 1e-5F,
                       .norm_kind = table / 2 % 2,
                       .activation = activations[table % 3]};
    s->layers = motet_alloc(N_LAYERS, sizeof *s->layers);
    motet_buffer_begin(&r->weights, 64 * (size_t)N_LAYERS);
    int windows[] = {0, test_between(&r->seed, 30, 130), test_between(&r->seed, 2, 7)};
    for (int i = 0; i < N_LAYERS; i++) {
        int which = kind == EVERY_MIXER ? (i + table) % 3 : 0;
        random_layer(r, &s->layers[i], which == 2 ? MOTET_MIXER_CONVOLUTION : MOTET_MIXER_ATTENTION, windows[which]);
        if (kind != CROSS_ATTENTION) continue;
        s->layers[i].cross = random_projections(r);
        s->layers[i].cross_norm = random_norm(r, WIDTH, true);
    }
    s->final_norm = random_norm(r, WIDTH, true);
    s->rope_factors = weight(r, s->head_dim / 2, 1);
    assert_ok(motet_buffer_allocate(&r->weights, r->stage.device, "weights", &test_error));
    for (tensor *t = ggml_get_first_tensor(r->weights.ctx); t; t = ggml_get_next_tensor(r->weights.ctx, t)) {
        float *values = test_values(&r->seed, ggml_nelements(t), t->ne[1] > 1 ? 2 / sqrtf((float)t->ne[0]) : 1);
        for (int i = 0; t == s->rope_factors && i < t->ne[0]; i++) values[i] += 3;
        motet_graph_set(t, values);
        t->extra = values;
    }
    return r;
}

static void close_rig(rig *r)
{
    assert_int_equal(r->stage.device->cache_bytes, 0);
    motet_stack_clear(&r->stack);
    motet_device_close(r->stage.device);
    for (tensor *t = ggml_get_first_tensor(r->weights.ctx); t; t = ggml_get_next_tensor(r->weights.ctx, t))
        free(t->extra);
    motet_buffer_clear(&r->weights);
    free(r);
}

/* One sequence's rows, what they should give, and how many have been run. */
typedef struct {
    motet_row rows[N_ROWS];
    float want[N_ROWS * WIDTH], got[N_ROWS * WIDTH];
    float *embeddings;
    int n_rows, n_run;
    motet_sequence *sequence;
} script;

/* Positions jump about, and some rows have additions. The first `n_shared` rows are those of `like`. */
static script *new_script(rig *r, int n_rows, const script *like, int n_shared)
{
    script *s = calloc(1, sizeof *s);
    s->n_rows = n_rows;
    s->embeddings = test_values(&r->seed, (size_t)(n_rows + N_LAYERS) * WIDTH, 1);
    for (int i = 0; i < n_rows; i++) {
        const float *own = s->embeddings + i * WIDTH;
        s->rows[i] = i < n_shared ? like->rows[i]
                                  : (motet_row){.embedding = own, .position = i / 2 + i % 5, .additions = own + WIDTH};
        if (i >= n_shared && i % 37 == 3) s->rows[i].n_additions = test_between(&r->seed, 1, N_LAYERS);
    }
    plain_stack_run(&r->stack, s->rows, n_rows, NULL, 0, s->want);
    if (like) assert_ok(motet_sequence_fork(like->sequence, n_rows, &s->sequence, &test_error));
    else assert_ok(motet_sequence_new(&r->stack, n_rows, &s->sequence, &test_error));
    s->n_run = n_shared;
    memcpy(s->got, s->want, (size_t)n_shared * WIDTH * sizeof(float));
    return s;
}

static motet_row next_row(script *s, bool is_wanted)
{
    int i = s->n_run++;
    motet_row row = s->rows[i];
    row.sequence = s->sequence;
    row.hidden = is_wanted ? s->got + i * WIDTH : NULL;
    if (!is_wanted) memcpy(s->got + i * WIDTH, s->want + i * WIDTH, WIDTH * sizeof(float));
    return row;
}

/* Every `stride`-th row's output is wanted, and the rest are only remembered. */
static void run(rig *r, script *s, int count, int stride)
{
    motet_row rows[N_ROWS];
    count = MOTET_MIN(count, s->n_rows - s->n_run);
    for (int i = 0; i < count; i++) rows[i] = next_row(s, s->n_run % stride == stride - 1);
    assert_ok(motet_stack_run(&r->stack, rows, count, sizeof *rows, &test_error));
}

/* Checks each row by itself, and frees the sequence. The rows stay, for forks that borrow them. */
static void check(script *s)
{
    assert_int_equal(motet_sequence_length(s->sequence), s->n_rows);
    for (int i = 0; i < s->n_rows; i++) assert_close(s->got + i * WIDTH, s->want + i * WIDTH, WIDTH, EQUAL);
    motet_sequence_free(s->sequence);
    s->sequence = NULL;
}

static void free_script(script *s)
{
    if (s->sequence) check(s);
    free(s->embeddings);
    free(s);
}

static void any_block_size_equals_whole(void **state)
{
    (void)state;
    for (int table = 0; table < N_TABLES; table++) {
        rig *r = open_rig(table, EVERY_MIXER);
        script *s = new_script(r, N_ROWS, NULL, 0);
        /* Whole, stepped, and by random blocks in which few rows, or none, are wanted. */
        static const int largest[] = {0, 1, 9, 200}, strides[] = {1, 1, 7, 2};
        for (size_t way = 0; way < MOTET_COUNT(largest); way++) {
            memset(s->got, 0, sizeof s->got);
            motet_sequence_clear(s->sequence);
            for (s->n_run = 0; s->n_run < N_ROWS;)
                run(r, s, largest[way] ? test_between(&r->seed, 1, largest[way]) : N_ROWS, strides[way]);
            for (int i = 0; i < N_ROWS; i++) assert_close(s->got + i * WIDTH, s->want + i * WIDTH, WIDTH, EQUAL);
        }
        free_script(s);
        close_rig(r);
    }
}

static void a_fork_equals_a_replay(void **state)
{
    (void)state;
    static const int fork_at[N_TABLES] = {0, 1, 63, 64, 65, 128, 191, 250};
    for (int table = 0; table < N_TABLES; table++) {
        rig *r = open_rig(table, EVERY_MIXER);
        script *parent = new_script(r, 300, NULL, 0);
        run(r, parent, fork_at[table], 1);
        script *child = new_script(r, 400, parent, fork_at[table]);
        run(r, child, 30, 1);
        script *grandchild = new_script(r, 350, child, child->n_run);
        run(r, parent, N_ROWS, 1);
        check(parent); /* Its shared pages must outlive it. */
        run(r, grandchild, N_ROWS, 1);
        run(r, child, N_ROWS, 1);
        free_script(grandchild);
        free_script(child);
        free_script(parent);
        close_rig(r);
    }
}

static void a_sequence_gives_the_same_alone_as_in_a_shared_pass(void **state)
{
    (void)state;
    enum { N_SCRIPTS = 4 };
    for (int table = 0; table < N_TABLES; table++) {
        rig *r = open_rig(table, EVERY_MIXER);
        script *scripts[N_SCRIPTS];
        int n_left = 0;
        for (int i = 0; i < N_SCRIPTS; i++) n_left += (scripts[i] = new_script(r, 20 + 90 * i, NULL, 0))->n_rows;
        while (n_left) {
            motet_row rows[N_ROWS];
            int count = 0;
            for (int most = test_between(&r->seed, 1, 60); count < most && n_left;) {
                script *s = scripts[test_between(&r->seed, 0, N_SCRIPTS - 1)];
                if (s->n_run == s->n_rows) continue;
                rows[count++] = next_row(s, true);
                n_left--;
            }
            assert_ok(motet_stack_run(&r->stack, rows, count, sizeof *rows, &test_error));
        }
        for (int i = 0; i < N_SCRIPTS; i++) free_script(scripts[i]);
        close_rig(r);
    }
}

static void rows_may_see_ahead_even_where_a_pass_is_cut(void **state)
{
    (void)state;
    for (int table = 0; table < 2; table++) {
        rig *r = open_rig(table, EVERY_MIXER);
        script *s = new_script(r, N_ROWS, NULL, 0);
        for (int i = MOTET_PASS_ROWS - 5; i < MOTET_PASS_ROWS + 8; i++) s->rows[i].n_visible = MOTET_PASS_ROWS + 8;
        s->rows[20].n_visible = 11;
        plain_stack_run(&r->stack, s->rows, N_ROWS, NULL, 0, s->want);
        run(r, s, N_ROWS, 1);
        free_script(s);
        close_rig(r);
    }
}

static void copies_of_a_row_equal_running_each(void **state)
{
    (void)state;
    enum { N_COPIES = 150 };
    for (int table = 0; table < 4; table++) {
        rig *r = open_rig(table, FULL_ATTENTION);
        script *s = new_script(r, N_COPIES + 20, NULL, 0);
        for (int i = 0; i < N_COPIES; i++) s->rows[i] = (motet_row){.embedding = s->embeddings, .position = i};
        plain_stack_run(&r->stack, s->rows, s->n_rows, NULL, 0, s->want);
        assert_ok(motet_pass_copies(s->sequence, s->embeddings, N_COPIES, s->got, &test_error));
        for (s->n_run = 1; s->n_run < N_COPIES; s->n_run++)
            memcpy(s->got + s->n_run * WIDTH, s->got, WIDTH * sizeof(float));
        run(r, s, N_ROWS, 1);
        free_script(s);
        close_rig(r);
    }
}

static void layers_without_a_cache_see_their_batch_and_a_memory(void **state)
{
    (void)state;
    enum { T = 21, S = 9, B = 2 };
    for (int table = 0; table < N_TABLES; table++) {
        rig *r = open_rig(table, CROSS_ATTENTION);
        const motet_stack *s = &r->stack;
        motet_graph *g;
        assert_ok(motet_graph_new(r->stage.device, (size_t)N_LAYERS * MOTET_LAYER_NODES, 0, true, &g, &test_error));
        motet_layer_inputs in = {.positions = motet_graph_input(g, GGML_TYPE_I32, T, 1, 1),
                                 .memory = motet_graph_input(g, GGML_TYPE_F32, WIDTH, S, B)};
        tensor *input = motet_graph_input(g, GGML_TYPE_F32, WIDTH, T, B), *x = input;
        for (int i = 0; i < N_LAYERS; i++) motet_graph_cut(g, x = motet_layer_build(g, s, &s->layers[i], &in, x));
        x = motet_graph_output(g, motet_op_norm(g, s->norm_kind, s->epsilon, &s->final_norm, x));
        assert_ok(motet_graph_finish(g, &test_error));

        float *embeddings = test_values(&r->seed, ggml_nelements(input), 1),
              *memory = test_values(&r->seed, ggml_nelements(in.memory), 1);
        float want[B * T * WIDTH], got[B * T * WIDTH];
        int32_t positions[T];
        motet_row rows[T];
        for (int b = 0; b < B; b++) {
            for (int t = 0; t < T; t++)
                rows[t] = (motet_row){
                    .embedding = embeddings + (b * T + t) * WIDTH, .position = positions[t] = t, .n_visible = T};
            plain_stack_run(s, rows, T, memory + b * S * WIDTH, S, want + b * T * WIDTH);
        }
        motet_graph_set(input, embeddings);
        motet_graph_set(in.memory, memory);
        motet_graph_set(in.positions, positions);
        for (int slice = 0; slice < motet_graph_n_slices(g); slice++)
            assert_ok(motet_graph_run_slice(g, slice, &test_error));
        ggml_backend_tensor_get(x, got, 0, sizeof got);
        assert_close(got, want, MOTET_COUNT(want), EQUAL);
        free(embeddings);
        free(memory);
        motet_graph_free(g);
        close_rig(r);
    }
}

static void a_pool_that_has_to_grow_keeps_its_rows(void **state)
{
    (void)state;
    for (int table = 0; table < 2; table++) {
        rig *r = open_rig(table, EVERY_MIXER);
        script *s = new_script(r, 200, NULL, 0);
        run(r, s, 100, 1);
        const motet_pool *pool = &r->stack.pools[motet_pool_index(&r->stack, MOTET_MIXER_ATTENTION, 0)];
        int n_pages = pool->n_pages;
        motet_sequence *vast;
        assert_ok(motet_sequence_new(&r->stack, (size_t)n_pages * MOTET_PAGE_CELLS, &vast, &test_error));
        assert_true(pool->n_pages > n_pages);
        run(r, s, 100, 1);
        motet_sequence_free(vast);
        free_script(s);
        close_rig(r);
    }
}

static void windowed_layers_keep_only_their_window(void **state)
{
    (void)state;
    rig *r = open_rig(0, EVERY_MIXER);
    script *s = new_script(r, N_ROWS, NULL, 0);
    while (s->n_run < N_ROWS) run(r, s, 10, 1);
    assert_int_equal(r->stack.n_pools, 3);
    for (const motet_pool *pool = r->stack.pools; pool < r->stack.pools + 3; pool++)
        assert_in_range(pool->n_held, 1, (pool->window ? pool->window + 10 : N_ROWS) / MOTET_PAGE_CELLS + 2);
    free_script(s);
    close_rig(r);
}

static void a_sequence_that_went_wrong_does_not_spoil_the_next(void **state)
{
    (void)state;
    rig *r = open_rig(1, EVERY_MIXER);
    script *s = new_script(r, 40, NULL, 0);
    float broken[WIDTH] = {NAN}, hidden[WIDTH];
    motet_sequence *wrong;
    assert_ok(motet_sequence_new(&r->stack, 100, &wrong, &test_error));
    for (int i = 0; i < 100; i++)
        assert_ok(motet_pass(&r->stack, &(motet_row){.sequence = wrong, .embedding = broken, .hidden = hidden}, 1,
                             &test_error));
    assert_true(isnan(hidden[0]));
    motet_sequence_free(wrong);
    run(r, s, 40, 1);
    free_script(s);
    close_rig(r);
}

static void rows_that_are_refused_change_nothing(void **state)
{
    (void)state;
    rig *r = open_rig(0, EVERY_MIXER), *other = open_rig(1, EVERY_MIXER);
    script *s = new_script(r, 12, NULL, 0), *foreign = new_script(other, 1, NULL, 0);
    run(r, s, 10, 1);
    const motet_row good = {.sequence = s->sequence, .embedding = s->embeddings};
    const struct {
        motet_row row;
        const char *words;
    } bad[] = {
        {{.embedding = good.embedding}, "no sequence"},
        {{.sequence = foreign->sequence, .embedding = good.embedding}, "no sequence"},
        {{.sequence = s->sequence}, "no embedding"},
        {{.sequence = s->sequence, .embedding = good.embedding, .position = -1}, "position"},
        {{.sequence = s->sequence, .embedding = good.embedding, .n_visible = 13}, "n_visible past"},
        {{.sequence = s->sequence, .embedding = good.embedding, .n_visible = -1}, "nothing to see"},
        {{.sequence = s->sequence, .embedding = good.embedding, .n_additions = 1}, "additions"},
    };
    for (size_t i = 0; i < MOTET_COUNT(bad); i++)
        assert_refused(motet_pass(&r->stack, (motet_row[]){good, bad[i].row}, 2, &test_error), MOTET_BAD_INPUT,
                       bad[i].words);
    assert_refused(motet_pass(&r->stack, (motet_row[]){good, good, good}, 3, &test_error), MOTET_BAD_INPUT, "capacity");
    assert_refused(motet_stack_run(&r->stack, &good, 1, 8, &test_error), MOTET_BAD_INPUT, "row_bytes");
    motet_sequence *fork;
    assert_refused(motet_sequence_fork(s->sequence, 9, &fork, &test_error), MOTET_BAD_INPUT, "capacity");
    run(r, s, 2, 1);
    run(other, foreign, 1, 1);
    free_script(s);
    free_script(foreign);
    close_rig(r);
    close_rig(other);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_block_size_equals_whole),
        cmocka_unit_test(a_fork_equals_a_replay),
        cmocka_unit_test(a_sequence_gives_the_same_alone_as_in_a_shared_pass),
        cmocka_unit_test(rows_may_see_ahead_even_where_a_pass_is_cut),
        cmocka_unit_test(copies_of_a_row_equal_running_each),
        cmocka_unit_test(layers_without_a_cache_see_their_batch_and_a_memory),
        cmocka_unit_test(a_pool_that_has_to_grow_keeps_its_rows),
        cmocka_unit_test(windowed_layers_keep_only_their_window),
        cmocka_unit_test(a_sequence_that_went_wrong_does_not_spoil_the_next),
        cmocka_unit_test(rows_that_are_refused_change_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
