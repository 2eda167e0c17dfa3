/* The settings that `tune` may change: the values to try for each, and the file that gets them. */
#ifndef SRC_COMPARE_TUNABLES_H
#define SRC_COMPARE_TUNABLES_H

#include "src/report/report.h"

enum {
    MAX_TUNABLES = 32,
    MAX_TUNABLE_VALUES = 64,
};

/* Settings that only make sense together, such as the sizes of sent and of received segments. */
struct tunable {
    struct texts names, values; /* each name gets the same value */
    bool is_segment;            /* each value is also tried as the rendezvous threshold with it */
};

/* It starts zeroed. */
struct tunables {
    size_t count;
    struct tunable each[MAX_TUNABLES];
};

/* Adds NAME=VALUE,VALUE... A comma within a value has a backslash before it. */
int tunables_add(struct tunables *tunables, const char *text, struct error *err);

/*
 * Adds those that matter for what a bench has reported, unless they are `given` or in the
 * environment.
 */
void tunables_choose(struct tunables *tunables, const struct report_data *bench, const cJSON *given,
                     struct report *report);

/* Returns the settings of one of a tunable's candidates, from 0, or NULL. The caller deletes them.
 */
cJSON *tunables_make_change(const struct tunables *tunables, size_t index, size_t number);

/* Returns the first of the settings that `values` does not have just so, or NULL. */
const cJSON *tunables_find_changed(const cJSON *settings, const cJSON *values);

void tunables_close(struct tunables *tunables);

/* Settings, as --write divides them. */
struct division {
    cJSON *written, *left_out;
};

/* Unless it `takes_all`, it leaves out the settings on which both ends must agree. */
struct division tunables_divide(const cJSON *settings, bool takes_all);
void division_close(struct division division);

/*
 * Puts the settings in place of their old values in a ucx.conf, and those that are left out into
 * comments. The other lines stay. It fails unless UCX, as it reads the file here, gets the values.
 */
int tunables_write(const char *path, struct division division, struct error *err);

#endif
