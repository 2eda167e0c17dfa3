/* Opens and connects the ring and the endpoint that a copy loop runs on. */
#include <stdlib.h>

#include "src/base/text.h"
#include "src/cluster/runner.h"
#include "src/transfer/copy_loop.h"

/* The links of a chain are numbered from 0 at the sender. */
int copy_loop_open(struct copy_loop *loop, const struct copy_loop_options *options,
                   struct error *err)
{
    const struct job *job = &loop->shm->job;
    const struct msg_open_stripe *open = options->order;
    const bool is_next = options->is_next;
    const char *hex = is_next ? open->next_secret : open->secret;
    const char *cipher = is_next ? open->next_cipher : open->cipher;
    const bool leads = is_next || open->position == 0;
    const bool is_odd_link = (open->position - !leads) % 2 == 1;
    struct chunk_secret secret = {.cipher = cipher};
    const struct chunk_ring_options ring = {
        .mode = job_mode(job),
        .memory = open->placement.staged ? &memory_host : options->memory,
        .staging_for = open->placement.staged ? options->memory : NULL,
        .with_gpu = open->placement.with_gpu,
        .chunk_size = open->chunk_size,
        .window = open->window,
        .sends = options->sends,
        .receives = options->receives,
        .tag = job->policy.in_chain ? is_odd_link : job->tag,
        .tag_mask = job->policy.in_chain ? UINT64_MAX : job->tag_mask,
        .is_second = job->policy.in_chain && is_odd_link,
        .secret = cipher != NULL ? &secret : NULL,
        .leads = leads,
    };
    if (cipher == NULL ? job->must_encrypt
                       : !text_from_hex(secret.bytes, sizeof(secret.bytes), or_empty(hex)))
        return fail(err, ERROR_REFUSED, "the transfer is to be encrypted, and has no valid key");
    if (options->memory->gpu != NULL &&
        (job->policy.in_chain || (cipher != NULL && !open->placement.staged)))
        return fail(err, ERROR_REFUSED, "GPU memory cannot be relayed, or encrypted unless staged");
    if (is_next && !job->policy.in_chain)
        return fail(err, ERROR_REFUSED, "only a receiver in a chain relays");
    /* The cipher does not cover the way through a relaying host, or through a GPU. */
    loop->is_authenticated = cipher != NULL && !job->policy.in_chain && !open->placement.staged &&
                             !open->placement.with_gpu;
    loop->spare_cores = open->spare_cores;
    loop->endpoint.worker = options->worker;
    loop->staging.memory = &memory_host;
    return chunk_ring_open(&loop->ring, &loop->endpoint, &ring, err);
}

static int open_endpoint(struct endpoint *endpoint, const struct msg_address *peer,
                         struct error *err)
{
    struct blob worker;
    if (runner_read_worker(&worker, peer->worker, err) == 0)
        endpoint_open(endpoint, endpoint->worker, worker, err);
    free(worker.bytes);
    return err->kind == ERROR_NONE ? 0 : -1;
}

/* Both endpoints are opened before either is awaited, so the links of a chain connect at once. */
int copy_loop_connect(struct copy_loop *loop, struct copy_loop *next,
                      const struct msg_connect *order, struct error *err)
{
    const struct blob key = runner_read_blob(order->peer.key);
    if (open_endpoint(&loop->endpoint, &order->peer, err) == 0 &&
        (next == NULL || open_endpoint(&next->endpoint, &order->next, err) == 0) &&
        chunk_ring_connect(&loop->ring, order->peer.address, key, err) == 0 && next != NULL)
        chunk_ring_connect(&next->ring, 0, (struct blob){0}, err);
    free(key.bytes);
    return err->kind == ERROR_NONE ? 0 : -1;
}
