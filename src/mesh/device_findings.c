#include "src/mesh/device_findings.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "lib/clock.h"
#include "lib/compiler.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/cluster/devices.h"
#include "src/host/counters.h"
#include "src/report/figure.h"

struct property {
    const char *key, *id, *noun, *remedy;
    struct figure (*format)(double value);
};

static struct figure format_mtu(double value)
{
    struct figure figure = {""};
    text_append(figure.text, sizeof(figure), "%.0f", value);
    return figure;
}

static const struct property properties[] = {
    {"mtu", "mtu-differs", "an MTU", "set the same MTU on every host and switch port", format_mtu},
    {"link_bytes_per_s", "rate-differs", "a link rate",
     "check its cable, and the speed and width of its port", units_bit_rate},
};

static cJSON *host_of(const struct fabric *fabric, uint32_t rank)
{
    return fabric->coordinator->all.nodes[rank].host;
}

/* Hosts may name their devices differently, so they are matched by their kind and order. */
static const cJSON *nth_device(const struct fabric *fabric, uint32_t rank, const char *kind,
                               int index)
{
    const cJSON *device = NULL;
    cJSON_ArrayForEach (device, json_get(host_of(fabric, rank), "devices"))
        if (json_is(device, "kind", kind) && index-- == 0)
            return json_flag(device, "up") && fabric->hosts[rank].stack == rank ? device : NULL;
    return NULL;
}

/* Returns the value that most hosts have, or the highest of several, and how many have it. */
static double most_common(double *values, size_t count, size_t *most)
{
    double common = (double)NAN;
    figure_sort(values, count);
    *most = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && values[end] == values[first])
            end++;
        if (end - first >= *most) {
            *most = end - first;
            common = values[first];
        }
    }
    return common;
}

static void add_finding(const struct fabric *fabric, uint32_t rank, const struct property *property,
                        const char *problem)
{
    cJSON *finding = json_push_object(json_get(host_of(fabric, rank), "findings"));
    json_set_text(finding, "id", property->id);
    json_set_text(finding, "severity", "warning");
    json_set_text(finding, "problem", problem);
    json_set_text(finding, "remedy", property->remedy);
    report_warn(fabric->coordinator->all.report, "on %s, %s; %s", fabric_name(fabric, rank),
                problem, property->remedy);
}

static void compare_devices(const struct fabric *fabric, const char *kind, int index,
                            const struct property *property)
{
    double *values = xmalloc(fabric->ranks * sizeof(*values));
    size_t count = 0;
    size_t most = 0;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        values[count] = json_number(nth_device(fabric, rank, kind, index), property->key);
        count += values[count] > 0;
    }
    const double usual = most_common(values, count, &most);
    free(values);
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        const cJSON *device = nth_device(fabric, rank, kind, index);
        const double value = json_number(device, property->key);
        char problem[256] = "";
        if (!(value > 0) || value == usual)
            continue;
        text_append(problem, sizeof(problem), "%.100s has %s of %s, and %zu of %zu hosts have %s",
                    json_text(device, "name"), property->noun, property->format(value).text, most,
                    count, property->format(usual).text);
        add_finding(fabric, rank, property, problem);
    }
}

void device_findings_compare(const struct fabric *fabric, const cJSON *rails)
{
    static const char *const kinds[] = {"rdma", "tcp"};
    int most_devices = 0;
    FOR_EACH_NODE (node, &fabric->coordinator->all) {
        if (node->host == NULL)
            continue;
        cJSON *on_rails = cJSON_CreateArray();
        const cJSON *rail = NULL;
        cJSON_ArrayForEach (rail, rails)
            json_push_unique(on_rails, json_as_text(cJSON_GetArrayItem(rail, (int)node->member)));
        devices_describe(node, on_rails);
        cJSON_Delete(on_rails);
        json_set(node->host, "findings", cJSON_CreateArray());
        const int count = cJSON_GetArraySize(json_get(node->host, "devices"));
        most_devices = count > most_devices ? count : most_devices;
    }
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++)
        for (int index = 0; index < most_devices; index++)
            for (size_t i = 0; i < COUNT_OF(properties); i++)
                compare_devices(fabric, kinds[kind], index, &properties[i]);
}

static void copy_counters(const struct fabric *fabric, cJSON *suspect, const char *key,
                          bool *is_named)
{
    const uint32_t rank = (uint32_t)json_count(suspect, key);
    const cJSON *risen = NULL;
    if (json_get(suspect, key) == NULL)
        return;
    is_named[fabric->hosts[rank].stack] |= json_is(suspect, "kind", "host");
    cJSON_ArrayForEach (risen, json_get(host_of(fabric, rank), "counters")) {
        cJSON *copy = cJSON_Duplicate(risen, true);
        json_set_count(copy, "rank", rank);
        cJSON_AddItemToArray(json_get(suspect, "counters"), copy);
    }
}

static void add_counters(const struct fabric *fabric, cJSON *suspect, bool *is_named)
{
    json_set(suspect, "counters", cJSON_CreateArray());
    copy_counters(fabric, suspect, "rank", is_named);
    copy_counters(fabric, suspect, "from", is_named);
    copy_counters(fabric, suspect, "to", is_named);
}

void device_findings_use_counters(struct fabric *fabric)
{
    const double seconds = time_origin_seconds(&fabric->origin, clock_ns());
    bool *is_named = xcalloc(fabric->ranks, sizeof(bool)); /* by the first rank of a host */
    cJSON *suspect = NULL;
    cJSON_ArrayForEach (suspect, fabric->suspects)
        add_counters(fabric, suspect, is_named);
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        const cJSON *risen = NULL;
        cJSON_ArrayForEach (risen, json_get(host_of(fabric, rank), "counters")) {
            char reason[256] = "";
            if (is_named[fabric->hosts[rank].stack] ||
                !counters_show_fault(risen, json_get(host_of(fabric, rank), "devices"), seconds))
                continue;
            text_append(
                reason, sizeof(reason),
                "errors: the counter %.60s of %.100s rose, which points to its cable or port",
                json_text(risen, "counter"), json_text(risen, "device"));
            suspect = fabric_add_suspect(
                fabric, &(const struct suspect){SUSPECT_ERRORS, rank, .reason = reason});
            json_set_text(suspect, "device", json_text(risen, "device"));
            add_counters(fabric, suspect, is_named);
        }
    }
    free(is_named);
}
