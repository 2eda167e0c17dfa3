#include "src/base/secrets.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/json.h"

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
