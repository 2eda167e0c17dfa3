#include "src/mesh/mesh.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/text.h"
#include "src/measure/bench.h"
#include "src/measure/checks.h"
#include "src/mesh/rails.h"
#include "src/mesh/suspects.h"

enum {
    SUSPECTS_NAMED = 4
};

struct mesh {
    const struct mesh_options *options;
    struct prober prober;
    struct progress progress;
    struct reading *readings; /* of the current rail, at from * ranks + to */
    size_t rail, rails;
    cJSON *suspects;
    struct error worst; /* a fault of a link that is more serious than a suspect */
    bool has_gaps;      /* some link between two live ranks has no figures */
};

static uint32_t rounds_for(uint32_t ranks)
{
    return ranks - 1 + ranks % 2;
}

/* A round-robin schedule, by the circle method. With an odd count, one rank rests in each round. */
static size_t pair_off(struct probe *probes, uint32_t ranks, uint32_t round)
{
    const uint32_t turning = rounds_for(ranks);
    size_t count = 0;
    if (ranks % 2 == 0)
        probes[count++] = (struct probe){.from = round, .to = ranks - 1};
    for (uint32_t step = 1; 2 * step < turning; step++)
        probes[count++] = (struct probe){.from = (round + step) % turning,
                                         .to = (round + turning - step) % turning};
    return count;
}

/* The reverse direction needs the same connection, so after a failure do not wait for it again. */
static int run_round(struct mesh *mesh, uint32_t round, struct error *err)
{
    const uint32_t ranks = (uint32_t)mesh->prober.coordinator->all.count;
    struct probe probes[MESH_MAX_RANKS / 2];
    size_t count = pair_off(probes, ranks, round);
    int result = 0;
    for (int way = 0; way < 2 && result == 0; way++) {
        size_t kept = 0;
        result = probe_links(&mesh->prober, probes, count, err);
        for (size_t i = 0; i < count; i++) {
            const struct probe done = probes[i];
            mesh->readings[done.from * ranks + done.to] = done.reading;
            if (done.reading.fault == NULL)
                probes[kept++] = (struct probe){.from = done.to, .to = done.from};
            else if (way == 0)
                mesh->readings[done.to * ranks + done.from].fault =
                    cJSON_Duplicate(done.reading.fault, true);
        }
        count = kept;
    }
    return result;
}

/* Several ranks of one host are numbered. */
static void name_end(char *id, size_t size, const struct prober *prober, uint32_t rank)
{
    const struct coordinator *coordinator = prober->coordinator;
    uint32_t before = 0;
    uint32_t all = 0;
    for (uint32_t other = 0; other < coordinator->all.count; other++) {
        const bool same =
            strcmp(coordinator->members[other].hostname, coordinator->members[rank].hostname) == 0;
        before += same && other < rank;
        all += same;
    }
    text_append(id, size, all > 1 ? "%s#%u" : "%s", coordinator->members[rank].hostname, before);
    text_append(id, size, "%s%s/", prober->rail == NULL ? "" : ":",
                prober->rail == NULL ? "" : probe_device(prober, rank));
}

/* Whether an error may be caused by the options or the system, and not by the fabric. */
static bool may_be_general(enum error_kind kind)
{
    return kind == ERROR_USAGE || kind == ERROR_SYSTEM;
}

static void report_link(struct mesh *mesh, uint32_t from, uint32_t to)
{
    const struct prober *prober = &mesh->prober;
    const struct coordinator *coordinator = prober->coordinator;
    struct reading *reading = &mesh->readings[from * coordinator->all.count + to];
    const enum error_kind kind = error_kind_named(json_text(reading->fault, "kind"));
    char ends[800] = "";
    if (reading->fault != NULL &&
        (kind == ERROR_INTEGRITY || (may_be_general(kind) && mesh->worst.kind == ERROR_NONE))) {
        mesh->worst = (struct error){0};
        error_set_on(&mesh->worst, SIDE_PEER, kind, "from %s to %s: %s",
                     coordinator->members[from].name, coordinator->members[to].name,
                     json_text(reading->fault, "message"));
    }
    mesh->has_gaps |= reading->fault != NULL;
    name_end(ends, sizeof(ends), prober, from);
    name_end(ends, sizeof(ends), prober, to);
    for (cJSON *row = NULL; (row = cJSON_DetachItemFromArray(reading->rows, 0)) != NULL;) {
        char id[1024] = "";
        text_append(id, sizeof(id), "%s%s", ends, json_text(row, "id"));
        json_set_text(row, "id", id);
        json_set_count(row, "from", from);
        json_set_count(row, "to", to);
        json_set_real(row, "rail", prober->rail == NULL ? (double)NAN : (double)mesh->rail);
        json_set_text(row, "device", probe_device(prober, from));
        json_set_text(row, "peer_device", probe_device(prober, to));
        json_set_flag(row, "alone", json_flag(row, "alone"));
        cJSON_AddItemToArray(coordinator->all.report->results, row);
    }
    reading_close(reading);
}

static int measure_alone(void *context, struct probe *probe, struct error *err)
{
    const struct mesh *mesh = context;
    char activity[128] = "";
    text_append(activity, sizeof(activity), "measuring again alone, from rank %u to rank %u",
                probe->from, probe->to);
    progress_show(&mesh->progress, (double)NAN, activity);
    return probe_links(&mesh->prober, probe, 1, err);
}

static bool is_present(void *context, uint32_t rank)
{
    const struct mesh *mesh = context;
    return mesh->prober.coordinator->members[rank].state == MEMBER_PRESENT;
}

static void add_host(const struct mesh *mesh, uint32_t rank, const char *device, const char *reason)
{
    const char *hostname = mesh->prober.coordinator->members[rank].hostname;
    cJSON *suspect = json_push_object(mesh->suspects);
    json_set_text(suspect, "kind", "host");
    json_set_count(suspect, "rank", rank);
    json_set_text(suspect, "hostname", hostname[0] == '\0' ? NULL : hostname);
    json_set_text(suspect, "device", device);
    json_set_text(suspect, "reason", reason);
}

static void add_host_on_rail(void *context, uint32_t rank, const char *reason)
{
    const struct mesh *mesh = context;
    add_host(mesh, rank, probe_device(&mesh->prober, rank), reason);
}

static void add_link(void *context, uint32_t from, uint32_t to, const char *reason)
{
    const struct mesh *mesh = context;
    cJSON *suspect = json_push_object(mesh->suspects);
    json_set_text(suspect, "kind", "link");
    json_set_count(suspect, "from", from);
    json_set_count(suspect, "to", to);
    json_set_text(suspect, "device", probe_device(&mesh->prober, from));
    json_set_text(suspect, "reason", reason);
}

static int find_suspects(struct mesh *mesh, struct error *err)
{
    const struct suspect_search search = {
        .ranks = (uint32_t)mesh->prober.coordinator->all.count,
        .plan = mesh->prober.plan,
        .tolerance = mesh->options->tolerance,
        .report = mesh->prober.coordinator->all.report,
        .context = mesh,
        .measure = measure_alone,
        .is_present = is_present,
        .add_host = add_host_on_rail,
        .add_link = add_link,
    };
    return suspects_find(&search, mesh->readings, err);
}

static int run_rail(struct mesh *mesh, struct error *err)
{
    const uint32_t ranks = (uint32_t)mesh->prober.coordinator->all.count;
    const uint32_t rounds = rounds_for(ranks);
    int result = 0;
    for (uint32_t round = 0; round < rounds && result == 0; round++) {
        char activity[64] = "";
        text_append(activity, sizeof(activity), "round %u of %u", round + 1, rounds);
        progress_show(&mesh->progress,
                      (double)(mesh->rail * rounds + round) / (double)(mesh->rails * rounds),
                      activity);
        result = run_round(mesh, round, err);
    }
    if (result == 0)
        result = find_suspects(mesh, err);
    for (uint32_t from = 0; from < ranks; from++)
        for (uint32_t to = 0; to < ranks; to++)
            report_link(mesh, from, to);
    return result;
}

static void fail_for_suspects(const struct coordinator *coordinator, const cJSON *suspects,
                              struct error *err)
{
    const int count = cJSON_GetArraySize(suspects);
    const cJSON *suspect = suspects->child;
    if (count > 0)
        error_add_miss(err, "%d suspect%s", count, count == 1 ? "" : "s");
    for (int i = 0; i < count && i < SUSPECTS_NAMED; i++, suspect = suspect->next) {
        error_append(err, i == 0 ? ": " : ", ");
        if (json_is(suspect, "kind", "host"))
            error_append(err, "%s", coordinator->members[json_count(suspect, "rank")].name);
        else
            error_append(err, "the link from %s to %s",
                         coordinator->members[json_count(suspect, "from")].name,
                         coordinator->members[json_count(suspect, "to")].name);
    }
    if (count > SUSPECTS_NAMED)
        error_append(err, " and more");
}

static void conclude(struct mesh *mesh, struct error *err)
{
    const struct coordinator *coordinator = mesh->prober.coordinator;
    struct report *report = coordinator->all.report;
    for (uint32_t rank = 0; rank < coordinator->all.count; rank++) {
        const struct error *fault = &coordinator->members[rank].fault;
        if (coordinator->members[rank].state == MEMBER_LOST)
            add_host(mesh, rank, NULL, fault->message);
        if (may_be_general(fault->kind) && mesh->worst.kind == ERROR_NONE)
            mesh->worst = *fault;
    }
    if (coordinator->all.count == 1)
        report_warn(report, "there is a single rank, so no link was measured");
    if (mesh->worst.kind == ERROR_INTEGRITY ||
        (may_be_general(mesh->worst.kind) && report->results->child == NULL))
        error_copy(err, &mesh->worst);
    if (err->kind != ERROR_NONE)
        return;
    fail_for_suspects(coordinator, mesh->suspects, err);
    if (mesh->has_gaps && err->kind == ERROR_NONE)
        error_add_miss(err, "some links could not be measured");
    const struct expectations *expected = &coordinator->all.options->expected;
    if (report->results->child == NULL &&
        (mesh->options->plan.limit_count > 0 || expected->transport != NULL || expected->direct))
        error_add_miss(err, "no link was measured, so no limit or expectation is met");
    checks_expected(report->results, expected, err);
    checks_limits(report, mesh->prober.plan, err);
}

int mesh_run(const struct mesh_options *options, struct coordinator *coordinator, struct error *err)
{
    const struct node_set *all = &coordinator->all;
    struct plan plan = options->plan;
    bench_drop_host_modes(&plan, all->options, all->report, err);
    cJSON *rails = options->per_device ? rails_find(coordinator, err) : NULL;
    struct mesh mesh = {
        .options = options,
        .prober = {coordinator, &plan, .hosts = cJSON_CreateArray(), .warned = cJSON_CreateArray()},
        .progress = progress_start(options->shows_progress),
        .readings = calloc(all->count * all->count, sizeof(struct reading)),
        .rails = options->per_device ? (size_t)cJSON_GetArraySize(rails) : 1,
        .suspects = json_get(coordinator->all.report->root, "suspects"),
    };
    FOR_EACH_NODE (node, all)
        cJSON_AddItemToArray(mesh.prober.hosts, node->host == NULL
                                                    ? cJSON_CreateNull()
                                                    : cJSON_Duplicate(node->host, true));
    if (mesh.readings == NULL)
        error_set(err, ERROR_SYSTEM, "out of memory");
    for (; mesh.readings != NULL && mesh.rail < mesh.rails && err->kind == ERROR_NONE;
         mesh.rail++) {
        mesh.prober.rail = cJSON_GetArrayItem(rails, (int)mesh.rail);
        run_rail(&mesh, err);
    }
    progress_clear(&mesh.progress);
    conclude(&mesh, err);
    free(mesh.readings);
    cJSON_Delete(mesh.prober.warned);
    cJSON_Delete(mesh.prober.hosts);
    cJSON_Delete(rails);
    return err->kind == ERROR_NONE ? 0 : -1;
}
