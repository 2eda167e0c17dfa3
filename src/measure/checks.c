#include "src/measure/checks.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "src/base/cpus.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/cluster/negotiate.h"
#include "src/cluster/traffic.h"
#include "src/host/capabilities.h"
#include "src/host/hardware.h"
#include "src/host/settings.h"
#include "src/report/checklist.h"
#include "src/report/words.h"

#define WIDE_SPREAD 0.25

static struct phrase name_of(const struct result *row)
{
    if (row->has.from)
        return row_name(row->id);
    return phrase_of("%s", row->has.op ? row->op : or_empty(row->mode));
}

/* How many of the row's transports are in the list `wanted`. */
static size_t count_matches(const struct result *row, const char *wanted)
{
    size_t count = 0;
    FOR_EACH (transport, &row->transports)
        count += text_list_matches(wanted, *transport, transport_matches);
    return count;
}

struct phrase checks_wrong_transport(const struct result *row, const char *expected)
{
    char used[256];
    if (row->transports.count > 0 && count_matches(row, expected) == row->transports.count)
        return (struct phrase){""};
    texts_join(&row->transports, " + ", used, sizeof(used));
    return phrase_of("expected the transport %s, but %s at %s went over %s", expected,
                     name_of(row).text, units_size(row->size_bytes).text,
                     used[0] == '\0' ? "an unknown one" : used);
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

struct phrase checks_not_direct(const struct result *row)
{
    if (row->gpu_direct)
        return (struct phrase){""};
    return phrase_of("expected GPU data to bypass host memory, but %s at %s %s", name_of(row).text,
                     units_size(row->size_bytes).text, why_not_direct(row));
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
    if (limit->kind == LIMIT_STALL) {
        const struct result_stall *longest = result_longest_stall(&row->stalls);
        return longest == NULL || 1e9 * longest->seconds <= limit->bound;
    }
    const double figure = limited_figure(row, limit);
    return limit->kind == LIMIT_BANDWIDTH ? figure >= limit->bound : figure <= limit->bound;
}

struct figure checks_in_unit_of(const struct limit *limit, double value)
{
    if (limit->kind != LIMIT_BANDWIDTH)
        return units_duration(value);
    return limit->in_bits ? units_bit_rate(value) : units_rate(value);
}

static struct phrase tell_outcome(const struct result *row, const struct limit *limit, bool met)
{
    const struct figure bound = checks_in_unit_of(limit, limit->bound);
    const struct result_stall *longest = result_longest_stall(&row->stalls);
    if (limit->kind != LIMIT_STALL)
        return phrase_of(
            "%s has a %s of %s, %s%s the limit of %s", row_name(row->id).text,
            limited_noun(row, limit), checks_in_unit_of(limit, limited_figure(row, limit)).text,
            met ? "not " : "", limit->kind == LIMIT_BANDWIDTH ? "below" : "above", bound.text);
    if (met)
        return phrase_of("%s has no stall above the limit of %s", row_name(row->id).text,
                         bound.text);
    return phrase_of("%s stalled for %s at %s, above the limit of %s", row_name(row->id).text,
                     units_duration(1e9 * longest->seconds).text, longest->started_at, bound.text);
}

const struct result_limit *checks_judge_limit(struct result *row, const struct limit *limit)
{
    if (row->disturbed.count > 0)
        return NULL;
    const bool met = is_met(row, limit);
    struct result_limit *outcome = RECORD_ADD(row, limits);
    RECORD_SET(outcome, option, limit_option(limit->kind));
    RECORD_SET(outcome, bound, checks_in_unit_of(limit, limit->bound).text);
    RECORD_SET(outcome, met, met);
    RECORD_SET(outcome, message, tell_outcome(row, limit, met).text);
    return outcome;
}

bool checks_limit_applies(const struct result *row, const struct plan *plan,
                          const struct limit *limit)
{
    return (row->has.batch || text_is(row->test, test_name(plan_limit_test(plan, limit)))) &&
           row->size_bytes == limit->size;
}

bool checks_misses_limit(const struct result *row, const struct plan *plan,
                         const struct limit *limit)
{
    return checks_limit_applies(row, plan, limit) && row->disturbed.count == 0 &&
           !is_met(row, limit);
}

enum question_kind {
    QUESTION_ROW,
    QUESTION_TRANSFER,
    QUESTION_LIMIT,
    QUESTION_TRANSPORT,
    QUESTION_DIRECT,
    QUESTION_RAILS,
};

/* What an item of the checklist asks of the rows. */
struct question {
    enum question_kind kind;
    size_t item;
    char *subject; /* the id of its row, the host of its transfer, or NULL */
    struct limit limit;
};

static struct question *ask(struct checks *checks, enum question_kind kind, const char *subject,
                            const char *item_kind, const char *name)
{
    checks->questions = array_grow(checks->questions, checks->count, sizeof(struct question));
    checks->questions[checks->count] =
        (struct question){kind, checklist_add(checks->report, item_kind, name),
                          .subject = subject == NULL ? NULL : xstrdup(subject)};
    return &checks->questions[checks->count++];
}

void checks_open(struct checks *checks, struct report *report, const struct expectations *expected)
{
    *checks = (struct checks){report, .expected = expected};
    if (expected->transport != NULL)
        ask(checks, QUESTION_TRANSPORT, NULL, "limit",
            phrase_of("--expect-transport %s", expected->transport).text);
    if (expected->direct)
        ask(checks, QUESTION_DIRECT, NULL, "limit", "--expect-direct");
    if (expected->rails != 0)
        ask(checks, QUESTION_RAILS, NULL, "limit",
            phrase_of("--expect-rails %" PRIu64, expected->rails).text);
}

void checks_add_row(struct checks *checks, const char *id)
{
    ask(checks, QUESTION_ROW, id, "row", id);
}

void checks_add_transfer(struct checks *checks, const char *host)
{
    ask(checks, QUESTION_TRANSFER, host, host == NULL ? "row" : "host",
        host == NULL ? "the transfer" : host);
}

void checks_add_limit(struct checks *checks, const char *id, struct limit limit)
{
    const struct phrase name = phrase_of("--%s %s for %s", limit_option(limit.kind),
                                         checks_in_unit_of(&limit, limit.bound).text, id);
    ask(checks, QUESTION_LIMIT, id, "limit", name.text)->limit = limit;
}

static struct result *find_row(const struct result_list *rows, const struct question *question)
{
    FOR_EACH_MUTABLE (row, rows)
        if (question->subject == NULL ||
            text_is(question->kind == QUESTION_TRANSFER ? row->host : row->id, question->subject))
            return row;
    return NULL;
}

static void answer_limit(struct report *report, const struct question *question, struct result *row)
{
    const struct result_limit *outcome = checks_judge_limit(row, &question->limit);
    if (outcome == NULL)
        checklist_doubt(report, question->item, "%s cannot be held to --%s, because %s",
                        row_name(row->id).text, limit_option(question->limit.kind),
                        row->disturbed.each->message);
    else if (outcome->met)
        checklist_pass(report, question->item);
    else
        checklist_fail(report, question->item, "%s", outcome->message);
}

static void answer_expectation(const struct checks *checks, const struct question *question,
                               const struct result_list *rows)
{
    struct phrase first = {""};
    size_t misses = 0;
    FOR_EACH (row, rows) {
        const struct phrase miss = question->kind == QUESTION_DIRECT
                                       ? checks_not_direct(row)
                                       : checks_wrong_transport(row, checks->expected->transport);
        if (miss.text[0] != '\0' && misses++ == 0)
            first = miss;
    }
    if (misses == 0)
        checklist_pass(checks->report, question->item);
    else
        checklist_fail(checks->report, question->item, "%s (%zu of %zu rows differ)", first.text,
                       misses, rows->count);
}

/* Without its row, an item stays unmeasured. */
static void answer(const struct checks *checks, const struct question *question,
                   struct result_list *rows)
{
    struct result *row = find_row(rows, question);
    if (row == NULL)
        return;
    if (question->kind == QUESTION_ROW || question->kind == QUESTION_TRANSFER)
        checklist_pass(checks->report, question->item);
    else if (question->kind == QUESTION_LIMIT)
        answer_limit(checks->report, question, row);
    else if (question->kind == QUESTION_RAILS)
        traffic_check_rails(checks->report, question->item, checks->expected->rails);
    else
        answer_expectation(checks, question, rows);
}

void checks_close(struct checks *checks, struct result_list *rows, struct error *err)
{
    for (size_t i = 0; i < checks->count; i++) {
        const struct question *question = &checks->questions[i];
        /* A run that has failed may have only a part of a row, but never of a transfer's. */
        if (err->kind == ERROR_NONE || question->kind == QUESTION_TRANSFER)
            answer(checks, question, rows);
        free(question->subject);
    }
    free(checks->questions);
    checklist_conclude(checks->report, err);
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
    traffic_check_idle(set);
    const char *cost = profile_find_cost(set);
    if (cost != NULL && rows->count > 0 && !any_row_used(rows, "sysv,posix,xpmem"))
        report_warn(set->report, "%s", cost);
}

void checks_crowding(const struct node_set *set, const struct plan *plan)
{
    const size_t threads = plan_threads(plan);
    struct error unknown = {0};
    cpu_set_t cpus[SIDE_COUNT];
    cpu_set_t both;
    for (size_t side = 0; side < SIDE_COUNT; side++)
        if (cpus_parse(set->nodes[side].host->affinity, &cpus[side], &unknown) != 0)
            return;
    CPU_OR(&both, &cpus[SIDE_LOCAL], &cpus[SIDE_PEER]);
    const int fewer = MIN(CPU_COUNT(&cpus[SIDE_LOCAL]), CPU_COUNT(&cpus[SIDE_PEER]));
    const int room = set->nodes->local_ranks > 1 ? MIN(fewer, CPU_COUNT(&both) / 2) : fewer;
    const size_t pairs = set->runners * threads;
    if (plan_has_load(plan) && !set->options->params.sleeps && pairs >= (size_t)room)
        report_warn(set->report, "the load has no CPUs of its own, so the figures under it include "
                                 "the scheduler; use more CPUs, or --wait sleep");
    if (pairs > 1 && pairs > (size_t)room)
        report_warn(set->report,
                    "%zu pairs%s took turns on CPUs that have room for %d, so the figures include "
                    "the scheduler; use fewer %s or more CPUs",
                    pairs, threads > 1 ? " of threads" : "", room,
                    threads > 1 ? "threads" : "pairs");
}

void checks_spread(struct report *report, const struct plan *plan)
{
    const struct result_list *rows = &report->data.results;
    const struct result *widest = NULL;
    size_t wide = 0;
    if (plan->limits.count == 0)
        return;
    FOR_EACH (row, rows) {
        if (!row->has.spread || row->spread <= WIDE_SPREAD || row->disturbed.count > 0)
            continue;
        wide++;
        if (widest == NULL || row->spread > widest->spread)
            widest = row;
    }
    if (widest != NULL)
        report_warn(report,
                    "repeats are far apart in %zu of %zu rows, up to %.0f%% in %s; "
                    "pin the processes with --cpu, raise --time, or use a quieter machine",
                    wide, rows->count, 100 * widest->spread, row_name(widest->id).text);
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

static void warn_of_full_counters(const struct node_set *set, const struct node *node,
                                  const struct report_counter_list *totals)
{
    char text[512];
    if (counters_list_full(totals, text, sizeof(text))[0] != '\0')
        report_warn(
            set->report,
            "error counters on %s are full, and show no further errors: %s; " COUNTERS_RESET,
            node_set_neighbour(set, node)->name, text);
}

void checks_end_counters(struct coordinator *coordinator, struct counter_reading *before,
                         struct error *err)
{
    const struct node_set *set = &coordinator->all;
    struct counter_reading *after =
        before == NULL || err->kind != ERROR_NONE ? NULL : checks_begin_counters(coordinator, err);
    for (size_t i = 0; after != NULL && i < set->count; i++) {
        if (!before[i].is_taken || !after[i].is_taken)
            continue;
        counters_subtract(RECORD_PUT(set->nodes[i].host, counters), &before[i].totals,
                          &after[i].totals);
        warn_of_full_counters(set, &set->nodes[i], &after[i].totals);
    }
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
