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

int excludes_add_path(char **rules, const char *path, struct error *err)
{
    /* The extra byte lets excludes_add() refuse a path that does not fit. */
    char pattern[MAX_PATTERN_SIZE + 1] = "/";
    const bool has_wildcards = strpbrk(path, "*?[\n") != NULL;
    for (; *path != '\0'; path++)
        text_append(pattern, sizeof(pattern), "%s%c",
                    has_wildcards && strchr("*?[\\", *path) != NULL ? "\\" : "",
                    *path == '\n' ? '?' : *path);
    return excludes_add(rules, pattern, false, err);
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

/*
 * fnmatch(3) has no "**", so it matches each part between two of those. Only the last part must
 * reach the end of the text. Any other takes the earliest end that it can, which loses no match.
 */
static const char *match_part(const char *part, char *text, bool floats, bool is_last)
{
    const size_t length = strlen(text);
    for (size_t end = is_last ? length : 0; end <= length; end++) {
        const char next = text[end];
        bool matches = false;
        text[end] = '\0';
        for (size_t start = 0; start <= (floats ? end : 0) && !matches; start++)
            matches = fnmatch(part, text + start, FNM_PATHNAME) == 0;
        text[end] = next;
        if (matches)
            return text + end;
    }
    return NULL;
}

static bool matches_with_double_stars(const char *whole_pattern, char *text)
{
    char *pattern = xstrdup(whole_pattern);
    const char *matched = text;
    for (char *part = pattern, *next = NULL; part != NULL && matched != NULL; part = next) {
        next = strstr(part, "**");
        if (next != NULL) {
            const size_t stars = strspn(next, "*");
            *next = '\0';
            next += stars;
        }
        matched = match_part(part, text + (matched - text), part != pattern, next == NULL);
    }
    free(pattern);
    return matched != NULL;
}

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

/* A leading "**" also matches at the top level. A final "***" also matches the directory itself. */
static bool matches_across_slashes(const struct exclude_rule *rule, const char *path,
                                   bool is_directory)
{
    const bool floats = !rule->is_anchored && text_starts(rule->pattern, "**");
    char *text = xasprintf("%s%s%s", floats ? "/" : "", path,
                           is_directory && ends_with(rule->pattern, "***") ? "/" : "");
    bool matches = matches_with_double_stars(rule->pattern, text);
    for (char *at = text;
         !matches && !floats && !rule->is_anchored && (at = strchr(at, '/')) != NULL;)
        matches = matches_with_double_stars(rule->pattern, ++at);
    free(text);
    return matches;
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
