#include "src/compare/matched_rows.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* With this many reports or more, each is one repeat, so noise between runs is included. */
    ENOUGH_REPORTS = 5,
};

struct occurrence {
    const char *id;
    const cJSON *row;
    enum compare_side side;
    size_t report, position;
};

static int order(size_t a, size_t b)
{
    return (a > b) - (a < b);
}

static int by_id_and_report(const void *left, const void *right)
{
    const struct occurrence *a = left;
    const struct occurrence *b = right;
    const int ids = strcmp(a->id, b->id);
    return ids != 0
               ? ids
               : order(COMPARE_SIDES * a->report + a->side, COMPARE_SIDES * b->report + b->side);
}

static int by_position(const void *left, const void *right)
{
    return order(((const struct row_match *)left)->position,
                 ((const struct row_match *)right)->position);
}

static struct occurrence *list_occurrences(const struct archive sides[static COMPARE_SIDES],
                                           size_t *count)
{
    struct occurrence *occurrences = NULL;
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        for (size_t report = 0; report < sides[side].count; report++) {
            const cJSON *row = NULL;
            cJSON_ArrayForEach (row, json_get(sides[side].reports[report].report, "results")) {
                occurrences = array_grow(occurrences, *count, sizeof(*occurrences));
                occurrences[*count] =
                    (struct occurrence){json_text(row, "id"), row, side, report, *count};
                (*count)++;
            }
        }
    }
    if (*count > 0)
        qsort(occurrences, *count, sizeof(*occurrences), by_id_and_report);
    return occurrences;
}

static void add_value(struct row_match *match, enum compare_side side, double value)
{
    if (!(value > 0))
        return;
    match->values[side] = array_grow(match->values[side], match->counts[side], sizeof(double));
    match->values[side][match->counts[side]++] = value;
}

static void add_repeats(struct row_match *match, enum compare_side side, const cJSON *row)
{
    const size_t before = match->counts[side];
    const cJSON *repeat = NULL;
    if (figure_metric(row) != match->metric)
        return;
    cJSON_ArrayForEach (repeat, json_get(row, "repeats"))
        add_value(match, side, figure_value(repeat, match->metric));
    if (match->counts[side] == before)
        add_value(match, side, figure_value(row, match->metric));
}

double matched_rows_median(const cJSON *row, enum metric metric)
{
    struct row_match alone = {.metric = metric};
    add_repeats(&alone, BASE, row);
    const struct series repeats = {alone.values[BASE], alone.counts[BASE], 1};
    const double median = repeats.count == 0 ? 0 : verdict_median(&repeats);
    free(alone.values[BASE]);
    return median;
}

/* Unlike two medians, two means come from the same repeats, and so from the same moments. */
static double mean_of(const cJSON *row, enum metric metric)
{
    struct row_match alone = {.metric = metric};
    double sum = 0;
    add_repeats(&alone, BASE, row);
    for (size_t i = 0; i < alone.counts[BASE]; i++)
        sum += log(alone.values[BASE][i]);
    free(alone.values[BASE]);
    return alone.counts[BASE] == 0 ? 0 : exp(sum / (double)alone.counts[BASE]);
}

static void add_rounds(struct row_match *match, const struct occurrence *occurrences, size_t count,
                       enum pairing pairing)
{
    double (*const summarise)(const cJSON *, enum metric) =
        pairing == PAIRING_REPEATS ? mean_of : matched_rows_median;
    for (size_t i = 1; i < count; i++) {
        if (occurrences[i - 1].report != occurrences[i].report)
            continue;
        const double base = summarise(occurrences[i - 1].row, match->metric);
        const double new = summarise(occurrences[i].row, match->metric);
        if (base > 0 && new > 0) {
            add_value(match, BASE, base);
            add_value(match, NEW, new);
        }
    }
}

static void fill_paired(struct row_match *match, const struct occurrence *occurrences, size_t count,
                        const size_t reports[static COMPARE_SIDES], enum pairing pairing)
{
    add_rounds(match, occurrences, count, pairing);
    if (reports[BASE] > reports[NEW])
        match->counts[NEW] = 0;
    if (match->counts[BASE] > 0)
        return;
    /* No round had the row on both sides, so it is missing or new. */
    const enum compare_side only = reports[BASE] > 0 ? BASE : NEW;
    for (const struct occurrence *occurrence = occurrences; occurrence < occurrences + count;
         occurrence++)
        if (occurrence->side == only)
            add_value(match, only, matched_rows_median(occurrence->row, match->metric));
}

static void fill_unpaired(struct row_match *match, const struct occurrence *occurrences,
                          size_t count, const size_t reports[static COMPARE_SIDES])
{
    for (const struct occurrence *occurrence = occurrences; occurrence < occurrences + count;
         occurrence++) {
        machine_record_add(&match->machine[occurrence->side], occurrence->row);
        if (reports[occurrence->side] >= ENOUGH_REPORTS) {
            add_value(match, occurrence->side, matched_rows_median(occurrence->row, match->metric));
        } else {
            add_repeats(match, occurrence->side, occurrence->row);
            match->runs[occurrence->side]++;
        }
    }
}

static struct row_match make_match(const struct occurrence *occurrences, size_t count,
                                   enum pairing pairing)
{
    struct row_match match = {.position = SIZE_MAX};
    size_t reports[COMPARE_SIDES] = {0};
    for (const struct occurrence *occurrence = occurrences; occurrence < occurrences + count;
         occurrence++) {
        if (reports[occurrence->side]++ == 0)
            match.rows[occurrence->side] = occurrence->row;
        if (occurrence->position < match.position) {
            match.position = occurrence->position;
            match.metric = figure_metric(occurrence->row);
        }
    }
    if (pairing != PAIRING_NONE)
        fill_paired(&match, occurrences, count, reports, pairing);
    else
        fill_unpaired(&match, occurrences, count, reports);
    return match;
}

struct matched_rows matched_rows_open(const struct archive sides[static COMPARE_SIDES],
                                      enum pairing pairing)
{
    struct matched_rows matched = {0};
    size_t count = 0;
    struct occurrence *occurrences = list_occurrences(sides, &count);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && strcmp(occurrences[end].id, occurrences[first].id) == 0)
            end++;
        matched.entries = array_grow(matched.entries, matched.count, sizeof(struct row_match));
        matched.entries[matched.count++] = make_match(occurrences + first, end - first, pairing);
    }
    free(occurrences);
    if (matched.count > 0)
        qsort(matched.entries, matched.count, sizeof(struct row_match), by_position);
    return matched;
}

void matched_rows_close(struct matched_rows *matched)
{
    for (size_t i = 0; i < matched->count; i++)
        for (enum compare_side side = BASE; side < COMPARE_SIDES; side++)
            free(matched->entries[i].values[side]);
    free(matched->entries);
    *matched = (struct matched_rows){0};
}
