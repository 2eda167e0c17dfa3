#include "src/cluster/channel.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>

#include "lib/clock.h"
#include "src/base/file.h"
#include "src/base/lines.h"
#include "src/base/signals.h"
#include "src/base/text.h"
#include "src/base/version.h"

#define HOW_TO_SHARE                                                                      \
    "run 'ucxtool key' on the listener's host, and give what it prints to the client in " \
    "$UCXTOOL_KEY, --key-file or ~/.config/ucxtool/key"

#define IDENTITY "ucxtool"

static const uint8_t magic[4] = {'U', 'C', 'X', 'T'};

enum {
    TOKEN_BYTES = 32
};

int key_random_token(char token[static KEY_TOKEN_SIZE], struct error *err)
{
    uint8_t bytes[TOKEN_BYTES];
    if (RAND_bytes(bytes, sizeof(bytes)) != 1)
        return fail(err, ERROR_SYSTEM, "cannot get random bytes");
    text_to_hex(token, bytes, sizeof(bytes));
    return 0;
}

/* White space and empty lines, which editors and shells add, are not part of a key. */
static int read_key(struct key *key, FILE *file, const char *source, struct error *err)
{
    struct lines lines;
    size_t count = 0;
    int result = lines_read(&lines, file, source, KEY_LIMIT, err);
    for (char *line; (line = lines_next(&lines)) != NULL;) {
        line = text_trim(line);
        if (line[0] != '\0' && count++ == 0)
            snprintf(key->text, sizeof(key->text), "%s", line);
    }
    if (result == 0 && count != 1)
        result =
            fail(err, ERROR_USAGE,
                 "%s holds no key; a key is one line of text, as 'ucxtool key' prints it", source);
    if (ferror(file))
        err->kind = ERROR_SYSTEM;
    explicit_bzero(lines.text, KEY_LIMIT);
    lines_close(&lines);
    return result;
}

static int read_file(struct key *key, const char *path, struct error *err)
{
    struct stat status;
    FILE *file = fopen(path, "re");
    int result = 0;
    if (file == NULL || fstat(fileno(file), &status) != 0)
        result = fail(err, ERROR_SYSTEM, "cannot read the key file %s: %m", path);
    else if (S_ISREG(status.st_mode) && (status.st_mode & 066) != 0)
        result = fail(err, ERROR_USAGE, "other users can %s the key file; run: chmod 600 %s",
                      (status.st_mode & 044) != 0 ? "read" : "change", path);
    else
        result = read_key(key, file, path, err);
    if (file != NULL)
        fclose(file);
    return result;
}

static int read_variable(struct key *key, char *value, struct error *err)
{
    FILE *file = fmemopen(value, strlen(value), "r");
    if (file == NULL)
        return fail(err, ERROR_SYSTEM, "cannot read $UCXTOOL_KEY: %m");
    const int result = read_key(key, file, "$UCXTOOL_KEY", err);
    fclose(file);
    return result;
}

static int default_path(char path[static PATH_MAX], struct error *err)
{
    const char *config = getenv("XDG_CONFIG_HOME");
    const char *home = getenv("HOME");
    if (config != NULL && config[0] != '\0') {
        snprintf(path, PATH_MAX, "%s/ucxtool/key", config);
        return 0;
    }
    if (home == NULL || home[0] == '\0') {
        const struct passwd *user = getpwuid(geteuid());
        if (user == NULL)
            return fail(err, ERROR_SYSTEM, "this user has no home to keep a key in");
        home = user->pw_dir;
    }
    snprintf(path, PATH_MAX, "%s/.config/ucxtool/key", home);
    return 0;
}

static int create_file(char *path, struct error *err)
{
    file_make_parents(path);
    char token[KEY_TOKEN_SIZE];
    return key_random_token(token, err) != 0 ? -1 : file_create_private(path, token, err);
}

int key_load(struct key *key, const struct key_options *options, struct error *err)
{
    *key = (struct key){0};
    if (options->no_auth)
        return 0;
    if (options->file != NULL)
        return read_file(key, options->file, err);
    char *given = getenv("UCXTOOL_KEY");
    if (given != NULL && given[0] != '\0')
        return read_variable(key, given, err);

    char path[PATH_MAX];
    if (default_path(path, err) != 0 || (access(path, F_OK) != 0 && create_file(path, err) != 0)) {
        error_append(err, "; give a key with --key-file or $UCXTOOL_KEY");
        return -1;
    }
    return read_file(key, path, err);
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
    /* Freeing OpenSSL's tables would only delay the exit. */
    OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL);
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

void handshake_prepare(void)
{
    shared_context();
}

static int start_tls(struct channel *channel, struct key *key, bool is_server, struct error *err)
{
    SSL *ssl = shared_context() == NULL ? NULL : SSL_new(shared_context());
    if (ssl == NULL || SSL_set_fd(ssl, channel->fd) != 1) {
        SSL_free(ssl);
        return fail(err, ERROR_SYSTEM, "OpenSSL cannot start TLS");
    }
    SSL_set_app_data(ssl, key);
    SSL_set_verify(ssl, is_server ? SSL_VERIFY_NONE : SSL_VERIFY_PEER, NULL);
    (is_server ? SSL_set_accept_state : SSL_set_connect_state)(ssl);
    channel->tls = ssl;
    return 0;
}

/* The client learns it from the server's alert, which differs between releases of OpenSSL. */
static bool is_wrong_key(unsigned long failure)
{
    const int reason = ERR_GET_REASON(failure);
    return reason == SSL_R_BINDER_DOES_NOT_VERIFY ||
           reason == SSL_R_SSLV3_ALERT_ILLEGAL_PARAMETER ||
           reason == SSL_R_TLSV1_ALERT_DECRYPT_ERROR;
}

/*
 * Never blocks. Returns 1 once both ends have proved the key, 0 if it must be called again when the
 * socket is readable, or -1. A wrong key gives ERROR_REFUSED at both ends. What it writes is so
 * short that a new socket always has room for it.
 */
static int prove_key(SSL *ssl, struct error *err)
{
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

/* Returns as recv(2) does. EBADMSG means that the bytes were changed on the way. */
static ssize_t tls_result(SSL *ssl, int result, size_t count)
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

static ssize_t read_some(const struct channel *channel, void *bytes, size_t length)
{
    size_t count = 0;
    if (channel->write_fd != channel->fd)
        return read(channel->fd, bytes, length);
    if (channel->tls == NULL)
        return recv(channel->fd, bytes, length, MSG_DONTWAIT);
    ERR_clear_error();
    errno = 0;
    const int result = SSL_read_ex(channel->tls, bytes, length, &count);
    return tls_result(channel->tls, result, count);
}

/* After EAGAIN, TLS must get the same bytes again. */
static ssize_t write_some(const struct channel *channel, const void *bytes, size_t length)
{
    size_t count = 0;
    if (channel->write_fd != channel->fd)
        return write(channel->write_fd, bytes, length);
    if (channel->tls == NULL)
        return send(channel->fd, bytes, length, MSG_DONTWAIT | MSG_NOSIGNAL);
    ERR_clear_error();
    errno = EPIPE;
    const int result = SSL_write_ex(channel->tls, bytes, length, &count);
    if (tls_result(channel->tls, result, count) > 0)
        return (ssize_t)count;
    errno = errno == 0 ? EPIPE : errno;
    return -1;
}

void channel_open(struct channel *channel, int fd, size_t limit)
{
    *channel = (struct channel){.fd = fd, .write_fd = fd, .is_open = true, .limit = limit};
}

int channel_open_stdio(struct channel *channel, struct error *err)
{
    const int in = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    const int out = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    const int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (in < 0 || out < 0 || nothing < 0 || fcntl(in, F_SETFL, O_NONBLOCK) != 0 ||
        fcntl(out, F_SETFL, O_NONBLOCK) != 0 || dup2(nothing, STDIN_FILENO) < 0 ||
        dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return fail(err, ERROR_SYSTEM, "cannot take over stdin and stdout: %m");
    close(nothing);
    channel_open(channel, in, CHANNEL_LOGIN_LIMIT);
    channel->write_fd = out;
    return 0;
}

/* It sends nothing, so a process that has inherited the connection may call it too. */
void channel_close(struct channel *channel)
{
    SSL_free(channel->tls);
    if (channel->write_fd != channel->fd)
        close(channel->write_fd);
    if (channel->is_open)
        close(channel->fd);
    free(channel->body);
    *channel = (struct channel){0};
}

static int lost(struct error *err)
{
    if (errno == EBADMSG)
        return fail(err, ERROR_PEER,
                    "the control connection was changed on the way to or from " THE_PEER
                    ", and TLS refused it; check what lies on the path");
    return fail_because(err, ERROR_PEER, CAUSE_CLOSED, "lost the connection to " THE_PEER ": %m");
}

bool channel_has_pending(const struct channel *channel)
{
    return channel->tls != NULL && SSL_pending(channel->tls) > 0;
}

/* Reads up to `length` more bytes of the frame. Returns 1 if any came. */
static int receive(struct channel *channel, void *into, size_t length, struct error *err)
{
    const ssize_t count = read_some(channel, into, length);
    if (count == 0)
        return fail_because(err, ERROR_PEER, CAUSE_CLOSED,
                            "lost the connection to " THE_PEER ": it was closed");
    if (count < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : lost(err);
    channel->received += (size_t)count;
    return 1;
}

static int read_header(struct channel *channel, struct error *err)
{
    while (channel->received < CHANNEL_HEADER_SIZE) {
        const int result = receive(channel, channel->header + channel->received,
                                   CHANNEL_HEADER_SIZE - channel->received, err);
        if (result <= 0)
            return result;
        if (memcmp(channel->header, magic, MIN(channel->received, sizeof(magic))) != 0)
            return fail(err, ERROR_PEER,
                        THE_PEER " does not speak ucxtool's protocol; check the port");
    }
    uint32_t length = 0;
    memcpy(&length, channel->header + sizeof(magic), sizeof(length));
    channel->length = ntohl(length);
    if (channel->length > channel->limit)
        return fail(err, ERROR_PEER, THE_PEER " sent a frame of %zu bytes; the limit is %zu",
                    channel->length, channel->limit);
    channel->body = calloc(channel->length + 1, 1);
    return channel->body == NULL ? fail(err, ERROR_SYSTEM, "out of memory") : 1;
}

int channel_read(struct channel *channel, cJSON **frame, struct error *err)
{
    *frame = NULL;
    int result = channel->body == NULL ? read_header(channel, err) : 1;
    while (result > 0 && channel->received < CHANNEL_HEADER_SIZE + channel->length) {
        const size_t have = channel->received - CHANNEL_HEADER_SIZE;
        result = receive(channel, channel->body + have, channel->length - have, err);
    }
    if (result <= 0)
        return result;

    if (strlen(channel->body) == channel->length)
        *frame = cJSON_ParseWithOpts(channel->body, NULL, true);
    free(channel->body);
    channel->body = NULL;
    channel->received = 0;
    if (cJSON_IsString(json_get(*frame, "type"))) {
        channel->has_spoken = true;
        return 1;
    }
    cJSON_Delete(*frame);
    *frame = NULL;
    return fail(err, ERROR_PEER, THE_PEER " sent a frame that is not a JSON object with a type");
}

int channel_await(struct channel *channel, int64_t deadline, cJSON **frame, struct error *err)
{
    struct pollfd readable = {.fd = channel->fd, .events = POLLIN};
    int result = 0;
    while ((result = channel_read(channel, frame, err)) == 0 && clock_ns() < deadline)
        if (signals_poll(&readable, 1, deadline, err) < 0)
            return -1;
    return result;
}

void channel_await_close(struct channel *channel, int64_t deadline)
{
    for (cJSON *frame = NULL;
         clock_ns() < deadline && channel_await(channel, deadline, &frame, &(struct error){0}) > 0;)
        cJSON_Delete(frame);
}

static int send_all(const struct channel *channel, const uint8_t *bytes, size_t length,
                    int64_t deadline, struct error *err)
{
    struct pollfd writable = {.fd = channel->write_fd, .events = POLLOUT};
    while (length > 0) {
        const ssize_t count = write_some(channel, bytes, length);
        if (count >= 0) {
            bytes += count;
            length -= (size_t)count;
        } else if (errno != EAGAIN && errno != EINTR) {
            return lost(err);
        } else if (clock_ns() >= deadline) {
            return fail_because(err, ERROR_PEER, CAUSE_TIMED_OUT,
                                "timed out: " THE_PEER " does not read what is sent to it");
        } else if (signals_poll(&writable, 1, deadline, err) < 0) {
            return -1;
        }
    }
    return 0;
}

int channel_send(struct channel *channel, cJSON *frame, int64_t deadline, struct error *err)
{
    char *body = cJSON_PrintUnformatted(frame);
    cJSON_Delete(frame);
    const size_t length = strlen(body);
    const uint32_t wire_length = htonl((uint32_t)length);
    uint8_t *bytes = xmalloc(CHANNEL_HEADER_SIZE + length + 1);
    memcpy(bytes, magic, sizeof(magic));
    memcpy(bytes + sizeof(magic), &wire_length, sizeof(wire_length));
    memcpy(bytes + CHANNEL_HEADER_SIZE, body, length + 1);
    const int result =
        length > channel->limit
            ? fail(err, ERROR_SYSTEM, "a control frame of %zu bytes is over the limit of %zu",
                   length, channel->limit)
            : send_all(channel, bytes, CHANNEL_HEADER_SIZE + length, deadline, err);
    free(bytes);
    free(body);
    return result;
}

static bool uses_key(const struct key *key)
{
    return key->text[0] != '\0';
}

struct msg_version handshake_own_version(void)
{
    return (struct msg_version){PROTOCOL_VERSION, UCXTOOL_VERSION};
}

int handshake_decode(struct message *message, enum msg_type type, cJSON *frame, struct error *err)
{
    if (!msg_is(frame, type))
        return msg_unexpected(frame, err);
    if (msg_decode_part(message, MSG_VERSION, frame, err) != 0)
        return -1;
    if (message->version.protocol == PROTOCOL_VERSION)
        return msg_decode(message, type, frame, err);
    error_set_on(err, SIDE_PEER, ERROR_REFUSED,
                 THE_PEER " runs ucxtool %.20s (protocol version %" PRIu64 "), and " THIS_END
                          " runs ucxtool " UCXTOOL_VERSION
                          " (protocol version %d); run one release on both ends",
                 message->version.ucxtool, message->version.protocol, PROTOCOL_VERSION);
    return HANDSHAKE_OTHER_VERSION;
}

/* Deletes the frame. If the ends have a key, all that follows on the channel is TLS. */
static int take_greeting(struct channel *channel, enum msg_type type, cJSON *frame, struct key *key,
                         struct error *err)
{
    struct message message = {0};
    const int result = handshake_decode(&message, type, frame, err);
    cJSON_Delete(frame);
    if (result != 0)
        return result;
    const bool is_server = type == MSG_ANSWER;
    if ((is_server ? message.answer.auth : message.challenge.auth) != uses_key(key))
        return fail_on(err, SIDE_PEER, ERROR_REFUSED,
                       "only one end was given --no-auth; give it to both, or use a key on both");
    return uses_key(key) ? start_tls(channel, key, is_server, err) : 0;
}

/* A server that this end refuses is answered too, so that it can log why. */
static int answer(struct channel *channel, cJSON *challenge, struct key *key, struct error *err)
{
    struct error unsent = {0};
    channel_send(channel,
                 MSG_ENCODE(MSG_ANSWER, .answer = {handshake_own_version(), uses_key(key)}), 0,
                 &unsent);
    const int greeted = take_greeting(channel, MSG_CHALLENGE, challenge, key, err);
    return greeted == 0 && unsent.kind != ERROR_NONE ? error_copy(err, &unsent) : greeted;
}

enum handshake_step handshake_step(const struct channel *channel)
{
    if (!channel->has_spoken)
        return HANDSHAKE_CHALLENGE;
    return channel->tls != NULL && !SSL_is_init_finished(channel->tls) ? HANDSHAKE_PROOF
                                                                       : HANDSHAKE_WELCOME;
}

int handshake_join(struct channel *channel, struct key *key, struct error *err)
{
    struct message welcome;
    cJSON *frame = NULL;
    if (handshake_step(channel) == HANDSHAKE_CHALLENGE) {
        if (channel_read(channel, &frame, err) < 0)
            return -1;
        const int answered = frame == NULL ? 0 : answer(channel, frame, key, err);
        if (answered != 0)
            return answered;
    }
    if (handshake_step(channel) == HANDSHAKE_PROOF && prove_key(channel->tls, err) < 0)
        return -1;
    const int result =
        handshake_step(channel) == HANDSHAKE_WELCOME ? channel_read(channel, &frame, err) : 0;
    if (result <= 0)
        return result;
    channel->limit = CHANNEL_LIMIT;
    const int decoded = msg_decode(&welcome, MSG_WELCOME, frame, err);
    cJSON_Delete(frame);
    return decoded == 0 ? 1 : -1;
}

int handshake_greet(struct channel *channel, const struct key *key, struct error *err)
{
    return channel_send(
        channel, MSG_ENCODE(MSG_CHALLENGE, .challenge = {handshake_own_version(), uses_key(key)}),
        0, err);
}

int handshake_advance(struct channel *channel, struct key *key, struct error *err)
{
    if (channel->tls == NULL) {
        cJSON *answer = NULL;
        const int result = channel_read(channel, &answer, err);
        if (result <= 0)
            return result;
        if (take_greeting(channel, MSG_ANSWER, answer, key, err) != 0)
            return -1;
    }
    return uses_key(key) ? prove_key(channel->tls, err) : 1;
}

int handshake_welcome(struct channel *channel, int64_t timeout, struct error *err)
{
    channel->limit = CHANNEL_LIMIT;
    return channel_send(channel, MSG_ENCODE(MSG_WELCOME), clock_ns() + timeout, err);
}
