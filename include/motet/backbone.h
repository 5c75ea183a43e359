/* The parts of a model, by name, for building new models on it. Arrays are float32, on the host, row after row.
 *
 *   Family      Stacks              Tables                             Heads
 *   heartmula   backbone, depth     text, audio, unconditional         audio (by codebook), style
 *   lfm3-audio  backbone, depth     text, audio, depth.mask, depth.K   text, audio (by codebook), depth
 *   instructsam backbone            text, queries                      text
 *   text        backbone            text                               text
 */
#ifndef MOTET_BACKBONE_H
#define MOTET_BACKBONE_H

#include <motet/motet.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A transformer: embeddings in, hidden states out. */
typedef struct motet_stack motet_stack;
/* What a stack remembers of the rows appended so far. */
typedef struct motet_sequence motet_sequence;

/* One of the model's "sizes" (see motet_model_describe), or -1. Each stack has NAME.input_width, NAME.width,
 * NAME.layers and NAME.context. */
MOTET_API int64_t motet_model_size(const motet_model *model, const char *name);
/* Borrowed until the model is closed. */
MOTET_API const motet_tokenizer *motet_model_tokenizer(const motet_model *model);
/* *stack is borrowed until the model is closed. */
MOTET_API motet_status motet_model_stack(motet_model *model, const char *name, motet_stack **stack, motet_error *err);

/* Looks up `n_rows` embeddings, each backbone.input_width long. "text" takes one id for each row, and "unconditional"
 * the id 0. "audio" takes a frame, one code for each codebook, and sums them; a code of -1 is left out. "queries" takes
 * a slot's number. The rows of "depth.mask" (id 0) and "depth.K" (codebook K's codes) are depth.width long instead. */
MOTET_API motet_status motet_model_embed(motet_model *model, const char *table, const int32_t *ids, size_t n_rows,
                                         float *rows, motet_error *err);
/* Embeds a prompt in which "<|audio|>" stands for the next of `given_rows`, and "<|audio_out|>" for the next of
 * `frames`. Their counts must be those of the placeholders. */
MOTET_API motet_status motet_model_embed_prompt(motet_model *model, const int32_t *ids, size_t n_ids,
                                                const float *given_rows, size_t n_given_rows, const int32_t *frames,
                                                size_t n_frames, float *rows, motet_error *err);
/* A clip of mono samples at input_hz as the backbone's rows, one for each 80 ms. *rows is yours. */
MOTET_API motet_status motet_model_encode_audio(motet_model *model, const float *samples, size_t n_samples,
                                                float **rows, size_t *n_rows, motet_error *err);
/* An image as the backbone's rows, and for each its image_additions rows of motet_row.additions. Both are borrowed
 * until the image is freed. */
MOTET_API motet_status motet_image_encode(motet_image *image, const float **rows, const float **additions,
                                          size_t *n_rows, motet_error *err);
/* Applies a head to `n_rows` rows. "text" gives text_vocab logits for a backbone state. "audio" gives codebook
 * `index`'s audio_vocab logits for the depth state at that position; but HeartMuLa's index 0 takes a backbone state.
 * "style" turns style_width values into the prompt's style row. "depth" turns a backbone state into a depth row for
 * each codebook, to which its code's row is then added, or the mask's while the code is unknown. */
MOTET_API motet_status motet_model_head(motet_model *model, const char *head, int index, const float *inputs,
                                        size_t n_rows, float *outputs, motet_error *err);

/* Reserves room for `capacity` rows, so that appending cannot run out of memory for keys and values. */
MOTET_API motet_status motet_sequence_new(motet_stack *stack, size_t capacity, motet_sequence **sequence,
                                          motet_error *err);
/* A sequence with the same past, which it shares. Either may go on or be freed first. A snapshot is a fork. */
MOTET_API motet_status motet_sequence_fork(const motet_sequence *sequence, size_t capacity, motet_sequence **fork,
                                           motet_error *err);
MOTET_API size_t motet_sequence_length(const motet_sequence *sequence);
MOTET_API size_t motet_sequence_capacity(const motet_sequence *sequence);
/* Forgets every row and keeps the room. */
MOTET_API void motet_sequence_clear(motet_sequence *sequence);
MOTET_API void motet_sequence_free(motet_sequence *sequence);

/* Leave unused fields zero: later releases add more at the end. */
typedef struct {
    motet_sequence *sequence; /* The row is appended to it. */
    const float *embedding;   /* [input_width] */
    float *hidden;            /* Receives the normed output, [width]. NULL if it is not wanted. */
    int32_t position;         /* For RoPE alone: what a row sees follows the order of appending. */
    /* How many of its sequence's first rows it sees. 0 means up to itself. It may reach later rows of the same call,
     * as long as no chain of rows that look ahead spans more than 512. */
    int32_t n_visible;
    const float *additions; /* [n_additions][width]: row i is added to the output of layer i. */
    int32_t n_additions;
} motet_row;

/* One pass over any number of rows, from any sequences of the stack: a prefill, a step, or both. Rows that share a
 * pass share one read of the weights. `row_bytes` is sizeof(motet_row). Rows that are refused change nothing. If
 * memory runs out, a call of up to 512 rows changes nothing either, and a longer one may have done some first rows:
 * go on from motet_sequence_length. */
MOTET_API motet_status motet_stack_run(motet_stack *stack, const motet_row *rows, size_t n_rows, size_t row_bytes,
                                       motet_error *err);

#ifdef __cplusplus
}
#endif
#endif
