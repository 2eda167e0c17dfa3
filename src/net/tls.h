/* TLS 1.3 on a socket that does not block, with a pre-shared key and no certificates. */
#ifndef SRC_NET_TLS_H
#define SRC_NET_TLS_H

#include <sys/types.h>

#include "lib/error.h"

struct tls;

/* Does OpenSSL's slow start now, so that the children of a listener need not each do it. */
void tls_prepare(void);

/* `secret` is the key, as text. Returns NULL unless the handshake is done by `deadline`. */
struct tls *tls_open(int fd, const char *secret, bool is_server, int64_t deadline,
                     struct error *err);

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
