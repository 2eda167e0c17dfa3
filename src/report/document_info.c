/* A report of `info`, for people. */
#include <math.h>

#include "src/base/text.h"
#include "src/report/document.h"
#include "src/report/figure.h"

#define LABEL "  %-13s"

enum {
    MAX_TRANSPORTS = 64
};

static void add_settings(const cJSON *host, cJSON *lines)
{
    const char *label = "settings";
    const cJSON *item = NULL;
    const cJSON *settings = json_get(host, "ucx_config");
    for (item = cJSON_GetArrayItem(settings, 0); item != NULL && item->string != NULL;
         item = item->next) {
        json_push_format(lines, LABEL "%s=%s", label, item->string, json_as_text(item));
        label = "";
    }
    cJSON_ArrayForEach (item, json_get(host, "ucx_config_files")) {
        json_push_format(lines, LABEL "from %s", label, json_as_text(item));
        label = "";
    }
}

static void add_transports(const cJSON *host, cJSON *lines)
{
    char text[1024];
    const cJSON *transport = NULL;
    cJSON *names = cJSON_CreateArray();
    cJSON_ArrayForEach (transport, json_get(host, "transports"))
        if (cJSON_GetArraySize(names) < MAX_TRANSPORTS)
            json_push_unique(names, json_text(transport, "name"));
    json_push_format(lines, LABEL "%s", "transports", json_join(names, ", ", text, sizeof(text)));
    cJSON_Delete(names);
}

static void append_numa_node(char *text, size_t size, const cJSON *device)
{
    if (isfinite(json_number(device, "numa_node")))
        text_append(text, size, ", NUMA node %.0f", json_number(device, "numa_node"));
}

static void add_devices(const cJSON *host, cJSON *lines)
{
    const char *label = "devices";
    const cJSON *device = NULL;
    cJSON_ArrayForEach (device, json_get(host, "devices")) {
        const double rate = json_number(device, "link_bytes_per_s");
        const char *layer = json_text(device, "link_layer");
        char details[64] = "";
        if (json_is(device, "kind", "tcp") && !json_flag(device, "up"))
            continue;
        if (json_count(device, "mtu") > 0)
            text_append(details, sizeof(details), ", MTU %.0f", json_number(device, "mtu"));
        append_numa_node(details, sizeof(details), device);
        json_push_format(lines, LABEL "%-15s %-4s %-8s %s%s%s%s%s", label,
                         json_text(device, "name"), json_text(device, "kind"),
                         json_text(device, "state"),
                         isfinite(rate) ? units_bit_rate(rate).text : "rate unknown",
                         layer[0] == '\0' ? "" : ", ", layer, details,
                         json_flag(device, "usable") ? "" : ", not usable by UCX");
        label = "";
    }
}

static void add_gpus(const cJSON *host, cJSON *lines)
{
    const char *label = "GPUs";
    const cJSON *gpu = NULL;
    cJSON_ArrayForEach (gpu, json_get(host, "gpus")) {
        json_push_format(lines, LABEL "%s:%.0f %s, %s, %s, %s, %s", label,
                         json_text(gpu, "runtime"), json_number(gpu, "index"),
                         json_text(gpu, "name"), units_bytes(json_number(gpu, "memory_bytes")).text,
                         json_text(gpu, "pci_address"), json_text(gpu, "driver"),
                         json_flag(gpu, "usable") ? "usable by UCX" : "staged only");
        char place[300] = "";
        char adapters[256];
        append_numa_node(place, sizeof(place), gpu);
        if (json_join(json_get(gpu, "nearest_adapters"), " or ", adapters, sizeof(adapters))[0] !=
            0)
            text_append(place, sizeof(place), ", nearest to %s", adapters);
        json_push_format(lines, LABEL "  %s%s", "", json_text(gpu, "uuid"), place);
        label = "";
    }
}

static void add_host(const cJSON *host, cJSON *lines)
{
    char text[256];
    json_push_format(lines, "%s: %s", json_text(host, "role"), json_text(host, "hostname"));
    json_push_format(lines, LABEL "ucxtool %s, UCX %s, Linux %s", "versions",
                     json_text(host, "ucxtool"), json_text(host, "ucx"), json_text(host, "kernel"));
    json_push_format(lines, LABEL "%s, CPUs %s", "processor", json_text(host, "cpu"),
                     json_text(host, "affinity"));
    add_settings(host, lines);
    if (json_get(host, "transports") == NULL)
        return;
    add_transports(host, lines);
    add_devices(host, lines);
    json_push_format(lines, LABEL "%s", "memory types",
                     json_join(json_get(host, "memory_types"), ", ", text, sizeof(text)));
    add_gpus(host, lines);
    json_push_format(lines, LABEL "%s", "memlock",
                     cJSON_IsNumber(json_get(host, "memlock_bytes"))
                         ? units_size(json_count(host, "memlock_bytes")).text
                         : "unlimited");
    const cJSON *finding = NULL;
    cJSON_ArrayForEach (finding, json_get(host, "findings")) {
        json_push_format(lines, LABEL "%s", json_text(finding, "severity"),
                         json_text(finding, "problem"));
        json_push_format(lines, LABEL "remedy: %s", "", json_text(finding, "remedy"));
    }
}

static void add_paths(const cJSON *paths, cJSON *lines)
{
    const cJSON *path = NULL;
    json_push_format(lines, "paths from the client to the server");
    cJSON_ArrayForEach (path, paths)
        json_push_format(lines, "  %-7s%6s  %s", json_text(path, "mode"),
                         units_size(json_count(path, "size_bytes")).text, figure_route(path).text);
}

void document_info(struct document *document, const cJSON *report)
{
    const cJSON *host = NULL;
    cJSON_ArrayForEach (host, json_get(report, "hosts"))
        add_host(host, document_add(document, BLOCK_VERBATIM));
    if (cJSON_GetArraySize(json_get(report, "paths")) > 0)
        add_paths(json_get(report, "paths"), document_add(document, BLOCK_VERBATIM));
}
