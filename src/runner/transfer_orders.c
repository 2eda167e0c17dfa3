/* The orders of a runner that moves one stripe of a transfer. Each comes once, in turn. */
#include "src/config/settings.h"
#include "src/runner/orders.h"
#include "src/runner/tcp_sockets.h"
#include "src/transfer/roles.h"

static int open_worker(struct runner *runner, const struct msg_open_stripe *open, struct error *err)
{
    struct stripe *stripe = &runner->stripe;
    const struct job *job = stripe->job;
    const struct worker_options options = {
        .features = job_mode(job)->features | UCP_FEATURE_AM,
        .sleeps = open->sleeps && !job->spins,
        .progress = &runner->shm->progress,
    };
    struct memory_choice choice = job->memory;
    runner_allow_time(runner, (size_t)CHUNK_RING_MAX_WINDOW * CHUNK_RING_MAX_CHUNK);
    settings_export(open->settings);
    stripe->endpoint.worker = &stripe->worker;
    if ((!job->fixes_memory && memory_parse(open->placement.memory, &choice, err) != 0) ||
        memory_open(&stripe->memory, choice, err) != 0)
        return -1;
    return worker_open(&stripe->worker, &options, err);
}

static int handle_open_stripe(void *role, const struct message *order, struct error *err)
{
    struct runner *runner = role;
    struct stripe *stripe = &runner->stripe;
    const struct msg_open_stripe *open = &order->open_stripe;
    const struct job *job = stripe->job;
    const bool staged = open->placement.staged;
    struct copy_loop *loop = &stripe->loop;
    const struct chunk_ring_options options = {
        .mode = job_mode(job),
        .memory = staged ? &memory_host : &stripe->memory,
        .staging_for = staged ? &stripe->memory : NULL,
        .with_gpu = open->placement.with_gpu,
        .chunk_size = open->chunk_size,
        .window = open->window,
        .sends = stripe->role->sends || job->resumes,
        .receives = stripe->role->receives || job->resumes,
        .tag = job->tag,
        .tag_mask = job->tag_mask,
    };
    if (open_worker(runner, open, err) != 0 ||
        chunk_ring_open(&loop->ring, &stripe->endpoint, &options, err) != 0 ||
        gpu_staging_open(&loop->staging, &stripe->worker, &stripe->memory, staged,
                         options.chunk_size, err) != 0)
        return -1;
    return runner_reply_opened(runner, &stripe->worker, chunk_ring_exposed(&loop->ring),
                               &stripe->memory, err);
}

static int handle_connect(void *role, const struct message *order, struct error *err)
{
    struct runner *runner = role;
    struct stripe *stripe = &runner->stripe;
    const struct msg_address *peer = &order->connect.peer;
    const struct blob key = runner_read_blob(peer->key);
    struct blob worker;
    if (runner_read_worker(&worker, peer->worker, err) == 0 &&
        endpoint_open(&stripe->endpoint, &stripe->worker, worker, err) == 0)
        chunk_ring_connect(&stripe->loop.ring, peer->address, key, err);
    cJSON_free(worker.bytes);
    cJSON_free(key.bytes);
    tcp_sockets_after_connect(stripe->job);
    runner->state = RUNNER_CONNECTED;
    runner->worker = &stripe->worker;
    return err->kind == ERROR_NONE ? 0 : -1;
}

/* Work on files is no stall, however long it takes. */
static int take_step(struct runner *runner, role_step *step, struct error *err)
{
    runner->shm->busy_until = NEVER;
    const int result = step == NULL ? 0 : step(&runner->stripe, err);
    runner->shm->is_idle = true;
    return result;
}

static int handle_prepare(void *role, const struct message *order, struct error *err)
{
    (void)order;
    struct runner *runner = role;
    runner->state = RUNNER_PREPARED;
    return take_step(runner, runner->stripe.index == 0 ? runner->stripe.role->prepare : NULL, err);
}

static void reply_moved(struct runner *runner, int64_t cpu_ns)
{
    struct stripe *stripe = &runner->stripe;
    struct copy_loop *loop = &stripe->loop;
    const struct digest_text sent = digest_format(loop->sent.digest);
    const struct digest_text received = digest_format(loop->received.digest);
    const struct digest_text file = digest_format(stripe->file_digest);
    struct route route;
    chunk_ring_describe(&loop->ring, &route);
    cJSON *transports = runner_list_transports(&route);
    cJSON *latency = parts_pack_histogram(&loop->latency_ns);
    runner->reply = MSG_ENCODE(
        MSG_MOVED,
        .moved = {.route = {transports, route.bounce},
                  .sent = {loop->sent.bytes, loop->sent.messages, sent.text},
                  .has_sent = true,
                  .received = {loop->received.bytes, loop->received.messages, received.text},
                  .has_received = true,
                  .latency_ns = latency,
                  .kept = stripe->kept,
                  .flag_bytes = stripe->flag_bytes,
                  .cpu_ns = (uint64_t)cpu_ns,
                  .file_digest = stripe->has_file_digest ? file.text : NULL});
    cJSON_Delete(transports);
    cJSON_Delete(latency);
}

static int handle_move(void *role, const struct message *order, struct error *err)
{
    (void)order;
    struct runner *runner = role;
    struct stripe *stripe = &runner->stripe;
    const int64_t cpu_before = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    if (stripe->job->resumes && take_step(runner, stripe->role->compare, err) != 0)
        return -1;
    stripe->loop.is_payload = true;
    /* Gets may already be under way, and nothing but payload is ever fetched. */
    if (job_mode(stripe->job)->flow != FLOW_READS)
        chunk_ring_forget_route(&stripe->loop.ring);
    if (take_step(runner, stripe->role->move, err) != 0)
        return -1;
    runner->state = RUNNER_MOVED;
    reply_moved(runner, clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_before);
    return 0;
}

static int handle_commit(void *role, const struct message *order, struct error *err)
{
    (void)order;
    struct runner *runner = role;
    runner->state = RUNNER_COMMITTED;
    return take_step(runner, runner->stripe.index == 0 ? runner->stripe.role->commit : NULL, err);
}

static int handle_drain(void *role, const struct message *order, struct error *err)
{
    (void)order;
    struct runner *runner = role;
    runner->state = RUNNER_DRAINED;
    return chunk_ring_drain(&runner->stripe.loop.ring, err);
}

const struct msg_handler transfer_orders[] = {
    {MSG_DESCRIBE, RUNNER_NEW, handle_describe},
    {MSG_OPEN_STRIPE, RUNNER_DESCRIBED, handle_open_stripe},
    {MSG_CONNECT, RUNNER_OPEN, handle_connect},
    {MSG_PREPARE, RUNNER_CONNECTED, handle_prepare},
    {MSG_MOVE, RUNNER_PREPARED, handle_move},
    {MSG_COMMIT, RUNNER_MOVED, handle_commit},
    {MSG_DRAIN, RUNNER_COMMITTED, handle_drain},
    {0},
};
