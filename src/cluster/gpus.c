#include "src/cluster/gpus.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/name_index.h"
#include "src/base/process.h"
#include "src/base/signals.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/host/hardware.h"

struct census {
    uint64_t count;
    struct error failure;
};

static _Noreturn void send_census(int fd, enum gpu_runtime runtime)
{
    struct report_gpu_list gpus = {0};
    struct census census = {0};
    if (hardware_list_gpus(&gpus, runtime, &census.failure) == 0 && gpus.count == 0)
        error_set(&census.failure, ERROR_SYSTEM, "this machine has no %s GPU",
                  gpu_runtime_name(runtime));
    census.count = gpus.count;
    _exit(send(fd, &census, sizeof(census), MSG_NOSIGNAL) < 0);
}

/* A child does it, because the ranks could not use a runtime that their parent has started. */
int gpus_count(enum memory_type type, int64_t timeout, uint64_t *count, struct error *err)
{
    struct census census = {0};
    int fd = -1;
    const pid_t pid = process_fork(&fd, err);
    if (pid < 0)
        return -1;
    if (pid == 0)
        send_census(fd, memory_runtime(type));
    const int ready = signals_poll(&(struct pollfd){fd, POLLIN, 0}, 1, clock_ns() + timeout, err);
    if (ready == 0)
        error_set(err, ERROR_SYSTEM, "the GPUs' driver did not answer within %s",
                  units_duration((double)timeout).text);
    else if (ready > 0 && recv(fd, &census, sizeof(census), MSG_WAITALL) != sizeof(census))
        error_set(err, ERROR_SYSTEM, "the process that counts the GPUs has died");
    else if (census.failure.kind != ERROR_NONE)
        error_copy(err, &census.failure);
    close(fd);
    process_reap(pid, 0);
    *count = census.count;
    return err->kind == ERROR_NONE ? 0 : -1;
}

bool gpus_can_hold(const struct node *node, const struct report_gpu *gpu)
{
    return memory_is_gpu(node->memory) &&
           text_is(gpu->runtime, gpu_runtime_name(memory_runtime(node->memory.type)));
}

const struct report_gpu *gpus_find(const struct node *node, uint64_t index)
{
    FOR_EACH (gpu, &node->capabilities.gpus)
        if (gpu->index == index && gpus_can_hold(node, gpu))
            return gpu;
    return NULL;
}

/* A GPU that does not answer is not listed. It still counts, so that a rank fails on it. */
static uint32_t count_visible(const struct node *node)
{
    uint32_t count = 0;
    FOR_EACH (gpu, &node->capabilities.gpus)
        if (gpus_can_hold(node, gpu) && gpu->index <= INT16_MAX)
            count = MAX(count, (uint32_t)gpu->index + 1);
    return count;
}

/* How many ranks have each GPU. */
struct users {
    size_t *each;
    size_t count;
    struct name_index gpus;
};

/* A launcher may show each rank other GPUs, which all count from 0. Their UUIDs tell them apart. */
static size_t *users_of(struct users *users, const struct node *node, uint32_t index)
{
    const struct report_gpu *gpu = gpus_find(node, index);
    struct phrase name = phrase_of("%.100s ", or_empty(node->identity.boot));
    if (gpu == NULL)
        phrase_add(&name, "%" PRIu32, index);
    else
        phrase_add(&name, "%.100s %.100s", or_empty(gpu->uuid), or_empty(gpu->pci_address));
    const size_t number = name_index_get(&users->gpus, name.text).number;
    if (number == users->count)
        LIST_ADD(users);
    return &users->each[number];
}

static void take_gpu(struct users *users, struct node *node, uint32_t visible)
{
    const uint32_t first = node->memory.device;
    size_t fewest = SIZE_MAX;
    for (uint32_t step = 0; step < visible && fewest > 0; step++) {
        const uint32_t index = (first + step) % visible;
        const size_t count = *users_of(users, node, index);
        if (count < fewest)
            node->memory.device = index;
        fewest = MIN(fewest, count);
    }
    ++*users_of(users, node, node->memory.device);
}

/* The ranks that see the fewest GPUs choose first, so that no other rank takes their only one. */
void gpus_deal(const struct node_set *set)
{
    struct users users = {0};
    for (uint32_t turn = 1, next = 0; turn != UINT32_MAX; turn = next) {
        next = UINT32_MAX;
        FOR_EACH_NODE (node, set) {
            const uint32_t visible = count_visible(node);
            if (visible > turn)
                next = MIN(next, visible);
            else if (visible == turn && node->memory.device < visible)
                take_gpu(&users, node, visible);
        }
    }
    free(users.each);
    name_index_close(&users.gpus);
}
