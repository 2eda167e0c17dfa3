#include "src/compare/tune.h"

#include <stdlib.h>
#include <string.h>

#include "cmd/commands.h"
#include "cmd/options.h"
#include "cmd/output.h"
#include "lib/clock.h"
#include "src/base/file.h"
#include "src/base/process.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/compare/compare.h"
#include "src/compare/trial.h"
#include "src/measure/bench.h"

#define DEFAULT_BUDGET (120 * NS_PER_S)

enum {
    TRY = KEYS_COMMAND,
    BUDGET,
    THRESHOLD,
    WRITE,
    BOTH_ENDS,
};

struct arguments {
    struct tune_options tune;
    struct plan plan;
    struct session_options session;
    struct output output;
};

static const struct argp_option option_list[] = {
    {"try", TRY, "NAME=VALUE,...", 0,
     "try these values of a UCX setting; may be repeated (default: the settings that matter)", 0},
    {"budget", BUDGET, "DURATION", 0, "end within this time (default: 2m)", 0},
    {"threshold", THRESHOLD, "PERCENT", 0, "how much slower any one row may get (default: 5%)", 0},
    {"write", WRITE, "FILE", 0, "write the best settings to FILE, in the form of a ucx.conf", 0},
    {"both-ends", BOTH_ENDS, NULL, 0,
     "every peer gets that FILE, so also write the settings that both ends must share", 0},
    {0},
};

static void finish(struct arguments *arguments, struct error *err)
{
    const char *path = arguments->tune.conf_path;
    const char *writer = path == NULL ? NULL : output_find_writer(&arguments->output, path);
    if (path == NULL && arguments->tune.both_ends)
        error_set(err, ERROR_USAGE, "--both-ends needs --write");
    if (writer != NULL)
        error_set(err, ERROR_USAGE, "--write and %s name the same file", writer);
    if (arguments->session.tuned)
        error_set(err, ERROR_USAGE,
                  "tune starts from UCX's defaults, so that other programs get the same gain; "
                  "leave out --tuned");
    if (err->kind == ERROR_NONE)
        plan_finish(&arguments->plan, err);
}

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct arguments *arguments = state->input;
    struct error err = {0};
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = state->child_inputs[1] = &arguments->plan;
        state->child_inputs[2] = state->child_inputs[3] = &arguments->session;
        state->child_inputs[4] = &arguments->output;
        break;
    case TRY:
        tunables_add(&arguments->tune.tunables, arg, &err);
        break;
    case BUDGET:
        units_parse_duration(arg, &arguments->tune.budget, &err);
        break;
    case THRESHOLD:
        units_parse_percent(arg, &arguments->tune.threshold, &err);
        break;
    case BOTH_ENDS:
        arguments->tune.both_ends = true;
        break;
    case WRITE:
        arguments->tune.conf_path = arg;
        if (strcmp(arg, "-") == 0)
            error_set(&err, ERROR_USAGE, "it takes a file; for stdout, give --format text");
        break;
    case ARGP_KEY_END:
        finish(arguments, &err);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return options_check(state, option_list, key, &err);
}

/* Each run of the workload is this same command again, with settings in TRIAL_VARIABLE. */
static char *quote_command(int argc, char *const *argv)
{
    char path[PATH_MAX];
    const char *program = process_own_path(path);
    size_t size = 4 * strlen(program) + 16;
    for (int i = 1; i < argc; i++)
        size += 4 * strlen(argv[i]) + 3;
    char *text = xmalloc(size);
    text[0] = '\0';
    text_append_quoted(text, size, program);
    text_append(text, size, " tune");
    for (int i = 1; i < argc; i++) {
        text_append(text, size, " ");
        text_append_quoted(text, size, argv[i]);
    }
    return text;
}

static void run_workload(struct arguments *arguments, const char *trial, struct error *err)
{
    cJSON *settings = cJSON_Parse(trial);
    json_merge(arguments->session.settings, cJSON_IsObject(settings) ? settings : NULL);
    cJSON_Delete(settings);
    arguments->output = (struct output){.format = &format_json};
    if (output_begin(&arguments->output, "bench", err) == 0)
        bench_run(&arguments->plan, &arguments->session, false, &arguments->output.report, err);
}

static void run_search(struct arguments *arguments, struct error *err)
{
    struct report *report = &arguments->output.report;
    const char *path = arguments->tune.conf_path;
    arguments->tune.given = arguments->session.settings;
    arguments->tune.shows_progress = !arguments->output.quiet;
    if (output_begin(&arguments->output, "tune", err) == 0 &&
        (path == NULL || file_check_writable(path, err) == 0))
        tune_run(&arguments->tune, report, err);
}

int cmd_tune(int argc, char **argv)
{
    static const struct argp_child children[] = {
        {&options_modes, 0, "The workload, as for bench:", 1},
        {&options_plan_without_limits, 0, NULL, 2},
        {&options_profile, 0, "As another library does:", 4},
        {&options_client, 0, "Connection:", 5},
        {&options_output, 0, "Output:", 6},
        {0},
    };
    static const struct argp argp = {option_list, parse, "[HOST]",
                                     "Find the UCX settings that make a workload fastest, on this "
                                     "machine or to 'ucxtool listen' "
                                     "on HOST.",
                                     .children = children};
    const char *trial = getenv(TRIAL_VARIABLE);
    struct arguments arguments = {
        .tune = {.budget = DEFAULT_BUDGET, .threshold = DEFAULT_THRESHOLD},
        .session.peer = PEER_LOCAL};
    struct error err = {0};
    plan_init(&arguments.plan);
    options_parse(&argp, argc, argv, &arguments);
    /* Only now are the values of --peer-env gone from the arguments. */
    char *command = quote_command(argc, argv);
    arguments.tune.command = command;

    if (trial != NULL)
        run_workload(&arguments, trial, &err);
    else
        run_search(&arguments, &err);
    tunables_close(&arguments.tune.tunables);
    options_release(&arguments.session);
    free(command);
    return output_end(&arguments.output, &err);
}
