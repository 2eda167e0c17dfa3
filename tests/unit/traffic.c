/* Which devices count as used. With a device's name, it prints that device's counters instead. */
#include <inttypes.h>

#include "src/cluster/traffic.h"
#include "src/host/hardware.h"
#include "tests/unit/check.h"

static const struct {
    const char *subject, *transports, *bytes;
    double payload;
    const char *carriers;
} cases[] = {
    {"both agree", "[\"tcp/a\",\"tcp/b\"]", "{\"a\":5e7,\"b\":5e7}", 1e8, "a,b"},
    {"a slow rail", "[\"tcp/a\",\"tcp/b\"]", "{\"a\":97e6,\"b\":3e6}", 1e8, "a,b"},
    {"a lane that took nothing", "[\"tcp/a\",\"tcp/b\"]", "{\"a\":1e8,\"b\":4e4}", 1e8, "a"},
    {"other traffic", "[\"tcp/a\"]", "{\"a\":1e8,\"b\":1e9}", 1e8, "a"},
    {"counters that lag", "[\"tcp/a\",\"tcp/b\"]", "{\"a\":0,\"b\":0}", 1e8, "a,b"},
    {"too little data", "[\"tcp/a\"]", "{\"a\":0,\"b\":9e3}", 800, "a"},
    {"a port without counters", "[\"rc_verbs/rxe0:1\"]", "{\"a\":1e8}", 1e8, "rxe0:1"},
    {"ports", "[\"rc_mlx5/m0:1\",\"rc_mlx5/m1:1\"]", "{\"m0:1\":0,\"m1:1\":1e8}", 1e8, "m1:1"},
    {"shared memory", "[\"sysv/memory\"]", "{\"a\":1e8}", 1e8, ""},
    {"a receiver", "[]", "{\"a\":100,\"b\":1e8}", 1e8, "b"},
    {"no witness", "[]", "{\"a\":100}", 1e8, ""},
};

static int print_counters(const char *device)
{
    uint64_t sent = 0;
    uint64_t received = 0;
    if (!counters_read_bytes(device, false, &sent) || !counters_read_bytes(device, true, &received))
        return EXIT_FAILURE;
    printf("%" PRIu64 " %" PRIu64 "\n", sent, received);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return print_counters(argv[1]);
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        cJSON *transports = cJSON_Parse(cases[i].transports);
        struct traffic_evidence evidence = {texts_from_json(transports),
                                            cJSON_Parse(cases[i].bytes), cases[i].payload};
        struct texts carriers = traffic_carriers(&evidence);
        char text[64];
        CHECK_OF(cases[i].subject,
                 text_is(texts_join(&carriers, ",", text, sizeof(text)), cases[i].carriers));
        texts_close(&carriers);
        texts_close(&evidence.transports);
        cJSON_Delete(evidence.bytes);
        cJSON_Delete(transports);
    }
    return EXIT_SUCCESS;
}
