#include "src/listen/region.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/process.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/cluster/channel.h"
#include "src/cluster/parts.h"

/* A first start of CUDA can take many seconds. */
#define HOLDER_START_NS (120 * NS_PER_S)

/* The process that holds the memory runs until the listener kills it, or the listener dies. */
static _Noreturn void hold(const struct region *region, struct channel *channel)
{
    struct error err = {0};
    struct memory memory;
    struct gpu_handle handle = {0};
    void *data = NULL;
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    if (memory_open(&memory, region->memory, &err) == 0 &&
        memory_allocate(&memory, region->size, &data, &err) == 0 &&
        gpu_zero(memory.gpu, data, region->size, &err) == 0)
        gpu_export(memory.gpu, data, &handle, &err);
    char hex[2 * sizeof(handle.bytes) + 1];
    text_to_hex(hex, handle.bytes, sizeof(handle.bytes));
    channel_send(channel,
                 err.kind == ERROR_NONE ? MSG_ENCODE(MSG_REGION, .region.handle = hex)
                                        : parts_error_frame(&err),
                 NEVER, &err);
    for (;;)
        pause();
}

static int start_holder(struct region *region, struct error *err)
{
    struct channel channel;
    struct error lost = {0};
    struct message message;
    cJSON *frame = NULL;
    int fd = -1;
    region->holder = process_fork(&fd, err);
    if (region->holder < 0)
        return -1;
    channel_open(&channel, fd, CHANNEL_LIMIT);
    if (region->holder == 0)
        hold(region, &channel);
    channel_await(&channel, clock_ns() + HOLDER_START_NS, &frame, &lost);
    if (lost.kind == ERROR_INTERRUPTED)
        *err = lost;
    else if (msg_decode(&message, MSG_ERROR, frame, &(struct error){0}) == 0)
        error_set(err, ERROR_SYSTEM, "cannot allocate the region '%s': %s", region->name,
                  message.error.message);
    else if (msg_decode(&message, MSG_REGION, frame, &lost) != 0 ||
             !text_from_hex(region->handle.bytes, sizeof(region->handle.bytes),
                            message.region.handle))
        error_set(err, ERROR_SYSTEM,
                  "cannot allocate the region '%s': the process for it died or hung", region->name);
    cJSON_Delete(frame);
    channel_close(&channel);
    return err->kind == ERROR_NONE ? 0 : -1;
}

int region_open(struct region *region, struct error *err)
{
    const bool on_gpu = memory_is_gpu(region->memory);
    struct error lack = {0};
    if (!on_gpu && memory_probe(&memory_host, region->size, &lack) != 0)
        return fail(err, ERROR_SYSTEM, "the region '%s' needs %s, more memory than is available",
                    region->name, units_size(region->size).text);
    region->fd = memfd_create("ucxtool-region", MFD_CLOEXEC);
    if (region->fd < 0 || (!on_gpu && fallocate(region->fd, 0, 0, (off_t)region->size) != 0))
        return fail(err, ERROR_SYSTEM, "cannot allocate the region '%s': %m", region->name);
    return on_gpu ? start_holder(region, err) : 0;
}

void region_close(struct region *region)
{
    if (region->fd > 0)
        close(region->fd);
    /* If the process has died, the listener may already have reaped it. */
    if (region->holder > 0 && waitpid(region->holder, NULL, WNOHANG) == 0)
        process_reap(region->holder, 0);
}
