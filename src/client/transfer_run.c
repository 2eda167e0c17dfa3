#include "src/client/transfer_run.h"

#include <string.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/p2p/chunk_ring.h"
#include "src/client/transfer_row.h"
#include "src/config/placement.h"
#include "src/fs/checksum.h"
#include "src/fs/file_list.h"
#include "src/fs/partial_dir.h"
#include "src/launch/session.h"
#include "src/measure/checks.h"
#include "src/net/tcp.h"

/* A chunk and its headers fit in one tuned tcp segment, so tcp needs no rendezvous for it. */
#define CHUNK_SIZE ((size_t)504 << 10)

/* A small window stays in the CPU cache. A high-latency link needs more chunks in flight. */
#define FAR_NS NS_PER_MS
enum {
    LOCAL_WINDOW = 4,
    NEAR_WINDOW = 8,
};

struct run {
    struct transfer *transfer;
    struct coordinator coordinator;
    struct partial_dir partial;
    size_t window;
    bool in_place, moving, committing;
};

static size_t window_for(const struct coordinator *coordinator)
{
    if (tcp_round_trip(coordinator->loop.connections[SIDE_PEER].channel.fd) >= FAR_NS)
        return CHUNK_RING_MAX_WINDOW;
    return coordinator->all.nodes->local_ranks > 1 ? LOCAL_WINDOW : NEAR_WINDOW;
}

/* The server chooses the memory for a region, and for a recv with --mem. */
static int agree_on_memory(const struct node_set *set, const char *fixed, struct error *err)
{
    struct memory_choice *memory = &set->nodes[SIDE_PEER].memory;
    const struct memory_choice asked = *memory;
    if (fixed == NULL)
        return 0;
    if (memory_parse(fixed, memory, err) != 0)
        return -1;
    if (set->options->memory_given[SIDE_PEER] &&
        (asked.type != memory->type || asked.device != memory->device))
        return fail(err, ERROR_USAGE, "--peer-mem is %s, but " THE_PEER " has this in %s memory",
                    memory_format(asked).text, fixed);
    return 0;
}

static void warn_of_terms(struct report *report, const struct job *job,
                          const struct msg_terms *terms)
{
    if (job->role == ROLE_PACK && !terms->wants_file_list && (job->resumes || job->stripes > 1))
        report_warn(report, "the receiver writes to a stream, so --resume and -P have no effect");
    if (job->resumes && terms->has_other_writer)
        report_warn(report, "nothing is resumed, because another transfer of the same "
                            "names is running or has yet to time out");
    if (terms->unfinished_merge)
        report_warn(report, "an earlier transfer was cut off in the middle of its "
                            "merge, so some files are old and some new until this one succeeds");
    if (terms->no_such_region)
        report_warn(report,
                    "none of the listener's regions has that name, so it becomes a new file");
}

static int agree(struct run *run, struct error *err)
{
    const struct node_set *set = &run->coordinator.all;
    const struct message *accepted = set->nodes[SIDE_PEER].replies;
    const struct msg_terms *terms = &accepted->accepted.terms;
    struct job *job = &run->transfer->job;
    if (terms->stripes == 0 || terms->stripes > job->stripes)
        return msg_unexpected(accepted->frame, err);
    if (agree_on_memory(set, terms->memory, err) != 0)
        return -1;
    warn_of_terms(set->report, job, terms);
    job->stripes = (uint32_t)terms->stripes;
    job->sends_file_list = terms->wants_file_list;
    job->resumes = job->resumes && terms->resumes;
    run->in_place = terms->is_in_place;
    run->window = window_for(&run->coordinator);
    if (job_mode(job) == &mode_get)
        job->size = terms->size;
    if (job->role != ROLE_UNPACK)
        return 0;
    if (file_list_of_pipe(job, err) != 0)
        return -1;
    const struct partial_request request = {.names_hash = checksum_of_name(job->target_name, 0)};
    return partial_dir_open(&run->partial, job, &request, err);
}

static cJSON *make_open(const struct recipient *to, const void *context)
{
    const struct run *run = context;
    const struct memory_text memory = memory_format(to->node->memory);
    return MSG_ENCODE(
        MSG_OPEN_STRIPE,
        .open_stripe = {placement_order(to->set, job_mode(&run->transfer->job), &memory),
                        to->node->settings, to->set->options->sleeps, CHUNK_SIZE, run->window});
}

static int move_and_commit(struct run *run, struct error *err)
{
    struct coordinator *coordinator = &run->coordinator;
    const struct job *job = &run->transfer->job;
    const int64_t began = clock_ns();
    if (ORDER_ALL(coordinator, err, MSG_PREPARE) != 0)
        return -1;
    /* Empty the manifest only now, so that a refused transfer leaves an earlier one unchanged. */
    if (run->transfer->empties_manifest && lseek(job->fd[JOB_MANIFEST], 0, SEEK_END) > 0 &&
        ftruncate(job->fd[JOB_MANIFEST], 0) != 0)
        return fail(err, ERROR_SYSTEM, "cannot write the manifest: %m");
    run->moving = true;
    if (ORDER_ALL(coordinator, err, MSG_MOVE) != 0)
        return -1;
    FOR_EACH_NODE (node, &coordinator->all)
        for (const struct message *reply = node->replies; reply < node->replies + node->reply_count;
             reply++)
            if (!reply->moved.has_sent)
                return msg_unexpected(reply->frame, err);

    struct transfer_row *transfer_row = transfer_row_new(&coordinator->all, job, run->window);
    cJSON *row = transfer_row_describe(transfer_row, clock_ns() - began);
    run->committing = true;
    const int result = ORDER_ALL(coordinator, err, MSG_COMMIT, .commit.row = row);
    if (result == 0)
        cJSON_AddItemToArray(coordinator->all.report->results,
                             transfer_row_describe(transfer_row, clock_ns() - began));
    cJSON_Delete(row);
    transfer_row_delete(transfer_row);
    return result;
}

static void run_steps(struct run *run, struct error *err)
{
    struct coordinator *coordinator = &run->coordinator;
    const struct node_set *set = &coordinator->all;
    struct job *job = &run->transfer->job;
    const bool shows = run->transfer->shows_progress && !job_uses_terminal(job);
    if (agree(run, err) != 0 || session_settle(coordinator, job, err) != 0 ||
        pairs_open(coordinator, job_mode(job),
                   (struct order){MSG_OPEN_STRIPE, make_open, run, NULL}, err) != 0)
        return;
    report_flush_warnings(set->report);
    coordinator->loop.meter = meter_start(shows, job->size);
    move_and_commit(run, err);
    meter_stop(&coordinator->loop.meter);
    if (err->kind != ERROR_NONE)
        return;
    struct error late = {0};
    if (pairs_close(coordinator, &late) != 0) {
        report_warn(set->report, "the transfer was complete, and then: %s", late.message);
        late.kind = ERROR_PEER;
        event_loop_send_error(&coordinator->loop, SIDE_PEER, &late);
        channel_close(&coordinator->loop.connections[SIDE_PEER].channel);
    }
    checks_path(set, set->report->results);
    checks_expected(set->report->results, &set->options->expected, err);
}

/*
 * If the connection ends during the commit, the receiver has not reported the result. Add the
 * possible outcomes to the error.
 */
static void tell_of_commit(const struct run *run, struct error *err)
{
    if (err->kind == ERROR_INTERRUPTED)
        error_append(err,
                     "; the receiver has all the data, and puts either all of it in place or none");
    else if (run->transfer->job.entries == 1)
        error_append(err, "; the receiver has either the whole new file or what it had before");
    else
        error_append(
            err, "; the receiver was putting the files in place, so if it was killed or "
                 "crashed, some may be old and some new; to finish, run this again with --resume");
}

static void tell_what_is_left(const struct run *run, struct error *err)
{
    const bool is_cut_off = err->kind == ERROR_PEER || err->kind == ERROR_INTERRUPTED;
    if (!run->moving || err->kind == ERROR_NONE || err->kind == ERROR_CHECK || err->tells_state)
        return;
    if (run->in_place && (err->side == SIDE_LOCAL || is_cut_off))
        job_note_partly_written(err);
    if (!run->transfer->job.sends_file_list || !is_cut_off)
        return;
    if (run->committing)
        tell_of_commit(run, err);
    else if (run->transfer->resumable)
        error_append(err, "; to send only the rest, run it again with --resume");
}

int transfer_run(struct transfer *transfer, const struct session_options *options,
                 struct report *report, struct error *err)
{
    struct run run = {.transfer = transfer};
    struct session_options asked = *options;
    asked.tuned = true;
    transfer->request.size = transfer->job.size;
    transfer->request.syncs = transfer->job.syncs;
    if (err->kind == ERROR_NONE) {
        const struct msg_request request = {.transfer = transfer->request, .has_transfer = true};
        if (session_connect(&run.coordinator, &asked, report, request, err) == 0)
            run_steps(&run, err);
        session_close(&run.coordinator, err);
        tell_what_is_left(&run, err);
    }
    partial_dir_close(&run.partial, &transfer->job,
                      run.moving ? PARTIAL_REMOVE : PARTIAL_UNTOUCHED);
    job_close(&transfer->job);
    return err->kind == ERROR_NONE ? 0 : -1;
}
