#include "src/cluster/runner.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/ucx/log.h"
#include "src/base/file.h"
#include "src/base/log.h"
#include "src/base/process.h"
#include "src/cluster/channel.h"
#include "src/cluster/device_address.h"
#include "src/cluster/orders.h"
#include "src/cluster/tcp_sockets.h"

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

static int execute_order(struct runner *runner, struct channel *channel, cJSON *order)
{
    const struct msg_handler *orders = runner->orders;
    struct error err = {0};
    runner->reply = NULL;
    runner->is_synced = false;
    runner->shm->is_idle = false;
    const int result = close_ports_once_connected(runner, &err) != 0
                           ? -1
                           : msg_dispatch(orders, runner->state, runner, order, &err);
    runner->shm->busy_until = 0;
    if (result != 0) {
        cJSON_Delete(runner->reply);
        runner->reply = parts_error_frame(&err);
    }
    cJSON *reply = runner->reply != NULL ? runner->reply : empty_reply(orders, order);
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
    device_address_prefer(runner.shm->device, runner.shm->address);
    log_redirect(post_log, runner.shm);
    runner.mark = clock_mark();
    start(&runner);

    struct channel channel;
    cJSON *order = NULL;
    channel_open(&channel, RUNNER_ORDERS_FD, CHANNEL_LIMIT);
    for (;;) {
        if (runner.takes_turns)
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
