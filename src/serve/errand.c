#include "src/serve/errand.h"

#include <string.h>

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

void errand_see_reply(struct errand *errand, const cJSON *reply)
{
    errand->lanes_done += json_get(reply, "received") != NULL;
    if (!json_flag(reply, "committed"))
        return;
    errand->committed = true;
    /* It is gone before the client hears of success. */
    staging_close(&errand->admission.staging, &errand->admission.job, STAGING_REMOVE);
}

/* A tree that was merged in part would be neither the old one nor the new. */
static void await_commit(struct errand *errand, struct end *end)
{
    struct error failure = {0};
    struct event event;
    channel_close(&end->control);
    while (!errand->committed && end_await(end, -1, &event, &failure) == 0) {
        errand_see_reply(errand, event.frame);
        cJSON_Delete(event.frame);
    }
}

void errand_settle(struct errand *errand, struct end *end, struct report *report,
                   struct error *outcome)
{
    if (outcome->kind != ERROR_PEER)
        return;
    if (errand->committing && !errand->committed && end->crew.casualty == CASUALTY_NONE &&
        !end->stalled)
        await_commit(errand, end);
    if (!errand->committed)
        return;
    report_warn(report, "the transfer was complete, and then: %s", outcome->message);
    *outcome = (struct error){0};
    if (cJSON_GetArraySize(report->results) == 0 && errand->row != NULL)
        cJSON_AddItemToArray(report->results, cJSON_Duplicate(errand->row, true));
}

void errand_close(struct errand *errand, const struct crew *crew, struct error *outcome)
{
    struct admission *admission = &errand->admission;
    const struct staging staging = admission->staging;
    const char *place = admission->job.output_label;
    const bool cut_off = outcome->kind == ERROR_PEER || outcome->kind == ERROR_INTERRUPTED ||
                         (outcome->kind != ERROR_NONE && crew->casualty != CASUALTY_NONE);
    /* After a full disk, above all, nobody wants a hidden file unless they asked for it. */
    const bool wanted = admission->job.resumes || (admission->resumable && cut_off);
    const enum staging_fate fate = wanted ? STAGING_KEEP : STAGING_REMOVE;
    if (staging_close(&admission->staging, &admission->job,
                      errand->moving ? fate : STAGING_UNTOUCHED))
        error_append(outcome, "; what has arrived is kept in %s%s%s, for 'send --resume'", place,
                     place[0] == '\0' ? "" : "/", staging.name);
    if ((cut_off || (outcome->kind != ERROR_NONE && outcome->side == SIDE_PEER)) &&
        errand->moving && admission->job.role == ROLE_WRITE_RANGE && !errand->committed &&
        strstr(outcome->message, PARTLY_WRITTEN) == NULL)
        error_append(outcome, PARTLY_WRITTEN);
    job_close(&admission->job);
    cJSON_Delete(errand->row);
}
