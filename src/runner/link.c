#include "src/runner/link.h"

#include <inttypes.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/text.h"
#include "src/control/runner_set.h"
#include "src/measure/plan.h"
#include "src/runner/tcp_sockets.h"

void link_allow_time(struct runner_shm *shm, size_t bytes)
{
    /* A GPU's driver may have to be woken first. */
    const bool has_gpu = access("/dev/nvidiactl", F_OK) == 0 || access("/dev/kfd", F_OK) == 0;
    const int64_t base_ns = (has_gpu ? 30 : 2) * NS_PER_S;
    const int64_t ns_per_byte = 4;
    shm->busy_until = clock_ns() + base_ns + (int64_t)bytes * ns_per_byte;
}

void link_describe(cJSON *reply, const struct worker *worker, const struct buffer *exposed)
{
    json_set_hex(reply, "worker", worker->address.bytes, worker->address.length);
    if (exposed == NULL)
        return;
    json_set_u64(reply, "address", (uintptr_t)exposed->data);
    json_set_hex(reply, "key", exposed->key.bytes, exposed->key.length);
}

/* What is not hex gives a length of 0. */
static struct blob read_blob(const cJSON *object, const char *key)
{
    const char *hex = json_text(object, key);
    struct blob blob = {.length = strlen(hex) / 2};
    blob.bytes = cJSON_malloc(blob.length + 1);
    if (!text_from_hex(blob.bytes, blob.length, hex))
        blob.length = 0;
    return blob;
}

int link_read(struct link *link, const cJSON *peer, struct error *err)
{
    *link =
        (struct link){read_blob(peer, "worker"), read_blob(peer, "key"), json_u64(peer, "address")};
    return link->worker.length == 0 ? fail(err, ERROR_PEER, THE_PEER "'s UCX address is not valid")
                                    : 0;
}

void link_forget(struct link *link)
{
    cJSON_free(link->worker.bytes);
    cJSON_free(link->key.bytes);
    *link = (struct link){0};
}

void link_finish(struct link *link, const struct runner_shm *shm)
{
    link_forget(link);
    tcp_sockets_after_connect(&shm->job);
}

void link_describe_route(cJSON *reply, const struct route *route)
{
    json_set_count(reply, "bounce", route->bounce);
    cJSON *transports = json_set(reply, "transports", cJSON_CreateArray());
    for (size_t i = 0; i < route->count; i++)
        json_push_unique(transports, route->names[i]);
}

/* As count, sum, min and max, then pairs of a bucket's index and its count. */
cJSON *link_pack_histogram(const struct histogram *histogram)
{
    const double totals[] = {(double)histogram->count, (double)histogram->sum,
                             (double)histogram->min, (double)histogram->max};
    cJSON *packed = cJSON_CreateDoubleArray(totals, (int)COUNT_OF(totals));
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        if (histogram->buckets[i] == 0)
            continue;
        cJSON_AddItemToArray(packed, cJSON_CreateNumber((double)i));
        cJSON_AddItemToArray(packed, cJSON_CreateNumber((double)histogram->buckets[i]));
    }
    return packed;
}

void link_read_histogram(struct histogram *histogram, const cJSON *packed)
{
    uint64_t *const totals[] = {&histogram->count, &histogram->sum, &histogram->min,
                                &histogram->max};
    const cJSON *item = packed == NULL ? NULL : packed->child;
    histogram_reset(histogram);
    for (size_t i = 0; i < COUNT_OF(totals) && item != NULL; i++, item = item->next)
        *totals[i] = json_as_count(item);
    for (; item != NULL && item->next != NULL; item = item->next->next)
        histogram->buckets[json_as_count(item) % HISTOGRAM_BUCKETS] = json_as_count(item->next);
}

int link_out_of_turn(const cJSON *order, struct error *err)
{
    return fail(err, ERROR_REFUSED, "the order '%.40s' is unknown or out of turn",
                json_text(order, "type"));
}

int link_check_limits(const cJSON *order, struct error *err)
{
    static const struct {
        const char *key, *noun;
        uint64_t most;
    } limits[] = {
        {"largest", "message size", PLAN_MAX_SIZE},
        {"window", "window", PLAN_MAX_WINDOW},
        {"rigs_on_machine", "count of processes", (uint64_t)SIDE_COUNT * RUNNER_SET_MAX},
    };
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        if (json_number(order, limits[i].key) > (double)limits[i].most)
            return fail(err, ERROR_REFUSED, "the %s of %.15g is over the limit of %" PRIu64,
                        limits[i].noun, json_number(order, limits[i].key), limits[i].most);
    return 0;
}
