#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/compiler.h"
#include "src/cluster/channel.h"
#include "src/cluster/message.h"
#include "tests/unit/check.h"

#define BYTES(literal) literal, sizeof(literal) - 1

/* Returns the other end of the socket. */
static int open_pair(struct channel *channel, size_t limit)
{
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    channel_open(channel, ends[0], limit);
    return ends[1];
}

static void frames_arrive_whole_however_they_are_cut(void)
{
    static const char bytes[] = "UCXT\0\0\0\x0c{\"type\":\"a\"}";
    struct channel channel;
    struct error err = {0};
    cJSON *frame = NULL;
    const int other = open_pair(&channel, CHANNEL_PREAUTH_LIMIT);
    for (size_t i = 0; i < sizeof(bytes) - 1; i++) {
        CHECK(channel_read(&channel, &frame, &err) == 0);
        CHECK(write(other, &bytes[i], 1) == 1);
    }
    CHECK(write(other, BYTES(bytes)) == sizeof(bytes) - 1);
    for (int i = 0; i < 2; i++) {
        CHECK(channel_read(&channel, &frame, &err) == 1 && json_is(frame, "type", "a"));
        cJSON_Delete(frame);
    }
    CHECK(channel_await(&channel, clock_ns() + NS_PER_MS, &frame, &err) == 0);
    close(other);
    channel_close(&channel);
}

static void bad_frames_are_refused(void)
{
    static const struct {
        const char *bytes;
        size_t length;
        const char *message;
    } examples[] = {
        {BYTES("G"), "protocol"},
        {BYTES("SSH-2.0-OpenSSH\r\n"), "protocol"},
        {BYTES("UCXT\xff\xff\xff\xff"), "limit"},
        {BYTES("UCXT\0\0\x10\x01"), "limit"},
        {BYTES("UCXT\0\0\0\0"), "JSON"},
        {BYTES("UCXT\0\0\0\x02[]"), "JSON"},
        {BYTES("UCXT\0\0\0\x0a{\"type\":1}"), "JSON"},
        {BYTES("UCXT\0\0\0\x0d{\"type\":\"a\"}x"), "JSON"},
        {BYTES("UCXT\0\0\0\x0d{\"type\":\"a\"}\0"), "JSON"},
        {BYTES("UCXT\0\0\0\x0c{\"type\""), "closed"},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        struct channel channel;
        struct error err = {0};
        cJSON *frame = NULL;
        const int other = open_pair(&channel, CHANNEL_PREAUTH_LIMIT);
        CHECK(write(other, examples[i].bytes, examples[i].length) == (ssize_t)examples[i].length);
        close(other);
        CHECK_OF(examples[i].message, channel_read(&channel, &frame, &err) == -1 && frame == NULL);
        CHECK_OF(err.message, err.kind == ERROR_PEER && strstr(err.message, examples[i].message));
        channel_close(&channel);
    }
}

static void values_round_trip(void)
{
    struct channel reader;
    struct channel writer;
    struct error err = {0};
    channel_open(&writer, open_pair(&reader, CHANNEL_LIMIT), CHANNEL_LIMIT);
    cJSON *frame = MSG_ENCODE(MSG_DONE);
    json_set_u64(frame, "address", UINT64_MAX - 1);
    json_set_text(frame, "text", "caf\xc3\xa9 \xff\x1b[2J\xed\xa0\x80");
    CHECK(channel_send(&writer, frame, NEVER, &err) == 0);
    CHECK(channel_read(&reader, &frame, &err) == 1);
    CHECK(json_u64(frame, "address") == UINT64_MAX - 1);
    CHECK(strcmp(json_text(frame, "text"), "caf\xc3\xa9 ??[2J???") == 0);
    cJSON_Delete(frame);

    /* A peer that never reads fails the write at its deadline. */
    for (int i = 0; i < 1000000 && channel_send(&writer, MSG_ENCODE(MSG_DONE), 0, &err) == 0; i++)
        continue;
    CHECK(err.kind == ERROR_PEER && strstr(err.message, "timed out") != NULL);
    channel_close(&reader);
    channel_close(&writer);
}

int main(void)
{
    frames_arrive_whole_however_they_are_cut();
    bad_frames_are_refused();
    values_round_trip();
    return 0;
}
