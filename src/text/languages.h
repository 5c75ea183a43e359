/* The languages and voices of the speech tasks, separated by spaces. */
#pragma once

#define MOTET_LANGUAGES                                                                                                \
    "af am ar as az ba be bg bn bo br bs ca cs cy da de el en es et eu fa fi fo fr gl gu ha haw he hi hr ht hu hy "    \
    "id is it ja jw ka kk km kn ko la lb ln lo lt lv mg mi mk ml mn mr ms mt my ne nl nn no oc pa pl ps pt ro ru sa "  \
    "sd si sk sl sn so sq sr su sv sw ta te tg th tk tl tr tt uk ur uz vi yi yo yue zh"
/* Those of LFM3-Audio. */
#define MOTET_SPEECH_LANGUAGES "ar zh da nl en fi fr de el he it ja ko pl pt es sv tr"

#define MOTET_SPEECH_VOICES                                                                                            \
    "american_english_female american_english_male arabic_female arabic_male british_english_female "                  \
    "british_english_male chinese_female chinese_male danish_female danish_male dutch_female dutch_male "              \
    "finnish_female finnish_male french_female french_male german_female german_male greek_female greek_male "         \
    "hebrew_female hebrew_male italian_female italian_male japanese_female japanese_male korean_female "               \
    "korean_male polish_female polish_male portuguese_female portuguese_male spanish_female spanish_male "             \
    "swedish_female swedish_male turkish_female turkish_male"

typedef struct {
    const char *code, *name;
} motet_language;

enum { MOTET_N_LANGUAGES = 100 };
extern const motet_language motet_languages[MOTET_N_LANGUAGES];

/* By its code or an English name, in either case; or NULL. */
const motet_language *motet_language_named(const char *name);
