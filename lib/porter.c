#include "lib/porter.h"

int porter_open(struct porter *porter, struct worker *worker, const struct memory *memory,
                bool staged, size_t chunk_size, struct error *err)
{
    *porter = (struct porter){.memory = memory, .staged = staged};
    for (size_t way = 0; way < GPU_QUEUES && memory->gpu != NULL; way++)
        if (buffer_open(&porter->host[way], worker, &memory_host, BUFFER_PRIVATE, chunk_size,
                        err) != 0 ||
            buffer_pin(&porter->host[way], memory, err) != 0 ||
            (staged && buffer_open(&porter->device[way], worker, memory, BUFFER_PRIVATE, chunk_size,
                                   err) != 0))
            return -1;
    return 0;
}

void porter_close(struct porter *porter)
{
    for (size_t way = 0; way < GPU_QUEUES; way++) {
        buffer_close(&porter->host[way]);
        buffer_close(&porter->device[way]);
    }
}

uint8_t *porter_workspace(const struct porter *porter, const struct chunk *chunk)
{
    return porter->memory->gpu == NULL ? chunk->data : porter->host[GPU_OUTWARD].data;
}

int porter_load(struct porter *porter, struct chunk *chunk, const void *resident, struct error *err)
{
    const size_t length = chunk->notice.length;
    const void *from = resident != NULL ? resident : porter->host[GPU_OUTWARD].data;
    if (porter->memory->gpu == NULL)
        return 0;
    if (porter->staged && resident == NULL) {
        if (memory_copy(porter->memory, porter->device[GPU_OUTWARD].data, from, length, err) != 0)
            return -1;
        from = porter->device[GPU_OUTWARD].data;
    }
    return memory_copy(porter->memory, chunk->data, from, length, err);
}

int porter_unload(struct porter *porter, const struct chunk *chunk, struct delivery *delivery,
                  struct error *err)
{
    const size_t length = chunk->notice.length;
    uint8_t *resident = porter->staged ? porter->device[GPU_INWARD].data : chunk->data;
    *delivery = (struct delivery){.host = chunk->data};
    if (porter->memory->gpu == NULL)
        return 0;
    *delivery = (struct delivery){porter->host[GPU_INWARD].data, resident};
    if (porter->staged && memory_copy(porter->memory, resident, chunk->data, length, err) != 0)
        return -1;
    return memory_copy(porter->memory, porter->host[GPU_INWARD].data, resident, length, err);
}
