/* LFM3-Audio's parts and its backbone API, on the parity cases' tiny model. */
#include "jobs.h"

#include "models/lfm3/listener.h"
#include "models/lfm3/speaker.h"
#include "models/lfm3/vocoder.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define CASES MOTET_TESTS_DIR "/parity/lfm3-audio/"

enum { WIDTH = 96, DEPTH_WIDTH = 64, CODEBOOKS = 12, CODES = 361, VOCAB = 512, FRAME_SAMPLES = 1920 };

static int set_up(void **state)
{
    (void)state;
    return open_engine_with(CASES "model");
}

/* One of the reference's tensors. Yours. */
static void *expected(const char *path, const char *name, int64_t *count)
{
    motet_source *source;
    assert_ok(motet_replay_open(path, &source, &test_error));
    const motet_stored *stored = motet_source_tensor(source, name);
    void *values = calloc(stored->n_values, sizeof(float));
    assert_ok(motet_file_read(stored->file, stored->offset, values, stored->n_values * sizeof(float), &test_error));
    if (count) *count = stored->shape[0];
    motet_source_free(source);
    return values;
}

static motet_sequence *new_sequence(const char *stack_name, size_t capacity, motet_stack **stack)
{
    motet_sequence *sequence;
    assert_ok(motet_model_stack(model, stack_name, stack, &test_error));
    assert_ok(motet_sequence_new(*stack, capacity, &sequence, &test_error));
    return sequence;
}

/* Every row is a tap. */
static void append(motet_stack *stack, motet_sequence *sequence, const float *embeddings, int count, float *hidden)
{
    motet_row *rows = calloc(count, sizeof *rows);
    for (int i = 0; i < count; i++)
        rows[i] = (motet_row){sequence, embeddings + i * WIDTH, hidden + i * WIDTH,
                              .position = (int32_t)motet_sequence_length(sequence) + i};
    assert_ok(motet_stack_run(stack, rows, count, sizeof *rows, &test_error));
    free(rows);
}

/* The prompt has 263 rows, and the model's window is 24. */
static void any_prefill_block_size_gives_the_references_state(void **state)
{
    (void)state;
    const char *path = CASES "ask-long/expect.safetensors";
    int64_t n_ids, n_heard;
    int32_t *ids = expected(path, "prompt.ids", &n_ids), *tokens = expected(path, "tokens", NULL);
    float *heard = expected(path, "audio.rows", &n_heard), *want = expected(path, "lm.hidden", NULL);
    float *rows = calloc(3 * n_ids, WIDTH * sizeof(float)), *whole = rows + n_ids * WIDTH, *got = whole + n_ids * WIDTH;
    assert_refused(motet_model_embed_prompt(model, ids, n_ids, heard, n_heard - 1, NULL, 0, rows, &test_error),
                   MOTET_BAD_INPUT, "placeholders for 19 rows");
    assert_ok(motet_model_embed_prompt(model, ids, n_ids, heard, n_heard, NULL, 0, rows, &test_error));

    static const int sizes[] = {263, 1, 2, 7, 23, 24, 25, 64, 100, 256};
    for (size_t i = 0; i < MOTET_COUNT(sizes); i++) {
        motet_stack *stack;
        motet_sequence *sequence = new_sequence("backbone", n_ids + 1, &stack), *snapshot;
        for (int at = 0; at < n_ids; at += sizes[i])
            append(stack, sequence, rows + at * WIDTH, (int)MOTET_MIN(sizes[i], n_ids - at),
                   (i ? got : whole) + at * WIDTH);
        for (int at = 0; i && at < n_ids; at++) assert_close(got + at * WIDTH, whole + at * WIDTH, WIDTH, EQUAL);
        assert_close(whole + (n_ids - 1) * WIDTH, want, WIDTH, EQUAL);

        float token[WIDTH], next[WIDTH];
        assert_ok(motet_sequence_fork(sequence, n_ids + 1, &snapshot, &test_error));
        append(stack, sequence, rows, 1, next); /* The original goes another way. */
        assert_ok(motet_model_embed(model, "text", tokens, 1, token, &test_error));
        append(stack, snapshot, token, 1, next);
        assert_close(next, want + WIDTH, WIDTH, EQUAL);
        motet_sequence_free(snapshot);
        motet_sequence_free(sequence);
    }
    void *owned[] = {ids, tokens, heard, want, rows};
    for (size_t i = 0; i < MOTET_COUNT(owned); i++) free(owned[i]);
}

static void the_tied_head_gives_the_references_logits(void **state)
{
    (void)state;
    const char *path = CASES "transcribe-language/expect.safetensors";
    int64_t n_slots;
    float *hidden = expected(path, "lm.hidden", &n_slots), *want = expected(path, "text.logits", NULL);
    float *got = calloc(n_slots, VOCAB * sizeof(float));
    assert_ok(motet_model_head(model, "text", 0, hidden, n_slots, got, &test_error));
    assert_close(got, want, n_slots * VOCAB, EQUAL);
    free(hidden);
    free(want);
    free(got);
}

/* The first frame's logits, and the backbone's step on that frame. */
static void the_public_api_can_make_a_frame(void **state)
{
    (void)state;
    const char *path = CASES "say/expect.safetensors";
    int64_t n_ids;
    int32_t *ids = expected(path, "prompt.ids", &n_ids), *codes = expected(path, "codes", NULL),
            *order = expected(path, "depth.order", NULL);
    float *hidden = expected(path, "lm.hidden", NULL), *every_fifth = expected(path, "depth.logits@5", NULL);
    float given[CODEBOOKS][DEPTH_WIDTH], inputs[CODEBOOKS][DEPTH_WIDTH], states[CODEBOOKS][DEPTH_WIDTH], logits[CODES];
    assert_ok(motet_model_head(model, "depth", 0, hidden, 1, *given, &test_error));
    motet_stack *stack;
    motet_sequence *sequence = new_sequence("depth", CODEBOOKS, &stack);
    for (int n_known = 0; n_known < CODEBOOKS; n_known += 4) {
        motet_row rows[CODEBOOKS];
        for (int i = 0; i < CODEBOOKS; i++) {
            int book = order[i];
            char *table = i < n_known ? motet_format("depth.%d", book) : motet_format("depth.mask");
            assert_ok(motet_model_embed(model, table, i < n_known ? &codes[book] : &(int32_t){0}, 1, inputs[book],
                                        &test_error));
            for (int j = 0; j < DEPTH_WIDTH; j++) inputs[book][j] += given[book][j];
            rows[book] = (motet_row){sequence, inputs[book], states[book], .position = book, .n_visible = CODEBOOKS};
            motet_free(table);
        }
        motet_sequence_clear(sequence);
        assert_ok(motet_stack_run(stack, rows, CODEBOOKS, sizeof *rows, &test_error));
        for (int i = n_known; i < n_known + 4; i++) {
            assert_ok(motet_model_head(model, "audio", order[i], states[order[i]], 1, logits, &test_error));
            for (int j = 0; j < CODES; j += 5) logits[j / 5] = logits[j];
            assert_close(logits, every_fifth + order[i] * (CODES / 5 + 1), CODES / 5 + 1, EQUAL);
        }
    }
    motet_sequence_free(sequence);

    int32_t prompt[128];
    float rows[128 * WIDTH], got[128 * WIDTH];
    memcpy(prompt, ids, n_ids * sizeof *ids);
    prompt[n_ids] = motet_token_named(motet_model_tokenizer(model), "<|audio_out|>");
    assert_ok(motet_model_embed_prompt(model, prompt, n_ids + 1, NULL, 0, codes, 1, rows, &test_error));
    sequence = new_sequence("backbone", n_ids + 1, &stack);
    append(stack, sequence, rows, (int)n_ids + 1, got);
    assert_close(got + (n_ids - 1) * WIDTH, hidden, 2 * (size_t)WIDTH, EQUAL);
    motet_sequence_free(sequence);
    void *owned[] = {ids, codes, order, hidden, every_fifth};
    for (size_t i = 0; i < MOTET_COUNT(owned); i++) free(owned[i]);
}

/* Lengths on either side of a frame's, a row's and a chunk's edge. Up to 64 rows, the whole clip is one chunk. */
static void any_chunk_size_equals_the_whole_clip(void **state)
{
    (void)state;
    static const size_t lengths[] = {1, 400, 401, 1519, 1520, 1521, 1681, 15600, 15601, 56080, 82159, 200000};
    uint64_t seed = 5;
    motet_listener *listener;
    float *samples = test_values(&seed, 200000, 0.3F), *whole;
    assert_ok(motet_listener_new(model->state, NULL, &listener, &test_error));
    for (size_t i = 0; i < MOTET_COUNT(lengths); i++) {
        size_t n_rows, n_frames = 1 + (MOTET_MAX(lengths[i], 400) - 400 + 159) / 160;
        assert_ok(motet_model_encode_audio(model, samples, lengths[i], &whole, &n_rows, &test_error));
        assert_int_equal(n_rows, (n_frames + 7) / 8);
        for (int most = 1; most < MOTET_LISTEN_ROWS; most *= 5) {
            size_t n_done = 0, row = 0;
            for (motet_chunk chunk = {0}; !chunk.is_last; n_done += chunk.n_used) {
                assert_ok(motet_listener_hear(listener, samples + n_done, lengths[i] - n_done,
                                              test_between(&seed, 1, most), &chunk, &test_error));
                for (int j = 0; j < chunk.n_rows && row < n_rows; j++)
                    assert_close(chunk.rows + j * WIDTH, whole + row++ * WIDTH, WIDTH, EQUAL);
            }
            assert_int_equal(row, n_rows);
        }
        motet_free(whole);
    }
    motet_listener_free(listener);
    free(samples);
}

static void a_sample_whose_power_would_overflow_is_blamed(void **state)
{
    (void)state;
    static const float wrong[] = {NAN, INFINITY, 3e38F, -1e20F};
    float samples[1600] = {0}, *rows;
    size_t n_rows;
    for (size_t i = 0; i < MOTET_COUNT(wrong); i++) {
        samples[800] = wrong[i];
        assert_refused(motet_model_encode_audio(model, samples, MOTET_COUNT(samples), &rows, &n_rows, &test_error),
                       MOTET_BAD_INPUT, "the sample at 0.050 s");
    }
}

static void any_number_of_frames_at_a_time_gives_the_same_sound(void **state)
{
    (void)state;
    enum { N_FRAMES = 24, N_SAMPLES = N_FRAMES * FRAME_SAMPLES };
    static float sounds[2][N_SAMPLES];
    int32_t codes[N_FRAMES * CODEBOOKS];
    uint64_t seed = 2;
    for (size_t i = 0; i < MOTET_COUNT(codes); i++) codes[i] = test_between(&seed, 0, CODES - 2);
    motet_vocoder *vocoder;
    assert_ok(motet_weights_hold(&model->weights, &model->weights.plan.stages[1], &test_error));
    assert_ok(motet_vocoder_new(model->state, &vocoder, &test_error));
    for (int size = 1; size <= MOTET_VOCODER_FRAMES; size++) {
        size_t n_written = 0, n_samples;
        for (int at = 0, count = 1; count; at += count) {
            const float *samples;
            count = MOTET_MIN(size, N_FRAMES - at);
            assert_ok(motet_vocoder_take(vocoder, codes + at * CODEBOOKS, count, &test_error));
            for (motet_request r; motet_vocoder_asks(vocoder, &r);)
                assert_ok(r.stack ? motet_pass(r.stack, r.rows, r.n_rows, &test_error)
                                  : motet_head_run(r.head, r.rows, r.n_rows, &test_error));
            assert_ok(motet_vocoder_sound(vocoder, &samples, &n_samples, &test_error));
            assert_int_equal(n_samples, count * FRAME_SAMPLES + (count == 0 ? 480 : at == 0 ? -480 : 0));
            memcpy(sounds[size > 1] + n_written, samples, n_samples * sizeof *samples);
            n_written += n_samples;
        }
        for (int at = 0; size > 1 && at < N_SAMPLES; at += FRAME_SAMPLES)
            assert_close(sounds[1] + at, sounds[0] + at, FRAME_SAMPLES, EQUAL);
    }
    motet_vocoder_free(vocoder);
    motet_weights_drop(&model->weights, &model->weights.plan.stages[1]);
}

static void the_penalty_counts_each_recent_code_once(void **state)
{
    (void)state;
    float logits[] = {2, -2, 2, 2, 0};
    motet_penalise(logits, (int32_t[]){9, 6, 5, 0, 7}, 5, 5, 2);
    assert_memory_equal(logits, ((float[]){1, -4, 2, 2, 0}), sizeof logits);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_prefill_block_size_gives_the_references_state),
        cmocka_unit_test(the_tied_head_gives_the_references_logits),
        cmocka_unit_test(the_public_api_can_make_a_frame),
        cmocka_unit_test(any_chunk_size_equals_the_whole_clip),
        cmocka_unit_test(a_sample_whose_power_would_overflow_is_blamed),
        cmocka_unit_test(any_number_of_frames_at_a_time_gives_the_same_sound),
        cmocka_unit_test(the_penalty_counts_each_recent_code_once),
    };
    return cmocka_run_group_tests(tests, set_up, close_engine);
}
