/* The search for suspects: which slow links are named. */
#include <string.h>

#include "lib/compiler.h"
#include "tests/unit/check.h"
#include "tests/unit/fake_mesh.h"

static void test_healthy_meshes(void)
{
    for (uint32_t ranks = 1; ranks <= 9; ranks++) {
        start_mesh(ranks);
        CHECK(finds("") && mesh.measurements == 0 && first_warning()[0] == '\0');
    }
    /* A mesh that is slow everywhere has nothing to be compared with. */
    start_mesh(4);
    for (uint32_t rank = 0; rank < 4; rank++)
        slow_host(rank, 0.01);
    CHECK(finds("") && mesh.measurements == 0);
    /* One lucky link is not the reference for the others. */
    start_mesh(8);
    slow_link(2, 5, 3);
    CHECK(finds("") && mesh.measurements == 0);
}

static void test_slow_link(void)
{
    start_mesh(4);
    slow_link(1, 3, 0.25);
    CHECK(finds("link 1>3"));
    CHECK(reason_is("20.0 Gb/s; the others get 80.0 Gb/s"));
    CHECK(link_at(1, 3)->measurements == 3 && mesh.measurements == MEASUREMENTS_PER_RETEST);
    CHECK(was_replaced(1, 3, 0.25) && !bandwidth_row(3, 1)->alone);

    /* A link that is slow in both directions is reported once, in the slower direction. */
    start_mesh(4);
    slow_link(1, 3, 0.5);
    slow_link(3, 1, 0.25);
    CHECK(finds("link 3>1"));

    /* Two ranks cannot tell which host is at fault. */
    start_mesh(2);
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
        start_mesh(4);
        mesh.options.tolerance = cases[i].tolerance;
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
        start_mesh(4);
        for (uint32_t link = 0; link < 16; link++)
            delay_link(link / 4, link % 4, cases[i].usual);
        delay_link(2, 0, cases[i].latency);
        CHECK(finds(cases[i].suspects));
    }
    CHECK(reason_is("a latency of 21.0 us; the others get 10.0 us"));

    start_mesh(5);
    for (uint32_t other = 0; other < 5; other++)
        delay_link(other, 4, 50);
    CHECK(finds("host 4"));

    /* The reason names the figure that is furthest from the reference. */
    start_mesh(4);
    slow_link(0, 3, 0.5);
    delay_link(0, 3, 500);
    CHECK(finds("link 0>3") && strstr(mesh.reason, "latency") != NULL);
}

/*
 * Makes machines of `per_host` ranks each, within which links use `transport` and are ten times as
 * fast. Between them links use RDMA, unless `transport` is tcp.
 */
static void start_machines(uint32_t ranks, uint32_t per_host, const char *transport)
{
    const bool is_tcp = strcmp(transport, "tcp/eth0") == 0;
    start_mesh(ranks);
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

static void test_local_and_network(void)
{
    static const char *const transports[] = {"sysv/memory", "tcp/eth0"};
    for (size_t i = 0; i < COUNT_OF(transports); i++) {
        start_machines(4, 2, transports[i]);
        CHECK(finds("") && mesh.measurements == 0);

        /* This link is faster than any over the network, and still too slow for its kind. */
        start_machines(8, 4, transports[i]);
        slow_link(5, 6, 2);
        CHECK(finds("link 5>6"));

        /* Healthy links within its machine do not clear a rank whose network is slow. */
        start_machines(8, 4, transports[i]);
        for (uint32_t other = 4; other < 8; other++)
            slow_link(1, other, 0.25);
        CHECK(finds("host 1") && strstr(mesh.reason, "all 4 peers") != NULL);
    }
    start_machines(4, 4, "sysv/memory");
    slow_host(2, 2);
    CHECK(finds("host 2"));
}

int main(void)
{
    json_init();
    test_healthy_meshes();
    test_slow_link();
    test_tolerance();
    test_latency();
    test_local_and_network();
    close_mesh();
    return 0;
}
