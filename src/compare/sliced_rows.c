#include "src/compare/sliced_rows.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "src/base/json.h"

/* How many rounds each command must have started. */
enum {
    ROUNDS_TO_CLEAR = 3,
    ROUNDS_FOR_ORDER = 6, /* with fewer, a machine that has two speeds may alternate by chance */
};

enum certainty {
    UNLIKELY,
    LIKELY,
    CERTAIN,
};

struct sliced_row *sliced_rows_get(struct sliced_rows *rows, const char *id)
{
    const struct indexed_name known = name_index_get(&rows->ids, id);
    if (known.number == rows->count) {
        rows->rows = array_grow(rows->rows, rows->count, sizeof(*rows->rows));
        rows->rows[rows->count++] = (struct sliced_row){.id = known.name, .is_in_doubt = true};
    }
    return &rows->rows[known.number];
}

static void add_value(struct round_values *list, double value)
{
    list->values = array_grow(list->values, list->count, sizeof(*list->values));
    list->values[list->count++] = value;
}

void sliced_row_add_speeds(struct sliced_row *row, enum compare_side side,
                           const double speeds[static COMPARE_SIDES])
{
    add_value(&row->speeds[side], sqrt(speeds[0] * speeds[1]));
    if (row->speed_alone > 0)
        add_value(&row->shifts[side], row->speed_alone / speeds[0]);
    row->speed_alone = 0;
}

static size_t fewer_of(const struct round_values lists[static COMPARE_SIDES])
{
    return MIN(lists[BASE].count, lists[NEW].count);
}

/*
 * Tests both directions. The test for "regressed" is corrected for the number of rows, so it counts
 * as certain. The test for "improved" is not, so it counts only as likely.
 */
static enum certainty how_surely_differ(const struct round_values lists[static COMPARE_SIDES],
                                        const struct criteria *criteria)
{
    const struct series sides[COMPARE_SIDES] = {{lists[BASE].values, lists[BASE].count, 1},
                                                {lists[NEW].values, lists[NEW].count, 1}};
    const enum verdict up = verdict_judge(sides, false, criteria).verdict;
    const enum verdict down = verdict_judge(sides, true, criteria).verdict;
    if (up == VERDICT_REGRESSED || down == VERDICT_REGRESSED)
        return CERTAIN;
    return up == VERDICT_IMPROVED || down == VERDICT_IMPROVED ? LIKELY : UNLIKELY;
}

/* A shift that both sides have alike does no harm, so the two sides' shifts are compared. */
const struct sliced_row *sliced_rows_find_disturbed(struct sliced_rows *rows, double threshold)
{
    const struct criteria criteria = {threshold, 2 * rows->count, .looks = 1};
    for (size_t i = 0; i < rows->count; i++) {
        struct sliced_row *row = &rows->rows[i];
        if (!row->is_in_doubt || fewer_of(row->shifts) < 2)
            continue;
        const enum certainty by_shift = how_surely_differ(row->shifts, &criteria);
        const bool by_order = how_surely_differ(row->speeds, &criteria) == CERTAIN;
        if (by_shift == CERTAIN || (by_order && fewer_of(row->speeds) >= ROUNDS_FOR_ORDER))
            return row;
        row->is_in_doubt =
            by_shift == LIKELY || by_order || fewer_of(row->shifts) < ROUNDS_TO_CLEAR;
    }
    return NULL;
}

void sliced_rows_close(struct sliced_rows *rows)
{
    for (size_t i = 0; i < rows->count; i++) {
        struct sliced_row *row = &rows->rows[i];
        for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
            free(row->shifts[side].values);
            free(row->speeds[side].values);
        }
    }
    free(rows->rows);
    name_index_close(&rows->ids);
    *rows = (struct sliced_rows){0};
}
