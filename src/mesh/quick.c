#include "src/mesh/quick.h"

#include <math.h>
#include <stdlib.h>

enum {
    MOST_FLAGGED = 64, /* links whose ends get more partners; the worst come first */
    PARTNERS = 2,      /* for each of those ends, beside its neighbours in the ring */
};

struct probe_list {
    struct probe *each;
    size_t count;
};

static void add(struct probe_list *list, const struct link *link)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->each[i].from == link->from && list->each[i].to == link->to)
            return;
    list->each = array_grow(list->each, list->count, sizeof(*list->each));
    list->each[list->count++] = (struct probe){.from = link->from, .to = link->to};
}

/* Measures them in rounds in which no rank is in two, and frees the list. */
static int measure_list(struct fabric *fabric, struct probe_list *list, struct error *err)
{
    for (size_t done = 0; done < list->count && err->kind == ERROR_NONE;) {
        struct probe *probes = list->each + done;
        const size_t count = schedule_take_round(probes, list->count - done, fabric->ranks);
        progress_show(&fabric->progress, (double)NAN, "measuring more around a doubtful link");
        fabric_probe(fabric, fabric_method(fabric), probes, count, err);
        for (struct probe *probe = probes; probe < probes + count; probe++)
            link_record(links_get(&fabric->links, probe->from, probe->to), &probe->reading, true);
        done += count;
    }
    free(list->each);
    *list = (struct probe_list){0};
    return err->kind == ERROR_NONE ? 0 : -1;
}

/* A failing link costs a timeout each time, and its reverse uses the same connection. */
static void add_both_ways(struct probe_list *list, const struct link *link, bool expects_failure)
{
    if (link->reading.fault != NULL || link->reverse->reading.fault != NULL)
        return;
    if (reading_is_empty(&link->reading) &&
        (!expects_failure || reading_is_empty(&link->reverse->reading)))
        add(list, link);
    if (reading_is_empty(&link->reverse->reading) && !expects_failure)
        add(list, link->reverse);
}

static bool has_flagged_link(const struct fabric *fabric, uint32_t rank)
{
    FOR_EACH_LINK_FROM (link, &fabric->links, rank)
        if (link->severity > 0 || link->reverse->severity > 0)
            return true;
    return false;
}

static bool are_linked(const struct fabric *fabric, uint32_t rank, uint32_t other)
{
    FOR_EACH_LINK_FROM (link, &fabric->links, rank)
        if (link->to == other)
            return true;
    return false;
}

/*
 * Finds the next rank after `*last` that is on another site, and new to this one. It prefers one
 * that has no flagged link, but a small job may have none.
 */
static bool find_partner(const struct fabric *fabric, uint32_t rank, uint32_t *last)
{
    for (uint32_t tried = 0; tried / 2 < fabric->ranks; tried++) {
        const uint32_t other = *last = (*last + 1) % fabric->ranks;
        if (fabric->hosts[other].site != fabric->hosts[rank].site &&
            fabric_is_present(fabric, other) &&
            (tried >= fabric->ranks || !has_flagged_link(fabric, other)) &&
            !are_linked(fabric, rank, other))
            return true;
    }
    return false;
}

static void add_links_around(struct fabric *fabric, struct probe_list *list,
                             const struct link *flagged, uint32_t *last_partner)
{
    const uint32_t ends[] = {flagged->from, flagged->to};
    for (size_t end = 0; end < 2; end++) {
        for (int i = 0; i < PARTNERS && fabric->links.of_rank[ends[end]].count < 2 + PARTNERS &&
                        find_partner(fabric, ends[end], last_partner);
             i++)
            links_get(&fabric->links, ends[end], *last_partner);
        FOR_EACH_LINK_FROM (link, &fabric->links, ends[end])
            add_both_ways(list, link, flagged->reading.fault != NULL);
    }
}

static int by_severity(const void *left, const void *right)
{
    const double a = (*(const struct link *const *)left)->severity;
    const double b = (*(const struct link *const *)right)->severity;
    return (a < b) - (a > b);
}

int quick_widen(struct fabric *fabric, struct error *err)
{
    const struct suspect_search search = fabric_search(fabric);
    struct probe_list list = {0};
    suspects_flag(&search, &fabric->links);
    FOR_EACH_LINK (link, &fabric->links)
        if (link->severity > 0 && link->reading.fault == NULL)
            add(&list, link);
    if (measure_list(fabric, &list, err) != 0)
        return -1;

    const struct link **flagged = xmalloc((fabric->links.count + 1) * sizeof(struct link *));
    uint32_t last_partner = 0;
    size_t count = 0;
    suspects_flag(&search, &fabric->links);
    FOR_EACH_LINK (link, &fabric->links)
        if (link->severity > 0)
            flagged[count++] = link;
    qsort(flagged, count, sizeof(struct link *), by_severity);
    for (size_t i = 0; i < count && i < MOST_FLAGGED; i++)
        add_links_around(fabric, &list, flagged[i], &last_partner);
    free(flagged);
    return measure_list(fabric, &list, err);
}
