/*
 * A host has changed if nearly all of its links have, in one direction or in both, while at least
 * two of its peers still have a steady link. Those peers show that the change is not everybody's.
 */
#include "src/compare/host_changes.h"

#include <math.h>
#include <string.h>

#include "src/base/name_index.h"
#include "src/base/text.h"
#include "src/compare/conclusion.h"
#include "src/report/words.h"

#define NEARLY_ALL 0.9

enum {
    BOTH_WAYS = LINK_ENDS, /* it follows the two directions */
    WAYS,
};

/* The links of one host in one group. */
struct port {
    struct way {
        size_t links[COURSE_UNKNOWN];
        const char *witness[COURSE_STEADY]; /* the first peer with a steady link */
        bool has_two_witnesses[COURSE_STEADY];
    } ways[WAYS];
};

/* The rows that one host accounts for. */
struct blame {
    const char *host, *device;
    enum link_course course;
    size_t rows[2];       /* of bandwidth, and of latency */
    double log_change[2]; /* the sums of those */
    const struct result *largest;
    bool is_proved;
};

struct survey {
    struct name_index port_names, blame_names;
    struct {
        struct port *each;
        size_t count;
    } ports;
    struct {
        struct blame *each;
        size_t count;
    } blames;
};

static bool counts(const struct judged_link *link)
{
    return link->ends.group != NULL && link->course != COURSE_UNKNOWN &&
           strcmp(link->ends.hosts[0], link->ends.hosts[1]) != 0;
}

/* The ports may move when one is first asked for. */
static struct port *port_of(struct survey *survey, const struct judged_link *link, size_t end)
{
    char *name = xasprintf("%s\n%s", link->ends.group, link->ends.hosts[end]);
    const size_t number = name_index_get(&survey->port_names, name).number;
    free(name);
    if (number == survey->ports.count)
        *LIST_ADD(&survey->ports) = (struct port){0};
    return &survey->ports.each[number];
}

static void count_link(struct survey *survey, const struct judged_link *link, size_t end)
{
    struct port *port = port_of(survey, link, end);
    port->ways[end].links[link->course]++;
    port->ways[BOTH_WAYS].links[link->course]++;
}

static void add_witness(struct way *way, enum link_course course, const char *peer)
{
    if (way->witness[course] == NULL)
        way->witness[course] = peer;
    way->has_two_witnesses[course] |= strcmp(way->witness[course], peer) != 0;
}

static void find_witness(struct survey *survey, const struct judged_link *link, size_t end)
{
    if (link->course == COURSE_STEADY ||
        port_of(survey, link, 1 - end)->ways[BOTH_WAYS].links[COURSE_STEADY] == 0)
        return;
    struct port *port = port_of(survey, link, end);
    add_witness(&port->ways[end], link->course, link->ends.hosts[1 - end]);
    add_witness(&port->ways[BOTH_WAYS], link->course, link->ends.hosts[1 - end]);
}

static bool has_changed(const struct way *way, enum link_course course)
{
    const double changed = (double)way->links[course];
    return way->has_two_witnesses[course] &&
           changed >= NEARLY_ALL * (changed + (double)way->links[COURSE_STEADY]);
}

/* Returns NULL if that end's host does not account for the link. */
static struct blame *blame_of(struct survey *survey, const struct judged_link *link, size_t end)
{
    const struct port *port = port_of(survey, link, end);
    if (link->course == COURSE_STEADY || !(has_changed(&port->ways[end], link->course) ||
                                           has_changed(&port->ways[BOTH_WAYS], link->course)))
        return NULL;
    const struct blame fresh = {link->ends.hosts[end], link->ends.devices[end],
                                .course = link->course};
    char *name = xasprintf("%d\n%s\n%s", fresh.course, fresh.host, or_empty(fresh.device));
    const size_t number = name_index_get(&survey->blame_names, name).number;
    free(name);
    if (number == survey->blames.count)
        *LIST_ADD(&survey->blames) = fresh;
    return &survey->blames.each[number];
}

static void add_row(struct blame *blame, const struct result *row)
{
    if (blame == NULL)
        return;
    const bool is_latency = metric_is_latency(result_metric(row));
    blame->rows[is_latency]++;
    blame->log_change[is_latency] += log1p(row->change);
    blame->is_proved |= !text_is(row->verdict, verdict_name(VERDICT_INCONCLUSIVE));
    if (blame->largest == NULL || fabs(log1p(row->change)) > fabs(log1p(blame->largest->change)))
        blame->largest = row;
}

static struct phrase sum_up(const struct blame *blame)
{
    struct phrase summary =
        phrase_of("%.100s%.100s", blame->host, phrase_after(" over ", blame->device).text);
    if (blame->course == COURSE_MISSING) {
        phrase_add(&summary, " is missing from the last report");
        return summary;
    }
    phrase_add(&summary, " %s %s%s:", blame->is_proved ? "got" : "looks",
               blame->course == COURSE_SLOWER ? "slower" : "faster",
               conclusion_date_change(blame->largest).text);
    for (size_t is_latency = 0; is_latency < 2; is_latency++)
        if (blame->rows[is_latency] > 0)
            phrase_add(&summary, "%s its %s is %s", is_latency && blame->rows[0] > 0 ? ", and" : "",
                       is_latency ? "latency" : "bandwidth",
                       change_phrase(
                           expm1(blame->log_change[is_latency] / (double)blame->rows[is_latency]),
                           is_latency)
                           .text);
    return summary;
}

static void describe(struct report_host_change *change, const struct blame *blame)
{
    static const enum verdict verdicts[COURSE_STEADY] = {VERDICT_REGRESSED, VERDICT_MISSING,
                                                         VERDICT_IMPROVED};
    const size_t rows = blame->rows[0] + blame->rows[1];
    RECORD_SET(change, hostname, blame->host);
    RECORD_SET(change, device, blame->device);
    RECORD_SET(change, verdict,
               verdict_name(blame->is_proved ? verdicts[blame->course] : VERDICT_INCONCLUSIVE));
    RECORD_SET(change, rows, rows);
    RECORD_SET(change, change, expm1((blame->log_change[0] - blame->log_change[1]) / (double)rows));
    RECORD_SET(change, summary, sum_up(blame).text);
}

void host_changes_find(struct report *report, const struct judged_link *links)
{
    struct report_comparison *summary = &report->data.comparison;
    struct result *rows = report->data.results.each;
    const size_t ends = LINK_ENDS * report->data.results.count;
    struct survey survey = {0};
    for (size_t i = 0; i < ends; i++)
        if (counts(&links[i / LINK_ENDS]))
            count_link(&survey, &links[i / LINK_ENDS], i % LINK_ENDS);
    for (size_t i = 0; i < ends; i++)
        if (counts(&links[i / LINK_ENDS]))
            find_witness(&survey, &links[i / LINK_ENDS], i % LINK_ENDS);
    for (size_t i = 0; i < ends; i++)
        if (counts(&links[i / LINK_ENDS]))
            add_row(blame_of(&survey, &links[i / LINK_ENDS], i % LINK_ENDS), &rows[i / LINK_ENDS]);
    FOR_EACH (blame, &survey.blames)
        describe(RECORD_ADD(summary, host_changes), blame);
    for (size_t i = 0; i < ends; i++) {
        const struct judged_link *link = &links[i / LINK_ENDS];
        const struct blame *blame = counts(link) ? blame_of(&survey, link, i % LINK_ENDS) : NULL;
        if (blame != NULL)
            RECORD_SET(&rows[i / LINK_ENDS], explanation,
                       summary->host_changes.each[blame - survey.blames.each].summary);
    }
    name_index_close(&survey.port_names);
    name_index_close(&survey.blame_names);
    free(survey.ports.each);
    free(survey.blames.each);
}
