#include "src/measure/mtu.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/text.h"
#include "src/cluster/session.h"

/* It leaves time for TCP to send one lost packet again. */
#define TIMEOUT_NS (400 * NS_PER_MS)

enum {
    LARGE = 16384, /* more than any jumbo frame */
    SMALL = 400,   /* less than any path carries */
    STEPS = 26,    /* three passes of this many sizes find the limit to the byte */
    HEADERS = 65,  /* of IP, TCP and UCX, in a packet with a tagged message */
    ROUND_TRIPS = 8,
    CONFIRM_TIMEOUT_FACTOR = 3, /* times the usual */
};

/*
 * Sends one message each way on every link that crosses a network. A pair has no failure of its
 * own, so it gets one for as long as the batch may be overdue.
 */
static int send_message(struct sweep *sweep, uint64_t size, int64_t timeout, struct error *err)
{
    struct coordinator *coordinator = sweep->coordinator;
    const struct row probe = {sweep->open_row->mode, .test = TEST_LAT, .size = size,
                              .is_reversed = sweep->open_row->is_reversed};
    struct error failure = {0};
    int64_t round_trip = 0;
    if (sweep_begin_probe(sweep, &probe, err) != 0)
        return -1;
    FOR_EACH_LIVE_SET (set, coordinator) {
        round_trip = MAX(round_trip, MIN(set->round_trip, NS_PER_S));
        if (pairs_cross_network(set))
            timing_set_count(sweep_timing(sweep, set), 1);
    }
    if (!coordinator->all.is_group)
        coordinator->all.failure = &failure;
    sweep_run_batch(sweep, (struct batch_options){.patience = timeout + ROUND_TRIPS * round_trip},
                    err);
    coordinator->all.failure = NULL;
    if (failure.kind != ERROR_NONE)
        error_copy(err, &failure);
    return err->kind == ERROR_NONE ? 0 : -1;
}

/* The buffers for staging are only as large as the plan needs. */
static uint64_t large_size(const struct sweep *sweep)
{
    const uint64_t planned = sweep->plan->sizes[sweep->plan->size_count - 1];
    return placement_has_gpu(sweep->coordinator->sets) ? MIN(planned, LARGE) : LARGE;
}

/* The first row that a small MTU would stop, or NULL. An atomic is always small. */
static const struct row *find_large_row(const struct sweep *sweep)
{
    FOR_EACH (row, &sweep->rows)
        if (row->mode->only_size == 0 &&
            (row->test != TEST_LAT || row_bytes(row) > SMALL || row_is_loaded(row)))
            return row;
    return NULL;
}

int mtu_check(struct sweep *sweep, struct error *err)
{
    bool any_crosses = false;
    FOR_EACH_LIVE_SET (set, sweep->coordinator)
        any_crosses |= pairs_cross_network(set);
    if (!any_crosses || find_large_row(sweep) == NULL)
        return 0;
    if (sweep_start_runners(sweep, find_large_row(sweep), err) != 0)
        return -1;
    return send_message(sweep, large_size(sweep), TIMEOUT_NS, err);
}

bool mtu_clear_overdue(struct coordinator *coordinator, struct node_set *set, struct error *err)
{
    struct error *failure = failure_of(set, err);
    if (failure->cause != CAUSE_OVERDUE || (failure != err && err->kind != ERROR_NONE))
        return false;
    *failure = (struct error){0};
    order_split(coordinator, set, 1);
    FOR_EACH_NODE (node, set)
        if (coordinator->members[node->member].state != MEMBER_PRESENT)
            error_copy(failure, &coordinator->members[node->member].fault);
    return failure->kind == ERROR_NONE;
}

/* Sends the sizes in turn. Returns how many passed before one did not, or before a failure. */
static size_t count_passing(struct sweep *sweep, const uint64_t *sizes, size_t count,
                            int64_t timeout, struct error *err)
{
    struct node_set *set = sweep->coordinator->sets;
    const struct error *failure = failure_of(set, err);
    size_t passed = 0;
    if (failure->kind != ERROR_NONE || sweep_start_runners(sweep, find_large_row(sweep), err) != 0)
        return 0;
    while (passed < count && send_message(sweep, sizes[passed], timeout, err) == 0 &&
           failure->kind == ERROR_NONE)
        passed++;
    if (mtu_clear_overdue(sweep->coordinator, set, err))
        sweep->open_row = NULL;
    else if (err->kind == ERROR_NONE)
        sweep_stop_runners(sweep, err);
    return passed;
}

/*
 * Only a size that fails costs time, so each pass climbs in small steps to the first such size. It
 * counts the passes that lost a message after they had delivered a smaller one.
 */
static uint64_t search(struct sweep *sweep, unsigned *losses, struct error *err)
{
    uint64_t passes = 0;
    uint64_t fails = large_size(sweep);
    while (fails - passes > 1) {
        const uint64_t step = (fails - passes + STEPS - 1) / STEPS;
        uint64_t sizes[STEPS];
        size_t count = 0;
        for (uint64_t size = passes; size < fails; size += step)
            sizes[count++] = MIN(size + step, fails);
        const size_t passed = count_passing(sweep, sizes, count, TIMEOUT_NS, err);
        if (passed == count)
            break;
        *losses += passed > 0;
        passes = passed == 0 ? passes : sizes[passed - 1];
        fails = sizes[passed];
    }
    return passes;
}

static bool is_limit(struct sweep *sweep, uint64_t size, int64_t timeout, struct error *err)
{
    const uint64_t sizes[] = {size, size + 1};
    return size >= SMALL && count_passing(sweep, sizes, 2, timeout, err) == 1;
}

/*
 * A router may answer a packet that is only just too large, though larger ones never reach it. The
 * search itself has then taught the kernel the MTU, for a few minutes, and now every size passes.
 */
static uint64_t check_learned(struct sweep *sweep, uint64_t passed, struct error *err)
{
    const struct node_set *all = &sweep->coordinator->all;
    const uint64_t large = large_size(sweep);
    if (passed < SMALL || count_passing(sweep, &large, 1, TIMEOUT_NS, err) != 1)
        return 0;
    const uint64_t learned = all->is_group ? 0 : address_path_mtu(all->nodes->interface.peer);
    return learned > passed + HEADERS && learned < 2 * passed ? learned - HEADERS : passed;
}

uint64_t mtu_find_largest(struct sweep *sweep, uint64_t guess, struct error *err)
{
    uint64_t largest = guess;
    if (!is_limit(sweep, guess, TIMEOUT_NS, err)) {
        unsigned losses = 0;
        largest = search(sweep, &losses, err);
        if (!is_limit(sweep, largest, CONFIRM_TIMEOUT_FACTOR * TIMEOUT_NS, err))
            largest = losses > 0 ? check_learned(sweep, largest, err) : 0;
    }
    return failure_of(sweep->coordinator->sets, err)->kind == ERROR_NONE ? largest : 0;
}

/* Returns NAN if it is not known. UCX prefers RDMA, whose ports have an MTU of their own. */
static double own_mtu(const struct node_set *set, enum side side)
{
    const char *kind = node_set_may_use(set, "rdma") ? "rdma" : "tcp";
    double mtu = (double)NAN;
    FOR_EACH (device, &set->nodes[side].host->devices)
        if (device->has.mtu && text_is(device->kind, kind))
            mtu = fmax(mtu, (double)device->mtu);
    return mtu;
}

/* Neither end sends a packet above the smaller of their MTUs, so no higher limit is the path's. */
void mtu_fail(const struct node_set *set, uint64_t largest, struct error *err)
{
    const double local = own_mtu(set, SIDE_LOCAL);
    const double peer = own_mtu(set, SIDE_PEER);
    const bool is_mtu = (double)(largest + HEADERS) < fmin(local, peer);
    if (err->kind != ERROR_NONE)
        return;
    error_set_because(err, ERROR_PEER, is_mtu ? CAUSE_MTU : CAUSE_LARGE_LOST,
                      "messages of up to %" PRIu64 " bytes pass and larger ones are lost", largest);
    if (is_mtu)
        error_append(err, ", so the MTU of the path is about %" PRIu64, largest + HEADERS);
    if (is_mtu && isfinite(local + peer))
        error_append(err, ", while " THIS_END " has an MTU of %.0f and " THE_PEER " of %.0f", local,
                     peer);
    if (is_mtu)
        error_hint(err,
                   "raise the MTU of the switch ports and routers between them, or lower theirs");
    else
        error_hint(err, "UCX may change to a transport at that size that does not work here; "
                        "rule one out at a time, as with --tls ^cuda_ipc");
}
