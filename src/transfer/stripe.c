#include "src/transfer/stripe.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/alloc.h"
#include "src/base/cpus.h"
#include "src/base/process.h"
#include "src/base/signals.h"
#include "src/cluster/interface.h"
#include "src/cluster/runner.h"
#include "src/fs/commit.h"
#include "src/fs/list_notes.h"
#include "src/fs/merge_plan.h"
#include "src/fs/metadata.h"
#include "src/fs/partial_dir.h"
#include "src/fs/shared_dirs.h"
#include "src/host/settings.h"
#include "src/measure/disturbance.h"
#include "src/transfer/blocks.h"
#include "src/transfer/io.h"
#include "src/transfer/live.h"

/* How each role moves its payload, and in which directions. */
static const struct role_move {
    stripe_step *move;
    bool sends, receives;
} roles[ROLE_COUNT] = {
    [ROLE_READ] = {streams_read, .sends = true},
    [ROLE_WRITE] = {streams_write, .receives = true},
    [ROLE_STREAM] = {streams_duplex, .sends = true, .receives = true},
    [ROLE_READ_RANGE] = {range_read, .sends = true},
    [ROLE_WRITE_RANGE] = {range_write, .receives = true},
    [ROLE_PACK] = {files_pack, .sends = true},
    [ROLE_UNPACK] = {files_unpack, .receives = true},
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
    if (open->has_numa_node)
        cpus_keep_to_node(open->numa_node, open->numa_neighbours);
    if ((!job->fixes_memory && memory_parse(open->placement.memory, &choice, err) != 0) ||
        memory_open(&stripe->memory, choice, err) != 0)
        return -1;
    return worker_open(&stripe->worker, &options, err);
}

static int handle_open_stripe(void *role, const struct message *order, struct error *err)
{
    struct runner *runner = role;
    struct stripe *stripe = &own_stripe;
    const struct msg_open_stripe *open = &order->open_stripe;
    struct copy_loop *loop = &stripe->loop;
    const struct job *job = stripe->job;
    const bool has_answers = job->policy.resumes || job_selects(job);
    const struct copy_loop_options first = {open, &stripe->worker, &stripe->memory,
                                            .sends = roles[job->role].sends || has_answers,
                                            .receives = roles[job->role].receives || has_answers};
    const struct copy_loop_options next = {
        open,          &stripe->worker,        &stripe->memory, .is_next = true,
        .sends = true, .receives = has_answers};
    loop->most_bytes_per_s = open->most_bytes_per_s >= 1 ? open->most_bytes_per_s : 0;
    stripe->leases = texts_from_json(open->leases);
    loop->onward = open->has_next ? &stripe->next.ring : NULL;
    if (open_worker(runner, open, err) != 0 || copy_loop_open(loop, &first, err) != 0 ||
        (open->has_next && copy_loop_open(&stripe->next, &next, err) != 0) ||
        gpu_staging_open(&loop->staging, &stripe->worker, &stripe->memory, open->placement.staged,
                         open->chunk_size, err) != 0)
        return -1;
    return runner_reply_opened(runner, &stripe->worker, chunk_ring_exposed(&loop->ring),
                               &stripe->memory, err);
}

static int handle_connect(void *role, const struct message *order, struct error *err)
{
    struct runner *runner = role;
    struct stripe *stripe = &own_stripe;
    struct copy_loop *next = stripe->loop.onward != NULL ? &stripe->next : NULL;
    copy_loop_connect(&stripe->loop, next, &order->connect, err);
    tcp_sockets_after_connect(stripe->job);
    runner->state = RUNNER_CONNECTED;
    runner->worker = &stripe->worker;
    return err->kind == ERROR_NONE ? 0 : -1;
}

static const char probes_label[] = "the list of probes";
static const char doubts_label[] = "the list of files to compare";
static const char wanted_label[] = "the list of wanted files";
static const char changes_label[] = "the list of changes";
static const char misses_label[] = "the list of missed files";

/* The files whose contents are compared, because some receiver cannot tell by their times. */
struct doubts {
    uint8_t *marks; /* by serial */
    size_t count;
    struct digest *digests; /* of this end's files, in the order of the marks */
};

/* Returns a zeroed byte for each entry of the full list. */
static uint8_t *allocate_marks(const struct job *job)
{
    return xcalloc(job->entries + 1, 1);
}

/* The sender's side of an answer. In a chain, it tells all receivers what any of them has said. */
static int gather_marks(struct stripe *stripe, uint8_t *marks, const char *label, struct error *err)
{
    const size_t size = stripe->job->entries + 1;
    if (scratch_receive_array(&stripe->loop, marks, size, label, err) != 0)
        return -1;
    return stripe->job->policy.in_chain ? scratch_send_array(&stripe->loop, marks, size, err) : 0;
}

/* A receiver's side. Afterwards `marks`, which starts zeroed, has the bits of all receivers. */
static int share_marks(struct stripe *stripe, const uint8_t *own, uint8_t bits, uint8_t *marks,
                       const char *label, struct error *err)
{
    const size_t size = stripe->job->entries + 1;
    if (stripe->loop.onward != NULL &&
        scratch_receive_array(&stripe->next, marks, size, label, err) != 0)
        return -1;
    for (size_t i = 0; i < size; i++)
        marks[i] |= own[i] & bits;
    if (scratch_send_array(&stripe->loop, marks, size, err) != 0)
        return -1;
    return stripe->job->policy.in_chain
               ? scratch_receive_array(&stripe->loop, marks, size, label, err)
               : 0;
}

/*
 * The sender has no `survey`. A receiver reads only the files that it doubts itself. One that it
 * cannot read keeps a zero digest, and so is sent again. So does a source of a live tree.
 */
static int digest_files(const struct job *job, const struct survey *survey, struct doubts *doubts,
                        struct error *err)
{
    for (uint64_t serial = 1; serial <= job->entries; serial++)
        doubts->count += doubts->marks[serial] != 0;
    if (doubts->count == 0)
        return 0;
    doubts->digests = xcalloc(doubts->count, sizeof(struct digest));
    const bool is_source = survey == NULL;
    struct parent_dirs dirs =
        is_source ? parent_dirs_of_sources(job) : (struct parent_dirs){.root = job->fd[JOB_TARGET]};
    struct cursor *cursor = cursor_open_full(job, err);
    struct checksum checksum = {0};
    for (size_t i = 0;
         err->kind == ERROR_NONE && i < doubts->count && cursor_next(cursor, err) > 0;) {
        struct error unreadable = {0};
        if (cursor->leaving || doubts->marks[cursor->serial] == 0)
            continue;
        const bool is_doubted = is_source || (survey->findings[cursor->serial] & IN_DOUBT) != 0;
        if (is_doubted &&
            source_file_digest(&dirs, cursor, &checksum, is_source,
                               is_source && !job->policy.is_live ? err : &unreadable) == 0)
            doubts->digests[i] = checksum_digest(&checksum);
        i++;
    }
    checksum_close(&checksum);
    parent_dirs_close(&dirs);
    cursor_close(cursor);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static int compare_digests(struct stripe *stripe, const struct doubts *doubts, struct error *err)
{
    uint8_t *findings = stripe->selection.survey.findings;
    struct digest *source = xcalloc(doubts->count, sizeof(*source));
    const int result = scratch_receive_array(&stripe->loop, source, doubts->count * sizeof(*source),
                                             "the list of checksums", err);
    for (size_t serial = 1, i = 0; result == 0 && i < doubts->count; serial++) {
        if (doubts->marks[serial] == 0)
            continue;
        if (!digest_equals(doubts->digests[i], (struct digest){0}) &&
            digest_equals(doubts->digests[i], source[i]))
            findings[serial] |= SAME_CONTENTS;
        i++;
    }
    free(source);
    return result;
}

/* All ends read the files in doubt at the same time. The sender has no `survey`. */
static int settle_doubts(struct stripe *stripe, const struct survey *survey, struct error *err)
{
    struct doubts doubts = {.marks = allocate_marks(stripe->job)};
    int result = survey == NULL ? gather_marks(stripe, doubts.marks, doubts_label, err)
                                : share_marks(stripe, survey->findings, IN_DOUBT, doubts.marks,
                                              doubts_label, err);
    if (result == 0)
        result = digest_files(stripe->job, survey, &doubts, err);
    if (result == 0 && doubts.count > 0)
        result = survey == NULL ? scratch_send_array(&stripe->loop, doubts.digests,
                                                     doubts.count * sizeof(struct digest), err)
                                : compare_digests(stripe, &doubts, err);
    free(doubts.marks);
    free(doubts.digests);
    return result;
}

/* A dry run puts no probes, as it changes nothing. */
static bool looks_for_shared(const struct job *job)
{
    return job->policy.is_live && !job->policy.is_dry_run;
}

static bool has_probes(const struct job *job, const uint8_t *marks)
{
    return memchr(marks, 1, job->entries + 1) != NULL;
}

/* The sender's side of shared_dirs.h. */
static int answer_probes(struct stripe *stripe, struct error *err)
{
    const struct job *job = stripe->job;
    uint8_t *marks = allocate_marks(job);
    if (gather_marks(stripe, marks, probes_label, err) == 0 && has_probes(job, marks)) {
        FILE *seen = scratch_open(err);
        if (seen != NULL && shared_dirs_look(job, marks, seen, err) == 0 &&
            scratch_rewind(seen, err) == 0)
            scratch_send(&stripe->loop, fileno(seen), err);
        if (seen != NULL)
            fclose(seen);
    }
    free(marks);
    return err->kind == ERROR_NONE ? 0 : -1;
}

/* A receiver's side. */
static int leave_out_shared(struct stripe *stripe, struct job *job, struct error *err)
{
    uint8_t *own = allocate_marks(job);
    uint8_t *all = allocate_marks(job);
    if (shared_dirs_probe(job, own, err) == 0 &&
        share_marks(stripe, own, 1, all, probes_label, err) == 0 && has_probes(job, all)) {
        FILE *seen = scratch_open(err);
        if (seen != NULL && scratch_receive(&stripe->loop, fileno(seen), FILE_LIST_MAX_BYTES,
                                            probes_label, err) == 0)
            shared_dirs_leave_out(job, own, seen, err);
        if (seen != NULL)
            fclose(seen);
    }
    if (has_probes(job, own))
        shared_dirs_remove_probes(job, own, err);
    free(own);
    free(all);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static int offer_files(struct stripe *stripe, struct error *err)
{
    const struct job *job = stripe->job;
    struct copy_loop *loop = &stripe->loop;
    if (!job_selects(job))
        return job->sends_file_list ? scratch_send(loop, job->fd[JOB_FILE_LIST], err) : 0;
    if ((stripe->leases.count > 0 &&
         list_notes_add_own_sources(job->fd[JOB_FULL_LIST], stripe->leases.each,
                                    stripe->leases.count, err) != 0) ||
        list_notes_add_clock(job->fd[JOB_FULL_LIST], err) != 0 ||
        scratch_send(loop, job->fd[JOB_FULL_LIST], err) != 0 ||
        (looks_for_shared(job) && answer_probes(stripe, err) != 0) ||
        settle_doubts(stripe, NULL, err) != 0)
        return -1;
    uint8_t *wanted = allocate_marks(job);
    int result = gather_marks(stripe, wanted, wanted_label, err);
    if (result == 0)
        result = selection_write_list(job, wanted, NULL, err);
    free(wanted);
    if (result != 0 || !job->policy.lists_changes)
        return result;
    return scratch_receive(loop, job->fd[JOB_CHANGES], FILE_LIST_MAX_BYTES, changes_label, err);
}

static int send_changes(struct stripe *stripe, struct error *err)
{
    const int changes = stripe->job->fd[JOB_CHANGES];
    if (stripe->loop.onward != NULL &&
        scratch_receive(&stripe->next, changes, FILE_LIST_MAX_BYTES, changes_label, err) != 0)
        return -1;
    return scratch_send(&stripe->loop, changes, err);
}

/*
 * Under the merge lock, the target is not half merged. So a selection that is complete by then, and
 * has nothing to do or to wait for, needs no second look. The lock is not held while another host
 * is awaited, which may need it too. A dry run has no partial directory, and so no lease for a
 * lock.
 */
static int look_at_target(struct selection *selection, const struct job *job, struct error *err)
{
    const int lock = job->policy.is_dry_run ? -1 : merge_lock_take(job, err);
    if (err->kind == ERROR_NONE && survey_make(&selection->survey, job, job->entries, err) == 0 &&
        selection->survey.doubts == 0 && selection_make(selection, job, err) == 0)
        selection->is_proved = !selection->has_work && !job->policy.in_chain;
    if (lock >= 0) {
        merge_lock_release(job);
        close(lock);
    }
    return err->kind == ERROR_NONE ? 0 : -1;
}

static int select_files(struct stripe *stripe, struct error *err)
{
    const struct job *job = stripe->job;
    struct selection *selection = &stripe->selection;
    if (look_at_target(selection, job, err) != 0 ||
        settle_doubts(stripe, &selection->survey, err) != 0)
        return -1;
    if (selection->survey.doubts > 0 && selection_make(selection, job, err) != 0)
        return -1;
    uint8_t *wanted = allocate_marks(job);
    int result = share_marks(stripe, selection->wanted, UINT8_MAX, wanted, wanted_label, err);
    if (result == 0)
        result = selection_write_list(job, wanted, selection, err);
    free(wanted);
    return result == 0 && job->policy.lists_changes ? send_changes(stripe, err) : result;
}

static int take_file_list(struct stripe *stripe, struct error *err)
{
    struct job *job = &stripe->loop.shm->job;
    const int list = job->fd[job_selects(job) ? JOB_FULL_LIST : JOB_FILE_LIST];
    if (scratch_receive(&stripe->loop, list, file_list_limit(job), "the list of files", err) != 0 ||
        list_notes_take(job, list, err) != 0)
        return -1;
    if (!job_selects(job))
        return 0;
    if (looks_for_shared(job) && leave_out_shared(stripe, job, err) != 0)
        return -1;
    return select_files(stripe, err) != 0 ? -1 : file_list_count(job, &job->size, err);
}

/* The receivers learn what has arrived. Then all ends forget the lists of the last round. */
static int end_round(struct stripe *stripe, struct error *err)
{
    const struct job *job = stripe->job;
    const int misses = job->fd[JOB_MISSES];
    selection_start_over(&stripe->selection, job);
    if (job->role == ROLE_PACK)
        scratch_send(&stripe->loop, misses, err);
    else if (scratch_receive(&stripe->loop, misses, FILE_LIST_MAX_BYTES, misses_label, err) == 0 &&
             live_find_arrived(job, &stripe->selection.arrived, err) == 0)
        scratch_empty(job->fd[JOB_FULL_LIST], err);
    if (job->policy.lists_changes)
        scratch_empty(job->fd[JOB_CHANGES], err);
    return scratch_empty(misses, err);
}

/* The first stripes of the ends agree on the files that are to move. */
static int agree_on_files(struct stripe *stripe, struct error *err)
{
    const struct job *job = stripe->job;
    if (stripe->is_later_round && end_round(stripe, err) != 0)
        return -1;
    if (job->role == ROLE_PACK)
        return offer_files(stripe, err);
    if (job->role != ROLE_UNPACK)
        return 0;
    if (job->sends_file_list && take_file_list(stripe, err) != 0)
        return -1;
    if (job->policy.is_dry_run)
        return layout_check(job, err);
    if (layout_prepare(job, err) != 0)
        return -1;
    const bool deletes_now = job->policy.deletes_first && stripe->selection.deletions.count > 0;
    return deletes_now ? commit_deletions(job, &stripe->selection, err) : 0;
}

/* Work on files never counts as a stall, however long it takes. */
static int take_step(struct runner *runner, stripe_step *step, struct error *err)
{
    runner->shm->busy_until = NEVER;
    const int result = step == NULL ? 0 : step(&own_stripe, err);
    runner->shm->is_idle = true;
    return result;
}

static int begin_later_round(struct runner *runner, const struct message *order, struct error *err)
{
    struct job *job = &runner->shm->job;
    if (!job->policy.is_live || order->prepare.entries > FILE_LIST_MAX_ENTRIES)
        return msg_unexpected(order->frame, err);
    if (job->new_name[0] != '\0' && order->prepare.entries > 1)
        return fail(err, ERROR_UNSETTLED, "the source has become a directory during the transfer");
    job->entries = order->prepare.entries;
    job->has_partial_data = true;
    job->holds_deletions = false;
    runner->shm->has_moved = false;
    own_stripe.is_later_round = true;
    own_stripe.misses = 0;
    return 0;
}

static int handle_prepare(void *role, const struct message *order, struct error *err)
{
    struct runner *runner = role;
    if (runner->state == RUNNER_MOVED && begin_later_round(runner, order, err) != 0)
        return -1;
    runner->state = RUNNER_PREPARED;
    return take_step(runner, own_stripe.index == 0 ? agree_on_files : NULL, err);
}

/* The last arrival has no mark, so that the time of the commit falls into the stretch before it. */
static cJSON *pack_marks(const struct copy_loop *loop, int64_t start)
{
    cJSON *marks = cJSON_CreateArray();
    FOR_EACH (arrival, &loop->arrivals) {
        if (arrival->bytes == loop->received.bytes)
            break;
        cJSON_AddItemToArray(marks, cJSON_CreateNumber((double)arrival->bytes));
        cJSON_AddItemToArray(marks, cJSON_CreateNumber((double)(arrival->at - start)));
    }
    return marks;
}

static void reply_moved(struct runner *runner, int64_t cpu_ns,
                        const struct disturbance_watch *watch)
{
    struct stripe *stripe = &own_stripe;
    struct copy_loop *loop = &stripe->loop;
    const struct digest_text digest =
        digest_format(stripe->has_file_digest ? stripe->file_digest : loop->sent.digest);
    const bool has_digest = stripe->has_file_digest || stripe->job->stripes == 1;
    const struct selection_totals *selected = &stripe->selection.totals;
    struct route route;
    char cpus[CPUS_TEXT_SIZE];
    chunk_ring_describe(loop->onward != NULL ? loop->onward : &loop->ring, &route);
    cJSON *transports = NULL;
    cJSON *latency = msg_pack_histogram(&loop->latency_ns);
    cJSON *marks = pack_marks(loop, watch->began);
    runner->reply =
        MSG_ENCODE(MSG_MOVED, .moved = {.route = runner_describe_route(runner, &route, &transports),
                                        .bytes = stripe->sent - stripe->flag_bytes,
                                        .misses = stripe->misses,
                                        .messages = loop->sent.messages,
                                        .digest = has_digest ? digest.text : "",
                                        .latency_ns = latency,
                                        .cpu_ns = (uint64_t)cpu_ns,
                                        .written = stripe->written,
                                        .kept = stripe->kept,
                                        .holes = stripe->holes,
                                        .needed_bytes = selected->needed_bytes,
                                        .skipped_files = selected->skipped_files,
                                        .deleted = selected->deleted,
                                        .received = loop->received.bytes,
                                        .marks = marks,
                                        .cpus = cpus_current(cpus),
                                        .disturbance = disturbance_watch_end(watch)});
    cJSON_Delete(marks);
    cJSON_Delete(transports);
    cJSON_Delete(latency);
}

/* A dry run still ends its payload, so that its row has a transport and no leftover figures. */
static int move_nothing(struct stripe *stripe, struct error *err)
{
    uint8_t none = 0;
    return roles[stripe->job->role].sends
               ? scratch_send_array(&stripe->loop, &none, 0, err)
               : scratch_receive_array(&stripe->loop, &none, 0, "a dry run's payload", err);
}

static int handle_move(void *role, const struct message *order, struct error *err)
{
    (void)order;
    struct runner *runner = role;
    struct stripe *stripe = &own_stripe;
    const struct disturbance_watch watch = disturbance_watch_start();
    const int64_t cpu_before = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    struct job *job = &runner->shm->job;
    const bool is_real = !job->policy.is_dry_run;
    /* The first stripe has replaced the list since this runner started. */
    if ((job_selects(job) && stripe->index > 0 && file_list_count(job, &job->size, err) != 0) ||
        (job->policy.resumes && is_real && take_step(runner, agree_on_blocks, err) != 0))
        return -1;
    stripe->loop.is_payload = true;
    /* A get keeps its route: it may have started already, and it fetches only payload. */
    if (job_mode(job)->flow != FLOW_READS)
        chunk_ring_forget_route(&stripe->loop.ring);
    chunk_ring_forget_route(&stripe->next.ring);
    if (take_step(runner, is_real ? roles[job->role].move : move_nothing, err) != 0)
        return -1;
    stripe->sent += stripe->loop.sent.bytes;
    runner->state = RUNNER_MOVED;
    runner->shm->has_moved = true;
    reply_moved(runner, clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_before, &watch);
    return 0;
}

static int commit(struct stripe *stripe, struct error *err)
{
    /* A service manager or a scheduler signals every process. Only the parent may stop a commit. */
    signals_ignore();
    return commit_files(stripe->job, &stripe->selection, &stripe->loop.shm->commit, err);
}

/* The first stripe commits for all. Each has moved and checked its share by now. */
static int handle_commit(void *role, const struct message *order, struct error *err)
{
    (void)order;
    struct runner *runner = role;
    runner->state = RUNNER_COMMITTED;
    const bool commits = own_stripe.index == 0 && own_stripe.job->role == ROLE_UNPACK &&
                         !own_stripe.job->policy.is_dry_run;
    if (take_step(runner, commits ? commit : NULL, err) != 0)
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

/* Each order comes in turn. Only a live tree may be prepared and moved more than once. */
static const struct msg_handler transfer_orders[] = {
    {MSG_DESCRIBE, RUNNER_NEW, handle_describe},
    {MSG_OPEN_STRIPE, RUNNER_NEW | RUNNER_DESCRIBED, handle_open_stripe},
    {MSG_CONNECT, RUNNER_OPEN, handle_connect},
    {MSG_PREPARE, RUNNER_CONNECTED | RUNNER_MOVED, handle_prepare},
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
    texts_close(&stripe->leases);
    chunk_ring_close(&stripe->loop.ring);
    chunk_ring_close(&stripe->next.ring);
    endpoint_close(&stripe->loop.endpoint);
    endpoint_close(&stripe->next.endpoint);
    gpu_staging_close(&stripe->loop.staging);
    worker_close(&stripe->worker);
    memory_close(&stripe->memory);
}

static void count_step(void *shm)
{
    atomic_fetch_add_explicit(&((struct runner_shm *)shm)->progress, 1, memory_order_relaxed);
}

void transfer_runner_start(struct runner *runner)
{
    struct stripe *stripe = &own_stripe;
    struct runner_shm *shm = runner->shm;
    runner->orders = transfer_orders;
    runner->close = close_runner;
    stripe->job = &shm->job;
    stripe->index = shm->index;
    stripe->loop.shm = stripe->next.shm = shm;
    process_watch_steps(count_step, shm);
    /* Past `ulimit -f`, a write then fails with a cause that can be named. */
    signal(SIGXFSZ, SIG_IGN);
    /* What is hidden must stay open to its owner. It gets its real mode later. */
    if (stripe->job->role == ROLE_UNPACK)
        umask(077);
}
