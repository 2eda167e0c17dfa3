#include "src/mesh/pairing.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/control/attend.h"
#include "src/control/hello.h"
#include "src/measure/bench.h"

cJSON *pairing_order(const struct plan *plan, const struct session_options *options, enum side side,
                     const struct interface *interface)
{
    cJSON *order = frame_new("pair");
    hello_tell_way(order, interface, options->timeout);
    json_set_flag(order, "leads", side == SIDE_LOCAL);
    if (side != SIDE_LOCAL)
        return order;
    json_set(order, "plan", plan_pack(plan));
    json_set_copy(order, "shared", options->settings);
    json_set_flag(order, "sleeps", options->sleeps);
    json_set_flag(order, "tuned", options->tuned);
    cJSON *ends = json_set(order, "ends", cJSON_CreateArray());
    for (size_t i = 0; i < SIDE_COUNT; i++) {
        cJSON *end = json_push_object(ends);
        json_set_copy(end, "settings", options->own_settings[i]);
        json_set_text(end, "cpus", options->cpus[i]);
        json_set_text(end, "memory", memory_format(options->memory[i]).text);
    }
    return order;
}

static void lead(const cJSON *order, int fd, struct report *report, struct error *err)
{
    static struct plan plan;
    struct session_options options = {
        .peer = PEER_GIVEN,
        .given_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0),
        .given_interface = hello_interface(order),
        .timeout = hello_timeout(order),
        .timeout_given = true,
        .settings = json_get(order, "shared"),
        .sleeps = json_flag(order, "sleeps"),
        .tuned = json_flag(order, "tuned"),
    };
    for (int i = 0; i < SIDE_COUNT; i++) {
        const cJSON *end = cJSON_GetArrayItem(json_get(order, "ends"), i);
        options.own_settings[i] = json_get(end, "settings");
        options.cpus[i] = cJSON_GetStringValue(json_get(end, "cpus"));
        if (memory_parse(json_text(end, "memory"), &options.memory[i], err) != 0)
            return;
    }
    if (plan_unpack(&plan, json_get(order, "plan"), err) == 0)
        bench_run(&plan, &options, false, report, err);
}

void pairing_run(const cJSON *order, int fd)
{
    const struct interface interface = hello_interface(order);
    struct error err = {0};
    struct report report;
    struct channel channel;
    report_open_served(&report, "");
    channel_open(&channel, fd, CHANNEL_LIMIT);
    if (!json_flag(order, "leads")) {
        const struct attend_options options = {
            .timeout = hello_timeout(order), .trusts = true, .interface = &interface};
        attend(&channel, &options, &report, &err);
        _exit(EXIT_SUCCESS);
    }
    lead(order, fd, &report, &err);
    cJSON *result = frame_new("measured");
    json_set_copy(result, "rows", report.results);
    json_set_copy(result, "hosts", report.hosts);
    json_set_copy(result, "warnings", report.warnings);
    if (err.kind != ERROR_NONE)
        json_set(result, "error", frame_of_error(&err));
    struct error unsent = {0};
    channel_send(&channel, result, NEVER, &unsent);
    _exit(EXIT_SUCCESS);
}
