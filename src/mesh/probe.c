#include "src/mesh/probe.h"

#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/text.h"
#include "src/config/host.h"
#include "src/control/hello.h"
#include "src/mesh/pairing.h"
#include "src/mesh/rails.h"

/* A dead host has a link in every round, so unless --timeout is given a link is soon given up. */
#define LINK_TIMEOUT_NS (5 * NS_PER_S)

/* A rank's part in the current probes. */
struct part {
    struct probe *probe; /* NULL once the rank is free again */
    bool is_ending;
    int64_t heard_at;
};

struct round {
    const struct prober *prober;
    int64_t timeout;
    size_t busy;
    struct part parts[MESH_MAX_RANKS];
};

const char *probe_device(const struct prober *prober, uint32_t rank)
{
    return prober->rail == NULL ? NULL : json_as_text(cJSON_GetArrayItem(prober->rail, (int)rank));
}

void reading_close(struct reading *reading)
{
    cJSON_Delete(reading->rows);
    cJSON_Delete(reading->fault);
    *reading = (struct reading){0};
}

static void set_fault(struct probe *probe, const char *kind, const char *message)
{
    probe->reading.fault = cJSON_CreateObject();
    json_set_text(probe->reading.fault, "kind", kind);
    json_set_text(probe->reading.fault, "message", message);
}

static bool can_start(const struct prober *prober, struct probe *probe)
{
    const uint32_t ranks[SIDE_COUNT] = {probe->from, probe->to};
    const struct hub *hub = prober->hub;
    if (hub->seats[probe->from].state != SEAT_TAKEN || hub->seats[probe->to].state != SEAT_TAKEN)
        return false;
    for (size_t side = 0; side < SIDE_COUNT && prober->rail != NULL; side++) {
        const char *device = probe_device(prober, ranks[side]);
        const char *obstacle = rails_obstacle(&hub->nodes[ranks[side]], device);
        char message[512] = "";
        if (obstacle == NULL)
            continue;
        text_append(message, sizeof(message), "%s of %s %s", device, hub->seats[ranks[side]].name,
                    obstacle);
        set_fault(probe, error_kind_name(ERROR_PEER), message);
        return false;
    }
    return true;
}

static const char *tls_without_shortcuts(struct memory_choice memory)
{
    if (!memory_is_gpu(memory))
        return "^sm";
    return memory.type == MEMORY_ROCM ? "^sm,rocm_ipc" : "^sm,cuda_ipc";
}

static void start(struct round *round, struct probe *probe)
{
    const struct prober *prober = round->prober;
    struct hub *hub = prober->hub;
    const uint32_t ranks[SIDE_COUNT] = {probe->from, probe->to};
    struct session_options options = {.timeout = round->timeout,
                                      .sleeps = hub->options->end.sleeps,
                                      .tuned = hub->options->end.tuned};
    char cpus[SIDE_COUNT][CPUS_TEXT_SIZE];
    for (size_t side = 0; side < SIDE_COUNT; side++) {
        const struct node *node = &hub->nodes[ranks[side]];
        cJSON *own = options.own_settings[side] = cJSON_Duplicate(node->settings, true);
        options.cpus[side] = group_cpus(hub, ranks[side], cpus[side]);
        options.memory[side] = hub->seats[ranks[side]].memory;
        if (prober->rail != NULL)
            json_set_text(own, "UCX_NET_DEVICES", probe_device(prober, ranks[side]));
        /* Two ranks of one machine would pass the device by. */
        if (prober->rail != NULL && node_setting(node, "UCX_TLS") == NULL)
            json_set_text(own, "UCX_TLS", tls_without_shortcuts(options.memory[side]));
    }
    for (int side = SIDE_PEER; side >= SIDE_LOCAL; side--) {
        const struct interface interface = hello_interface(hub->nodes[ranks[side]].hello);
        hub_tell(hub, ranks[side],
                 pairing_order(prober->plan, &options, (enum side)side, &interface));
        round->parts[ranks[side]] = (struct part){.probe = probe, .heard_at = clock_ns()};
        round->busy++;
    }
    for (size_t side = 0; side < SIDE_COUNT; side++)
        cJSON_Delete(options.own_settings[side]);
}

/* Both agents confirm it, so no frame of this session can reach the next. */
static void end(struct round *round, const struct probe *probe)
{
    const uint32_t ranks[SIDE_COUNT] = {probe->from, probe->to};
    for (size_t side = 0; side < SIDE_COUNT; side++) {
        struct part *part = &round->parts[ranks[side]];
        if (part->probe != NULL && !part->is_ending)
            hub_tell(round->prober->hub, ranks[side], frame_new("unpair"));
        part->is_ending = true;
    }
}

static void take_result(const struct prober *prober, struct probe *probe, cJSON *frame)
{
    const struct hub *hub = prober->hub;
    const uint32_t ranks[SIDE_COUNT] = {probe->from, probe->to};
    const char *const names[SIDE_COUNT] = {hub->seats[probe->from].name,
                                           hub->seats[probe->to].name};
    const cJSON *error = json_get(frame, "error");
    const cJSON *item = NULL;
    char text[1024];
    cJSON_ArrayForEach (item, json_get(frame, "warnings")) {
        frame_name_sides(text, sizeof(text), json_as_text(item), names);
        if (!json_has_text(prober->warned, json_as_text(item)))
            report_warn(hub->report, "from %s to %s, and perhaps others: %s", names[SIDE_LOCAL],
                        names[SIDE_PEER], text);
        json_push_unique(prober->warned, json_as_text(item));
    }
    if (error != NULL || !cJSON_IsArray(json_get(frame, "rows"))) {
        frame_name_sides(text, sizeof(text), json_text(error, "message"), names);
        set_fault(probe, json_text(error, "kind"), text);
        return;
    }
    const struct node *from = &hub->nodes[probe->from];
    const struct node *to = &hub->nodes[probe->to];
    probe->reading.is_internal =
        host_shares_network(json_get(from->hello, "identity"), json_get(to->hello, "identity"));
    probe->reading.rows = cJSON_DetachItemFromObjectCaseSensitive(frame, "rows");
    for (int side = 0; side < SIDE_COUNT; side++) {
        const cJSON *host = cJSON_GetArrayItem(json_get(frame, "hosts"), side);
        json_set_copy(hub->nodes[ranks[side]].host, "gpu", json_get(host, "gpu"));
        if (prober->rail == NULL)
            json_merge(json_get(hub->nodes[ranks[side]].host, "ucx_config"),
                       json_get(host, "ucx_config"));
    }
}

static void take_news(struct round *round, const struct news *news)
{
    struct part *part = &round->parts[news->rank];
    struct probe *probe = part->probe;
    if (probe == NULL)
        return;
    part->heard_at = clock_ns();
    if (news->frame == NULL || (part->is_ending && frame_is(news->frame, "unpaired"))) {
        end(round, probe);
        part->probe = NULL;
        round->busy--;
    } else if (!part->is_ending && frame_is(news->frame, "relay")) {
        hub_tell(round->prober->hub, news->rank == probe->from ? probe->to : probe->from,
                 cJSON_Duplicate(news->frame, true));
    } else if (!part->is_ending && frame_is(news->frame, "measured")) {
        take_result(round->prober, probe, news->frame);
        end(round, probe);
    }
}

/* The end that leads times a session out, unless it is the one that is stuck. */
static void give_up_silent(struct round *round)
{
    for (uint32_t rank = 0; rank < round->prober->hub->size; rank++) {
        const struct part *part = &round->parts[rank];
        if (part->probe == NULL || part->is_ending || part->probe->from != rank ||
            clock_ns() - part->heard_at < 2 * round->timeout)
            continue;
        set_fault(part->probe, error_kind_name(ERROR_PEER),
                  "timed out: the measuring process is stuck");
        end(round, part->probe);
    }
}

int probe_links(const struct prober *prober, struct probe *probes, size_t count, struct error *err)
{
    struct hub *hub = prober->hub;
    struct round round = {.prober = prober,
                          .timeout =
                              hub->options->end.timeout_given ? hub->timeout : LINK_TIMEOUT_NS};
    for (size_t i = 0; i < count; i++)
        if (can_start(prober, &probes[i]))
            start(&round, &probes[i]);
    while (round.busy > 0) {
        struct news news;
        const int result = hub_wait(hub, NULL, 0, clock_ns() + round.timeout / 4, &news, err);
        if (result < 0)
            return -1;
        if (result > 0) {
            take_news(&round, &news);
            cJSON_Delete(news.frame);
        }
        give_up_silent(&round);
    }
    return 0;
}
