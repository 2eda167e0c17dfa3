/* The control connection: its frames, both parts of the handshake, and a served session. */
#include <arpa/inet.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/compiler.h"
#include "src/cluster/channel.h"
#include "src/cluster/message.h"
#include "src/cluster/negotiate.h"
#include "src/cluster/supervisor.h"
#include "src/host/capabilities.h"
#include "src/host/settings.h"
#include "src/listen/server.h"
#include "src/measure/driver.h"
#include "tests/fuzz/fuzz.h"

/* The other end has said all that it will, and stays open to be answered. */
struct wire {
    struct channel channel;
    int other;
};

static struct wire wire_open(size_t limit)
{
    struct wire wire;
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    channel_open(&wire.channel, ends[0], limit);
    wire.other = ends[1];
    return wire;
}

static void wire_close(struct wire *wire)
{
    channel_close(&wire->channel);
    close(wire->other);
}

/* A line that starts with a brace is given a frame's header. The others go as they are. */
static void wire_feed(const struct wire *wire, const uint8_t *data, size_t size)
{
    for (const uint8_t *line = data, *end = data; line < data + size; line = end + 1) {
        end = memchr(line, '\n', (size_t)(data + size - line));
        end = end == NULL ? data + size : end;
        const uint32_t header[] = {htonl(0x55435854), htonl((uint32_t)(end - line))};
        if (*line == '{')
            send(wire->other, header, sizeof(header), 0);
        send(wire->other, line, (size_t)(end - line), 0);
    }
    shutdown(wire->other, SHUT_WR);
}

/* No input has a proof under this key, so none may be let in with it. */
static void shake_hands(const uint8_t *data, size_t size, struct key *key)
{
    struct error err = {0};
    struct wire wire = wire_open(CHANNEL_PREAUTH_LIMIT);
    wire_feed(&wire, data, size);
    if (handshake_advance(&wire.channel, key, &err) > 0)
        REQUIRE(key->text[0] == '\0');
    wire_close(&wire);

    wire = wire_open(CHANNEL_PREAUTH_LIMIT);
    wire_feed(&wire, data, size);
    if (handshake_join(&wire.channel, key, &(struct error){0}) > 0)
        REQUIRE(key->text[0] == '\0');
    wire_close(&wire);
}

/* As a client reads its peer's greeting and capabilities. */
static void settle(const struct msg_hello *hello, cJSON *capabilities)
{
    static const struct session_options options;
    struct report report;
    struct node nodes[SIDE_COUNT];
    const struct node_set set = {nodes, SIDE_COUNT, .options = &options, .report = &report};
    report_open(&report, "info");
    for (enum side side = SIDE_LOCAL; side < SIDE_COUNT; side++) {
        struct node *node = &nodes[side];
        *node = (struct node){side_name(side), side, .is_surveyed = true};
        capabilities_from_json(&node->capabilities, capabilities);
        REQUIRE(node_introduce(node, hello, &(struct error){0}) == 0);
        node_begin(node, NULL, NULL);
    }
    if (negotiate(&set, &(struct error){0}) == 0)
        tuning_apply(&set, TUNING_FOR_BENCH, NULL);
    FOR_EACH_NODE (node, &set) {
        capabilities_report(&node->capabilities, node->host);
        report_host_copy(RECORD_ADD(&report.data, hosts), node->host);
        node_close(node);
    }
    report_conclude(&report, &(struct error){0});
    fuzz_print(report.root);
    report_close(&report);
}

#define LIST_TYPE(type, ...) type,

/* Whatever a decoder accepts must be accepted again after it has been encoded. */
static void decode_as_each_type(const cJSON *frame)
{
    static const enum msg_type types[] = {MSG_EACH(LIST_TYPE)};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        struct message message;
        cJSON *copy = msg_is(frame, types[i]) ? cJSON_Duplicate(frame, true) : NULL;
        if (copy != NULL && msg_decode(&message, types[i], copy, &(struct error){0}) == 0) {
            cJSON *again = msg_encode(&message);
            REQUIRE(msg_decode(&message, types[i], again, &(struct error){0}) == 0);
            cJSON_Delete(again);
        }
        cJSON_Delete(copy);
    }
}

static void read_parts(cJSON *frame)
{
    static struct histogram histogram;
    decode_as_each_type(frame);
    msg_unexpected(frame, &(struct error){0});
    if (cJSON_IsObject(json_get(frame, "settings")))
        settings_check_remote(json_get(frame, "settings"), false, NULL, &(struct error){0});
    if (json_get(frame, "ticks") == NULL)
        return;
    msg_read_histogram(&histogram, json_get(frame, "ticks"));
    latency_of_histogram(&histogram, 1);
}

/* Passes the frames on to `session`, but for those that would start processes. */
static void read_frames(const uint8_t *data, size_t size, const struct wire *session)
{
    struct channel sender;
    struct wire wire = wire_open(CHANNEL_LIMIT);
    cJSON *hello = NULL;
    wire_feed(&wire, data, size);
    channel_open(&sender, session->other, CHANNEL_LIMIT);
    for (cJSON *frame = NULL; channel_read(&wire.channel, &frame, &(struct error){0}) > 0;) {
        read_parts(frame);
        struct message message;
        if (hello != NULL && json_get(frame, "devices") != NULL &&
            msg_decode(&message, MSG_HELLO, hello, &(struct error){0}) == 0)
            settle(&message.hello, frame);
        if (hello == NULL && cJSON_IsObject(json_get(json_get(frame, "host"), "ucx_config")))
            hello = cJSON_Duplicate(frame, true);
        if (msg_is(frame, MSG_START))
            cJSON_Delete(frame);
        else
            channel_send(&sender, frame, 0, &(struct error){0});
    }
    shutdown(session->other, SHUT_WR);
    cJSON_Delete(hello);
    wire_close(&wire);
}

static void serve(struct wire *session)
{
    static struct service service = {.directory = "served"};
    const struct supervisor_options options = {.timeout = NS_PER_S};
    struct report report;
    struct error err = {0};
    if (service.region_count == 0) {
        close(fuzz_directory("served"));
        REQUIRE(service_add_region(&service, "r=4K", &err) == 0 &&
                service_add_handler(&service, "h=true", &err) == 0 &&
                service_open(&service, &err) == 0);
    }
    report_open_served(&report, "");
    server_serve(&service, &session->channel, &options, &report, &err);
    report_conclude(&report, &err);
    fuzz_print(report.root);
    report_close(&report);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    shake_hands(data, size, &(struct key){""});
    shake_hands(data, size, &(struct key){"a key that no seed was made with"});
    struct wire session = wire_open(CHANNEL_LIMIT);
    read_frames(data, size, &session);
    serve(&session);
    wire_close(&session);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    return fuzz_mutate_json(data, size, most, seed);
}
