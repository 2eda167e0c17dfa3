#include "src/measure/load.h"

#include <math.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/cluster/session.h"
#include "src/host/settings.h"
#include "src/report/checklist.h"

#define BANDWIDTH_TIME_NS (400 * NS_PER_MS)
#define SETTLE_NS (100 * NS_PER_MS)
#define LEAST_ACHIEVED 0.9

enum {
    LARGEST = 1 << 20,
    BANDWIDTH_SIZE = 256 << 10,
    BANDWIDTH_WINDOW = 128,
    MOST_UNDER_WAY = 4096,
    SETTLE_ROUND_TRIPS = 10, /* for TCP's slow start */
    WINDOW_ROUND_TRIPS = 4,  /* a rendezvous takes two */
};

/* Makes the orders go to `count` runners of each node, from `first` on. */
static void select_runners(struct node_set *set, size_t first, size_t count)
{
    set->runners = count;
    FOR_EACH_NODE (node, set) {
        node->first_runner = first;
        node_clear_replies(node, count);
    }
}

typedef int load_step(const struct sweep *sweep, void *result, struct error *err);

static int on_load_runners(const struct sweep *sweep, load_step *step, void *result,
                           struct error *err)
{
    struct node_set *set = &sweep->coordinator->all;
    select_runners(set, sweep->plan->pairs, 1);
    const int outcome = step(sweep, result, err);
    select_runners(set, 0, sweep->plan->pairs);
    return outcome;
}

static enum side sender_in(const struct row *row)
{
    return row_side(row, row->mode->flow == FLOW_READS ? SIDE_PEER : SIDE_LOCAL);
}

static enum side sender_of(const struct sweep *sweep)
{
    return sender_in(sweep->open_row);
}

static cJSON *make_open(const struct recipient *to, const void *context)
{
    return MSG_ENCODE(MSG_OPEN, .open = {.mode = mode_am.name,
                                         .placement.memory = memory_type_name(MEMORY_HOST),
                                         .largest = LARGEST,
                                         .runners_on_machine = to->node->local_ranks,
                                         .leads = to->node->side == sender_of(context),
                                         .params = params_order(&to->set->options->params)});
}

/* They sleep between orders, as those that take turns do, so that an idle row has the CPUs. */
static int open_runners(const struct sweep *sweep, void *result, struct error *err)
{
    (void)result;
    if (pairs_open(sweep->coordinator, sweep->open_row->mode,
                   (struct order){MSG_OPEN, make_open, sweep, NULL}, err) != 0)
        return -1;
    return ORDER_ALL(sweep->coordinator, err, MSG_TAKE_TURNS);
}

int load_open(const struct sweep *sweep, struct error *err)
{
    return plan_has_load(sweep->plan) ? on_load_runners(sweep, open_runners, NULL, err) : 0;
}

static int drain_runners(const struct sweep *sweep, void *result, struct error *err)
{
    (void)result;
    return ORDER_ALL(sweep->coordinator, err, MSG_DRAIN);
}

int load_drain(const struct sweep *sweep, struct error *err)
{
    return plan_has_load(sweep->plan) ? on_load_runners(sweep, drain_runners, NULL, err) : 0;
}

static int measure_bandwidth(const struct sweep *sweep, void *result, struct error *err)
{
    const struct plan plan = {.time = BANDWIDTH_TIME_NS, .window = BANDWIDTH_WINDOW, .pairs = 1};
    const struct row row = {&mode_am, .test = TEST_BW, .size = BANDWIDTH_SIZE,
                            .is_reversed = sender_of(sweep) == SIDE_PEER};
    struct sweep own = {sweep->coordinator, sweep->workload, .plan = &plan,
                        .largest_batch = sweep->largest_batch};
    if (sweep_begin_probe(&own, &row, err) == 0 && sweep_time_repeat(&own, err) == 0 &&
        ORDER_ALL(sweep->coordinator, err, MSG_VERIFY) == 0)
        *(double *)result = sample_speed(&own.timings->sample, &row) * BANDWIDTH_SIZE;
    sweep_close(&own);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static double rate_of(const struct sweep *sweep, const struct row *row)
{
    return row->load->bytes_per_s + row->load->share * sweep->full_bandwidth[sender_in(row)];
}

static uint64_t message_size(const struct sweep *sweep)
{
    return plan_size_for_rate(rate_of(sweep, sweep->row));
}

/* At 100% it is not paced, so that it keeps the queues full as a real stream would. */
static int start_sending(const struct sweep *sweep, void *result, struct error *err)
{
    (void)result;
    struct coordinator *coordinator = sweep->coordinator;
    const struct load *load = sweep->row->load;
    const double gap_ns = (double)message_size(sweep) * NS_PER_S / rate_of(sweep, sweep->row);
    const double under_way = WINDOW_ROUND_TRIPS * (double)coordinator->all.round_trip / gap_ns;
    if (ORDER_ALL(coordinator, err, MSG_ROW,
                  .row = {.size = message_size(sweep),
                          .window = DEFAULT_WINDOW + (uint64_t)fmin(under_way, MOST_UNDER_WAY),
                          .seed = (uint32_t)(clock_ns() / NS_PER_US)}) != 0)
        return -1;
    return ORDER_ALL(coordinator, err, MSG_LOAD, .load = {load->share == 1 ? 0 : gap_ns});
}

int load_begin(struct sweep *sweep, struct error *err)
{
    const int64_t round_trip = MIN(sweep->coordinator->all.round_trip, NS_PER_S);
    if (!row_is_loaded(sweep->row))
        return 0;
    double *full_bandwidth = &sweep->full_bandwidth[sender_of(sweep)];
    if (sweep->row->load->share > 0 && *full_bandwidth == 0 &&
        on_load_runners(sweep, measure_bandwidth, full_bandwidth, err) != 0)
        return -1;
    if (on_load_runners(sweep, start_sending, NULL, err) != 0)
        return -1;
    return order_rest(sweep->coordinator, SETTLE_NS + SETTLE_ROUND_TRIPS * round_trip, err);
}

struct ending {
    enum side sender;
    uint64_t sent;
};

static cJSON *make_last_run(const struct recipient *to, const void *context)
{
    const struct ending *ending = context;
    return MSG_ENCODE(
        MSG_RUN,
        .run = {.peer_count = to->node->side == ending->sender ? 0 : ending->sent, .checks = true});
}

/* What is still queued when the load ends has not loaded the link in time, and does not count. */
static int stop_sending(const struct sweep *sweep, void *result, struct error *err)
{
    struct tally *tally = result;
    const struct node *nodes = sweep->coordinator->all.nodes;
    const enum side sender = sender_of(sweep);
    if (ORDER_ALL(sweep->coordinator, err, MSG_END_LOAD) != 0)
        return -1;
    const struct ending ending = {sender, nodes[sender].replies->loaded.sent};
    const struct msg_loaded *received = &nodes[side_other(sender)].replies->loaded;
    tally->load_bytes += (double)received->arrived * (double)message_size(sweep);
    tally->load_ns += (double)received->ns;
    return order_each(sweep->coordinator,
                      &(const struct order){MSG_RUN, make_last_run, &ending, NULL}, err);
}

int load_end(const struct sweep *sweep, struct error *err)
{
    if (!row_is_loaded(sweep->row))
        return 0;
    return on_load_runners(sweep, stop_sending, sweep->timings->tally, err);
}

/* A load is in host memory, so it never takes a link between GPUs. */
static bool uses_gpu_link(const struct result *result)
{
    FOR_EACH (transport, &result->transports)
        if (text_list_matches("cuda_ipc,rocm_ipc", *transport, transport_matches))
            return true;
    return false;
}

/*
 * A limit that was met without its load proves nothing. A load of 100% is not paced, so it has sent
 * all that the link had room for.
 */
static void judge_load(const struct sweep *sweep, const struct row *row,
                       const struct result *result)
{
    struct report *report = sweep->coordinator->all.report;
    const double wanted = rate_of(sweep, row);
    const bool is_elsewhere = uses_gpu_link(result);
    const bool is_short = result->background_bytes_per_s < LEAST_ACHIEVED * wanted;
    const struct phrase fault =
        is_elsewhere ? phrase_of("the load of %s went between host buffers, and not over the link "
                                 "between the GPUs that %s took",
                                 row->load->name, result->id)
                     : phrase_of("the load of %s carried only %s of %s in %s", row->load->name,
                                 units_rate(result->background_bytes_per_s).text,
                                 units_rate(wanted).text, result->id);
    if (is_elsewhere || is_short)
        report_warn(report, "%s", fault.text);
    if (sweep->plan->limits.count == 0 && sweep->plan->max_stall == 0)
        return;
    const size_t item = checklist_add(
        report, "limit", phrase_of("--load %s for %s", row->load->name, result->id).text);
    if (is_elsewhere || (is_short && row->load->share < 1))
        checklist_doubt(report, item, "%s, so its limits prove nothing", fault.text);
    else
        checklist_pass(report, item);
}

void load_describe(const struct sweep *sweep, size_t index, struct result *result)
{
    const struct row *row = &sweep->rows.each[index];
    if (row->load == NULL)
        return;
    const struct tally *tally = &sweep->tallies[index];
    const struct tally *idle = tally - (row->load - sweep->plan->loads);
    const double achieved = tally->load_bytes * NS_PER_S / fmax(1, tally->load_ns);
    if (idle->repeat_count > 0)
        RECORD_SET(result, latency_over_idle,
                   sample_speed(idle->sum, row) / sample_speed(tally->sum, row));
    /* A run that has failed may not have heard from its load. */
    if (row_is_loaded(row) && tally->load_ns == 0)
        return;
    RECORD_SET(result, background_bytes_per_s, achieved);
    if (row_is_loaded(row))
        judge_load(sweep, row, result);
}
