#include "src/measure/checks.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/cpus.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/cluster/profile.h"
#include "src/host/capabilities.h"
#include "src/host/transport.h"
#include "src/report/figure.h"

#define WIDE_SPREAD 0.25

static const char *name_of(const cJSON *row)
{
    return json_text(row, json_get(row, "op") != NULL     ? "op"
                          : json_get(row, "from") != NULL ? "id"
                                                          : "mode");
}

/* How many of the row's transports are in the list `wanted`. */
static int count_matches(const cJSON *row, const char *wanted)
{
    int count = 0;
    const cJSON *transport = NULL;
    cJSON_ArrayForEach (transport, json_get(row, "transports"))
        count += text_list_matches(wanted, json_as_text(transport), transport_matches);
    return count;
}

static void check_transport(const cJSON *rows, const char *expected, struct error *err)
{
    const cJSON *first = NULL;
    const cJSON *row = NULL;
    int misses = 0;
    cJSON_ArrayForEach (row, rows) {
        const int count = cJSON_GetArraySize(json_get(row, "transports"));
        if ((count == 0 || count_matches(row, expected) != count) && misses++ == 0)
            first = row;
    }
    if (misses == 0)
        return;
    char used[256];
    json_join(json_get(first, "transports"), " + ", used, sizeof(used));
    error_add_miss(err,
                   "expected the transport %s, but %s at %s went over %s (%d of %d rows differ)",
                   expected, name_of(first), units_size(json_count(first, "size_bytes")).text,
                   used[0] == '\0' ? "an unknown one" : used, misses, cJSON_GetArraySize(rows));
}

static void check_direct(const cJSON *rows, struct error *err)
{
    const cJSON *first = NULL;
    const cJSON *row = NULL;
    int misses = 0;
    cJSON_ArrayForEach (row, rows)
        if (!json_flag(row, "gpu_direct") && misses++ == 0)
            first = row;
    if (misses == 0)
        return;
    const char *finding = "is not known to have: UCX does not tell";
    if (json_flag(first, "staged"))
        finding = "was staged through it";
    else if (cJSON_IsFalse(json_get(first, "gpu_direct")))
        finding = "was copied through it by UCX";
    else if (json_is(first, "mem", "host") &&
             (json_is(first, "peer_mem", "host") || json_get(first, "op") != NULL))
        finding = "used no GPU memory";
    error_add_miss(
        err, "expected GPU data to bypass host memory, but %s at %s %s (%d of %d rows differ)",
        name_of(first), units_size(json_count(first, "size_bytes")).text, finding, misses,
        cJSON_GetArraySize(rows));
}

void checks_expected(const cJSON *rows, const struct expectations *expected, struct error *err)
{
    if (expected->transport != NULL)
        check_transport(rows, expected->transport, err);
    if (expected->direct)
        check_direct(rows, err);
}

/* Returns the row's figure that the limit is about, in the unit of its bound. */
static double limited_figure(const cJSON *row, const struct limit *limit)
{
    if (limit->kind != LIMIT_BANDWIDTH)
        return 1e3 *
               json_number(json_get(row, "latency_us"), limit->kind == LIMIT_P99 ? "p99" : "p50");
    return json_number(row, json_get(row, "busbw_bytes_per_s") != NULL ? "busbw_bytes_per_s"
                                                                       : "bandwidth_bytes_per_s");
}

static bool is_met(const cJSON *row, const struct limit *limit)
{
    const double figure = limited_figure(row, limit);
    return limit->kind == LIMIT_BANDWIDTH ? figure >= limit->bound : figure <= limit->bound;
}

static void add_outcome(cJSON *row, const char *option, struct figure bound, bool met,
                        const char *message, struct error *err)
{
    if (json_get(row, "limits") == NULL)
        json_set(row, "limits", cJSON_CreateArray());
    cJSON *item = json_push_object(json_get(row, "limits"));
    json_set_text(item, "option", option);
    json_set_text(item, "bound", bound.text);
    json_set_flag(item, "met", met);
    json_set_text(item, "message", message);
    if (!met)
        error_add_miss(err, "%s", message);
}

void checks_limit(cJSON *row, const struct limit *limit, struct error *err)
{
    const bool on_latency = limit->kind != LIMIT_BANDWIDTH;
    const bool met = is_met(row, limit);
    struct figure (*const format)(double) = on_latency ? units_duration : units_rate;
    const char *noun = limit->kind == LIMIT_P50                     ? "p50 latency"
                       : limit->kind == LIMIT_P99                   ? "p99 latency"
                       : json_get(row, "busbw_bytes_per_s") != NULL ? "bus bandwidth"
                                                                    : "bandwidth";
    char message[1200];
    snprintf(message, sizeof(message), "%s has a %s of %s, %s%s the limit of %s",
             json_text(row, "id"), noun, format(limited_figure(row, limit)).text, met ? "not " : "",
             on_latency ? "above" : "below", format(limit->bound).text);
    add_outcome(row, limit_option(limit->kind), format(limit->bound), met, message, err);
}

static void check_stalls(cJSON *row, int64_t max_stall, struct error *err)
{
    const struct figure bound = units_duration((double)max_stall);
    const cJSON *longest = figure_longest(json_get(row, "stalls"));
    const double ns = longest == NULL ? 0 : 1e9 * json_number(longest, "seconds");
    char message[1200];
    if (ns > (double)max_stall)
        snprintf(message, sizeof(message), "%s stalled for %s at %s, above the limit of %s",
                 json_text(row, "id"), units_duration(ns).text, json_text(longest, "started_at"),
                 bound.text);
    else
        snprintf(message, sizeof(message), "%s has no stall above the limit of %s",
                 json_text(row, "id"), bound.text);
    add_outcome(row, "max-stall", bound, ns <= (double)max_stall, message, err);
}

void checks_limits(struct report *report, const struct plan *plan, struct error *err)
{
    cJSON *row = NULL;
    cJSON_ArrayForEach (row, report->results)
        if (plan->max_stall != 0)
            check_stalls(row, plan->max_stall, err);
    for (const struct limit *limit = plan->limits; limit < plan->limits + plan->limit_count;
         limit++) {
        cJSON_ArrayForEach (row, report->results) {
            if (!json_is(row, "test", test_name(plan_limit_test(plan, limit))))
                continue;
            const struct mode *mode = mode_named(json_text(row, "mode"));
            if (json_count(row, "size_bytes") == limit->size)
                checks_limit(row, limit, err);
            else if (!plan_has_size(plan, mode, limit->size))
                report_warn(report, "the limit at %s does not apply to %s, which has no such row",
                            units_size(limit->size).text, mode->name);
        }
    }
}

bool checks_meets_limits(const cJSON *rows, const struct plan *plan)
{
    const cJSON *row = NULL;
    for (const struct limit *limit = plan->limits; limit < plan->limits + plan->limit_count;
         limit++)
        cJSON_ArrayForEach (row, rows)
            if (json_is(row, "test", test_name(plan_limit_test(plan, limit))) &&
                json_count(row, "size_bytes") == limit->size && !is_met(row, limit))
                return false;
    return true;
}

static bool any_row_used(const cJSON *rows, const char *family)
{
    const cJSON *row = NULL;
    cJSON_ArrayForEach (row, rows)
        if (count_matches(row, family) > 0)
            return true;
    return false;
}

void checks_rdma_unused(const struct node_set *set, const cJSON *rows)
{
    for (size_t i = 0, named = 0; i < set->count && named < SIDE_COUNT; i++) {
        const cJSON *rdma = capabilities_device_up(set->nodes[i].capabilities, "rdma");
        named += rdma != NULL;
        if (rdma != NULL && any_row_used(rows, "tcp"))
            report_warn(set->report,
                        "%s data went over tcp, although the RDMA device %s is up on %s; "
                        "check --tls, --device and 'ucxtool info'",
                        any_row_used(rows, "rdma") ? "part of the" : "the", json_text(rdma, "name"),
                        set->nodes[i].name);
    }
}

void checks_path(const struct node_set *set, const cJSON *rows)
{
    checks_rdma_unused(set, rows);
    const bool tcp = any_row_used(rows, "tcp");
    const bool shm_alone = any_row_used(rows, "shm") && !tcp && !any_row_used(rows, "rdma");
    const char *cost = profile_find_cost(set);
    if (cost != NULL && rows->child != NULL && !any_row_used(rows, "sysv,posix,xpmem"))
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
        if (cpus_parse(json_text(set->nodes[side].host, "affinity"), &cpus[side], &unknown) != 0)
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
    const cJSON *widest = NULL;
    const cJSON *row = NULL;
    int wide = 0;
    cJSON_ArrayForEach (row, report->results) {
        if (!(json_number(row, "spread") > WIDE_SPREAD))
            continue;
        if (wide++ == 0 || json_number(row, "spread") > json_number(widest, "spread"))
            widest = row;
    }
    if (wide > 0)
        report_warn(report,
                    "repeats are far apart in %d of %d rows, up to %.0f%% in %s; "
                    "pin the processes with --cpu, raise --time, or use a quieter machine",
                    wide, cJSON_GetArraySize(report->results), 100 * json_number(widest, "spread"),
                    json_text(widest, "id"));
}
