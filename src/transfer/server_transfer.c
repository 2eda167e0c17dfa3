#include "src/transfer/server_transfer.h"

#include <stdlib.h>

#include "lib/clock.h"

struct msg_terms server_transfer_terms(const struct admission *admission,
                                       const struct memory_text *memory)
{
    const struct job *job = &admission->job;
    struct msg_terms terms = {
        .stripes = job->stripes,
        .size = job->size,
        .memory = job->fixes_memory ? memory->text : NULL,
        .wants_file_list = job->sends_file_list,
        .resumes = job->resumes,
        .is_in_place = job->role == ROLE_WRITE_RANGE,
        .has_other_writer = admission->receiver.partial.has_other_writer,
        .no_such_region = admission->may_be_typo,
        .unfinished_merge = partial_dir_is_merging(job),
        .takes_holes = job->has_holes,
        .encryption = admission->encryption,
        .has_offer = job->role == ROLE_PACK,
        .has_input = job->role == ROLE_READ_RANGE,
    };
    if (terms.has_input)
        terms.input = offer_describe_input(job);
    if (terms.has_offer) {
        offer_describe(&terms.offer, job, &admission->scanned);
        terms.warnings = admission->report->warnings;
        terms.unreadable = json_get(admission->report->root, "unreadable");
    }
    return terms;
}

int server_transfer_start(struct server_transfer *transfer, const struct message *message,
                          struct job **job, struct error *err)
{
    *job = message->start.has_job ? &transfer->admission.job : NULL;
    if (transfer->started ||
        (*job != NULL && ((*job)->role == ROLE_NONE || message->start.count != (*job)->stripes)))
        return msg_unexpected(message->frame, err);
    transfer->started = *job != NULL;
    return 0;
}

int server_transfer_see_order(struct server_transfer *transfer, size_t runner, cJSON *order,
                              struct error *err)
{
    struct message commit;
    if (!transfer->started || runner >= transfer->admission.job.stripes)
        return 0;
    if (transfer->pending[runner] != MSG_NONE)
        return msg_unexpected(order, err);
    transfer->pending[runner] = msg_is(order, MSG_MOVE)     ? MSG_MOVE
                                : msg_is(order, MSG_COMMIT) ? MSG_COMMIT
                                                            : MSG_DONE;
    transfer->moving |= transfer->pending[runner] == MSG_MOVE;
    if (transfer->pending[runner] != MSG_COMMIT)
        return 0;
    if (transfer->stripes_done != transfer->admission.job.stripes)
        return msg_unexpected(order, err);
    if (msg_decode(&commit, MSG_COMMIT, order, err) != 0)
        return -1;
    transfer->committing = true;
    if (transfer->row == NULL)
        transfer->row = cJSON_Duplicate(commit.commit.row, true);
    return 0;
}

void server_transfer_see_reply(struct server_transfer *transfer, size_t runner)
{
    if (!transfer->started)
        return;
    const enum msg_type order = transfer->pending[runner];
    transfer->pending[runner] = MSG_NONE;
    transfer->stripes_done += order == MSG_MOVE;
    transfer->has_confirmed[runner] |= order == MSG_COMMIT;
    if (order != MSG_COMMIT || runner != 0)
        return;
    transfer->committed = true;
    /* It is gone before the client hears of success. */
    receiver_close(&transfer->admission.receiver, &transfer->admission.job, PARTIAL_REMOVE, true);
}

/* Everything has arrived and been checked, so the commit goes on without the client. */
static void commit_alone(struct server_transfer *transfer, struct event_loop *loop)
{
    struct event event = {0};
    channel_close(&loop->connections->channel);
    loop->connections->is_watched = false;
    while (transfer->pending[0] == MSG_COMMIT && event.kind != EVENT_RUNNER_FAILED &&
           event_loop_stalled_for(loop, &loop->own) < loop->silence_limit &&
           event_loop_wait(loop, NULL, 0, NEVER, &event, &(struct error){0}) == 0) {
        if (event.kind == EVENT_REPLY)
            server_transfer_see_reply(transfer, event.index);
        cJSON_Delete(event.frame);
    }
}

/* The client gets the replies that the runners would have sent, and so learns of its success. */
static void confirm_commit(struct server_transfer *transfer, struct event_loop *loop)
{
    transfer->committed = true;
    for (size_t runner = 0; runner < transfer->admission.job.stripes; runner++) {
        if (transfer->has_confirmed[runner])
            continue;
        cJSON *reply = MSG_ENCODE(MSG_COMMITTED);
        json_set_count(reply, "runner", runner);
        event_loop_send(loop, 0, reply);
    }
}

static const char *describe_target(const struct server_transfer *transfer, enum commit_state state)
{
    const struct job *job = &transfer->admission.job;
    if (!transfer->committed && !transfer->committing && !partial_dir_is_merging(job))
        return NULL;
    return commit_describe(job, transfer->committed ? COMMIT_DONE : state);
}

void server_transfer_settle(struct server_transfer *transfer, struct event_loop *loop,
                            struct report *report, struct error *outcome)
{
    const bool has_files = transfer->admission.job.role == ROLE_UNPACK;
    const bool has_died = loop->runners.has_died;
    if (outcome->kind == ERROR_NONE || outcome->kind == ERROR_CHECK)
        return;
    if (outcome->kind == ERROR_PEER && transfer->committing && !transfer->committed && !has_died &&
        outcome->cause != CAUSE_STALLED)
        commit_alone(transfer, loop);
    const enum commit_state state = event_loop_finish_commit(loop);
    if (state == COMMIT_DONE)
        confirm_commit(transfer, loop);
    if (transfer->committed && cJSON_GetArraySize(report->results) == 0 && transfer->row != NULL)
        cJSON_AddItemToArray(report->results, cJSON_Duplicate(transfer->row, true));
    if (transfer->committed && (outcome->kind == ERROR_PEER || has_died)) {
        report_warn(report, "the transfer was complete, and then: %s", outcome->message);
        *outcome = (struct error){0};
    } else if (has_files && describe_target(transfer, state) != NULL) {
        error_append(outcome, "; %s", describe_target(transfer, state));
        outcome->tells_state = true;
    }
}

void server_transfer_close(struct server_transfer *transfer, const struct runner_set *runners,
                           struct error *outcome)
{
    struct admission *admission = &transfer->admission;
    struct receiver *receiver = &admission->receiver;
    const struct partial_dir partial = receiver->partial;
    const char *place = admission->job.output_label;
    const bool cut_off = outcome->kind == ERROR_PEER || outcome->kind == ERROR_INTERRUPTED ||
                         (outcome->kind != ERROR_NONE && runners->has_died);
    /* After a full disk, above all, nobody wants a hidden file unless they asked for it. */
    const bool is_others_fault = cut_off || (admission->job.resumes && outcome->side == SIDE_PEER);
    const bool wanted = !transfer->committed &&
                        (receiver->keeps_always || (receiver->is_resumable && is_others_fault));
    const enum partial_fate fate = wanted ? PARTIAL_KEEP : PARTIAL_REMOVE;
    if (receiver_close(receiver, &admission->job, transfer->moving ? fate : PARTIAL_UNTOUCHED,
                       transfer->committed))
        error_append(outcome, "; what has arrived is kept in %s%s%s%s, for %s", place,
                     place[0] == '\0' ? "" : "/", partial.home, partial.name,
                     admission->job.selecting.skips_unchanged ? "the next run" : "'send --resume'");
    if ((cut_off || (outcome->kind != ERROR_NONE && outcome->side == SIDE_PEER)) &&
        transfer->moving && admission->job.role == ROLE_WRITE_RANGE && !transfer->committed)
        job_note_partly_written(outcome);
    job_close(&admission->job);
    free(admission->scanned.skipped);
    cJSON_Delete(transfer->row);
}
