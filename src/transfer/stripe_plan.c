#include "src/transfer/stripe_plan.h"

#include <math.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "src/base/cpus.h"
#include "src/base/text.h"
#include "src/host/hardware.h"
#include "src/host/quota.h"

/* In bytes a second: what one stripe surely moves, and the rate of a port that reports none. */
#define TCP_STRIPE_RATE 1e9
#define STRIPE_RATE 2e9
#define UNKNOWN_PORT_RATE 12.5e9

/* What a further stripe adds to the start, and what each file costs the stripe that has it. */
#define STRIPE_SECONDS 10e-3
#define ENTRY_SECONDS 25e-6

#define BYTES_WORTH_A_RAIL (UINT64_C(4) << 20)

/* What must be left of a limit for each stripe. Most of that stays free for other transfers. */
#define MEMORY_PER_STRIPE 256e6
enum {
    TASKS_PER_STRIPE = 32,
    DESCRIPTORS_PER_STRIPE = 16,
    PORTS_PER_STRIPE = 8,
};

/* More stripes than this gain nothing from one machine's memory, or from its file system. */
enum {
    MOST_LOCAL_STRIPES = 8
};

uint32_t stripe_plan_fit_limits(uint32_t most)
{
    struct rlimit files = {0};
    struct rlimit tasks = {0};
    if (most == 1)
        return most;
    getrlimit(RLIMIT_NOFILE, &files);
    getrlimit(RLIMIT_NPROC, &tasks);
    double room = fmin(most, (double)files.rlim_max / DESCRIPTORS_PER_STRIPE);
    room = fmin(room, fmin((double)tasks.rlim_cur, quota_tasks("/proc/self")) / TASKS_PER_STRIPE);
    return (uint32_t)fmax(1, fmin(room, quota_memory("/proc/self") / MEMORY_PER_STRIPE));
}

/* It may be less than one. */
static double free_cores(const struct node *node)
{
    const struct capabilities *own = &node->capabilities;
    cpu_set_t cpus;
    cpus_parse(or_empty(node->host->affinity), &cpus, &(struct error){0});
    const double allowed = fmin(CPU_COUNT(&cpus), (double)own->idle_cores);
    return fmin(allowed, own->has.quota_cores ? own->quota_cores : allowed) /
           MAX(1, node->local_ranks);
}

size_t stripe_plan_spare_cores(const struct node *node, uint32_t stripes)
{
    return (size_t)fmax(0, free_cores(node) / stripes - 1);
}

/* Each stripe takes a port of --data-ports. */
static double room_in_ports(const struct node *node)
{
    const char *range = node_setting(node, "UCX_TCP_PORT_RANGE");
    char *end = NULL;
    const double first = strtod(or_empty(range), &end);
    if (!(first > 0))
        return INFINITY;
    return *end == '-' ? (strtod(end + 1, NULL) + 1 - first) / PORTS_PER_STRIPE : 1;
}

/* Without rails, the stripes share one path of UCX's choice. */
static double rail_rate(const struct stripe_facts *facts, size_t rail)
{
    if (facts->rail_count == 0)
        return MOST_LOCAL_STRIPES * STRIPE_RATE;
    return facts->rail_rates[rail] > 0 ? facts->rail_rates[rail] : UNKNOWN_PORT_RATE;
}

/*
 * Stripes have equal shares, so the slowest sets the time. Each gets the rail on which it is
 * fastest, and `rates` gets that rate, which is the slowest so far.
 */
static void deal(const struct stripe_facts *facts, size_t *rail_of, double *rates)
{
    double dealt[MAX_RAILS] = {0};
    for (size_t stripe = 0; stripe < JOB_MAX_STRIPES; stripe++) {
        size_t best = 0;
        for (size_t rail = 1; rail < facts->rail_count; rail++)
            if (rail_rate(facts, rail) / (dealt[rail] + 1) >
                rail_rate(facts, best) / (dealt[best] + 1))
                best = rail;
        rail_of[stripe] = best;
        rates[stripe] = rail_rate(facts, best) / ++dealt[best];
    }
}

static double estimate_seconds(const struct stripe_facts *facts, const double *rates,
                               uint32_t count)
{
    const double bytes = (double)facts->bytes;
    const double work = bytes / count / (facts->is_tcp ? TCP_STRIPE_RATE : STRIPE_RATE) +
                        (double)facts->entries * ENTRY_SECONDS / MIN(count, MOST_LOCAL_STRIPES);
    const double limited = facts->most_bytes_per_s > 0 ? bytes / facts->most_bytes_per_s : 0;
    return count * STRIPE_SECONDS + fmax(work, fmax(bytes / count / rates[count - 1], limited));
}

/*
 * There are several tcp rails only if somebody has chosen them, and virtual ones are often far
 * slower than they report. So they get a stripe each, even if the cores seem too few.
 */
struct stripe_plan stripe_plan_choose(const struct stripe_facts *facts)
{
    struct stripe_plan plan = {.count = facts->most};
    double rates[JOB_MAX_STRIPES];
    deal(facts, plan.rail_of, rates);
    if (facts->is_forced)
        return plan;
    const bool takes_all = facts->is_tcp && facts->most_bytes_per_s == 0;
    const uint64_t least =
        takes_all ? MIN(facts->rail_count, facts->bytes / BYTES_WORTH_A_RAIL) : 1;
    plan.count = (uint32_t)MAX(1, MIN(facts->most, least));
    for (uint32_t count = plan.count + 1; count <= fmin(facts->most, facts->cores); count++)
        if (estimate_seconds(facts, rates, count) < estimate_seconds(facts, rates, plan.count))
            plan.count = count;
    return plan;
}

static void add_nodes(struct stripe_facts *facts, const struct node_set *set,
                      const struct rails *rails)
{
    facts->cores = INFINITY;
    facts->rail_count = rails->count;
    facts->is_tcp = rails->count > 0 && text_is(rails->devices[0][0]->kind, "tcp");
    FOR_EACH_NODE (node, set) {
        const double room = memory_is_gpu(node->memory) ? 1 : room_in_ports(node);
        if (!facts->is_forced)
            facts->most = (uint32_t)fmax(1, fmin(facts->most, room));
        facts->cores = fmin(facts->cores, free_cores(node));
        for (size_t rail = 0; rail < rails->count; rail++) {
            const double rate = rails->devices[node - set->nodes][rail]->link_bytes_per_s;
            if (rate > 0 && (facts->rail_rates[rail] == 0 || rate < facts->rail_rates[rail]))
                facts->rail_rates[rail] = rate;
        }
    }
}

uint32_t stripe_plan_make(const struct node_set *set, struct stripe_facts facts)
{
    if (facts.most == 1)
        return 1;
    const struct rails rails = devices_match_rails(set);
    add_nodes(&facts, set, &rails);
    const struct stripe_plan plan = stripe_plan_choose(&facts);
    for (size_t node = 0; node < set->count && rails.count > 0 && plan.count > 1; node++)
        for (size_t stripe = 0; stripe < plan.count; stripe++)
            texts_add(&set->nodes[node].stripe_devices,
                      rails.devices[node][plan.rail_of[stripe]]->name);
    free(rails.devices);
    return plan.count;
}

static const struct report_device *device_of(const struct node *node, size_t stripe)
{
    return device_named(&node->capabilities.devices, or_empty(node_stripe_device(node, stripe)));
}

/* Beside an RDMA port, UCX keeps the tcp device that it would have had to fall back on. */
cJSON *stripe_plan_settings(const struct node *node, size_t stripe)
{
    cJSON *settings = cJSON_Duplicate(node->settings, true);
    const struct report_device *device = device_of(node, stripe);
    const char *control = node->interface.name;
    if (device == NULL)
        return settings;
    const bool has_spare = text_is(device->kind, "rdma") && node_may_use_on(node, "tcp", control);
    json_set_text(settings, "UCX_NET_DEVICES",
                  has_spare ? phrase_of("%s,%s", device->name, control).text : device->name);
    return settings;
}

void stripe_plan_place(const struct node *node, size_t stripe, struct msg_open_stripe *order)
{
    const struct report_device *device = device_of(node, stripe);
    order->has_numa_node = device != NULL && device->has.numa_node;
    if (!order->has_numa_node)
        return;
    order->numa_node = device->numa_node;
    for (size_t earlier = 0; earlier < stripe; earlier++) {
        const struct report_device *other = device_of(node, earlier);
        order->numa_neighbours += other->has.numa_node && other->numa_node == device->numa_node;
    }
}
