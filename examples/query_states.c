/* InstructSAM's query states, written with the backbone API alone. It reads 8-bit RGB pixels, and prints a state on
 * each line: first those of the reference's block, then those of a plain causal one.
 *
 *     query_states MODEL WIDTH HEIGHT INSTRUCTION PHRASE [WEIGHTS] < pixels.rgb
 *
 * The prefix is read once, and each block goes on a fork that is then thrown away. */
#include <motet/backbone.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_MARKERS = 3, ROOM_FOR_TEMPLATE = 64 };

static motet_error error;
static motet_model *model;
static motet_stack *backbone;

static void must(motet_status status)
{
    if (status == MOTET_OK) return;
    fprintf(stderr, "%s\n", error.message);
    exit(1);
}

static int size_of(const char *name)
{
    return (int)motet_model_size(model, name);
}

static void *zeroed(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory) abort();
    return memory;
}

/* Rows that wait for a pass, at running positions. */
typedef struct {
    motet_sequence *sequence;
    motet_row *rows;
    float *embeddings;
    int count;
} batch;

static batch begin(motet_sequence *sequence, size_t most_rows)
{
    return (batch){sequence, zeroed(most_rows, sizeof(motet_row)),
                   zeroed(most_rows, size_of("backbone.width") * sizeof(float)), 0};
}

static motet_row *add_row(batch *b, const float *embedding)
{
    int position = (int)motet_sequence_length(b->sequence) + b->count;
    b->rows[b->count] = (motet_row){.sequence = b->sequence, .embedding = embedding, .position = position};
    return &b->rows[b->count++];
}

static motet_row *add_id(batch *b, const char *table, int32_t id)
{
    float *embedding = b->embeddings + (size_t)b->count * size_of("backbone.width");
    must(motet_model_embed(model, table, &id, 1, embedding, &error));
    return add_row(b, embedding);
}

static void add_text(batch *b, const char *text, unsigned flags)
{
    int32_t *ids;
    size_t n_ids;
    must(motet_tokenize(motet_model_tokenizer(model), text, strlen(text), flags, &ids, &n_ids, &error));
    for (size_t i = 0; i < n_ids; i++) add_id(b, "text", ids[i]);
    motet_free(ids);
}

static void run(batch *b)
{
    must(motet_stack_run(backbone, b->rows, b->count, sizeof *b->rows, &error));
    free(b->rows);
    free(b->embeddings);
}

/* The prompt, and the answer up to the end of its phrase. */
static motet_sequence *read_prefix(motet_image *image, const char *instruction, const char *phrase)
{
    const float *image_rows, *additions;
    size_t n_image_rows, width = size_of("backbone.width");
    must(motet_image_encode(image, &image_rows, &additions, &n_image_rows, &error));
    size_t most_rows = n_image_rows + 3 * (strlen(instruction) + strlen(phrase)) + ROOM_FOR_TEMPLATE;
    motet_sequence *prefix;
    must(motet_sequence_new(backbone, most_rows, &prefix, &error));

    batch b = begin(prefix, most_rows);
    add_text(&b, "<|im_start|>user\n<|vision_start|>", MOTET_TOKENIZE_MARKERS);
    for (size_t i = 0; i < n_image_rows; i++) {
        motet_row *row = add_row(&b, image_rows + i * width);
        row->n_additions = size_of("image_additions");
        row->additions = additions + i * row->n_additions * width;
    }
    add_id(&b, "text", size_of("vision_end_id"));
    add_text(&b, instruction, 0);
    add_text(&b, "<|im_end|>\n<|im_start|>assistant\n", MOTET_TOKENIZE_MARKERS);
    add_id(&b, "text", size_of("phrase_start_id"));
    add_text(&b, phrase, 0);
    run(&b);
    return prefix;
}

static void print_block(const motet_sequence *prefix, bool as_the_reference)
{
    int n_slots = size_of("slots"), width = size_of("backbone.width");
    int end = (int)motet_sequence_length(prefix) + n_slots + BLOCK_MARKERS;
    float *states = zeroed((size_t)n_slots * width, sizeof(float));
    motet_sequence *fork;
    must(motet_sequence_fork(prefix, end, &fork, &error));

    batch b = begin(fork, n_slots + BLOCK_MARKERS);
    add_id(&b, "text", size_of("phrase_end_id"));
    add_id(&b, "text", size_of("mask_start_id"));
    for (int slot = 0; slot < n_slots; slot++) add_id(&b, "queries", slot)->hidden = states + (size_t)slot * width;
    add_id(&b, "text", size_of("mask_end_id"));
    for (int i = 0; as_the_reference && i < b.count; i++) {
        b.rows[i].position++;                  /* It skips a position, */
        if (i >= 2) b.rows[i].n_visible = end; /* and its queries see the whole block. */
    }
    run(&b);

    for (int i = 0; i < n_slots * width; i++) printf("%.7g%c", states[i], (i + 1) % width ? ' ' : '\n');
    motet_sequence_free(fork);
    free(states);
}

int main(int argc, char **argv)
{
    int width = argc < 6 ? 0 : (int)strtol(argv[2], NULL, 10), height = argc < 6 ? 0 : (int)strtol(argv[3], NULL, 10);
    size_t n_pixels = width > 0 && height > 0 ? (size_t)width * height : 0;
    uint8_t *pixels = zeroed(n_pixels + 1, 3);
    if (n_pixels == 0 || fread(pixels, 3, n_pixels, stdin) != n_pixels) {
        fprintf(stderr, "usage: query_states MODEL WIDTH HEIGHT INSTRUCTION PHRASE [WEIGHTS] < pixels.rgb\n");
        free(pixels);
        return 2;
    }
    motet_engine *engine;
    motet_params *settings;
    motet_image *image;
    must(motet_engine_new(NULL, &engine, &error));
    must(motet_params_new("model", &settings, &error));
    if (argc > 6) must(motet_params_set(settings, "weights", argv[6], &error));
    must(motet_model_open(engine, argv[1], settings, &model, &error));
    must(motet_model_stack(model, "backbone", &backbone, &error));
    must(motet_image_new(model, pixels, width, height, NULL, &image, &error));

    motet_sequence *prefix = read_prefix(image, argv[4], argv[5]);
    print_block(prefix, true);
    print_block(prefix, false);

    motet_sequence_free(prefix);
    motet_image_free(image);
    motet_model_close(model);
    motet_params_free(settings);
    motet_engine_free(engine);
    free(pixels);
    return 0;
}
