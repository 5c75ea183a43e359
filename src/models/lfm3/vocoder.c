#include "models/lfm3/vocoder.h"

#include "audio/istft.h"

struct motet_vocoder {
    motet_lfm3 *model;
    motet_sequence *sequence;
    motet_istft *istft;
    motet_row *rows;
    float *values, *embeddings, *states, *spectra, *samples;
    int n_frames;
    enum { HAS_VALUES, HAS_EMBEDDINGS, HAS_STATES, HAS_SPECTRA } phase; /* Once the pass that it asked for has run. */
};

motet_status motet_vocoder_new(motet_lfm3 *m, motet_vocoder **vocoder, motet_error *err)
{
    motet_vocoder *v = *vocoder = motet_alloc(1, sizeof *v);
    if (!v) return MOTET_OUT_OF_MEMORY(err);
    size_t n_steps = (size_t)MOTET_VOCODER_FRAMES * m->steps_per_frame;
    v->model = m;
    v->istft = motet_istft_new(m->fft_size, m->fft_hop);
    v->rows = motet_alloc(n_steps, sizeof *v->rows);
    v->values = motet_alloc(MOTET_VOCODER_FRAMES, m->n_codebooks * m->code_values.width * sizeof(float));
    v->embeddings = motet_alloc(MOTET_VOCODER_FRAMES, m->codec.width * sizeof(float));
    v->states = motet_alloc(n_steps, m->codec.width * sizeof(float));
    v->spectra = motet_alloc(n_steps, (m->fft_size + 2) * sizeof(float));
    v->samples = motet_alloc(n_steps * m->fft_hop + m->fft_size, sizeof(float));
    if (!v->istft || !v->rows || !v->values || !v->embeddings || !v->states || !v->spectra || !v->samples)
        return MOTET_OUT_OF_MEMORY(err);
    return motet_sequence_new(&m->codec, m->codec.context, &v->sequence, err); /* Its windows, only. */
}

void motet_vocoder_free(motet_vocoder *v)
{
    if (!v) return;
    motet_sequence_free(v->sequence);
    void *owned[] = {v->istft, v->rows, v->values, v->embeddings, v->states, v->spectra, v->samples, v};
    for (size_t i = 0; i < MOTET_COUNT(owned); i++) motet_free(owned[i]);
}

motet_status motet_vocoder_take(motet_vocoder *v, const int32_t *codes, int n_frames, motet_error *err)
{
    const motet_lfm3 *m = v->model;
    v->n_frames = n_frames;
    v->phase = HAS_VALUES;
    for (int i = 0; i < n_frames * m->n_codebooks; i++)
        MOTET_TRY(motet_table_read(&m->code_values, codes[i], 1, v->values + i * m->code_values.width, err));
    return MOTET_OK;
}

static motet_request map_rows(motet_vocoder *v, const motet_head *head, int n_rows, const float *inputs, int n_in,
                              float *outputs, int n_out)
{
    for (int i = 0; i < n_rows; i++)
        v->rows[i] = (motet_row){.embedding = inputs + i * n_in, .hidden = outputs + i * n_out};
    return (motet_request){.head = head, .rows = v->rows, .n_rows = n_rows};
}

static motet_request run_steps(motet_vocoder *v, int n_steps)
{
    motet_lfm3 *m = v->model;
    for (int step = 0; step < n_steps; step++) /* Each of a frame's steps begins from the same row. */
        v->rows[step] = (motet_row){.sequence = v->sequence,
                                    .embedding = v->embeddings + step / m->steps_per_frame * m->codec.width,
                                    .hidden = v->states + step * m->codec.width,
                                    .position = (int32_t)motet_sequence_length(v->sequence) + step};
    return (motet_request){.stack = &m->codec, .rows = v->rows, .n_rows = n_steps, .next = {&m->spectrum, 1}};
}

bool motet_vocoder_asks(motet_vocoder *v, motet_request *request)
{
    const motet_lfm3 *m = v->model;
    int n_values = m->n_codebooks * m->code_values.width, width = m->codec.width;
    int n_steps = v->n_frames * m->steps_per_frame;
    if (v->n_frames == 0 || v->phase == HAS_SPECTRA) return false;
    if (v->phase == HAS_VALUES)
        *request = map_rows(v, &m->codec_input, v->n_frames, v->values, n_values, v->embeddings, width);
    else if (v->phase == HAS_EMBEDDINGS) *request = run_steps(v, n_steps);
    else *request = map_rows(v, &m->spectrum, n_steps, v->states, width, v->spectra, m->fft_size + 2);
    v->phase++;
    return true;
}

motet_status motet_vocoder_sound(motet_vocoder *v, const float **samples, size_t *n_samples, motet_error *err)
{
    const motet_lfm3 *m = v->model;
    *samples = v->samples;
    *n_samples = v->n_frames ? 0 : motet_istft_flush(v->istft, v->samples);
    if (v->n_frames == 0) motet_sequence_clear(v->sequence);
    for (int step = 0; step < v->n_frames * m->steps_per_frame; step++)
        *n_samples += motet_istft_add(v->istft, v->spectra + step * (m->fft_size + 2), v->samples + *n_samples);
    v->n_frames = 0;
    return motet_check_finite(v->samples, *n_samples, "the codec's samples", "codec-weights", err);
}
