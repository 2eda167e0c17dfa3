#include "src/transfer/stripe_plan.h"

#include <string.h>

#include "tests/unit/check.h"

#define GBIT 125e6
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)
#define TIB (UINT64_C(1) << 40)

#define FILE_OF(size) .bytes = (size), .entries = 1
#define RDMA(...) \
    .rail_count = sizeof((double[]){__VA_ARGS__}) / sizeof(double), .rail_rates = {__VA_ARGS__}
#define TCP(...) .is_tcp = true, RDMA(__VA_ARGS__)
#define FOUR(rate) (rate), (rate), (rate), (rate)

/* `dealt` is the number of stripes on each rail. */
static const struct {
    const char *name;
    struct stripe_facts facts;
    uint32_t dealt[4];
} cases[] = {
    {"nothing", {.cores = 64, RDMA(400 * GBIT)}, {1}},
    {"a small file", {FILE_OF(10 * MIB), .cores = 64, RDMA(400 * GBIT)}, {1}},
    {"starts cost time", {FILE_OF(GIB), .cores = 64, RDMA(400 * GBIT)}, {7}},
    {"a fast port", {FILE_OF(TIB), .cores = 64, RDMA(400 * GBIT)}, {25}},
    {"few cores", {FILE_OF(TIB), .cores = 6.5, RDMA(400 * GBIT)}, {6}},
    {"less than a core", {FILE_OF(TIB), .cores = 0.5, RDMA(400 * GBIT)}, {1}},
    {"a slow port", {FILE_OF(TIB), .cores = 64, TCP(GBIT)}, {1}},
    {"tcp needs more", {FILE_OF(TIB), .cores = 64, TCP(100 * GBIT)}, {13}},
    {"a port without a rate", {FILE_OF(TIB), .cores = 64, TCP(0)}, {13}},
    {"one machine", {FILE_OF(TIB), .cores = 64}, {8}},
    {"many small files", {.bytes = 100 * MIB, .entries = 1000000, .cores = 64, TCP(GBIT)}, {8}},
    {"four adapters", {FILE_OF(TIB), .cores = 200, RDMA(FOUR(400 * GBIT))}, {16, 16, 16, 16}},
    {"unequal adapters", {FILE_OF(TIB), .cores = 64, RDMA(64 * GBIT, 128 * GBIT)}, {4, 8}},
    {"a rail that would delay all", {FILE_OF(TIB), .cores = 8, TCP(GBIT, 100 * GBIT)}, {0, 8}},
    {"named rails and one core", {FILE_OF(GIB), .cores = 1, TCP(FOUR(10 * GBIT))}, {1, 1, 1, 1}},
    {"named rails and little data", {FILE_OF(9 * MIB), .cores = 64, TCP(FOUR(0))}, {1, 1}},
    {"an end's limit", {FILE_OF(TIB), .most = 3, .cores = 64, TCP(FOUR(GBIT))}, {1, 1, 1}},
    {"a low --bwlimit",
     {FILE_OF(TIB), .most_bytes_per_s = 1e8, .cores = 64, RDMA(400 * GBIT)},
     {1}},
    {"a low --bwlimit on rails",
     {FILE_OF(TIB), .most_bytes_per_s = 1e6, .cores = 64, TCP(FOUR(GBIT))},
     {1}},
    {"a high --bwlimit",
     {FILE_OF(TIB), .most_bytes_per_s = 7e9, .cores = 64, RDMA(400 * GBIT)},
     {4}},
    {"-P", {FILE_OF(GIB), .most = 5, .is_forced = true, .cores = 1, TCP(GBIT, GBIT)}, {3, 2}},
};

int main(void)
{
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        struct stripe_facts facts = cases[i].facts;
        uint32_t dealt[4] = {0};
        if (facts.most == 0)
            facts.most = JOB_MAX_STRIPES;
        const struct stripe_plan plan = stripe_plan_choose(&facts);
        for (size_t stripe = 0; stripe < plan.count; stripe++)
            dealt[plan.rail_of[stripe]]++;
        CHECK_OF(cases[i].name, memcmp(dealt, cases[i].dealt, sizeof(dealt)) == 0);
    }
    return EXIT_SUCCESS;
}
