#include "src/serve/errand.h"

int errand_start(struct errand *errand, const cJSON *frame, struct job **job, struct error *err)
{
    *job = NULL;
    if (!json_flag(frame, "transfer"))
        return errand->started ? frame_unexpected(frame, err) : 0;
    if (errand->admission.job.role == ROLE_NONE || errand->started ||
        json_count(frame, "count") != errand->admission.job.lanes)
        return frame_unexpected(frame, err);
    errand->started = true;
    *job = &errand->admission.job;
    return 0;
}

int errand_see_order(struct errand *errand, const cJSON *order, struct error *err)
{
    errand->moving |= errand->started && frame_is(order, "move");
    if (!errand->started || !frame_is(order, "commit"))
        return 0;
    if (errand->lanes_done != errand->admission.job.lanes)
        return frame_unexpected(order, err);
    errand->committing = true;
    if (errand->row == NULL && cJSON_IsObject(json_get(order, "row")))
        errand->row = cJSON_Duplicate(json_get(order, "row"), true);
    return 0;
}

void errand_see_reply(struct errand *errand, size_t runner, const cJSON *reply)
{
    errand->lanes_done += json_get(reply, "received") != NULL;
    if (errand->committing && json_get(reply, "committed") != NULL)
        errand->has_confirmed[runner] = true;
    if (!json_flag(reply, "committed"))
        return;
    errand->committed = true;
    /* It is gone before the client hears of success. */
    partial_dir_close(&errand->admission.partial, &errand->admission.job, PARTIAL_REMOVE);
}

/* Everything has arrived and been checked, so the commit goes on without the client. */
static void commit_alone(struct errand *errand, struct end *end)
{
    struct error failure = {0};
    struct event event;
    channel_close(&end->control);
    while (!errand->committed && end_await(end, -1, &event, &failure) == 0) {
        errand_see_reply(errand, event.runner, event.frame);
        cJSON_Delete(event.frame);
    }
}

/* The client gets the replies that the runners would have sent, and so learns of its success. */
static void confirm_commit(struct errand *errand, struct end *end)
{
    errand->committed = true;
    for (size_t runner = 0; runner < errand->admission.job.lanes && end->control.is_open;
         runner++) {
        if (errand->has_confirmed[runner])
            continue;
        cJSON *reply = frame_new("done");
        json_set_count(reply, "runner", runner);
        json_set_flag(reply, "committed", runner == 0);
        channel_send(&end->control, reply, 0, &(struct error){0});
    }
}

static const char *describe_target(const struct errand *errand, enum commit_state state)
{
    if (errand->committed)
        return "every file had arrived, and is in place";
    if (state == COMMIT_UNSYNCED)
        return "every file is in place, but may not be on the disk";
    if (partial_dir_is_merging(&errand->admission.job))
        return "the merge is unfinished, so some files are old and some new; to finish it, send "
               "them again with --resume";
    if (state == COMMIT_UNFINISHED)
        return "either every file is in place or none is";
    return errand->committing ? "no file was changed" : NULL;
}

void errand_settle(struct errand *errand, struct end *end, struct report *report,
                   struct error *outcome)
{
    const bool has_files = errand->admission.job.role == ROLE_UNPACK;
    if (outcome->kind == ERROR_NONE || outcome->kind == ERROR_CHECK)
        return;
    if (outcome->kind == ERROR_PEER && errand->committing && !errand->committed &&
        end->crew.casualty == CASUALTY_NONE && !end->stalled)
        commit_alone(errand, end);
    const enum commit_state state = end_finish_commit(end);
    if (state == COMMIT_DONE)
        confirm_commit(errand, end);
    if (errand->committed && cJSON_GetArraySize(report->results) == 0 && errand->row != NULL)
        cJSON_AddItemToArray(report->results, cJSON_Duplicate(errand->row, true));
    if (errand->committed && (outcome->kind == ERROR_PEER || end->crew.casualty != CASUALTY_NONE)) {
        report_warn(report, "the transfer was complete, and then: %s", outcome->message);
        *outcome = (struct error){0};
    } else if (has_files && describe_target(errand, state) != NULL) {
        error_append(outcome, "; %s", describe_target(errand, state));
        outcome->tells_state = true;
    }
}

void errand_close(struct errand *errand, const struct crew *crew, struct error *outcome)
{
    struct admission *admission = &errand->admission;
    const struct partial_dir partial = admission->partial;
    const char *place = admission->job.output_label;
    const bool cut_off = outcome->kind == ERROR_PEER || outcome->kind == ERROR_INTERRUPTED ||
                         (outcome->kind != ERROR_NONE && crew->casualty != CASUALTY_NONE);
    /* After a full disk, above all, nobody wants a hidden file unless they asked for it. */
    const bool wanted =
        !errand->committed && (admission->job.resumes || (admission->resumable && cut_off));
    const enum partial_fate fate = wanted ? PARTIAL_KEEP : PARTIAL_REMOVE;
    if (partial_dir_close(&admission->partial, &admission->job,
                          errand->moving ? fate : PARTIAL_UNTOUCHED))
        error_append(outcome, "; what has arrived is kept in %s%s%s%s, for 'send --resume'", place,
                     place[0] == '\0' ? "" : "/", partial.home, partial.name);
    if ((cut_off || (outcome->kind != ERROR_NONE && outcome->side == SIDE_PEER)) &&
        errand->moving && admission->job.role == ROLE_WRITE_RANGE && !errand->committed)
        job_note_partly_written(outcome);
    job_close(&admission->job);
    cJSON_Delete(errand->row);
}
