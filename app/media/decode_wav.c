/* WAV and raw samples. libsndfile would believe a placeholder length, and wait on a pipe until its buffer is full. */
#include "media/decoders.h"
#include "util/bytes.h"

#include <assert.h>
#include <string.h>

enum { PCM = 1, FLOAT = 3, A_LAW = 6, MU_LAW = 7, EXTENSIBLE = 0xfffe };
enum { CHUNK_HEAD = 8, BLOCK = 4096 };
#define UNTIL_THE_END UINT64_MAX

typedef struct {
    int encoding, n_channels;
    int64_t rate_hz;
    size_t sample_bytes;
} sample_layout;

/* ---- Samples ---- */

/* ITU-T G.711: a sign, three bits of exponent and four of mantissa, some of them inverted. */
static float from_g711(int encoding, uint8_t byte)
{
    int code = byte ^ (encoding == A_LAW ? 0xd5 : 0xff), exponent = code >> 4 & 7, mantissa = code & 15, size;
    if (encoding == MU_LAW) size = ((8 * mantissa + 132) << exponent) - 132;
    else size = exponent ? (8 * mantissa + 132) << exponent : 16 * mantissa + 8;
    return (float)(code & 0x80 ? -size : size) / 32768;
}

static float sample_at(const sample_layout *layout, const uint8_t *bytes)
{
    size_t n_bytes = layout->sample_bytes;
    uint64_t bits = little_at(bytes, n_bytes);
    if (layout->encoding == PCM && n_bytes == 1) return (float)(*bytes - 128) / 128;
    if (layout->encoding == PCM) return (float)(int64_t)(bits << (64 - 8 * n_bytes)) * 0x1p-63f;
    return layout->encoding == FLOAT ? (float)float_from_bits(bits, n_bytes) : from_g711(layout->encoding, *bytes);
}

static bool is_plain(const sample_layout *layout)
{
    size_t n_bytes = layout->sample_bytes;
    if (layout->n_channels < 1) return false;
    if (layout->encoding == PCM) return n_bytes >= 1 && n_bytes <= 8;
    if (layout->encoding == FLOAT) return n_bytes == 4 || n_bytes == 8;
    return (layout->encoding == A_LAW || layout->encoding == MU_LAW) && n_bytes == 1;
}

static motet_status pour(byte_source *source, const sample_layout *layout, uint64_t n_bytes, audio_sink *sink,
                         motet_error *err)
{
    size_t frame_bytes = layout->sample_bytes * (size_t)layout->n_channels;
    assert(frame_bytes);
    bool is_stated = n_bytes != UNTIL_THE_END;
    int64_t n_expected = is_stated ? (int64_t)n_bytes : source->size - source_position(source);
    if (n_expected > 0 && layout->rate_hz)
        sink->claimed_s = (double)n_expected / (double)frame_bytes / (double)layout->rate_hz;
    TRY(sink_begin(sink, layout->rate_hz, layout->n_channels, err));

    float samples[BLOCK];
    while (n_bytes >= frame_bytes) {
        const uint8_t *bytes;
        size_t n = source_peek(source, frame_bytes, &bytes);
        if (n < frame_bytes) {
            bool is_padding = n == 1 && !*bytes && source_position(source) % 2;
            if (is_stated || (n && !is_padding)) sink_note_fault(sink, FAULT_CUT);
            break;
        }
        if (n > n_bytes) n = (size_t)n_bytes;
        if (n > BLOCK * layout->sample_bytes) n = BLOCK * layout->sample_bytes;
        n -= n % frame_bytes;
        for (size_t i = 0; i < n / layout->sample_bytes; i++)
            samples[i] = sample_at(layout, bytes + i * layout->sample_bytes);
        TRY(sink_add(sink, samples, n / frame_bytes, err));
        source_skip(source, n);
        n_bytes -= n;
    }
    source_skip(source, n_bytes);
    return MOTET_OK;
}

motet_status decode_raw(byte_source *source, const audio_raw *raw, audio_sink *sink, motet_error *err)
{
    sample_layout layout = {raw->is_float ? FLOAT : PCM, raw->n_channels, raw->rate_hz, raw->is_float ? 4 : 2};
    return pour(source, &layout, UNTIL_THE_END, sink, err);
}

/* ---- Chunks ---- */

typedef struct {
    char name[5];
    uint64_t n_bytes;
} chunk;

/* A chunk of odd length is followed by a zero, though some writers forget it. False at the end. */
static bool peek_chunk(byte_source *source, chunk *next)
{
    const uint8_t *bytes;
    if (source_position(source) % 2 && source_peek(source, 1, &bytes) && !*bytes) source_skip(source, 1);
    if (source_peek(source, CHUNK_HEAD, &bytes) < CHUNK_HEAD) return false;
    *next = (chunk){.n_bytes = little_at(bytes + 4, 4)};
    memcpy(next->name, bytes, 4);
    return true;
}

static bool has_name(const chunk *c)
{
    for (int i = 0; i < 4; i++)
        if (c->name[i] < ' ' || c->name[i] > '~') return false;
    return true;
}

/* Tags may follow the samples. Anything else is sound that the header leaves out. */
static bool only_tags_follow(byte_source *source)
{
    for (chunk next; peek_chunk(source, &next);) {
        if (!strncmp(next.name, "ID3", 3) || !strncmp(next.name, "TAG", 3)) break;
        bool is_padding = !little_at(next.name, 4) && !next.n_bytes;
        if ((!has_name(&next) && !is_padding) || same_text(next.name, "RIFF")) return false;
        if (!source_skip(source, CHUNK_HEAD + next.n_bytes)) return false;
    }
    return true;
}

static sample_layout read_layout(const uint8_t *bytes, size_t n_bytes)
{
    sample_layout layout = {(int)little_at(bytes, 2), (int)little_at(bytes + 2, 2), (int64_t)little_at(bytes + 4, 4),
                            (little_at(bytes + 14, 2) + 7) / 8};
    if (layout.encoding == EXTENSIBLE && n_bytes >= 26) layout.encoding = (int)little_at(bytes + 24, 2);
    /* Samples with room to spare may lie at either end of it, which libsndfile knows how to guess. */
    if (little_at(bytes + 12, 2) > layout.sample_bytes * (size_t)layout.n_channels) layout.sample_bytes = 0;
    return layout;
}

/* A writer that cannot seek states nothing, or about 2 or 4 GiB, less the header and rounded to whole frames. */
static bool is_placeholder(byte_source *source, uint64_t n_bytes, uint64_t riff_end)
{
    enum { SLACK = 1 << 17 };
    if (n_bytes) return n_bytes <= UINT32_MAX && (n_bytes + SLACK) % (1U << 31) <= SLACK && n_bytes > SLACK;
    chunk next;
    uint64_t position = (uint64_t)source_position(source);
    bool tag_follows = riff_end > position && riff_end < INT32_MAX && peek_chunk(source, &next) && has_name(&next) &&
                       position + CHUNK_HEAD + next.n_bytes <= riff_end;
    return !tag_follows;
}

motet_status decode_wav(byte_source *source, audio_sink *sink, motet_error *err)
{
    enum { FORMAT_BYTES = 16, LONG_FORMAT_BYTES = 26 };
    chunk next = {0};
    peek_chunk(source, &next);
    uint64_t riff_end = (uint64_t)source_position(source) + CHUNK_HEAD + next.n_bytes, rf64_bytes = 0;
    source_skip(source, CHUNK_HEAD + strlen("WAVE"));

    sample_layout layout = {.encoding = -1};
    for (;; source_skip(source, next.n_bytes)) {
        if (!peek_chunk(source, &next)) return REFUSE(err, "its WAV header is cut short or damaged; get it again");
        source_skip(source, CHUNK_HEAD);
        if (same_text(next.name, "data")) break;
        const uint8_t *body;
        size_t n_wanted = next.n_bytes < LONG_FORMAT_BYTES ? (size_t)next.n_bytes : LONG_FORMAT_BYTES;
        if (source_peek(source, n_wanted, &body) < n_wanted || n_wanted < FORMAT_BYTES) continue;
        if (same_text(next.name, "fmt ")) layout = read_layout(body, n_wanted);
        if (same_text(next.name, "ds64")) rf64_bytes = little_at(body + 8, 8);
    }
    if (!is_plain(&layout)) return decode_sndfile(source, sink, err);

    uint64_t n_bytes = rf64_bytes && next.n_bytes == UINT32_MAX ? rf64_bytes : next.n_bytes;
    TRY(pour(source, &layout, is_placeholder(source, n_bytes, riff_end) ? UNTIL_THE_END : n_bytes, sink, err));
    if (!only_tags_follow(source)) sink_note_fault(sink, FAULT_UNREAD);
    return MOTET_OK;
}
