/* Where the system's Unicode tables differ from those in `tokenizers`, which models were trained with. Its patterns
 * know Unicode 16, where PCRE2 10.42 knows 14; its NFC knows Unicode 9, where utf8proc knows 13 or later. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A character of the same length in UTF-8 that PCRE2 classes as `tokenizers` classes this one. Mostly itself. */
int32_t motet_unicode_stand_in(int32_t character);
/* Whether NFC must leave a character where it is, and combine nothing with it or across it. */
bool motet_unicode_is_inert(int32_t character);
