#include "src/report/summary.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/name_index.h"
#include "src/base/statistics.h"
#include "src/base/text.h"
#include "src/report/words.h"

enum {
    MAX_MATRIX_RANKS = 256,
    MAX_LINK_GROUPS = 256,
};

bool run_was_judged(const struct report_data *report)
{
    return report->ok || text_is(report->error.kind, error_kind_name(ERROR_CHECK)) ||
           text_is(report->error.kind, error_kind_name(ERROR_UNSETTLED));
}

static void find_shared_hosts(const struct rank_names *names)
{
    struct name_index seen = {0};
    size_t *first_ranks = xcalloc(names->count + 1, sizeof(*first_ranks));
    for (size_t rank = 0; rank < names->count; rank++) {
        const size_t known = seen.count;
        const size_t host = name_index_get(&seen, names->hostnames[rank]).number;
        if (host == known)
            first_ranks[host] = rank;
        else
            names->shares_host[rank] = names->shares_host[first_ranks[host]] = true;
    }
    free(first_ranks);
    name_index_close(&seen);
}

static const char *find_domain(const struct rank_names *names)
{
    const char *shared = NULL;
    for (size_t rank = 0; rank < names->count; rank++) {
        const char *name = names->hostnames[rank];
        const char *domain = name + strcspn(name, ".");
        if (name[0] == '\0')
            continue;
        if (domain == name || strlen(domain) < 2 || (shared != NULL && !text_is(domain, shared)))
            return "";
        shared = domain;
    }
    return shared == NULL ? "" : shared + 1;
}

struct rank_names rank_names_open(const struct report_data *report)
{
    const size_t count = MIN(report->ranks, REPORT_MAX_RANKS);
    struct rank_names names = {count, xmalloc((count + 1) * sizeof(char *)),
                               .shares_host = xcalloc(count + 1, sizeof(bool))};
    for (size_t rank = 0; rank < count; rank++)
        names.hostnames[rank] = "";
    FOR_EACH (verdict, &report->host_verdicts)
        if (verdict->rank < count)
            names.hostnames[verdict->rank] = or_empty(verdict->hostname);
    FOR_EACH (suspect, &report->suspects)
        if (text_is(suspect->kind, "host") && suspect->rank < count)
            names.hostnames[suspect->rank] = or_empty(suspect->hostname);
    FOR_EACH (host, &report->hosts)
        if (host->rank < count)
            names.hostnames[host->rank] = host->hostname;
    find_shared_hosts(&names);
    names.domain = find_domain(&names);
    return names;
}

void rank_names_close(const struct rank_names *names)
{
    free(names->hostnames);
    free(names->shares_host);
}

const char *rank_names_host(const struct rank_names *names, uint64_t rank)
{
    return rank < names->count ? names->hostnames[rank] : "";
}

struct phrase rank_names_describe(const struct rank_names *names, uint64_t rank)
{
    const char *hostname = rank_names_host(names, rank);
    if (hostname[0] == '\0')
        return phrase_of("rank %" PRIu64, rank);
    const size_t length = names->domain[0] == '\0' ? strlen(hostname) : strcspn(hostname, ".");
    struct phrase name = phrase_of("%.*s", (int)length, hostname);
    if (names->shares_host[rank])
        phrase_add(&name, " rank %" PRIu64, rank);
    return name;
}

/* Adds the stalls of the row or the host that `listed` names. */
static void add_stalls(struct stall_list *list, const struct result_stall_list *stalls,
                       struct listed_stall listed)
{
    const size_t before = list->count;
    FOR_EACH (stall, stalls) {
        listed.stall = stall;
        if (stall->start_s >= 0 && stall->seconds > 0)
            *LIST_ADD(list) = listed;
    }
    const size_t kept = list->count - before;
    if (listed.row != NULL && listed.row->stall_count > kept)
        list->dropped += listed.row->stall_count - kept;
}

static bool is_same_link(const struct result *row, const struct result *other)
{
    return row->has.from && other->has.from && row->from == other->from && row->to == other->to &&
           row->rail == other->rail;
}

static int by_start(const void *left, const void *right)
{
    return stats_order(((const struct listed_stall *)left)->stall->start_s,
                       ((const struct listed_stall *)right)->stall->start_s);
}

struct stall_list stall_list_open(const struct report_data *report)
{
    struct stall_list list = {0};
    FOR_EACH (host, &report->hosts)
        add_stalls(&list, &host->outages, (struct listed_stall){.host = host});
    /* Each row of a link has all the stalls of that link. */
    FOR_EACH (row, &report->results)
        if (row == report->results.each || !is_same_link(row, row - 1))
            add_stalls(&list, &row->stalls, (struct listed_stall){.row = row});
    if (list.count > 0)
        qsort(list.each, list.count, sizeof(*list.each), by_start);
    return list;
}

void stall_list_close(const struct stall_list *list)
{
    free(list->each);
}

struct phrase stall_list_describe(const struct listed_stall *stall, const struct rank_names *names)
{
    if (stall->host != NULL)
        return phrase_of("%s was cut off", rank_names_describe(names, stall->host->rank).text);
    if (!stall->row->has.from)
        return phrase_of("%s stalled", row_name(stall->row->id).text);
    return phrase_of("%s to %s stalled", rank_names_describe(names, stall->row->from).text,
                     rank_names_describe(names, stall->row->to).text);
}

static bool is_same_group(const struct result *row, const struct result *other)
{
    return row->size_bytes == other->size_bytes && row->rail == other->rail &&
           text_is(row->test, other->test) && text_is(or_empty(row->mode), or_empty(other->mode));
}

/* Finds or adds the row's group. Returns NULL if there are too many groups. */
static struct link_group *group_for(struct link_groups *groups, const struct result *row)
{
    for (size_t i = groups->count; i > 0; i--)
        if (is_same_group(row, groups->each[i - 1].each[0]))
            return &groups->each[i - 1];
    if (groups->count == MAX_LINK_GROUPS)
        return NULL;
    struct link_group *group = LIST_ADD(groups);
    group->metric = result_metric(row);
    group->title =
        phrase_of("%s %s%s%s at %s%s", or_empty(row->mode),
                  group->metric == METRIC_LATENCY ? "latency" : "bandwidth",
                  text_is(row->test, "bibw") ? " both ways" : "",
                  row->has.batch ? phrase_after(" of ", result_blocks(row).text).text : "",
                  units_size(row->size_bytes).text, phrase_after(" over ", row->device).text);
    return group;
}

struct link_groups link_groups_open(const struct report_data *report)
{
    struct link_groups groups = {0};
    FOR_EACH (row, &report->results) {
        struct link_group *group = group_for(&groups, row);
        if (group != NULL)
            *LIST_ADD(group) = row;
    }
    return groups;
}

void link_groups_close(const struct link_groups *groups)
{
    FOR_EACH (group, groups)
        free(group->each);
    free(groups->each);
}

bool matrix_suits(const struct report_data *report)
{
    return text_is_empty(report->plan.pattern) || text_is(report->plan.pattern, "pairs");
}

struct matrix matrix_of(const struct link_group *group, const struct rank_names *names)
{
    const size_t ranks = MIN(names->count, MAX_MATRIX_RANKS);
    const struct result **rows = NULL;
    for (size_t i = 0; i < group->count; i++) {
        const struct result *row = group->each[i];
        if (row->from >= ranks || row->to >= ranks)
            continue;
        if (rows == NULL)
            rows = xcalloc(ranks * ranks, sizeof(struct result *));
        rows[row->from * ranks + row->to] = row;
    }
    return (struct matrix){ranks, rows};
}

struct figure_range figure_range_of(const struct reals *figures, enum metric metric)
{
    double *sorted = xmalloc((figures->count + 1) * sizeof(*sorted));
    size_t kept = 0;
    FOR_EACH (figure, figures)
        if (*figure > 0)
            sorted[kept++] = *figure;
    stats_sort(sorted, kept);
    const struct figure_range range = {
        .best = stats_quantile(sorted, kept, metric == METRIC_LATENCY ? 0 : 1),
        .median = stats_quantile(sorted, kept, 0.5),
        .worst = stats_quantile(sorted, kept, metric == METRIC_LATENCY ? 1 : 0),
    };
    free(sorted);
    return range;
}
