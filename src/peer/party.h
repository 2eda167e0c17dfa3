/* The ends of a session, or the ranks of a group, as the process that leads them knows them. */
#ifndef SRC_PEER_PARTY_H
#define SRC_PEER_PARTY_H

#include "src/report/report.h"

struct party {
    const char *name; /* in messages */
    enum side side;
    cJSON *host;  /* its entry in the report, which owns it */
    cJSON *hello; /* its "identity", and the "interface" of the control connection */
    cJSON *survey;
    cJSON *settings; /* what its runners get, on top of its environment */
};

/* Parties whose runners will talk to each other. */
struct company {
    struct party *parties;
    size_t count;
    bool sleeps;
    struct report *report;
};

/* Starts its settings with those for all and then its own. Either may be NULL. */
void party_begin(struct party *party, const cJSON *shared, const cJSON *own);
void party_close(struct party *party);

/* The value that its runners will see, or NULL. */
const char *party_setting(const struct party *party, const char *name);
void party_set(struct party *party, const char *name, const char *value);

/* Whether its UCX is release 1.`minor` or later. */
bool party_has_ucx(const struct party *party, unsigned minor);

bool party_shares_machine(const struct party *left, const struct party *right);

/* Whether UCX_TLS and UCX_NET_DEVICES leave it a transport of `family`. */
bool party_may_use(const struct party *party, const char *family);

/* The same for all of them. For "shm", some two must also share a machine. */
bool company_may_use(const struct company *company, const char *family);

/* The first party on the same machine as `party`, which may be itself. */
const struct party *company_neighbour(const struct company *company, const struct party *party);

size_t company_machines(const struct company *company);

#endif
