#include "src/compare/sliced_rows.h"

#include <stdlib.h>

#include "src/base/json.h"

struct sliced_row *sliced_rows_get(struct sliced_rows *rows, const char *id)
{
    const struct indexed_name known = name_index_get(&rows->ids, id);
    if (known.number == rows->count) {
        rows->rows = json_grow(rows->rows, rows->count, sizeof(*rows->rows));
        rows->rows[rows->count++] = (struct sliced_row){.id = known.name, .is_in_doubt = true};
    }
    return &rows->rows[known.number];
}

void sliced_row_add_shift(struct sliced_row *row, enum compare_side side, double speed)
{
    if (!(row->speed_alone > 0))
        return;
    row->shifts[side] = json_grow(row->shifts[side], row->shift_counts[side], sizeof(double));
    row->shifts[side][row->shift_counts[side]++] = row->speed_alone / speed;
    row->speed_alone = 0;
}

/*
 * A shift that both sides have alike does no harm, so the two sides' shifts are compared, in both
 * directions. "Regressed" is certain in spite of the many rows, and "improved" is only likely.
 */
const struct sliced_row *sliced_rows_find_disturbed(struct sliced_rows *rows, double threshold)
{
    const struct criteria criteria = {threshold, 2 * rows->count, .looks = 1};
    for (struct sliced_row *row = rows->rows; row < rows->rows + rows->count; row++) {
        const struct series sides[COMPARE_SIDES] = {{row->shifts[BASE], row->shift_counts[BASE], 1},
                                                    {row->shifts[NEW], row->shift_counts[NEW], 1}};
        if (!row->is_in_doubt || sides[BASE].count < 2 || sides[NEW].count < 2)
            continue;
        const enum verdict up = verdict_judge(sides, false, &criteria).verdict;
        const enum verdict down = verdict_judge(sides, true, &criteria).verdict;
        if (up == VERDICT_REGRESSED || down == VERDICT_REGRESSED)
            return row;
        row->is_in_doubt = up == VERDICT_IMPROVED || down == VERDICT_IMPROVED;
    }
    return NULL;
}

void sliced_rows_close(struct sliced_rows *rows)
{
    for (struct sliced_row *row = rows->rows; row < rows->rows + rows->count; row++) {
        free(row->shifts[BASE]);
        free(row->shifts[NEW]);
    }
    free(rows->rows);
    name_index_close(&rows->ids);
    *rows = (struct sliced_rows){0};
}
