/* Which hosts and links of a mesh are at fault, for its tables, its plots and its exports. */
#ifndef SRC_REPORT_STANDINGS_H
#define SRC_REPORT_STANDINGS_H

#include "src/report/summary.h"

struct standings {
    const struct report_data *report;
    struct rank_names names;
    struct link_groups groups;
    /* Those of the report. If it has none, they follow from its suspects and its rows. */
    struct report_host_verdict_list hosts;
    bool *has_failed; /* for each of the names */
};

/* The report may be of any command. Only that of a mesh has hosts. */
struct standings standings_open(const struct report_data *report);
void standings_close(struct standings *standings);

/* Names a rank, with a mark in front if it has failed. */
struct phrase standings_label(const struct standings *standings, uint64_t rank);

/* Returns the median of the links that no suspect covers, or NAN if there are none. */
double standings_sound_figure(const struct standings *standings, const struct link_group *group);

/*
 * Whether a link of the group shows a fault. `row` is NULL if the link has none there, and `sound`
 * is what the function above returns.
 */
bool standings_link_is_bad(const struct standings *standings, const struct link_group *group,
                           struct link_ends ends, const struct result *row, double sound);

/* Such as "node2: slow: 100 Mb/s to all 5 peers", or "node1: pass". */
struct phrase standings_describe(const struct report_host_verdict *host);

/* A mesh gives its bandwidths in bits, as those of its ports are given. */
struct figure link_figure_text(double value, enum metric metric);

#endif
