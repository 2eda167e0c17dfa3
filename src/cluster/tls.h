/* TLS 1.3 on a socket that does not block, with a pre-shared key and no certificates. */
#ifndef SRC_CLUSTER_TLS_H
#define SRC_CLUSTER_TLS_H

#include <sys/types.h>

#include "src/cluster/key.h"

struct tls;

/* Does OpenSSL's slow start now, so that the first client need not wait for it. */
void tls_prepare(void);

/* `key` must last until the handshake is over. Returns NULL on failure. */
struct tls *tls_open(int fd, struct key *key, bool is_server, struct error *err);

/*
 * Never blocks. Returns 1 once both ends have proved the key, 0 if it must be called again when the
 * socket is readable, or -1. A wrong key gives ERROR_REFUSED at both ends.
 */
int tls_shake_hands(struct tls *tls, struct error *err);

/* It sends nothing, so a process that has inherited the connection may call it too. */
void tls_close(struct tls *tls);

/*
 * These return as recv(2) and send(2) do. EBADMSG means that the bytes were changed on the way. A
 * write that gives EAGAIN must be repeated with the same bytes.
 */
ssize_t tls_read(struct tls *tls, void *bytes, size_t length);
ssize_t tls_write(struct tls *tls, const void *bytes, size_t length);

/* Whether it has decrypted bytes, which poll(2) knows nothing of. */
bool tls_has_pending(const struct tls *tls);

#endif
