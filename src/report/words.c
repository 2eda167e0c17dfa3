#include "src/report/words.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "lib/compiler.h"
#include "src/base/text.h"

#define DIGITS "0123456789"

enum {
    MAX_DIGITS = 15,
    ROOM_FOR_HOSTS = 400,
};

/* Returns the part of an id that comes before its size: the memory, or a collective's ranks. */
static const char *find_part_before_size(const char *id)
{
    static const char *const tests[] = {"/lat/", "/bw/", "/bibw/", "/batch/"};
    for (size_t i = 0; i < COUNT_OF(tests); i++) {
        const char *test = strstr(id, tests[i]);
        if (test != NULL)
            return test + strlen(tests[i]);
    }
    int ranks_at = 0;
    int size_at = 0;
    sscanf(id, "%*[^/]/%*[^/]/%*[^/]/%*[^/]/%nn%*[0-9]/%n", &ranks_at, &size_at);
    return size_at > 0 ? id + ranks_at : NULL;
}

struct phrase row_name(const char *id)
{
    const char *before = find_part_before_size(id);
    const char *slash = before == NULL ? NULL : strchr(before, '/');
    if (slash == NULL)
        return phrase_of("%s", id);
    const char *size = slash + 1;
    const size_t length = strcspn(size, "/");
    if (length == 0 || length > MAX_DIGITS || strspn(size, DIGITS) != length)
        return phrase_of("%s", id);
    /* The usual memory needs no mention. */
    const char *end = text_starts(before, "host-host/") ? before : size;
    return phrase_of("%.*s%s%s", (int)(end - id), id, units_size(strtoull(size, NULL, 10)).text,
                     size + length);
}

struct phrase row_title(const struct result *row)
{
    const enum metric metric = result_metric(row);
    if (row->has.unit)
        return phrase_of("%s", row->id);
    struct phrase title = row_name(row->id);
    if (metric == METRIC_MEAN || metric == METRIC_P99)
        phrase_add(&title, " %s", metric == METRIC_MEAN ? "mean" : "p99");
    return title;
}

struct phrase change_phrase(double change, bool lower_is_better)
{
    if (!(change >= -1))
        return phrase_of("-");
    const char *word = (change < 0) == lower_is_better ? "better" : "worse";
    if (change >= 100)
        return phrase_of(">9999%% %s", word);
    if (fabs(change) < 0.0005)
        return phrase_of("no change");
    return phrase_of("%.*f%% %s", fabs(change) < 0.9995, 100 * fabs(change), word);
}

struct phrase row_change_phrase(const struct result *row, double change)
{
    return change_phrase(change, metric_is_lower_better(result_metric(row)));
}

static struct phrase percent_of(double fraction)
{
    if (fabs(fraction) >= 100)
        return phrase_of("%s9999", fraction < 0 ? "<-" : ">");
    return phrase_of("%.*f", fabs(fraction) < 0.0995, 100 * fraction);
}

struct phrase change_range_phrase(double change, double low, double high)
{
    if (isnan(low) || isnan(high))
        return phrase_of("-");
    return phrase_of("%s to %s%%", percent_of(change < 0 ? -high : low).text,
                     percent_of(change < 0 ? -low : high).text);
}

static void add_history(struct phrase *remark, const struct result *row)
{
    const size_t count = row->change_points.count;
    if (row->drifts)
        phrase_add(remark, "; drifts steadily");
    if (count > 0) {
        const struct result_change_point *last = &row->change_points.each[count - 1];
        phrase_add(remark, "; %s at %s", row_change_phrase(row, last->change).text,
                   run_phrase(last->index, last->label, last->started_at).text);
    }
    if (count > 1)
        phrase_add(remark, "; %s", phrase_count(count - 1, "earlier change").text);
    if (row->last_run_stands_out)
        phrase_add(remark, "; the last run alone is worse");
}

static const char *reason_for_doubt(const struct result *row)
{
    if (row->machine_changed)
        return "the machine's own speed changed";
    if (!isfinite(row->change))
        return "has no figure";
    if (row->has.change_points || text_is(row->basis, "parts"))
        return "needs more runs";
    return isfinite(row->change_low) ? "needs over a million repeats" : "has a single measurement";
}

struct phrase row_remark(const struct result *row, double threshold)
{
    struct phrase remark = {""};
    add_history(&remark, row);
    if (text_is(row->basis, "tail"))
        phrase_add(&remark, "; the p50 hides a much worse p99");
    if (text_is(row->basis, "total"))
        phrase_add(&remark, "; it stalls, so it was judged by its total work over its total time");
    if (row->has.explanation)
        phrase_add(&remark, "; %s", row->explanation);
    if (row->disturbed.count > 0)
        phrase_add(&remark, "; %s", row->disturbed.each[0].message);
    else if (row->repeats_needed > 0)
        phrase_add(&remark, "; needs %" PRIu64 " repeats", row->repeats_needed);
    else if (text_is(row->verdict, "inconclusive") && !row->has.explanation)
        phrase_add(&remark, "; %s", reason_for_doubt(row));
    if (row->has.threshold && row->threshold != threshold && !isnan(threshold))
        phrase_add(&remark, "; at a threshold of %g%%", 100 * row->threshold);
    if (row->outliers > 0)
        phrase_add(&remark, "; %" PRIu64 " set aside as outlying", row->outliers);
    if (row->has.base && row->has.new && !text_is(row->new.route, or_empty(row->base.route)))
        phrase_add(&remark, "; now over %s", or_empty(row->new.route));
    return remark.text[0] == '\0' ? remark : phrase_of("%s", remark.text + strlen("; "));
}

/* A name, split at its last number before any domain. */
struct numbered {
    const char *name, *digits, *rest;
    uint64_t number;
};

static struct numbered split_name(const char *name)
{
    const char *rest = name + strcspn(name, ".");
    const char *digits = rest;
    while (digits > name && rest - digits < MAX_DIGITS && isdigit((unsigned char)digits[-1]))
        digits--;
    return (struct numbered){name, digits, rest, strtoull(digits, NULL, 10)};
}

static bool is_same_family(struct numbered one, struct numbered other)
{
    const size_t length = (size_t)(one.digits - one.name);
    return one.digits < one.rest && other.digits < other.rest &&
           other.digits - other.name == one.digits - one.name &&
           strncmp(one.name, other.name, length) == 0 && strcmp(one.rest, other.rest) == 0;
}

/* Adds the numbers that follow each other from `*next` on, as a range, and moves past them. */
static void add_range(struct phrase *list, const struct texts *names, size_t *next)
{
    const struct numbered first = split_name(names->each[(*next)++]);
    struct numbered last = first;
    for (; *next < names->count; ++*next) {
        const struct numbered other = split_name(names->each[*next]);
        if (!is_same_family(first, other) || other.number != last.number + 1)
            break;
        last = other;
    }
    phrase_add(list, "%.*s", (int)(first.rest - first.digits), first.digits);
    if (last.name != first.name)
        phrase_add(list, "-%.*s", (int)(last.rest - last.digits), last.digits);
}

static bool continues(struct numbered first, const struct texts *names, size_t next)
{
    return next < names->count && is_same_family(first, split_name(names->each[next]));
}

struct phrase hosts_phrase(const struct texts *names)
{
    struct phrase list = {""};
    size_t next = 0;
    while (next < names->count && strlen(list.text) < ROOM_FOR_HOSTS) {
        const struct numbered first = split_name(names->each[next]);
        phrase_add(&list, "%s", next == 0 ? "" : ", ");
        if (!continues(first, names, next + 1)) {
            phrase_add(&list, "%s", names->each[next++]);
            continue;
        }
        phrase_add(&list, "%.*s[", (int)(first.digits - first.name), first.name);
        add_range(&list, names, &next);
        while (continues(first, names, next) && strlen(list.text) < ROOM_FOR_HOSTS) {
            phrase_add(&list, ",");
            add_range(&list, names, &next);
        }
        phrase_add(&list, "]%s", first.rest);
    }
    if (next < names->count)
        phrase_add(&list, " and %zu more", names->count - next);
    return list;
}

struct phrase gpu_name(const struct report_gpu *gpu)
{
    return phrase_of("%s:%" PRIu64, or_empty(gpu->runtime), gpu->index);
}

struct phrase gpu_phrase(const struct report_gpu *gpu)
{
    return phrase_of("GPU %s at %s", gpu_name(gpu).text, or_empty(gpu->pci_address));
}
