#include "src/compare/matched_rows.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* From so many on, each report is one repeat, so that the noise between runs counts too. */
    ENOUGH_REPORTS = 5,
};

struct mention {
    const char *id;
    const cJSON *row;
    enum version side;
    size_t report, place;
};

static int order(size_t a, size_t b)
{
    return (a > b) - (a < b);
}

static int by_id_and_report(const void *left, const void *right)
{
    const struct mention *a = left;
    const struct mention *b = right;
    const int ids = strcmp(a->id, b->id);
    return ids != 0 ? ids : order(VERSIONS * a->report + a->side, VERSIONS * b->report + b->side);
}

static int by_place(const void *left, const void *right)
{
    return order(((const struct entry *)left)->place, ((const struct entry *)right)->place);
}

static struct mention *list_mentions(const struct archive sides[static VERSIONS], size_t *count)
{
    struct mention *mentions = NULL;
    for (enum version side = BASE; side < VERSIONS; side++) {
        for (size_t report = 0; report < sides[side].count; report++) {
            const cJSON *row = NULL;
            cJSON_ArrayForEach (row, json_get(sides[side].reports[report].report, "results")) {
                mentions = json_grow(mentions, *count, sizeof(*mentions));
                mentions[*count] =
                    (struct mention){json_text(row, "id"), row, side, report, *count};
                (*count)++;
            }
        }
    }
    if (*count > 0)
        qsort(mentions, *count, sizeof(*mentions), by_id_and_report);
    return mentions;
}

static void add_value(struct entry *entry, enum version side, double value)
{
    if (!(value > 0))
        return;
    entry->values[side] = json_grow(entry->values[side], entry->counts[side], sizeof(double));
    entry->values[side][entry->counts[side]++] = value;
}

static void add_repeats(struct entry *entry, enum version side, const cJSON *row)
{
    const size_t before = entry->counts[side];
    const cJSON *repeat = NULL;
    if (figure_metric(row) != entry->metric)
        return;
    cJSON_ArrayForEach (repeat, json_get(row, "repeats"))
        add_value(entry, side, figure_value(repeat, entry->metric));
    if (entry->counts[side] == before)
        add_value(entry, side, figure_value(row, entry->metric));
}

/* Of a row's repeats, or 0. */
static double median_of(const cJSON *row, enum metric metric)
{
    struct entry alone = {.metric = metric};
    add_repeats(&alone, BASE, row);
    const struct series repeats = {alone.values[BASE], alone.counts[BASE], 1};
    const double median = repeats.count == 0 ? 0 : verdict_median(&repeats);
    free(alone.values[BASE]);
    return median;
}

static void add_rounds(struct entry *entry, const struct mention *mentions, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        if (mentions[i - 1].report != mentions[i].report)
            continue;
        const double base = median_of(mentions[i - 1].row, entry->metric);
        const double new = median_of(mentions[i].row, entry->metric);
        if (base > 0 && new > 0) {
            add_value(entry, BASE, base);
            add_value(entry, NEW, new);
        }
    }
}

/* `lead` is 1 if the last round was cut short after the base's turn. */
static void fill_paired(struct entry *entry, const struct mention *mentions, size_t count,
                        const size_t reports[static VERSIONS], size_t lead)
{
    add_rounds(entry, mentions, count);
    if (reports[BASE] > reports[NEW] + lead)
        entry->counts[NEW] = 0;
    if (entry->counts[BASE] > 0)
        return;
    /* No round had the row on both sides, so it is missing or new. */
    const enum version only = reports[BASE] > 0 ? BASE : NEW;
    for (const struct mention *mention = mentions; mention < mentions + count; mention++)
        if (mention->side == only)
            add_value(entry, only, median_of(mention->row, entry->metric));
}

static void fill_apart(struct entry *entry, const struct mention *mentions, size_t count,
                       const size_t reports[static VERSIONS])
{
    for (const struct mention *mention = mentions; mention < mentions + count; mention++) {
        if (reports[mention->side] >= ENOUGH_REPORTS) {
            add_value(entry, mention->side, median_of(mention->row, entry->metric));
        } else {
            add_repeats(entry, mention->side, mention->row);
            entry->runs[mention->side]++;
        }
    }
}

static struct entry make_entry(const struct mention *mentions, size_t count, bool paired,
                               size_t lead)
{
    struct entry entry = {.place = SIZE_MAX};
    size_t reports[VERSIONS] = {0};
    for (const struct mention *mention = mentions; mention < mentions + count; mention++) {
        if (reports[mention->side]++ == 0)
            entry.rows[mention->side] = mention->row;
        if (mention->place < entry.place) {
            entry.place = mention->place;
            entry.metric = figure_metric(mention->row);
        }
    }
    if (paired)
        fill_paired(&entry, mentions, count, reports, lead);
    else
        fill_apart(&entry, mentions, count, reports);
    return entry;
}

struct matched_rows matched_rows_open(const struct archive sides[static VERSIONS], bool paired)
{
    struct matched_rows matched = {0};
    size_t count = 0;
    struct mention *mentions = list_mentions(sides, &count);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && strcmp(mentions[end].id, mentions[first].id) == 0)
            end++;
        matched.entries = json_grow(matched.entries, matched.count, sizeof(struct entry));
        matched.entries[matched.count++] =
            make_entry(mentions + first, end - first, paired, sides[BASE].count > sides[NEW].count);
    }
    free(mentions);
    if (matched.count > 0)
        qsort(matched.entries, matched.count, sizeof(struct entry), by_place);
    return matched;
}

void matched_rows_close(struct matched_rows *matched)
{
    for (size_t i = 0; i < matched->count; i++)
        for (enum version side = BASE; side < VERSIONS; side++)
            free(matched->entries[i].values[side]);
    free(matched->entries);
    *matched = (struct matched_rows){0};
}
