#include "models/lfm3/vocoder.h"

#include "audio/istft.h"

struct motet_vocoder {
    motet_lfm3 *model;
    motet_sequence *sequence;
    motet_istft *istft;
    motet_row *rows;
    float *values, *embeddings, *states, *spectra, *samples;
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

static motet_status make_spectra(motet_vocoder *v, const int32_t *codes, int n_frames, motet_error *err)
{
    motet_lfm3 *m = v->model;
    for (int i = 0; i < n_frames * m->n_codebooks; i++)
        MOTET_TRY(motet_table_read(&m->code_values, codes[i], 1, v->values + i * m->code_values.width, err));
    MOTET_TRY(motet_head_apply(&m->codec_input, v->values, n_frames, v->embeddings, err));
    int n_steps = n_frames * m->steps_per_frame;
    for (int step = 0; step < n_steps; step++) /* Each of a frame's steps begins from the same row. */
        v->rows[step] = (motet_row){.sequence = v->sequence,
                                    .embedding = v->embeddings + step / m->steps_per_frame * m->codec.width,
                                    .hidden = v->states + step * m->codec.width,
                                    .position = (int32_t)motet_sequence_length(v->sequence) + step};
    MOTET_TRY(motet_pass(&m->codec, v->rows, n_steps, err));
    return motet_head_apply(&m->spectrum, v->states, n_steps, v->spectra, err);
}

motet_status motet_vocoder_run(motet_vocoder *v, const int32_t *codes, int n_frames, const float **samples,
                               size_t *n_samples, motet_error *err)
{
    const motet_lfm3 *m = v->model;
    *samples = v->samples;
    *n_samples = n_frames ? 0 : motet_istft_flush(v->istft, v->samples);
    if (n_frames) MOTET_TRY(make_spectra(v, codes, n_frames, err));
    else motet_sequence_clear(v->sequence);
    for (int step = 0; step < n_frames * m->steps_per_frame; step++)
        *n_samples += motet_istft_add(v->istft, v->spectra + step * (m->fft_size + 2), v->samples + *n_samples);
    return motet_check_finite(v->samples, *n_samples, "the codec's samples", "codec-weights", err);
}
