/* Measurements: a table for each mode and test, and a line for a transfer. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "lib/compiler.h"
#include "src/base/text.h"
#include "src/report/document.h"
#include "src/report/figure.h"

struct line {
    char text[1024];
};

static void add_hosts(struct document *document, const cJSON *report)
{
    cJSON *lines = document_add(document, BLOCK_LINES);
    const cJSON *host = NULL;
    cJSON_ArrayForEach (host, json_get(report, "hosts")) {
        const cJSON *gpu = json_get(host, "gpu");
        char place[256] = "";
        if (cJSON_IsObject(gpu))
            text_append(place, sizeof(place), ", %s at %s", json_text(gpu, "name"),
                        json_text(gpu, "pci_address"));
        if (cJSON_IsFalse(json_get(gpu, "used_nearest_adapter")))
            text_append(place, sizeof(place), ", which did not use its nearest adapter");
        json_push_format(lines, "%s: %s, UCX %s, CPUs %s%s", json_text(host, "role"),
                         json_text(host, "hostname"), json_text(host, "ucx"),
                         json_text(host, "affinity"), place);
    }
}

static struct line heading_of(const cJSON *row)
{
    const int repeats = cJSON_GetArraySize(json_get(row, "repeats"));
    struct line line = {""};
    char *text = line.text;
    if (figure_metric(row) == METRIC_LATENCY)
        text_append(text, sizeof(line), "%s latency", json_text(row, "mode"));
    else
        text_append(text, sizeof(line), "%s bandwidth%s, window %" PRIu64, json_text(row, "mode"),
                    json_is(row, "test", "bibw") ? " both ways" : "", json_count(row, "window"));
    if (!json_is(row, "mem", "host") || !json_is(row, "peer_mem", "host"))
        text_append(text, sizeof(line), ", %s and %s memory", json_text(row, "mem"),
                    json_text(row, "peer_mem"));
    if (json_count(row, "pairs") > 1)
        text_append(text, sizeof(line), ", %" PRIu64 " pairs", json_count(row, "pairs"));
    if (!json_is(row, "like", ""))
        text_append(text, sizeof(line), ", like %s", json_text(row, "like"));
    else if (json_is(row, "error_handling", "peer"))
        text_append(text, sizeof(line), ", peer error handling");
    text_append(text, sizeof(line), ", %d repeat%s", repeats, repeats == 1 ? "" : "s");
    return line;
}

static cJSON *add_table(struct document *document, const cJSON *row)
{
    if (figure_metric(row) == METRIC_LATENCY)
        return document_add_table(document, "wwwwwrll",
                                  "size,p50,mean,p99,max,spread,transport,protocol");
    if (json_is(row, "test", "bibw"))
        return document_add_table(document, "wwwwwrll",
                                  "size,sum,to peer,from peer,messages,spread,transport,protocol");
    return document_add_table(document, "wwwwrll",
                              "size,bandwidth,in bits,messages,spread,transport,protocol");
}

static void add_figures(cJSON *line, const cJSON *row)
{
    static const char *const latencies[] = {"p50", "mean", "p99", "max"};
    if (figure_metric(row) == METRIC_LATENCY) {
        for (size_t i = 0; i < COUNT_OF(latencies); i++)
            document_add_cell(
                line,
                units_duration(1e3 * json_number(json_get(row, "latency_us"), latencies[i])).text);
        return;
    }
    const double bandwidth = json_number(row, "bandwidth_bytes_per_s");
    document_add_cell(line, units_rate(bandwidth).text);
    if (!json_is(row, "test", "bibw"))
        document_add_cell(line, units_bit_rate(bandwidth).text);
    for (int way = 0; way < 2 && json_is(row, "test", "bibw"); way++) {
        const cJSON *direction = cJSON_GetArrayItem(json_get(row, "directions"), way);
        document_add_cell(line, units_rate(json_number(direction, "bandwidth_bytes_per_s")).text);
    }
    document_add_cell(line, units_frequency(json_number(row, "messages_per_s")).text);
}

/* `before` is the previous row of the table, or NULL. */
static void add_row(cJSON *table, const cJSON *row, const cJSON *before)
{
    const char *protocol = json_text(row, "protocol");
    const bool changes = protocol[0] != '\0' && !json_is(before, "protocol", "") &&
                         !json_is(before, "protocol", protocol);
    cJSON *line = document_add_row(table);
    document_add_cell(line, units_size(json_count(row, "size_bytes")).text);
    add_figures(line, row);
    document_add_spread(line, row);
    document_add_cell(line, figure_route(row).text);
    json_push_format(line, "%s%s", protocol[0] == '\0' ? "-" : protocol,
                     changes ? " from here" : "");
}

static void add_changes(cJSON *lines, const cJSON *row)
{
    const cJSON *change = NULL;
    cJSON_ArrayForEach (change, json_get(row, "changes"))
        json_push_format(lines, "%-6s %s", json_text(change, "action"), json_text(change, "path"));
}

static void append_count(struct line *line, const cJSON *row, const char *key, const char *what)
{
    if (json_count(row, key) > 0)
        text_append(line->text, sizeof(*line), ", %" PRIu64 " %s", json_count(row, key), what);
}

static struct line describe_payload(const cJSON *row, bool names_host)
{
    const uint64_t files = json_count(row, "files");
    struct line line = {""};
    if (names_host)
        text_append(line.text, sizeof(line), "%s: ", json_text(row, "host"));
    text_append(line.text, sizeof(line), "%s", units_bytes(json_number(row, "size_bytes")).text);
    if (json_get(row, "files") != NULL && files != 1)
        text_append(line.text, sizeof(line), " in %" PRIu64 " files", files);
    if (json_count(row, "resumed_bytes") > 0)
        text_append(line.text, sizeof(line), " (%s already there)",
                    units_bytes(json_number(row, "resumed_bytes")).text);
    append_count(&line, row, "skipped_files", "unchanged");
    append_count(&line, row, "deleted", json_flag(row, "dry_run") ? "to delete" : "deleted");
    if (json_flag(row, "dry_run"))
        text_append(line.text, sizeof(line),
                    ", up to %s to send; this was a dry run, and changed nothing",
                    units_bytes(json_number(row, "needed_bytes")).text);
    else if (json_number(row, "sent_bytes") + json_number(row, "resumed_bytes") <
             json_number(row, "size_bytes"))
        text_append(line.text, sizeof(line), ", %s sent",
                    units_bytes(json_number(row, "sent_bytes")).text);
    return line;
}

/* A saved report may have neither a cipher nor a reason. */
static void describe_encryption(struct line *line, const cJSON *row)
{
    const bool is_encrypted = json_flag(row, "encrypted");
    const char *detail = json_text(row, is_encrypted ? "cipher" : "unencrypted_reason");
    if (detail[0] != '\0')
        text_append(line->text, sizeof(line->text), ", %sencrypted (%s)",
                    is_encrypted ? "" : "not ", detail);
    else if (is_encrypted)
        text_append(line->text, sizeof(line->text), ", encrypted");
}

static void add_transfer(struct document *document, const cJSON *row, bool names_host)
{
    const double rate = json_number(row, "bandwidth_bytes_per_s");
    struct line line = describe_payload(row, names_host);
    if (cJSON_GetArraySize(json_get(row, "changes")) > 0)
        add_changes(document_add(document, BLOCK_VERBATIM), row);
    /* The lines of many hosts stay together, unless there are changes between them. */
    cJSON *lines = document->count > 0 && names_host &&
                           document->blocks[document->count - 1].kind == BLOCK_LINES
                       ? document->blocks[document->count - 1].lines
                       : document_add(document, BLOCK_LINES);
    if (!json_flag(row, "dry_run")) {
        text_append(line.text, sizeof(line), ", %sverified, in %s",
                    json_flag(row, "verified") ? "" : "not ",
                    units_duration(1e9 * json_number(row, "seconds")).text);
        if (isfinite(rate))
            text_append(line.text, sizeof(line), " at %s", units_rate(rate).text);
        text_append(line.text, sizeof(line), ", by %s over %s", json_text(row, "mode"),
                    figure_route(row).text);
        describe_encryption(&line, row);
    }
    json_push_format(lines, "%s", line.text);
    if (json_text(row, "checksum")[0] != '\0')
        json_push_format(lines, "%s", json_text(row, "checksum"));
}

void document_rows(struct document *document, const cJSON *report)
{
    struct line heading = {""};
    cJSON *table = NULL;
    const cJSON *row = NULL;
    const cJSON *before = NULL;
    cJSON_ArrayForEach (row, json_get(report, "results")) {
        if (json_is(row, "test", "transfer")) {
            add_transfer(document, row, json_get(report, "failed_hosts") != NULL);
            continue;
        }
        if (table == NULL)
            add_hosts(document, report);
        const struct line wanted = heading_of(row);
        if (strcmp(heading.text, wanted.text) != 0) {
            heading = wanted;
            json_push_format(document_add(document, BLOCK_HEADING), "%s", heading.text);
            table = add_table(document, row);
            before = NULL;
        }
        add_row(table, row, before);
        before = row;
    }
    document_add_intervals(document, report);
    document_add_stalls(document, report);
}
