#include "src/runner/runner.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/log.h"
#include "src/base/log.h"
#include "src/peer/channel.h"
#include "src/runner/orders.h"
#include "src/transfer/lane.h"

static void post_log(const char *line, void *context)
{
    struct board *board = context;
    if (log_tells_of_starvation(line))
        board->is_starved = true;
    const unsigned index = atomic_fetch_add(&board->log_count, 1);
    if (index < COUNT_OF(board->log))
        snprintf(board->log[index], sizeof(board->log[index]), "%s", line);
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

static int obey(struct runner *runner, struct lane *lane, struct channel *channel,
                const cJSON *order)
{
    struct error err = {0};
    struct error unsent = {0};
    cJSON *reply = frame_new("done");
    const int result = lane->job != NULL ? lane_carry_out(lane, order, reply, &err)
                                         : orders_carry_out(runner, order, reply, &err);
    runner->board->busy_until = 0;
    if (result != 0) {
        cJSON_Delete(reply);
        reply = frame_of_error(&err);
    }
    return channel_send(channel, reply, NEVER, &unsent) != 0 || err.kind != ERROR_NONE ? -1 : 0;
}

int runner_main(void)
{
    static struct runner runner;
    static struct lane lane;
    runner.board =
        mmap(NULL, sizeof(struct board), PROT_READ | PROT_WRITE, MAP_SHARED, RUNNER_BOARD_FD, 0);
    if (runner.board == MAP_FAILED) {
        say("%s is for ucxtool's own use", RUNNER_COMMAND);
        return EXIT_FAILURE;
    }
    prctl(PR_SET_NAME, "ucxtool");
    raise_memlock_limit();
    log_divert(post_log, runner.board);
    if (runner.board->job.role != ROLE_NONE)
        lane_init(&lane, runner.board);

    struct channel channel;
    struct error closed = {0};
    cJSON *order = NULL;
    channel_open(&channel, RUNNER_ORDERS_FD, CHANNEL_LIMIT);
    for (;;) {
        struct worker *worker = runner.bout != NULL ? &runner.bout->team.worker
                                : runner.connected  ? &runner.rig.worker
                                                    : lane_worker(&lane);
        if (worker != NULL)
            worker_serve_until_readable(worker, channel.fd);
        if (channel_await(&channel, NEVER, &order, &closed) < 0)
            break;
        const int result = obey(&runner, &lane, &channel, order);
        cJSON_Delete(order);
        /* UCX cannot be unwound with requests in flight. The parent ends this process. */
        if (result != 0)
            for (;;)
                pause();
    }
    if (runner.drained)
        bout_close(runner.bout);
    rig_close(&runner.rig);
    lane_close(&lane);
    channel_close(&channel);
    return EXIT_SUCCESS;
}
