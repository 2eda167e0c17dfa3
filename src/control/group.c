#include "src/control/group.h"

#include <stdio.h>
#include <string.h>

#include "lib/clock.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/config/diagnose.h"
#include "src/config/placement.h"
#include "src/control/hello.h"
#include "src/launch/rendezvous.h"

/* When a rank dies, its neighbours lose their connections or abort, and may be the first to say so.
 */
#define GRACE_NS (600 * NS_PER_MS)

enum {
    RANKS_NAMED = 4
};

static int blame(struct hub *hub, uint32_t first, struct error *err)
{
    const struct seat *cause = &hub->seats[first];
    const int64_t deadline = clock_ns() + GRACE_NS;
    struct news news;
    while (cause->blame != BLAME_CERTAIN && hub_wait(hub, NULL, 0, deadline, &news, err) > 0) {
        if (news.frame == NULL && hub->seats[news.rank].blame > cause->blame)
            cause = &hub->seats[news.rank];
        cJSON_Delete(news.frame);
    }
    error_set_on(err, cause->fault.side, cause->fault.kind, "%s", cause->fault.message);
    diagnose_failure(hub->nodes[cause - hub->seats].capabilities, err);
    return -1;
}

static bool is_awaited(const struct seat *seat)
{
    return seat->state == SEAT_TAKEN && seat->reply == NULL;
}

/* A rank that waits for another keeps using the processor, and one that is stuck does not. */
static int explain_stall(struct hub *hub, struct error *err)
{
    const struct figure waited = units_duration((double)hub->timeout);
    char names[1000] = "";
    uint32_t waiting = 0;
    for (uint32_t rank = 0; rank < hub->size; rank++) {
        const struct seat *seat = &hub->seats[rank];
        if (seat->state == SEAT_TAKEN && clock_ns() - seat->heard_at > hub->timeout / 2)
            hub_lose(hub, rank, ERROR_PEER, "is stuck: it was silent for %s", waited.text);
        if (seat->state == SEAT_LOST)
            return blame(hub, rank, err);
    }
    for (uint32_t rank = 0; rank < hub->size; rank++) {
        const struct seat *seat = &hub->seats[rank];
        if (is_awaited(seat) && clock_ns() - seat->ran_at > hub->timeout / 2) {
            hub_lose(hub, rank, ERROR_PEER,
                     "is stuck: nothing moved for %s, and its worker process is stopped, or is "
                     "blocked as in connecting over a dead link, which 'ucxtool mesh' finds",
                     waited.text);
            return blame(hub, rank, err);
        }
        if (is_awaited(seat) && waiting++ < RANKS_NAMED)
            text_append(names, sizeof(names), "%s%s", waiting == 1 ? "" : ", ", seat->name);
    }
    return fail(
        err, ERROR_PEER,
        "timed out: all ranks answer, but nothing moved for %s in %s%s; 'ucxtool mesh' finds "
        "a dead link, --data-ports helps behind a firewall, and a long operation of UCC or NCCL "
        "needs a longer --timeout",
        waited.text, names, waiting > RANKS_NAMED ? " and more" : "");
}

static int collect(struct group *group, struct error *err)
{
    struct hub *hub = &group->hub;
    hub->moved_at = clock_ns();
    for (uint32_t rank = 0; rank < hub->size;) {
        struct news news;
        if (!is_awaited(&hub->seats[rank])) {
            rank++;
            continue;
        }
        const int result = hub_wait(hub, NULL, 0, hub->moved_at + hub->timeout, &news, err);
        if (result < 0)
            return -1;
        if (result == 0 && clock_ns() >= hub->moved_at + hub->timeout) {
            if (group->needs_all)
                return explain_stall(hub, err);
            hub_lose(hub, rank, ERROR_PEER, "is stuck: its worker process did not answer");
        } else if (result > 0 && news.frame != NULL) {
            hub->moved_at = clock_ns();
            cJSON_Delete(hub->seats[news.rank].reply);
            hub->seats[news.rank].reply = news.frame;
        } else if (result > 0 && group->needs_all) {
            return blame(hub, news.rank, err);
        }
    }
    return 0;
}

int group_order(struct group *group, rank_order_maker *make, const void *context, struct error *err)
{
    struct hub *hub = &group->hub;
    for (uint32_t rank = 0; rank < hub->size; rank++)
        if (hub->seats[rank].state == SEAT_TAKEN)
            hub_tell(hub, rank, make(hub, rank, context));
    for (uint32_t rank = 0; rank < hub->size; rank++) {
        cJSON_Delete(hub->seats[rank].reply);
        hub->seats[rank].reply = NULL;
    }
    return collect(group, err);
}

static cJSON *copy_order(const struct hub *hub, uint32_t rank, const void *order)
{
    (void)hub, (void)rank;
    return cJSON_Duplicate(order, true);
}

int group_order_all(struct group *group, cJSON *order, struct error *err)
{
    const int result = group_order(group, copy_order, order, err);
    cJSON_Delete(order);
    return result;
}

/* A rank that someone else has started has options of its own. */
static bool has_own_options(const struct node *node)
{
    return json_get(node->hello, "settings") != NULL;
}

const char *group_cpus(const struct hub *hub, uint32_t rank, char text[static CPUS_TEXT_SIZE])
{
    const struct node *node = &hub->nodes[rank];
    const char *list = has_own_options(node) ? cJSON_GetStringValue(json_get(node->hello, "cpus"))
                                             : hub->options->end.cpus[SIDE_LOCAL];
    return list == NULL
               ? NULL
               : cpus_share(list, hub->seats[rank].local_rank, hub->seats[rank].local_ranks, text);
}

void group_start_runners(struct group *group)
{
    struct hub *hub = &group->hub;
    char cpus[CPUS_TEXT_SIZE];
    for (uint32_t rank = 0; rank < hub->size; rank++) {
        if (hub->seats[rank].state != SEAT_TAKEN)
            continue;
        cJSON *frame = frame_new("start");
        json_set_copy(frame, "settings", hub->nodes[rank].settings);
        json_set_text(frame, "cpus", group_cpus(hub, rank, cpus));
        hub_tell(hub, rank, frame);
    }
}

int group_stop_runners(struct group *group, struct error *err)
{
    const struct hub *hub = &group->hub;
    cJSON *told = cJSON_CreateArray();
    const int result = group_order_all(group, frame_new("stop"), err);
    for (const struct seat *seat = hub->seats; seat < hub->seats + hub->size; seat++) {
        const cJSON *line = NULL;
        cJSON_ArrayForEach (line, json_get(seat->reply, "log")) {
            if (!json_has_text(told, json_as_text(line)))
                report_warn(hub->report, "UCX on %s: %s", seat->name, json_as_text(line));
            json_push_unique(told, json_as_text(line));
        }
    }
    cJSON_Delete(told);
    return result;
}

/* Ranks that reach the hub over loopback must reach the others as the hub does. */
static void settle_interfaces(struct hub *hub)
{
    const struct interface *outward = NULL;
    for (const struct seat *seat = hub->seats; seat < hub->seats + hub->size; seat++)
        if (seat->state == SEAT_TAKEN && strcmp(seat->hub_interface.name, "lo") != 0)
            outward = &seat->hub_interface;
    for (struct node *node = hub->nodes; node < hub->nodes + hub->size && outward != NULL; node++)
        if (json_is(node->hello, "interface", "lo"))
            hello_tell_way(node->hello, outward, hub->timeout);
}

static void enter_rank(struct hub *hub, uint32_t rank)
{
    const struct session_options *end = &hub->options->end;
    struct node *node = &hub->nodes[rank];
    struct seat *seat = &hub->seats[rank];
    char text[CPUS_TEXT_SIZE];
    for (uint32_t other = 0; other < hub->size; other++) {
        const bool beside = node_shares_machine(node, &hub->nodes[other]);
        seat->local_rank += beside && other < rank;
        seat->local_ranks += beside;
    }
    node->host = report_add_host(hub->report, cJSON_Duplicate(json_get(node->hello, "host"), true));
    snprintf(text, sizeof(text), "rank %u", rank);
    json_set_text(node->host, "role", text);
    json_set_count(node->host, "rank", rank);
    json_set_count(node->host, "local_rank", seat->local_rank);
    const char *cpus = group_cpus(hub, rank, text);
    if (cpus != NULL)
        json_set_text(node->host, "affinity", cpus);
    node_begin(node, end->settings,
               has_own_options(node) ? json_get(node->hello, "settings")
                                     : end->own_settings[SIDE_LOCAL]);
    seat->memory = end->memory[SIDE_LOCAL];
    placement_prepare(node, seat->memory);
}

/* A launcher may show each rank a single GPU, so the count wraps round. */
static void choose_gpu(struct seat *seat, const cJSON *capabilities)
{
    const cJSON *gpu = NULL;
    uint32_t count = 0;
    cJSON_ArrayForEach (gpu, json_get(capabilities, "gpus"))
        count += json_is(gpu, "runtime", gpu_runtime_name(memory_runtime(seat->memory.type)));
    if (seat->memory.device < count)
        seat->memory.device = (seat->memory.device + seat->local_rank) % count;
}

int group_open(struct group *group, const struct group_options *options,
               const struct rank_layout *layout, struct report *report, struct error *err)
{
    struct hub *hub = &group->hub;
    const bool on_gpu = memory_is_gpu(options->end.memory[SIDE_LOCAL]);
    json_set_count(report->root, "ranks", layout->ranks);
    if (hub_open(hub, options, layout, report, err) != 0)
        return -1;
    const int met = rendezvous(hub, layout, group->needs_all, err);
    settle_interfaces(hub);
    for (uint32_t rank = 0; rank < hub->size; rank++)
        if (hub->nodes[rank].hello != NULL)
            enter_rank(hub, rank);
    if (met != 0)
        return -1;

    cJSON *order = frame_new("survey");
    json_set_flag(order, "gpus", on_gpu);
    group_start_runners(group);
    if (group_order_all(group, order, err) != 0)
        return -1;
    for (uint32_t rank = 0; rank < hub->size; rank++) {
        hub->nodes[rank].capabilities = cJSON_Duplicate(hub->seats[rank].reply, true);
        if (on_gpu && hub->seats[rank].state == SEAT_TAKEN)
            choose_gpu(&hub->seats[rank], hub->nodes[rank].capabilities);
    }
    return group_stop_runners(group, err);
}
