#include "src/transfer/lane.h"

#include <signal.h>
#include <sys/stat.h>

#include "lib/clock.h"
#include "src/host/gpus.h"
#include "src/host/survey.h"
#include "src/peer/channel.h"
#include "src/peer/settings.h"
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

void lane_init(struct lane *lane, struct board *board)
{
    lane->job = &board->job;
    lane->index = board->index;
    lane->pump.board = board;
    /* Past `ulimit -f`, a write then fails with a cause that can be named. */
    signal(SIGXFSZ, SIG_IGN);
    /* What is hidden must stay open to its owner. It gets its real mode later. */
    if (lane->job->role == ROLE_UNPACK)
        umask(077);
}

static int survey(struct lane *lane, const cJSON *order, cJSON *reply, struct error *err)
{
    (void)order;
    link_allow_time(lane->pump.board, 0);
    return lane->index == 0 ? survey_take(reply, err) : 0;
}

static int open_worker(struct lane *lane, const cJSON *order, struct error *err)
{
    const struct job *job = lane->job;
    const struct worker_options options = {
        .features = job_mode(job)->features | UCP_FEATURE_AM,
        .sleeps = json_flag(order, "sleeps") && !job->spins,
        .pulse = &lane->pump.board->pulse,
    };
    struct memory_choice choice = job->memory;
    link_allow_time(lane->pump.board, (size_t)CONVEYOR_MAX_WINDOW * CONVEYOR_MAX_CHUNK);
    settings_export(json_get(order, "settings"));
    lane->endpoint.worker = &lane->worker;
    if ((!job->fixes_memory && memory_parse(json_text(order, "memory"), &choice, err) != 0) ||
        memory_open(&lane->memory, choice, err) != 0)
        return -1;
    return worker_open(&lane->worker, &options, err);
}

static int open_conveyor(struct lane *lane, const cJSON *order, cJSON *reply, struct error *err)
{
    const struct job *job = lane->job;
    const bool staged = json_flag(order, "staged");
    struct pump *pump = &lane->pump;
    const struct conveyor_options options = {
        .mode = job_mode(job),
        .memory = staged ? &memory_host : &lane->memory,
        .staging_for = staged ? &lane->memory : NULL,
        .with_gpu = json_flag(order, "with_gpu"),
        .chunk_size = json_count(order, "chunk_size"),
        .window = json_count(order, "window"),
        .sends = roles[job->role]->sends || job->resumes,
        .receives = roles[job->role]->receives || job->resumes,
        .tag = job->tag,
        .tag_mask = job->tag_mask,
    };
    if (open_worker(lane, order, err) != 0 ||
        conveyor_open(&pump->conveyor, &lane->endpoint, &options, err) != 0 ||
        porter_open(&pump->porter, &lane->worker, &lane->memory, staged, options.chunk_size, err) !=
            0)
        return -1;
    link_describe(reply, &lane->worker, conveyor_exposed(&pump->conveyor));
    return gpus_describe(reply, &lane->memory, err);
}

static int connect_conveyor(struct lane *lane, const cJSON *order, cJSON *reply, struct error *err)
{
    (void)reply;
    struct link peer;
    int result = link_read(&peer, json_get(order, "peer"), err);
    if (result == 0)
        result = endpoint_open(&lane->endpoint, &lane->worker, peer.worker, err);
    if (result == 0)
        result = conveyor_connect(&lane->pump.conveyor, peer.address, peer.key, err);
    link_finish(&peer, lane->pump.board);
    return result;
}

static int take_step(struct lane *lane, role_step *step, struct error *err)
{
    lane->pump.board->busy_until = NEVER;
    const int result = step == NULL ? 0 : step(lane, err);
    lane->pump.board->at_ease = true;
    return result;
}

static int prepare(struct lane *lane, const cJSON *order, cJSON *reply, struct error *err)
{
    (void)order, (void)reply;
    return take_step(lane, lane->index == 0 ? roles[lane->job->role]->prepare : NULL, err);
}

static void describe_tally(cJSON *object, const struct tally *tally)
{
    json_set_count(object, "bytes", tally->bytes);
    json_set_count(object, "messages", tally->messages);
    json_set_text(object, "digest", digest_format(tally->digest).text);
}

static int move(struct lane *lane, const cJSON *order, cJSON *reply, struct error *err)
{
    (void)order;
    const struct role_steps *role = roles[lane->job->role];
    struct pump *pump = &lane->pump;
    const int64_t cpu_before = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    if (lane->job->resumes && take_step(lane, role->compare, err) != 0)
        return -1;
    pump->is_payload = true;
    /* Gets may already be under way, and nothing but payload is ever fetched. */
    if (job_mode(lane->job)->flow != FLOW_READS)
        conveyor_forget_route(&pump->conveyor);
    if (take_step(lane, role->move, err) != 0)
        return -1;

    struct route route;
    conveyor_describe(&pump->conveyor, &route);
    link_describe_route(reply, &route);
    describe_tally(json_set(reply, "sent", cJSON_CreateObject()), &pump->sent);
    describe_tally(json_set(reply, "received", cJSON_CreateObject()), &pump->received);
    json_set(reply, "ticks", link_pack_histogram(&pump->latency_ns));
    json_set_count(reply, "kept", lane->kept);
    json_set_count(reply, "flag_bytes", lane->flag_bytes);
    json_set_count(reply, "cpu_ns",
                   (uint64_t)(clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_before));
    if (lane->has_file_digest)
        json_set_text(reply, "file_digest", digest_format(lane->file_digest).text);
    return 0;
}

static int commit(struct lane *lane, const cJSON *order, cJSON *reply, struct error *err)
{
    (void)order;
    json_set_flag(reply, "committed", lane->index == 0);
    return take_step(lane, lane->index == 0 ? roles[lane->job->role]->commit : NULL, err);
}

static int drain(struct lane *lane, const cJSON *order, cJSON *reply, struct error *err)
{
    (void)order, (void)reply;
    return conveyor_drain(&lane->pump.conveyor, err);
}

/* Each comes once, in this order. */
static const struct {
    const char *type;
    int (*carry_out)(struct lane *lane, const cJSON *order, cJSON *reply, struct error *err);
} steps[] = {
    {"survey", survey},   {"open", open_conveyor}, {"connect", connect_conveyor},
    {"prepare", prepare}, {"move", move},          {"commit", commit},
    {"drain", drain},
};

struct worker *lane_worker(struct lane *lane)
{
    return lane->pump.conveyor.heard ? &lane->worker : NULL;
}

int lane_carry_out(struct lane *lane, const cJSON *order, cJSON *reply, struct error *err)
{
    if (lane->next_step == COUNT_OF(steps) || !frame_is(order, steps[lane->next_step].type))
        return link_out_of_turn(order, err);
    lane->pump.board->at_ease = false;
    return steps[lane->next_step++].carry_out(lane, order, reply, err);
}

void lane_close(struct lane *lane)
{
    if (lane->inventory != NULL)
        fclose(lane->inventory);
    conveyor_close(&lane->pump.conveyor);
    endpoint_close(&lane->endpoint);
    porter_close(&lane->pump.porter);
    worker_close(&lane->worker);
    memory_close(&lane->memory);
}
