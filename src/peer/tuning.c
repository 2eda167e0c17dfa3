#include "src/peer/tuning.h"

#include <string.h>

#include "lib/compiler.h"
#include "src/peer/negotiate.h"

/* A group is applied whole, to both ends, unless either end has a setting that it would cross. */
static const struct group {
    const char *family;
    unsigned from_ucx; /* the first release 1.x that it helps */
    struct {
        const char *name, *value;
    } settings[2];
    const char *crosses; /* a part of those settings' names */
} groups[] = {
    {"tcp", 0, {{"UCX_TCP_TX_SEG_SIZE", "256K"}, {"UCX_TCP_RX_SEG_SIZE", "256K"}}, "X_SEG_SIZE"},
    {"shm", 0, {{"UCX_RNDV_THRESH", "64K"}}, "RNDV_THRESH"},
    {"shm", 16, {{"UCX_ZCOPY_THRESH", "inf"}}, "ZCOPY_THRESH"},
};

static bool suits(const struct party *party, const struct group *group)
{
    const cJSON *setting = NULL;
    cJSON_ArrayForEach (setting, json_get(party->host, "ucx_config"))
        if (strstr(setting->string, group->crosses) != NULL)
            return false;
    return party_has_ucx(party, group->from_ucx);
}

/* RDMA is left as UCX has it. */
static const char *expected_family(const struct session *session)
{
    if (session_may_use(session, "shm"))
        return "shm";
    return session_may_use(session, "rdma") ? "rdma" : "tcp";
}

void tuning_apply(struct session *session)
{
    const char *family = expected_family(session);
    for (const struct group *group = groups; group < groups + COUNT_OF(groups); group++) {
        if (strcmp(group->family, family) != 0 || !suits(&session->party[SIDE_LOCAL], group) ||
            !suits(&session->party[SIDE_PEER], group))
            continue;
        for (size_t i = 0; i < COUNT_OF(group->settings) && group->settings[i].name != NULL; i++)
            for (size_t side = 0; side < SIDE_COUNT; side++)
                party_set(&session->party[side], group->settings[i].name, group->settings[i].value);
    }
}
