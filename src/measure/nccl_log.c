#include "src/measure/nccl_log.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/compiler.h"
#include "src/base/text.h"

#define MESSAGE_MARK " NCCL INFO "
#define CALL_MARK ": opCount "
#define RANKS_MARK "[nranks="
#define SETUP_MARK "- Init COMPLETE"

enum {
    MOST_RANKS = 1 << 20
};

/* A number that follows `before`, and is followed by the character `after`. */
struct key {
    const char *before;
    char after;
    int base;
    uint64_t *value;
};

/* Releases differ in the words between the keys. A key that comes twice is from another line. */
static bool read_keys(const char *text, const char *end, const struct key *keys, size_t count)
{
    for (const struct key *key = keys; key < keys + count; key++) {
        const size_t length = strlen(key->before);
        const char *at = memmem(text, (size_t)(end - text), key->before, length);
        char *rest = NULL;
        if (at == NULL || !isdigit((unsigned char)at[length]))
            return false;
        errno = 0;
        *key->value = strtoull(at + length, &rest, key->base);
        if (errno != 0 || rest >= end || *rest != key->after ||
            memmem(rest, (size_t)(end - rest), key->before, length) != NULL)
            return false;
    }
    return true;
}

static bool read_setup(const char *text, const char *end, struct log_entry *entry)
{
    const struct key keys[] = {{" comm ", ' ', 16, &entry->communicator},
                               {" rank ", ' ', 10, &entry->rank},
                               {" nranks ", ' ', 10, &entry->ranks},
                               {" cudaDev ", ' ', 10, &entry->device}};
    if (memmem(text, (size_t)(end - text), SETUP_MARK, strlen(SETUP_MARK)) == NULL)
        return false;
    /* A communicator that was split off may have only its colour, and an old one has neither. */
    if (!read_keys(text, end, &(struct key){" commId ", ' ', 16, &entry->id}, 1) &&
        read_keys(text, end, &(struct key){" color ", ' ', 10, &entry->id}, 1))
        entry->id++;
    return read_keys(text - 1, end, keys, COUNT_OF(keys));
}

static bool read_message(const char *text, const char *end, struct log_entry *entry)
{
    const struct key of_call[] = {{" count ", ' ', 10, &entry->count},
                                  {" datatype ", ' ', 10, &entry->type},
                                  {" op ", ' ', 10, &entry->reduce},
                                  {" comm ", ' ', 16, &entry->communicator},
                                  {RANKS_MARK, ']', 10, &entry->ranks}};
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    if (length == 0 || length >= sizeof(entry->name) || !text_starts(text + length, CALL_MARK))
        return read_setup(text, end, entry);
    memcpy(entry->name, text, length);
    /* What follows the ranks is not needed, and may be the rest of another line. */
    const char *last = memmem(text, (size_t)(end - text), RANKS_MARK, strlen(RANKS_MARK));
    return last != NULL &&
           read_keys(text, MIN(end, strchrnul(last, ']') + 1), of_call, COUNT_OF(of_call));
}

/* Moves `*at` back over digits, and then over the text `before`. */
static bool pass_number(const char *start, const char **at, const char *before)
{
    const char *end = *at;
    while (*at > start && isdigit((unsigned char)(*at)[-1]))
        --*at;
    if (*at == end || (size_t)(*at - start) < strlen(before))
        return false;
    *at -= strlen(before);
    return text_starts(*at, before);
}

/* Reads "HOST:PID:TID [DEVICE]" backwards from `at`, since a launcher may put anything before it.
 */
static bool read_origin(const char *start, const char *at, struct log_entry *entry)
{
    if (at == start || *--at != ']' || !pass_number(start, &at, " ["))
        return false;
    entry->device = strtoull(at + strlen(" ["), NULL, 10);
    if (!pass_number(start, &at, ":"))
        return false;
    const char *end = at;
    if (!pass_number(start, &at, ":"))
        return false;
    while (at > start && (isalnum((unsigned char)at[-1]) || strchr("-_.", at[-1]) != NULL))
        at--;
    const size_t length = MIN((size_t)(end - at), sizeof(entry->process) - 1);
    memcpy(entry->process, end - length, length);
    return true;
}

void nccl_log_strip_colours(char *line)
{
    char *to = strchrnul(line, '\033');
    for (const char *from = to; *from != '\0';) {
        const char *last =
            text_starts(from, "\033[") ? from + 2 + strspn(from + 2, "0123456789;?") : from;
        if (last > from && isalpha((unsigned char)*last))
            from = last + 1;
        else
            *to++ = *from++;
    }
    *to = '\0';
}

bool nccl_log_is_folded(const char *line)
{
    return strstr(line, "x across cluster]") != NULL && strstr(line, CALL_MARK) != NULL;
}

bool nccl_log_next(struct log_line *line, struct log_entry *entry)
{
    for (const char *mark; (mark = strstr(line->next, MESSAGE_MARK)) != NULL;) {
        const char *start = line->next;
        const char *text = line->next = mark + strlen(MESSAGE_MARK);
        const char *next = strstr(text, " NCCL ");
        *entry = (struct log_entry){.is_glued = line->messages++ > 0};
        if (read_origin(start, mark, entry) &&
            read_message(text, next != NULL ? next : strchr(text, '\0'), entry) &&
            entry->rank < entry->ranks && entry->ranks <= MOST_RANKS)
            return true;
    }
    return false;
}

static size_t count_marks(const char *line, const char *mark)
{
    size_t count = 0;
    for (; (line = strstr(line, mark)) != NULL; line++)
        count++;
    return count;
}

size_t nccl_log_count_traces(const char *line)
{
    const size_t heads = count_marks(line, CALL_MARK);
    const size_t tails = count_marks(line, RANKS_MARK);
    return MAX(heads, tails);
}
