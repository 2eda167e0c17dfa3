/* The text format of Prometheus. Every metric is a gauge in base units; see ucxtool-report(1). */
#include <math.h>
#include <string.h>
#include <time.h>

#include "lib/compiler.h"
#include "src/base/name_index.h"
#include "src/base/text.h"
#include "src/report/format.h"
#include "src/report/summary.h"

struct labels {
    char text[8192];
};

struct sampler;

/* A metric has one of the two functions. */
struct family {
    const char *heading; /* its name, a space and its help */
    void (*of_report)(const struct sampler *sampler, const struct report_data *report);
    void (*of_row)(const struct sampler *sampler, const struct result *row);
    const char *key; /* of the row's field that it shows, if the table of fields gave it */
};

/* One metric of one report. */
struct sampler {
    FILE *out;
    const struct family *family;
    const struct report_data *report;
    struct rank_names names;
    struct labels common;
    struct name_index *printed; /* one repeated series would have the whole file refused */
};

/* An empty label is the same as none. Text is clean, so it has no newline to escape. */
static void add_label(struct labels *labels, const char *name, const char *value)
{
    char cut[400] = "";
    text_append(cut, sizeof(cut), "%s", or_empty(value));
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

static void add_number_label(struct labels *labels, const char *name, uint64_t value)
{
    add_label(labels, name, phrase_of("%.15g", (double)value).text);
}

static void print_sample(const struct sampler *sampler, const struct labels *labels, double value)
{
    const char *heading = sampler->family->heading;
    const int name_length = (int)strcspn(heading, " ");
    const size_t before = sampler->printed->count;
    if (!isfinite(value) || name_index_get(sampler->printed, labels->text).number < before)
        return;
    if (before == 0)
        fprintf(sampler->out, "# HELP %s\n# TYPE %.*s gauge\n", heading, name_length, heading);
    fprintf(sampler->out, "%.*s{%s} %.15g\n", name_length, heading, labels->text, value);
}

static void sample_success(const struct sampler *sampler, const struct report_data *report)
{
    print_sample(sampler, &sampler->common, report->ok);
}

static void sample_start(const struct sampler *sampler, const struct report_data *report)
{
    struct tm utc = {0};
    if (strptime(report->started_at, "%Y-%m-%dT%H:%M:%SZ", &utc) != NULL)
        print_sample(sampler, &sampler->common, (double)timegm(&utc));
}

static void count_warnings(const struct sampler *sampler, const struct report_data *report)
{
    if (report->has.warnings)
        print_sample(sampler, &sampler->common, (double)report->warnings.count);
}

static void count_suspects(const struct sampler *sampler, const struct report_data *report)
{
    if (report->has.suspects)
        print_sample(sampler, &sampler->common, (double)report->suspects.count);
}

static void add_rank_labels(const struct sampler *sampler, struct labels *labels,
                            const char *host_label, const char *rank_label, uint64_t rank)
{
    add_label(labels, host_label, rank_names_host(&sampler->names, rank));
    add_number_label(labels, rank_label, rank);
}

static void sample_suspects(const struct sampler *sampler, const struct report_data *report)
{
    FOR_EACH (suspect, &report->suspects) {
        struct labels labels = sampler->common;
        add_label(&labels, "kind", suspect->kind);
        add_label(&labels, "cause", suspect->cause);
        add_label(&labels, "device", suspect->device);
        if (text_is(suspect->kind, "link")) {
            add_rank_labels(sampler, &labels, "host", "from", suspect->from);
            add_rank_labels(sampler, &labels, "peer_host", "to", suspect->to);
        } else if (suspect->has.rank) {
            add_rank_labels(sampler, &labels, "host", "rank", suspect->rank);
        }
        print_sample(sampler, &labels, 1);
    }
}

static void sample_load(const struct sampler *sampler, const struct report_data *report)
{
    print_sample(sampler, &sampler->common, report->load.bandwidth_bytes_per_s);
}

static void sample_congestion(const struct sampler *sampler, const struct report_data *report)
{
    print_sample(sampler, &sampler->common, report->congestion.loaded_over_alone);
}

static void sample_counters(const struct sampler *sampler, const struct report_data *report)
{
    FOR_EACH (host, &report->hosts) {
        FOR_EACH (risen, &host->counters) {
            struct labels labels = sampler->common;
            add_label(&labels, "host", host->hostname);
            add_label(&labels, "device", risen->device);
            add_label(&labels, "counter", risen->counter);
            print_sample(sampler, &labels, RECORD_NUMBER(risen, increase));
        }
    }
}

static struct labels labels_of_row(const struct sampler *sampler, const struct result *row)
{
    const struct report_data *report = sampler->report;
    struct labels labels = sampler->common;
    add_label(&labels, "id", row->id);
    add_label(&labels, "mode", row->mode);
    add_label(&labels, "op", row->op);
    add_label(&labels, "test", row->test);
    add_label(&labels, "device", row->device);
    if (!text_is(row->test, "transfer") && row->has.size_bytes)
        add_number_label(&labels, "size_bytes", row->size_bytes);
    if (report->has.failed_hosts) {
        add_label(&labels, "peer_host", row->host);
    } else if (sampler->names.count == 0 && report->hosts.count == 2) {
        add_label(&labels, "host", report->hosts.each[0].hostname);
        add_label(&labels, "peer_host", report->hosts.each[1].hostname);
    } else if (text_is(report->command, "mesh")) {
        add_label(&labels, "host", rank_names_host(&sampler->names, row->from));
        add_label(&labels, "peer_host", rank_names_host(&sampler->names, row->to));
    }
    return labels;
}

static void print_row_sample(const struct sampler *sampler, const struct result *row, double value)
{
    const struct labels labels = labels_of_row(sampler, row);
    print_sample(sampler, &labels, value);
}

static void sample_field(const struct sampler *sampler, const struct result *row)
{
    print_row_sample(sampler, row,
                     record_number(record_find(result_type(), row, sampler->family->key)));
}

static void sample_bandwidth(const struct sampler *sampler, const struct result *row)
{
    if (!text_is(row->test, "lat"))
        print_row_sample(sampler, row, row->bandwidth_bytes_per_s);
}

static void sample_latency(const struct sampler *sampler, const struct result *row)
{
    const struct result_latency *latency = &row->latency_us;
    const char *const names[] = {"p50", "mean", "p99", "max"};
    const double values[] = {latency->p50, latency->mean, latency->p99, latency->max};
    for (size_t i = 0; i < COUNT_OF(names) && result_metric(row) == METRIC_LATENCY; i++) {
        struct labels labels = labels_of_row(sampler, row);
        add_label(&labels, "statistic", names[i]);
        print_sample(sampler, &labels, values[i] / 1e6);
    }
}

static void sample_longest_stall(const struct sampler *sampler, const struct result *row)
{
    const struct result_stall *longest = result_longest_stall(&row->stalls);
    if (row->has.stalls)
        print_row_sample(sampler, row, longest == NULL ? 0 : fmax(0, longest->seconds));
}

/* The metrics that are not just one field of a row. */
static const struct family families[] = {
    {"ucxtool_success Whether the run ended with status 0.", .of_report = sample_success},
    {"ucxtool_start_timestamp_seconds When the run began, in Unix time.",
     .of_report = sample_start},
    {"ucxtool_warnings The number of warnings.", .of_report = count_warnings},
    {"ucxtool_suspects The number of suspect hosts and links.", .of_report = count_suspects},
    {"ucxtool_suspect A suspect host or link; always 1.", .of_report = sample_suspects},
    {"ucxtool_load_bytes_per_second The total bandwidth of an incast or a bisection.",
     .of_report = sample_load},
    {"ucxtool_congestion_ratio The bandwidth between two groups under load, over that alone.",
     .of_report = sample_congestion},
    {"ucxtool_bandwidth_bytes_per_second The bandwidth of a row; for a collective, algbw.",
     .of_row = sample_bandwidth},
    {"ucxtool_latency_seconds The latency of a row.", .of_row = sample_latency},
};

static const struct family longest_stall = {
    "ucxtool_longest_stall_seconds The longest stall of a row, or 0.",
    .of_row = sample_longest_stall};

static const struct family device_errors = {
    "ucxtool_device_errors How far an error counter of a device rose during the run.",
    .of_report = sample_counters};

static void print_family(const struct family *family, const struct archive *archive, FILE *out)
{
    struct name_index printed = {0};
    for (size_t i = 0; i < archive->count; i++) {
        const struct report_data *report = &archive->reports[i].data;
        struct sampler sampler = {out, family, report, rank_names_open(report),
                                  .printed = &printed};
        add_label(&sampler.common, "command", report->command);
        add_label(&sampler.common, "pattern", report->plan.pattern);
        add_label(&sampler.common, "label", report->label);
        if (archive->count > 1)
            add_number_label(&sampler.common, "report", i + 1);
        if (family->of_report != NULL)
            family->of_report(&sampler, report);
        else
            FOR_EACH (row, &report->results)
                family->of_row(&sampler, row);
        rank_names_close(&sampler.names);
    }
    name_index_close(&printed);
}

/* Prints the metrics that the table gives to the fields of verdicts, or to all other fields. */
static void print_fields(bool of_verdicts, const struct archive *archive, FILE *out)
{
    FOR_EACH (field, result_type()) {
        const struct family family = {field->metric, .of_row = sample_field, .key = field->key};
        if (field->metric != NULL && text_is(field->part, "verdict") == of_verdicts)
            print_family(&family, archive, out);
    }
}

static void print(const struct archive *archive, FILE *out)
{
    for (size_t i = 0; i < COUNT_OF(families); i++)
        print_family(&families[i], archive, out);
    print_fields(false, archive, out);
    print_family(&longest_stall, archive, out);
    print_fields(true, archive, out);
    print_family(&device_errors, archive, out);
}

const struct format format_prometheus = {.name = "prometheus", .print = print};
