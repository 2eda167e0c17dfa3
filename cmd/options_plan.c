#include <ctype.h>
#include <string.h>

#include "cmd/options.h"
#include "cmd/suggestions.h"
#include "lib/clock.h"
#include "src/base/units.h"
#include "src/measure/plan.h"

enum {
    MODE = 'm',
    TEST = 't',
    SIZES = 's',
    ITERS = 'n',
    REPEATS = 'r',
    WINDOW = 'w',
    PAIRS = 'P',
    TIME = KEYS_PLAN,
    WARMUP,
    MIN_BANDWIDTH,
    MAX_LATENCY,
    MAX_P99,
    DURATION,
    INTERVAL,
    MAX_STALL,
};

/* Below this, a stall cannot be told from a delay of the scheduler. */
#define SHORTEST_PERIOD_NS (10 * NS_PER_MS)

static const struct argp_option plan_options[] = {
    {"sizes", SIZES, "LIST", 0, "sizes such as 8,4K,1M, or MIN:MAX[:FACTOR]", 0},
    {"time", TIME, "DURATION", 0, "measure each size this long in each repeat (default: 50ms)", 0},
    {"iters", ITERS, "N", 0, "run N iterations, instead of a time", 0},
    {"warmup", WARMUP, "N", 0, "untimed iterations before each size (default: by time)", 0},
    {"repeats", REPEATS, "N", 0, "measure N times, each time in new processes", 0},
    {"window", WINDOW, "N", 0, "messages in flight, or collectives that are timed together", 0},
    {0},
};

static error_t parse_plan(int key, char *arg, struct argp_state *state)
{
    struct plan *plan = state->input;
    struct error err = {0};
    switch (key) {
    case SIZES:
        plan->sizes_given = true;
        if (plan_set_sizes(plan, arg, &err) != 0 && arg[0] == '-')
            error_hint(&err, "to start a server, run 'ucxtool listen'");
        break;
    case TIME:
        plan->time_given = true;
        units_parse_duration(arg, &plan->time, &err);
        break;
    case ITERS:
        if (units_parse_count(arg, 1, PLAN_MAX_ITERATIONS, &plan->iterations, &err) != 0 &&
            strcmp(arg, "p") == 0)
            error_hint(&err, "mpirun's -np is --ranks here");
        break;
    case WARMUP:
        plan->fixed_warmup = true;
        units_parse_count(arg, 0, PLAN_MAX_ITERATIONS, &plan->warmup, &err);
        break;
    case REPEATS:
        plan->repeats_given = true;
        units_parse_count(arg, 1, PLAN_MAX_REPEATS, &plan->repeats, &err);
        break;
    case WINDOW:
        units_parse_count(arg, 1, MAX_WINDOW, &plan->window, &err);
        break;
    case ARGP_KEY_END:
        if (plan->time_given && plan->iterations != 0)
            error_set(&err, ERROR_USAGE, "--time and --iters cannot be given together");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    /* To iperf3, these two take a number of bytes. */
    if (err.kind != ERROR_NONE && (key == ITERS || key == WINDOW) &&
        isdigit((unsigned char)arg[0]) && strpbrk(arg, "KMGkmg") != NULL)
        error_hint(&err, EQUIVALENTS_PAGE);
    return options_check(state, plan_options, key, &err);
}

const struct argp options_plan_without_limits = {.options = plan_options, .parser = parse_plan};

static const struct argp_option limit_options[] = {
    {NULL, 0, NULL, 0, "Limits; a miss gives status 1:", 0},
    {"min-bandwidth", MIN_BANDWIDTH, "RATE[@SIZE]", 0, "bandwidth at SIZE (default: the largest)",
     0},
    {"max-latency", MAX_LATENCY, "DURATION[@SIZE]", 0, "p50 at SIZE (default: the smallest)", 0},
    {"max-p99", MAX_P99, "DURATION[@SIZE]", 0, "p99 at SIZE (default: the smallest)", 0},
    {0},
};

static error_t parse_limits(int key, char *arg, struct argp_state *state)
{
    struct plan *plan = state->input;
    struct error err = {0};
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = plan;
        break;
    case MIN_BANDWIDTH:
        plan_add_limit(plan, LIMIT_BANDWIDTH, arg, &err);
        break;
    case MAX_LATENCY:
    case MAX_P99:
        plan_add_limit(plan, key == MAX_P99 ? LIMIT_P99 : LIMIT_P50, arg, &err);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return options_check(state, limit_options, key, &err);
}

static const struct argp_child plan_children[] = {{.argp = &options_plan_without_limits}, {0}};

const struct argp options_plan = {limit_options, parse_limits, .children = plan_children};

static const struct argp_option mode_options[] = {
    {"mode", MODE, "LIST", 0, "tag, stream, am, put, get, atomic or all (default: tag)", 0},
    {"test", TEST, "LIST", 0, "lat, bw, bibw or all (default: lat,bw)", 0},
    {"pairs", PAIRS, "N", 0, "pairs of processes that run at once (default: 1)", 0},
    {0},
};

/* The same letters mean other things to iperf3 and to ucx_perftest. */
static void advise(int key, const char *arg, struct error *err)
{
    struct memory_choice memory;
    if (key == TEST && isdigit((unsigned char)arg[0]))
        error_hint(err, "for that many seconds, run bench or mesh with --duration %.20s", arg);
    else if (key == TEST && strchr(arg, '_') != NULL)
        error_hint(err, "write ucx_perftest's tag_bw as -m tag -t bw; see ucxtool-equivalents(7)");
    else if (key == MODE && memory_parse(arg, &memory, &(struct error){0}) == 0)
        error_hint(err, "for the kind of memory, give --mem %s", arg);
    else if (key == MODE && (strstr(arg, "cuda") != NULL || strstr(arg, "rocm") != NULL))
        error_hint(err, "for the kinds of memory, give --mem and --peer-mem");
}

static error_t parse_modes(int key, char *arg, struct argp_state *state)
{
    struct plan *plan = state->input;
    struct error err = {0};
    plan->tests_given |= key == TEST;
    if (key == MODE)
        plan_set_modes(plan, arg, &err);
    else if (key == TEST)
        plan_set_tests(plan, arg, &err);
    else if (key == PAIRS)
        units_parse_count(arg, 1, MAX_RUNNERS, &plan->pairs, &err);
    else
        return ARGP_ERR_UNKNOWN;
    if (err.kind != ERROR_NONE)
        advise(key, arg, &err);
    return options_check(state, mode_options, key, &err);
}

const struct argp options_modes = {.options = mode_options, .parser = parse_modes};

static const struct argp_option duration_options[] = {
    {"duration", DURATION, "DURATION", 0,
     "run this long, and report intervals and stalls (by default of bandwidth at 1M)", 0},
    {"interval", INTERVAL, "DURATION", 0, "the length of each interval (default: 1s)", 0},
    {"max-stall", MAX_STALL, "DURATION", 0, "give status 1 if nothing moves for longer", 0},
    {0},
};

static error_t parse_duration(int key, char *arg, struct argp_state *state)
{
    struct plan *plan = state->input;
    struct error err = {0};
    int64_t *period = key == DURATION    ? &plan->duration
                      : key == INTERVAL  ? &plan->interval
                      : key == MAX_STALL ? &plan->max_stall
                                         : NULL;
    if (period == NULL)
        return ARGP_ERR_UNKNOWN;
    if (units_parse_duration(arg, period, &err) == 0 && *period < SHORTEST_PERIOD_NS)
        error_set(&err, ERROR_USAGE, "'%s' is too short; the least is 10ms", arg);
    return options_check(state, duration_options, key, &err);
}

const struct argp options_duration = {.options = duration_options, .parser = parse_duration};
