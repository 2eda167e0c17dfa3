#include "src/transfer/client.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/file.h"
#include "src/cluster/negotiate.h"
#include "src/cluster/placement.h"
#include "src/fs/file_list.h"
#include "src/measure/checks.h"
#include "src/transfer/live.h"
#include "src/transfer/many_hosts.h"
#include "src/transfer/receiver.h"
#include "src/transfer/row.h"
#include "src/transfer/stripe_plan.h"
#include "src/transfer/terms.h"
#include "src/transfer/window.h"

enum {
    /*
     * Among many hosts, one is dropped if its disk does not answer for this many timeouts. The
     * commit gets more, since one call then flushes a whole file system, and no other host waits.
     */
    DISK_TIMEOUTS = 3,
    COMMIT_DISK_TIMEOUTS = 10,
};

struct run {
    struct transfer *transfer;
    struct coordinator coordinator;
    struct receiver receiver;
    struct window window;
    cJSON *leases;                   /* of the receivers; see list_notes_add_origin() */
    char (*secrets)[KEY_TOKEN_SIZE]; /* by link and then by stripe, while they are needed */
    struct row_tally *tallies;       /* by node, during the commit */
    struct result **rows;            /* by node; NULL unless it has committed */
    int64_t began;
    enum stage stage;
    bool in_place;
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

/* A handler, which only replies, does not count as a source. */
static bool is_source(const struct job *job, size_t position)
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
    const double limit = run->transfer->options->most_bytes_per_s;
    cJSON *settings = stripe_plan_settings(to->node, to->runner);
    struct msg_open_stripe open = {
        .placement = placement_order(to->set, job_mode(job), &memory),
        .settings = settings,
        .sleeps = to->set->options->params.sleeps,
        .chunk_size = run->window.chunk_size,
        .window = run->window.chunks,
        .spare_cores = stripe_plan_spare_cores(to->node, job->stripes),
        .position = position,
        .has_next = has_next,
        .leases = to->runner == 0 && is_source(job, position) ? run->leases : NULL,
        .cipher = cipher_of(run, link),
        .secret = secret_of(run, link, to->runner),
        .next_cipher = has_next ? cipher_of(run, link + 1) : NULL,
        .next_secret = has_next ? secret_of(run, link + 1, to->runner) : NULL,
        .most_bytes_per_s =
            limit > 0 && is_source(job, position) ? fmax(1, limit / job->stripes) : 0,
    };
    stripe_plan_place(to->node, to->runner, &open);
    cJSON *frame = MSG_ENCODE(MSG_OPEN_STRIPE, .open_stripe = open);
    cJSON_Delete(settings);
    return frame;
}

/* Call it while the servers' last replies are their terms. A dry run has no lease. */
static cJSON *collect_leases(const struct run *run)
{
    cJSON *leases = cJSON_CreateArray();
    FOR_EACH_NODE (node, &run->coordinator.all) {
        const char *lease = node == run->coordinator.all.nodes
                                ? run->receiver.partial.lease
                                : node->replies->accepted.terms.lease;
        if (!text_is_empty(lease))
            cJSON_AddItemToArray(leases, cJSON_CreateString(lease));
    }
    return leases;
}

/* The choice of stripes needs the survey, so one runner on each node makes that first. */
static int start_runners(struct run *run, struct error *err)
{
    struct transfer *transfer = run->transfer;
    struct job *job = &transfer->job;
    const bool chooses = transfer->request.chooses_stripes;
    const struct stripe_facts facts = {.bytes = job->size == UNKNOWN_SIZE ? 0 : job->size,
                                       .entries = job->entries,
                                       .most_bytes_per_s = transfer->options->most_bytes_per_s,
                                       .most = chooses ? stripe_plan_fit_limits(job->stripes)
                                                       : job->stripes,
                                       .is_forced = !chooses};
    job->stripes = chooses ? 1 : facts.most;
    if (session_settle(&run->coordinator, job, err) != 0)
        return -1;
    const uint32_t count = stripe_plan_make(&run->coordinator.all, facts);
    return count > job->stripes ? order_start_runners(&run->coordinator, count, job, err) : 0;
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
    if (job_has(&job, JOB_MANIFEST) &&
        !job_names_descriptor(run->transfer->options->sources.manifest) &&
        lseek(job.fd[JOB_MANIFEST], 0, SEEK_END) > 0 && ftruncate(job.fd[JOB_MANIFEST], 0) != 0)
        return fail(err, ERROR_SYSTEM, "cannot write the manifest: %m");
    if (job_selects(&job) && job.size != UNKNOWN_SIZE &&
        run->coordinator.loop.meter.progress.shown &&
        file_list_count(&job, &run->coordinator.loop.meter.total, err) != 0)
        return -1;
    if (run->stage == STAGE_MOVING && job.size != UNKNOWN_SIZE)
        run->coordinator.loop.meter.total += runner_set_bytes(&run->coordinator.loop.runners) +
                                             runner_set_left_out(&run->coordinator.loop.runners);
    run->stage = STAGE_MOVING;
    return ORDER_ALL(&run->coordinator, err, MSG_MOVE);
}

static int list_again(struct run *run, struct error *err)
{
    struct transfer *transfer = run->transfer;
    struct coordinator *coordinator = &run->coordinator;
    const struct node *peer = &coordinator->all.nodes[SIDE_PEER];
    struct job *job = &transfer->job;
    if (job->role == ROLE_PACK) {
        event_loop_beat_on_steps(&coordinator->loop);
        live_list(transfer->live, &transfer->options->sources, job, transfer->report, NULL, err);
        event_loop_beat_on_steps(NULL);
        transfer->request.inventory = transfer->live->scanned.inventory;
        return scan_check_readable(transfer->report, err);
    }
    event_loop_send(&coordinator->loop, peer->member,
                    MSG_ENCODE(MSG_LIST_AGAIN, .list_again.transfer = transfer->request));
    if (order_await_peer(coordinator, MSG_LISTED, err) != 0)
        return -1;
    const struct msg_terms *terms = &peer->replies->listed.terms;
    job->size = terms->size;
    job->entries = terms->inventory.entries;
    job->files = terms->inventory.files;
    return terms_take_listing(transfer->report, terms, err);
}

/* Returns 0 after a round without misses; see live.h. */
static int move_in_rounds(struct run *run, struct error *err)
{
    const struct job *job = &run->transfer->job;
    const struct node_set *set = &run->coordinator.all;
    const struct node *sender = &set->nodes[job->role == ROLE_PACK ? SIDE_LOCAL : SIDE_PEER];
    do {
        uint64_t misses = 0;
        if (live_check(job, run->transfer->report, err) != 0 ||
            ORDER_ALL(&run->coordinator, err, MSG_PREPARE, .prepare.entries = job->entries) != 0 ||
            start_moving(run, err) != 0)
            return -1;
        for (size_t stripe = 0; stripe < set->runners; stripe++)
            misses += sender->replies[stripe].moved.misses;
        if (misses == 0)
            return 0;
    } while (list_again(run, err) == 0);
    return -1;
}

/* A server gets its row with the order, in case it loses the client afterwards. */
static cJSON *make_commit(const struct recipient *to, const void *context)
{
    const struct run *run = context;
    if (to->node == to->set->nodes)
        return MSG_ENCODE(MSG_COMMIT);
    struct result row =
        row_from_tally(&run->tallies[to->node - to->set->nodes], clock_ns() - run->began);
    cJSON *json = result_to_json(&row);
    cJSON *frame = MSG_ENCODE(MSG_COMMIT, .commit.row = json);
    cJSON_Delete(json);
    result_close(&row);
    return frame;
}

static void warn_of_losses(struct report *report, const struct job *job,
                           const struct msg_committed *reply)
{
    if (reply->has_narrowed)
        report_warn(report,
                    "a mode was narrowed, so that no copy is open to more people than its source; "
                    "see %sucxtool-sync(1)",
                    job->sends_file_list ? "--exact-modes and " : "");
    if (reply->lacks_modes)
        report_warn(report, "the destination's file system keeps no modes or owners, so its mount "
                            "options decide who can read the copies");
    if (reply->lacks_times)
        report_warn(report, "the destination's file system keeps no times");
}

static void limit_disks(struct coordinator *coordinator, int64_t timeouts)
{
    const struct session_options *options = coordinator->all.options;
    if (options->has_many_hosts && options->timeout < NEVER / timeouts)
        coordinator->disk_limit = timeouts * options->timeout;
}

/* From here on, the failure of one receiver does not stop the others. */
static int commit_all(struct run *run, struct error *err)
{
    struct coordinator *coordinator = &run->coordinator;
    const struct job *job = &run->transfer->job;
    const size_t count = coordinator->all.count;
    run->tallies = xcalloc(count, sizeof(*run->tallies));
    for (size_t i = 1; i < count; i++)
        row_tally_open(&run->tallies[i], &coordinator->all, i, job, run->window.chunks);
    run->stage = STAGE_COMMITTING;
    coordinator->tolerates_loss = count > SIDE_COUNT;
    limit_disks(coordinator, COMMIT_DISK_TIMEOUTS);
    order_each(coordinator, &(const struct order){MSG_COMMIT, make_commit, run, NULL}, err);
    for (size_t i = 1; i < count; i++) {
        const struct message *reply = coordinator->all.nodes[i].replies;
        const bool is_done =
            coordinator->tolerates_loss ? reply->frame != NULL : err->kind == ERROR_NONE;
        if (is_done) {
            run->rows[i] = xmalloc(sizeof(struct result));
            *run->rows[i] = row_from_tally(&run->tallies[i], clock_ns() - run->began);
        }
        coordinator->members[i].ssh.may_be_merging =
            !is_done && job->sends_file_list && job->role == ROLE_PACK;
        row_tally_close(&run->tallies[i]);
    }
    free(run->tallies);
    FOR_EACH_NODE (node, &coordinator->all)
        for (size_t i = 0; i < node->reply_count && err->kind == ERROR_NONE; i++)
            if (node->replies[i].frame != NULL)
                warn_of_losses(coordinator->all.report, job, &node->replies[i].committed);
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
    late.kind = ERROR_PEER;
    for (size_t i = 1; i < coordinator->all.count; i++) {
        event_loop_send_error(&coordinator->loop, i, &late);
        channel_close(&coordinator->loop.connections[i].channel);
    }
}

/* Each receiver's path is the link from the node before it. */
static void warn_of_paths(const struct run *run)
{
    const struct node_set *set = &run->coordinator.all;
    for (size_t i = 1; i < set->count; i++) {
        struct node nodes[SIDE_COUNT];
        if (run->rows[i] == NULL)
            continue;
        const struct node_set link = pairs_select(set, i - 1, i, nodes);
        checks_path(&(const struct result_list){run->rows[i], 1}, &link);
    }
}

static void run_steps(struct run *run, struct error *err)
{
    struct coordinator *coordinator = &run->coordinator;
    const struct node_set *set = &coordinator->all;
    struct job *job = &run->transfer->job;
    const bool shows = run->transfer->shows_progress && !job_uses_terminal(job);
    run->rows = xcalloc(set->count, sizeof(struct result *));
    const struct msg_accepted *accepted = &set->nodes[SIDE_PEER].replies->accepted;
    /* The hosts of a chain leave it to the sender to find a stall. */
    coordinator->loop.ignores_idleness = job->policy.in_chain;
    limit_disks(coordinator, DISK_TIMEOUTS);
    run->in_place = accepted->terms.is_in_place;
    if (terms_apply(set, run->transfer, &run->receiver, err) != 0)
        return;
    terms_warn_of_stale(set->report, run->receiver.partial.stale);
    run->leases = job->policy.is_live ? collect_leases(run) : NULL;
    if (start_runners(run, err) == 0) {
        run->window = window_choose(coordinator, job, err);
        connect_runners(run, err);
    }
    cJSON_Delete(run->leases);
    if (err->kind != ERROR_NONE)
        return;
    report_flush_warnings(set->report);
    coordinator->loop.meter = meter_start(shows, job->size);
    run->began = clock_ns();
    if (move_in_rounds(run, err) == 0)
        commit_all(run, err);
    meter_stop(&coordinator->loop.meter);
    if (err->kind != ERROR_NONE)
        return;
    disconnect_runners(coordinator);
    warn_of_paths(run);
}

/* The changes may not fit in a frame, so a row gets them only after it was sent to the peer. */
static void add_changes(const struct job *job, struct result *const *rows, size_t count,
                        struct error *err)
{
    if (!job_has(job, JOB_CHANGES))
        return;
    FILE *changes = fd_reopen_stream(job->fd[JOB_CHANGES], "r");
    if (changes == NULL) {
        error_set(err, ERROR_SYSTEM, "cannot read the list of changes: %m");
        return;
    }
    for (size_t i = 0; i < count; i++) {
        struct result unseen = {0};
        row_read_changes(rows[i] != NULL ? rows[i] : &unseen, changes);
        result_close(&unseen);
    }
    fclose(changes);
}

static const char *how_to_resume(const struct transfer *transfer)
{
    return transfer->job.policy.skips_unchanged ? "run it again" : "run it again with --resume";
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
    const bool is_cut_off = transfer_is_cut_off(err);
    if (run->stage == STAGE_PREPARING || err->kind == ERROR_NONE || err->kind == ERROR_CHECK ||
        err->tells_state)
        return;
    if (run->in_place && (err->side == SIDE_LOCAL || is_cut_off))
        job_note_partly_written(err);
    if (!run->transfer->job.sends_file_list || !is_cut_off)
        return;
    if (run->stage >= STAGE_COMMITTING)
        explain_lost_commit(run, err);
    else if (!run->transfer->request.inventory.has_pipe)
        error_append(err, "; to send only the rest, %s", how_to_resume(run->transfer));
}

/* A host that has failed in the commit has told its state itself, unless it was lost. */
static void tell_state_of_host(const struct run *run, struct error *failure)
{
    if (failure->kind == ERROR_NONE || failure->tells_state || run->stage == STAGE_PREPARING)
        return;
    if (run->stage >= STAGE_COMMITTING)
        explain_lost_commit(run, failure);
    else
        error_append(failure, "; %s", commit_describe(&run->transfer->job, COMMIT_NONE));
    failure->tells_state = true;
}

static void describe_policy(struct msg_policy *to, const struct policy *from)
{
    POLICY_FIELDS(POLICY_COPY)
}

/* The one path of every transfer. `chain` is NULL for the one peer of the options. */
static void connect_and_run(struct run *run, struct chain *chain, struct report *report,
                            struct error *err)
{
    struct transfer *transfer = run->transfer;
    transfer->session->moves_chunks = true;
    transfer->session->is_small = window_is_small(&transfer->job);
    transfer->session->params.tuned |= !transfer->session->is_small;
    transfer->request.size = transfer->job.size;
    describe_policy(&transfer->request.policy, &transfer->job.policy);
    const struct msg_request request = {.transfer = transfer->request, .has_transfer = true};
    if (session_connect(&run->coordinator, chain, transfer->session, report, request, err) == 0 &&
        run->coordinator.all.count > 1)
        run_steps(run, err);
}

/* If this end was putting pulled files in place, it finishes that whatever else has failed. */
static void finish_commit(struct run *run, struct error *err)
{
    if (err->kind == ERROR_NONE)
        run->stage = STAGE_COMMITTED;
    if (run->transfer->request.sources == NULL || run->stage != STAGE_COMMITTING)
        return;
    const enum commit_state state = event_loop_finish_commit(&run->coordinator.loop);
    error_append(err, "; %s", commit_describe(&run->transfer->job, state));
    err->tells_state = true;
    if (state == COMMIT_DONE)
        run->stage = STAGE_COMMITTED;
}

int client_run(struct transfer *transfer, struct error *err)
{
    struct report *report = transfer->report;
    struct run run = {.transfer = transfer};
    struct result *row = NULL;
    struct checks checks;
    checks_open(&checks, report, &transfer->session->expected);
    checks_add_transfer(&checks, NULL);
    connect_and_run(&run, NULL, report, err);
    finish_commit(&run, err);
    if (run.rows != NULL && run.rows[SIDE_PEER] != NULL) {
        row = RECORD_ADD(&report->data, results);
        *row = *run.rows[SIDE_PEER];
        free(run.rows[SIDE_PEER]);
    }
    checks_close(&checks, &report->data.results, err);
    session_close(&run.coordinator, err);
    tell_what_is_left(&run, err);
    if (row != NULL)
        add_changes(&transfer->job, &row, 1, err);
    receiver_close(&run.receiver, &transfer->job, run.stage, err);
    free(run.rows);
    return live_conclude(report, err);
}

enum {
    LONG_SCAN_ENTRIES = 2000
};

struct scan_progress {
    const struct session_options *session;
    uint64_t entries;
    struct error *err;
};

/* The login then overlaps the rest of the scan. A short scan that fails never disturbs the host. */
static void log_in_if_long(void *context)
{
    struct scan_progress *progress = context;
    const struct session_options *session = progress->session;
    if (++progress->entries == LONG_SCAN_ENTRIES)
        ssh_start(&session->early_login->ssh, &session->early_login->channel, &session->ssh,
                  &session->address, false, progress->err);
}

int client_push(struct transfer *transfer, struct error *err)
{
    const struct transfer_options *options = transfer->options;
    struct session_options *session = transfer->session;
    struct report *report = transfer->report;
    struct job *job = &transfer->job;
    struct live_tree live = {0};
    const struct msg_inventory *inventory = &live.scanned.inventory;
    struct spare_login login = {0};
    struct scan_progress progress = {session, 0, err};
    const struct scan_heartbeat heartbeat = {log_in_if_long, &progress};
    session->early_login = session->ssh.enabled && options->hosts == NULL ? &login : NULL;
    transfer->live = &live;
    live_list(&live, &options->sources, job, report,
              session->early_login == NULL ? NULL : &heartbeat, err);
    const bool is_one_pipe = job->is_one_file && inventory->has_pipe;
    if (options->stripes > 1 && is_one_pipe)
        report_warn(report, "a pipe is read in order, so -P has no effect");
    if (job->policy.is_dry_run && inventory->has_pipe)
        report_warn(report, "a dry run does not read a pipe, so its bytes are not counted");
    job->stripes = is_one_pipe ? 1 : file_list_most_stripes(job, options->stripes);
    transfer->request.stripes = job->stripes;
    transfer->request.destination = options->destination;
    transfer->request.inventory = *inventory;
    if (scan_check_readable(report, err) == 0)
        (options->hosts != NULL ? many_hosts_run : client_run)(transfer, err);
    ssh_drop_spare(&login);
    session->early_login = NULL;
    transfer->live = NULL;
    live_close(&live);
    return live_conclude(report, err);
}

/* All hosts must take the data in the same form, so that each can pass it on. */
static void screen_host(const struct chain *chain, struct chain_host *host,
                        const struct message *accepted)
{
    const struct transfer *transfer = chain->context;
    const struct msg_terms *terms = &accepted->accepted.terms;
    if (!terms->wants_file_list || terms->stripes == 0 ||
        terms->stripes > transfer->request.stripes)
        msg_unexpected(accepted->frame, &host->failure);
    host->is_deferred = chain->may_defer && terms->has_other_writer;
}

int client_run_chain(struct transfer *transfer, struct chain *chain, struct report *report,
                     struct error *err)
{
    struct run run = {.transfer = transfer};
    transfer->job.stripes = (uint32_t)transfer->request.stripes;
    chain->screen = screen_host;
    chain->context = transfer;
    connect_and_run(&run, chain, report, err);
    for (size_t i = 1; i <= chain->count && run.stage >= STAGE_COMMITTING; i++) {
        struct chain_host *host = chain->hosts[i - 1];
        host->row = run.rows[i];
        if (host->row == NULL)
            error_copy(&host->failure, &run.coordinator.members[i].fault);
    }
    session_close(&run.coordinator, err);
    for (size_t i = 0; i < chain->count; i++)
        tell_state_of_host(&run, &chain->hosts[i]->failure);
    if (err->kind == ERROR_INTERRUPTED)
        tell_what_is_left(&run, err);
    if (run.stage >= STAGE_COMMITTING)
        add_changes(&transfer->job, run.rows + 1, chain->count, err);
    free(run.rows);
    return err->kind == ERROR_NONE ? 0 : -1;
}
