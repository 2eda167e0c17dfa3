/* The search for suspects: noisy measurements, also on the largest mesh. */
#include "src/base/text.h"
#include "tests/unit/check.h"
#include "tests/unit/fake_mesh.h"

enum {
    SEEDS = 40
};

static void add_noise(unsigned short seed, double jitter, double outliers)
{
    mesh.random[2] = seed;
    mesh.jitter = jitter;
    mesh.outliers = outliers;
}

static void test_noise(void)
{
    for (unsigned seed = 1; seed <= SEEDS; seed++) {
        char subject[32] = "";
        text_append(subject, sizeof(subject), "with the seed %u", seed);

        /* Noise within the tolerance costs no measurement. */
        start_mesh(12);
        add_noise((unsigned short)seed, 0.25, 0);
        CHECK_OF(subject, finds("") && mesh.measurements == 0);

        /* An outlier is measured again, and cleared. */
        start_mesh(12);
        add_noise((unsigned short)seed, 0.25, 0.03);
        CHECK_OF(subject, finds(""));

        start_mesh(12);
        add_noise((unsigned short)seed, 0.25, 0);
        slow_host(7, 0.5);
        slow_link(9, 2, 0.5);
        CHECK_OF(subject, finds("host 7, link 9>2"));

        /* These faulty links are too slow even compared with an outlier of the reference link. */
        start_mesh(12);
        add_noise((unsigned short)seed, 0.25, 0.03);
        slow_host(7, 0.05);
        slow_link(9, 2, 0.05);
        CHECK_OF(subject, finds("host 7, link 9>2"));
    }
}

static void test_largest_mesh(void)
{
    start_mesh(MOST_RANKS);
    add_noise(1, 0.2, 0.002);
    slow_host(255, 0.05);
    for (uint32_t other = 0; other < MOST_RANKS; other++)
        break_link(100, other);
    slow_link(254, 3, 0.05);
    break_link(17, 200);
    CHECK(finds("host 100, host 255, link 254>3, link 17>200") && first_warning()[0] == '\0');
}

int main(void)
{
    json_init();
    test_noise();
    test_largest_mesh();
    close_mesh();
    return 0;
}
