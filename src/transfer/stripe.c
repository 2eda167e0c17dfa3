#include "src/transfer/stripe.h"

#include <signal.h>
#include <sys/stat.h>

#include "src/transfer/roles.h"

static const struct role_steps *const roles[ROLE_COUNT] = {
    [ROLE_READ] = &role_read,
    [ROLE_WRITE] = &role_write,
    [ROLE_STREAM] = &role_stream,
    [ROLE_READ_RANGE] = &role_read_range,
    [ROLE_WRITE_RANGE] = &role_write_range,
    [ROLE_PACK] = &role_pack,
    [ROLE_UNPACK] = &role_unpack,
    [ROLE_REQUEST] = &role_request,
    [ROLE_HANDLE] = &role_handle,
    [ROLE_ECHO] = &role_echo,
};

void stripe_init(struct stripe *stripe, struct runner_shm *shm)
{
    stripe->job = &shm->job;
    stripe->role = roles[shm->job.role];
    stripe->index = shm->index;
    stripe->loop.shm = stripe->next.shm = shm;
    /* Past `ulimit -f`, a write then fails with a cause that can be named. */
    signal(SIGXFSZ, SIG_IGN);
    /* What is hidden must stay open to its owner. It gets its real mode later. */
    if (stripe->job->role == ROLE_UNPACK)
        umask(077);
}

void stripe_close(struct stripe *stripe)
{
    if (stripe->blocks != NULL)
        fclose(stripe->blocks);
    selection_close(&stripe->selection);
    chunk_ring_close(&stripe->loop.ring);
    chunk_ring_close(&stripe->next.ring);
    endpoint_close(&stripe->endpoint);
    endpoint_close(&stripe->next_endpoint);
    gpu_staging_close(&stripe->loop.staging);
    worker_close(&stripe->worker);
    memory_close(&stripe->memory);
}
