/* A report of `info`, for people. */
#include <math.h>
#include <string.h>

#include "src/base/units.h"
#include "src/report/format.h"

#define LABEL "  %-13s"

static void print_settings(const cJSON *host, FILE *out)
{
    const char *label = "settings";
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, json_get(host, "ucx_config")) {
        fprintf(out, LABEL "%s=%s\n", label, item->string, json_as_text(item));
        label = "";
    }
    cJSON_ArrayForEach (item, json_get(host, "ucx_config_files")) {
        fprintf(out, LABEL "from %s\n", label, json_as_text(item));
        label = "";
    }
}

static void print_transports(const cJSON *host, FILE *out)
{
    char text[1024];
    const cJSON *transport = NULL;
    cJSON *names = cJSON_CreateArray();
    cJSON_ArrayForEach (transport, json_get(host, "transports"))
        json_push_unique(names, json_text(transport, "name"));
    fprintf(out, LABEL "%s\n", "transports", json_join(names, ", ", text, sizeof(text)));
    cJSON_Delete(names);
}

static void print_devices(const cJSON *host, FILE *out)
{
    const char *label = "devices";
    const cJSON *device = NULL;
    cJSON_ArrayForEach (device, json_get(host, "devices")) {
        const double rate = json_number(device, "link_bytes_per_s");
        const char *layer = json_text(device, "link_layer");
        fprintf(out, LABEL "%-15s %-4s %-8s %s%s%s%s\n", label, json_text(device, "name"),
                json_text(device, "kind"), json_text(device, "state"),
                isfinite(rate) ? units_bit_rate(rate).text : "rate unknown",
                layer[0] == '\0' ? "" : ", ", layer,
                json_flag(device, "usable") ? "" : ", not usable by UCX");
        label = "";
    }
}

static void print_gpus(const cJSON *host, FILE *out)
{
    const char *label = "GPUs";
    const cJSON *gpu = NULL;
    cJSON_ArrayForEach (gpu, json_get(host, "gpus")) {
        fprintf(out, LABEL "%s:%.0f %s, %s, %s, %s, %s\n" LABEL "  %s\n", label,
                json_text(gpu, "runtime"), json_number(gpu, "index"), json_text(gpu, "name"),
                units_bytes(json_number(gpu, "memory_bytes")).text, json_text(gpu, "pci_address"),
                json_text(gpu, "driver"),
                json_flag(gpu, "usable") ? "usable by UCX" : "staged only", "",
                json_text(gpu, "uuid"));
        label = "";
    }
}

static void print_host(const cJSON *host, FILE *out)
{
    char text[256];
    fprintf(out, "%s: %s\n", json_text(host, "role"), json_text(host, "hostname"));
    fprintf(out, LABEL "ucxtool %s, UCX %s, Linux %s\n", "versions", json_text(host, "ucxtool"),
            json_text(host, "ucx"), json_text(host, "kernel"));
    fprintf(out, LABEL "%s, CPUs %s\n", "processor", json_text(host, "cpu"),
            json_text(host, "affinity"));
    print_settings(host, out);
    if (json_get(host, "transports") == NULL)
        return;
    print_transports(host, out);
    print_devices(host, out);
    fprintf(out, LABEL "%s\n", "memory types",
            json_join(json_get(host, "memory_types"), ", ", text, sizeof(text)));
    print_gpus(host, out);
    fprintf(out, LABEL "%s\n", "memlock",
            cJSON_IsNumber(json_get(host, "memlock_bytes"))
                ? units_size(json_count(host, "memlock_bytes")).text
                : "unlimited");
    const cJSON *finding = NULL;
    cJSON_ArrayForEach (finding, json_get(host, "findings"))
        fprintf(out, LABEL "%s\n" LABEL "remedy: %s\n", json_text(finding, "severity"),
                json_text(finding, "problem"), "", json_text(finding, "remedy"));
}

static void print_paths(const cJSON *paths, FILE *out)
{
    char text[512];
    const cJSON *path = NULL;
    fprintf(out, "\npaths from the client to the server\n");
    cJSON_ArrayForEach (path, paths) {
        json_join(json_get(path, "transports"), " + ", text, sizeof(text));
        fprintf(out, "  %-7s%6s  %s%s\n", json_text(path, "mode"),
                units_size(json_count(path, "size_bytes")).text, text[0] == '\0' ? "unknown" : text,
                format_gpu_note(path));
    }
}

void format_info_text(const cJSON *report, FILE *out)
{
    const cJSON *hosts = json_get(report, "hosts");
    const cJSON *host = NULL;
    cJSON_ArrayForEach (host, hosts) {
        if (host != hosts->child)
            fputc('\n', out);
        print_host(host, out);
    }
    if (cJSON_GetArraySize(json_get(report, "paths")) > 0)
        print_paths(json_get(report, "paths"), out);
}
