/* Sizes, durations, rates, addresses, lists and settings as users write them; and UCX's routes. */
#include <math.h>
#include <string.h>

#include "lib/ucx/route.h"
#include "src/base/cpus.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/cluster/address.h"
#include "src/cluster/hostlist.h"
#include "src/fs/excludes.h"
#include "src/host/settings.h"
#include "src/listen/service.h"
#include "src/measure/plan.h"
#include "tests/fuzz/fuzz.h"

static void read_quantities(const char *text)
{
    uint64_t number = 0;
    uint64_t again = 0;
    int64_t ns = 0;
    double real = 0;
    if (units_parse_size(text, &number, &(struct error){0}) == 0)
        REQUIRE(units_parse_size(units_size(number).text, &again, &(struct error){0}) == 0 &&
                again == number);
    if (units_parse_count(text, 3, 70000, &number, &(struct error){0}) == 0)
        REQUIRE(number >= 3 && number <= 70000);
    if (units_parse_duration(text, &ns, &(struct error){0}) == 0)
        REQUIRE(ns > 0 && units_duration((double)ns).text[0] != '-');
    if (units_parse_rate(text, &real, &(struct error){0}) == 0)
        REQUIRE(real > 0 && isfinite(real) && units_rate(real).text[0] != '-');
    if (units_parse_rate_limit(text, &real, &(struct error){0}) == 0)
        REQUIRE(real >= 0 && isfinite(real));
    if (units_parse_percent(text, &real, &(struct error){0}) == 0)
        REQUIRE(real >= 0 && real < 1);
    units_parse_bits(text, &number, &(struct error){0});
}

static void read_places(const char *text)
{
    struct address address;
    struct address again;
    cpu_set_t cpus[2];
    char spelt[CPUS_TEXT_SIZE];
    if (address_parse(&address, text, &(struct error){0}) == 0 && address.port != 0)
        REQUIRE(address_parse(&again, address_format(&address, spelt), &(struct error){0}) == 0 &&
                strcmp(again.host, address.host) == 0 && again.port == address.port);
    if (cpus_parse(text, &cpus[0], &(struct error){0}) == 0)
        REQUIRE(cpus_parse(cpus_format(&cpus[0], spelt), &cpus[1], &(struct error){0}) == 0 &&
                CPU_EQUAL(&cpus[0], &cpus[1]));
    struct texts hosts;
    hostlist_expand(&hosts, text, 64, &(struct error){0});
    REQUIRE(hosts.count <= 64);
    texts_close(&hosts);
}

static void read_plan(const char *text)
{
    static struct plan plan;
    plan = (struct plan){.modes = {&mode_tag},
                         .mode_count = 1,
                         .tests = {TEST_LAT, TEST_BW},
                         .test_count = 2,
                         .sizes = {8, 1 << 20},
                         .size_count = 2,
                         .time = 50 * NS_PER_MS,
                         .repeats = 5,
                         .window = DEFAULT_WINDOW,
                         .pairs = 1};
    if (plan_add_limit(&plan, LIMIT_P50, text, &(struct error){0}) == 0 ||
        plan_add_limit(&plan, LIMIT_BANDWIDTH, text, &(struct error){0}) == 0)
        plan_finish(&plan, &(struct error){0});
    plan_set_modes(&plan, text, &(struct error){0});
    if (plan_set_sizes(&plan, text, &(struct error){0}) != 0)
        return;
    REQUIRE(plan.size_count > 0 && plan.sizes[0] > 0 &&
            plan.sizes[plan.size_count - 1] <= MAX_MESSAGE_SIZE);
    for (size_t i = 1; i < plan.size_count; i++)
        REQUIRE(plan.sizes[i - 1] < plan.sizes[i]);
}

static void read_names(const char *text)
{
    static struct service service;
    cJSON *settings = cJSON_CreateObject();
    if (settings_add(settings, text, &(struct error){0}) == 0)
        settings_check_remote(settings, false, NULL, &(struct error){0});
    settings_add_list(settings, "UCX_TLS", text, &(struct error){0});
    cJSON_Delete(settings);
    service.region_count = service.handler_count = 0;
    service_add_region(&service, text, &(struct error){0});
    service_add_handler(&service, text, &(struct error){0});
}

/* The first line is a path, and the others are patterns. */
static void read_patterns(const char *text)
{
    char path[64];
    char *rules = NULL;
    const char *end = strchrnul(text, '\n');
    snprintf(path, sizeof(path), "%.*s", (int)(end - text), text);
    excludes_add(&rules, text, false, &(struct error){0});
    free(rules);
    const struct excludes excludes = excludes_open(strlen(end) < 200 ? end : "");
    REQUIRE(excludes.count > 0 || !excludes_match(&excludes, path, false));
    excludes_match(&excludes, path, true);
    excludes_close(&excludes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_text(data, size);
    struct route route;
    read_quantities(text);
    read_places(text);
    read_plan(text);
    read_names(text);
    read_patterns(text);
    route_parse(
        &route, text, text,
        &(const struct route_query){.operation = (enum route_operation)(size % (ROUTE_ATOMIC + 1)),
                                    .length = 4096,
                                    .remote_domains = 5});

    text_clean(text);
    char *twice = strdup(text);
    text_clean(twice);
    REQUIRE(strcmp(twice, text) == 0);
    free(twice);
    free(text);
    return 0;
}
