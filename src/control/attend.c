#include "src/control/attend.h"

#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/units.h"
#include "src/config/host.h"
#include "src/config/settings.h"
#include "src/control/end.h"
#include "src/control/hello.h"
#include "src/control/server_transfer.h"

struct attendant {
    const struct attend_options *options;
    struct end end;
    struct report *report;
    struct server_transfer transfer;
    size_t row_bytes;
    bool taken, finished;
};

static void tell_listener(const struct attendant *attendant, const char *type)
{
    if (attendant->options->listener != NULL)
        channel_send(attendant->options->listener, frame_new(type), 0, &(struct error){0});
}

/* Waits for the listener's next frame, while the client must be there but have nothing to say. */
static int hear_listener(struct attendant *attendant, bool *may_go, struct error *err)
{
    struct channel *listener = attendant->options->listener;
    struct event event;
    const int64_t stall_limit = attendant->end.stall_limit;
    attendant->end.stall_limit = NEVER;
    const int result = end_await(&attendant->end, listener->fd, &event, err);
    attendant->end.stall_limit = stall_limit;
    attendant->end.moved_at = clock_ns();
    if (result != 0)
        return -1;
    if (event.source != FROM_DOORBELL)
        frame_unexpected(event.frame, err);
    else if (channel_read(listener, &event.frame, &(struct error){0}) <= 0)
        error_set(err, ERROR_SYSTEM, "the listener has ended");
    *may_go = frame_is(event.frame, "go");
    cJSON_Delete(event.frame);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static int admit(struct attendant *attendant, const cJSON *request, struct error *err)
{
    const struct attend_options *options = attendant->options;
    struct admission *admission = &attendant->transfer.admission;
    const cJSON *transfer = json_get(request, "transfer");
    if (options->awaiting_job != NULL) {
        admission->job = *options->awaiting_job;
        *options->awaiting_job = (struct job){0};
        options->on_taken(options->context);
    }
    admission->job.timeout = attendant->end.silence_limit;
    if (options->awaiting_job != NULL)
        return admit_awaited(admission, transfer, err);
    if (transfer == NULL || options->service == NULL)
        return 0;
    return admit_to_service(admission, options->service, json_text(request, "command"), transfer,
                            err);
}

static int accept_request(struct attendant *attendant, const cJSON *request, struct error *err)
{
    struct end *end = &attendant->end;
    const int64_t timeout = attendant->options->timeout;
    const int64_t client_timeout = hello_timeout(request);
    if (!frame_is(request, "request") || !cJSON_IsObject(json_get(request, "host")))
        return frame_unexpected(request, err);
    if (attendant->options->awaiting_job != NULL &&
        admit_check_awaited(attendant->options->awaiting_job, json_text(request, "command"),
                            json_get(request, "transfer"), err) != 0)
        return -1;
    attendant->taken = true;
    /* The client knows more about a stall, so it gets the time to find one first. */
    end_set_limits(end, MIN(timeout, client_timeout),
                   MIN(timeout, client_timeout + client_timeout / 2), client_timeout);
    json_set_text(json_get(attendant->report->root, "client"), "command",
                  json_text(request, "command"));
    const cJSON *own_host = attendant->report->hosts->child;
    cJSON_InsertItemInArray(attendant->report->hosts, 0,
                            cJSON_Duplicate(json_get(request, "host"), true));
    if (admit(attendant, request, err) != 0)
        return -1;

    bool may_go = true;
    if (json_flag(request, "measures") && attendant->options->listener != NULL) {
        tell_listener(attendant, "want_turn");
        if (hear_listener(attendant, &may_go, err) != 0)
            return -1;
    }
    const struct interface *given = attendant->options->interface;
    const struct interface interface = given != NULL ? *given : address_interface(end->control.fd);
    cJSON *hello = hello_new("accepted", &interface, own_host, timeout);
    json_set_flag(hello, "queued", !may_go);
    if (attendant->transfer.admission.job.role != ROLE_NONE)
        json_set(hello, "terms", admit_terms(&attendant->transfer.admission));
    if (end_tell_peer(end, hello, err) != 0)
        return -1;
    if (may_go)
        return 0;
    return hear_listener(attendant, &may_go, err) != 0 ? -1
                                                       : end_tell_peer(end, frame_new("turn"), err);
}

static int start(struct attendant *attendant, const cJSON *frame, struct error *err)
{
    const cJSON *settings = json_get(frame, "settings");
    const struct attend_options *options = attendant->options;
    struct job *job = NULL;
    if (server_transfer_start(&attendant->transfer, frame, &job, err) != 0)
        return -1;
    if (job != NULL)
        attendant->end.meter =
            meter_start(options->shows_progress && !job_uses_terminal(job), job->size);
    return runner_set_start(&attendant->end.runners, json_count(frame, "count"), settings,
                            json_text(frame, "cpus"), job, err);
}

static int stop(struct attendant *attendant, struct error *err)
{
    cJSON *stopped = frame_new("stopped");
    meter_stop(&attendant->end.meter);
    runner_set_collect_log(&attendant->end.runners, json_set(stopped, "log", cJSON_CreateArray()));
    if (end_stop_runner_set(&attendant->end, err) == 0)
        return end_tell_peer(&attendant->end, stopped, err);
    cJSON_Delete(stopped);
    return -1;
}

static int finish(struct attendant *attendant, const cJSON *frame, struct error *err)
{
    struct report *report = attendant->report;
    const cJSON *item = NULL;
    attendant->finished = true;
    cJSON_ArrayForEach (item, json_get(frame, "warnings")) {
        char warning[1024];
        frame_swap_sides(warning, sizeof(warning), json_as_text(item));
        report_warn(report, "%s", warning);
    }
    /* The client's entries have the settings that were used. */
    if (cJSON_IsArray(json_get(frame, "hosts")))
        report->hosts =
            json_set(report->root, "hosts", cJSON_Duplicate(json_get(frame, "hosts"), true));
    /* That the client expected another transport does not spoil what a recv has received. */
    return json_get(frame, "error") == NULL ||
                   (attendant->options->awaiting_job != NULL && attendant->transfer.committed)
               ? 0
               : frame_fail(json_get(frame, "error"), err);
}

static int pass_order(struct attendant *attendant, const cJSON *order, struct error *err)
{
    struct server_transfer *transfer = &attendant->transfer;
    const bool was_committing = transfer->committing;
    if (server_transfer_see_order(transfer, order, err) != 0)
        return -1;
    if (transfer->committing && !was_committing && transfer->admission.job.role == ROLE_UNPACK)
        tell_listener(attendant, "committing");
    return end_tell_runner(&attendant->end, json_count(order, "runner"),
                           cJSON_Duplicate(order, true), err);
}

static int obey(struct attendant *attendant, const cJSON *frame, struct error *err)
{
    if (!attendant->options->trusts && json_get(frame, "settings") != NULL &&
        settings_check_remote(json_get(frame, "settings"), err) != 0)
        return -1;
    if (json_get(frame, "runner") != NULL)
        return pass_order(attendant, frame, err);
    if (frame_is(frame, "start"))
        return start(attendant, frame, err);
    if (frame_is(frame, "stop"))
        return stop(attendant, err);
    if (frame_is(frame, "finish"))
        return finish(attendant, frame, err);
    if (!frame_is(frame, "result") || !cJSON_IsObject(json_get(frame, "row")))
        return frame_unexpected(frame, err);
    attendant->row_bytes += attendant->end.control.length;
    if (attendant->row_bytes > ATTEND_MAX_ROW_BYTES)
        return fail(err, ERROR_REFUSED, "the client's rows are over the limit of %s",
                    units_size(ATTEND_MAX_ROW_BYTES).text);
    cJSON_AddItemToArray(attendant->report->results, cJSON_Duplicate(json_get(frame, "row"), true));
    return 0;
}

static void converse(struct attendant *attendant, struct error *err)
{
    struct event event;
    for (bool accepted = false; !attendant->finished && err->kind == ERROR_NONE; accepted = true) {
        if (end_await(&attendant->end, -1, &event, err) != 0)
            return;
        if (event.source == FROM_RUNNER) {
            server_transfer_see_reply(&attendant->transfer, event.runner, event.frame);
            json_set_count(event.frame, "runner", event.runner);
            end_tell_peer(&attendant->end, event.frame, err);
            continue;
        }
        if (accepted)
            obey(attendant, event.frame, err);
        else
            accept_request(attendant, event.frame, err);
        cJSON_Delete(event.frame);
    }
}

bool attend(struct channel *channel, const struct attend_options *options, struct report *report,
            struct error *outcome)
{
    struct attendant attendant = {.options = options, .end.control = *channel, .report = report};
    if (cJSON_GetArraySize(report->hosts) == 0)
        report_add_host(report, host_describe("server"));
    end_set_limits(&attendant.end, options->timeout, options->timeout, options->timeout);

    converse(&attendant, outcome);
    meter_stop(&attendant.end.meter);
    server_transfer_settle(&attendant.transfer, &attendant.end, report, outcome);
    end_abandon(&attendant.end, outcome);
    end_add_remedy(outcome);
    server_transfer_close(&attendant.transfer, &attendant.end.runners, outcome);
    tell_listener(&attendant, "end_turn");
    *channel = attendant.end.control;
    return attendant.taken;
}
