/* The table of hosts with which the report of a mesh opens. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "src/base/statistics.h"
#include "src/base/text.h"
#include "src/report/layout.h"
#include "src/report/words.h"

enum {
    MOST_LISTED = 32,   /* of more hosts, those that are alike share a line */
    MOST_ALIKE = 8,     /* so many still get a line each */
    SLOWEST_LISTED = 3, /* of those that share a line */
};

struct line {
    const struct report_host_verdict *verdict;
    const struct report_host *host; /* NULL for one that never came */
    const struct result *row;       /* one of its links, or NULL */
    struct phrase name;
    struct figure device, mtu, release;
    double slowness;
};

struct lines {
    struct line *each;
    size_t count;
};

static struct figure cell_of(const char *text)
{
    struct figure cell = {""};
    text_append(cell.text, sizeof(cell), "%s", text_is_empty(text) ? "-" : text);
    return cell;
}

static bool is_used(const struct line *line, const char *device)
{
    if (!text_is_empty(line->verdict->device))
        return text_is(line->verdict->device, device);
    if (line->row == NULL || line->row->has.device)
        return true;
    FOR_EACH (transport, &line->row->transports) {
        const char *slash = strchr(*transport, '/');
        if (slash != NULL && text_is(slash + 1, device))
            return true;
    }
    return false;
}

/* Of several devices it gives the number, and the smallest MTU. */
static void find_device(struct line *line)
{
    const char *name = line->verdict->device;
    size_t count = 0;
    uint64_t mtu = 0;
    for (size_t i = 0; line->host != NULL && i < line->host->devices.count; i++) {
        const struct report_device *device = &line->host->devices.each[i];
        if (!is_used(line, device->name))
            continue;
        name = device->name;
        count++;
        if (mtu == 0 || (device->mtu > 0 && device->mtu < mtu))
            mtu = device->mtu;
    }
    /* Links within a machine have no adapter, so the GPU is what tells the ranks apart. */
    if (name == NULL && line->host != NULL && line->host->has.gpu) {
        line->device = cell_of(gpu_name(&line->host->gpu).text);
        line->mtu = cell_of(NULL);
        return;
    }
    line->device = cell_of(count > 1 ? phrase_count(count, "device").text : name);
    line->mtu = cell_of(mtu > 0 ? phrase_of("%" PRIu64, mtu).text : NULL);
}

/* The release of ucxtool is named only where it is not that of the first host. */
static struct figure release_of(const struct report_host *host, const struct report_data *report)
{
    if (host == NULL)
        return cell_of(NULL);
    const bool differs = !text_is(host->ucxtool, report->hosts.each->ucxtool);
    return cell_of(
        phrase_of("UCX %s%s", host->ucx, differs ? phrase_after(", ", host->ucxtool).text : "")
            .text);
}

static struct lines make_lines(const struct standings *standings)
{
    const struct report_data *report = standings->report;
    const size_t ranks = standings->names.count;
    struct line *of_rank = xcalloc(ranks + 1, sizeof(*of_rank));
    FOR_EACH (host, &report->hosts)
        if (host->rank < ranks)
            of_rank[host->rank].host = host;
    /* A row names the devices of the rank that it is from, so such a row is preferred. */
    FOR_EACH (row, &report->results) {
        if (row->from < ranks)
            of_rank[row->from].row = row;
        if (row->to < ranks && of_rank[row->to].row == NULL)
            of_rank[row->to].row = row;
    }
    struct lines lines = {0};
    FOR_EACH (verdict, &standings->hosts) {
        struct line *line = LIST_ADD(&lines);
        const double figure = figure_or_nan(verdict->value);
        *line = of_rank[verdict->rank < ranks ? verdict->rank : ranks];
        line->verdict = verdict;
        line->name = rank_names_describe(&standings->names, verdict->rank);
        line->release = release_of(line->host, report);
        line->slowness = metric_is_latency(metric_named(verdict->metric)) ? figure : 1 / figure;
        if (isnan(figure))
            line->slowness = HUGE_VAL;
        find_device(line);
    }
    free(of_rank);
    return lines;
}

static int place_of(const struct line *line)
{
    return !text_is(line->verdict->verdict, "fail") + text_is(line->verdict->verdict, "pass");
}

static int by_verdict_and_rank(const void *left, const void *right)
{
    const struct line *a = left;
    const struct line *b = right;
    const int order = place_of(a) - place_of(b);
    return order != 0 ? order : stats_order((double)a->verdict->rank, (double)b->verdict->rank);
}

/* Returns 0 for hosts that may share a line. */
static int by_kind(const struct line *a, const struct line *b)
{
    int order = place_of(a) - place_of(b);
    if (order == 0)
        order = strcmp(or_empty(a->verdict->cause), or_empty(b->verdict->cause));
    if (order == 0)
        order = (int)metric_named(a->verdict->metric) - (int)metric_named(b->verdict->metric);
    if (order == 0)
        order = strcmp(a->mtu.text, b->mtu.text);
    return order != 0 ? order : strcmp(a->release.text, b->release.text);
}

static int by_kind_and_speed(const void *left, const void *right)
{
    const struct line *a = left;
    const struct line *b = right;
    int order = by_kind(a, b);
    if (order == 0)
        order = stats_order(b->slowness, a->slowness);
    return order != 0 ? order : by_verdict_and_rank(a, b);
}

static void begin_table(struct document *document)
{
    document_begin_table(document, "lvlrrlrl",
                         "host,verdict,cause,its links,others,device,MTU,release");
}

static void add_line(struct document *document, const struct line *line)
{
    const struct report_host_verdict *host = line->verdict;
    document_add_text(document, line->name.text);
    document_add_text(document, text_is(host->verdict, "fail") ? "FAIL" : host->verdict);
    document_add_text(document, host->cause);
    document_add_text(document, link_figure_text(host->value, metric_named(host->metric)).text);
    document_add_text(document, link_figure_text(host->others, metric_named(host->metric)).text);
    document_add_text(document, line->device.text);
    document_add_text(document, line->mtu.text);
    document_add_text(document, line->release.text);
}

static void add_lines(struct document *document, struct lines lines)
{
    FOR_EACH (line, &lines)
        add_line(document, line);
}

/* The lines come sorted by speed, and are left in the order of their ranks. */
static void add_shared_line(struct document *document, struct lines lines, struct texts *notes)
{
    struct line median = lines.each[lines.count / 2];
    struct texts names = {0};
    qsort(lines.each, lines.count, sizeof(*lines.each), by_verdict_and_rank);
    FOR_EACH (line, &lines) {
        const char *hostname = line->verdict->hostname;
        const char *name = text_is_empty(hostname) ? line->name.text : hostname;
        if (names.count == 0 || !text_is(names.each[names.count - 1], name))
            texts_add(&names, name);
        if (!text_is(line->device.text, median.device.text))
            median.device = cell_of("various");
    }
    const char *cause = median.verdict->cause;
    median.name = phrase_of("%zu more", lines.count);
    add_line(document, &median);
    texts_add(notes, phrase_of("%s (%s): %s", median.name.text,
                               text_is_empty(cause) ? median.verdict->verdict : cause,
                               hosts_phrase(&names).text)
                         .text);
    texts_close(&names);
}

static void add_many(struct document *document, struct lines all)
{
    struct texts notes = {0};
    qsort(all.each, all.count, sizeof(*all.each), by_kind_and_speed);
    for (size_t first = 0, end = 0; first < all.count; first = end) {
        while (end < all.count && by_kind(&all.each[first], &all.each[end]) == 0)
            end++;
        const size_t listed = end - first > MOST_ALIKE ? SLOWEST_LISTED : end - first;
        add_lines(document, (struct lines){all.each + first, listed});
        if (first + listed < end)
            add_shared_line(
                document, (struct lines){all.each + first + listed, end - first - listed}, &notes);
    }
    document_begin(document, BLOCK_DETAILS);
    FOR_EACH (note, &notes)
        document_add_text(document, *note);
    texts_close(&notes);
}

void layout_hosts(struct document *document, const struct standings *standings)
{
    const struct lines lines = make_lines(standings);
    if (lines.count == 0)
        return;
    if (lines.count > MOST_LISTED) {
        begin_table(document);
        add_many(document, lines);
    }
    qsort(lines.each, lines.count, sizeof(*lines.each), by_verdict_and_rank);
    begin_table(document);
    add_lines(document, lines);
    if (lines.count > MOST_LISTED)
        document->each[document->count - 1].kind = BLOCK_APPENDIX;
    free(lines.each);
}
