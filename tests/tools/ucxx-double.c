/*
 * Speaks as a UCXX or ucx-py endpoint does, with no code of ucxtool's.
 *
 * usage: ucxx-double listen|connect short|long tag|am PORT [USER_TAG]
 *
 * After the hello it sends "plain\n". By tag it then sends a multi-buffer message of 150 numbered
 * lines. It prints the one message that it receives, and closes. A listener writes the file "port".
 */
#include <arpa/inet.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <openssl/sha.h>
#include <ucp/api/ucp.h>

enum {
    FRAMES = 150,
    FRAME_SIZE = 4,
    IN_HEADER = 100,
    PATIENCE_S = 60,
};

static ucp_worker_h worker;
static ucp_ep_h endpoint;
static ucp_conn_request_h client;
static bool has_received;
static const ucp_request_param_t plain;

static void require(bool condition, const char *what)
{
    if (condition)
        return;
    fprintf(stderr, "ucxx-double: %s failed\n", what);
    _exit(EXIT_FAILURE);
}

static void finish(ucs_status_ptr_t request, const char *what)
{
    while (UCS_PTR_IS_PTR(request) && ucp_request_check_status(request) == UCS_INPROGRESS)
        ucp_worker_progress(worker);
    require(request == NULL ||
                (UCS_PTR_IS_PTR(request) && ucp_request_check_status(request) == UCS_OK),
            what);
}

static uint64_t hash(const uint64_t *values, size_t count)
{
    char text[64];
    uint8_t digest[SHA_DIGEST_LENGTH];
    uint64_t result = 0;
    if (count == 1)
        snprintf(text, sizeof(text), "(%" PRIu64 ",)", values[0]);
    else
        snprintf(text, sizeof(text), "(%" PRIu64 ", %" PRIu64 ")", values[0], values[1]);
    SHA1((const uint8_t *)text, strlen(text), digest);
    for (size_t i = 0; i < sizeof(result); i++)
        result = result << 8 | digest[i];
    return result;
}

static void on_client(ucp_conn_request_h request, void *context)
{
    (void)context;
    client = request;
}

static void on_error(void *context, ucp_ep_h handle, ucs_status_t status)
{
    (void)context, (void)handle, (void)status;
}

static ucs_status_t on_am(void *context, const void *header, size_t header_length, void *data,
                          size_t length, const ucp_am_recv_param_t *params)
{
    (void)context;
    require(header_length >= 5 && memcmp(header, "\0\0\0\0", 5) == 0, "the header");
    require((params->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP) != 0, "the reply endpoint");
    has_received = fwrite(data, 1, length, stdout) == length;
    return UCS_OK;
}

static void open_worker(void)
{
    const ucp_params_t params = {UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG | UCP_FEATURE_STREAM | UCP_FEATURE_AM};
    const ucp_am_handler_param_t handler = {
        UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB, .cb = on_am};
    ucp_context_h context = NULL;
    require(ucp_init(&params, NULL, &context) == UCS_OK &&
                ucp_worker_create(context, &(const ucp_worker_params_t){0}, &worker) == UCS_OK &&
                ucp_worker_set_am_recv_handler(worker, &handler) == UCS_OK,
            "starting UCX");
}

static void await_client(ucs_sock_addr_t address)
{
    const ucp_listener_params_t params = {UCP_LISTENER_PARAM_FIELD_SOCK_ADDR |
                                              UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
                                          address, .conn_handler = {on_client, NULL}};
    ucp_listener_attr_t bound = {.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};
    ucp_listener_h listener = NULL;
    FILE *file = fopen("port.new", "we");
    require(file != NULL && ucp_listener_create(worker, &params, &listener) == UCS_OK &&
                ucp_listener_query(listener, &bound) == UCS_OK,
            "listening");
    fprintf(file, "%u\n", ntohs(((const struct sockaddr_in *)&bound.sockaddr)->sin_port));
    require(fclose(file) == 0 && rename("port.new", "port") == 0, "writing the port");
    while (client == NULL)
        ucp_worker_progress(worker);
}

static void open_endpoint(bool listens, uint16_t port)
{
    const struct sockaddr_in loopback = {AF_INET, htons(port),
                                         .sin_addr = {htonl(INADDR_LOOPBACK)}};
    ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER |
                      (listens ? UCP_EP_PARAM_FIELD_CONN_REQUEST
                               : UCP_EP_PARAM_FIELD_FLAGS | UCP_EP_PARAM_FIELD_SOCK_ADDR),
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {on_error, NULL},
        .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
        .sockaddr = {(const struct sockaddr *)&loopback, sizeof(loopback)}};
    if (listens)
        await_client(params.sockaddr);
    params.conn_request = client;
    require(ucp_ep_create(worker, &params, &endpoint) == UCS_OK, "connecting");
}

/* Returns the peer's tag. */
static uint64_t greet(bool listens, size_t words, uint64_t own_tag)
{
    const ucp_request_param_t whole = {UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags = UCP_STREAM_RECV_FLAG_WAITALL};
    uint64_t own[3] = {own_tag, own_tag + 1};
    uint64_t peer[3] = {0};
    size_t length = 0;
    own[words - 1] = hash(own, words - 1);
    if (listens)
        finish(ucp_stream_send_nbx(endpoint, own, words * sizeof(*own), &plain), "the hello");
    finish(ucp_stream_recv_nbx(endpoint, peer, words * sizeof(*peer), &length, &whole),
           "the hello");
    if (!listens)
        finish(ucp_stream_send_nbx(endpoint, own, words * sizeof(*own), &plain), "the hello");
    require(peer[words - 1] == hash(peer, words - 1), "the checksum of the hello");
    return peer[0];
}

static void send_frames(uint64_t tag)
{
    for (size_t first = 0; first < FRAMES; first += IN_HEADER) {
        const uint64_t count = FRAMES - first < IN_HEADER ? FRAMES - first : IN_HEADER;
        uint8_t header[1 + 8 + IN_HEADER * (4 + 8)] = {first + count < FRAMES};
        memcpy(header + 1, &count, sizeof(count));
        for (size_t i = 0; i < count; i++)
            memcpy(header + 1 + 8 + (size_t)IN_HEADER * 4 + i * 8, &(const uint64_t){FRAME_SIZE},
                   8);
        finish(ucp_tag_send_nbx(endpoint, header, sizeof(header), tag, &plain), "a header");
    }
    for (unsigned i = 1; i <= FRAMES; i++) {
        char line[16];
        snprintf(line, sizeof(line), "%03u\n", i);
        finish(ucp_tag_send_nbx(endpoint, line, FRAME_SIZE, tag, &plain), "a frame");
    }
}

static void talk_by_tag(uint64_t own_tag, uint64_t peer_tag)
{
    static char text[1024];
    finish(ucp_tag_send_nbx(endpoint, "plain\n", 6, peer_tag, &plain), "a message");
    send_frames(peer_tag);
    finish(ucp_tag_recv_nbx(worker, text, sizeof(text) - 1, own_tag, UINT64_MAX, &plain),
           "receiving");
    fputs(text, stdout);
}

static void talk_by_am(void)
{
    const ucp_request_param_t params = {UCP_OP_ATTR_FIELD_FLAGS, .flags = UCP_AM_SEND_FLAG_REPLY};
    finish(ucp_am_send_nbx(endpoint, 0, "\0\0\0\0", 5, "plain\n", 6, &params), "a message");
    while (!has_received)
        ucp_worker_progress(worker);
}

int main(int argc, char **argv)
{
    require(argc == 5 || argc == 6, "reading the arguments");
    const bool listens = strcmp(argv[1], "listen") == 0;
    uint64_t tags[2][2] = {{42}};
    alarm(PATIENCE_S);
    require(hash(tags[0], 1) == 0x1a37bc94421b0d77, "the known hash of (42,)");
    open_worker();
    open_endpoint(listens, (uint16_t)strtoul(argv[4], NULL, 10));
    tags[1][0] = greet(listens, strcmp(argv[2], "long") == 0 ? 3 : 2, tags[0][0]);
    for (size_t end = 0; end < 2 && argc == 6; end++) {
        tags[end][1] = strtoull(argv[5], NULL, 10);
        tags[end][0] = hash(tags[end], 2);
    }
    if (strcmp(argv[3], "tag") == 0)
        talk_by_tag(tags[0][0], tags[1][0]);
    else
        talk_by_am();
    fflush(stdout);
    for (ucs_status_ptr_t closing = ucp_ep_close_nbx(endpoint, &plain);
         UCS_PTR_IS_PTR(closing) && ucp_request_check_status(closing) == UCS_INPROGRESS;)
        ucp_worker_progress(worker);
    _exit(EXIT_SUCCESS);
}
