#include "image/decoders.h"
#include "image/orientation.h"

#include <webp/decode.h>
#include <webp/demux.h>

static int orientation_of(const WebPDemuxer *file)
{
    WebPChunkIterator found;
    int orientation = 0;
    if (WebPDemuxGetChunk(file, "EXIF", 1, &found))
        orientation = orientation_in_exif(found.chunk.bytes, found.chunk.size);
    if (!orientation && WebPDemuxGetChunk(file, "XMP ", 1, &found))
        orientation = orientation_in_xmp(found.chunk.bytes, found.chunk.size);
    WebPDemuxReleaseChunkIterator(&found);
    return orientation;
}

/* A still picture is one frame. An animation's first may cover only part of the canvas. */
static motet_status read_first_frame(const WebPDemuxer *file, picture *image, motet_error *err)
{
    TRY(picture_allocate(image, WebPDemuxGetI(file, WEBP_FF_CANVAS_WIDTH), WebPDemuxGetI(file, WEBP_FF_CANVAS_HEIGHT),
                         err));
    image->orientation = orientation_of(file);
    WebPIterator frame;
    if (!WebPDemuxGetFrame(file, 1, &frame)) return UNDECODABLE(err, image, "it has no frames");
    size_t stride = (size_t)image->width * 3, start = frame.y_offset * stride + (size_t)frame.x_offset * 3;
    bool decoded = WebPDecodeRGBInto(frame.fragment.bytes, frame.fragment.size, image->pixels + start,
                                     image->height * stride - start, (int)stride);
    WebPDemuxReleaseIterator(&frame);
    return decoded ? MOTET_OK : UNDECODABLE(err, image, "its pixels are damaged");
}

motet_status decode_webp(const uint8_t *bytes, size_t n_bytes, picture *image, motet_error *err)
{
    if (little_at(bytes + 4, 4) > n_bytes - 8) return UNDECODABLE(err, image, CUT_SHORT);
    WebPDemuxer *file = WebPDemux(&(WebPData){bytes, n_bytes});
    if (!file) return UNDECODABLE(err, image, "its headers are damaged");
    motet_status status = read_first_frame(file, image, err);
    WebPDemuxDelete(file);
    return status;
}
