#include "src/mesh/links.h"

#include <stdlib.h>
#include <string.h>

#include "lib/error.h"

void links_open(struct links *links, uint32_t ranks)
{
    *links = (struct links){ranks, .of_rank = xcalloc(ranks, sizeof(struct outgoing))};
}

static void close_link(struct link *link)
{
    reading_close(&link->reading);
    cJSON_Delete(link->loaded);
    cJSON_Delete(link->first_fault);
    timeline_close(&link->stalls);
    free(link->reason);
    free(link);
}

void links_close(struct links *links)
{
    for (uint32_t rank = 0; rank < links->ranks; rank++) {
        for (size_t i = 0; i < links->of_rank[rank].count; i++)
            close_link(links->of_rank[rank].each[i]);
        free(links->of_rank[rank].each);
    }
    free(links->of_rank);
    *links = (struct links){0};
}

/* The index of the first link that leads to `to` or to a later rank. */
static size_t place_of(const struct outgoing *outgoing, uint32_t to)
{
    size_t low = 0;
    for (size_t high = outgoing->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (outgoing->each[middle]->to < to)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct link *insert(struct links *links, uint32_t from, uint32_t to)
{
    struct outgoing *outgoing = &links->of_rank[from];
    const size_t place = place_of(outgoing, to);
    struct link *link = xmalloc(sizeof(*link));
    *link = (struct link){.from = from, .to = to};
    outgoing->each = array_grow(outgoing->each, outgoing->count, sizeof(struct link *));
    memmove(&outgoing->each[place + 1], &outgoing->each[place],
            (outgoing->count++ - place) * sizeof(struct link *));
    outgoing->each[place] = link;
    links->count++;
    return link;
}

struct link *links_get(struct links *links, uint32_t from, uint32_t to)
{
    const struct outgoing *outgoing = &links->of_rank[from];
    const size_t place = place_of(outgoing, to);
    if (place < outgoing->count && outgoing->each[place]->to == to)
        return outgoing->each[place];
    struct link *link = insert(links, from, to);
    link->reverse = insert(links, to, from);
    link->reverse->reverse = link;
    return link;
}

struct link *links_next(const struct links *links, uint32_t rank, const struct link *link)
{
    const struct outgoing *outgoing = &links->of_rank[rank];
    const size_t place = link == NULL ? 0 : place_of(outgoing, link->to + 1);
    return place < outgoing->count ? outgoing->each[place] : NULL;
}

void link_record(struct link *link, struct reading *reading, bool keeps_first)
{
    struct reading *last = &link->reading;
    if (reading_is_empty(reading) ||
        json_is(last->fault, "kind", error_kind_name(ERROR_INTEGRITY))) {
        reading_close(reading);
        return;
    }
    if (link->first_fault == NULL)
        link->first_fault = cJSON_Duplicate(reading->fault, true);
    if (keeps_first && link->loaded == NULL) {
        link->loaded = last->rows;
        last->rows = NULL;
    }
    reading_close(last);
    *last = *reading;
    *reading = (struct reading){0};
    spans_clear(&last->stalls);
}

bool reading_is_whole(const struct reading *reading)
{
    return reading->rows != NULL && reading->fault == NULL;
}

bool reading_is_empty(const struct reading *reading)
{
    return reading->rows == NULL && reading->fault == NULL;
}

const cJSON *reading_last_row(const struct reading *reading)
{
    return cJSON_GetArrayItem(reading->rows, cJSON_GetArraySize(reading->rows) - 1);
}

int64_t reading_bad_since(const struct reading *reading)
{
    const struct spans *stalls = &reading->stalls;
    return stalls->count > 0 ? stalls->each[stalls->count - 1].start : reading->at;
}

void reading_close(struct reading *reading)
{
    cJSON_Delete(reading->rows);
    cJSON_Delete(reading->fault);
    spans_clear(&reading->stalls);
    *reading = (struct reading){0};
}
