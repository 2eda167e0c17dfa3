/* The text format of Prometheus. Every metric is a gauge in base units; see ucxtool-report(1). */
#include <math.h>
#include <string.h>
#include <time.h>

#include "lib/compiler.h"
#include "src/base/name_index.h"
#include "src/base/text.h"
#include "src/report/format.h"
#include "src/report/standings.h"

struct labels {
    char text[8192];
};

struct sampler;

/* A metric has one of the two functions. */
struct family {
    const char *heading; /* its name, a space and its help */
    void (*of_report)(const struct sampler *sampler, const struct report_data *report);
    void (*of_row)(const struct sampler *sampler, const struct result *row);
    const char *path; /* of the field that it shows, if a table of fields gave it */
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

static void sample_start(const struct sampler *sampler, const struct report_data *report)
{
    struct tm utc = {0};
    if (strptime(report->started_at, "%Y-%m-%dT%H:%M:%SZ", &utc) != NULL)
        print_sample(sampler, &sampler->common, (double)timegm(&utc));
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

static void sample_hosts(const struct sampler *sampler, const struct report_data *report)
{
    struct standings standings = standings_open(report);
    FOR_EACH (host, &standings.hosts) {
        struct labels labels = sampler->common;
        add_rank_labels(sampler, &labels, "host", "rank", host->rank);
        add_label(&labels, "verdict", host->verdict);
        add_label(&labels, "cause", host->cause);
        print_sample(sampler, &labels, 1);
    }
    standings_close(&standings);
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

static void sample_longest_stall(const struct sampler *sampler, const struct result *row)
{
    if (!row->has.stalls)
        return;
    const struct result_stall *longest = result_longest_stall(&row->stalls);
    const struct labels labels = labels_of_row(sampler, row);
    print_sample(sampler, &labels, longest == NULL ? 0 : fmax(0, longest->seconds));
}

/* The metrics that are not just one field. */
static const struct family derived[] = {
    {"ucxtool_start_timestamp_seconds When the run began, in Unix time.",
     .of_report = sample_start},
    {"ucxtool_host_verdict The verdict of a host of a mesh; always 1.", .of_report = sample_hosts},
    {"ucxtool_suspect A suspect host or link; always 1.", .of_report = sample_suspects},
    {"ucxtool_longest_stall_seconds The longest stall of a row, or 0.",
     .of_row = sample_longest_stall},
    {"ucxtool_device_errors How far an error counter of a device rose during the run.",
     .of_report = sample_counters},
};

static double in_base_unit(struct record_value value)
{
    return record_number(value) / (value.field->unit == UNIT_MICROSECONDS ? 1e6 : 1);
}

static void sample_report_field(const struct sampler *sampler, const struct report_data *report)
{
    print_sample(sampler, &sampler->common,
                 in_base_unit(record_find(report_data_type(), report, sampler->family->path)));
}

/* The rate of a latency test and the latency of a transfer are not what those rows measure. */
static bool is_measured(const struct result *row, const struct record_field *field)
{
    if (field->unit == UNIT_MICROSECONDS)
        return result_metric(row) == METRIC_LATENCY;
    return !text_is(field->key, "bandwidth_bytes_per_s") || !text_is(row->test, "lat");
}

/* `statistic` may be NULL. */
static void sample_value(const struct sampler *sampler, const struct result *row,
                         struct record_value value, const char *statistic)
{
    if (value.member == NULL || !is_measured(row, value.field))
        return;
    struct labels labels = labels_of_row(sampler, row);
    add_label(&labels, "statistic", statistic);
    print_sample(sampler, &labels, in_base_unit(value));
}

static void sample_row_field(const struct sampler *sampler, const struct result *row)
{
    const struct record_value value = record_find(result_type(), row, sampler->family->path);
    if (value.kind != RECORD_RECORD)
        sample_value(sampler, row, value, NULL);
    else
        FOR_EACH (part, value.field->type())
            if (part->unit != UNIT_PLAIN)
                sample_value(sampler, row, record_find_within(value, part->key), part->key);
}

static void print_family(const struct family *family, const struct archive *archive, FILE *out)
{
    struct name_index printed = {0};
    for (size_t i = 0; i < archive->count; i++) {
        const struct report_data *report = &archive->each[i].data;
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

/* Prints a family like `model` for each metric of a type, and of the records that it contains. */
/* NOLINTNEXTLINE(misc-no-recursion): it goes only as deep as the types do. */
static void print_fields(const struct record_type *type, struct family model,
                         const struct archive *archive, FILE *out)
{
    FOR_EACH (field, type) {
        const struct phrase path =
            phrase_of("%s%s%s", or_empty(model.path), model.path == NULL ? "" : ".", field->key);
        const struct family family = {field->metric, model.of_report, model.of_row, path.text};
        if (field->metric != NULL)
            print_family(&family, archive, out);
        else if (field->kind == RECORD_RECORD)
            print_fields(field->type(), family, archive, out);
    }
}

static void print(const struct archive *archive, FILE *out)
{
    print_fields(report_data_type(), (struct family){.of_report = sample_report_field}, archive,
                 out);
    print_fields(result_type(), (struct family){.of_row = sample_row_field}, archive, out);
    for (size_t i = 0; i < COUNT_OF(derived); i++)
        print_family(&derived[i], archive, out);
}

const struct format format_prometheus = {.name = "prometheus", .print = print};
