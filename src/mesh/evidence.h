/* Records the stalls, failures and outages of a mesh, and counts each against a host or link. */
#ifndef SRC_MESH_EVIDENCE_H
#define SRC_MESH_EVIDENCE_H

#include "src/mesh/fabric.h"

enum {
    /* The weight of a long stall, a failure or a slump. A stall of about a second has half. */
    EVIDENCE_STRONG = 2
};

/* Has a rank of each host send stamps, by which its outages are found; see outage_watch.h. */
void evidence_watch_hosts(struct fabric *fabric);

/*
 * Takes the outages so far, and then the stalls and failures of these readings. An outage counts
 * against its host. A stall or a failure that no outage explains counts against its link.
 */
void evidence_note(struct fabric *fabric, const struct probe *probes, size_t count);

/* For a link that has been far slower than before, from `since` on. */
void evidence_note_slump(struct link *link, int64_t since);

void evidence_add(struct evidence *sum, const struct evidence *more);

#endif
