/* A runner that takes the real orders, and answers with the times that network.c gives. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "lib/coll/coll.h"
#include "lib/p2p/mode.h"
#include "src/base/text.h"
#include "src/cluster/message.h"
#include "src/cluster/runner_set.h"
#include "tests/simulation/simulation.h"

REPLACE(runner_set_progress);
REPLACE(runner_set_start);

enum {
    ANY_STATE = 1
};

/* The runners that are connected: a pair, or the ranks of a collective. */
struct crew {
    size_t size, joined;
    uint64_t arrivals; /* at all barriers so far */
    struct runner *members[];
};

struct runner {
    struct task *task;
    struct channel channel;
    cJSON *settings, *reply;
    char device[32];
    const struct part *gpu, *adapter; /* NULL for host memory */
    struct traits traits;
    bool uses_ipc;
    const struct mode *mode; /* NULL in a collective */
    struct crew *crew;
    size_t rank; /* the end of a pair that leads has 0 */
    struct group_place group;
    bool times_all;
    uint64_t barriers;
    struct msg_row row;
    uint64_t batches;     /* of this row */
    uint64_t stride;      /* between the marks of its next flow */
    uint64_t retransmits; /* in this row */
    struct flow flow;
    cJSON *counted; /* the names of the devices whose bytes it counts, or NULL */
    int64_t counted_since;
    uint64_t counted_bytes;
    bool has_crashed;
};

/* Each runner sends to the next one of its group. */
static struct runner *next_of(const struct runner *runner)
{
    const struct group_place *group = &runner->group;
    return runner->crew->members[group->first + (group->rank + 1) % group->size * group->stride];
}

static struct site site_of(const struct runner *runner, uint64_t size)
{
    return (struct site){runner->task->machine,
                         next_of(runner)->task->machine,
                         runner->device,
                         runner->settings,
                         size,
                         runner->traits.list};
}

static int fail_link(struct error *err)
{
    return fail_because(err, ERROR_PEER, CAUSE_UCX, "UCX lost " THE_PEER ": Connection reset");
}

/* Returns once all have come, and a message has reached the next runner. */
static int barrier(struct runner *runner, struct error *err)
{
    struct crew *crew = runner->crew;
    bool has_arrived = false;
    for (runner->barriers++; crew->arrivals < runner->barriers * crew->size;) {
        const bool is_complete = crew->joined == crew->size;
        const struct site site = is_complete ? site_of(runner, 0) : (struct site){0};
        const bool passes = is_complete && !network_is_blocked(&site);
        if (passes && (next_of(runner)->task->has_ended || scenario_find(EFFECT_FAIL, &site)))
            return fail_link(err);
        if (!passes || has_arrived) {
            task_wait(scenario_next_change());
            continue;
        }
        task_sleep(network_latency(&site));
        has_arrived = true;
        if (++crew->arrivals % crew->size == 0)
            for (size_t i = 0; i < crew->size; i++)
                task_wake(crew->members[i]->task, virtual_now);
    }
    return 0;
}

static void join(struct runner *runner, struct crew *crew)
{
    runner->crew = crew;
    crew->members[runner->rank] = runner;
    crew->joined++;
    for (size_t i = 0; i < crew->size && crew->joined == crew->size; i++)
        task_wake(crew->members[i]->task, virtual_now);
}

static struct crew *new_crew(size_t size)
{
    struct crew *crew = xcalloc(1, sizeof(*crew) + size * sizeof(struct runner *));
    crew->size = size;
    return crew;
}

static void describe_device(cJSON *capabilities, const struct machine *machine, const char *name)
{
    const struct site site = {machine, .device = name};
    const bool is_up = scenario_find(EFFECT_DOWN, &site) == NULL;
    cJSON *device = json_push_object(json_get(capabilities, "devices"));
    json_set_text(device, "name", name);
    json_set_text(device, "kind", "tcp");
    json_set_flag(device, "usable", is_up);
    json_set_flag(device, "up", is_up);
    json_set_text(device, "state", is_up ? "ACTIVE" : "DOWN");
    json_set_text(device, "link_layer", NULL);
    json_set_real(device, "mtu", scenario_value(EFFECT_MTU, &site, 9000));
    json_set_real(device, "link_bytes_per_s", scenario_value(EFFECT_NOMINAL, &site, 12.5e9));
    if (!is_up)
        return;
    cJSON *transport = json_push_object(json_get(capabilities, "transports"));
    json_set_text(transport, "name", "tcp");
    json_set_text(transport, "device", name);
    json_set_text(transport, "type", "network");
}

static int handle_describe(void *role, const struct message *order, struct error *err)
{
    (void)order, (void)err;
    struct runner *runner = role;
    char list[256] = "";
    text_append(list, sizeof(list), "%s", scenario_devices(current->machine));
    runner->reply = MSG_ENCODE(MSG_CAPABILITIES);
    json_set(runner->reply, "devices", cJSON_CreateArray());
    json_set(runner->reply, "transports", cJSON_CreateArray());
    for (char *rest = list; rest != NULL;)
        describe_device(runner->reply, current->machine, strsep(&rest, ","));
    node_add_parts(runner->reply, current->machine);
    return 0;
}

/* Of several devices, it uses only the first. */
static void choose_device(struct runner *runner)
{
    const char *list = json_text(runner->settings, "UCX_NET_DEVICES");
    snprintf(runner->device, sizeof(runner->device), "%.*s", (int)strcspn(list, ","), list);
    if (list[0] == '\0')
        snprintf(runner->device, sizeof(runner->device), "eth0");
}

static void take_gpu(struct runner *runner, const char *memory)
{
    runner->gpu = node_gpu(current->machine, memory);
    if (runner->gpu != NULL)
        runner->adapter = node_adapter(runner->gpu, json_text(runner->settings, "UCX_NET_DEVICES"));
    if (runner->adapter != NULL)
        snprintf(runner->device, sizeof(runner->device), "%s:1", runner->adapter->name);
}

/* A list of transports names cuda_ipc only to rule it out. */
static void choose_way(struct runner *runner, const struct runner *peer)
{
    if (runner->gpu == NULL || peer->gpu == NULL)
        return;
    runner->uses_ipc = peer->task->machine == current->machine &&
                       strstr(json_text(runner->settings, "UCX_TLS"), "cuda_ipc") == NULL;
    runner->traits = node_traits(
        (const struct part *[]){runner->gpu, peer->gpu},
        (const struct part *[]){runner->uses_ipc ? NULL : runner->adapter, peer->adapter});
}

static int handle_open(void *role, const struct message *order, struct error *err)
{
    (void)err;
    static struct crew *collective;
    struct runner *runner = role;
    char address[16] = "";
    if (order->type == MSG_OPEN) {
        runner->mode = mode_named(order->open.mode);
        runner->rank = !order->open.leads;
        runner->group = (struct group_place){0, 1, (uint32_t)runner->rank, 2};
        json_merge(runner->settings, order->open.settings);
        choose_device(runner);
        take_gpu(runner, order->open.placement.memory);
    } else {
        if (collective == NULL || collective->joined == collective->size)
            collective = new_crew(order->coll_open.ranks);
        const struct msg_coll_open *open = &order->coll_open;
        runner->rank = open->rank;
        runner->group =
            split_place((struct split){(uint32_t)open->group_size, (uint32_t)open->stride},
                        (uint32_t)open->rank, (uint32_t)open->ranks);
        runner->times_all = open->times_all;
        join(runner, collective);
    }
    text_append(address, sizeof(address), "%d", current->pid);
    runner->reply = MSG_ENCODE(MSG_OPENED, .opened.address.worker = address);
    if (runner->gpu != NULL)
        json_set(
            runner->reply, "gpu",
            node_describe_gpu(runner->gpu,
                              strtoul(strchr(order->open.placement.memory, ':') + 1, NULL, 10)));
    return 0;
}

static int handle_connect(void *role, const struct message *order, struct error *err)
{
    struct runner *runner = role;
    if (order->type == MSG_CONNECT) {
        const struct runner *peer =
            task_with_pid((pid_t)strtol(order->connect.peer.worker, NULL, 10))->argument;
        if (peer->task->has_ended)
            return fail_link(err);
        choose_way(runner, peer);
        join(runner, peer->crew != NULL ? peer->crew : new_crew(2));
    }
    if (barrier(runner, err) != 0)
        return -1;
    const struct site site = site_of(runner, 0);
    runner->reply =
        MSG_ENCODE(MSG_CONNECTED, .connected.round_trip_ns = 2 * (uint64_t)network_latency(&site));
    return 0;
}

static int handle_row(void *role, const struct message *order, struct error *err)
{
    (void)err;
    struct runner *runner = role;
    const struct msg_coll_row *coll = &order->coll_row;
    runner->row =
        order->type == MSG_ROW
            ? order->row
            : (struct msg_row){coll_type_size((enum coll_type)coll->data_type) * coll->count, 1,
                               .latency = true};
    runner->batches = runner->retransmits = 0;
    return 0;
}

static int run_batch(struct runner *runner, uint64_t count, struct error *err)
{
    struct flow *flow = &runner->flow;
    const bool is_ping_pong = runner->mode != NULL && runner->mode->is_ping_pong;
    if (barrier(runner, err) != 0)
        return -1;
    cJSON_Delete(flow->marks);
    *flow = (struct flow){site_of(runner, runner->row.size),
                          {runner->task, next_of(runner)->task},
                          count,
                          runner->row.window,
                          runner->stride,
                          .trips = runner->row.latency ? 1U + is_ping_pong : 0,
                          .is_first = runner->batches++ == 0,
                          .marks = cJSON_CreateArray(),
                          .moved = flow->moved};
    runner->has_crashed = scenario_find(EFFECT_CRASH, &flow->site) != NULL;
    if (runner->has_crashed || (count > 0 && !flow_run(flow)))
        return fail_link(err);
    runner->retransmits += flow->retransmits;
    return barrier(runner, err);
}

/* All operations take the same time, but for one, which has the pauses too. */
static cJSON *pack_times(const struct flow *flow)
{
    static struct histogram times;
    const uint64_t all = (uint64_t)(flow->end - flow->start);
    const uint64_t each = (all - (uint64_t)flow->paused) / MAX(flow->count, 1);
    histogram_reset(&times);
    histogram_add_bucket(&times, each + (uint64_t)flow->paused);
    if (flow->count > 1) {
        histogram_add_bucket(&times, each);
        times.buckets[histogram_bucket(each)] += flow->count - 2;
    }
    times.count = flow->count;
    times.sum = all;
    return msg_pack_histogram(&times);
}

static int check_data(const struct runner *runner, struct error *err)
{
    const struct site site = site_of(runner, runner->row.size);
    return scenario_find(EFFECT_CORRUPT, &site) == NULL
               ? 0
               : fail(err, ERROR_INTEGRITY, "the data differs from what was sent");
}

static struct msg_disturbance disturbance_since(int64_t began)
{
    const double busy = (double)(virtual_now - began);
    return (struct msg_disturbance){
        .busy_ns = (uint64_t)busy,
        .throttled_ns = (uint64_t)(busy * (1 - network_cpu_share(current->machine)))};
}

/* The bytes that reach this runner if each end that sends has that many messages. */
static uint64_t bytes_to_check(const struct runner *runner, uint64_t count)
{
    const bool receives = runner->rank != 0 || runner->row.both_ways || runner->mode == NULL ||
                          (runner->row.latency && runner->mode->is_ping_pong);
    return receives ? count * runner->row.size : 0;
}

/* Checking a message takes half as long as moving it. */
static int run_checked(struct runner *runner, uint64_t count, struct error *err)
{
    const int64_t began = virtual_now;
    const bool sends = runner->rank == 0 || runner->row.both_ways;
    runner->stride = 0;
    if (run_batch(runner, sends ? count + count / 2 : 0, err) != 0 || check_data(runner, err) != 0)
        return -1;
    const int64_t offset = current->machine->clock_offset;
    runner->reply = MSG_ENCODE(MSG_RAN, .ran = {.start = (uint64_t)(began + offset),
                                                .end = (uint64_t)(virtual_now + offset),
                                                .cpu = current->pid - FIRST_PID,
                                                .checked_bytes = bytes_to_check(runner, count)});
    return 0;
}

static int run_collective(struct runner *runner, uint64_t count, struct error *err)
{
    const struct flow *slowest = &runner->flow;
    const int64_t began = virtual_now;
    if (run_batch(runner, count, err) != 0)
        return -1;
    int64_t end = runner->flow.end;
    for (size_t i = 0; i < runner->crew->size && runner->group.rank == 0; i++) {
        const struct runner *other = runner->crew->members[i];
        end = MAX(end, other->flow.end);
        if (other->flow.end > slowest->end &&
            (runner->times_all || other->group.first == runner->group.first))
            slowest = &other->flow;
    }
    cJSON *longest = runner->group.rank == 0 ? pack_times(slowest) : NULL;
    runner->reply =
        MSG_ENCODE(MSG_RAN, .ran = {.start = (uint64_t)slowest->start,
                                    .end = (uint64_t)end,
                                    .cpu = current->pid - FIRST_PID,
                                    .ticks = longest,
                                    .spent_ns = (uint64_t)(runner->flow.end - runner->flow.start),
                                    .disturbance = disturbance_since(began)});
    cJSON_Delete(longest);
    return 0;
}

static void count_bytes(struct runner *runner, const struct msg_run *run)
{
    if (run->counted != NULL && runner->counted == NULL) {
        runner->counted = cJSON_Duplicate(run->counted, true);
        runner->counted_since = virtual_now;
        runner->counted_bytes = 0;
    }
    runner->counted_bytes += MAX(run->count, run->peer_count) * runner->row.size;
}

static void add_counts(struct runner *runner)
{
    const double seconds = (double)(virtual_now - runner->counted_since) / NS_PER_S;
    const struct site link = site_of(runner, 0);
    const cJSON *name = NULL;
    if (runner->counted == NULL)
        return;
    cJSON *bytes = json_set(runner->reply, "bytes", cJSON_CreateObject());
    cJSON_ArrayForEach (name, runner->counted) {
        const struct site site = {current->machine, .device = json_as_text(name)};
        const uint64_t own = text_is(site.device, runner->device) ? runner->counted_bytes : 0;
        json_set_count(bytes, site.device,
                       own + (uint64_t)(seconds * scenario_value(EFFECT_TRAFFIC, &site, 0)));
    }
    json_set_real(runner->reply, "cpu_wait", scenario_value(EFFECT_CPU_WAIT, &link, 0));
    cJSON_Delete(runner->counted);
    runner->counted = NULL;
}

/* A stream of messages is timed by its receiver, which also says how far apart its marks are. */
static int handle_run(void *role, const struct message *order, struct error *err)
{
    struct runner *runner = role;
    count_bytes(runner, &order->run);
    if (runner->mode == NULL)
        return run_collective(runner, order->run.count, err);
    if (order->run.checks_all)
        return run_checked(runner, order->run.count, err);
    const int64_t began = virtual_now;
    const bool follows = runner->row.latency && runner->rank != 0;
    const bool times_peer = !runner->row.latency && runner->mode->flow == FLOW_MESSAGES;
    const uint64_t count = follows ? 0 : order->run.count;
    struct runner *peer = next_of(runner);
    (times_peer ? peer : runner)->stride = order->run.stride;
    if (run_batch(runner, count, err) != 0 || (order->run.checks && check_data(runner, err) != 0))
        return -1;
    const struct flow *timed = times_peer ? &peer->flow : &runner->flow;
    const int64_t offset = timed->count == 0 ? 0 : current->machine->clock_offset;
    cJSON *ticks = runner->row.latency && count > 0 ? pack_times(timed) : NULL;
    runner->reply =
        MSG_ENCODE(MSG_RAN, .ran = {.start = (uint64_t)(timed->start + offset),
                                    .end = (uint64_t)(timed->end + offset),
                                    .cpu = current->pid - FIRST_PID,
                                    .cpu_share = 1,
                                    .ticks = ticks,
                                    .ns_per_tick = 1,
                                    .marks = timed->marks,
                                    .checked_bytes = bytes_to_check(runner, order->run.checks),
                                    .disturbance = disturbance_since(began)});
    cJSON_Delete(ticks);
    return 0;
}

static int handle_verify(void *role, const struct message *order, struct error *err)
{
    (void)order;
    struct runner *runner = role;
    if (barrier(runner, err) != 0 || check_data(runner, err) != 0)
        return -1;
    cJSON *transports = cJSON_CreateArray();
    if (runner->uses_ipc)
        json_push_format(transports, "cuda_ipc/cuda");
    else
        json_push_format(transports, "%s/%s", runner->adapter != NULL ? "rc_mlx5" : "tcp",
                         runner->device);
    runner->reply =
        MSG_ENCODE(MSG_VERIFIED, .verified = {.route = {transports, .bounce = 1},
                                              .checked_bytes = bytes_to_check(runner, 2),
                                              .retransmits = runner->retransmits});
    cJSON_Delete(transports);
    add_counts(runner);
    return 0;
}

static int handle_drain(void *role, const struct message *order, struct error *err)
{
    (void)order;
    return barrier(role, err);
}

static int handle_nothing(void *role, const struct message *order, struct error *err)
{
    (void)role, (void)order, (void)err;
    return 0;
}

static const struct msg_handler handlers[] = {
    {MSG_DESCRIBE, ANY_STATE, handle_describe}, {MSG_TAKE_TURNS, ANY_STATE, handle_nothing},
    {MSG_OPEN, ANY_STATE, handle_open},         {MSG_COLL_OPEN, ANY_STATE, handle_open},
    {MSG_CONNECT, ANY_STATE, handle_connect},   {MSG_COLL_CONNECT, ANY_STATE, handle_connect},
    {MSG_ROW, ANY_STATE, handle_row},           {MSG_COLL_ROW, ANY_STATE, handle_row},
    {MSG_RUN, ANY_STATE, handle_run},           {MSG_VERIFY, ANY_STATE, handle_verify},
    {MSG_DRAIN, ANY_STATE, handle_drain},       {0},
};

/* After a failure it waits to be ended, as a real one does. */
static int run_runner(void *argument)
{
    struct runner *runner = argument;
    for (cJSON *order = NULL;
         channel_await(&runner->channel, NEVER, &order, &(struct error){0}) > 0;) {
        struct error err = {0};
        runner->reply = NULL;
        if (msg_dispatch(handlers, ANY_STATE, runner, order, &err) != 0)
            runner->reply = msg_error_frame(&err);
        cJSON_Delete(order);
        if (runner->has_crashed)
            return -SIGABRT;
        channel_send(&runner->channel, runner->reply != NULL ? runner->reply : MSG_ENCODE(MSG_DONE),
                     NEVER, &(struct error){0});
        while (err.kind != ERROR_NONE)
            task_wait(NEVER);
    }
    return 0;
}

static void on_end(void *argument)
{
    struct runner *runner = argument;
    flow_cancel(&runner->flow);
    for (size_t i = 0; runner->crew != NULL && i < runner->crew->size; i++)
        if (runner->crew->members[i] != NULL)
            task_wake(runner->crew->members[i]->task, virtual_now);
}

int simulated_runner_set_start(struct runner_set *runners, size_t count, const cJSON *settings,
                               const char *cpus, struct job *job, struct error *err)
{
    (void)cpus, (void)err;
    if (job != NULL || runners->count != 0)
        simulation_fail("runners are started for a transfer, or beside others");
    runners->has_died = false;
    for (; runners->count < count; runners->count++) {
        struct process *process = &runners->processes[runners->count];
        struct runner *runner = xcalloc(1, sizeof(*runner));
        int fds[2];
        runner->task = task_start(current, TASK_RUNNER, current->machine, run_runner, runner);
        runner->task->on_end = on_end;
        runner->settings = cJSON_Duplicate(settings, true);
        choose_device(runner);
        socket_pair((struct task *[]){current, runner->task}, fds);
        *process = (struct process){runner->task->pid,
                                    .shm = mmap(NULL, sizeof(*process->shm), PROT_READ | PROT_WRITE,
                                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)};
        channel_open(&process->channel, fds[0], CHANNEL_LIMIT);
        channel_open(&runner->channel, fds[1], CHANNEL_LIMIT);
    }
    return 0;
}

const cJSON *runner_first_settings(void)
{
    const struct task *oldest = NULL;
    for (const struct task *command = task_with_pid(FIRST_PID)->first_child; command != NULL;
         command = command->next_sibling)
        oldest = command->has_ended ? oldest : command;
    return oldest == NULL || oldest->first_child == NULL
               ? NULL
               : ((const struct runner *)oldest->first_child->argument)->settings;
}

/* A real runner keeps its counter up to date. Here that is done when the counter is read. */
uint64_t simulated_runner_set_progress(const struct runner_set *runners)
{
    for (size_t i = 0; i < runners->count; i++) {
        const struct task *task = task_with_pid(runners->processes[i].pid);
        const struct runner *runner = task == NULL ? NULL : task->argument;
        if (runner == NULL || runner->crew == NULL || runner->crew->joined < runner->crew->size)
            continue;
        atomic_store_explicit(&runners->processes[i].shm->progress,
                              runner->crew->arrivals + flow_progress(&runner->flow) +
                                  flow_progress(&next_of(runner)->flow),
                              memory_order_relaxed);
    }
    return real_runner_set_progress(runners);
}
