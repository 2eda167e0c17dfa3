#include "src/transfer/transfer_run.h"

#include <string.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/fd.h"
#include "src/cluster/placement.h"
#include "src/fs/changes.h"
#include "src/fs/file_list.h"
#include "src/measure/checks.h"
#include "src/transfer/terms.h"
#include "src/transfer/transfer_row.h"
#include "src/transfer/window.h"

struct run {
    struct transfer *transfer;
    struct coordinator coordinator;
    struct receiver receiver;
    struct window window;
    char (*secrets)[KEY_TOKEN_SIZE]; /* by link and then by stripe, while they are needed */
    cJSON **rows;                    /* by node; NULL unless it has committed */
    bool in_place, moving, committing;
};

/* A link has the number of the node that it leads to. Both return NULL if it is not encrypted. */
static const char *cipher_of(const struct run *run, size_t link)
{
    const struct node_set *set = &run->coordinator.all;
    return link < set->count ? set->nodes[link].link.cipher : NULL;
}

static const char *secret_of(const struct run *run, size_t link, size_t stripe)
{
    return cipher_of(run, link) == NULL ? NULL
                                        : run->secrets[link * run->transfer->job.stripes + stripe];
}

/* The limit is for whichever end is a source. A handler's replies are not limited. */
static bool is_limited(const struct job *job, size_t position)
{
    const bool only_receives = job->role == ROLE_UNPACK || job->role == ROLE_WRITE;
    return job->role == ROLE_STREAM || position == (only_receives ? 1 : 0);
}

static cJSON *make_open(const struct recipient *to, const void *context)
{
    const struct run *run = context;
    const struct job *job = &run->transfer->job;
    const struct memory_text memory = memory_format(to->node->memory);
    const size_t position = (size_t)(to->node - to->set->nodes);
    const size_t link = position == 0 ? 1 : position;
    const bool has_next = position > 0 && position + 1 < to->set->count;
    return MSG_ENCODE(
        MSG_OPEN_STRIPE,
        .open_stripe = {
            .placement = placement_order(to->set, job_mode(job), &memory),
            .settings = to->node->settings,
            .sleeps = to->set->options->sleeps,
            .chunk_size = run->window.chunk_size,
            .window = run->window.chunks,
            .position = position,
            .has_next = has_next,
            .cipher = cipher_of(run, link),
            .secret = secret_of(run, link, to->runner),
            .next_cipher = has_next ? cipher_of(run, link + 1) : NULL,
            .next_secret = has_next ? secret_of(run, link + 1, to->runner) : NULL,
            .most_bytes_per_s = is_limited(job, position) ? run->transfer->most_bytes_per_s : 0,
        });
}

static int connect_runners(struct run *run, struct error *err)
{
    const struct job *job = &run->transfer->job;
    const size_t count = run->coordinator.all.count * job->stripes;
    run->secrets = xcalloc(count, sizeof(*run->secrets));
    for (size_t i = 0; i < count && err->kind == ERROR_NONE; i++)
        if (cipher_of(run, i / job->stripes) != NULL)
            key_random_token(run->secrets[i], err);
    if (err->kind == ERROR_NONE)
        pairs_open(&run->coordinator, job_mode(job),
                   (struct order){MSG_OPEN_STRIPE, make_open, run, NULL}, err);
    explicit_bzero(run->secrets, count * sizeof(*run->secrets));
    free(run->secrets);
    run->secrets = NULL;
    return err->kind == ERROR_NONE ? 0 : -1;
}

/* The lists are made by now, so the meter can show only what is needed. */
static int start_moving(struct run *run, struct error *err)
{
    struct job job = run->transfer->job;
    /* Empty the manifest only now, so that a refused transfer leaves an earlier one unchanged. */
    if (run->transfer->empties_manifest && lseek(job.fd[JOB_MANIFEST], 0, SEEK_END) > 0 &&
        ftruncate(job.fd[JOB_MANIFEST], 0) != 0)
        return fail(err, ERROR_SYSTEM, "cannot write the manifest: %m");
    if (job_selects(&job) && job.size != UNKNOWN_SIZE &&
        run->coordinator.loop.meter.progress.shown &&
        file_list_count(&job, &run->coordinator.loop.meter.total, err) != 0)
        return -1;
    run->moving = true;
    if (ORDER_ALL(&run->coordinator, err, MSG_MOVE) != 0)
        return -1;
    FOR_EACH_NODE (node, &run->coordinator.all)
        for (const struct message *reply = node->replies; reply < node->replies + node->reply_count;
             reply++)
            if (!reply->moved.has_sent)
                return msg_unexpected(reply->frame, err);
    return 0;
}

struct commit_order {
    struct transfer_row **rows; /* by node */
    int64_t ns;
};

static cJSON *make_commit(const struct recipient *to, const void *context)
{
    const struct commit_order *commit = context;
    const struct transfer_row *own = commit->rows[to->node - to->set->nodes];
    cJSON *row = own == NULL ? NULL : transfer_row_describe(own, commit->ns);
    cJSON *frame = MSG_ENCODE(MSG_COMMIT, .commit.row = row);
    cJSON_Delete(row);
    return frame;
}

static void warn_of_losses(struct report *report, const struct job *job,
                           const struct msg_committed *reply)
{
    if (reply->has_narrowed)
        report_warn(report,
                    "a mode was narrowed, so that no copy is open to more people than its source; "
                    "see %sucxtool-commit(7)",
                    job->sends_file_list ? "--exact-modes and " : "");
    if (reply->lacks_modes)
        report_warn(report, "the destination's file system keeps no modes or owners, so its mount "
                            "options decide who can read the copies");
    if (reply->lacks_times)
        report_warn(report, "the destination's file system keeps no times");
}

/* From here on, the failure of one receiver does not stop the others. */
static int commit_all(struct run *run, int64_t began, struct error *err)
{
    struct coordinator *coordinator = &run->coordinator;
    const size_t count = coordinator->all.count;
    const struct commit_order commit = {xmalloc(count * sizeof(struct transfer_row *)),
                                        clock_ns() - began};
    commit.rows[0] = NULL;
    for (size_t i = 1; i < count; i++)
        commit.rows[i] =
            transfer_row_new(&coordinator->all, i, &run->transfer->job, run->window.chunks);
    run->committing = true;
    coordinator->tolerates_loss = coordinator->is_chain;
    order_each(coordinator, &(const struct order){MSG_COMMIT, make_commit, &commit, NULL}, err);
    for (size_t i = 1; i < count; i++) {
        const struct message *reply = coordinator->all.nodes[i].replies;
        if (coordinator->is_chain ? reply->frame != NULL : err->kind == ERROR_NONE)
            run->rows[i] = transfer_row_describe(commit.rows[i], clock_ns() - began);
        coordinator->members[i].ssh.may_be_merging = run->rows[i] == NULL &&
                                                     run->transfer->job.sends_file_list &&
                                                     run->transfer->job.role == ROLE_PACK;
        transfer_row_delete(commit.rows[i]);
    }
    free(commit.rows);
    FOR_EACH_NODE (node, &coordinator->all)
        for (size_t i = 0; i < node->reply_count && err->kind == ERROR_NONE; i++)
            if (node->replies[i].frame != NULL)
                warn_of_losses(coordinator->all.report, &run->transfer->job,
                               &node->replies[i].committed);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static bool are_all_present(const struct coordinator *coordinator)
{
    for (size_t i = 0; i < coordinator->all.count; i++)
        if (coordinator->members[i].state != MEMBER_PRESENT)
            return false;
    return true;
}

static void disconnect_runners(struct coordinator *coordinator)
{
    struct error late = {0};
    coordinator->tolerates_loss = false;
    if (!are_all_present(coordinator) || pairs_close(coordinator, &late) == 0)
        return;
    report_warn(coordinator->all.report, "the transfer was complete, and then: %s", late.message);
    if (coordinator->is_chain)
        return;
    late.kind = ERROR_PEER;
    event_loop_send_error(&coordinator->loop, SIDE_PEER, &late);
    channel_close(&coordinator->loop.connections[SIDE_PEER].channel);
}

static void run_steps(struct run *run, struct error *err)
{
    struct coordinator *coordinator = &run->coordinator;
    const struct node_set *set = &coordinator->all;
    struct job *job = &run->transfer->job;
    const bool shows = run->transfer->shows_progress && !job_uses_terminal(job);
    run->rows = xcalloc(set->count, sizeof(cJSON *));
    const struct msg_accepted *accepted = &set->nodes[SIDE_PEER].replies->accepted;
    run->in_place = accepted->terms.is_in_place;
    if (terms_apply(set, run->transfer, &run->receiver, err) != 0 ||
        session_settle(coordinator, job, err) != 0)
        return;
    run->window = window_choose(coordinator, job, err);
    if (connect_runners(run, err) != 0)
        return;
    report_flush_warnings(set->report);
    coordinator->loop.meter = meter_start(shows, job->size);
    const int64_t began = clock_ns();
    if (ORDER_ALL(coordinator, err, MSG_PREPARE) == 0 && start_moving(run, err) == 0)
        commit_all(run, began, err);
    meter_stop(&coordinator->loop.meter);
    if (err->kind == ERROR_NONE)
        disconnect_runners(coordinator);
}

/* The changes may not fit in a frame, so a row gets them only after it was sent to the peer. */
static void add_changes(const struct run *run, size_t receivers)
{
    const int fd = run->transfer->job.fd[JOB_CHANGES];
    FILE *changes = fd == 0 || run->rows == NULL ? NULL : fd_reopen_stream(fd, "r");
    if (changes == NULL)
        return;
    for (size_t i = 1; i <= receivers; i++) {
        cJSON *list = changes_read(changes);
        if (run->rows[i] != NULL)
            json_set(run->rows[i], "changes", list);
        else
            cJSON_Delete(list);
    }
    fclose(changes);
}

static const char *how_to_resume(const struct transfer *transfer)
{
    return transfer->request.skips_unchanged ? "run it again" : "run it again with --resume";
}

/*
 * If the connection ends during the commit, the receiver has not reported the result. Add the
 * possible outcomes to the error.
 */
static void explain_lost_commit(const struct run *run, struct error *err)
{
    if (err->kind == ERROR_INTERRUPTED)
        error_append(err,
                     "; the receiver has all the data, and puts either all of it in place or none");
    else if (run->transfer->job.entries == 1)
        error_append(err, "; the receiver has either the whole new file or what it had before");
    else
        error_append(err,
                     "; the receiver was putting the files in place, so if it was killed or "
                     "crashed, some may be old and some new; to finish, %s",
                     how_to_resume(run->transfer));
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
        explain_lost_commit(run, err);
    else if (run->transfer->resumable)
        error_append(err, "; to send only the rest, %s", how_to_resume(run->transfer));
}

/* A host that has failed in the commit has told its state itself, unless it was lost. */
static void tell_state_of_host(const struct run *run, struct error *failure)
{
    if (failure->kind == ERROR_NONE || failure->tells_state || !run->moving)
        return;
    if (run->committing)
        explain_lost_commit(run, failure);
    else
        error_append(failure, "; no file was changed");
    failure->tells_state = true;
}

static struct session_options with_tuning(const struct session_options *options,
                                          const struct job *job)
{
    struct session_options tuned = *options;
    tuned.moves_chunks = true;
    tuned.tuned |= !window_job_is_small(job);
    return tuned;
}

static struct msg_request make_request(struct transfer *transfer)
{
    transfer->request.size = transfer->job.size;
    transfer->request.syncs = transfer->job.syncs;
    return (struct msg_request){.transfer = transfer->request, .has_transfer = true};
}

/* If this end was putting pulled files in place, it finishes that whatever else has failed. */
static bool has_committed_here(struct run *run, struct error *err)
{
    if (run->transfer->request.sources == NULL || !run->committing || err->kind == ERROR_NONE)
        return err->kind == ERROR_NONE;
    const enum commit_state state = event_loop_finish_commit(&run->coordinator.loop);
    error_append(err, "; %s", commit_describe(&run->transfer->job, state));
    err->tells_state = true;
    return state == COMMIT_DONE;
}

static enum partial_fate fate_of_partial(const struct run *run, bool is_done,
                                         const struct error *err)
{
    const bool failed_elsewhere =
        err->kind == ERROR_PEER || err->kind == ERROR_INTERRUPTED || err->side == SIDE_PEER;
    if (!run->moving)
        return PARTIAL_UNTOUCHED;
    return !is_done &&
                   (run->receiver.keeps_always || (run->receiver.is_resumable && failed_elsewhere))
               ? PARTIAL_KEEP
               : PARTIAL_REMOVE;
}

int transfer_run(struct transfer *transfer, const struct session_options *options,
                 struct report *report, struct error *err)
{
    struct run run = {.transfer = transfer};
    const struct session_options tuned = with_tuning(options, &transfer->job);
    const struct msg_request request = make_request(transfer);
    bool is_done = false;
    if (err->kind == ERROR_NONE) {
        if (session_connect(&run.coordinator, &tuned, report, request, err) == 0)
            run_steps(&run, err);
        is_done = has_committed_here(&run, err);
        if (run.rows != NULL && err->kind == ERROR_NONE) {
            cJSON_AddItemToArray(report->results, run.rows[SIDE_PEER]);
            checks_path(&run.coordinator.all, report->results);
            checks_expected(report->results, &options->expected, err);
        }
        session_close(&run.coordinator, err);
        tell_what_is_left(&run, err);
        add_changes(&run, 1);
    }
    receiver_close(&run.receiver, &transfer->job, fate_of_partial(&run, is_done, err), is_done);
    job_close(&transfer->job);
    free(run.rows);
    return err->kind == ERROR_NONE ? 0 : -1;
}

int transfer_run_chain(struct transfer *transfer, struct chain *chain,
                       const struct session_options *options, struct report *report,
                       struct error *err)
{
    struct run run = {.transfer = transfer};
    const struct session_options tuned = with_tuning(options, &transfer->job);
    const struct msg_request request = make_request(transfer);
    if (chain_connect(&run.coordinator, chain, &tuned, report, request, err) == 0 &&
        chain->count > 0)
        run_steps(&run, err);
    for (size_t i = 1; i <= chain->count && run.committing; i++) {
        struct chain_host *host = chain->hosts[i - 1];
        host->row = run.rows[i];
        if (host->row == NULL)
            error_copy(&host->failure, &run.coordinator.members[i].fault);
    }
    chain_close(&run.coordinator, chain, err);
    for (size_t i = 0; i < chain->count; i++)
        tell_state_of_host(&run, &chain->hosts[i]->failure);
    if (err->kind == ERROR_INTERRUPTED)
        tell_what_is_left(&run, err);
    add_changes(&run, chain->count);
    free(run.rows);
    return err->kind == ERROR_NONE ? 0 : -1;
}
