#include "tests/unit/fake_mesh.h"

#include <math.h>
#include <string.h>

#include "src/base/text.h"
#include "tests/unit/check.h"

#define LATENCY_US 5.0

enum {
    SMALL = 8,
    LARGE = 1 << 20,
};

struct fake_mesh mesh;
static struct member members[MOST_RANKS];
static struct host hosts[MOST_RANKS];

/* The linker puts this in the place of fabric_probe(). */
__typeof__(fabric_probe) measure __asm__("__wrap_fabric_probe");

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
    return &links_get(&mesh.fabric.links, from, to)->reading;
}

void close_mesh(void)
{
    links_close(&mesh.fabric.links);
    free(mesh.links);
    report_close(&mesh.report);
}

void start_mesh(uint32_t ranks)
{
    const struct behaviour healthy = {.speed = 1, .latency_us = LATENCY_US};
    close_mesh();
    mesh = (struct fake_mesh){.ranks = ranks, .options.tolerance = 0.3};
    mesh.coordinator.members = members;
    mesh.fabric = (struct fabric){&mesh.options, &mesh.plan,     &mesh.coordinator,
                                  &mesh.report,  .ranks = ranks, .hosts = hosts};
    for (uint32_t rank = 0; rank < ranks; rank++) {
        members[rank].state = MEMBER_PRESENT;
        hosts[rank] = (struct host){.site = rank};
    }
    report_open(&mesh.report, "mesh");
    mesh.links = calloc(link_count(), sizeof(*mesh.links));
    links_open(&mesh.fabric.links, ranks);
    CHECK(mesh.links != NULL);
    for (size_t link = 0; link < link_count(); link++)
        mesh.links[link] = (struct fake_link){healthy, healthy, .transport = "rc_mlx5/mlx5_0:1"};
    mesh.plan = (struct plan){.modes = {&mode_tag},
                              .tests = {TEST_LAT, TEST_BW},
                              .sizes = {SMALL, LARGE},
                              .mode_count = 1,
                              .test_count = 2,
                              .size_count = 2,
                              .time = 50 * NS_PER_MS,
                              .repeats = 5,
                              .window = DEFAULT_WINDOW,
                              .pairs = 1};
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

void lose_rank(uint32_t rank)
{
    members[rank].state = MEMBER_LOST;
}

static struct result *add_row(struct reading *reading, const struct fake_link *link,
                              const char *test, uint64_t size)
{
    struct result *row = LIST_ADD(&reading->rows);
    RECORD_SET(row, mode, "tag");
    RECORD_SET(row, test, test);
    RECORD_SET(row, size_bytes, size);
    texts_add(RECORD_PUT(row, transports), link->transport);
    return row;
}

static struct reading read_link(uint32_t from, uint32_t to, struct behaviour behaviour)
{
    const struct fake_link *link = link_at(from, to);
    struct reading reading = {0};
    if (from == to || !fabric_is_present(&mesh.fabric, from) ||
        !fabric_is_present(&mesh.fabric, to))
        return reading;
    if (behaviour.fault != ERROR_NONE) {
        reading.fault.kind = behaviour.fault;
        reading.fault.message =
            xstrdup(behaviour.fault == ERROR_INTEGRITY ? "the data differs" : "timed out");
        return reading;
    }
    double noise = 1 - mesh.jitter * erand48(mesh.random);
    if (erand48(mesh.random) < mesh.outliers)
        noise /= 5;
    reading.is_internal = link->is_internal;
    struct result *row = add_row(&reading, link, "lat", SMALL);
    RECORD_PUT(row, latency_us)->p50 = behaviour.latency_us / noise;
    row = add_row(&reading, link, "bw", LARGE);
    RECORD_SET(row, bandwidth_bytes_per_s, BANDWIDTH * behaviour.speed * noise);
    return reading;
}

static void measure_link(struct probe *probe)
{
    const uint32_t from = probe->link->from;
    const uint32_t to = probe->link->to;
    CHECK(from < mesh.ranks && to < mesh.ranks && from != to);
    struct fake_link *link = link_at(from, to);
    struct behaviour behaviour = link->alone;
    link->measurements++;
    if (link->slow_measurements > 0) {
        link->slow_measurements--;
        behaviour.speed /= 10;
    }
    probe->reading = read_link(from, to, behaviour);
}

/* Only the whole pattern is enough load to slow a link. */
int measure(struct fabric *fabric, const struct plan *plan, struct probes *probes,
            struct error *err)
{
    CHECK(fabric == &mesh.fabric && !plan->shares_span && probes->count <= (mesh.ranks + 3) / 4);
    if (++mesh.measurements == mesh.fail_at)
        return fail(err, ERROR_SYSTEM, "the measurement failed");
    if (mesh.measurements == mesh.lose_at)
        lose_rank(mesh.rank_to_lose);
    FOR_EACH_MUTABLE (probe, probes)
        measure_link(probe);
    return 0;
}

static void list_suspect(const struct report_suspect *suspect)
{
    const uint32_t first = (uint32_t)(suspect->has.rank ? suspect->rank : suspect->from);
    const uint32_t second = (uint32_t)(suspect->has.rank ? suspect->rank : suspect->to);
    CHECK(fabric_is_present(&mesh.fabric, first) && fabric_is_present(&mesh.fabric, second));
    CHECK(text_is(suspect->cause, "dead") == (strstr(suspect->reason, "no traffic") != NULL));
    if (mesh.suspects[0] == '\0')
        text_append(mesh.reason, sizeof(mesh.reason), "%s", suspect->reason);
    else
        text_append(mesh.suspects, sizeof(mesh.suspects), ", ");
    if (suspect->has.rank)
        text_append(mesh.suspects, sizeof(mesh.suspects), "host %u", first);
    else
        text_append(mesh.suspects, sizeof(mesh.suspects), "link %u>%u", first, second);
}

static unsigned retest_budget(void)
{
    return 3 * mesh.ranks + 16;
}

int run_search(struct error *err)
{
    CHECK(plan_finish(&mesh.plan, err) == 0);
    mesh.fabric.plan = mesh.plan;
    for (uint32_t from = 0; from < mesh.ranks; from++) {
        for (uint32_t to = 0; to < mesh.ranks; to++) {
            struct reading reading = read_link(from, to, link_at(from, to)->together);
            if (from != to)
                link_record(links_get(&mesh.fabric.links, from, to), &reading, false);
        }
    }
    const int result = suspects_find(&mesh.fabric, err);
    FOR_EACH (suspect, &mesh.report.data.suspects)
        list_suspect(suspect);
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

const struct result *bandwidth_row(uint32_t from, uint32_t to)
{
    return &reading_at(from, to)->rows.each[1];
}

bool was_replaced(uint32_t from, uint32_t to, double speed)
{
    const struct result *row = bandwidth_row(from, to);
    return row->alone && fabs(row->bandwidth_bytes_per_s / BANDWIDTH - speed) < 1e-6;
}

const char *first_warning(void)
{
    return mesh.report.data.warnings.count == 0 ? "" : mesh.report.data.warnings.each[0];
}

void add_limit(const char *bandwidth)
{
    struct error err = {0};
    CHECK(plan_add_limit(&mesh.plan, LIMIT_BANDWIDTH, bandwidth, &err) == 0);
}
