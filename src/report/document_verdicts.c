/* Lays out what a mesh found: its suspects, with their dates and counters, and congestion. */
#include <inttypes.h>
#include <math.h>

#include "src/base/text.h"
#include "src/report/document.h"
#include "src/report/rank_names.h"

enum {
    MAX_GROUPS_LISTED = 16,
    MAX_HOSTS_OF_GROUP = 16,
};

static void add_suspect(cJSON *lines, const struct rank_names *names, const cJSON *suspect)
{
    const char *device = json_text(suspect, "device");
    const char *over = device[0] == '\0' ? "" : " over ";
    const char *reason = json_text(suspect, "reason");
    const struct phrase host = rank_names_describe(names, json_count(suspect, "rank"));
    if (json_is(suspect, "kind", "link")) {
        json_push_format(lines, "suspect link: from %s to %s%s%s, %s",
                         rank_names_describe(names, json_count(suspect, "from")).text,
                         rank_names_describe(names, json_count(suspect, "to")).text, over, device,
                         reason);
    } else if (json_is(suspect, "cause", "dead")) {
        /* The reason may be a whole error message, which names the host again. */
        json_push_format(lines, "suspect host: %s%s%s, dead", host.text, over, device);
        json_push_format(lines, "  %s", reason);
    } else {
        json_push_format(lines, "suspect host: %s%s%s, %s", host.text, over, device, reason);
    }
}

static void add_evidence(cJSON *lines, const struct rank_names *names, const cJSON *suspect)
{
    const cJSON *risen = NULL;
    if (!json_is(suspect, "first_bad_at", ""))
        json_push_format(lines, "  it first went bad at %s, %s into the run",
                         json_text(suspect, "first_bad_at"),
                         figure_elapsed(json_number(suspect, "first_bad_s")).text);
    cJSON_ArrayForEach (risen, json_get(suspect, "counters"))
        json_push_format(lines, "  on %s, %s of %s rose by %" PRIu64,
                         rank_names_describe(names, json_count(risen, "rank")).text,
                         json_text(risen, "counter"), json_text(risen, "device"),
                         json_count(risen, "increase"));
}

static void add_group(cJSON *lines, const struct rank_names *names, const cJSON *ranks, int number)
{
    char text[2000] = "";
    const cJSON *rank = NULL;
    int count = 0;
    cJSON_ArrayForEach (rank, ranks)
        if (count++ < MAX_HOSTS_OF_GROUP)
            text_append(text, sizeof(text), "%s%s", count == 1 ? "" : ", ",
                        rank_names_describe(names, json_as_count(rank)).text);
    if (count > MAX_HOSTS_OF_GROUP)
        text_append(text, sizeof(text), " and %d more", count - MAX_HOSTS_OF_GROUP);
    json_push_format(lines, "  group %d: %s", number, text);
}

static void add_congestion(cJSON *lines, const struct rank_names *names, const cJSON *congestion)
{
    const cJSON *groups = json_get(congestion, "groups");
    const char *device = json_text(congestion, "device");
    const cJSON *group = NULL;
    int number = 0;
    json_push_format(lines,
                     "congestion%s%s: under load, a link between two of these %d groups has %.0f%% "
                     "of the bandwidth that it has alone",
                     device[0] == '\0' ? "" : " over ", device, cJSON_GetArraySize(groups),
                     100 * json_number(congestion, "loaded_over_alone"));
    cJSON_ArrayForEach (group, groups)
        if (++number <= MAX_GROUPS_LISTED)
            add_group(lines, names, group, number);
}

void document_add_verdicts(struct document *document, const cJSON *report)
{
    const struct rank_names names = rank_names_open(report);
    const cJSON *congestion = json_get(report, "congestion");
    cJSON *lines = document_add(document, BLOCK_ALERTS);
    const cJSON *suspect = NULL;
    cJSON_ArrayForEach (suspect, json_get(report, "suspects")) {
        add_suspect(lines, &names, suspect);
        add_evidence(lines, &names, suspect);
    }
    if (lines->child == NULL && json_flag(report, "ok"))
        json_push_format(document_add(document, BLOCK_LINES), "no suspects");
    if (cJSON_IsObject(congestion))
        add_congestion(document_add(document, BLOCK_LINES), &names, congestion);
    rank_names_close(&names);
}
