#include "tests/unit/fake_mesh.h"

#include <math.h>
#include <string.h>

#include "src/base/text.h"
#include "src/report/figure.h"
#include "tests/unit/check.h"

#define LATENCY_US 5.0

enum {
    SMALL = 8,
    LARGE = 1 << 20,
};

struct fake_mesh mesh;

size_t link_count(void)
{
    return (size_t)mesh.ranks * mesh.ranks;
}

struct fake_link *link_at(uint32_t from, uint32_t to)
{
    return &mesh.links[(size_t)from * mesh.ranks + to];
}

const struct reading *reading_at(uint32_t from, uint32_t to)
{
    return &links_get(&mesh.measured, from, to)->reading;
}

void close_mesh(void)
{
    links_close(&mesh.measured);
    free(mesh.links);
    cJSON_Delete(mesh.report.warnings);
}

void start_mesh(uint32_t ranks)
{
    const struct behaviour healthy = {.speed = 1, .latency_us = LATENCY_US};
    struct error err = {0};
    close_mesh();
    mesh = (struct fake_mesh){.ranks = ranks, .tolerance = 0.3};
    mesh.report.warnings = cJSON_CreateArray();
    mesh.links = calloc(link_count(), sizeof(*mesh.links));
    links_open(&mesh.measured, ranks);
    CHECK(mesh.links != NULL);
    for (size_t link = 0; link < link_count(); link++)
        mesh.links[link] = (struct fake_link){healthy, healthy, .transport = "rc_mlx5/mlx5_0:1"};
    plan_init(&mesh.plan);
    CHECK(plan_set_sizes(&mesh.plan, "8,1M", &err) == 0);
}

void slow_link(uint32_t from, uint32_t to, double speed)
{
    link_at(from, to)->together.speed = link_at(from, to)->alone.speed = speed;
}

void delay_link(uint32_t from, uint32_t to, double latency_us)
{
    link_at(from, to)->together.latency_us = link_at(from, to)->alone.latency_us = latency_us;
}

void break_link(uint32_t one, uint32_t other)
{
    link_at(one, other)->together.fault = link_at(one, other)->alone.fault = ERROR_PEER;
    link_at(other, one)->together.fault = link_at(other, one)->alone.fault = ERROR_PEER;
}

void slow_host(uint32_t rank, double speed)
{
    for (uint32_t other = 0; other < mesh.ranks; other++)
        slow_link(rank, other, speed);
}

static cJSON *add_row(cJSON *rows, const struct fake_link *link, const char *test, uint64_t size)
{
    cJSON *row = json_push_object(rows);
    json_set_text(row, "mode", "tag");
    json_set_text(row, "test", test);
    json_set_count(row, "size_bytes", size);
    json_push_unique(json_set(row, "transports", cJSON_CreateArray()), link->transport);
    return row;
}

static struct reading read_link(uint32_t from, uint32_t to, struct behaviour behaviour)
{
    const struct fake_link *link = link_at(from, to);
    struct reading reading = {0};
    if (from == to || mesh.is_lost[from] || mesh.is_lost[to])
        return reading;
    if (behaviour.fault != ERROR_NONE) {
        reading.fault = cJSON_CreateObject();
        json_set_text(reading.fault, "kind", error_kind_name(behaviour.fault));
        json_set_text(reading.fault, "message",
                      behaviour.fault == ERROR_INTEGRITY ? "the data differs" : "timed out");
        return reading;
    }
    double noise = 1 - mesh.jitter * erand48(mesh.random);
    if (erand48(mesh.random) < mesh.outliers)
        noise /= 5;
    reading.is_internal = link->is_internal;
    reading.rows = cJSON_CreateArray();
    cJSON *row = add_row(reading.rows, link, "lat", SMALL);
    json_set_real(json_set(row, "latency_us", cJSON_CreateObject()), "p50",
                  behaviour.latency_us / noise);
    row = add_row(reading.rows, link, "bw", LARGE);
    json_set_real(row, "bandwidth_bytes_per_s", BANDWIDTH * behaviour.speed * noise);
    return reading;
}

static int measure(void *context, struct probe *probe, struct error *err)
{
    CHECK(context == &mesh);
    CHECK(probe->from < mesh.ranks && probe->to < mesh.ranks && probe->from != probe->to);
    struct fake_link *link = link_at(probe->from, probe->to);
    struct behaviour behaviour = link->alone;
    link->measurements++;
    if (++mesh.measurements == mesh.fail_at)
        return fail(err, ERROR_SYSTEM, "the measurement failed");
    if (mesh.measurements == mesh.lose_at)
        mesh.is_lost[mesh.rank_to_lose] = true;
    if (link->slow_measurements > 0) {
        link->slow_measurements--;
        behaviour.speed /= 10;
    }
    probe->reading = read_link(probe->from, probe->to, behaviour);
    return 0;
}

static uint32_t site_of(void *context, uint32_t rank)
{
    (void)context;
    return rank;
}

static bool is_present(void *context, uint32_t rank)
{
    CHECK(context == &mesh && rank < mesh.ranks);
    return !mesh.is_lost[rank];
}

static void add(void *context, const struct suspect *suspect)
{
    const struct link *link = suspect->link;
    CHECK(is_present(context, suspect->rank) && (link == NULL || is_present(context, link->to)));
    CHECK((suspect->cause == SUSPECT_DEAD) == (strstr(suspect->reason, "dead: ") != NULL));
    if (mesh.suspects[0] == '\0')
        text_append(mesh.reason, sizeof(mesh.reason), "%s", suspect->reason);
    else
        text_append(mesh.suspects, sizeof(mesh.suspects), ", ");
    if (link == NULL)
        text_append(mesh.suspects, sizeof(mesh.suspects), "host %u", suspect->rank);
    else
        text_append(mesh.suspects, sizeof(mesh.suspects), "link %u>%u", link->from, link->to);
}

unsigned retest_budget(void)
{
    return 3 * mesh.ranks + 16;
}

int run_search(struct error *err)
{
    const struct suspect_search settings = {
        .retests = suspects_usual_retests(mesh.ranks),
        .plan = &mesh.plan,
        .tolerance = mesh.tolerance,
        .report = &mesh.report,
        .context = &mesh,
        .measure = measure,
        .is_present = is_present,
        .site_of = site_of,
        .add = add,
    };
    CHECK(plan_finish(&mesh.plan, err) == 0);
    for (uint32_t from = 0; from < mesh.ranks; from++) {
        for (uint32_t to = 0; to < mesh.ranks; to++) {
            struct reading reading = read_link(from, to, link_at(from, to)->together);
            if (from != to)
                link_record(links_get(&mesh.measured, from, to), &reading, false);
        }
    }
    const int result = suspects_find(&settings, &mesh.measured, err);
    CHECK(mesh.measurements <= MEASUREMENTS_PER_RETEST * retest_budget());
    return result;
}

bool finds(const char *expected)
{
    struct error err = {0};
    CHECK(run_search(&err) == 0 && err.kind == ERROR_NONE);
    if (strcmp(mesh.suspects, expected) == 0)
        return true;
    fprintf(stderr, "among %u ranks it found \"%s\", not \"%s\"\n", mesh.ranks, mesh.suspects,
            expected);
    return false;
}

bool reason_is(const char *expected)
{
    if (strcmp(mesh.reason, expected) == 0)
        return true;
    fprintf(stderr, "the reason is \"%s\"\n", mesh.reason);
    return false;
}

const cJSON *bandwidth_row(uint32_t from, uint32_t to)
{
    return cJSON_GetArrayItem(reading_at(from, to)->rows, 1);
}

bool was_replaced(uint32_t from, uint32_t to, double speed)
{
    const cJSON *row = bandwidth_row(from, to);
    return json_flag(row, "alone") &&
           fabs(figure_value(row, METRIC_BANDWIDTH) / BANDWIDTH - speed) < 1e-6;
}

const char *first_warning(void)
{
    return json_as_text(mesh.report.warnings->child);
}

void add_limit(const char *bandwidth)
{
    struct error err = {0};
    CHECK(plan_add_limit(&mesh.plan, LIMIT_BANDWIDTH, bandwidth, &err) == 0);
}
