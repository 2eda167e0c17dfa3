#include "src/control/server_transfer.h"

int server_transfer_start(struct server_transfer *transfer, const cJSON *frame, struct job **job,
                          struct error *err)
{
    *job = NULL;
    if (!json_flag(frame, "transfer"))
        return transfer->started ? frame_unexpected(frame, err) : 0;
    if (transfer->admission.job.role == ROLE_NONE || transfer->started ||
        json_count(frame, "count") != transfer->admission.job.stripes)
        return frame_unexpected(frame, err);
    transfer->started = true;
    *job = &transfer->admission.job;
    return 0;
}

int server_transfer_see_order(struct server_transfer *transfer, const cJSON *order,
                              struct error *err)
{
    transfer->moving |= transfer->started && frame_is(order, "move");
    if (!transfer->started || !frame_is(order, "commit"))
        return 0;
    if (transfer->stripes_done != transfer->admission.job.stripes)
        return frame_unexpected(order, err);
    transfer->committing = true;
    if (transfer->row == NULL && cJSON_IsObject(json_get(order, "row")))
        transfer->row = cJSON_Duplicate(json_get(order, "row"), true);
    return 0;
}

void server_transfer_see_reply(struct server_transfer *transfer, size_t runner, const cJSON *reply)
{
    transfer->stripes_done += json_get(reply, "received") != NULL;
    if (transfer->committing && json_get(reply, "committed") != NULL)
        transfer->has_confirmed[runner] = true;
    if (!json_flag(reply, "committed"))
        return;
    transfer->committed = true;
    /* It is gone before the client hears of success. */
    partial_dir_close(&transfer->admission.partial, &transfer->admission.job, PARTIAL_REMOVE);
}

/* Everything has arrived and been checked, so the commit goes on without the client. */
static void commit_alone(struct server_transfer *transfer, struct end *end)
{
    struct error failure = {0};
    struct event event;
    channel_close(&end->control);
    while (!transfer->committed && end_await(end, -1, &event, &failure) == 0) {
        server_transfer_see_reply(transfer, event.runner, event.frame);
        cJSON_Delete(event.frame);
    }
}

/* The client gets the replies that the runners would have sent, and so learns of its success. */
static void confirm_commit(struct server_transfer *transfer, struct end *end)
{
    transfer->committed = true;
    for (size_t runner = 0; runner < transfer->admission.job.stripes && end->control.is_open;
         runner++) {
        if (transfer->has_confirmed[runner])
            continue;
        cJSON *reply = frame_new("done");
        json_set_count(reply, "runner", runner);
        json_set_flag(reply, "committed", runner == 0);
        channel_send(&end->control, reply, 0, &(struct error){0});
    }
}

static const char *describe_target(const struct server_transfer *transfer, enum commit_state state)
{
    if (transfer->committed)
        return "every file had arrived, and is in place";
    if (state == COMMIT_UNSYNCED)
        return "every file is in place, but may not be on the disk";
    if (partial_dir_is_merging(&transfer->admission.job))
        return "the merge is unfinished, so some files are old and some new; to finish it, send "
               "them again with --resume";
    if (state == COMMIT_UNFINISHED)
        return "either every file is in place or none is";
    return transfer->committing ? "no file was changed" : NULL;
}

void server_transfer_settle(struct server_transfer *transfer, struct end *end,
                            struct report *report, struct error *outcome)
{
    const bool has_files = transfer->admission.job.role == ROLE_UNPACK;
    if (outcome->kind == ERROR_NONE || outcome->kind == ERROR_CHECK)
        return;
    if (outcome->kind == ERROR_PEER && transfer->committing && !transfer->committed &&
        end->runners.death == DEATH_NONE && !end->stalled)
        commit_alone(transfer, end);
    const enum commit_state state = end_finish_commit(end);
    if (state == COMMIT_DONE)
        confirm_commit(transfer, end);
    if (transfer->committed && cJSON_GetArraySize(report->results) == 0 && transfer->row != NULL)
        cJSON_AddItemToArray(report->results, cJSON_Duplicate(transfer->row, true));
    if (transfer->committed && (outcome->kind == ERROR_PEER || end->runners.death != DEATH_NONE)) {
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
    const struct partial_dir partial = admission->partial;
    const char *place = admission->job.output_label;
    const bool cut_off = outcome->kind == ERROR_PEER || outcome->kind == ERROR_INTERRUPTED ||
                         (outcome->kind != ERROR_NONE && runners->death != DEATH_NONE);
    /* After a full disk, above all, nobody wants a hidden file unless they asked for it. */
    const bool wanted =
        !transfer->committed && (admission->job.resumes || (admission->resumable && cut_off));
    const enum partial_fate fate = wanted ? PARTIAL_KEEP : PARTIAL_REMOVE;
    if (partial_dir_close(&admission->partial, &admission->job,
                          transfer->moving ? fate : PARTIAL_UNTOUCHED))
        error_append(outcome, "; what has arrived is kept in %s%s%s%s, for 'send --resume'", place,
                     place[0] == '\0' ? "" : "/", partial.home, partial.name);
    if ((cut_off || (outcome->kind != ERROR_NONE && outcome->side == SIDE_PEER)) &&
        transfer->moving && admission->job.role == ROLE_WRITE_RANGE && !transfer->committed)
        job_note_partly_written(outcome);
    job_close(&admission->job);
    cJSON_Delete(transfer->row);
}
