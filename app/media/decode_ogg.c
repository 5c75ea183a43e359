/* Ogg Vorbis and Opus. libsndfile decodes only the first of a chain of streams, and passes over lost pages in silence,
 * so it is handed one link of the chain at a time, in pages that have been checked. */
#include "media/decoders.h"

#include <ogg/ogg.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    byte_source *source;
    audio_sink *sink;
    ogg_sync_state sync;
    ogg_page page;
    bool has_page;
    long n_page_given; /* Bytes of it. */

    /* The link. */
    int serial;
    long page_number;
    bool ended;
    sf_count_t position;
} ogg_chain;

static bool find_page(ogg_chain *chain)
{
    enum { BLOCK = 4096 };
    chain->n_page_given = 0;
    for (int found; (found = ogg_sync_pageout(&chain->sync, &chain->page)) != 1;) {
        if (found < 0) continue; /* The next page's number shows whether any sound was lost. */
        size_t n = source_read(chain->source, allocated(ogg_sync_buffer(&chain->sync, BLOCK)), BLOCK);
        if (!n) return chain->has_page = false;
        ogg_sync_wrote(&chain->sync, (long)n);
    }
    return chain->has_page = true;
}

/* False at the link's end. The page at hand, if any, is then the first after it. */
static bool turn_page(ogg_chain *chain)
{
    bool was_last = ogg_page_eos(&chain->page);
    while (find_page(chain) && !was_last) {
        bool is_ours = ogg_page_serialno(&chain->page) == chain->serial;
        /* Streams that run side by side all begin before any of them goes on. */
        if (ogg_page_bos(&chain->page) && (is_ours || chain->page_number)) break;
        if (!is_ours) continue;
        if (ogg_page_pageno(&chain->page) != chain->page_number + 1) sink_note_fault(chain->sink, FAULT_DAMAGED);
        chain->page_number = ogg_page_pageno(&chain->page);
        return true;
    }
    if (!was_last) sink_note_fault(chain->sink, FAULT_CUT);
    chain->ended = true;
    return false;
}

static sf_count_t link_read(void *bytes, sf_count_t capacity, void *user)
{
    ogg_chain *chain = user;
    const ogg_page *page = &chain->page;
    if (chain->ended || (chain->n_page_given == page->header_len + page->body_len && !turn_page(chain))) return 0;
    sf_count_t n = page->header_len + page->body_len - chain->n_page_given;
    if (n > capacity) n = capacity;
    memcpy(bytes, page->header + chain->n_page_given, (size_t)n); /* The body follows the header. */
    chain->n_page_given += (long)n;
    chain->position += n;
    return n;
}

static sf_count_t link_length(void *user)
{
    (void)user;
    return SF_COUNT_MAX;
}

static sf_count_t link_seek(sf_count_t offset, int whence, void *user)
{
    return whence == SEEK_SET && offset == ((const ogg_chain *)user)->position ? offset : -1;
}

static sf_count_t link_tell(void *user)
{
    return ((const ogg_chain *)user)->position;
}

static motet_status decode_link(ogg_chain *chain, motet_error *err)
{
    chain->serial = ogg_page_serialno(&chain->page);
    chain->page_number = ogg_page_pageno(&chain->page);
    chain->ended = false;
    chain->position = 0;
    SF_VIRTUAL_IO io = {.get_filelen = link_length, .seek = link_seek, .read = link_read, .tell = link_tell};
    SF_INFO info = {0};
    SNDFILE *file = sf_open_virtual(&io, SFM_READ, &info, chain);
    if (file || !chain->sink->begun) TRY(sndfile_pour(file, &info, chain->sink, err));
    else sink_note_fault(chain->sink, FAULT_DAMAGED);
    while (!chain->ended && turn_page(chain)) sink_note_fault(chain->sink, FAULT_DAMAGED);
    return MOTET_OK;
}

/* The length is on the last page. */
static double claimed_seconds(const byte_source *source)
{
    if (source->size < 0) return 0;
    off_t position = lseek(source->descriptor, 0, SEEK_CUR);
    lseek(source->descriptor, 0, SEEK_SET);
    SF_INFO info = {0};
    SNDFILE *file = sf_open_fd(dup(source->descriptor), SFM_READ, &info, SF_TRUE);
    double seconds = file && info.frames != SF_COUNT_MAX ? (double)info.frames / info.samplerate : 0;
    if (file) sf_close(file);
    lseek(source->descriptor, position, SEEK_SET);
    return seconds;
}

motet_status decode_ogg(byte_source *source, audio_sink *sink, motet_error *err)
{
    ogg_chain chain = {.source = source, .sink = sink};
    ogg_sync_init(&chain.sync);
    sink->claimed_s = claimed_seconds(source);
    motet_status status = find_page(&chain) ? MOTET_OK : REFUSE(err, "its Ogg header is cut short or damaged");
    while (status == MOTET_OK && chain.has_page) status = decode_link(&chain, err);
    ogg_sync_clear(&chain.sync);
    return status;
}
