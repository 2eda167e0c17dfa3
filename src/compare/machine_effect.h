/* How far a change in the machine's own speed, which its probes show, can move a row. */
#ifndef SRC_COMPARE_MACHINE_EFFECT_H
#define SRC_COMPARE_MACHINE_EFFECT_H

#include "src/compare/verdict.h"
#include "src/report/figure.h"

enum machine_probe {
    PROBE_CACHE_LINE,
    PROBE_SYSTEM_CALL,
    PROBE_COPY,
    PROBE_COUNT,
};

/* Sums over the logarithms of what the probes took, in nanoseconds. It starts zeroed. */
struct machine_record {
    struct probe_sums {
        double count, sum, squares;
    } probes[PROBE_COUNT];
};

/* Adds the probes of a row's repeats. */
void machine_record_add(struct machine_record *record, const cJSON *row);
void machine_record_merge(struct machine_record *into, const struct machine_record *from);

/*
 * `size` is that of the row's messages, and `typical` has its figure on each side. There is no
 * effect if a side has no probes, as in a report of release 0.1.0.
 */
struct machine_effect machine_effect_on(double size, enum metric metric,
                                        const double typical[static COMPARE_SIDES],
                                        const struct machine_record records[static COMPARE_SIDES]);

#endif
