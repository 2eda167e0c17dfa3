#include "lib/ucx/buffer.h"

#include <endian.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

/* Patterns pass through host memory in pieces that stay in the first-level cache. */
#define PIECE ((size_t)16 << 10)

static bool ucx_supports(const struct worker *worker, ucs_memory_type_t type)
{
    ucp_context_attr_t attributes = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
    return type == UCS_MEMORY_TYPE_HOST ||
           (ucp_context_query(worker->context, &attributes) == UCS_OK &&
            (attributes.memory_types >> type & 1) != 0);
}

/*
 * UCX gives CUDA memory a fabric handle where it can. Memory from cuMemAlloc() has none, and so
 * cannot cross NVLink between hosts. UCX would put ROCm memory on a GPU of its own choice.
 */
static enum buffer_origin settle_origin(const struct memory *memory, enum buffer_origin origin)
{
    if (memory->gpu == NULL || origin == BUFFER_PRIVATE)
        return origin;
    return memory->choice.type == MEMORY_CUDA ? BUFFER_FROM_UCX : BUFFER_FROM_MEMORY;
}

/* UCX does not say that a GPU is full, but the GPU's own allocator does. */
static int fail_to_map(const struct buffer *buffer, ucs_status_t status, struct error *err)
{
    void *data = NULL;
    if (buffer->memory->gpu != NULL && buffer->origin == BUFFER_FROM_UCX) {
        if (memory_allocate(buffer->memory, buffer->length, &data, err) != 0)
            return -1;
        memory_release(buffer->memory, data, buffer->length);
    }
    return fail(err, ERROR_SYSTEM, "UCX cannot allocate and register %zu bytes: %s", buffer->length,
                ucs_status_string(status));
}

int buffer_open(struct buffer *buffer, struct worker *worker, const struct memory *memory,
                enum buffer_origin origin, size_t length, struct error *err)
{
    static const ucs_memory_type_t types[MEMORY_TYPES] = {
        [MEMORY_HOST] = UCS_MEMORY_TYPE_HOST,
        [MEMORY_CUDA] = UCS_MEMORY_TYPE_CUDA,
        [MEMORY_CUDA_MANAGED] = UCS_MEMORY_TYPE_CUDA_MANAGED,
        [MEMORY_ROCM] = UCS_MEMORY_TYPE_ROCM,
    };
    origin = settle_origin(memory, origin);
    *buffer =
        (struct buffer){.length = length, .memory = memory, .origin = origin, .worker = worker};
    ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_FLAGS | UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
        .memory_type = types[memory->choice.type],
        .length = length,
        .flags = origin == BUFFER_FROM_UCX ? UCP_MEM_MAP_ALLOCATE : 0,
    };
    if (origin != BUFFER_FROM_UCX && memory_allocate(memory, length, &params.address, err) != 0)
        return -1;
    buffer->data = params.address;
    if (origin == BUFFER_PRIVATE)
        return 0;
    if (!ucx_supports(worker, params.memory_type))
        return fail(err, ERROR_SYSTEM,
                    "with these settings, UCX on " THIS_END " cannot use %s memory; give --staged",
                    memory_type_name(memory->choice.type));

    ucp_mem_attr_t attributes = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    ucs_status_t status = ucp_mem_map(worker->context, &params, &buffer->handle);
    if (status != UCS_OK)
        buffer->handle = NULL;
    else if (origin == BUFFER_FROM_UCX)
        status = ucp_mem_query(buffer->handle, &attributes);
    if (status != UCS_OK)
        return fail_to_map(buffer, status, err);
    if (origin == BUFFER_FROM_UCX)
        buffer->data = attributes.address;
    return 0;
}

void buffer_close(struct buffer *buffer)
{
    if (buffer->pinned_for != NULL)
        gpu_unpin(buffer->pinned_for, buffer->data);
    if (buffer->key.bytes != NULL)
        ucp_rkey_buffer_release(buffer->key.bytes);
    if (buffer->handle != NULL)
        ucp_mem_unmap(buffer->worker->context, buffer->handle);
    if (buffer->data != NULL && buffer->origin != BUFFER_FROM_UCX)
        memory_release(buffer->memory, buffer->data, buffer->length);
    *buffer = (struct buffer){0};
}

int buffer_pin(struct buffer *buffer, const struct memory *user, struct error *err)
{
    if (user->gpu == NULL)
        return 0;
    /* After a fork, a write would copy the page, and the GPU would keep using the old one. */
    madvise(buffer->data, buffer->length, MADV_DONTFORK);
    const int pinned = gpu_pin(user->gpu, buffer->data, buffer->length, err);
    if (pinned > 0)
        buffer->pinned_for = user->gpu;
    return pinned < 0 ? -1 : 0;
}

int buffer_export(struct buffer *buffer, struct error *err)
{
    const ucs_status_t status = ucp_rkey_pack(buffer->worker->context, buffer->handle,
                                              &buffer->key.bytes, &buffer->key.length);
    if (status != UCS_OK)
        return fail(err, ERROR_SYSTEM, "UCX cannot make a remote key: %s",
                    ucs_status_string(status));
    return 0;
}

void buffer_pass_handle(const struct buffer *buffer, ucp_request_param_t *params)
{
    /* The older protocols, which are the default before 1.16, take a handle only on some paths. */
    if (buffer->handle == NULL || UCP_API_VERSION < UCP_VERSION(1, 16))
        return;
    params->op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
    params->memh = buffer->handle;
}

int buffer_clear(struct buffer *buffer, size_t length, struct error *err)
{
    if (buffer->memory->gpu != NULL)
        return gpu_zero(buffer->memory->gpu, buffer->data, length, err);
    for (size_t at = 0; at < length; at += PIECE) {
        worker_note_progress(buffer->worker);
        memset(buffer->data + at, 0, MIN(PIECE, length - at));
    }
    return 0;
}

uint64_t pattern_word(uint64_t seed, uint64_t index)
{
    const uint64_t golden = UINT64_C(0x9e3779b97f4a7c15);
    const uint64_t low_bit_of_each_byte = UINT64_C(0x0101010101010101);
    const uint64_t word = (seed * golden + index) * golden;
    return (word ^ (word >> 29)) | low_bit_of_each_byte;
}

/* Writes `length` bytes of the pattern, from `position` on. The position is a multiple of 8. */
static void pattern_fill(void *data, size_t length, uint64_t seed, uint64_t position)
{
    uint8_t *next = data;
    uint64_t index = position / sizeof(uint64_t);
    for (; length >= sizeof(uint64_t); length -= sizeof(uint64_t), next += sizeof(uint64_t)) {
        const uint64_t word = htole64(pattern_word(seed, index++));
        memcpy(next, &word, sizeof(word));
    }
    const uint64_t tail = htole64(pattern_word(seed, index));
    memcpy(next, &tail, length);
}

int buffer_fill(struct buffer *buffer, size_t length, uint64_t seed, struct error *err)
{
    uint8_t piece[PIECE];
    for (size_t at = 0; at < length; at += PIECE) {
        const size_t count = MIN(PIECE, length - at);
        worker_note_progress(buffer->worker);
        pattern_fill(piece, count, seed, at);
        if (memory_copy(buffer->memory, buffer->data + at, piece, count, err) != 0)
            return -1;
    }
    return 0;
}

int buffer_check(const struct buffer *buffer, size_t begin, size_t end, uint64_t seed,
                 struct error *err)
{
    uint8_t expected[PIECE];
    uint8_t found[PIECE];
    for (size_t at = begin - begin % PIECE; at < end; at += PIECE) {
        const size_t count = MIN(PIECE, end - at);
        size_t i = begin > at ? begin - at : 0;
        worker_note_progress(buffer->worker);
        pattern_fill(expected, count, seed, at);
        if (memory_copy(buffer->memory, found, buffer->data + at, count, err) != 0)
            return -1;
        if (i >= count || memcmp(expected + i, found + i, count - i) == 0)
            continue;
        while (i + 1 < count && expected[i] == found[i])
            i++;
        return fail(err, ERROR_INTEGRITY,
                    "the data that arrived differs from what was sent: "
                    "byte %zu is 0x%02x, not 0x%02x",
                    at + i, found[i], expected[i]);
    }
    return 0;
}
