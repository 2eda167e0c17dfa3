#include "src/cluster/tuning.h"

#include <string.h>

#include "lib/compiler.h"
#include "src/base/text.h"

enum {
    HOST = TUNING_FOR_BENCH | TUNING_FOR_CHUNKS,
    GPU = TUNING_FOR_GPU,
};

#define TCP_SEGMENT_ALIASES "UCX_TX_SEG_SIZE,UCX_RX_SEG_SIZE"
#define SEGMENT_ALIASES "UCX_MM_SEG_SIZE,UCX_SEG_SIZE"
#define FIFO_ALIASES "UCX_MM_FIFO_SIZE,UCX_FIFO_SIZE"

/* A group is applied in full to all nodes, unless any node already has one of its settings. */
static const struct group {
    const char *family;    /* NULL for any */
    const char *transport; /* UCX warns about settings for a transport that it does not open */
    unsigned uses;
    unsigned from_ucx; /* the first UCX release 1.x in which the group helps */
    struct {
        const char *name, *value;
    } settings[2];
    const char *aliases; /* other variables that control the same settings, or NULL */
} groups[] = {
    {"tcp",
     "tcp",
     HOST,
     0,
     {{"UCX_TCP_TX_SEG_SIZE", "512K"}, {"UCX_TCP_RX_SEG_SIZE", "512K"}},
     TCP_SEGMENT_ALIASES},
    /* With GPU memory, each segment needs one synchronous copy. */
    {"tcp",
     "tcp",
     GPU,
     0,
     {{"UCX_TCP_TX_SEG_SIZE", "1M"}, {"UCX_TCP_RX_SEG_SIZE", "1M"}},
     TCP_SEGMENT_ALIASES},
    /*
     * The first of these that applies is taken. On UCX 1.13, a rendezvous is faster from a lower
     * size on.
     */
    {"tcp", "tcp", HOST, 16, {{"UCX_RNDV_THRESH", "512K"}}, NULL},
    {"tcp", "tcp", TUNING_FOR_BENCH, 0, {{"UCX_RNDV_THRESH", "128K"}}, NULL},
    {"tcp", "tcp", TUNING_FOR_CHUNKS, 0, {{"UCX_RNDV_THRESH", "512K"}}, NULL},
    {"tcp", "tcp", HOST, 16, {{"UCX_RNDV_SCHEME", "put_zcopy"}}, NULL},
    /* A 32 KiB message and its headers fit in one segment. */
    {"shm", "posix", HOST | GPU, 0, {{"UCX_POSIX_SEG_SIZE", "33K"}}, SEGMENT_ALIASES},
    {"shm", "sysv", HOST | GPU, 0, {{"UCX_SYSV_SEG_SIZE", "33K"}}, SEGMENT_ALIASES},
    {"shm", "posix", HOST | GPU, 0, {{"UCX_POSIX_FIFO_SIZE", "256"}}, FIFO_ALIASES},
    {"shm", "sysv", HOST | GPU, 0, {{"UCX_SYSV_FIFO_SIZE", "256"}}, FIFO_ALIASES},
    /* Just enough for the queue: UCX writes to all of a posix pool as it starts. */
    {"shm",
     "posix",
     HOST | GPU,
     0,
     {{"UCX_POSIX_RX_BUFS_GROW", "272"}},
     "UCX_MM_RX_BUFS_GROW,UCX_RX_BUFS_GROW"},
    {"shm", "shm", HOST, 0, {{"UCX_RNDV_THRESH", "33K"}}, NULL},
    {"shm", "cma", HOST | GPU, 0, {{"UCX_CMA_SEG_SIZE", "4M"}}, "UCX_SCOPY_SEG_SIZE,UCX_SEG_SIZE"},
    /* These two stop put and get from using cma, because plain copies are faster. */
    {"shm", "shm", HOST, 16, {{"UCX_ZCOPY_THRESH", "inf"}}, NULL},
    {"shm", "shm", HOST, 22, {{"UCX_PROTOS", "^get/zcopy"}}, NULL},
    /* UCX disables this for a GPU without NVLink, and then emulates get through host memory. */
    {NULL, "cuda_ipc", GPU, 0, {{"UCX_CUDA_IPC_ENABLE_GET_ZCOPY", "on"}}, NULL},
};

static bool can_apply(const struct node *node, const struct group *group)
{
    const char *rest = group->aliases;
    for (char alias[64]; text_next_item(&rest, alias, sizeof(alias));)
        if (node_setting(node, alias) != NULL)
            return false;
    for (size_t i = 0; i < COUNT_OF(group->settings) && group->settings[i].name != NULL; i++)
        if (node_setting(node, group->settings[i].name) != NULL)
            return false;
    return node_has_ucx(node, group->from_ucx);
}

/* For RDMA, UCX's defaults are kept. */
static const char *expected_family(const struct node_set *set)
{
    if (node_set_machines(set) == 1 && node_set_may_use(set, "shm"))
        return "shm";
    return node_set_may_use(set, "tcp") && !node_set_may_use(set, "rdma") ? "tcp" : "rdma";
}

bool tuning_expects_tcp(const struct node_set *set)
{
    return strcmp(expected_family(set), "tcp") == 0;
}

void tuning_apply(const struct node_set *set, enum tuning_use use, const char *only_transport)
{
    const char *family = expected_family(set);
    for (const struct group *group = groups; group < groups + COUNT_OF(groups); group++) {
        bool applies = (group->family == NULL || strcmp(group->family, family) == 0) &&
                       (only_transport == NULL || strcmp(group->transport, only_transport) == 0) &&
                       (group->uses & use) != 0 && node_set_may_use(set, group->transport);
        for (size_t i = 0; i < set->count && applies; i++)
            applies = can_apply(&set->nodes[i], group);
        for (size_t i = 0;
             i < COUNT_OF(group->settings) && applies && group->settings[i].name != NULL; i++)
            for (size_t node = 0; node < set->count; node++)
                node_set(&set->nodes[node], group->settings[i].name, group->settings[i].value);
    }
}
