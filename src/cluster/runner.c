#include "src/cluster/runner.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/ucx/library.h"
#include "lib/ucx/overrides.h"
#include "src/base/file.h"
#include "src/base/log.h"
#include "src/base/process.h"
#include "src/base/text.h"
#include "src/cluster/channel.h"
#include "src/cluster/interface.h"
#include "src/cluster/negotiate.h"
#include "src/host/capabilities.h"
#include "src/host/hardware.h"

void runner_allow_time(const struct runner *runner, size_t bytes)
{
    /* A GPU's driver can take many seconds to start. */
    const bool has_gpu = access("/dev/nvidiactl", F_OK) == 0 || access("/dev/kfd", F_OK) == 0;
    const int64_t base_ns = (has_gpu ? 30 : 2) * NS_PER_S;
    const int64_t ns_per_byte = 4;
    runner->shm->busy_until = clock_ns() + base_ns + (int64_t)bytes * ns_per_byte;
}

/* In a transfer, only the first runner describes the capabilities. */
int handle_describe(void *role, const struct message *order, struct error *err)
{
    struct runner *runner = role;
    const enum role job_role = runner->shm->job.role;
    struct capabilities capabilities;
    runner->state = RUNNER_DESCRIBED;
    runner_allow_time(runner, 0);
    if (runner->shm->index > 0)
        return 0;
    if (capabilities_read(&capabilities, runner->shm->needs_all_modules, err) != 0)
        return -1;
    if (job_role != ROLE_NONE && job_role != ROLE_CAT)
        encryption_describe(&capabilities, order->describe.is_small);
    if (order->describe.lists_gpus && runner->shm->needs_all_modules) {
        capabilities_add_gpus(&capabilities);
        capabilities_add_counters(&capabilities);
    }
    cJSON *members = capabilities_to_json(&capabilities);
    runner->reply = MSG_ENCODE(MSG_CAPABILITIES);
    json_merge(runner->reply, members);
    cJSON_Delete(members);
    capabilities_close(&capabilities);
    return 0;
}

int handle_take_turns(void *role, const struct message *order, struct error *err)
{
    (void)err;
    struct runner *runner = role;
    runner->takes_turns = true;
    runner->worker->owns_cpu = order->take_turns.owns_cpu;
    return 0;
}

static char *to_hex(struct blob blob)
{
    char *hex = xmalloc(2 * blob.length + 1);
    text_to_hex(hex, blob.bytes, blob.length);
    return hex;
}

static int add_gpu(cJSON *reply, const struct memory *memory, struct error *err)
{
    struct report_gpu gpu = {0};
    struct texts visible = {0};
    const int result = hardware_describe_gpu(&gpu, &visible, memory, err);
    json_set(reply, "gpu", report_gpu_to_json(&gpu));
    json_set(reply, "visible_gpus", texts_to_json(&visible));
    report_gpu_close(&gpu);
    texts_close(&visible);
    return result;
}

int runner_reply_opened(struct runner *runner, const struct worker *worker,
                        const struct buffer *exposed, const struct memory *memory,
                        struct error *err)
{
    char *address = to_hex(worker->address);
    char *key = exposed == NULL ? NULL : to_hex(exposed->key);
    runner->state = RUNNER_OPEN;
    runner->reply = MSG_ENCODE(
        MSG_OPENED, .opened.address = {.worker = address,
                                       .address = exposed == NULL ? 0 : (uintptr_t)exposed->data,
                                       .has_address = exposed != NULL,
                                       .key = key});
    free(address);
    free(key);
    return memory->gpu == NULL ? 0 : add_gpu(runner->reply, memory, err);
}

struct msg_route runner_describe_route(const struct runner *runner, const struct route *route,
                                       cJSON **transports)
{
    struct texts names = tcp_sockets_name_route(&runner->shm->job, route);
    *transports = texts_to_json(&names);
    texts_close(&names);
    return (struct msg_route){*transports, route->bounce, route->protocol.name,
                              route->protocol.detail};
}

void runner_reply_verified(struct runner *runner, const struct route *route, uint64_t checked_bytes,
                           uint64_t retransmits)
{
    cJSON *transports = NULL;
    runner->reply =
        MSG_ENCODE(MSG_VERIFIED, .verified = {runner_describe_route(runner, route, &transports),
                                              checked_bytes, .retransmits = retransmits});
    cJSON_Delete(transports);
}

struct blob runner_read_blob(const char *hex)
{
    struct blob blob = {.length = strlen(or_empty(hex)) / 2};
    blob.bytes = xmalloc(blob.length + 1);
    if (!text_from_hex(blob.bytes, blob.length, or_empty(hex)))
        blob.length = 0;
    return blob;
}

int runner_read_worker(struct blob *worker, const char *hex, struct error *err)
{
    *worker = runner_read_blob(hex);
    return worker->length == 0 ? fail(err, ERROR_PEER, THE_PEER "'s UCX address is not valid") : 0;
}

#define FIRST_SLEEP_NS (100 * NS_PER_US)

static void post_log(const char *line, void *context)
{
    struct runner_shm *shm = context;
    if (log_is_allocation_failure(line))
        shm->lacks_buffers = true;
    const unsigned index = atomic_fetch_add(&shm->log_count, 1);
    if (index < COUNT_OF(shm->log))
        snprintf(shm->log[index], sizeof(shm->log[index]), "%s", line);
}

/* RDMA locks its buffers, and the soft limit is often far below what is allowed. */
static void raise_memlock_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_MEMLOCK, &limit);
}

/* libibverbs reads its list of providers from a fixed path, so a bundle must name its own. */
static void select_bundled_providers(void)
{
    char path[PATH_MAX];
    char names[1024];
    process_own_path(path);
    if (file_read_start(names, sizeof(names), "%s/../etc/verbs-providers", dirname(path))[0] !=
        '\0')
        setenv("RDMAV_DRIVERS", names, 0);
}

/* An order after the one to connect shows that every runner has connected. */
static int close_ports_once_connected(struct runner *runner, struct error *err)
{
    static struct tcp_listeners listeners;
    return runner->state == RUNNER_OPEN
               ? tcp_sockets_find_listeners(&listeners, &runner->shm->job, err)
               : tcp_sockets_close_listeners(&listeners, err);
}

/* The reply to an order whose handler has nothing to tell. */
static cJSON *empty_reply(const struct msg_handler *orders, const cJSON *order)
{
    while (!msg_is(order, orders->type))
        orders++;
    return MSG_ENCODE(msg_reply_type(orders->type));
}

/*
 * Counts from the first timed batch of a row to the order to verify it, and then returns what that
 * adds to the reply. In turns, the other command's traffic would be counted too.
 */
static cJSON *count_traffic(struct runner *runner, cJSON *order)
{
    struct error invalid = {0}; /* its handler reports that */
    struct message message;
    if (!runner->takes_turns && msg_is(order, MSG_RUN) &&
        msg_decode(&message, MSG_RUN, order, &invalid) == 0)
        traffic_meter_start(&runner->traffic, &message.run);
    return msg_is(order, MSG_VERIFY) ? traffic_meter_stop(&runner->traffic) : NULL;
}

static void name_sources_of_settings(const struct runner_shm *shm, struct error *err)
{
    char log[sizeof(shm->log)] = "";
    for (size_t i = 0; i < COUNT_OF(shm->log) && i < shm->log_count; i++)
        text_append(log, sizeof(log), "%s\n", shm->log[i]);
    if (err->kind == ERROR_USAGE && log[0] != '\0')
        ignored_name_source(log, err);
}

static int execute_order(struct runner *runner, struct channel *channel, cJSON *order)
{
    const struct msg_handler *orders = runner->orders;
    struct error err = {0};
    runner->reply = NULL;
    runner->is_synced = false;
    runner->work_on = NULL;
    runner->shm->is_idle = false;
    cJSON *counts = count_traffic(runner, order);
    const int result = close_ports_once_connected(runner, &err) != 0
                           ? -1
                           : msg_dispatch(orders, runner->state, runner, order, &err);
    runner->shm->busy_until = 0;
    if (result != 0) {
        cJSON_Delete(runner->reply);
        name_sources_of_settings(runner->shm, &err);
        runner->reply = msg_error_frame(&err);
    }
    cJSON *reply = runner->reply != NULL ? runner->reply : empty_reply(orders, order);
    json_merge(reply, counts);
    cJSON_Delete(counts);
    return channel_send(channel, reply, NEVER, &(struct error){0}) != 0 ? -1 : result;
}

int runner_main(void (*start)(struct runner *runner))
{
    static struct runner runner = {.state = RUNNER_NEW};
    runner.shm =
        mmap(NULL, sizeof(struct runner_shm), PROT_READ | PROT_WRITE, MAP_SHARED, RUNNER_SHM_FD, 0);
    if (runner.shm == MAP_FAILED) {
        say("%s is for ucxtool's own use", RUNNER_COMMAND);
        return EXIT_FAILURE;
    }
    prctl(PR_SET_NAME, "ucxtool");
    raise_memlock_limit();
    select_bundled_providers();
    /*
     * On an MI300 with older firmware, RCCL is slow or refuses to start without this. ROCm reads it
     * as it starts, which UCX can cause.
     */
    setenv("HSA_NO_SCRATCH_RECLAIM", "1", 0);
    device_address_prefer(runner.shm->interface.name, runner.shm->interface.own);
    log_redirect(post_log, runner.shm);
    if (!runner.shm->needs_all_modules)
        capabilities_limit_modules();
    runner.mark = clock_mark();
    start(&runner);

    struct channel channel;
    cJSON *order = NULL;
    channel_open(&channel, RUNNER_ORDERS_FD, CHANNEL_LIMIT);
    for (;;) {
        if (runner.work_on != NULL)
            runner.work_on(channel.fd);
        else if (runner.takes_turns)
            worker_sleep_until_readable(runner.worker, channel.fd,
                                        runner.is_synced ? NS_PER_S : FIRST_SLEEP_NS);
        else if (runner.worker != NULL)
            worker_serve_until_readable(runner.worker, channel.fd);
        if (channel_await(&channel, NEVER, &order, &(struct error){0}) < 0)
            break;
        const int result = execute_order(&runner, &channel, order);
        cJSON_Delete(order);
        /* UCX cannot be unwound with requests in flight. The parent ends this process. */
        if (result != 0)
            for (;;)
                pause();
    }
    runner.close(&runner);
    channel_close(&channel);
    return EXIT_SUCCESS;
}
