/* The layout of what measures nothing: the hosts of info, and the connection of cat. */
#include <inttypes.h>
#include <math.h>

#include "lib/clock.h"
#include "src/base/text.h"
#include "src/report/layout.h"

#define LABEL "  %-13s"

enum {
    MAX_TRANSPORTS = 64
};

/* info: a block for each host, whose lines have labels. */

static void add_settings(struct document *document, const struct report_host *host)
{
    const char *label = "settings";
    const cJSON *setting = NULL;
    cJSON_ArrayForEach (setting, host->ucx_config) {
        document_add(document, LABEL "%s=%s", label, or_empty(setting->string),
                     json_as_text(setting));
        label = "";
    }
    FOR_EACH (file, &host->ucx_config_files) {
        document_add(document, LABEL "from %s", label, *file);
        label = "";
    }
}

static void add_transports(struct document *document, const struct report_host *host)
{
    struct texts names = {0};
    char text[1024];
    FOR_EACH (transport, &host->transports)
        if (names.count < MAX_TRANSPORTS)
            texts_add_unique(&names, transport->name);
    document_add(document, LABEL "%s", "transports", texts_join(&names, ", ", text, sizeof(text)));
    texts_close(&names);
}

static void add_devices(struct document *document, const struct report_host *host)
{
    const char *label = "devices";
    FOR_EACH (device, &host->devices) {
        if (text_is(device->kind, "tcp") && !device->up)
            continue;
        struct phrase details = phrase_after(", ", device->link_layer);
        if (device->mtu > 0)
            phrase_add(&details, ", MTU %" PRIu64, device->mtu);
        if (device->has.numa_node)
            phrase_add(&details, ", NUMA node %" PRIu64, device->numa_node);
        if (!device->usable)
            phrase_add(&details, ", not usable by UCX");
        const double rate = device->link_bytes_per_s;
        document_add(document, LABEL "%-15s %-4s %-8s %s%s", label, device->name, device->kind,
                     device->state, isfinite(rate) ? units_bit_rate(rate).text : "rate unknown",
                     details.text);
        label = "";
    }
}

static void add_gpus(struct document *document, const struct report_host *host)
{
    FOR_EACH (gpu, &host->gpus) {
        struct phrase place = {""};
        char adapters[256];
        document_add(document, LABEL "%s:%" PRIu64 " %s, %s, %s, %s, %s",
                     gpu == host->gpus.each ? "GPUs" : "", gpu->runtime, gpu->index, gpu->name,
                     units_bytes(RECORD_NUMBER(gpu, memory_bytes)).text, gpu->pci_address,
                     gpu->driver, gpu->usable ? "usable by UCX" : "staged only");
        if (gpu->has.numa_node)
            phrase_add(&place, ", NUMA node %" PRIu64, gpu->numa_node);
        document_add(document, LABEL "  %s%s", "", gpu->uuid, place.text);
        texts_join(&gpu->nearest_adapters, " or ", adapters, sizeof(adapters));
        place = phrase_of("%s", adapters);
        if (!text_is_empty(gpu->nearest_cpus))
            phrase_add(&place, "%sCPUs %s", adapters[0] == '\0' ? "" : ", and ", gpu->nearest_cpus);
        if (place.text[0] != '\0')
            document_add(document, LABEL "  nearest to %s", "", place.text);
    }
}

static void add_host(struct document *document, const struct report_host *host)
{
    char text[256];
    document_begin_with(document, BLOCK_VERBATIM, "%s: %s", host->role, host->hostname);
    document_add(document, LABEL "ucxtool %s, UCX %s, Linux %s", "versions", host->ucxtool,
                 host->ucx, host->kernel);
    document_add(document, LABEL "%s, CPUs %s", "processor", host->cpu, host->affinity);
    add_settings(document, host);
    if (!host->has.transports)
        return;
    add_transports(document, host);
    add_devices(document, host);
    document_add(document, LABEL "%s", "memory types",
                 texts_join(&host->memory_types, ", ", text, sizeof(text)));
    add_gpus(document, host);
    const bool is_limited = host->memlock_bytes >= 0 && host->memlock_bytes < 0x1p63;
    document_add(document, LABEL "%s", "memlock",
                 is_limited ? units_size((uint64_t)host->memlock_bytes).text : "unlimited");
    FOR_EACH (finding, &host->findings) {
        document_add(document, LABEL "%s", finding->severity, finding->problem);
        document_add(document, LABEL "remedy: %s", "", finding->remedy);
    }
}

void layout_info(struct document *document, const struct report_data *report)
{
    FOR_EACH (host, &report->hosts)
        add_host(document, host);
    if (report->paths.count > 0)
        document_begin_with(document, BLOCK_VERBATIM, "paths from the client to the server");
    FOR_EACH (path, &report->paths) {
        const bool *direct = path->has.gpu_direct ? &path->gpu_direct : NULL;
        document_add(document, "  %-7s%6s  %s", path->mode, units_size(path->size_bytes).text,
                     route_phrase(&path->transports, path->staged, direct).text);
    }
}

/* cat. */

static const char *describe_dialect(const struct report_connection *connection)
{
    if (text_is(connection->hello, "short"))
        return "ucxx (UCXX 0.46 or later)";
    return text_is(connection->hello, "long") ? "ucxx (ucx-py, or UCXX before 0.46)" : "raw";
}

void layout_connection(struct document *document, const struct report_connection *connection)
{
    if (text_is_empty(connection->peer))
        return;
    document_begin_with(document, BLOCK_WHOLE_LINES, "connected to %s in %s", connection->peer,
                        units_duration(NS_PER_S * connection->connect_seconds).text);
    document_add(document, "dialect: %s", describe_dialect(connection));
    document_add(document, "transports: %s",
                 route_phrase(&connection->transports, false, NULL).text);
    if (!text_is_empty(connection->mode))
        document_add(document, "by %s: %" PRIu64 " bytes sent, %" PRIu64 " received",
                     connection->mode, connection->sent_bytes, connection->received_bytes);
}
