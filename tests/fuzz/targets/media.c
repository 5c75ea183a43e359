/* A picture or a recording, as the server takes them. Formats that need ffmpeg are refused, since none can be found. */
#include "fuzz.h"

#include "image/picture.h"
#include "media/audio_reader.h"

#include <math.h>

enum { MOST_PIXELS = 1 << 20, RATE_HZ = 16000, MOST_SAMPLES = 4 * RATE_HZ };

static bool read_picture(const uint8_t *bytes, size_t n_bytes)
{
    picture image;
    if (!OK(picture_decode(bytes, n_bytes, MOST_PIXELS, &image, &fuzz_error))) return false;
    REQUIRE(image.width > 0 && image.height > 0 && (int64_t)image.width * image.height <= MOST_PIXELS);
    REQUIRE(image.orientation >= 1 && image.orientation <= 8);
    picture copy; /* Reads every pixel. */
    REQUIRE(OK(picture_copy(&image, &copy, &fuzz_error)));
    picture_free(&copy);
    picture_free(&image);
    return true;
}

static bool read_audio(const char *bytes, size_t n_bytes)
{
    audio_reader *reader;
    if (!OK(audio_reader_open_bytes("the input", bytes, n_bytes, RATE_HZ, &reader, &fuzz_error))) return false;
    float samples[RATE_HZ];
    motet_status status = MOTET_OK;
    for (size_t n_all = 0, n_read; status == MOTET_OK && n_all < MOST_SAMPLES; n_all += n_read) {
        status = audio_reader_read(reader, samples, COUNT(samples), true, &n_read, &fuzz_error);
        for (size_t i = 0; i < n_read; i++) REQUIRE(isfinite(samples[i]));
    }
    audio_reader_close(reader);
    return status == MOTET_DONE || fuzz_succeeded(status);
}

bool fuzz_media(const char *bytes, size_t n_bytes)
{
    fuzz_write("media", bytes, n_bytes, 0);
    return picture_file_has_magic("media") ? read_picture((const uint8_t *)bytes, n_bytes) : read_audio(bytes, n_bytes);
}
