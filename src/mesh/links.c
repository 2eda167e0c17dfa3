#include "src/mesh/links.h"

#include "src/host/settings.h"

enum {
    ONE_PACKET = 1024, /* bytes of a message that no path splits */
    /* A link is lossy from this many retransmits on, and from one in this many round trips. */
    LEAST_RETRANSMITS = 3,
    TRIPS_PER_RETRANSMIT = 1000,
};

bool reading_is_disturbed(const struct reading *reading)
{
    FOR_EACH (row, &reading->rows)
        if (row->disturbed.count > 0)
            return true;
    return false;
}

int64_t reading_bad_since(const struct reading *reading)
{
    const struct incident *stall = incidents_last(&reading->incidents, INCIDENT_STALL);
    return stall != NULL ? stall->span.start : reading->at;
}

bool reading_uses_adapter(const struct reading *reading)
{
    FOR_EACH (row, &reading->rows)
        FOR_EACH (transport, &row->transports)
            if (transport_matches(*transport, "tcp") || transport_matches(*transport, "rdma"))
                return true;
    return false;
}

enum link_scope reading_scope(const struct reading *reading)
{
    return !reading->is_internal && reading_uses_adapter(reading) ? SCOPE_NETWORK : SCOPE_LOCAL;
}

void reading_close(struct reading *reading)
{
    result_list_close(&reading->rows);
    free(reading->fault.message);
    incidents_clear(&reading->incidents);
    *reading = (struct reading){0};
}

void links_open(struct links *links, uint32_t ranks)
{
    *links = (struct links){ranks, .first = xcalloc(ranks, sizeof(struct link *)),
                            .places = xcalloc(ranks, sizeof(struct place))};
    for (uint32_t rank = 0; rank < ranks; rank++)
        links->places[rank].site = rank;
}

void links_close(struct links *links)
{
    for (uint32_t rank = 0; rank < links->ranks; rank++) {
        while (links->first[rank] != NULL) {
            struct link *link = links->first[rank];
            links->first[rank] = link->next;
            reading_close(&link->reading);
            result_list_close(&link->loaded);
            timeline_close(&link->stalls);
            free(link->first_fault);
            flaw_clear(&link->flaw);
            free(link);
        }
    }
    free(links->first);
    free(links->places);
    *links = (struct links){0};
}

/* Returns the pointer to the first link from that rank to `to`, or to a later rank. */
static struct link **place_of(const struct links *links, uint32_t from, uint32_t to)
{
    struct link **place = &links->first[from];
    while (*place != NULL && (*place)->to < to)
        place = &(*place)->next;
    return place;
}

static struct link *insert(struct links *links, uint32_t from, uint32_t to)
{
    struct link **place = place_of(links, from, to);
    struct link *link = xmalloc(sizeof(*link));
    *link = (struct link){from, to, .next = *place};
    *place = link;
    links->count++;
    return link;
}

struct link *links_find(const struct links *links, uint32_t from, uint32_t to)
{
    struct link *link = *place_of(links, from, to);
    return link != NULL && link->to == to ? link : NULL;
}

struct link *links_get(struct links *links, uint32_t from, uint32_t to)
{
    struct link *link = links_find(links, from, to);
    if (link != NULL)
        return link;
    link = insert(links, from, to);
    link->reverse = insert(links, to, from);
    link->reverse->reverse = link;
    return link;
}

void link_note_fault(struct link *link, const struct reading *reading)
{
    if (link->first_fault == NULL && reading_has_failed(reading))
        link->first_fault = xstrdup(reading->fault.message);
}

static struct result *find_row(const struct result_list *rows, const char *id)
{
    FOR_EACH_MUTABLE (row, rows)
        if (text_is(row->id, id))
            return row;
    return NULL;
}

void link_record(struct link *link, struct reading *reading, bool keeps_first)
{
    struct reading *last = &link->reading;
    if (reading_is_empty(reading) || last->fault.kind == ERROR_INTEGRITY) {
        reading_close(reading);
        return;
    }
    link_note_fault(link, reading);
    const bool is_partial = reading_is_whole(reading) && reading_is_whole(last) &&
                            reading->rows.count < last->rows.count;
    FOR_EACH_MUTABLE (row, &last->rows) {
        const struct result *fresh = is_partial ? find_row(&reading->rows, row->id) : NULL;
        if (is_partial && fresh == NULL)
            continue;
        if (keeps_first && find_row(&link->loaded, row->id) == NULL)
            result_copy(LIST_ADD(&link->loaded), row);
        if (is_partial) {
            result_close(row);
            result_copy(row, fresh);
        }
    }
    if (!is_partial) {
        const struct reading replaced = *last;
        *last = *reading;
        *reading = replaced;
    }
    reading_close(reading);
    incidents_clear(&last->incidents);
}

/* A link that was cut has retransmits too, but that is an outage. */
void link_note_losses(struct link *link, const struct reading *reading)
{
    bool was_cut = false;
    FOR_EACH (incident, &reading->incidents)
        was_cut |=
            incident->kind == INCIDENT_FAILURE || span_length(incident->span) >= LEAST_OUTAGE_NS;
    FOR_EACH (row, &reading->rows) {
        link->losses.is_hinted |= row->retransmits > 0;
        if (was_cut || !text_is(row->test, test_name(TEST_LAT)) || row->size_bytes > ONE_PACKET)
            continue;
        link->losses.round_trips += row->iterations;
        link->losses.retransmits += row->retransmits;
    }
}

struct losses link_losses(const struct link *link)
{
    const struct losses *out = &link->losses;
    const struct losses *back = &link->reverse->losses;
    return (struct losses){out->round_trips + back->round_trips,
                           out->retransmits + back->retransmits, out->probes + back->probes,
                           out->is_hinted || back->is_hinted};
}

bool link_is_lossy(const struct link *link)
{
    const struct losses losses = link_losses(link);
    return losses.retransmits >= LEAST_RETRANSMITS &&
           losses.retransmits * TRIPS_PER_RETRANSMIT >= losses.round_trips;
}

bool link_is_good(const struct link *link)
{
    return reading_is_whole(&link->reading) && !reading_is_disturbed(&link->reading) &&
           link->severity == 0 && !link->is_suspect && !link->lacks_reference;
}

void flaw_clear(struct flaw *flaw)
{
    free(flaw->symptom);
    free(flaw->detail);
    *flaw = (struct flaw){0};
}

void probes_add(struct probes *probes, struct link *link)
{
    LIST_ADD(probes)->link = link;
}

bool probes_share_rank(const struct probes *probes)
{
    return probes->count > 1 && (probes->each[0].link->to == probes->each[1].link->to ||
                                 probes->each[0].link->from == probes->each[1].link->from);
}

void probes_clear(struct probes *probes)
{
    FOR_EACH_MUTABLE (probe, probes)
        reading_close(&probe->reading);
    free(probes->each);
    *probes = (struct probes){0};
}
