#include "src/compare/compare.h"

#include <string.h>

#include "cmd/commands.h"
#include "cmd/options.h"
#include "cmd/output.h"
#include "src/base/file.h"
#include "src/base/units.h"

enum {
    THRESHOLD = KEYS_COMMAND,
    STRICT,
    RUN,
    ROUNDS,
    TIMEOUT,
};

static const struct argp_option option_list[] = {
    {"threshold", THRESHOLD, "PERCENT", 0, "the smallest change that matters (default: 5%)", 0},
    {"strict", STRICT, NULL, 0, "fail on an inconclusive row too", 0},
    {"run", RUN, NULL, 0, "run two shell commands in turns, each of which prints a report", 0},
    {"rounds", ROUNDS, "N", 0, "with --run: at most N rounds (default: 24)", 0},
    {"timeout", TIMEOUT, "DURATION", 0, "with --run: for one run of a command (default: none)", 0},
    {0},
};

struct arguments {
    struct comparison comparison;
    struct output output;
};

static void finish(struct arguments *arguments, struct error *err)
{
    struct comparison *comparison = &arguments->comparison;
    char *const *sources = comparison->sources;
    const char *saved = arguments->output.file;
    if (sources[NEW] == NULL)
        error_set(err, ERROR_USAGE, "give two reports, or --run and two commands");
    else if (!comparison->runs && (comparison->rounds != 0 || comparison->timeout != 0))
        error_set(err, ERROR_USAGE, "--%s needs --run", comparison->rounds ? "rounds" : "timeout");
    else if (strcmp(sources[BASE], "-") == 0 && strcmp(sources[NEW], "-") == 0)
        error_set(err, ERROR_USAGE, "only one of the two can come from stdin");
    else if (!comparison->runs && saved != NULL &&
             (file_is_same(saved, sources[BASE]) || file_is_same(saved, sources[NEW])))
        error_set(err, ERROR_USAGE, "--report: %s is compared, and would be overwritten", saved);
    if (comparison->rounds == 0)
        comparison->rounds = DEFAULT_ROUNDS;
    comparison->shows_progress = !arguments->output.quiet;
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
    case ARGP_KEY_ARG:
        if (state->arg_num < COMPARE_SIDES)
            comparison->sources[state->arg_num] = arg;
        else
            error_set(&err, ERROR_USAGE,
                      "'%s' is a third argument; put a side's reports in one file, and a command "
                      "in quotes",
                      arg);
        break;
    case ARGP_KEY_END:
        finish(arguments, &err);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return options_check(state, option_list, key, &err);
}

int cmd_compare(int argc, char **argv)
{
    static const struct argp_child children[] = {{&options_output, 0, "Output:", 1}, {0}};
    static const struct argp argp = {
        .options = option_list,
        .parser = parse,
        .args_doc = "BASE NEW\n--run COMMAND_A COMMAND_B",
        .doc = "Judge each row of the report NEW against that of BASE. A row that has regressed or "
               "is missing gives status 1, as does a run that failed.",
        .children = children,
    };
    struct arguments arguments = {.comparison.threshold = 0.05};
    struct error err = {0};
    argp_parse(&argp, argc, argv, 0, NULL, &arguments);

    if (output_begin(&arguments.output, "compare", &err) == 0)
        compare_run(&arguments.comparison, &arguments.output.report, &err);
    return output_end(&arguments.output, &err);
}
