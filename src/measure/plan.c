#include "src/measure/plan.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/cluster/negotiate.h"

#define LEAST_STALL_NS (100 * NS_PER_MS)
/* Behind a full queue, a round trip takes many milliseconds. */
#define LOADED_TIME_NS (300 * NS_PER_MS)
/* With --load, the round trips are spaced out, so that they add no load of their own. */
#define PING_GAP_NS 1e6
#define SMOOTH_GAP_S 0.002

const char *test_name(enum test test)
{
    static const char *const names[TEST_COUNT] = {"lat", "bw", "bibw"};
    return names[test];
}

const char *row_test_name(const struct row *row)
{
    return row->blocks > 0 ? "batch" : test_name(row->test);
}

/* Turns a list of `names`, or "all", into their indexes, each once. Returns how many, or 0. */
static size_t choose(size_t *chosen, const char *const *names, size_t name_count, const char *noun,
                     const char *list, struct error *err)
{
    size_t count = 0;
    uint32_t seen = 0;
    for (char item[64]; text_next_item(&list, item, sizeof(item));) {
        bool known = false;
        for (size_t i = 0; i < name_count; i++) {
            if (strcasecmp(item, names[i]) != 0 && strcasecmp(item, "all") != 0)
                continue;
            known = true;
            if ((seen & (1U << i)) == 0)
                chosen[count++] = i;
            seen |= 1U << i;
        }
        if (known)
            continue;
        error_set(err, ERROR_USAGE, "'%s' is not a %s; choose from ", item, noun);
        for (size_t i = 0; i < name_count; i++)
            error_append(err, "%s, ", names[i]);
        error_append(err, "or all");
        return 0;
    }
    return count;
}

int plan_set_modes(struct plan *plan, const char *list, struct error *err)
{
    const char *names[MODE_COUNT];
    size_t chosen[MODE_COUNT];
    for (size_t i = 0; i < MODE_COUNT; i++)
        names[i] = modes[i]->name;
    const char *rest = list;
    plan->takes_all_modes = false;
    for (char item[64]; text_next_item(&rest, item, sizeof(item));)
        plan->takes_all_modes |= strcasecmp(item, "all") == 0;
    plan->mode_count = choose(chosen, names, MODE_COUNT, "mode", list, err);
    for (size_t i = 0; i < plan->mode_count; i++)
        plan->modes[i] = modes[chosen[i]];
    return plan->mode_count == 0 ? -1 : 0;
}

int plan_set_tests(struct plan *plan, const char *list, struct error *err)
{
    const char *names[TEST_COUNT];
    size_t chosen[TEST_COUNT];
    for (enum test test = 0; test < TEST_COUNT; test++)
        names[test] = test_name(test);
    plan->test_count = choose(chosen, names, TEST_COUNT, "test", list, err);
    for (size_t i = 0; i < plan->test_count; i++)
        plan->tests[i] = (enum test)chosen[i];
    return plan->test_count == 0 ? -1 : 0;
}

static int parse_size(const char *text, uint64_t *size, struct error *err)
{
    if (units_parse_size(text, size, err) != 0)
        return -1;
    if (*size == 0 || *size > MAX_MESSAGE_SIZE)
        return fail(err, ERROR_USAGE, "the size '%s' is not between 1 byte and %s", text,
                    units_size(MAX_MESSAGE_SIZE).text);
    return 0;
}

static int parse_batch(const char *text, uint64_t *blocks, struct error *err)
{
    return units_parse_count(text, 1, MAX_BLOCKS, blocks, err);
}

/* A list of the plan, which is kept ascending. */
struct numbers {
    uint64_t *each;
    size_t *count;
    const char *noun;
    int (*parse)(const char *text, uint64_t *number, struct error *err);
};

static int insert_number(const struct numbers *list, uint64_t number, struct error *err)
{
    size_t at = 0;
    while (at < *list->count && list->each[at] < number)
        at++;
    if (at < *list->count && list->each[at] == number)
        return 0;
    if (*list->count == PLAN_MAX_SIZES)
        return fail(err, ERROR_USAGE, "there are more than %d %s", PLAN_MAX_SIZES, list->noun);
    memmove(&list->each[at + 1], &list->each[at], ((*list->count)++ - at) * sizeof(number));
    list->each[at] = number;
    return 0;
}

/* NUMBER, or MIN:MAX[:FACTOR]. */
static int add_numbers(const struct numbers *list, char *item, struct error *err)
{
    const char *min_text = strsep(&item, ":");
    const char *max_text = item == NULL ? min_text : strsep(&item, ":");
    uint64_t min = 0;
    uint64_t max = 0;
    uint64_t factor = 2;
    if (list->parse(min_text, &min, err) != 0 || list->parse(max_text, &max, err) != 0)
        return -1;
    if (item != NULL && units_parse_count(item, 2, 1 << 20, &factor, err) != 0) {
        error_append(err, ", as the FACTOR of MIN:MAX:FACTOR must be");
        return -1;
    }
    if (min > max)
        return fail(err, ERROR_USAGE, "the range %s:%s runs backwards", min_text, max_text);
    for (uint64_t number = min; number <= max; number *= factor)
        if (insert_number(list, number, err) != 0)
            return -1;
    return 0;
}

static int set_numbers(const struct numbers *list, const char *text, struct error *err)
{
    *list->count = 0;
    for (char item[128]; text_next_item(&text, item, sizeof(item));)
        if (add_numbers(list, item, err) != 0)
            return -1;
    return 0;
}

int plan_set_sizes(struct plan *plan, const char *list, struct error *err)
{
    plan->ends_only = false;
    return set_numbers(&(struct numbers){plan->sizes, &plan->size_count, "sizes", parse_size}, list,
                       err);
}

int plan_add_size(struct plan *plan, uint64_t size, struct error *err)
{
    return insert_number(&(struct numbers){plan->sizes, &plan->size_count, "sizes", parse_size},
                         size, err);
}

int plan_set_batches(struct plan *plan, const char *list, struct error *err)
{
    return set_numbers(&(struct numbers){plan->batches, &plan->batch_count, "counts", parse_batch},
                       list, err);
}

static int parse_load(const char *text, struct load *load, struct error *err)
{
    const bool is_whole = text_is(text, "100%");
    *load = (struct load){.share = is_whole};
    snprintf(load->name, sizeof(load->name), "%s", text);
    if (is_whole || text_is(text, "0"))
        return 0;
    if (strchr(text, '%') != NULL ? units_parse_percent(text, &load->share, err) == 0
                                  : units_parse_rate(text, &load->bytes_per_s, err) == 0)
        return 0;
    error_hint(err, "a load is 0, a share of up to 100%%, or a rate");
    return -1;
}

/* Loads that would give the same id are the same. */
static bool has_load(const struct plan *plan, const struct load *load)
{
    for (size_t i = 0; i < plan->load_count; i++)
        if (plan->loads[i].share == load->share &&
            ceil(plan->loads[i].bytes_per_s) == ceil(load->bytes_per_s))
            return true;
    return false;
}

int plan_set_loads(struct plan *plan, const char *list, struct error *err)
{
    struct load load;
    plan->loads[0] = (struct load){.name = "0"};
    plan->load_count = 1;
    for (char item[sizeof(load.name)]; text_next_item(&list, item, sizeof(item));) {
        if (parse_load(item, &load, err) != 0)
            return -1;
        if (has_load(plan, &load))
            continue;
        if (plan->load_count == PLAN_MAX_LOADS)
            return fail(err, ERROR_USAGE, "there are more than %d loads", PLAN_MAX_LOADS);
        plan->loads[plan->load_count++] = load;
    }
    return 0;
}

uint64_t plan_size_for_rate(double rate)
{
    uint64_t size = UINT64_C(1) << 20;
    while (size > 64 && (double)size > rate * SMOOTH_GAP_S)
        size /= 2;
    return size;
}

double plan_gap_ns(const struct plan *plan, const struct row *row)
{
    if (row->test == TEST_LAT && row->blocks == 0)
        return row->load != NULL ? PING_GAP_NS : 0;
    return plan->rate > 0 ? (double)row_bytes(row) * NS_PER_S / plan->rate : 0;
}

uint64_t plan_largest_request(const struct plan *plan)
{
    return plan->batch_count == 0
               ? 0
               : plan->batches[plan->batch_count - 1] * plan->sizes[plan->size_count - 1];
}

const char *limit_option(enum limit_kind kind)
{
    static const char *const names[] = {"min-bandwidth", "max-latency", "max-p99", "max-stall"};
    return names[kind];
}

int plan_add_limit(struct plan *plan, enum limit_kind kind, const char *text, struct error *err)
{
    const bool on_latency = kind != LIMIT_BANDWIDTH;
    if (plan->limits.count == PLAN_MAX_LIMITS)
        return fail(err, ERROR_USAGE, "there are more than %d limits", PLAN_MAX_LIMITS);
    struct limit limit = {.kind = kind};
    const char *at = strchrnul(text, '@');
    char bound[128];
    int64_t ns = 0;
    snprintf(bound, sizeof(bound), "%.*s", (int)MIN(at - text, 127), text);
    if (*at == '@' && parse_size(at + 1, &limit.size, err) != 0)
        return -1;
    const int result = on_latency ? units_parse_duration(bound, &ns, err)
                                  : units_parse_rate(bound, &limit.bound, err);
    if (result != 0)
        return -1;
    if (on_latency)
        limit.bound = (double)ns;
    limit.in_bits = !on_latency && units_rate_is_in_bits(bound);
    plan->limits.each[plan->limits.count++] = limit;
    return 0;
}

static size_t count_sizes(const struct plan *plan, const struct mode *mode)
{
    return mode->only_size != 0 ? 1 : plan->size_count;
}

uint64_t plan_size(const struct plan *plan, const struct mode *mode, size_t index)
{
    return mode->only_size != 0 ? mode->only_size : plan->sizes[index];
}

bool plan_has_size(const struct plan *plan, const struct mode *mode, uint64_t size)
{
    for (size_t i = 0; i < count_sizes(plan, mode); i++)
        if (plan_size(plan, mode, i) == size)
            return true;
    return false;
}

static bool has_row(const struct plan *plan, const struct mode *mode, enum test test, uint64_t size)
{
    if (plan->largest_passing != 0 &&
        (test != TEST_LAT || size > plan->largest_passing || plan->batch_count > 0))
        return false;
    if (!plan->ends_only)
        return plan_has_size(plan, mode, size);
    return size == plan_size(plan, mode, test == TEST_LAT ? 0 : plan->size_count - 1);
}

/* A path that loses large messages can carry no load. */
static void add_each_load(const struct plan *plan, struct row row, struct rows *rows)
{
    const size_t count = row.test == TEST_LAT && plan->largest_passing == 0 ? plan->load_count : 0;
    for (size_t i = 0; i < MAX(1, count); i++) {
        row.load = count > 0 ? &plan->loads[i] : NULL;
        *LIST_ADD(rows) = row;
    }
}

static void add_each_size(const struct plan *plan, struct row row, struct rows *rows)
{
    for (size_t s = 0; s < count_sizes(plan, row.mode); s++) {
        row.size = plan_size(plan, row.mode, s);
        if (has_row(plan, row.mode, row.test, row.size))
            add_each_load(plan, row, rows);
    }
}

struct rows plan_rows(const struct plan *plan)
{
    struct rows rows = {0};
    for (size_t m = 0; m < plan->mode_count; m++)
        for (size_t t = 0; t < plan->test_count; t++)
            for (size_t b = 0; b < MAX(1, plan->batch_count); b++)
                add_each_size(plan,
                              (struct row){plan->modes[m], .test = plan->tests[t],
                                           .blocks = plan->batches[b],
                                           .is_reversed = plan->is_reversed},
                              &rows);
    return rows;
}

static bool has_test(const struct plan *plan, enum test test)
{
    for (size_t i = 0; i < plan->test_count; i++)
        if (plan->tests[i] == test)
            return true;
    return false;
}

struct limit plan_stall_limit(const struct plan *plan)
{
    return (struct limit){LIMIT_STALL, .bound = (double)plan->max_stall};
}

/* The default window is only an upper bound, since filling it takes a slow link many seconds. */
bool plan_fills_window(const struct plan *plan, const struct row *row)
{
    return row->test != TEST_LAT && plan->window_given && plan->iterations == 0;
}

enum test plan_limit_test(const struct plan *plan, const struct limit *limit)
{
    if (limit->kind != LIMIT_BANDWIDTH || plan->batch_count > 0)
        return TEST_LAT;
    return has_test(plan, TEST_BW) ? TEST_BW : TEST_BIBW;
}

static int finish_limit(const struct plan *plan, struct limit *limit, struct error *err)
{
    const char *option = limit_option(limit->kind);
    const bool on_latency = limit->kind != LIMIT_BANDWIDTH;
    if (!has_test(plan, plan_limit_test(plan, limit)))
        return fail(err, ERROR_USAGE, "--%s needs the %s test", option,
                    on_latency ? "lat" : "bw or bibw");
    /* A mode with a fixed size sets the default size only if it is the only mode. */
    const struct mode *usual = plan->modes[plan->mode_count > 1 && plan->modes[0]->only_size != 0];
    if (limit->size == 0)
        limit->size = plan_size(plan, usual, on_latency ? 0 : plan->size_count - 1);
    for (size_t m = 0; m < plan->mode_count; m++)
        if (has_row(plan, plan->modes[m], plan_limit_test(plan, limit), limit->size))
            return 0;
    return fail(err, ERROR_USAGE, "--%s names the size %s, which is not measured; see --sizes",
                option, units_size(limit->size).text);
}

static int finish_limits(struct plan *plan, struct error *err)
{
    FOR_EACH_MUTABLE (limit, &plan->limits)
        if (finish_limit(plan, limit, err) != 0)
            return -1;
    return 0;
}

void plan_default_to_ends(struct plan *plan)
{
    if (plan->sizes_given)
        return;
    plan->sizes[0] = 8;
    plan->sizes[1] = UINT64_C(1) << 20;
    plan->size_count = 2;
    plan->ends_only = true;
}

void plan_default_to_bandwidth(struct plan *plan)
{
    bool limits_latency = false;
    plan_default_to_ends(plan);
    if (plan->tests_given)
        return;
    FOR_EACH (limit, &plan->limits)
        limits_latency |= limit->kind != LIMIT_BANDWIDTH;
    plan->test_count = 0;
    if (limits_latency)
        plan->tests[plan->test_count++] = TEST_LAT;
    plan->tests[plan->test_count++] = TEST_BW;
}

static int finish_duration(struct plan *plan, struct error *err)
{
    if (plan->duration == 0 && plan->interval != 0)
        return fail(err, ERROR_USAGE, "--interval needs --duration");
    if (plan->duration == 0 && plan->max_stall != 0)
        return fail(err, ERROR_USAGE, "--max-stall needs --duration");
    if (plan->duration == 0)
        return 0;
    if (plan->time_given || plan->iterations != 0 || plan->repeats_given)
        return fail(err, ERROR_USAGE,
                    "--duration is the length of the whole run, so it cannot be given with --%s",
                    plan->time_given      ? "time"
                    : plan->repeats_given ? "repeats"
                                          : "iters");
    if (plan->interval == 0)
        plan->interval = NS_PER_S;
    plan->repeats = 1;
    plan->is_soak = true;
    plan->least_stall =
        plan->max_stall == 0 ? LEAST_STALL_NS : MIN(LEAST_STALL_NS, plan->max_stall);
    plan_default_to_bandwidth(plan);
    return 0;
}

static int keep_modes_with_blocks(struct plan *plan, struct error *err)
{
    size_t kept = 0;
    for (size_t m = 0; m < plan->mode_count; m++) {
        if (plan->modes[m]->has_blocks)
            plan->modes[kept++] = plan->modes[m];
        else if (!plan->takes_all_modes)
            return fail(err, ERROR_USAGE, "--batch works in get, put, tag and am, and not in %s",
                        plan->modes[m]->name);
    }
    plan->mode_count = kept;
    return 0;
}

static int check_pool(const struct plan *plan, struct error *err)
{
    const uint64_t request = plan_largest_request(plan);
    if (plan->pool > MAX_POOL_SIZE)
        return fail(err, ERROR_USAGE, "--pool is more than the limit of %s",
                    units_size(MAX_POOL_SIZE).text);
    if (request <= MAX_MESSAGE_SIZE && (!plan->pool_given || request <= plan->pool))
        return 0;
    const bool is_pool = request <= MAX_MESSAGE_SIZE;
    return fail(
        err, ERROR_USAGE, "a request of %" PRIu64 " blocks of %s has %s, more than the %s of %s",
        plan->batches[plan->batch_count - 1], units_size(plan->sizes[plan->size_count - 1]).text,
        units_size(request).text, is_pool ? "--pool" : "limit",
        units_size(is_pool ? plan->pool : MAX_MESSAGE_SIZE).text);
}

/* One row has both the latency and the bandwidth of a request. */
static int finish_batches(struct plan *plan, struct error *err)
{
    if (plan->batch_count == 0 && (plan->scatter || plan->pool_given))
        return fail(err, ERROR_USAGE, "--%s needs --batch", plan->scatter ? "scatter" : "pool");
    if (plan->batch_count == 0)
        return 0;
    if (has_test(plan, TEST_BIBW))
        return fail(err, ERROR_USAGE, "the requests of --batch go one way, so it takes no -t bibw");
    if (!plan->sizes_given)
        plan_set_sizes(plan, plan->duration != 0 ? "32K" : "4K:256K:4", err);
    plan->tests[0] = TEST_LAT;
    plan->test_count = 1;
    plan->tests_given = plan->sizes_given = true;
    return keep_modes_with_blocks(plan, err) != 0 ? -1 : check_pool(plan, err);
}

static int finish_loads(struct plan *plan, struct error *err)
{
    if (plan->load_count == 0)
        return 0;
    if (plan->pairs + plan_has_load(plan) > MAX_RUNNERS)
        return fail(err, ERROR_USAGE,
                    "--load takes a pair of its own, so --pairs can be at most %d",
                    MAX_RUNNERS - 1);
    if (!plan->tests_given)
        plan_set_tests(plan, plan->rate > 0 ? "lat,bw" : "lat", err);
    plan->tests_given = true;
    plan_default_to_ends(plan);
    if (!plan->time_given)
        plan->time = LOADED_TIME_NS;
    return has_test(plan, TEST_LAT) ? 0 : fail(err, ERROR_USAGE, "--load needs the lat test");
}

static int finish_rate(struct plan *plan, struct error *err)
{
    if (plan->rate == 0)
        return 0;
    plan_default_to_bandwidth(plan);
    if (plan->ends_only)
        plan->sizes[1] = plan_size_for_rate(plan->rate);
    const uint64_t largest = MAX(plan_largest_request(plan), plan->sizes[plan->size_count - 1]);
    if (plan->test_count == 1 && plan->tests[0] == TEST_LAT && plan->batch_count == 0)
        return fail(err, ERROR_USAGE,
                    "--rate needs the bw or bibw test; for traffic beside lat, give --load");
    if ((double)largest / plan->rate * NS_PER_S > (double)MAX_GAP_NS)
        return fail(err, ERROR_USAGE, "at this --rate, %s takes more than the limit of %s",
                    units_size(largest).text, units_duration((double)MAX_GAP_NS).text);
    return 0;
}

int plan_finish(struct plan *plan, struct error *err)
{
    if (finish_batches(plan, err) != 0 || finish_loads(plan, err) != 0 ||
        finish_duration(plan, err) != 0 || finish_rate(plan, err) != 0)
        return -1;
    return finish_limits(plan, err);
}

/* UCX has no atomics on GPU memory, and a staged one would not be atomic. */
int plan_drop_host_modes(struct plan *plan, const struct session_options *options,
                         struct report *report, struct error *err)
{
    const enum side side = memory_is_gpu(options->memory[SIDE_LOCAL]) ? SIDE_LOCAL : SIDE_PEER;
    const char *memory = memory_type_name(options->memory[side].type);
    size_t kept = 0;
    for (size_t m = 0; m < plan->mode_count; m++) {
        const struct mode *mode = plan->modes[m];
        if (mode->chunk_ops != NULL || !memory_is_gpu(options->memory[side]))
            plan->modes[kept++] = mode;
        else if (plan->takes_all_modes)
            report_warn(report, "skipped %s, which cannot work on the %s memory of %s", mode->name,
                        memory, side_name(side));
        else
            return fail_on(err, side, ERROR_USAGE,
                           "%s cannot work on the %s memory of %s: UCX has it only for host memory",
                           mode->name, memory, side_name(side));
    }
    plan->mode_count = kept;
    return finish_limits(plan, err);
}

void plan_report(const struct plan *plan, const struct session_options *options,
                 struct report *report)
{
    struct report_plan *described = RECORD_PUT(&report->data, plan);
    if (plan->duration != 0) {
        RECORD_SET(described, duration_s, (double)plan->duration / NS_PER_S);
        RECORD_SET(described, interval_s, (double)plan->interval / NS_PER_S);
    } else if (plan->iterations != 0) {
        RECORD_SET(described, iterations, plan->iterations);
    } else {
        RECORD_SET(described, seconds, (double)plan->time / NS_PER_S);
    }
    if (plan->fixed_warmup)
        RECORD_SET(described, warmup, plan->warmup);
    RECORD_SET(described, repeats, plan->repeats);
    RECORD_SET(described, wait, options->params.sleeps ? "sleep" : "spin");
    RECORD_SET(described, tuned, options->params.tuned);
    profile_describe_plan(options, described);
}

int64_t plan_expect_time(const struct plan *plan, size_t rows, struct report *report)
{
    const double surprising_ns = 60.0 * NS_PER_S;
    const double ns = (double)plan->time * (double)rows * (double)plan->repeats;
    if (!plan->time_given || plan->duration != 0)
        return 0;
    if (ns >= surprising_ns && plan->time >= NS_PER_S && !plan->repeats_given) {
        report_warn(report,
                    "--time is for each of %zu rows in each of %" PRIu64
                    " repeats, so this takes about %.0f minutes%s",
                    rows, plan->repeats, ns / surprising_ns,
                    text_is(report->data.command, "coll")
                        ? ""
                        : "; for a run of a set length, give --duration");
        report_flush_warnings(report);
    }
    return ns < (double)(NEVER / 2) ? (int64_t)ns : 0;
}
