/* The settings that `tune` may change, and the values to try for each. */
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

/* Whether a peer that has another value of this setting may crash, hang or fail to connect. */
bool tunables_must_agree(const char *name);

void tunables_close(struct tunables *tunables);

#endif
