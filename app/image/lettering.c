#include "image/lettering.h"

#include <fontconfig/fontconfig.h>
#include <raqm.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

enum { MAX_CHARACTERS = 120, ELLIPSIS = 0x2026, SUBPIXELS = 64 };

struct lettering {
    int em, height;
    FcConfig *config;
    FcFontSet *fonts; /* The best first. */
    FT_Library freetype;
    FT_Face *faces; /* For each font, once it is needed. */
};

typedef struct {
    uint32_t codes[MAX_CHARACTERS + 1];
    size_t n_codes;
} characters;

/* ---- Fonts ---- */

lettering *lettering_new(int em, int height)
{
    lettering *pen = zeroed(1, sizeof *pen);
    *pen = (lettering){.em = em, .height = height, .config = FcInitLoadConfigAndFonts()};
    if (!pen->config || FT_Init_FreeType(&pen->freetype)) return pen;
    FcPattern *wanted = allocated(FcNameParse((const FcChar8 *)"sans\\-serif:weight=180:scalable=true"));
    FcConfigSubstitute(pen->config, wanted, FcMatchPattern);
    FcDefaultSubstitute(wanted);
    pen->fonts = FcFontSort(pen->config, wanted, FcTrue, NULL, &(FcResult){FcResultMatch});
    FcPatternDestroy(wanted);
    if (pen->fonts) pen->faces = zeroed((size_t)pen->fonts->nfont + 1, sizeof(FT_Face));
    return pen;
}

void lettering_free(lettering *pen)
{
    if (!pen) return;
    if (pen->freetype) FT_Done_FreeType(pen->freetype); /* With its faces. */
    if (pen->fonts) FcFontSetDestroy(pen->fonts);
    if (pen->config) FcConfigDestroy(pen->config);
    free(pen->faces);
    free(pen);
}

static FT_Face open_face(lettering *pen, const FcPattern *font)
{
    FcChar8 *path;
    int index = 0;
    FT_Face face;
    FcPatternGetInteger(font, FC_INDEX, 0, &index);
    if (FcPatternGetString(font, FC_FILE, 0, &path) != FcResultMatch ||
        FT_New_Face(pen->freetype, (const char *)path, index, &face))
        return NULL;
    if (FT_IS_SCALABLE(face) && !FT_Set_Pixel_Sizes(face, 0, pen->em)) return face;
    FT_Done_Face(face);
    return NULL;
}

/* NULL if no font has the character. */
static FT_Face face_for(lettering *pen, uint32_t code)
{
    for (int i = 0; pen->fonts && i < pen->fonts->nfont; i++) {
        FcCharSet *has;
        if (FcPatternGetCharSet(pen->fonts->fonts[i], FC_CHARSET, 0, &has) != FcResultMatch ||
            !FcCharSetHasChar(has, code))
            continue;
        if (!pen->faces[i]) pen->faces[i] = open_face(pen, pen->fonts->fonts[i]);
        if (pen->faces[i]) return pen->faces[i];
    }
    return NULL;
}

/* ---- Laying out ---- */

/* On one line: controls become spaces, and broken bytes are passed over. */
static characters decode(const char *text)
{
    characters line = {0};
    while (*text && line.n_codes < MAX_CHARACTERS) {
        int32_t code;
        utf8proc_ssize_t n = utf8proc_iterate((const uint8_t *)text, -1, &code);
        text += n > 0 ? n : 1;
        if (n <= 0) continue;
        utf8proc_category_t kind = utf8proc_category(code);
        bool is_space = kind >= UTF8PROC_CATEGORY_ZS && kind <= UTF8PROC_CATEGORY_CC;
        line.codes[line.n_codes++] = is_space ? ' ' : (uint32_t)code;
    }
    if (*text) line.codes[line.n_codes++] = ELLIPSIS;
    return line;
}

static bool joins_the_last(const characters *line, size_t i)
{
    return i && !utf8proc_grapheme_break((int32_t)line->codes[i - 1], (int32_t)line->codes[i]);
}

static bool is_legible(lettering *pen, const characters *line)
{
    int lead = 0;
    for (size_t i = 0; i < line->n_codes; i++)
        if (line->codes[i] != ' ') lead += face_for(pen, line->codes[i]) ? 1 : -1;
    return lead > 0;
}

/* Joins letters and orders right-to-left ones. The glyphs belong to *layout, which is yours. Returns their width. */
static int shape(lettering *pen, const characters *line, raqm_t **layout, raqm_glyph_t **glyphs, size_t *n_glyphs)
{
    *layout = allocated(raqm_create());
    *n_glyphs = 0;
    bool shaped = raqm_set_text(*layout, line->codes, line->n_codes);
    FT_Face face = NULL;
    for (size_t i = 0; shaped && i < line->n_codes; i++) {
        if (!joins_the_last(line, i)) face = face_for(pen, line->codes[i]);
        if (!face) face = face_for(pen, ' '); /* For its box that stands for a missing character. */
        shaped = face && raqm_set_freetype_face_range(*layout, face, i, 1);
    }
    shaped = shaped && raqm_set_freetype_load_flags(*layout, FT_LOAD_NO_HINTING) && raqm_layout(*layout);
    *glyphs = shaped ? raqm_get_glyphs(*layout, n_glyphs) : NULL;
    long advance = 0;
    for (size_t i = 0; *glyphs && i < *n_glyphs; i++) advance += (*glyphs)[i].x_advance;
    return advance > 0 ? (int)(advance / SUBPIXELS) + 2 : 0;
}

/* Keeps under `n_most` characters, and adds an ellipsis. False if none are left. */
static bool shorten(characters *line, size_t n_most)
{
    size_t n = n_most < line->n_codes - 1 ? n_most : line->n_codes - 1;
    if (n) n--;
    while (n && (joins_the_last(line, n) || line->codes[n - 1] == ' ')) n--;
    line->codes[n] = ELLIPSIS;
    line->n_codes = n + 1;
    return n > 0;
}

/* ---- Drawing ---- */

static text_strip new_strip(const lettering *pen, int width)
{
    return (text_strip){zeroed((size_t)width, (size_t)pen->height), width, pen->height};
}

/* x is in subpixels, which keeps small text evenly spaced. */
static void draw_glyph(text_strip *strip, const raqm_glyph_t *glyph, long x, int baseline)
{
    FT_Set_Transform(glyph->ftface, NULL, &(FT_Vector){x + glyph->x_offset, glyph->y_offset});
    FT_Error failed =
        FT_Load_Glyph(glyph->ftface, glyph->index, FT_LOAD_RENDER | FT_LOAD_NO_BITMAP | FT_LOAD_TARGET_LIGHT);
    FT_Set_Transform(glyph->ftface, NULL, NULL);
    FT_GlyphSlot drawn = glyph->ftface->glyph;
    if (failed || drawn->bitmap.pixel_mode != FT_PIXEL_MODE_GRAY) return;
    for (int row = 0; row < (int)drawn->bitmap.rows; row++) {
        for (int column = 0; column < (int)drawn->bitmap.width; column++) {
            int across = drawn->bitmap_left + column, down = baseline - drawn->bitmap_top + row;
            if (across < 0 || across >= strip->width || down < 0 || down >= strip->height) continue;
            uint8_t *ink = &strip->ink[(size_t)down * strip->width + across];
            int sum = *ink + drawn->bitmap.buffer[row * drawn->bitmap.pitch + column];
            *ink = (uint8_t)(sum < 255 ? sum : 255);
        }
    }
}

static text_strip draw_with_fonts(lettering *pen, characters *line, int max_width)
{
    text_strip strip = {0};
    for (bool again = true; again;) {
        raqm_t *layout;
        raqm_glyph_t *glyphs;
        size_t n_glyphs;
        int width = shape(pen, line, &layout, &glyphs, &n_glyphs);
        again = width > max_width && shorten(line, line->n_codes * max_width / width);
        if (width && width <= max_width) {
            strip = new_strip(pen, width);
            int baseline = (pen->height + pen->em * 7 / 10 + 1) / 2; /* Capitals are about 0.7 em tall. */
            long x = SUBPIXELS / 2;
            for (size_t i = 0; i < n_glyphs; x += glyphs[i++].x_advance) draw_glyph(&strip, &glyphs[i], x, baseline);
        }
        raqm_destroy(layout);
    }
    return strip;
}

/* With no font, characters are three dots by five: an octal digit for each row. */
static text_strip draw_with_dots(const lettering *pen, const char *text, int max_width)
{
    static const char known[] = "0123456789.#";
    static const uint16_t shapes[] = {075557, 026227, 071747, 071717, 055711, 074717,
                                      074757, 071111, 075757, 075717, 000002, 057575};
    size_t length = strlen(text);
    int dot = (pen->em + 3) / 7;
    if (!length || text[strspn(text, known)] || (4 * length - 1) * dot > (size_t)max_width) return (text_strip){0};
    text_strip strip = new_strip(pen, (4 * (int)length - 1) * dot);
    uint8_t *top = strip.ink + (size_t)(pen->height - 5 * dot) / 2 * strip.width;
    for (int y = 0; y < 5 * dot; y++) {
        for (int x = 0; x < strip.width; x++) {
            int column = x / dot % 4, dots = shapes[strchr(known, text[x / dot / 4]) - known];
            if (column < 3 && dots >> (14 - y / dot * 3 - column) & 1) top[y * strip.width + x] = 255;
        }
    }
    return strip;
}

text_strip lettering_draw(lettering *pen, const char *text, int max_width)
{
    if (max_width < 1) return (text_strip){0};
    characters line = decode(text);
    return is_legible(pen, &line) ? draw_with_fonts(pen, &line, max_width) : draw_with_dots(pen, text, max_width);
}
