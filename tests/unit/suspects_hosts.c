/* The search for suspects: when a host is named instead of its links. */
#include <string.h>

#include "src/base/text.h"
#include "tests/unit/check.h"
#include "tests/unit/fake_mesh.h"

static void test_slow_hosts(void)
{
    for (uint32_t ranks = 3; ranks <= 9; ranks++) {
        for (uint32_t rank = 0; rank < ranks; rank++) {
            char expected[32] = "";
            text_append(expected, sizeof(expected), "host %u", rank);
            start_mesh(ranks);
            slow_host(rank, 0.25);
            CHECK(finds(expected) && mesh.measurements <= 3 * MEASUREMENTS_PER_RETEST);
        }
    }
    CHECK(reason_is("20.0 Gb/s to all 8 peers; the others get 80.0 Gb/s"));

    /* A host needs three quarters of its links to be at fault. */
    start_mesh(9);
    for (uint32_t other = 1; other <= 6; other++)
        slow_link(0, other, 0.25);
    CHECK(finds("host 0"));
    start_mesh(9);
    for (uint32_t other = 1; other <= 5; other++)
        slow_link(0, other, 0.25);
    CHECK(finds("link 0>1, link 0>2, link 0>3, link 0>4, link 0>5"));

    start_mesh(8);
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
        start_mesh(4);
        for (uint32_t rank = 0; rank < 4; rank++)
            slow_host(rank, rank == healthy ? 1 : 0.25);
        CHECK(finds(expected[healthy]));
    }
    /* Noise that slightly slows the healthy host's links does not make it the first suspect. */
    start_mesh(4);
    for (uint32_t rank = 1; rank < 4; rank++)
        slow_host(rank, 0.25);
    link_at(0, 3)->together.speed = 0.6;
    CHECK(finds("host 3, host 1, link 2>0"));
}

static void test_ties(void)
{
    start_mesh(6);
    slow_host(4, 0.25);
    slow_host(1, 0.25);
    CHECK(finds("host 1, host 4"));
    start_mesh(6);
    slow_host(4, 0.1);
    slow_host(1, 0.25);
    CHECK(finds("host 4, host 1"));
    start_mesh(4);
    slow_link(3, 2, 0.25);
    slow_link(2, 3, 0.25);
    CHECK(finds("link 2>3"));
}

int main(void)
{
    json_init();
    test_slow_hosts();
    test_only_healthy_host();
    test_ties();
    close_mesh();
    return 0;
}
