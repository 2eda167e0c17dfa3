#include "src/transfer/pipeline.h"

#include <sched.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "lib/clock.h"

/* Waking a thread costs the stage before it time, so a thread polls this long after an item. */
#define LINGER_NS (200 * NS_PER_US)

/* A stage may wait for something that has no descriptor, such as a deadline. */
enum {
    LONGEST_SLEEP_MS = 100
};

struct pipeline_stage *pipeline_add(struct pipeline *pipeline, stage_work *work)
{
    struct pipeline_stage *stage = &pipeline->stages[pipeline->count++];
    *stage = (struct pipeline_stage){work, pipeline, pipeline->first, .bell = -1};
    return stage;
}

static int step(struct pipeline_stage *stage, struct error *err)
{
    const struct pipeline *pipeline = stage->pipeline;
    if (stage > pipeline->stages && stage->next == stage[-1].next)
        return 0;
    const int result = stage->work(pipeline->context, stage->next, err);
    if (result <= 0)
        return result;
    stage->next++;
    if (stage + 1 < pipeline->stages + pipeline->count && stage[1].has_thread)
        eventfd_write(stage[1].bell, 1);
    else if (stage->has_thread)
        eventfd_write(*pipeline->bell, 1);
    return 1;
}

/*
 * The stages at the two ends take all that they can. The others take one item each, so that it
 * passes through all of them while it is in the cache.
 */
int pipeline_advance(struct pipeline *pipeline, struct error *err)
{
    int moved = 0;
    for (size_t i = 0; i < pipeline->count; i++) {
        struct pipeline_stage *stage = &pipeline->stages[i];
        if (stage->has_failed)
            return error_copy(err, &stage->err);
        int result = 0;
        while (!stage->has_thread && (result = step(stage, err)) > 0) {
            moved = 1;
            if (i > 0 && i + 1 < pipeline->count)
                break;
        }
        if (result < 0)
            return -1;
    }
    return moved;
}

static void sleep_until_rung(const struct pipeline_stage *stage, struct waits *waits)
{
    eventfd_t rings = 0;
    waits->fds[waits->count] = (struct pollfd){.fd = stage->bell, .events = POLLIN};
    if (poll(waits->fds, waits->count + 1, LONGEST_SLEEP_MS) > 0)
        eventfd_read(stage->bell, &rings);
}

static void *serve(void *context)
{
    struct pipeline_stage *stage = context;
    struct waits own;
    struct waits *waits = stage->waits != NULL ? stage->waits : &own;
    for (int64_t linger_until = 0; !stage->pipeline->is_closing && !stage->has_failed;) {
        waits->count = 0;
        const int result = step(stage, &stage->err);
        if (result < 0)
            stage->has_failed = true;
        else if (result > 0)
            linger_until = clock_ns() + LINGER_NS;
        else if (clock_ns() < linger_until)
            sched_yield();
        else
            sleep_until_rung(stage, waits);
    }
    eventfd_write(*stage->pipeline->bell, 1);
    return NULL;
}

void stage_start_thread(struct pipeline_stage *stage, struct waits *waits)
{
    int *owners_bell = stage->pipeline->bell;
    if (*owners_bell < 0)
        *owners_bell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    stage->bell = *owners_bell < 0 ? -1 : eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    stage->waits = waits;
    stage->has_thread = stage->bell >= 0;
    if (stage->has_thread && pthread_create(&stage->thread, NULL, serve, stage) == 0)
        pthread_setname_np(stage->thread, "stage");
    else
        stage->has_thread = false;
}

void pipeline_close(struct pipeline *pipeline)
{
    pipeline->is_closing = true;
    /* A stage rings the bell of the next, so that bell is closed later than its own. */
    for (struct pipeline_stage *stage = pipeline->stages;
         stage < pipeline->stages + pipeline->count; stage++) {
        if (stage->has_thread) {
            eventfd_write(stage->bell, 1);
            pthread_join(stage->thread, NULL);
        }
        if (stage->bell >= 0)
            close(stage->bell);
    }
}
