#include "src/cluster/tls.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/ssl.h>

#define HOW_TO_SHARE                                                                      \
    "run 'ucxtool key' on the listener's host, and give what it prints to the client in " \
    "$UCXTOOL_KEY, --key-file or ~/.config/ucxtool/key"

#define IDENTITY "ucxtool"

static SSL *ssl_of(struct tls *tls)
{
    return (SSL *)tls;
}

/* The user's key may be longer than OpenSSL allows, so the pre-shared key is a hash of it. */
static unsigned give_key_as_server(SSL *ssl, const char *identity, unsigned char *shared,
                                   unsigned size)
{
    (void)identity;
    const struct key *key = SSL_get_app_data(ssl);
    unsigned length = 0;
    if (key != NULL && size >= EVP_MAX_MD_SIZE)
        HMAC(EVP_sha256(), key->text, (int)strlen(key->text), (const uint8_t *)IDENTITY,
             strlen(IDENTITY), shared, &length);
    return length;
}

static unsigned give_key_as_client(SSL *ssl, const char *hint, char *identity,
                                   unsigned identity_size, unsigned char *key, unsigned size)
{
    (void)hint;
    snprintf(identity, identity_size, IDENTITY);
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

struct tls *tls_open(int fd, struct key *key, bool is_server, struct error *err)
{
    SSL *ssl = shared_context() == NULL ? NULL : SSL_new(shared_context());
    if (ssl == NULL || SSL_set_fd(ssl, fd) != 1) {
        SSL_free(ssl);
        error_set(err, ERROR_SYSTEM, "OpenSSL cannot start TLS");
        return NULL;
    }
    SSL_set_app_data(ssl, key);
    SSL_set_verify(ssl, is_server ? SSL_VERIFY_NONE : SSL_VERIFY_PEER, NULL);
    (is_server ? SSL_set_accept_state : SSL_set_connect_state)(ssl);
    return (struct tls *)ssl;
}

/* The client learns it from the server's alert, which differs between releases of OpenSSL. */
static bool is_wrong_key(unsigned long failure)
{
    const int reason = ERR_GET_REASON(failure);
    return reason == SSL_R_BINDER_DOES_NOT_VERIFY ||
           reason == SSL_R_SSLV3_ALERT_ILLEGAL_PARAMETER ||
           reason == SSL_R_TLSV1_ALERT_DECRYPT_ERROR;
}

/* What it writes is so short that a new socket always has room for it. */
int tls_shake_hands(struct tls *tls, struct error *err)
{
    SSL *ssl = ssl_of(tls);
    ERR_clear_error();
    const int state = SSL_get_error(ssl, SSL_do_handshake(ssl));
    if (state == SSL_ERROR_WANT_READ)
        return 0;
    SSL_set_app_data(ssl, NULL);
    if (state == SSL_ERROR_NONE && SSL_session_reused(ssl))
        return 1;
    if (state == SSL_ERROR_SYSCALL || state == SSL_ERROR_ZERO_RETURN)
        return fail_because(err, ERROR_PEER, CAUSE_CLOSED,
                            "lost the connection to " THE_PEER " in the TLS handshake");
    if (is_wrong_key(ERR_peek_error()))
        return fail_on(err, SIDE_PEER, ERROR_REFUSED, "wrong key; " HOW_TO_SHARE);
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    return fail_on(err, SIDE_PEER, ERROR_REFUSED,
                   THE_PEER " cannot prove the key: the TLS handshake failed (%s); something on "
                            "the path may be changing the control connection",
                   reason == NULL ? "no reason is known" : reason);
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
