/* HeartMuLa's frame loop, written with the backbone API alone: guided, greedy, one frame of codes on each line.
 *
 *     song_codes MODEL TAGS LYRICS MAX_FRAMES [WEIGHTS]
 *
 * It takes none of the short cuts of the "sing" task, so it is the place to start a model of your own from. */
#include <motet/backbone.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CONDITIONAL, UNCONDITIONAL, BRANCHES, MAX_CODEBOOKS = 32 };
static const float GUIDANCE = 1.5F;

static motet_error error;
static motet_model *model;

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

/* A stack with a sequence for each guidance branch, and their last states: [BRANCHES][width]. */
typedef struct {
    motet_stack *stack;
    motet_sequence *sequences[BRANCHES];
    int width;
    float *states;
} guided_stack;

static guided_stack open_stack(const char *name, int width, size_t capacity)
{
    guided_stack s = {.width = width, .states = zeroed((size_t)BRANCHES * width, sizeof(float))};
    must(motet_model_stack(model, name, &s.stack, &error));
    for (int b = 0; b < BRANCHES; b++) must(motet_sequence_new(s.stack, capacity, &s.sequences[b], &error));
    return s;
}

static void close_stack(guided_stack *s)
{
    for (int b = 0; b < BRANCHES; b++) motet_sequence_free(s->sequences[b]);
    free(s->states);
}

/* Appends `count` rows to both branches in one pass. The conditional rows lie one after another; the unconditional
 * branch gets its one row each time. */
static void append(guided_stack *s, const float *conditional, const float *unconditional, int count)
{
    motet_row *rows = zeroed((size_t)BRANCHES * count, sizeof *rows), *row = rows;
    for (int b = 0; b < BRANCHES; b++)
        for (int i = 0; i < count; i++)
            *row++ = (motet_row){
                .sequence = s->sequences[b],
                .embedding = b == CONDITIONAL ? conditional + i * size_of("backbone.width") : unconditional,
                .position = (int32_t)motet_sequence_length(s->sequences[b]) + i,
                .hidden = i + 1 == count ? s->states + b * s->width : NULL,
            };
    must(motet_stack_run(s->stack, rows, (size_t)(row - rows), sizeof *rows, &error));
    free(rows);
}

static int32_t likeliest_code(const guided_stack *s, int codebook)
{
    int vocab = size_of("audio_vocab"), best = 0;
    float *with = zeroed((size_t)BRANCHES * vocab, sizeof(float)), *without = with + vocab;
    must(motet_model_head(model, "audio", codebook, s->states, BRANCHES, with, &error));
    for (int i = 0; i < vocab; i++) {
        with[i] = without[i] + GUIDANCE * (with[i] - without[i]);
        if (with[i] > with[best]) best = i;
    }
    free(with);
    return best;
}

/* Writes the rows of a text between its opening and closing tokens, and returns where they end. */
static float *embed_text(const char *text, float *rows)
{
    int32_t *ids, opening = size_of("text_opening_id"), closing = size_of("text_closing_id");
    size_t n_ids, width = size_of("backbone.width");
    must(motet_tokenize(motet_model_tokenizer(model), text, strlen(text), MOTET_TOKENIZE_LOWERCASE, &ids, &n_ids,
                        &error));
    must(motet_model_embed(model, "text", &opening, 1, rows, &error));
    must(motet_model_embed(model, "text", ids, n_ids, rows + width, &error));
    must(motet_model_embed(model, "text", &closing, 1, rows + (n_ids + 1) * width, &error));
    motet_free(ids);
    return rows + (n_ids + 2) * width;
}

static void prefill(guided_stack *backbone, const char *tags, const char *lyrics, size_t most_rows)
{
    size_t width = backbone->width, n_bytes = strlen(tags) + sizeof "<tag></tag>";
    float *rows = zeroed(most_rows * width, sizeof(float)), *blank = zeroed(width, sizeof(float));
    float *no_style = zeroed(size_of("style_width"), sizeof(float));
    char *wrapped = zeroed(n_bytes, 1);
    snprintf(wrapped, n_bytes, "<tag>%s</tag>", tags);

    float *end = embed_text(wrapped, rows);
    must(motet_model_head(model, "style", 0, no_style, 1, end, &error));
    end = embed_text(lyrics, end + width);
    must(motet_model_embed(model, "unconditional", &(int32_t){0}, 1, blank, &error));
    append(backbone, rows, blank, (int)((size_t)(end - rows) / width));
    free(wrapped);
    free(no_style);
    free(blank);
    free(rows);
}

/* False if the song ends here. `row` is scratch for one embedding. */
static bool make_frame(const guided_stack *backbone, guided_stack *depth, int32_t *frame, float *row)
{
    int n_codebooks = size_of("codebooks");
    for (int b = 0; b < BRANCHES; b++) motet_sequence_clear(depth->sequences[b]);
    append(depth, backbone->states, backbone->states + backbone->width, 1);
    for (int book = 0; book < n_codebooks; book++) {
        if (book > 0) {
            int32_t only_the_last[MAX_CODEBOOKS];
            for (int i = 0; i < n_codebooks; i++) only_the_last[i] = i == book - 1 ? frame[i] : -1;
            must(motet_model_embed(model, "audio", only_the_last, 1, row, &error));
            append(depth, row, row, 1);
        }
        frame[book] = likeliest_code(book ? depth : backbone, book);
        if (frame[book] >= size_of("first_end_code")) return false;
    }
    return true;
}

int main(int argc, char **argv)
{
    if (argc < 5) {
        fprintf(stderr, "usage: song_codes MODEL TAGS LYRICS MAX_FRAMES [WEIGHTS]\n");
        return 2;
    }
    motet_engine *engine;
    motet_params *settings;
    must(motet_engine_new(NULL, &engine, &error));
    must(motet_params_new("model", &settings, &error));
    must(motet_params_set(settings, "task", "sing", &error));
    if (argc > 5) must(motet_params_set(settings, "weights", argv[5], &error));
    must(motet_model_open(engine, argv[1], settings, &model, &error));

    /* A token is at least a byte, and lower case takes at most half as many bytes again. */
    size_t most_rows = 2 * (strlen(argv[2]) + strlen(argv[3])) + 16, max_frames = strtoul(argv[4], NULL, 10);
    size_t context = size_of("backbone.context"), wanted = most_rows + max_frames;
    guided_stack backbone = open_stack("backbone", size_of("backbone.width"), wanted < context ? wanted : context);
    guided_stack depth = open_stack("depth", size_of("depth.width"), size_of("codebooks"));
    prefill(&backbone, argv[2], argv[3], most_rows);

    int32_t frame[MAX_CODEBOOKS] = {0};
    float *row = zeroed(backbone.width, sizeof(float));
    for (size_t n_frames = 0; n_frames < max_frames && make_frame(&backbone, &depth, frame, row); n_frames++) {
        for (int book = 0; book < size_of("codebooks"); book++) printf("%s%d", book ? " " : "", frame[book]);
        printf("\n");
        must(motet_model_embed(model, "audio", frame, 1, row, &error));
        append(&backbone, row, row, 1);
    }

    free(row);
    close_stack(&depth);
    close_stack(&backbone);
    motet_model_close(model);
    motet_params_free(settings);
    motet_engine_free(engine);
    return 0;
}
