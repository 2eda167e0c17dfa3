/* The search for suspects: which links are measured again alone, and how often. */
#include "src/base/text.h"
#include "tests/unit/check.h"
#include "tests/unit/fake_mesh.h"

static void test_slow_only_together(void)
{
    start_mesh(4);
    link_at(1, 3)->together.speed = 0.25;
    CHECK(finds("") && was_replaced(1, 3, 1));
    const struct result *first = &links_get(&mesh.fabric.links, 1, 3)->loaded.each[1];
    CHECK(first->bandwidth_bytes_per_s == 0.25 * BANDWIDTH);

    start_mesh(6);
    for (uint32_t other = 0; other < 6; other++)
        link_at(2, other)->together.speed = 0.25;
    link_at(2, 4)->alone.speed = 0.25;
    CHECK(finds("link 2>4"));

    /* Alone, this link is faster than the others under load, but slower than they are alone. */
    start_mesh(4);
    for (size_t link = 0; link < link_count(); link++)
        mesh.links[link].together.speed = 0.2;
    link_at(1, 3)->together.speed = 0.05;
    link_at(1, 3)->alone.speed = 0.25;
    CHECK(finds("link 1>3"));
}

/* A link is slow only if it is in every round. A bad round of the reference does not clear it. */
static void test_confirmation(void)
{
    for (unsigned slow = 1; slow <= 3; slow++) {
        start_mesh(4);
        link_at(1, 3)->together.speed = 0.25;
        link_at(1, 3)->slow_measurements = slow;
        CHECK(finds(slow < 3 ? "" : "link 1>3"));
    }
    start_mesh(3);
    slow_link(1, 2, 0.25);
    slow_link(0, 1, 1.1);
    link_at(0, 1)->slow_measurements = 1;
    CHECK(finds("link 1>2"));

    /* If the reference is mostly as slow as the link, then the whole fabric has slowed down. */
    start_mesh(3);
    slow_link(1, 2, 0.25);
    slow_link(0, 1, 1.1);
    link_at(0, 1)->slow_measurements = 4;
    CHECK(finds(""));
}

static void test_limits(void)
{
    start_mesh(4);
    add_limit("9GB/s");
    link_at(2, 1)->together.speed = 0.8;
    CHECK(finds("") && mesh.measurements == 1 && was_replaced(2, 1, 1));

    start_mesh(4);
    add_limit("9GB/s");
    slow_host(2, 0.8);
    CHECK(finds("host 2") && mesh.measurements == 3);
    CHECK(reason_is("8.00 GB/s to all 3 peers; --min-bandwidth is 9.00 GB/s"));

    start_mesh(4);
    add_limit("20GB/s");
    CHECK(finds("host 0, host 1, link 2>3"));
}

/* Most links slow each other down. Those past the budget are measured under less load. */
static void test_budget(uint32_t ranks)
{
    char expected[64] = "";
    start_mesh(ranks);
    for (uint32_t from = 0; from < ranks; from++)
        for (uint32_t to = from + 1; to < ranks; to++)
            link_at(from, to)->together.speed = 0.5;
    slow_link(ranks - 2, ranks - 1, 0.1);
    text_append(expected, sizeof(expected), "link %u>%u", ranks - 2, ranks - 1);
    CHECK(finds(expected));
    for (uint32_t from = 0; from < ranks; from++)
        for (uint32_t to = from + 1; to < ranks; to++)
            CHECK(link_at(from, to)->measurements > 0);
}

int main(void)
{
    json_init();
    test_slow_only_together();
    test_confirmation();
    test_limits();
    test_budget(16);
    test_budget(64);
    close_mesh();
    return 0;
}
