/* Chooses the UCX settings with which two surveyed ends can talk, before either starts UCX. */
#ifndef SRC_PEER_NEGOTIATE_H
#define SRC_PEER_NEGOTIATE_H

#include "src/peer/session.h"

int negotiate(struct session *session, struct error *err);

/* The value that an end's runners will see, or NULL. */
const char *party_setting(const struct party *party, const char *name);
void party_set(struct party *party, const char *name, const char *value);

/* Whether the end's UCX is release 1.`minor` or later. */
bool party_has_ucx(const struct party *party, unsigned minor);

/* Whether UCX_TLS and UCX_NET_DEVICES leave the end, or both, a transport of `family`. */
bool party_may_use(const struct party *party, const char *family);
bool session_may_use(const struct session *session, const char *family);

#endif
