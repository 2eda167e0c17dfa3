/* What the hub does with all ranks at once. Those that are lost are passed over. */
#ifndef SRC_CONTROL_GROUP_H
#define SRC_CONTROL_GROUP_H

#include "src/base/cpus.h"
#include "src/control/hub.h"

struct group {
    struct hub hub;
    bool needs_all; /* the loss of a rank is a failure */
};

/* Gathers and surveys the ranks, and gives each its place on its machine. Close the hub afterwards.
 */
int group_open(struct group *group, const struct group_options *options,
               const struct rank_layout *layout, struct report *report, struct error *err);

/* The rank's share of --cpu, or NULL. */
const char *group_cpus(const struct hub *hub, uint32_t rank, char text[static CPUS_TEXT_SIZE]);

void group_start_runners(struct group *group);
int group_stop_runners(struct group *group, struct error *err);

/* Makes the order for one rank. It may read the seats' replies, which are still the last ones. */
typedef cJSON *rank_order_maker(const struct hub *hub, uint32_t rank, const void *context);

/* Gives each rank an order, and waits until each seat has its reply. */
int group_order(struct group *group, rank_order_maker *make, const void *context,
                struct error *err);

/* The same, with one order for all, which it deletes. */
int group_order_all(struct group *group, cJSON *order, struct error *err);

#endif
