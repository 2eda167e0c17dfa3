#include "src/mesh/mesh.h"

#include <inttypes.h>
#include <strings.h>

#include "cmd/commands.h"
#include "cmd/group.h"
#include "cmd/options.h"
#include "src/base/units.h"

enum {
    PER_DEVICE = KEYS_COMMAND,
    TOLERANCE,
    PATTERN,
    ROOT,
};

static const struct argp_option option_list[] = {
    {NULL, 0, NULL, 0, "What to measure:", 1},
    {"pattern", PATTERN, "NAME", 0,
     "pairs (every link; the default), quick (a ring, for a job prolog), incast (all into one) or "
     "bisection (half to half)",
     0},
    {"root", ROOT, "RANK", 0, "the receiver of an incast (default: 0)", 0},
    {"per-device", PER_DEVICE, NULL, 0, "measure each rail by itself", 0},
    {"tolerance", TOLERANCE, "PERCENT", 0,
     "a link is slow if its bandwidth is this far below a good link's (default: 30%)", 0},
    {0},
};

struct arguments {
    struct mesh_options options;
    struct group_arguments group;
    bool has_root;
};

static void set_pattern(struct mesh_options *options, const char *name, struct error *err)
{
    for (options->pattern = 0; options->pattern < PATTERN_COUNT; options->pattern++)
        if (strcasecmp(name, pattern_name(options->pattern)) == 0)
            return;
    error_set(err, ERROR_USAGE, "'%s' is not pairs, quick, incast or bisection", name);
}

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct arguments *arguments = state->input;
    struct mesh_options *options = &arguments->options;
    struct error err = {0};
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = state->child_inputs[1] = state->child_inputs[2] = &options->plan;
        state->child_inputs[3] = &arguments->group;
        plan_init(&options->plan);
        plan_set_sizes(&options->plan, "8,1M", &err);
        options->plan.ends_only = true;
        options->plan.repeats = 1;
        break;
    case PATTERN:
        set_pattern(options, arg, &err);
        break;
    case ROOT:
        arguments->has_root = true;
        units_parse_count(arg, 0, MAX_RANKS - 1, &options->root, &err);
        break;
    case PER_DEVICE:
        options->per_device = true;
        break;
    case TOLERANCE:
        units_parse_percent(arg, &options->tolerance, &err);
        break;
    case ARGP_KEY_END:
        options->shows_progress = !arguments->group.output.quiet;
        if (arguments->has_root && options->pattern != PATTERN_INCAST)
            error_set(&err, ERROR_USAGE, "--root needs --pattern incast");
        mesh_finish_options(options, &err);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return options_check(state, option_list, key, &err);
}

static int prepare(const void *given, const struct session_options *end, uint32_t ranks,
                   struct report *report, struct error *err)
{
    const struct mesh_options *options = given;
    if (report != NULL) {
        cJSON *plan =
            json_set(report->root, "plan", plan_describe(&options->plan, end->sleeps, end->tuned));
        json_set_real(plan, "tolerance", options->tolerance);
        json_set_text(plan, "pattern", pattern_name(options->pattern));
        json_set(report->root, "suspects", cJSON_CreateArray());
        json_set_copy(report->root, "congestion", NULL);
    }
    if (ranks > pattern_most_ranks(options->pattern))
        return fail(err, ERROR_USAGE,
                    "%u ranks are more than the limit of %u for --pattern %s; quick and bisection "
                    "take %d",
                    ranks, pattern_most_ranks(options->pattern), pattern_name(options->pattern),
                    MAX_RANKS);
    if (options->root >= ranks)
        return fail(err, ERROR_USAGE, "--root is %" PRIu64 ", but the ranks are 0 to %u",
                    options->root, ranks - 1);
    return 0;
}

static int run(const void *options, struct coordinator *coordinator, struct error *err)
{
    return mesh_run(options, coordinator, err);
}

int cmd_mesh(int argc, char **argv)
{
    static const struct argp_child children[] = {
        {&options_modes, 0, NULL, 1},
        {&options_plan, 0,
         "How (by default latency at 8 and bandwidth at 1M, with 1 repeat and a window of 32):", 2},
        {&options_duration, 0, "Over time:", 3},
        {&options_group, 0, NULL, 4},
        {0},
    };
    static const struct argp argp = {
        .options = option_list,
        .parser = parse,
        .doc = "Measure the links between ranks. A slow, dead or unsteady link or host is a "
               "suspect, and gives status 1. Rank 0 prints the report.",
        .children = children,
    };
    static const struct group_command command = {"mesh", MAX_RANKS, false, prepare, run};
    struct arguments arguments = {.options.tolerance = 0.3};
    options_parse(&argp, argc, argv, &arguments);
    return group_finish(&arguments.group, &command, &arguments.options);
}
