#include "src/transfer/stripe.h"

#include <signal.h>
#include <sys/stat.h>

#include "src/base/signals.h"
#include "src/base/text.h"
#include "src/cluster/interface.h"
#include "src/cluster/runner.h"
#include "src/fs/commit.h"
#include "src/fs/merge_plan.h"
#include "src/fs/metadata.h"
#include "src/host/settings.h"
#include "src/transfer/files.h"
#include "src/transfer/io.h"
#include "src/transfer/lists.h"
#include "src/transfer/range.h"
#include "src/transfer/runners.h"
#include "src/transfer/streams.h"

static int prepare_target(struct stripe *stripe, struct error *err)
{
    const struct job *job = stripe->job;
    if (lists_select_files(stripe, err) != 0)
        return -1;
    return job->policy.is_dry_run ? layout_check(job, err) : layout_prepare(job, err);
}

static int commit(struct stripe *stripe, struct error *err)
{
    /* A service manager or a scheduler signals every process. Only the parent may stop a commit. */
    signals_ignore();
    return commit_files(stripe->job, &stripe->selection, &stripe->loop.shm->commit, err);
}

typedef int role_step(struct stripe *stripe, struct error *err);

/* What a stripe does at each step of a transfer. A step that is NULL has nothing to do. */
static const struct role_steps {
    role_step *move;
    bool sends, receives; /* payload */
    role_step *prepare;   /* stripe 0 alone, before any payload moves */
    role_step *compare;   /* only when resuming */
    role_step *commit;    /* stripe 0 alone, once every stripe has moved and checked its share */
} roles[ROLE_COUNT] = {
    [ROLE_READ] = {streams_read, .sends = true},
    [ROLE_WRITE] = {streams_write, .receives = true},
    [ROLE_STREAM] = {streams_duplex, .sends = true, .receives = true},
    [ROLE_READ_RANGE] = {range_read, .sends = true},
    [ROLE_WRITE_RANGE] = {range_write, .receives = true},
    [ROLE_PACK] = {files_pack, .sends = true, .prepare = lists_offer_files,
                   .compare = lists_receive_blocks},
    [ROLE_UNPACK] = {files_unpack, .receives = true, .prepare = prepare_target,
                     .compare = lists_send_blocks, .commit = commit},
    [ROLE_REQUEST] = {streams_request, .sends = true, .receives = true},
    [ROLE_HANDLE] = {streams_handle, .sends = true, .receives = true},
    [ROLE_ECHO] = {streams_echo, .sends = true, .receives = true},
};

static struct stripe own_stripe;

static int open_worker(struct runner *runner, const struct msg_open_stripe *open, struct error *err)
{
    struct stripe *stripe = &own_stripe;
    const struct job *job = stripe->job;
    const struct worker_options options = {
        .features = job_mode(job)->features | UCP_FEATURE_AM,
        .params.sleeps = open->sleeps && !job->spins,
        .progress = &runner->shm->progress,
    };
    struct memory_choice choice = job->memory;
    runner_allow_time(runner, CHUNK_RING_MAX_BYTES);
    settings_export(open->settings);
    stripe->endpoint.worker = stripe->next_endpoint.worker = &stripe->worker;
    if ((!job->fixes_memory && memory_parse(open->placement.memory, &choice, err) != 0) ||
        memory_open(&stripe->memory, choice, err) != 0)
        return -1;
    return worker_open(&stripe->worker, &options, err);
}

/* The links of a chain are numbered from 0 at the sender. */
static int open_ring(struct stripe *stripe, const struct msg_open_stripe *open, bool is_next,
                     struct error *err)
{
    const struct job *job = stripe->job;
    const char *hex = is_next ? open->next_secret : open->secret;
    const char *cipher = is_next ? open->next_cipher : open->cipher;
    const bool leads = is_next || open->position == 0;
    const bool is_odd_link = (open->position - !leads) % 2 == 1;
    const bool has_answers = job->policy.resumes || job_selects(job);
    struct chunk_secret secret = {.cipher = cipher};
    const struct chunk_ring_options options = {
        .mode = job_mode(job),
        .memory = open->placement.staged ? &memory_host : &stripe->memory,
        .staging_for = open->placement.staged ? &stripe->memory : NULL,
        .with_gpu = open->placement.with_gpu,
        .chunk_size = open->chunk_size,
        .window = open->window,
        .sends = is_next || stripe->role->sends || has_answers,
        .receives = (!is_next && stripe->role->receives) || has_answers,
        .tag = job->policy.in_chain ? is_odd_link : job->tag,
        .tag_mask = job->policy.in_chain ? UINT64_MAX : job->tag_mask,
        .is_second = job->policy.in_chain && is_odd_link,
        .secret = cipher != NULL ? &secret : NULL,
        .leads = leads,
    };
    if (cipher == NULL ? job->must_encrypt
                       : !text_from_hex(secret.bytes, sizeof(secret.bytes), or_empty(hex)))
        return fail(err, ERROR_REFUSED, "the transfer is to be encrypted, and has no valid key");
    if (stripe->memory.gpu != NULL &&
        (job->policy.in_chain || (cipher != NULL && !open->placement.staged)))
        return fail(err, ERROR_REFUSED, "GPU memory cannot be relayed, or encrypted unless staged");
    if (is_next && !job->policy.in_chain)
        return fail(err, ERROR_REFUSED, "only a receiver in a chain relays");
    return chunk_ring_open(is_next ? &stripe->next.ring : &stripe->loop.ring,
                           is_next ? &stripe->next_endpoint : &stripe->endpoint, &options, err);
}

static int handle_open_stripe(void *role, const struct message *order, struct error *err)
{
    struct runner *runner = role;
    struct stripe *stripe = &own_stripe;
    const struct msg_open_stripe *open = &order->open_stripe;
    struct copy_loop *loop = &stripe->loop;
    loop->most_bytes_per_s = open->most_bytes_per_s >= 1 ? open->most_bytes_per_s : 0;
    loop->onward = open->has_next ? &stripe->next.ring : NULL;
    stripe->next.staging.memory = &memory_host;
    if (open_worker(runner, open, err) != 0 || open_ring(stripe, open, false, err) != 0 ||
        (open->has_next && open_ring(stripe, open, true, err) != 0) ||
        gpu_staging_open(&loop->staging, &stripe->worker, &stripe->memory, open->placement.staged,
                         open->chunk_size, err) != 0)
        return -1;
    return runner_reply_opened(runner, &stripe->worker, chunk_ring_exposed(&loop->ring),
                               &stripe->memory, err);
}

static int open_endpoint(struct stripe *stripe, struct endpoint *endpoint,
                         const struct msg_address *address, struct error *err)
{
    struct blob worker;
    if (runner_read_worker(&worker, address->worker, err) == 0)
        endpoint_open(endpoint, &stripe->worker, worker, err);
    free(worker.bytes);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static int handle_connect(void *role, const struct message *order, struct error *err)
{
    struct runner *runner = role;
    struct stripe *stripe = &own_stripe;
    struct chunk_ring *onward = stripe->loop.onward;
    const struct msg_address *peer = &order->connect.peer;
    const struct blob key = runner_read_blob(peer->key);
    if (open_endpoint(stripe, &stripe->endpoint, peer, err) == 0 &&
        (onward == NULL ||
         open_endpoint(stripe, &stripe->next_endpoint, &order->connect.next, err) == 0) &&
        chunk_ring_connect(&stripe->loop.ring, peer->address, key, err) == 0 && onward != NULL)
        chunk_ring_connect(onward, 0, (struct blob){0}, err);
    free(key.bytes);
    tcp_sockets_after_connect(stripe->job);
    runner->state = RUNNER_CONNECTED;
    runner->worker = &stripe->worker;
    return err->kind == ERROR_NONE ? 0 : -1;
}

/* Work on files never counts as a stall, however long it takes. */
static int take_step(struct runner *runner, role_step *step, struct error *err)
{
    runner->shm->busy_until = NEVER;
    const int result = step == NULL ? 0 : step(&own_stripe, err);
    runner->shm->is_idle = true;
    return result;
}

static int handle_prepare(void *role, const struct message *order, struct error *err)
{
    (void)order;
    struct runner *runner = role;
    runner->state = RUNNER_PREPARED;
    return take_step(runner, own_stripe.index == 0 ? own_stripe.role->prepare : NULL, err);
}

static void reply_moved(struct runner *runner, int64_t cpu_ns)
{
    struct stripe *stripe = &own_stripe;
    struct copy_loop *loop = &stripe->loop;
    const struct digest_text digest =
        digest_format(stripe->has_file_digest ? stripe->file_digest : loop->sent.digest);
    const struct selection_totals *selected = &stripe->selection.totals;
    struct route route;
    chunk_ring_describe(loop->onward != NULL ? loop->onward : &loop->ring, &route);
    cJSON *transports = NULL;
    cJSON *latency = msg_pack_histogram(&loop->latency_ns);
    runner->reply =
        MSG_ENCODE(MSG_MOVED, .moved = {.route = runner_describe_route(runner, &route, &transports),
                                        .bytes = loop->sent.bytes - stripe->flag_bytes,
                                        .messages = loop->sent.messages,
                                        .digest = digest.text,
                                        .latency_ns = latency,
                                        .cpu_ns = (uint64_t)cpu_ns,
                                        .written = stripe->written,
                                        .kept = stripe->kept,
                                        .holes = stripe->holes,
                                        .needed_bytes = selected->needed_bytes,
                                        .skipped_files = selected->skipped_files,
                                        .deleted = selected->deleted});
    cJSON_Delete(transports);
    cJSON_Delete(latency);
}

/* A dry run still ends its payload, so that its row has a transport and no leftover figures. */
static int move_nothing(struct stripe *stripe, struct error *err)
{
    uint8_t none = 0;
    return stripe->role->sends
               ? scratch_send_array(&stripe->loop, &none, 0, err)
               : scratch_receive_array(&stripe->loop, &none, 0, "a dry run's payload", err);
}

static int handle_move(void *role, const struct message *order, struct error *err)
{
    (void)order;
    struct runner *runner = role;
    struct stripe *stripe = &own_stripe;
    const int64_t cpu_before = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    struct job *job = &runner->shm->job;
    const bool is_real = !job->policy.is_dry_run;
    /* The first stripe has replaced the list since this runner started. */
    if ((job_selects(job) && stripe->index > 0 && file_list_count(job, &job->size, err) != 0) ||
        (job->policy.resumes && is_real && take_step(runner, stripe->role->compare, err) != 0))
        return -1;
    stripe->loop.is_payload = true;
    /* A get keeps its route: it may have started already, and it fetches only payload. */
    if (job_mode(job)->flow != FLOW_READS)
        chunk_ring_forget_route(&stripe->loop.ring);
    chunk_ring_forget_route(&stripe->next.ring);
    if (take_step(runner, is_real ? stripe->role->move : move_nothing, err) != 0)
        return -1;
    runner->state = RUNNER_MOVED;
    runner->shm->has_moved = true;
    reply_moved(runner, clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_before);
    return 0;
}

static int handle_commit(void *role, const struct message *order, struct error *err)
{
    (void)order;
    struct runner *runner = role;
    runner->state = RUNNER_COMMITTED;
    const bool commits = own_stripe.index == 0 && !own_stripe.job->policy.is_dry_run;
    if (take_step(runner, commits ? own_stripe.role->commit : NULL, err) != 0)
        return -1;
    runner->shm->has_committed = true;
    const struct metadata_losses losses = metadata_losses(own_stripe.job);
    runner->reply = MSG_ENCODE(
        MSG_COMMITTED, .committed = {losses.has_narrowed, losses.lacks_modes, losses.lacks_times});
    return 0;
}

static int handle_drain(void *role, const struct message *order, struct error *err)
{
    (void)order;
    struct runner *runner = role;
    runner->state = RUNNER_DRAINED;
    struct copy_loop *loop = &own_stripe.loop;
    if (chunk_ring_drain(&loop->ring, err) != 0)
        return -1;
    return loop->onward == NULL ? 0 : chunk_ring_drain(loop->onward, err);
}

/* Each order comes once, in turn. */
static const struct msg_handler transfer_orders[] = {
    {MSG_DESCRIBE, RUNNER_NEW, handle_describe},
    {MSG_OPEN_STRIPE, RUNNER_DESCRIBED, handle_open_stripe},
    {MSG_CONNECT, RUNNER_OPEN, handle_connect},
    {MSG_PREPARE, RUNNER_CONNECTED, handle_prepare},
    {MSG_MOVE, RUNNER_PREPARED, handle_move},
    {MSG_COMMIT, RUNNER_MOVED, handle_commit},
    {MSG_DRAIN, RUNNER_COMMITTED, handle_drain},
    {0},
};

static void close_runner(const struct runner *runner)
{
    (void)runner;
    struct stripe *stripe = &own_stripe;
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

void transfer_runner_start(struct runner *runner)
{
    struct stripe *stripe = &own_stripe;
    struct runner_shm *shm = runner->shm;
    runner->orders = transfer_orders;
    runner->close = close_runner;
    stripe->job = &shm->job;
    stripe->role = &roles[shm->job.role];
    stripe->index = shm->index;
    stripe->loop.shm = stripe->next.shm = shm;
    /* Past `ulimit -f`, a write then fails with a cause that can be named. */
    signal(SIGXFSZ, SIG_IGN);
    /* What is hidden must stay open to its owner. It gets its real mode later. */
    if (stripe->job->role == ROLE_UNPACK)
        umask(077);
}
