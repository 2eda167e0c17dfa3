#include "src/fs/excludes.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/alloc.h"
#include "src/base/lines.h"
#include "src/base/text.h"

enum {
    MAX_RULES_SIZE = 1 << 20,
    MAX_PATTERN_SIZE = 4096,
    MAX_DOUBLE_STARS = 8,
};

struct exclude_rule {
    const char *pattern; /* without the slashes at its ends */
    bool includes, is_anchored, needs_directory;
    bool has_wildcards, crosses_slashes;
    size_t slashes;
};

static size_t count_of(const char *text, const char *part)
{
    size_t count = 0;
    for (; (text = strstr(text, part)) != NULL; text += strlen(part))
        count++;
    return count;
}

int excludes_add(char **rules, const char *pattern, bool includes, struct error *err)
{
    const size_t length = *rules == NULL ? 0 : strlen(*rules);
    if (strcmp(pattern, "!") == 0 && *rules != NULL)
        (*rules)[0] = '\0';
    if (text_starts(pattern, "+ ") || text_starts(pattern, "- ")) {
        includes = pattern[0] == '+';
        pattern += 2;
    } else if (pattern[0] == '\0' || strcmp(pattern, "!") == 0) {
        return 0;
    }
    if (strchr(pattern, '\n') != NULL)
        return fail(err, ERROR_USAGE, "a pattern cannot have a line break; write ? in its place");
    if (strlen(pattern) >= MAX_PATTERN_SIZE || count_of(pattern, "**") > MAX_DOUBLE_STARS)
        return fail(err, ERROR_USAGE, "the pattern '%.60s' is too long, or has more than %d '**'",
                    pattern, MAX_DOUBLE_STARS);
    if (length >= MAX_RULES_SIZE)
        return fail(err, ERROR_USAGE, "the patterns are over the limit of 1 MiB in all");
    *rules = or_abort(realloc(*rules, length + strlen(pattern) + 3));
    sprintf(*rules + length, "%c%s\n", includes ? '+' : '-', pattern);
    return 0;
}

int excludes_add_file(char **rules, const char *path, struct error *err)
{
    struct lines lines;
    int result =
        lines_open(&lines, strcmp(path, "-") == 0 ? "/dev/stdin" : path, MAX_RULES_SIZE, err);
    for (char *line = NULL; result == 0 && (line = lines_next(&lines)) != NULL;) {
        line = text_trim(line);
        if (line[0] != '#' && line[0] != ';')
            result = excludes_add(rules, line, false, err);
        if (result != 0)
            error_append(err, " (%s, line %zu)", path, lines.number);
    }
    lines_close(&lines);
    return result;
}

static struct exclude_rule parse_rule(char *line)
{
    struct exclude_rule rule = {.includes = line[0] == '+', .is_anchored = line[1] == '/'};
    char *pattern = line + 1 + rule.is_anchored;
    const size_t length = strlen(pattern);
    rule.needs_directory = length > 0 && pattern[length - 1] == '/';
    pattern[length - rule.needs_directory] = '\0';
    rule.pattern = pattern;
    rule.has_wildcards = strpbrk(pattern, "*?[") != NULL;
    rule.crosses_slashes = strstr(pattern, "**") != NULL;
    rule.slashes = count_of(pattern, "/");
    return rule;
}

struct excludes excludes_open(const char *rules)
{
    struct excludes excludes = {.text = xstrdup(or_empty(rules))};
    char *rest = excludes.text;
    for (char *line = NULL; (line = strsep(&rest, "\n")) != NULL;) {
        if (line[0] == '\0' || count_of(line, "**") > MAX_DOUBLE_STARS)
            continue;
        excludes.each = array_grow(excludes.each, excludes.count, sizeof(*excludes.each));
        excludes.each[excludes.count++] = parse_rule(line);
    }
    return excludes;
}

void excludes_close(const struct excludes *excludes)
{
    free(excludes->each);
    free(excludes->text);
}

/* Returns what follows the bracket expression at `pattern`, or NULL if that is not closed. */
static const char *skip_brackets(const char *pattern)
{
    const char *first = pattern + 1 + (pattern[1] == '!' || pattern[1] == '^');
    for (const char *at = first; *at != '\0'; at++) {
        if (*at == ']' && at > first)
            return at + 1;
        const char *class_end = text_starts(at, "[:") ? strstr(at + 2, ":]") : NULL;
        at = class_end != NULL ? class_end + 1 : at + (at[0] == '\\' && at[1] != '\0');
    }
    return NULL;
}

/* Returns the rest of the pattern if its first item, which is no star, matches `byte`. */
static const char *match_byte(const char *pattern, char byte)
{
    const char *end = *pattern == '[' ? skip_brackets(pattern) : NULL;
    if (end != NULL) {
        char item[MAX_PATTERN_SIZE];
        snprintf(item, sizeof(item), "%.*s", (int)(end - pattern), pattern);
        return fnmatch(item, (const char[]){byte, '\0'}, FNM_PATHNAME) == 0 ? end : NULL;
    }
    if (*pattern == '?')
        return byte == '/' ? NULL : pattern + 1;
    pattern += *pattern == '\\';
    return *pattern == byte ? pattern + 1 : NULL;
}

static bool is_whole_tree(const char *pattern)
{
    return text_starts(pattern, "/***") && pattern[1 + strspn(pattern + 1, "*")] == '\0';
}

/* Where the matching goes on if a star has to take one more byte. */
struct star {
    const char *pattern, *text;
};

/*
 * fnmatch(3) has no "**". Each star here takes as little as it can. After a mismatch, only the last
 * star need take more, or the last "**" if a slash stops that one. A final "***" after a slash also
 * matches the directory itself.
 */
static bool matches_with_double_stars(const char *pattern, const char *text, bool is_directory)
{
    struct star single = {0};
    struct star twin = {0};
    for (;;) {
        if (*pattern == '*') {
            const size_t stars = strspn(pattern, "*");
            pattern += stars;
            single = (struct star){0};
            *(stars > 1 ? &twin : &single) = (struct star){pattern, text};
        }
        if (*text == '\0' && (*pattern == '\0' || (is_directory && is_whole_tree(pattern))))
            return true;
        if (*text != '\0' && (pattern = match_byte(pattern, *text++)) != NULL)
            continue;
        if (single.text != NULL && (*single.text == '/' || *single.text == '\0'))
            single = (struct star){0};
        struct star *star = single.text != NULL ? &single : &twin;
        if (star->text == NULL || *star->text == '\0')
            return false;
        pattern = star->pattern;
        text = ++star->text;
    }
}

/* A leading "**" and a slash also match at the top level. */
static bool matches_across_slashes(const struct exclude_rule *rule, const char *path,
                                   bool is_directory)
{
    const char *pattern = rule->pattern;
    const size_t stars = strspn(pattern, "*");
    if (matches_with_double_stars(pattern, path, is_directory))
        return true;
    if (rule->is_anchored)
        return false;
    if (stars > 1)
        return pattern[stars] == '/' &&
               matches_with_double_stars(pattern + stars + 1, path, is_directory);
    while ((path = strchr(path, '/')) != NULL)
        if (matches_with_double_stars(pattern, ++path, is_directory))
            return true;
    return false;
}

/* Returns the end of the path that has this many slashes, or all of it if it has fewer. */
static const char *last_names(const char *path, size_t slashes)
{
    const char *at = path + strlen(path);
    while (at > path && (at[-1] != '/' || slashes-- > 0))
        at--;
    return at;
}

static bool matches(const struct exclude_rule *rule, const char *path, bool is_directory)
{
    if (rule->needs_directory && !is_directory)
        return false;
    if (rule->crosses_slashes)
        return matches_across_slashes(rule, path, is_directory);
    const char *text = rule->is_anchored ? path : last_names(path, rule->slashes);
    return rule->has_wildcards ? fnmatch(rule->pattern, text, FNM_PATHNAME) == 0
                               : strcmp(rule->pattern, text) == 0;
}

bool excludes_match(const struct excludes *excludes, const char *path, bool is_directory)
{
    for (size_t i = 0; i < excludes->count; i++)
        if (matches(&excludes->each[i], path, is_directory))
            return !excludes->each[i].includes;
    return false;
}
