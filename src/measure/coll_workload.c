/* The orders that measure a collective among the ranks of a group. */
#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/text.h"
#include "src/cluster/parts.h"
#include "src/cluster/tuning.h"
#include "src/measure/workloads.h"

static const struct collective_options *options_of(const struct sweep *sweep)
{
    return ((const struct coll_context *)sweep->context)->options;
}

static cJSON *make_open(const struct recipient *to, const void *context)
{
    const struct sweep *sweep = context;
    const struct memory_text memory = memory_format(to->node->memory);
    uint64_t largest = 0;
    for (size_t i = 0; i < sweep->row_count; i++)
        largest = MAX(largest, sweep->rows[i].size);
    return MSG_ENCODE(MSG_COLL_OPEN, .coll_open = {options_of(sweep)->engine->name,
                                                   memory.text,
                                                   to->node->member,
                                                   to->set->count,
                                                   largest,
                                                   to->node->local_ranks,
                                                   {.sleeps = to->set->options->sleeps},
                                                   tuning_expects_tcp(to->set)});
}

static bool links_all_ranks(const struct collective_options *options)
{
    bool is_needed = false;
    for (size_t i = 0; i < options->op_count; i++)
        is_needed |= collectives[options->ops[i]]->links_all_ranks;
    return is_needed && options->engine == &engine_ucx;
}

static cJSON *make_connect(const struct recipient *to, const void *sweep)
{
    const bool links_all = links_all_ranks(options_of(sweep));
    cJSON *peers = cJSON_CreateObject();
    FOR_EACH_NODE (peer, to->set) {
        char key[16];
        if (peer == to->node || (!links_all && !team_are_linked(to->node->member, peer->member,
                                                                (uint32_t)to->set->count)))
            continue;
        snprintf(key, sizeof(key), "%u", peer->member);
        json_set_text(peers, key, peer->replies->opened.address.worker);
    }
    cJSON *order = MSG_ENCODE(MSG_COLL_CONNECT, .coll_connect.peers = peers);
    cJSON_Delete(peers);
    return order;
}

static void note_gpus(const struct node_set *set)
{
    bool has_warned = false;
    FOR_EACH_NODE (node, set) {
        const cJSON *gpu = node->replies->opened.gpu;
        json_set_copy(node->host, "gpu", gpu);
        for (const struct node *other = set->nodes; other < node && gpu != NULL && !has_warned;
             other++) {
            has_warned = json_is(json_get(other->host, "gpu"), "uuid", json_text(gpu, "uuid"));
            if (has_warned)
                report_warn(set->report,
                            "%s and %s are on one GPU, so no link between them is measured",
                            other->name, node->name);
        }
    }
}

static int open_group(const struct sweep *sweep, const struct row *row, struct error *err)
{
    (void)row;
    const struct node_set *set = &sweep->coordinator->all;
    if (order_each(sweep->coordinator, &(const struct order){MSG_COLL_OPEN, make_open, sweep, NULL},
                   err) != 0)
        return -1;
    note_gpus(set);
    if (order_each(sweep->coordinator,
                   &(const struct order){MSG_COLL_CONNECT, make_connect, sweep, NULL}, err) != 0)
        return -1;
    const char *version = or_empty(set->nodes->replies->connected.engine_version);
    json_set_text(json_get(set->report->root, "plan"), "engine_version",
                  version[0] == '\0' ? NULL : version);
    return 0;
}

static struct message begin_row(const struct sweep *sweep, const struct row *row, uint64_t seed)
{
    const struct collective_options *options = options_of(sweep);
    return (struct message){MSG_COLL_ROW,
                            .coll_row = {row->op, coll_type_names[options->type],
                                         coll_reduce_names[options->reduce], options->root,
                                         row->size / coll_type_size(options->type),
                                         options->plan.window, seed}};
}

static cJSON *make_run(const struct timing *timing, const struct node *node, double leave_cpu)
{
    (void)node;
    const struct coll_context *context = timing->sweep->context;
    return MSG_ENCODE(MSG_COLL_RUN,
                      .coll_run = {.count = timing->count[SIDE_LOCAL],
                                   .trace_from = (uint64_t)context->trace_from,
                                   .has_trace_from = timing->is_timed && context->trace != NULL,
                                   .leave_cpu = (uint64_t)MAX(leave_cpu, 0),
                                   .has_leave_cpu = !timing->is_timed && leave_cpu >= 0});
}

static void write_trace(FILE *trace, const struct timing *timing, const struct node *node)
{
    const cJSON *start = cJSON_GetArrayItem(node->replies->coll_ran.trace, 0);
    for (; start != NULL && start->next != NULL; start = start->next->next)
        fprintf(trace,
                "{\"op\":\"%s\",\"size_bytes\":%" PRIu64 ",\"rank\":%u,\"repeat\":%" PRIu64
                ",\"window\":%" PRIu64 ",\"start_us\":%.3f,\"duration_us\":%.3f}\n",
                collectives[timing->row->op]->name, timing->row->size, node->member,
                timing->sweep->repeat, timing->sweep->plan->window, start->valuedouble / NS_PER_US,
                start->next->valuedouble / NS_PER_US);
}

/* A window's time is that of its slowest rank. The barriers count only for the batch's length. */
static int read_batch(struct timing *timing, struct error *err)
{
    const struct coll_context *context = timing->sweep->context;
    const struct message *first = timing->set->nodes->replies;
    const uint64_t window = timing->sweep->plan->window;
    struct sample *sample = &timing->sample;
    struct histogram longest;
    timing->ns[SIDE_LOCAL] = (int64_t)MAX(1, first->coll_ran.wall_ns);
    if (!timing->is_timed)
        return 0;
    parts_read_histogram(&longest, first->coll_ran.longest_ns);
    if (longest.count != timing->count[SIDE_LOCAL])
        return msg_unexpected(first->frame, err);
    histogram_merge(&sample->ticks, &longest);
    /* The factor of 2 allows for the barrier before each window. */
    timing->typical_ns[SIDE_LOCAL] =
        llround(fmin((double)timing->ns[SIDE_LOCAL],
                     2 * (double)longest.count * histogram_percentile(&longest, 0.5)));
    sample->ns_per_tick = 1 / (double)window;
    sample->operations[SIDE_LOCAL] += longest.count * window;
    sample->total_ns += (int64_t)longest.sum;
    FOR_EACH_NODE (node, timing->set) {
        sample->node_ns[node->member] += (double)node->replies->coll_ran.spent_ns;
        if (context->trace != NULL)
            write_trace(context->trace, timing, node);
    }
    if (context->trace != NULL && fflush(context->trace) != 0)
        return fail(err, ERROR_SYSTEM, "cannot write %s: %m", context->options->trace);
    return 0;
}

static cJSON *identify(const struct sweep *sweep, const struct node_set *set, const struct row *row)
{
    const struct collective_options *options = options_of(sweep);
    const struct collective *collective = collectives[row->op];
    const char *memory = memory_type_name(set->nodes->memory.type);
    cJSON *object = cJSON_CreateObject();
    char id[160] = "";
    text_append(id, sizeof(id), "%s/%s/%s/%s/n%zu/%" PRIu64, collective->name,
                options->engine->name, memory, coll_type_names[options->type], set->count,
                row->size);
    if (collective->reduces && options->reduce != COLL_SUM)
        text_append(id, sizeof(id), "/%s", coll_reduce_names[options->reduce]);
    if (collective->has_root && options->root != 0)
        text_append(id, sizeof(id), "/root%" PRIu64, options->root);
    if (options->plan.window != 1)
        text_append(id, sizeof(id), "/w%" PRIu64, options->plan.window);
    json_set_text(object, "id", id);
    json_set_text(object, "test", "coll");
    json_set_text(object, "op", collective->name);
    json_set_text(object, "engine", options->engine->name);
    json_set_count(object, "ranks", set->count);
    json_set_text(object, "dtype", coll_type_names[options->type]);
    json_set_text(object, "reduce",
                  collective->reduces ? coll_reduce_names[options->reduce] : NULL);
    json_set_real(object, "root", collective->has_root ? (double)options->root : (double)NAN);
    json_set_count(object, "size_bytes", row->size);
    json_set_text(object, "mem", memory);
    json_set_count(object, "window", options->plan.window);
    return object;
}

const struct workload coll_workload = {MSG_COLL_RUN, MSG_COLL_VERIFY, MSG_COLL_DRAIN, open_group,
                                       begin_row,    make_run,        read_batch,     identify};
