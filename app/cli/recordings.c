#include "cli/recordings.h"

#include "cli/console.h"
#include "io/input.h"

#include <stdlib.h>

static motet_status parse_rate(const session *run, audio_raw *raw, motet_error *err)
{
    const char *rate = session_flag(run, "rate");
    motet_status status = rate ? audio_raw_parse(rate, raw, err) : MOTET_OK;
    if (status != MOTET_OK) error_prefix(err, "--rate");
    return status;
}

motet_status recording_check_rate(const session *run, motet_error *err)
{
    return parse_rate(run, &(audio_raw){0}, err);
}

motet_status recording_open(const session *run, const char *path, audio_reader **reader, motet_error *err)
{
    audio_raw raw;
    *reader = NULL;
    TRY(parse_rate(run, &raw, err));
    return audio_reader_open(path, session_flag(run, "rate") ? &raw : NULL, RECORDING_HZ, reader, err);
}

static motet_status read_to_end(audio_reader *reader, const char *path, audio_clip *clip, motet_error *err)
{
    for (size_t capacity = 0, n_read; clip->n_samples <= (size_t)CLIP_MAX_MINUTES * 60 * RECORDING_HZ;) {
        if (clip->n_samples == capacity) {
            capacity += (size_t)60 * RECORDING_HZ;
            clip->samples = allocated(realloc(clip->samples, capacity * sizeof *clip->samples));
        }
        TRY(audio_reader_read(reader, clip->samples + clip->n_samples, capacity - clip->n_samples, true, &n_read, err));
        clip->n_samples += n_read;
    }
    return REFUSE(err, "%s is over the limit of %d minutes; cut it, or use motet transcribe, which takes any length",
                  input_name(path), CLIP_MAX_MINUTES);
}

motet_status recording_read(const session *run, const char *path, audio_clip *clip, motet_error *err)
{
    audio_reader *reader;
    *clip = (audio_clip){0};
    TRY(recording_open(run, path, &reader, err));
    motet_status status = read_to_end(reader, path, clip, err);
    if (status == MOTET_DONE && audio_reader_warning(reader)) console_warn("%s", audio_reader_warning(reader));
    audio_reader_close(reader);
    return status == MOTET_DONE ? MOTET_OK : status;
}
