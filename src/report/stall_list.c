#include "src/report/stall_list.h"

#include <math.h>
#include <stdlib.h>

#include "src/base/text.h"

static void add_all(struct stall_list *list, const cJSON *owner, bool is_outage)
{
    const cJSON *stall = NULL;
    uint64_t kept = 0;
    cJSON_ArrayForEach (stall, json_get(owner, is_outage ? "outages" : "stalls")) {
        if (!(json_number(stall, "start_s") >= 0 && json_number(stall, "seconds") > 0))
            continue;
        list->each = array_grow(list->each, list->count, sizeof(*list->each));
        list->each[list->count++] = (struct listed_stall){stall, owner, is_outage};
        kept++;
    }
    if (json_count(owner, "stall_count") > kept)
        list->dropped += json_count(owner, "stall_count") - kept;
}

/* Each row of a link has all the stalls of that link. */
static bool is_same_link(const cJSON *row, const cJSON *previous)
{
    return json_number(row, "from") == json_number(previous, "from") &&
           json_number(row, "to") == json_number(previous, "to") &&
           json_count(row, "rail") == json_count(previous, "rail");
}

static int by_start(const void *left, const void *right)
{
    const double a = json_number(((const struct listed_stall *)left)->stall, "start_s");
    const double b = json_number(((const struct listed_stall *)right)->stall, "start_s");
    return (a > b) - (a < b);
}

struct stall_list stall_list_open(const cJSON *report)
{
    struct stall_list list = {0};
    const cJSON *previous = NULL;
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, json_get(report, "hosts"))
        add_all(&list, item, true);
    cJSON_ArrayForEach (item, json_get(report, "results")) {
        if (!is_same_link(item, previous))
            add_all(&list, item, false);
        previous = item;
    }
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
    const cJSON *owner = stall->owner;
    struct phrase phrase = {""};
    if (stall->is_outage)
        text_append(phrase.text, sizeof(phrase), "%s was cut off",
                    rank_names_describe(names, json_count(owner, "rank")).text);
    else if (isfinite(json_number(owner, "from")))
        text_append(phrase.text, sizeof(phrase), "%s to %s stalled",
                    rank_names_describe(names, json_count(owner, "from")).text,
                    rank_names_describe(names, json_count(owner, "to")).text);
    else
        text_append(phrase.text, sizeof(phrase), "%s stalled", json_text(owner, "id"));
    text_clean(phrase.text);
    return phrase;
}
