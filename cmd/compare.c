/* The commands that judge and show reports: compare, tune and report. */
#include <string.h>
#include <unistd.h>

#include "cmd/options.h"
#include "src/base/alloc.h"
#include "src/base/file.h"
#include "src/base/text.h"
#include "src/compare/trend.h"
#include "src/compare/tune.h"
#include "src/measure/bench.h"

static const char *option_for_runs(const struct comparison *comparison)
{
    if (comparison->rounds != 0)
        return "--rounds";
    if (comparison->budget != 0)
        return "--budget";
    if (comparison->timeout != 0)
        return "--timeout";
    if (comparison->history != NULL)
        return "--history";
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
static void take_sources(struct arguments *arguments)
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

static int check_sides(const struct arguments *arguments, struct error *err)
{
    const struct comparison *comparison = &arguments->comparison;
    const size_t count = arguments->operand_count;
    if (arguments->finds_trend && comparison->runs)
        return fail(err, ERROR_USAGE, "--trend reads saved reports, so it cannot go with --run");
    if (!arguments->finds_trend && comparison->since != NULL)
        return fail(err, ERROR_USAGE, "--since needs --trend");
    if (comparison->strict && comparison->allows_inconclusive)
        return fail(err, ERROR_USAGE, "--strict and --allow-inconclusive cannot be given together");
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
    return comparison->runs ? 0 : check_files(arguments, err);
}

static void check_compare(struct arguments *arguments, struct error *err)
{
    arguments->comparison.shows_progress = !arguments->output.quiet;
    take_sources(arguments);
    check_sides(arguments, err);
}

static int run_compare(struct arguments *arguments)
{
    struct comparison *comparison = &arguments->comparison;
    struct report *report = &arguments->output.report;
    struct error err = {0};
    const bool has_begun = output_begin(&arguments->output, "compare", &err) == 0;
    if (has_begun && arguments->finds_trend)
        trend_run(comparison, arguments->operands, arguments->operand_count, report, &err);
    else if (has_begun)
        compare_run(comparison, report, &err);
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++)
        free(comparison->sources[side]);
    rules_close(&comparison->rules);
    return output_end(&arguments->output, &err);
}

const struct subcommand command_compare = {
    .name = "compare",
    .bit = FOR_COMPARE,
    .summary = "find regressions: of two commands, two reports or a history",
    .operands = "BASE NEW\n--run COMMAND_A COMMAND_B\n--trend FILE...",
    .description = "Judge each row of the report NEW against that of BASE. A row that has "
                   "regressed or is missing gives status 1, as does a run that failed.",
    .examples = "  ucxtool compare --run './old bench' './new bench'  # gate a change\n"
                "  ucxtool compare base.json new.json                 # two saved reports\n",
    .check = check_compare,
    .run = run_compare,
};

static void check_tune(struct arguments *arguments, struct error *err)
{
    const char *path = arguments->tune.conf_path;
    arguments->session.peer = PEER_LOCAL;
    check_client(arguments, arguments->operand_count, err);
    if (path != NULL && strcmp(path, "-") == 0)
        error_set(err, ERROR_USAGE, "--write: it takes a file; for stdout, give --format text");
    if (path == NULL && arguments->tune.both_ends)
        error_set(err, ERROR_USAGE, "--both-ends needs --write");
    if (arguments->session.params.tuned)
        error_set(err, ERROR_USAGE,
                  "tune starts from UCX's defaults, so that other programs get the same gain; "
                  "leave out --tuned");
    check_workload(arguments, err);
}

static void run_workload(struct arguments *arguments, const char *trial, struct error *err)
{
    cJSON *settings = cJSON_Parse(trial);
    json_merge(arguments->session.settings, cJSON_IsObject(settings) ? settings : NULL);
    cJSON_Delete(settings);
    arguments->plan.repeats = 1; /* each round is a repeat */
    arguments->output = (struct output){.format = &format_json};
    if (output_begin(&arguments->output, "bench", err) == 0)
        bench_run(&arguments->plan, &arguments->session, &arguments->output.report, err);
}

static void run_search(struct arguments *arguments, struct error *err)
{
    struct tune_options *tune = &arguments->tune;
    tune->words = arguments->words;
    tune->given = arguments->session.settings;
    tune->shows_progress = !arguments->output.quiet;
    if (output_begin(&arguments->output, "tune", err) == 0 &&
        (tune->conf_path == NULL || file_check_writable(tune->conf_path, err) == 0))
        tune_run(tune, &arguments->output.report, err);
}

static int run_tune(struct arguments *arguments)
{
    const char *trial = getenv(TRIAL_VARIABLE);
    struct error err = {0};
    if (trial != NULL)
        run_workload(arguments, trial, &err);
    else
        run_search(arguments, &err);
    tunables_close(&arguments->tune.tunables);
    return output_end(&arguments->output, &err);
}

const struct subcommand command_tune = {
    .name = "tune",
    .bit = FOR_TUNE,
    .summary = "find the UCX settings that make a workload fastest",
    .operands = "[HOST]",
    .description = "Find the UCX settings that make a workload fastest, on this machine or to "
                   "'ucxtool listen' on HOST. The workload is given as for bench.",
    .examples = "  ucxtool tune node2 -t bw -s 1M             # for one size, to a listener\n"
                "  ucxtool tune --write ucx.conf              # for all sizes, here\n"
                "  ucxtool tune --try RNDV_THRESH=8K,64K,inf  # among your own values\n",
    .check = check_tune,
    .run = run_tune,
};

static void check_report(struct arguments *arguments, struct error *err)
{
    if (arguments->operand_count == 0)
        error_set(err, ERROR_USAGE, "give a report's file, or - for stdin");
}

static int render(const struct arguments *arguments, struct archive *archive, struct error *err)
{
    const struct format *format = arguments->output.format;
    char *const *files = arguments->operands;
    const size_t count = arguments->operand_count;
    const int result = format == &format_html ? sweep_history_read(archive, files, count, err)
                                              : archive_read(archive, files, count, err);
    if (result != 0 || archive_check_tests(archive, err) != 0)
        return -1;
    if (format->check != NULL && format->check(archive, err) != 0)
        return -1;
    format->print(archive, stdout);
    return 0;
}

/* It has a report of its own only to tell of a failure in JSON. */
static int run_report(struct arguments *arguments)
{
    struct archive archive = {.keeps_json = arguments->output.format == &format_json,
                              .tests = arguments->report_tests};
    struct output failure = {.format = &format_json};
    struct error err = {0};
    output_begin(&failure, "report", &err);
    const bool has_failed = render(arguments, &archive, &err) != 0;
    failure.quiet = !has_failed || arguments->output.format != &format_json;
    status_flush_stdout(&err);
    archive_close(&archive);
    return output_end(&failure, &err);
}

const struct subcommand command_report = {
    .name = "report",
    .bit = FOR_REPORT,
    .summary = "print saved reports as tables, plots, or for CI",
    .operands = "FILE...",
    .description = "Print saved reports of any command in another format.",
    .examples = "  ucxtool report run.json                      # as a table\n"
                "  ucxtool report --format html *.json >p.html  # as plots\n",
    .check = check_report,
    .run = run_report,
};
