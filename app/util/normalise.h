/* Unicode's normal forms, in linear time whatever the text. */
#pragma once

#include <utf8proc.h>

/* UTF-8 in NFC, with any further options. Unless it is NULL, `respell` first replaces each character. Yours. */
char *normalised(const char *text, utf8proc_option_t options, utf8proc_custom_func respell);
