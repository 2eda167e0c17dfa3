/* Strings from users and peers. Nothing here depends on the locale. */
#ifndef SRC_BASE_TEXT_H
#define SRC_BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Replaces control characters and invalid UTF-8 with '?', for JSON and for terminals. */
void text_clean(char *text);

/* Removes white space from both ends, in place. */
char *text_trim(char *text);

/* Removes the middle of a long path, so that a message has room for the cause. Returns `path`. */
const char *text_shorten_path(char *path);

/* An optional text that is absent is NULL. This makes it "". */
static inline const char *or_empty(const char *text)
{
    return text == NULL ? "" : text;
}

bool text_starts(const char *text, const char *prefix);

/* Returns the length of the UTF-8 byte-order mark at the start of `text`, or 0 if it has none. */
size_t text_bom_length(const char *text, size_t length);

/* Appends to the string in `text`, as much as fits. */
void text_append(char *text, size_t size, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Appends `word` in single quotes, so that a shell takes it as it is. */
void text_append_quoted(char *text, size_t size, const char *word);

/* The same, but a word that means nothing special to a shell gets no quotes. */
void text_append_shell_word(char *text, size_t size, const char *word);

/*
 * Copies the next item of a comma-separated list, trimmed, and moves `*list` past it. Returns false
 * after the last item. An item that does not fit is returned as "".
 */
bool text_next_item(const char **list, char *item, size_t size);

typedef bool text_matcher(const char *name, const char *item);
bool text_list_matches(const char *list, const char *name, text_matcher *matches);
bool text_list_has(const char *list, const char *item);

/* `hex` must have room for 2 * length + 1 characters. */
void text_to_hex(char *hex, const void *bytes, size_t length);

/* Returns false unless `hex` encodes exactly `length` bytes. */
bool text_from_hex(void *bytes, size_t length, const char *hex);

/*
 * Overwrites with '*' each key in `text`, which is `command` itself or something that it printed. A
 * key is what either assigns to UCXTOOL_KEY, the value of that variable here, or any word in the
 * form that `ucxtool key` prints.
 */
void secrets_hide(char *text, const char *command);

bool secrets_are_in(const char *command);

#endif
