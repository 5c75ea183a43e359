#include "media/containers.h"

#include <errno.h>
#include <ogg/ogg.h>
#include <string.h>
#include <unistd.h>

static void put_little(buffer *header, size_t value, size_t n_bytes)
{
    buffer_add(header, (uint8_t[]){value, value >> 8, value >> 16, value >> 24}, n_bytes);
}

static void put_chunk_start(buffer *header, const char *name, size_t n_bytes)
{
    buffer_add(header, name, 4);
    put_little(header, n_bytes, 4);
}

buffer wav_stream_header(int n_channels, int rate_hz, const char *comment)
{
    enum { PCM = 1, SAMPLE_BYTES = 2 };
    buffer header = {0};
    put_chunk_start(&header, "RIFF", UINT32_MAX);
    buffer_add(&header, "WAVE", 4);
    put_chunk_start(&header, "fmt ", 16);
    put_little(&header, PCM, 2);
    put_little(&header, n_channels, 2);
    put_little(&header, rate_hz, 4);
    put_little(&header, rate_hz * n_channels * SAMPLE_BYTES, 4);
    put_little(&header, n_channels * SAMPLE_BYTES, 2);
    put_little(&header, 8 * SAMPLE_BYTES, 2);

    size_t length = strlen(comment), n_nuls = 2 - length % 2; /* Chunks are of even length. */
    put_chunk_start(&header, "LIST", 12 + length + n_nuls);
    buffer_add(&header, "INFO", 4);
    put_chunk_start(&header, "ICMT", length + n_nuls);
    buffer_add(&header, comment, length);
    put_little(&header, 0, n_nuls);
    put_chunk_start(&header, "data", UINT32_MAX);
    return header;
}

/* Seven bits a byte, so that no size looks like the start of a frame. */
static void put_id3_size(buffer *header, size_t size)
{
    buffer_add(header, (uint8_t[]){size >> 21 & 127, size >> 14 & 127, size >> 7 & 127, size & 127}, 4);
}

buffer id3_header(const char *comment)
{
    static const char preamble[] = "\3eng"; /* UTF-8, the language, and the NUL of an empty description. */
    size_t frame_bytes = sizeof preamble + strlen(comment);
    buffer header = {0};
    buffer_add(&header, "ID3\4\0\0", 6);
    put_id3_size(&header, 10 + frame_bytes);
    buffer_add(&header, "COMM", 4);
    put_id3_size(&header, frame_bytes);
    put_little(&header, 0, 2);
    buffer_add(&header, preamble, sizeof preamble);
    buffer_add(&header, comment, strlen(comment));
    return header;
}

motet_status ogg_set_serial(output_file *file, uint32_t serial, motet_error *err)
{
    enum { BLOCK = 1 << 16, SERIAL_AT = 14 };
    ogg_sync_state reader;
    ogg_sync_init(&reader);
    motet_status status = MOTET_OK;
    for (off_t read_to = 0, page_at = 0; status == MOTET_OK;) {
        ogg_page page;
        if (ogg_sync_pageout(&reader, &page) == 1) {
            for (int i = 0; i < 4; i++) page.header[SERIAL_AT + i] = (uint8_t)(serial >> 8 * i);
            ogg_page_checksum_set(&page);
            status = output_write(file, (uint64_t)page_at, page.header, (size_t)page.header_len, err);
            page_at += page.header_len + page.body_len;
            continue;
        }
        ssize_t n = pread(file->descriptor, allocated(ogg_sync_buffer(&reader, BLOCK)), BLOCK, read_to);
        if (n < 0) status = FAIL(err, MOTET_IO, "cannot read %s back: %s", file->path, strerror(errno));
        if (n <= 0) break;
        ogg_sync_wrote(&reader, n);
        read_to += n;
    }
    ogg_sync_clear(&reader);
    return status;
}
