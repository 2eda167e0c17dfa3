#include "src/compare/compare.h"

#include <string.h>
#include <unistd.h>

#include "cmd/commands.h"
#include "cmd/options.h"
#include "cmd/output.h"
#include "src/base/secrets.h"
#include "src/base/units.h"
#include "src/compare/trend.h"

enum {
    THRESHOLD = KEYS_COMMAND,
    STRICT,
    RUN,
    ROUNDS,
    BUDGET,
    TIMEOUT,
    WHOLE,
    TREND,
};

static const struct argp_option option_list[] = {
    {"threshold", THRESHOLD, "PERCENT", 0, "the smallest change that matters (default: 5%)", 0},
    {"strict", STRICT, NULL, 0, "fail on an inconclusive row too", 0},
    {"trend", TREND, NULL, 0, "find where each row changed in many reports, oldest first", 0},
    {"run", RUN, NULL, 0, "run two shell commands in turns, each of which prints a report", 0},
    {NULL, 0, NULL, 0,
     "With --run (by default 24 rounds; bench and coll get more, for up to a minute):", 1},
    {"budget", BUDGET, "DURATION", 0, "take at most this long in all", 0},
    {"rounds", ROUNDS, "N", 0, "run each command at most N times", 0},
    {"timeout", TIMEOUT, "DURATION", 0, "the time limit for one run of a command (default: none)",
     0},
    {"whole", WHOLE, NULL, 0, "let one command end before the other starts", 0},
    {0},
};

struct arguments {
    struct comparison comparison;
    struct output output;
    bool finds_trend;
    char **operands;
    size_t operand_count;
};

static const char *option_for_runs(const struct comparison *comparison)
{
    if (comparison->rounds != 0)
        return "--rounds";
    if (comparison->budget != 0)
        return "--budget";
    if (comparison->timeout != 0)
        return "--timeout";
    return comparison->runs_whole ? "--whole" : NULL;
}

static int check_files(const struct arguments *arguments, struct error *err)
{
    size_t from_stdin = 0;
    for (size_t i = 0; i < arguments->operand_count; i++) {
        if (strcmp(arguments->operands[i], "-") == 0 && from_stdin++ > 0)
            return fail(err, ERROR_USAGE, "only one of the files can be stdin");
        if (strstr(arguments->operands[i], "ucxtool ") != NULL &&
            access(arguments->operands[i], F_OK) != 0)
            return fail(err, ERROR_USAGE, "there is no file '%s'; to compare commands, give --run",
                        arguments->operands[i]);
        const char *option = output_find_writer(&arguments->output, arguments->operands[i]);
        if (option != NULL)
            return fail(err, ERROR_USAGE, "%s: %s is compared, and would be overwritten", option,
                        arguments->operands[i]);
    }
    return 0;
}

/* The operands are overwritten, which keeps keys out of messages, and of what ps shows. */
static void take_operands(struct arguments *arguments)
{
    const size_t count = arguments->operand_count;
    for (size_t i = 0; i < count; i++) {
        char *operand = arguments->operands[i];
        const bool runs = arguments->comparison.runs;
        /* A missing file with a blank in its name may be a command without --run. */
        if (!runs && strchr(operand, ' ') != NULL && access(operand, F_OK) != 0)
            secrets_hide(operand, operand);
        if (i == 0)
            arguments->comparison.sources[BASE] = xstrdup(operand);
        if (i == count - 1)
            arguments->comparison.sources[NEW] = xstrdup(operand);
        if (runs)
            secrets_hide(operand, operand);
    }
}

static int finish(struct arguments *arguments, struct error *err)
{
    struct comparison *comparison = &arguments->comparison;
    const size_t count = arguments->operand_count;
    if (arguments->finds_trend && comparison->runs)
        return fail(err, ERROR_USAGE, "--trend reads saved reports, so it cannot go with --run");
    if (arguments->finds_trend && count == 0)
        return fail(err, ERROR_USAGE, "give the reports, oldest first, or - for stdin");
    if (!arguments->finds_trend && count < COMPARE_SIDES)
        return fail(err, ERROR_USAGE, "give two reports, or --run and two commands");
    if (comparison->runs && count > COMPARE_SIDES)
        return fail(err, ERROR_USAGE, "'%s' is a third argument; put each command in quotes",
                    arguments->operands[COMPARE_SIDES]);
    if (!arguments->finds_trend && count > COMPARE_SIDES)
        return fail(err, ERROR_USAGE,
                    "'%s' is a third argument; put a side's reports in one file, "
                    "or give --trend for a history",
                    arguments->operands[COMPARE_SIDES]);
    if (!comparison->runs && option_for_runs(comparison) != NULL)
        return fail(err, ERROR_USAGE, "%s needs --run", option_for_runs(comparison));
    comparison->shows_progress = !arguments->output.quiet;
    return comparison->runs ? 0 : check_files(arguments, err);
}

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct arguments *arguments = state->input;
    struct comparison *comparison = &arguments->comparison;
    struct error err = {0};
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &arguments->output;
        break;
    case THRESHOLD:
        units_parse_percent(arg, &comparison->threshold, &err);
        break;
    case STRICT:
        comparison->strict = true;
        break;
    case RUN:
        comparison->runs = true;
        break;
    case ROUNDS:
        units_parse_count(arg, 1, MAX_ROUNDS, &comparison->rounds, &err);
        break;
    case TIMEOUT:
        units_parse_duration(arg, &comparison->timeout, &err);
        break;
    case BUDGET:
        units_parse_duration(arg, &comparison->budget, &err);
        break;
    case WHOLE:
        comparison->runs_whole = true;
        break;
    case TREND:
        arguments->finds_trend = true;
        break;
    case ARGP_KEY_ARGS:
        arguments->operands = state->argv + state->next;
        arguments->operand_count = (size_t)(state->argc - state->next);
        state->next = state->argc;
        break;
    case ARGP_KEY_END:
        take_operands(arguments);
        finish(arguments, &err);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return options_check(state, option_list, key, &err);
}

int cmd_compare(int argc, char **argv)
{
    static const struct argp_child children[] = {{&options_output, 0, "Output:", 2}, {0}};
    static const struct argp argp = {
        .options = option_list,
        .parser = parse,
        .args_doc = "BASE NEW\n--run COMMAND_A COMMAND_B\n--trend FILE...",
        .doc = "Judge each row of the report NEW against that of BASE. A row that has regressed or "
               "is missing gives status 1, as does a run that failed.",
        .children = children,
    };
    struct arguments arguments = {.comparison.threshold = DEFAULT_THRESHOLD};
    struct error err = {0};
    options_parse(&argp, argc, argv, &arguments);

    struct report *report = &arguments.output.report;
    const bool has_begun = output_begin(&arguments.output, "compare", &err) == 0;
    if (has_begun && arguments.finds_trend)
        trend_run(&arguments.comparison, arguments.operands, arguments.operand_count, report, &err);
    else if (has_begun)
        compare_run(&arguments.comparison, report, &err);
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++)
        free(arguments.comparison.sources[side]);
    return output_end(&arguments.output, &err);
}
