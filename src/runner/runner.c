#include "src/runner/runner.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/ucx/log.h"
#include "src/base/log.h"
#include "src/net/channel.h"
#include "src/runner/orders.h"
#include "src/transfer/stripe.h"

static void post_log(const char *line, void *context)
{
    struct runner_shm *shm = context;
    if (log_tells_of_starvation(line))
        shm->is_starved = true;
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

static int obey(struct runner *runner, struct stripe *stripe, struct channel *channel,
                const cJSON *order)
{
    struct error err = {0};
    struct error unsent = {0};
    cJSON *reply = frame_new("done");
    const int result = stripe->job != NULL ? stripe_carry_out(stripe, order, reply, &err)
                                           : orders_carry_out(runner, order, reply, &err);
    runner->shm->busy_until = 0;
    if (result != 0) {
        cJSON_Delete(reply);
        reply = frame_of_error(&err);
    }
    return channel_send(channel, reply, NEVER, &unsent) != 0 || err.kind != ERROR_NONE ? -1 : 0;
}

int runner_main(void)
{
    static struct runner runner;
    static struct stripe stripe;
    runner.shm = mmap(NULL, sizeof(struct runner_shm), PROT_READ | PROT_WRITE, MAP_SHARED,
                      RUNNER_RUNNER_SHM_FD, 0);
    if (runner.shm == MAP_FAILED) {
        say("%s is for ucxtool's own use", RUNNER_COMMAND);
        return EXIT_FAILURE;
    }
    prctl(PR_SET_NAME, "ucxtool");
    raise_memlock_limit();
    log_divert(post_log, runner.shm);
    if (runner.shm->job.role != ROLE_NONE)
        stripe_init(&stripe, runner.shm);

    struct channel channel;
    struct error closed = {0};
    cJSON *order = NULL;
    channel_open(&channel, RUNNER_ORDERS_FD, CHANNEL_LIMIT);
    for (;;) {
        struct worker *worker = runner.coll != NULL ? &runner.coll->team.worker
                                : runner.connected  ? &runner.p2p.worker
                                                    : stripe_worker(&stripe);
        if (worker != NULL)
            worker_serve_until_readable(worker, channel.fd);
        if (channel_await(&channel, NEVER, &order, &closed) < 0)
            break;
        const int result = obey(&runner, &stripe, &channel, order);
        cJSON_Delete(order);
        /* UCX cannot be unwound with requests in flight. The parent ends this process. */
        if (result != 0)
            for (;;)
                pause();
    }
    if (runner.drained)
        coll_bench_close(runner.coll);
    p2p_bench_close(&runner.p2p);
    stripe_close(&stripe);
    channel_close(&channel);
    return EXIT_SUCCESS;
}
