#include "src/mesh/fabric.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/identity.h"
#include "src/base/name_index.h"
#include "src/base/text.h"
#include "src/mesh/evidence.h"

/* Without a duration, stalls only serve as evidence, for which shorter ones are of no use. */
#define PLAIN_LEAST_STALL_NS (400 * NS_PER_MS)

enum {
    MOST_SPARSE_RETESTS = 160 /* so that the time of a pattern for many ranks has a bound */
};

static void find_stacks(struct fabric *fabric)
{
    uint32_t *firsts = xmalloc(fabric->ranks * sizeof(*firsts));
    struct name_index stacks = {0};
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        const cJSON *identity = fabric->coordinator->all.nodes[rank].identity;
        const size_t known = stacks.count;
        char name[160] = "";
        if (identity_machine(identity)[0] == '\0')
            text_append(name, sizeof(name), "%u", rank);
        else
            text_append(name, sizeof(name), "%.100s/%" PRIu64, identity_machine(identity),
                        json_count(identity, "net"));
        const size_t number = name_index_get(&stacks, name).number;
        if (number == known)
            firsts[number] = rank;
        fabric->hosts[rank] = (struct host){
            firsts[number], .is_local = identity_shares_network(identity, identity_own())};
    }
    for (uint32_t rank = 0; rank < fabric->ranks; rank++)
        fabric->hosts[rank].site = stacks.count > 1 ? fabric->hosts[rank].stack : rank;
    name_index_close(&stacks);
    free(firsts);
}

void fabric_open(struct fabric *fabric, const struct mesh_options *options,
                 struct coordinator *coordinator)
{
    const struct plan *plan = &options->plan;
    *fabric = (struct fabric){
        .options = options,
        .coordinator = coordinator,
        .plan = *plan,
        .progress = progress_start(options->shows_progress),
        .origin = time_origin_now(),
        .ranks = (uint32_t)coordinator->all.count,
        .rails = 1,
        .hosts = xmalloc(coordinator->all.count * sizeof(struct host)),
        .suspects = json_get(coordinator->all.report->root, "suspects"),
    };
    fabric->plan.duration = 0;
    prober_open(&fabric->prober, coordinator,
                plan->duration != 0 ? plan_least_stall(plan) : PLAIN_LEAST_STALL_NS);
    find_stacks(fabric);
}

static void close_host(struct host *host)
{
    timeline_close(&host->timeline);
    spans_clear(&host->recent);
}

void fabric_close(struct fabric *fabric)
{
    for (uint32_t rank = 0; rank < fabric->ranks; rank++)
        close_host(&fabric->hosts[rank]);
    close_host(&fabric->own);
    free(fabric->hosts);
    prober_close(&fabric->prober);
}

bool fabric_is_present(const struct fabric *fabric, uint32_t rank)
{
    return fabric->coordinator->members[rank].state == MEMBER_PRESENT;
}

bool fabric_is_trusted(const struct fabric *fabric, uint32_t rank)
{
    return fabric_is_present(fabric, rank) && !fabric->hosts[rank].is_suspect;
}

const char *fabric_name(const struct fabric *fabric, uint32_t rank)
{
    return fabric->coordinator->members[rank].name;
}

struct probe *fabric_new_probes(const struct fabric *fabric)
{
    return xmalloc(fabric->ranks * sizeof(struct probe));
}

struct probe_method fabric_method(const struct fabric *fabric)
{
    return (struct probe_method){&fabric->plan, pattern_is_load(fabric->options->pattern)};
}

int fabric_probe(struct fabric *fabric, struct probe_method method, struct probe *probes,
                 size_t count, struct error *err)
{
    const int result = probe_links(&fabric->prober, method, probes, count, err);
    evidence_note(fabric, probes, count);
    return result;
}

static int measure_alone(void *context, struct probe *probe, struct error *err)
{
    struct fabric *fabric = context;
    char activity[128] = "";
    text_append(activity, sizeof(activity), "measuring again alone, from rank %u to rank %u",
                probe->from, probe->to);
    progress_show(&fabric->progress, (double)NAN, activity);
    return fabric_probe(fabric, (struct probe_method){&fabric->plan, false}, probe, 1, err);
}

static bool is_present(void *context, uint32_t rank)
{
    return fabric_is_present(context, rank);
}

static uint32_t site_of(void *context, uint32_t rank)
{
    return ((const struct fabric *)context)->hosts[rank].site;
}

static void add_suspect(void *context, const struct suspect *suspect)
{
    fabric_add_suspect(context, suspect);
}

struct suspect_search fabric_search(struct fabric *fabric)
{
    const enum pattern pattern = fabric->options->pattern;
    const uint32_t retests = suspects_usual_retests(fabric->ranks);
    return (struct suspect_search){
        .plan = &fabric->plan,
        .tolerance = fabric->options->tolerance,
        .ignores_speed = pattern_is_load(pattern),
        .retests = pattern == PATTERN_PAIRS ? retests : MIN(retests, MOST_SPARSE_RETESTS),
        .report = fabric->coordinator->all.report,
        .context = fabric,
        .measure = measure_alone,
        .is_present = is_present,
        .site_of = site_of,
        .add = add_suspect,
    };
}

cJSON *fabric_add_suspect(struct fabric *fabric, const struct suspect *suspect)
{
    static const char *const causes[] = {"slow", "dead", "unsteady", "mtu", "errors"};
    const char *hostname = fabric->coordinator->members[suspect->rank].hostname;
    cJSON *item = json_push_object(fabric->suspects);
    json_set_text(item, "kind", suspect->link == NULL ? "host" : "link");
    if (suspect->link == NULL) {
        fabric->hosts[suspect->rank].is_suspect = true;
        json_set_count(item, "rank", suspect->rank);
        json_set_text(item, "hostname", hostname[0] == '\0' ? NULL : hostname);
    } else {
        suspect->link->is_suspect = suspect->link->reverse->is_suspect = true;
        json_set_count(item, "from", suspect->link->from);
        json_set_count(item, "to", suspect->link->to);
    }
    json_set_text(item, "device", probe_device(&fabric->prober, suspect->rank));
    json_set_text(item, "cause", causes[suspect->cause]);
    json_set_text(item, "reason", suspect->reason);
    json_set_copy(item, "first_bad_at", NULL);
    json_set_copy(item, "first_bad_s", NULL);
    if (suspect->first_bad_at != 0)
        time_origin_describe(&fabric->origin, MAX(suspect->first_bad_at, fabric->origin.ns), item,
                             "first_bad_s", "first_bad_at");
    return item;
}
