#include "media/speech_encoder.h"

#include "media/audio_writer.h"
#include "media/ffmpeg.h"

#include <math.h>
#include <sonic.h>
#include <stdlib.h>

enum { BLOCK = 2048 };
/* Sonic works in 16 bits and wraps round past 1, so samples go through it at half their size. */
#define HEADROOM 2.0F

struct speech_encoder {
    audio_writer *writer;
    sonicStream pace;            /* NULL at the speech's own speed. */
    bool is_aac, needs_a_sample; /* Of nothing, the codecs make a file that no player opens. */
};

motet_status speech_encoder_open(const char *format, bool streams, int rate_hz, double speed, speech_encoder **encoder,
                                 motet_error *err)
{
    speech_encoder *e = *encoder = zeroed(1, sizeof *e);
    e->is_aac = same_text(format, "aac");
    e->needs_a_sample = !same_text(format, "pcm") && !same_text(format, "wav");
    if (speed != 1) sonicSetSpeed(e->pace = allocated(sonicCreateStream(rate_hz, 1)), (float)speed);
    motet_status status = e->is_aac ? ffmpeg_check_aac(err) : MOTET_OK;
    if (status == MOTET_OK)
        status = audio_writer_open_memory(e->is_aac ? "wav" : format, streams && !e->is_aac, &e->writer, err);
    if (status == MOTET_OK) status = audio_writer_start(e->writer, 1, rate_hz, "Synthetic speech", err);
    if (status == MOTET_OK) return status;
    speech_encoder_close(e);
    *encoder = NULL;
    return status;
}

static motet_status write_paced(speech_encoder *e, motet_error *err)
{
    float block[BLOCK];
    for (int n; (n = sonicReadFloatFromStream(e->pace, block, BLOCK)) > 0;) {
        for (int i = 0; i < n; i++) block[i] *= HEADROOM;
        TRY(audio_writer_add(e->writer, block, (size_t)n, err));
    }
    return MOTET_OK;
}

motet_status speech_encoder_add(speech_encoder *e, const float *samples, size_t n_samples, buffer *out,
                                motet_error *err)
{
    e->needs_a_sample &= !n_samples;
    if (!e->pace) TRY(audio_writer_add(e->writer, samples, n_samples, err));
    for (size_t n; e->pace && n_samples; n_samples -= n) {
        float block[BLOCK];
        n = n_samples < BLOCK ? n_samples : BLOCK;
        for (size_t i = 0; i < n; i++) block[i] = fmaxf(-1, fminf(1, *samples++ / HEADROOM));
        allocated(sonicWriteFloatToStream(e->pace, block, (int)n) ? e : NULL);
        TRY(write_paced(e, err));
    }
    audio_writer_drain(e->writer, out);
    return MOTET_OK;
}

motet_status speech_encoder_finish(speech_encoder *e, buffer *out, motet_error *err)
{
    if (e->pace) {
        allocated(sonicFlushStream(e->pace) ? e : NULL);
        TRY(write_paced(e, err));
    }
    if (e->needs_a_sample) TRY(audio_writer_add(e->writer, &(float){0}, 1, err));
    TRY(audio_writer_finish(e->writer, err));
    buffer wav = {0};
    audio_writer_drain(e->writer, e->is_aac ? &wav : out);
    motet_status status = e->is_aac ? ffmpeg_encode_aac(&wav, out, err) : MOTET_OK;
    buffer_free(&wav);
    return status;
}

void speech_encoder_close(speech_encoder *encoder)
{
    if (!encoder) return;
    if (encoder->pace) sonicDestroyStream(encoder->pace);
    audio_writer_close(encoder->writer);
    free(encoder);
}
