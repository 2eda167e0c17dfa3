/* The text format of Prometheus. Every metric is a gauge in base units; see ucxtool-report(1). */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "lib/compiler.h"
#include "src/base/name_index.h"
#include "src/base/text.h"
#include "src/report/format.h"
#include "src/report/rank_names.h"

struct labels {
    char text[8192];
};

struct family;

/* One metric of one report. */
struct sampler {
    FILE *out;
    const struct family *family;
    const cJSON *report;
    struct rank_names names;
    struct labels common;
    struct name_index *printed; /* one repeated series would have the whole file refused */
};

struct family {
    const char *name, *help;
    const char *list; /* the report's array that has the samples, or NULL for the report itself */
    void (*sample)(const struct sampler *sampler, const cJSON *item);
    const char *key;
};

/* An empty label is the same as none. Text is clean, so it has no newline to escape. */
static void add_label(struct labels *labels, const char *name, const char *value)
{
    char cut[400] = "";
    text_append(cut, sizeof(cut), "%s", value);
    text_clean(cut);
    if (cut[0] == '\0')
        return;
    text_append(labels->text, sizeof(*labels), "%s%s=\"", labels->text[0] == '\0' ? "" : ",", name);
    char escaped[2 * sizeof(cut)];
    char *end = escaped;
    for (const char *next = cut; *next != '\0'; *end++ = *next++)
        if (*next == '"' || *next == '\\')
            *end++ = '\\';
    text_append(labels->text, sizeof(*labels), "%.*s\"", (int)(end - escaped), escaped);
}

static void add_number_label(struct labels *labels, const char *name, double value)
{
    char text[32] = "";
    if (isfinite(value))
        text_append(text, sizeof(text), "%.15g", value);
    add_label(labels, name, text);
}

static void add_rank_labels(const struct sampler *sampler, struct labels *labels, const cJSON *item,
                            const char *key, const char *host_label)
{
    if (!isfinite(json_number(item, key)))
        return;
    add_label(labels, host_label, rank_names_host(&sampler->names, json_count(item, key)));
    add_number_label(labels, key, json_number(item, key));
}

static void print_sample(const struct sampler *sampler, const struct labels *labels, double value)
{
    const struct family *family = sampler->family;
    const size_t before = sampler->printed->count;
    if (!isfinite(value) || name_index_get(sampler->printed, labels->text).number < before)
        return;
    if (before == 0)
        fprintf(sampler->out, "# HELP %s %s\n# TYPE %s gauge\n", family->name, family->help,
                family->name);
    fprintf(sampler->out, "%s{%s} %.15g\n", family->name, labels->text, value);
}

static void sample_success(const struct sampler *sampler, const cJSON *report)
{
    print_sample(sampler, &sampler->common, json_flag(report, "ok"));
}

static void sample_start(const struct sampler *sampler, const cJSON *report)
{
    struct tm utc = {0};
    if (strptime(json_text(report, "started_at"), "%Y-%m-%dT%H:%M:%SZ", &utc) != NULL)
        print_sample(sampler, &sampler->common, (double)timegm(&utc));
}

static void sample_length(const struct sampler *sampler, const cJSON *report)
{
    const cJSON *list = json_get(report, sampler->family->key);
    if (cJSON_IsArray(list))
        print_sample(sampler, &sampler->common, cJSON_GetArraySize(list));
}

static void sample_load(const struct sampler *sampler, const cJSON *report)
{
    print_sample(sampler, &sampler->common,
                 json_number(json_get(report, "load"), "bandwidth_bytes_per_s"));
}

static void sample_congestion(const struct sampler *sampler, const cJSON *report)
{
    print_sample(sampler, &sampler->common,
                 json_number(json_get(report, "congestion"), "loaded_over_alone"));
}

static struct labels labels_of_row(const struct sampler *sampler, const cJSON *row)
{
    static const char *const keys[] = {"id", "mode", "op", "test", "device"};
    const cJSON *hosts = json_get(sampler->report, "hosts");
    struct labels labels = sampler->common;
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        add_label(&labels, keys[i], json_text(row, keys[i]));
    if (!json_is(row, "test", "transfer"))
        add_number_label(&labels, "size_bytes", json_number(row, "size_bytes"));
    if (json_get(sampler->report, "failed_hosts") != NULL) {
        add_label(&labels, "peer_host", json_text(row, "host"));
    } else if (sampler->names.count == 0 && cJSON_GetArraySize(hosts) == 2) {
        add_label(&labels, "host", json_text(hosts->child, "hostname"));
        add_label(&labels, "peer_host", json_text(hosts->child->next, "hostname"));
    } else if (json_is(sampler->report, "command", "mesh")) {
        add_label(&labels, "host", rank_names_host(&sampler->names, json_count(row, "from")));
        add_label(&labels, "peer_host", rank_names_host(&sampler->names, json_count(row, "to")));
    }
    return labels;
}

static void sample_row(const struct sampler *sampler, const cJSON *row)
{
    const struct labels labels = labels_of_row(sampler, row);
    print_sample(sampler, &labels, json_number(row, sampler->family->key));
}

static void sample_bandwidth(const struct sampler *sampler, const cJSON *row)
{
    if (!json_is(row, "test", "lat"))
        sample_row(sampler, row);
}

static void sample_latency(const struct sampler *sampler, const cJSON *row)
{
    static const char *const statistics[] = {"p50", "mean", "p99", "max"};
    for (size_t i = 0; i < COUNT_OF(statistics) && figure_metric(row) == METRIC_LATENCY; i++) {
        struct labels labels = labels_of_row(sampler, row);
        add_label(&labels, "statistic", statistics[i]);
        print_sample(sampler, &labels,
                     json_number(json_get(row, "latency_us"), statistics[i]) / 1e6);
    }
}

static void sample_longest_stall(const struct sampler *sampler, const cJSON *row)
{
    const cJSON *stalls = json_get(row, "stalls");
    const struct labels labels = labels_of_row(sampler, row);
    if (stalls != NULL)
        print_sample(sampler, &labels, fmax(0, json_number(figure_longest(stalls), "seconds")));
}

static void sample_suspect(const struct sampler *sampler, const cJSON *suspect)
{
    struct labels labels = sampler->common;
    add_label(&labels, "kind", json_text(suspect, "kind"));
    add_label(&labels, "cause", json_text(suspect, "cause"));
    add_label(&labels, "device", json_text(suspect, "device"));
    add_rank_labels(sampler, &labels, suspect, json_is(suspect, "kind", "link") ? "from" : "rank",
                    "host");
    add_rank_labels(sampler, &labels, suspect, "to", "peer_host");
    print_sample(sampler, &labels, 1);
}

static void sample_counters(const struct sampler *sampler, const cJSON *host)
{
    const cJSON *risen = NULL;
    cJSON_ArrayForEach (risen, json_get(host, "counters")) {
        struct labels labels = sampler->common;
        add_label(&labels, "host", json_text(host, "hostname"));
        add_label(&labels, "device", json_text(risen, "device"));
        add_label(&labels, "counter", json_text(risen, "counter"));
        print_sample(sampler, &labels, json_number(risen, "increase"));
    }
}

static const struct family families[] = {
    {"ucxtool_success", "Whether the run ended with status 0.", NULL, sample_success, NULL},
    {"ucxtool_start_timestamp_seconds", "When the run began, in Unix time.", NULL, sample_start,
     NULL},
    {"ucxtool_warnings", "The number of warnings.", NULL, sample_length, "warnings"},
    {"ucxtool_suspects", "The number of suspect hosts and links.", NULL, sample_length, "suspects"},
    {"ucxtool_suspect", "A suspect host or link; always 1.", "suspects", sample_suspect, NULL},
    {"ucxtool_load_bytes_per_second", "The total bandwidth of an incast or a bisection.", NULL,
     sample_load, NULL},
    {"ucxtool_congestion_ratio", "The bandwidth between two groups under load, over that alone.",
     NULL, sample_congestion, NULL},
    {"ucxtool_bandwidth_bytes_per_second", "The bandwidth of a row; for a collective, algbw.",
     "results", sample_bandwidth, "bandwidth_bytes_per_s"},
    {"ucxtool_latency_seconds", "The latency of a row.", "results", sample_latency, NULL},
    {"ucxtool_stalls", "The number of stalls of a row.", "results", sample_row, "stall_count"},
    {"ucxtool_longest_stall_seconds", "The longest stall of a row, or 0.", "results",
     sample_longest_stall, NULL},
    {"ucxtool_change_ratio", "The change in a compared row's figure; 0.1 is 10% more.", "results",
     sample_row, "change"},
    {"ucxtool_device_errors", "How far an error counter of a device rose during the run.", "hosts",
     sample_counters, NULL},
};

static void print_family(const struct family *family, const struct archive *archive, FILE *out)
{
    struct name_index printed = {0};
    for (size_t i = 0; i < archive->count; i++) {
        const cJSON *report = archive->reports[i].report;
        struct sampler sampler = {out, family, report, rank_names_open(report),
                                  .printed = &printed};
        const cJSON *item = NULL;
        add_label(&sampler.common, "command", json_text(report, "command"));
        add_label(&sampler.common, "pattern", json_text(json_get(report, "plan"), "pattern"));
        add_label(&sampler.common, "label", json_text(report, "label"));
        add_number_label(&sampler.common, "report",
                         archive->count > 1 ? (double)(i + 1) : (double)NAN);
        if (family->list == NULL)
            family->sample(&sampler, report);
        else
            cJSON_ArrayForEach (item, json_get(report, family->list))
                family->sample(&sampler, item);
        rank_names_close(&sampler.names);
    }
    name_index_close(&printed);
}

static void print(const struct archive *archive, FILE *out)
{
    for (size_t i = 0; i < COUNT_OF(families); i++)
        print_family(&families[i], archive, out);
}

const struct format format_prometheus = {.name = "prometheus", .print = print};
