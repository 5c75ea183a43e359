#include "tiny_whisper.h"

#include "check.h"

#include "weights/record.h"

#include <stdio.h>
#include <stdlib.h>

enum { WIDTH = 32, BANDS = 8, SOURCE_ROWS = 100, TARGET_ROWS = 16, VOCAB = 24 };

static const char *const FILES[][2] = {
    {"config.json",
     "{\"model_type\": \"whisper\", \"d_model\": 32, \"num_mel_bins\": 8, \"vocab_size\": 24,"
     " \"max_source_positions\": 100, \"max_target_positions\": 16, \"encoder_layers\": 1, \"decoder_layers\": 1,"
     " \"encoder_attention_heads\": 1, \"decoder_attention_heads\": 1, \"encoder_ffn_dim\": 32,"
     " \"decoder_ffn_dim\": 32}"},
    {"generation_config.json",
     "{\"eos_token_id\": 4, \"decoder_start_token_id\": 5, \"lang_to_id\": {\"<|en|>\": 6, \"<|fr|>\": 7},"
     " \"task_to_id\": {\"translate\": 8, \"transcribe\": 9}, \"no_timestamps_token_id\": 11,"
     " \"suppress_tokens\": [5, 6, 7, 8, 9, 10], \"begin_suppress_tokens\": [4], \"temperature\": [0, 1],"
     " \"no_speech_threshold\": 1}"},
    {"vocab.json", "{\"a\": 0, \"b\": 1, \"c\": 2, \"ab\": 3}"},
    {"merges.txt", "#version: 0.2\na b\n"}};

/* A trace is a safetensors file. It borrows its tensors' names. */
typedef struct {
    motet_trace *trace;
    motet_names names;
    uint64_t seed;
} checkpoint;

static void add(checkpoint *c, char *name, int n_rows, int width, int n_taps)
{
    size_t count = (size_t)n_rows * MOTET_MAX(width, 1) * MOTET_MAX(n_taps, 1);
    float *values = test_values(&c->seed, count, 0.5F);
    assert_true(MOTET_PUSH(c->names, name));
    motet_trace_add(c->trace, (motet_trace_kind){.name = name, .type = GGML_TYPE_F32, .inner = {width, n_taps}}, values,
                    count);
    free(values);
}

static void add_biased(checkpoint *c, const char *stack, const char *scope, const char *name, int width, int n_taps)
{
    add(c, motet_format("model.%s.%s%s.weight", stack, scope, name), WIDTH, width, n_taps);
    add(c, motet_format("model.%s.%s%s.bias", stack, scope, name), WIDTH, 0, 0);
}

static void add_attention(checkpoint *c, const char *stack, const char *scope)
{
    static const char *const biased[] = {".q_proj", ".v_proj", ".out_proj"};
    for (size_t i = 0; i < MOTET_COUNT(biased); i++) add_biased(c, stack, scope, biased[i], WIDTH, 0);
    add(c, motet_format("model.%s.%s.k_proj.weight", stack, scope), WIDTH, WIDTH, 0);
    add_biased(c, stack, scope, "_layer_norm", 0, 0);
}

static void add_stack(checkpoint *c, const char *stack, int n_positions)
{
    add(c, motet_format("model.%s.embed_positions.weight", stack), n_positions, WIDTH, 0);
    add_attention(c, stack, "layers.0.self_attn");
    add_biased(c, stack, "layers.0.", "final_layer_norm", 0, 0);
    add_biased(c, stack, "layers.0.", "fc1", WIDTH, 0);
    add_biased(c, stack, "layers.0.", "fc2", WIDTH, 0);
    add_biased(c, stack, "", "layer_norm", 0, 0);
}

void write_tiny_whisper(const char *folder)
{
    char path[256];
    assert_ok(motet_folder_make(folder, &test_error));
    for (size_t i = 0; i < MOTET_COUNT(FILES); i++) {
        snprintf(path, sizeof path, "%s/%s", folder, FILES[i][0]);
        FILE *file = fopen(path, "w");
        assert_true(file && fputs(FILES[i][1], file) >= 0 && fclose(file) == 0);
    }
    checkpoint c = {.seed = 1};
    snprintf(path, sizeof path, "%s/model.safetensors", folder);
    assert_ok(motet_trace_new(path, &c.trace, &test_error));
    add_stack(&c, "encoder", SOURCE_ROWS);
    add_biased(&c, "encoder", "", "conv1", BANDS, 3);
    add_biased(&c, "encoder", "", "conv2", WIDTH, 3);
    add_stack(&c, "decoder", TARGET_ROWS);
    add_attention(&c, "decoder", "layers.0.encoder_attn");
    add(&c, motet_format("model.decoder.embed_tokens.weight"), VOCAB, WIDTH, 0);
    assert_ok(motet_trace_commit(c.trace, &test_error));
    motet_trace_free(c.trace);
    motet_names_free(&c.names);
}
