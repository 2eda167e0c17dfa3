#include "src/cluster/hostlist.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "src/base/lines.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/cluster/address.h"

#define BLANKS " \t\r\n"
#define COUNT_KEYS "slots,slot,cpu,cpus,ncpus,count,np,ppn,procs"
#define MAX_KEYS "max_slots,max-slots,slots_max,slots-max"
#define HARMLESS_KEYS \
    "gpu,gpus,ngpus,boards,sockets,cores,sockets_per_board,cores_per_socket,mem,rack"
#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum {
    NAME_SIZE = 1024,
    MAX_DIGITS = 9,
};

#define MAX_FILE_SIZE ((size_t)16 << 20)

/* A list that may not grow beyond `most`. */
struct names {
    struct texts list;
    size_t most;
};

/* The hosts of one word, such as "a,b[1-2]", to which the counts and keys that follow it apply. */
struct entry {
    struct names hosts;
    uint64_t slots, most_slots, port; /* 0 if not given */
    char user[NAME_SIZE];
    bool has_properties; /* it has Torque's np=, so the later words of the line are not hosts */
    bool has_bare_count; /* its count has no key, as in Grid Engine's files */
    bool follows_other;  /* it is not the first entry of its line */
    bool is_complete;    /* the next host begins another entry */
};

static bool is_number(const char *word)
{
    return word[strspn(word, DIGITS)] == '\0';
}

static int add(struct names *names, const char *name, struct error *err)
{
    if (names->list.count == names->most)
        return fail(err, ERROR_USAGE, "there are more than %zu hosts", names->most);
    texts_add(&names->list, name);
    return 0;
}

/* Finds the first brackets that hold numbers. The brackets of an IPv6 address hold colons. */
static const char *find_ranges(const char *item)
{
    for (const char *at = item; (at = strchr(at, '[')) != NULL; at++)
        if (at[1 + strspn(at + 1, DIGITS ",-")] == ']')
            return at;
    return NULL;
}

/* Also refuses "[group]", and the "-node" and "^node" by which other tools exclude a host. */
static int check_host(const char *name, struct error *err)
{
    struct address address;
    if (name[strspn(name, LETTERS DIGITS "._-+@:%[]")] != '\0' || strchr("-+@", name[0]) != NULL)
        return fail(err, ERROR_USAGE, "'%.200s' is not a host", name);
    const char *open = strrchr(name, '[');
    if (open != NULL && strchr(open, ']') == NULL)
        return fail(err, ERROR_USAGE, "'%.200s' is not a host, because its [ has no ]", name);
    if (address_parse(&address, name, err) != 0)
        return -1;
    const char *at = strrchr(address.host, '@');
    const char *host = at == NULL ? address.host : at + 1;
    const bool must_be_numeric = strchr(host, ':') != NULL || (name[0] == '[' && address.port == 0);
    if (host[0] == '\0' || strchr(host, '+') != NULL ||
        (must_be_numeric && !address_is_numeric(host) && !address_is_link_local(host)))
        return fail(err, ERROR_USAGE, "'%.200s' is not a host", name);
    return 0;
}

/* Adds the item once for each number in each of its pairs of brackets. */
/* NOLINTNEXTLINE(misc-no-recursion): each level has one pair of brackets less. */
static int expand_item(struct names *names, const char *item, struct error *err)
{
    const char *open = find_ranges(item);
    if (open == NULL)
        return check_host(item, err) != 0 ? -1 : add(names, item, err);
    const char *close = strchr(open, ']');
    for (const char *at = open; at < close;) {
        char *end = NULL;
        const int digits = (int)strspn(++at, DIGITS);
        const unsigned long first = strtoul(at, &end, 10);
        const unsigned long last =
            *end == '-' && isdigit((unsigned char)end[1]) ? strtoul(end + 1, &end, 10) : first;
        if (digits == 0 || digits > MAX_DIGITS || last < first || (*end != ',' && *end != ']'))
            return fail(err, ERROR_USAGE,
                        "'%.200s' does not have an ascending range like node[01-04,7]", item);
        for (unsigned long number = first; number <= last; number++) {
            char name[NAME_SIZE] = "";
            text_append(name, sizeof(name), "%.*s%0*lu%s", (int)(open - item), item, digits, number,
                        close + 1);
            if (expand_item(names, name, err) != 0)
                return -1;
        }
        at = end;
    }
    return 0;
}

/* Adds the host once for each slot, with the entry's user and port. */
static int add_slots(struct names *list, const struct entry *entry, const char *host,
                     struct error *err)
{
    const uint64_t slots = entry->slots != 0 ? entry->slots : MAX(entry->most_slots, 1);
    /* Without brackets, the port would become a part of an IPv6 address. */
    const bool needs_brackets =
        entry->port != 0 && host[0] != '[' && strchr(host, ':') != strrchr(host, ':');
    char name[NAME_SIZE] = "";
    if (entry->user[0] != '\0' && strchr(host, '@') != NULL)
        return fail(err, ERROR_USAGE, "'%.200s' has two users", host);
    text_append(name, sizeof(name), needs_brackets ? "[%s%s%s]" : "%s%s%s", entry->user,
                entry->user[0] == '\0' ? "" : "@", host);
    if (entry->port != 0)
        text_append(name, sizeof(name), ":%" PRIu64, entry->port);
    int result = check_host(name, err);
    for (uint64_t slot = 0; slot < slots && result == 0; slot++)
        result = add(list, name, err);
    return result;
}

/* Moves the entry's hosts to the list, and empties the entry. */
static int end_entry(struct entry *entry, struct names *list, struct error *err)
{
    for (size_t i = 0; i < entry->hosts.list.count && err->kind == ERROR_NONE; i++)
        add_slots(list, entry, entry->hosts.list.each[i], err);
    const bool had_hosts = entry->follows_other || entry->hosts.list.count > 0;
    texts_close(&entry->hosts.list);
    *entry = (struct entry){.hosts.most = list->most, .follows_other = had_hosts};
    return err->kind == ERROR_NONE ? 0 : -1;
}

/* Keys that say nothing of hosts or counts, such as MPICH's ifhn, are ignored. */
static int set_key(struct entry *entry, const char *key, const char *value, struct error *err)
{
    if (entry->hosts.list.count == 0)
        return fail(err, ERROR_USAGE, "%s=%.100s must follow a host, on its line", key, value);
    entry->is_complete = true;
    entry->has_properties |= strcmp(key, "np") == 0;
    if (entry->has_properties && entry->follows_other)
        return fail(err, ERROR_USAGE,
                    "'%.100s' before np= may be a host or a property; put np= right after the "
                    "line's only host",
                    entry->hosts.list.each[0]);
    if (text_list_has(COUNT_KEYS, key) && entry->slots != 0)
        return fail(err, ERROR_USAGE, "a host has two counts");
    if (text_list_has(COUNT_KEYS, key) && strcmp(value, "0") == 0)
        return fail(err, ERROR_USAGE,
                    "a host needs at least one slot; remove it, or comment it out");
    if (text_list_has(COUNT_KEYS, key))
        return units_parse_count(value, 1, UINT32_MAX, &entry->slots, err);
    if (text_list_has(MAX_KEYS, key))
        return units_parse_count(value, 0, UINT32_MAX, &entry->most_slots, err);
    if (strcmp(key, "port") == 0)
        return units_parse_count(value, 1, UINT16_MAX, &entry->port, err);
    if (text_list_has("user,username,user_name,user-name", key))
        snprintf(entry->user, sizeof(entry->user), "%s", value);
    else if (is_number(value) && !entry->has_properties && !text_list_has(HARMLESS_KEYS, key))
        return fail(err, ERROR_USAGE, "%s=%.100s is not known; write a count of ranks as slots=N",
                    key, value);
    return 0;
}

/* Skips blanks. Copies the text up to one of `ends` outside brackets, and moves past that text. */
static int take_word(const char **list, const char *ends, char word[static NAME_SIZE],
                     struct error *err)
{
    const char *start = *list + strspn(*list, BLANKS);
    size_t length = 0;
    for (bool within = false;
         start[length] != '\0' && (within || strchr(ends, start[length]) == NULL); length++)
        within = start[length] == '[' || (within && start[length] != ']');
    if (length >= NAME_SIZE)
        return fail(err, ERROR_USAGE, "'%.100s...' is too long for a host", start);
    snprintf(word, NAME_SIZE, "%.*s", (int)length, start);
    *list = start + length;
    return 0;
}

static int take_key(struct entry *entry, char *key, const char **list, struct error *err)
{
    char value[NAME_SIZE];
    if (key[0] == '\0' || key[strspn(key, LETTERS "_-")] != '\0')
        return fail(err, ERROR_USAGE, "'%.200s=' is neither a host nor a key such as slots=", key);
    for (char *letter = key; *letter != '\0'; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    *list = strchr(*list, '=') + 1;
    if (take_word(list, BLANKS ",", value, err) != 0)
        return -1;
    if (strpbrk(value, "=;") != NULL)
        return fail(err, ERROR_USAGE, "'%.100s' is not a value for %s=", value, key);
    /* A list of numbers, as in binding=user:0,2, belongs to its key. */
    while ((*list)[0] == ',' && isdigit((unsigned char)(*list)[1]) && strchr(value, ':') != NULL)
        *list += 1 + strspn(*list + 1, DIGITS "-+");
    return set_key(entry, key, value, err);
}

/* Whether the names are equal, or one is the other without its domain. */
static bool is_same_host(const char *one, const char *other)
{
    const size_t length = MIN(strlen(one), strlen(other));
    return strncasecmp(one, other, length) == 0 && (one[length] == '\0' || one[length] == '.') &&
           (other[length] == '\0' || other[length] == '.');
}

/* Grid Engine follows a host's count with a queue, such as all.q@node, and a binding. */
static bool is_queue(const struct entry *entry, const char *word)
{
    const char *at = strchr(word, '@');
    return entry->has_bare_count && (at != NULL ? is_same_host(at + 1, entry->hosts.list.each[0])
                                                : strcmp(or_empty(strrchr(word, '.')), ".q") == 0);
}

/* Whether the word is a count's key without its "=", as in "node1 np 2" and "node1 cpus:2". */
static bool lacks_equals(const char *word, bool after_host)
{
    char key[NAME_SIZE];
    snprintf(key, sizeof(key), "%.*s", (int)strcspn(word, ":"), word);
    return text_list_has(after_host ? COUNT_KEYS "," MAX_KEYS : "slots", key);
}

static int expand_line(struct names *hosts, const char *list, struct error *err)
{
    struct entry entry = {.hosts.most = hosts->most};
    char word[NAME_SIZE];
    while (err->kind == ERROR_NONE) {
        const size_t gap = strspn(list, BLANKS ",");
        const bool after_comma = memchr(list, ',', gap) != NULL;
        const bool after_blank = gap > 0 && !after_comma;
        entry.is_complete |= after_blank;
        list += gap;
        if (*list == '\0' || take_word(&list, BLANKS ",=", word, err) != 0 ||
            (after_blank && is_queue(&entry, word)))
            break;
        if (entry.has_properties && after_comma) {
            error_set(err, ERROR_USAGE,
                      "'%.100s' after np= may be a host or a property; write the count as slots=N",
                      word);
        } else if (list[strspn(list, BLANKS)] == '=') {
            take_key(&entry, word, &list, err);
        } else if (is_number(word) && after_blank) {
            entry.has_bare_count = set_key(&entry, "slots", word, err) == 0;
        } else if (is_number(word) ||
                   lacks_equals(word, after_blank && entry.hosts.list.count > 0 &&
                                          !entry.has_properties)) {
            error_set(err, ERROR_USAGE,
                      "'%.100s' is not a host; write a count as slots=N, and a range as node[1,2]",
                      word);
        } else if (!entry.has_properties) {
            if (!entry.is_complete || end_entry(&entry, hosts, err) == 0)
                expand_item(&entry.hosts, word, err);
        }
    }
    return end_entry(&entry, hosts, err);
}

/* A comment starts with # or //. The // of a URL starts none, so that the URL is refused. */
static void remove_comment(char *text)
{
    *strchrnul(text, '#') = '\0';
    char *slashes = strstr(text, "//");
    if (slashes != NULL && (slashes == text || slashes[-1] != ':'))
        *slashes = '\0';
}

static int read_line(struct names *hosts, char *line, struct error *err)
{
    line += strspn(line, BLANKS);
    if (text_starts(line, "#include") && !isalnum((unsigned char)line[strlen("#include")]))
        return fail(err, ERROR_USAGE,
                    "pdsh's #include is not read; put those hosts into this file");
    remove_comment(line);
    return expand_line(hosts, line, err);
}

static int read_file(struct names *hosts, const char *path, struct error *err)
{
    struct lines lines;
    if (lines_open(&lines, path, MAX_FILE_SIZE, err) != 0 && path[0] == '~')
        error_hint(err, "the shell does not expand ~ after @, so write $HOME");
    for (char *line; err->kind == ERROR_NONE && (line = lines_next(&lines)) != NULL;)
        if (read_line(hosts, line, err) != 0)
            error_append(err, " (%s, line %zu)", path, lines.number);
    lines_close(&lines);
    return err->kind == ERROR_NONE ? 0 : -1;
}

int hostlist_expand(struct texts *hosts, const char *list, size_t most, struct error *err)
{
    struct names names = {.most = most};
    const int result = expand_line(&names, list, err);
    *hosts = names.list;
    return result;
}

int hostlist_read(struct texts *hosts, const char *given, size_t most, struct error *err)
{
    const bool is_like_file = strchr(given, '/') != NULL ||
                              text_list_has("hosts,hostfile,machinefile,nodefile,hosts.txt", given);
    struct names names = {.most = most};
    if (is_like_file && access(given, R_OK) == 0)
        error_set(err, ERROR_USAGE, "to read the hosts from a file, write @%s", given);
    else if (given[0] == '@')
        read_file(&names, given + 1, err);
    else
        expand_line(&names, given, err);
    *hosts = names.list;
    return err->kind == ERROR_NONE ? 0 : -1;
}
