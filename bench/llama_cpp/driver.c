/* Drives llama.cpp's library. Its own tools would do, but they take several times as long to build. */
#include <ggml-cpu.h>
#include <llama.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char USAGE[] = "usage: llama-driver time MODEL THREADS ROWS SEQUENCES\n"
                            "       llama-driver logits MODEL THREADS ID...\n"
                            "       llama-driver quantise MODEL THREADS q8_0|q4_0 OUTPUT";

/* The budget of motet bench. */
enum { USUAL_TIMINGS = 25, USUAL_US = 3000000 };

static void require(bool ok, const char *complaint)
{
    if (ok) return;
    fprintf(stderr, "%s\n", complaint);
    exit(1);
}

static struct llama_context *open_context(const char *path, int n_threads, int n_rows, int n_sequences)
{
    struct llama_model_params loading = llama_model_default_params();
    loading.use_extra_bufts = true; /* Repacks the weights that it can. */
    struct llama_model *model = llama_model_load_from_file(path, loading);
    require(model, "llama.cpp cannot load the model");

    struct llama_context_params settings = llama_context_default_params();
    settings.n_ctx = n_sequences * (n_rows + USUAL_TIMINGS);
    settings.n_seq_max = n_sequences;
    settings.n_threads = settings.n_threads_batch = n_threads;
    settings.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_ENABLED;
    struct llama_context *context = llama_init_from_model(model, settings);
    require(context, "llama.cpp cannot make a context");

    struct ggml_threadpool_params pool = ggml_threadpool_params_default(n_threads);
    llama_attach_threadpool(context, ggml_threadpool_new(&pool), NULL);
    return context;
}

static void add_row(llama_batch *batch, llama_token id, int sequence, int position, bool wants_logits)
{
    int i = batch->n_tokens++;
    batch->token[i] = id;
    batch->pos[i] = position;
    batch->n_seq_id[i] = 1;
    batch->seq_id[i][0] = sequence;
    batch->logits[i] = wants_logits;
}

/* Prints each timing in seconds, after a pass to warm up. Single rows follow each other; blocks begin again. */
static void time_passes(struct llama_context *context, int n_rows, int n_sequences)
{
    llama_batch batch = llama_batch_init(n_rows * n_sequences, 0, 1);
    int64_t total_us = 0;
    for (int pass = 0; pass <= USUAL_TIMINGS && total_us < USUAL_US; pass++) {
        int first = n_rows == 1 ? pass : 0;
        if (first == 0) llama_memory_clear(llama_get_memory(context), false);
        batch.n_tokens = 0;
        for (int sequence = 0; sequence < n_sequences; sequence++)
            for (int i = 0; i < n_rows; i++) add_row(&batch, first + i, sequence, first + i, i == n_rows - 1);

        int64_t start_us = ggml_time_us();
        require(llama_decode(context, batch) == 0, "llama_decode failed");
        const float *logits = llama_get_logits_ith(context, -1);
        int64_t taken_us = ggml_time_us() - start_us;

        require(isfinite(logits[0]), "the logits are not finite");
        if (pass == 0) continue;
        total_us += taken_us;
        printf("%.6f\n", 1e-6 * (double)taken_us);
    }
}

/* As float32, [n_ids][vocabulary]. */
static void write_logits(struct llama_context *context, char **ids, int n_ids)
{
    llama_batch batch = llama_batch_init(n_ids, 0, 1);
    for (int i = 0; i < n_ids; i++) add_row(&batch, atoi(ids[i]), 0, i, true);
    require(llama_decode(context, batch) == 0, "llama_decode failed");
    size_t count = (size_t)n_ids * llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context)));
    require(fwrite(llama_get_logits(context), sizeof(float), count, stdout) == count, "cannot write the logits");
}

static void quantise(const char *path, int n_threads, const char *type, const char *output)
{
    require(strcmp(type, "q8_0") == 0 || strcmp(type, "q4_0") == 0, USAGE);
    llama_model_quantize_params settings = llama_model_quantize_default_params();
    settings.nthread = n_threads;
    settings.ftype = strcmp(type, "q8_0") == 0 ? LLAMA_FTYPE_MOSTLY_Q8_0 : LLAMA_FTYPE_MOSTLY_Q4_0;
    settings.output_tensor_type = settings.token_embedding_type = GGML_TYPE_Q8_0; /* As in Motet. */
    require(llama_model_quantize(path, output, &settings) == 0, "llama.cpp cannot quantise the model");
}

int main(int argc, char **argv)
{
    require(argc > 4, USAGE);
    const char *command = argv[1], *path = argv[2];
    int n_threads = atoi(argv[3]);
    llama_backend_init();
    if (strcmp(command, "time") == 0 && argc == 6) {
        int n_rows = atoi(argv[4]), n_sequences = atoi(argv[5]);
        time_passes(open_context(path, n_threads, n_rows, n_sequences), n_rows, n_sequences);
    } else if (strcmp(command, "quantise") == 0 && argc == 6) {
        quantise(path, n_threads, argv[4], argv[5]);
    } else {
        require(strcmp(command, "logits") == 0, USAGE);
        write_logits(open_context(path, n_threads, argc - 4, 1), argv + 4, argc - 4);
    }
    return 0;
}
