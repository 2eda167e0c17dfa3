/* A table for each mode and test. No cell is wider than its column. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "lib/compiler.h"
#include "src/base/units.h"
#include "src/report/format.h"

#define CELL " %10s"

static bool is_test(const cJSON *row, const char *test)
{
    return strcmp(json_text(row, "test"), test) == 0;
}

static void print_hosts(const cJSON *report, FILE *out)
{
    const cJSON *host = NULL;
    cJSON_ArrayForEach (host, json_get(report, "hosts")) {
        const cJSON *gpu = json_get(host, "gpu");
        fprintf(out, "%s: %s, UCX %s, CPUs %s", json_text(host, "role"),
                json_text(host, "hostname"), json_text(host, "ucx"), json_text(host, "affinity"));
        if (cJSON_IsObject(gpu))
            fprintf(out, ", %s at %s", json_text(gpu, "name"), json_text(gpu, "pci_address"));
        fputc('\n', out);
    }
}

static void print_heading(const cJSON *row, FILE *out)
{
    const int repeats = cJSON_GetArraySize(json_get(row, "repeats"));
    if (is_test(row, "lat"))
        fprintf(out, "\n%s latency", json_text(row, "mode"));
    else
        fprintf(out, "\n%s bandwidth%s, window %" PRIu64, json_text(row, "mode"),
                is_test(row, "bibw") ? " both ways" : "", json_count(row, "window"));
    if (strcmp(json_text(row, "mem"), "host") != 0 ||
        strcmp(json_text(row, "peer_mem"), "host") != 0)
        fprintf(out, ", %s and %s memory", json_text(row, "mem"), json_text(row, "peer_mem"));
    if (json_count(row, "pairs") > 1)
        fprintf(out, ", %" PRIu64 " pairs", json_count(row, "pairs"));
    fprintf(out, ", %d repeat%s\n%9s", repeats, repeats == 1 ? "" : "s", "size");

    if (is_test(row, "lat"))
        fprintf(out, CELL CELL CELL CELL, "p50", "mean", "p99", "max");
    else if (is_test(row, "bibw"))
        fprintf(out, CELL CELL CELL CELL, "sum", "to peer", "from peer", "messages");
    else
        fprintf(out, CELL CELL CELL, "bandwidth", "in bits", "messages");
    fprintf(out, " %7s  %s\n", "spread", "transport");
}

static void print_figures(const cJSON *row, FILE *out)
{
    static const char *const latencies[] = {"p50", "mean", "p99", "max"};
    if (is_test(row, "lat")) {
        for (size_t i = 0; i < COUNT_OF(latencies); i++)
            fprintf(
                out, CELL,
                units_duration(1e3 * json_number(json_get(row, "latency_us"), latencies[i])).text);
        return;
    }
    const double bandwidth = json_number(row, "bandwidth_bytes_per_s");
    const cJSON *direction = NULL;
    fprintf(out, CELL, units_rate(bandwidth).text);
    cJSON_ArrayForEach (direction, json_get(row, "directions"))
        fprintf(out, CELL, units_rate(json_number(direction, "bandwidth_bytes_per_s")).text);
    if (!is_test(row, "bibw"))
        fprintf(out, CELL, units_bit_rate(bandwidth).text);
    fprintf(out, CELL, units_frequency(json_number(row, "messages_per_s")).text);
}

const char *format_gpu_note(const cJSON *row)
{
    const cJSON *direct = json_get(row, "gpu_direct");
    if (json_flag(row, "staged"))
        return ", staged";
    if (!cJSON_IsBool(direct))
        return "";
    return cJSON_IsTrue(direct) ? ", direct" : ", through the host";
}

static void print_transports(const cJSON *row, FILE *out)
{
    char transports[512];
    json_join(json_get(row, "transports"), " + ", transports, sizeof(transports));
    fprintf(out, "%s%s\n", transports[0] == '\0' ? "unknown" : transports, format_gpu_note(row));
}

static void print_row(const cJSON *row, FILE *out)
{
    const double spread = json_number(row, "spread");
    fprintf(out, "%9s", units_size(json_count(row, "size_bytes")).text);
    print_figures(row, out);
    if (isfinite(spread))
        fprintf(out, " %6.0f%%", 100 * spread);
    else
        fprintf(out, " %7s", "-");
    fputs("  ", out);
    print_transports(row, out);
}

static void print_transfer(const cJSON *row, FILE *out)
{
    const double rate = json_number(row, "bandwidth_bytes_per_s");
    const uint64_t files = json_count(row, "files");
    fprintf(out, "%s", units_bytes(json_number(row, "size_bytes")).text);
    if (json_get(row, "files") != NULL && files != 1)
        fprintf(out, " in %" PRIu64 " files", files);
    if (json_count(row, "resumed_bytes") > 0)
        fprintf(out, " (%s already there)", units_bytes(json_number(row, "resumed_bytes")).text);
    fprintf(out, ", verified, in %s", units_duration(1e9 * json_number(row, "seconds")).text);
    if (isfinite(rate))
        fprintf(out, " at %s", units_rate(rate).text);
    fprintf(out, ", by %s over ", json_text(row, "mode"));
    print_transports(row, out);
    if (json_text(row, "checksum")[0] != '\0')
        fprintf(out, "%s\n", json_text(row, "checksum"));
}

static void print(const cJSON *report, FILE *out)
{
    if (strcmp(json_text(report, "command"), "info") == 0) {
        format_info_text(report, out);
        return;
    }
    const cJSON *previous = NULL;
    const cJSON *row = NULL;
    cJSON_ArrayForEach (row, json_get(report, "results")) {
        if (is_test(row, "transfer")) {
            print_transfer(row, out);
            continue;
        }
        if (previous == NULL)
            print_hosts(report, out);
        if (!is_test(row, json_text(previous, "test")) ||
            strcmp(json_text(row, "mode"), json_text(previous, "mode")) != 0)
            print_heading(row, out);
        print_row(row, out);
        previous = row;
    }
}

const struct format format_text = {"text", print};
