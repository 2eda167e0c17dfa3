#include "src/measure/checks.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "src/base/cpus.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/cluster/devices.h"
#include "src/cluster/negotiate.h"
#include "src/host/capabilities.h"
#include "src/host/hardware.h"
#include "src/host/settings.h"

#define WIDE_SPREAD 0.25

static const char *name_of(const struct result *row)
{
    if (row->has.op)
        return row->op;
    return row->has.from ? row->id : or_empty(row->mode);
}

/* How many of the row's transports are in the list `wanted`. */
static size_t count_matches(const struct result *row, const char *wanted)
{
    size_t count = 0;
    FOR_EACH (transport, &row->transports)
        count += text_list_matches(wanted, *transport, transport_matches);
    return count;
}

static void check_transport(const struct result_list *rows, const char *expected, struct error *err)
{
    const struct result *first = NULL;
    size_t misses = 0;
    FOR_EACH (row, rows) {
        const size_t count = row->transports.count;
        if (count > 0 && count_matches(row, expected) == count)
            continue;
        if (misses++ == 0)
            first = row;
    }
    if (first == NULL)
        return;
    char used[256];
    texts_join(&first->transports, " + ", used, sizeof(used));
    error_add_miss(err,
                   "expected the transport %s, but %s at %s went over %s (%zu of %zu rows differ)",
                   expected, name_of(first), units_size(first->size_bytes).text,
                   used[0] == '\0' ? "an unknown one" : used, misses, rows->count);
}

static const char *why_not_direct(const struct result *row)
{
    if (row->staged)
        return "was staged through it";
    if (row->has.gpu_direct)
        return "was copied through it by UCX";
    if (text_is(row->mem, "host") && (text_is(row->peer_mem, "host") || row->has.op))
        return "used no GPU memory";
    return "is not known to have: UCX does not tell";
}

static void check_direct(const struct result_list *rows, struct error *err)
{
    const struct result *first = NULL;
    size_t misses = 0;
    FOR_EACH (row, rows)
        if (!row->gpu_direct && misses++ == 0)
            first = row;
    if (first != NULL)
        error_add_miss(
            err,
            "expected GPU data to bypass host memory, but %s at %s %s (%zu of %zu rows differ)",
            name_of(first), units_size(first->size_bytes).text, why_not_direct(first), misses,
            rows->count);
}

void checks_expected(const struct result_list *rows, const struct expectations *expected,
                     struct error *err)
{
    if (expected->transport != NULL)
        check_transport(rows, expected->transport, err);
    if (expected->direct)
        check_direct(rows, err);
}

/* Returns the row's figure that the limit is about, as it is reported, in the unit of the bound. */
static double limited_figure(const struct result *row, const struct limit *limit)
{
    if (limit->kind == LIMIT_BANDWIDTH)
        return json_round(row->has.busbw_bytes_per_s ? row->busbw_bytes_per_s
                                                     : row->bandwidth_bytes_per_s);
    return 1e3 * json_round(limit->kind == LIMIT_P99 ? row->latency_us.p99 : row->latency_us.p50);
}

static const char *limited_noun(const struct result *row, const struct limit *limit)
{
    if (limit->kind == LIMIT_BANDWIDTH)
        return row->has.busbw_bytes_per_s ? "bus bandwidth" : "bandwidth";
    return limit->kind == LIMIT_P99 ? "p99 latency" : "p50 latency";
}

static bool is_met(const struct result *row, const struct limit *limit)
{
    const double figure = limited_figure(row, limit);
    return limit->kind == LIMIT_BANDWIDTH ? figure >= limit->bound : figure <= limit->bound;
}

static void add_outcome(struct result *row, const char *option, struct figure bound, bool met,
                        const char *message, struct error *err)
{
    struct result_limit *outcome = RECORD_ADD(row, limits);
    RECORD_SET(outcome, option, option);
    RECORD_SET(outcome, bound, bound.text);
    RECORD_SET(outcome, met, met);
    RECORD_SET(outcome, message, message);
    if (!met)
        error_add_miss(err, "%s", message);
}

void checks_limit(struct result *row, const struct limit *limit, struct error *err)
{
    const bool on_latency = limit->kind != LIMIT_BANDWIDTH;
    const bool met = is_met(row, limit);
    struct figure (*const format)(double) = on_latency ? units_duration : units_rate;
    char message[1200];
    snprintf(message, sizeof(message), "%s has a %s of %s, %s%s the limit of %s", row->id,
             limited_noun(row, limit), format(limited_figure(row, limit)).text, met ? "not " : "",
             on_latency ? "above" : "below", format(limit->bound).text);
    add_outcome(row, limit_option(limit->kind), format(limit->bound), met, message, err);
}

static void check_stalls(struct result *row, int64_t max_stall, struct error *err)
{
    const struct figure bound = units_duration((double)max_stall);
    const struct result_stall *longest = result_longest_stall(&row->stalls);
    const bool met = longest == NULL || 1e9 * longest->seconds <= (double)max_stall;
    char message[1200];
    if (!met)
        snprintf(message, sizeof(message), "%s stalled for %s at %s, above the limit of %s",
                 row->id, units_duration(1e9 * longest->seconds).text, longest->started_at,
                 bound.text);
    else
        snprintf(message, sizeof(message), "%s has no stall above the limit of %s", row->id,
                 bound.text);
    add_outcome(row, "max-stall", bound, met, message, err);
}

static bool has_limited_test(const struct result *row, const struct plan *plan,
                             const struct limit *limit)
{
    return text_is(row->test, test_name(plan_limit_test(plan, limit)));
}

void checks_limits(struct result_list *rows, const struct plan *plan, struct report *report,
                   struct error *err)
{
    FOR_EACH_MUTABLE (row, rows)
        if (plan->max_stall != 0)
            check_stalls(row, plan->max_stall, err);
    FOR_EACH (limit, &plan->limits) {
        FOR_EACH_MUTABLE (row, rows) {
            if (!has_limited_test(row, plan, limit))
                continue;
            if (row->size_bytes == limit->size)
                checks_limit(row, limit, err);
            else if (!plan_has_size(plan, mode_named(row->mode), limit->size))
                report_warn(report, "the limit at %s does not apply to %s, which has no such row",
                            units_size(limit->size).text, row->mode);
        }
    }
}

bool checks_meet_limits(const struct result_list *rows, const struct plan *plan)
{
    FOR_EACH (limit, &plan->limits)
        FOR_EACH (row, rows)
            if (has_limited_test(row, plan, limit) && row->size_bytes == limit->size &&
                !is_met(row, limit))
                return false;
    return true;
}

static bool any_row_used(const struct result_list *rows, const char *family)
{
    FOR_EACH (row, rows)
        if (count_matches(row, family) > 0)
            return true;
    return false;
}

void checks_rdma_unused(const struct result_list *rows, const struct node_set *set)
{
    for (size_t i = 0, named = 0; i < set->count && named < SIDE_COUNT; i++) {
        const struct report_device *rdma = capabilities_rdma_port(&set->nodes[i].capabilities);
        named += rdma != NULL;
        if (rdma != NULL && any_row_used(rows, "tcp"))
            report_warn(set->report,
                        "%s data went over tcp, although the RDMA device %s is up on %s; "
                        "check --tls, --device and 'ucxtool info'",
                        any_row_used(rows, "rdma") ? "part of the" : "the", rdma->name,
                        set->nodes[i].name);
    }
}

void checks_path(const struct result_list *rows, const struct node_set *set)
{
    checks_rdma_unused(rows, set);
    devices_check_idle(set, rows);
    const bool tcp = any_row_used(rows, "tcp");
    const bool shm_alone = any_row_used(rows, "shm") && !tcp && !any_row_used(rows, "rdma");
    const char *cost = profile_find_cost(set);
    if (cost != NULL && rows->count > 0 && !any_row_used(rows, "sysv,posix,xpmem"))
        report_warn(set->report, "%s", cost);
    for (enum side side = SIDE_LOCAL; side < SIDE_COUNT; side++) {
        const char *chosen = json_text(set->nodes[side].own_settings, "UCX_NET_DEVICES");
        if (shm_alone && chosen[0] != '\0')
            report_warn(set->report,
                        "the data went over shared memory and not over %s, because both ends are "
                        "on one machine; add --tls ^sm to measure the device",
                        chosen);
    }
}

void checks_crowding(const struct node_set *set)
{
    struct error unknown = {0};
    cpu_set_t cpus[SIDE_COUNT];
    cpu_set_t both;
    for (size_t side = 0; side < SIDE_COUNT; side++)
        if (cpus_parse(set->nodes[side].host->affinity, &cpus[side], &unknown) != 0)
            return;
    CPU_OR(&both, &cpus[SIDE_LOCAL], &cpus[SIDE_PEER]);
    const int fewer = MIN(CPU_COUNT(&cpus[SIDE_LOCAL]), CPU_COUNT(&cpus[SIDE_PEER]));
    const int room = set->nodes->local_ranks > 1 ? MIN(fewer, CPU_COUNT(&both) / 2) : fewer;
    if (set->runners > 1 && set->runners > (size_t)room)
        report_warn(set->report,
                    "%zu pairs took turns on CPUs that have room for %d, so the figures include "
                    "the scheduler; use fewer pairs or more CPUs",
                    set->runners, room);
}

void checks_spread(struct report *report)
{
    const struct result_list *rows = &report->data.results;
    const struct result *widest = NULL;
    size_t wide = 0;
    FOR_EACH (row, rows) {
        if (!row->has.spread || row->spread <= WIDE_SPREAD)
            continue;
        wide++;
        if (widest == NULL || row->spread > widest->spread)
            widest = row;
    }
    if (widest != NULL)
        report_warn(report,
                    "repeats are far apart in %zu of %zu rows, up to %.0f%% in %s; "
                    "pin the processes with --cpu, raise --time, or use a quieter machine",
                    wide, rows->count, 100 * widest->spread, widest->id);
}

static struct texts device_names(const struct node *node)
{
    struct texts names = {0};
    FOR_EACH (device, &node->host->devices)
        texts_add_unique(&names, device->name);
    return names;
}

static cJSON *make_request(const struct node *node)
{
    struct texts names = device_names(node);
    cJSON *array = texts_to_json(&names);
    cJSON *frame = MSG_ENCODE(MSG_READ_COUNTERS, .read_counters = {array});
    cJSON_Delete(array);
    texts_close(&names);
    return frame;
}

struct counter_reading {
    bool is_taken; /* not for a node that is lost */
    struct report_counter_list totals;
};

struct counter_reading *checks_begin_counters(struct coordinator *coordinator, struct error *err)
{
    if (order_supervisors(coordinator, make_request, MSG_COUNTERS, err) != 0)
        return NULL;
    struct counter_reading *readings = xcalloc(coordinator->all.count, sizeof(*readings));
    FOR_EACH_NODE (node, &coordinator->all) {
        struct counter_reading *reading = &readings[node->member];
        if (coordinator_is_own(coordinator, node)) {
            struct texts names = device_names(node);
            counters_take(&reading->totals, &names);
            texts_close(&names);
            reading->is_taken = true;
        } else if (coordinator->members[node->member].state == MEMBER_PRESENT) {
            report_counter_list_from_json(&reading->totals, node->replies->counters.totals);
            reading->is_taken = true;
        }
    }
    return readings;
}

static void close_readings(struct counter_reading *readings, size_t count)
{
    for (size_t i = 0; readings != NULL && i < count; i++)
        report_counter_list_close(&readings[i].totals);
    free(readings);
}

void checks_end_counters(struct coordinator *coordinator, struct counter_reading *before,
                         struct error *err)
{
    const struct node_set *set = &coordinator->all;
    struct counter_reading *after =
        before == NULL || err->kind != ERROR_NONE ? NULL : checks_begin_counters(coordinator, err);
    for (size_t i = 0; after != NULL && i < set->count; i++)
        if (before[i].is_taken && after[i].is_taken)
            counters_subtract(RECORD_PUT(set->nodes[i].host, counters), &before[i].totals,
                              &after[i].totals);
    close_readings(before, set->count);
    close_readings(after, set->count);
}

void checks_counters(const struct node_set *set, double seconds)
{
    FOR_EACH_NODE (node, set) {
        bool shows_fault = false;
        char text[1024] = "";
        FOR_EACH (risen, &node->host->counters) {
            shows_fault |= counter_shows_fault(risen, &node->host->devices, seconds);
            text_append(text, sizeof(text), "%s%s %s +%" PRIu64, text[0] == '\0' ? "" : ", ",
                        risen->device, risen->counter, risen->increase);
        }
        if (shows_fault)
            report_warn(set->report, "error counters rose on %s: %s", node->name, text);
    }
}
