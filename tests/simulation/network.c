/* How long operations take. Flows are fluid, and share each port and bottleneck fairly. */
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "tests/simulation/simulation.h"
#include "tests/unit/random.h"

#define DEFAULT_PORT_RATE 12.5e9
#define DEFAULT_LATENCY_NS 2000
#define MEMORY_RATE 50e9
#define WANDER_NS (100 * NS_PER_MS)
#define RETRANSMISSION_NS (200 * NS_PER_MS)
#define OUTLIER_FACTOR 5
#define PACKET_BYTES 1448

uint64_t random_seed;
static struct flow *flows;

/* One direction of a machine's port, or else the bottleneck of a rule. */
struct resource {
    const struct machine *sender, *receiver;
    const char *device;
    const struct rule *rule;
    double bytes_per_s;
};

int64_t network_latency(const struct site *site)
{
    return (int64_t)scenario_value(EFFECT_LATENCY, site, DEFAULT_LATENCY_NS);
}

double network_port_rate(const struct machine *machine, const char *device)
{
    return scenario_value(EFFECT_PORT, &(struct site){machine, .device = device},
                          DEFAULT_PORT_RATE);
}

double network_cpu_share(const struct machine *machine)
{
    return scenario_value(EFFECT_QUOTA, &(struct site){.from = machine}, 1);
}

bool network_is_blocked(const struct site *site)
{
    const struct site back = {site->to,       site->from, site->device,
                              site->settings, site->size, site->traits};
    return scenario_find(EFFECT_CUT, site) != NULL || scenario_find(EFFECT_CUT, &back) != NULL ||
           scenario_find(EFFECT_STALL, site) != NULL ||
           scenario_find(EFFECT_STALL, &back) != NULL ||
           (double)site->size > scenario_value(EFFECT_LARGEST, site, INFINITY);
}

static bool is_blocked(const struct flow *flow)
{
    return network_is_blocked(&flow->site) || scenario_stopped_until(flow->ends[0]) > virtual_now ||
           scenario_stopped_until(flow->ends[1]) > virtual_now;
}

static bool uses(const struct flow *flow, const struct resource *resource)
{
    const struct site *site = &flow->site;
    if (flow->trips > 0 || site->from == site->to)
        return false;
    if (resource->rule != NULL)
        return rule_covers(resource->rule, site);
    return (site->from == resource->sender || site->to == resource->receiver) &&
           strcmp(site->device, resource->device) == 0;
}

enum {
    MOST_RESOURCES = 8
};

static size_t list_resources(const struct site *site,
                             struct resource resources[static MOST_RESOURCES])
{
    size_t count = 0;
    if (site->from == site->to)
        return 0;
    resources[count++] = (struct resource){site->from, NULL, site->device, NULL,
                                           network_port_rate(site->from, site->device)};
    resources[count++] = (struct resource){NULL, site->to, site->device, NULL,
                                           network_port_rate(site->to, site->device)};
    for (const struct rule *rule = scenario_rules(EFFECT_RATE);
         rule != NULL && count < MOST_RESOURCES; rule = rule->next)
        if (rule_is_in_force(rule, virtual_now) && rule_covers(rule, site))
            resources[count++] = (struct resource){.rule = rule, .bytes_per_s = rule->value};
    return count;
}

static double rate_alone(const struct site *site)
{
    struct resource resources[MOST_RESOURCES];
    double rate = MEMORY_RATE;
    for (size_t i = list_resources(site, resources); i-- > 0;)
        rate = fmin(rate, resources[i].bytes_per_s);
    return rate;
}

/* What a flow gets of a resource. Those that are slower elsewhere leave their rest to it. */
static double fair_share(const struct resource *resource)
{
    for (double share = 0;;) {
        double left = resource->bytes_per_s;
        size_t hungry = 0;
        for (const struct flow *flow = flows; flow != NULL; flow = flow->next) {
            if (!uses(flow, resource) || is_blocked(flow))
                continue;
            const double most = rate_alone(&flow->site);
            left -= most < share ? most : 0;
            hungry += most >= share;
        }
        if (hungry == 0 || left / (double)hungry <= share)
            return share;
        share = left / (double)hungry;
    }
}

static double wander_factor(const struct site *site)
{
    const double deviation = scenario_value(EFFECT_WANDER, site, 0);
    static uint64_t salt;
    if (deviation == 0)
        return 1;
    salt = salt != 0 ? salt : (uint64_t)(uniform(&random_seed) * 0x1p53);
    uint64_t seed = (salt + (uint64_t)(virtual_now / WANDER_NS)) * UINT64_C(0x9e3779b97f4a7c15);
    seed ^= seed >> 29;
    return exp(deviation * normal(&seed));
}

static double operation_ns(const struct flow *flow)
{
    const struct site *site = &flow->site;
    const double round_trip = 2 * (double)network_latency(site);
    struct resource resources[MOST_RESOURCES];
    double rate = rate_alone(site);
    for (size_t i = flow->trips > 0 ? 0 : list_resources(site, resources); i-- > 0;)
        rate = fmin(rate, fair_share(&resources[i]));
    const double data_ns = (double)site->size * NS_PER_S / rate;
    const double cpu_share = fmin(network_cpu_share(site->from), network_cpu_share(site->to));
    return scenario_value(EFFECT_SLOWER, site, 1) / cpu_share * wander_factor(site) *
           (flow->trips > 0 ? round_trip + flow->trips * data_ns
                            : fmax(data_ns, round_trip / (double)flow->window));
}

static void interrupt(struct flow *flow)
{
    flow->until = MIN(flow->until, virtual_now);
    task_wake(flow->ends[0], virtual_now);
}

static void interrupt_sharers(const struct flow *flow)
{
    struct resource resources[MOST_RESOURCES];
    for (size_t i = list_resources(&flow->site, resources); i-- > 0;)
        for (struct flow *other = flows; other != NULL; other = other->next)
            if (other != flow && uses(other, &resources[i]))
                interrupt(other);
}

void network_reconsider(void)
{
    for (struct flow *flow = flows; flow != NULL; flow = flow->next)
        interrupt(flow);
    for (pid_t pid = FIRST_PID; task_with_pid(pid) != NULL; pid++)
        task_wake(task_with_pid(pid), virtual_now);
}

void flow_cancel(struct flow *flow)
{
    struct flow **link = &flows;
    while (*link != NULL && *link != flow)
        link = &(*link)->next;
    if (*link == NULL)
        return;
    *link = flow->next;
    flow->until = MIN(flow->until, virtual_now);
    interrupt_sharers(flow);
}

uint64_t flow_progress(const struct flow *flow)
{
    return (uint64_t)(flow->moved + MAX(0, MIN(virtual_now, flow->until) - flow->since));
}

static double draw_batch_factor(const struct site *site)
{
    const double noise = exp(scenario_value(EFFECT_NOISE, site, 0) * normal(&random_seed));
    return uniform(&random_seed) < scenario_value(EFFECT_OUTLIERS, site, 0) ? OUTLIER_FACTOR * noise
                                                                            : noise;
}

/* In a stream, later packets show a loss, so the sender waits only if the second copy is lost. */
static double draw_operations_until_timeout(const struct flow *flow)
{
    const double loss = scenario_value(EFFECT_LOSS, &flow->site, 0);
    const double packets = ceil((double)flow->site.size / PACKET_BYTES);
    if (loss == 0)
        return INFINITY;
    return -log(uniform(&random_seed)) / (packets * (flow->trips > 0 ? 2 * loss : loss * loss));
}

/* Moves up to that many operations, until something changes. Returns how many it has moved. */
static double advance(struct flow *flow, double operations, double factor)
{
    const bool wanders = scenario_find(EFFECT_WANDER, &flow->site) != NULL;
    const int64_t change =
        MIN(scenario_next_change(), wanders ? roundup(virtual_now + 1, WANDER_NS) : NEVER);
    if (is_blocked(flow)) {
        task_wait(change);
        return 0;
    }
    const double each_ns = factor * operation_ns(flow);
    const int64_t needed = (int64_t)fmin(fmax(1, round(operations * each_ns)), 1e18);
    flow->since = virtual_now;
    flow->until = MIN(virtual_now + needed, change);
    task_wait(flow->until);
    const int64_t ns = MIN(virtual_now, flow->until) - flow->since;
    flow->moved += ns;
    flow->until = flow->since;
    return ns == needed ? operations : (double)ns / each_ns;
}

static bool has_failed(const struct flow *flow)
{
    return scenario_find(EFFECT_FAIL, &flow->site) != NULL ||
           (flow->ends[1]->has_ended && !network_is_blocked(&flow->site));
}

bool flow_run(struct flow *flow)
{
    const double factor = draw_batch_factor(&flow->site);
    const int64_t moved_before = flow->moved;
    const double count = (double)flow->count;
    double next_timeout = draw_operations_until_timeout(flow);
    double next_mark = flow->stride == 0 ? (double)INFINITY : (double)flow->stride;
    double done = 0;
    flow->start = virtual_now;
    if (flow->is_first)
        task_sleep((int64_t)scenario_value(EFFECT_COLD, &flow->site, 0));
    flow->next = flows;
    flows = flow;
    interrupt_sharers(flow);
    while (done < count && !has_failed(flow)) {
        const double goal = fmin(count, fmin(next_timeout, next_mark));
        const double moved = advance(flow, goal - done, factor);
        done = moved < goal - done ? done + moved : goal;
        if (done >= next_mark) {
            cJSON_AddItemToArray(flow->marks, cJSON_CreateNumber(done));
            cJSON_AddItemToArray(flow->marks,
                                 cJSON_CreateNumber((double)(virtual_now - flow->start)));
            next_mark += (double)flow->stride;
        }
        if (done >= next_timeout) {
            task_sleep(RETRANSMISSION_NS);
            flow->retransmits++;
            next_timeout += draw_operations_until_timeout(flow);
        }
    }
    if (flow->trips == 0)
        flow->retransmits += (uint64_t)(done * ceil((double)flow->site.size / PACKET_BYTES) *
                                        (scenario_value(EFFECT_LOSS, &flow->site, 0) +
                                         scenario_value(EFFECT_DROPS, &flow->site, 0)));
    flow->end = virtual_now;
    flow->paused = flow->end - flow->start - (flow->moved - moved_before);
    flow_cancel(flow);
    return done >= count;
}
