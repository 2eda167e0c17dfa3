/* The search for suspects: dead links, wrong data, lost ranks and failed measurements. */
#include <string.h>

#include "tests/unit/check.h"
#include "tests/unit/fake_mesh.h"

static void test_dead_links(void)
{
    start_mesh(4);
    break_link(2, 3);
    CHECK(finds("link 2>3") && reason_is("no traffic: timed out") && mesh.measurements == 1);

    start_mesh(4);
    for (uint32_t other = 0; other < 3; other++)
        break_link(other, 3);
    CHECK(finds("host 3"));
    CHECK(reason_is("no traffic to all 3 peers: timed out"));

    /* With no link left, there is no reference. */
    start_mesh(2);
    break_link(0, 1);
    CHECK(finds("link 0>1"));

    /* A link that fails once is cleared, and one that fails only alone is dead. */
    start_mesh(4);
    link_at(0, 2)->together.fault = ERROR_PEER;
    CHECK(finds("") && !reading_has_failed(reading_at(0, 2)) && was_replaced(0, 2, 1));
    CHECK(text_is(links_get(&mesh.fabric.links, 0, 2)->first_fault, "timed out"));
    start_mesh(4);
    link_at(0, 2)->together.speed = 0.25;
    link_at(0, 2)->alone.fault = ERROR_PEER;
    CHECK(finds("link 0>2") && reason_is("no traffic: timed out"));
}

static void test_wrong_data(void)
{
    start_mesh(4);
    link_at(3, 1)->together.fault = ERROR_INTEGRITY;
    CHECK(finds("link 3>1") && reason_is("no traffic: the data differs"));
    CHECK(reading_at(3, 1)->fault.kind == ERROR_INTEGRITY);

    start_mesh(4);
    link_at(3, 1)->together.speed = 0.25;
    link_at(3, 1)->alone.fault = ERROR_INTEGRITY;
    CHECK(finds("link 3>1") && reading_at(3, 1)->fault.kind == ERROR_INTEGRITY);
}

/* The caller names a lost rank, so the search must name neither it nor its links. */
static void test_lost_ranks(void)
{
    start_mesh(4);
    lose_rank(2);
    CHECK(finds("") && mesh.measurements == 0);

    start_mesh(4);
    lose_rank(2);
    slow_host(3, 0.25);
    CHECK(finds("host 3") && strstr(mesh.reason, "both peers") != NULL);

    for (unsigned at = 1; at <= 3 * MEASUREMENTS_PER_RETEST; at++) {
        start_mesh(5);
        slow_host(3, 0.25);
        mesh.rank_to_lose = 3;
        mesh.lose_at = at;
        CHECK(finds("") && reading_at(3, 0)->rows.count > 0);
    }

    /* If the reference link is lost, its first figure is used instead. */
    start_mesh(3);
    slow_link(1, 2, 0.25);
    slow_link(0, 1, 1.1);
    mesh.lose_at = 1;
    mesh.rank_to_lose = 0;
    CHECK(finds("link 1>2") && strstr(mesh.reason, "the others get 88.0 Gb/s") != NULL);
}

static void test_failed_measurement(void)
{
    for (unsigned at = 1; at <= 4 * MEASUREMENTS_PER_RETEST; at++) {
        struct error err = {0};
        start_mesh(6);
        add_limit("9GB/s");
        slow_link(5, 0, 0.25);
        slow_link(5, 1, 0.25);
        slow_link(5, 2, 0.25);
        slow_link(5, 3, 0.25);
        slow_link(1, 2, 0.25);
        mesh.fail_at = at;
        CHECK(run_search(&err) == -1 && err.kind == ERROR_SYSTEM && mesh.measurements == at);
    }
}

int main(void)
{
    json_init();
    test_dead_links();
    test_wrong_data();
    test_lost_ranks();
    test_failed_measurement();
    close_mesh();
    return 0;
}
