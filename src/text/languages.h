/* The languages and voices of the speech tasks, separated by spaces. */
#pragma once

#define MOTET_SPEECH_LANGUAGES "ar zh da nl en fi fr de el he it ja ko pl pt es sv tr"
/* In the same order. */
#define MOTET_SPEECH_LANGUAGE_NAMES                                                                                    \
    "Arabic Chinese Danish Dutch English Finnish French German Greek Hebrew Italian Japanese Korean Polish "           \
    "Portuguese Spanish Swedish Turkish"

#define MOTET_SPEECH_VOICES                                                                                            \
    "american_english_female american_english_male arabic_female arabic_male british_english_female "                  \
    "british_english_male chinese_female chinese_male danish_female danish_male dutch_female dutch_male "              \
    "finnish_female finnish_male french_female french_male german_female german_male greek_female greek_male "         \
    "hebrew_female hebrew_male italian_female italian_male japanese_female japanese_male korean_female "               \
    "korean_male polish_female polish_male portuguese_female portuguese_male spanish_female spanish_male "             \
    "swedish_female swedish_male turkish_female turkish_male"
