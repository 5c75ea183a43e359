/* Lets tests see what the command's image code makes of files.
 *   picture_probe read FILE...   writes FILE.rgb, and prints a line of JSON for each
 *   picture_probe decode   takes files on standard input, each after its 32-bit size, and prints a line for each
 *   picture_probe paint IMAGE OUT [MASK PHRASE SCORE]...   writes the overlay, and MASK.png for each mask of raw bytes
 */
#include "image/overlay.h"
#include "image/picture_writer.h"

#include <stdio.h>
#include <stdlib.h>

static bool show(const char *path)
{
    picture image;
    motet_error err;
    json_t *line = json_pack("{sb}", "magic", picture_file_has_magic(path));
    bool saved = true;
    if (picture_read(path, &image, &err) == MOTET_OK) {
        json_object_update_new(line, json_pack("{sssi s[ii]}", "format", image.format, "orientation", image.orientation,
                                               "size", image.width, image.height));
        char *name = format_text("%s.rgb", path);
        FILE *file = fopen(name, "wb");
        saved = file && fwrite(image.pixels, (size_t)image.width * image.height * 3, 1, file) == 1;
        if (file) fclose(file);
        free(name);
    } else {
        json_object_set_new(line, "error", text_to_json(err.message));
    }
    json_dumpf(line, stdout, 0);
    putchar('\n');
    json_decref(line);
    picture_free(&image);
    return saved;
}

/* Each file has a block of just its size, so that a sanitizer sees any read past its end. */
static void decode_each(void)
{
    for (uint32_t n_bytes; fread(&n_bytes, sizeof n_bytes, 1, stdin) == 1;) {
        uint8_t *bytes = zeroed(n_bytes, 1);
        picture image;
        motet_error err;
        size_t n_read = fread(bytes, 1, n_bytes, stdin);
        puts(picture_decode(bytes, n_read, 0, &image, &err) == MOTET_OK ? "decoded" : err.message);
        picture_free(&image);
        free(bytes);
    }
}

static motet_status add_mask(overlay *painting, const picture *canvas, char **words, int index, motet_error *err)
{
    size_t n_pixels = (size_t)canvas->width * canvas->height;
    uint8_t *mask = zeroed(n_pixels, 1);
    char *name = format_text("%s.png", words[0]);
    FILE *file = fopen(words[0], "rb");
    motet_status status =
        file && fread(mask, n_pixels, 1, file) == 1 ? MOTET_OK : REFUSE(err, "no mask in %s", words[0]);
    if (status == MOTET_OK) status = picture_write_mask(name, mask, canvas->width, canvas->height, err);
    if (status == MOTET_OK) overlay_add(painting, mask, index, words[1], strtod(words[2], NULL));
    if (file) fclose(file);
    free(name);
    free(mask);
    return status;
}

static motet_status paint(char **words, int n_words, motet_error *err)
{
    picture canvas;
    TRY(picture_read(words[0], &canvas, err));
    overlay *painting = overlay_new(&canvas);
    motet_status status = MOTET_OK;
    for (int i = 2; status == MOTET_OK && i + 3 <= n_words; i += 3)
        status = add_mask(painting, &canvas, words + i, i / 3, err);
    overlay_finish(painting);
    if (status == MOTET_OK) status = picture_write(words[1], &canvas, err);
    overlay_free(painting);
    picture_free(&canvas);
    return status;
}

int main(int argc, char **argv)
{
    if (argc == 2 && same_text(argv[1], "decode")) {
        decode_each();
        return 0;
    }
    if (argc >= 4 && same_text(argv[1], "paint")) {
        motet_error err;
        if (paint(argv + 2, argc - 2, &err) == MOTET_OK) return 0;
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    if (argc < 3 || !same_text(argv[1], "read")) return 2;
    for (int i = 2; i < argc; i++)
        if (!show(argv[i])) return 1;
    return 0;
}
