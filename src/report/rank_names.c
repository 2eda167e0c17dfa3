#include "src/report/rank_names.h"

#include <inttypes.h>
#include <sys/param.h>

#include "src/base/text.h"
#include "src/cluster/limits.h"

struct rank_names rank_names_open(const cJSON *report)
{
    const size_t count = MIN(json_count(report, "ranks"), MAX_RANKS);
    const struct rank_names names = {count, xmalloc((count + 1) * sizeof(char *))};
    const cJSON *item = NULL;
    for (size_t rank = 0; rank < count; rank++)
        names.hostnames[rank] = "";
    cJSON_ArrayForEach (item, json_get(report, "suspects"))
        if (json_is(item, "kind", "host") && json_count(item, "rank") < count)
            names.hostnames[json_count(item, "rank")] = json_text(item, "hostname");
    cJSON_ArrayForEach (item, json_get(report, "hosts"))
        if (json_count(item, "rank") < count)
            names.hostnames[json_count(item, "rank")] = json_text(item, "hostname");
    return names;
}

void rank_names_close(const struct rank_names *names)
{
    free(names->hostnames);
}

const char *rank_names_host(const struct rank_names *names, uint64_t rank)
{
    return rank < names->count ? names->hostnames[rank] : "";
}

struct phrase rank_names_describe(const struct rank_names *names, uint64_t rank)
{
    const char *hostname = rank_names_host(names, rank);
    struct phrase name = {""};
    text_append(name.text, sizeof(name), "rank %" PRIu64 " (%s)", rank,
                hostname[0] == '\0' ? "host unknown" : hostname);
    text_clean(name.text);
    return name;
}
