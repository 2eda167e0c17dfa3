#include "src/base/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/alloc.h"

/* The length of the printable UTF-8 character at `at`, or 0. */
static size_t printable_length(const unsigned char *at)
{
    static const uint32_t smallest[] = {0, 0, 0xa0, 0x800, 0x10000};
    if (at[0] < 0x80)
        return at[0] >= 0x20 && at[0] != 0x7f ? 1 : 0;
    if (at[0] < 0xc0 || at[0] >= 0xf8)
        return 0;
    const size_t length = 2 + (size_t)(at[0] >= 0xe0) + (size_t)(at[0] >= 0xf0);
    uint32_t code = at[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3fU);
    }
    /* XML forbids surrogates, U+FFFE and U+FFFF. The other ranges break or reorder lines. */
    const bool forbidden = (code >= 0xd800 && code <= 0xdfff) || (code | 1) == 0xffff ||
                           (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return code >= smallest[length] && code <= 0x10ffff && !forbidden ? length : 0;
}

void text_clean(char *text)
{
    while (*text != '\0') {
        const size_t length = printable_length((const unsigned char *)text);
        if (length == 0)
            *text++ = '?';
        text += length;
    }
}

char *text_trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text;
}

const char *text_shorten_path(char *path)
{
    const size_t kept = 300;
    const size_t length = strlen(path);
    if (length > 2 * kept) {
        memset(path + kept - 3, '.', 3);
        memmove(path + kept, path + length - kept, kept + 1);
    }
    return path;
}

bool text_starts(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

size_t text_bom_length(const char *text, size_t length)
{
    static const char mark[] = "\xef\xbb\xbf";
    return length >= strlen(mark) && memcmp(text, mark, strlen(mark)) == 0 ? strlen(mark) : 0;
}

void text_append(char *text, size_t size, const char *format, ...)
{
    const size_t used = strlen(text);
    va_list args;
    va_start(args, format);
    vsnprintf(text + used, size - used, format, args);
    va_end(args);
}

/* csh takes ! for its history even in single quotes. */
void text_append_quoted(char *text, size_t size, const char *word)
{
    text_append(text, size, "'");
    for (; *word != '\0'; word++)
        text_append(text, size, *word == '\'' || *word == '!' ? "'\\%c'" : "%c", *word);
    text_append(text, size, "'");
}

void text_append_shell_word(char *text, size_t size, const char *word)
{
    static const char plain[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_=,.:/-";
    if (word[strspn(word, plain)] == '\0')
        text_append(text, size, "%s", word);
    else
        text_append_quoted(text, size, word);
}

bool text_next_item(const char **list, char *item, size_t size)
{
    if (*list == NULL)
        return false;
    const char *end = strchrnul(*list, ',');
    const size_t length = (size_t)(end - *list);
    snprintf(item, size, "%.*s", length < size ? (int)length : 0, *list);
    const char *trimmed = text_trim(item);
    memmove(item, trimmed, strlen(trimmed) + 1);
    *list = *end == ',' ? end + 1 : NULL;
    return true;
}

bool text_list_matches(const char *list, const char *name, text_matcher *matches)
{
    for (char item[128]; text_next_item(&list, item, sizeof(item));)
        if (matches(name, item))
            return true;
    return false;
}

static bool equals(const char *name, const char *item)
{
    return strcmp(name, item) == 0;
}

bool text_list_has(const char *list, const char *item)
{
    return text_list_matches(list, item, equals);
}

static const char hex_digits[] = "0123456789abcdef";

void text_to_hex(char *hex, const void *bytes, size_t length)
{
    const uint8_t *byte = bytes;
    for (size_t i = 0; i < length; i++) {
        *hex++ = hex_digits[byte[i] >> 4];
        *hex++ = hex_digits[byte[i] & 0xf];
    }
    *hex = '\0';
}

bool text_from_hex(void *bytes, size_t length, const char *hex)
{
    if (strlen(hex) != 2 * length || strspn(hex, hex_digits) != 2 * length)
        return false;
    uint8_t *byte = bytes;
    for (size_t i = 0; i < length; i++, hex += 2)
        byte[i] = (uint8_t)((strchr(hex_digits, hex[0]) - hex_digits) * 16 +
                            (strchr(hex_digits, hex[1]) - hex_digits));
    return true;
}

#define KEY_VARIABLE "UCXTOOL_KEY"
#define QUOTES "'\"`"
#define WORD_ENDS " \t\n;&|<>)"

enum {
    PRINTED_KEY_LENGTH = 64,
    MAX_REFERENCES = 4,
};

/* Returns the length of the shell word at `word`, which begins inside `quote` unless that is 0. */
static size_t word_length(const char *word, char quote)
{
    size_t length = 0;
    for (size_t depth = 0; word[length] != '\0'; length++) {
        const char letter = word[length];
        if (letter == '\\' && quote != '\'' && word[length + 1] != '\0')
            length++;
        else if (quote != 0)
            quote = (char)(letter == quote ? 0 : quote);
        else if (strchr(QUOTES, letter) != NULL)
            quote = letter;
        else if (depth == 0 && strchr(WORD_ENDS, letter) != NULL)
            break;
        else
            depth = depth + (letter == '(') - (letter == ')');
    }
    return length;
}

/* A short key may also be part of an ordinary word, which stays. */
static void hide_word(char *text, const char *word, size_t length)
{
    for (char *at = text; length > 0 && *at != '\0'; at++)
        if (strncmp(at, word, length) == 0 && !isalnum((unsigned char)at[length]) &&
            (at == text || !isalnum((unsigned char)at[-1])))
            memset(at, '*', length);
}

/* Hides the values of a variable. If one is that of another variable, `name` becomes that one. */
static void hide_variable(char *text, const char *command, char *name, size_t size)
{
    const char *inherited = getenv(name);
    const size_t length = strlen(name);
    char next[64] = "";
    for (const char *at = command; (at = strstr(at, name)) != NULL; at += length) {
        if (at[length] != '=' || (at > command && isalnum((unsigned char)at[-1])))
            continue;
        const char *value = at + length + 1;
        const char *bare = value + strspn(value, QUOTES "\\");
        const bool is_quoted = at > command && strchr(QUOTES, at[-1]) != NULL;
        if (bare[0] == '$')
            sscanf(bare + 1 + (bare[1] == '{'), "%63[A-Za-z0-9_]", next);
        hide_word(text, value, word_length(value, (char)(is_quoted ? at[-1] : 0)));
        /* The command prints the value without its quotes. */
        hide_word(text, bare, strcspn(bare, bare == value ? QUOTES WORD_ENDS : QUOTES "\\"));
    }
    if (inherited != NULL)
        hide_word(text, inherited, strlen(inherited));
    snprintf(name, size, "%s", next);
}

/* The digest of a container's image has the same form, and says what was measured. */
static void hide_printed_keys(char *text)
{
    static const char digest[] = "sha256:";
    for (char *at = text; *at != '\0';) {
        const size_t length = strspn(at, "0123456789abcdef");
        const bool is_digest = (size_t)(at - text) >= strlen(digest) &&
                               strncmp(at - strlen(digest), digest, strlen(digest)) == 0;
        if (length == PRINTED_KEY_LENGTH && !is_digest)
            memset(at, '*', length);
        at += length > 0 ? length : 1;
    }
}

void secrets_hide(char *text, const char *command)
{
    char *const sources[] = {xstrdup(command), xstrdup(text)};
    for (size_t i = 0; i < 2; i++) {
        char name[64] = KEY_VARIABLE;
        for (int hops = 0; hops < MAX_REFERENCES && name[0] != '\0'; hops++)
            hide_variable(text, sources[i], name, sizeof(name));
        free(sources[i]);
    }
    hide_printed_keys(text);
}

bool secrets_are_in(const char *command)
{
    char *shown = xstrdup(command);
    secrets_hide(shown, command);
    const bool differs = strcmp(shown, command) != 0;
    free(shown);
    return differs;
}
