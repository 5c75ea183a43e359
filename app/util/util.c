#include "util/util.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <utf8proc.h>

void error_write(motet_error *err, const char *format, ...)
{
    if (!err) return;
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
}

void *allocated(void *memory)
{
    if (memory) return memory;
    fputs("motet: out of memory; close other programs and try again\n", stderr);
    exit(1);
}

void *zeroed(size_t count, size_t size)
{
    return allocated(calloc(count ? count : 1, size));
}

void *array_with_room(void *array, size_t count, size_t size)
{
    bool is_full = (count & (count - 1)) == 0; /* Its capacity is a power of two. */
    return is_full ? allocated(realloc(array, (count ? 2 * count : 1) * size)) : array;
}

char *format_text_list(const char *format, va_list args)
{
    char *text;
    return allocated(vasprintf(&text, format, args) < 0 ? NULL : text);
}

void error_prefix(motet_error *err, const char *format, ...)
{
    if (!err) return;
    motet_error cause = *err;
    va_list args;
    va_start(args, format);
    char *context = format_text_list(format, args);
    va_end(args);
    error_write(err, "%s: %s", context, cause.message);
    free(context);
}

void error_replace(motet_error *err, const char *words, const char *with)
{
    char *text = format_text("%s", "");
    const char *rest = err->message;
    for (const char *at; *words && (at = strstr(rest, words)); rest = at + strlen(words))
        append_text(&text, "%.*s%s", (int)(at - rest), rest, with);
    append_text(&text, "%s", rest);
    error_write(err, "%s", text);
    free(text);
}

char *format_text(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = format_text_list(format, args);
    va_end(args);
    return text;
}

void append_text(char **text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *more = format_text_list(format, args);
    va_end(args);
    size_t n_before = *text ? strlen(*text) : 0, n_more = strlen(more) + 1;
    *text = allocated(realloc(*text, n_before + n_more));
    memcpy(*text + n_before, more, n_more);
    free(more);
}

double size_from_text(const char *text)
{
    static const char prefixes[] = "KMGT";
    char *rest;
    double value = strtod(text, &rest);
    if (rest == text) return NAN;
    const char *prefix = *rest ? strchr(prefixes, toupper((unsigned char)*rest)) : NULL;
    if (prefix) {
        bool is_binary = rest[1] == 'i';
        value *= pow(is_binary ? 1024 : 1000, (double)(prefix - prefixes + 1));
        rest += 1 + is_binary;
    }
    if (toupper((unsigned char)*rest) == 'B') rest++;
    return *rest ? NAN : floor(value);
}

double clock_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

uint64_t random_bits(void)
{
    uint64_t bits;
    return getentropy(&bits, sizeof bits) == 0 ? bits : (uint64_t)time(NULL) * 1000003 + (uint64_t)clock();
}

uint64_t checksum(const void *bytes, size_t n_bytes)
{
    uint64_t hash = 0xcbf29ce484222325U;
    for (size_t i = 0; i < n_bytes; i++) hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3U;
    return hash;
}

bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool ends_with(const char *text, const char *ending)
{
    size_t n_text = strlen(text), n_ending = strlen(ending);
    return n_text >= n_ending && strcasecmp(text + n_text - n_ending, ending) == 0;
}

const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Returns the length of the character at `at`. A byte that starts none has length 1 and the code -1. */
static size_t next_character(const char *at, const char *end, int32_t *code)
{
    utf8proc_ssize_t length = utf8proc_iterate((const uint8_t *)at, end - at, code);
    return length > 0 ? (size_t)length : 1;
}

bool is_utf8(const char *bytes, size_t n_bytes)
{
    int32_t code = 0;
    for (const char *at = bytes, *end = bytes + n_bytes; at < end && code >= 0;) at += next_character(at, end, &code);
    return code >= 0;
}

bool is_blank_text(const char *text)
{
    for (const char *at = text, *end = text + strlen(text); at < end;) {
        int32_t code;
        at += next_character(at, end, &code);
        if (code < 0 || utf8proc_category(code) < UTF8PROC_CATEGORY_ZS ||
            utf8proc_category(code) > UTF8PROC_CATEGORY_CF)
            return false;
    }
    return true;
}

void drop_controls(char *text)
{
    char *kept = text;
    for (const char *at = text, *end = text + strlen(text); at < end;) {
        int32_t code;
        size_t length = next_character(at, end, &code);
        if (code == '\n' || code == '\t' || (code >= 0 && utf8proc_category(code) != UTF8PROC_CATEGORY_CC))
            kept = (char *)memmove(kept, at, length) + length;
        at += length;
    }
    *kept = '\0';
}

void drop_colours(char *text)
{
    char *kept = text;
    for (const char *at = text; *at; at++) {
        const char *last = strncmp(at, "\033[", 2) == 0 ? at + 2 + strspn(at + 2, "0123456789;") : NULL;
        if (last && *last == 'm') at = last;
        else *kept++ = *at;
    }
    *kept = '\0';
}

char *shell_quoted(const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./,:@%";
    if (word[0] && !word[strspn(word, plain)]) return format_text("%s", word);
    bool whole = is_utf8(word, strlen(word));
    char *quoted = format_text("'");
    for (const unsigned char *at = (const unsigned char *)word; *at; at++) {
        /* A byte that drop_controls might remove is spelt out, so that the word survives being shown. */
        bool c1 = (at[0] == 0xc2 && at[1] < 0xa0) || (at > (const unsigned char *)word && at[-1] == 0xc2 && *at < 0xa0);
        bool control = (*at < ' ' && *at != '\n') || *at == 0x7f || c1;
        if (control || (*at >= 0x80 && !whole)) append_text(&quoted, "'\"$(printf '\\%03o')\"'", *at);
        else if (*at == '\'') append_text(&quoted, "'\\''");
        else append_text(&quoted, "%c", *at);
    }
    append_text(&quoted, "'");
    return quoted;
}

json_t *text_to_json(const char *text)
{
    if (!text) return json_null();
    char *mended = format_text("%s", text);
    for (char *at = mended, *end = mended + strlen(mended); at < end;) {
        int32_t code;
        at += next_character(at, end, &code);
        if (code < 0) at[-1] = '?';
    }
    json_t *value = allocated(json_string(mended));
    free(mended);
    return value;
}

const char *member_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

double member_number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

bool lists_text(const json_t *list, const char *text)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (same_text(json_string_value(json_array_get(list, i)), text)) return true;
    return false;
}
