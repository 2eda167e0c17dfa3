#include "src/client/transfer_run.h"

#include <string.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/p2p/chunk_ring.h"
#include "src/client/transfer_row.h"
#include "src/config/placement.h"
#include "src/control/pairs.h"
#include "src/fs/checksum.h"
#include "src/fs/file_list.h"
#include "src/fs/partial_dir.h"
#include "src/measure/checks.h"
#include "src/net/tcp.h"

/* With its headers it fits one of the tuned tcp segments, and needs no rendezvous there. */
#define CHUNK_SIZE ((size_t)504 << 10)

/* A short window stays in the cache. A long link needs more in flight. */
#define FAR_NS NS_PER_MS
enum {
    LOCAL_WINDOW = 4,
    NEAR_WINDOW = 8,
};

struct run {
    struct transfer *transfer;
    struct session session;
    struct partial_dir partial;
    size_t window;
    bool in_place, moving, committing;
};

static size_t window_for(const struct session *session)
{
    if (tcp_round_trip(session->end.control.fd) >= FAR_NS)
        return CHUNK_RING_MAX_WINDOW;
    return session->same_machine ? LOCAL_WINDOW : NEAR_WINDOW;
}

/* A region is where it is, and a recv may have been told where to receive. */
static int agree_on_memory(struct session *session, const char *fixed, struct error *err)
{
    const struct memory_choice asked = session->memory[SIDE_PEER];
    struct memory_choice *memory = &session->memory[SIDE_PEER];
    if (fixed[0] == '\0')
        return 0;
    if (memory_parse(fixed, memory, err) != 0)
        return -1;
    if (session->options->memory_given[SIDE_PEER] &&
        (asked.type != memory->type || asked.device != memory->device))
        return fail(err, ERROR_USAGE, "--peer-mem is %s, but " THE_PEER " has this in %s memory",
                    memory_format(asked).text, fixed);
    return 0;
}

static int agree(struct run *run, struct error *err)
{
    struct job *job = &run->transfer->job;
    const cJSON *hello = run->session.node[SIDE_PEER].hello;
    const cJSON *terms = json_get(hello, "terms");
    const uint64_t stripes = json_count(terms, "lanes");
    if (stripes == 0 || stripes > job->stripes)
        return frame_unexpected(hello, err);
    if (agree_on_memory(&run->session, json_text(terms, "memory"), err) != 0)
        return -1;
    if (job->role == ROLE_PACK && !json_flag(terms, "catalog") &&
        (job->resumes || job->stripes > 1))
        report_warn(run->session.report,
                    "the receiver writes to a stream, so --resume and -P have no effect");
    if (job->resumes && json_flag(terms, "rival"))
        report_warn(run->session.report, "nothing is resumed, because another transfer of the same "
                                         "names is running or has yet to time out");
    if (json_flag(terms, "unfinished_merge"))
        report_warn(run->session.report,
                    "an earlier transfer was cut off in the middle of its "
                    "merge, so some files are old and some new until this one succeeds");
    if (json_flag(terms, "no_such_region"))
        report_warn(run->session.report,
                    "none of the listener's regions has that name, so it becomes a new file");
    job->stripes = (uint32_t)stripes;
    job->ships_file_list = json_flag(terms, "catalog");
    job->resumes = job->resumes && json_flag(terms, "resume");
    run->in_place = json_flag(terms, "in_place");
    run->window = window_for(&run->session);
    if (job_mode(job) == &mode_get)
        job->size = json_u64(terms, "size");
    if (job->role != ROLE_UNPACK)
        return 0;
    if (file_list_of_pipe(job, err) != 0)
        return -1;
    const struct partial_request request = {.names_hash = checksum_of_name(job->landing_name, 0)};
    return partial_dir_open(&run->partial, job, &request, err);
}

static cJSON *make_open(const struct session *session, enum side side, size_t pair,
                        const void *context)
{
    (void)pair;
    const struct run *run = context;
    cJSON *order = frame_new("open");
    placement_order(order, session, side, job_mode(&run->transfer->job));
    json_set_count(order, "chunk_size", CHUNK_SIZE);
    json_set_copy(order, "settings", session->node[side].settings);
    json_set_count(order, "window", run->window);
    json_set_flag(order, "sleeps", session->options->sleeps);
    return order;
}

static int move_and_commit(struct run *run, struct error *err)
{
    struct session *session = &run->session;
    const struct job *job = &run->transfer->job;
    const int64_t began = clock_ns();
    if (session_order_all(session, frame_new("prepare"), err) != 0)
        return -1;
    /* Until now, a refusal has left an earlier manifest as it was. */
    if (run->transfer->empties_manifest && lseek(job->fd[JOB_MANIFEST], 0, SEEK_END) > 0 &&
        ftruncate(job->fd[JOB_MANIFEST], 0) != 0)
        return fail(err, ERROR_SYSTEM, "cannot write the manifest: %m");
    run->moving = true;
    if (session_order_all(session, frame_new("move"), err) != 0)
        return -1;

    struct transfer_row *transfer_row = transfer_row_new(session, job, run->window);
    cJSON *commit = frame_new("commit");
    json_set(commit, "row", transfer_row_describe(transfer_row, clock_ns() - began));
    run->committing = true;
    const int result = session_order_all(session, commit, err);
    if (result == 0)
        cJSON_AddItemToArray(session->report->results,
                             transfer_row_describe(transfer_row, clock_ns() - began));
    transfer_row_delete(transfer_row);
    return result;
}

static void run_steps(struct run *run, struct error *err)
{
    struct session *session = &run->session;
    struct job *job = &run->transfer->job;
    const bool shows = run->transfer->shows_progress && !job_uses_terminal(job);
    if (agree(run, err) != 0 || session_settle(session, job, err) != 0 ||
        pairs_open(session, job_mode(job), make_open, run, err) != 0)
        return;
    report_flush_warnings(session->report);
    session->end.meter = meter_start(shows, job->size);
    move_and_commit(run, err);
    meter_stop(&session->end.meter);
    if (err->kind != ERROR_NONE)
        return;
    struct error late = {0};
    if (pairs_close(session, &late) != 0) {
        report_warn(session->report, "the transfer was complete, and then: %s", late.message);
        late.kind = ERROR_PEER;
        end_abandon(&session->end, &late);
        channel_close(&session->end.control);
    }
    checks_path(session, session->report->results);
    checks_expected(session->report->results, &session->options->expected, err);
}

/* A receiver that is lost or left in the commit has not said how that ended. */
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
    if (!run->transfer->job.ships_file_list || !is_cut_off)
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
    asked.transfer = transfer->request;
    json_set_u64(transfer->request, "size", transfer->job.size);
    json_set_flag(transfer->request, "sync", transfer->job.syncs);
    if (err->kind == ERROR_NONE) {
        if (session_meet(&run.session, &asked, report, false, err) == 0)
            run_steps(&run, err);
        session_close(&run.session, err);
        tell_what_is_left(&run, err);
    }
    partial_dir_close(&run.partial, &transfer->job,
                      run.moving ? PARTIAL_REMOVE : PARTIAL_UNTOUCHED);
    job_close(&transfer->job);
    cJSON_Delete(transfer->request);
    return err->kind == ERROR_NONE ? 0 : -1;
}
