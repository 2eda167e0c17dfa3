#include "lib/p2p/gpu_staging.h"

int gpu_staging_open(struct gpu_staging *staging, struct worker *worker,
                     const struct memory *memory, bool staged, size_t chunk_size, struct error *err)
{
    *staging = (struct gpu_staging){.memory = memory, .staged = staged};
    for (size_t way = 0; way < GPU_QUEUES && memory->gpu != NULL; way++)
        if (buffer_open(&staging->host[way], worker, &memory_host, BUFFER_PRIVATE, chunk_size,
                        err) != 0 ||
            buffer_pin(&staging->host[way], memory, err) != 0 ||
            (staged && buffer_open(&staging->device[way], worker, memory, BUFFER_PRIVATE,
                                   chunk_size, err) != 0))
            return -1;
    return 0;
}

void gpu_staging_close(struct gpu_staging *staging)
{
    for (size_t way = 0; way < GPU_QUEUES; way++) {
        buffer_close(&staging->host[way]);
        buffer_close(&staging->device[way]);
    }
}

uint8_t *gpu_staging_workspace(const struct gpu_staging *staging, const struct chunk *chunk)
{
    return staging->memory->gpu == NULL ? chunk->data : staging->host[GPU_OUTWARD].data;
}

int gpu_staging_load(struct gpu_staging *staging, struct chunk *chunk, const void *resident,
                     struct error *err)
{
    const size_t length = chunk->header.length;
    const void *from = resident != NULL ? resident : staging->host[GPU_OUTWARD].data;
    if (staging->memory->gpu == NULL)
        return 0;
    if (staging->staged && resident == NULL) {
        if (memory_copy(staging->memory, staging->device[GPU_OUTWARD].data, from, length, err) != 0)
            return -1;
        from = staging->device[GPU_OUTWARD].data;
    }
    return memory_copy(staging->memory, chunk->data, from, length, err);
}

int gpu_staging_unload(struct gpu_staging *staging, const struct chunk *chunk,
                       struct delivery *delivery, struct error *err)
{
    const size_t length = chunk->header.length;
    uint8_t *resident = staging->staged ? staging->device[GPU_INWARD].data : chunk->data;
    *delivery = (struct delivery){.host = chunk->data};
    if (staging->memory->gpu == NULL)
        return 0;
    *delivery = (struct delivery){staging->host[GPU_INWARD].data, resident};
    if (staging->staged && memory_copy(staging->memory, resident, chunk->data, length, err) != 0)
        return -1;
    return memory_copy(staging->memory, staging->host[GPU_INWARD].data, resident, length, err);
}
