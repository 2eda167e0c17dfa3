/* The readings of one link in a soak, as a total and a timeline for each of its rows. */
#ifndef SRC_MESH_LINK_HISTORY_H
#define SRC_MESH_LINK_HISTORY_H

#include "src/mesh/links.h"

/* Returns the interval that a row of a reading stands for. */
struct interval link_history_interval(const cJSON *row, int64_t start);

/* Adds a whole reading. Each row keeps up to `max_intervals`. */
void link_history_add(struct link *link, const struct reading *reading, size_t max_intervals);

/*
 * Call it after link_history_add(). `is_slow` says whether the reading is slow compared with other
 * links. A slump is several readings in a row at under half the link's usual speed. Returns when
 * the slump began, once for each slump, and otherwise 0.
 */
int64_t link_history_find_slump(struct link *link, const struct reading *reading, bool is_slow);

/* Returns the rows with their totals and "intervals", or NULL if there are none, and closes it. */
cJSON *link_history_finish(struct link *link, const struct time_origin *origin);

#endif
