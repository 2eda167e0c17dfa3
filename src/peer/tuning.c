#include "src/peer/tuning.h"

#include <string.h>

#include "lib/compiler.h"
#include "src/base/text.h"
#include "src/peer/negotiate.h"

/* A group is applied whole, to both ends, unless either end has one of its settings. */
static const struct group {
    const char *family;
    const char *transport; /* UCX warns of a setting for one that it does not open */
    unsigned from_ucx;     /* the first release 1.x that it helps */
    struct {
        const char *name, *value;
    } settings[2];
    const char *aliases; /* other names that set the same, or NULL */
} groups[] = {
    {"tcp",
     "tcp",
     0,
     {{"UCX_TCP_TX_SEG_SIZE", "512K"}, {"UCX_TCP_RX_SEG_SIZE", "512K"}},
     "UCX_TX_SEG_SIZE,UCX_RX_SEG_SIZE"},
    {"tcp", "tcp", 0, {{"UCX_RNDV_THRESH", "512K"}}, NULL},
    {"tcp", "tcp", 16, {{"UCX_RNDV_SCHEME", "put_zcopy"}}, NULL},
    /* A 32 KiB message and its headers fit in one segment. */
    {"shm", "posix", 0, {{"UCX_POSIX_SEG_SIZE", "33K"}}, "UCX_MM_SEG_SIZE,UCX_SEG_SIZE"},
    {"shm", "sysv", 0, {{"UCX_SYSV_SEG_SIZE", "33K"}}, "UCX_MM_SEG_SIZE,UCX_SEG_SIZE"},
    {"shm", "posix", 0, {{"UCX_POSIX_FIFO_SIZE", "256"}}, "UCX_MM_FIFO_SIZE,UCX_FIFO_SIZE"},
    {"shm", "sysv", 0, {{"UCX_SYSV_FIFO_SIZE", "256"}}, "UCX_MM_FIFO_SIZE,UCX_FIFO_SIZE"},
    /* Just enough for the queue: UCX writes to all of a posix pool as it starts. */
    {"shm",
     "posix",
     0,
     {{"UCX_POSIX_RX_BUFS_GROW", "272"}},
     "UCX_MM_RX_BUFS_GROW,UCX_RX_BUFS_GROW"},
    {"shm", "shm", 0, {{"UCX_RNDV_THRESH", "33K"}}, NULL},
    {"shm", "cma", 0, {{"UCX_CMA_SEG_SIZE", "4M"}}, "UCX_SCOPY_SEG_SIZE,UCX_SEG_SIZE"},
    /* These two keep put and get off cma, where plain copies are faster. */
    {"shm", "shm", 16, {{"UCX_ZCOPY_THRESH", "inf"}}, NULL},
    {"shm", "shm", 22, {{"UCX_PROTOS", "^get/zcopy"}}, NULL},
};

static bool suits(const struct party *party, const struct group *group)
{
    const char *rest = group->aliases;
    for (char alias[64]; text_next_item(&rest, alias, sizeof(alias));)
        if (party_setting(party, alias) != NULL)
            return false;
    for (size_t i = 0; i < COUNT_OF(group->settings) && group->settings[i].name != NULL; i++)
        if (party_setting(party, group->settings[i].name) != NULL)
            return false;
    return party_has_ucx(party, group->from_ucx);
}

/* RDMA is left as UCX has it. */
static const char *expected_family(const struct session *session)
{
    if (session_may_use(session, "shm"))
        return "shm";
    return session_may_use(session, "tcp") && !session_may_use(session, "rdma") ? "tcp" : "rdma";
}

void tuning_apply(struct session *session)
{
    const char *family = expected_family(session);
    for (const struct group *group = groups; group < groups + COUNT_OF(groups); group++) {
        if (strcmp(group->family, family) != 0 || !session_may_use(session, group->transport) ||
            !suits(&session->party[SIDE_LOCAL], group) || !suits(&session->party[SIDE_PEER], group))
            continue;
        for (size_t i = 0; i < COUNT_OF(group->settings) && group->settings[i].name != NULL; i++)
            for (size_t side = 0; side < SIDE_COUNT; side++)
                party_set(&session->party[side], group->settings[i].name, group->settings[i].value);
    }
}
