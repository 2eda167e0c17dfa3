#include "src/transfer/stripe.h"

#include <signal.h>
#include <sys/stat.h>

#include "lib/clock.h"
#include "src/config/capabilities.h"
#include "src/config/gpus.h"
#include "src/config/settings.h"
#include "src/net/channel.h"
#include "src/runner/link.h"
#include "src/transfer/roles.h"

static const struct role_steps *const roles[ROLE_COUNT] = {
    [ROLE_READ] = &role_read,
    [ROLE_WRITE] = &role_write,
    [ROLE_STREAM] = &role_stream,
    [ROLE_READ_RANGE] = &role_read_range,
    [ROLE_WRITE_RANGE] = &role_write_range,
    [ROLE_PACK] = &role_pack,
    [ROLE_UNPACK] = &role_unpack,
    [ROLE_ASK] = &role_ask,
    [ROLE_HANDLE] = &role_handle,
    [ROLE_ECHO] = &role_echo,
};

void stripe_init(struct stripe *stripe, struct runner_shm *shm)
{
    stripe->job = &shm->job;
    stripe->index = shm->index;
    stripe->loop.shm = shm;
    /* Past `ulimit -f`, a write then fails with a cause that can be named. */
    signal(SIGXFSZ, SIG_IGN);
    /* What is hidden must stay open to its owner. It gets its real mode later. */
    if (stripe->job->role == ROLE_UNPACK)
        umask(077);
}

static int capabilities(struct stripe *stripe, const cJSON *order, cJSON *reply, struct error *err)
{
    (void)order;
    link_allow_time(stripe->loop.shm, 0);
    return stripe->index == 0 ? capabilities_describe(reply, err) : 0;
}

static int open_worker(struct stripe *stripe, const cJSON *order, struct error *err)
{
    const struct job *job = stripe->job;
    const struct worker_options options = {
        .features = job_mode(job)->features | UCP_FEATURE_AM,
        .sleeps = json_flag(order, "sleeps") && !job->spins,
        .progress = &stripe->loop.shm->progress,
    };
    struct memory_choice choice = job->memory;
    link_allow_time(stripe->loop.shm, (size_t)CHUNK_RING_MAX_WINDOW * CHUNK_RING_MAX_CHUNK);
    settings_export(json_get(order, "settings"));
    stripe->endpoint.worker = &stripe->worker;
    if ((!job->fixes_memory && memory_parse(json_text(order, "memory"), &choice, err) != 0) ||
        memory_open(&stripe->memory, choice, err) != 0)
        return -1;
    return worker_open(&stripe->worker, &options, err);
}

static int open_chunk_ring(struct stripe *stripe, const cJSON *order, cJSON *reply,
                           struct error *err)
{
    const struct job *job = stripe->job;
    const bool staged = json_flag(order, "staged");
    struct copy_loop *loop = &stripe->loop;
    const struct chunk_ring_options options = {
        .mode = job_mode(job),
        .memory = staged ? &memory_host : &stripe->memory,
        .staging_for = staged ? &stripe->memory : NULL,
        .with_gpu = json_flag(order, "with_gpu"),
        .chunk_size = json_count(order, "chunk_size"),
        .window = json_count(order, "window"),
        .sends = roles[job->role]->sends || job->resumes,
        .receives = roles[job->role]->receives || job->resumes,
        .tag = job->tag,
        .tag_mask = job->tag_mask,
    };
    if (open_worker(stripe, order, err) != 0 ||
        chunk_ring_open(&loop->ring, &stripe->endpoint, &options, err) != 0 ||
        gpu_staging_open(&loop->staging, &stripe->worker, &stripe->memory, staged,
                         options.chunk_size, err) != 0)
        return -1;
    link_describe(reply, &stripe->worker, chunk_ring_exposed(&loop->ring));
    return gpus_describe(reply, &stripe->memory, err);
}

static int connect_chunk_ring(struct stripe *stripe, const cJSON *order, cJSON *reply,
                              struct error *err)
{
    (void)reply;
    struct link peer;
    int result = link_read(&peer, json_get(order, "peer"), err);
    if (result == 0)
        result = endpoint_open(&stripe->endpoint, &stripe->worker, peer.worker, err);
    if (result == 0)
        result = chunk_ring_connect(&stripe->loop.ring, peer.address, peer.key, err);
    link_finish(&peer, stripe->loop.shm);
    return result;
}

static int take_step(struct stripe *stripe, role_step *step, struct error *err)
{
    stripe->loop.shm->busy_until = NEVER;
    const int result = step == NULL ? 0 : step(stripe, err);
    stripe->loop.shm->is_idle = true;
    return result;
}

static int prepare(struct stripe *stripe, const cJSON *order, cJSON *reply, struct error *err)
{
    (void)order, (void)reply;
    return take_step(stripe, stripe->index == 0 ? roles[stripe->job->role]->prepare : NULL, err);
}

static void describe_tally(cJSON *object, const struct totals *totals)
{
    json_set_count(object, "bytes", totals->bytes);
    json_set_count(object, "messages", totals->messages);
    json_set_text(object, "digest", digest_format(totals->digest).text);
}

static int move(struct stripe *stripe, const cJSON *order, cJSON *reply, struct error *err)
{
    (void)order;
    const struct role_steps *role = roles[stripe->job->role];
    struct copy_loop *loop = &stripe->loop;
    const int64_t cpu_before = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    if (stripe->job->resumes && take_step(stripe, role->compare, err) != 0)
        return -1;
    loop->is_payload = true;
    /* Gets may already be under way, and nothing but payload is ever fetched. */
    if (job_mode(stripe->job)->flow != FLOW_READS)
        chunk_ring_forget_route(&loop->ring);
    if (take_step(stripe, role->move, err) != 0)
        return -1;

    struct route route;
    chunk_ring_describe(&loop->ring, &route);
    link_describe_route(reply, &route);
    describe_tally(json_set(reply, "sent", cJSON_CreateObject()), &loop->sent);
    describe_tally(json_set(reply, "received", cJSON_CreateObject()), &loop->received);
    json_set(reply, "ticks", link_pack_histogram(&loop->latency_ns));
    json_set_count(reply, "kept", stripe->kept);
    json_set_count(reply, "flag_bytes", stripe->flag_bytes);
    json_set_count(reply, "cpu_ns",
                   (uint64_t)(clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_before));
    if (stripe->has_file_digest)
        json_set_text(reply, "file_digest", digest_format(stripe->file_digest).text);
    return 0;
}

static int commit(struct stripe *stripe, const cJSON *order, cJSON *reply, struct error *err)
{
    (void)order;
    json_set_flag(reply, "committed", stripe->index == 0);
    return take_step(stripe, stripe->index == 0 ? roles[stripe->job->role]->commit : NULL, err);
}

static int drain(struct stripe *stripe, const cJSON *order, cJSON *reply, struct error *err)
{
    (void)order, (void)reply;
    return chunk_ring_drain(&stripe->loop.ring, err);
}

/* Each comes once, in this order. */
static const struct {
    const char *type;
    int (*carry_out)(struct stripe *stripe, const cJSON *order, cJSON *reply, struct error *err);
} steps[] = {
    {"survey", capabilities},
    {"open", open_chunk_ring},
    {"connect", connect_chunk_ring},
    {"prepare", prepare},
    {"move", move},
    {"commit", commit},
    {"drain", drain},
};

struct worker *stripe_worker(struct stripe *stripe)
{
    return stripe->loop.ring.heard ? &stripe->worker : NULL;
}

int stripe_carry_out(struct stripe *stripe, const cJSON *order, cJSON *reply, struct error *err)
{
    if (stripe->next_step == COUNT_OF(steps) || !frame_is(order, steps[stripe->next_step].type))
        return link_out_of_turn(order, err);
    stripe->loop.shm->is_idle = false;
    return steps[stripe->next_step++].carry_out(stripe, order, reply, err);
}

void stripe_close(struct stripe *stripe)
{
    if (stripe->inventory != NULL)
        fclose(stripe->inventory);
    chunk_ring_close(&stripe->loop.ring);
    endpoint_close(&stripe->endpoint);
    gpu_staging_close(&stripe->loop.staging);
    worker_close(&stripe->worker);
    memory_close(&stripe->memory);
}
