#include "text/languages.h"

#include <stddef.h>
#include <strings.h>

const motet_language motet_languages[MOTET_N_LANGUAGES] = {
    {"af", "Afrikaans"},      {"am", "Amharic"},     {"ar", "Arabic"},
    {"as", "Assamese"},       {"az", "Azerbaijani"}, {"ba", "Bashkir"},
    {"be", "Belarusian"},     {"bg", "Bulgarian"},   {"bn", "Bengali"},
    {"bo", "Tibetan"},        {"br", "Breton"},      {"bs", "Bosnian"},
    {"ca", "Catalan"},        {"cs", "Czech"},       {"cy", "Welsh"},
    {"da", "Danish"},         {"de", "German"},      {"el", "Greek"},
    {"en", "English"},        {"es", "Spanish"},     {"et", "Estonian"},
    {"eu", "Basque"},         {"fa", "Persian"},     {"fi", "Finnish"},
    {"fo", "Faroese"},        {"fr", "French"},      {"gl", "Galician"},
    {"gu", "Gujarati"},       {"ha", "Hausa"},       {"haw", "Hawaiian"},
    {"he", "Hebrew"},         {"hi", "Hindi"},       {"hr", "Croatian"},
    {"ht", "Haitian Creole"}, {"hu", "Hungarian"},   {"hy", "Armenian"},
    {"id", "Indonesian"},     {"is", "Icelandic"},   {"it", "Italian"},
    {"ja", "Japanese"},       {"jw", "Javanese"},    {"ka", "Georgian"},
    {"kk", "Kazakh"},         {"km", "Khmer"},       {"kn", "Kannada"},
    {"ko", "Korean"},         {"la", "Latin"},       {"lb", "Luxembourgish"},
    {"ln", "Lingala"},        {"lo", "Lao"},         {"lt", "Lithuanian"},
    {"lv", "Latvian"},        {"mg", "Malagasy"},    {"mi", "Maori"},
    {"mk", "Macedonian"},     {"ml", "Malayalam"},   {"mn", "Mongolian"},
    {"mr", "Marathi"},        {"ms", "Malay"},       {"mt", "Maltese"},
    {"my", "Myanmar"},        {"ne", "Nepali"},      {"nl", "Dutch"},
    {"nn", "Nynorsk"},        {"no", "Norwegian"},   {"oc", "Occitan"},
    {"pa", "Punjabi"},        {"pl", "Polish"},      {"ps", "Pashto"},
    {"pt", "Portuguese"},     {"ro", "Romanian"},    {"ru", "Russian"},
    {"sa", "Sanskrit"},       {"sd", "Sindhi"},      {"si", "Sinhala"},
    {"sk", "Slovak"},         {"sl", "Slovenian"},   {"sn", "Shona"},
    {"so", "Somali"},         {"sq", "Albanian"},    {"sr", "Serbian"},
    {"su", "Sundanese"},      {"sv", "Swedish"},     {"sw", "Swahili"},
    {"ta", "Tamil"},          {"te", "Telugu"},      {"tg", "Tajik"},
    {"th", "Thai"},           {"tk", "Turkmen"},     {"tl", "Tagalog"},
    {"tr", "Turkish"},        {"tt", "Tatar"},       {"uk", "Ukrainian"},
    {"ur", "Urdu"},           {"uz", "Uzbek"},       {"vi", "Vietnamese"},
    {"yi", "Yiddish"},        {"yo", "Yoruba"},      {"yue", "Cantonese"},
    {"zh", "Chinese"},
};

const motet_language *motet_language_named(const char *name)
{
    static const motet_language others[] = {{"my", "Burmese"},   {"ca", "Valencian"},     {"nl", "Flemish"},
                                            {"ht", "Haitian"},   {"lb", "Letzeburgesch"}, {"ps", "Pushto"},
                                            {"pa", "Panjabi"},   {"ro", "Moldavian"},     {"ro", "Moldovan"},
                                            {"si", "Sinhalese"}, {"es", "Castilian"},     {"zh", "Mandarin"}};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        if (strcasecmp(name, others[i].name) == 0) name = others[i].code;
    for (const motet_language *each = motet_languages; each < motet_languages + MOTET_N_LANGUAGES; each++)
        if (strcasecmp(name, each->code) == 0 || strcasecmp(name, each->name) == 0) return each;
    return NULL;
}
