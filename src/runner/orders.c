#include "src/runner/orders.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "src/base/cpus.h"
#include "src/base/text.h"
#include "src/host/survey.h"
#include "src/peer/channel.h"

enum {
    MAX_UCX_DESCRIPTOR = 1024,
};

static void set_blob(cJSON *object, const char *key, struct blob blob)
{
    char *hex = cJSON_malloc(2 * blob.length + 1);
    text_to_hex(hex, blob.bytes, blob.length);
    json_set_text(object, key, hex);
    cJSON_free(hex);
}

/* Free the bytes with cJSON_free(). What is not hex gives a length of 0. */
static struct blob get_blob(const cJSON *object, const char *key)
{
    const char *hex = json_text(object, key);
    struct blob blob = {.length = strlen(hex) / 2};
    blob.bytes = cJSON_malloc(blob.length + 1);
    if (!text_from_hex(blob.bytes, blob.length, hex))
        blob.length = 0;
    return blob;
}

/* Opening devices and registering `bytes` are single calls to UCX, which give no pulse. */
static void allow_time(struct runner *runner, size_t bytes)
{
    const int64_t base_ns = 2 * NS_PER_S;
    const int64_t ns_per_byte = 4;
    runner->board->busy_until = clock_ns() + base_ns + (int64_t)bytes * ns_per_byte;
}

static int survey(struct runner *runner, const cJSON *order, cJSON *reply, struct error *err)
{
    (void)order;
    allow_time(runner, 0);
    return survey_take(reply, err);
}

static int try_start(struct runner *runner, const cJSON *order, cJSON *reply, struct error *err)
{
    (void)order, (void)reply;
    const struct worker_options options = {.features = mode_tag.features,
                                           .pulse = &runner->board->pulse};
    struct worker worker;
    allow_time(runner, 0);
    const int result = worker_open(&worker, &options, err);
    worker_close(&worker);
    return result;
}

static int open_rig(struct runner *runner, const cJSON *order, cJSON *reply, struct error *err)
{
    const struct rig_options options = {
        .mode = mode_named(json_text(order, "mode")),
        .memory = memory_named(json_text(order, "memory")),
        .largest = json_count(order, "largest"),
        .leads = json_flag(order, "leads"),
        .sleeps = json_flag(order, "sleeps"),
        .huge_pages = json_flag(order, "huge_pages"),
        .pulse = &runner->board->pulse,
    };
    if (options.mode == NULL || options.memory == NULL)
        return fail(err, ERROR_REFUSED, "this release has no mode '%s' on '%s' memory",
                    json_text(order, "mode"), json_text(order, "memory"));
    const size_t all_rigs = rig_footprint(options.largest) * json_count(order, "rigs_on_machine");
    if (options.memory->probe(all_rigs, err) != 0)
        return -1;
    allow_time(runner, all_rigs);
    if (rig_open(&runner->rig, &options, err) != 0)
        return -1;

    set_blob(reply, "worker", runner->rig.worker.address);
    const struct buffer *exposed = rig_exposed(&runner->rig);
    if (exposed != NULL) {
        json_set_u64(reply, "address", (uintptr_t)exposed->data);
        set_blob(reply, "key", exposed->key);
    }
    return 0;
}

/*
 * UCX binds its ports without SO_REUSEADDR, so connections in TIME_WAIT would use up a narrow
 * --data-ports range within a few repeats. A reset leaves none, and loses nothing here: no runner
 * closes before both have drained.
 */
static void close_tcp_by_reset(void)
{
    const struct linger at_once = {.l_onoff = 1};
    for (int fd = RUNNER_BOARD_FD + 1; fd < MAX_UCX_DESCRIPTOR; fd++) {
        int protocol = 0;
        socklen_t length = sizeof(protocol);
        if (getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &length) == 0 &&
            protocol == IPPROTO_TCP)
            setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
    }
}

static int connect_rig(struct runner *runner, const cJSON *order, cJSON *reply, struct error *err)
{
    const cJSON *peer = json_get(order, "peer");
    const struct blob worker = get_blob(peer, "worker");
    const struct blob key = get_blob(peer, "key");
    const int result = worker.length == 0
                           ? fail(err, ERROR_PEER, "the peer's UCX address is not valid")
                           : rig_connect(&runner->rig, worker, json_u64(peer, "address"), key, err);
    cJSON_free(worker.bytes);
    cJSON_free(key.bytes);
    runner->connected = result == 0;
    json_set_count(reply, "round_trip_ns", (uint64_t)runner->rig.round_trip);
    if (getenv("UCX_TCP_PORT_RANGE") != NULL)
        close_tcp_by_reset();
    return result;
}

static int begin_row(struct runner *runner, const cJSON *order, cJSON *reply, struct error *err)
{
    (void)reply;
    const struct rig_row row = {
        .size = json_count(order, "size"),
        .window = (uint32_t)json_count(order, "window"),
        .latency = json_flag(order, "latency"),
        .both_ways = json_flag(order, "both_ways"),
        .seed = json_count(order, "seed"),
    };
    return rig_begin_row(&runner->rig, &row, err);
}

/* As count, sum, min and max, then pairs of a bucket's index and its count. */
static cJSON *pack_ticks(const struct histogram *ticks)
{
    const double totals[] = {(double)ticks->count, (double)ticks->sum, (double)ticks->min,
                             (double)ticks->max};
    cJSON *packed = cJSON_CreateDoubleArray(totals, (int)COUNT_OF(totals));
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        if (ticks->buckets[i] == 0)
            continue;
        cJSON_AddItemToArray(packed, cJSON_CreateNumber((double)i));
        cJSON_AddItemToArray(packed, cJSON_CreateNumber((double)ticks->buckets[i]));
    }
    return packed;
}

void orders_read_ticks(struct histogram *ticks, const cJSON *packed)
{
    uint64_t *const totals[] = {&ticks->count, &ticks->sum, &ticks->min, &ticks->max};
    const cJSON *item = packed == NULL ? NULL : packed->child;
    histogram_reset(ticks);
    for (size_t i = 0; i < COUNT_OF(totals) && item != NULL; i++, item = item->next)
        *totals[i] = json_as_count(item);
    for (; item != NULL && item->next != NULL; item = item->next->next)
        ticks->buckets[json_as_count(item) % HISTOGRAM_BUCKETS] = json_as_count(item->next);
}

static int run_batch(struct runner *runner, const cJSON *order, cJSON *reply, struct error *err)
{
    struct batch batch = {.count = json_count(order, "count"),
                          .peer_count = json_count(order, "peer_count")};
    if (json_get(order, "leave_cpu") != NULL)
        cpus_leave(json_count(order, "leave_cpu"));

    const int64_t began = clock_ns();
    const int64_t cpu_before = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    if (rig_run(&runner->rig, &batch, &runner->ticks, err) != 0)
        return -1;
    const int64_t cpu_used = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_before;
    json_set_real(reply, "cpu_share", (double)cpu_used / (double)(clock_ns() - began));
    json_set_real(reply, "cpu", sched_getcpu());
    json_set_u64(reply, "start", (uint64_t)batch.start);
    json_set_u64(reply, "end", (uint64_t)batch.end);
    if (runner->rig.row.latency && runner->rig.leads)
        json_set(reply, "ticks", pack_ticks(&runner->ticks));
    return 0;
}

static int verify_row(struct runner *runner, const cJSON *order, cJSON *reply, struct error *err)
{
    (void)order;
    struct route route;
    if (rig_verify(&runner->rig, &route, err) != 0)
        return -1;
    cJSON *transports = json_set(reply, "transports", cJSON_CreateArray());
    for (size_t i = 0; i < route.count; i++)
        json_push_unique(transports, route.names[i]);
    return 0;
}

static int drain(struct runner *runner, const cJSON *order, cJSON *reply, struct error *err)
{
    (void)order, (void)reply;
    return rig_drain(&runner->rig, err);
}

enum stage {
    STAGE_NEW,
    STAGE_OPEN,
    STAGE_CONNECTED,
    STAGE_IN_ROW,
};

static const struct {
    const char *type;
    enum stage earliest, latest;
    int (*carry_out)(struct runner *runner, const cJSON *order, cJSON *reply, struct error *err);
} orders[] = {
    {"survey", STAGE_NEW, STAGE_NEW, survey},
    {"try", STAGE_NEW, STAGE_NEW, try_start},
    {"open", STAGE_NEW, STAGE_NEW, open_rig},
    {"connect", STAGE_OPEN, STAGE_OPEN, connect_rig},
    {"row", STAGE_CONNECTED, STAGE_IN_ROW, begin_row},
    {"run", STAGE_IN_ROW, STAGE_IN_ROW, run_batch},
    {"verify", STAGE_IN_ROW, STAGE_IN_ROW, verify_row},
    {"drain", STAGE_CONNECTED, STAGE_IN_ROW, drain},
};

static enum stage stage_of(const struct runner *runner)
{
    if (runner->connected)
        return runner->rig.row.size == 0 ? STAGE_CONNECTED : STAGE_IN_ROW;
    return runner->rig.mode == NULL ? STAGE_NEW : STAGE_OPEN;
}

int orders_carry_out(struct runner *runner, const cJSON *order, cJSON *reply, struct error *err)
{
    const enum stage stage = stage_of(runner);
    for (size_t i = 0; i < COUNT_OF(orders); i++) {
        if (!frame_is(order, orders[i].type) || stage < orders[i].earliest ||
            stage > orders[i].latest)
            continue;
        const int result = orders[i].carry_out(runner, order, reply, err);
        runner->board->busy_until = 0;
        return result;
    }
    return fail(err, ERROR_REFUSED, "the order '%.40s' is unknown or out of turn",
                json_text(order, "type"));
}
