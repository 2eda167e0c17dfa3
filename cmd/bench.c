#include "src/bench/bench.h"

#include <string.h>

#include "cmd/commands.h"
#include "cmd/options.h"
#include "cmd/output.h"
#include "src/base/text.h"
#include "src/base/units.h"

enum {
    MODE = 'm',
    TEST = 't',
    SIZES = 's',
    ITERS = 'n',
    REPEATS = 'r',
    WINDOW = 'w',
    PAIRS = 'P',
    TIME = KEYS_COMMAND,
    WARMUP,
    MIN_BANDWIDTH,
    MAX_LATENCY,
};

static const struct argp_option option_list[] = {
    {NULL, 0, NULL, 0, "What to measure:", 1},
    {"mode", MODE, "LIST", 0, "the modes listed below, or all (default: tag)", 0},
    {"test", TEST, "LIST", 0, "lat, bw, bibw or all (default: lat,bw)", 0},
    {"sizes", SIZES, "LIST", 0,
     "sizes such as 8,4K,1M, or MIN:MAX[:FACTOR] (default: 8,64,512,4K,16K,64K,256K,1M,4M)", 0},
    {"time", TIME, "DURATION", 0, "for each size in each repeat (default: 50ms)", 0},
    {"iters", ITERS, "N", 0, "run N iterations, in place of a time", 0},
    {"warmup", WARMUP, "N", 0, "untimed iterations before each size (default: by time)", 0},
    {"repeats", REPEATS, "N", 0, "each in a fresh pair of processes (default: 5)", 0},
    {"window", WINDOW, "N", 0, "messages in flight in bw and bibw (default: 32)", 0},
    {"pairs", PAIRS, "N", 0, "pairs of processes that run at once (default: 1)", 0},
    {NULL, 0, NULL, 0, "Limits; a miss gives status 1:", 2},
    {"min-bandwidth", MIN_BANDWIDTH, "RATE[@SIZE]", 0, "at SIZE (default: the largest)", 0},
    {"max-latency", MAX_LATENCY, "DURATION[@SIZE]", 0, "p50 at SIZE (default: the smallest)", 0},
    {0},
};

struct arguments {
    struct plan plan;
    bool timed;
    struct session_options session;
    struct output output;
};

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct arguments *arguments = state->input;
    struct plan *plan = &arguments->plan;
    struct error err = {0};
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &arguments->session;
        state->child_inputs[1] = &arguments->output;
        break;
    case MODE:
        plan_set_modes(plan, arg, &err);
        break;
    case TEST:
        plan_set_tests(plan, arg, &err);
        break;
    case SIZES:
        plan_set_sizes(plan, arg, &err);
        break;
    case TIME:
        arguments->timed = true;
        units_parse_duration(arg, &plan->time, &err);
        break;
    case ITERS:
        units_parse_count(arg, 1, PLAN_MAX_ITERATIONS, &plan->iterations, &err);
        break;
    case WARMUP:
        plan->fixed_warmup = true;
        units_parse_count(arg, 0, PLAN_MAX_ITERATIONS, &plan->warmup, &err);
        break;
    case REPEATS:
        units_parse_count(arg, 1, PLAN_MAX_REPEATS, &plan->repeats, &err);
        break;
    case WINDOW:
        units_parse_count(arg, 1, PLAN_MAX_WINDOW, &plan->window, &err);
        break;
    case PAIRS:
        units_parse_count(arg, 1, CREW_MAX, &plan->pairs, &err);
        break;
    case MIN_BANDWIDTH:
    case MAX_LATENCY:
        plan_add_limit(plan, key == MAX_LATENCY, arg, &err);
        break;
    case ARGP_KEY_END:
        if (arguments->timed && plan->iterations != 0)
            error_set(&err, ERROR_USAGE, "--time and --iters cannot be given together");
        plan_finish(plan, &err);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return options_check(state, option_list, key, &err);
}

static char *list_modes(int key, const char *text, void *input)
{
    (void)input;
    if (key != ARGP_KEY_HELP_POST_DOC)
        return text == NULL ? NULL : strdup(text);
    char list[1024] = "Modes:\n";
    for (size_t i = 0; i < MODE_COUNT; i++)
        text_append(list, sizeof(list), "  %-8s %s\n", modes[i]->name, modes[i]->summary);
    return strdup(list);
}

int cmd_bench(int argc, char **argv)
{
    static const struct argp_child children[] = {
        {&options_client, 0, "Connection:", 3},
        {&options_output, 0, "Output:", 4},
        {0},
    };
    static const struct argp argp = {
        .options = option_list,
        .parser = parse,
        .args_doc = "[HOST]",
        .doc = "Measure latency and bandwidth to 'ucxtool listen' on HOST, or to a peer that is "
               "started on this machine.",
        .children = children,
        .help_filter = list_modes,
    };
    struct arguments arguments = {.session.peer = PEER_LOCAL};
    struct error err = {0};
    plan_init(&arguments.plan);
    argp_parse(&argp, argc, argv, 0, NULL, &arguments);

    if (output_begin(&arguments.output, "bench", &err) == 0)
        bench_run(&arguments.plan, &arguments.session, !arguments.output.quiet,
                  &arguments.output.report, &err);
    options_release(&arguments.session);
    return output_end(&arguments.output, &err);
}
