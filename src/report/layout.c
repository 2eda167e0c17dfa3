#include "src/report/layout.h"

#include <inttypes.h>
#include <math.h>

#include "lib/clock.h"
#include "lib/compiler.h"
#include "src/base/text.h"
#include "src/report/words.h"

enum {
    MAX_DEVICES_LISTED = 32,
    MAX_DISTURBANCES = 8,
};

/* A column shows a field as the table of fields says, or else what a function gives. */
struct column {
    const char *path;
    const char *title; /* if it is not that of the field */
    struct phrase (*cell)(const struct result *row);
};

/* The mark is explained below the table. */
static struct phrase size_cell(const struct result *row)
{
    return phrase_of("%s%s", row->disturbed.count > 0 ? BAD_MARK : "",
                     row->has.size_bytes ? units_size(row->size_bytes).text : "-");
}

static struct phrase bit_rate_cell(const struct result *row)
{
    return phrase_of("%s", units_bit_rate(row->bandwidth_bytes_per_s).text);
}

static struct phrase load_cell(const struct result *row)
{
    return phrase_of("%s", or_empty(row->load));
}

static struct phrase over_idle_cell(const struct result *row)
{
    return row->has.latency_over_idle ? phrase_of("%.2fx", row->latency_over_idle) : phrase_of("-");
}

#define FIELD(member) .path = RECORD_PATH(result, member)
#define SIZE .title = "size", .cell = size_cell

static const struct column latency_columns[] = {
    {SIZE},
    {FIELD(latency_us.p50)},
    {FIELD(latency_us.mean)},
    {FIELD(latency_us.p99)},
    {FIELD(latency_us.max)},
    {FIELD(spread)},
    {0},
};

static const struct column load_columns[] = {
    {SIZE},
    {.title = "load", .cell = load_cell},
    {FIELD(background_bytes_per_s)},
    {FIELD(latency_us.p50)},
    {FIELD(latency_us.p99)},
    {.title = "p50 / idle", .cell = over_idle_cell},
    {FIELD(spread)},
    {0},
};

static const struct column bandwidth_columns[] = {
    {SIZE},
    {FIELD(bandwidth_bytes_per_s)},
    {.title = "in bits", .cell = bit_rate_cell},
    {FIELD(messages_per_s)},
    {FIELD(spread)},
    {0},
};

static const struct column both_ways_columns[] = {
    {SIZE},
    {FIELD(bandwidth_bytes_per_s), .title = "sum"},
    {FIELD(directions.each[0].bandwidth_bytes_per_s), .title = "to peer"},
    {FIELD(directions.each[1].bandwidth_bytes_per_s), .title = "from peer"},
    {FIELD(messages_per_s)},
    {FIELD(spread)},
    {0},
};

static const struct column block_columns[] = {
    {SIZE},
    {FIELD(post_us)},
    {FIELD(latency_us.p50)},
    {FIELD(latency_us.p99)},
    {FIELD(bandwidth_bytes_per_s)},
    {FIELD(share_of_contiguous)},
    {FIELD(spread)},
    {0},
};

static const struct column collective_columns[] = {
    {SIZE},
    {FIELD(latency_us.p50)},
    {FIELD(latency_us.mean)},
    {FIELD(latency_us.p99)},
    {FIELD(algbw_bytes_per_s)},
    {FIELD(busbw_bytes_per_s)},
    {FIELD(slowest_rank)},
    {FIELD(spread)},
    {0},
};

static const struct column group_columns[] = {
    {SIZE},
    {.title = "ranks", .cell = result_group},
    {FIELD(latency_us.p50)},
    {FIELD(latency_us.p99)},
    {FIELD(algbw_bytes_per_s)},
    {FIELD(busbw_bytes_per_s)},
    {FIELD(spread)},
    {0},
};

static struct phrase total_time_cell(const struct result *row)
{
    return phrase_of("%s",
                     units_duration(NS_PER_US * row->latency_us.p50 * (double)row->calls).text);
}

static struct phrase total_size_cell(const struct result *row)
{
    return phrase_of("%s", units_bytes((double)row->size_bytes * (double)row->calls).text);
}

static const struct column mix_columns[] = {
    {SIZE},
    {FIELD(calls)},
    {FIELD(latency_us.p50)},
    {FIELD(latency_us.p99)},
    {FIELD(busbw_bytes_per_s)},
    {.title = "in all", .cell = total_time_cell},
    {FIELD(spread)},
    {0},
};

static const struct column dry_mix_columns[] = {
    {SIZE}, {FIELD(calls)}, {.title = "in all", .cell = total_size_cell}, {0}};

static void begin_table(struct document *document, const struct column *columns,
                        const struct result *row)
{
    document_begin(document, BLOCK_TABLE);
    for (const struct column *column = columns; column->path || column->cell; column++) {
        if (column->path == NULL) {
            document_add_column(document, 'w', column->title);
            continue;
        }
        const struct record_field *field = record_find(result_type(), row, column->path).field;
        const char *title = field->title != NULL ? field->title : field->key;
        const bool is_narrow = field->unit == UNIT_PLAIN || field->unit == UNIT_PERCENT;
        document_add_column(document, is_narrow ? 'r' : 'w',
                            column->title != NULL ? column->title : title);
    }
}

static void add_value(struct document *document, struct record_value value)
{
    const double number = record_number(value);
    const enum record_unit unit = value.field->unit;
    if (!isfinite(number))
        document_add_text(document, "-");
    else if (unit == UNIT_MICROSECONDS)
        document_add_text(document, units_duration(NS_PER_US * number).text);
    else if (unit == UNIT_RATE)
        document_add_text(document, units_rate(number).text);
    else if (unit == UNIT_FREQUENCY)
        document_add_text(document, units_frequency(number).text);
    else if (unit == UNIT_PERCENT)
        document_add(document, "%.0f%%", 100 * number);
    else
        document_add(document, "%.15g", number);
}

static void add_row(struct document *document, const struct column *columns,
                    const struct result *row)
{
    for (const struct column *column = columns; column->path || column->cell; column++) {
        if (column->path != NULL)
            add_value(document, record_find(result_type(), row, column->path));
        else
            document_add_text(document, column->cell(row).text);
    }
}

/* Rows that follow each other in a report. */
struct rows {
    const struct result *each;
    size_t count;
};

/* Below a table: how its rows were sent, what disturbed them, and how much was checked. */

static struct phrase describe_protocol(const char *protocol)
{
    static const char *const meanings[][2] = {
        {"eager", "sent at once"},
        {"rendezvous", "sent when the receiver is ready"},
        {"direct", "by remote memory access"},
        {"emulated", "carried in messages"},
    };
    for (size_t i = 0; i < COUNT_OF(meanings); i++)
        if (text_is(protocol, meanings[i][0]))
            return phrase_of(", %s (%s)", meanings[i][1], protocol);
    return phrase_after(", ", protocol);
}

static struct phrase describe_way(const struct result *row)
{
    return phrase_of("%s%s", result_route(row).text, describe_protocol(row->protocol).text);
}

static void add_ways(struct document *document, struct rows rows)
{
    for (size_t first = 0, end = 0; first < rows.count; first = end) {
        const struct phrase way = describe_way(&rows.each[first]);
        while (end < rows.count && text_is(describe_way(&rows.each[end]).text, way.text))
            end++;
        struct phrase sizes = phrase_of("%s", units_size(rows.each[first].size_bytes).text);
        if (rows.each[end - 1].size_bytes != rows.each[first].size_bytes)
            phrase_add(&sizes, " to %s", units_size(rows.each[end - 1].size_bytes).text);
        document_add(document, "%s: over %s", sizes.text, way.text);
    }
}

/* Beside one that sent, an idle device is listed too, since that is what people look for. */
static void add_devices_used(struct document *document, struct rows rows)
{
    struct texts names = {0};
    struct phrase list = {""};
    bool has_traffic = false;
    const cJSON *device = NULL;
    FOR_EACH (row, &rows)
        cJSON_ArrayForEach (device, row->device_bytes)
            if (names.count < MAX_DEVICES_LISTED)
                texts_add_unique(&names, or_empty(device->string));
    FOR_EACH (name, &names) {
        double bytes = 0;
        FOR_EACH (row, &rows)
            bytes += (double)json_as_count(json_get(row->device_bytes, *name));
        has_traffic |= bytes > 0;
        phrase_add(&list, "%s%s sent %s", name == names.each ? "" : ", ", *name,
                   units_bytes(bytes).text);
    }
    if (has_traffic)
        document_add_text(document, list.text);
    texts_close(&names);
}

static void add_sufficient_size(struct document *document, const struct result *row)
{
    if (row->has.sufficient_size_bytes)
        document_add(document, "blocks of %s reach 90%% of the bandwidth of one piece",
                     units_size(row->sufficient_size_bytes).text);
    else
        document_add_text(document, "no block size here reaches 90% of the bandwidth of one piece");
}

static void add_details(struct document *document, struct rows rows)
{
    struct texts disturbances = {0};
    double checked = 0;
    document_begin(document, BLOCK_DETAILS);
    if (rows.each->has.share_of_contiguous && rows.each->batch > 1)
        add_sufficient_size(document, rows.each);
    add_ways(document, rows);
    add_devices_used(document, rows);
    FOR_EACH (row, &rows) {
        checked += RECORD_NUMBER(row, checked_bytes);
        FOR_EACH (disturbance, &row->disturbed)
            if (disturbances.count < MAX_DISTURBANCES)
                texts_add_unique(&disturbances, disturbance->message);
    }
    if (!isnan(checked))
        document_add(document, "%s of the data was checked", units_bytes(checked).text);
    FOR_EACH (message, &disturbances)
        document_add(document, BAD_MARK " not the link's own figures: %s", *message);
    texts_close(&disturbances);
}

/* Adds a table of the first of the rows and of those with its heading. Returns their number. */
static size_t add_table(struct document *document, struct rows rows, const struct column *columns,
                        struct phrase (*heading_of)(const struct result *row))
{
    const struct phrase heading = heading_of(rows.each);
    size_t count = 0;
    document_begin_with(document, BLOCK_HEADING, "%s", heading.text);
    begin_table(document, columns, rows.each);
    do
        add_row(document, columns, &rows.each[count++]);
    while (count < rows.count && text_is(heading_of(&rows.each[count]).text, heading.text));
    if (columns != dry_mix_columns)
        add_details(document, (struct rows){rows.each, count});
    return count;
}

static struct rows rows_from(const struct report_data *report, size_t first)
{
    return (struct rows){report->results.each + first, report->results.count - first};
}

/* bench: a table for each mode and test. */

static void add_hosts(struct document *document, const struct report_data *report)
{
    document_begin(document, BLOCK_LINES);
    FOR_EACH (host, &report->hosts) {
        char place[256] = "";
        if (host->has.gpu)
            text_append(place, sizeof(place), ", %s at %s", host->gpu.name, host->gpu.pci_address);
        if (host->gpu.has.used_nearest_adapter && !host->gpu.used_nearest_adapter)
            text_append(place, sizeof(place), ", which did not use its nearest adapter");
        document_add(document, "%s: %s, UCX %s, CPUs %s%s", host->role, host->hostname, host->ucx,
                     host->affinity, place);
    }
}

static struct phrase heading_of_test(const struct result *row)
{
    struct phrase heading = phrase_of("%s", or_empty(row->mode));
    if (row->has.batch)
        phrase_add(&heading, ", requests of %s", result_blocks(row).text);
    else if (result_metric(row) == METRIC_LATENCY)
        phrase_add(&heading, " latency");
    else
        phrase_add(&heading, " bandwidth%s, window %" PRIu64,
                   text_is(row->test, "bibw") ? " both ways" : "", row->window);
    if (!text_is(row->mem, "host") || !text_is(row->peer_mem, "host"))
        phrase_add(&heading, ", %s and %s memory", or_empty(row->mem), or_empty(row->peer_mem));
    phrase_add(&heading, "%s", result_parallelism(row).text);
    if (!text_is_empty(row->like))
        phrase_add(&heading, ", like %s", row->like);
    else if (text_is(row->error_handling, "peer"))
        phrase_add(&heading, ", peer error handling");
    phrase_add(&heading, ", %s", phrase_count(row->repeats.count, "repeat").text);
    return heading;
}

static const struct column *columns_of(const struct result *row)
{
    if (row->has.load)
        return load_columns;
    if (row->has.batch)
        return block_columns;
    if (result_metric(row) == METRIC_LATENCY)
        return latency_columns;
    return text_is(row->test, "bibw") ? both_ways_columns : bandwidth_columns;
}

static void add_range(struct document *document, const struct result *row)
{
    const enum metric metric = result_metric(row);
    struct reals figures = {0};
    double worst = (double)NAN;
    double worst_at = (double)NAN;
    FOR_EACH (interval, &row->intervals) {
        const double figure = result_interval_figure(interval, metric, true);
        *LIST_ADD(&figures) = result_interval_figure(interval, metric, false);
        if (isnan(worst) || (metric == METRIC_LATENCY ? figure > worst : figure < worst)) {
            worst = figure;
            worst_at = interval->start_s;
        }
    }
    const struct figure_range range = figure_range_of(&figures, metric);
    document_add_text(document, row_name(row->id).text);
    document_add(document, "%zu", figures.count);
    document_add_text(document, figure_text(range.best, metric).text);
    document_add_text(document, figure_text(range.median, metric).text);
    document_add_text(document, figure_text(worst, metric).text);
    document_add_text(document, figure_elapsed(worst_at).text);
    document_add(document, "%" PRIu64, row->stall_count);
    free(figures.each);
}

static void add_ranges(struct document *document, const struct result_list *rows)
{
    size_t count = 0;
    FOR_EACH (row, rows) {
        if (row->intervals.count == 0)
            continue;
        if (count++ == 0) {
            document_begin_with(document, BLOCK_HEADING, "over time");
            document_begin_table(document, "lrwwwwr",
                                 "row,intervals,best,median,worst,worst at,stalls");
        }
        add_range(document, row);
    }
}

/* A transfer: one line, after its changes. */

static struct phrase describe_payload(const struct result *row)
{
    const double size = RECORD_NUMBER(row, size_bytes);
    const double sent = RECORD_NUMBER(row, sent_bytes);
    struct phrase line = phrase_of("%s", units_bytes(size).text);
    if (row->has.files && row->files != 1)
        phrase_add(&line, " in %" PRIu64 " files", row->files);
    if (row->resumed_bytes > 0)
        phrase_add(&line, " (%s already there)", units_bytes((double)row->resumed_bytes).text);
    if (row->skipped_files > 0)
        phrase_add(&line, ", %" PRIu64 " unchanged", row->skipped_files);
    if (row->deleted > 0)
        phrase_add(&line, ", %" PRIu64 " %s", row->deleted, row->dry_run ? "to delete" : "deleted");
    if (row->dry_run)
        phrase_add(&line, ", up to %s to send; this was a dry run, and changed nothing",
                   units_bytes(RECORD_NUMBER(row, needed_bytes)).text);
    else if (sent + RECORD_NUMBER(row, resumed_bytes) < size)
        phrase_add(&line, ", %s sent", units_bytes(sent).text);
    return line;
}

static struct phrase describe_passage(const struct result *row)
{
    const char *detail = row->encrypted ? row->cipher : row->unencrypted_reason;
    struct phrase line = phrase_of(", %sverified, in %s", row->verified ? "" : "not ",
                                   units_duration(NS_PER_S * row->seconds).text);
    if (isfinite(row->bandwidth_bytes_per_s))
        phrase_add(&line, " at %s", units_rate(row->bandwidth_bytes_per_s).text);
    phrase_add(&line, ", by %s over %s", or_empty(row->mode), result_route(row).text);
    if (row->pairs > 1)
        phrase_add(&line, " in %" PRIu64 " connections", row->pairs);
    /* A saved report may have neither a cipher nor a reason. */
    if (!text_is_empty(detail))
        phrase_add(&line, ", %sencrypted (%s)", row->encrypted ? "" : "not ", detail);
    else if (row->encrypted)
        phrase_add(&line, ", encrypted");
    return line;
}

static void add_transfer(struct document *document, const struct result *row, bool names_host)
{
    if (row->changes.count > 0)
        document_begin(document, BLOCK_VERBATIM);
    FOR_EACH (change, &row->changes)
        document_add(document, "%-6s %s", change->action, change->path);
    /* The lines of many hosts stay together, unless there are changes between them. */
    if (!names_host || document->next_kind != BLOCK_WHOLE_LINES)
        document_begin(document, BLOCK_WHOLE_LINES);
    document_add(document, "%s%s%s%s", names_host ? or_empty(row->host) : "",
                 names_host ? ": " : "", describe_payload(row).text,
                 row->dry_run ? "" : describe_passage(row).text);
    if (!text_is_empty(row->checksum))
        document_add_text(document, row->checksum);
}

static void layout_rows(struct document *document, const struct report_data *report)
{
    for (size_t next = 0; next < report->results.count;) {
        const struct result *row = &report->results.each[next];
        if (text_is(row->test, "transfer")) {
            add_transfer(document, row, report->has.failed_hosts);
            next++;
            continue;
        }
        if (next == 0)
            add_hosts(document, report);
        next += add_table(document, rows_from(report, next), columns_of(row), heading_of_test);
    }
    add_ranges(document, &report->results);
    layout_stalls(document, report);
}

/* coll: a table for each operation. */

static void add_ranks(struct document *document, const struct report_data *report)
{
    struct texts names = {0};
    if (report->hosts.count == 0)
        return;
    FOR_EACH (host, &report->hosts)
        if (names.count < REPORT_MAX_RANKS)
            texts_add_unique(&names, host->hostname);
    document_begin_with(document, BLOCK_LINES, "%s on %s; UCX %s%s",
                        phrase_count(report->ranks, "rank").text, hosts_phrase(&names).text,
                        report->hosts.each->ucx,
                        phrase_after(", ", report->plan.engine_version).text);
    texts_close(&names);
}

static struct phrase heading_of_operation(const struct result *row)
{
    struct phrase heading = phrase_of("%s", or_empty(row->op));
    if (!text_is_empty(row->reduce))
        phrase_add(&heading, " (%s)", row->reduce);
    if (row->has.root)
        phrase_add(&heading, " from rank %" PRIu64, row->root);
    if (row->window > 1)
        phrase_add(&heading, ", window %" PRIu64 ",", row->window);
    phrase_add(&heading, " of %s", or_empty(row->dtype));
    if (row->has.calls)
        phrase_add(&heading, " among %s", phrase_count(row->ranks, "rank").text);
    if (row->has.calls && row->stride > 1)
        phrase_add(&heading, " that are %" PRIu64 " apart", row->stride);
    if (row->has.repeats)
        phrase_add(&heading, "%s %s memory, engine %s, %s", row->has.calls ? "," : " in",
                   or_empty(row->mem), or_empty(row->engine),
                   phrase_count(row->repeats.count, "repeat").text);
    return heading;
}

static const struct column *columns_of_operation(const struct result *row)
{
    if (row->has.calls)
        return row->has.repeats ? mix_columns : dry_mix_columns;
    return row->has.group ? group_columns : collective_columns;
}

static void add_mix(struct document *document, const struct report_data *report)
{
    const struct report_mix *mix = &report->mix;
    char places[1024];
    document_begin_with(document, BLOCK_HEADING, "the logs");
    document_begin_with(document, BLOCK_LINES, "%s in %s, from %" PRIu64 " of %s",
                        phrase_count(mix->lines, "line").text,
                        phrase_count(mix->files, "file").text, mix->logged_ranks,
                        phrase_count(mix->ranks, "rank").text);
    if (mix->joined_sizes)
        document_add_text(document, "there are many sizes, so a row has the mean of those near it");
    FOR_EACH (unknown, &mix->unknown)
        document_add(document, "unknown, and left out: %s, %s", unknown->op,
                     phrase_count(unknown->calls, "call").text);
    if (mix->unreadable_lines > 0)
        document_add(document, "%s could not be read: %s%s",
                     phrase_count(mix->unreadable_lines, "line").text,
                     texts_join(&mix->unreadable, ", ", places, sizeof(places)),
                     mix->unreadable_lines > mix->unreadable.count ? " and more" : "");
    if (report->has.mix_seconds)
        document_add(document, "one after another, the measured calls take %s",
                     units_duration(NS_PER_S * report->mix_seconds).text);
}

static void layout_collectives(struct document *document, const struct report_data *report)
{
    add_ranks(document, report);
    for (size_t next = 0; next < report->results.count;)
        next += add_table(document, rows_from(report, next),
                          columns_of_operation(&report->results.each[next]), heading_of_operation);
    if (report->mix.ranks > 0)
        add_mix(document, report);
}

void layout_error(struct document *document, const struct report_data *report)
{
    if (!report->ok)
        document_begin_with(document, BLOCK_ALERTS, "FAILED: %s", report->error.message);
}

void layout_warnings(struct document *document, const struct report_data *report)
{
    document_begin(document, BLOCK_WARNINGS);
    FOR_EACH (warning, &report->warnings)
        document_add(document, "warning: %s", *warning);
}

static void add_title(struct document *document, const struct report_data *report,
                      const char *label)
{
    document_begin_with(document, BLOCK_TITLE, "%s%sucxtool %s%s%s%s", label,
                        label[0] == '\0' ? "" : ": ", report->command,
                        text_is_empty(report->label) ? "" : ", ", or_empty(report->label),
                        phrase_after(", ", report->started_at).text);
}

static void add_preface(struct document *document, const struct report_data *report)
{
    layout_error(document, report);
    layout_warnings(document, report);
    if (!text_is_empty(report->client.command))
        document_begin_with(document, BLOCK_LINES, "%s from %s", report->client.command,
                            report->client.address);
}

struct document layout_report(const struct report_data *report, const char *label)
{
    struct document document = {0};
    const char *command = report->command;
    if (label != NULL)
        add_title(&document, report, label);
    if (label != NULL && !text_is(command, "mesh"))
        add_preface(&document, report);
    if (text_is(command, "info") || text_is(report->client.command, "info"))
        layout_info(&document, report);
    else if (text_is(command, "compare"))
        layout_comparison(&document, report);
    else if (text_is(command, "tune"))
        layout_tuning(&document, report);
    else if (text_is(command, "cat"))
        layout_connection(&document, &report->connection);
    else if (text_is(command, "coll"))
        layout_collectives(&document, report);
    else if (text_is(command, "mesh"))
        layout_mesh(&document, report, label != NULL);
    else
        layout_rows(&document, report);
    return document;
}
