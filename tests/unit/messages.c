#include <string.h>

#include "lib/compiler.h"
#include "src/cluster/message.h"
#include "tests/unit/check.h"

static void a_message_survives_the_trip(void)
{
    static const char name[] = "not text: \xff\n";
    struct error err = {0};
    struct message message;
    cJSON *host = cJSON_CreateObject();
    cJSON *frame = MSG_ENCODE(
        MSG_REQUEST, .request = {.hello = {.host = host, .path.timeout_ms = 7},
                                 .command = "put",
                                 .transfer = {.name = name, .size = UINT64_MAX, .has_offset = true},
                                 .has_transfer = true});
    CHECK(msg_decode(&message, MSG_REQUEST, frame, &err) == 0);
    const struct msg_transfer *transfer = &message.request.transfer;
    CHECK(message.request.hello.path.timeout_ms == 7 && message.request.hello.identity == NULL);
    CHECK(message.request.has_transfer && transfer->has_offset && transfer->offset == 0);
    CHECK(strcmp(transfer->name, name) == 0 && transfer->size == UINT64_MAX &&
          transfer->header == NULL);
    cJSON_Delete(frame);
    cJSON_Delete(host);
}

static void bad_members_are_named(void)
{
    static const struct {
        enum msg_type type;
        const char *frame, *expected;
    } examples[] = {
        {MSG_RUN, "{\"type\":\"run\",\"count\":1}", "'peer_count' of the 'run' message is missing"},
        {MSG_RUN, "{\"type\":\"run\",\"count\":null,\"peer_count\":1}",
         "'count' of the 'run' message is missing"},
        {MSG_RUN, "{\"type\":\"run\",\"count\":\"1\",\"peer_count\":1}",
         "'count' of the 'run' message has the wrong type"},
        {MSG_RUN, "{\"type\":\"run\",\"count\":-1,\"peer_count\":1}", "'count'"},
        {MSG_RUN, "{\"type\":\"run\",\"count\":1.5,\"peer_count\":1}", "'count'"},
        {MSG_RUN, "{\"type\":\"run\",\"count\":1,\"peer_count\":1,\"leave_cpu\":true}",
         "'leave_cpu'"},
        {MSG_RUN, "{\"type\":\"row\"}", "unexpected 'row'"},
        {MSG_BEAT, "{\"type\":\"beat\",\"progress\":\"xyz\"}", "'progress'"},
        {MSG_CONNECT, "{\"type\":\"connect\",\"peer\":[]}", "'peer'"},
        {MSG_CONNECT, "{\"type\":\"connect\",\"peer\":{}}", "'worker'"},
        {MSG_SERVE, "{\"type\":\"serve\",\"timeout_ms\":1,\"directory\":\"610062\"}",
         "'directory'"},
        {MSG_SERVE, "{\"type\":\"serve\",\"timeout_ms\":1,\"directory\":\"616\"}", "'directory'"},
        {MSG_COLL_ROW, "{\"type\":\"coll_row\",\"op\":0,\"window\":65537}", "limit of 65536"},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        struct error err = {0};
        struct message message;
        cJSON *frame = cJSON_Parse(examples[i].frame);
        CHECK_OF(examples[i].frame,
                 frame != NULL && msg_decode(&message, examples[i].type, frame, &err) != 0);
        CHECK_OF(err.message, strstr(err.message, examples[i].expected) != NULL);
        cJSON_Delete(frame);
    }
}

static void an_error_changes_sides_but_not_its_arguments(void)
{
    struct error sent = {0};
    struct error seen = {0};
    error_set_because(&sent, ERROR_SYSTEM, CAUSE_UCX, "'%s' is on " THIS_END ", not on " THE_PEER,
                      "this end, the peer");
    error_hint(&sent, "look");
    cJSON *frame = msg_error_frame(&sent);
    CHECK(msg_unexpected(frame, &seen) != 0);
    CHECK_OF(
        seen.message,
        strcmp(seen.message,
               "the peer reports: 'this end, the peer' is on the peer, not on this end; look") ==
            0);
    CHECK(seen.kind == ERROR_SYSTEM && seen.cause == CAUSE_UCX && seen.side == SIDE_PEER &&
          seen.has_hint);
    cJSON_Delete(frame);
}

int main(void)
{
    a_message_survives_the_trip();
    bad_members_are_named();
    an_error_changes_sides_but_not_its_arguments();
    return 0;
}
