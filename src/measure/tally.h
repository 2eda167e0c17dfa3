/* What has been measured of one collective at one size, and its row in the report. */
#ifndef SRC_MEASURE_TALLY_H
#define SRC_MEASURE_TALLY_H

#include "lib/histogram.h"
#include "src/measure/collective.h"

/* The times are those of whole windows, in nanoseconds. */
struct lap {
    struct histogram longest; /* of the ranks' times, for each window */
    uint64_t spent[TEAM_MAX_RANKS];
};

struct tally {
    enum coll_op op;
    uint64_t size;
    struct lap *sum; /* NULL until the first repeat */
    cJSON *repeats, *transports;
};

/* Takes the transports from the seats' replies. */
int tally_add(struct tally *tally, const struct lap *lap, const struct collective_options *options,
              const struct hub *hub, struct error *err);

cJSON *tally_describe(const struct tally *tally, const struct collective_options *options,
                      uint32_t ranks, enum memory_type memory);
void tally_close(struct tally *tally);

#endif
