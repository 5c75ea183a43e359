/* FLAC as a stream, and libsndfile's other formats as files. */
#include "media/decoders.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BLOCK_FRAMES = 256 }; /* libsndfile gives nothing until it has them all, so a live source wants few. */

motet_status sndfile_pour(SNDFILE *file, const SF_INFO *info, audio_sink *sink, motet_error *err)
{
    if (!file) return REFUSE(err, "it is damaged, or in an encoding that Motet does not read (%s)", sf_strerror(NULL));
    bool is_stated = info->frames != SF_COUNT_MAX;
    if (is_stated && info->samplerate) sink->claimed_s = (double)info->frames / info->samplerate;
    motet_status status = sink_begin(sink, info->samplerate, info->channels, err);
    float *frames = zeroed((size_t)info->channels * BLOCK_FRAMES, sizeof *frames);
    for (sf_count_t n_left = info->frames, n; status == MOTET_OK && n_left; n_left -= n) {
        n = sf_readf_float(file, frames, n_left < BLOCK_FRAMES ? n_left : BLOCK_FRAMES);
        if (sf_error(file)) sink_note_fault(sink, FAULT_DAMAGED);
        if (n <= 0) {
            if (is_stated) sink_note_fault(sink, FAULT_CUT);
            break;
        }
        status = sink_add(sink, frames, (size_t)n, err);
    }
    free(frames);
    sf_close(file);
    return status;
}

/* ---- FLAC ---- */

typedef struct {
    byte_source *source;
    int64_t start; /* After any ID3 tag. */
} flac_stream;

static sf_count_t flac_length(void *user)
{
    const flac_stream *flac = user;
    return flac->source->size < 0 ? SF_COUNT_MAX : flac->source->size - flac->start;
}

/* Only by reaching the length does libsndfile learn of the end, and so of a last frame that is cut. */
static sf_count_t flac_tell(void *user)
{
    const flac_stream *flac = user;
    const uint8_t *bytes;
    if (!source_peek(flac->source, 1, &bytes)) return flac_length(user);
    return source_position(flac->source) - flac->start;
}

/* libsndfile goes back once, after the signature. */
static sf_count_t flac_seek(sf_count_t offset, int whence, void *user)
{
    const flac_stream *flac = user;
    return whence == SEEK_SET && source_return_to(flac->source, flac->start + offset) ? offset : -1;
}

static sf_count_t flac_read(void *bytes, sf_count_t n_bytes, void *user)
{
    const flac_stream *flac = user;
    return (sf_count_t)source_read(flac->source, bytes, (size_t)n_bytes);
}

motet_status decode_flac(byte_source *source, audio_sink *sink, motet_error *err)
{
    enum { LONGEST_TAG = 1024 };
    flac_stream flac = {source, source_position(source)};
    SF_VIRTUAL_IO io = {.get_filelen = flac_length, .seek = flac_seek, .read = flac_read, .tell = flac_tell};
    SF_INFO info = {0};
    TRY(sndfile_pour(sf_open_virtual(&io, SFM_READ, &info, &flac), &info, sink, err));
    if (source_skip(source, LONGEST_TAG)) sink_note_fault(sink, FAULT_UNREAD);
    return MOTET_OK;
}

/* ---- The rest ---- */

/* libsndfile fits a header's length to the file, and says so only in its log, as "data : 800 (should be 500)". */
static bool was_fitted(SNDFILE *file)
{
    static const char *const lengths[] = {"data ", "SSND ", "Data Size ", "riff "};
    char log[4096] = "", *rest = log;
    sf_command(file, SFC_GET_LOG_INFO, log, sizeof log);
    for (const char *line; (line = strsep(&rest, "\n"));)
        for (size_t i = 0; i < COUNT(lengths); i++)
            if (!strncmp(line + strspn(line, " "), lengths[i], strlen(lengths[i])) && strstr(line, "should be"))
                return true;
    return false;
}

motet_status decode_sndfile(byte_source *source, audio_sink *sink, motet_error *err)
{
    enum { LONGEST_HEADER = 4096 };
    TRY(source_make_file(source, err));
    SF_INFO info = {0};
    /* It closes the descriptor on a failure, whatever it is told. */
    SNDFILE *file = sf_open_fd(dup(source->descriptor), SFM_READ, &info, SF_TRUE);
    if (file && (was_fitted(file) || (!info.frames && source->size > LONGEST_HEADER)))
        sink_note_fault(sink, "is cut short, or its header states a wrong length");
    return sndfile_pour(file, &info, sink, err);
}
