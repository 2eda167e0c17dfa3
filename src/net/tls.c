#include "src/net/tls.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "lib/clock.h"
#include "src/base/signals.h"

static SSL *ssl_of(struct tls *tls)
{
    return (SSL *)tls;
}

static unsigned give_key_as_server(SSL *ssl, const char *identity, unsigned char *key,
                                   unsigned size)
{
    (void)identity;
    const char *secret = SSL_get_app_data(ssl);
    const unsigned length = secret == NULL ? 0 : (unsigned)strnlen(secret, size);
    if (length > 0)
        memcpy(key, secret, length);
    return length;
}

static unsigned give_key_as_client(SSL *ssl, const char *hint, char *identity,
                                   unsigned identity_size, unsigned char *key, unsigned size)
{
    (void)hint;
    snprintf(identity, identity_size, "ucxtool");
    return give_key_as_server(ssl, identity, key, size);
}

/* It has no certificate and trusts none, so only the key can complete a handshake. */
static SSL_CTX *shared_context(void)
{
    static SSL_CTX *context;
    if (context != NULL || (context = SSL_CTX_new(TLS_method())) == NULL)
        return context;
    SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
    SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256");
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_psk_client_callback(context, give_key_as_client);
    SSL_CTX_set_psk_server_callback(context, give_key_as_server);
#ifdef SSL_OP_IGNORE_UNEXPECTED_EOF
    /* A connection that is cut short is a lost peer in any case, and never a success. */
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
#endif
    return context;
}

void tls_prepare(void)
{
    shared_context();
}

static int shake_hands(SSL *ssl, bool is_server, int64_t deadline, struct error *err)
{
    SSL_set_verify(ssl, is_server ? SSL_VERIFY_NONE : SSL_VERIFY_PEER, NULL);
    for (;;) {
        ERR_clear_error();
        const int result = is_server ? SSL_accept(ssl) : SSL_connect(ssl);
        const int state = SSL_get_error(ssl, result);
        struct pollfd ready = {SSL_get_fd(ssl), state == SSL_ERROR_WANT_WRITE ? POLLOUT : POLLIN,
                               0};
        if (result == 1 && SSL_session_reused(ssl))
            return 0;
        if (state == SSL_ERROR_SYSCALL || state == SSL_ERROR_ZERO_RETURN)
            return fail_because(err, ERROR_PEER, CAUSE_CLOSED,
                                "lost the connection to " THE_PEER " in the TLS handshake");
        if (state != SSL_ERROR_WANT_READ && state != SSL_ERROR_WANT_WRITE) {
            const char *reason = ERR_reason_error_string(ERR_peek_last_error());
            return fail(err, ERROR_PEER,
                        "the TLS handshake failed although the key is right (%s); something on the "
                        "path may be changing the control connection",
                        reason == NULL ? "no reason is known" : reason);
        }
        if (clock_ns() >= deadline)
            return fail_because(err, ERROR_PEER, CAUSE_TIMED_OUT,
                                "timed out: " THE_PEER " was silent in the TLS handshake");
        if (signals_poll(&ready, 1, deadline, err) < 0)
            return -1;
    }
}

struct tls *tls_open(int fd, const char *secret, bool is_server, int64_t deadline,
                     struct error *err)
{
    char copy[PSK_MAX_PSK_LEN];
    SSL *ssl = shared_context() == NULL ? NULL : SSL_new(shared_context());
    snprintf(copy, sizeof(copy), "%s", secret);
    int result = ssl != NULL && SSL_set_fd(ssl, fd) == 1 && SSL_set_app_data(ssl, copy) == 1
                     ? shake_hands(ssl, is_server, deadline, err)
                     : fail(err, ERROR_SYSTEM, "OpenSSL cannot start TLS");
    explicit_bzero(copy, sizeof(copy));
    if (result == 0 && SSL_set_app_data(ssl, NULL) == 1)
        return (struct tls *)ssl;
    SSL_free(ssl);
    return NULL;
}

void tls_close(struct tls *tls)
{
    SSL_free(ssl_of(tls));
}

static ssize_t result_of(SSL *ssl, int result, size_t count)
{
    const int state = SSL_get_error(ssl, result);
    if (result == 1)
        return (ssize_t)count;
    if (state == SSL_ERROR_ZERO_RETURN || (state == SSL_ERROR_SYSCALL && errno == 0))
        return 0;
    if (state != SSL_ERROR_SYSCALL)
        errno = state == SSL_ERROR_SSL ? EBADMSG : EAGAIN;
    return -1;
}

ssize_t tls_read(struct tls *tls, void *bytes, size_t length)
{
    size_t count = 0;
    ERR_clear_error();
    errno = 0;
    const int result = SSL_read_ex(ssl_of(tls), bytes, length, &count);
    return result_of(ssl_of(tls), result, count);
}

ssize_t tls_write(struct tls *tls, const void *bytes, size_t length)
{
    size_t count = 0;
    ERR_clear_error();
    errno = EPIPE;
    const int result = SSL_write_ex(ssl_of(tls), bytes, length, &count);
    if (result_of(ssl_of(tls), result, count) > 0)
        return (ssize_t)count;
    errno = errno == 0 ? EPIPE : errno;
    return -1;
}

bool tls_has_pending(const struct tls *tls)
{
    return SSL_pending((const SSL *)tls) > 0;
}
