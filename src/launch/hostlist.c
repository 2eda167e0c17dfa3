#include "src/launch/hostlist.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/text.h"
#include "src/base/units.h"

#define SEPARATORS ", \t\r\n"

enum {
    NAME_SIZE = 1024,
    MAX_DIGITS = 9,
};

static int add(cJSON *hosts, const char *name, size_t most, struct error *err)
{
    if ((size_t)cJSON_GetArraySize(hosts) == most)
        return fail(err, ERROR_USAGE, "there are more than %zu hosts", most);
    json_push_format(hosts, "%s", name);
    return 0;
}

/* Finds the first brackets that hold numbers. The brackets of an IPv6 address hold colons. */
static const char *find_ranges(const char *item)
{
    for (const char *at = item; (at = strchr(at, '[')) != NULL; at++)
        if (at[1 + strspn(at + 1, "0123456789,-")] == ']')
            return at;
    return NULL;
}

/* Adds the item once for each number in its first pair of brackets. */
static int expand_once(cJSON *names, const char *item, size_t most, struct error *err)
{
    const char *open = find_ranges(item);
    if (open == NULL)
        return add(names, item, most, err);
    const char *close = strchr(open, ']');
    for (const char *at = open; at < close;) {
        char *end = NULL;
        const int digits = (int)strspn(++at, "0123456789");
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
            if (add(names, name, most, err) != 0)
                return -1;
        }
        at = end;
    }
    return 0;
}

static int expand_item(cJSON *hosts, const char *item, size_t most, struct error *err)
{
    cJSON *names = cJSON_CreateArray();
    const cJSON *name = NULL;
    int result = add(names, item, most, err);
    while (result == 0 && find_ranges(json_as_text(names->child)) != NULL) {
        cJSON *longer = cJSON_CreateArray();
        for (name = names->child; name != NULL && result == 0; name = name->next)
            result = expand_once(longer, name->valuestring, most, err);
        cJSON_Delete(names);
        names = longer;
    }
    for (name = names->child; name != NULL && result == 0; name = name->next)
        result = add(hosts, name->valuestring, most, err);
    cJSON_Delete(names);
    return result;
}

static int repeat_last(cJSON *hosts, const char *count_text, size_t most, struct error *err)
{
    const cJSON *last = cJSON_GetArrayItem(hosts, cJSON_GetArraySize(hosts) - 1);
    uint64_t count = 0;
    if (last == NULL)
        return fail(err, ERROR_USAGE, "slots= must follow a host");
    int result = units_parse_count(count_text, 1, most, &count, err);
    for (uint64_t i = 1; i < count && result == 0; i++)
        result = add(hosts, last->valuestring, most, err);
    return result;
}

int hostlist_expand(cJSON *hosts, const char *list, size_t most, struct error *err)
{
    while (*(list += strspn(list, SEPARATORS)) != '\0') {
        char item[NAME_SIZE];
        size_t length = 0;
        for (bool within = false;
             list[length] != '\0' && (within || strchr(SEPARATORS, list[length]) == NULL); length++)
            within = list[length] == '[' || (within && list[length] != ']');
        if (length >= sizeof(item))
            return fail(err, ERROR_USAGE, "'%.100s...' is too long for a host", list);
        snprintf(item, sizeof(item), "%.*s", (int)length, list);
        list += length;
        if (text_starts(item, "slots=")
                ? repeat_last(hosts, strchr(item, '=') + 1, most, err) != 0
                : strchr(item, '=') == NULL && expand_item(hosts, item, most, err) != 0)
            return -1;
    }
    return 0;
}

int hostlist_read(cJSON *hosts, const char *path, size_t most, struct error *err)
{
    enum {
        MAX_LINES = 1000000
    };
    FILE *file = fopen(path, "re");
    char line[16 * NAME_SIZE];
    int result = 0;
    for (size_t number = 1; file != NULL && result == 0 && fgets(line, sizeof(line), file) != NULL;
         number++) {
        if (number > MAX_LINES || (strchr(line, '\n') == NULL && !feof(file)))
            result =
                fail(err, ERROR_USAGE, "the file or this line is too long, or is not UTF-8 text");
        *strchrnul(line, '#') = '\0';
        if (result == 0)
            result = hostlist_expand(hosts, line + text_bom_length(line, strlen(line)), most, err);
        if (result != 0)
            error_append(err, " (%s, line %zu)", path, number);
    }
    if (file == NULL || ferror(file))
        result = fail(err, ERROR_USAGE, "cannot read %s: %m", path);
    if (file != NULL)
        fclose(file);
    return result;
}

int hostlist_parse(cJSON *hosts, const char *given, size_t most, struct error *err)
{
    return given[0] == '@' ? hostlist_read(hosts, given + 1, most, err)
                           : hostlist_expand(hosts, given, most, err);
}
