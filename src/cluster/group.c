#include "src/cluster/group.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "src/base/cpus.h"
#include "src/base/fd.h"
#include "src/cluster/parts.h"
#include "src/cluster/placement.h"
#include "src/cluster/rendezvous.h"

enum {
    SPARE_DESCRIPTORS = 32
};

static int raise_descriptor_limit(const struct rank_layout *layout, struct error *err)
{
    const size_t needed =
        (layout->rank_source == RANKS_BY_SSH ? 2 : 1) * (size_t)layout->ranks + SPARE_DESCRIPTORS;
    const size_t limit = fd_raise_limit(needed + EVENT_LOOP_MAX_FDS);
    if (limit >= needed)
        return 0;
    return fail(err, ERROR_SYSTEM,
                "the limit of %zu open files is too low for %u ranks; raise 'ulimit -n'", limit,
                layout->ranks);
}

/* Ranks that reach the coordinator over loopback must reach the others as the coordinator does. */
static void settle_interfaces(const struct coordinator *coordinator)
{
    const struct interface *outward = NULL;
    for (const struct member *member = coordinator->members;
         member < coordinator->members + coordinator->all.count; member++)
        if (member->state == MEMBER_PRESENT && strcmp(member->interface.name, "lo") != 0)
            outward = &member->interface;
    FOR_EACH_NODE (node, &coordinator->all)
        if (outward != NULL && strcmp(node->interface.name, "lo") == 0)
            node->interface = *outward;
}

/* A rank that someone else has started has options of its own. */
static void enter_rank(const struct node_set *set, struct node *node)
{
    const struct session_options *options = set->options;
    const struct msg_join *join = &node->replies->join;
    const char *cpus = join->settings != NULL ? join->cpus : options->cpus[SIDE_LOCAL];
    char text[CPUS_TEXT_SIZE];
    cJSON_AddItemToArray(set->report->hosts,
                         cJSON_DetachItemViaPointer(set->report->hosts, node->host));
    snprintf(text, sizeof(text), "rank %u", node->member);
    json_set_text(node->host, "role", text);
    json_set_count(node->host, "rank", node->member);
    json_set_count(node->host, "local_rank", node->local_rank);
    node->own_settings = cJSON_Duplicate(
        join->settings != NULL ? join->settings : options->own_settings[SIDE_LOCAL], true);
    node->memory = options->memory[SIDE_LOCAL];
    node_begin(node, options->settings,
               cpus == NULL ? NULL : cpus_share(cpus, node->local_rank, node->local_ranks, text));
    node_clear_replies(node, 0);
    placement_prepare(node);
}

/* A launcher may show each rank a single GPU, so the count wraps round. */
static void choose_gpu(struct node *node)
{
    const cJSON *gpu = NULL;
    uint32_t count = 0;
    cJSON_ArrayForEach (gpu, json_get(node->capabilities, "gpus"))
        count += json_is(gpu, "runtime", gpu_runtime_name(memory_runtime(node->memory.type)));
    if (node->memory.device < count)
        node->memory.device = (node->memory.device + node->local_rank) % count;
}

/* ssh carries no variables, which a user of mpirun or srun would not expect. */
static void warn_of_variables(const struct node_set *set)
{
    cJSON *lost = cJSON_CreateArray();
    char text[512];
    for (char *const *variable = environ; *variable != NULL; variable++) {
        char name[128];
        snprintf(name, sizeof(name), "%.*s", (int)strcspn(*variable, "="), *variable);
        FOR_EACH_NODE (node, set)
            if (text_starts(name, "UCX_") && node->host != NULL &&
                node_setting(node, name) == NULL &&
                strcmp(or_empty(getenv(name)), node->interface.name) != 0)
                json_push_unique(lost, name);
    }
    if (lost->child != NULL)
        report_warn(
            set->report,
            "ssh does not pass %s on to the ranks; to give them a setting, use --ucx NAME=VALUE",
            json_join(lost, ", ", text, sizeof(text)));
    cJSON_Delete(lost);
}

int group_open(struct coordinator *coordinator, const struct group_options *options,
               const struct rank_layout *layout, bool needs_all, struct report *report,
               struct error *err)
{
    const struct node_set *set = &coordinator->all;
    const bool on_gpu = memory_is_gpu(options->end.memory[SIDE_LOCAL]);
    const cJSON *host = layout->hosts->child;
    json_set_count(report->root, "ranks", layout->ranks);
    coordinator_open(coordinator, layout->ranks, true, &options->end, report);
    coordinator->tolerates_loss = !needs_all;
    for (size_t rank = 0; rank < set->count; rank++, host = host == NULL ? NULL : host->next)
        coordinator_name_rank(coordinator, rank, json_as_text(host));
    if (raise_descriptor_limit(layout, err) != 0)
        return -1;

    if (layout->may_be_alone) {
        report_warn(report,
                    "waiting for the other tasks of 'srun --pty'; in its shell there are none, so "
                    "give --ranks N, or start a step with 'srun --overlap'");
        report_flush_warnings(report);
    }
    const int met = rendezvous(coordinator, layout, err);
    settle_interfaces(coordinator);
    node_set_count_neighbours(set);
    FOR_EACH_NODE (node, set)
        if (node->host != NULL)
            enter_rank(set, node);
    if (layout->rank_source == RANKS_BY_SSH)
        warn_of_variables(set);
    if (met != 0 || order_survey(coordinator, NULL, on_gpu, err) != 0)
        return -1;
    FOR_EACH_NODE (node, set)
        if (memory_is_gpu(node->memory))
            choose_gpu(node);
    return 0;
}

void group_close(struct coordinator *coordinator, struct error *outcome)
{
    struct error told = {0};
    if (outcome->kind == ERROR_INTERRUPTED)
        error_set(&told, ERROR_PEER, "%s was %s", coordinator->members->name, outcome->message);
    error_copy(&told, outcome);
    for (size_t rank = 0; rank < coordinator->all.count; rank++)
        if (coordinator->members[rank].state >= MEMBER_PRESENT)
            event_loop_send(&coordinator->loop, rank,
                            parts_with_error(MSG_ENCODE(MSG_OUTCOME), &told));
    coordinator_close(coordinator, outcome);
}
