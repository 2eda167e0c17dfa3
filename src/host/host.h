/* What can be said about this machine and process without starting UCX. */
#ifndef SRC_HOST_HOST_H
#define SRC_HOST_HOST_H

#include "src/report/report_fields.h"
#include "src/report/result.h"

/* Overwrites `host` with this one's entry for a report. */
void host_describe(struct report_host *host, const char *role);

/* Whether its UCX is release 1.`minor` or later. */
bool host_has_ucx(const struct report_host *host, unsigned minor);

/* What two processes must have in common to share memory: machine, user and namespaces. */
#define IDENTITY_FIELDS(F)                                                                     \
    F(TEXT, boot, ALWAYS) /* the same on one machine until it boots again; empty if unknown */ \
    F(COUNT, uid, ALWAYS)                                                                      \
    F(COUNT, gid, ALWAYS)                                                                      \
    F(COUNT, ipc, ALWAYS)                                                                      \
    F(COUNT, pid, ALWAYS)                                                                      \
    F(COUNT, net, ALWAYS)
RECORD_DECLARE(identity, IDENTITY_FIELDS);

/* It lasts as long as the process. */
const struct identity *identity_own(void);

bool identity_shares_machine(const struct identity *left, const struct identity *right);
bool identity_shares_network(const struct identity *left, const struct identity *right);

/*
 * Probes this machine's own speed. On a shared machine that changes from run to run, and `compare`
 * must not take it for a regression. The probe takes well under a millisecond on an idle machine,
 * and a few on a busy one. The time to pass a cache line from one CPU to another is absent if no
 * second CPU answered.
 */
struct result_machine machine_probe(void);

#endif
