/* The search for suspects in a mesh, on made-up matrices. */
#include "src/mesh/suspects.h"

#include <math.h>
#include <string.h>

#include "lib/compiler.h"
#include "src/base/text.h"
#include "src/mesh/baseline.h"
#include "tests/unit/check.h"

#define BANDWIDTH 1e10 /* of a healthy link, in bytes a second */
#define LATENCY_US 5.0

enum {
    SMALL = 8,
    LARGE = 1 << 20,
    SEEDS = 40,
    MOST_RANKS = 256,
    MEASUREMENTS_PER_RETEST = 6, /* three of the link, and three of the reference link */
};

/* How a link behaves in one condition. */
struct behaviour {
    double speed; /* as a share of BANDWIDTH */
    double latency_us;
    enum error_kind fault;
};

struct wire {
    struct behaviour together, alone;
    const char *transport;
    bool is_internal;
    unsigned slow_measurements; /* this many of the next retests run at a tenth of the speed */
    unsigned measurements;      /* how many times the link was measured alone */
};

static struct fabric {
    uint32_t ranks;
    struct plan plan;
    double tolerance;
    struct wire *links;
    struct links measured;
    bool is_lost[MOST_RANKS];
    /* Each measurement is slowed by up to `jitter`. With probability `outliers` it is 5x slower. */
    double jitter, outliers;
    unsigned short random[3];
    /* The retest measurement, counted from 1, that loses a rank or fails; 0 means never. */
    unsigned lose_at, fail_at;
    uint32_t rank_to_lose;

    unsigned measurements;
    struct report report;
    char suspects[8192]; /* such as "host 2, link 1>3" */
    char reason[1200];   /* of the first suspect */
} fabric;

static size_t link_count(void)
{
    return (size_t)fabric.ranks * fabric.ranks;
}

static struct wire *link_at(uint32_t from, uint32_t to)
{
    return &fabric.links[(size_t)from * fabric.ranks + to];
}

static const struct reading *reading_at(uint32_t from, uint32_t to)
{
    return &links_get(&fabric.measured, from, to)->reading;
}

static void close_fabric(void)
{
    links_close(&fabric.measured);
    free(fabric.links);
    cJSON_Delete(fabric.report.warnings);
}

/* Replaces the fabric with one whose links are all healthy and equal. */
static void start(uint32_t ranks)
{
    const struct behaviour healthy = {.speed = 1, .latency_us = LATENCY_US};
    struct error err = {0};
    close_fabric();
    fabric = (struct fabric){.ranks = ranks, .tolerance = 0.3};
    fabric.report.warnings = cJSON_CreateArray();
    fabric.links = calloc(link_count(), sizeof(*fabric.links));
    links_open(&fabric.measured, ranks);
    CHECK(fabric.links != NULL);
    for (size_t link = 0; link < link_count(); link++)
        fabric.links[link] = (struct wire){healthy, healthy, .transport = "rc_mlx5/mlx5_0:1"};
    plan_init(&fabric.plan);
    CHECK(plan_set_sizes(&fabric.plan, "8,1M", &err) == 0);
}

static void add_noise(unsigned short seed, double jitter, double outliers)
{
    fabric.random[2] = seed;
    fabric.jitter = jitter;
    fabric.outliers = outliers;
}

static void slow_link(uint32_t from, uint32_t to, double speed)
{
    link_at(from, to)->together.speed = link_at(from, to)->alone.speed = speed;
}

static void delay_link(uint32_t from, uint32_t to, double latency_us)
{
    link_at(from, to)->together.latency_us = link_at(from, to)->alone.latency_us = latency_us;
}

static void break_link(uint32_t one, uint32_t other)
{
    link_at(one, other)->together.fault = link_at(one, other)->alone.fault = ERROR_PEER;
    link_at(other, one)->together.fault = link_at(other, one)->alone.fault = ERROR_PEER;
}

/* Slows what the rank sends, but not what it receives. */
static void slow_host(uint32_t rank, double speed)
{
    for (uint32_t other = 0; other < fabric.ranks; other++)
        slow_link(rank, other, speed);
}

static cJSON *add_row(cJSON *rows, const struct wire *link, const char *test, uint64_t size)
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
    const struct wire *link = link_at(from, to);
    struct reading reading = {0};
    if (from == to || fabric.is_lost[from] || fabric.is_lost[to])
        return reading;
    if (behaviour.fault != ERROR_NONE) {
        reading.fault = cJSON_CreateObject();
        json_set_text(reading.fault, "kind", error_kind_name(behaviour.fault));
        json_set_text(reading.fault, "message",
                      behaviour.fault == ERROR_INTEGRITY ? "the data differs" : "timed out");
        return reading;
    }
    double noise = 1 - fabric.jitter * erand48(fabric.random);
    if (erand48(fabric.random) < fabric.outliers)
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
    CHECK(context == &fabric);
    CHECK(probe->from < fabric.ranks && probe->to < fabric.ranks && probe->from != probe->to);
    struct wire *link = link_at(probe->from, probe->to);
    struct behaviour behaviour = link->alone;
    link->measurements++;
    if (++fabric.measurements == fabric.fail_at)
        return fail(err, ERROR_SYSTEM, "the measurement failed");
    if (fabric.measurements == fabric.lose_at)
        fabric.is_lost[fabric.rank_to_lose] = true;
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
    CHECK(context == &fabric && rank < fabric.ranks);
    return !fabric.is_lost[rank];
}

static void add(void *context, const struct suspect *suspect)
{
    const struct link *link = suspect->link;
    CHECK(is_present(context, suspect->rank) && (link == NULL || is_present(context, link->to)));
    CHECK((suspect->cause == SUSPECT_DEAD) == (strstr(suspect->reason, "dead: ") != NULL));
    if (fabric.suspects[0] == '\0')
        text_append(fabric.reason, sizeof(fabric.reason), "%s", suspect->reason);
    else
        text_append(fabric.suspects, sizeof(fabric.suspects), ", ");
    if (link == NULL)
        text_append(fabric.suspects, sizeof(fabric.suspects), "host %u", suspect->rank);
    else
        text_append(fabric.suspects, sizeof(fabric.suspects), "link %u>%u", link->from, link->to);
}

static unsigned retest_budget(void)
{
    return 3 * fabric.ranks + 16;
}

/* Measures all links together, and then searches among them. */
static int search(struct error *err)
{
    const struct suspect_search settings = {
        .retests = suspects_usual_retests(fabric.ranks),
        .plan = &fabric.plan,
        .tolerance = fabric.tolerance,
        .report = &fabric.report,
        .context = &fabric,
        .measure = measure,
        .is_present = is_present,
        .site_of = site_of,
        .add = add,
    };
    CHECK(plan_finish(&fabric.plan, err) == 0);
    for (uint32_t from = 0; from < fabric.ranks; from++) {
        for (uint32_t to = 0; to < fabric.ranks; to++) {
            struct reading reading = read_link(from, to, link_at(from, to)->together);
            if (from != to)
                link_record(links_get(&fabric.measured, from, to), &reading, false);
        }
    }
    const int result = suspects_find(&settings, &fabric.measured, err);
    CHECK(fabric.measurements <= MEASUREMENTS_PER_RETEST * retest_budget());
    return result;
}

static bool finds(const char *expected)
{
    struct error err = {0};
    CHECK(search(&err) == 0 && err.kind == ERROR_NONE);
    if (strcmp(fabric.suspects, expected) == 0)
        return true;
    fprintf(stderr, "among %u ranks it found \"%s\", not \"%s\"\n", fabric.ranks, fabric.suspects,
            expected);
    return false;
}

static bool reason_is(const char *expected)
{
    if (strcmp(fabric.reason, expected) == 0)
        return true;
    fprintf(stderr, "the reason is \"%s\"\n", fabric.reason);
    return false;
}

static const cJSON *bandwidth_row(uint32_t from, uint32_t to)
{
    return cJSON_GetArrayItem(reading_at(from, to)->rows, 1);
}

/* Whether the link's rows are from a measurement alone, at this speed. */
static bool was_replaced(uint32_t from, uint32_t to, double speed)
{
    const cJSON *row = bandwidth_row(from, to);
    return json_flag(row, "alone") &&
           fabs(figure_value(row, METRIC_BANDWIDTH) / BANDWIDTH - speed) < 1e-6;
}

static const char *warning(void)
{
    return json_as_text(fabric.report.warnings->child);
}

static void test_healthy_fabrics(void)
{
    for (uint32_t ranks = 1; ranks <= 9; ranks++) {
        start(ranks);
        CHECK(finds("") && fabric.measurements == 0 && warning()[0] == '\0');
    }
    /* A fabric that is slow everywhere has nothing to be compared with. */
    start(4);
    for (uint32_t rank = 0; rank < 4; rank++)
        slow_host(rank, 0.01);
    CHECK(finds("") && fabric.measurements == 0);
    /* One lucky link is not the reference for the others. */
    start(8);
    slow_link(2, 5, 3);
    CHECK(finds("") && fabric.measurements == 0);
}

static void test_slow_link(void)
{
    start(4);
    slow_link(1, 3, 0.25);
    CHECK(finds("link 1>3"));
    CHECK(reason_is(
        "slow: tag bandwidth at 1 MiB is 2.50 GB/s at best, beside 10.0 GB/s on a good link"));
    CHECK(link_at(1, 3)->measurements == 3 && fabric.measurements == MEASUREMENTS_PER_RETEST);
    CHECK(was_replaced(1, 3, 0.25) && !json_flag(bandwidth_row(3, 1), "alone"));

    /* A link that is slow in both directions is reported once, in the slower direction. */
    start(4);
    slow_link(1, 3, 0.5);
    slow_link(3, 1, 0.25);
    CHECK(finds("link 3>1"));

    /* Two ranks cannot tell which host is at fault. */
    start(2);
    slow_host(1, 0.25);
    CHECK(finds("link 1>0"));
}

static void test_tolerance(void)
{
    static const struct {
        double tolerance, speed;
        const char *suspects;
    } cases[] = {
        {0.3, 0.71, ""}, {0.3, 0.69, "link 1>3"}, {0.8, 0.21, ""}, {0.8, 0.19, "link 1>3"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        start(4);
        fabric.tolerance = cases[i].tolerance;
        slow_link(1, 3, cases[i].speed);
        CHECK(finds(cases[i].suspects));
    }
}

/* A latency must be both twice as high as the reference, and 2 us higher. */
static void test_latency(void)
{
    static const struct {
        double usual, latency;
        const char *suspects;
    } cases[] = {{1, 2.9, ""}, {1, 3.1, "link 2>0"}, {10, 19, ""}, {10, 21, "link 2>0"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        start(4);
        for (uint32_t link = 0; link < 16; link++)
            delay_link(link / 4, link % 4, cases[i].usual);
        delay_link(2, 0, cases[i].latency);
        CHECK(finds(cases[i].suspects));
    }
    CHECK(reason_is("slow: tag latency at 8 B is 21.0 us at best, beside 10.0 us on a good link"));

    start(5);
    for (uint32_t other = 0; other < 5; other++)
        delay_link(other, 4, 50);
    CHECK(finds("host 4"));

    /* The reason names the figure that is furthest from the reference. */
    start(4);
    slow_link(0, 3, 0.5);
    delay_link(0, 3, 500);
    CHECK(finds("link 0>3") && strstr(fabric.reason, "latency") != NULL);
}

static void test_slow_hosts(void)
{
    for (uint32_t ranks = 3; ranks <= 9; ranks++) {
        for (uint32_t rank = 0; rank < ranks; rank++) {
            char expected[32] = "";
            text_append(expected, sizeof(expected), "host %u", rank);
            start(ranks);
            slow_host(rank, 0.25);
            CHECK(finds(expected) && fabric.measurements <= 3 * MEASUREMENTS_PER_RETEST);
        }
    }
    CHECK(strstr(fabric.reason, "its links with 8 of 8 ranks are at fault; one is slow: ") != NULL);

    /* A host needs three quarters of its links to be at fault. */
    start(9);
    for (uint32_t other = 1; other <= 6; other++)
        slow_link(0, other, 0.25);
    CHECK(finds("host 0"));
    start(9);
    for (uint32_t other = 1; other <= 5; other++)
        slow_link(0, other, 0.25);
    CHECK(finds("link 0>1, link 0>2, link 0>3, link 0>4, link 0>5"));

    start(8);
    slow_host(6, 0.25);
    slow_link(1, 2, 0.25);
    CHECK(finds("host 6, link 1>2"));
}

/* Every pair has a slow direction, so every rank has the same share of flagged links. */
static void test_only_healthy_host(void)
{
    static const char *const expected[] = {
        "host 1, host 2, link 3>0",
        "host 0, host 2, link 3>1",
        "host 0, host 1, link 3>2",
        "host 0, host 1, link 2>3",
    };
    for (uint32_t healthy = 0; healthy < 4; healthy++) {
        start(4);
        for (uint32_t rank = 0; rank < 4; rank++)
            slow_host(rank, rank == healthy ? 1 : 0.25);
        CHECK(finds(expected[healthy]));
    }
    /* Noise that slightly slows the healthy host's links does not make it the first suspect. */
    start(4);
    for (uint32_t rank = 1; rank < 4; rank++)
        slow_host(rank, 0.25);
    link_at(0, 3)->together.speed = 0.6;
    CHECK(finds("host 3, host 1, link 2>0"));
}

static void test_ties(void)
{
    start(6);
    slow_host(4, 0.25);
    slow_host(1, 0.25);
    CHECK(finds("host 1, host 4"));
    start(6);
    slow_host(4, 0.1);
    slow_host(1, 0.25);
    CHECK(finds("host 4, host 1"));
    start(4);
    slow_link(3, 2, 0.25);
    slow_link(2, 3, 0.25);
    CHECK(finds("link 2>3"));
}

static void test_dead_links(void)
{
    start(4);
    break_link(2, 3);
    CHECK(finds("link 2>3") && reason_is("dead: timed out") && fabric.measurements == 1);

    start(4);
    for (uint32_t other = 0; other < 3; other++)
        break_link(other, 3);
    CHECK(finds("host 3"));
    CHECK(reason_is("its links with 3 of 3 ranks are at fault; one is dead: timed out"));

    /* With no link left, there is no reference. */
    start(2);
    break_link(0, 1);
    CHECK(finds("link 0>1"));

    /* A link that fails once is cleared, and one that fails only alone is dead. */
    start(4);
    link_at(0, 2)->together.fault = ERROR_PEER;
    CHECK(finds("") && reading_at(0, 2)->fault == NULL && was_replaced(0, 2, 1));
    CHECK(json_is(links_get(&fabric.measured, 0, 2)->first_fault, "message", "timed out"));
    start(4);
    link_at(0, 2)->together.speed = 0.25;
    link_at(0, 2)->alone.fault = ERROR_PEER;
    CHECK(finds("link 0>2") && reason_is("dead: timed out"));
}

static void test_wrong_data(void)
{
    start(4);
    link_at(3, 1)->together.fault = ERROR_INTEGRITY;
    CHECK(finds("link 3>1") && reason_is("dead: the data differs"));
    CHECK(json_is(reading_at(3, 1)->fault, "kind", "integrity"));

    start(4);
    link_at(3, 1)->together.speed = 0.25;
    link_at(3, 1)->alone.fault = ERROR_INTEGRITY;
    CHECK(finds("link 3>1") && json_is(reading_at(3, 1)->fault, "kind", "integrity"));
}

/* The caller names a lost rank, so the search must name neither it nor its links. */
static void test_lost_ranks(void)
{
    start(4);
    fabric.is_lost[2] = true;
    CHECK(finds("") && fabric.measurements == 0);

    start(4);
    fabric.is_lost[2] = true;
    slow_host(3, 0.25);
    CHECK(finds("host 3") && strstr(fabric.reason, "2 of 2 ranks") != NULL);

    for (unsigned at = 1; at <= 3 * MEASUREMENTS_PER_RETEST; at++) {
        start(5);
        slow_host(3, 0.25);
        fabric.rank_to_lose = 3;
        fabric.lose_at = at;
        CHECK(finds("") && reading_at(3, 0)->rows != NULL);
    }

    /* If the reference link is lost, its first figure is used instead. */
    start(3);
    slow_link(1, 2, 0.25);
    slow_link(0, 1, 1.1);
    fabric.lose_at = 1;
    fabric.rank_to_lose = 0;
    CHECK(finds("link 1>2") && strstr(fabric.reason, "beside 11.0 GB/s") != NULL);
}

static void test_slow_only_together(void)
{
    start(4);
    link_at(1, 3)->together.speed = 0.25;
    CHECK(finds("") && was_replaced(1, 3, 1));
    const cJSON *first = cJSON_GetArrayItem(links_get(&fabric.measured, 1, 3)->loaded, 1);
    CHECK(figure_value(first, METRIC_BANDWIDTH) == 0.25 * BANDWIDTH);

    start(6);
    for (uint32_t other = 0; other < 6; other++)
        link_at(2, other)->together.speed = 0.25;
    link_at(2, 4)->alone.speed = 0.25;
    CHECK(finds("link 2>4"));

    /* Alone, this link is faster than the others under load, but slower than they are alone. */
    start(4);
    for (size_t link = 0; link < link_count(); link++)
        fabric.links[link].together.speed = 0.2;
    link_at(1, 3)->together.speed = 0.05;
    link_at(1, 3)->alone.speed = 0.25;
    CHECK(finds("link 1>3"));
}

/* A link is confirmed as slow only if its best round is too slow against the reference's worst. */
static void test_confirmation(void)
{
    for (unsigned slow = 1; slow <= 3; slow++) {
        start(4);
        link_at(1, 3)->together.speed = 0.25;
        link_at(1, 3)->slow_measurements = slow;
        CHECK(finds(slow < 3 ? "" : "link 1>3"));
    }
    start(3);
    slow_link(1, 2, 0.25);
    slow_link(0, 1, 1.1);
    link_at(0, 1)->slow_measurements = 1;
    CHECK(finds(""));

    /* The best and the worst result may come from different rounds. */
    start(3);
    slow_link(1, 2, 0.6);
    slow_link(0, 1, 1.1);
    link_at(1, 2)->slow_measurements = link_at(0, 1)->slow_measurements = 1;
    CHECK(finds(""));
}

/* Makes machines of `per_host` ranks each, within which links use `transport` and are ten times as
 * fast. Between them links use RDMA, unless `transport` is tcp. */
static void start_machines(uint32_t ranks, uint32_t per_host, const char *transport)
{
    const bool is_tcp = strcmp(transport, "tcp/eth0") == 0;
    start(ranks);
    for (uint32_t from = 0; from < ranks; from++) {
        for (uint32_t to = 0; to < ranks; to++) {
            if (is_tcp)
                link_at(from, to)->transport = transport;
            if (from / per_host != to / per_host)
                continue;
            slow_link(from, to, 10);
            delay_link(from, to, 0.2);
            link_at(from, to)->transport = transport;
            link_at(from, to)->is_internal = is_tcp;
        }
    }
}

static void test_near_and_far(void)
{
    static const char *const transports[] = {"sysv/memory", "tcp/eth0"};
    for (size_t i = 0; i < COUNT_OF(transports); i++) {
        start_machines(4, 2, transports[i]);
        CHECK(finds("") && fabric.measurements == 0);

        /* This link is faster than any over the network, and still too slow for its kind. */
        start_machines(8, 4, transports[i]);
        slow_link(5, 6, 2);
        CHECK(finds("link 5>6"));

        /* Healthy links within its machine do not clear a rank whose network is slow. */
        start_machines(8, 4, transports[i]);
        for (uint32_t other = 4; other < 8; other++)
            slow_link(1, other, 0.25);
        CHECK(finds("host 1") && strstr(fabric.reason, "4 of 4 ranks") != NULL);
    }
    start_machines(4, 4, "sysv/memory");
    slow_host(2, 2);
    CHECK(finds("host 2"));
}

static void add_limit(const char *bandwidth)
{
    struct error err = {0};
    CHECK(plan_add_limit(&fabric.plan, LIMIT_BANDWIDTH, bandwidth, &err) == 0);
}

static void test_limits(void)
{
    start(4);
    add_limit("9GB/s");
    link_at(2, 1)->together.speed = 0.8;
    CHECK(finds("") && fabric.measurements == 1 && was_replaced(2, 1, 1));

    start(4);
    add_limit("20GB/s");
    CHECK(finds("") && fabric.measurements == 12);

    start(16);
    add_limit("20GB/s");
    CHECK(finds("") && fabric.measurements == retest_budget());
}

/* Most links slow each other down. The worst are retested first, and the rest are counted. */
static void test_budget(uint32_t ranks)
{
    char expected[64] = "";
    unsigned flagged = 0;
    start(ranks);
    for (uint32_t from = 0; from < ranks; from++) {
        for (uint32_t to = from + 1; to < ranks; to++) {
            link_at(from, to)->together.speed = 0.5;
            flagged++;
        }
    }
    slow_link(ranks - 2, ranks - 1, 0.1);
    text_append(expected, sizeof(expected), "link %u>%u", ranks - 2, ranks - 1);
    CHECK(finds(expected));
    expected[0] = '\0';
    text_append(expected, sizeof(expected), "%u more links were slow", flagged - retest_budget());
    CHECK_OF(warning(), strncmp(warning(), expected, strlen(expected)) == 0);
}

static void test_failed_measurement(void)
{
    for (unsigned at = 1; at <= 4 * MEASUREMENTS_PER_RETEST + 1; at++) {
        struct error err = {0};
        start(6);
        add_limit("9GB/s");
        slow_link(5, 0, 0.25);
        slow_link(5, 1, 0.25);
        slow_link(5, 2, 0.25);
        slow_link(5, 3, 0.25);
        slow_link(1, 2, 0.25);
        fabric.fail_at = at;
        CHECK(search(&err) == -1 && err.kind == ERROR_SYSTEM && fabric.measurements == at);
    }
}

static void test_noise(void)
{
    for (unsigned seed = 1; seed <= SEEDS; seed++) {
        char subject[32] = "";
        text_append(subject, sizeof(subject), "with the seed %u", seed);

        /* Noise within the tolerance costs no measurement. */
        start(12);
        add_noise((unsigned short)seed, 0.25, 0);
        CHECK_OF(subject, finds("") && fabric.measurements == 0);

        /* An outlier is measured again, and cleared. */
        start(12);
        add_noise((unsigned short)seed, 0.25, 0.03);
        CHECK_OF(subject, finds(""));

        start(12);
        add_noise((unsigned short)seed, 0.25, 0);
        slow_host(7, 0.5);
        slow_link(9, 2, 0.5);
        CHECK_OF(subject, finds("host 7, link 9>2"));

        /* These faulty links are too slow even compared with an outlier of the reference link. */
        start(12);
        add_noise((unsigned short)seed, 0.25, 0.03);
        slow_host(7, 0.05);
        slow_link(9, 2, 0.05);
        CHECK_OF(subject, finds("host 7, link 9>2"));
    }
}

static void test_largest_mesh(void)
{
    start(MOST_RANKS);
    add_noise(1, 0.2, 0.002);
    slow_host(255, 0.05);
    for (uint32_t other = 0; other < MOST_RANKS; other++)
        break_link(100, other);
    slow_link(254, 3, 0.05);
    break_link(17, 200);
    CHECK(finds("host 100, host 255, link 254>3, link 17>200") && warning()[0] == '\0');
}

int main(void)
{
    json_init();
    test_healthy_fabrics();
    test_slow_link();
    test_tolerance();
    test_latency();
    test_slow_hosts();
    test_only_healthy_host();
    test_ties();
    test_dead_links();
    test_wrong_data();
    test_lost_ranks();
    test_slow_only_together();
    test_confirmation();
    test_near_and_far();
    test_limits();
    test_budget(16);
    test_budget(64);
    test_failed_measurement();
    test_noise();
    test_largest_mesh();
    close_fabric();
    return 0;
}
