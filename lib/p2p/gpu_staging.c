#include "lib/p2p/gpu_staging.h"

#include <string.h>

int gpu_staging_open(struct gpu_staging *staging, struct worker *worker,
                     const struct memory *memory, bool staged, size_t chunk_size, struct error *err)
{
    *staging = (struct gpu_staging){.memory = memory, .staged = staged};
    for (size_t queue = 0; queue < GPU_QUEUES && memory->gpu != NULL; queue++)
        if (buffer_open(&staging->spare[queue], worker, staged ? memory : &memory_host,
                        BUFFER_PRIVATE, chunk_size, err) != 0 ||
            (!staged && buffer_pin(&staging->spare[queue], memory, err) != 0))
            return -1;
    return 0;
}

void gpu_staging_close(struct gpu_staging *staging)
{
    for (size_t queue = 0; queue < GPU_QUEUES; queue++)
        buffer_close(&staging->spare[queue]);
}

void gpu_staging_start(struct gpu_staging *staging, struct chunk_ring *ring, enum gpu_queue queue,
                       void *to, const void *from, size_t length)
{
    const uint64_t oldest = queue == GPU_OUTWARD ? ring->sent_count : ring->released;
    const size_t event = (oldest + staging->copying[queue]++) % GPU_COPY_SLOTS;
    /* An event with no copy behind it reads as complete. */
    if (to == from || length == 0)
        return;
    if (staging->memory->gpu == NULL)
        memcpy(to, from, length);
    else if (gpu_copy_start(staging->memory->gpu, queue, event, to, from, length,
                            &ring->worker->cause) != 0)
        worker_fail(ring->worker, UCS_ERR_IO_ERROR);
}

bool gpu_staging_finish(struct gpu_staging *staging, struct chunk_ring *ring, enum gpu_queue queue)
{
    const uint64_t oldest = queue == GPU_OUTWARD ? ring->sent_count : ring->released;
    int done = staging->copying[queue] > 0 && ring->worker->status == UCS_OK;
    if (done > 0 && staging->memory->gpu != NULL)
        done = gpu_copy_done(staging->memory->gpu, queue, oldest % GPU_COPY_SLOTS,
                             &ring->worker->cause);
    if (done < 0)
        worker_fail(ring->worker, UCS_ERR_IO_ERROR);
    staging->copying[queue] -= done > 0;
    return done > 0;
}

bool gpu_staging_send(struct gpu_staging *staging, struct chunk_ring *ring)
{
    const uint64_t before = ring->sent_count;
    while (gpu_staging_finish(staging, ring, GPU_OUTWARD))
        chunk_ring_send(ring);
    return ring->sent_count != before;
}
